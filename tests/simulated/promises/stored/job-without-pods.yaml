# A Job that was admitted to the flavor `steady`, while `spot` was full. It has no pods yet.
time: 1767225614.0  # 2026-01-01T00:00:14Z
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
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 0, flavorsReservation: [{name: spot, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}, {name: steady, resources: [{name: cpu, total: '4', borrowed: '0'}]}],
    flavorsUsage: [{name: spot, resources: [{name: cpu, total: '0', borrowed: '0'}]}, {name: steady, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active,
        status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000006, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 1, admittedWorkloads: 0, flavorsReservation: [{name: spot, resources: [
          {name: cpu, total: '0'}]}, {name: steady, resources: [{name: cpu, total: '4'}]}], flavorsUsage: [{name: spot,
        resources: [{name: cpu, total: '0'}]}, {name: steady, resources: [{name: cpu, total: '0'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q}, annotations: {muster.dev/admission: '{"job":"00000001-0000-4000-8000-00000000000a","state":"Admitted","generation":2,"pods":2}',
      muster.dev/charge: '{"clusterQueue":"q","localQueue":"q","flavors":{"cpu":"steady"},"tolerates":["steady"]}'},
    uid: 00000001-0000-4000-8000-00000000000a, generation: 2, creationTimestamp: '2026-01-01T00:00:10Z'}
  spec: {parallelism: 2, completions: 2, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000a,
          job-name: j, controller-uid: 00000001-0000-4000-8000-00000000000a}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30}},
    suspend: false, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-00000000000a}}}
