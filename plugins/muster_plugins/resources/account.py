"""How much of each resource every node has and uses."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from muster.framework import Cluster, Column, Ledger, NodeChanged, Placement

PODS = "pods"
# What a pod asks for, with one slot of the resource "pods".
Requests = tuple[tuple[str, int], ...]

_SLOT = PODS, 1
_NOTHING: Mapping[str, int] = {}


class Columns(NamedTuple):
    allocatable: Column
    # Never below zero: an overcommitted node simply has none, and sums cannot overflow.
    free: Column


class Account(Ledger):
    """The truth is in Python integers. Columns mirror it for the resources that some node offers."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.nodes = cluster.nodes
        self.columns: dict[str, Columns] = {}
        # Changes with any node's allocatable.
        self.revision = 0
        self._used: dict[int, dict[str, int]] = {}
        for node in self.nodes:
            self.node_changed(NodeChanged(None, node))

    def used(self, row: int) -> Mapping[str, int]:
        return self._used.get(row, _NOTHING)

    def add(self, placement: Placement) -> None:
        self._change(placement, 1)

    def remove(self, placement: Placement) -> None:
        self._change(placement, -1)

    def totals(self) -> object:
        free = {
            node.name: {
                name: int(self.columns[name].free.values[self.nodes.row(node.name)])
                for name in node.allocatable
            }
            for node in self.nodes
        }
        return free, {row: {name: n for name, n in used.items() if n} for row, used in self._used.items()}

    def node_changed(self, event: NodeChanged) -> None:
        node = event.new or event.old
        old, new = (version.allocatable if version else _NOTHING for version in (event.old, event.new))
        if node is None or old == new:
            return
        self.revision += 1
        row = self.nodes.row(node.name)
        used = self.used(row)
        for resource in {**old, **new}:
            if resource not in self.columns:
                self.columns[resource] = Columns(self.nodes.column(np.int64), self.nodes.column(np.int64))
            allocatable, free = self.columns[resource]
            allocatable.values[row] = amount = new.get(resource, 0)
            free.values[row] = max(amount - used.get(resource, 0), 0)

    def _change(self, placement: Placement, sign: int) -> None:
        row = placement.row
        used = self._used.get(row)
        if used is None:
            used = self._used[row] = {}
        node = self.nodes.at(row)
        allocatable = node.allocatable if node else _NOTHING
        columns = self.columns
        for resource, amount in (*placement.pod.shape.requests.items(), _SLOT):
            total = used[resource] = used.get(resource, 0) + sign * amount
            if resource in columns:
                free = allocatable.get(resource, 0) - total
                columns[resource].free.values[row] = free if free > 0 else 0
        if not used[PODS]:
            del self._used[row]
