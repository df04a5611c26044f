# A second install beside the first, with its own node pool, scheduler name and Lease.
# It shares the first one's CRDs, ServiceAccount and policies. Give the first a nodeSelector that excludes this pool.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -pool-b
resources:
  - ../../deploy
labels:
  - pairs: {app.kubernetes.io/instance: muster-pool-b}
    includeSelectors: true
configMapGenerator:
  - name: muster-config
    namespace: muster-system
    behavior: replace
    files: [config.yaml]
images:
  - name: muster
    newName: muster
    newTag: 0.1.0
