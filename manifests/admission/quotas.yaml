# Usage is counted from the annotation muster.dev/charge, so only muster may write it.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-quota-charge
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A write to the status can change annotations too.
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, jobs/status]
  matchConditions:
    - name: has-a-charge
      expression: >-
        object.metadata.?annotations[?'muster.dev/charge'].hasValue() ||
        (oldObject != null && oldObject.metadata.?annotations[?'muster.dev/charge'].hasValue())
    - name: not-muster
      expression: request.userInfo.username != 'system:serviceaccount:muster-system:muster'
  variables:
    - name: charge
      expression: object.metadata.?annotations[?'muster.dev/charge'].orValue('')
    - name: earlier
      expression: "oldObject == null ? '' : oldObject.metadata.?annotations[?'muster.dev/charge'].orValue('')"
    # `muster release` moves a queue's name from Kueue's label to muster's, which changes nothing.
    - name: queues
      expression: >-
        [object, oldObject].map(o, o.metadata.?labels[?'muster.dev/queue'].orValue('') != ''
          ? o.metadata.labels['muster.dev/queue'] : o.metadata.?labels[?'kueue.x-k8s.io/queue-name'].orValue(''))
    - name: classes
      expression: "[object, oldObject].map(o, o.metadata.?labels[?'kueue.x-k8s.io/priority-class'].orValue(''))"
  validations:
    - expression: variables.charge == variables.earlier
      message: only muster may set, change or remove the annotation muster.dev/charge
      reason: Forbidden
    - expression: >-
        variables.earlier == '' ||
        (variables.queues[0] == variables.queues[1] && variables.classes[0] == variables.classes[1])
      message: work that is charged to a queue cannot change its queue or priority class
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-quota-charge
spec:
  policyName: muster-quota-charge
  validationActions: [Deny]
---
# A scavenger's Binding marks it, so that it stays one if its label is removed.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-scavenger-mark
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pods, pods/status]
  matchConditions:
    - name: changes-the-mark
      expression: >-
        object.metadata.?annotations[?'muster.dev/scavenger'] != oldObject.metadata.?annotations[?'muster.dev/scavenger']
    - name: not-muster
      expression: request.userInfo.username != 'system:serviceaccount:muster-system:muster'
  validations:
    - expression: "false"
      message: only muster may set, change or remove the annotation muster.dev/scavenger
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-scavenger-mark
spec:
  policyName: muster-scavenger-mark
  validationActions: [Deny]
