"""The PodGroup and the pods of a Workload's attempt."""

import re
from collections import Counter
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from muster.controllers.workloads.objects import API_VERSION, PodSet, Workload
from muster.framework import ATTEMPT_LABEL, GROUP_LABEL, Fields, Metadata, Role, labels

WORKLOAD_LABEL = "muster.dev/workload"
_QUEUE_LABELS = (labels.QUEUE, labels.KUEUE_QUEUE)
# muster's account creates the pods, and may be trusted with keys that the author is not.
_RESERVED = frozenset({GROUP_LABEL, ATTEMPT_LABEL, WORKLOAD_LABEL, labels.MIN_COUNT, labels.CHARGE})
_POD_SET_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,28}[a-z0-9])?")


class _Variable(Fields, frozen=True):
    name: str


class _Container(Fields, frozen=True):
    env: tuple[_Variable, ...] = ()


class _Spec(Fields, frozen=True):
    containers: tuple[_Container, ...] = ()
    init_containers: tuple[_Container, ...] = ()
    node_name: str = ""


class _Template(Fields, frozen=True):
    metadata: Metadata = Metadata()
    spec: _Spec = _Spec()


class Replica(NamedTuple):
    """One pod of a Workload, in whichever attempt."""

    pod_set: PodSet
    # Among the pods of its set, and among all.
    index_in_set: int
    rank: int


def scheduler_name(workload: Workload) -> str:
    """Of several installs, the one with this name runs the Workload."""
    return next(filter(None, map(_named_scheduler, workload.spec.pod_sets)), "muster")


def find_fault(workload: Workload, max_size: int) -> str | None:
    """What makes the Workload impossible to run, if anything."""
    spec = workload.spec
    if not spec.pod_sets:
        return "spec.podSets is empty"
    if len({pod_set.name for pod_set in spec.pod_sets}) < len(spec.pod_sets):
        return "spec.podSets has two entries of one name"
    for position, pod_set in enumerate(spec.pod_sets):
        if fault := _fault_in(pod_set, scheduler_name(workload)):
            return f"spec.podSets[{position}]: {fault}"
    if spec.success_pod_set not in ("", *(pod_set.name for pod_set in spec.pod_sets)):
        return f"spec.successPodSet is {spec.success_pod_set!r}, which is not in spec.podSets"
    if spec.size > max_size:
        return f"it has {spec.size} pods, more than gangs.maxSize ({max_size})"
    match spec.group:
        case {"schedulingPolicy": {"gang": {"minCount": int(count)}}} if count > spec.size:
            return f"spec.group has a minCount of {count}, but there are only {spec.size} pods"
    return _fault_in_roles(workload)


def group_name(workload: Workload, attempt: int) -> str:
    """It fits in a label value, and differs from that of an earlier Workload of the same name."""
    metadata = workload.metadata
    return f"{_stem(metadata.name, 45)}-{sha256(metadata.uid.encode()).hexdigest()[:6]}-{attempt}"


def replicas(workload: Workload) -> dict[str, Replica]:
    """By pod name, for the current attempt."""
    group = group_name(workload, workload.status.attempt)
    found: dict[str, Replica] = {}
    for pod_set in workload.spec.pod_sets:
        for index in range(pod_set.count):
            found[f"{group}-{pod_set.name}-{index}"] = Replica(pod_set, index, len(found))
    return found


def replaces_members(workload: Workload) -> bool:
    return workload.spec.group.get("memberFailurePolicy") == "RestartMember"


def group_manifest(workload: Workload) -> dict[str, Any]:
    spec: dict[str, Any] = {"schedulingPolicy": {"gang": {"minCount": workload.spec.size}}}
    if queue := next(filter(None, map(workload.metadata.labels.get, _QUEUE_LABELS)), None):
        spec["queueName"] = queue
    spec |= workload.spec.group
    if not replaces_members(workload):
        # The group must not restart by itself: each attempt has a group of its own.
        spec["memberFailurePolicy"] = "FailGroup"
    metadata = _metadata(workload, group_name(workload, workload.status.attempt), {})
    if movable := workload.metadata.annotations.get(labels.MOVABLE):
        metadata["annotations"] = {labels.MOVABLE: movable}
    return {"apiVersion": API_VERSION, "kind": "PodGroup", "metadata": metadata, "spec": spec}


