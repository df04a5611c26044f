"""A claim's `status.allocation`: writing it from the devices that were chosen, and reading it back."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

import msgspec

from muster.framework import Fields, NodeSelector, Quantity, Requirement, Toleration
from muster_plugins.devices.allocator import Pick
from muster_plugins.devices.api import Claim, DeviceId, Json
from muster_plugins.devices.capacity import amounts, as_quantity
from muster_plugins.devices.in_use import Offer, Share
from muster_plugins.devices.needs import Alternative, Needs
from muster_plugins.devices.supply import Device


class Result(Fields, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    admin_access: bool | None = None
    tolerations: tuple[Toleration, ...] = ()
    share_id: str | None = msgspec.field(default=None, name="shareID")
    consumed_capacity: dict[str, Quantity] = {}
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()

    @property
    def id(self) -> DeviceId:
        return self.driver, self.pool, self.device


class _Results(Fields, frozen=True):
    results: tuple[Result, ...] = ()


class _Allocation(Fields, frozen=True):
    devices: _Results = _Results()
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class Extension(NamedTuple):
    """The claim that is to be made for a pod's extended resources."""

    spec: Json
    # Which container gets which of its requests.
    mappings: list[Json]


@dataclass(frozen=True, slots=True)
class Grant:
    """The devices of one claim. A placement's choice is a tuple of these."""

    # Both are empty for the claim of an imagined pod.
    key: str
    uid: str
    allocation: Json
    results: tuple[Result, ...]
    # What nobody else may have, which leaves out admin access: whole devices, and shares.
    devices: frozenset[DeviceId]
    shares: frozenset[Share]
    nodes: NodeSelector | None
    allocated_at: datetime | None
    # Such a claim has a key, but no UID until it has been made.
    extended: Extension | None = None

    @staticmethod
    def of(claim: Claim | None, allocation: Json) -> "Grant":
        read = msgspec.convert(allocation, _Allocation)
        results = read.devices.results
        devices, shares = [], []
        for result in results:
            if not result.admin_access:
                share = result.share_id and _share(result, result.share_id)
                shares.append(share) if share else devices.append(result.id)
        key, uid = (claim.metadata.key, claim.metadata.uid) if claim else ("", "")
        taken = frozenset(devices), frozenset(shares)
        return Grant(key, uid, allocation, results, *taken, read.node_selector, read.allocation_timestamp)

    def takes_same(self, other: "Grant") -> bool:
        return self.devices == other.devices and self.shares == other.shares


def _share(result: Result, share_id: str) -> Share | None:
    """None if it cannot be told how large the share is. It is then taken to be the whole device."""
    try:
        return Share(result.id, share_id, amounts(result.consumed_capacity))
    except ValueError:
        return None


def allocation(needs: Needs, picks: Sequence[Pick], node: str, unique: str) -> Json:
    """The IDs of shares are made from `unique`, which no other allocation may have."""
    results = [_result(pick.alternative, offer, unique) for pick in picks for offer in pick.offers]
    classes = {pick.alternative.device_class.metadata.name: pick.alternative.device_class for pick in picks}
    config: list[Json] = []
    for name, device_class in classes.items():
        users = [p.alternative.name for p in picks if p.alternative.device_class.metadata.name == name]
        config += ({**entry, "source": "FromClass", "requests": users} for entry in device_class.spec.config)
    for entry in needs.config:
        requests = entry.get("requests") or ()
        if not requests or any(pick.alternative.named_in(requests) for pick in picks):
            config.append({**entry, "source": "FromClaim"})
    result: Json = {"devices": {"results": results, **({"config": config} if config else {})}}
    if term := _node_term([offer.device for pick in picks for offer in pick.offers], node):
        result["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return result


def _result(request: Alternative, offer: Offer, unique: str) -> Json:
    (driver, pool, name), spec = offer.device.id, offer.device.spec
    result: Json = {"request": request.name, "driver": driver, "pool": pool, "device": name}
    if request.admin:
        result["adminAccess"] = True
    if request.wish.tolerations:
        result["tolerations"] = msgspec.to_builtins(list(request.wish.tolerations))
    if offer.share is not None:
        result["shareID"] = str(uuid.uuid5(uuid.NAMESPACE_OID, repr((unique, request.name, offer.device.id))))
    if offer.share:
        result["consumedCapacity"] = {capacity: as_quantity(amount) for capacity, amount in offer.share}
    if spec.binding_conditions:
        result["bindingConditions"] = list(spec.binding_conditions)
        result["bindingFailureConditions"] = list(spec.binding_failure_conditions)
    return result


def _node_term(devices: list[Device], node: str) -> Json:
    requirements: dict[str, dict[Requirement, None]] = {}
    for device in devices:
        if isinstance(device.place, str) or device.spec.binds_to_node:
            return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        if isinstance(device.place, NodeSelector):
            # The API server allows a slice only one term.
            for term in device.place.node_selector_terms:
                for field, part in (
                    ("matchExpressions", term.match_expressions),
                    ("matchFields", term.match_fields),
                ):
                    if part:
                        requirements.setdefault(field, {}).update(dict.fromkeys(part))
    return {
        field: [{"key": r.key, "operator": r.operator, "values": list(r.values)} for r in part]
        for field, part in requirements.items()
    }
