"""Pods. What pods have in common is a `Shape`, which is decoded once and shared."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from muster.model.objects import Condition, OwnerReference
from muster.model.pod_spec import PodSpec
from muster.model.quantity import Amounts


class Claimant(NamedTuple):
    """The identity of a pod whose claims are made for it alone."""

    name: str
    uid: str
    # From `status.resourceClaimStatuses`: the entry's name, and its claim's (None if it needs none).
    generated_claims: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Shape:
    """All that may bear on where a pod fits. Pods that are alike share one shape."""

    namespace: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    owner: OwnerReference | None
    spec: PodSpec
    # Counts init containers, sidecars, overhead, pod-level requests and an unfinished resize.
    requests: Amounts
    # Set only for pods with ephemeral volumes or resource claims.
    claimant: Claimant | None
    # The values of the fields that plugins name in `pod_fields`.
    extra: Mapping[str, Any]
    # Why the pod could not be decoded. Its spec is then empty but for the scheduler's name.
    error: str = ""
    # A cache, under keys of your own: what is derived from this shape lives as long as it does.
    derived: dict[object, Any] = field(default_factory=dict, repr=False)


class Pod(msgspec.Struct, frozen=True, gc=False):
    uid: str
    name: str
    namespace: str
    shape: Shape
    resource_version: str = ""
    created: float = 0.0
    deleting: bool = False
    # The node that the API server has it on. See `Cluster.placement` for binds under way.
    node: str = ""
    nominated_node: str = ""
    phase: str = "Pending"
    reason: str = ""
    started: float | None = None
    ready: bool = False
    # The PodScheduled condition, while it is not true.
    unscheduled: Condition | None = None
    # The reason of a true DisruptionTarget condition.
    disruption: str = ""
    # Container names and the `imageID` that each ran.
    image_ids: tuple[tuple[str, str], ...] = ()

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")
