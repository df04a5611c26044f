# A new operator's job with a queue label is suspended, for muster to resume.
# This is for the built-in kinds. `muster routing` prints the same for configured ones.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata:
  name: muster-route-operator-jobs
spec:
  failurePolicy: Fail
  reinvocationPolicy: IfNeeded
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - key: muster.dev/managed
          operator: In
          values: ['true']
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [kube-system, muster-system]
    resourceRules:
      - apiGroups: [jobset.x-k8s.io]
        apiVersions: [v1alpha2]
        operations: [CREATE]
        resources: [jobsets]
      - apiGroups: [trainer.kubeflow.org]
        apiVersions: [v1alpha1]
        operations: [CREATE]
        resources: [trainjobs]
      - apiGroups: [kubeflow.org]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pytorchjobs, tfjobs, xgboostjobs, paddlejobs, jaxjobs]
      - apiGroups: [kubeflow.org]
        apiVersions: [v2beta1]
        operations: [CREATE]
        resources: [mpijobs]
      - apiGroups: [ray.io]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [rayclusters, rayjobs]
      - apiGroups: [sparkoperator.k8s.io]
        apiVersions: [v1beta2]
        operations: [CREATE]
        resources: [sparkapplications]
  matchConditions:
    - name: names-a-queue
      expression: >-
        ['muster.dev/queue', 'kueue.x-k8s.io/queue-name'].exists(key, object.metadata.?labels[?key].orValue('')
        != '')
    - name: is-no-part-of-a-larger-job
      expression: >-
        !object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind
        in ['JAXJob', 'JobSet', 'MPIJob', 'PaddleJob', 'PyTorchJob', 'RayCluster', 'RayJob', 'SparkApplication',
        'TFJob', 'TrainJob', 'XGBoostJob'])
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: |-
          request.kind.group + '/' + request.kind.kind in ['jobset.x-k8s.io/JobSet', 'trainer.kubeflow.org/TrainJob', 'sparkoperator.k8s.io/SparkApplication'] ?
            ((object[?'spec'].hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec', value: {}}]) +
              [JSONPatch{op: 'add', path: '/spec/suspend', value: true}]) :
          request.kind.group + '/' + request.kind.kind in ['kubeflow.org/PyTorchJob', 'kubeflow.org/TFJob', 'kubeflow.org/XGBoostJob', 'kubeflow.org/PaddleJob', 'kubeflow.org/JAXJob', 'kubeflow.org/MPIJob'] ?
            ((object[?'spec'].hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec', value: {}}]) +
              (object[?'spec'][?'runPolicy'].hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec/runPolicy', value: {}}]) +
              [JSONPatch{op: 'add', path: '/spec/runPolicy/suspend', value: true}]) :
          request.kind.group + '/' + request.kind.kind in ['ray.io/RayCluster'] ?
            (!object.metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false) && o.kind in ['RayService']) ?
              (object[?'spec'].hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec', value: {}}]) +
              [JSONPatch{op: 'add', path: '/spec/suspend', value: true}] : []) :
          request.kind.group + '/' + request.kind.kind in ['ray.io/RayJob'] ?
            (object[?'spec'][?'shutdownAfterJobFinishes'].orValue(false) == true && !object[?'spec'][?'clusterSelector'].hasValue() ?
              (object[?'spec'].hasValue() ? [] : [JSONPatch{op: 'add', path: '/spec', value: {}}]) +
              [JSONPatch{op: 'add', path: '/spec/suspend', value: true}] : []) :
          []
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata:
  name: muster-route-operator-jobs
spec:
  policyName: muster-route-operator-jobs
