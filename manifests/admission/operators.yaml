# Only muster may admit an operator's job.
# This is for the built-in kinds. `muster routing` prints the same for configured ones.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-operator-jobs
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        operations: [UPDATE]
        resources: [jobsets]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        operations: [UPDATE]
        resources: [trainjobs]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs]
      - apiGroups: [kubeflow.org]
        apiVersions: [v2beta1]
        operations: [UPDATE]
        resources: [mpijobs]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [rayclusters, rayjobs]
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        operations: [UPDATE]
        resources: [sparkapplications]
  matchConditions:
    - name: is-admitted
      expression: >-
        object.metadata.?annotations[?'muster.dev/admitted'].orValue('') == object.metadata.uid
    - name: not-muster
      expression: >-
        request.userInfo.username != 'system:serviceaccount:muster-system:muster'
  variables:
    - name: queues
      expression: >-
        [object, oldObject].map(o, o.metadata.?labels[?'muster.dev/queue'].or(o.metadata.?labels[?'kueue.x-k8s.io/queue-name']).orValue(''))
  validations:
    - expression: >-
        oldObject.metadata.?annotations[?'muster.dev/admitted'].orValue('') == object.metadata.uid &&
        object.metadata.?annotations[?'muster.dev/admission'] == oldObject.metadata.?annotations[?'muster.dev/admission']
      message: >-
        only muster may set the annotations muster.dev/admitted and muster.dev/admission
      reason: Forbidden
    - expression: >-
        variables.queues[0] == variables.queues[1] && object.metadata.?labels[?'kueue.x-k8s.io/priority-class']
        == oldObject.metadata.?labels[?'kueue.x-k8s.io/priority-class']
      message: a job that is admitted cannot change its queue or priority class
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-operator-jobs
spec:
  policyName: muster-operator-jobs
  validationActions: [Deny]
