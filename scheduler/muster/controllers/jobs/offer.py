"""What a waiting job puts in the queue."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

from muster.controllers.jobs import size_range
from muster.controllers.jobs.fellows import Fellows
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.pod_sets import TrackedSet
from muster.controllers.jobs.routing import comes_to_us
from muster.controllers.jobs.size import Size, current_size, original_size
from muster.controllers.jobs.size_range import Knob, SizeRange, SizeStep
from muster.controllers.jobs.template import Template, Templates, copies
from muster.controllers.jobs.topology import slice_size
from muster.controllers.jobs.tracked import Tracked
from muster.framework import Cluster, Job, Pod, PodSet, Rejection, Unit, labels
from muster.model.operator_job import GenericJob
from muster.model.pod_admission import Refused

T = TypeVar("T")

# The key under which an option's notes carry its size.
SIZE = "jobs"
_WAITING_FOR_GROUP = "WaitingForGroup"


class CannotStart(Exception):
    """Why the Job is not even tried."""


class OfferedSet(NamedTuple):
    pod_set: PodSet
    template: Template
    fewest: int


@dataclass(frozen=True, slots=True)
class Offer:
    """A unit's `detail`. The unit is tried again when the sizes on offer differ."""

    smallest: SizeStep
    largest: SizeStep
    # Of its pod sets, all but the templates, which the queue compares by itself.
    terms: object
    # Whether others may be stopped for it: not if it may fail to start for another reason than room.
    may_preempt: bool
    sets: tuple[OfferedSet, ...] = field(compare=False)
    sizes: SizeRange = field(compare=False)
    templates: Templates = field(compare=False)
    # Of the other waiting Jobs that its gang needs, each at its smallest size.
    fellows: tuple[PodSet, ...] = field(default=(), compare=False)
    # Placeholders for the gang's pods that exist and wait, as far as it needs them.
    unplaced: tuple[Pod, ...] = field(default=(), compare=False)

    def by_set(self, step: SizeStep) -> Iterator[tuple[OfferedSet, Pod, int]]:
        """Each pod set has its fewest pods, and the earlier ones get what the step has beyond those."""
        spare, size = step.pods - sum(each.fewest for each in self.sets), self.sizes.size(step)
        for each in self.sets:
            more = min(spare, each.pod_set.count - each.fewest)
            spare -= more
            yield each, self.templates.resized(each.template, size), each.fewest + more

    def pods(self, step: SizeStep) -> tuple[Pod, ...]:
        return tuple(each for _, pod, number in self.by_set(step) for each in copies(pod, range(number)))

    @property
    def fellows_pods(self) -> tuple[Pod, ...]:
        pods = (pod for each in self.fellows for pod in copies(each.template, range(each.count)))
        return *pods, *self.unplaced

    def unit(self, cluster: Cluster, key: str, **fields: Any) -> Unit:
        others = self.fellows_pods
        pods, need = (*self.pods(self.largest), *others), self.smallest.pods + len(others)
        # Any of its pods can be preempted, and takes the job with it.
        standings = map(cluster.standing, {pod.shape: pod for pod in pods}.values())
        standing = min(standings, key=lambda each: each.priority)
        pod_sets = (*(each.pod_set for each in self.sets), *self.fellows)
        shrunk = () if self.smallest == self.largest else (*self.pods(self.smallest), *others)
        return Unit(key, pods, need, standing, detail=self, pod_sets=pod_sets, shrunk=shrunk, **fields)


