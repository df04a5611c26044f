"""Keeps pods off cordoned nodes, unless they tolerate the cordon."""

from typing import Any

from muster.framework import (
    Cluster,
    Event,
    Node,
    NodeChanged,
    Plugin,
    Reads,
    Refusals,
    Rejection,
    Shape,
    Taint,
    untolerated,
)

_CORDON = Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
_CORDONED = Rejection("node(s) were unschedulable")


class Cordon(Plugin[bool]):
    position = 110
    reads = Reads.NODE
    observes = (NodeChanged,)

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        self._cordoned = {node.name for node in cluster.nodes if node.unschedulable}

    def observe(self, event: Event) -> None:
        if isinstance(event, NodeChanged):
            if event.old:
                self._cordoned.discard(event.old.name)
            if event.new and event.new.unschedulable:
                self._cordoned.add(event.new.name)

    def demand(self, shape: Shape) -> bool | None:
        return True if untolerated((_CORDON,), shape.spec.tolerations) else None

    def check(self, demand: bool, node: Node) -> Rejection | None:
        return _CORDONED if node.unschedulable else None

    def filter(self, demand: bool) -> Refusals:
        return [(_CORDONED, self.cluster.nodes.mask(*self._cordoned))]
