apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: etl, labels: {muster.dev/queue: research}}
spec:
  suspend: true
  type: Python
  mode: cluster
  sparkVersion: 4.0.0
  image: example.com/etl:1
  mainApplicationFile: local:///etl.py
  driver: {cores: 1, memory: 2g, schedulerName: muster}
  executor: {instances: 4, cores: 4, memory: 8g, schedulerName: muster}
