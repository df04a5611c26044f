apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
# The config is read once. The generated name changes with it, which rolls the Deployment.
configMapGenerator:
  - name: muster-config
    namespace: muster-system
    files: [config.yaml]
