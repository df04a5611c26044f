"""Topology spread constraints: a filter for `DoNotSchedule`, and a score for `ScheduleAnyway`."""

import math
from functools import lru_cache, reduce
from operator import or_
from typing import NamedTuple

import numpy as np

from muster.framework import (
    Census,
    Cluster,
    Counts,
    Domains,
    Event,
    Mask,
    Node,
    NodeChanged,
    Placement,
    PlacementChanged,
    Plugin,
    Refusals,
    Rejection,
    Scores,
    Settings,
    Shape,
)
from muster_plugins.topology_spread.constraints import (
    Constraint,
    Eligibility,
    Spread,
    own_spread,
    replica_spread,
)

_SKEWED = Rejection("node(s) didn't match pod topology spread constraints", preemption_helps=True)
_UNLABELLED = Rejection("node(s) didn't match pod topology spread constraints (missing required label)")
_KEPT_LAYOUTS = 128
_OUT_OF_REACH = 2**30


class SpreadArgs(Settings, frozen=True):
    # Softly spread the pods of ReplicaSets and StatefulSets that have no constraints of their own.
    spread_replicas: bool = False


class Layout(NamedTuple):
    domains: Domains
    eligible_domains: int
    # Added to counts by domain, it keeps those with no eligible node out of the minimum.
    handicap: Counts


class TopologySpread(Plugin[Spread]):
    Args = SpreadArgs
    position = 300
    weight = 2

    def __init__(self, name: str, cluster: Cluster, args: SpreadArgs) -> None:
        super().__init__(name, cluster, args)
        self._census = self.ledger = Census(cluster, terminating=False)
        self._nodes = cluster.nodes
        self._revision = self._nodes.revision
        self._layouts = lru_cache(_KEPT_LAYOUTS)(self._lay_out)

    def demand(self, shape: Shape) -> Spread | None:
        if shape.spec.topology_spread_constraints:
            return own_spread(shape)
        return replica_spread(shape) if self.args.spread_replicas else None

    def filter(self, demand: Spread) -> Refusals:
        refusals: list[tuple[Rejection, Mask]] = []
        for constraint in demand.hard:
            layout = self._layout(constraint)
            found = [(_UNLABELLED, layout.domains.missing)]
            if (skewed := self._skewed(constraint, layout)) is not None:
                found.append((_SKEWED, skewed))
            if refusals:
                # A node is refused for the first reason only.
                passed = ~reduce(or_, (mask for _, mask in refusals))
                found = [(rejection, mask & passed) for rejection, mask in found]
            refusals += found
        return refusals

    def score(self, demand: Spread, nodes: Mask) -> Scores | None:
        if not demand.soft:
            return None
        layouts = [self._layout(constraint).domains for constraint in demand.soft]
        rated = nodes
        if demand.soft[0].eligibility.keys:
            for domains in layouts:
                rated = rated & ~domains.missing
        if not rated.any():
            return None
        crowding = np.full(self._nodes.size, 0.5)
        for constraint, domains in zip(demand.soft, layouts, strict=True):
            by_domain = np.full(domains.length, constraint.max_skew - 1.0)
            if constraint.pods is not None:
                on_offer = np.zeros(domains.length, np.bool_)
                on_offer[domains.of_row[rated]] = True
                counts = self._census.by_domain(self._census.tally(constraint.pods), domains)
                by_domain += counts.placed * math.log(np.count_nonzero(on_offer) + 2)
            by_domain[-1] = 0
            crowding += domains.by_row(by_domain)
        np.floor(crowding, out=crowding)
        candidates = crowding[rated]
        least, most = candidates.min(), candidates.max()
        scores: Scores = (np.floor(100 * (most + least - crowding) / most) if most else 100.0) * rated
        return scores

    def hint(self, demand: Spread, event: Event) -> bool:
        # Counts are no guide: a gang's member may have been refused for siblings that are not placed now.
        if isinstance(event, PlacementChanged):
            return any(self._counts(c, event.old) != self._counts(c, event.new) for c in demand.hard)
        if isinstance(event, NodeChanged):
            return _role(demand, event.old) != _role(demand, event.new)
        return False

    def _skewed(self, constraint: Constraint, layout: Layout) -> Mask | None:
        if constraint.pods is None:
            return None
        tally = self._census.tally(constraint.pods)
        if not tally.placed and not tally.held:
            return None
        counts = self._census.by_domain(tally, layout.domains)
        too_full = _too_full(constraint, layout, counts.placed)
        # Held pods may come or not, so the constraint must hold either way.
        if tally.held:
            too_full |= _too_full(constraint, layout, counts.with_held)
        return layout.domains.by_row(too_full)

    def _counts(self, constraint: Constraint, placement: Placement | None) -> bool:
        if placement is None or placement.pod.deleting or constraint.pods is None:
            return False
        return constraint.pods.matches(self.cluster, placement.pod.namespace, placement.pod.shape.labels)

    def _layout(self, constraint: Constraint) -> Layout:
        if self._revision != self._nodes.revision:
            self._revision = self._nodes.revision
            self._layouts.cache_clear()
            self._census.forget_domains()
        return self._layouts(constraint.key, constraint.eligibility)

    def _lay_out(self, key: str, eligibility: Eligibility) -> Layout:
        domains = Domains(self._nodes, key, eligibility.mask(self._nodes))
        handicap = np.full(domains.length, _OUT_OF_REACH, np.int32)
        handicap[domains.counted] = 0
        handicap[-1] = _OUT_OF_REACH
        return Layout(domains, int(np.count_nonzero(handicap == 0)), handicap)


def _too_full(constraint: Constraint, layout: Layout, counts: Counts) -> Mask:
    least = int((counts + layout.handicap).min()) if layout.eligible_domains >= constraint.min_domains else 0
    return counts > least + constraint.max_skew - constraint.counts_itself


def _role(demand: Spread, node: Node | None) -> list[tuple[str, bool]] | None:
    """All that the hard constraints see of a node. None if it can neither take the pod nor be counted."""
    if node is None or any(constraint.key not in node.labels for constraint in demand.hard):
        return None
    return [(node.labels[constraint.key], constraint.eligibility.admits(node)) for constraint in demand.hard]
