"""The sizes that a Job accepts, and the search for the largest of them that fits."""

import math
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import msgspec

from muster.controllers.jobs.size import Size, asked
from muster.framework import Amounts, Job, Quantity, Resources, format_amount, labels, to_amount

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


class SizeStep(NamedTuple):
    pods: int
    # One for each knob.
    amounts: tuple[int, ...]


class SizeRange:
    def __init__(self, full: Size, pods: int, fewest: int, knobs: list[Knob], completions_follow: bool):
        self.full = full
        self.pods = pods
        self.fewest = fewest
        self.knobs = knobs
        self._completions_follow = completions_follow
        # Devices come whole, so the most numerous one decides which factors there are.
        devices = [knob for knob in knobs if "/" in knob.resource]
        self._lead = max(devices, key=lambda knob: knob.full, default=None)
        # Fine enough that every amount of every knob has a level of its own.
        self._levels = math.lcm(*(Fraction(k.full, _grain(k.resource)).numerator for k in knobs))

    @property
    def top(self) -> SizeStep:
        return self._step(self.pods, self._levels)

    @property
    def bottom(self) -> SizeStep:
        return self._step(self.fewest, 0)

    def largest(self, test: Callable[[SizeStep], bool]) -> SizeStep | None:
        """The step with the greatest pods times factor that passes. Smaller ones are taken to pass too."""
        fits = cache(test)
        if fits(self.top):
            return self.top
        if not fits(self.bottom):
            return None
        best, best_total = self.bottom, Fraction(-1)
        most, level, spent = self.pods, 0, 0
        while True:
            pods = self._most_pods(fits, level, most)
            level = self._highest_level(fits, pods, level)
            if (total := pods * self._factor(level)) > best_total:
                best, best_total = self._step(pods, level), total
            most, level, spent = pods - 1, level + 1, spent + pods
            if most < self.fewest or level > self._levels or most <= best_total or spent > _TRADE_OFF_PODS:
                return best
            if not fits(self._step(self.fewest, level)):
                return best

    def size(self, step: SizeStep) -> Size:
        resources = dict(self.full.resources)
        for knob, amount in zip(self.knobs, step.amounts, strict=True):
            if amount != knob.full:
                resources[knob.container] = _shrunk(resources[knob.container], knob, amount)
        if step.pods == self.pods:
            return Size(self.full.parallelism, self.full.completions, resources)
        return Size(step.pods, step.pods if self._completions_follow else self.full.completions, resources)

    def _most_pods(self, fits: Callable[[SizeStep], bool], level: int, most: int) -> int:
        return _last(self.fewest, most, lambda pods: fits(self._step(pods, level)))

    def _highest_level(self, fits: Callable[[SizeStep], bool], pods: int, lowest: int) -> int:
        return _last(lowest, self._levels, lambda level: fits(self._step(pods, level)))

    def _step(self, pods: int, level: int) -> SizeStep:
        factor = self._factor(level)
        return SizeStep(pods, tuple(knob.at(factor) for knob in self.knobs))

    def _factor(self, level: int) -> Fraction:
        factor, lead = Fraction(level, self._levels), self._lead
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
    if text is not None and labels.positive(text) is None:
        raise ValueError(f"{text[:40]!r} is not a whole number above 0")
    return labels.positive(text)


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
