apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainingRuntime
metadata: {name: torch}
spec:
  mlPolicy: {numNodes: 1, torch: {}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            metadata: {labels: {trainer.kubeflow.org/trainjob-ancestor-step: trainer}}
            spec:
              template:
                spec:
                  schedulerName: muster
                  containers: [{name: node, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: finetune, labels: {muster.dev/queue: research}}
spec:
  suspend: true
  runtimeRef: {kind: TrainingRuntime, name: torch}
  trainer: {numNodes: 2}
