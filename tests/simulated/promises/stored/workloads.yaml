# Two Workloads that have spent their one retry: `running` runs again, and `resting` backs off.
time: 1767225621.1  # 2026-01-01T00:00:21Z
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
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '2', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '2',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 1, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '2'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '2'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Workload
  apiVersion: muster.dev/v1alpha1
  metadata: {name: running, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {maxRetries: 1, podSets: [{name: workers, count: 2, template: {spec: {schedulerName: muster, containers: [{name: main,
                image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}]}}}]}
  status: {phase: Running, reason: Running, message: 2 member(s) have a node; 2 needed, attempt: 2, retries: 1, podGroup: running-0fbff1-2,
    lastTransitionTime: '2026-01-01T00:00:12Z', observedGeneration: 1, startTime: '2026-01-01T00:00:12Z'}
- kind: Workload
  apiVersion: muster.dev/v1alpha1
  metadata: {name: resting, namespace: default, labels: {muster.dev/queue: q}, uid: 00000001-0000-4000-8000-000000000007, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {maxRetries: 1, podSets: [{name: workers, count: 2, template: {spec: {schedulerName: muster, containers: [{name: main,
                image: 'example.com/app:1', resources: {requests: {cpu: '1'}}}]}}}]}
  status: {phase: Backoff, reason: MemberFailed, message: 'attempt 1 failed: member resting-ea51f1-1-workers-0 failed', attempt: 1,
    retries: 1, podGroup: resting-ea51f1-1, lastTransitionTime: '2026-01-01T00:00:20Z', observedGeneration: 1, startTime: '2026-01-01T00:00:00Z',
    retryTime: '2026-01-01T00:00:22Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: resting-ea51f1-1-workers-0, namespace: default, labels: {muster.dev/pod-group: resting-ea51f1-1, muster.dev/workload: resting,
      muster.dev/attempt: '1'}, ownerReferences: [{apiVersion: muster.dev/v1alpha1, kind: Workload, name: resting,
        uid: 00000001-0000-4000-8000-000000000007, controller: true}], uid: 00000001-0000-4000-8000-00000000000d,
    generation: 1, creationTimestamp: '2026-01-01T00:00:00Z', annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}, env: [{name: MUSTER_ATTEMPT, value: '1'}, {name: MUSTER_POD_SET, value: workers},
          {name: MUSTER_INDEX, value: '0'}, {name: MUSTER_RANK, value: '0'}, {name: MUSTER_SIZE, value: '2'}]}], terminationGracePeriodSeconds: 30,
    priority: 0, preemptionPolicy: PreemptLowerPriority, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists,
        effect: NoExecute, tolerationSeconds: 300}, {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute,
        tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Failed, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:00Z'}, {
        type: Ready, status: 'False', lastTransitionTime: '2026-01-01T00:00:20Z'}], startTime: '2026-01-01T00:00:00Z'}
- kind: PodGroup
  apiVersion: muster.dev/v1alpha1
  metadata: {name: running-0fbff1-2, namespace: default, labels: {muster.dev/workload: running, muster.dev/attempt: '2'}, ownerReferences: [
      {apiVersion: muster.dev/v1alpha1, kind: Workload, name: running, uid: 00000001-0000-4000-8000-000000000006,
        controller: true}], uid: 00000001-0000-4000-8000-000000000021, creationTimestamp: '2026-01-01T00:00:12Z',
    generation: 1}
  spec: {schedulingPolicy: {gang: {minCount: 2}}, queueName: q, memberFailurePolicy: FailGroup}
  status: {phase: Running, attempt: 2, reason: Running, message: 2 member(s) have a node; 2 needed, lastTransitionTime: '2026-01-01T00:00:12Z',
    observedGeneration: 1, scheduler: muster, minCount: 2, members: 2, feasible: 2, bound: 2, running: 2, succeeded: 0,
    failed: 0, startTime: '2026-01-01T00:00:12Z', conditions: [{type: Admitted, status: 'True', reason: Admitted,
        message: '', lastTransitionTime: '2026-01-01T00:00:12Z'}, {type: Healthy, status: 'True', reason: Running,
        message: '', lastTransitionTime: '2026-01-01T00:00:12Z'}], history: [{phase: Feasible, attempt: 2, reason: Committing,
        time: '2026-01-01T00:00:12Z'}, {phase: Bound, attempt: 2, reason: Bound, time: '2026-01-01T00:00:12Z'}, {
        phase: Running, attempt: 2, reason: Running, time: '2026-01-01T00:00:12Z'}]}
- kind: Pod
  apiVersion: v1
  metadata: {name: running-0fbff1-2-workers-0, namespace: default, labels: {muster.dev/pod-group: running-0fbff1-2, muster.dev/workload: running,
      muster.dev/attempt: '2'}, ownerReferences: [{apiVersion: muster.dev/v1alpha1, kind: Workload, name: running,
        uid: 00000001-0000-4000-8000-000000000006, controller: true}], uid: 00000001-0000-4000-8000-000000000022,
    generation: 1, creationTimestamp: '2026-01-01T00:00:12Z', annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'}}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}, env: [{name: MUSTER_ATTEMPT, value: '2'}, {name: MUSTER_POD_SET, value: workers},
          {name: MUSTER_INDEX, value: '0'}, {name: MUSTER_RANK, value: '0'}, {name: MUSTER_SIZE, value: '2'}]}], terminationGracePeriodSeconds: 30,
    priority: 0, preemptionPolicy: PreemptLowerPriority, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists,
        effect: NoExecute, tolerationSeconds: 300}, {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute,
        tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:12Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:12Z'}], startTime: '2026-01-01T00:00:12Z'}
- kind: Pod
  apiVersion: v1
  metadata: {name: running-0fbff1-2-workers-1, namespace: default, labels: {muster.dev/pod-group: running-0fbff1-2, muster.dev/workload: running,
      muster.dev/attempt: '2'}, ownerReferences: [{apiVersion: muster.dev/v1alpha1, kind: Workload, name: running,
        uid: 00000001-0000-4000-8000-000000000006, controller: true}], annotations: {muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"default"}}'},
    uid: 00000001-0000-4000-8000-000000000023, creationTimestamp: '2026-01-01T00:00:12Z', generation: 1}
  spec: {restartPolicy: Never, schedulerName: muster, containers: [{name: main, image: 'example.com/app:1', resources: {
          requests: {cpu: '1'}}, env: [{name: MUSTER_ATTEMPT, value: '2'}, {name: MUSTER_POD_SET, value: workers},
          {name: MUSTER_INDEX, value: '1'}, {name: MUSTER_RANK, value: '1'}, {name: MUSTER_SIZE, value: '2'}]}], terminationGracePeriodSeconds: 30,
    priority: 0, preemptionPolicy: PreemptLowerPriority, tolerations: [{key: node.kubernetes.io/not-ready, operator: Exists,
        effect: NoExecute, tolerationSeconds: 300}, {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute,
        tolerationSeconds: 300}], nodeName: n1}
  status: {phase: Running, conditions: [{type: PodScheduled, status: 'True', lastTransitionTime: '2026-01-01T00:00:12Z'},
      {type: Ready, status: 'True', lastTransitionTime: '2026-01-01T00:00:12Z'}], startTime: '2026-01-01T00:00:12Z'}
