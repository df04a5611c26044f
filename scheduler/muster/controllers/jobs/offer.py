"""What a waiting Job puts in the queue."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from muster.controllers.jobs import ladder
from muster.controllers.jobs.job import MAX_EXEC_TIME, Job, positive
from muster.controllers.jobs.ladder import Knob, Ladder, Rung
from muster.controllers.jobs.size import Size, current_size, original_size
from muster.controllers.jobs.template import Templates, copies
from muster.framework import Member, Option, Pod

T = TypeVar("T")

# The key under which an option's notes carry its size.
SIZE = "jobs"


class CannotWait(Exception):
    """Why the Job is not even tried."""


@dataclass(frozen=True, slots=True)
class Offer:
    """A unit's `detail`. The unit is tried again when the sizes on offer differ."""

    smallest: Rung
    largest: Rung
    ladder: Ladder = field(compare=False)
    pod: Pod = field(compare=False)
    templates: Templates = field(compare=False)

    def pods(self, rung: Rung) -> tuple[Pod, ...]:
        if rung.amounts == self.largest.amounts:
            return copies(self.pod, rung.pods)
        return copies(self.templates.resized(self.pod, self.ladder.size(rung)), rung.pods)

    def option(self, rung: Rung) -> Option:
        return Option(tuple(map(Member, self.pods(rung))), rung.pods, {SIZE: self.ladder.size(rung)})


def make_offer(job: Job, templates: Templates, *, resizable: bool, max_pods: int) -> Offer:
    """Raises `CannotWait` and `Missing`."""
    sizes, _ = read_ladder(job, templates, resizable=resizable)
    if sizes.pods > max_pods:
        raise CannotWait(f"it runs {sizes.pods} pods at a time, and the limit is {max_pods} (gangs.maxSize)")
    pod = templates.pod(job, sizes.full)
    if pod.shape.error:
        raise CannotWait(f"muster cannot read its template: {pod.shape.error}")
    return Offer(sizes.bottom, sizes.top, sizes, pod, templates)


def read_ladder(job: Job, templates: Templates, *, resizable: bool) -> tuple[Ladder, list[str]]:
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
    floors = templates.floors(job.metadata.namespace)
    knobs: list[Knob] = unless_wrong(ladder.MIN_RESOURCES, lambda: ladder.read_knobs(job, full, floors), [])
    fewest = unless_wrong(ladder.MIN_PARALLELISM, lambda: ladder.read_min_parallelism(job), None)
    follow = unless_wrong(ladder.COMPLETIONS_FOLLOW, lambda: ladder.completions_follow(job, full), False)
    if (limit := job.metadata.labels.get(MAX_EXEC_TIME)) is not None and positive(limit) is None:
        problems.append(f"{MAX_EXEC_TIME} is ignored: {limit!r} is not a whole number above 0")

    pods = max(1, full.parallelism - job.status.succeeded if follow else job.pods_at(full.parallelism))
    gang = templates.gang_minimum(job)
    # Lowering the completions of a Job that has made progress would discard some of it.
    if fewest is None or gang is None or (follow and job.status.succeeded):
        fewest = pods
    fewest = min(pods, max(fewest, gang or 1))
    return Ladder(full, pods, fewest, knobs if resizable else [], follow), problems
