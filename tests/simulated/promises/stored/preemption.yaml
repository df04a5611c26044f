# `urgent` is nominated, with no queue. Of its two victims, one still terminates.
time: 1767225624.0  # 2026-01-01T00:00:24Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Node
  apiVersion: v1
  metadata: {name: n2, labels: {kubernetes.io/hostname: n2}, uid: 00000001-0000-4000-8000-000000000002, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: b, namespace: default, uid: 00000001-0000-4000-8000-000000000005, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1, deletionTimestamp: '2026-01-01T00:00:50Z', deletionGracePeriodSeconds: 30}
  spec: {schedulerName: muster, nodeName: n1, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {
            cpu: '2'}}}], restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Running, startTime: '2026-01-01T00:00:00Z', conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: DisruptionTarget, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z', reason: EvictionByEvictionAPI,
        message: 'Eviction API: evicting'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: spared, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {schedulerName: muster, nodeName: n2, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {
            cpu: '4'}}}], priority: 5, priorityClassName: priority-5, restartPolicy: Always, terminationGracePeriodSeconds: 30,
    preemptionPolicy: PreemptLowerPriority, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute,
        tolerationSeconds: 300}, {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Running, startTime: '2026-01-01T00:00:10Z', conditions: [{type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: urgent, namespace: default, uid: 00000001-0000-4000-8000-000000000007, generation: 1, creationTimestamp: '2026-01-01T00:00:20Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    priority: 10, priorityClassName: priority-10, restartPolicy: Always, terminationGracePeriodSeconds: 30, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, nominatedNodeName: n1, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable,
        message: '0/2 nodes are available: 2 Insufficient cpu. It waits for the pods that are being stopped to make
          room for it.', lastTransitionTime: '2026-01-01T00:00:20Z'}]}
