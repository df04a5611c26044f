# A Job whose gang needs one zone, and runs in `b` since `a` was full. Now `a` is free.
time: 1767225630.0  # 2026-01-01T00:00:30Z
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
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '4'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '4'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: j, namespace: default, uid: 00000001-0000-4000-8000-000000000009, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}, queueName: q, topology: {required: topology.kubernetes.io/zone}}
  status: {phase: Running, attempt: 1, reason: Running, message: 2 member(s) have a node; 2 needed, lastTransitionTime: '2026-01-01T00:00:10Z',
    observedGeneration: 1, scheduler: muster, minCount: 2, members: 2, feasible: 2, bound: 2, running: 2, succeeded: 0,
    failed: 0, startTime: '2026-01-01T00:00:10Z', domain: b, conditions: [{type: Admitted, status: 'True', reason: Admitted,
        message: '', lastTransitionTime: '2026-01-01T00:00:10Z'}, {type: Healthy, status: 'True', reason: Running,
        message: '', lastTransitionTime: '2026-01-01T00:00:10Z'}], history: [{phase: PendingGroup, attempt: 1, reason: WaitingForMembers,
        time: '2026-01-01T00:00:00Z'}, {phase: Feasible, attempt: 1, reason: Committing, time: '2026-01-01T00:00:10Z'},
      {phase: Bound, attempt: 1, reason: Bound, time: '2026-01-01T00:00:10Z'}, {phase: Running, attempt: 1, reason: Running,
        time: '2026-01-01T00:00:10Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q}, annotations: {muster.dev/admission: '{"job":"00000001-0000-4000-8000-00000000000b","state":"Admitted","generation":2,"pods":2}',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}, uid: 00000001-0000-4000-8000-00000000000b,
    generation: 2, creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {parallelism: 2, completions: 2, template: {metadata: {labels: {muster.dev/pod-group: j, batch.kubernetes.io/job-name: j,
          batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000b, job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000b}},
      spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
              requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30}}, suspend: false, podReplacementPolicy: Failed,
    podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}, backoffLimit: 6, completionMode: NonIndexed,
    selector: {matchLabels: {batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000b}}}
  status: {ready: 2, terminating: 0, conditions: [{type: Suspended, status: 'False', lastTransitionTime: '2026-01-01T00:00:10Z',
        reason: JobResumed}], active: 2, startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {muster.dev/pod-group: j, batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000b,
      job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000b}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-00000000000b, controller: true,
        blockOwnerDeletion: true}], name: j-hplxg, uid: 00000001-0000-4000-8000-00000000000d, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: b1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {generateName: j-, namespace: default, labels: {muster.dev/pod-group: j, batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000b,
      job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000b}, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    ownerReferences: [{apiVersion: batch/v1, kind: Job, name: j, uid: 00000001-0000-4000-8000-00000000000b, controller: true,
        blockOwnerDeletion: true}], name: j-ps2cw, uid: 00000001-0000-4000-8000-00000000000f, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: b2}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