def pod_manifest(workload: Workload, name: str, replica: Replica) -> dict[str, Any]:
    attempt, template = workload.status.attempt, replica.pod_set.template
    given = template.get("metadata", {})
    marks = {labels.ROLE: _role(replica.pod_set), GROUP_LABEL: group_name(workload, attempt)}
    # Only where it counts, since pods with labels of their own cost the scheduler more.
    if "topology" in workload.spec.group:
        marks[labels.RANK] = str(replica.rank)
    elif any(key.startswith("kueue.x-k8s.io/podset-") for key in given.get("annotations", ())):
        marks[labels.RANK] = str(replica.index_in_set)
    metadata = _metadata(workload, name, given.get("labels", {}) | marks)
    metadata["annotations"] = given.get("annotations", {})
    spec = {"restartPolicy": "Never", **template["spec"], "schedulerName": scheduler_name(workload)}
    if spec.get("subdomain") and not spec.get("hostname"):
        suffix = f"-{replica.pod_set.name}-{replica.index_in_set}"
        spec["hostname"] = _stem(workload.metadata.name, 63 - len(suffix)) + suffix
    # Variables rather than labels, so that a set's pods stay alike to the scheduler.
    variables = {
        "MUSTER_ATTEMPT": attempt,
        "MUSTER_POD_SET": replica.pod_set.name,
        "MUSTER_INDEX": replica.index_in_set,
        "MUSTER_RANK": replica.rank,
        "MUSTER_SIZE": workload.spec.size,
    }
    for key in spec.keys() & {"containers", "initContainers"}:
        spec[key] = [_with_variables(container, variables) for container in spec[key]]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def _with_variables(container: dict[str, Any], variables: dict[str, Any]) -> dict[str, Any]:
    own = container.get("env", [])
    taken = {entry["name"] for entry in own}
    # They come first, so that the container's own can refer to them as $(MUSTER_INDEX).
    added = [{"name": name, "value": str(value)} for name, value in variables.items() if name not in taken]
    return {**container, "env": added + own}


def _metadata(workload: Workload, name: str, labels: dict[str, str]) -> dict[str, Any]:
    own = workload.metadata
    owner = {
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "name": own.name,
        "uid": own.uid,
        "controller": True,
    }
    marks = {WORKLOAD_LABEL: own.name[:63].rstrip("-."), ATTEMPT_LABEL: str(workload.status.attempt)}
    return {"name": name, "namespace": own.namespace, "labels": labels | marks, "ownerReferences": [owner]}


def _stem(name: str, length: int) -> str:
    return name[:length].replace(".", "-").rstrip("-")


def _named_scheduler(pod_set: PodSet) -> str:
    match pod_set.template:
        case {"spec": {"schedulerName": str(name)}} if name != "default-scheduler":
            return name
    return ""


def _role(pod_set: PodSet) -> str:
    match pod_set.template:
        case {"metadata": {"labels": {labels.ROLE: str(role)}}}:
            return role
    return pod_set.name


def _fault_in_roles(workload: Workload) -> str | None:
    try:
        roles = msgspec.convert(workload.spec.group.get("roles", ()), tuple[Role, ...])
    except msgspec.ValidationError as error:
        return f"spec.group.roles: {error}"
    pods: Counter[str] = Counter()
    for pod_set in workload.spec.pod_sets:
        pods[_role(pod_set)] += pod_set.count
    for role in roles:
        if role.label_selector is None and (has := pods[role.name]) < role.min_count:
            return f"spec.group needs {role.min_count} pod(s) of role {role.name}, but spec.podSets has {has}"
    return None


def _fault_in(pod_set: PodSet, scheduler: str) -> str | None:
    if not _POD_SET_NAME.fullmatch(pod_set.name):
        return "name must be 1 to 30 lower-case letters, digits and dashes"
    if pod_set.count < 1:
        return "count must be at least 1"
    try:
        template = msgspec.convert(pod_set.template, _Template)
    except msgspec.ValidationError as error:
        return f"template: {error}"
    if not template.spec.containers:
        return "template.spec.containers is empty"
    if template.spec.node_name:
        return "template.spec.nodeName would bypass the scheduler: use a nodeSelector"
    if _named_scheduler(pod_set) not in ("", scheduler):
        return f"template.spec.schedulerName differs from {scheduler!r}, which an earlier set names"
    if reserved := _RESERVED & {*template.metadata.labels, *template.metadata.annotations}:
        return f"template.metadata has {min(reserved)}, which only muster may set on a Workload's pods"
    if others := [
        key for key in ("finalizers", "ownerReferences") if pod_set.template.get("metadata", {}).get(key)
    ]:
        return f"template.metadata may have labels and annotations, but not {others[0]}"
    return None
