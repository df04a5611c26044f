"""When and where a unit will fit, by counting requests and declared run times."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework import AIM, Cluster, Mask, Prices, Unit

Array = NDArray[Any]


class Openings(NamedTuple):
    """In order of time: when a row gains room for the unit's pods, the row, and for how many more."""

    times: Array
    rows: Array
    gains: Array
    size: int

    def copies(self, time: float) -> Array:
        count = np.searchsorted(self.times, time, "right")
        return np.bincount(self.rows[:count], self.gains[:count], self.size)

    def firsts(self) -> Array:
        """By row, when it next gains any."""
        firsts, later = np.full(self.size, np.inf), self.times > -np.inf
        np.minimum.at(firsts, self.rows[later], self.times[later])
        return firsts

    def lasts(self, time: float) -> Array:
        lasts, count = np.full(self.size, -np.inf), np.searchsorted(self.times, time, "right")
        np.maximum.at(lasts, self.rows[:count], self.times[:count])
        return lasts


class Domains:
    """The plugin that places by the network says which would suit. False if the unit asks for none."""

    def __init__(self, cluster: Cluster, unit: Unit) -> None:
        options = cluster.disruption.options(unit) if any(each.topologies for each in unit.pod_sets) else ()
        self._aims = [option.notes[AIM] for option in options if AIM in option.notes]

    def __bool__(self) -> bool:
        return bool(self._aims)

    def cheapest(self, copies: Array, costs: Array) -> Mask | None:
        """Given how many of its pods each row takes and at what cost. One that it prefers comes first."""
        prices = Prices(np.zeros_like(copies), copies, costs)
        targets = (target for aim in self._aims for target in aim(lambda _: prices))
        best = min(targets, key=lambda target: not target.preferred, default=None)
        if best is None:
            return None
        masks = {id(mask): mask for mask in best.nodes.values()}
        nodes: Mask = np.logical_or.reduce(list(masks.values())) if masks else copies > 0
        return nodes

    def earliest(self, times: Array, copies_at: Callable[[float], Array]) -> float | None:
        """The first of these times at which there is any."""

        def suits(time: float) -> bool:
            copies = copies_at(time)
            return self.cheapest(copies, np.ones(len(copies))) is not None

        index = 0 if suits(times[0]) else bisect_left(times, True, key=suits)
        return float(times[index]) if index < len(times) else None


def propose(
    need: int, openings: Openings, domains: Domains, own: list[int], now: float, not_before: float | None
) -> tuple[float | None, list[Mask]]:
    """When it can start, and the sets of nodes to try for that. `own` has the rows that it holds."""
    times = np.unique(np.maximum(openings.times[np.searchsorted(openings.gains.cumsum(), need) :], now))
    start = (
        None if not len(times) else domains.earliest(times, openings.copies) if domains else float(times[0])
    )
    if start is None:
        return None, []
    if start > now:
        start = max(start, not_before or now)
    # Of the nodes that have room in time, it takes those that come free last, and the rest stay of use.
    # One that keeps its start also keeps its nodes, or it would take those of later holders.
    copies, others = openings.copies(start), np.ones(openings.size, bool)
    others[own] = False
    keys = (others, -openings.lasts(start))[:: 1 if not_before is None else -1]
    rows = np.lexsort((copies, *keys))
    if domains and (within := domains.cheapest(copies, 1 + rows.argsort())) is not None:
        # Which of those nodes suit it best is left to the plan.
        kept = [~others] if not_before is not None and copies[~others].sum() >= need else []
        return start, [*kept, within & (copies > 0)]
    rows = rows[copies[rows] > 0]
    fewest = np.zeros(openings.size, bool)
    fewest[rows[: np.searchsorted(copies[rows].cumsum(), need) + 1]] = True
    return start, [fewest]
