apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: powerbudgets.example.com
spec:
  group: example.com
  scope: Cluster
  names: {kind: PowerBudget, plural: powerbudgets, singular: powerbudget}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [watts]
              properties:
                watts: {type: integer, minimum: 0}
---
# muster must be allowed to watch every kind that a plugin names.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-power-budget
rules:
  - apiGroups: [example.com]
    resources: [powerbudgets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-power-budget
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: muster-power-budget}
subjects:
  - {kind: ServiceAccount, name: muster, namespace: muster-system}
