"""The hooks through which Jobs take part in scheduling."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from muster.controllers.jobs import template
from muster.controllers.jobs.job import (
    JOB,
    MANAGED,
    MAX_EXEC_TIME,
    PRIORITY_CLASS,
    ROUTED_FROM,
    Job,
    positive,
    queue_in,
)
from muster.controllers.jobs.ladder import Rung
from muster.controllers.jobs.lifecycle import Lifecycle
from muster.controllers.jobs.offer import Offer
from muster.controllers.jobs.pods import OwnerLookups, PodDeadlines
from muster.controllers.jobs.template import KEY_PREFIX
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import (
    NAMESPACE,
    Cause,
    Cluster,
    Event,
    Failure,
    ObjectChanged,
    Option,
    PlacementChanged,
    Plugin,
    Pod,
    Rejection,
    Settings,
    Standing,
    Stop,
    Unit,
    UnitTried,
)
from muster.model.config import SecondsOrZero

_TEMPLATE_KINDS = (template.PRIORITY_CLASS, template.RUNTIME_CLASS, template.LIMIT_RANGE, template.POD_GROUP)
_NOT_ADMITTED = Rejection("its Job has not been admitted", reason="WaitingForJob")
_NOT_SEEN = Rejection("its Job has not been read yet", reason="WaitingForJob")


class JobsArgs(Settings, frozen=True):
    # How long a Job with quota waits for nodes before its pods are shown to autoscalers. None: never.
    reveal_after_seconds: SecondsOrZero | None = 120


class Jobs(Plugin[None]):
    Args = JobsArgs
    position = 410
    watches = (JOB, *_TEMPLATE_KINDS)
    observes = (*watches, NAMESPACE, PlacementChanged, UnitTried)
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: JobsArgs) -> None:
        super().__init__(name, cluster, args)
        self._jobs: dict[str, Tracked] = {}
        self._lifecycle = Lifecycle(
            cluster, self._jobs, self._returned, self._regroup, args.reveal_after_seconds
        )
        self._lookups = OwnerLookups(cluster)
        self._deadlines = PodDeadlines(cluster)
        # The waiting Jobs that name each PodGroup.
        self._by_group: dict[str, set[str]] = {}

    async def start(self) -> None:
        await self._lifecycle.start()

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            self._placement_changed(event)
        elif type(event) is UnitTried:
            if type(event.outcome) is Failure and type(event.unit.detail) is Offer:
                tracked = self._jobs.get(event.unit.key.removeprefix(KEY_PREFIX))
                if tracked is not None and tracked.queued:
                    self._lifecycle.tried(tracked, event.outcome)
        elif type(event) is ObjectChanged:
            if event.kind is JOB:
                self._job_changed(event.old, event.new)
            elif event.kind is NAMESPACE:
                self._namespace_changed(event)
            else:
                self._template_input_changed(event)

    def group(self, pod: Pod) -> str | None:
        owner = pod.shape.owner
        tracked = self._jobs.get(owner.uid) if owner else None
        return tracked.key if tracked is not None and tracked.queued and not pod.node else None

    def compose(self, key: str, members: Mapping[str, Pod], waiting: Sequence[Pod]) -> Iterable[Unit]:
        tracked = self._jobs.get(key.removeprefix(KEY_PREFIX))
        if tracked is None or not tracked.queued:
            return
        offer = self._lifecycle.offer(tracked)
        if offer is not None:
            pods, commit = offer.pods(offer.largest), partial(self._lifecycle.commit, tracked)
            standing = self.cluster.standing(pods[0])
            yield Unit(key, pods, offer.smallest.pods, standing, commit=commit, detail=offer)
        if waiting:
            failure = tracked.failure if tracked.phase is Phase.REVEALED else None
            waits = Rejection(failure.message, reason=failure.reason) if failure else _NOT_ADMITTED
            yield Unit(f"{key}/pods", tuple(waiting), 1, self.cluster.standing(waiting[0]), waits=waits)

    def standing(self, pod: Pod, standing: Standing) -> Standing:
        owner, labels = pod.shape.owner, pod.shape.labels
        if MAX_EXEC_TIME in labels and self._deadlines.covers(pod):
            standing = _ending_by(standing, positive(labels[MAX_EXEC_TIME]), standing.started)
        tracked = self._jobs.get(owner.uid) if owner else None
        if tracked is None:
            return standing
        metadata = tracked.job.metadata
        if not queue_in(labels) and (queue := queue_in(metadata.labels)):
            standing = standing._replace(queue=queue)
        if PRIORITY_CLASS not in labels and PRIORITY_CLASS in metadata.labels:
            standing = standing._replace(priority_class=metadata.labels[PRIORITY_CLASS])
        if tracked.phase is Phase.ADMITTED:
            standing = standing._replace(since=metadata.created)
        # A pod's own limit does not bound a Job, which may go on to run more pods.
        if pod.uid.startswith(KEY_PREFIX) and tracked.job.spec.completions != tracked.job.spec.parallelism:
            standing = standing._replace(run_seconds=None)
        return _ending_by(standing, tracked.run_seconds, tracked.started)

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        offer = unit.detail
        if type(offer) is Offer:
            # If nothing fits, it is the smallest size whose refusals tell what to wait for.
            return (offer.option(self._largest(unit, offer) or offer.smallest),)
        owner = unit.pods[0].shape.owner
        if owner and owner.kind == "Job" and owner.uid not in self._jobs and self._lookups.awaits(unit):
            return (_NOT_SEEN,)
        return (option,)

    def falls_with(self, victims: Mapping[str, Pod]) -> Iterable[Pod]:
        for tracked in self._jobs_of(victims.values()):
            if tracked.phase is Phase.ADMITTED:
                yield from self._running_pods(tracked)

    def stop(self, victims: Sequence[Pod], cause: Cause) -> Iterable[Stop]:
        if cause.reason == "Move":
            return
        doomed = {pod.uid for pod in victims}
        for tracked in self._jobs_of(victims):
            job, running = tracked.job, self._running_pods(tracked)
            pods = [pod for pod in running if pod.uid in doomed]
            # It will be resumed only when it fits whole, so it must be known to be able to.
            whole = len(pods) == len(running) >= job.pods_at(job.spec.parallelism)
            if tracked.phase is Phase.ADMITTED or (tracked.running and whole and not job.answers_to_another):
                yield Stop(pods, partial(self._lifecycle.preempt, tracked, cause))

    def _largest(self, unit: Unit, offer: Offer) -> Rung | None:
        def fits(rung: Rung, roughly: bool = False) -> bool:
            return self.cluster.fits(self, unit, offer.option(rung), roughly=roughly)

        if offer.smallest == offer.largest:
            return None
        # Counting is exact unless the pods bear on each other, so one real placement usually settles it.
        rung = offer.ladder.largest(partial(fits, roughly=True))
        return rung if rung is None or fits(rung) else offer.ladder.largest(fits)

    def _jobs_of(self, pods: Iterable[Pod]) -> list[Tracked]:
        owners = dict.fromkeys(pod.shape.owner.uid for pod in pods if pod.shape.owner and not pod.deleting)
        return [self._jobs[uid] for uid in owners if uid in self._jobs]

    def _running_pods(self, tracked: Tracked) -> list[Pod]:
        pods = (self.cluster.pods.get(uid) for uid in sorted(tracked.placed))
        return [pod for pod in pods if pod is not None and not pod.deleting]

    def _placement_changed(self, event: PlacementChanged) -> None:
        placement = event.new or event.old
        assert placement is not None
        pod = placement.pod
        owner = pod.shape.owner
        if (owner is None and not pod.shape.labels) or placement.held_for or pod.uid.startswith(KEY_PREFIX):
            return
        if event.new is not None and MAX_EXEC_TIME in pod.shape.labels:
            self._deadlines.set_for(pod)
        former = event.old.pod.shape.owner if event.old else None
        if former is not None and former != owner and former.uid in self._jobs:
            self._jobs[former.uid].placed.discard(pod.uid)
        tracked = self._jobs.get(owner.uid) if owner else None
        if tracked is None:
            return
        if event.new is not None:
            tracked.placed.add(pod.uid)
        else:
            tracked.placed.discard(pod.uid)
            last = self.cluster.pods.get(pod.uid)
            tracked.succeeded += last is not None and last.phase == "Succeeded" and not last.deleting
            self._lifecycle.seats.vacated(tracked, placement)
        if tracked.queued and not tracked.placed:
            self._regroup(tracked)
        if tracked.phase is not Phase.UNMANAGED:
            self._lifecycle.work.mark(tracked.uid)

    def _returned(self, job: Job) -> None:
        tracked = self._jobs.get(job.metadata.uid)
        # Within one generation the watch may be ahead of the reply.
        if tracked is not None and _is_stale(tracked.job, job):
            self._job_changed(None, job)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        job = new or old
        assert job is not None
        uid = job.metadata.uid
        tracked = self._jobs.get(uid)
        if new is None or not self._is_ours(new):
            if tracked is not None:
                del self._jobs[uid]
                self._index(tracked, add=False)
                tracked.phase = Phase.ENDED
                self._lifecycle.seats.trim(tracked)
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
            self._index(tracked, add=False)
            tracked.update(new)
            if before != _bearing_on_pods(tracked):
                self._refresh(tracked)
            elif tracked.queued:
                self._regroup(tracked)
        self._index(tracked, add=tracked.queued)
        if not tracked.running:
            self._lifecycle.seats.trim(tracked)
        self._lifecycle.work.mark(uid)

    def _is_ours(self, job: Job) -> bool:
        if not job.names(self.cluster.config.scheduler_names):
            return False
        if ROUTED_FROM not in job.pod_labels:
            return True
        # Once its namespace is released, a routed Job's new pods go back to the scheduler that it named.
        namespace = self.cluster.objects(NAMESPACE).get(job.metadata.namespace)
        return namespace is not None and _is_managed(namespace)

    def _namespace_changed(self, event: ObjectChanged[Any]) -> None:
        if _is_managed(event.old) != _is_managed(event.new):
            name = (event.new or event.old).metadata.name  # type: ignore[union-attr]
            for job in self.cluster.objects(JOB).values():
                if job.metadata.namespace == name:
                    self._job_changed(job, job)

    def _template_input_changed(self, event: ObjectChanged[Any]) -> None:
        changed = event.new or event.old
        assert changed is not None
        affected: Iterable[Tracked] = self._jobs.values()
        if event.kind is template.POD_GROUP:
            affected = [self._jobs[uid] for uid in self._by_group.get(changed.metadata.key, ())]
        elif event.kind is template.LIMIT_RANGE:
            self._lifecycle.templates.limit_range_changed(event)
        for tracked in affected:
            if tracked.queued and changed.metadata.namespace in ("", tracked.job.metadata.namespace):
                self._regroup(tracked)

    def _index(self, tracked: Tracked, *, add: bool) -> None:
        key = template.group_key(tracked.job)
        if key and add:
            self._by_group.setdefault(key, set()).add(tracked.uid)
        elif key in self._by_group:
            self._by_group[key].discard(tracked.uid)
            if not self._by_group[key]:
                del self._by_group[key]

    def _refresh(self, tracked: Tracked) -> None:
        self.cluster.refresh(pod for pod in self.cluster.pods_of(tracked.uid) if not pod.finished)
        self._regroup(tracked)

    def _regroup(self, tracked: Tracked) -> None:
        self.cluster.regroup(self, tracked.key)


def _is_managed(namespace: Any) -> bool:
    return namespace is not None and namespace.metadata.labels.get(MANAGED) == "true"


def _is_stale(job: Job, known: Job) -> bool:
    """The watch may bring versions from before a write whose reply has been seen already."""
    return job.metadata.generation < known.metadata.generation


def _bearing_on_pods(tracked: Tracked) -> object:
    return tracked.phase, tracked.job.metadata.labels, tracked.run_seconds, tracked.started


def _ending_by(standing: Standing, seconds: int | None, started: float | None) -> Standing:
    """The standing with this run time, if that ends sooner than its own."""
    if seconds is None:
        return standing
    if standing.run_seconds is not None:
        head_start = standing.started - started if started and standing.started else 0
        if standing.run_seconds + head_start <= seconds:
            return standing
    return standing._replace(run_seconds=seconds, started=started)
