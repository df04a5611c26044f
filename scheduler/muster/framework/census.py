"""Running counts of placed pods by query and topology domain, for rules between pods."""

from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from muster.framework.cluster import Cluster
from muster.framework.ledger import Ledger
from muster.framework.nodes import Counts, Mask, Nodes
from muster.framework.placement import Placement
from muster.framework.pod_query import PodQuery, QueryIndex

T = TypeVar("T", bound=np.generic)

_KEPT_TALLIES = 4096
# Each is two arrays with an entry for each domain, so as long as the node table at worst.
_KEPT_COUNTS = 256

_ByLabel = dict[str, dict[str, set[Placement]]]


class Domains:
    """The values of one node label, as of now. Arrays by domain have a last entry for "none"."""

    __slots__ = ("counted", "length", "missing", "of_row")

    def __init__(self, nodes: Nodes, key: str, eligible: Mask | None = None) -> None:
        self.of_row: Counts = nodes.label(key).codes.values.copy()
        self.missing: Mask = self.of_row < 0
        # The domain to which each row's pods add, or -1.
        self.counted: Counts = self.of_row if eligible is None else np.where(eligible, self.of_row, -1)
        self.length = int(self.of_row.max()) + 2

    def by_row(self, by_domain: NDArray[T]) -> NDArray[T]:
        """A new array that gives each row the value of its domain."""
        return by_domain.take(self.of_row, mode="wrap")


class DomainCounts:
    """A tally by domain. The last entry stays zero."""

    __slots__ = ("placed", "with_held")

    def __init__(self, tally: "Tally", domains: Domains) -> None:
        self.placed = _by_domain(tally.placed, domains)
        self.with_held = self.placed + _by_domain(tally.held, domains) if tally.held else self.placed.copy()


def _by_domain(by_row: dict[int, int], domains: Domains) -> Counts:
    counts = np.zeros(domains.length, np.int32)
    if by_row:
        rows = np.fromiter(by_row, np.intp, len(by_row))
        np.add.at(counts, domains.counted[rows], np.fromiter(by_row.values(), np.int32, len(by_row)))
        counts[-1] = 0
    return counts


class Tally:
    """How many of some set of pods each row has. Held placements are counted apart."""

    __slots__ = ("by_domain", "held", "placed")

    def __init__(self) -> None:
        self.placed: dict[int, int] = {}
        self.held: dict[int, int] = {}
        self.by_domain: dict[Domains, DomainCounts] = {}

    def change(self, placement: Placement, by: int) -> None:
        row = placement.row
        by_row = self.held if placement.held_for else self.placed
        if count := by_row.get(row, 0) + by:
            by_row[row] = count
        else:
            del by_row[row]
        for domains, counts in self.by_domain.items():
            # A row past the end came with a change of nodes, after which these counts are not read again.
            if row < len(domains.counted) and (domain := domains.counted[row]) >= 0:
                counts.with_held[domain] += by
                if not placement.held_for:
                    counts.placed[domain] += by


