# The gang g runs in zone `b`, 100 s into its 600. muster made the PodGroup of the gang m.
time: 1767225710.0  # 2026-01-01T00:01:50Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: a1, labels: {kubernetes.io/hostname: a1, topology.kubernetes.io/zone: a}, uid: 00000001-0000-4000-8000-000000000001,
    creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Node
  apiVersion: v1
  metadata: {name: b1, labels: {kubernetes.io/hostname: b1, topology.kubernetes.io/zone: b}, uid: 00000001-0000-4000-8000-000000000002,
    creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
  status: {capacity: {cpu: '2', memory: 64Gi, pods: '110'}, allocatable: {cpu: '2', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Node
  apiVersion: v1
  metadata: {name: b2, labels: {kubernetes.io/hostname: b2, topology.kubernetes.io/zone: b}, uid: 00000001-0000-4000-8000-000000000003,
    creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
  status: {capacity: {cpu: '2', memory: 64Gi, pods: '110'}, allocatable: {cpu: '2', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: ResourceFlavor
  apiVersion: muster.dev/v1alpha1
  metadata: {name: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, uid: 00000001-0000-4000-8000-000000000005, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu,
                nominalQuota: '8'}]}]}]}
  status: {pendingWorkloads: 0, reservingWorkloads: 2, admittedWorkloads: 2, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '6', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '6',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 2, admittedWorkloads: 2, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '6'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '6'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: g, namespace: default, uid: 00000001-0000-4000-8000-000000000009, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}, queueName: q, topology: {required: topology.kubernetes.io/zone}, maxRunSeconds: 600}
  status: {phase: Running, attempt: 1, reason: Running, message: 2 member(s) have a node; 2 needed, lastTransitionTime: '2026-01-01T00:00:10Z',
    observedGeneration: 1, scheduler: muster, minCount: 2, members: 2, feasible: 2, bound: 2, running: 2, succeeded: 0,
    failed: 0, startTime: '2026-01-01T00:00:10Z', domain: b, conditions: [{type: Admitted, status: 'True', reason: Admitted,
        message: '', lastTransitionTime: '2026-01-01T00:00:10Z'}, {type: Healthy, status: 'True', reason: Running,
        message: '', lastTransitionTime: '2026-01-01T00:00:10Z'}], history: [{phase: Feasible, attempt: 1, reason: Committing,
        time: '2026-01-01T00:00:10Z'}, {phase: Bound, attempt: 1, reason: Bound, time: '2026-01-01T00:00:10Z'}, {
        phase: Running, attempt: 1, reason: Running, time: '2026-01-01T00:00:10Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-0, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-00000000000a, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: b1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-1, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-00000000000b, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: b2}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: m-0, namespace: default, labels: {muster.dev/queue: q, muster.dev/pod-group: m}, annotations: {muster.dev/min-count: '2',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}, uid: 00000001-0000-4000-8000-000000000011,
    generation: 1, creationTimestamp: '2026-01-01T00:01:40Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: a1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z'}], startTime: '2026-01-01T00:01:40Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: m-1, namespace: default, labels: {muster.dev/queue: q, muster.dev/pod-group: m}, annotations: {muster.dev/min-count: '2',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}, uid: 00000001-0000-4000-8000-000000000012,
    generation: 1, creationTimestamp: '2026-01-01T00:01:40Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: a1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z'}], startTime: '2026-01-01T00:01:40Z'}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: m, labels: {muster.dev/dialect: min-count}, annotations: {muster.dev/scheduler: muster}, ownerReferences: [],
    namespace: default, uid: 00000001-0000-4000-8000-000000000013, creationTimestamp: '2026-01-01T00:01:40Z', generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}}
  status: {phase: Running, attempt: 1, reason: Running, message: 2 member(s) have a node; 2 needed, lastTransitionTime: '2026-01-01T00:01:40Z',
    observedGeneration: 1, scheduler: muster, minCount: 2, members: 2, feasible: 2, bound: 2, running: 2, succeeded: 0,
    failed: 0, startTime: '2026-01-01T00:01:40Z', conditions: [{type: Admitted, status: 'True', reason: Admitted,
        message: '', lastTransitionTime: '2026-01-01T00:01:40Z'}, {type: Healthy, status: 'True', reason: Running,
        message: '', lastTransitionTime: '2026-01-01T00:01:40Z'}], history: [{phase: Feasible, attempt: 1, reason: Committing,
        time: '2026-01-01T00:01:40Z'}, {phase: Bound, attempt: 1, reason: Bound, time: '2026-01-01T00:01:40Z'}, {
        phase: Running, attempt: 1, reason: Running, time: '2026-01-01T00:01:40Z'}]}
