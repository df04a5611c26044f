"""Dynamic Resource Allocation: finds devices for a pod's resource claims, and writes the allocation."""

from collections.abc import Collection, Hashable, Iterable
from itertools import count, islice
from typing import Annotated

import msgspec
import numpy as np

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
from muster_plugins.devices.account import RELEASE_SECONDS, Account
from muster_plugins.devices.api import CLAIM, CLASS, RULES, SLICE, TEMPLATE, Claim, DeviceClass, TaintRule
from muster_plugins.devices.claims import Claims, Demand
from muster_plugins.devices.hints import Hints
from muster_plugins.devices.results import Grant, allocation
from muster_plugins.devices.supply import Supply
from muster_plugins.devices.taints import Rules, flaw, selection
from muster_plugins.devices.writer import Writer

_ELSEWHERE = Rejection("resourceclaim not available on the node")
_IMPLICIT_RESOURCE = "deviceclass.resource.kubernetes.io/"


class DevicesArgs(Settings, frozen=True):
    # How long a driver may take to meet a device's binding conditions, before the pod tries again.
    bind_timeout_seconds: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 600


class Devices(Plugin[Demand]):
    Args = DevicesArgs
    position = 350
    weight = 2
    watches = (CLAIM, TEMPLATE, CLASS, SLICE, *RULES)
    observes = (CLAIM, CLASS, SLICE, *RULES, NodeChanged, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: DevicesArgs) -> None:
        super().__init__(name, cluster, args)
        self._rules = Rules(cluster)
        self._supply = Supply(cluster.nodes, self._rules.taints)
        self._account = self.ledger = Account(cluster, name, self._supply)
        self._claims = Claims(cluster, self._supply, self._account)
        self._hints = Hints(self._supply, self._account, self._claims)
        self._writer = Writer(cluster, self._supply, self._account)
        self._serial = count()

    def demand(self, shape: Shape) -> Demand | None:
        return self._claims.demand(shape) if shape.spec.resource_claims else None

    def filter(self, demand: Demand) -> Refusals:
        wants = self._claims.wants(demand)
        if isinstance(wants, Rejection):
            return wants
        refusals = wants.outlook.refusals() if wants.outlook else []
        selectors = [grant.nodes for grant in wants.granted if grant.nodes is not None]
        if isinstance(refusals, Rejection) or not selectors:
            return refusals
        within = np.logical_and.reduce([self._supply.reach(selector) for selector in selectors])
        return [(_ELSEWHERE, ~within), *((rejection, mask & within) for rejection, mask in refusals)]

    def likeness(self, demand: Demand) -> Hashable:
        wants = self._claims.wants(demand)
        if isinstance(wants, Rejection):
            return demand
        shared = frozenset(claim.metadata.uid for claim, _ in wants.open if claim and self._shared(claim))
        return wants.outlook, shared, frozenset(grant.nodes for grant in wants.granted)

    def copies(self, demand: Demand) -> Counts | None:
        wants = self._claims.wants(demand)
        if isinstance(wants, Rejection):
            return np.zeros(self.cluster.nodes.size, np.int64)
        own = tuple(needs for claim, needs in wants.open if claim is None or not self._shared(claim))
        outlook = self._claims.outlook(own)
        return outlook.copies() if outlook else None

    def score(self, demand: Demand, nodes: Mask) -> Scores | None:
        wants = self._claims.wants(demand)
        return None if isinstance(wants, Rejection) or not wants.outlook else wants.outlook.score(nodes)

    def assign(self, demand: Demand, pod: Pod, node: Node) -> tuple[Grant, ...] | Rejection:
        wants = self._claims.wants(demand)
        if isinstance(wants, Rejection):
            return wants
        picks = wants.outlook.allocate(node) if wants.outlook else []
        if isinstance(picks, Rejection):
            return picks
        made = []
        for index, (claim, needs) in enumerate(wants.open):
            own = [pick for pick in picks if pick.claim == index]
            made.append(Grant.of(claim, allocation(needs, own, node.name, f"{pod.uid} {next(self._serial)}")))
        return (*wants.granted, *made)

    async def prepare(self, demand: Demand, placement: Placement) -> str | None:
        grants = self._account.grants(placement)
        if not grants or not all(grant.key for grant in grants):
            return "no devices were chosen for the pod's resource claims"
        for grant in grants:
            if problem := await self._writer.reserve(placement.pod, grant):
                return problem
        return await self._writer.await_binding(placement.pod, grants, self.args.bind_timeout_seconds)

    async def unprepare(self, demand: Demand, placement: Placement) -> None:
        await self._writer.withdraw(placement.pod, demand.keys)

    def hints(self, demands: Collection[Demand], event: Event) -> Iterable[Demand]:
        return self._hints.helped(demands, event)

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            placement = event.new or event.old
            if placement and placement.pod.shape.spec.resource_claims:
                self._account.placement_changed(event)
                for grant in self._account.grants(placement) if event.new is None else ():
                    self._writer.review(grant.key)
        elif type(event) is NodeChanged:
            if event.new and (event.old is None or event.old.labels != event.new.labels):
                self._supply.touch(event.new.name)
        elif type(event) is ObjectChanged:
            if event.kind is CLAIM:
                self._claim_changed(event.old, event.new)
            elif event.kind is SLICE:
                self._supply.slice_changed(event.old, event.new)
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
        for kind in RULES:
            for rule in cluster.objects(kind).values():
                self._report(kind, rule)

    async def remedy(self, attempt: Attempt) -> bool:
        self._note_extended_resources(attempt)
        demands = [demand for pod in attempt.unit.pods if (demand := self.demand(pod.shape))]
        return bool(demands) and (self._deallocate(attempt, demands) or self._await_release(attempt, demands))

    def _deallocate(self, attempt: Attempt, demands: list[Demand]) -> bool:
        """An allocation that no placed pod uses may be all that ties the unit to a node that will not do."""
        waiting = {demand.uid for demand in demands}
        found = False
        users = {key: demand for demand in demands for key in demand.keys}
        for key, demand in users.items():
            claim = self.cluster.objects(CLAIM).get(key)
            if claim is None or claim.status.allocation is None or demand.uid not in self.cluster.pods:
                continue
            ties = claim.consumers or "nodeSelector" in claim.status.allocation
            hinders = ties and attempt.failure.helpable is not None
            faulty = self._claims.fault(claim, Grant.of(claim, claim.status.allocation))
            if (hinders or faulty) and self._account.consumers(claim) <= waiting:
                self._writer.deallocate(key)
                message = "Deallocating its resource claims to try other nodes."
                attempt.note(self, Rejection(message, subject=demand))
                found = True
        return found

    def _await_release(self, attempt: Attempt, demands: list[Demand]) -> bool:
        """Nobody is to be evicted for devices that the controller manager is about to free."""
        cluster, ended = self.cluster, self._account.ended()
        if not ended:
            return False
        hold = cluster.holds.get(attempt.unit.key)
        with attempt.what_if() as what_if, self._account.released(ended):
            for node in {placement.node for placement in hold.placements} if hold else ():
                for placement in cluster.placements(node):
                    if not placement.held_for and cluster.disruption.leaving(placement.pod):
                        what_if.remove(placement)
            if attempt.place() is None:
                return False
        for demand in demands:
            attempt.note(self, Rejection("Waiting for devices to be released.", subject=demand))
        attempt.retry_at(cluster.now() + RELEASE_SECONDS)
        return True

    def _note_extended_resources(self, attempt: Attempt) -> None:
        pod = attempt.failure.pod
        for name, device_class in self.cluster.objects(CLASS).items() if pod else ():
            for resource in (device_class.spec.extended_resource_name, _IMPLICIT_RESOURCE + name):
                if pod and resource in pod.shape.requests:
                    message = (
                        f"muster does not serve {resource} from device class {name} (DRAExtendedResource)."
                    )
                    attempt.note(self, Rejection(message, subject=Demand("", "", "", ())))

    def _class_changed(self, old: DeviceClass | None, new: DeviceClass | None) -> None:
        device_class = new or old
        assert device_class is not None
        self._claims.classes_changed()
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
        self._writer.review(claim.metadata.key)

    def _shared(self, claim: Claim) -> bool:
        """Whether several pods name it, or may: imagined pods can have one demand between them."""
        uids = [demand.uid for demand in islice(self._claims.naming(claim.metadata.key), 2)]
        return len(uids) != 1 or uids[0] not in self.cluster.pods
