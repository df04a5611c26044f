"""The one order of waiting units: within a lane by rank, and between lanes by what plugins say."""

from collections.abc import Callable, Collection, Iterator
from heapq import merge
from typing import NamedTuple

from sortedcontainers import SortedList

from muster.core.queue.pool import Entry, Pool, Rank
from muster.core.runtime.faults import Faults
from muster.core.runtime.timers import Clock
from muster.core.state.plugin_set import PluginSet
from muster.framework.units import Share, Tier, Unit
from muster.model.objects import object_key

_NO_SHARE = Share(Tier.NO_QUEUE)


class Order(NamedTuple):
    """What the `share` and `order` hooks say of a unit, joined in the plugins' order. Lowest goes first."""

    key: tuple[float, ...] = ()
    share: Share = _NO_SHARE
    # Where in the key the shares begin.
    offset: int = 0

    def within(self, depth: int) -> tuple[float, ...]:
        """The key among the units of one cohort, this far down the tree. The shares above are common."""
        return self.key[: self.offset] + self.key[self.offset + depth :] if depth else self.key


class Line:
    """Implements `framework.views.Line`. Most units are placed at once, so none is sorted until read."""

    def __init__(self, pool: Pool, plugins: PluginSet, faults: Faults, now: Clock, patience: float) -> None:
        self._pool = pool
        self._plugins = plugins
        self._faults = faults
        self._now = now
        self._patience = patience
        self._unsorted: dict[str, Entry] = {}
        # By lane, then by the LocalQueue's key.
        self._lanes: dict[str, dict[str, SortedList[Rank]]] = {}
        self._namespaces: dict[str, dict[str, Entry]] = {}
        self._sorted: dict[str, tuple[Unit, Rank]] = {}

    def add(self, entry: Entry) -> None:
        self._unsorted[entry.unit.key] = entry

    def remove(self, key: str) -> None:
        if self._unsorted.pop(key, None) or key not in self._sorted:
            return
        unit, rank = self._sorted.pop(key)
        namespace, lane, local = _where(unit)
        del self._namespaces[namespace][key]
        if not self._namespaces[namespace]:
            del self._namespaces[namespace]
        if unit.waits is None:
            queues = self._lanes[lane]
            queues[local].remove(rank)
            if not queues[local]:
                del queues[local]
                if not queues:
                    del self._lanes[lane]

    def units(self, lane: str | None = None) -> list[Unit]:
        lanes = self._folded().values() if lane is None else [self._folded().get(lane, {})]
        return [rank.entry.unit for rank in merge(*(each for queues in lanes for each in queues.values()))]

    def heads(self, lane: str) -> list[Unit]:
        return [rank.entry.unit for rank in sorted(each[0] for each in self._folded().get(lane, {}).values())]

    def counts(self, lane: str) -> dict[str, int]:
        return {local: len(ranks) for local, ranks in self._folded().get(lane, {}).items()}

    def position(self, key: str) -> int | None:
        lanes = self._folded()
        if key not in self._sorted or self._sorted[key][0].waits:
            return None
        unit, rank = self._sorted[key]
        return 1 + sum(ranks.bisect_left(rank) for ranks in lanes[unit.standing.lane].values())

    def in_namespace(self, namespace: str) -> Collection[Unit]:
        self._folded()
        return [entry.unit for entry in self._namespaces.get(namespace, {}).values()]

    def starving(self, wanted: Callable[[Unit], bool], lane: str | None = None) -> Unit | None:
        cutoff = self._now() - self._patience

        def firsts() -> Iterator[Entry]:
            for name in self._pool.by_lane if lane is None else (lane,):
                heads = (each.first for each in self._pool.by_lane.get(name, ()))
                ranks = sorted(entry.rank for entry in heads if entry.unit.standing.since <= cutoff)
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

    def _folded(self) -> dict[str, dict[str, SortedList[Rank]]]:
        while self._unsorted:
            key, entry = self._unsorted.popitem()
            self._sorted[key] = entry.unit, entry.rank
            namespace, lane, local = _where(entry.unit)
            self._namespaces.setdefault(namespace, {})[key] = entry
            if entry.unit.waits is None:
                queues = self._lanes.setdefault(lane, {})
                if local not in queues:
                    queues[local] = SortedList()
                queues[local].add(entry.rank)
        return self._lanes


def _where(unit: Unit) -> tuple[str, str, str]:
    namespace = unit.pods[0].namespace if unit.pods else ""
    return namespace, unit.standing.lane, object_key(namespace, unit.standing.queue)
