# Refuses a Job whose sizes or run time muster could not read. A value that is stored already is let be.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-job-sizes
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs]
  matchConditions:
    - name: concerns-muster
      expression: >-
        object.spec.template.spec.?schedulerName.orValue('') == 'muster' ||
        object.metadata.?annotations[?'muster.dev/min-resources'].hasValue()
  variables:
    - name: changed
      expression: >-
        ['muster.dev/min-resources', 'kueue.x-k8s.io/job-min-parallelism'].filter(key,
          object.metadata.?annotations[?key].hasValue() &&
          (oldObject == null || oldObject.metadata.?annotations[?key] != object.metadata.?annotations[?key]))
    - name: minimums
      expression: object.metadata.?annotations[?'muster.dev/min-resources'].orValue('')
    - name: amount
      expression: >-
        r'"[^"\\]+"\s*:\s*("\+?0*([1-9][0-9]*\.?[0-9]*|\.0*[1-9][0-9]*)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]+)?"' +
        r'|[1-9][0-9]*(\.[0-9]+)?|0\.0*[1-9][0-9]*)'
    - name: container
      expression: >-
        r'"[^"\\]+"\s*:\s*\{\s*' + variables.amount + r'(\s*,\s*' + variables.amount + r')*\s*\}'
    - name: wellFormed
      expression: >-
        size(variables.minimums) <= 4096 &&
        variables.minimums.matches(r'^\s*\{\s*' + variables.container + r'(\s*,\s*' + variables.container + r')*\s*\}\s*$')
    - name: containers
      expression: >-
        object.spec.template.spec.containers.map(c, c.name) +
        object.spec.template.spec.?initContainers.orValue([]).map(c, c.name)
    - name: time
      expression: object.metadata.?labels[?'kueue.x-k8s.io/max-exec-time-seconds']
    - name: sameTime
      expression: >-
        oldObject != null && oldObject.metadata.?labels[?'kueue.x-k8s.io/max-exec-time-seconds'] == variables.time
  validations:
    - expression: "!('muster.dev/min-resources' in variables.changed) || variables.wellFormed"
      message: >-
        muster.dev/min-resources must give quantities above 0 by container, in at most 4096 characters,
        as in {"train": {"cpu": "4", "nvidia.com/gpu": "2"}}
    - expression: >-
        !('muster.dev/min-resources' in variables.changed) || !variables.wellFormed ||
        variables.minimums.findAll(r'"[^"\\]+"\s*:\s*\{').all(key, key.split('"')[1] in variables.containers)
      messageExpression: >-
        'muster.dev/min-resources names a container that the Job lacks; it has: ' + variables.containers.join(', ')
    - expression: >-
        !('kueue.x-k8s.io/job-min-parallelism' in variables.changed) ||
        object.metadata.annotations['kueue.x-k8s.io/job-min-parallelism'].matches('^[1-9][0-9]{0,8}$')
      message: kueue.x-k8s.io/job-min-parallelism must be a whole number above 0, as in "2"
    - expression: variables.sameTime || variables.time.orValue('1').matches('^[1-9][0-9]{0,8}$')
      message: kueue.x-k8s.io/max-exec-time-seconds must be a whole number of seconds above 0, as in "3600"
    - expression: >-
        variables.sameTime || oldObject == null || oldObject.spec.?suspend.orValue(false) ||
        request.userInfo.username == 'system:serviceaccount:muster-system:muster'
      message: kueue.x-k8s.io/max-exec-time-seconds can change only while the Job is suspended
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-job-sizes
spec:
  policyName: muster-job-sizes
  validationActions: [Deny]
