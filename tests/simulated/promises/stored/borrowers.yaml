# Three pods of a queue that has quota for one. They started in the order b, c, a.
time: 1767225640.0  # 2026-01-01T00:00:40Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '6', memory: 64Gi, pods: '110'}, allocatable: {cpu: '6', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: ResourceFlavor
  apiVersion: muster.dev/v1alpha1
  metadata: {name: default, uid: 00000001-0000-4000-8000-000000000002, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
- kind: Cohort
  apiVersion: muster.dev/v1alpha1
  metadata: {name: lab, uid: 00000001-0000-4000-8000-000000000003, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
  status: {fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready, message: Work is admitted,
        observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu,
                nominalQuota: '2'}]}]}], preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority},
    cohortName: lab}
  status: {pendingWorkloads: 0, reservingWorkloads: 3, admittedWorkloads: 3, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '6', borrowed: '4'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '6',
            borrowed: '4'}]}], fairSharing: {weightedShare: 667}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000005, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 3, admittedWorkloads: 3, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '6'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '6'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: lender, uid: 00000001-0000-4000-8000-000000000007, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu,
                nominalQuota: '4'}]}]}], preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority},
    cohortName: lab}
  status: {pendingWorkloads: 0, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: lender, namespace: default, uid: 00000001-0000-4000-8000-000000000008, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: lender}
  status: {pendingWorkloads: 0, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: b, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000009, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: c, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-00000000000b, creationTimestamp: '2026-01-01T00:00:20Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z'}], startTime: '2026-01-01T00:00:20Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: a, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-00000000000d, creationTimestamp: '2026-01-01T00:00:30Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:30Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:30Z'}], startTime: '2026-01-01T00:00:30Z'}
