"""Entries in a lane for each tenant, and whose turn it is.

Lanes meet as in a tournament: each cohort sends the best of its children up to its parent.
"""

from collections.abc import Callable, Hashable
from itertools import islice
from typing import NamedTuple

from sortedcontainers import SortedList

from muster.core.queue.entry import Entry, Rank, place_of
from muster.core.queue.line import Order
from muster.framework.units import Tier, Unit

_TOP = ""
_SIZES_COMPARED = 16

# An order's key within some cohort, the rank of a lane's head, and the lane.
_Contestant = tuple[tuple[float, ...], Rank, str]


class Turn(NamedTuple):
    entry: Entry
    order: Order
    # The lane has its turn for a smaller unit, which this one must be given the chance to fail before.
    for_another: bool = False


class _Lane:
    __slots__ = ("ranks", "sizes")

    def __init__(self) -> None:
        # By `Entry.past_usage`.
        self.ranks: dict[Hashable, SortedList[Rank]] = {}
        self.sizes: dict[Hashable, dict[Entry, None]] = {}

    @property
    def head(self) -> Entry:
        if len(self.ranks) == 1:
            return next(iter(self.ranks.values()))[0].entry
        return min((ranks[0] for ranks in self.ranks.values()), key=place_of).entry


class Lanes:
    def __init__(self, order: Callable[[Unit], Order]) -> None:
        self._order = order
        self._lanes: dict[str, _Lane] = {}
        self._unranked: set[str] = set()
        self._turns: dict[str, tuple[Turn, _Contestant]] = {}
        # By cohort: its children's contestants, and the one that it has sent up.
        self._rounds: dict[str, SortedList[_Contestant]] = {}
        self._sent_up: dict[str, _Contestant] = {}

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def add(self, entry: Entry) -> None:
        name = entry.unit.standing.lane
        lane = self._lanes.get(name)
        if lane is None:
            lane = self._lanes[name] = _Lane()
        if entry.past_usage not in lane.ranks:
            lane.ranks[entry.past_usage] = SortedList()
        lane.ranks[entry.past_usage].add(entry.rank)
        if name:
            entry.size = entry.unit.need, tuple(entry.unit.pods[0].shape.requests.items())
            lane.sizes.setdefault(entry.size, {})[entry] = None
        self._unranked.add(name)

    def remove(self, entry: Entry) -> None:
        name = entry.unit.standing.lane
        lane = self._lanes[name]
        ranks = lane.ranks[entry.past_usage]
        ranks.remove(entry.rank)
        if not ranks:
            del lane.ranks[entry.past_usage]
        if name:
            del lane.sizes[entry.size][entry]
            if not lane.sizes[entry.size]:
                del lane.sizes[entry.size]
        if name in self._turns:
            self._withdraw(name)
        if lane.ranks:
            self._unranked.add(name)
        else:
            del self._lanes[name]
            self._unranked.discard(name)

    def reorder(self, name: str | None) -> None:
        if name is None:
            self._unranked.update(self._lanes)
        elif name in self._lanes:
            self._unranked.add(name)
        elif name in self._sent_up:
            self._unranked.add(self._sent_up[name][-1])

    def head(self, name: str) -> Entry | None:
        return self._lanes[name].head if name in self._lanes else None

    def only(self) -> Entry | None:
        """The head, if there is no other lane to compare it with."""
        return next(iter(self._lanes.values())).head if len(self._lanes) == 1 else None

    def first(self) -> Turn:
        fresh: set[str] = set()
        while True:
            while self._unranked:
                name = self._unranked.pop()
                if name not in fresh:
                    fresh.add(name)
                    self._enter(name)
            # A lane whose share has risen need not say so: that is noticed here, when it matters.
            name = self._rounds[_TOP][0][-1]
            if name in fresh:
                return self._turns[name][0]
            self._unranked.add(name)

    def _turn(self, lane: _Lane) -> Turn:
        """A head that cannot start must not cost the lane its turn, or others take what is due to it."""
        head = lane.head
        own = self._order(head.unit)
        if len(lane.sizes) < 2 or own.share.tier is Tier.NOMINAL:
            return Turn(head, own)
        others = (next(iter(entries)) for size, entries in lane.sizes.items() if size != head.size)
        turns = (Turn(entry, self._order(entry.unit)) for entry in islice(others, _SIZES_COMPARED))
        best = min(turns, key=lambda turn: (turn.order.key, turn.entry.rank))
        if not head.fits:
            return Turn(head, best.order, True) if best.order.key < own.key else Turn(head, own)
        # While the head waits to borrow, others would take what an equal behind it then has to reclaim.
        equal = best.entry.rank.minus_priority == head.rank.minus_priority
        return best if equal and best.order.share.tier is Tier.NOMINAL else Turn(head, own)

    def _enter(self, name: str) -> None:
        turn = self._turn(self._lanes[name])
        cohorts = turn.order.share.cohorts
        if known := self._turns.get(name):
            if not cohorts and known[0] == turn and known[1][1] is turn.entry.rank:
                return
            self._withdraw(name)
        contestant = turn.order.within(len(cohorts)), turn.entry.rank, name
        self._turns[name] = turn, contestant
        self._round(cohorts).add(contestant)
        self._send_up(cohorts)

    def _withdraw(self, name: str) -> None:
        turn, contestant = self._turns.pop(name)
        self._round(turn.order.share.cohorts).remove(contestant)
        self._send_up(turn.order.share.cohorts)

    def _round(self, cohorts: tuple[str, ...]) -> SortedList[_Contestant]:
        name = cohorts[-1] if cohorts else _TOP
        if name not in self._rounds:
            self._rounds[name] = SortedList()
        return self._rounds[name]

    def _send_up(self, cohorts: tuple[str, ...]) -> None:
        while cohorts:
            cohort, cohorts = cohorts[-1], cohorts[:-1]
            if former := self._sent_up.pop(cohort, None):
                self._round(cohorts).remove(former)
            if not self._rounds[cohort]:
                del self._rounds[cohort]
                continue
            _, rank, name = self._rounds[cohort][0]
            self._sent_up[cohort] = self._turns[name][0].order.within(len(cohorts)), rank, name
            self._round(cohorts).add(self._sent_up[cohort])
            if former is None or former[-1] != name:
                # The cohort's share may have changed since this lane was ranked.
                self._unranked.add(name)
