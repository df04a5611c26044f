# A Job that runs on the flavor `steady`, since `spot` was full. Now `spot` is free.
time: 1767225630.0  # 2026-01-01T00:00:30Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: spot, labels: {kubernetes.io/hostname: spot, kind: spot}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '2', memory: 64Gi, pods: '110'}, allocatable: {cpu: '2', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: Node
  apiVersion: v1
  metadata: {name: steady, labels: {kubernetes.io/hostname: steady, kind: steady}, uid: 00000001-0000-4000-8000-000000000002,
    creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {taints: [{key: steady, effect: NoSchedule}]}
  status: {capacity: {cpu: '4', memory: 64Gi, pods: '110'}, allocatable: {cpu: '4', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: ResourceFlavor
  apiVersion: muster.dev/v1alpha1
  metadata: {name: spot, uid: 00000001-0000-4000-8000-000000000003, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {nodeLabels: {kind: spot}}
- kind: ResourceFlavor
  apiVersion: muster.dev/v1alpha1
  metadata: {name: steady, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {nodeLabels: {kind: steady}, tolerations: [{key: steady, operator: Exists}]}
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, uid: 00000001-0000-4000-8000-000000000005, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: spot, resources: [{name: cpu,
                nominalQuota: '2'}]}, {name: steady, resources: [{name: cpu, nominalQuota: '4'}]}]}]}
  status: {pendingWorkloads: 0, reservingWorkloads: 2, admittedWorkloads: 2, flavorsReservation: [{name: spot, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}, {name: steady, resources: [{name: cpu, total: '2', borrowed: '0'}]}],
    flavorsUsage: [{name: spot, resources: [{name: cpu, total: '0', borrowed: '0'}]}, {name: steady, resources: [
          {name: cpu, total: '2', borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active,
        status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 2, admittedWorkloads: 2, flavorsReservation: [{name: spot, resources: [
          {name: cpu, total: '0'}]}, {name: steady, resources: [{name: cpu, total: '2'}]}], flavorsUsage: [{name: spot,
        resources: [{name: cpu, total: '0'}]}, {name: steady, resources: [{name: cpu, total: '2'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q}, annotations: {muster.dev/admission: '{"job":"00000001-0000-4000-8000-00000000000a","state":"Admitted","generation":2,"pods":2}',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"steady"},"tolerates":["steady"]}'},
    uid: 00000001-0000-4000-8000-00000000000a, generation: 2, creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {parallelism: 2, completions: 4, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000a,
          job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000a}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30}},
    suspend: false, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000a}}}
  status: {ready: 2, terminating: 0, conditions: [{type: Suspended, status: 'False', lastTransitionTime: '2026-01-01T00:00:10Z',
        reason: JobResumed}], active: 2, startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000a,
      job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000a}, ownerReferences: [{apiVersion: batch/v1,
        kind: Job, name: j, uid: 00000001-0000-4000-8000-00000000000a, controller: true, blockOwnerDeletion: true}],
    name: j-qm4tb, uid: 00000001-0000-4000-8000-00000000000c, generation: 2, creationTimestamp: '2026-01-01T00:00:10Z',
    annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"steady"},"tolerates":["steady"]}'}}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}, {key: steady,
        operator: Exists}], nodeName: steady}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000a,
      job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000a}, ownerReferences: [{apiVersion: batch/v1,
        kind: Job, name: j, uid: 00000001-0000-4000-8000-00000000000a, controller: true, blockOwnerDeletion: true}],
    name: j-6pkrf, uid: 00000001-0000-4000-8000-00000000000e, generation: 2, creationTimestamp: '2026-01-01T00:00:10Z',
    annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"steady"},"tolerates":["steady"]}'}}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}, {key: steady,
        operator: Exists}], nodeName: steady}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
