# The routing policies for Kubernetes 1.34 and 1.35, which have MutatingAdmissionPolicy only as v1beta1.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../routing
patches:
  - target: {group: admissionregistration.k8s.io}
    patch: |
      - {op: replace, path: /apiVersion, value: admissionregistration.k8s.io/v1beta1}
