"""Kueue's label for the longest that a plain pod may run. Backfill relies on it, so it is enforced."""

from muster.framework import POD, Cause, Cluster, Pod, Retry, Standing

MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
# A timer cannot be taken back, so none is set further ahead than this: a pod that is gone leaves nothing.
_LONGEST_TIMER_SECONDS = 3600


class TimeLimits:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._due = cluster.reconciler(self._enforce)

    def limit(self, pod: Pod) -> int | None:
        """Groups and Jobs keep their own time. A value that is not a positive whole number is no limit."""
        shape = pod.shape
        text = shape.labels.get(MAX_EXEC_TIME, "")
        if (
            not (text.isascii() and text.isdigit() and len(text) <= 10)
            or shape.spec.scheduler_name not in self._cluster.config.scheduler_names
            or (shape.owner and shape.owner.kind == "Job")
            or self._cluster.group_of(pod.uid)
        ):
            return None
        return int(text) or None

    def standing(self, pod: Pod, standing: Standing) -> Standing:
        limit = self.limit(pod)
        if limit is None or (standing.run_seconds is not None and standing.run_seconds <= limit):
            return standing
        return standing._replace(run_seconds=limit, started=pod.started)

    def pod_changed(self, pod: Pod) -> None:
        if pod.started is not None and not pod.finished and not pod.deleting:
            self._due.mark(pod.uid)

    async def _enforce(self, uid: str) -> None:
        cluster = self._cluster
        pod = cluster.pods.get(uid)
        limit = self.limit(pod) if pod else None
        if pod is None or limit is None or pod.started is None or pod.finished or pod.deleting:
            return
        left = pod.started + limit - cluster.now()
        if left > 0:
            self._due.mark(uid, min(left, _LONGEST_TIMER_SECONDS))
            return
        message = f"It has run for the {limit} s that its label {MAX_EXEC_TIME} allows"
        if await cluster.disruption.remove(pod, Cause("MaximumExecutionTimeExceeded", message, force=True)):
            raise Retry
        cluster.record(POD, pod, "MaximumExecutionTimeExceeded", message, warning=True)
