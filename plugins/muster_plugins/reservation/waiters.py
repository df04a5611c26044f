"""The units that lack room on nodes, and which of them is the next to have room held."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import islice
from weakref import WeakValueDictionary

from sortedcontainers import SortedList

from muster.framework import Cluster, Mask, Unit

# Among so many of a waiter's smallest equals, one is likely to have waited long enough.
_EQUALS_COMPARED = 512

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
        if (key := _among(unit)) not in self._equals:
            self._equals[key] = SortedList()
        self._equals[key].add(waiter.size)

    def remove(self, key: str) -> None:
        if waiter := self.by_key.pop(key, None):
            among = _among(waiter.unit)
            self._equals[among].remove(waiter.size)
            if not self._equals[among]:
                del self._equals[among]

    def reach(self, unit: Unit, *, afresh: bool = False) -> Mask:
        """The nodes that it could use. Unless `afresh`, as they were when it was last asked."""
        waiter = self.by_key[unit.key]
        if afresh or waiter.reach is None or len(waiter.reach) != self._cluster.nodes.size:
            mask = self._cluster.disruption.reach(unit)
            waiter.reach = self._masks.setdefault(mask.tobytes(), mask)
        return waiter.reach

    def compete(self, one: Unit, other: Unit) -> bool:
        return bool((self.reach(one) & self.reach(other)).any())

    def smallest_equal(self, first: Unit, wanted: Callable[[Unit], bool], holds: int) -> Unit:
        """The first itself if there are holds for all, or else the starving equal that is in the way least.

        Equals differ in line only by their age.
        """
        cutoff = self._cluster.now() - self._cluster.config.gangs.reserve_after_seconds
        sizes = islice(self._equals[_among(first)], _EQUALS_COMPARED)
        units = (self.by_key[key].unit for _, since, key in sizes if since <= cutoff)
        smallest = list(islice(filter(wanted, units), holds + 1))
        return smallest[0] if len(smallest) > holds else first


def _among(unit: Unit) -> Hashable:
    standing = unit.standing
    return standing.lane, standing.priority, standing.past_usage
