"""A queue's default run time, and the warning that work gets before its time ends."""

from collections.abc import Iterable

from muster.framework import (
    JOB,
    MERGE_PATCH,
    POD,
    POD_GROUP,
    AnyKind,
    Call,
    Cluster,
    Controller,
    Metadata,
    Pod,
    QueueInfo,
    Retry,
    labels,
    object_key,
    timestamp,
)
from muster_plugins.quota.stamp import parse_stamp, stamp_of

_GANG = "podgroup/"
_WARNING_SECONDS, _WARNING_PART = 600, 0.25
# A timer cannot be taken back, so none is set further ahead than this: a pod that is gone leaves nothing.
_LONGEST_TIMER_SECONDS = 3600


class RunTimes(Controller[str]):
    """A default is enforced by giving the work Kueue's label, as if it had declared that time."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        kinds = cluster.config.job_kinds_in_force
        self._kinds = {(kind.api_version, kind.name): kind for kind in (JOB, *(k.watched for k in kinds))}
        self._endless = {(k.api_version, k.kind) for k in kinds if not (k.end_conditions or k.ended)}
        # By UID: work that has been warned, until its end.
        self._warned: dict[str, float] = {}

    def keys(self) -> Iterable[str]:
        pods = (pod for pod in self.cluster.pods.values() if pod.node and not pod.finished)
        return [pod.uid for pod in pods if stamp_of(pod.shape) and self.cluster.standing(pod).run_seconds]

    def with_default(self, pod: Pod, standing: QueueInfo, seconds: int) -> QueueInfo:
        """For a pod that has no run time so far."""
        job = self.cluster.job_of(pod)
        ends = (
            (job.api_version, job.kind) not in self._endless
            if job
            else pod.shape.spec.restart_policy != "Always"
        )
        whole = self._job(pod)
        if (
            whole
            and (charge := parse_stamp(whole[1].annotations.get(labels.CHARGE, "")))
            and not charge.run_seconds
        ):
            return standing  # it was admitted before its queue had a default
        # A later plugin reads a lone pod's own label.
        declares = labels.positive(pod.shape.labels.get(labels.MAX_EXEC_TIME)) and not whole
        return standing._replace(run_seconds=seconds) if ends and not declares else standing

    def placed(self, pod: Pod, *, by_default: bool) -> None:
        if not self.cluster.leading or pod.uid not in self.cluster.pods:
            return
        if by_default:
            self.mark(pod.uid, 1)
        elif (wait := self._until_warning(self.cluster.standing(pod))) is not None:
            self.mark(pod.uid, min(wait, _LONGEST_TIMER_SECONDS))

    async def reconcile(self, key: str) -> float | None:
        cluster = self.cluster
        pod = cluster.pods.get(key)
        if pod is None or pod.deleting or cluster.placement(key) is None:
            return None
        if not pod.node:
            # A write now would void the bind that is under way.
            return 1
        standing, stamp = cluster.standing(pod), stamp_of(pod.shape)
        if stamp and stamp.run_seconds and standing.run_seconds == stamp.run_seconds:
            await self._declare(pod, stamp.run_seconds)
        wait = self._until_warning(standing)
        if wait is not None and wait <= 0:
            self._warn(pod, standing)
        return min(wait, _LONGEST_TIMER_SECONDS) if wait and wait > 0 else None

    def _job(self, pod: Pod) -> tuple[AnyKind, Metadata] | None:
        """If it is admitted as a whole. Any other Job's clock runs while its pods wait."""
        reference = self.cluster.job_of(pod)
        if reference is None or not self.cluster.admitted(reference.uid):
            return None
        kind = self._kinds[reference.api_version, reference.kind]
        job = self.cluster.objects(kind).get(object_key(pod.namespace, reference.name))
        return (kind, job.metadata) if job else None

    async def _declare(self, pod: Pod, seconds: int) -> None:
        own = Metadata(pod.name, pod.namespace, pod.uid, labels=dict(pod.shape.labels))
        kind, about = self._job(pod) or (POD, own)
        if labels.positive(about.labels.get(labels.MAX_EXEC_TIME)):
            return
        if kind is POD and pod.shape.spec.active_deadline_seconds == seconds:
            return

        def labelled() -> bool:
            found = self._job(pod)
            return kind is not POD and (found is None or found[1].labels != about.labels)

        async def write() -> None:
            if labelled():
                return
            body = {"metadata": {"uid": about.uid, "labels": {labels.MAX_EXEC_TIME: str(seconds)}}}
            reply = await self.cluster.send(
                Call("PATCH", kind, about.namespace, about.name, "", body, MERGE_PATCH)
            )
            if not reply.ok and reply.status != 404:
                raise Retry(reply.message)
            if kind is not POD:
                await self.cluster.until(labelled, kind, about.key, timeout=2)

        # All pods of a job come here at once, and one write will do.
        await self.cluster.in_turn((RunTimes, about.uid), write)

    def _until_warning(self, standing: QueueInfo) -> float | None:
        seconds, now = standing.run_seconds, self.cluster.now()
        if not seconds:
            return None
        return (standing.started or now) + seconds - min(_WARNING_SECONDS, seconds * _WARNING_PART) - now

    def _warn(self, pod: Pod, standing: QueueInfo) -> None:
        cluster, now = self.cluster, self.cluster.now()
        end = (standing.started or now) + (standing.run_seconds or 0)
        group = cluster.objects(POD_GROUP).get(cluster.group_of(pod.uid).removeprefix(_GANG))
        gang = (POD_GROUP, group.metadata) if group and group.spec.scheduling_policy.gang else None
        whole = self._job(pod) or gang
        if end <= now or (whole and self._warned.get(whole[1].uid, 0) > now):
            return
        if whole:
            self._warned = {uid: until for uid, until in self._warned.items() if until > now}
            self._warned[whole[1].uid] = end
        note = f"Its run time ends at {timestamp(end)}, in {end - now:.0f} s, and it is stopped then"
        cluster.record(
            whole[0] if whole else POD, whole[1] if whole else pod, "RunTimeEnding", note, warning=True
        )
