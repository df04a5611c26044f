# A new pod gets muster as its scheduler, a label with the one that it named, and the pool's toleration.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: muster-route-pods
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: muster.dev/managed, operator: In, values: ["true"]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, muster-system]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods]
  matchConditions:
    - name: names-a-usual-scheduler
      expression: >-
        object.spec.?schedulerName.orValue('') in ['', 'muster', 'default-scheduler', 'volcano',
        'scheduler-plugins-scheduler', 'coscheduling', 'kai-scheduler', 'koord-scheduler', 'yunikorn']
    - name: needs-a-scheduler
      expression: object.spec.?nodeName.orValue('') == ''
    - name: not-a-daemon
      expression: "!object.metadata.?ownerReferences.orValue([]).exists(o, o.kind == 'DaemonSet')"
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?schedulerName.orValue('') == 'muster' ? [] :
          (object.?metadata.?labels.hasValue() ? [] : [JSONPatch{op: 'add', path: '/metadata/labels', value: {}}]) + [
            JSONPatch{
              op: 'add', path: '/metadata/labels/muster.dev~1routed-from',
              value: object.spec.?schedulerName.orValue('default-scheduler')
            },
            JSONPatch{op: 'add', path: '/spec/schedulerName', value: 'muster'}
          ]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') == 'muster.dev/pool') ? [] :
          (has(object.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/tolerations', value: []}]) + [
            JSONPatch{
              op: 'add', path: '/spec/tolerations/-',
              value: {'key': 'muster.dev/pool', 'operator': 'Exists', 'effect': 'NoSchedule'}
            }
          ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: muster-route-pods
spec:
  policyName: muster-route-pods
