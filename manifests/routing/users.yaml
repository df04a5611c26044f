# New work gets the annotation muster.dev/user: who submitted it. What a controller makes gets none, since a
# template could name anyone. muster reads the user from its owner, and puts it on the pod.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: muster-user
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, muster-system]}
    resourceRules:
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [pods]
      - apiGroups: [batch]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [cronjobs, jobs]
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
    # `kubectl replace` sends an object without what admission has added.
    - name: is-new-or-has-lost-its-user
      expression: >-
        oldObject == null || (oldObject.metadata.?annotations[?'muster.dev/user'].hasValue() &&
        !object.metadata.?annotations[?'muster.dev/user'].hasValue())
  variables:
    # A controller passes on what its owner says, and is no user.
    - name: byController
      expression: >-
        object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false)) &&
        (request.userInfo.username.startsWith('system:serviceaccount:') ||
        request.userInfo.username == 'system:kube-controller-manager' ||
        authorizer.group('muster.dev').resource('users').namespace(request.namespace).check('impersonate').allowed())
    - name: named
      expression: object.metadata.?annotations[?'muster.dev/user'].hasValue()
    - name: forMuster
      expression: >-
        namespaceObject.metadata.?labels[?'muster.dev/managed'].orValue('') == 'true' ||
        ['muster.dev/queue', 'kueue.x-k8s.io/queue-name'].exists(key, object.metadata.?labels[?key].hasValue()) ||
        request.kind.group == 'muster.dev' ||
        [object.?spec, object.?spec.?template.?spec, object.?spec.?jobTemplate.?spec.?template.?spec]
          .exists(s, s.?schedulerName.orValue('') == 'muster')
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          variables.byController && oldObject == null
          ? (variables.named ? [JSONPatch{op: 'remove', path: '/metadata/annotations/muster.dev~1user'}] : [])
          : variables.named || (oldObject == null && !variables.forMuster) ? [] :
          (object.metadata.?annotations.hasValue() ? [] : [JSONPatch{op: 'add', path: '/metadata/annotations', value: {}}]) + [
            JSONPatch{
              op: 'add', path: '/metadata/annotations/muster.dev~1user',
              value: oldObject == null ? request.userInfo.username : string(oldObject.metadata.annotations['muster.dev/user'])
            }
          ]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: muster-user
spec:
  policyName: muster-user
