"""Packs shares of devices so that what is left suits the work that this cluster sees.

The plugin `shared-devices` chooses the node, also for pods that only take CPU and memory from beside the
devices. It is apart from `devices` so that such pods pass through none of that plugin's other hooks.
"""

from collections import Counter, deque
from collections.abc import Container, Iterator
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from muster.framework import (
    Cluster,
    Event,
    Ledger,
    Mask,
    NodeChanged,
    Placement,
    Plugin,
    PodChanged,
    Rejection,
    Scores,
    Shape,
    object_key,
)
from muster_plugins.devices.allocator import Order
from muster_plugins.devices.api import CLAIM, SLICE, TEMPLATE
from muster_plugins.devices.claims import Claims, Demand
from muster_plugins.devices.gaps import Ask, Gaps, Want
from muster_plugins.devices.in_use import Offer
from muster_plugins.devices.needs import Alternative
from muster_plugins.devices.outlook import Outlook
from muster_plugins.devices.supply import Supply

# The mix is that of the latest pods that asked for devices, whether they were placed or not.
WINDOW = 4096
# It is worked out again when a quarter of it is new, or this many pods are.
_MOST_UNLEARNT = 512
_COMMONEST_ASKS = 256
_COMMONEST_WISHES = 64
# A node that loses this many thousandths of a device more than the best gets half of its points.
_HALF_POINTS = 10


class Wanted(NamedTuple):
    cpu: int
    memory: int
    devices: Demand | None


