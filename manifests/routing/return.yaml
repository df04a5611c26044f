# The way back. A routed Job's template names muster for good, so once its namespace is no longer managed,
# each new pod is given the scheduler that the Job first named.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: muster-return-pods
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: muster.dev/managed, operator: NotIn, values: ["true"]}
    objectSelector:
      matchExpressions:
        - {key: muster.dev/routed-from, operator: Exists}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: names-muster
      expression: object.spec.?schedulerName.orValue('') == 'muster'
  variables:
    - name: toleration
      expression: object.spec.?tolerations.orValue([]).map(t, t.?key.orValue('')).indexOf('muster.dev/pool')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          [
            JSONPatch{op: 'add', path: '/spec/schedulerName', value: object.metadata.labels['muster.dev/routed-from']},
            JSONPatch{op: 'remove', path: '/metadata/labels/muster.dev~1routed-from'}
          ] + (variables.toleration < 0 ? [] : [
            JSONPatch{op: 'remove', path: '/spec/tolerations/' + string(variables.toleration)}
          ])
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: muster-return-pods
spec:
  policyName: muster-return-pods
