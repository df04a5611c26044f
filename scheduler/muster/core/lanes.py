"""Entries in a lane for each tenant. Within a lane the order is fixed; between lanes, plugins decide."""

from collections.abc import Callable

from sortedcontainers import SortedList

from muster.core.entry import Entry, Rank
from muster.framework.units import Unit

Order = Callable[[Unit], tuple[float, ...]]
_Head = tuple[tuple[float, ...], Rank]


class Lanes:
    def __init__(self, order: Order) -> None:
        self._order = order
        self._lanes: dict[str, SortedList[Rank]] = {}
        self._heads: SortedList[_Head] = SortedList()
        self._head_of: dict[str, _Head] = {}
        self._unranked: set[str] = set()

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def add(self, entry: Entry) -> None:
        name = entry.unit.standing.lane
        lane = self._lanes.get(name)
        if lane is None:
            lane = self._lanes[name] = SortedList()
        lane.add(entry.rank)
        self._unranked.add(name)

    def remove(self, entry: Entry) -> None:
        name = entry.unit.standing.lane
        lane = self._lanes[name]
        lane.remove(entry.rank)
        if name in self._head_of:
            self._heads.remove(self._head_of.pop(name))
        if lane:
            self._unranked.add(name)
        else:
            del self._lanes[name]
            self._unranked.discard(name)

    def reorder(self, lane: str | None) -> None:
        if lane is None:
            self._unranked.update(self._lanes)
        elif lane in self._lanes:
            self._unranked.add(lane)

    def first(self) -> Entry:
        if len(self._lanes) == 1:
            return next(iter(self._lanes.values()))[0][-1]
        fresh = set(self._unranked)
        while True:
            for name in self._unranked:
                if name in self._head_of:
                    self._heads.remove(self._head_of[name])
                rank = self._lanes[name][0]
                self._head_of[name] = head = self._order(rank[-1].unit), rank
                self._heads.add(head)
            self._unranked.clear()
            order, rank = self._heads[0]
            name = rank[-1].unit.standing.lane
            # A lane whose share has risen need not say so: that is noticed here, when it matters.
            if name in fresh or self._order(rank[-1].unit) == order:
                return rank[-1]
            fresh.add(name)
            self._unranked.add(name)
