image:
  repository: muster
  tag: ""  # the chart's appVersion
imagePullSecrets: []

replicas: 2
priorityClassName: system-cluster-critical
nodeSelector: {}
tolerations: []
# No CPU limit: a throttled leader renews its lease late.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

# muster's config file. Every key and its default is in config/muster.yaml.
config: {}

# The ServiceAccount, roles and policies. Turn them off for a second install in the same namespace.
shared: true
# The right to create pods and image holders, which Workloads and ImageRetentions need.
podCreator: true
# Route the new pods of namespaces labelled muster.dev/managed=true to muster. See docs/migration.md.
routing: false
