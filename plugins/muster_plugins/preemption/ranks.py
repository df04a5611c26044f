"""Running pods by the priority that it takes to preempt them, and by whom they keep out of a domain."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from numpy.typing import NDArray

from muster.framework import Cluster, LabelSelector, Occupancy, Placement, Pod, Selector, Shape

FIXED, PODS = Occupancy.FIXED, Occupancy.PODS
# The level of pods that are on their way out: below every priority.
LEAVING = -(2.0**40)

Needs = tuple[tuple[str, int], ...]
Room = dict[str, NDArray[Any]]
Terms = tuple[tuple[str, Selector], ...]


class Aversions(NamedTuple):
    """What may make pods on other nodes keep a unit out. Namespaces are ignored: the what-if decides."""

    labels: frozenset[tuple[tuple[str, str], ...]]
    # The topology keys and selectors of its required anti-affinity and hard spread constraints.
    terms: Terms

    @staticmethod
    def of(pods: Iterable[Pod], *, repelled: bool) -> "Aversions":
        """`repelled` says whether any running pod has anti-affinity, without which labels do not matter."""
        shapes = {pod.shape: None for pod in pods}
        terms: dict[tuple[str, Selector], None] = {}
        for shape in shapes:
            spreads = [
                c for c in shape.spec.topology_spread_constraints if c.when_unsatisfiable == "DoNotSchedule"
            ]
            terms.update(dict.fromkeys(_compile((c.topology_key, c.label_selector) for c in spreads)))
            terms.update(dict.fromkeys(_repulsions(shape)))
        labels = frozenset(tuple(shape.labels.items()) for shape in shapes if repelled)
        return Aversions(labels, tuple(terms))

    def keys(self, other: Shape) -> list[str]:
        """The topology keys in whose domains such a pod may be in the way."""
        keys = [key for key, selector in self.terms if selector.matches(other.labels)]
        for key, selector in _repulsions(other) if self.labels else ():
            if any(selector.matches(dict(labels)) for labels in self.labels):
                keys.append(key)
        return keys


class Ranks(Occupancy):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, self._rank)
        self._names = frozenset(cluster.config.scheduler_names)
        # The lowest priority that a placed pod of this scheduler has ever had.
        self.floor = FIXED
        self.repelling: dict[Shape, dict[Placement, None]] = {}
        self._by_shape: dict[Shape, dict[Placement, None]] = {}

    def counts(self, shape: Shape) -> bool:
        if shape.spec.scheduler_name in self._names:
            self.floor = min(self.floor, shape.spec.priority)
        return True

    def priority(self, placement: Placement) -> float:
        """What a preemptor must exceed. Tenants' work is for the quota plugin alone to take."""
        if placement.held_for or placement.pod.shape.spec.scheduler_name not in self._names:
            return FIXED
        standing = self.cluster.standing(placement.pod)
        return FIXED if standing.lane else standing.priority

    def any_below(self, priority: int) -> bool:
        """Pods that are leaving count too, since an eviction may yet be refused."""
        return priority > self.floor and any(level < priority for level in self.levels())

    def count_below(self, priority: int) -> int:
        return sum(self._sizes[level] for level in self.levels() if level < priority)

    def in_the_way(self, aversions: Aversions, priority: int) -> Iterator[tuple[str, Placement]]:
        """The pods of lower priority that the unit may be averse to, each with the topology key."""
        self._fold()
        for shape, placements in (self._by_shape if aversions.terms else self.repelling).items():
            for key in aversions.keys(shape):
                yield from ((key, p) for p in placements if self._on_row[p.row][p] < priority)

    def _rank(self, placement: Placement) -> float:
        if not placement.held_for and self.cluster.disruption.leaving(placement.pod):
            return LEAVING
        return self.priority(placement)

    def _enter(self, placement: Placement) -> None:
        super()._enter(placement)
        for index in self._indexes(placement.pod.shape):
            index.setdefault(placement.pod.shape, {})[placement] = None

    def _strike(self, placement: Placement) -> None:
        super()._strike(placement)
        shape = placement.pod.shape
        for index in self._indexes(shape):
            del index[shape][placement]
            if not index[shape]:
                del index[shape]

    def _indexes(self, shape: Shape) -> list[dict[Shape, dict[Placement, None]]]:
        return (
            [self._by_shape, self.repelling]
            if shape.spec.affinity.pod_anti_affinity.required
            else [self._by_shape]
        )


def _repulsions(shape: Shape) -> Terms:
    return _compile(
        (t.topology_key, t.label_selector) for t in shape.spec.affinity.pod_anti_affinity.required
    )


def _compile(terms: Iterable[tuple[str, LabelSelector | None]]) -> Terms:
    return tuple((key, selector.compile()) for key, selector in terms if selector is not None)
