apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - gangs.yaml
  - jobs.yaml
  - nodes.yaml
  - operators.yaml
  - quotas.yaml
  - retention.yaml
  - users.yaml
