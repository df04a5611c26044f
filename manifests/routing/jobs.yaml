# A new Job's template is routed as a pod is. With a queue label the Job is suspended, for muster to resume,
# unless that is another controller's business.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: muster-route-jobs
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: muster.dev/managed, operator: In, values: ["true"]}
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, muster-system]}
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [jobs]
  matchConditions:
    - name: names-a-usual-scheduler
      expression: >-
        object.spec.template.spec.?schedulerName.orValue('') in ['', 'muster', 'default-scheduler', 'volcano',
        'scheduler-plugins-scheduler', 'coscheduling', 'kai-scheduler', 'koord-scheduler', 'yunikorn']
    - name: needs-a-scheduler
      expression: object.spec.template.spec.?nodeName.orValue('') == ''
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.template.spec.?schedulerName.orValue('') == 'muster' ? [] :
          (object.spec.template.?metadata.?labels.hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec/template/metadata/labels', value: {}}]) + [
            JSONPatch{
              op: 'add', path: '/spec/template/metadata/labels/muster.dev~1routed-from',
              value: object.spec.template.spec.?schedulerName.orValue('default-scheduler')
            },
            JSONPatch{op: 'add', path: '/spec/template/spec/schedulerName', value: 'muster'}
          ]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          object.spec.template.spec.?tolerations.orValue([]).exists(t, t.?key.orValue('') == 'muster.dev/pool') ? [] :
          (has(object.spec.template.spec.tolerations) ? [] : [JSONPatch{op: 'add', path: '/spec/template/spec/tolerations', value: []}]) + [
            JSONPatch{
              op: 'add', path: '/spec/template/spec/tolerations/-',
              value: {'key': 'muster.dev/pool', 'operator': 'Exists', 'effect': 'NoSchedule'}
            }
          ]
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          ['muster.dev/queue', 'kueue.x-k8s.io/queue-name'].exists(key, object.metadata.?labels[?key].orValue('') != '') &&
          object.spec.?managedBy.orValue('kubernetes.io/job-controller') == 'kubernetes.io/job-controller' &&
          !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind != 'CronJob')
          ? [JSONPatch{op: 'add', path: '/spec/suspend', value: true}] : []
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: muster-route-jobs
spec:
  policyName: muster-route-jobs
