# A gang that was rolled back because g-1 could not be bound, and backs off until 00:00:32.
time: 1767225631.6  # 2026-01-01T00:00:31Z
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
  status: {pendingWorkloads: 0, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: g, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}, queueName: q}
  status: {phase: WaitingCapacity, attempt: 1, reason: RolledBack, message: 'rolled back g-0, because of g-1: binding rejected:
      refused', lastTransitionTime: '2026-01-01T00:00:30Z', observedGeneration: 1, scheduler: muster, minCount: 2,
    members: 1, feasible: 2, bound: 0, running: 0, succeeded: 0, failed: 0, backoff: {rollbacks: 1, until: '2026-01-01T00:00:32Z',
      bindFirst: g-1}, history: [{phase: Feasible, attempt: 1, reason: Committing, time: '2026-01-01T00:00:00Z'},
      {phase: WaitingCapacity, attempt: 1, reason: RolledBack, time: '2026-01-01T00:00:30Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-1, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-000000000008, generation: 1,
    creationTimestamp: '2026-01-01T00:00:00Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: GroupBackingOff, message: pod group
          g is backing off after a rollback, lastTransitionTime: '2026-01-01T00:00:30Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-2, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-00000000000e, generation: 1,
    creationTimestamp: '2026-01-01T00:00:30Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: GroupBackingOff, message: pod group
          g is backing off after a rollback, lastTransitionTime: '2026-01-01T00:00:30Z'}]}
