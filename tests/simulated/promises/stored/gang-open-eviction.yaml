# The gang's eviction for `urgent` is journalled. g-0 terminates, and g-1 has not been told.
time: 1767225612.0  # 2026-01-01T00:00:12Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: ResourceFlavor
  apiVersion: muster.dev/v1alpha1
  metadata: {name: default, uid: 00000001-0000-4000-8000-000000000002, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, uid: 00000001-0000-4000-8000-000000000003, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu,
                nominalQuota: '4'}]}]}], preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}}
  status: {pendingWorkloads: 1, reservingWorkloads: 2, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '8', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 1, reservingWorkloads: 2, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '8'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: g, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}, queueName: q}
  status: {phase: PendingGroup, attempt: 2, reason: Preempted, message: 'InClusterQueue: Preempted to make room for default/urgent
      in ClusterQueue q', lastTransitionTime: '2026-01-01T00:00:10Z', observedGeneration: 1, scheduler: muster, minCount: 2,
    members: 2, bound: 0, running: 0, succeeded: 0, failed: 0, eviction: {pods: [00000001-0000-4000-8000-000000000007,
        00000001-0000-4000-8000-000000000008], reason: Preempted, message: 'InClusterQueue: Preempted to make room
        for default/urgent in ClusterQueue q'}, conditions: [{type: Admitted, status: 'False', reason: Preempted,
        message: '', lastTransitionTime: '2026-01-01T00:00:10Z'}, {type: Healthy, status: 'False', reason: Preempted,
        message: 'InClusterQueue: Preempted to make room for default/urgent in ClusterQueue q', lastTransitionTime: '2026-01-01T00:00:10Z'}],
    history: [{phase: Feasible, attempt: 1, reason: Committing, time: '2026-01-01T00:00:00Z'}, {phase: Bound, attempt: 1,
        reason: Bound, time: '2026-01-01T00:00:00Z'}, {phase: Running, attempt: 1, reason: Running, time: '2026-01-01T00:00:00Z'},
      {phase: PendingGroup, attempt: 2, reason: Preempted, time: '2026-01-01T00:00:10Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-0, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-000000000007, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    deletionTimestamp: '2026-01-01T00:00:40Z', deletionGracePeriodSeconds: 30}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}, {type: DisruptionTarget, status: 'True',
        lastTransitionTime: '2026-01-01T00:00:10Z', reason: EvictionByEvictionAPI, message: 'Eviction API: evicting'}],
    startTime: '2026-01-01T00:00:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-1, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-000000000008, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}], startTime: '2026-01-01T00:00:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: urgent, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-00000000000e, generation: 1,
    creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    priority: 10, priorityClassName: priority-10, restartPolicy: Always, terminationGracePeriodSeconds: 30, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, nominatedNodeName: n1, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota,
        message: ClusterQueue q has too little unused quota for 4 cpu in flavor default It waits for the pods that
          are being stopped to make room for it., lastTransitionTime: '2026-01-01T00:00:10Z'}]}
