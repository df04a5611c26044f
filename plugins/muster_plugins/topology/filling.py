"""The score that sends small work to domains that are in use, so that others stay whole."""

from collections.abc import Collection
from functools import reduce

import numpy as np

from muster.framework import Cluster, Ledger, Placement, Scores, Shape
from muster_plugins.topology.network import Network
from muster_plugins.topology.tree import HOSTNAME, Tree

# Out of a score's 100. Less than `resources` charges a pod for a node with accelerators that it does not use.
_FOR_USED = 10
# Among domains that are in use it only breaks ties, since a node that is in use comes first.
_FOR_FULL = 0.5
# A level counts so many times less than the one below it.
_PER_LEVEL = 64


class _Unused:
    """For one tree, how many nodes of each of its narrowest domains, short of hosts, have no pod."""

    def __init__(self, tree: Tree, used: Collection[int]) -> None:
        self.tree = tree
        self._level = tree.depth - (tree.levels[-1] == HOSTNAME)
        self.codes = tree.codes[self._level]
        ones = np.ones(tree.size, np.int64)
        self._nodes = tree.sums(ones)
        ones[list(used)] = 0
        # One more, which the code -1 of a node outside the tree points at.
        self.counts = np.append(tree.sums(ones)[self._level], 0)

    def costs(self) -> Scores:
        unused, domains = self.counts[:-1], np.arange(len(self.counts) - 1)
        costs, weight = np.zeros(len(self.counts)), 1.0
        for level in range(self._level, 0, -1):
            nodes, parents = self._nodes[level], self.tree.parents[level]
            own = _FOR_USED * (unused == nodes) + _FOR_FULL / nodes.max(initial=1) * unused
            costs[:-1] += weight * own[domains]
            unused, domains, weight = np.bincount(parents, unused), parents[domains], weight / _PER_LEVEL
        by_row: Scores = costs[self.codes]
        return by_row


class Filling(Ledger):
    """Counts the pods on each node, but only while an object describes the network."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._pods: dict[int, int] = {}
        self._counting = False
        self._unused: list[_Unused] = []
        self._scores: Scores | None = None

    def counts(self, shape: Shape) -> bool:
        return bool(shape.requests) and (shape.owner is None or shape.owner.kind not in ("DaemonSet", "Node"))

    def follow(self, network: Network) -> None:
        if self._counting != network.described:
            self._counting, self._pods, self._unused = network.described, {}, []
            for placement in self.cluster.placements():
                if self.counts(placement.pod.shape):
                    self.add(placement)

    def add(self, placement: Placement) -> None:
        if self._counting:
            count = self._pods[placement.row] = self._pods.get(placement.row, 0) + 1
            if count == 1:
                self._change(placement.row, -1)

    def remove(self, placement: Placement) -> None:
        if self._counting:
            self._pods[placement.row] -= 1
            if not self._pods[placement.row]:
                del self._pods[placement.row]
                self._change(placement.row, 1)

    def totals(self) -> object:
        return dict(self._pods)

    def blank(self) -> "Filling":
        blank = Filling(self.cluster)
        blank._counting = self._counting
        return blank

    def scores(self, trees: list[Tree]) -> Scores:
        """A node outside every tree breaks up no domain, and has full marks."""
        if trees != [each.tree for each in self._unused]:
            self._unused, self._scores = [_Unused(tree, self._pods) for tree in trees], None
        if self._scores is None:
            self._scores = 100 - reduce(np.maximum, (each.costs() for each in self._unused))
        return self._scores

    def _change(self, row: int, change: int) -> None:
        self._scores = None
        for each in self._unused:
            if row < len(each.codes):
                each.counts[each.codes[row]] += change
