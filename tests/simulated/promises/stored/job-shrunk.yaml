# A Job of 4 pods with 2 CPUs each, which runs as 3 with 1.
time: 1767225620.0  # 2026-01-01T00:00:20Z
objects:
- kind: Node
  apiVersion: v1
  metadata: {name: n1, labels: {kubernetes.io/hostname: n1}, uid: 00000001-0000-4000-8000-000000000001, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {}
  status: {capacity: {cpu: '8', memory: 64Gi, pods: '110'}, allocatable: {cpu: '8', memory: 64Gi, pods: '110'}, conditions: [
      {type: Ready, status: 'True', reason: KubeletReady}]}
- kind: ResourceFlavor
  apiVersion: muster.dev/v1alpha1
  metadata: {name: default, uid: 00000001-0000-4000-8000-000000000002, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {}
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, uid: 00000001-0000-4000-8000-000000000003, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu,
                nominalQuota: '8'}]}]}], preemption: {reclaimWithinCohort: Any, withinClusterQueue: LowerPriority}}
  status: {pendingWorkloads: 0, reservingWorkloads: 4, admittedWorkloads: 4, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '8', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '8',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 4, admittedWorkloads: 4, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '8'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '8'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: filler, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '5'}}}],
    priority: 5, priorityClassName: priority-5, restartPolicy: Always, terminationGracePeriodSeconds: 30, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}], startTime: '2026-01-01T00:00:00Z'}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q}, annotations: {muster.dev/min-resources: '{"main": {"cpu":
        "1"}}', kueue.x-k8s.io/job-min-parallelism: '3', muster.dev/original-size: '{"original":{"parallelism":4,"completions":4,"resources":{"main":{"requests":{"cpu":"2"},"limits":{}}}},"applied":{"parallelism":3,"completions":4,"resources":{"main":{"requests":{"cpu":"1"},"limits":{}}}}}',
      muster.dev/admission: '{"job":"00000001-0000-4000-8000-000000000008","state":"Admitted","generation":2,"pods":3}',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}, uid: 00000001-0000-4000-8000-000000000008,
    generation: 2, creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {parallelism: 3, completions: 4, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000008,
          job-name: j, controller-uid: 00000001-0000-4000-8000-000000000008}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30}},
    suspend: false, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000008}}}
  status: {ready: 3, terminating: 0, conditions: [{type: Suspended, status: 'False', lastTransitionTime: '2026-01-01T00:00:10Z',
        reason: JobResumed}], active: 3, startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000008,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000008}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000008, controller: true,
        blockOwnerDeletion: true}], name: j-sqfk8, uid: 00000001-0000-4000-8000-00000000000a, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000008,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000008}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000008, controller: true,
        blockOwnerDeletion: true}], name: j-qm4tb, uid: 00000001-0000-4000-8000-00000000000c, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000008,
      job-name: j, controller-uid: 00000001-0000-4000-8000-000000000008}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-000000000008, controller: true,
        blockOwnerDeletion: true}], name: j-6pkrf, uid: 00000001-0000-4000-8000-00000000000e, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
