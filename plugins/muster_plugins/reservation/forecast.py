"""Where, and if run times tell then when, a unit will fit as running work ends."""

from bisect import bisect_left
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from muster.framework import Cluster, Mask, Occupancy, Placement, Plan, Shape, Transaction, Unit

# Pods by how sure their end is: it has a time; it will come; only their owner can bring it.
TIMED, ENDING, SERVING = 0.0, 1.0, 2.0
FIXED = Occupancy.FIXED

_FIRST_NODES = 16
# One transaction cannot yield, so it may remove no more pods than this.
_MAX_REMOVED = 20_000


class Forecast(NamedTuple):
    plan: Plan
    # The UIDs of the pods on the plan's nodes whose end it waits for, and the least sure of their levels.
    awaited: frozenset[str]
    level: float
    start: float | None


class Forecaster:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.occupancy = Occupancy(cluster, self._level)

    def forecast(self, unit: Unit, helpable: Mask, held: Collection[int]) -> Forecast | None:
        """None if it would not fit even with all work ended. The rows in `held` win ties."""
        rows = self._ranked(unit, helpable, held)
        count = _FIRST_NODES + 2 * unit.need
        while rows:
            endings = list(self._endings(rows[:count]))
            if forecast := self._earliest(unit, endings[:_MAX_REMOVED]):
                return forecast
            if count >= len(rows) or len(endings) >= _MAX_REMOVED:
                break
            count *= 8
        return None

    def endings_for_quota(self, unit: Unit) -> list[tuple[Placement, float | None]] | None:
        """The fewest of its tenant's pods, in the order of their ends, whose quota would be enough for it.

        None if even all that will finish leave too little, or leave it no node to hope for.
        """
        cluster, endings = self._cluster, []
        lanes: dict[Shape, str] = {}
        for placement in cluster.placements():
            shape = placement.pod.shape
            if shape not in lanes:
                lanes[shape] = cluster.standing(placement.pod).lane
            if lanes[shape] == unit.standing.lane and self._level(placement) < SERVING:
                endings.append((placement, self._end(placement)))
        endings.sort(key=lambda ending: (ending[1] is None, ending[1] or ending[0].pod.created))
        del endings[_MAX_REMOVED:]
        with cluster.what_if() as what_if:
            gone = 0

            def suffices(count: int) -> bool:
                nonlocal gone
                gone = _move(what_if, endings, gone, count)
                outcome = cluster.place(unit)
                return isinstance(outcome, Plan) or outcome.helpable is not None

            enough = bisect_left(range(len(endings) + 1), True, key=suffices)
            if enough > len(endings):
                return None
            _move(what_if, endings, gone, enough)
            outcome = cluster.place(unit)
        if isinstance(outcome, Plan):
            return endings[:enough]
        helpable = outcome.helpable
        hopeful = helpable is not None and helpable.any() and self._ranked(unit, helpable, ())
        return endings[:enough] if hopeful else None

    def _ranked(self, unit: Unit, helpable: Mask, held: Collection[int]) -> list[int]:
        """The nodes worth waiting for: first by how sure the wait is, then by how little is lacking."""
        needs, usable = Occupancy.needs(unit.pods), self._cluster.nodes.usable
        (_, free), *rooms = self.occupancy.rooms(needs, FIXED)
        if not rooms or Occupancy.copies(rooms[-1][1], needs)[usable].sum() < unit.need:
            return []
        levels = np.full(len(usable), FIXED)
        had = Occupancy.copies(free, needs)
        for level, room in reversed(rooms):
            copies = Occupancy.copies(room, needs)
            levels[copies > had] = level
        # A port or a neighbour may be all that is in the way.
        levels[(levels == FIXED) & (had > 0)] = SERVING
        lacking = np.maximum.reduce([had + 1 - free[name] / amount for name, amount in needs])
        lacking[list(held)] = -FIXED
        rows = np.flatnonzero((levels < FIXED) & usable)
        ranked: list[int] = rows[np.lexsort((lacking[rows], levels[rows], ~helpable[rows]))].tolist()
        return ranked

    def _endings(self, rows: list[int]) -> Iterator[tuple[Placement, float | None]]:
        """Their pods in the order of their known ends, and then the rest node by node."""
        timed, others = [], []
        for index, row in enumerate(rows):
            for placement, level in self.occupancy.on(row).items():
                if level < FIXED:
                    # A group's clock may have started since the pod was counted.
                    end = self._end(placement)
                    if end is not None:
                        timed.append((placement, end))
                    else:
                        others.append((max(level, ENDING), index, placement.pod.created, placement))
        yield from sorted(timed, key=lambda ending: ending[1])
        yield from ((other[3], None) for other in sorted(others, key=lambda other: other[:3]))

    def _earliest(self, unit: Unit, endings: list[tuple[Placement, float | None]]) -> Forecast | None:
        """Finds the fewest of the endings, in their order, after which the unit fits."""
        too_few, enough, plan = 0, 0, None
        with self._cluster.what_if() as what_if:
            gone = 0
            while (enough - too_few > 1) if plan else (too_few < len(endings)):
                count = (too_few + enough) // 2 if plan else min(2 * too_few + 1, len(endings))
                gone = _move(what_if, endings, gone, count)
                outcome = self._cluster.place(unit)
                if isinstance(outcome, Plan):
                    enough, plan = count, outcome
                else:
                    too_few = count
        if plan is None:
            return None
        rows = {placement.row for placement in plan.placements}
        last, start = endings[enough - 1]
        awaited = frozenset(p.pod.uid for p, _ in endings[:enough] if p.row in rows or p is last)
        return Forecast(plan, awaited, self._level(last), start)

    def _level(self, placement: Placement) -> float:
        shape = placement.pod.shape
        if placement.held_for or (shape.owner and shape.owner.kind in ("DaemonSet", "Node")):
            return FIXED
        if self._end(placement) is not None:
            return TIMED
        return SERVING if shape.spec.restart_policy == "Always" else ENDING

    def _end(self, placement: Placement) -> float | None:
        pod, now = placement.pod, self._cluster.now()
        if self._cluster.disruption.leaving(pod):
            return now
        standing = self._cluster.standing(pod)
        if standing.run_seconds is None or pod.deleting:
            return None
        return (now if standing.started is None else standing.started) + standing.run_seconds


def _move(what_if: Transaction, endings: list[tuple[Placement, float | None]], gone: int, count: int) -> int:
    for placement, _ in endings[gone:count]:
        what_if.remove(placement)
    for placement, _ in endings[count:gone]:
        what_if.add(placement)
    return count
