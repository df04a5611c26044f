apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - clusterqueues.yaml
  - cohorts.yaml
  - imageretentions.yaml
  - jobreports.yaml
  - localqueues.yaml
  - podgroups.yaml
  - reservations.yaml
  - resourceflavors.yaml
  - topologies.yaml
  - usage.yaml
  - workloadpriorityclasses.yaml
  - workloads.yaml
