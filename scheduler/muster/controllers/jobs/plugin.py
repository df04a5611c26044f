"""The hooks through which jobs take part in scheduling."""

from collections import ChainMap, Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from muster.controllers.jobs.adapter import KEY_PREFIX, pod_metadata
from muster.controllers.jobs.from_kueue import FromKueue
from muster.controllers.jobs.key_check import KeyCheck
from muster.controllers.jobs.kinds import Kinds
from muster.controllers.jobs.namespaces import LIMIT_RANGE, Exceeded, Namespaces
from muster.controllers.jobs.offer import SIZE, CannotStart, Offer
from muster.controllers.jobs.pods import PodDeadlines, Tracking
from muster.controllers.jobs.publisher import Publisher
from muster.controllers.jobs.rows import Rows
from muster.controllers.jobs.size_range import SizeStep
from muster.controllers.jobs.template import PRIORITY_CLASS, RUNTIME_CLASS, copies
from muster.controllers.jobs.topology import ranked, slice_size
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.controllers.jobs.tracker import Tracker
from muster.controllers.jobs.victims import Victims
from muster.controllers.workloads.objects import WORKLOAD
from muster.framework import (
    JOB,
    NAMESPACE,
    ONCE_CLEARED,
    POD_GROUP,
    RANKED,
    SLICE_FULL,
    Admission,
    Attempt,
    Cause,
    Cluster,
    Demands,
    Event,
    Failure,
    Job,
    Member,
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
    UnitChanged,
    UnitTried,
    labels,
)
from muster.model.job_report import JOB_REPORT
from muster.model.resource_quota import RESOURCE_QUOTA

_NOT_ADMITTED = Rejection("its Job has not been admitted", reason="WaitingForJob")
_NAMESPACE = attrgetter("namespace")
_CANNOT_START = "CannotStart"
# Other plugins watch these.
_GROUPS = POD_GROUP, WORKLOAD


class JobsArgs(Settings, frozen=True):
    # How long a Job with quota waits for nodes before its pods are shown to autoscalers. None: never.
    reveal_after_seconds: Annotated[float, msgspec.Meta(ge=0, le=365 * 24 * 3600)] | None = 120


