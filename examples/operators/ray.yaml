apiVersion: ray.io/v1
kind: RayJob
metadata: {name: tune, labels: {muster.dev/queue: research}}
spec:
  suspend: true
  shutdownAfterJobFinishes: true
  entrypoint: python tune.py
  submissionMode: SidecarMode
  rayClusterSpec:
    headGroupSpec:
      template:
        spec:
          schedulerName: muster
          containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: ray.io/v1
kind: RayCluster
metadata: {name: lab, labels: {muster.dev/queue: research}}
spec:
  suspend: true
  headGroupSpec:
    template:
      spec:
        schedulerName: muster
        containers: [{name: main, image: example.com/train:1, resources: {requests: {cpu: 1}}}]
  workerGroupSpecs:
    - groupName: gpu
      replicas: 2
      maxReplicas: 4
      template:
        spec:
          schedulerName: muster
          containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
