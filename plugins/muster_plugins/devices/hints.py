"""Which waiting pods an event may help."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from muster.framework import Event, NodeChanged, ObjectChanged, PlacementChanged, Rejection
from muster_plugins.devices.account import Account, Grant
from muster_plugins.devices.api import CLAIM, SLICE, TEMPLATE, Claim, DeviceId, Slice
from muster_plugins.devices.claims import Claims, Demand
from muster_plugins.devices.outlook import Outlook
from muster_plugins.devices.supply import Supply, pool_of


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
                helped += self._wanting(demands, [device for grant in grants for device in grant.devices])
            return helped
        if isinstance(event, NodeChanged):
            return self._node_changed(demands, event)
        if not isinstance(event, ObjectChanged):
            return ()
        if event.kind is CLAIM:
            return self._claim_changed(demands, event.old, event.new)
        if event.old and event.new and event.old.spec == event.new.spec:
            return ()
        if event.kind is SLICE:
            return self._slice_changed(demands, event.old, event.new)
        if event.new is None:
            return ()
        if event.kind is TEMPLATE:
            template = event.new.metadata
            wanted = ("", template.name)
            return [d for d in demands if d.namespace == template.namespace and wanted in d.entries]
        return demands

    def _claim_changed(
        self, demands: Collection[Demand], old: Claim | None, new: Claim | None
    ) -> list[Demand]:
        helped = []
        if new and (old is None or old.status != new.status or _standing(old) != _standing(new)):
            helped = self._naming(demands, new.metadata.key)
        if old and old.status.allocation and (new is None or new.status.allocation != old.status.allocation):
            helped += self._wanting(demands, Grant.of(old, old.status.allocation).devices)
        return helped

    def _slice_changed(
        self, demands: Collection[Demand], old: Slice | None, new: Slice | None
    ) -> list[Demand]:
        devices = [device for each in (old, new) if each for device in self._supply.pool(pool_of(each))]

        def helps(outlook: Outlook) -> bool:
            return outlook.wants_all or outlook.failed or any(map(outlook.concerns, devices))

        return self._where(demands, helps)

    def _node_changed(self, demands: Collection[Demand], event: NodeChanged) -> list[Demand]:
        old, node = event.old, event.new
        if node is None or (old and old.labels == node.labels):
            return []
        serves = cache(lambda outlook: outlook.serves(node))
        helped = []
        for demand in demands:
            wants = self._claims.wants(demand)
            if isinstance(wants, Rejection):
                continue
            if (wants.outlook is None or serves(wants.outlook)) and all(
                grant.nodes is None or grant.nodes.matches(node.name, node.labels) for grant in wants.granted
            ):
                helped.append(demand)
        return helped

    def _naming(self, demands: Collection[Demand], key: str) -> list[Demand]:
        return [demand for demand in self._claims.naming(key) if demand in demands]

    def _wanting(self, demands: Collection[Demand], freed: Iterable[DeviceId]) -> list[Demand]:
        """A device that a hold has is not left out, since the waiter may be its holder."""
        published = self._supply.devices
        devices = [published[d] for d in freed if d in published and not self._account.owner((d,))]
        return self._where(demands, lambda outlook: any(map(outlook.concerns, devices))) if devices else []

    def _where(self, demands: Collection[Demand], helps: Callable[[Outlook], bool]) -> list[Demand]:
        helps = cache(helps)
        helped = []
        for demand in demands:
            wants = self._claims.wants(demand)
            if not isinstance(wants, Rejection) and wants.outlook and helps(wants.outlook):
                helped.append(demand)
        return helped


def _standing(claim: Claim) -> object:
    return claim.spec, claim.metadata.controller
