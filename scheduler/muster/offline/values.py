"""API objects as plain JSON values, and the small questions asked of them."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec

from muster.model.objects import AnyKind, object_key, timestamp

Json = dict[str, Any]
T = TypeVar("T")

# Kinds go by `Name.group`, or `Name` in the core group. The version plays no part in storage.
POD = "Pod"
NODE = "Node"
NAMESPACE = "Namespace"
EVENT = "Event"
CLAIM = "PersistentVolumeClaim"
VOLUME = "PersistentVolume"
LIMIT_RANGE = "LimitRange"
RESOURCE_QUOTA = "ResourceQuota"
DEPLOYMENT = "Deployment.apps"
REPLICA_SET = "ReplicaSet.apps"
STATEFUL_SET = "StatefulSet.apps"
JOB = "Job.batch"
BUDGET = "PodDisruptionBudget.policy"
PRIORITY_CLASS = "PriorityClass.scheduling.k8s.io"
RUNTIME_CLASS = "RuntimeClass.node.k8s.io"
STORAGE_CLASS = "StorageClass.storage.k8s.io"
CSI_NODE = "CSINode.storage.k8s.io"
DEVICE_CLAIM = "ResourceClaim.resource.k8s.io"
DEVICE_CLAIM_TEMPLATE = "ResourceClaimTemplate.resource.k8s.io"

POD_OWNERS = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET, JOB)
# These shape the objects that are created after them.
ADMISSION_KINDS = (NAMESPACE, PRIORITY_CLASS, RUNTIME_CLASS, LIMIT_RANGE, RESOURCE_QUOTA, STORAGE_CLASS)
CLUSTER_SCOPED = frozenset(
    {NODE, NAMESPACE, VOLUME, PRIORITY_CLASS, RUNTIME_CLASS, STORAGE_CLASS, CSI_NODE}
    | {"CSIDriver.storage.k8s.io", "VolumeAttachment.storage.k8s.io"}
    | {"Reservation.muster.dev", "HyperNode.topology.volcano.sh"}
    | {f"{name}.resource.k8s.io" for name in ("DeviceClass", "DeviceTaintRule", "ResourceSlice")}
    | {
        f"{name}.{group}"
        for name in ("ClusterQueue", "Cohort", "ResourceFlavor", "Topology", "WorkloadPriorityClass")
        for group in ("muster.dev", "kueue.x-k8s.io")
    }
)
_BUILT_IN_GROUPS = frozenset(
    {"", "apps", "batch", "policy"}
    | {f"{name}.k8s.io" for name in ("coordination", "events", "node", "resource", "scheduling", "storage")}
)


def kind_id(api_version: str, name: str) -> str:
    group = api_version.rpartition("/")[0]
    # Both Event APIs are views of one store.
    return f"{name}.{group}" if group and group != "events.k8s.io" else name


def kind_of(obj: Json) -> str:
    return kind_id(obj.get("apiVersion", ""), obj.get("kind", ""))


def id_of(kind: AnyKind) -> str:
    return kind_id(kind.api_version, kind.name)


def creation_order(obj: Json) -> tuple[bool, bool, bool]:
    return kind_of(obj) != NAMESPACE, kind_of(obj) not in ADMISSION_KINDS, not is_dumped(obj)


def is_dumped(obj: Json) -> bool:
    """Of an object that is not stored yet: whether it comes from a cluster, and not from a manifest."""
    return all(dig(obj, "metadata", field) for field in ("uid", "creationTimestamp"))


def is_built_in(kind: str) -> bool:
    return kind.partition(".")[2] in _BUILT_IN_GROUPS


def key_of(obj: Json) -> str:
    metadata = obj["metadata"]
    return object_key(metadata.get("namespace", ""), metadata["name"])


def clone(value: T) -> T:
    """A deep copy in which no two places share a value."""
    copy: T = msgspec.json.decode(msgspec.json.encode(value))
    return copy


def dig(value: Any, *path: str) -> Any:
    for key in path:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def with_fields(obj: Json, section: str, **fields: Any) -> Json:
    """A shallow copy with fields of one section set, or removed where the value is None."""
    merged = {**obj.get(section, {}), **fields}
    return {**obj, section: {key: value for key, value in merged.items() if value is not None}}


def seconds_of(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()


def is_deleting(obj: Json) -> bool:
    return "deletionTimestamp" in obj["metadata"]


def is_finished(pod: Json) -> bool:
    return pod["status"].get("phase") in ("Succeeded", "Failed")


def is_active(pod: Json) -> bool:
    return not is_deleting(pod) and not is_finished(pod)


def condition(obj: Json, type: str) -> Json:
    for found in dig(obj, "status", "conditions") or ():
        if found.get("type") == type:
            return found  # type: ignore[no-any-return]
    return {}


def is_true(obj: Json, type: str) -> bool:
    return condition(obj, type).get("status") == "True"


def with_condition(obj: Json, type: str, status: bool, now: float, **fields: str) -> Json:
    old = condition(obj, type)
    since = old.get("lastTransitionTime") if old.get("status") == str(status) else None
    new = {"type": type, "status": str(status), "lastTransitionTime": since or timestamp(now), **fields}
    conditions = dig(obj, "status", "conditions") or []
    updated = [new if found is old else found for found in conditions] if old else [*conditions, new]
    return with_fields(obj, "status", conditions=updated)


def controller_of(obj: Json) -> Json:
    for owner in obj["metadata"].get("ownerReferences", ()):
        if owner.get("controller"):
            return owner  # type: ignore[no-any-return]
    return {}


def without_finalizer(obj: Json, finalizer: str) -> Json:
    kept = [each for each in obj["metadata"].get("finalizers", ()) if each != finalizer]
    return with_fields(obj, "metadata", finalizers=kept or None)


def reference_to(owner: Json) -> Json:
    return {
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": True,
        "blockOwnerDeletion": True,
    }


def selects(selector: Json | None, obj: Json) -> bool:
    """A null selector selects nothing, and an empty one everything."""
    if selector is None:
        return False
    labels = obj["metadata"].get("labels", {})
    if not selector.get("matchLabels", {}).items() <= labels.items():
        return False
    for term in selector.get("matchExpressions", ()):
        key, operator = term.get("key"), term.get("operator")
        found = labels.get(key) in term.get("values", ()) if operator in ("In", "NotIn") else key in labels
        if found != (operator in ("In", "Exists")):
            return False
    return True


def without_nulls(value: Any) -> Any:
    """A deep copy. To Kubernetes, a field that is null is absent."""
    if type(value) is dict:
        return {
            key: without_nulls(item) if type(item) in (dict, list) else item
            for key, item in value.items()
            if item is not None
        }
    return [without_nulls(item) for item in value] if type(value) is list else value
