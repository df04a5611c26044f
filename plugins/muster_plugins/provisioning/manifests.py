"""ProvisioningRequests and the PodTemplates that they point to."""

from collections.abc import Mapping, Sequence
from hashlib import sha256
from typing import Any

from muster.framework import (
    GROUP_LABEL,
    POD_GROUP,
    Condition,
    Fields,
    Kind,
    Metadata,
    Object,
    Pod,
    format_amount,
    labels,
)

GROUP_ANNOTATION = GROUP_LABEL
SCHEDULER_ANNOTATION = labels.SCHEDULER
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"
CLASS = "autoscaling.x-k8s.io/provisioning-class-name"
MAX_POD_SETS = 32
# The rest has no bearing on nodes, and may be private.
_CONTAINER_FIELDS = ("name", "image", "resources", "ports", "restartPolicy")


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


REQUEST = Kind("autoscaling.x-k8s.io/v1", "ProvisioningRequest", "provisioningrequests", Request)
TEMPLATE = Kind("v1", "PodTemplate", "podtemplates", Object)


def request_name(group: Metadata) -> str:
    return f"{group.name[:50].rstrip('.-')}-{_digest(group.uid)}"


def pod_sets(name: str, pods: Sequence[Pod]) -> dict[str, list[Pod]]:
    """The pods that need the same of a node, by the name of their template."""
    alike: dict[int, list[Pod]] = {}
    for pod in pods:
        alike.setdefault(id(pod.shape.spec), []).append(pod)
    sets: dict[str, list[Pod]] = {}
    for members in alike.values():
        sets.setdefault(f"{name}-{_digest(repr(members[0].shape.spec))}", []).extend(members)
    return dict(sorted(sets.items()))


def request_spec(
    sets: Mapping[str, list[Pod]], class_name: str, parameters: dict[str, str]
) -> dict[str, Any]:
    entries = [{"podTemplateRef": {"name": name}, "count": len(pods)} for name, pods in sets.items()]
    spec = {"provisioningClassName": class_name, "podSets": entries}
    return {**spec, "parameters": parameters} if parameters else spec


def template_of(pod: Mapping[str, Any]) -> dict[str, Any]:
    spec = {key: value for key, value in pod["spec"].items() if key != "ephemeralContainers"}
    for key in spec.keys() & {"containers", "initContainers"}:
        spec[key] = [
            {field: each[field] for field in _CONTAINER_FIELDS if field in each} for each in spec[key]
        ]
    return {"metadata": {"labels": pod["metadata"].get("labels", {})}, "spec": spec}


def template_for_room(room: Pod, like: Mapping[str, Any] | None) -> dict[str, Any]:
    """For an imagined pod. No pod is ever made from it, so the image is only a name."""
    amounts = {
        key: format_amount(key, amount) for key, amount in room.shape.requests.items() if key != "pods"
    }
    container = {"name": "room", "image": "none", "resources": {"requests": amounts, "limits": amounts}}
    rules: dict[str, Any] = like["spec"] if like else {"tolerations": [{"operator": "Exists"}]}
    kept: dict[str, Any] = {key: rules[key] for key in ("nodeSelector", "tolerations") if key in rules}
    if affinity := rules.get("affinity", {}).get("nodeAffinity"):
        kept["affinity"] = {"nodeAffinity": affinity}
    return {"spec": {**kept, "containers": [container]}}


def manifest(kind: Kind[Any], name: str, group: Metadata, scheduler: str, **fields: Any) -> dict[str, Any]:
    owner = {
        "apiVersion": POD_GROUP.api_version,
        "kind": POD_GROUP.name,
        "name": group.name,
        "uid": group.uid,
    }
    annotations = {GROUP_ANNOTATION: group.name, SCHEDULER_ANNOTATION: scheduler}
    metadata = {"name": name, "annotations": annotations, "ownerReferences": [owner]}
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:8]
