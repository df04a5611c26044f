"""How many devices of each class a pod's resource claims ask for. A share counts as a part of one."""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import msgspec

from muster.framework import Cluster, Fields, Kind, Mask, Object, Shape, object_key

SUFFIX = ".deviceclass.resource.k8s.io/devices"
# Parts of a device are whole multiples of one over this, which floats add and subtract exactly.
GRAINS = 2**20
# The most that one claim can be given, and so what "all matching devices" is charged as.
_ALL = 32
_KEPT_FRACTIONS = 1024


class _Wanted(Fields, frozen=True):
    device_class_name: str = ""
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False


class _Request(Fields, frozen=True):
    exactly: dict[str, Any] | None = None
    first_available: tuple[dict[str, Any], ...] = ()


class _Devices(Fields, frozen=True):
    requests: tuple[_Request, ...] = ()


class _ClaimSpec(Fields, frozen=True):
    devices: _Devices = _Devices()


class _TemplateSpec(Fields, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class Claim(Object, frozen=True):
    spec: _ClaimSpec = _ClaimSpec()


class Template(Object, frozen=True):
    spec: _TemplateSpec = _TemplateSpec()


class _ClassSpec(Fields, frozen=True):
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    spec: _ClassSpec = _ClassSpec()


CLASS = Kind("resource.k8s.io/v1", "DeviceClass", "deviceclasses", DeviceClass, namespaced=False)
SLICE = Kind("resource.k8s.io/v1", "ResourceSlice", "resourceslices", Object, namespaced=False)
CLAIM = Kind("resource.k8s.io/v1", "ResourceClaim", "resourceclaims", Claim)
TEMPLATE = Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", Template)


class MissingClaim(LookupError):
    pass


class Devices(NamedTuple):
    """By quota resource."""

    total: dict[str, float]
    # The part of that which is in claims that other pods may use too, by their names.
    claims: dict[str, dict[str, float]]
    # Whether it may be less on some nodes than on others.
    varies: bool


class Fractions:
    """What part of a device a request is charged. It goes by the devices that are published."""

    def __init__(self, cluster: Cluster, nodes_of: Callable[[str], Mask | None]) -> None:
        """`nodes_of` gives a flavor's nodes, if it is kept to some."""
        self._cluster = cluster
        self._nodes_of = nodes_of
        # The answers that waiting work may have been refused by. None once there were too many to keep.
        self._given: dict[tuple[bytes, str], float] | None = {}

    def of(self, request: dict[str, Any], flavor: str) -> float | None:
        """The largest part of any device that would do, as none is chosen yet. None if none is shareable."""
        part = self._part(request, flavor)
        if self._given is not None:
            self._given.setdefault((msgspec.json.encode(request), flavor), part or 1)
            if len(self._given) > _KEPT_FRACTIONS:
                self._given = None
        return part

    def changed(self) -> bool:
        """Whether any answer would differ now. If so, they are all forgotten."""
        same = self._given is not None and all(
            (self._part(msgspec.json.decode(request), flavor) or 1) == part
            for (request, flavor), part in self._given.items()
        )
        if not same:
            self._given = {}
        return not same

    def _part(self, request: dict[str, Any], flavor: str) -> float | None:
        parts = self._cluster.fractions(request)
        if parts is None:
            return None
        nodes = self._nodes_of(flavor)
        part = (0 if nodes is None else parts.max(initial=0, where=nodes)) or parts.max() or 1
        return max(math.floor(part * GRAINS), 1) / GRAINS


def devices_of(
    cluster: Cluster,
    shape: Shape,
    known: Callable[[str], bool],
    part_of: Callable[[dict[str, Any], str], float | None],
) -> Devices:
    """`known` tells the resources that the queue has a rule for, and `part_of` a request's part of a device.

    Raises MissingClaim.
    """
    total: dict[str, float] = {}
    claims: dict[str, dict[str, float]] = {}
    varies = False
    for shared, spec in _claims_of(cluster, shape):
        counts: dict[str, float] = {}
        for request in spec.devices.requests:
            # Which alternative is granted is not known yet, so each class is charged its largest.
            largest: dict[str, float] = {}
            for raw in (request.exactly,) if request.exactly else request.first_available:
                wanted = _read(raw)
                if wanted.admin_access or wanted.count < 1:
                    continue
                resource = _resource(cluster, wanted.device_class_name, known)
                count: float = _ALL if wanted.allocation_mode == "All" else wanted.count
                if (part := part_of(raw, resource)) is not None:
                    varies, count = True, count * part
                largest[resource] = max(count, largest.get(resource, 0))
            _add(counts, largest)
        _add(total, counts)
        if shared and counts:
            claims[shared] = counts
    return Devices(total, claims, varies)


def _claims_of(cluster: Cluster, shape: Shape) -> Iterable[tuple[str, _ClaimSpec]]:
    """Each spec, with the claim's name unless it is the pod's alone."""
    generated = dict(shape.claimant.generated_claims) if shape.claimant else {}
    seen = set()
    for entry in shape.spec.resource_claims:
        name = entry.resource_claim_name or generated.get(entry.name)
        if name and name not in seen:
            seen.add(name)
            claim = cluster.objects(CLAIM).get(object_key(shape.namespace, name))
            if claim is None:
                raise MissingClaim(f"ResourceClaim {name} does not exist, so its devices cannot be charged")
            owner = claim.metadata.controller
            yield (
                name if entry.resource_claim_name or (owner and owner.kind == "PodGroup") else "",
                claim.spec,
            )
        elif not name and entry.name not in generated:
            name = entry.resource_claim_template_name or ""
            template = cluster.objects(TEMPLATE).get(object_key(shape.namespace, name))
            if template is None:
                raise MissingClaim(
                    f"ResourceClaimTemplate {name} does not exist, so its devices cannot be charged"
                )
            yield "", template.spec.spec


def _read(raw: dict[str, Any]) -> _Wanted:
    try:
        return msgspec.convert(raw, _Wanted)
    except msgspec.ValidationError as error:
        raise MissingClaim(f"a resource claim cannot be read, so it cannot be charged: {error}") from None


def _resource(cluster: Cluster, class_name: str, known: Callable[[str], bool]) -> str:
    """So one quota for a resource such as `nvidia.com/gpu` can cover all ways to ask for those devices."""
    own, device_class = class_name + SUFFIX, cluster.objects(CLASS).get(class_name)
    extended = device_class.spec.extended_resource_name if device_class else ""
    return extended if extended and known(extended) and not known(own) else own


def _add(total: dict[str, float], more: dict[str, float]) -> None:
    for resource, amount in more.items():
        amount += total.get(resource, 0)
        total[resource] = amount if amount % 1 else int(amount)
