"""What a pod says about its gang, in whichever dialect, and the PodGroup that this leads to."""

import re
from enum import StrEnum
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from muster.framework import GROUP_LABEL, OwnerReference, Pod, Settings, Topology, labels
from muster_plugins.gang.dialects.topology import KUEUE_KEYS, NONE, VOLCANO_KEYS, asked_in

MIN_COUNT = labels.MIN_COUNT
COSCHEDULING_LABEL = "scheduling.x-k8s.io/pod-group"
VOLCANO_ANNOTATION = "scheduling.k8s.io/group-name"
KUEUE_GROUP = "kueue.x-k8s.io/pod-group-name"
KUEUE_COUNT = "kueue.x-k8s.io/pod-group-total-count"
KUEUE_RETRIABLE = "kueue.x-k8s.io/retriable-in-group"
LWS_NAME = "leaderworkerset.sigs.k8s.io/name"
LWS_GROUP_INDEX = "leaderworkerset.sigs.k8s.io/group-index"
LWS_WORKER_INDEX = "leaderworkerset.sigs.k8s.io/worker-index"
LWS_SIZE = "leaderworkerset.sigs.k8s.io/size"
LWS_EXCLUSIVE = "leaderworkerset.sigs.k8s.io/exclusive-topology"
# On a PodGroup that muster made.
DIALECT_LABEL = "muster.dev/dialect"

_UNMARKED = object()
_LABELS = frozenset({GROUP_LABEL, COSCHEDULING_LABEL, KUEUE_GROUP, LWS_GROUP_INDEX})
_ANNOTATIONS = frozenset({MIN_COUNT, VOLCANO_ANNOTATION, KUEUE_GROUP, *KUEUE_KEYS, *VOLCANO_KEYS})
_COUNT = re.compile(r"[1-9][0-9]{0,8}")
_OBJECT_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")


class DialectArgs(Settings, frozen=True):
    """A dialect that is off is not watched, and its markers mean nothing."""

    min_count: bool = True
    coscheduling: bool = True
    volcano: bool = True
    kueue: bool = True
    kubernetes: bool = True
    leader_worker_set: bool = True


class Dialect(StrEnum):
    MIN_COUNT = "min-count"
    COSCHEDULING = "coscheduling"
    VOLCANO = "volcano"
    KUEUE = "kueue"
    KUBERNETES = "kubernetes"
    LEADER_WORKER_SET = "leader-worker-set"


class Origin(NamedTuple):
    """Where a group is defined."""

    dialect: Dialect
    # The foreign object's name. Empty if the pods themselves define the group.
    source: str = ""
    # Which of a Kubernetes 1.35 Workload's `podGroups`, or of a LeaderWorkerSet's groups.
    part: str | None = None
    # The source is a CompositePodGroup. Pods name only the groups below it.
    composite: bool = False


class Marker(NamedTuple):
    """All that one member says. Members that agree have equal markers."""

    group: str
    # None if it only names a PodGroup that somebody else makes.
    origin: Origin | None
    # The annotation that gives the size, and its text.
    size_key: str
    size: str | None
    topology: Topology
    controller: OwnerReference | None
    # Whether the group is its controller's pods, rather than one that it names.
    by_controller: bool
    priority_class: str
    unheeded: tuple[str, ...]


def parse_count(text: str | None) -> int | None:
    return int(text) if text is not None and _COUNT.fullmatch(text) else None


@lru_cache(maxsize=8192)
def derived_name(name: str, tag: str, *identity: str) -> str:
    """A readable name that fits in a label value, and that no other source comes to."""
    digest = sha256("\0".join((name, tag, *identity)).encode(errors="replace")).hexdigest()[:8]
    stem = re.sub(r"[^a-z0-9]+", "-", f"{name[:40]}-{tag[:13]}".lower())[:54].strip("-")
    return f"{stem}-{digest}".lstrip("-")


