"""A PodGroup's state in the words of the foreign object that it was made from."""

from typing import Any

from muster.framework import MERGE_PATCH, AnyKind, Call, timestamp
from muster_plugins.gang.dialects.kinds import COMPOSITE, COSCHEDULING, NATIVE, NATIVE_1_36, VOLCANO, Plain
from muster_plugins.gang.dialects.members import Members

ENDED = ("Succeeded", "Failed", "Cancelled")
_STARTED = ("Bound", "Running")
_CONDITIONS: dict[AnyKind, str] = {
    NATIVE_1_36: "PodGroupScheduled",
    COMPOSITE: "CompositePodGroupInitiallyScheduled",
}


def relative_changes(kind: AnyKind, source: Plain, group: Plain, *, scheduled: bool) -> dict[str, Any]:
    """As `status_changes`, for a group above or below the source. Its message stays the same."""
    if not scheduled and group.status.get("phase") not in ("WaitingCapacity", *_STARTED):
        return {}
    phase, name = "Bound" if scheduled else "WaitingCapacity", group.metadata.name
    condition = _native_condition(kind, source, name, phase, f"it waits as part of PodGroup {name}")
    return {"conditions": [condition]} if condition else {}


def has_started(group: Plain) -> bool:
    return group.status.get("phase") in (*_STARTED, "Succeeded")


def is_scheduled(source: Plain) -> bool:
    return _condition(source, _CONDITIONS[COMPOSITE]).get("status") == "True"


def status_changes(kind: AnyKind, source: Plain, group: Plain, members: Members) -> dict[str, Any]:
    """The fields of the source's status that are out of date. A condition comes without its time."""
    counts = {phase.lower(): members.phases[phase] for phase in ("Running", "Succeeded", "Failed")}
    wanted: dict[str, Any] = {}
    if kind is VOLCANO:
        wanted = {"phase": _volcano_phase(source, group), **counts}
    elif kind is COSCHEDULING:
        wanted = {"phase": _coscheduling_phase(group), **counts}
    elif kind in NATIVE or kind is COMPOSITE:
        phase, message = group.status.get("phase", ""), group.status.get("message", "")
        if condition := _native_condition(kind, source, group.metadata.name, phase, message):
            return {"conditions": [condition]}
    return {key: value for key, value in wanted.items() if value != source.status.get(key, 0)}


def status_patch(kind: AnyKind, source: Plain, changes: dict[str, Any], now: float) -> Call:
    if "conditions" in changes:
        (new,) = changes["conditions"]
        old = _condition(source, new["type"])
        since = old.get("lastTransitionTime") if old.get("status") == new["status"] else None
        others = [each for each in source.status.get("conditions", ()) if each is not old]
        changes = {"conditions": [*others, {**new, "lastTransitionTime": since or timestamp(now)}]}
    metadata = source.metadata
    body = {"metadata": {"resourceVersion": metadata.resource_version}, "status": changes}
    subresource = "" if kind is VOLCANO else "status"
    return Call("PATCH", kind, metadata.namespace, metadata.name, subresource, body, MERGE_PATCH)


def _volcano_phase(source: Plain, group: Plain) -> str:
    phase = group.status.get("phase")
    if phase in _STARTED:
        return "Running"
    if phase in ENDED:
        return "Completed"
    # Operators create no pods before Inqueue, and may stop looking after them if it is taken back.
    admitted = (
        not group.spec.get("minResources")
        or _condition(group, "Admitted").get("status") == "True"
        or source.status.get("phase") not in (None, "", "Pending")
    )
    return "Inqueue" if admitted else "Pending"


def _coscheduling_phase(group: Plain) -> str:
    phase = group.status.get("phase")
    if phase in ENDED:
        return "Finished" if phase == "Succeeded" else "Failed"
    if phase == "Running":
        return "Running"
    return "Pending" if phase in (None, "PendingGroup") else "Scheduling"


def _native_condition(
    kind: AnyKind, source: Plain, group: str, phase: str, message: str
) -> dict[str, Any] | None:
    name = _CONDITIONS.get(kind, "PodGroupInitiallyScheduled")
    old = _condition(source, name)
    if phase in (*_STARTED, "Succeeded"):
        new = {"status": "True", "reason": "Scheduled", "message": f"bound as PodGroup {group}"}
    elif phase == "WaitingCapacity" and (kind is NATIVE_1_36 or old.get("status") != "True"):
        new = {"status": "False", "reason": "Unschedulable", "message": message}
    else:
        return None
    if all(old.get(key, "") == value for key, value in new.items()):
        return None
    return {"type": name, **new, "observedGeneration": source.metadata.generation}


def _condition(obj: Plain, name: str) -> dict[str, Any]:
    return next((each for each in obj.status.get("conditions", ()) if each.get("type") == name), {})
