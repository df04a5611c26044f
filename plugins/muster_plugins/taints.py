"""Keeps pods off nodes whose hard taints they do not tolerate, and away from those with soft ones."""

import numpy as np

from muster.framework import (
    Mask,
    Node,
    Plugin,
    Reads,
    Refusals,
    Rejection,
    Scores,
    Shape,
    Toleration,
    untolerated,
)

Tolerations = tuple[Toleration, ...]

_SOFT = "PreferNoSchedule"
_UNTOLERATED = Rejection("node(s) had untolerated taint(s)")


class Taints(Plugin[Tolerations]):
    position = 130
    weight = 3
    reads = Reads.NODE

    def demand(self, shape: Shape) -> Tolerations:
        return shape.spec.tolerations

    def check(self, demand: Tolerations, node: Node) -> Rejection | None:
        return _UNTOLERATED if any(taint.hard for taint in untolerated(node.taints, demand)) else None

    def filter(self, demand: Tolerations) -> Refusals:
        return [(_UNTOLERATED, self.cluster.nodes.untolerated(demand, "NoSchedule", "NoExecute") > 0)]

    def rate(self, demand: Tolerations, node: Node) -> float:
        return sum(taint.effect == _SOFT for taint in untolerated(node.taints, demand))

    def score(self, demand: Tolerations, nodes: Mask) -> Scores | None:
        counts = self.cluster.nodes.untolerated(demand, _SOFT)
        return counts.astype(np.float64) if counts.any() else None

    def normalize(self, scores: Scores, feasible: Mask) -> Scores | None:
        most = (scores * feasible).max()
        return 100 - np.floor(scores * 100 / most) if most else None
