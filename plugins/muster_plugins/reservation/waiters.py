"""The units that lack room on nodes, and which of them is the next to have room held."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from itertools import islice
from weakref import WeakValueDictionary

from sortedcontainers import SortedList

from muster.framework import Cluster, Mask, Unit

# Among so many of a waiter's smallest equals, one is likely to have waited long enough.
_EQUALS_COMPARED = 512
# Behind so many holders, a waiter that is so many times the size of the smallest waits for its turn.
_CROWD, _MUCH_LARGER = 3, 4

# What it will use in all, since when it waits, and its key.
_Size = tuple[float, float, str]


@dataclass(slots=True)
class _Waiter:
    unit: Unit
    size: _Size
    reach: Mask | None = None


class Waiters:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.by_key: dict[str, _Waiter] = {}
        self._equals: dict[Hashable, SortedList[_Size]] = {}
        # There are few distinct pools, however many wait.
        self._masks: WeakValueDictionary[bytes, Mask] = WeakValueDictionary()

    def put(self, unit: Unit) -> None:
        self.remove(unit.key)
        seconds, size = unit.standing.run_seconds, math.inf
        if seconds is not None:
            size = seconds * unit.need * self._cluster.running.share(unit.pods[0].shape.requests)
        waiter = self.by_key[unit.key] = _Waiter(unit, (size, unit.standing.since, unit.key))
        if (key := among(unit)) not in self._equals:
            self._equals[key] = SortedList()
        self._equals[key].add(waiter.size)

    def remove(self, key: str) -> None:
        if waiter := self.by_key.pop(key, None):
            equals = among(waiter.unit)
            self._equals[equals].remove(waiter.size)
            if not self._equals[equals]:
                del self._equals[equals]

    def reach(self, unit: Unit, *, afresh: bool = False) -> Mask:
        """The nodes that it could use. Unless `afresh`, as they were when it was last asked."""
        waiter = self.by_key[unit.key]
        if afresh or waiter.reach is None or len(waiter.reach) != self._cluster.nodes.size:
            mask = self._cluster.disruption.reach(unit)
            waiter.reach = self._masks.setdefault(mask.tobytes(), mask)
        return waiter.reach

    def compete(self, one: Unit, other: Unit) -> bool:
        return bool((self.reach(one) & self.reach(other)).any())

    def crowded_out(self, unit: Unit, holders: Iterable[Unit]) -> bool:
        """Whether holds are better kept for small work, of which much would wait behind this one's."""
        equals, (size, since, _) = among(unit), self.by_key[unit.key].size
        rivals = [self.by_key[e.key].size for e in holders if among(e) == equals and self.compete(unit, e)]
        if len(rivals) < _CROWD or all(since < each[1] for each in rivals):
            return False
        return size > _MUCH_LARGER * min(rivals)[0]

    def smallest_equals(self, unit: Unit, wanted: Callable[[Unit], bool], count: int) -> list[Unit]:
        """Of the starving waiters that it is `among`."""
        cutoff = self._cluster.now() - self._cluster.config.gangs.reserve_after_seconds
        sizes = islice(self._equals[among(unit)], _EQUALS_COMPARED)
        units = (self.by_key[key].unit for _, since, key in sizes if since <= cutoff)
        return list(islice(filter(wanted, units), count))


def among(unit: Unit) -> Hashable:
    """The same for units that differ in line only by their age."""
    standing = unit.standing
    return standing.lane, standing.priority, standing.past_usage
