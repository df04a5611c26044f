"""The score that sends small work to domains that are in use, so that others stay whole."""

import numpy as np

from muster.framework import Cluster, Ledger, Placement, Scores, Shape
from muster_plugins.topology.network import Network
from muster_plugins.topology.tree import HOSTNAME, Tree

# Out of a score's 100. Less than `resources` charges a pod for a node with accelerators that it does not use.
_FOR_USED = 10
# Among domains that are in use it only breaks ties, since a node that is in use comes first.
_FOR_FULL = 0.5


class Filling(Ledger):
    """Counts the pods on each node, but only while an object describes the network."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._pods: dict[int, int] = {}
        self._counting = False
        # For these trees, until a node comes into use or falls out of it.
        self._scores: tuple[list[Tree], Scores] | None = None

    def counts(self, shape: Shape) -> bool:
        return shape.owner is None or shape.owner.kind not in ("DaemonSet", "Node")

    def follow(self, network: Network) -> None:
        if self._counting != network.described:
            self._counting, self._pods = network.described, {}
            for placement in self.cluster.placements():
                if self.counts(placement.pod.shape):
                    self.add(placement)

    def add(self, placement: Placement) -> None:
        if self._counting and placement.pod.shape.requests:
            count = self._pods[placement.row] = self._pods.get(placement.row, 0) + 1
            if count == 1:
                self._scores = None

    def remove(self, placement: Placement) -> None:
        if self._counting and placement.pod.shape.requests:
            self._pods[placement.row] -= 1
            if not self._pods[placement.row]:
                del self._pods[placement.row]
                self._scores = None

    def totals(self) -> object:
        return dict(self._pods)

    def blank(self) -> "Filling":
        blank = Filling(self.cluster)
        blank._counting = self._counting
        return blank

    def scores(self, trees: list[Tree]) -> Scores:
        if self._scores is None or self._scores[0] != trees:
            self._scores = trees, self._score(trees)
        return self._scores[1]

    def _score(self, trees: list[Tree]) -> Scores:
        size = self.cluster.nodes.size
        unused = np.ones(size)
        unused[np.fromiter(self._pods, np.intp, len(self._pods))] = 0
        # A node outside every tree breaks up no domain.
        costs = np.zeros(size)
        for tree in trees:
            cost, weight = np.zeros(size), 1.0
            for level in range(tree.depth - (tree.levels[-1] == HOSTNAME), 0, -1):
                # The code -1, of nodes outside the tree, comes to lie first.
                codes = tree.codes[level] + 1
                free, nodes = np.bincount(codes, unused), np.bincount(codes)
                by_domain = _FOR_USED * (free == nodes) + _FOR_FULL * free / max(nodes[1:].max(initial=0), 1)
                by_domain[0] = 0
                cost += weight * by_domain[codes]
                weight /= 64
            costs = np.maximum(costs, cost)
        return 100 - costs
