# The pod of `web` was moved to n2 at 00:01:00. It is alone there now, so another move would pay.
time: 1767225680.0  # 2026-01-01T00:01:20Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Deployment
  apiVersion: apps/v1
  metadata: {name: web, namespace: default, uid: 00000001-0000-4000-8000-000000000002, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {replicas: 1, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}, annotations: {muster.dev/movable: 'true'}},
      spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {
                cpu: '1'}}}], restartPolicy: Always, terminationGracePeriodSeconds: 30}}}
- kind: ReplicaSet
  apiVersion: apps/v1
  metadata: {name: web-dll6tdbtbr, namespace: default, labels: {app: web, pod-template-hash: dll6tdbtbr}, annotations: {deployment.kubernetes.io/revision: '1'},
    ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: 00000001-0000-4000-8000-000000000002,
        controller: true, blockOwnerDeletion: true}], uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {replicas: 1, selector: {matchLabels: {app: web, pod-template-hash: dll6tdbtbr}}, template: {metadata: {labels: {
          app: web, pod-template-hash: dll6tdbtbr}, annotations: {muster.dev/movable: 'true'}}, spec: {schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}], restartPolicy: Always,
        terminationGracePeriodSeconds: 30}}}
- kind: Node
  apiVersion: v1
  metadata: {name: n2, labels: {kubernetes.io/hostname: n2}, uid: 00000001-0000-4000-8000-000000000008, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: web-dll6tdbtbr-, namespace: default, labels: {app: web, pod-template-hash: dll6tdbtbr}, annotations: {
      muster.dev/movable: 'true', muster.dev/moved-at: '1767225660'}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet,
        name: web-dll6tdbtbr, uid: 00000001-0000-4000-8000-000000000004, controller: true, blockOwnerDeletion: true}],
    name: web-dll6tdbtbr-g67f5, uid: 00000001-0000-4000-8000-00000000000b, creationTimestamp: '2026-01-01T00:01:00Z',
    generation: 1}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n2}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:01:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:01:00Z'}], startTime: '2026-01-01T00:01:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: other, namespace: default, uid: 00000001-0000-4000-8000-00000000000e, creationTimestamp: '2026-01-01T00:01:10Z',
    generation: 1}
  spec: {schedulerName: muster, nodeName: n1, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {
            cpu: '1'}}}], restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Running, startTime: '2026-01-01T00:01:10Z', conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:01:10Z'}]}
