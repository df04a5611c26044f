# This folder is also a Helm chart, so that both ways to install read the same CRDs, roles and policies.
apiVersion: v2
name: muster
description: A Kubernetes scheduler for batch and ML platforms
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.32.0-0"