class Room(Ledger):
    """Free CPU and memory. It only notes which rows changed, so it costs next to nothing until it is read."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.cpu, self.memory = cluster.nodes.column(np.float64), cluster.nodes.column(np.float64)
        self._skipped: set[int] = set()
        self.changed = set(np.flatnonzero(cluster.nodes.present).tolist())
        # Set for good once any device can be shared. Until then pods pay nothing for the plugin.
        self.needed = False

    def counts(self, shape: Shape) -> bool:
        return self.needed

    def add(self, placement: Placement) -> None:
        self.changed.add(placement.row)

    def remove(self, placement: Placement) -> None:
        self.changed.add(placement.row)

    def recount(self, wanted: Container[str]) -> set[int]:
        """Returns the rows that had changed. Only those of the wanted nodes are brought up to date."""
        rows, self.changed = self.changed, set()
        for row in rows:
            node = self.cluster.nodes.at(row)
            if node and node.name in wanted:
                self.cpu.values[row], self.memory.values[row] = self._free(row)
                self._skipped.discard(row)
            else:
                self._skipped.add(row)
        return rows

    def totals(self) -> object:
        stale = self.changed | self._skipped
        return {
            row: self._free(row) if row in stale else (self.cpu.values[row], self.memory.values[row])
            for row in np.flatnonzero(self.cluster.nodes.present).tolist()
        }

    def _free(self, row: int) -> tuple[float, float]:
        node = self.cluster.nodes.at(row)
        if node is None:
            return 0, 0
        cpu, memory = node.allocatable.get("cpu", 0), node.allocatable.get("memory", 0)
        for placement in self.cluster.placements(node.name):
            requests = placement.pod.shape.requests
            cpu -= requests.get("cpu", 0)
            memory -= requests.get("memory", 0)
        return float(cpu), float(memory)


class Packing:
    """It has an opinion only on drivers whose devices some pod of the mix has asked for a part of."""

    def __init__(self, cluster: Cluster, supply: Supply, claims: Claims) -> None:
        self._cluster = cluster
        self.supply = supply
        self._claims = claims
        self.room = Room(cluster)
        # A pod's claims may come after it, so only its UID is kept until the next pod is scored.
        self.arrived: deque[str] = deque(maxlen=WINDOW)
        self._window: deque[Ask] = deque(maxlen=WINDOW)
        self._unlearnt = 0
        self._drivers: dict[str, Gaps] = {}
        self._divided: list[Gaps] = []
        self._time = -1
        self._revisions = -1, -1
        _BY_CLUSTER[id(cluster)] = self

    def wanted(self, shape: Shape) -> Wanted:
        devices = self._claims.demand(shape) if self.concerns(shape) else None
        return Wanted(shape.requests.get("cpu", 0), shape.requests.get("memory", 0), devices)

    def concerns(self, shape: Shape) -> bool:
        return self._claims.account.counts(shape)

    def covers(self, outlook: Outlook) -> bool:
        """Whether these requests are packed here. Partitions are not, since they draw on counters."""
        return (
            bool(self.supply.shareable)
            and any(gaps.serves(wish) for gaps in self._catch_up() for wish in outlook.stocks)
            and not any(stock.partitioned for stock in outlook.stocks.values())
        )

    def order(self, outlook: Outlook) -> Order | None:
        return self._least_loss_first if self.covers(outlook) else None

    def score(self, wanted: Wanted, feasible: Mask) -> Scores | None:
        if not self._catch_up():
            return None
        losses = None
        for wants, nodes in self._claims.variants(wanted.devices) if wanted.devices else [(None, None)]:
            if isinstance(wants, Rejection):
                continue
            outlook = wants.outlook if wants else None
            if outlook and any(stock.partitioned for stock in outlook.stocks.values()):
                return None
            ask = Ask(wanted.cpu, wanted.memory, _wants(outlook.requests) if outlook else ())
            found = self._divided[0].losses(ask)
            for gaps in self._divided[1:]:
                found = found + gaps.losses(ask)
            losses = found if losses is None or nodes is None else np.where(nodes, found, losses)
        if losses is None:
            return None
        best = losses.argmin()
        least = losses[best] if feasible[best] else losses[feasible].min(initial=np.inf)
        scores: Scores = losses + (_HALF_POINTS - least)
        return np.divide(100 * _HALF_POINTS, np.maximum(scores, _HALF_POINTS, out=scores), out=scores)

    def _least_loss_first(self, offers: list[Offer]) -> list[Offer]:
        def cost(offer: Offer) -> tuple[bool, float]:
            return bool(offer.device.spec.binding_conditions), sum(gaps.loss(offer) for gaps in self._divided)

        return sorted(self._claims.account.in_use.tightest(offers), key=cost)

    def _catch_up(self) -> list[Gaps]:
        while self.arrived:
            pod = self._cluster.pods.get(self.arrived.popleft())
            if pod and (ask := self._read(pod.shape)).requests:
                self._window.append(ask)
                self._unlearnt += 1
        if not self._window:
            return []
        stale = self._unlearnt > min(len(self._window) // 4, _MOST_UNLEARNT)
        # The first share must not wait for its turn to be learnt.
        stale = stale or (self._unlearnt > 0 and not self._divided and self._asks_for_a_part())
        if stale or self._divided or self._revisions != (self.supply.revision, self.supply.nodes.revision):
            stale |= self._recount()
        if stale:
            self._learn()
        return self._divided

    def _asks_for_a_part(self) -> bool:
        return any(request[0].wish.capacity for request in self._window[-1].requests)

    def _recount(self) -> bool:
        supply, stale = self.supply, False
        if self._time != supply.time:
            self.room.changed.update(np.flatnonzero(supply.own_changed.values > self._time).tolist())
            self._time = supply.time
        rows = self.room.recount(supply.local)
        if self._revisions != (supply.revision, supply.nodes.revision):
            self._revisions = supply.revision, supply.nodes.revision
            nodes = (supply.nodes.at(row) for row in rows)
            changed = (device for node in nodes if node for device in supply.local.get(node.name, ()))
            for driver in sorted({each.id[0] for each in changed if each.shareable} - self._drivers.keys()):
                self._drivers[driver] = Gaps(driver, supply, self._claims, self.room.cpu, self.room.memory)
                rows, stale = rows | set(np.flatnonzero(supply.nodes.present).tolist()), True
        for gaps in self._drivers.values():
            stale |= gaps.recount(rows)
        return stale

    def _learn(self) -> None:
        self._unlearnt = 0
        asks = Counter(self._window).most_common(_COMMONEST_ASKS)
        wishes = set(
            list(dict.fromkeys(r[0].wish for ask, _ in asks for r in ask.requests))[:_COMMONEST_WISHES]
        )
        asks = [(ask, pods) for ask, pods in asks if all(r[0].wish in wishes for r in ask.requests)]
        for gaps in self._drivers.values():
            gaps.learn(asks)
        self._divided = [gaps for gaps in self._drivers.values() if gaps.mix]

    def _read(self, shape: Shape) -> Ask:
        cpu, memory, demand = self.wanted(shape)
        found = (self._claims.needs(spec) for spec in self._specs(demand)) if demand else ()
        return Ask(
            cpu, memory, _wants([r for needs in found if not isinstance(needs, str) for r in needs.requests])
        )

    def _specs(self, demand: Demand) -> Iterator[dict[str, Any]]:
        """What the pod asked for, even if it has long been given it."""
        claims, templates = self._cluster.objects(CLAIM), self._cluster.objects(TEMPLATE)
        for entry in demand.entries:
            if claim := claims.get(object_key(demand.namespace, entry.claim)):
                yield claim.spec
            elif template := templates.get(object_key(demand.namespace, entry.template)):
                yield template.spec.spec
        if demand.extended:
            yield self._claims.extended.claim(demand.extended, {ask.resource for ask in demand.extended}).spec


def _wants(requests: list[tuple[Alternative, ...]]) -> tuple[tuple[Want, ...], ...]:
    return tuple(
        tuple(Want(option.wish, option.number) for option in request)
        for request in requests
        if not request[0].admin
    )


# Plugins cannot look each other up. `devices` is built first, and its `Packing` lives as long as it does.
_BY_CLUSTER: WeakValueDictionary[int, Packing] = WeakValueDictionary()


class SharedDevices(Plugin[Wanted]):
    position = 355
    # Enough to outweigh the fit of CPU and memory, and too little for what a pod itself prefers.
    weight = 0.4
    watches = (SLICE,)
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        self._packing = (
            _BY_CLUSTER.get(id(cluster)) if cluster.config.plugins.weights.get(name) != 0 else None
        )
        if self._packing:
            self.ledger = self._packing.room
            self.observes = PodChanged, NodeChanged, SLICE

    def demand(self, shape: Shape) -> Wanted | None:
        packing = self._packing
        return packing.wanted(shape) if packing and packing.room.needed else None

    def score(self, demand: Wanted, nodes: Mask) -> Scores | None:
        packing = self._packing
        return packing.score(demand, nodes) if packing and packing.supply.shareable else None

    def observe(self, event: Event) -> None:
        packing = self._packing
        assert packing is not None
        if type(event) is PodChanged:
            if event.old is None and event.new and packing.concerns(event.new.shape):
                packing.arrived.append(event.new.uid)
        elif type(event) is NodeChanged and (node := event.new or event.old):
            packing.room.changed.add(self.cluster.nodes.row(node.name))
        elif packing.supply.shareable and not packing.room.needed:
            packing.room.needed = True
            self.cluster.refresh_demands()
