"""The resource score: best fit, with accelerators counting most.

A node's cost is what the pod would leave unused on it, as shares of the node. To that are added the
accelerators that would be stranded behind used-up CPU or memory, and a charge for taking a node with
accelerators when the pod needs none.
"""

import re
from typing import Literal

import numpy as np

from muster.framework import Node, Scores, Settings
from muster_plugins.resources.account import Account, Requests

_KNOWN_ACCELERATORS = re.compile(r"[^/]+/(.*gpu|tpu|npu|neuron(core|device)?|gaudi|mig-.+|i915|xe)")
_UNUSED_ACCELERATORS = 3
_STRANDED_ACCELERATORS = 5
# Dearer than any node without accelerators, where the shares of CPU and memory add up to less than 2.
_NEEDLESS_ACCELERATORS = 2
# Accelerators count as stranded once their free share is this many times that of CPU or memory.
_STRANDING_RATIO = 2
_POINTS = 100 / (1 + _UNUSED_ACCELERATORS + _STRANDED_ACCELERATORS + _NEEDLESS_ACCELERATORS)


class PackingArgs(Settings, frozen=True):
    strategy: Literal["Pack", "Spread"] = "Pack"
    # Extended resources to treat as accelerators, beside those with well-known names.
    accelerators: tuple[str, ...] = ()


class Packing:
    """`rate` and `score` are one formula, for one node and for all. They agree wherever the pod fits."""

    def __init__(self, account: Account, args: PackingArgs) -> None:
        self._account = account
        self._args = args
        self._spread = args.strategy == "Spread"
        self._revision = -1
        self._accelerators: tuple[str, ...] = ()
        # For each resource, one over each node's allocatable. Accelerators share one entry.
        self._per_unit: dict[str, Scores] = {}

    def accelerators(self) -> tuple[str, ...]:
        if self._revision != self._account.revision:
            self._refresh()
        return self._accelerators

    def rate(self, demand: Requests, node: Node, row: int) -> float:
        if self._revision != self._account.revision:
            self._refresh()
        used, asked, allocatable = self._account.used(row), dict(demand), node.allocatable
        cpu = memory = 0.0
        if capacity := allocatable.get("cpu"):
            cpu = (capacity - used.get("cpu", 0) - asked.get("cpu", 0)) * (1 / capacity)
        if capacity := allocatable.get("memory"):
            memory = (capacity - used.get("memory", 0) - asked.get("memory", 0)) * (1 / capacity)
        if cpu < 0 or memory < 0:
            # With a node that is too full ranked low, the best of all nodes is usually a feasible one.
            if (cpu < 0 and "cpu" in asked) or (memory < 0 and "memory" in asked):
                return 0
            cpu, memory = max(cpu, 0), max(memory, 0)
        if self._spread:
            return 50 * (cpu + memory)
        cost = cpu + memory
        capacity = left = wanted = 0
        for name in self._accelerators:
            offered, amount = allocatable.get(name, 0), asked.get(name, 0)
            capacity += offered
            left += max(offered - used.get(name, 0) - amount, 0)
            wanted += amount
        if left:
            share = left * (1 / capacity)
            cost += _UNUSED_ACCELERATORS * share
            cost += _STRANDED_ACCELERATORS * max(share - _STRANDING_RATIO * min(cpu, memory), 0)
        if capacity and not wanted:
            cost += _NEEDLESS_ACCELERATORS
        return 100 - _POINTS * cost

    def score(self, demand: Requests) -> Scores:
        """It runs for each pod of a new size, so it works in place."""
        size = self._account.nodes.size
        if self._revision != self._account.revision or len(self._per_unit[""]) != size:
            self._refresh()
        asked = dict(demand)
        cpu, memory = self._left("cpu", asked), self._left("memory", asked)
        # As in `rate`. Spare rows would otherwise look like perfect fits.
        too_full = np.minimum(cpu, memory) < 0
        cpu *= self._per_unit["cpu"]
        memory *= self._per_unit["memory"]
        scores: Scores = cpu + memory
        if self._spread:
            scores *= 50
        else:
            if self._accelerators:
                left = sum(np.maximum(self._left(name, asked), 0) for name in self._accelerators)
                share = left * self._per_unit[""]
                stranded = np.maximum(share - _STRANDING_RATIO * np.minimum(cpu, memory), 0)
                scores += _UNUSED_ACCELERATORS * share
                scores += _STRANDED_ACCELERATORS * stranded
                if asked.keys().isdisjoint(self._accelerators):
                    scores += _NEEDLESS_ACCELERATORS * self._accelerated
            scores *= -_POINTS
            scores += 100
        scores[too_full] = 0
        return scores

    def _left(self, resource: str, asked: dict[str, int]) -> Scores:
        """Below 0 only where the pod asks for more than is free."""
        columns = self._account.columns.get(resource)
        if columns is None:
            return np.zeros(self._account.nodes.size)
        free = columns.free.values
        left: Scores = free - asked[resource] if resource in asked else np.maximum(free, 0)
        return left.astype(np.float64)

    def _refresh(self) -> None:
        columns = self._account.columns
        self._revision = self._account.revision
        self._accelerators = tuple(
            name for name in columns if name in self._args.accelerators or _KNOWN_ACCELERATORS.fullmatch(name)
        )
        for key, names in (("cpu", ["cpu"]), ("memory", ["memory"]), ("", self._accelerators)):
            capacity = np.zeros(self._account.nodes.size)
            for name in names:
                if name in columns:
                    capacity += columns[name].allocatable.values
            self._per_unit[key] = 1 / np.maximum(capacity, 1)
        self._accelerated = capacity > 0
