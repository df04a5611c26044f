apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - scheduler.yaml
  - tenants.yaml
  - pod-creator.yaml  # remove it if you use neither Workloads nor ImageRetentions
  # - provisioning.yaml
