# A Job that a person suspended after it had started.
time: 1767225620.0  # 2026-01-01T00:00:20Z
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
  status: {pendingWorkloads: 0, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0', borrowed: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0',
            borrowed: '0'}]}], fairSharing: {weightedShare: 0}, conditions: [{type: Active, status: 'True', reason: Ready,
        message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: LocalQueue
  apiVersion: muster.dev/v1alpha1
  metadata: {name: q, namespace: default, uid: 00000001-0000-4000-8000-000000000004, creationTimestamp: '2026-01-01T00:00:00Z',
    generation: 1}
  spec: {clusterQueue: q}
  status: {pendingWorkloads: 0, reservingWorkloads: 0, admittedWorkloads: 0, flavorsReservation: [{name: default, resources: [
          {name: cpu, total: '0'}]}], flavorsUsage: [{name: default, resources: [{name: cpu, total: '0'}]}], conditions: [
      {type: Active, status: 'True', reason: Ready, message: Work is admitted, observedGeneration: 1, lastTransitionTime: '2026-01-01T00:00:01Z'}]}
- kind: Job
  apiVersion: batch/v1
  metadata: {name: j, namespace: default, labels: {muster.dev/queue: q}, annotations: {muster.dev/admission: '{"job":"00000001-0000-4000-8000-000000000006","state":"Manual","ranSeconds":10}'},
    uid: 00000001-0000-4000-8000-000000000006, generation: 3, creationTimestamp: '2026-01-01T00:00:00Z'}
  spec: {parallelism: 2, completions: 2, template: {metadata: {labels: {batch.kubernetes.io/job-name: j, batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006,
          job-name: j, controller-uid: 00000001-0000-4000-8000-000000000006}}, spec: {restartPolicy: Never, schedulerName: muster,
        containers: [{name: main, image: 'example.com/app:1', resources: {requests: {cpu: '2'}}}], terminationGracePeriodSeconds: 30}},
    suspend: true, podReplacementPolicy: Failed, backoffLimit: 6, completionMode: NonIndexed, selector: {matchLabels: {
        batch.kubernetes.io/controller-uid: 00000001-0000-4000-8000-000000000006}}}
  status: {ready: 0, terminating: 0, conditions: [{type: Suspended, status: 'True', lastTransitionTime: '2026-01-01T00:00:10Z',
        reason: JobSuspended}], startTime: '2026-01-01T00:00:00Z'}
