"""The one order of waiting units: in a lane by past usage and rank, and between lanes as plugins say."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from heapq import merge
from typing import NamedTuple

from sortedcontainers import SortedList

from muster.core.queue.entry import Entry, Rank, place_of
from muster.core.queue.pool import Pool
from muster.core.runtime.faults import Faults
from muster.core.runtime.timers import Clock
from muster.core.state.plugin_set import PluginSet
from muster.framework.units import Share, Tier, Unit
from muster.model.objects import object_key

_NO_SHARE = Share(Tier.NO_QUEUE)

# A LocalQueue's key, and `Entry.past_usage`.
_Part = tuple[str, Hashable]


class Order(NamedTuple):
    """What the `share` and `order` hooks say of a unit, joined in the plugins' order. Lowest goes first."""

    key: tuple[float, ...] = ()
    share: Share = _NO_SHARE
    # Where in the key the shares begin.
    offset: int = 0

    def within(self, depth: int) -> tuple[float, ...]:
        """The key among the units of one cohort, this far down the tree. The shares above are common."""
        return self.key[: self.offset] + self.key[self.offset + depth :] if depth else self.key


class _Positions:
    """In a lane that goes by past usage. They hold until the lane or its order changes."""

    def __init__(self, parts: Iterable[SortedList[Rank]]) -> None:
        self._parts = [(place_of(ranks[0]), place_of(ranks[-1]), ranks) for ranks in parts]
        self._known: dict[int, int] = {}

    def of(self, rank: Rank) -> int:
        if rank.serial not in self._known:
            place = place_of(rank)
            self._known[rank.serial] = 1 + sum(
                len(ranks) if last < place else bisect_left(ranks, place, key=place_of)
                for first, last, ranks in self._parts
                if first < place
            )
        return self._known[rank.serial]


class Line:
    """Implements `framework.views.Line`. Most units are placed at once, so none is sorted until read."""

    def __init__(self, pool: Pool, plugins: PluginSet, faults: Faults, now: Clock, patience: float) -> None:
        self._pool = pool
        self._plugins = plugins
        self._faults = faults
        self._now = now
        self._patience = patience
        self._unsorted: dict[str, Entry] = {}
        self._lanes: dict[str, dict[_Part, SortedList[Rank]]] = {}
        self._namespaces: dict[str, dict[str, Entry]] = {}
        self._positions: dict[str, _Positions] = {}
        self._sorted: dict[str, tuple[Unit, Rank]] = {}

    def add(self, entry: Entry) -> None:
        self._unsorted[entry.unit.key] = entry

    def remove(self, key: str) -> None:
        if self._unsorted.pop(key, None) or key not in self._sorted:
            return
        unit, rank = self._sorted.pop(key)
        namespace, lane, part = _where(unit)
        self._positions.pop(lane, None)
        del self._namespaces[namespace][key]
        if not self._namespaces[namespace]:
            del self._namespaces[namespace]
        if unit.waits is None:
            queues = self._lanes[lane]
            queues[part].remove(rank)
            if not queues[part]:
                del queues[part]
                if not queues:
                    del self._lanes[lane]

    def units(self, lane: str | None = None) -> list[Unit]:
        lanes = self._folded() if lane is None else (lane,)
        return [rank.entry.unit for rank in merge(*map(self._in_order, lanes))]

    def first(self, lane: str, wanted: Callable[[Unit], bool]) -> Unit | None:
        return next(filter(wanted, (rank.entry.unit for rank in self._in_order(lane))), None)

    def heads(self, lane: str) -> list[Unit]:
        firsts = (each[0] for each in self._folded().get(lane, {}).values())
        return [rank.entry.unit for rank in sorted(firsts, key=place_of)]

    def counts(self, lane: str) -> dict[str, int]:
        counts = Counter[str]()
        for (local, _), ranks in self._folded().get(lane, {}).items():
            counts[local] += len(ranks)
        return dict(counts)

    def position(self, key: str) -> int | None:
        lanes = self._folded()
        if key not in self._sorted or self._sorted[key][0].waits:
            return None
        unit, rank = self._sorted[key]
        lane, parts = unit.standing.lane, lanes[unit.standing.lane].values()
        if unit.standing.past_usage is None:
            return 1 + sum(ranks.bisect_left(rank) for ranks in parts)
        if lane not in self._positions:
            self._positions[lane] = _Positions(parts)
        return self._positions[lane].of(rank)

    def reorder(self, lane: str | None) -> None:
        if lane is None:
            self._positions.clear()
        else:
            self._positions.pop(lane, None)

    def in_namespace(self, namespace: str) -> Collection[Unit]:
        self._folded()
        return [entry.unit for entry in self._namespaces.get(namespace, {}).values()]

    def starving(self, wanted: Callable[[Unit], bool], lane: str | None = None) -> Unit | None:
        cutoff, holders = self._now() - self._patience, self._pool.holders

        def firsts() -> Iterator[Entry]:
            for name in self._pool.by_lane if lane is None else (lane,):
                heads = (head for each in self._pool.by_lane.get(name, ()) for head in each.firsts(holders))
                ranks = sorted(
                    (each.rank for each in heads if each.unit.standing.since <= cutoff), key=place_of
                )
                if first := next((rank.entry for rank in ranks if wanted(rank.entry.unit)), None):
                    yield first

        best = min(firsts(), key=lambda entry: (self.order(entry.unit).key, entry.rank), default=None)
        return best.unit if best else None

    def tier(self, unit: Unit) -> Tier:
        return self.order(unit).share.tier

    def order(self, unit: Unit) -> Order:
        key: tuple[float, ...] = ()
        share, offset = _NO_SHARE, 0
        for slot in self._plugins.ordering:
            try:
                if "share" in slot.hooks and (given := slot.plugin.share(unit)):
                    share, offset = given, len(key) + 1
                    key += (given.tier, *given.shares)
                if "order" in slot.hooks:
                    key += tuple(map(float, slot.plugin.order(unit)))
            except Exception as error:
                self._faults.report(slot.name, "order", error)
        return Order(key, share, offset)

    def _in_order(self, lane: str) -> Iterator[Rank]:
        parts = self._folded().get(lane, {})
        return iter(merge(*parts.values(), key=place_of if any(usage for _, usage in parts) else None))

    def _folded(self) -> dict[str, dict[_Part, SortedList[Rank]]]:
        while self._unsorted:
            key, entry = self._unsorted.popitem()
            self._sorted[key] = entry.unit, entry.rank
            namespace, lane, part = _where(entry.unit)
            self._positions.pop(lane, None)
            self._namespaces.setdefault(namespace, {})[key] = entry
            if entry.unit.waits is None:
                queues = self._lanes.setdefault(lane, {})
                if part not in queues:
                    queues[part] = SortedList()
                queues[part].add(entry.rank)
        return self._lanes


def _where(unit: Unit) -> tuple[str, str, _Part]:
    namespace = unit.pods[0].namespace if unit.pods else ""
    part = object_key(namespace, unit.standing.queue), None if unit.admission else unit.standing.past_usage
    return namespace, unit.standing.lane, part
