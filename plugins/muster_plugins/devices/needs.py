"""What a claim's spec asks for, with its device classes looked up and its selectors compiled."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import msgspec

from muster.framework import Fields, Quantity, Toleration
from muster_plugins.devices.api import MAX_DEVICES_PER_CLAIM, DeviceClass, DeviceSelector, Json
from muster_plugins.devices.capacity import Amounts, amounts
from muster_plugins.devices.selectors import NoCel, selector

_MAX_REQUESTS = 32
_MAX_ALTERNATIVES = 8

_Part = TypeVar("_Part", bound=Fields)


class Unusable(Exception):
    """No node could serve the claim as things are."""


class _Wanted(Fields, frozen=True):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 1
    admin_access: bool = False
    tolerations: tuple[Toleration, ...] = ()
    capacity: Json = {}


class _Capacity(Fields, frozen=True):
    requests: dict[str, Quantity] = {}


class _Request(Fields, frozen=True):
    name: str = ""
    exactly: Json | None = None
    first_available: tuple[Json, ...] = ()


class Constraint(Fields, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class _Devices(Fields, frozen=True):
    requests: tuple[Json, ...] = ()
    constraints: tuple[Json, ...] = ()
    config: tuple[Json, ...] = ()


class _Spec(Fields, frozen=True):
    devices: Json = {}


class Wish(NamedTuple):
    """All that decides which devices suit a request, and how much of each it takes."""

    # The class's expressions, then the request's.
    expressions: tuple[str, ...]
    capacity: Amounts = ()
    tolerations: tuple[Toleration, ...] = ()


class Alternative(NamedTuple):
    # "request", or "request/subrequest".
    name: str
    device_class: DeviceClass
    wish: Wish
    # None means all that match.
    number: int | None
    admin: bool

    def named_in(self, requests: tuple[str, ...] | list[str]) -> bool:
        return not requests or self.name in requests or self.name.partition("/")[0] in requests


@dataclass(frozen=True, slots=True, eq=False)
class Needs:
    # For each request, its alternatives in order of preference.
    requests: tuple[tuple[Alternative, ...], ...]
    constraints: tuple[Constraint, ...]
    config: tuple[Json, ...]


def read_needs(spec: Json, classes: Mapping[str, DeviceClass]) -> Needs:
    """Raises Unusable."""
    devices = _read(_read(spec, _Spec).devices, _Devices)
    if max(len(devices.requests), len(devices.constraints)) > _MAX_REQUESTS:
        raise Unusable(f"the claim has more than {_MAX_REQUESTS} requests or constraints")
    requests = tuple(_alternatives(_read(request, _Request), classes) for request in devices.requests)
    least = sum(min(option.number or 1 for option in request) for request in requests)
    if least > MAX_DEVICES_PER_CLAIM:
        raise Unusable(
            f"number of requested devices {least} exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
        )
    constraints = tuple(_read(constraint, Constraint) for constraint in devices.constraints)
    if not all(bool(each.match_attribute) != bool(each.distinct_attribute) for each in constraints):
        raise Unusable("the claim has a constraint of a type that muster does not support")
    return Needs(requests, constraints, devices.config)


def class_wish(device_class: DeviceClass) -> Wish:
    """Of a request that only names the class. Raises Unusable."""
    return Wish(tuple(_expressions(device_class.spec.selectors, f"class {device_class.metadata.name}: ")))


def _alternatives(request: _Request, classes: Mapping[str, DeviceClass]) -> tuple[Alternative, ...]:
    if (request.exactly is None) == (not request.first_available):
        raise Unusable(f"request {request.name}: it needs one of exactly and firstAvailable")
    if len(request.first_available) > _MAX_ALTERNATIVES:
        raise Unusable(f"request {request.name}: it has more than {_MAX_ALTERNATIVES} alternatives")
    alternatives = []
    for raw in request.first_available or (request.exactly or {},):
        name = f"{request.name}/{raw.get('name')}" if request.first_available else request.name
        try:
            alternatives.append(_alternative(name, _read(raw, _Wanted), classes))
        except Unusable as error:
            raise Unusable(f"request {name}: {error}") from None
    return tuple(alternatives)


def _alternative(name: str, wanted: _Wanted, classes: Mapping[str, DeviceClass]) -> Alternative:
    device_class = classes.get(wanted.device_class_name)
    if device_class is None:
        raise Unusable(f"device class {wanted.device_class_name} does not exist")
    if wanted.allocation_mode not in ("ExactCount", "All"):
        raise Unusable(f"muster does not support allocationMode {wanted.allocation_mode}")
    number = None if wanted.allocation_mode == "All" else wanted.count
    if number is not None and number < 1:
        raise Unusable("count must be at least 1")
    expressions = (
        *_expressions(device_class.spec.selectors, f"class {wanted.device_class_name}: "),
        *_expressions(wanted.selectors, ""),
    )
    try:
        capacity = amounts(_read(wanted.capacity, _Capacity).requests)
    except ValueError as error:
        raise Unusable(f"capacity: {error}") from None
    wish = Wish(expressions, capacity, wanted.tolerations)
    return Alternative(name, device_class, wish, number, wanted.admin_access)


def _expressions(selectors: tuple[DeviceSelector, ...], source: str) -> list[str]:
    expressions = []
    for index, each in enumerate(selectors):
        if each.cel is None:
            raise Unusable(f"{source}selector #{index} is of a type that muster does not support")
        try:
            selector(each.cel.expression)
        except NoCel as error:
            raise Unusable(f"{source}selector #{index}: {error}") from None
        except ValueError as error:
            raise Unusable(f"{source}selector #{index}: CEL compile error: {error}") from None
        expressions.append(each.cel.expression)
    return expressions


def _read(raw: Json, into: type[_Part]) -> _Part:
    """A field that is not known here would change what the claim means, so it is refused."""
    for key, value in raw.items():
        if value and key not in into.__struct_encode_fields__:
            raise Unusable(f"muster does not support {key}")
    try:
        return msgspec.convert(raw, into)
    except msgspec.ValidationError as error:
        raise Unusable(str(error)) from None
