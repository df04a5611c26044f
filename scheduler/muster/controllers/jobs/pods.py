"""What muster writes to single pods of Jobs and gangs."""

from collections.abc import Iterable
from typing import Any

from muster.framework import (
    JOB,
    MERGE_PATCH,
    POD,
    STRATEGIC_PATCH,
    Call,
    Controller,
    Kind,
    Metadata,
    Object,
    Pod,
    Reply,
    Retry,
    labels,
)

_TRACKING = "batch.kubernetes.io/job-tracking"
# On a pod that has lost that finalizer, so that any leader can give it back.
_UNTRACKED = "muster.dev/untracked"
_EVICTION_SECONDS = 1
_POD = Kind(POD.api_version, POD.name, POD.plural, Object)


class PodDeadlines(Controller[str]):
    """Has the kubelet enforce a pod's own maximum execution time."""

    def keys(self) -> Iterable[str]:
        return [uid for uid, pod in self.cluster.pods.items() if self.covers(pod)]

    def covers(self, pod: Pod) -> bool:
        """The reservation plugin sees to pods that are on their own."""
        shape, cluster = pod.shape, self.cluster
        if (
            labels.MAX_EXEC_TIME not in shape.labels
            or shape.spec.scheduler_name not in cluster.config.scheduler_names
        ):
            return False
        return (shape.owner is not None and shape.owner.kind == JOB.name) or bool(cluster.group_of(pod.uid))

    async def reconcile(self, key: str) -> None:
        pod = self.cluster.pods.get(key)
        if pod is None or self.cluster.placement(key) is None:
            return
        if not pod.node:
            # A write now would void the bind that is under way.
            raise Retry
        limit = labels.positive(pod.shape.labels.get(labels.MAX_EXEC_TIME))
        deadline = pod.shape.spec.active_deadline_seconds
        if limit is None or (deadline is not None and deadline <= limit):
            return
        body = {"metadata": {"uid": key}, "spec": {"activeDeadlineSeconds": min(limit, 2**31 - 1)}}
        reply = await self.cluster.send(Call("PATCH", POD, pod.namespace, pod.name, "", body, MERGE_PATCH))
        if not reply.ok and reply.status != 404:
            raise Retry


class Tracking(Controller[str]):
    """Keeps an eviction from counting as a Job's failure, or as a completion if the pod exits cleanly.

    The Job controller counts only pods that have its finalizer, and itself removes that before it scales a
    Job down. A pod that stays after all gets it back, or its success would not count either.
    """

    def keys(self) -> Iterable[str]:
        return [uid for uid, pod in self.cluster.pods.items() if _UNTRACKED in pod.shape.annotations]

    def pod_changed(self, pod: Pod) -> None:
        if _UNTRACKED in pod.shape.annotations and not pod.deleting:
            self.mark(pod.uid)

    async def untrack(self, pod: Pod) -> None:
        change = {"annotations": {_UNTRACKED: "true"}, "$deleteFromPrimitiveList/finalizers": [_TRACKING]}
        await self._patch(pod, change)

    async def reconcile(self, key: str) -> float | None:
        pod = self.cluster.pods.get(key)
        if pod is None or pod.deleting or _UNTRACKED not in pod.shape.annotations:
            return None
        if self.cluster.disruption.leaving(pod):
            return _EVICTION_SECONDS
        change = {"annotations": {_UNTRACKED: None}, "finalizers": [_TRACKING]}
        if not await self._patch(pod, change):
            raise Retry
        return None

    async def _patch(self, pod: Pod, metadata: dict[str, Any]) -> bool:
        body = {"metadata": {"uid": pod.uid, **metadata}}
        call = Call("PATCH", POD, pod.namespace, pod.name, "", body, STRATEGIC_PATCH)
        return not isinstance(
            await self.cluster.update(_POD, Object(Metadata(uid=pod.uid)), lambda _: call, tries=3), Reply
        )
