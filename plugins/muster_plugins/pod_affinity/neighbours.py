"""Where the pods are that terms match, and where the pods are that carry terms."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from muster.framework import Census, Cluster, Counts, Domains, Placement, QueryIndex, Tally
from muster_plugins.pod_affinity.terms import NO_TERMS, Newcomer, Term, terms_of

# Pods to count in each domain of a topology key, and what each is worth.
Weighted = tuple[Tally, str, int]

_KEPT_KEYS = 64
# A pod may match the terms of a thousand others. Only the largest tallies get arrays of their own.
_MOST_ARRAYS = 8
_MOST_NOTED_KEYS = 1024


class Carriers:
    """The placed pods that carry each term."""

    def __init__(self, cluster: Cluster) -> None:
        self._index: QueryIndex[dict[tuple[str, int], Tally]] = QueryIndex(cluster)
        self.by_query = self._index.values

    def change(self, terms: Iterable[Term], placement: Placement, by: int) -> None:
        for pods, key, weight in terms:
            tallies = self.by_query.get(pods)
            if tallies is None:
                self._index.add(pods, tallies := {})
            tally = tallies.get((key, weight)) or tallies.setdefault((key, weight), Tally())
            tally.change(placement, by)
            if not tally.placed and not tally.held:
                del tallies[key, weight]
                if not tallies:
                    self._index.remove(pods)

    def bearing_on(self, pod: Newcomer) -> list[Weighted]:
        return [
            (tally, key, weight)
            for tallies in self._index.matching(pod.namespace, pod.labels)
            for (key, weight), tally in tallies.items()
        ]

    def totals(self) -> object:
        return {
            Term(pods, *rest): (dict(tally.placed), dict(tally.held))
            for pods, tallies in self.by_query.items()
            for rest, tally in tallies.items()
        }


class NotedKeys:
    """Label keys that only accumulate. When there are too many to keep, every key is taken to be one."""

    def __init__(self) -> None:
        self._keys: set[str] = set()

    def note(self, keys: Iterable[str]) -> None:
        if len(self._keys) < _MOST_NOTED_KEYS:
            self._keys.update(keys)

    def any_of(self, keys: set[str]) -> bool:
        return bool(keys) if len(self._keys) >= _MOST_NOTED_KEYS else not self._keys.isdisjoint(keys)


class Neighbours(Census):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.repelling = Carriers(cluster)
        self.scoring = Carriers(cluster)
        # The labels that required anti-affinity has read. They outlast its pods, because what repelled a
        # gang's member may have been a sibling in a what-if.
        self.repelling_node_keys = NotedKeys()
        self.repelling_namespace_keys = NotedKeys()
        self._nodes = nodes = cluster.nodes
        self._revision = nodes.revision
        self._domains = lru_cache(_KEPT_KEYS)(lambda key: Domains(nodes, key))

    def add(self, placement: Placement) -> None:
        Census.add(self, placement)
        terms = terms_of(placement.pod.shape)
        if terms is not NO_TERMS:
            for term in terms.repelled:
                self.repelling_node_keys.note((term.key,))
                if term.pods.scopes[0].selector is not None:
                    self.repelling_namespace_keys.note(term.pods.namespace_keys)
            self.repelling.change(terms.repelled, placement, 1)
            self.scoring.change(terms.offered, placement, 1)

    def remove(self, placement: Placement) -> None:
        Census.remove(self, placement)
        terms = terms_of(placement.pod.shape)
        if terms is not NO_TERMS:
            self.repelling.change(terms.repelled, placement, -1)
            self.scoring.change(terms.offered, placement, -1)

    def blank(self) -> "Neighbours":
        return Neighbours(self.cluster)

    def totals(self) -> object:
        return super().totals(), self.repelling.totals(), self.scoring.totals()

    def domains(self, key: str) -> Domains:
        if self._revision != self._nodes.revision:
            self._revision = self._nodes.revision
            self._domains.cache_clear()
            self.forget_domains()
        return self._domains(key)

    def matched_by(self, terms: Iterable[Term]) -> list[Weighted]:
        return [(self.tally(pods), key, weight) for pods, key, weight in terms]

    def around(self, tallies: Sequence[Weighted], *, held: bool) -> Counts | None:
        """For each node, the weighted number of these pods in its domains. None if there are no such pods."""
        tallies = [entry for entry in tallies if entry[0].placed or (held and entry[0].held)]
        if len(tallies) > _MOST_ARRAYS:
            tallies.sort(key=lambda entry: -len(entry[0].placed))
        sums: dict[str, Counts] = {}
        for tally, key, weight in tallies[:_MOST_ARRAYS]:
            counts = self.by_domain(tally, self.domains(key))
            part = counts.with_held if held else counts.placed
            if weight != 1:
                part = part * weight
            sums[key] = sums[key] + part if key in sums else part
        rest: dict[tuple[str, int], list[dict[int, int]]] = {}
        for tally, key, weight in tallies[_MOST_ARRAYS:]:
            rest.setdefault((key, weight), []).extend((tally.placed, tally.held) if held else (tally.placed,))
        for (key, weight), by_rows in rest.items():
            domains = self.domains(key)
            rows = np.fromiter(chain.from_iterable(by_rows), np.intp)
            pods = np.fromiter(chain.from_iterable(by_row.values() for by_row in by_rows), np.int32)
            part = np.zeros(domains.length, np.int32)
            np.add.at(part, domains.of_row[rows], pods * weight)
            part[-1] = 0
            sums[key] = sums[key] + part if key in sums else part
        total: Counts | None = None
        for key, by_domain in sums.items():
            by_row = self.domains(key).by_row(by_domain)
            total = by_row if total is None else total + by_row
        return total

    def in_any_domain(self, tally: Tally, keys: Iterable[str]) -> bool:
        """Whether one of these pods is placed, not merely held, on a node that has one of the keys."""
        return bool(tally.placed) and any(
            np.count_nonzero(self.by_domain(tally, self.domains(key)).placed) for key in keys
        )
