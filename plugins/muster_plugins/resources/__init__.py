"""Keeps a pod off nodes that lack room for it, and prefers the node that it fits best."""

from collections.abc import Collection, Iterable
from functools import lru_cache

import numpy as np

from muster.framework import (
    Cluster,
    Counts,
    Demands,
    Event,
    Mask,
    Node,
    NodeChanged,
    PlacementChanged,
    Plugin,
    Reads,
    Refusals,
    Rejection,
    Scores,
    Shape,
)
from muster_plugins.resources.account import PODS, Account, Requests
from muster_plugins.resources.packing import Packing, PackingArgs


class Resources(Plugin[Requests]):
    Args = PackingArgs
    position = 200
    reads = Reads.NODE_AND_ITS_PODS
    observes = (NodeChanged,)

    def __init__(self, name: str, cluster: Cluster, args: PackingArgs) -> None:
        super().__init__(name, cluster, args)
        self.account = self.ledger = Account(cluster)
        self._packing = Packing(self.account, args)
        self._row = cluster.nodes.row

    @property
    def accelerators(self) -> tuple[str, ...]:
        return self._packing.accelerators()

    def demand(self, shape: Shape) -> Requests:
        return tuple({**shape.requests, PODS: 1}.items())

    def observe(self, event: Event) -> None:
        if isinstance(event, NodeChanged):
            self.account.node_changed(event)

    def check(self, demand: Requests, node: Node) -> Rejection | None:
        used, allocatable = self.account.used(self._row(node.name)), node.allocatable
        rejection = None
        for resource, amount in demand:
            capacity = allocatable.get(resource, 0)
            if amount > capacity:
                return _short_of(resource, False)
            if rejection is None and amount > capacity - used.get(resource, 0):
                rejection = _short_of(resource, True)
        return rejection

    def filter(self, demand: Requests) -> Refusals:
        refusals = []
        for resource, amount in demand:
            columns = self.account.columns.get(resource)
            if columns is None:
                refusals.append((_short_of(resource, False), self.cluster.nodes.present))
                continue
            too_small = columns.allocatable.values < amount
            refusals.append((_short_of(resource, False), too_small))
            refusals.append((_short_of(resource, True), (columns.free.values < amount) ^ too_small))
        return refusals

    def copies(self, demand: Requests) -> Counts:
        columns = self.account.columns
        if any(resource not in columns for resource, _ in demand):
            return np.zeros(self.cluster.nodes.size, np.int64)
        counts: Counts = np.minimum.reduce([columns[name].free.values // amount for name, amount in demand])
        return counts

    def rate(self, demand: Requests, node: Node) -> float:
        return self._packing.rate(demand, node, self._row(node.name))

    def score(self, demand: Requests, nodes: Mask) -> Scores:
        return self._packing.score(demand)

    def hints(self, demands: Demands[Requests], event: Event) -> Iterable[Requests]:
        if type(event) is PlacementChanged and event.old:
            node = self.cluster.nodes.get(event.old.node)
        elif type(event) is NodeChanged and event.new:
            node = self.cluster.nodes.get(event.new.name)
        else:
            return ()
        if node is None or not (gained := _gained(event)):
            return ()
        used, allocatable = self.account.used(self._row(node.name)), node.allocatable
        fitting = demands.fitting(iter, lambda name: allocatable.get(name, 0) - used.get(name, 0))
        return fitting and [demand for demand in fitting if any(name in gained for name, _ in demand)]


def _gained(event: PlacementChanged | NodeChanged) -> Collection[str]:
    """The resources of which the event's node has more room now."""
    if isinstance(event, NodeChanged):
        less, more = (node.allocatable if node else {} for node in (event.old, event.new))
    elif event.old and event.new:
        less, more = event.new.pod.shape.requests, event.old.pod.shape.requests
    else:
        return (PODS,)  # every demand asks for a slot
    return [resource for resource, amount in more.items() if amount > less.get(resource, 0)]


@lru_cache(maxsize=256)
def _short_of(resource: str, preemption_helps: bool) -> Rejection:
    return Rejection("Too many pods" if resource == PODS else f"Insufficient {resource}", preemption_helps)
