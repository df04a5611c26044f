"""What a waiting Job puts in the queue."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from muster.controllers.jobs import size_range
from muster.controllers.jobs.adapter import POD_SET
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.size import Size, current_size, original_size
from muster.controllers.jobs.size_range import Knob, SizeRange, SizeStep
from muster.controllers.jobs.template import Template, Templates, copies
from muster.controllers.jobs.tracked import Tracked
from muster.framework import Cluster, Job, Member, Option, Pod, PodSet, Rejection, labels
from muster.model.pod_admission import Refused

T = TypeVar("T")

# The key under which an option's notes carry its size.
SIZE = "jobs"


class CannotStart(Exception):
    """Why the Job is not even tried."""


@dataclass(frozen=True, slots=True)
class Offer:
    """A unit's `detail`. The unit is tried again when the sizes on offer differ."""

    smallest: SizeStep
    largest: SizeStep
    # Of its pod set, all but the template, which the queue compares by itself.
    terms: object
    # Whether others may be stopped for it: not if it may fail to start for another reason than room.
    may_preempt: bool
    pod_set: PodSet = field(compare=False)
    sizes: SizeRange = field(compare=False)
    template: Template = field(compare=False)
    templates: Templates = field(compare=False)

    def pods(self, step: SizeStep) -> tuple[Pod, ...]:
        return copies(self.templates.resized(self.template, self.sizes.size(step)), step.pods)

    def option(self, step: SizeStep) -> Option:
        return Option(tuple(map(Member, self.pods(step))), step.pods, {SIZE: self.sizes.size(step)})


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
        self._regroup = regroup
        # By the key of a gang, the Jobs whose pods belong to it.
        self._in_gang: dict[str, dict[str, Tracked]] = {}

    def template(self, tracked: Tracked, size: Size) -> Template:
        """Raises `CannotStart`."""
        now, templates = self._cluster.now(), self._templates
        if tracked.observed and now < tracked.observed_until:
            return tracked.observed
        tracked.dry_run = dry_run = templates.dry_run(tracked.job, size)
        tracked.dry_run_version = dry_run.version
        try:
            pod = templates.placeholder(tracked.job, dry_run)
        except Refused as refusal:
            raise CannotStart(f"the API server would refuse its pods: {refusal}") from None
        if pod.shape.error:
            raise CannotStart(f"muster cannot read its template: {pod.shape.error}")
        if tracked.record and tracked.record.excess and now < tracked.observed_until:
            pod = templates.enlarged(pod, tracked.record.excess)
        return Template(pod, size)

    def make(self, tracked: Tracked, *, resizable: bool) -> Offer:
        """Raises `CannotStart`."""
        job, cluster = tracked.job, self._cluster
        sizes, _ = self.sizes(job, resizable=resizable)
        if sizes.pods > (limit := cluster.config.gangs.max_size):
            raise CannotStart(
                f"it runs {sizes.pods} pods at a time, and the limit is {limit} (gangs.maxSize)"
            )
        # The smallest size is the likeliest to pass a dry run.
        template = self.template(tracked, sizes.size(SizeStep(sizes.pods, sizes.bottom.amounts)))
        pod_set = cluster.pod_set(PodSet(POD_SET, template.pod, sizes.pods))
        if isinstance(pod_set, Rejection):
            raise CannotStart(pod_set.message)
        self.join(tracked, pod_set.group)
        if (members := sizes.pods + self._others(tracked)) < pod_set.min_count:
            raise CannotStart(f"its gang needs {pod_set.min_count} members, and with its pods has {members}")
        sizes.fewest = min(sizes.pods, max(sizes.fewest, pod_set.min_count))
        most = self._namespaces.most_pods(job.metadata.namespace, template.pod.shape.spec)
        may_preempt = not (template.pod.shape.spec.scheduling_gates or tracked.doubted_at(cluster.now()))
        if most is not None and pod_set.min_count <= most < sizes.fewest:
            # The Job controller will make only as many as a ResourceQuota lets it, and the Job gets done.
            sizes.pods = sizes.fewest = most
            may_preempt = False
        terms = pod_set.min_count, pod_set.topology, template.pod.node
        return Offer(sizes.bottom, sizes.top, terms, may_preempt, pod_set, sizes, template, self._templates)

    def join(self, tracked: Tracked, gang: str) -> None:
        """Its fellow Jobs are composed again, as the gang may now have members enough, or too few."""
        if gang == tracked.gang:
            return
        before, tracked.gang = tracked.gang, gang
        if before:
            del self._in_gang[before][tracked.uid]
        if gang:
            self._in_gang.setdefault(gang, {})[tracked.uid] = tracked
        for key in filter(None, (before, gang)):
            for other in self._in_gang[key].values():
                self._regroup(other)
            if not self._in_gang[key]:
                del self._in_gang[key]

    def _others(self, tracked: Tracked) -> int:
        """At most how many members its gang has beside the pods that it is to run."""
        if not tracked.gang:
            return 0
        jobs = self._in_gang[tracked.gang]
        members = self._cluster.members(tracked.gang).values()
        pods = (pod for pod in members if not (pod.shape.owner and pod.shape.owner.uid in jobs))
        fellows = sum(each.job.pods_at_once for each in jobs.values() if each is not tracked)
        return tracked.job.pods_done_with + fellows + sum(pod.phase != "Failed" for pod in pods)

    def sizes(self, job: Job, *, resizable: bool) -> tuple[SizeRange, list[str]]:
        """The sizes that the Job accepts, and what is wrong with the annotations that had to be ignored."""
        problems = []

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
        limit = job.metadata.labels.get(labels.MAX_EXEC_TIME)
        if limit is not None and labels.positive(limit) is None:
            problems.append(f"{labels.MAX_EXEC_TIME} is ignored: {limit!r} is not a whole number above 0")
        pods = max(1, full.parallelism - job.status.succeeded if follow else job.pods_at(full.parallelism))
        # Lowering the completions of a Job that has made progress would discard some of it.
        if fewest is None or (follow and job.status.succeeded):
            fewest = pods
        return SizeRange(full, pods, min(pods, fewest), knobs if resizable else [], follow), problems
