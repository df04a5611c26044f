"""Which waiting pods an event may help."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from muster.framework import Event, NodeChanged, ObjectChanged, PlacementChanged, Rejection
from muster_plugins.devices.account import Account
from muster_plugins.devices.api import CLAIM, RULES, SLICE, TEMPLATE, Claim, DeviceId, TaintRule
from muster_plugins.devices.claims import Claims, Demand
from muster_plugins.devices.groups import GROUPS
from muster_plugins.devices.outlook import Outlook
from muster_plugins.devices.results import Grant
from muster_plugins.devices.supply import PoolId, Supply, pool_of
from muster_plugins.devices.taints import names, selection


class Hints:
    def __init__(self, supply: Supply, account: Account, claims: Claims) -> None:
        self._supply = supply
        self._account = account
        self._claims = claims

    def helped(self, demands: Collection[Demand], event: Event) -> Iterable[Demand]:
        if isinstance(event, PlacementChanged):
            placement = event.new or event.old
            if placement is None or (event.old and event.new) or not placement.choices:
                return ()
            grants = self._account.grants(placement)
            helped = [
                d for grant in grants if not placement.held_for for d in self._naming(demands, grant.key)
            ]
            if event.new is None:
                helped += self._wanting(demands, grants)
            return helped
        if isinstance(event, NodeChanged):
            return self._node_changed(demands, event)
        if not isinstance(event, ObjectChanged):
            return ()
        if event.kind in GROUPS:
            group, old = event.new, event.old
            changed = group and (old is None or (old.spec, old.status) != (group.spec, group.status))
            return (
                _of_group(demands, group.metadata.namespace, group.metadata.name) if group and changed else ()
            )
        if event.kind is CLAIM:
            return self._claim_changed(demands, event.old, event.new)
        if event.old and event.new and event.old.spec == event.new.spec:
            return ()
        if event.kind is SLICE:
            return self._pools_changed(demands, {pool_of(each) for each in (event.old, event.new) if each})
        if event.kind in RULES:
            return self._rule_changed(demands, event.old)
        if event.kind is TEMPLATE:
            if event.new is None:
                return ()
            template = event.new.metadata
            near = (d for d in demands if d.namespace == template.namespace)
            return [d for d in near if any(not e.claim and e.template == template.name for e in d.entries)]
        # A class that goes takes with it the taints of the rules that name it.
        return demands

    def _claim_changed(
        self, demands: Collection[Demand], old: Claim | None, new: Claim | None
    ) -> list[Demand]:
        helped = []
        if new and (old is None or old.status != new.status or _standing(old) != _standing(new)):
            helped = self._naming(demands, new.metadata.key)
            # Imagined pods know such a claim only through their group.
            if (owner := new.metadata.controller) and owner.kind == "PodGroup":
                helped += _of_group(demands, new.metadata.namespace, owner.name)
        if old and old.status.allocation and (new is None or new.status.allocation != old.status.allocation):
            helped += self._wanting(demands, [Grant.of(old, old.status.allocation)])
        return helped

    def _pools_changed(self, demands: Collection[Demand], pools: Iterable[PoolId]) -> list[Demand]:
        devices = [device for pool in pools for device in self._supply.pool(pool)]

        def helps(outlook: Outlook) -> bool:
            return outlook.wants_all or outlook.failed or any(map(outlook.concerns, devices))

        return self._where(demands, helps) + self._untainted(demands)

    def _rule_changed(self, demands: Collection[Demand], old: TaintRule | None) -> list[Demand]:
        chosen = selection(old) if old else None
        if chosen is None:
            return []
        pools = self._supply.pools(chosen.driver, chosen.pool)
        devices = [device for pool in pools for device in self._supply.pool(pool) if names(chosen, device.id)]
        helped = self._where(demands, lambda outlook: any(map(outlook.concerns, devices)))
        return helped + self._untainted(demands)

    def _untainted(self, demands: Collection[Demand]) -> list[Demand]:
        """Those that were kept from an allocated claim by a taint, and are no longer."""
        return [
            d
            for d in self._claims.faulted
            if d in demands and not isinstance(self._claims.wants(d), Rejection)
        ]

    def _node_changed(self, demands: Collection[Demand], event: NodeChanged) -> list[Demand]:
        old, node = event.old, event.new
        if node is None or (old and (old.labels, old.offered) == (node.labels, node.offered)):
            return []
        serves = cache(lambda outlook: outlook.serves(node))
        helped = []
        for demand in demands:
            wants = self._claims.wants_on(demand, node)
            if isinstance(wants, Rejection):
                continue
            if (wants.outlook is None or serves(wants.outlook)) and all(
                grant.nodes is None or grant.nodes.matches(node.name, node.labels) for grant in wants.granted
            ):
                helped.append(demand)
        return helped

    def _naming(self, demands: Collection[Demand], key: str) -> list[Demand]:
        return [demand for demand in self._claims.naming(key) if demand in demands]

    def _wanting(self, demands: Collection[Demand], grants: Iterable[Grant]) -> list[Demand]:
        """Those that could use what these have let go. Holds do not count: the waiter may be the holder."""
        published, stored = self._supply.devices, self._account.stored
        freed: dict[DeviceId, None] = {}
        for grant in grants:
            freed.update((device, None) for device in grant.devices if device not in stored.whole)
            freed.update((s.device, None) for s in grant.shares if s not in stored.shares.get(s.device, ()))
        sets = {s for device in freed if device in published for s, _ in published[device].counters}
        freed.update((sibling, None) for counter_set in sets for sibling, _ in counter_set.consumers)
        devices = [published[device] for device in freed if device in published]
        if not devices:
            return []
        return self._where(demands, lambda outlook: any(outlook.could_take(d, stored) for d in devices))

    def _where(self, demands: Collection[Demand], helps: Callable[[Outlook], bool]) -> list[Demand]:
        helps = cache(helps)
        helped = []
        for demand in demands:
            for wants, _ in self._claims.variants(demand):
                if not isinstance(wants, Rejection) and wants.outlook and helps(wants.outlook):
                    helped.append(demand)
                    break
        return helped


def _of_group(demands: Collection[Demand], namespace: str, name: str) -> list[Demand]:
    return [demand for demand in demands if demand.group == name and demand.namespace == namespace]


def _standing(claim: Claim) -> object:
    return claim.spec, claim.metadata.controller
