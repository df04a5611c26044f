# Four pods of 8 GPUs that start together or not at all.
apiVersion: batch/v1
kind: Job
metadata: {name: train}
spec:
  parallelism: 4
  completions: 4
  template:
    metadata:
      annotations: {muster.dev/min-count: "4"}
    spec:
      schedulerName: muster
      restartPolicy: Never
      containers:
        - name: train
          image: example.com/train:1
          resources:
            limits: {nvidia.com/gpu: 8}
