"""Dynamic Resource Allocation: finds devices for a pod's resource claims, and writes the allocation."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count, islice
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from muster.framework import (
    AnyKind,
    Attempt,
    Cluster,
    Counts,
    Event,
    Mask,
    Node,
    NodeChanged,
    ObjectChanged,
    Placement,
    PlacementChanged,
    Plugin,
    Pod,
    Refusals,
    Rejection,
    Scores,
    Settings,
    Shape,
)
from muster_plugins.devices.api import (
    CLAIM,
    CLASS,
    RULES,
    SLICE,
    TEMPLATE,
    Claim,
    DeviceClass,
    Slice,
    TaintRule,
)
from muster_plugins.devices.claims import Claims, Demand, Wants
from muster_plugins.devices.extended_claims import ExtendedClaims, key_for
from muster_plugins.devices.groups import GROUPS
from muster_plugins.devices.hints import Hints
from muster_plugins.devices.in_use import UNLIMITED
from muster_plugins.devices.packing import Packing
from muster_plugins.devices.readiness import await_binding
from muster_plugins.devices.remedies import Remedies
from muster_plugins.devices.results import Grant, allocation
from muster_plugins.devices.supply import Supply, pool_of
from muster_plugins.devices.taints import Rules, flaw, selection
from muster_plugins.devices.writer import STRANDED_SECONDS, Writer

_ELSEWHERE = Rejection("resourceclaim not available on the node")


class DevicesArgs(Settings, frozen=True):
    # How long a driver may take to meet a device's binding conditions, before the pod tries again.
    bind_timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 600


class Devices(Plugin[Demand]):
    Args = DevicesArgs
    position = 350
    weight = 2
    watches = (CLAIM, TEMPLATE, CLASS, SLICE, *RULES, *GROUPS)
    observes = (CLAIM, CLASS, SLICE, *RULES, NodeChanged, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: DevicesArgs) -> None:
        super().__init__(name, cluster, args)
        self._rules = Rules(cluster)
        self._supply = Supply(cluster.nodes, self._rules.taints)
        self._claims = claims = Claims(cluster, name, self._supply)
        self._account = self.ledger = claims.account
        self._extended = claims.extended
        self._hints = Hints(self._supply, self._account, claims)
        self._writer = Writer(
            cluster, self._supply, self._account, lambda key: (d.uid for d in claims.naming(key))
        )
        self._extended_claims = ExtendedClaims(cluster, self._writer, claims.mappings_refused)
        self._remedies = Remedies(self, self._account, claims, self._writer)
        self._packing = Packing(cluster, self._supply, claims)
        self._serial = count()

    def demand(self, shape: Shape) -> Demand | None:
        return self._claims.demand(shape) if self._account.counts(shape) else None

    def offers(self, node: Node) -> Mapping[str, int]:
        return self._extended.offers(node)

    def fractions(self, request: Mapping[str, Any]) -> Scores | None:
        if not self._supply.shareable:
            return None
        needs = self._claims.needs({"devices": {"requests": [{"exactly": request}]}})
        outlook = None if isinstance(needs, str) else self._claims.outlook((needs,))
        return next(iter(outlook.stocks.values())).fractions() if outlook else None

    def filter(self, demand: Demand) -> Refusals:
        refusals: list[tuple[Rejection, Mask]] = []
        variants = self._claims.variants(demand)
        for wants, nodes in variants:
            found = self._refusals(wants)
            # What is wrong with the pod's own claims is wrong everywhere.
            if nodes is None or (isinstance(found, Rejection) and all(w == found for w, _ in variants)):
                return found
            refusals += (
                [(found, nodes)] if isinstance(found, Rejection) else [(r, m & nodes) for r, m in found]
            )
        return refusals

    def likeness(self, demand: Demand) -> Hashable:
        wants = self._claims.wants(demand)
        if isinstance(wants, Rejection):
            return demand
        shared = frozenset(claim.metadata.uid for claim, _ in wants.open if claim and self._shared(claim))
        return wants.outlook, shared, frozenset(grant.nodes for grant in wants.granted), demand.extended

    def copies(self, demand: Demand) -> Counts | None:
        def of(wants: Wants | Rejection) -> Counts | None:
            if isinstance(wants, Rejection):
                return np.zeros(self.cluster.nodes.size, np.int64)
            own = tuple(needs for claim, needs in wants.open if claim is None or not self._shared(claim))
            outlook = self._claims.outlook(own)
            return outlook.copies() if outlook else None

        return _merged([(of(wants), nodes) for wants, nodes in self._claims.variants(demand)], UNLIMITED)

    def score(self, demand: Demand, nodes: Mask) -> Scores | None:
        if not demand.entries:
            return None  # the score of `resources` packs extended resources, however they are served
        packed = self._packing.covers
        scored = [
            (outlook.score(nodes if some is None else nodes & some, fullness=not packed(outlook)), some)
            for wants, some in self._claims.variants(demand)
            if not isinstance(wants, Rejection) and (outlook := wants.outlook)
        ]
        return _merged(scored, 0)

    def assign(self, demand: Demand, pod: Pod, node: Node) -> tuple[Grant, ...] | Rejection | None:
        wants = self._claims.wants_on(demand, node)
        if isinstance(wants, Rejection):
            return wants
        picks = wants.outlook.allocate(node, self._packing.order(wants.outlook)) if wants.outlook else []
        if isinstance(picks, Rejection):
            return picks
        made = []
        for index, (claim, needs) in enumerate(wants.open):
            own = [pick for pick in picks if pick.claim == index]
            made.append(Grant.of(claim, allocation(needs, own, node.name, f"{pod.uid} {next(self._serial)}")))
        if wants.extension:
            made[-1] = replace(made[-1], key=key_for(pod), extended=wants.extension)
        return (*wants.granted, *made) or None

    async def prepare(self, demand: Demand, placement: Placement) -> str | None:
        pod, grants = placement.pod, list(self._account.grants(placement))
        if (demand.entries and not grants) or not all(grant.key for grant in grants):
            return "no devices were chosen for the pod's resource claims"
        if demand.extended and not any(grant.extended for grant in grants):
            # An earlier try may have been on a node without the device plugin.
            key = key_for(pod)
            if key in self.cluster.objects(CLAIM) and (
                problem := await self._extended_claims.remove(pod, key)
            ):
                return problem
        groups, versions = self._claims.groups(demand), {}
        for index, grant in enumerate(grants):
            if grant.extended:
                provided = await self._extended_claims.provide(pod, grant)
                if isinstance(provided, str):
                    return provided
                grants[index], versions[grant.key] = provided
            else:
                group = groups.get(grant.key)
                version = await self._writer.reserve(pod, grant, group.consumer if group else None)
                if isinstance(version, str):
                    return version
                versions[grant.key] = version
        return await await_binding(self.cluster, pod, grants, versions, self.args.bind_timeout_seconds)

    async def unprepare(self, demand: Demand, placement: Placement) -> None:
        groups = self._claims.groups(demand)
        if own := [key for key in demand.keys if key not in groups]:
            await self._writer.withdraw(placement.pod, own)
        for key, group in groups.items():
            # By then the other members of a commit that failed have lost their placements too.
            self._writer.deallocate(key, group.metadata.uid, STRANDED_SECONDS)
        for grant in self._account.grants(placement):
            if grant.extended:
                await self._extended_claims.remove(placement.pod, grant.key)

    def hints(self, demands: Collection[Demand], event: Event) -> Iterable[Demand]:
        return self._hints.helped(demands, event)

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            placement = event.new or event.old
            assert placement is not None
            shape, extended = placement.pod.shape, self._extended.resources
            if shape.spec.resource_claims or (extended and not extended.isdisjoint(shape.requests)):
                self._account.placement_changed(event)
                for grant in self._account.grants(placement) if event.new is None else ():
                    self._writer.review(grant.key)
                if event.new is None and extended and not placement.held_for:
                    self._extended_claims.review(key_for(placement.pod))
        elif type(event) is NodeChanged:
            if event.new and (event.old is None or event.old.labels != event.new.labels):
                self._supply.touch(event.new.name)
            if event.new:
                self._extended.node_changed(event.new)
        elif type(event) is ObjectChanged:
            if event.kind is CLAIM:
                self._claim_changed(event.old, event.new)
            elif event.kind is SLICE:
                self._slice_changed(event.old, event.new)
            elif event.kind is CLASS:
                self._class_changed(event.old, event.new)
            else:
                self._rule_changed(event.kind, event.old, event.new)

    async def start(self) -> None:
        cluster = self.cluster
        foreign: set[str] = set()
        for pod in cluster.pods.values() if cluster.objects(CLAIM) else ():
            ours = pod.shape.spec.scheduler_name in cluster.config.scheduler_names
            if not ours and not pod.node and (demand := self.demand(pod.shape)):
                foreign.update(demand.keys)
        self._writer.begin(foreign)
        for key, claim in cluster.objects(CLAIM).items():
            # Or a gang that is rolled forward would find its devices taken by its own earlier claims.
            if self._extended_claims.left_over(claim):
                self._account.write_off(key)
                self._extended_claims.review(key)
        for kind in RULES:
            for rule in cluster.objects(kind).values():
                self._report(kind, rule)

    async def remedy(self, attempt: Attempt) -> bool:
        shapes = dict.fromkeys(pod.shape for pod in attempt.unit.pods)
        demands = [demand for shape in shapes if (demand := self.demand(shape))]
        return bool(demands) and self._remedies.apply(attempt, demands)

    def gpus_on(self, node: str) -> tuple[float, float]:
        """For the live page: how many of the node's own GPUs claims have, and how many there are."""
        devices = (device for device in self._supply.local.get(node, ()) if "gpu" in device.id[0])
        return self._account.stored.fullness(devices)

    def _refusals(self, wants: Wants | Rejection) -> Rejection | list[tuple[Rejection, Mask]]:
        if isinstance(wants, Rejection):
            return wants
        refusals = wants.outlook.refusals() if wants.outlook else []
        selectors = [grant.nodes for grant in wants.granted if grant.nodes is not None]
        if isinstance(refusals, Rejection) or not selectors:
            return refusals
        within = np.logical_and.reduce([self._supply.reach(selector) for selector in selectors])
        return [(_ELSEWHERE, ~within), *((rejection, mask & within) for rejection, mask in refusals)]

    def _slice_changed(self, old: Slice | None, new: Slice | None) -> None:
        supply = self._supply
        revision = supply.revision
        pools = {pool_of(each) for each in (old, new) if each}
        before = [device.place for pool in pools for device in supply.pool(pool)]
        supply.slice_changed(old, new)
        if supply.revision == revision:
            return
        if self._extended.resources:
            places = dict.fromkeys(
                [*before, *(device.place for pool in pools for device in supply.pool(pool))]
            )
            names = [place for place in places if isinstance(place, str)]
            self.cluster.refresh_nodes(names if len(names) == len(places) else None)

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        device_class = new or old
        assert device_class is not None
        self._claims.classes_changed()
        if self._extended.classes_changed():
            self.cluster.refresh_demands()
            for placement in self.cluster.placements():
                self.observe(PlacementChanged(None, placement))
        for chosen in self._rules.by_class(device_class.metadata.name):
            self._supply.retaint(self._supply.pools(chosen.driver, chosen.pool))

    def _rule_changed(self, kind: AnyKind, old: TaintRule | None, new: TaintRule | None) -> None:
        if old and new and old.spec == new.spec:
            return
        self._rules.changed(kind, old, new)
        for chosen in (selection(rule) for rule in (old, new) if rule):
            self._supply.retaint(self._supply.pools(chosen.driver, chosen.pool) if chosen else ())
        if new and self.cluster.leading:
            self._report(kind, new)

    def _report(self, kind: AnyKind, rule: TaintRule) -> None:
        if problem := flaw(rule):
            note = f"muster applies this rule to no device: {problem}"
            self.cluster.record(kind, rule.metadata, "RuleUnusable", note, warning=True)

    def _claim_changed(self, old: Claim | None, new: Claim | None) -> None:
        claim = new or old
        assert claim is not None
        for grant in self._account.claim_changed(claim.metadata.key, old, new):
            self._writer.came_to_nothing(grant)
        self._review(claim.metadata.key)

    def _review(self, key: str) -> None:
        self._writer.review(key)
        self._extended_claims.review(key)

    def _shared(self, claim: Claim) -> bool:
        """Whether several pods name it, or may: imagined pods can have one demand between them."""
        uids = [demand.uid for demand in islice(self._claims.naming(claim.metadata.key), 2)]
        return len(uids) != 1 or uids[0] not in self.cluster.pods


def _merged(parts: Sequence[tuple[NDArray[Any] | None, Mask | None]], otherwise: int) -> NDArray[Any] | None:
    """Each part's values on its own nodes."""
    merged = None
    for values, nodes in parts:
        if nodes is None:
            return values
        if values is not None:
            merged = np.where(nodes, values, otherwise if merged is None else merged)
    return merged
