# An admitted Job with 2 of its 4 pods bound, 100 s into its 600. The pod `next` waits.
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
  status: {pendingWorkloads: 1, reservingWorkloads: 2, admittedWorkloads: 2, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 1, reservingWorkloads: 2, admittedWorkloads: 2, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q, kueue.x-k8s.io/max-exec-time-seconds: '600'}, annotations: {
      muster.dev/admission: '{"job":"00000001-0000-4000-8000-000000000006","state":"Admitted","generation":2,"pods":2}',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}, uid: 00000001-0000-4000-8000-000000000006,
    generation: 2, creationTimestamp: '2026-01-01T00:00:00Z'}
  spec: {parallelism: 2, completions: 4, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
          job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30}},
    suspend: false, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006}}}
  status: {ready: 2, terminating: 0, conditions: [{type: Suspended, status: 'False', lastTransitionTime: '2026-01-01T00:00:00Z',
        reason: JobResumed}], active: 2, startTime: '2026-01-01T00:00:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000006, controller: true,
        blockOwnerDeletion: true}], name: j-4rks2, uid: 00000001-0000-4000-8000-000000000008, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}], startTime: '2026-01-01T00:00:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000006, controller: true,
        blockOwnerDeletion: true}], name: j-sqfk8, uid: 00000001-0000-4000-8000-00000000000a, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}], startTime: '2026-01-01T00:00:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: next, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-00000000000e, generation: 1,
    creationTimestamp: '2026-01-01T00:01:30Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: WaitingForQuota, message: ClusterQueue
          q has too little unused quota for 2 cpu in flavor default, lastTransitionTime: '2026-01-01T00:01:30Z'}]}
