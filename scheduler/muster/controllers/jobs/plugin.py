"""The hooks through which Jobs take part in scheduling."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from muster.controllers.jobs.adapter import KEY_PREFIX, pod_metadata
from muster.controllers.jobs.from_kueue import FromKueue
from muster.controllers.jobs.lifecycle import Lifecycle
from muster.controllers.jobs.namespaces import LIMIT_RANGE, Exceeded, Namespaces
from muster.controllers.jobs.offer import CannotStart, Offer
from muster.controllers.jobs.pods import PodDeadlines, Tracking
from muster.controllers.jobs.record import record_of
from muster.controllers.jobs.routing import is_ours
from muster.controllers.jobs.size_range import SizeStep
from muster.controllers.jobs.template import PRIORITY_CLASS, RUNTIME_CLASS
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.controllers.jobs.victims import Victims
from muster.framework import (
    JOB,
    NAMESPACE,
    ONCE_CLEARED,
    Admission,
    Attempt,
    Cause,
    Cluster,
    Demands,
    Event,
    Failure,
    Job,
    ObjectChanged,
    Option,
    PlacementChanged,
    Plugin,
    Pod,
    PodChanged,
    QueueInfo,
    Rejection,
    Settings,
    Stop,
    Unit,
    UnitTried,
    labels,
)
from muster.model.resource_quota import RESOURCE_QUOTA

_NOT_ADMITTED = Rejection("its Job has not been admitted", reason="WaitingForJob")
_NAMESPACE = attrgetter("namespace")
_CANNOT_START = "CannotStart"


class JobsArgs(Settings, frozen=True):
    # How long a Job with quota waits for nodes before its pods are shown to autoscalers. None: never.
    reveal_after_seconds: Annotated[float, msgspec.Meta(ge=0, le=365 * 24 * 3600)] | None = 120


class Jobs(Plugin[Exceeded]):
    Args = JobsArgs
    position = 410
    watches = (JOB, PRIORITY_CLASS, RUNTIME_CLASS, LIMIT_RANGE, RESOURCE_QUOTA)
    observes = (*watches, NAMESPACE, PlacementChanged, PodChanged, UnitTried)
    wakes_on = (LIMIT_RANGE, RESOURCE_QUOTA, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: JobsArgs) -> None:
        super().__init__(name, cluster, args)
        self._jobs: dict[str, Tracked] = {}
        self._namespaces = self.ledger = Namespaces(cluster)
        self._lifecycle = Lifecycle(
            cluster, self._jobs, self._namespaces, self._returned, self._regroup, args.reveal_after_seconds
        )
        self._victims = Victims(cluster, self._jobs, self._lifecycle)
        self._deadlines = PodDeadlines(cluster)
        self._tracking = Tracking(cluster)
        self._from_kueue = FromKueue(cluster)

    async def start(self) -> None:
        await self._lifecycle.start()

    def restore(self) -> None:
        for tracked in self._jobs.values():
            self._lifecycle.hold_room(tracked)

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            self._placement_changed(event)
        elif type(event) is PodChanged:
            if (pod := event.new) and (tracked := self._job_of(pod)):
                self._tracking.pod_changed(pod)
                if event.old is None and self.cluster.leading and not (pod.finished or pod.deleting):
                    self._lifecycle.pod_created(tracked, pod)
        elif type(event) is UnitTried:
            if type(event.outcome) is Failure and (tracked := self._waiting(event.unit)):
                self._lifecycle.tried(tracked, event.outcome)
        elif type(event) is ObjectChanged:
            if event.kind is JOB:
                self._job_changed(event.old, event.new)
            elif event.kind is NAMESPACE:
                self._namespace_changed(event)
            else:
                self._admission_changed(event)

    def group(self, pod: Pod) -> str | None:
        tracked = self._job_of(pod)
        held_back = tracked is not None and (tracked.queued or tracked.misfit is not None)
        return (
            tracked.key
            if tracked and held_back and not (pod.node or pod.uid.startswith(KEY_PREFIX))
            else None
        )

    def compose(self, key: str, members: Mapping[str, Pod], waiting: Sequence[Pod]) -> Iterable[Unit]:
        tracked = self._jobs.get(key.removeprefix(KEY_PREFIX))
        if tracked is None or not (tracked.queued or tracked.misfit is not None):
            return
        cluster, tracked.composed_at = self.cluster, self.cluster.now()
        try:
            offer = self._lifecycle.offer(tracked)
        except CannotStart as why:
            self._lifecycle.tried(tracked, Failure(str(why), _CANNOT_START))
            pod = cluster.imagine({"metadata": pod_metadata(tracked.job)})
            yield Unit(key, (pod,), 1, cluster.standing(pod), waits=Rejection(str(why), reason=_CANNOT_START))
        else:
            if offer is not None:
                pods, commit = offer.pods(offer.largest), partial(self._lifecycle.commit, tracked)
                standing, pod_sets = cluster.standing(pods[0]), (offer.pod_set,)
                yield Unit(
                    key, pods, offer.smallest.pods, standing, commit=commit, detail=offer, pod_sets=pod_sets
                )
        if waiting:
            failure = tracked.failure if tracked.phase is Phase.REVEALED else None
            waits = Rejection(failure.message, reason=failure.reason) if failure else _NOT_ADMITTED
            yield Unit(f"{key}/pods", tuple(waiting), 1, cluster.standing(waiting[0]), waits=waits)

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        if not (pod.shape.labels or pod.shape.owner):
            return standing
        if self._deadlines.covers(pod):
            limit = labels.positive(pod.shape.labels[labels.MAX_EXEC_TIME])
            standing = _ending_by(standing, limit, standing.started)
        tracked = self._job_of(pod)
        if tracked is None:
            return standing
        job, whole = tracked.job, tracked.phase is Phase.ADMITTED or pod.uid.startswith(KEY_PREFIX)
        if whole:
            standing = standing._replace(since=job.metadata.created)
            # A pod's own limit does not bound a Job that keeps its room for more pods.
            if (job.spec.completions or 0) - job.status.succeeded > job.spec.parallelism:
                standing = standing._replace(run_seconds=None)
        return _ending_by(standing, tracked.run_seconds, tracked.started)

    def admission(self, pod: Pod) -> Admission | None:
        tracked = self._job_of(pod)
        if tracked is None or (tracked.grows and not (tracked.pods_missing or pod.node)):
            return None
        return tracked.admission

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        offer = unit.detail
        if type(offer) is not Offer:
            return (option,)
        # If nothing fits, it is the smallest size whose refusals tell what to wait for.
        largest = None if ONCE_CLEARED in option.notes else self._largest(unit, offer, option)
        return (self._option(unit, offer, largest or offer.smallest, option),)

    def hints(self, demands: Demands[Exceeded], event: Event) -> Iterable[Exceeded]:
        namespace = None
        if type(event) is ObjectChanged and (changed := event.new or event.old):
            namespace = changed.metadata.namespace
        elif type(event) is PlacementChanged and event.old and event.old.pod.uid.startswith(KEY_PREFIX):
            namespace = event.old.pod.namespace
        return demands.by(_NAMESPACE).get(namespace, ()) if namespace else ()

    async def remedy(self, attempt: Attempt) -> bool:
        """Nobody is stopped for pods that may be refused."""
        tracked = self._waiting(attempt.unit)
        if tracked is None:
            return False
        if tracked.dry_run and tracked.dry_run.admitted:
            # An answer that has only grown old is renewed here, or later work would evict in its place.
            await self._lifecycle.verify(tracked)
        tracked.awaits_dry_run = not self._lifecycle.verified(tracked)
        return tracked.awaits_dry_run or not attempt.unit.detail.may_preempt

    def evicted_with(self, victims: Mapping[str, Pod]) -> Iterable[Pod]:
        return self._victims.evicted_with(victims.values())

    def restart_seconds(self, pod: Pod) -> float:
        return self._victims.restart_seconds(pod)

    def stop(self, victims: Sequence[Pod], cause: Cause) -> Iterable[Stop]:
        return self._victims.stop(victims, cause)

    async def prepare_eviction(self, pod: Pod) -> None:
        if (tracked := self._job_of(pod)) and not tracked.job.ignores_evictions:
            await self._tracking.untrack(pod)

    def _option(self, unit: Unit, offer: Offer, step: SizeStep, given: Option) -> Option | Rejection:
        option, node = offer.option(step), offer.template.pod.node
        pod = option.members[0].pod
        # The pods of a revealed Job are counted already.
        existing = sum(not each.deleting for each in self.cluster.members(unit.key).values())
        if refusal := self._namespaces.refusal(pod.namespace, pod.shape.spec, max(step.pods - existing, 0)):
            return refusal
        if node:
            there, elsewhere = (
                self.cluster.nodes.mask(node),
                Rejection(f"node(s) were not {node}, which it names"),
            )
            option = option._replace(members=tuple(each.within(there, elsewhere) for each in option.members))
        return option._replace(notes={**given.notes, **option.notes})

    def _largest(self, unit: Unit, offer: Offer, given: Option) -> SizeStep | None:
        def fits(step: SizeStep, roughly: bool = False) -> bool:
            option = self._option(unit, offer, step, given)
            return isinstance(option, Option) and self.cluster.fits(self, unit, option, roughly=roughly)

        if offer.smallest == offer.largest:
            return None
        # Counting is exact unless the pods bear on each other, so one real placement usually settles it.
        step = offer.sizes.largest(partial(fits, roughly=True))
        return step if step is None or fits(step) else offer.sizes.largest(fits)

    def _job_of(self, pod: Pod) -> Tracked | None:
        return self._jobs.get(pod.shape.owner.uid) if pod.shape.owner else None

    def _waiting(self, unit: Unit) -> Tracked | None:
        tracked = self._jobs.get(unit.key.removeprefix(KEY_PREFIX)) if type(unit.detail) is Offer else None
        return tracked if tracked and tracked.queued else None

    def _placement_changed(self, event: PlacementChanged) -> None:
        placement = event.new or event.old
        assert placement is not None
        pod = placement.pod
        owner = pod.shape.owner
        if (owner is None and not pod.shape.labels) or placement.held_for or pod.uid.startswith(KEY_PREFIX):
            return
        if event.new is not None and self._deadlines.covers(pod):
            self._deadlines.mark(pod.uid)
        former = event.old.pod.shape.owner if event.old else None
        if former is not None and former != owner and former.uid in self._jobs:
            self._jobs[former.uid].placed.discard(pod.uid)
        tracked = self._jobs.get(owner.uid) if owner else None
        if tracked is None:
            return
        had_room = bool(tracked.pods_missing)
        if event.new is not None:
            tracked.placed.add(pod.uid)
        else:
            tracked.placed.discard(pod.uid)
            last = self.cluster.pods.get(pod.uid)
            tracked.succeeded += last is not None and last.phase == "Succeeded" and not last.deleting
            if self.cluster.leading:
                self._lifecycle.room.vacated(tracked, placement)
        if had_room != bool(tracked.pods_missing) and tracked.grows:
            self.cluster.refresh(each for each in self.cluster.pods_of(tracked.uid) if not each.node)
        if tracked.queued and not tracked.placed:
            self._regroup(tracked)
        if tracked.phase is not Phase.UNMANAGED:
            self._lifecycle.mark(tracked.uid)

    def _returned(self, job: Job) -> None:
        tracked = self._jobs.get(job.metadata.uid)
        # Within one generation the watch may be ahead of the reply.
        if tracked is not None and (
            job is tracked.job or _is_stale(tracked.job, job) or _amended(tracked, job)
        ):
            self._job_changed(None, job)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        job = new or old
        assert job is not None
        uid = job.metadata.uid
        tracked = self._jobs.get(uid)
        self._from_kueue.job_changed(job)
        if new is None or not is_ours(self.cluster, new):
            if tracked is not None:
                del self._jobs[uid]
                tracked.end_wait()
                self._lifecycle.offers.join(tracked, "")
                tracked.phase, tracked.admission = Phase.ENDED, None
                self._lifecycle.room.trim(tracked)
                self._refresh(tracked)
            return
        if tracked is None:
            tracked = self._jobs[uid] = Tracked(new)
            tracked.placed = {p.uid for p in self.cluster.pods_of(uid) if self.cluster.placement(p.uid)}
            self._refresh(tracked)
        elif _is_stale(new, tracked.job):
            return
        else:
            before = _bearing_on_pods(tracked)
            tracked.update(new)
            if before != _bearing_on_pods(tracked):
                self._refresh(tracked)
            elif tracked.queued:
                self._regroup(tracked)
        if not (tracked.queued or tracked.running):
            self._lifecycle.offers.join(tracked, "")
        if not tracked.running:
            self._lifecycle.room.trim(tracked)
        self._lifecycle.mark(uid)

    def _namespace_changed(self, event: ObjectChanged[Any]) -> None:
        if event.old and event.new is None:
            self._lifecycle.templates.forget(event.old.metadata.name)
        elif event.old and event.new:
            self._outdate(event.new.metadata.name)
        if labels.is_managed(event.old) != labels.is_managed(event.new):
            name = (event.new or event.old).metadata.name  # type: ignore[union-attr]
            self._from_kueue.moved(name)
            for job in self.cluster.objects(JOB).values():
                if job.metadata.namespace == name:
                    self._job_changed(job, job)

    def _admission_changed(self, event: ObjectChanged[Any]) -> None:
        changed: Any = event.new or event.old
        namespace = changed.metadata.namespace
        if namespace:
            self._namespaces.changed(event)
        if (
            event.kind is RESOURCE_QUOTA
            and event.old
            and event.new
            and event.old.status.hard == event.new.status.hard
        ):
            return  # its usage is for the hint
        self._outdate(namespace)

    def _outdate(self, namespace: str) -> None:
        self._lifecycle.templates.outdate(namespace)
        for tracked in self._jobs.values():
            if tracked.queued and namespace in ("", tracked.job.metadata.namespace):
                self._regroup(tracked)

    def _refresh(self, tracked: Tracked) -> None:
        self.cluster.refresh(pod for pod in self.cluster.pods_of(tracked.uid) if not pod.finished)
        self._regroup(tracked)

    def _regroup(self, tracked: Tracked) -> None:
        self.cluster.regroup(self, tracked.key)


def _amended(tracked: Tracked, job: Job) -> bool:
    """Whether the reply is to a write that changed only the record."""
    known = tracked.job.metadata
    return job.metadata.generation == known.generation and record_of(job) != tracked.record


def _is_stale(job: Job, known: Job) -> bool:
    """The watch may bring versions from before a write whose reply has been seen already."""
    return job.metadata.generation < known.metadata.generation


def _bearing_on_pods(tracked: Tracked) -> object:
    return tracked.phase, tracked.job.metadata.labels, tracked.run_seconds, tracked.started, tracked.grows


def _ending_by(standing: QueueInfo, seconds: int | None, started: float | None) -> QueueInfo:
    """The standing with this run time, if that ends sooner than its own."""
    if seconds is None:
        return standing
    if standing.run_seconds is not None:
        head_start = standing.started - started if started and standing.started else 0
        if standing.run_seconds + head_start <= seconds:
            return standing
    return standing._replace(run_seconds=seconds, started=started)
