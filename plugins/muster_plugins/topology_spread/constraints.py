"""A pod's topology spread constraints, as hashable values."""

from collections.abc import Sequence
from typing import NamedTuple

from muster.framework import (
    LabelSelector,
    Mask,
    Node,
    Nodes,
    NodeSelector,
    PodQuery,
    Scope,
    Selector,
    Shape,
    SpreadConstraint,
    Toleration,
    untolerated,
)

_REPLICATING_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet")
_REPLICA_SKEWS = {"kubernetes.io/hostname": 3, "topology.kubernetes.io/zone": 5}
# What tells the pods of one StatefulSet apart.
_OWN_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "controller-revision-hash",
)


class Eligibility(NamedTuple):
    """Which nodes make up the domains of a constraint."""

    keys: tuple[str, ...]
    selector: Selector
    affinity: NodeSelector | None
    # None if taints are ignored.
    tolerations: tuple[Toleration, ...] | None

    def admits(self, node: Node) -> bool:
        return (
            all(key in node.labels for key in self.keys)
            and self.selector.matches(node.labels)
            and (self.affinity is None or self.affinity.matches(node.name, node.labels))
            and (
                self.tolerations is None
                or not any(t.hard for t in untolerated(node.taints, self.tolerations))
            )
        )

    def mask(self, nodes: Nodes) -> Mask:
        mask = nodes.matching(self.selector)
        for key in self.keys:
            mask &= nodes.label(key).codes.values >= 0
        if self.affinity is not None:
            mask &= nodes.matching(self.affinity)
        if self.tolerations is not None:
            mask &= nodes.untolerated(self.tolerations, "NoSchedule", "NoExecute") == 0
        return mask


class Constraint(NamedTuple):
    key: str
    eligibility: Eligibility
    # None if it counts no pods.
    pods: PodQuery | None
    counts_itself: bool
    max_skew: int
    min_domains: int


class Spread(NamedTuple):
    hard: tuple[Constraint, ...]
    soft: tuple[Constraint, ...]


def own_spread(shape: Shape) -> Spread:
    given = shape.spec.topology_spread_constraints
    hard = [constraint for constraint in given if constraint.when_unsatisfiable != "ScheduleAnyway"]
    soft = [constraint for constraint in given if constraint.when_unsatisfiable == "ScheduleAnyway"]
    return Spread(_compile(shape, hard, all_keys=True), _compile(shape, soft, all_keys=True))


def replica_spread(shape: Shape) -> Spread | None:
    """kube-scheduler's default. The pod's labels stand in for its controller's selector."""
    labels = {key: value for key, value in shape.labels.items() if key not in _OWN_LABELS}
    if shape.owner is None or shape.owner.kind not in _REPLICATING_KINDS or not labels:
        return None
    soft = [
        SpreadConstraint(max_skew=skew, topology_key=key, label_selector=LabelSelector(match_labels=labels))
        for key, skew in _REPLICA_SKEWS.items()
    ]
    return Spread((), _compile(shape, soft, all_keys=False))


def _compile(shape: Shape, given: Sequence[SpreadConstraint], *, all_keys: bool) -> tuple[Constraint, ...]:
    spec = shape.spec
    keys = tuple(sorted({constraint.topology_key for constraint in given})) if all_keys else ()
    compiled = []
    for constraint in given:
        honours_affinity = constraint.node_affinity_policy != "Ignore"
        eligibility = Eligibility(
            keys,
            Selector.of(spec.node_selector if honours_affinity else {}),
            spec.affinity.node_affinity.required if honours_affinity else None,
            spec.tolerations if constraint.node_taints_policy == "Honor" else None,
        )
        pods = _counted_pods(shape, constraint)
        counts_itself = pods is not None and pods.selector.matches(shape.labels)
        compiled.append(
            Constraint(
                constraint.topology_key,
                eligibility,
                pods,
                counts_itself,
                constraint.max_skew,
                constraint.min_domains or 1,
            )
        )
    return tuple(compiled)


def _counted_pods(shape: Shape, constraint: SpreadConstraint) -> PodQuery | None:
    if constraint.label_selector is None:
        return None
    own = Selector.of({key: shape.labels[key] for key in constraint.match_label_keys if key in shape.labels})
    requirements = tuple(sorted({*constraint.label_selector.compile().requirements, *own.requirements}))
    # Here, unlike in affinity terms, an empty selector counts no pods.
    return PodQuery((Scope(frozenset((shape.namespace,))),), Selector(requirements)) if requirements else None
