"""Two chores that start from a pod rather than from a Job."""

from muster.controllers.jobs.job import JOB, MAX_EXEC_TIME, Job, positive
from muster.framework import MERGE_PATCH, POD, Call, Cluster, Pod, Retry, Unit, object_key

_WATCH_LAG_SECONDS = 10
_MAX_REMEMBERED = 4096

_Owner = tuple[str, str, str]


class OwnerLookups:
    """A pod can be seen before its Job is, and would then be charged to no queue or the wrong one."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._units: dict[_Owner, set[str]] = {}
        self._settled: dict[str, None] = {}
        self._work = cluster.reconciler(self._look_up)

    def awaits(self, unit: Unit) -> bool:
        """Whether the unit's Job may yet appear. The unit is woken when that is settled."""
        pod = unit.pods[0]
        reference = pod.shape.owner
        if reference is None or reference.api_version != JOB.api_version or reference.uid in self._settled:
            return False
        owner = pod.namespace, reference.name, reference.uid
        if self._seen(owner) or not self._cluster.serves(JOB):
            return False
        self._units.setdefault(owner, set()).add(unit.key)
        self._work.mark(owner)
        return True

    def _seen(self, owner: _Owner) -> bool:
        job = self._cluster.objects(JOB).get(object_key(*owner[:2]))
        return job is not None and job.metadata.uid == owner[2]

    async def _look_up(self, owner: _Owner) -> None:
        if owner not in self._units:
            return
        cluster, (namespace, name, uid) = self._cluster, owner
        reply = await cluster.send(Call("GET", JOB, namespace, name))
        if reply.uncertain or (reply.ok and reply.decode(Job).metadata.uid == uid):
            key = object_key(namespace, name)
            await cluster.until(lambda: self._seen(owner), JOB, key, timeout=_WATCH_LAG_SECONDS)
        self._settled[uid] = None
        if len(self._settled) > _MAX_REMEMBERED:
            del self._settled[next(iter(self._settled))]
        for key in self._units.pop(owner):
            cluster.wake(key)


class PodDeadlines:
    """Has the kubelet enforce a pod's own maximum execution time."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._work = cluster.reconciler(self._set)

    def covers(self, pod: Pod) -> bool:
        """The reservation plugin sees to pods that are on their own."""
        owner = pod.shape.owner
        ours = pod.shape.spec.scheduler_name in self._cluster.config.scheduler_names
        return ours and ((owner is not None and owner.kind == "Job") or bool(self._cluster.group_of(pod.uid)))

    def set_for(self, pod: Pod) -> None:
        if self.covers(pod):
            self._work.mark(pod.uid)

    async def _set(self, uid: str) -> None:
        pod = self._cluster.pods.get(uid)
        if pod is None or self._cluster.placement(uid) is None:
            return
        if not pod.node:
            # A write now would void the bind that is under way.
            raise Retry
        limit, deadline = (
            positive(pod.shape.labels.get(MAX_EXEC_TIME)),
            pod.shape.spec.active_deadline_seconds,
        )
        if limit is None or (deadline is not None and deadline <= limit):
            return
        body = {"metadata": {"uid": uid}, "spec": {"activeDeadlineSeconds": min(limit, 2**31 - 1)}}
        reply = await self._cluster.send(Call("PATCH", POD, pod.namespace, pod.name, "", body, MERGE_PATCH))
        if not reply.ok and reply.status != 404:
            raise Retry
