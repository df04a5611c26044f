"""Where, and if run times tell then when, a unit will fit as running work ends."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from muster.framework import (
    Cluster,
    Ends,
    Failure,
    Hold,
    Mask,
    Occupancy,
    Placement,
    Plan,
    Tier,
    Unit,
    labels,
)
from muster_plugins.reservation.counting import Domains, Openings, propose

T = TypeVar("T")
Array = NDArray[Any]
Needs = tuple[tuple[str, int], ...]

_FIRST_NODES = 16
# One transaction cannot yield, so it may remove no more pods than this.
_MAX_REMOVED = 20_000
# What a preemptor's victims are taken to need.
_STOPPING_SECONDS = 30


class Forecast(NamedTuple):
    placements: tuple[Placement, ...] = ()
    # The UIDs of the pods whose end it waits for, and the least sure of those ends.
    awaited: frozenset[str] = frozenset()
    ends: Ends = Ends.IF_STOPPED
    start: float | None = None
    # Its unit's, with the holds that it may use set aside.
    tier: Tier = Tier.NO_QUEUE
    # The time and the nodes that counting proposed, if they were confirmed.
    counted: tuple[float, bytes] | None = None


class Prospect(NamedTuple):
    """A unit for which room on nodes is to be found."""

    unit: Unit
    reach: Mask
    # The held room that it may take: its own, and that of later holders.
    aside: Sequence[Placement]
    before: Forecast | None
    not_before: float | None
    # Whether room has only been freed since `before`.
    trusted: bool


class _Ending(NamedTuple):
    placement: Placement
    ends: Ends
    time: float | None


class Forecaster:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def for_nodes(self, prospect: Prospect) -> Forecast | None:
        """None if it would not fit even with all work ended. Counting proposes, and a what-if decides."""
        cluster, (unit, reach, aside, before, *_) = self._cluster, prospect
        needs, now, held = Occupancy.needs(unit.smallest), cluster.now(), self._held(aside)
        endings = cluster.running.endings(dict(needs), aside, held)
        openings, domains = Openings(*endings.openings(needs, reach), len(reach)), Domains(cluster, unit)
        own = [placement.row for placement in before.placements] if before else []
        start, choices = propose(unit.need, openings, domains, own, now, prospect.not_before)
        if prospect.trusted and before and choices and before.counted == (start, choices[0].tobytes()):
            return before
        with cluster.what_if() as what_if:
            for placement in aside:
                what_if.remove(placement)
            if before is None and unit.standing.lane and not self.has_quota(unit):
                return None
            tier, found = cluster.line.tier(unit), None
            for nodes in choices:
                assert start is not None
                ended = self._endings([endings.ended(nodes, start)], held)
                found = self._confirm(unit, nodes, start, ended)
                if not found and before and before.start and unit.standing.lane and not self.has_quota(unit):
                    found = self._once_repaid(unit, nodes, ended, held, max(start, before.start))
                    if not found:
                        return None
                if found:
                    found = found._replace(counted=(start, choices[0].tobytes()))
                    break
            else:
                ranked = self._ranked(unit, reach, [*aside, *held], before, openings.firsts(), domains)
                found = self._search(unit, ranked, held, start)
        if found and found.start is not None:
            found = found._replace(start=max(found.start, prospect.not_before or found.start))
        return found and found._replace(tier=tier)

    def could_fit(self, unit: Unit, reach: Mask, aside: Sequence[Placement]) -> bool:
        """By counting, with all work ended."""
        needs = Occupancy.needs(unit.smallest)
        room = self._cluster.running.rooms(needs, aside)[-1]
        return bool(Occupancy.copies(room, needs)[reach].sum() >= unit.need) and self.has_quota(unit)

    def has_quota(self, unit: Unit) -> bool:
        outcome = self._cluster.place(unit, self._cluster.nodes.mask())
        return isinstance(outcome, Plan) or outcome.helpable is not None

    def _confirm(self, unit: Unit, nodes: Mask, start: float, endings: list[_Ending]) -> Forecast | None:
        plan = self._after(_starting(unit, start), endings, nodes)
        if plan is None or any(each.time is None for each in endings):
            return None
        return self._forecast(plan, endings)

    def _once_repaid(
        self, unit: Unit, nodes: Mask, ended: list[_Ending], held: Mapping[Placement, float], latest: float
    ) -> Forecast | None:
        """Backfill may have taken a holder's quota to other nodes. It must be back by the `latest` time."""
        endings = [e for e in self._of_lane(unit, held) if e.time is not None and e.time <= latest]
        with self._cluster.what_if() as what_if:
            for ending in ended:
                what_if.remove(ending.placement)
            needed, _ = self._fewest(endings, partial(self.has_quota, unit))
        both = sorted({*ended, *needed}, key=lambda each: each.time or latest)
        plan = self._after(_starting(unit, latest), both, nodes)
        return plan and self._forecast(plan, both, needed[-1] if needed else None)

    def _search(
        self, unit: Unit, nodes: list[str], held: Mapping[Placement, float], earliest: float | None
    ) -> Forecast | None:
        """Where something other than room is in the way, or some end is not known."""
        count = _FIRST_NODES + 2 * unit.need
        if isinstance(outcome := self._cluster.place(unit), Plan):
            return Forecast(outcome.placements)
        while nodes:
            endings = self._endings(map(self._cluster.placements, nodes[:count]), held)
            needed, plan = self._fewest(endings, partial(self._after, _starting(unit, earliest)))
            start = needed[-1].time if needed else None
            if plan and start != earliest and not self._after(_starting(unit, start), needed):
                # So much later, it would run into a Reservation.
                needed, plan = self._fewest(endings, partial(self._after, _starting(unit, start)))
            if isinstance(plan, Plan):
                return self._forecast(plan, needed, needed[-1])
            if count >= len(nodes) or len(endings) >= _MAX_REMOVED:
                break
            count *= 8
        return None

    def _after(self, unit: Unit, endings: Sequence[_Ending] = (), nodes: Mask | None = None) -> Plan | None:
        outcome = self._outcome(unit, endings, nodes)
        return outcome if isinstance(outcome, Plan) else None

    def _outcome(self, unit: Unit, endings: Sequence[_Ending], nodes: Mask | None = None) -> Plan | Failure:
        with self._cluster.what_if() as what_if:
            for ending in endings:
                what_if.remove(ending.placement)
            return self._cluster.place(unit, nodes)

    def _forecast(self, plan: Plan, endings: Sequence[_Ending], last: _Ending | None = None) -> Forecast:
        """It does not wait for scavengers, which go when it asks."""
        rows = {placement.row for placement in plan.placements}
        awaited = [each for each in endings if each.placement.row in rows or each is last]
        awaited = [e for e in awaited if e.placement.pod.shape.annotations.get(labels.SCAVENGER) != "true"]
        if not awaited:
            return Forecast(plan.placements)
        uids = frozenset(each.placement.pod.uid for each in awaited)
        return Forecast(plan.placements, uids, awaited[-1].ends, awaited[-1].time)

    def for_quota(self, unit: Unit, before: Forecast | None = None) -> Forecast | None:
        """None if even all of its tenant's pods that will finish leave too little, or no node to hope for.

        `before` is its last forecast, if neither it nor any node has changed since.
        """
        if self.has_quota(unit):
            return Forecast()
        endings = self._of_lane(unit, held := self._held())
        likely = sum(each.placement.pod.uid in before.awaited for each in endings) if before else 0
        needed, enough = self._fewest(endings, partial(self.has_quota, unit), likely)
        if not enough:
            return None
        if not (before and before.awaited):
            outcome = self._outcome(unit, needed)
            if not (isinstance(outcome, Plan) or self._ranked(unit, outcome.helpable, list(held))):
                return None
        awaited = frozenset(each.placement.pod.uid for each in needed)
        return Forecast((), awaited, needed[-1].ends, needed[-1].time)

    def _held(self, aside: Iterable[Placement] = ()) -> dict[Placement, float]:
        """When the work for which room is held will have ended, where that is known."""
        now, gone = self._cluster.now(), set(aside)
        ends = ((hold, end_of(hold, now)) for hold in self._cluster.holds.values())
        return {p: end for hold, end in ends if end is not None for p in hold.placements if p not in gone}

    def _of_lane(self, unit: Unit, held: Mapping[Placement, float]) -> list[_Ending]:
        """The work of its queue that will finish, whether that runs or has room held."""
        lane, holds = unit.standing.lane, self._cluster.holds
        own = [p for p in held if (standing := holds[p.held_for].standing) and standing.lane == lane]
        return self._endings([self._cluster.running.of(lane), own], held, Ends.IF_STOPPED)

    def _ranked(
        self,
        unit: Unit,
        helpable: Mask | None,
        held: Sequence[Placement] = (),
        before: Forecast | None = None,
        opens: Array | None = None,
        domains: Domains | None = None,
    ) -> list[str]:
        """The nodes worth waiting for: by how sure the wait is, how long, and how little is lacking."""
        needs, nodes = Occupancy.needs(unit.smallest), self._cluster.nodes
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
        lacking[[placement.row for placement in (before.placements if before else ())]] = -np.inf
        opens = np.full(nodes.size, np.inf) if opens is None else opens
        ends[opens < np.inf] = Ends.ON_TIME
        rows = np.flatnonzero((ends < Ends.NEVER) & nodes.usable)
        rows = rows[np.lexsort((lacking[rows], opens[rows], ends[rows], ~helpable[rows]))]
        if domains:
            # Those of the likeliest domain come first. A node that has room now costs nothing.
            costs = np.zeros(nodes.size)
            costs[rows] = 1 + np.arange(len(rows)) + ends[rows] * len(rows) * unit.need
            copies = Occupancy.copies(rooms[-1], needs) * helpable
            if (within := domains.cheapest(copies, costs * (had == 0))) is not None:
                rows = rows[np.argsort(~within[rows], kind="stable")]
        return [node.name for row in rows.tolist() if (node := nodes.at(row))]

    def _endings(
        self,
        batches: Iterable[Sequence[Placement]],
        held: Mapping[Placement, float],
        before: Ends = Ends.NEVER,
    ) -> list[_Ending]:
        """In the order of their known ends, and then the rest batch by batch."""
        found = []
        for index, placements in enumerate(batches):
            for placement in placements:
                ends, time = (
                    (Ends.ON_TIME, held[placement])
                    if placement in held
                    else self._cluster.running.end(placement)
                )
                if ends < before:
                    found.append(
                        ((ends, time or index, placement.pod.created), _Ending(placement, ends, time))
                    )
        return [ending for _, ending in sorted(found, key=lambda each: each[0])[:_MAX_REMOVED]]

    def _fewest(
        self, endings: list[_Ending], test: Callable[[], T], likely: int = 0
    ) -> tuple[list[_Ending], T | None]:
        """The fewest of the endings, in their order, after which the test passes, and its answer.

        It gallops up or down from the `likely` number, and then bisects.
        """
        too_few, needed, gone, found = 0, 0, 0, None
        count, step = max(likely, 1), 1
        with self._cluster.what_if() as what_if:
            while (needed - too_few > 1) if found else (too_few < len(endings)):
                for ending in endings[gone:count]:
                    what_if.remove(ending.placement)
                for ending in endings[count:gone]:
                    what_if.add(ending.placement)
                gone = count
                if outcome := test():
                    needed, found = count, outcome
                else:
                    too_few = count
                count = (
                    max(needed - step, (too_few + needed) // 2) if found else min(count + step, len(endings))
                )
                step *= 2
        return endings[:needed], found


def end_of(hold: Hold, now: float) -> float | None:
    """When the unit for which room is held will have ended, if that is known."""
    if hold.standing is None or hold.standing.run_seconds is None:
        return None
    if hold.nominate:
        return now + _STOPPING_SECONDS + hold.standing.run_seconds
    return None if hold.start is None else max(hold.start, now) + hold.standing.run_seconds


def _starting(unit: Unit, time: float | None) -> Unit:
    """The unit as it will be then. If that is not known, neither is its end."""
    standing = unit.standing
    if time is None:
        return replace(unit, standing=standing._replace(run_seconds=None))
    return replace(unit, standing=standing._replace(started=time)) if standing.started is None else unit
