"""Choosing devices on one node.

Only alternatives and the values of `matchAttribute` are searched. Given those, fitting devices to
requests is a bipartite matching, so requests that overlap cost no backtracking.
"""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import NamedTuple

from muster.framework import NodeSelector, Requirement
from muster_plugins.devices.api import MAX_DEVICES_PER_CLAIM, DeviceId, Json
from muster_plugins.devices.needs import Alternative, Needs
from muster_plugins.devices.supply import Device

MAX_STEPS = 1000

# For a claim's index and a constraint's, the value that all of its devices must have.
_Values = dict[tuple[int, int], Hashable]
# For each device in use, the index of the pick that has it.
_Matching = dict[Hashable, tuple[int, Device]]


class GaveUp(Exception):
    pass


class Pick(NamedTuple):
    claim: int
    # Which of the request's alternatives this is.
    rank: int
    alternative: Alternative
    number: int
    devices: list[Device]


class Allocator:
    def __init__(
        self,
        claims: Sequence[Needs],
        offered: Callable[[Alternative], list[Device]],
        taken: Container[DeviceId],
    ) -> None:
        self._claims = claims
        self._offered = offered
        self._taken = taken
        self._requests = [
            (index, request) for index, needs in enumerate(claims) for request in needs.requests
        ]
        # A claim that only observes may have the very devices that the pod's other claims get.
        self._observers = [all(o.admin for request in needs.requests for o in request) for needs in claims]
        self._steps = 0

    def run(self) -> list[Pick] | None:
        """One pick for each request, with the earliest alternatives that fit. Raises GaveUp."""
        found = self._extend([], {}, {})
        if found is None:
            return None
        picks, matching = found
        given: list[list[Device]] = [[] for _ in picks]
        for index, device in matching.values():
            given[index].append(device)
        return [pick._replace(devices=devices) for pick, devices in zip(picks, given, strict=True)]

    def _extend(
        self, picks: list[Pick], values: _Values, matching: _Matching
    ) -> tuple[list[Pick], _Matching] | None:
        if len(picks) == len(self._requests):
            return picks, matching
        claim, alternatives = self._requests[len(picks)]
        room = MAX_DEVICES_PER_CLAIM - sum(pick.number for pick in picks if pick.claim == claim)
        for rank, alternative in enumerate(alternatives):
            devices = self._offered(alternative)
            number = alternative.number or len(devices)
            if not alternative.admin:
                devices = [device for device in devices if device.id not in self._taken]
            if not 0 < number <= min(room, len(devices)):
                continue
            constraints = [
                ((claim, index), constraint.match_attribute)
                for index, constraint in enumerate(self._claims[claim].constraints)
                if alternative.named_in(constraint.requests)
            ]
            for agreed, candidates in _agreeing(devices, number, constraints, values):
                self._steps += 1
                if self._steps > MAX_STEPS:
                    raise GaveUp
                longer, grown = [*picks, Pick(claim, rank, alternative, number, candidates)], dict(matching)
                fits = all(self._augment(longer, len(picks), grown, set()) for _ in range(number))
                if fits and (found := self._extend(longer, agreed, grown)):
                    return found
        return None

    def _augment(self, picks: list[Pick], index: int, matching: _Matching, visited: set[int]) -> bool:
        """Give one more device to a pick, if need be by having others swap theirs."""
        visited.add(index)
        pick = picks[index]
        scope = pick.claim if self._observers[pick.claim] else None
        for device in pick.devices:
            if (scope, device) not in matching:
                matching[scope, device] = index, device
                return True
        for device in pick.devices:
            holder = matching[scope, device][0]
            if holder not in visited and self._augment(picks, holder, matching, visited):
                matching[scope, device] = index, device
                return True
        return False


def _agreeing(
    devices: list[Device], number: int, constraints: list[tuple[tuple[int, int], str]], values: _Values
) -> Iterator[tuple[_Values, list[Device]]]:
    """Each large enough group of devices that meets the constraints, and the values that it fixes."""
    if not constraints:
        yield values, devices
        return
    groups: dict[tuple[Hashable, ...], list[Device]] = {}
    for device in devices:
        groups.setdefault(tuple(device.value("attributes", a) for _, a in constraints), []).append(device)
    # The smallest group first, which keeps larger ones whole.
    for shared, group in sorted(groups.items(), key=lambda item: len(item[1])):
        fixed = {key: value for (key, _), value in zip(constraints, shared, strict=True)}
        if (
            len(group) >= number
            and None not in shared
            and all(values.get(k, v) == v for k, v in fixed.items())
        ):
            yield values | fixed, group


def allocation(needs: Needs, picks: Sequence[Pick]) -> Json:
    """A claim's `status.allocation`."""
    results = [
        {
            "request": pick.alternative.name,
            "driver": device.id[0],
            "pool": device.id[1],
            "device": device.id[2],
        }
        | ({"adminAccess": True} if pick.alternative.admin else {})
        for pick in picks
        for device in pick.devices
    ]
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
    if term := _node_term([device for pick in picks for device in pick.devices]):
        result["nodeSelector"] = {"nodeSelectorTerms": [term]}
    return result


def _node_term(devices: list[Device]) -> Json:
    requirements: dict[str, dict[Requirement, None]] = {}
    for device in devices:
        if isinstance(device.place, str):
            return {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [device.place]}]}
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
