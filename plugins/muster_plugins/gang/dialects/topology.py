"""The topology that a pod's annotations ask for, in Kueue's words or Volcano's."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Annotated, Any

import msgspec

from muster.framework import Fields, Slices, Topology, labels

REQUIRED = "kueue.x-k8s.io/podset-required-topology"
PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"
UNCONSTRAINED = "kueue.x-k8s.io/podset-unconstrained-topology"
SLICE_LEVEL = "kueue.x-k8s.io/podset-slice-required-topology"
SLICE_SIZE = "kueue.x-k8s.io/podset-slice-size"
LAYERS = "kueue.x-k8s.io/podset-slice-required-topology-constraints"
GROUP_NAME = "kueue.x-k8s.io/podset-group-name"
VOLCANO_MODE = "volcano.sh/network-topology-mode"
VOLCANO_TIER = "volcano.sh/network-topology-highest-tier"
KUEUE_KEYS = REQUIRED, PREFERRED, UNCONSTRAINED, SLICE_LEVEL, SLICE_SIZE, LAYERS
VOLCANO_KEYS = VOLCANO_MODE, VOLCANO_TIER

NONE = Topology()
_MAX_LAYERS = 3
_Label = Annotated[
    str,
    msgspec.Meta(
        max_length=317,
        pattern=r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?\Z",
    ),
]


class NetworkTopology(Fields, frozen=True):
    mode: str = "hard"
    highest_tier_allowed: Annotated[int, msgspec.Meta(ge=0)] = 0
    highest_tier_name: str = ""

    def topology(self) -> Topology:
        """Raises ValueError."""
        if self.mode not in ("hard", "soft"):
            raise ValueError(f"the network topology's mode is {self.mode[:40]!r}, not hard or soft")
        level = f"{labels.VOLCANO_TIER}{self.highest_tier_allowed or 1}"
        if self.highest_tier_name:
            level = _label("highestTierName", labels.VOLCANO_TIER_NAME + self.highest_tier_name)
        return Topology(required=level) if self.mode == "hard" else Topology(preferred=level)


class _Layer(Fields, frozen=True, forbid_unknown_fields=True):
    topology: _Label
    size: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


def asked_in(annotations: Mapping[str, str], *, kueue: bool, volcano: bool) -> Topology:
    """One that cannot be read has a `problem`."""
    if not annotations:
        return NONE
    keys = (*(KUEUE_KEYS if kueue else ()), *(VOLCANO_KEYS if volcano else ()))
    given = tuple((key, annotations[key]) for key in keys if annotations.get(key))
    return _read(given) if given else NONE


def as_spec(topology: Topology) -> dict[str, Any]:
    spec: dict[str, Any] = msgspec.to_builtins(topology)
    return spec


@lru_cache(maxsize=1024)
def _read(items: tuple[tuple[str, str], ...]) -> Topology:
    given = dict(items)
    try:
        return _kueue(given) if given.keys() & KUEUE_KEYS else _volcano(given)
    except ValueError as error:
        return Topology(problem=str(error))


def _kueue(given: Mapping[str, str]) -> Topology:
    unconstrained = given.get(UNCONSTRAINED, "false").lower()
    if unconstrained not in ("true", "t", "1", "false", "f", "0"):
        raise ValueError(f"{UNCONSTRAINED} is {unconstrained[:40]!r}, not true or false")
    required, preferred = (_label(key, given[key]) if key in given else "" for key in (REQUIRED, PREFERRED))
    anywhere = unconstrained[0] in "t1"
    if anywhere and (required or preferred):
        raise ValueError(f"{UNCONSTRAINED} cannot go with {REQUIRED if required else PREFERRED}")
    slices = None
    for layer in _layers(given)[::-1]:
        slices = Slices(layer.topology, layer.size, slices)
    # The narrowest level with room is taken anyway, so beside a required level a preferred one adds nothing.
    return Topology(required, "" if required else preferred, slices, anywhere and not slices)


def _layers(given: Mapping[str, str]) -> list[_Layer]:
    pair = given.keys() & {SLICE_LEVEL, SLICE_SIZE}
    if LAYERS in given:
        if pair:
            raise ValueError(f"{LAYERS} cannot go with {min(pair)}")
        try:
            layers = msgspec.json.decode(given[LAYERS], type=list[_Layer])
        except msgspec.DecodeError as error:
            raise ValueError(
                f"{LAYERS} must be a JSON list of {{topology, size}}: {str(error)[:200]}"
            ) from None
        if not 1 <= len(layers) <= _MAX_LAYERS:
            raise ValueError(f"{LAYERS} has {len(layers)} layers, and may have 1 to {_MAX_LAYERS}")
        return layers
    if len(pair) == 1:
        raise ValueError(f"{SLICE_LEVEL} and {SLICE_SIZE} need each other")
    return [_Layer(_label(SLICE_LEVEL, given[SLICE_LEVEL]), _count(SLICE_SIZE, given))] if pair else []


def _volcano(given: Mapping[str, str]) -> Topology:
    tier = _count(VOLCANO_TIER, given) if VOLCANO_TIER in given else 0
    return NetworkTopology(given.get(VOLCANO_MODE, "hard").lower(), tier).topology()


def _count(key: str, given: Mapping[str, str]) -> int:
    count = labels.positive(given[key])
    if count is None or count >= 2**31:
        raise ValueError(f"{key} is {given[key][:40]!r}; it must be a whole number from 1 up")
    return count


def _label(key: str, text: str) -> str:
    try:
        return str(msgspec.convert(text, _Label))
    except msgspec.ValidationError:
        raise ValueError(f"{key} is {text[:80]!r}, which cannot name a level") from None