class Jobs(Plugin[Exceeded]):
    Args = JobsArgs
    position = 410
    wakes_on = (LIMIT_RANGE, RESOURCE_QUOTA, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: JobsArgs) -> None:
        super().__init__(name, cluster, args)
        self.kinds = kinds = Kinds(cluster.config.job_kinds, lambda kind, key: cluster.objects(kind).get(key))
        admission = PRIORITY_CLASS, RUNTIME_CLASS, LIMIT_RANGE, RESOURCE_QUOTA
        self.watches = (JOB, *kinds.described, *kinds.readers, *admission, JOB_REPORT)
        self.observes = (
            *self.watches,
            *_GROUPS,
            NAMESPACE,
            PlacementChanged,
            PodChanged,
            UnitChanged,
            UnitTried,
        )
        self._namespaces = self.ledger = Namespaces(cluster)
        self._tracker = tracker = Tracker(
            cluster, kinds, self._namespaces, self._regroup, args.reveal_after_seconds
        )
        self._jobs, self._job_of, self._lifecycle = tracker.jobs, tracker.job_of, tracker.lifecycle
        self._fellows = tracker.lifecycle.offers.fellows
        self._victims = Victims(cluster, tracker.job_of, self._lifecycle)
        self._deadlines = PodDeadlines(cluster)
        self._tracking = Tracking(cluster)
        self._from_kueue = FromKueue(cluster, kinds)
        self._listed = ChainMap(tracker.jobs, tracker.unqueued)
        self._key_check = KeyCheck(cluster)
        self.rows = Rows(cluster, self._listed, kinds.names)
        self._publisher = Publisher(cluster, self.rows)

    async def start(self) -> None:
        await self._lifecycle.start()

    def restore(self) -> None:
        for tracked in self._jobs.values():
            self._lifecycle.hold_room(tracked)

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            self._placement_changed(event)
        elif type(event) is UnitChanged:
            self._publisher.unit_changed(event)
        elif type(event) is PodChanged:
            self._publisher.pod_changed(event)
            self._key_check.pod_changed(event)
            if (pod := event.new or event.old) and (pod.shape.owner or (event.old and event.old.shape.owner)):
                if event.new and self._batch_of(pod):
                    self._tracking.pod_changed(pod)
                self._tracker.pod_changed(event)
        elif type(event) is UnitTried:
            if type(event.outcome) is Failure:
                self._publisher.tried(event.unit, event.outcome)
            if type(event.outcome) is Failure and (tracked := self._waiting(event.unit)):
                fellows = (self._job_of(each.template) for each in event.unit.detail.fellows)
                for each in (tracked, *filter(None, fellows)):
                    self._lifecycle.tried(each, event.outcome)
            elif type(event.outcome) is Failure and event.outcome.reason == SLICE_FULL:
                self._slice_full(event.unit.pods[0])
        elif type(event) is ObjectChanged:
            if event.kind is JOB or event.kind in self.kinds.described:
                self._from_kueue.job_changed(event)
                self._tracker.object_changed(event)
                self._work_changed(event)
            elif event.kind is JOB_REPORT:
                self._publisher.report_changed(event)
            elif event.kind in _GROUPS:
                self._work_changed(event)
            elif event.kind in self.kinds.readers:
                changed: Any = event.new or event.old
                for kind in self.kinds.readers[event.kind]:
                    self._tracker.read_again(kind, changed.metadata.namespace)
            elif event.kind is NAMESPACE:
                self._namespace_changed(event)
            else:
                self._admission_changed(event)

    def group(self, pod: Pod) -> str | None:
        tracked = self._job_of(pod)
        if tracked is None or pod.uid.startswith(KEY_PREFIX):
            return None
        held_back = (tracked.queued or tracked.misfit is not None) and not pod.node
        # A gang would wait for ever for members that are made only once the others run.
        ungrouped = tracked.phase is Phase.ADMITTED and tracked.has_late_pods
        return tracked.key if held_back or ungrouped else None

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
                joint = self._lifecycle.offers.with_fellows(tracked, offer, self._lifecycle.offer)
                if isinstance(joint, Rejection):
                    yield offer.unit(cluster, key, waits=joint)
                else:
                    yield joint.unit(cluster, key, commit=partial(self._lifecycle.commit, tracked))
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
        if isinstance(job, Job):
            left = (job.spec.completions or 0) - job.status.succeeded
            more = left > job.spec.parallelism or job.spec.backoff_limit > 0
            since = job.metadata.created if whole else standing.since
        else:
            more = True
            since = (
                job.metadata.created
                if self.admission(pod) or pod.uid.startswith(KEY_PREFIX)
                else standing.since
            )
            standing = standing._replace(queue=job.queue)
            if (own := self._batch_of(pod)) and not whole:
                standing = _ending_by(standing, own.run_seconds, own.started)
        # A pod's own limit does not bound a job that keeps its room for more pods, or for retries.
        standing = standing._replace(
            since=since, run_seconds=None if whole and more else standing.run_seconds
        )
        return _ending_by(standing, tracked.run_seconds, tracked.started)

    def admission(self, pod: Pod) -> Admission | None:
        tracked = self._job_of(pod)
        pod_set = tracked.set_of(pod) if tracked else None
        if pod_set is None or (pod_set.grows and not (pod_set.missing or pod.node)):
            return None
        return pod_set.admission

    def admitted(self, owner_uid: str) -> bool:
        tracked = self._jobs.get(owner_uid)
        return tracked is not None and (tracked.queued or tracked.phase is Phase.ADMITTED)

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        offer = unit.detail
        if type(offer) is not Offer:
            return (self._ranked(unit, option) if unit.group else option,)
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
        own = self._job_of(attempt.unit.pods[0]) if attempt.unit.admission else None
        if own and self._lifecycle.committing(own):
            # The watch has shown its pods before the reply that resumed it. Their room is about to be held.
            attempt.retry_at(self.cluster.now() + 1)
            return True
        tracked = self._waiting(attempt.unit)
        if tracked is None:
            return False
        if any(each.dry_run and each.dry_run.admitted for each in tracked.sets.values()):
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
        if self._batch_of(pod):
            await self._tracking.untrack(pod)

    def _option(self, unit: Unit, offer: Offer, step: SizeStep, given: Option) -> Option | Rejection:
        tracked = self._jobs.get(unit.key.removeprefix(KEY_PREFIX))
        # The pods of a revealed job are counted already.
        pods = (pod for pod in self.cluster.members(unit.key).values() if tracked and not pod.deleting)
        existing = Counter(own.name for pod in pods if tracked and (own := tracked.set_of(pod)))
        members: list[Member] = []
        wanted = []
        for each, pod, number in offer.by_set(step):
            wanted.append((pod.shape.spec, max(number - existing[each.pod_set.name], 0)))
            there = self.cluster.nodes.mask(pod.node) if pod.node else None
            elsewhere = Rejection(f"node(s) were not {pod.node}, which it names") if pod.node else None
            members += (Member(copy, there, elsewhere) for copy in copies(pod, range(number)))
        refusal = self._namespaces.refusal(unit.pods[0].namespace, wanted)
        notes = {**given.notes, SIZE: offer.sizes.size(step)}
        members += map(Member, offer.fellows_pods)
        return refusal or self._ranked(unit, Option(tuple(members), len(members), notes))

    def _ranked(self, unit: Unit, option: Option) -> Option:
        tracked = self._job_of(unit.pods[0])
        pods = ranked(self.cluster, tracked, unit, option, self._job_of) if tracked else None
        return option._replace(notes={**option.notes, RANKED: pods}) if pods else option

    def _largest(self, unit: Unit, offer: Offer, given: Option) -> SizeStep | None:
        size = slice_size(unit.pod_sets[0]) if len(offer.sets) == 1 else 1

        def whole(step: SizeStep) -> SizeStep:
            """In whole slices."""
            return step._replace(pods=max(step.pods - step.pods % size, offer.smallest.pods))

        def fits(step: SizeStep, roughly: bool = False) -> bool:
            option = self._option(unit, offer, whole(step), given)
            return isinstance(option, Option) and self.cluster.fits(self, unit, option, roughly=roughly)

        if offer.smallest == offer.largest:
            return None
        # Counting is exact unless the pods bear on each other, so one real placement usually settles it.
        step = offer.sizes.largest(partial(fits, roughly=True))
        step = step if step is None or fits(step) else offer.sizes.largest(fits)
        return step and whole(step)

    def _batch_of(self, pod: Pod) -> Tracked | None:
        """The Job that controls it, which may be part of a larger job."""
        tracked = self._jobs.get(pod.shape.owner.uid) if pod.shape.owner else None
        return tracked if tracked and tracked.batch else None

    def _waiting(self, unit: Unit) -> Tracked | None:
        tracked = self._jobs.get(unit.key.removeprefix(KEY_PREFIX)) if type(unit.detail) is Offer else None
        return tracked if tracked and tracked.queued else None

    def _slice_full(self, pod: Pod) -> None:
        tracked = self._job_of(pod)
        each = tracked.set_of(pod) if tracked and tracked.phase is Phase.ADMITTED else None
        if tracked and each and len(each.placed) < each.fewest:
            tracked.stranded = pod.name
            self._lifecycle.mark(tracked.uid)

    def _placement_changed(self, event: PlacementChanged) -> None:
        placement = event.new or event.old
        assert placement is not None
        pod = placement.pod
        owner = pod.shape.owner
        if (owner is None and not pod.shape.labels) or placement.held_for or pod.uid.startswith(KEY_PREFIX):
            return
        if event.new is not None and self._deadlines.covers(pod):
            self._deadlines.mark(pod.uid)
        self._tracker.placement_changed(event, pod)

    def _work_changed(self, event: ObjectChanged[Any]) -> None:
        self._publisher.object_changed(event)
        self._key_check.object_changed(event, event.new and self._listed.get(event.new.metadata.uid))

    def _namespace_changed(self, event: ObjectChanged[Any]) -> None:
        if event.old and event.new is None:
            self._lifecycle.templates.forget(event.old.metadata.name)
        elif event.old and event.new:
            self._outdate(event.new.metadata.name)
        if labels.is_managed(event.old) != labels.is_managed(event.new):
            name = (event.new or event.old).metadata.name  # type: ignore[union-attr]
            self._from_kueue.moved(name)
            for kind in (JOB, *self.kinds.described):
                self._tracker.read_again(kind, name)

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

    def _regroup(self, tracked: Tracked) -> None:
        for each in (tracked, *self._fellows.waiting(tracked.gang)):
            self.cluster.regroup(self, each.key)


def _ending_by(standing: QueueInfo, seconds: int | None, started: float | None) -> QueueInfo:
    """The standing with this run time, if that ends sooner than its own."""
    if seconds is None:
        return standing
    if standing.run_seconds is not None:
        head_start = standing.started - started if started and standing.started else 0
        if standing.run_seconds + head_start <= seconds:
            return standing
    return standing._replace(run_seconds=seconds, started=started)
