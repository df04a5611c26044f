"""Keeps two pods that want the same host port off one node."""

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from muster.framework import (
    Cluster,
    Counts,
    Event,
    Ledger,
    Node,
    NodeChanged,
    Placement,
    PlacementChanged,
    Plugin,
    Reads,
    Refusals,
    Rejection,
    Shape,
)

_EVERY_ADDRESS = "0.0.0.0"
_TAKEN = Rejection("node(s) didn't have free ports for the requested pod ports", preemption_helps=True)


class HostPort(NamedTuple):
    protocol: str
    number: int
    address: str


Ports = frozenset[HostPort]


def _ports(shape: Shape) -> Ports:
    spec = shape.spec
    sidecars = (container for container in spec.init_containers if container.restart_policy == "Always")
    return frozenset(
        HostPort(port.protocol or "TCP", number, port.host_ip or _EVERY_ADDRESS)
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        # The API server fills in the host port of a pod on the host's network, but not of a template.
        if (number := port.host_port or (port.container_port if spec.host_network else 0)) > 0
    )


def _overlap(address: str, other: str) -> bool:
    return address == other or _EVERY_ADDRESS in (address, other)


class PortsInUse(Ledger):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        # By protocol and number, then address, then row: how many pods use it.
        self._users: dict[tuple[str, int], dict[str, dict[int, int]]] = {}

    def counts(self, shape: Shape) -> bool:
        return bool(_ports(shape))

    def add(self, placement: Placement) -> None:
        for protocol, number, address in _ports(placement.pod.shape):
            rows = self._users.setdefault((protocol, number), {}).setdefault(address, {})
            rows[placement.row] = rows.get(placement.row, 0) + 1

    def remove(self, placement: Placement) -> None:
        for protocol, number, address in _ports(placement.pod.shape):
            addresses = self._users[protocol, number]
            rows = addresses[address]
            rows[placement.row] -= 1
            if not rows[placement.row]:
                del rows[placement.row]
            if not rows:
                del addresses[address]
            if not addresses:
                del self._users[protocol, number]

    def totals(self) -> object:
        return {
            (*port, address): dict(rows)
            for port, addresses in self._users.items()
            for address, rows in addresses.items()
        }

    def clashing(self, ports: Ports) -> Iterator[Collection[int]]:
        """Sets of rows on which one of these ports is taken."""
        for protocol, number, wanted in ports:
            for address, rows in self._users.get((protocol, number), {}).items():
                if _overlap(address, wanted):
                    yield rows


class HostPorts(Plugin[Ports]):
    position = 150
    reads = Reads.NODE_AND_ITS_PODS

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        self._in_use = self.ledger = PortsInUse(cluster)

    def demand(self, shape: Shape) -> Ports | None:
        return _ports(shape) or None

    def check(self, demand: Ports, node: Node) -> Rejection | None:
        row = self.cluster.nodes.row(node.name)
        return _TAKEN if any(row in rows for rows in self._in_use.clashing(demand)) else None

    def filter(self, demand: Ports) -> Refusals:
        taken = self.cluster.nodes.mask()
        for rows in self._in_use.clashing(demand):
            taken[list(rows)] = True
        return [(_TAKEN, taken)]

    def copies(self, demand: Ports) -> Counts:
        return np.ones(self.cluster.nodes.size, np.int64)

    def hints(self, demands: Collection[Ports], event: Event) -> Iterable[Ports]:
        node = None
        if isinstance(event, NodeChanged) and event.old is None:
            node = event.new
        elif isinstance(event, PlacementChanged) and event.old and (freed := _ports(event.old.pod.shape)):
            if event.new:
                freed -= _ports(event.new.pod.shape)
            node = self.cluster.nodes.get(event.old.node)
            demands = [demand for demand in demands if _clash(demand, freed)]
        # A new node may be gone again by the time that a unit which was in flight asks about it.
        if node is None or self.cluster.nodes.get(node.name) is None:
            return ()
        return [demand for demand in demands if self.check(demand, node) is None]


def _clash(ports: Ports, others: Ports) -> bool:
    return any(
        (port.protocol, port.number) == (other.protocol, other.number)
        and _overlap(port.address, other.address)
        for port in ports
        for other in others
    )
