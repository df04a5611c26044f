# muster may patch nodes only to keep autoscalers from removing those on which it holds room.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-node-guards
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [nodes]
  matchConditions:
    - name: is-muster
      expression: request.userInfo.username == 'system:serviceaccount:muster-system:muster'
  variables:
    - name: guards
      expression: >-
        ['cluster-autoscaler.kubernetes.io/scale-down-disabled', 'karpenter.sh/do-not-disrupt',
        'muster.dev/scale-down-guard']
    - name: after
      expression: object.metadata.?annotations.orValue({})
    - name: before
      expression: oldObject.metadata.?annotations.orValue({})
  validations:
    - expression: >-
        object.spec == oldObject.spec && object.metadata.?labels == oldObject.metadata.?labels &&
        object.metadata.?finalizers == oldObject.metadata.?finalizers &&
        object.metadata.?ownerReferences == oldObject.metadata.?ownerReferences &&
        variables.after.all(k, k in variables.guards || (k in variables.before && variables.before[k] == variables.after[k])) &&
        variables.before.all(k, k in variables.guards || k in variables.after)
      message: muster may change only the annotations that guard a node from scale-down
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-node-guards
spec:
  policyName: muster-node-guards
  validationActions: [Deny]
