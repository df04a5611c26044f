# Work of each kind waits behind `first`: e by its priority class, then d, c, b and a by age.
time: 1767225660.0  # 2026-01-01T00:01:00Z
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
  status: {pendingWorkloads: 5, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 5, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: WorkloadPriorityClass
  apiVersion: muster.dev/v1alpha1
  metadata: {name: high, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z'}
  value: 10
- kind: Pod
  apiVersion: v1
  metadata: {name: first, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000007, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}], startTime: '2026-01-01T00:00:00Z'}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: d, namespace: default, uid: 00000001-0000-4000-8000-000000000009, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}, queueName: q}
  status: {phase: WaitingCapacity, attempt: 1, reason: WaitingForQuota, message: ClusterQueue q has too little unused quota
      for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:10Z', observedGeneration: 1, scheduler: muster,
    minCount: 2, members: 2, feasible: 0, bound: 0, running: 0, succeeded: 0, failed: 0, position: 2, history: [{
        phase: WaitingCapacity, attempt: 1, reason: WaitingForQuota, time: '2026-01-01T00:00:10Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: d-0, namespace: default, labels: {muster.dev/pod-group: d}, uid: 00000001-0000-4000-8000-00000000000a, generation: 1,
    creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:10Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: d-1, namespace: default, labels: {muster.dev/pod-group: d}, uid: 00000001-0000-4000-8000-00000000000b, generation: 1,
    creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:10Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: c, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-00000000000f, creationTimestamp: '2026-01-01T00:00:20Z',
    generation: 1}
  spec: {parallelism: 2, completions: 2, template: {metadata: {labels: {batch.kubernetes.io/job-name: c, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000f,
          job-name: c, controller-uid: 00000001-0000-4000-8000-00000000000f}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30}},
    suspend: true, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000f}}}
  status: {ready: 0, terminating: 0, conditions: [{type: Suspended, status: 'True', lastTransitionTime: '2026-01-01T00:00:20Z',
        reason: JobSuspended}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: b, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000011, generation: 1,
    creationTimestamp: '2026-01-01T00:00:30Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:30Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: a-0, namespace: default, labels: {muster.dev/queue: q, muster.dev/pod-group: a}, annotations: {muster.dev/min-count: '2'},
    uid: 00000001-0000-4000-8000-000000000013, generation: 1, creationTimestamp: '2026-01-01T00:00:40Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:40Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: a-1, namespace: default, labels: {muster.dev/queue: q, muster.dev/pod-group: a}, annotations: {muster.dev/min-count: '2'},
    uid: 00000001-0000-4000-8000-000000000014, generation: 1, creationTimestamp: '2026-01-01T00:00:40Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:40Z'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: a, labels: {muster.dev/dialect: min-count}, annotations: {muster.dev/scheduler: muster}, ownerReferences: [],
    namespace: default, uid: 00000001-0000-4000-8000-000000000015, creationTimestamp: '2026-01-01T00:00:40Z', generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}}
  status: {phase: WaitingCapacity, attempt: 1, reason: WaitingForQuota, message: ClusterQueue q has too little unused quota
      for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:40Z', observedGeneration: 1, scheduler: muster,
    minCount: 2, members: 2, feasible: 0, bound: 0, running: 0, succeeded: 0, failed: 0, position: 5, history: [{
        phase: WaitingCapacity, attempt: 1, reason: WaitingForQuota, time: '2026-01-01T00:00:40Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: e, namespace: default, labels: {muster.dev/queue: q, kueue.x-k8s.io/priority-class: high}, uid: 00000001-0000-4000-8000-00000000001b,
    generation: 1, creationTimestamp: '2026-01-01T00:00:50Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:00:50Z'}]}
