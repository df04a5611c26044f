# Prometheus alert rules. docs/operations.md says what each one means and how to load them.
# Each install must have a `job` label of its own. kube-scheduler exports the scheduler_* names too, and
# standbys repeat the gauges, so such series are joined with muster_leader.
groups:
  - name: muster
    rules:
      - alert: MusterDown
        expr: |
          (count by (job) (max_over_time(muster_leader[6h])) unless count by (job) (muster_leader))
          or on () absent(muster_leader)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: An install of muster has no replica that can be scraped.

      - alert: MusterNoLeader
        expr: sum by (job) (muster_leader) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of {{ $labels.job }} leads, so nothing is scheduled.

      - alert: MusterSeveralLeaders
        expr: sum by (job) (muster_leader) > 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Several replicas of {{ $labels.job }} schedule at once, and may overfill nodes.

      - alert: MusterNoStandby
        expr: count by (job) (muster_leader) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Only one replica of {{ $labels.job }} is up.

      - alert: MusterWatchStale
        expr: count by (job, instance) (muster_watch_current == 0)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The replica {{ $labels.instance }} cannot schedule, as its view of {{ $value }} kinds is stale.

      - alert: MusterApiErrors
        expr: |
          sum by (job) (rate(muster_api_requests_total{code=~"0|429|5.."}[5m]))
          / sum by (job) (rate(muster_api_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Of the API requests of {{ $labels.job }}, {{ $value | humanizePercentage }} fail or are throttled.

      - alert: MusterBindErrors
        expr: |
          sum by (job) (
            rate(scheduler_schedule_attempts_total{result="error"}[5m]) and on (job, instance) muster_leader
          ) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Attempts of {{ $labels.job }} keep ending in errors.

      - alert: MusterFallingBehind
        expr: scheduler_pending_pods{queue="active"} > 1000 and on (job, instance) muster_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: In {{ $labels.job }}, {{ $value }} pods wait for their turn to be tried.

      # These two counters have no series before their first count, which increase() alone would miss.
      - alert: MusterPluginErrors
        expr: |
          sum by (job, plugin) (
            increase(muster_plugin_errors_total[15m]) > 0
            or (muster_plugin_errors_total unless muster_plugin_errors_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: The plugin {{ $labels.plugin }} of {{ $labels.job }} raised an exception.

      - alert: MusterUnreadableObjects
        expr: |
          sum by (job, kind) (
            increase(muster_unreadable_objects_total[15m]) > 0
            or (muster_unreadable_objects_total unless muster_unreadable_objects_total offset 15m)
          )
        labels: {severity: warning}
        annotations:
          summary: An object of the kind {{ $labels.kind }} could not be read by {{ $labels.job }}.

      - alert: MusterMissedWakeUps
        expr: sum by (job) (increase(muster_flush_rescued_pods_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: In {{ $labels.job }}, pods that could have run waited for the periodic flush.

      - alert: MusterEventsDropped
        expr: sum by (job) (rate(muster_events_dropped_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Kubernetes events of {{ $labels.job }} are being lost.

      - alert: MusterGangRollbacks
        expr: sum by (job) (increase(muster_gang_commits_total{outcome="rolled_back"}[30m])) > 2
        labels: {severity: warning}
        annotations:
          summary: In {{ $labels.job }}, gangs are repeatedly bound in part and then deleted.

      - alert: MusterCommitStuck
        expr: muster_gang_groups{phase="Feasible"} > 0 and on (job, instance) muster_leader == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: In {{ $labels.job }}, some gang's commit has been open at every check for 30 minutes.

      - alert: MusterLongWaits
        expr: |
          histogram_quantile(0.9, sum by (job, le) (
            rate(scheduler_pod_scheduling_sli_duration_seconds_bucket[1h]) and on (job, instance) muster_leader
          )) > 1800
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A tenth of the work that {{ $labels.job }} starts has waited over {{ $value | humanizeDuration }}.

      - alert: MusterQueueStarved
        expr: |
          (muster_queue_pending_workloads > 0 and on (job, instance) muster_leader == 1)
          and on (job, instance, kind, name) muster_queue_active == 1
          and on (job, instance, kind, name) muster_queue_nominal_quota > 0
          unless on (job, instance, kind, name) muster_queue_usage > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The ClusterQueue {{ $labels.name }} has a guarantee and waiting work, but runs nothing.

      - alert: MusterQueueInactive
        expr: muster_queue_active == 0 and on (job, instance) muster_leader == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.kind }} {{ $labels.name }} admits no work.

      - alert: MusterImagesNotRetained
        expr: muster_image_retentions_unmet > 0 and on (job, instance) muster_leader == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: For {{ $value }} ImageRetentions, a rollback may have to pull its images.
