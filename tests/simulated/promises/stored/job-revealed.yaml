# A Job with quota, and a node for only one of its 2 pods.
time: 1767225730.0  # 2026-01-01T00:02:10Z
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
                nominalQuota: '8'}]}]}]}
  status: {pendingWorkloads: 1, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 1, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q}, annotations: {muster.dev/admission: '{"job":"00000001-0000-4000-8000-000000000006","state":"Revealed","generation":2,"pods":2}'},
    uid: 00000001-0000-4000-8000-000000000006, generation: 2, creationTimestamp: '2026-01-01T00:00:00Z'}
  spec: {parallelism: 2, completions: 2, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
          job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '3'}}}], terminationGracePeriodSeconds: 30}},
    suspend: false, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006}}}
  status: {ready: 0, terminating: 0, conditions: [{type: Suspended, status: 'False', lastTransitionTime: '2026-01-01T00:02:00Z',
        reason: JobResumed}], active: 2, startTime: '2026-01-01T00:02:00Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}, ownerReferences: [{apiVersion: batch/v1,
        kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000006, controller: true, blockOwnerDeletion: true}],
    name: j-tvbtp, uid: 00000001-0000-4000-8000-000000000009, generation: 1, creationTimestamp: '2026-01-01T00:02:00Z'}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '3'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '1 of 2 members
          fit; for the next, 0/1 nodes are available: 1 Insufficient cpu.', lastTransitionTime: '2026-01-01T00:02:00Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}, ownerReferences: [{apiVersion: batch/v1,
        kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000006, controller: true, blockOwnerDeletion: true}],
    name: j-g67f5, uid: 00000001-0000-4000-8000-00000000000b, generation: 1, creationTimestamp: '2026-01-01T00:02:00Z'}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '3'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '1 of 2 members
          fit; for the next, 0/1 nodes are available: 1 Insufficient cpu.', lastTransitionTime: '2026-01-01T00:02:00Z'}]}
