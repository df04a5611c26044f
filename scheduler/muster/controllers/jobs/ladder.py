"""The sizes that a Job accepts, and the search for the largest of them that fits."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import msgspec

from muster.controllers.jobs.job import Job, positive
from muster.controllers.jobs.size import Size, asked
from muster.framework import Amounts, Quantity, Resources, format_amount, to_amount

MIN_RESOURCES = "muster.dev/min-resources"
MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
COMPLETIONS_FOLLOW = "kueue.x-k8s.io/job-completions-equal-parallelism"

_FORM = '{"train": {"cpu": "4", "nvidia.com/gpu": "2"}}'
_MAX_ANNOTATION_LENGTH = 4096
_MEBIBYTE = 1 << 20
# Fewer and larger pods may add up to more. That trade is followed for about this many pods in all.
_TRADE_OFF_PODS = 256


class Knob(NamedTuple):
    """One request of one container that may shrink."""

    container: str
    resource: str
    full: int
    least: int

    def at(self, factor: Fraction) -> int:
        return max(self.least, min(self.full, _round_up(self.resource, self.full * factor)))


class Rung(NamedTuple):
    pods: int
    # One for each knob.
    amounts: tuple[int, ...]


class Ladder:
    def __init__(self, full: Size, pods: int, fewest: int, knobs: list[Knob], completions_follow: bool):
        self.full = full
        self.pods = pods
        self.fewest = fewest
        self.knobs = knobs
        self._completions_follow = completions_follow
        # Devices come whole, so the most numerous one decides which factors there are.
        devices = [knob for knob in knobs if "/" in knob.resource]
        self._lead = max(devices, key=lambda knob: knob.full, default=None)
        # Fine enough that every amount of every knob has a step of its own.
        self._steps = math.lcm(*(Fraction(k.full, _grain(k.resource)).numerator for k in knobs))

    @property
    def top(self) -> Rung:
        return self._rung(self.pods, self._steps)

    @property
    def bottom(self) -> Rung:
        return self._rung(self.fewest, 0)

    def largest(self, test: Callable[[Rung], bool]) -> Rung | None:
        """The rung with the greatest pods times factor that passes. Smaller ones are taken to pass too."""
        fits = cache(test)
        if fits(self.top):
            return self.top
        if not fits(self.bottom):
            return None
        best, best_total = self.bottom, Fraction(-1)
        most, step, spent = self.pods, 0, 0
        while True:
            pods = self._most_pods(fits, step, most)
            step = self._highest_step(fits, pods, step)
            if (total := pods * self._factor(step)) > best_total:
                best, best_total = self._rung(pods, step), total
            most, step, spent = pods - 1, step + 1, spent + pods
            if most < self.fewest or step > self._steps or most <= best_total or spent > _TRADE_OFF_PODS:
                return best
            if not fits(self._rung(self.fewest, step)):
                return best

    def size(self, rung: Rung) -> Size:
        resources = dict(self.full.resources)
        for knob, amount in zip(self.knobs, rung.amounts, strict=True):
            if amount != knob.full:
                resources[knob.container] = _shrunk(resources[knob.container], knob, amount)
        if rung.pods == self.pods:
            return Size(self.full.parallelism, self.full.completions, resources)
        return Size(rung.pods, rung.pods if self._completions_follow else self.full.completions, resources)

    def _most_pods(self, fits: Callable[[Rung], bool], step: int, most: int) -> int:
        return _last(self.fewest, most, lambda pods: fits(self._rung(pods, step)))

    def _highest_step(self, fits: Callable[[Rung], bool], pods: int, lowest: int) -> int:
        return _last(lowest, self._steps, lambda step: fits(self._rung(pods, step)))

    def _rung(self, pods: int, step: int) -> Rung:
        factor = self._factor(step)
        return Rung(pods, tuple(knob.at(factor) for knob in self.knobs))

    def _factor(self, step: int) -> Fraction:
        factor, lead = Fraction(step, self._steps), self._lead
        if lead is not None and lead.full * factor > lead.least:
            return Fraction(math.floor(lead.full * factor), lead.full)
        return factor


def read_knobs(job: Job, full: Size, floors: Amounts) -> list[Knob]:
    """`floors` is the least that the namespace lets a container ask for. Raises ValueError."""
    text = job.metadata.annotations.get(MIN_RESOURCES)
    if text is None:
        return []
    if len(text) > _MAX_ANNOTATION_LENGTH:
        raise ValueError(f"it is longer than {_MAX_ANNOTATION_LENGTH} characters")
    try:
        minimums = msgspec.json.decode(text, type=dict[str, dict[str, Quantity]])
    except msgspec.DecodeError as error:
        raise ValueError(f"{error}; the form is {_FORM}") from error
    knobs = []
    for container, quantities in minimums.items():
        if container not in full.resources:
            raise ValueError(f"there is no container {container!r} (there is: {', '.join(full.resources)})")
        requests = asked(full.resources[container])
        for resource, quantity in quantities.items():
            if resource not in requests:
                raise ValueError(f"container {container!r} does not ask for {resource!r}")
            most, least = to_amount(resource, requests[resource]), to_amount(resource, quantity)
            if not least:
                raise ValueError(f"the minimum of {resource} in {container!r} must be above 0")
            least = max(least, floors.get(resource, 0))
            if resource.startswith("hugepages-"):
                least = _round_up(resource, Fraction(least))
            if least < most:
                knobs.append(Knob(container, resource, most, least))
    return knobs


def read_min_parallelism(job: Job) -> int | None:
    text = job.metadata.annotations.get(MIN_PARALLELISM)
    if text is not None and positive(text) is None:
        raise ValueError(f"{text[:40]!r} is not a whole number above 0")
    return positive(text)


def completions_follow(job: Job, full: Size) -> bool:
    if job.metadata.annotations.get(COMPLETIONS_FOLLOW, "").lower() not in ("true", "t", "1"):
        return False
    if job.spec.completion_mode != "Indexed" or full.completions != full.parallelism:
        raise ValueError("completions can change only in an Indexed Job where they equal parallelism")
    return True


def _last(low: int, high: int, passes: Callable[[int], bool]) -> int:
    """The greatest number up to `high` that passes, given that `low` does."""
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if passes(middle) else (low, middle - 1)
    return low


def _grain(resource: str) -> int:
    if resource.startswith("hugepages-"):
        return to_amount(resource, resource.removeprefix("hugepages-")) or 1
    return _MEBIBYTE if resource in ("memory", "ephemeral-storage") else 1


def _round_up(resource: str, amount: Fraction) -> int:
    grain = _grain(resource)
    return math.ceil(amount / grain) * grain


def _shrunk(resources: Resources, knob: Knob, amount: int) -> Resources:
    def scaled(quantities: Mapping[str, Quantity]) -> dict[str, Quantity]:
        if knob.resource not in quantities:
            return dict(quantities)
        before = to_amount(knob.resource, quantities[knob.resource])
        after = amount
        if before != knob.full:
            after = min(before, _round_up(knob.resource, Fraction(before * amount, knob.full)))
        return {**quantities, knob.resource: format_amount(knob.resource, after)}

    return Resources(scaled(resources.requests), scaled(resources.limits))
