"""The gangs, and pods beside them, that lose least work by moving so that a waiting unit fits.

It knows nothing of domains. The cheapest movers are taken out of a what-if until the unit is placed, which
finds a domain; those that it does not need are put back; and the rest must then be placed themselves.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from muster.framework import RANKED, Failure, Placement, Plan, Topology, Transaction, Unit
from muster_plugins.defrag.gangs import Gang, Gangs, uid_stem
from muster_plugins.defrag.opening import SECONDS, Opened
from muster_plugins.defrag.search import GangMove, Move, Search
from muster_plugins.defrag.survey import PODS, Requests, covers

_MAX_GANGS = 256
_MAX_PODS = 256
_MAX_ROUNDS = 32
_MAX_ALONE = 32
# A restart costs about this much work, however briefly the pod has run.
_RESTART_SECONDS = 60


class _Mover(NamedTuple):
    placements: tuple[Placement, ...]
    # None for a pod that moves alone.
    gang: Gang | None
    priority: int
    lost_work: float


def total_size(unit: Unit) -> Requests:
    """At least this much must be free in the cluster, since moves free nothing in total."""
    totals = {PODS: unit.need}
    for name in {name for pod in unit.smallest for name in pod.shape.requests}:
        totals[name] = sum(sorted(pod.shape.requests.get(name, 0) for pod in unit.smallest)[: unit.need])
    return tuple(sorted(totals.items()))


def enough_in_total(search: Search, unit: Unit) -> bool:
    survey = search.survey
    held = (each for hold in search.cluster.timeline.usable(unit) for each in hold.placements)
    free = survey.free[survey.open].clip(0).sum(0) + survey.taken_by(held).sum(0)
    return bool(covers(free, survey.vector(total_size(unit))))


class Clearing:
    def __init__(
        self, search: Search, gangs: Gangs, unit: Unit, place: Callable[[], Plan | None], most: int
    ) -> None:
        """`place` tries the unit on the cluster as it is at that moment. At most `most` pods move."""
        self._search = search
        self._cluster = search.cluster
        self._gangs = gangs
        self._unit = unit
        self._place = place
        self._most = most
        self._deadline = math.inf

    def find(self, failure: Failure) -> Generator[None, None, Opened | None]:
        search, cluster = self._search, self._cluster
        while search.survey.catch_up():
            yield
        search.survey.refresh()
        if not enough_in_total(search, self._unit):
            return None
        self._deadline = cluster.now() + SECONDS
        movers = self._movers(failure)
        if self._too_few_places(movers):
            return None
        free = [m for m in movers if not cluster.disruption.objection([each.pod for each in m.placements])]
        if opened := (yield from self._among(free)):
            return opened
        # Only so as to name a budget that is truly in the way, and to hear when it opens.
        return (yield from self._among(movers)) if len(free) < len(movers) else None

    def _too_few_places(self, movers: Sequence[_Mover]) -> bool:
        """A pod that is a multiple of the unit's pods takes as many of their places as it leaves."""
        cluster, unit = self._cluster, self._unit
        asked = unit.smallest[0].shape.requests
        if not asked or any(pod.shape.requests != asked for pod in unit.smallest):
            return False
        for shape in {each.pod.shape for mover in movers for each in mover.placements}:
            times = {shape.requests.get(name, 0) / (amount or 1) for name, amount in asked.items()}
            if len(times) > 1 or not times.pop().is_integer():
                return False
        needs = tuple((name, amount) for name, amount in asked.items() if amount)
        held = [each for hold in cluster.timeline.usable(unit) for each in hold.placements]
        return bool(needs) and cluster.running.copies(needs, held).sum() < unit.need

    def _movers(self, failure: Failure) -> list[_Mover]:
        """Cheapest first. None, unless a gang is among them."""
        search, survey, now = self._search, self._search.survey, self._cluster.now()
        helpable, room = failure.helpable, survey.room[survey.open].sum(0).clip(1)
        useful = (
            survey.open & helpable
            if helpable is not None and len(helpable) == len(survey.open)
            else survey.open
        )

        def mover(placements: tuple[Placement, ...], gang: Gang | None) -> _Mover:
            pods = [each.pod for each in placements]
            ran = np.array([now - (pod.started or now) for pod in pods]).clip(0) + _RESTART_SECONDS
            shares = (survey.taken_by(placements) / room).max(1)
            return _Mover(placements, gang, self._cluster.standing(pods[0]).priority, float(shares @ ran))

        gangs = [
            mover(gang.placements, gang)
            for gang in self._gangs.running()
            if len(gang.placements) <= self._most
            and any(useful[each.row] for each in gang.placements)
            and search.may_move_gang(gang)
        ]
        if not gangs:
            return []
        gangs = sorted(gangs, key=_own_cost)[:_MAX_GANGS]
        taken = {each for gang in gangs for each in gang.placements}
        alone = (each for row, there in survey.tenants.items() if useful[row] for each in there.movable)
        pods = islice((each for each in alone if each not in taken and search.may_move(each)), _MAX_PODS)
        return sorted([*gangs, *(mover((each,), None) for each in pods)], key=_own_cost)

    def _among(self, movers: Sequence[_Mover]) -> Generator[None, None, Opened | None]:
        movers, tried_alone = list(movers), 0
        for _ in range(_MAX_ROUNDS):
            chosen = yield from self._fewest(movers)
            if not chosen:
                return None
            # One gang may lose less than several that are each cheaper.
            rivals = [m for m in movers if m.gang and m not in chosen and _cost([m]) < _cost(chosen)]
            for rival in rivals[: _MAX_ALONE - tried_alone] if len(chosen) > 1 else ():
                tried_alone += 1
                if isinstance(opened := self._try([rival]), Opened):
                    return opened
                yield
            outcome = self._try(chosen)
            if isinstance(outcome, Opened):
                return outcome
            movers.remove(outcome)
            yield
            if self._cluster.now() > self._deadline:
                break
        self._search.look_again()
        return None

    def _fewest(self, movers: Sequence[_Mover]) -> Generator[None, None, list[_Mover]]:
        """Movers without which the unit fits, and of which none can be spared."""
        # By growing steps, since a few of the cheapest are often enough, and a what-if without many is slow.
        low, high = 0, 1
        while movers and self._plan(movers[:high]) is None:
            if high >= len(movers):
                return []
            low, high = high, min(4 * high, len(movers))
            yield
        count = bisect_left(range(high), True, low + 1, key=lambda n: self._plan(movers[:n]) is not None)
        yield
        if not (chosen := list(movers[:count])) or (plan := self._plan(chosen)) is None:
            return []
        nodes = {each.node for each in plan.placements}
        there = [m for m in chosen if any(each.node in nodes for each in m.placements)]
        # Pods on other nodes may be in the way too, by anti-affinity.
        chosen = there if there and self._plan(there) else chosen
        for mover in chosen[::-1]:
            yield
            if self._cluster.now() > self._deadline:
                self._search.look_again()
                return []
            if (rest := [each for each in chosen if each is not mover]) and self._plan(rest):
                chosen = rest
        return chosen

    def _leaving(self, movers: Sequence[_Mover]) -> list[Placement]:
        cluster = self._cluster
        nodes = sorted({each.node for mover in movers for each in mover.placements})
        there = (each for node in nodes for each in cluster.placements(node))
        return [each for each in there if not each.held_for and cluster.disruption.leaving(each.pod)]

    @contextmanager
    def _without(self, movers: Sequence[_Mover]) -> Iterator[Transaction]:
        own = self._cluster.holds.get(self._unit.key)
        gone = [each for mover in movers for each in mover.placements]
        gone += [*self._leaving(movers), *(own.placements if own else ())]
        with self._cluster.what_if() as what_if:
            for placement in gone:
                what_if.remove(placement)
            yield what_if

    def _plan(self, movers: Sequence[_Mover]) -> Plan | None:
        with self._without(movers):
            return self._place()

    def _try(self, movers: Sequence[_Mover]) -> Opened | _Mover:
        """The moves, or else the mover to do without."""
        search, cluster = self._search, self._cluster
        search.recheck()
        for mover in movers:
            if not (search.may_move_gang(mover.gang) if mover.gang else search.may_move(mover.placements[0])):
                return mover
        largest_first = sorted(movers, key=lambda mover: -len(mover.placements))
        sources = [each for mover in movers for each in mover.placements]
        if len(sources) > self._most:
            return largest_first[0]
        alone = [mover for mover in movers if mover.gang is None]
        leaving = [each.pod for each in self._leaving(movers)]
        gangs: list[GangMove] = []
        with self._without(movers) as what_if:
            if (plan := self._place()) is None:
                return movers[-1]
            for placement in plan.placements:
                what_if.add(placement)
            for mover in largest_first:
                if mover.gang:
                    if (moved := self._rehouse(what_if, mover.gang)) is None:
                        return mover
                    gangs.append(moved)
            pods = [mover.placements[0] for mover in alone]
            elsewhere = search.survey.open & ~cluster.nodes.mask(*(each.node for each in pods))
            if (moves := search.rehouse(pods, elsewhere) if pods else []) is None:
                return alone[-1]
        for count, mover in enumerate(movers, 1):
            if not search.may_stop([each for earlier in movers[:count] for each in earlier.placements]):
                search.look_again()
                return mover
        return Opened(plan, moves, leaving, tuple(gangs))

    def _rehouse(self, what_if: Transaction, gang: Gang) -> GangMove | None:
        """Adds the gang's new placements to the what-if."""
        cluster, search = self._cluster, self._search
        open_nodes = search.survey.open
        plan = None
        if len(open_nodes) == cluster.nodes.size:
            plan = cluster.place(self._gangs.next_attempt(gang), open_nodes)
        if not isinstance(plan, Plan):
            if plan is None or plan.unadmitted:
                search.look_again()
            return None
        sources = {each.pod.uid: each for each in gang.placements}
        if len(plan.placements) < len(sources) or self._scatters(plan, sources):
            return None
        moves, stem = [], uid_stem(gang.key, admitted=gang.admitted)
        for index, each in enumerate(plan.placements):
            if not search.is_sound(plan, each):
                return None
            held = Placement(replace(each.pod, uid=f"{stem}/{index}"), each.node, each.row, each.choices)
            what_if.add(held)
            moves.append(Move(sources[each.pod.uid], held))
        return GangMove(gang, moves)

    def _scatters(self, plan: Plan, sources: Mapping[str, Placement]) -> bool:
        """Whether pods that prefer to be close would span more domains than they do now."""
        asked: dict[tuple[str, Topology], list[str]] = {}
        for ranked in plan.option.notes.get(RANKED, ()):
            for request in ranked.requests:
                if request.topology.preferred:
                    asked.setdefault((request.key, request.topology), []).append(ranked.pod.uid)
        planned = {each.pod.uid: each for each in plan.placements}

        def spans(topology: Topology, placements: list[Placement]) -> list[int]:
            """The number of domains at each level, down to the preferred one."""
            found = self._cluster.domains(topology, placements)
            if found is None or topology.preferred not in found.levels:
                codes = self._cluster.nodes.label(topology.preferred).codes.values
                return [len({codes[each.row] for each in placements})]
            depths = range(1, found.levels.index(topology.preferred) + 2)
            return [len({each.values[:depth] for each in found.domains}) for depth in depths]

        return any(
            spans(topology, [planned[uid] for uid in uids]) > spans(topology, [sources[uid] for uid in uids])
            for (_, topology), uids in asked.items()
        )


def _cost(movers: Sequence[_Mover]) -> tuple[float, float]:
    return max(mover.priority for mover in movers), sum(mover.lost_work for mover in movers)


def _own_cost(mover: _Mover) -> tuple[float, float]:
    return _cost([mover])
