"""From a pod's JSON to a `Pod`, sharing specs and shapes between pods that are alike."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import astuple, force_setattr, replace

from muster.model.extra import read_extra
from muster.model.labels import FLAVOR_TOLERATIONS
from muster.model.node import tolerations_in
from muster.model.objects import Condition, Fields, Object, OwnerReference, drop_unread
from muster.model.pod import Claimant, Pod, Shape
from muster.model.pod_spec import PodSpec, Resources, Volume
from muster.model.quantity import Amounts, Quantity
from muster.model.requests import Resize, asked_by, pod_requests

# It is large, differs for every pod, and says nothing that the pod does not.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


class _Spec(PodSpec, frozen=True):
    node_name: str = ""


class _ContainerStatus(Fields, frozen=True):
    name: str = ""
    image_id: str = msgspec.field(default="", name="imageID")
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class _ClaimStatus(Fields, frozen=True):
    name: str = ""
    resource_claim_name: str | None = None


class _Status(Fields, frozen=True):
    phase: str = "Pending"
    reason: str = ""
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[_ContainerStatus, ...] = ()
    init_container_statuses: tuple[_ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[_ClaimStatus, ...] = ()
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] | None = None


class _WirePod(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


class _BareSpec(Fields, frozen=True):
    scheduler_name: str = "default-scheduler"
    node_name: str = ""


class _BareStatus(Fields, frozen=True):
    phase: str = "Pending"
    conditions: tuple[Condition, ...] = ()


class _BarePod(Object, frozen=True):
    spec: _BareSpec = _BareSpec()
    status: _BareStatus = _BareStatus()


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class _SharedSpec:
    spec: PodSpec
    requests: Amounts
    has_own_claims: bool


_decode = msgspec.json.Decoder(_WirePod).decode
_fingerprint = msgspec.msgpack.Encoder().encode


class PodDecoder:
    """Its caches hold nothing that no pod refers to."""

    def __init__(
        self,
        extra_fields: tuple[str, ...] = (),
        known: Mapping[str, Pod] = {},
        *,
        all_annotations: bool = True,
    ) -> None:
        """`known` has earlier versions by UID. Most writes leave a pod's shape as it was."""
        self._known = known
        self._extra_fields = extra_fields
        self._all_annotations = all_annotations
        self._specs: WeakValueDictionary[bytes, _SharedSpec] = WeakValueDictionary()
        self._shapes: WeakValueDictionary[tuple[object, ...], Shape] = WeakValueDictionary()

    def decode(self, raw: bytes | msgspec.Raw) -> Pod:
        """A pod that cannot be read has `shape.error`. Raises ValueError only if it cannot be named."""
        try:
            return self._pod(_decode(raw), read_extra(raw, self._extra_fields))
        except ValueError as error:
            bare = msgspec.json.decode(raw, type=_BarePod)
            spec = _Spec(scheduler_name=bare.spec.scheduler_name, node_name=bare.spec.node_name)
            status = _Status(phase=bare.status.phase, conditions=bare.status.conditions)
            extra = dict.fromkeys(self._extra_fields)
            return self._pod(_WirePod(bare.metadata, spec, status), extra, str(error))

    def vary(self, pod: Pod, annotations: Mapping[str, str] | None, spec: PodSpec | None) -> Pod:
        """The same pod with more annotations or another spec."""
        old = pod.shape
        shared = old.derived[_SharedSpec] if spec is None else self._share(spec)
        merged = {**old.annotations, **annotations} if annotations else old.annotations
        claimant = (old.claimant or Claimant(pod.name, pod.uid, ())) if shared.has_own_claims else None
        parts = (old.namespace, old.labels, merged, old.owner, claimant, old.extra, None, old.error)
        return replace(pod, shape=self._shape(shared, *parts))

    def _pod(self, wire: _WirePod, extra: Mapping[str, Any], error: str = "") -> Pod:
        metadata, spec, status = wire.metadata, wire.spec, wire.status
        node = sys.intern(spec.node_name)
        # This value is not shared yet, so it can still be cleared of what differs between alike pods.
        force_setattr(spec, "node_name", "")
        if spec.volumes:
            force_setattr(spec, "volumes", tuple(filter(_bears_on_placement, spec.volumes)))
        if FLAVOR_TOLERATIONS in metadata.annotations and not node:
            # They hold only with their flavor, which gives them again.
            added = tolerations_in(metadata.annotations)
            force_setattr(spec, "tolerations", tuple(each for each in spec.tolerations if each not in added))
        if self._all_annotations:
            metadata.annotations.pop(_LAST_APPLIED, None)
        else:
            drop_unread(metadata)

        ready, unscheduled, disruption, infeasible = False, None, "", False
        for condition in status.conditions:
            if condition.type == "PodScheduled":
                unscheduled = condition if condition.status != "True" else None
            elif condition.type == "Ready":
                ready = condition.status == "True"
            elif condition.type == "DisruptionTarget" and condition.status == "True":
                disruption = condition.reason or "Unknown"
            elif condition.type == "PodResizePending":
                infeasible = condition.reason == "Infeasible"

        containers = status.container_statuses + status.init_container_statuses
        resize = _resize(spec, status, infeasible) if node and (containers or status.resources) else None
        owner = metadata.controller if metadata.owner_references else None
        earlier = self._known.get(metadata.uid)
        if earlier is not None and not (resize or error) and _unchanged(earlier.shape, wire, owner, extra):
            shape = earlier.shape
        else:
            shared, claimant = self._share(spec), None
            if shared.has_own_claims:
                generated = tuple((s.name, s.resource_claim_name) for s in status.resource_claim_statuses)
                claimant = Claimant(metadata.name, metadata.uid, generated)
            labels, annotations = metadata.labels, metadata.annotations
            shape = self._shape(
                shared, metadata.namespace, labels, annotations, owner, claimant, extra, resize, error
            )
        return Pod(
            metadata.uid,
            metadata.name,
            shape.namespace,
            shape,
            metadata.resource_version,
            metadata.created,
            metadata.deletion_timestamp is not None,
            node,
            status.nominated_node_name,
            sys.intern(status.phase),
            status.reason,
            status.start_time.timestamp() if status.start_time else None,
            ready,
            unscheduled,
            disruption,
            _shared_ids(tuple((c.name, c.image_id) for c in containers if c.image_id)) if containers else (),
        )

    def _share(self, spec: PodSpec) -> _SharedSpec:
        key = _fingerprint(astuple(spec))
        shared = self._specs.get(key)
        if shared is None:
            own_claims = bool(spec.resource_claims) or any(v.ephemeral is not None for v in spec.volumes)
            shared = self._specs[key] = _SharedSpec(spec, pod_requests(spec), own_claims)
        return shared

    def _shape(
        self,
        shared: _SharedSpec,
        namespace: str,
        labels: Mapping[str, str],
        annotations: Mapping[str, str],
        owner: OwnerReference | None,
        claimant: Claimant | None,
        extra: Mapping[str, Any],
        resize: Resize | None,
        error: str,
    ) -> Shape:
        # Annotations may be large, so the key refers to them and has no copy.
        notes = tuple(sorted(annotations.items())) if annotations else None
        key = id(shared), notes, _fingerprint((namespace, labels, owner, claimant, extra, resize, error))
        shape = self._shapes.get(key)
        if shape is None:
            requests = pod_requests(shared.spec, resize) if resize else shared.requests
            shape = Shape(
                namespace, labels, annotations, owner, shared.spec, requests, claimant, extra, error
            )
            shape.derived[_SharedSpec] = shared  # keeps it alive, and its id unique
            self._shapes[key] = shape
        return shape


