"""All holds, and who may use each. Ledgers have no time axis: a plan sets aside the holds that lend to it."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from muster.core.runtime.faults import Faults
from muster.core.runtime.timers import Timer, Timers
from muster.core.state.placements import Placements
from muster.framework.events import HoldChanged
from muster.framework.holds import Hold, Lending
from muster.framework.placement import Placement
from muster.framework.units import Tier, Unit
from muster.model import labels


class Entitlement(NamedTuple):
    """The held room that is meant for a unit."""

    placements: Sequence[Placement] = ()
    # Where each of its pods, by UID, is expected.
    nodes: dict[str, str] = {}


_NOTHING = Entitlement()


class Timeline:
    def __init__(
        self,
        cache: Placements,
        timers: Timers,
        faults: Faults,
        changed: Callable[[HoldChanged], None],
        expired: Callable[[str], None],
        tier: Callable[[Unit], Tier],
    ) -> None:
        self._cache = cache
        self._timers = timers
        self._faults = faults
        self._changed = changed
        self._expired = expired
        self._tier = tier
        self.by_owner: dict[str, Hold] = {}
        self.quota_holds: dict[str, Hold] = {}
        # Those that short work may backfill.
        self.timed: dict[str, Hold] = {}
        # Those of preemptors that work within its nominal quota may take.
        self.yielding: dict[str, Hold] = {}
        # Some hold has had a `lends_to` of its own, which may make anything of a run time.
        self.judge_run_times = False
        # Those on quota, under their lane; or under None if other lanes must leave it unused too.
        self._by_lane: dict[str | None, dict[str, Hold]] = {}
        # The order in which owners got the room that they now hold.
        self._serials: dict[str, int] = {}
        self._count = count()
        self.on_node: dict[str, dict[str, Hold]] = {}
        self._claimable: dict[str, dict[str, Hold]] = {}
        # Under None, those that lend by a rule of their own.
        self._by_rank: dict[float | None, dict[str, Hold]] = {}
        self._expiries: dict[str, Timer] = {}

    def put(self, hold: Hold) -> None:
        old = self._get(hold.owner)
        if hold.lending is None and hold.lends_to is None and hold.standing and hold.standing.lane:
            # Its queue could evict other work of any priority to get the room back, and so on for ever.
            hold = replace(hold, lending=Lending.HIGHER_IN_QUEUE)
        if old and hold.nominate:
            # A waiter that begins to preempt stays ahead of those that were behind it.
            hold = replace(hold, turn=old.turn)
        # Room that stays held is left alone, so that renewing a hold wakes nobody.
        unchanged = {(p.pod.uid, p.pod.shape, p.node): p for p in old.placements} if old else {}
        placements, added = [], []
        for wanted in hold.placements:
            key = wanted.pod.uid, wanted.pod.shape, wanted.node
            if key in unchanged and unchanged[key].choices == wanted.choices:
                placements.append(unchanged.pop(key))
            else:
                added.append(Placement(wanted.pod, wanted.node, -1, wanted.choices, hold.owner))
                placements.append(added[-1])
        waiter = hold.lending is not None and Lending.ADMITTED in hold.lending
        if old is None or old.purpose != hold.purpose or (added and waiter):
            self._serials[hold.owner] = next(self._count)
        lends_to = hold.lends_to
        if hold.lending is None:
            self.judge_run_times |= lends_to is not None
        elif old and not (added and waiter) and _terms(old) == _terms(hold):
            lends_to = old.lends_to
        else:
            lends_to = partial(self._lends, hold, self._serials[hold.owner])
        new = replace(hold, placements=tuple(placements), lends_to=lends_to)
        self._swap(old, new, list(unchanged.values()), added)

    def extend(self, hold: Hold) -> None:
        if old := self.by_owner.get(hold.owner):
            placements = (*old.placements, *hold.placements)
            hold = replace(hold, placements=placements, expires=max(old.expires, hold.expires))
        self.put(hold)

    def release(self, owner: str) -> None:
        if old := self._get(owner):
            del self._serials[owner]
            self._swap(old, None, old.placements, ())

    def against(self, unit: Unit) -> list[Hold]:
        lanes = (self._by_lane.get(lane, {}) for lane in (unit.standing.lane, None))
        return [hold for holds in lanes for hold in holds.values() if not self.lends(hold, unit)]

    def use_up(self, placements: Sequence[Placement]) -> None:
        used = set(placements)
        for owner in dict.fromkeys(placement.held_for for placement in placements):
            hold = self.by_owner.get(owner)
            if hold is not None:
                if left := tuple(placement for placement in hold.placements if placement not in used):
                    self.put(replace(hold, placements=left))
                else:
                    self.release(owner)

    def write_off(
        self, holds: Sequence[Hold], borrowers: Sequence[Placement], leaving: Container[str]
    ) -> None:
        """Stop holding what these have borrowed. It would be booked twice, at other holders' cost."""
        held = [placement for hold in holds for placement in hold.placements]
        nodes = {each.node for each in held} & {each.node for each in borrowers}
        lost = {node: self._overdraft(node, borrowers, leaving) for node in nodes}
        gone = [each for each in held if _pays(each, lost.get(each.node))]
        if any(map(_is_charged, borrowers)):
            # What no node is overbooked by may be quota that was borrowed.
            owed = _requests(borrowers) - _requests(filter(_is_charged, gone))
            gone += [each for each in held if _is_charged(each) and each not in gone and _pays(each, owed)]
        self.use_up(gone)

    def entitlement(self, unit: Unit) -> Entitlement:
        if not self.by_owner:
            return _NOTHING
        own = self.by_owner.get(unit.key)
        placements = list(own.placements) if own else []
        nodes = {placement.pod.uid: placement.node for placement in placements}
        for hold in self._claimed_by(unit):
            if hold is own:
                continue
            held = list(self._claim(hold, unit) if hold.claim else hold.placements)
            if hold.claim:
                placements += held
            # A pod claims its place in every hold, or gaining one hold would cost it the room in another.
            for pod in sorted(unit.pods, key=lambda pod: pod.uid in nodes)[: len(held)]:
                alike = (i for i, each in enumerate(held) if each.pod.shape.requests == pod.shape.requests)
                each = held.pop(next(alike, 0))
                nodes.setdefault(pod.uid, each.node)
                if not hold.claim:
                    placements.append(each)
        return Entitlement(placements, nodes)

    def meant_for(self, unit: Unit) -> bool:
        return unit.key in self.by_owner or bool(self._claimable and self._claimed_by(unit))

    def claim_for(self, keys: Iterable[str]) -> str | None:
        """The first of these groups and controllers for whose pods room is held."""
        return next((key for key in keys if key in self._claimable), None)

    def lends_above(self, hold: Hold) -> float | None:
        """A priority that all borrowers exceed, if there is one."""
        if hold.lending is Lending.NOBODY:
            return math.inf
        by_rank = hold.lends_to is None or hold.lending in (Lending.HIGHER_PRIORITY, Lending.HIGHER_IN_QUEUE)
        return hold.rank if by_rank else None

    def lends_enough(self, name: str, unit: Unit) -> bool:
        """Whether one of its pods has the resources on the node, with what others' holds there lend it."""
        holds = self.on_node.get(name, {}).values()
        lenders = {hold.owner for hold in holds if hold.owner != unit.key and self.lends(hold, unit)}
        node = self._cache.nodes.get(name)
        if not lenders or node is None:
            return False
        lenders.add(unit.key)
        staying = (each for each in self._cache.placements(name) if each.held_for not in lenders)
        free = Counter(node.allocatable) - _requests(staying)
        return any(Counter(pod.shape.requests) <= free for pod in unit.pods)

    def lenders(self, unit: Unit) -> list[Hold]:
        """Of a hold that has only room to spare, just the part on those nodes."""
        found = []
        for rank, holds in self._by_rank.items():
            for hold in holds.values() if rank is None or rank < unit.standing.priority else ():
                if hold.owner == unit.key:
                    continue
                if self.lends(hold, unit):
                    found.append(hold)
                elif hold.spare and (nodes := self._spare(hold, unit, exact=True)):
                    found.append(
                        replace(hold, placements=tuple(p for p in hold.placements if p.node in nodes))
                    )
        return found

    def usable(self, unit: Unit) -> list[Hold]:
        own = [self.by_owner[unit.key]] if unit.key in self.by_owner else []
        return list(dict.fromkeys([*own, *self._claimed_by(unit), *self.lenders(unit)]))

    def lends(self, hold: Hold, unit: Unit) -> bool:
        try:
            return hold.lends(unit)
        except Exception as error:
            self._faults.report(hold.purpose, "Hold.lends_to", error)
            return False

    def backfills(self, hold: Hold, unit: Unit) -> bool:
        seconds = unit.standing.run_seconds
        if seconds is None or hold.start is None or self._begins(unit) + seconds > hold.start:
            return False
        return hold.lending is not None and Lending.ENDS_IN_TIME in hold.lending

    def open_to(self, hold: Hold, unit: Unit) -> bool:
        if hold.owner == unit.key or hold.claim_key in claim_keys(unit) or self.lends(hold, unit):
            return True
        return bool(self._spare(hold, unit, exact=False))

    def _spare(self, hold: Hold, unit: Unit, *, exact: bool) -> Collection[str]:
        try:
            return hold.spare(unit, exact) if hold.spare else ()
        except Exception as error:
            self._faults.report(hold.purpose, "Hold.spare", error)
            return ()

    def _get(self, owner: str) -> Hold | None:
        return self.by_owner.get(owner) or self.quota_holds.get(owner)

    def _lends(self, hold: Hold, serial: int, unit: Unit) -> bool:
        lending, own, other = hold.lending or Lending.NOBODY, hold.standing, unit.standing
        if other.scavenger:
            return Lending.SCAVENGERS in lending
        higher = other.priority > hold.rank
        ahead = higher or (own is not None and other.priority == hold.rank and other.since <= own.since)
        if own and own.past_usage and own.lane == other.lane and Lending.ADMITTED in lending:
            # Past usage orders the waiters of this lane before priority and age do.
            ours, theirs = own.precedence, other.precedence
            higher, ahead = (higher, ahead) if ours == theirs else (theirs < ours, theirs < ours)
        if higher and Lending.HIGHER_PRIORITY in lending:
            return True
        if self.backfills(hold, unit):
            return True
        if Lending.ADMITTED in lending and (unit.admission or self._came_first(unit, hold, serial)):
            return True
        if own is None:
            return False
        if other.lane != own.lane:
            nominal = Lending.NOMINAL in lending and self._tier(unit) is Tier.NOMINAL
            return nominal or Lending.OTHER_QUEUES in lending
        return (
            Lending.OWN_QUEUE in lending
            or (higher and Lending.HIGHER_IN_QUEUE in lending)
            or (ahead and Lending.AHEAD_IN_QUEUE in lending)
        )

    def _begins(self, unit: Unit) -> float:
        """A forecast asks about a unit that starts later."""
        return max(self._timers.now(), unit.standing.started or 0)

    def _came_first(self, unit: Unit, hold: Hold, serial: int) -> bool:
        """A waiter's hold overbooks its nodes, and must not cost an earlier hold the room that it has."""
        its = self._get(unit.key)
        if its is None:
            return False
        if its.turn is not None and hold.turn is not None:
            due = its.leads or its.start is None or its.start <= self._timers.now()
            earlier = due and its.turn < hold.turn
        else:
            earlier = self._serials[unit.key] < serial or bool(hold.quota)
        return earlier or self._clears_room_in(hold, unit)

    def _clears_room_in(self, hold: Hold, unit: Unit) -> bool:
        """A loan that victims were stopped on stands, even if the unit's queue has begun to borrow since."""
        own = self.by_owner.get(unit.key)
        nodes = {each.node for each in own.placements} if own and own.nominate else set()
        return any(each.node in nodes for each in hold.placements)

    def _overdraft(self, name: str, borrowers: Sequence[Placement], leaving: Container[str]) -> Counter[str]:
        """How far the node stays overbooked without the leaving UIDs, up to what the borrowers ask of it."""
        node = self._cache.nodes.get(name)
        staying = (each for each in self._cache.placements(name) if each.pod.uid not in leaving)
        over = _requests(staying) - Counter(node.allocatable if node else {})
        return over & _requests(each for each in borrowers if each.node == name)

    def _claim(self, hold: Hold, unit: Unit) -> Sequence[Placement]:
        assert hold.claim is not None
        try:
            return hold.claim(hold, unit)
        except Exception as error:
            raise self._faults.report(hold.purpose, "Hold.claim", error) from error

    def _claimed_by(self, unit: Unit) -> list[Hold]:
        return [hold for key in claim_keys(unit) for hold in self._claimable.get(key, {}).values()]

    def _swap(
        self, old: Hold | None, new: Hold | None, removed: Sequence[Placement], added: Sequence[Placement]
    ) -> None:
        if old is not None:
            del (self.quota_holds if old.quota else self.by_owner)[old.owner]
            self.timed.pop(old.owner, None)
            self.yielding.pop(old.owner, None)
            self._timers.cancel(self._expiries.pop(old.owner))
            for index, key in self._index_entries(old):
                del index[key][old.owner]
                if not index[key]:
                    del index[key]
        if new is not None:
            owner = new.owner
            (self.quota_holds if new.quota else self.by_owner)[owner] = new
            if new.start is not None:
                self.timed[owner] = new
            if new.nominate and new.lending and Lending.NOMINAL in new.lending:
                self.yielding[owner] = new
            self._expiries[owner] = self._timers.at(new.expires, lambda: self._expire(owner))
            for index, key in self._index_entries(new):
                index.setdefault(key, {})[owner] = new
        self._cache.exchange(removed, added)
        self._changed(HoldChanged(old, new))

    def _index_entries(self, hold: Hold) -> list[tuple[dict[Any, dict[str, Hold]], object]]:
        if hold.quota:
            within = hold.standing and hold.lending and Lending.OTHER_QUEUES in hold.lending
            return [(self._by_lane, hold.standing.lane if hold.standing and within else None)]
        entries: list[tuple[dict[Any, dict[str, Hold]], object]]
        entries = [(self.on_node, node) for node in {placement.node for placement in hold.placements}]
        entries.append((self._by_rank, self.lends_above(hold)))
        return [*entries, (self._claimable, hold.claim_key)] if hold.claim_key else entries

    def _expire(self, owner: str) -> None:
        self.release(owner)
        self._expired(owner)


def _terms(hold: Hold) -> object:
    return hold.lending, hold.rank, hold.standing, hold.start, hold.turn


def _is_charged(placement: Placement) -> bool:
    return bool(placement.pod.shape.annotations.get(labels.CHARGE))


def _pays(placement: Placement, debt: Counter[str] | None) -> bool:
    """Whether the placement has some of what is still owed. If so, the debt falls by it."""
    requests = placement.pod.shape.requests
    if not debt or not any(debt[name] > 0 for name, amount in requests.items() if amount):
        return False
    debt.subtract(requests)
    return True


def _requests(placements: Iterable[Placement]) -> Counter[str]:
    total: Counter[str] = Counter()
    for placement in placements:
        total.update(placement.pod.shape.requests)
    return total


def claim_keys(unit: Unit) -> dict[str, None]:
    keys = {pod.shape.owner.uid: None for pod in unit.pods if pod.shape.owner}
    if unit.admission:
        keys[unit.admission.job] = None
    return {unit.group: None, **keys} if unit.group else keys
