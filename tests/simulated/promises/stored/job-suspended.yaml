# A Job that ran 100 s of its 600, and was preempted by `urgent`. The pod `next` is younger.
time: 1767225710.0  # 2026-01-01T00:01:50Z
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
  status: {pendingWorkloads: 2, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 2, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q, kueue.x-k8s.io/max-exec-time-seconds: '600'}, annotations: {
      muster.dev/admission: '{"job":"00000001-0000-4000-8000-000000000006","state":"Suspended","generation":3,"ranSeconds":100}'},
    uid: 00000001-0000-4000-8000-000000000006, generation: 3, creationTimestamp: '2026-01-01T00:00:00Z'}
  spec: {parallelism: 2, completions: 2, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
          job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30}},
    suspend: true, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006}}}
  status: {ready: 0, terminating: 0, conditions: [{type: Suspended, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z',
        reason: JobSuspended}], startTime: '2026-01-01T00:00:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: next, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-00000000000e, generation: 1,
    creationTimestamp: '2026-01-01T00:01:30Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 4 cpu in flavor default, lastTransitionTime: '2026-01-01T00:01:30Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: urgent, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000010, generation: 1,
    creationTimestamp: '2026-01-01T00:01:40Z', annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '4'}}}],
    priority: 10, priorityClassName: priority-10, restartPolicy: Always, terminationGracePeriodSeconds: 30, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, nominatedNodeName: n1, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:01:40Z'}], startTime: '2026-01-01T00:01:40Z'}
