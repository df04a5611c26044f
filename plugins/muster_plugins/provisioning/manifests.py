"""ProvisioningRequests, the PodTemplates that they point to, and the annotations of their pods."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from muster.framework import (
    GROUP_LABEL,
    POD_GROUP,
    AnyKind,
    Cluster,
    Condition,
    Fields,
    Kind,
    Metadata,
    Object,
    Pod,
    labels,
)

Json = dict[str, Any]

CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS = "autoscaling.x-k8s.io/provisioning-class-name"
# On a pod: the request that muster has named in the two above. Without it they are the user's own.
OURS = "muster.dev/provisioning-request"
# On a request and its templates: the key of the work that waits. A gang's have the group's name instead.
WAITER = "muster.dev/requested-for"
GANG_PREFIX = "podgroup/"
JOB_PREFIX = "job/"
MAX_POD_SETS = 32


class _Status(Fields, frozen=True):
    conditions: tuple[Condition, ...] = ()


class Request(Object, frozen=True):
    spec: dict[str, Any] = {}
    status: _Status = _Status()

    @property
    def setback(self) -> Condition | None:
        """The condition that says that this request will bring no more nodes."""
        final = ("Failed", "BookingExpired", "CapacityRevoked")
        return next((c for c in self.status.conditions if c.type in final and c.status == "True"), None)

    @property
    def shortage(self) -> Condition | None:
        """The autoscaler has found no such nodes, and goes on trying."""
        wanted = "Provisioned", "False", "CapacityIsNotFound"
        return next((c for c in self.status.conditions if (c.type, c.status, c.reason) == wanted), None)


REQUEST = Kind("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests", Request)
TEMPLATE = Kind("v1", "PodTemplate", "podtemplates", Object)


class Owner(NamedTuple):
    """A PodGroup, a job or a pod. It gets the events, and takes the request with it when it goes."""

    kind: AnyKind
    metadata: Metadata
    # The key of the unit.
    key: str

    @property
    def request_name(self) -> str:
        identity = self.metadata.uid + ("" if self.kind is POD_GROUP else self.key)
        return f"{self.metadata.name[:50].rstrip('.-')}-{digest(identity)}"

    def manifest(self, kind: AnyKind, name: str, scheduler: str, **fields: Any) -> Json:
        own = self.metadata
        owner = {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "name": own.name,
            "uid": own.uid,
        }
        whose = {GROUP_LABEL: own.name} if self.kind is POD_GROUP else {WAITER: self.key}
        metadata = {
            "name": name,
            "annotations": {**whose, labels.SCHEDULER: scheduler},
            "ownerReferences": [owner],
        }
        return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def key_in(metadata: Metadata) -> str:
    """The unit that a request or template was made for."""
    notes = metadata.annotations
    return notes.get(WAITER) or f"{GANG_PREFIX}{metadata.namespace}/{notes.get(GROUP_LABEL)}"


def request_spec(counts: Mapping[str, int], class_name: str, parameters: dict[str, str]) -> Json:
    entries = [{"podTemplateRef": {"name": name}, "count": count} for name, count in counts.items()]
    spec = {"provisioningClassName": class_name, "podSets": entries}
    return {**spec, "parameters": parameters} if parameters else spec


def consumes_ours(cluster: Cluster, pod: Pod) -> bool:
    notes = pod.shape.annotations
    if CONSUMES not in notes or notes[CONSUMES] == notes.get(OURS):
        return CONSUMES in notes
    # An earlier release did not mark what it wrote.
    key = cluster.group_of(pod.uid)
    group = cluster.objects(POD_GROUP).get(key.removeprefix(GANG_PREFIX))
    return group is not None and notes[CONSUMES] == Owner(POD_GROUP, group.metadata, key).request_name


def digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]
