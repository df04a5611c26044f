# Refuses, when it is written, what muster could only report later. Each policy has match conditions, so
# that none is evaluated for an object that has nothing to do with gangs.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-group-label
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      # A write to the status can change labels too.
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods, pods/status]}
  matchConditions:
    - name: label-changes
      expression: >-
        object.metadata.?labels[?'muster.dev/pod-group'] != oldObject.metadata.?labels[?'muster.dev/pod-group']
  validations:
    - expression: "false"
      message: >-
        the label muster.dev/pod-group cannot be added, changed or removed once a pod exists;
        create a new pod instead
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-group-label
spec:
  policyName: muster-group-label
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-min-count
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets]
  matchConditions:
    # An object that was stored with a bad value can still be changed in other ways, and so be deleted.
    - name: annotation-is-new
      expression: >-
        [oldObject == null ? dyn({}) : dyn(oldObject)].exists(old,
          object.?metadata.?annotations[?'muster.dev/min-count']
            != old.?metadata.?annotations[?'muster.dev/min-count']
          || dyn(object).?spec.?template.?metadata.?annotations[?'muster.dev/min-count']
            != old.?spec.?template.?metadata.?annotations[?'muster.dev/min-count']
          || dyn(object).?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?'muster.dev/min-count']
            != old.?spec.?jobTemplate.?spec.?template.?metadata.?annotations[?'muster.dev/min-count'])
  variables:
    # Keep it equal to gangs.maxSize in muster's config.
    - name: maxSize
      expression: "10000"
    - name: pod
      expression: >-
        request.kind.kind == 'Pod' ? dyn(object)
        : request.kind.kind == 'CronJob' ? dyn(object).spec.jobTemplate.spec.template
        : dyn(object).spec.template
    - name: present
      expression: variables.pod.?metadata.?annotations[?'muster.dev/min-count'].hasValue()
    - name: value
      expression: string(variables.pod.?metadata.?annotations[?'muster.dev/min-count'].orValue('1'))
    - name: wellFormed
      expression: variables.value.matches('^[1-9][0-9]{0,8}$')
  validations:
    - expression: variables.wellFormed
      message: >-
        the annotation muster.dev/min-count must be a whole number from 1 up, as in muster.dev/min-count: "4"
    - expression: "!variables.wellFormed || int(variables.value) <= variables.maxSize"
      messageExpression: >-
        'the annotation muster.dev/min-count is ' + variables.value + ', but a gang has at most '
        + string(variables.maxSize) + ' pods'
    # A Deployment's annotations are copied to its ReplicaSets, whose creation must not fail for that.
    - expression: >-
        variables.present || request.kind.kind == 'ReplicaSet'
        || !object.metadata.?annotations[?'muster.dev/min-count'].hasValue()
        || (oldObject != null && oldObject.metadata.?annotations[?'muster.dev/min-count'].hasValue())
      message: >-
        the annotation muster.dev/min-count belongs on the pod template, as in
        template: {metadata: {annotations: {muster.dev/min-count: "4"}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-min-count
spec:
  policyName: muster-min-count
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-gang-size
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [muster.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [podgroups, workloads]
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  variables:
    # Keep it equal to gangs.maxSize in muster's config.
    - name: maxSize
      expression: "10000"
    - name: size
      expression: >-
        request.kind.kind == 'Workload'
        ? dyn(object).spec.podSets.map(s, int(s.count)).sum()
        : int(dyn(object).spec.schedulingPolicy.?gang.?minCount.orValue(0))
    # Roles with a selector may share members.
    - name: inRoles
      expression: >-
        dyn(object).spec.?roles.orValue([]).filter(r, !has(r.labelSelector)).map(r, int(r.minCount)).sum()
  validations:
    - expression: variables.inRoles <= variables.maxSize
      messageExpression: >-
        'the minCounts of spec.roles add up to ' + string(variables.inRoles) + ', but a gang has at most '
        + string(variables.maxSize) + ' pods'
    - expression: variables.size <= variables.maxSize
      messageExpression: >-
        (request.kind.kind == 'Workload' ? 'the counts of spec.podSets add up to ' : 'minCount is ')
        + string(variables.size) + ', but a gang has at most ' + string(variables.maxSize) + ' pods'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-gang-size
spec:
  policyName: muster-gang-size
  validationActions: [Deny]
---
# muster creates a Workload's pods and PodGroup with its own account. So that a Workload gives nobody
# more than they have, its author must be allowed to create those.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-workload-author
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [muster.dev], apiVersions: ["*"], operations: [CREATE, UPDATE], resources: [workloads]}
  matchConditions:
    - name: spec-changes
      expression: oldObject == null || object.spec != oldObject.spec
  validations:
    - expression: authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: a Workload creates pods, so its author must be allowed to create pods in its namespace
    - expression: >-
        !has(object.spec.group)
        || authorizer.group('muster.dev').resource('podgroups').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: to set spec.group, a Workload's author must be allowed to create podgroups.muster.dev in its namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-workload-author
spec:
  policyName: muster-workload-author
  validationActions: [Deny]
