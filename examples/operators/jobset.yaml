apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: pretrain, labels: {muster.dev/queue: research}}
spec:
  suspend: true
  replicatedJobs:
    - name: workers
      template:
        spec:
          parallelism: 2
          completions: 2
          template:
            spec:
              schedulerName: muster
              containers: [{name: main, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
