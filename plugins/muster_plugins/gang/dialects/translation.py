"""From what a dialect says to the PodGroup that means the same."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from muster.framework import (
    GROUP_LABEL,
    JOB,
    AnyKind,
    Cluster,
    Fields,
    LabelSelector,
    Metadata,
    OwnerReference,
    Quantity,
    labels,
    object_key,
    to_amounts,
)
from muster_plugins.gang.dialects.kinds import Plain
from muster_plugins.gang.dialects.markers import (
    MIN_COUNT,
    Dialect,
    Marker,
    Origin,
    derived_name,
    parse_count,
)
from muster_plugins.gang.dialects.members import Members
from muster_plugins.gang.dialects.topology import NONE, NetworkTopology, as_spec

F = TypeVar("F", bound=Fields)
Count = Annotated[int, msgspec.Meta(ge=0)]

# The fields of a PodGroup's spec that are kept in step.
SPEC_FIELDS = (
    "schedulingPolicy",
    "queueName",
    "minResources",
    "topology",
    "roles",
    "disruptionMode",
    "composite",
)
_MAX_OWNERS = 16
_ROLE_NAME = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


class Untranslatable(Exception):
    """Its text is shown on the pods that wait."""


@dataclass(slots=True)
class DesiredGroup:
    """The PodGroup that there should be."""

    dialect: Dialect
    spec: dict[str, Any]
    owners: list[OwnerReference]
    # What muster does not act on, and what else the author should know.
    notes: list[str] = field(default_factory=list)
    # Where the author would look for events, if not on the PodGroup.
    subject: tuple[AnyKind, Metadata] | None = None


class _Coscheduling(Fields, frozen=True):
    min_member: Count = 0
    min_resources: dict[str, Quantity] = {}
    # It bounds how long members sit on nodes waiting for each other, which under muster none does.
    schedule_timeout_seconds: int = 0


class _Volcano(Fields, frozen=True):
    min_member: Count = 0
    min_resources: dict[str, Quantity] = {}
    queue: str = ""
    priority_class_name: str = ""
    min_task_member: dict[str, Count] = {}
    sub_group_policy: tuple[dict[str, Any], ...] = ()
    network_topology: NetworkTopology | None = None


class _SubGroupPolicy(Fields, frozen=True):
    name: str = ""
    label_selector: dict[str, Any] = {}
    match_label_keys: list[str] = []
    sub_group_size: Annotated[int, msgspec.Meta(ge=1)] = 1
    min_sub_groups: Count = 0
    network_topology: NetworkTopology | None = None


class _Gang(Fields, frozen=True):
    min_count: Count


class _Policy(Fields, frozen=True):
    gang: _Gang | None = None


class _TopologyKey(Fields, frozen=True):
    key: str


class _Constraints(Fields, frozen=True):
    topology: tuple[_TopologyKey, ...] = ()


class _NativeBase(Fields, frozen=True):
    scheduling_constraints: _Constraints = _Constraints()
    priority_class_name: str = ""
    disruption_mode: Literal["Pod", "PodGroup"] | dict[Literal["single", "all"], Any] = "Pod"
    # Followed in hierarchy.py.
    parent_composite_pod_group_name: str = ""
    # The server derives the first from the class, and the others only say where the group came from.
    priority: int = 0
    pod_group_template_ref: Any = None
    workload_ref: Any = None


class _Native(_NativeBase, frozen=True):
    scheduling_policy: _Policy = _Policy()
    # The devices plugin reads these from the source itself.
    resource_claims: Any = None


class _GangOfGroups(Fields, frozen=True):
    min_group_count: Annotated[int, msgspec.Meta(ge=1, lt=2**31)]


class _CompositePolicy(Fields, frozen=True):
    gang: _GangOfGroups | None = None


class _Composite(_NativeBase, frozen=True):
    scheduling_policy: _CompositePolicy = _CompositePolicy()


class _NativePart(Fields, frozen=True):
    name: str = ""
    policy: _Policy = _Policy()


def from_source(origin: Origin, kind: AnyKind, source: Plain, members: Members) -> DesiredGroup:
    """The group that a foreign object describes."""
    metadata = source.metadata
    owner = OwnerReference(kind.api_version, kind.name, metadata.name, metadata.uid, controller=True)
    desired = DesiredGroup(origin.dialect, {}, [owner], subject=(kind, metadata))
    try:
        if origin.dialect is Dialect.COSCHEDULING:
            coscheduling = _read(source.spec, _Coscheduling, desired)
            size = coscheduling.min_member
            _reserve(desired, coscheduling.min_resources)
        elif origin.dialect is Dialect.VOLCANO:
            size = _volcano(source.spec, desired, members)
        elif origin.part is None:
            size = native(source.spec, desired, members)
        else:
            size = _native_part(source.spec, origin.part, desired)
    except ValueError as error:
        raise Untranslatable(f"{kind.name}.{kind.group} {metadata.name!r}: {error}") from error
    desired.spec["schedulingPolicy"] = _policy(size)
    if queue := labels.queue_in(metadata.labels):
        desired.spec["queueName"] = queue
    if any(marker.size not in (None, str(size)) for marker in members.live):
        desired.notes.append(f"{MIN_COUNT} has no effect: {kind.name} {metadata.name} gives the size")
    heed_annotations(desired, members.live)
    return desired


def from_members(dialect: Dialect, namespace: str, members: Members, cluster: Cluster) -> DesiredGroup:
    """The group that pods describe by themselves. At least one that is live must do so."""
    markers = [marker for marker in members.live if marker.origin]
    newest = max(markers, key=members.first_created.__getitem__)
    controller = newest.controller if newest.by_controller else None
    if newest.by_controller:
        # In a Deployment the latest revision speaks for all.
        markers = [marker for marker in markers if marker.controller == controller]
    controllers = {marker.controller for marker in members.live}
    owners = [msgspec.structs.replace(owner, controller=False) for owner in controllers if owner]
    if None in controllers or len(owners) > _MAX_OWNERS:
        owners = []
    desired = DesiredGroup(dialect, {}, sorted(owners, key=lambda owner: owner.uid))

    job = cluster.objects(JOB).get(object_key(namespace, controller.name)) if controller else None
    if job and controller and job.metadata.uid == controller.uid:
        desired.subject = JOB, job.metadata
    else:
        job = None
    if any(marker.size is not None for marker in markers):
        size = _declared_size(markers, desired)
        if newest.by_controller and controller is None:
            raise Untranslatable(
                f"the pod has {MIN_COUNT} but no controller: "
                f"give all members of its gang the label {GROUP_LABEL}: NAME"
            )
        if job and job.pods_at_once < size:
            desired.notes.append(
                f"Job {job.metadata.name} runs {job.pods_at_once} pod(s) at a time, fewer than {MIN_COUNT} "
                f"{size}: raise its parallelism and completions, or lower the annotation"
            )
    elif job:
        size = max(job.pods_at_once, 1)
    elif controller and (controller.api_version, controller.kind) == (JOB.api_version, JOB.name):
        raise Untranslatable(f"waiting for Job {controller.name!r}, whose parallelism is the gang's size")
    else:
        size = 1
        pods = cluster.pods_of(controller.uid) if controller else ()
        whole = next(map(cluster.job_of, pods), None)
        if not (whole and cluster.admitted(whole.uid)):
            desired.notes.append(
                f"the first pod alone chooses the topology domain: add {MIN_COUNT} to choose for all"
            )
    desired.spec["schedulingPolicy"] = _policy(size)
    heed_annotations(desired, markers)
    return desired


def overruled(group: Plain, members: Members) -> list[str]:
    """What members ask for in vain, because their PodGroup is not one that muster made."""
    size = str(group.spec.get("schedulingPolicy", {}).get("gang", {}).get("minCount"))
    notes = set()
    for marker in members.live:
        if marker.size not in (None, size):
            notes.add(f"{marker.size_key} has no effect: this PodGroup gives the size")
    return sorted(notes)


def _declared_size(markers: list[Marker], desired: DesiredGroup) -> int:
    said = [marker for marker in markers if marker.size is not None]
    sizes = sorted({size for marker in said if (size := parse_count(marker.size))})
    key = said[0].size_key
    for marker in said:
        if parse_count(marker.size) is None:
            found = f"is {marker.size[:40]!r}" if marker.size else "is empty or missing"
            problem = f'annotation {key} {found}; it must be a whole number from 1 up, as in {key}: "4"'
            if not sizes:
                raise Untranslatable(problem)
            desired.notes.append(f"on some members, {problem}")
            break
    if len(sizes) > 1:
        desired.notes.append(
            f"members disagree on {key}, from {sizes[0]} to {sizes[-1]}: the largest is used"
        )
    return sizes[-1]


def _volcano(spec: dict[str, Any], desired: DesiredGroup, members: Members) -> int:
    volcano = _read(spec, _Volcano, desired)
    _reserve(desired, volcano.min_resources)
    # Volcano's CRD fills in "default", so it says nothing of the author's wishes.
    if volcano.queue not in ("", "default"):
        desired.spec["queueName"] = volcano.queue
    _check_priority(desired, volcano.priority_class_name, members)
    if volcano.network_topology:
        desired.spec["topology"] = as_spec(volcano.network_topology.topology())
    roles = _task_roles(volcano, desired)
    for index, entry in enumerate(volcano.sub_group_policy):
        policy = _read(entry, _SubGroupPolicy, desired, f"spec.subGroupPolicy[{index}]")
        # Volcano's Job controller names a policy after its task.
        free = _ROLE_NAME.fullmatch(policy.name) and all(role["name"] != policy.name for role in roles)
        name = policy.name if free else derived_name(policy.name, "subgroups", str(index))
        if policy.min_sub_groups or policy.sub_group_size > 1 or policy.network_topology:
            roles.append(_subgroup_role(name, policy))
    if not roles:
        return volcano.min_member
    desired.spec["roles"] = roles
    return max(volcano.min_member, 1)


def _task_roles(volcano: _Volcano, desired: DesiredGroup) -> list[dict[str, Any]]:
    tasks = volcano.min_task_member
    if volcano.min_member < (total := sum(tasks.values())):
        desired.notes.append(
            f"spec.minTaskMember has no effect, as in Volcano: minMember is below its sum of {total}"
        )
        return []
    return [{"name": name, "minCount": count} for name, count in sorted(tasks.items()) if count]


def _subgroup_role(name: str, policy: _SubGroupPolicy) -> dict[str, Any]:
    msgspec.convert(policy.label_selector, LabelSelector)
    size = policy.sub_group_size
    role = {"name": name, "minCount": policy.min_sub_groups * size, "labelSelector": policy.label_selector}
    if policy.match_label_keys:
        role["matchLabelKeys"] = policy.match_label_keys
    if policy.match_label_keys or size > 1:
        role["subGroupSize"] = size
    if policy.network_topology:
        role["topology"] = as_spec(policy.network_topology.topology())
    return role


def native(spec: dict[str, Any], desired: DesiredGroup, members: Members, *, composite: bool = False) -> int:
    """Returns its minCount or minGroupCount, or 0 under the basic policy. Raises ValueError."""
    read = _read(spec, _Composite, desired) if composite else _read(spec, _Native, desired)
    if levels := read.scheduling_constraints.topology:
        desired.spec["topology"] = {"required": levels[0].key}
    if len(levels) > 1:
        desired.notes.append("muster acts only on the first of spec.schedulingConstraints.topology")
    mode = read.disruption_mode
    if mode == "PodGroup" if isinstance(mode, str) else mode.get("all") is not None:
        desired.spec["disruptionMode"] = "All"
    _check_priority(desired, read.priority_class_name, members)
    gang = read.scheduling_policy.gang
    return 0 if gang is None else gang.min_count if isinstance(gang, _Gang) else gang.min_group_count


def _native_part(spec: dict[str, Any], name: str, desired: DesiredGroup) -> int:
    for entry in msgspec.convert(spec.get("podGroups", []), list[dict[str, Any]]):
        if entry.get("name") == name:
            gang = _read(entry, _NativePart, desired, "spec.podGroups[]").policy.gang
            return gang.min_count if gang else 0
    raise ValueError(f"spec.podGroups has no entry named {name!r}")


def _read(spec: dict[str, Any], known: type[F], desired: DesiredGroup, path: str = "spec") -> F:
    names = {entry.encode_name for entry in msgspec.structs.fields(known)}
    if others := sorted(f"{path}.{key}" for key, value in spec.items() if value and key not in names):
        desired.notes.append(f"muster does not act on {', '.join(others)}")
    return msgspec.convert(spec, known)


def _policy(size: int) -> dict[str, Any]:
    return {"gang": {"minCount": size}} if size else {"basic": {}}


def _reserve(desired: DesiredGroup, stated: Mapping[str, Quantity]) -> None:
    # Volcano's Job controller writes these as ResourceQuota usage, with keys that are no node's resources.
    resources = {
        key.removeprefix("requests."): value
        for key, value in sorted(stated.items(), key=lambda item: item[0].startswith("requests."))
        if key != "pods" and not key.startswith(("limits.", "count/"))
    }
    amounts = to_amounts(resources)
    if wanted := {key: str(value) for key, value in resources.items() if amounts[key]}:
        desired.spec["minResources"] = wanted


def _check_priority(desired: DesiredGroup, priority_class: str, members: Members) -> None:
    if priority_class and any(marker.priority_class != priority_class for marker in members.live):
        desired.notes.append(
            "muster does not act on spec.priorityClassName: a group has the lowest priority of its pods"
        )


def heed_annotations(desired: DesiredGroup, markers: Iterable[Marker]) -> None:
    """A topology that all members ask for is the gang's. Any other holds for those that ask."""
    markers = list(markers)
    asked = {marker.topology for marker in markers}
    desired.notes += sorted(each.problem for each in asked if each.problem)
    if len(asked) == 1 and not (only := asked.pop()).problem and only != NONE:
        desired.spec.setdefault("topology", as_spec(only))
    if unheeded := sorted({key for marker in markers for key in marker.unheeded}):
        desired.notes.append(f"muster does not act on {', '.join(unheeded)}")
