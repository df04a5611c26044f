"""Which pods may be moved at all, and which workloads must be left alone for now."""

from collections.abc import Collection

from msgspec.structs import replace

from muster.framework import JOB, Cluster, Pod, Shape, labels, object_key

MOVABLE = labels.MOVABLE
# On a moved pod's replacement: when it was moved, in seconds since the epoch.
MOVED_AT = "muster.dev/moved-at"
# By API version and kind. Any other controller might take an eviction for the end of its work.
_RECREATING = {("apps/v1", "ReplicaSet"), ("apps/v1", "StatefulSet"), ("v1", "ReplicationController")}


def controller(pod: Pod) -> str:
    return pod.shape.owner.uid if pod.shape.owner else ""


def is_resident(shape: Shape) -> bool:
    """Whether the pod is there because its node is, so that a node with only such pods is empty."""
    if shape.owner is None:
        return False
    return shape.owner.kind in ("DaemonSet", "Node") or (
        labels.IMAGE_HOLDER in shape.labels and not shape.requests
    )


class Rules:
    def __init__(self, cluster: Cluster, cooldown_seconds: float) -> None:
        self._cluster = cluster
        self.cooldown = cooldown_seconds
        self._jobs = cluster.objects(JOB)
        self._marks: Collection[str | None] = {
            "OptIn": ("true",),
            "Controlled": ("true", None),
            "Never": (),
        }[cluster.config.defrag.movable]
        # By the controller's UID. Stamps on pods say the same to the next leader.
        self._moved: dict[str, float] = {}
        self._pinned: set[str] = set()

    def movable(self, shape: Shape) -> bool:
        owner = shape.owner
        if owner is None or shape.annotations.get(MOVABLE) not in self._marks or is_resident(shape):
            return False
        if shape.spec.scheduler_name not in self._cluster.config.scheduler_names:
            return False
        for volume in shape.spec.volumes:
            if (volume.empty_dir, volume.host_path, volume.ephemeral, volume.csi) != (None,) * 4:
                return False
        if (owner.api_version, owner.kind) == (JOB.api_version, JOB.name):
            job = self._jobs.get(object_key(shape.namespace, owner.name))
            return job is not None and job.metadata.uid == owner.uid and job.ignores_evictions
        return (owner.api_version, owner.kind) in _RECREATING

    def bars(self, pod: Pod) -> bool:
        """What else rules a pod out: a group, an admitted Job, or a template that names a node."""
        cluster = self._cluster
        return bool(cluster.group_of(pod.uid) or cluster.admission(pod)) or controller(pod) in self._pinned

    def just_moved(self, pod: Pod) -> bool:
        now = self._cluster.now()
        return 0 < moved_at(pod.shape, now) > now - self.cooldown

    def cooldown_ends(self, owner: str) -> float:
        """When the workload's cool-down ends."""
        now, last = self._cluster.now(), self._moved.get(owner, 0.0)
        for shape in {pod.shape for pod in self._cluster.pods_of(owner)}:
            last = max(last, moved_at(shape, now))
        return last + self.cooldown if last else 0

    def short_of_pods(self, owner: str) -> bool:
        """A pod of its own that waits would take the room that is held for the replacement."""
        pods = self._cluster.pods_of(owner)
        return any(not (pod.node or pod.deleting or pod.finished) for pod in pods)

    def moved(self, owner: str, now: float) -> None:
        self._moved = {key: when for key, when in self._moved.items() if when + self.cooldown > now}
        self._moved[owner] = now

    def spared(self, owner: str) -> None:
        self._moved.pop(owner, None)

    def pin(self, owner: str) -> None:
        """Its pods name their node, so an eviction achieves nothing."""
        self._pinned = {owner, *filter(self._cluster.pods_of, self._pinned)}


def replacement(cluster: Cluster, pod: Pod) -> Pod:
    """The pod that its controller will make. Owners of running pods are not read, so it names the queue."""
    standing = cluster.standing(pod)
    marks = {labels.QUEUE: standing.queue, labels.PRIORITY_CLASS: standing.priority_class}
    if named := {key: value for key, value in marks.items() if value}:
        pod = cluster.vary(pod, annotations=named)
    fresh = replace(pod, uid=f"{pod.uid}/next", node="", nominated_node="", deleting=False)
    return replace(fresh, phase="Pending", started=None)


def moved_at(shape: Shape, now: float) -> float:
    """Zero for a stamp that is missing, malformed or further ahead than clocks can differ."""
    text = shape.annotations.get(MOVED_AT, "")
    return int(text) if text.isdecimal() and len(text) < 12 and int(text) < now + 300 else 0
