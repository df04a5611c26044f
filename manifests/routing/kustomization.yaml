# Optional. Sends the new work of namespaces labelled muster.dev/managed=true to muster.
# For Kubernetes 1.36 and later. On 1.34 and 1.35, apply ../overlays/routing-v1beta1.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - pods.yaml
  - jobs.yaml
  - operators.yaml
  - return.yaml
  - users.yaml
