"""Nodes, reduced to what scheduling reads, so that a heartbeat decodes to an equal value."""

import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import msgspec

from muster.model.extra import read_extra
from muster.model.labels import FLAVOR_TOLERATIONS, GUARDED
from muster.model.objects import Condition, Fields, Object, drop_unread, epoch
from muster.model.quantity import Amounts, Quantity, to_amounts


class Taint(Fields, frozen=True):
    key: str = ""
    value: str = ""
    effect: str = ""

    @property
    def hard(self) -> bool:
        return self.effect in ("NoSchedule", "NoExecute")


class Toleration(Fields, frozen=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        if (self.effect and self.effect != taint.effect) or (self.key and self.key != taint.key):
            return False
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(toleration.tolerates(taint) for toleration in tolerations)]


def tolerations_in(annotations: Mapping[str, str]) -> tuple[Toleration, ...]:
    """Those that a pod was given for autoscalers. Until it is bound, its shape's spec leaves them out."""
    try:
        return msgspec.json.decode(annotations.get(FLAVOR_TOLERATIONS, "[]"), type=tuple[Toleration, ...])
    except (msgspec.DecodeError, RecursionError):
        return ()


class Image(Fields, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class Node(msgspec.Struct, frozen=True, gc=False):
    name: str
    uid: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    taints: tuple[Taint, ...]
    unschedulable: bool
    allocatable: Amounts
    images: tuple[Image, ...]
    # When the Ready condition stopped being true. None if it is true or absent.
    unready_since: float | None
    extra: Mapping[str, Any]
    # The resources in `allocatable` that a plugin's `offers` put there.
    offered: frozenset[str] = frozenset()
    # What its kubelet says that it supports, from Kubernetes 1.35.
    declared_features: tuple[str, ...] = ()


class _Spec(Fields, frozen=True):
    taints: tuple[Taint, ...] = ()
    unschedulable: bool = False


class _Status(Fields, frozen=True):
    allocatable: dict[str, Quantity] = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    declared_features: tuple[str, ...] = ()


class _WireNode(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


_decode = msgspec.json.Decoder(_WireNode).decode


@lru_cache(maxsize=8192)
def _shared_image(image: Image) -> Image:
    return image


@lru_cache(maxsize=1024)
def _shared_amounts(quantities: tuple[tuple[str, Quantity], ...]) -> Amounts:
    return to_amounts(dict(quantities))


def decode_node(
    raw: bytes | msgspec.Raw, extra_fields: tuple[str, ...] = (), *, all_annotations: bool = True
) -> Node:
    wire = _decode(raw)
    metadata, status = wire.metadata, wire.status
    if mark := metadata.annotations.pop(GUARDED, None):
        # muster's own writes change nothing about the node, and must wake nobody.
        for key in mark.partition("=")[2].split(","):
            metadata.annotations.pop(key, None)
    if not all_annotations:
        drop_unread(metadata)
    unready = next((c for c in status.conditions if c.type == "Ready" and c.status != "True"), None)
    return Node(
        name=metadata.name,
        uid=metadata.uid,
        labels={sys.intern(key): value for key, value in metadata.labels.items()},
        annotations=metadata.annotations,
        taints=wire.spec.taints,
        unschedulable=wire.spec.unschedulable,
        allocatable=_shared_amounts(tuple(status.allocatable.items())),
        images=tuple(map(_shared_image, status.images)),
        unready_since=(epoch(unready.last_transition_time) or metadata.created) if unready else None,
        extra=read_extra(raw, extra_fields),
        declared_features=tuple(map(sys.intern, status.declared_features)),
    )
