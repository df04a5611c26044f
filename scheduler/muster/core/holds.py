"""Claims on future room."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from muster.core.faults import Faults
from muster.core.room import Room
from muster.core.timers import Timer, Timers
from muster.framework.events import HoldChanged
from muster.framework.placement import Placement
from muster.framework.units import Hold, Unit


class Entitlement(NamedTuple):
    """The held room that is meant for a unit."""

    placements: Sequence[Placement] = ()
    # Where each of its pods, by UID, is expected.
    nodes: dict[str, str] = {}


_NOTHING = Entitlement()


class Holds:
    def __init__(
        self,
        room: Room,
        timers: Timers,
        faults: Faults,
        changed: Callable[[HoldChanged], None],
        expired: Callable[[str], None],
    ) -> None:
        self._room = room
        self._timers = timers
        self._faults = faults
        self._changed = changed
        self._expired = expired
        self.by_owner: dict[str, Hold] = {}
        self.on_node: dict[str, dict[str, Hold]] = {}
        self._claimable: dict[str, dict[str, Hold]] = {}
        # Under None, those that lend by a rule of their own.
        self._by_rank: dict[int | None, dict[str, Hold]] = {}
        self._expiries: dict[str, Timer] = {}

    def put(self, hold: Hold) -> None:
        old = self.by_owner.get(hold.owner)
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
        self._swap(old, replace(hold, placements=tuple(placements)), list(unchanged.values()), added)

    def release(self, owner: str) -> None:
        old = self.by_owner.get(owner)
        if old is not None:
            self._swap(old, None, old.placements, ())

    def use_up(self, placements: Sequence[Placement]) -> None:
        used = set(placements)
        for owner in dict.fromkeys(placement.held_for for placement in placements):
            hold = self.by_owner.get(owner)
            if hold is not None:
                if left := tuple(placement for placement in hold.placements if placement not in used):
                    self.put(replace(hold, placements=left))
                else:
                    self.release(owner)

    def write_off(self, hold: Hold, borrowers: Sequence[Placement], leaving: Container[str]) -> None:
        """Stop holding what these have borrowed. It would overbook their nodes, at other holders' cost."""
        nodes = {each.node for each in hold.placements} & {each.node for each in borrowers}
        lost = {node: self._overdraft(node, borrowers, leaving) for node in nodes}
        gone = []
        for placement in hold.placements:
            left, requests = lost.get(placement.node), placement.pod.shape.requests
            if left and any(left[name] > 0 for name, amount in requests.items() if amount):
                left.subtract(requests)
                gone.append(placement)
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
            seats = list(self._claim(hold, unit) if hold.claim else hold.placements)
            if hold.claim:
                placements += seats
            # A pod claims its seat in every hold, or gaining one hold would cost it the room in another.
            for pod in sorted(unit.pods, key=lambda pod: pod.uid in nodes)[: len(seats)]:
                alike = (i for i, seat in enumerate(seats) if seat.pod.shape.requests == pod.shape.requests)
                seat = seats.pop(next(alike, 0))
                nodes.setdefault(pod.uid, seat.node)
                if not hold.claim:
                    placements.append(seat)
        return Entitlement(placements, nodes)

    def meant_for(self, unit: Unit) -> bool:
        return unit.key in self.by_owner or bool(self._claimable and self._claimed_by(unit))

    def lenders(self, unit: Unit) -> list[Hold]:
        return [
            hold
            for rank, holds in self._by_rank.items()
            if rank is None or rank < unit.standing.priority
            for hold in holds.values()
            if hold.owner != unit.key and self.lends(hold, unit)
        ]

    def lends(self, hold: Hold, unit: Unit) -> bool:
        try:
            return hold.lends(unit)
        except Exception as error:
            self._faults.report(hold.purpose, "Hold.lends_to", error)
            return False

    def open_to(self, hold: Hold, unit: Unit) -> bool:
        return hold.owner == unit.key or hold.claim_key in _claim_keys(unit) or self.lends(hold, unit)

    def _overdraft(self, name: str, borrowers: Sequence[Placement], leaving: Container[str]) -> Counter[str]:
        """How far the node stays overbooked without the leaving UIDs, up to what the borrowers ask of it."""
        node = self._room.nodes.get(name)
        staying = (each for each in self._room.placements(name) if each.pod.uid not in leaving)
        over = _requests(staying) - Counter(node.allocatable if node else {})
        return over & _requests(each for each in borrowers if each.node == name)

    def _claim(self, hold: Hold, unit: Unit) -> Sequence[Placement]:
        assert hold.claim is not None
        try:
            return hold.claim(hold, unit)
        except Exception as error:
            raise self._faults.report(hold.purpose, "Hold.claim", error) from error

    def _claimed_by(self, unit: Unit) -> list[Hold]:
        return [hold for key in _claim_keys(unit) for hold in self._claimable.get(key, {}).values()]

    def _swap(
        self, old: Hold | None, new: Hold | None, removed: Sequence[Placement], added: Sequence[Placement]
    ) -> None:
        if old is not None:
            del self.by_owner[old.owner]
            self._timers.cancel(self._expiries.pop(old.owner))
            for index, key in self._index_entries(old):
                del index[key][old.owner]
                if not index[key]:
                    del index[key]
        if new is not None:
            owner = new.owner
            self.by_owner[owner] = new
            self._expiries[owner] = self._timers.at(new.expires, lambda: self._expire(owner))
            for index, key in self._index_entries(new):
                index.setdefault(key, {})[owner] = new
        self._room.exchange(removed, added)
        self._changed(HoldChanged(old, new))

    def _index_entries(self, hold: Hold) -> list[tuple[dict[Any, dict[str, Hold]], object]]:
        entries: list[tuple[dict[Any, dict[str, Hold]], object]]
        entries = [(self.on_node, node) for node in {placement.node for placement in hold.placements}]
        entries.append((self._by_rank, None if hold.lends_to else hold.rank))
        return [*entries, (self._claimable, hold.claim_key)] if hold.claim_key else entries

    def _expire(self, owner: str) -> None:
        self.release(owner)
        self._expired(owner)


def _requests(placements: Iterable[Placement]) -> Counter[str]:
    total: Counter[str] = Counter()
    for placement in placements:
        total.update(placement.pod.shape.requests)
    return total


def _claim_keys(unit: Unit) -> dict[str, None]:
    keys = {pod.shape.owner.uid: None for pod in unit.pods if pod.shape.owner}
    return {unit.group: None, **keys} if unit.group else keys
