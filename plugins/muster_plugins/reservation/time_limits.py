"""Kueue's label for the longest that a plain pod may run. Backfill relies on it, so it is enforced."""

from collections.abc import Iterable

from muster.framework import POD, Controller, Pod, QueueInfo, Retry, labels

# A timer cannot be taken back, so none is set further ahead than this: a pod that is gone leaves nothing.
_LONGEST_TIMER_SECONDS = 3600


class TimeLimits(Controller[str]):
    def keys(self) -> Iterable[str]:
        return [uid for uid, pod in self.cluster.pods.items() if labels.MAX_EXEC_TIME in pod.shape.labels]

    def limit(self, pod: Pod) -> int | None:
        """Groups and Jobs keep their own time. A value that is not a positive whole number is no limit."""
        shape = pod.shape
        if (
            shape.spec.scheduler_name not in self.cluster.config.scheduler_names
            or (shape.owner and shape.owner.kind == "Job")
            or self.cluster.group_of(pod.uid)
        ):
            return None
        return labels.positive(shape.labels.get(labels.MAX_EXEC_TIME))

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        limit = self.limit(pod)
        if limit is None or (standing.run_seconds is not None and standing.run_seconds <= limit):
            return standing
        return standing._replace(run_seconds=limit, started=pod.started)

    def pod_changed(self, pod: Pod) -> None:
        if pod.started is not None and not pod.finished and not pod.deleting:
            self.mark(pod.uid)

    async def reconcile(self, key: str) -> None:
        cluster = self.cluster
        pod = cluster.pods.get(key)
        limit = self.limit(pod) if pod else None
        if pod is None or limit is None or pod.started is None or pod.finished or pod.deleting:
            return
        left = pod.started + limit - cluster.now()
        if left > 0:
            self.mark(key, min(left, _LONGEST_TIMER_SECONDS))
            return
        message = f"It has run for the {limit} s that its label {labels.MAX_EXEC_TIME} allows"
        if await cluster.binder.revoke([pod], "MaximumExecutionTimeExceeded", message):
            raise Retry
        cluster.record(POD, pod, "MaximumExecutionTimeExceeded", message, warning=True)
