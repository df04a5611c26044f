"""Label and node selectors: their wire forms, and hashable forms that can go in a demand."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from muster.model.objects import Fields

_INTEGER = re.compile(r"[+-]?[0-9]{1,40}")


def _int64(text: str) -> int | None:
    return int(text) if _INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


class Requirement(Fields, frozen=True, order=True):
    key: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label's value, or its absence, meets this. A malformed requirement accepts nothing."""
        operator, values = self.operator, self.values
        if operator == "In":
            return value in values
        if operator == "NotIn":
            return bool(values) and value not in values
        if operator == "Exists":
            return value is not None and not values
        if operator == "DoesNotExist":
            return value is None and not values
        if operator not in ("Gt", "Lt") or value is None or len(values) != 1:
            return False
        actual, bound = _int64(value), _int64(values[0])
        if actual is None or bound is None:
            return False
        return actual > bound if operator == "Gt" else actual < bound


class Selector(NamedTuple):
    """Requirements that must all hold. With none it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def of(labels: Mapping[str, str]) -> "Selector":
        return Selector(tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items())))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 - a generator costs twice as much
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True


class LabelSelector(Fields, frozen=True):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def compile(self) -> Selector:
        return Selector(
            tuple(sorted({*Selector.of(self.match_labels).requirements, *self.match_expressions}))
        )


class NodeSelectorTerm(Fields, frozen=True):
    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    @property
    def usable(self) -> bool:
        """An empty term, or one with a field requirement that Kubernetes cannot parse, matches no node."""
        return bool(self.match_expressions or self.match_fields) and all(
            field.operator in ("In", "NotIn") and len(field.values) == 1 for field in self.match_fields
        )

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return (
            self.usable
            and Selector(self.match_expressions).matches(labels)
            and all(
                field.accepts(name if field.key == "metadata.name" else "") for field in self.match_fields
            )
        )


class NodeSelector(Fields, frozen=True):
    """Terms of which one must hold. With none it matches nothing."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def matches(self, name: str, labels: Mapping[str, str]) -> bool:
        return any(term.matches(name, labels) for term in self.node_selector_terms)
