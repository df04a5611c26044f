"""Where, and if run times tell then when, a unit will fit as running work ends."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from muster.framework import Cluster, Ends, Failure, Mask, Occupancy, Placement, Plan, Unit

_FIRST_NODES = 16
# One transaction cannot yield, so it may remove no more pods than this.
_MAX_REMOVED = 20_000


class Forecast(NamedTuple):
    placements: tuple[Placement, ...] = ()
    # The UIDs of the pods whose end it waits for, and the least sure of those ends.
    awaited: frozenset[str] = frozenset()
    ends: Ends = Ends.IF_STOPPED
    start: float | None = None


class _Ending(NamedTuple):
    placement: Placement
    ends: Ends
    time: float | None


class Forecaster:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def for_nodes(self, unit: Unit, held: Sequence[Placement], *, own: bool) -> Forecast | None:
        """None if it would not fit even with all work ended. `held` is set aside; its `own` wins ties."""
        outcome = self._cluster.place(unit)
        if isinstance(outcome, Plan):
            return Forecast(outcome.placements)
        nodes = self._ranked(unit, outcome.helpable, held, own)
        count = _FIRST_NODES + 2 * unit.need
        while nodes:
            endings = self._endings(map(self._cluster.placements, nodes[:count]), Ends.NEVER)
            needed, plan = self._fewest(unit, endings, lambda outcome: isinstance(outcome, Plan))
            if isinstance(plan, Plan):
                rows, last = {placement.row for placement in plan.placements}, needed[-1]
                awaited = (each.placement for each in needed if each.placement.row in rows or each is last)
                return Forecast(plan.placements, frozenset(p.pod.uid for p in awaited), last.ends, last.time)
            if count >= len(nodes) or len(endings) >= _MAX_REMOVED:
                break
            count *= 8
        return None

    def for_quota(self, unit: Unit) -> Forecast | None:
        """None if even all of its tenant's pods that will finish leave too little, or no node to hope for."""

        def has_quota(outcome: Plan | Failure) -> bool:
            return isinstance(outcome, Plan) or outcome.helpable is not None

        if has_quota(self._cluster.place(unit)):
            return Forecast()
        endings = self._endings([self._cluster.running.of(unit.standing.lane)], Ends.IF_STOPPED)
        needed, outcome = self._fewest(unit, endings, has_quota)
        if outcome is None or not (isinstance(outcome, Plan) or self._ranked(unit, outcome.helpable)):
            return None
        awaited = frozenset(each.placement.pod.uid for each in needed)
        return Forecast((), awaited, needed[-1].ends, needed[-1].time)

    def _ranked(
        self, unit: Unit, helpable: Mask | None, held: Sequence[Placement] = (), own: bool = False
    ) -> list[str]:
        """The nodes worth waiting for: first by how sure the wait is, then by how little is lacking."""
        needs, nodes = Occupancy.needs(unit.pods), self._cluster.nodes
        if helpable is None or not helpable.any():
            return []
        free, *rooms = self._cluster.running.rooms(needs, held)
        if Occupancy.copies(rooms[-1], needs)[nodes.usable].sum() < unit.need:
            return []
        ends, had = np.full(nodes.size, Ends.NEVER), Occupancy.copies(free, needs)
        for level, room in reversed(list(enumerate(rooms))):
            ends[Occupancy.copies(room, needs) > had] = level
        # A port or a neighbour may be all that is in the way.
        ends[(ends == Ends.NEVER) & (had > 0)] = Ends.IF_STOPPED
        lacking = np.maximum.reduce([had + 1 - free[name] / amount for name, amount in needs])
        lacking[[placement.row for placement in held if own]] = -np.inf
        rows = np.flatnonzero((ends < Ends.NEVER) & nodes.usable)
        rows = rows[np.lexsort((lacking[rows], ends[rows], ~helpable[rows]))]
        return [node.name for row in rows.tolist() if (node := nodes.at(row))]

    def _endings(self, batches: Iterable[Sequence[Placement]], before: Ends) -> list[_Ending]:
        """In the order of their known ends, and then the rest batch by batch."""
        found = []
        for index, placements in enumerate(batches):
            for placement in placements:
                ends, time = self._cluster.running.end(placement)
                if ends < before:
                    found.append(
                        ((ends, time or index, placement.pod.created), _Ending(placement, ends, time))
                    )
        return [ending for _, ending in sorted(found, key=lambda each: each[0])[:_MAX_REMOVED]]

    def _fewest(
        self, unit: Unit, endings: list[_Ending], enough: Callable[[Plan | Failure], bool]
    ) -> tuple[list[_Ending], Plan | Failure | None]:
        """The fewest of the endings, in their order, that are enough, and the unit's outcome after them."""
        too_few, needed, gone, found = 0, 0, 0, None
        with self._cluster.what_if() as what_if:
            while (needed - too_few > 1) if found else (too_few < len(endings)):
                count = (too_few + needed) // 2 if found else min(2 * too_few + 1, len(endings))
                for ending in endings[gone:count]:
                    what_if.remove(ending.placement)
                for ending in endings[count:gone]:
                    what_if.add(ending.placement)
                gone, outcome = count, self._cluster.place(unit)
                if enough(outcome):
                    needed, found = count, outcome
                else:
                    too_few = count
        return endings[:needed], found
