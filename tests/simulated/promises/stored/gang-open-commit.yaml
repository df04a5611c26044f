# A commit of three members, with one bind still to come. The pod `older` waits for the same room.
time: 1767225614.0  # 2026-01-01T00:00:14Z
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
- kind: ClusterQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, uid: 00000001-0000-4000-8000-000000000003, creationTimestamp: '2026-01-01T00:00:00Z', generation: 1}
  spec: {namespaceSelector: {}, resourceGroups: [{coveredResources: [cpu], flavors: [{name: default, resources: [{name: cpu,
                nominalQuota: '6'}]}]}]}
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '6', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '6',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '6'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '6'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: older, namespace: default, uid: 00000001-0000-4000-8000-000000000006, generation: 2, creationTimestamp: '2026-01-01T00:00:00Z'}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending, conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '0/1 nodes are
          available: 1 Insufficient cpu.'}]}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: g, namespace: default, uid: 00000001-0000-4000-8000-000000000007, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 3}}, queueName: q}
  status: {phase: Feasible, attempt: 1, reason: Committing, message: binding 3 member(s), lastTransitionTime: '2026-01-01T00:00:10Z',
    observedGeneration: 1, scheduler: muster, minCount: 3, members: 3, feasible: 3, bound: 0, running: 0, succeeded: 0,
    failed: 0, commit: {pods: [00000001-0000-4000-8000-000000000008, 00000001-0000-4000-8000-000000000009, 00000001-0000-4000-8000-00000000000a],
      need: 3, deadline: '2026-01-01T00:00:40Z'}, history: [{phase: Feasible, attempt: 1, reason: Committing, time: '2026-01-01T00:00:10Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-0, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-000000000008, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-1, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-000000000009, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1, annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z'}], startTime: '2026-01-01T00:00:10Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: g-2, namespace: default, labels: {muster.dev/pod-group: g}, uid: 00000001-0000-4000-8000-00000000000a, creationTimestamp: '2026-01-01T00:00:10Z',
    generation: 1}
  spec: {schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}],
    restartPolicy: Always, terminationGracePeriodSeconds: 30, priority: 0, preemptionPolicy: PreemptLowerPriority,
    tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 300},
      {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}]}
  status: {phase: Pending}
