apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata: {name: allreduce, labels: {muster.dev/queue: research}}
spec:
  runPolicy: {suspend: true, cleanPodPolicy: Running}
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          schedulerName: muster
          containers: [{name: main, image: example.com/train:1, resources: {requests: {cpu: 1}}}]
    Worker:
      replicas: 2
      template:
        spec:
          schedulerName: muster
          containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
