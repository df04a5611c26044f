"""The changes that the API server refuses, among those that a scheduler might try."""

import re

from muster.offline import values
from muster.offline.store import ApiError
from muster.offline.values import Json, clone, dig

_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_MAX_ANNOTATION_BYTES = 256 << 10
_MAX_EVENT_NOTE_BYTES = 1024
_MUTABLE_IN_POD = ("activeDeadlineSeconds", "schedulingGates", "tolerations")
_DIRECTIVES = ("affinity", "nodeSelector")


def invalid(obj: Json, field: str, cause: str) -> ApiError:
    message = f'{values.kind_of(obj)} "{obj["metadata"].get("name", "")}" is invalid: {field}: {cause}'
    return ApiError(422, message, details={"causes": [{"field": field, "message": cause}]})


def check_object(obj: Json) -> None:
    metadata = obj["metadata"]
    if len(metadata["name"]) > 253 or not _NAME.fullmatch(metadata["name"]):
        raise invalid(obj, "metadata.name", "Invalid value: must be a lowercase RFC 1123 subdomain")
    for value in metadata.get("labels", {}).values():
        if not _LABEL_VALUE.fullmatch(value):
            raise invalid(obj, "metadata.labels", f'Invalid value: "{value}": not a valid label value')
    annotations = metadata.get("annotations", {})
    if sum(len(key) + len(value.encode()) for key, value in annotations.items()) > _MAX_ANNOTATION_BYTES:
        raise invalid(obj, "metadata.annotations", f"Too long: may not be more than {_MAX_ANNOTATION_BYTES}")
    if obj["kind"] == values.EVENT and len(obj.get("note", "").encode()) > _MAX_EVENT_NOTE_BYTES:
        raise invalid(obj, "message", f"can have at most {_MAX_EVENT_NOTE_BYTES} characters")


def check_update(kind: str, old: Json, new: Json, *, resizable_jobs: bool) -> None:
    added = set(new["metadata"].get("finalizers", ())) - set(old["metadata"].get("finalizers", ()))
    if added and values.is_deleting(old):
        cause = "Forbidden: no new finalizers can be added if the object is being deleted"
        raise invalid(new, "metadata.finalizers", cause)
    if kind == values.POD and new["spec"] != old["spec"]:
        _check_pod(old["spec"], new)
    elif kind == values.JOB and new["spec"]["template"] != old["spec"]["template"]:
        _check_job(old, new, resizable_jobs)
    elif kind == values.DEVICE_CLAIM:
        before, after = dig(old, "status", "allocation"), dig(new, "status", "allocation")
        if before and after and before != after:
            raise invalid(new, "status.allocation", "Invalid value: field is immutable")
        if dig(new, "status", "reservedFor") and not after:
            raise invalid(new, "status.reservedFor", "Forbidden: may not be specified without an allocation")


def _without(spec: Json, fields: tuple[str, ...], in_containers: tuple[str, ...]) -> Json:
    rest = clone({key: value for key, value in spec.items() if key not in fields})
    for container in (*rest.get("containers", ()), *rest.get("initContainers", ())):
        for field in in_containers:
            container.pop(field, None)
    return rest


def _check_pod(old: Json, pod: Json) -> None:
    new = pod["spec"]
    if any(gate not in old.get("schedulingGates", ()) for gate in new.get("schedulingGates", ())):
        raise invalid(pod, "spec.schedulingGates", "Forbidden: only deletion is allowed")
    mutable = _MUTABLE_IN_POD + (_DIRECTIVES if old.get("schedulingGates") else ())
    if _without(old, mutable, ("image",)) != _without(new, mutable, ("image",)):
        raise invalid(pod, "spec", "Forbidden: pod updates may not change fields other than a few")


def _check_job(old: Json, new: Json, resizable: bool) -> None:
    status = old.get("status", {})
    stopped = "startTime" not in status or (resizable and values.is_true(old, "Suspended"))
    if old["spec"]["suspend"] and stopped and not status.get("active"):
        before, after = (
            _without(
                job["spec"]["template"]["spec"],
                (*_DIRECTIVES, "schedulingGates", "tolerations"),
                ("resources",) if resizable else (),
            )
            for job in (old, new)
        )
        if before == after:
            return
    raise invalid(new, "spec.template", "Invalid value: field is immutable")
