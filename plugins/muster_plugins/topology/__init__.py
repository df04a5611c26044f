"""Places gangs by the network: in the narrowest level and the fewest domains, with their ranks in order."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from muster.framework import (
    AIM,
    ONCE_CLEARED,
    POD,
    POD_GROUP,
    RANKED,
    SLICE_FULL,
    TRIED,
    AnyKind,
    Attempt,
    Cluster,
    DomainAssignment,
    Event,
    Mask,
    Member,
    NodeChanged,
    ObjectChanged,
    Option,
    Placement,
    PlacementChanged,
    Plan,
    Plugin,
    Rejection,
    Scores,
    Shape,
    Topology,
    TopologyAssignment,
    Unit,
    UnitTried,
)
from muster_plugins.topology import hyper_nodes
from muster_plugins.topology.filling import Filling
from muster_plugins.topology.misses import Misses, anchored
from muster_plugins.topology.network import Invalid, Network
from muster_plugins.topology.objects import HYPER_NODE, kinds_of
from muster_plugins.topology.placer import Placer
from muster_plugins.topology.scopes import Scope, Scopes
from muster_plugins.topology.sizes import sizes
from muster_plugins.topology.targets import Targets
from muster_plugins.topology.tree import HOSTNAME, Tree

INVALID = "InvalidTopology"
_MAX_SHOWN = 256


class _Waits(NamedTuple):
    """The subject of its rejections. Any change to the network may help."""

    # The UIDs of the pods whose nodes settle its domain.
    siblings: frozenset[str] = frozenset()
    # If it joins slices that have begun: its namespace, and which slices.
    slices: tuple[str, tuple[int, ...]] | None = None


class NetworkTopology(Plugin[Any]):
    # After every plugin that keeps members to some nodes, so that it counts only the room that they leave.
    position = 490

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        kinds = kinds_of(cluster.config.quotas.api_group)
        self._network = Network(cluster, kinds)
        self._filling = self.ledger = Filling(cluster)
        self.watches = kinds.all
        self.wakes_on = *kinds.all, NodeChanged, PlacementChanged
        self.observes = *kinds.all, NodeChanged, UnitTried

    def trees(self) -> list[Tree]:
        """For the live page."""
        return self._network.trees()

    def demand(self, shape: Shape) -> bool:
        return True

    def score(self, demand: bool, nodes: Mask) -> Scores | None:
        return self._filling.scores(self._network.trees()) if self._network.described else None

    def hint(self, demand: _Waits, event: Event) -> bool:
        """The filters' hints tell of freed room, but not of room for the rest of a slice."""
        if type(event) is PlacementChanged:
            if demand.slices:
                return event.new is None or event.new.pod.namespace == demand.slices[0]
            return event.old is not None and event.old.pod.uid in demand.siblings
        return _moves_domains(event)

    def observe(self, event: Event) -> None:
        if type(event) is UnitTried:
            if type(event.outcome) is Plan and self.name in event.outcome.option.notes:
                self._warn(event.unit, event.outcome.option.notes[self.name])
        elif type(event) is NodeChanged:
            if _moves_domains(event):
                self._network.nodes_changed()
        elif type(event) is ObjectChanged and _moves_domains(event):
            self._network.objects_changed()
            self._filling.follow(self._network)
            if event.kind is HYPER_NODE and event.new and (problem := hyper_nodes.problem(event.new)):
                self.cluster.record(HYPER_NODE, event.new.metadata, INVALID, problem, warning=True)

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        return self._options(unit, option) if RANKED in option.notes else (option,)

    async def remedy(self, attempt: Attempt) -> bool:
        """No remedy has made room for a replacement. Say so, if none is coming free in its slice's domain."""
        failure, cluster = attempt.failure, self.cluster
        if attempt.current and any(by == self.name and _in_slice(each) for by, each in failure.unadmitted):
            with attempt.what_if() as what_if:
                for placement in cluster.placements():
                    if not placement.held_for and cluster.disruption.leaving(placement.pod):
                        what_if.remove(placement)
                if attempt.place() is None:
                    failure.reason = SLICE_FULL
        return False

    def domains(self, topology: Topology, placements: Sequence[Placement]) -> TopologyAssignment | None:
        try:
            tree = self._network.find(topology.levels, placements[0].pod).tree
        except Invalid:
            return None
        rows = [each.row for each in placements if tree.codes[0][each.row] == 0]
        # A pod shows its own node.
        hosts = tree.levels[-1] == HOSTNAME and tree.depth > 1
        for level in range(tree.depth - hosts, 0, -1) if rows else ():
            counts = sorted(Counter(tree.codes[level][rows].tolist()).items())
            if len(counts) <= _MAX_SHOWN:
                domains = (DomainAssignment(tree.paths[level][code], count) for code, count in counts)
                return TopologyAssignment(tree.levels[1 : level + 1], tuple(domains))
        return None

    def _options(self, unit: Unit, option: Option) -> Iterator[Option | Rejection]:
        cluster, scopes = self.cluster, Scopes(self.cluster, self._network)
        within, _ = cluster.planning
        try:
            whole = scopes.read(option.members, option.notes[RANKED])
        except Invalid as problem:
            yield Rejection(str(problem), reason=INVALID, subject=_Waits())
            return
        *larger, least = sizes(cluster, whole, option, within)
        notes = {self.name: tuple(scopes.warnings)} if scopes.warnings else {}
        if ONCE_CLEARED in option.notes:
            aim = lambda prices: Targets(prices, within).of(least)  # noqa: E731
            yield Option(tuple(anchored(least).values()), len(least.members), {AIM: aim})
            return
        for scope in (*larger, least):
            if found := self._best(unit, option, scope):
                masks = {node: cluster.nodes.mask(node) for node in {each.node for each in found}}
                members = tuple(Member(each.pod, masks[each.node]) for each in found)
                yield Option(members, min(option.need, len(members)), {**notes, TRIED: found})
        misses = Misses(cluster, within)
        # Counting has not tried other choices of an elastic gang's members, which the planner can.
        scope = least if any(each.sizes for each in whole.walk()) else whole
        need = option.need if scope is whole and len(least.members) == option.need else len(least.members)
        for confined in misses.options(scope, need):
            members = tuple(confined[m.pod.uid] for m in option.members if m.pod.uid in confined)
            yield Option(members, need, notes)
        text = "; ".join([*misses.shortages, *scopes.warnings])
        yield Rejection(text, subject=_waits(least))

    def _best(self, unit: Unit, option: Option, scope: Scope) -> list[Placement] | None:
        cluster, (within, expected) = self.cluster, self.cluster.planning

        def trial(members: Sequence[Member]) -> Sequence[Placement]:
            return cluster.trial(self, unit, Option(tuple(members), 0, option.notes))

        held = [cluster.nodes.row(node) for node in expected.values() if cluster.nodes.get(node)]
        found = None
        own = cluster.holds.get(unit.key)
        # A job's room was chosen for all of it, and a preemptor's has cost victims. A waiter's is a guess.
        if len(held) >= len(scope.members) and (own is None or own.nominate or own.turn is None):
            limit = np.bincount(held, minlength=cluster.nodes.size)
            found = next(Placer(cluster, trial, len(held), limit).ways(scope, within & (limit > 0)), None)
        found = found or next(Placer(cluster, trial, len(scope.members)).ways(scope, within), None)
        order = {member.pod.uid: index for index, member in enumerate(option.members)}
        return sorted(found, key=lambda each: order[each.pod.uid]) if found else None

    def _warn(self, unit: Unit, warnings: Sequence[str]) -> None:
        cluster, pod = self.cluster, unit.pods[0]
        group = cluster.objects(POD_GROUP).get(unit.group.removeprefix("podgroup/"))
        for warning in warnings if pod.uid in cluster.pods or group else ():
            kind: AnyKind = POD_GROUP if group else POD
            cluster.record(kind, group.metadata if group else pod, "TopologySettings", warning, warning=True)


def _moves_domains(event: Event) -> bool:
    if type(event) is NodeChanged:
        return not (event.old and event.new and event.old.labels == event.new.labels)
    assert type(event) is ObjectChanged
    return not (event.old and event.new and event.old.spec == event.new.spec)


def _waits(scope: Scope) -> _Waits:
    begun = (each for each in scope.walk() if each.sizes and each.placed)
    slices = tuple(
        (seat.position or 0) // min(each.sizes.values()) for each in begun for seat in each.members
    )
    namespace = scope.members[0].ranked.pod.namespace
    return _Waits(
        frozenset(seat.ranked.pod.uid for seat in scope.placed), (namespace, slices) if slices else None
    )


def _in_slice(rejection: Rejection) -> bool:
    return isinstance(rejection.subject, _Waits) and rejection.subject.slices is not None
