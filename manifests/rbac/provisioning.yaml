# Optional, for plugins.args.provisioning.enabled.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-provisioning
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, watch, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-provisioning
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-provisioning}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster-system}
