"""Inter-pod affinity and anti-affinity: a pod's own terms, and those of the pods that are placed."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import attrgetter, or_
from typing import Any

import numpy as np

from muster.framework import (
    NAMESPACE,
    Cluster,
    Counts,
    Demands,
    Event,
    Mask,
    NodeChanged,
    ObjectChanged,
    Placement,
    PlacementChanged,
    Plugin,
    PodQuery,
    Refusals,
    Rejection,
    Scores,
    Shape,
)
from muster_plugins.pod_affinity.neighbours import Neighbours
from muster_plugins.pod_affinity.terms import NO_TERMS, Newcomer, Terms, terms_of

_NO_PEER = Rejection("node(s) didn't match pod affinity rules")
_REPELS = Rejection("node(s) didn't match pod anti-affinity rules", preemption_helps=True)
_REPELLED = Rejection("node(s) didn't satisfy existing pods anti-affinity rules", preemption_helps=True)
_UNLIMITED = 2**20
_TERMS = attrgetter("terms")


class PodAffinity(Plugin[Newcomer]):
    position = 320
    weight = 2
    wakes_on = (NodeChanged, PlacementChanged, NAMESPACE)
    observes = (NAMESPACE,)

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        self._neighbours = self.ledger = Neighbours(cluster)

    def observe(self, event: Event) -> None:
        if isinstance(event, ObjectChanged) and (keys := _changed_namespace_keys(event)):
            self._neighbours.namespace_relabelled(keys)

    def demand(self, shape: Shape) -> Newcomer:
        return Newcomer(shape.namespace, frozenset(shape.labels.items()), terms_of(shape), shape.labels)

    def filter(self, demand: Newcomer) -> Refusals:
        neighbours, terms = self._neighbours, demand.terms
        if terms is NO_TERMS and not neighbours.repelling.by_query:
            return ()
        refusals = [(_NO_PEER, self._without_peers(demand, terms.peers))] if terms.peers else []
        for rejection, tallies in (
            (_REPELS, neighbours.matched_by(terms.repelled)),
            (_REPELLED, neighbours.repelling.bearing_on(demand)),
        ):
            if tallies and (counts := neighbours.around(tallies, held=True)) is not None:
                refused = counts > 0
                # A node is refused for the first reason only.
                for _, earlier in refusals:
                    refused &= ~earlier
                refusals.append((rejection, refused))
        return refusals

    def copies(self, demand: Newcomer) -> Counts | None:
        limit = None
        for term in demand.terms.repelled:
            if self._matches(term.pods, demand):
                missing = self._neighbours.domains(term.key).missing
                limit = np.where(missing, _UNLIMITED if limit is None else limit, 1)
        return limit

    def score(self, demand: Newcomer, nodes: Mask) -> Scores | None:
        neighbours = self._neighbours
        if demand.terms is NO_TERMS and not neighbours.scoring.by_query:
            return None
        tallies = neighbours.matched_by(demand.terms.preferred) + neighbours.scoring.bearing_on(demand)
        sums = neighbours.around(tallies, held=False) if tallies else None
        if sums is None or not len(candidates := sums[nodes]):
            return None
        least, most = int(candidates.min()), int(candidates.max())
        if least == most:
            return None
        scores: Scores = (sums - least) / (most - least)
        scores *= 100
        return np.floor(scores, out=scores)

    def hint(self, demand: Newcomer, event: Event) -> bool:
        if isinstance(event, PlacementChanged):
            return self._placement_helps(demand, event.old, event.new)
        if isinstance(event, NodeChanged):
            return self._node_helps(demand, event)
        return isinstance(event, ObjectChanged) and self._namespace_helps(demand, event)

    def hints(self, demands: Demands[Newcomer], event: Event) -> Iterable[Newcomer]:
        groups: Iterable[Demands[Newcomer]] = (demands,)
        if isinstance(event, PlacementChanged) and not (event.old and terms_of(event.old.pod.shape).repelled):
            # Only their own terms can matter, and many demands may share those.
            groups = (alike for terms, alike in demands.by(_TERMS).items() if self._touches(terms, event))
        return [demand for group in groups for demand in group if self.hint(demand, event)]

    def _touches(self, terms: Terms, event: PlacementChanged) -> bool:
        old, new = event.old, event.new
        if terms.peers and any(p and self._covers(terms.peers, p) for p in (old, new)):
            return True
        return old is not None and any(self._covers(term.pods, old) for term in terms.repelled)

    def _without_peers(self, demand: Newcomer, peers: PodQuery) -> Mask:
        neighbours = self._neighbours
        tally, first = neighbours.tally(peers), self._is_first(demand, peers)
        refused = (
            domains.missing if first else domains.by_row(neighbours.by_domain(tally, domains).placed == 0)
            for domains in map(neighbours.domains, demand.terms.peer_keys)
        )
        return reduce(or_, refused)

    def _is_first(self, demand: Newcomer, peers: PodQuery) -> bool:
        """The first of a set of pods that require each other may go to any domain."""
        neighbours = self._neighbours
        return self._matches(peers, demand) and not neighbours.in_any_domain(
            neighbours.tally(peers), demand.terms.peer_keys
        )

    def _placement_helps(self, demand: Newcomer, old: Placement | None, new: Placement | None) -> bool:
        peers = demand.terms.peers
        if peers is not None:
            was_peer, is_peer = (
                p is not None and not p.held_for and self._covers(peers, p) for p in (old, new)
            )
            # While another peer remains, losing one only narrows the choice, for a gang too.
            if was_peer != is_peer and (is_peer or self._is_first(demand, peers)):
                return True
        if old is None:
            return False
        return bool(self._conflicts(demand, old) - (self._conflicts(demand, new) if new else set()))

    def _conflicts(self, demand: Newcomer, placement: Placement) -> set[str]:
        """The topology keys by which the two must stay apart."""
        theirs = terms_of(placement.pod.shape).repelled
        return {term.key for term in demand.terms.repelled if self._covers(term.pods, placement)} | {
            term.key for term in theirs if self._matches(term.pods, demand)
        }

    def _node_helps(self, demand: Newcomer, event: NodeChanged) -> bool:
        old, new, terms = event.old, event.new, demand.terms
        if new is None:
            # Its pods may linger, but they are in no domain now.
            stranded = self.cluster.placements(old.name) if old else ()
            return any(self._placement_helps(demand, placement, None) for placement in stranded)
        if old is None:
            return not terms.peer_keys or any(key in new.labels for key in terms.peer_keys)
        changed = _changed_keys(old.labels, new.labels)
        # A node that gains a key can only be repelled more.
        left = changed & old.labels.keys()
        return (
            not changed.isdisjoint(terms.peer_keys)
            or any(term.key in left for term in terms.repelled)
            or self._neighbours.repelling_node_keys.any_of(left)
        )

    def _namespace_helps(self, demand: Newcomer, event: ObjectChanged[Any]) -> bool:
        changed, terms = _changed_namespace_keys(event), demand.terms
        namespace = event.new or event.old
        own = namespace is not None and namespace.metadata.name == demand.namespace
        if own and self._neighbours.repelling_namespace_keys.any_of(changed):
            return True
        queries = (terms.peers, *(term.pods for term in terms.repelled))
        return any(query and not changed.isdisjoint(query.namespace_keys) for query in queries)

    def _matches(self, query: PodQuery, demand: Newcomer) -> bool:
        return query.matches(self.cluster, demand.namespace, demand.labels)

    def _covers(self, query: PodQuery, placement: Placement) -> bool:
        return query.matches(self.cluster, placement.pod.namespace, placement.pod.shape.labels)


def _changed_keys(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    return set() if old == new else {key for key, _ in old.items() ^ new.items()}


def _changed_namespace_keys(event: ObjectChanged[Any]) -> set[str]:
    old, new = event.old, event.new
    return _changed_keys(old.metadata.labels if old else {}, new.metadata.labels if new else {})
