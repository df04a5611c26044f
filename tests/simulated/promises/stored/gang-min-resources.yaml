# A group that was admitted for 4 CPUs 100 s ago, of which its driver uses 1.
time: 1767225700.0  # 2026-01-01T00:01:40Z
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
                nominalQuota: '4'}]}]}]}
  status: {pendingWorkloads: 0, reservingWorkloads: 2, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '1',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 2, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '1'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: g, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 1}}, queueName: q, minResources: {cpu: '4'}}
  status: {phase: Running, attempt: 1, reason: Running, message: 1 member(s) have a node; 1 needed, lastTransitionTime: '2026-01-01T00:00:05Z',
    observedGeneration: 1, scheduler: muster, minCount: 1, members: 1, feasible: 1, bound: 1, running: 1, succeeded: 0,
    failed: 0, startTime: '2026-01-01T00:00:05Z', conditions: [{type: Admitted, status: 'True', reason: Admitted,
        message: '', lastTransitionTime: '2026-01-01T00:00:00Z'}, {type: Healthy, status: 'True', reason: Running,
        message: '', lastTransitionTime: '2026-01-01T00:00:05Z'}], history: [{phase: PendingGroup, attempt: 1, reason: Admitted,
        time: '2026-01-01T00:00:00Z'}, {phase: Feasible, attempt: 1, reason: Committing, time: '2026-01-01T00:00:05Z'},
      {phase: Bound, attempt: 1, reason: Bound, time: '2026-01-01T00:00:05Z'}, {phase: Running, attempt: 1, reason: Running,
        time: '2026-01-01T00:00:05Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: driver, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-000000000008,
    creationTimestamp: '2026-01-01T00:00:05Z', generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:05Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:05Z'}], startTime: '2026-01-01T00:00:05Z'}
