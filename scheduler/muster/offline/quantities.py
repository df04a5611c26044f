"""Where each kind of object has quantities."""

from collections.abc import Iterator
from typing import Any

from muster.inputs.errors import KeyPath
from muster.offline import values
from muster.offline.values import Json

# A shape mirrors the object. "*" is every item or entry, and None is a quantity.
_LIST: Json = {"*": None}
_RESOURCES = {"resources": {"requests": _LIST, "limits": _LIST}}
_POD_SPEC = {"containers": {"*": _RESOURCES}, "initContainers": {"*": _RESOURCES}, "overhead": _LIST}
_TEMPLATE = {"template": {"spec": _POD_SPEC | _RESOURCES}}
_STATUSES = {"*": {**_RESOURCES, "allocatedResources": _LIST}}
_BOUNDS = dict.fromkeys(("default", "defaultRequest", "min", "max", "maxLimitRequestRatio"), _LIST)
_LIMITS = {"resources": {"*": dict.fromkeys(("nominalQuota", "borrowingLimit", "lendingLimit"))}}
_QUOTA = {"spec": {"resourceGroups": {"*": {"flavors": {"*": _LIMITS}}}, "fairSharing": {"weight": None}}}
_SHAPES: dict[str, Json] = {
    values.POD: {
        "spec": _POD_SPEC | _RESOURCES,
        "status": {"containerStatuses": _STATUSES, "initContainerStatuses": _STATUSES},
    },
    values.NODE: {"status": {"capacity": _LIST, "allocatable": _LIST}},
    values.CLAIM: {"spec": _RESOURCES, "status": {"capacity": _LIST}},
    values.VOLUME: {"spec": {"capacity": _LIST}},
    values.LIMIT_RANGE: {"spec": {"limits": {"*": _BOUNDS}}},
    values.RESOURCE_QUOTA: {"spec": {"hard": _LIST}, "status": {"hard": _LIST, "used": _LIST}},
    values.RUNTIME_CLASS: {"overhead": {"podFixed": _LIST}},
    **{kind: {"spec": _TEMPLATE} for kind in values.POD_OWNERS},
    values.STATEFUL_SET: {"spec": {**_TEMPLATE, "volumeClaimTemplates": {"*": {"spec": _RESOURCES}}}},
    "CSIStorageCapacity.storage.k8s.io": {"capacity": None, "maximumVolumeSize": None},
    "ResourceSlice.resource.k8s.io": {"spec": {"devices": {"*": {"capacity": {"*": {"value": None}}}}}},
    "PodGroup.muster.dev": {"spec": {"minResources": _LIST}},
    "Workload.muster.dev": {"spec": {"podSets": {"*": _TEMPLATE}, "group": {"minResources": _LIST}}},
    **{
        f"{name}.{group}": _QUOTA
        for name in ("ClusterQueue", "Cohort")
        for group in ("muster.dev", "kueue.x-k8s.io")
    },
}


def quantities(kind: str, obj: Json) -> Iterator[tuple[Any, KeyPath]]:
    """For each quantity, the mapping that holds it and its path, which ends with its key."""
    return _walk(obj, _SHAPES.get(kind, {}), ())


def _walk(value: Any, shape: Json, path: KeyPath) -> Iterator[tuple[Any, KeyPath]]:
    steps: list[Any]
    if isinstance(value, dict):
        steps = list(value) if "*" in shape else [key for key in shape if key in value]
    else:
        steps = list(range(len(value))) if isinstance(value, list) and shape.get("*") else []
    for step in steps:
        inner = shape["*" if "*" in shape else step]
        if inner is None:
            yield value, (*path, step)
        else:
            yield from _walk(value[step], inner, (*path, step))