def _unchanged(shape: Shape, wire: _WirePod, owner: OwnerReference | None, extra: Mapping[str, Any]) -> bool:
    return (
        shape.spec == wire.spec
        and shape.namespace == wire.metadata.namespace
        and shape.labels == wire.metadata.labels
        and shape.annotations == wire.metadata.annotations
        and shape.owner == owner
        and shape.extra == extra
        and not (shape.claimant or shape.error)
        # Otherwise it was in the middle of a resize.
        and shape.requests is shape.derived[_SharedSpec].requests
    )


def _bears_on_placement(volume: Volume) -> bool:
    return volume != Volume(volume.name)


def _resize(spec: PodSpec, status: _Status, infeasible: bool) -> Resize | None:
    statuses = status.container_statuses + status.init_container_statuses
    held = {
        s.name: (s.resources.requests, s.allocated_resources) for s in statuses if s.resources is not None
    }
    if status.resources and (own := spec.resources.requests):
        pod_level = status.resources.requests, status.allocated_resources or {}
        if infeasible or any(figures and figures != own for figures in pod_level):
            return Resize(held, infeasible, pod_level)
    if not held:
        return None
    settled = not infeasible and all(
        not figures or figures == asked_by(container)
        for container in spec.containers + spec.init_containers
        for figures in held.get(container.name, ())
    )
    return None if settled else Resize(held, infeasible)


@lru_cache(maxsize=4096)
def _shared_ids(image_ids: tuple[tuple[str, str], ...]) -> tuple[tuple[str, str], ...]:
    return image_ids
