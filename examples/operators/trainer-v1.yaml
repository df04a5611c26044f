apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: pytorch, labels: {muster.dev/queue: research}}
spec:
  runPolicy: {suspend: true}
  pytorchReplicaSpecs:
    Worker:
      template:
        spec:
          schedulerName: muster
          containers: [{name: pytorch, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: kubeflow.org/v1
kind: TFJob
metadata: {name: tensorflow, labels: {muster.dev/queue: research}}
spec:
  runPolicy: {suspend: true}
  tfReplicaSpecs:
    Worker:
      template:
        spec:
          schedulerName: muster
          containers: [{name: tensorflow, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: kubeflow.org/v1
kind: XGBoostJob
metadata: {name: xgboost, labels: {muster.dev/queue: research}}
spec:
  runPolicy: {suspend: true}
  xgbReplicaSpecs:
    Master:
      template:
        spec:
          schedulerName: muster
          containers: [{name: xgboost, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: kubeflow.org/v1
kind: PaddleJob
metadata: {name: paddle, labels: {muster.dev/queue: research}}
spec:
  runPolicy: {suspend: true}
  paddleReplicaSpecs:
    Worker:
      template:
        spec:
          schedulerName: muster
          containers: [{name: paddle, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
---
apiVersion: kubeflow.org/v1
kind: JAXJob
metadata: {name: jax, labels: {muster.dev/queue: research}}
spec:
  runPolicy: {suspend: true}
  jaxReplicaSpecs:
    Worker:
      template:
        spec:
          schedulerName: muster
          containers: [{name: jax, image: example.com/train:1, resources: {limits: {nvidia.com/gpu: 8}}}]
