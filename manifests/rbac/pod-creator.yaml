# Optional. Without it muster cannot start a pod anywhere: Workloads and ImageRetentions then say so on their status.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-pod-creator
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [create, patch, delete]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-pod-creator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-pod-creator}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster-system}
