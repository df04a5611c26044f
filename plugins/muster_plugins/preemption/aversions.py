"""Which running pods may keep a unit off nodes other than their own."""

from collections.abc import Iterable
from typing import NamedTuple

from muster.framework import Ledger, Placement, Pod, Selector, Shape


class Aversions(NamedTuple):
    """What may make pods on other nodes keep a unit out. Namespaces are ignored: the what-if decides."""

    labels: frozenset[tuple[tuple[str, str], ...]]
    # The selectors of its required anti-affinity and hard spread constraints.
    terms: frozenset[Selector]

    @staticmethod
    def of(pods: Iterable[Pod], *, repelled: bool) -> "Aversions":
        """`repelled` says whether any running pod has anti-affinity, without which labels do not matter."""
        shapes = {pod.shape: None for pod in pods}
        terms = {selector for shape in shapes for selector in _repulsions(shape)}
        for spread in (each for shape in shapes for each in shape.spec.topology_spread_constraints):
            if spread.when_unsatisfiable == "DoNotSchedule" and spread.label_selector is not None:
                terms.add(spread.label_selector.compile())
        labels = frozenset(tuple(shape.labels.items()) for shape in shapes if repelled)
        return Aversions(labels, frozenset(terms))

    def against(self, other: Shape) -> bool:
        """Whether such a pod may be in the way."""
        return any(selector.matches(other.labels) for selector in self.terms) or any(
            selector.matches(dict(labels)) for labels in self.labels for selector in _repulsions(other)
        )


class Repelling(Ledger):
    """Counts the placements that have required anti-affinity."""

    count = 0

    def counts(self, shape: Shape) -> bool:
        return bool(shape.spec.affinity.pod_anti_affinity.required)

    def add(self, placement: Placement) -> None:
        self.count += 1

    def remove(self, placement: Placement) -> None:
        self.count -= 1

    def totals(self) -> object:
        return self.count


def _repulsions(shape: Shape) -> list[Selector]:
    terms = shape.spec.affinity.pod_anti_affinity.required
    return [term.label_selector.compile() for term in terms if term.label_selector is not None]