class Offers:
    def __init__(
        self,
        cluster: Cluster,
        namespaces: Namespaces,
        templates: Templates,
        regroup: Callable[[Tracked], None],
    ) -> None:
        self._cluster = cluster
        self._namespaces = namespaces
        self._templates = templates
        self.fellows = Fellows(cluster, regroup)

    def template(self, tracked: Tracked, each: TrackedSet, size: Size) -> Template:
        """Raises `CannotStart`."""
        now, templates = self._cluster.now(), self._templates
        if each.observed and now < tracked.observed_until:
            return each.observed
        each.dry_run = dry_run = templates.dry_run(tracked.job, each.template, size)
        each.dry_run_version = dry_run.version
        which = "" if tracked.batch else f"{each.name} "
        try:
            pod = templates.placeholder(tracked.job, each.template, dry_run)
        except Refused as refusal:
            raise CannotStart(f"the API server would refuse its {which}pods: {refusal}") from None
        if pod.shape.error:
            raise CannotStart(f"muster cannot read its {which}template: {pod.shape.error}")
        if each.record.excess and now < tracked.observed_until:
            pod = templates.enlarged(pod, each.record.excess)
        return Template(pod, size)

    def make(self, tracked: Tracked, *, resizable: bool) -> Offer:
        """Raises `CannotStart`."""
        cluster, job = self._cluster, tracked.batch
        # Pods that name another scheduler are not muster's to find room for.
        ours = [
            e for e in tracked.sets.values() if job or (e.wanted and comes_to_us(cluster, e.job, e.template))
        ]
        if job:
            sizes, _ = self.sizes(job, resizable=resizable)
        else:
            sizes = _counted(sum(each.wanted for each in ours), sum(each.fewest for each in ours))
        if not sizes.pods:
            raise CannotStart("it has no pod to run")
        if sizes.pods > (limit := cluster.config.gangs.max_size):
            raise CannotStart(
                f"it runs {sizes.pods} pods at a time, and the limit is {limit} (gangs.maxSize)"
            )
        # The smallest size is the likeliest to pass a dry run.
        size, sets = sizes.size(SizeStep(sizes.pods, sizes.bottom.amounts)), []
        for each in ours:
            template = self.template(tracked, each, size)
            pod_set = each.as_planned(cluster, template.pod, sizes.pods if job else each.wanted)
            if isinstance(pod_set, Rejection):
                raise CannotStart(pod_set.message)
            sets.append(OfferedSet(pod_set, template, each.fewest))
        gated = any(each.template.pod.shape.spec.scheduling_gates for each in sets)
        may_preempt = not (gated or tracked.doubted_at(cluster.now()))
        if job:
            may_preempt &= self._fit_gang_and_namespace(tracked, job, sets[0].pod_set, sizes)
            sets = [sets[0]._replace(fewest=sizes.fewest)]
        elif any(each.fewest < each.pod_set.min_count > 1 for each in sets):
            # Its gang would not start with fewer.
            sets = [each._replace(fewest=each.pod_set.count) for each in sets]
            sizes.fewest = sizes.pods
        terms = tuple(
            (e.pod_set.min_count, e.pod_set.topologies, e.template.pod.node, e.fewest) for e in sets
        )
        return Offer(sizes.bottom, sizes.top, terms, may_preempt, tuple(sets), sizes, self._templates)

    def _fit_gang_and_namespace(self, tracked: Tracked, job: Job, pod_set: PodSet, sizes: SizeRange) -> bool:
        """Narrows a Job's sizes. False if it cannot have all of its pods. Raises `CannotStart`."""
        self.fellows.join(tracked, pod_set.group)
        others = self.fellows.members(tracked.gang, waiting=True) - job.pods_at_once
        needed = max(pod_set.min_count, pod_set.gang_min_count)
        if tracked.gang and (members := sizes.pods + job.pods_done_with + others) < needed:
            raise CannotStart(f"its gang needs {needed} members, and with its pods has {members}")
        fewest = max(sizes.fewest, pod_set.min_count)
        sizes.fewest = min(sizes.pods, fewest + -fewest % slice_size(pod_set))
        most = self._namespaces.most_pods(job.metadata.namespace, pod_set.template.shape.spec)
        if most is not None and pod_set.min_count <= most < sizes.fewest:
            # The Job controller will make only as many as a ResourceQuota lets it, and the Job gets done.
            sizes.pods = sizes.fewest = most
            return False
        return True

    def with_fellows(
        self, tracked: Tracked, offer: Offer, offer_of: Callable[[Tracked], Offer | None]
    ) -> Offer | Rejection:
        """If its gang needs other waiting Jobs too, the oldest of them asks for all, and the others wait."""
        if not tracked.gang:
            return offer
        lacking = offer.sets[0].pod_set.gang_min_count - self.fellows.members(tracked.gang, waiting=False)
        lacking -= offer.largest.pods
        unplaced = self.fellows.unplaced(tracked.gang)
        unplaced = unplaced[: max(lacking + len(unplaced), 0)]
        fellows: list[PodSet] = []
        may_preempt, older, hindrance = offer.may_preempt, True, ""
        for each in self.fellows.waiting(tracked.gang):
            if lacking <= 0:
                break
            if each is tracked:
                older = False
                continue
            name, its = each.job.metadata.name, None
            with suppress(CannotStart):
                its = offer_of(each)
            if its is None:
                hindrance = f"its gang also needs Job {name}, which cannot start yet"
            elif older:
                return Rejection(f"it starts with Job {name} of the same gang", reason=_WAITING_FOR_GROUP)
            else:
                ((own, pod, number),) = its.by_set(its.smallest)
                fellows.append(own.pod_set._replace(template=pod, count=number))
                lacking, may_preempt = lacking - its.largest.pods, may_preempt and its.may_preempt
        if lacking > 0 and hindrance:
            return Rejection(hindrance, reason=_WAITING_FOR_GROUP)
        return replace(offer, fellows=tuple(fellows), unplaced=tuple(unplaced), may_preempt=may_preempt)

    def sizes(self, job: GenericJob, *, resizable: bool) -> tuple[SizeRange, list[str]]:
        """The sizes that the Job accepts, and what is wrong with the annotations that had to be ignored."""
        problems = []
        limit = job.metadata.labels.get(labels.MAX_EXEC_TIME)
        if limit is not None and labels.positive(limit) is None:
            problems.append(f"{labels.MAX_EXEC_TIME} is ignored: {limit!r} is not a whole number above 0")
        if not isinstance(job, Job):
            for key in {
                size_range.MIN_RESOURCES,
                size_range.MIN_PARALLELISM,
            } & job.metadata.annotations.keys():
                problems.append(f"{key} is ignored: muster resizes only batch/v1 Jobs")
            counts = [(each.count, each.min_count) for each in job.templates]
            return _counted(sum(n for n, _ in counts), sum(n for _, n in counts)), sorted(problems)

        def unless_wrong(key: str, read: Callable[[], T], otherwise: T) -> T:
            try:
                return read()
            except ValueError as error:
                problems.append(f"{key} is ignored: {error}")
                return otherwise

        full = original_size(job)
        if not resizable:
            full = Size(full.parallelism, full.completions, current_size(job).resources)
        floors = self._namespaces.floors(job.metadata.namespace)
        knobs: list[Knob] = unless_wrong(
            size_range.MIN_RESOURCES, lambda: size_range.read_knobs(job, full, floors), []
        )
        fewest = unless_wrong(size_range.MIN_PARALLELISM, lambda: size_range.read_min_parallelism(job), None)
        follow = unless_wrong(
            size_range.COMPLETIONS_FOLLOW, lambda: size_range.completions_follow(job, full), False
        )
        pods = max(1, full.parallelism - job.status.succeeded if follow else job.pods_at(full.parallelism))
        # Lowering the completions of a Job that has made progress would discard some of it.
        if fewest is None or (follow and job.status.succeeded):
            fewest = pods
        return SizeRange(full, pods, min(pods, fewest), knobs if resizable else [], follow), problems


def _counted(pods: int, fewest: int) -> SizeRange:
    """An operator's job is never rewritten. It may only be given room for fewer pods than it makes."""
    return SizeRange(Size(pods), pods, min(pods, max(fewest, 1)), [], completions_follow=False)
