# Added to Kubernetes' own view, edit and admin roles. None of them can change a quota, a queue or a status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [muster.dev]
    resources: [imageretentions, jobreports, localqueues, podgroups, usagerecords, workloads]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [muster.dev]
    resources: [imageretentions, podgroups, workloads]
    verbs: [create, update, patch, delete, deletecollection]
---
# Bind this to the platform team.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-quota-admin
rules:
  - apiGroups: [muster.dev]
    resources:
      [clusterqueues, cohorts, localqueues, reservations, resourceflavors, topologies, workloadpriorityclasses]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [muster.dev]
    resources: [clusterusagerecords, usageaccounts, usagerecords]
    verbs: [get, list, watch]
