# Optional. Sends the new work of namespaces labelled muster.dev/managed=true to muster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pods.yaml
  - jobs.yaml
  - operators.yaml
  - return.yaml
  - users.yaml
