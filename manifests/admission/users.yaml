# Usage and limits go by the annotation muster.dev/user, so nobody may give another's name.
# routing/users.yaml sets it. For other kinds of owner, add a rule to both.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-user
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/status]
      - apiGroups: [batch]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, cronjobs/status, jobs, jobs/status]
      - apiGroups: [apps]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets]
      - apiGroups: [muster.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [workloads]
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jobsets]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [trainjobs]
      - apiGroups: [kubeflow.org]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
      - apiGroups: [ray.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [rayclusters, rayjobs, rayservices]
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [scheduledsparkapplications, sparkapplications]
      - apiGroups: [leaderworkerset.x-k8s.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [leaderworkersets]
      - apiGroups: [argoproj.io]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [cronworkflows, workflows]
      - apiGroups: [batch.volcano.sh]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [jobs]
  matchConditions:
    - name: names-a-user
      expression: >-
        [object, oldObject].exists(o, o != null && [o.?metadata, o.?spec.?template.?metadata,
          o.?spec.?jobTemplate.?metadata, o.?spec.?jobTemplate.?spec.?template.?metadata]
          .exists(m, m.?annotations[?'muster.dev/user'].hasValue()))
    # It copies the name from an owner to its pods.
    - name: not-muster
      expression: request.userInfo.username != 'system:serviceaccount:muster-system:muster'
  variables:
    # A controller passes on what its owner says, and is no user.
    - name: byController
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)) &&
        (request.userInfo.username.startsWith('system:serviceaccount:') ||
        request.userInfo.username == 'system:kube-controller-manager' ||
        authorizer.group('muster.dev').resource('users').namespace(request.namespace).check('impersonate').allowed())
    # The object's own, and then its templates'; now, and before.
    - name: names
      expression: >-
        [object, oldObject].map(o, o == null ? ['', '', '', ''] : [o.?metadata, o.?spec.?template.?metadata,
          o.?spec.?jobTemplate.?metadata, o.?spec.?jobTemplate.?spec.?template.?metadata]
          .map(m, string(m.?annotations[?'muster.dev/user'].orValue(''))))
    - name: others
      expression: >-
        [0, 1, 2, 3].filter(i, !(variables.names[0][i] in ['', variables.names[1][i], request.userInfo.username]))
          .map(i, variables.names[0][i])
  validations:
    - expression: >-
        variables.byController || variables.others.all(name, authorizer.group('muster.dev').resource('users')
          .namespace(request.namespace).name(name).check('impersonate').allowed())
      messageExpression: >-
        'the annotation muster.dev/user may name only you, ' + request.userInfo.username
      reason: Forbidden
    - expression: >-
        oldObject == null || variables.names[0][0] == variables.names[1][0] ||
        (variables.byController && request.kind.kind != 'Pod') ||
        (request.kind.kind in ['Deployment', 'StatefulSet', 'CronJob'] && variables.names[1][0] == '')
      message: the annotation muster.dev/user cannot be added, changed or removed later
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-user
spec:
  policyName: muster-user
  validationActions: [Deny]