class Census(Ledger):
    """A query's tally is made from an index by label when first asked for, and kept current from then on."""

    def __init__(self, cluster: Cluster, *, terminating: bool = True) -> None:
        super().__init__(cluster)
        self._terminating = terminating
        self._placements: dict[str, set[Placement]] = {}
        # Only namespaces that a query has looked into pay for an index.
        self._indexes: dict[str, _ByLabel] = {}
        self._tallies: QueryIndex[Tally] = QueryIndex(cluster)
        self._counted: dict[tuple[Tally, Domains], None] = {}

    def add(self, placement: Placement) -> None:
        pod = placement.pod
        if pod.deleting and not self._terminating:
            return
        try:
            self._placements[pod.namespace].add(placement)
        except KeyError:
            self._placements[pod.namespace] = {placement}
        if pod.namespace in self._indexes:
            _index(self._indexes[pod.namespace], placement)
        if self._tallies.values:
            for tally in self._tallies.matching(pod.namespace, pod.shape.labels):
                tally.change(placement, 1)

    def remove(self, placement: Placement) -> None:
        pod = placement.pod
        if pod.deleting and not self._terminating:
            return
        neighbours = self._placements[pod.namespace]
        neighbours.remove(placement)
        if not neighbours:
            del self._placements[pod.namespace]
            self._indexes.pop(pod.namespace, None)
        elif pod.namespace in self._indexes:
            _unindex(self._indexes[pod.namespace], placement)
        if self._tallies.values:
            for tally in self._tallies.matching(pod.namespace, pod.shape.labels):
                tally.change(placement, -1)

    def tally(self, query: PodQuery) -> Tally:
        """Ask for it anew in each decision: one that is not in use may be dropped."""
        tallies = self._tallies.values
        tally = tallies.pop(query, None)
        if tally is not None:
            tallies[query] = tally
            return tally
        if len(tallies) >= _KEPT_TALLIES:
            self._tallies.remove(next(iter(tallies)))
        tally = self._count(query, self._candidates(query))
        self._tallies.add(query, tally)
        return tally

    def by_domain(self, tally: Tally, domains: Domains) -> DomainCounts:
        """`domains` must have been made since the last change of a node."""
        counts = tally.by_domain.get(domains)
        if counts is None:
            if len(self._counted) >= _KEPT_COUNTS:
                oldest = next(iter(self._counted))
                del self._counted[oldest], oldest[0].by_domain[oldest[1]]
            counts = tally.by_domain[domains] = DomainCounts(tally, domains)
            self._counted[tally, domains] = None
        return counts

    def forget_domains(self) -> None:
        """Call it when you replace your `Domains`, so that counts by the old ones are no longer kept up."""
        for tally, _ in self._counted:
            tally.by_domain.clear()
        self._counted.clear()

    def namespace_relabelled(self, keys: Collection[str]) -> None:
        """Call it when these labels of a namespace change, if any query has a namespace selector."""
        for query in [query for query in self._tallies.values if not query.namespace_keys.isdisjoint(keys)]:
            self._tallies.remove(query)

    def blank(self) -> "Census":
        return Census(self.cluster, terminating=self._terminating)

    def totals(self) -> object:
        return {namespace: set(placements) for namespace, placements in self._placements.items()}

    def validate(self) -> None:
        super().validate()
        for namespace, index in self._indexes.items():
            assert index == _indexed(self._placements[namespace]), f"the index of {namespace} has drifted"
        everything = [placement for placements in self._placements.values() for placement in placements]
        for query, tally in self._tallies.values.items():
            recount = self._count(query, everything)
            assert (tally.placed, tally.held) == (recount.placed, recount.held), f"{query} is miscounted"
        for tally, domains in self._counted:
            if len(domains.counted) == self.cluster.nodes.size:
                kept, fresh = tally.by_domain[domains], DomainCounts(tally, domains)
                assert (kept.placed == fresh.placed).all(), "counts by domain have drifted"
                assert (kept.with_held == fresh.with_held).all(), "counts by domain have drifted"

    def _count(self, query: PodQuery, placements: Iterable[Placement]) -> Tally:
        tally = Tally()
        for placement in placements:
            if query.matches(self.cluster, placement.pod.namespace, placement.pod.shape.labels):
                tally.change(placement, 1)
        return tally

    def _candidates(self, query: PodQuery) -> Iterator[Placement]:
        for namespace in self._placements if query.namespaces is None else query.namespaces:
            placements = self._placements.get(namespace)
            if not placements or not all(scope.covers(self.cluster, namespace) for scope in query.scopes):
                continue
            index = self._indexes.get(namespace)
            if index is None:
                index = self._indexes[namespace] = _indexed(placements)
            choices = [[placements]]
            for requirement in query.selector.requirements:
                by_value = index.get(requirement.key, {})
                if requirement.operator == "In":
                    choices.append(
                        [by_value[value] for value in set(requirement.values) if value in by_value]
                    )
            if len(choices) == 1:
                needed = (r.key for r in query.selector.requirements if r.operator == "Exists")
                choices += (list(index.get(key, {}).values()) for key in needed)
            for group in min(choices, key=lambda groups: sum(map(len, groups))):
                yield from group


def _indexed(placements: Iterable[Placement]) -> _ByLabel:
    index: _ByLabel = {}
    for placement in placements:
        _index(index, placement)
    return index


def _index(index: _ByLabel, placement: Placement) -> None:
    for key, value in placement.pod.shape.labels.items():
        by_value = index.get(key)
        if by_value is None:
            index[key] = {value: {placement}}
        elif value in by_value:
            by_value[value].add(placement)
        else:
            by_value[value] = {placement}


def _unindex(index: _ByLabel, placement: Placement) -> None:
    for key, value in placement.pod.shape.labels.items():
        by_value = index[key]
        by_value[value].remove(placement)
        if not by_value[value]:
            del by_value[value]
            if not by_value:
                del index[key]
