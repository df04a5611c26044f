# kubectl apply --server-side -k manifests
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - crds
  - rbac
  - admission
  - flow-control
  - deploy
images:
  # Point this at the image that you built and pushed.
  - name: muster
    newName: muster
    newTag: 0.1.0
