"""A pod's `nodeSelector`, and its required and preferred node affinity."""

from typing import NamedTuple

import numpy as np

from muster.framework import (
    Mask,
    Node,
    NodeSelector,
    NodeSelectorTerm,
    Plugin,
    Reads,
    Refusals,
    Rejection,
    Scores,
    Selector,
    Shape,
)

_MISMATCH = Rejection("node(s) didn't match Pod's node affinity/selector")


class Wanted(NamedTuple):
    selector: Selector
    required: NodeSelector | None
    preferred: tuple[tuple[int, NodeSelectorTerm], ...]


class NodeAffinity(Plugin[Wanted]):
    position = 140
    weight = 2
    reads = Reads.NODE

    def demand(self, shape: Shape) -> Wanted | None:
        labels, affinity = shape.spec.node_selector, shape.spec.affinity.node_affinity
        if not labels and affinity.required is None and not affinity.preferred:
            return None
        preferred = tuple((term.weight, term.preference) for term in affinity.preferred)
        return Wanted(Selector.of(labels), affinity.required, preferred)

    def check(self, demand: Wanted, node: Node) -> Rejection | None:
        matches = demand.selector.matches(node.labels) and (
            demand.required is None or demand.required.matches(node.name, node.labels)
        )
        return None if matches else _MISMATCH

    def filter(self, demand: Wanted) -> Refusals:
        matching = self.cluster.nodes.matching(demand.selector)
        if demand.required is not None:
            matching &= self.cluster.nodes.matching(demand.required)
        return [(_MISMATCH, ~matching)]

    def rate(self, demand: Wanted, node: Node) -> float:
        return sum(weight for weight, term in demand.preferred if term.matches(node.name, node.labels))

    def score(self, demand: Wanted, nodes: Mask) -> Scores | None:
        if not demand.preferred:
            return None
        sums = np.zeros(self.cluster.nodes.size)
        for weight, term in demand.preferred:
            sums += weight * self.cluster.nodes.matching(term)
        return sums

    def normalize(self, scores: Scores, feasible: Mask) -> Scores | None:
        most = (scores * feasible).max()
        return np.floor(scores * 100 / most) if most > 0 else None
