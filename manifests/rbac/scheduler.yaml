apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster
rules:
  # Placing, preempting and moving pods. `patch` adds a flavor's tolerations.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]

  # Guarding held room from scale-down. The policy muster-node-guards allows only those annotations.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]

  # Gangs, in every dialect. Volcano's PodGroup has no status subresource.
  - apiGroups: [muster.dev]
    resources: [podgroups]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [muster.dev]
    resources: [podgroups/status]
    verbs: [update]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io, scheduling.k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups, workloads]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [compositepodgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get, list, watch, patch]

  # Quotas. Kueue's queues are only ever read.
  - apiGroups: [muster.dev, kueue.x-k8s.io]
    resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloadpriorityclasses]
    verbs: [list, watch]
  - apiGroups: [muster.dev]
    resources: [clusterqueues/status, cohorts/status, localqueues/status]
    verbs: [patch]

  # The usage account.
  - apiGroups: [muster.dev]
    resources: [usageaccounts]
    verbs: [get, list, watch, create, update]
  - apiGroups: [muster.dev]
    resources: [clusterusagerecords, usagerecords]
    verbs: [get, list, create, patch, delete]

  # What `muster jobs` shows.
  - apiGroups: [muster.dev]
    resources: [jobreports]
    verbs: [list, watch, create, patch]

  # Racks and blocks.
  - apiGroups: [muster.dev, kueue.x-k8s.io]
    resources: [topologies]
    verbs: [get, list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch]

  # Reservations.
  - apiGroups: [muster.dev]
    resources: [reservations]
    verbs: [get, list, watch]
  - apiGroups: [muster.dev]
    resources: [reservations/status]
    verbs: [patch, update]

  # Suspended Jobs, and what the API server will add to their pods.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list, watch]

  # Operators' jobs, which are suspended and resumed. `muster routing` prints a role for other kinds.
  - apiGroups: [jobset.x-k8s.io]
    resources: [jobsets]
    verbs: [get, list, watch, patch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [ray.io]
    resources: [rayclusters, rayjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [sparkapplications]
    verbs: [get, list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [trainjobs]
    verbs: [get, list, watch, patch]
  - apiGroups: [trainer.kubeflow.org]
    resources: [clustertrainingruntimes, trainingruntimes]
    verbs: [list, watch]

  # When a namespace moves from Kueue, the Workloads of its Jobs are deleted, to free Kueue's quota.
  - apiGroups: [kueue.x-k8s.io]
    resources: [workloads]
    verbs: [get, list, patch, delete]

  # Pods' owners, whose queue label reaches the pods. Grant `get` on other kinds in a role of your own.
  - apiGroups: [""]
    resources: [replicationcontrollers]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [get]
  - apiGroups: [batch]
    resources: [cronjobs]
    verbs: [get]
  - apiGroups: [argoproj.io]
    resources: [workflows, cronworkflows, rollouts]
    verbs: [get]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [leaderworkerset.x-k8s.io]
    resources: [leaderworkersets]
    verbs: [get, list, watch]
  - apiGroups: [ray.io]
    resources: [rayservices]
    verbs: [get]
  - apiGroups: [sparkoperator.k8s.io]
    resources: [scheduledsparkapplications]
    verbs: [get]

  # Rolling updates.
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [list, watch]

  # Volumes.
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]

  # Devices. From Kubernetes 1.36 an allocation also needs resourceclaims/binding. Claims are created
  # and deleted only for pods whose extended resources a DeviceClass serves.
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceclaimtemplates, resourceslices]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [patch]

  # Workloads and image retention. What they create is in muster-pod-creator.
  - apiGroups: [muster.dev]
    resources: [workloads, imageretentions]
    verbs: [get, list, watch]
  - apiGroups: [muster.dev]
    resources: [workloads/status, imageretentions/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, statefulsets]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [controllerrevisions, replicasets]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-leader-election
  namespace: muster-system
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-leader-election
  namespace: muster-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: muster-leader-election}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster-system}
