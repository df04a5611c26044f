apiVersion: muster.dev/v1alpha1
kind: Config
schedulerNames: [muster-pool-b]
nodeSelector: {muster.dev/pool: b}
plugins:
  # It spans the whole cluster, so only one install runs it.
  disabled: [image-retention]
  args:
    # Its ClusterQueues and Cohorts carry this label. Give the first install a selector of its own.
    quota: {queueSelector: {muster.dev/pool: b}}
