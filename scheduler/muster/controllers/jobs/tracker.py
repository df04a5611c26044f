"""Keeps each job's `Tracked` true as its object, its pods and its namespace change."""

from collections.abc import Callable
from typing import Any

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.controllers.jobs.kinds import Kinds
from muster.controllers.jobs.lifecycle import Lifecycle
from muster.controllers.jobs.members import Members
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.pod_sets import likeliest
from muster.controllers.jobs.record import record_of
from muster.controllers.jobs.routing import is_ours
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import JOB, AnyKind, Cluster, Job, ObjectChanged, PlacementChanged, Pod, PodChanged
from muster.model.operator_job import GenericJob


class Tracker:
    def __init__(
        self,
        cluster: Cluster,
        kinds: Kinds,
        namespaces: Namespaces,
        regroup: Callable[[Tracked], None],
        reveal_after: float | None,
    ) -> None:
        self._cluster = cluster
        self._kinds = kinds
        self._regroup = regroup
        self._members = Members(cluster, self._moved)
        # By UID.
        self.jobs: dict[str, Tracked] = {}
        # Suspended operators' jobs that are meant for muster, but that it cannot queue.
        self.unqueued: dict[str, Tracked] = {}
        self.lifecycle = Lifecycle(cluster, self.jobs, namespaces, self._returned, regroup, reveal_after)

    def job_of(self, pod: Pod) -> Tracked | None:
        """The topmost, of those that are tracked."""
        if (owner := pod.shape.owner) is None:
            return None
        if pod.uid.startswith(KEY_PREFIX):
            return self.jobs.get(pod.uid.split("/")[1])
        return self.jobs.get(self._members.job_of.get(pod.uid, "")) or self.jobs.get(owner.uid)

    def object_changed(self, event: ObjectChanged[Any]) -> None:
        stored: Any = event.new or event.old
        metadata = stored.metadata
        if event.new is None:
            self._drop(metadata.uid)
            return
        if metadata.controller != (event.old.metadata.controller if event.old else None):
            self._members.owner_arrived(metadata.uid)
        self._read(event.kind, stored)

    def read_again(self, kind: AnyKind, namespace: str) -> None:
        """Those in a namespace, or in all."""
        for stored in self._cluster.objects(kind).values():
            if namespace in ("", stored.metadata.namespace):
                self._read(kind, stored)

    def pod_changed(self, event: PodChanged) -> None:
        self._members.pod_changed(event.old, event.new)
        if event.old is None and event.new and (tracked := self.job_of(event.new)) and tracked.batch:
            self._pod_created(tracked, event.new)

    def placement_changed(self, event: PlacementChanged, pod: Pod) -> None:
        former = event.old.pod.shape.owner if event.old else None
        if former and former != pod.shape.owner and (left := self.jobs.get(former.uid)):
            left.unplace(pod)
        if (tracked := self.job_of(pod)) is None:
            return
        pod_set = tracked.set_of(pod)
        had_room = pod_set is not None and bool(pod_set.missing)
        if event.new is not None:
            tracked.place(pod)
        elif event.old is not None:
            tracked.unplace(pod)
            if pod_set and (last := self._cluster.pods.get(pod.uid)):
                pod_set.count(last)
            if pod_set and self._cluster.leading:
                self.lifecycle.room.vacated(tracked, pod_set, event.old)
        if pod_set and had_room != bool(pod_set.missing) and pod_set.grows:
            self._cluster.refresh(each for each in tracked.pods(self._cluster) if not each.node)
        if tracked.queued and not tracked.placed:
            self._regroup(tracked)
        if tracked.phase is not Phase.UNMANAGED:
            self.lifecycle.mark(tracked.uid)

    def _read(self, kind: AnyKind, stored: Any) -> None:
        # A larger job's parts are its operator's to resume. A Job's pods still have its deadline.
        if self._kinds.is_part(kind, stored.metadata) and (kind is not JOB or stored.suspended):
            self._drop(stored.metadata.uid)
        else:
            self._job_changed(self._kinds.read(kind, stored))

    def _returned(self, job: GenericJob) -> None:
        tracked = self.jobs.get(job.metadata.uid)
        # Within one generation the watch may be ahead of the reply.
        if tracked is not None and (
            job is tracked.job or _is_stale(tracked.job, job) or _amended(tracked, job)
        ):
            self._job_changed(job)

    def _job_changed(self, job: GenericJob) -> None:
        uid = job.metadata.uid
        tracked = self.jobs.get(uid)
        if not ((ours := is_ours(self._cluster, job)) and self._may_queue(job)):
            self._drop(uid)
            if ours and job.suspended:
                self.unqueued[uid] = Tracked(job)
            return
        self.unqueued.pop(uid, None)
        if tracked is None:
            tracked = self.jobs[uid] = Tracked(job)
            self._adopt(tracked)
        elif _is_stale(job, tracked.job):
            return
        else:
            before, names = _bearing_on_pods(tracked), tracked.sets.keys()
            tracked.update(job)
            if names != tracked.sets.keys():
                self._adopt(tracked)
            elif before != _bearing_on_pods(tracked):
                self._refresh(tracked)
            elif tracked.queued:
                self._regroup(tracked)
        if not (tracked.queued or tracked.running):
            self.lifecycle.offers.fellows.join(tracked, "")
        if not tracked.running:
            self.lifecycle.room.trim(tracked)
        self.lifecycle.mark(uid)

    def _may_queue(self, job: GenericJob) -> bool:
        """The pods of any other operator's job are scheduled as if it were not there."""
        if isinstance(job, Job):
            return True
        # Its queue may be its owner's.
        return job.suspendable and bool(
            job.queue or record_of(job) or (job.suspended and job.metadata.controller)
        )

    def _drop(self, uid: str) -> None:
        self.unqueued.pop(uid, None)
        if (tracked := self.jobs.pop(uid, None)) is not None:
            tracked.end_wait()
            self.lifecycle.offers.fellows.join(tracked, "")
            tracked.phase = Phase.ENDED
            for each in tracked.sets.values():
                each.admission = None
            self.lifecycle.room.trim(tracked)
            self._refresh(tracked)

    def _adopt(self, tracked: Tracked) -> None:
        tracked.roles.clear()
        for pod in self._cluster.pods_of(tracked.uid) if tracked.batch else self._members.of(tracked.uid):
            self._join(tracked, pod)
        self._refresh(tracked)

    def _join(self, tracked: Tracked, pod: Pod) -> None:
        if not isinstance(job := tracked.job, Job):
            if role := job.role_of(pod.shape.labels):
                pod_set = tracked.sets.get(role)
            else:
                others = (tracked.roles[each.uid] for each in tracked.live_pods(self._cluster))
                pod_set = likeliest(tracked.sets.values(), pod, others)
            tracked.roles[pod.uid] = pod_set
            if pod_set:
                pod_set.count(pod)
        if self._cluster.placement(pod.uid) and self.job_of(pod) is tracked:
            tracked.place(pod)

    def _moved(self, pod: Pod, former: str, job: str) -> None:
        if left := self.jobs.get(former):
            left.unplace(pod)
            if (pod_set := left.roles.pop(pod.uid, None)) and pod_set.pod_deleted(pod) and not left.running:
                pod_set.forget_deleted()
                self._regroup(left)
            self.lifecycle.mark(left.uid)
        if tracked := self.jobs.get(job):
            self._join(tracked, pod)
            if (pod_set := tracked.set_of(pod)) and not pod.finished:
                pod_set.forget_deleted()
            self._pod_created(tracked, pod)
            self._cluster.refresh([pod])
            self.lifecycle.mark(tracked.uid)

    def _pod_created(self, tracked: Tracked, pod: Pod) -> None:
        if self._cluster.leading and not (pod.finished or pod.deleting):
            self.lifecycle.pod_created(tracked, pod)

    def _refresh(self, tracked: Tracked) -> None:
        self._cluster.refresh(pod for pod in tracked.pods(self._cluster) if not pod.finished)
        self._regroup(tracked)


def _amended(tracked: Tracked, job: GenericJob) -> bool:
    """Whether the reply is to a write that changed only the record."""
    known = tracked.job.metadata
    return job.metadata.generation == known.generation and record_of(job) != tracked.record


def _is_stale(job: GenericJob, known: GenericJob) -> bool:
    """The watch may bring versions from before a write whose reply has been seen already."""
    return job.metadata.generation < known.metadata.generation


def _bearing_on_pods(tracked: Tracked) -> object:
    room = [(each.grows, each.grows and bool(each.missing)) for each in tracked.sets.values()]
    return tracked.phase, tracked.job.metadata.labels, tracked.run_seconds, tracked.started, room