def read_marker(pod: Pod, args: DialectArgs) -> Marker | None:
    shape = pod.shape
    if _UNMARKED in shape.derived:
        return None
    labels, annotations, spec = shape.labels, shape.annotations, shape.spec
    if (
        _LABELS.isdisjoint(labels)
        and _ANNOTATIONS.isdisjoint(annotations)
        and spec.scheduling_group is None
        and spec.workload_ref is None
    ):
        shape.derived[_UNMARKED] = True
        return None

    count_key, count = MIN_COUNT, annotations.get(MIN_COUNT) if args.min_count else None
    topology, unheeded = topology_of(pod, args), []
    by_controller = False
    origin: Origin | None
    if name := labels.get(GROUP_LABEL):
        origin = None if count is None else Origin(Dialect.MIN_COUNT)
        group = name if _OBJECT_NAME.fullmatch(name) else derived_name(name, "group")
    elif foreign := _foreign(pod, args):
        origin, group = foreign
    elif args.kueue and (name := annotations.get(KUEUE_GROUP) or labels.get(KUEUE_GROUP)):
        origin, group = Origin(Dialect.KUEUE), derived_name(name, Dialect.KUEUE)
        count_key, count = KUEUE_COUNT, annotations.get(KUEUE_COUNT, "")
        if annotations.get(KUEUE_RETRIABLE) == "false":
            unheeded.append(KUEUE_RETRIABLE)
        if annotations.get(MIN_COUNT, count) != count:
            unheeded.append(MIN_COUNT)
    elif args.leader_worker_set and count is None and _in_leader_worker_set(pod):
        # Not by revision, so that a group keeps its place in line when it is made anew.
        name, index = labels[LWS_NAME], labels[LWS_GROUP_INDEX]
        origin = Origin(Dialect.LEADER_WORKER_SET, name, index)
        group = derived_name(f"{name}-{index}", "lws")
        count_key, count = LWS_SIZE, annotations[LWS_SIZE]
        if exclusive := annotations.get(LWS_EXCLUSIVE):
            topology = Topology(required=exclusive)
    elif shape.owner and (count is not None or topology != NONE):
        origin = Origin(Dialect.KUEUE if count is None else Dialect.MIN_COUNT)
        group, by_controller = _controller_group(shape.owner, labels.get("pod-template-hash")), True
    elif count is not None and count != "1":
        origin, group, by_controller = Origin(Dialect.MIN_COUNT), derived_name(pod.name, "pod", pod.uid), True
    else:
        return None
    return Marker(
        group,
        origin,
        count_key,
        count,
        topology,
        shape.owner,
        by_controller,
        spec.priority_class_name,
        tuple(unheeded),
    )


def topology_of(pod: Pod, args: DialectArgs) -> Topology:
    return asked_in(pod.shape.annotations, kueue=args.kueue, volcano=args.volcano)


def _in_leader_worker_set(pod: Pod) -> bool:
    """A leader without workers needs no gang."""
    marks, size = pod.shape.labels, parse_count(pod.shape.annotations.get(LWS_SIZE))
    return (size or 1) > 1 and all(map(marks.get, (LWS_NAME, LWS_GROUP_INDEX, LWS_WORKER_INDEX)))


def _foreign(pod: Pod, args: DialectArgs) -> tuple[Origin, str] | None:
    shape = pod.shape
    native, workload = shape.spec.scheduling_group, shape.spec.workload_ref
    if args.kubernetes and native and native.pod_group_name:
        dialect, name = Dialect.KUBERNETES, native.pod_group_name
    elif args.kubernetes and workload and workload.name:
        part, replica = workload.pod_group, workload.pod_group_replica_key
        readable = "-".join(filter(None, (workload.name, part, replica)))
        group = derived_name(readable, Dialect.KUBERNETES, workload.name, part, replica)
        return Origin(Dialect.KUBERNETES, workload.name, part), group
    elif args.coscheduling and shape.labels.get(COSCHEDULING_LABEL):
        dialect, name = Dialect.COSCHEDULING, shape.labels[COSCHEDULING_LABEL]
    elif args.volcano and shape.annotations.get(VOLCANO_ANNOTATION):
        dialect, name = Dialect.VOLCANO, shape.annotations[VOLCANO_ANNOTATION]
    else:
        return None
    return Origin(dialect, name), derived_name(name, dialect)


def _controller_group(owner: OwnerReference, template_hash: str | None) -> str:
    # A Deployment's revisions are one gang. Were each its own, a rolling update would never end: the new
    # ReplicaSet grows past its surge only once its pods are ready.
    if owner.kind == "ReplicaSet" and template_hash and owner.name.endswith(f"-{template_hash}"):
        return derived_name(owner.name.removesuffix(f"-{template_hash}"), "deployment")
    return derived_name(owner.name, owner.kind, owner.uid)
