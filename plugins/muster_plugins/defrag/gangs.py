"""The gangs and jobs that are marked to be moved whole, and the unit that each would be if started anew."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from muster.framework import (
    JOB,
    POD_GROUP,
    AnyKind,
    Cluster,
    Metadata,
    ObjectChanged,
    Placement,
    Pod,
    Unit,
)
from muster_plugins.defrag.movable import MOVABLE, controller, replacement

GANG_PREFIX = "podgroup/"
# A suspended job waits under this and its UID, and its placeholders' UIDs begin with that.
JOB_PREFIX = "job/"


class Gang(NamedTuple):
    # What its next pods are known by: the UID of their job or controller, or else their group's key.
    key: str
    kind: AnyKind
    metadata: Metadata
    placements: tuple[Placement, ...]
    # It is a job that will be suspended, and then admitted again.
    admitted: bool

    @property
    def title(self) -> str:
        return f"{self.kind.name} {self.metadata.key}"


class Gangs:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self.kinds: list[AnyKind] = [POD_GROUP, JOB]
        self.kinds += (each.watched for each in cluster.config.job_kinds_in_force)
        # By the job's UID or the group's key.
        self.marked: dict[str, tuple[AnyKind, Metadata]] = {}
        # By a job's UID, those of the jobs that it controls.
        self._parts: dict[str, set[str]] = {}
        self._told: dict[str, str] = {}

    def observe(self, event: ObjectChanged[Any]) -> None:
        stored: Any = event.new or event.old
        metadata: Metadata = stored.metadata
        key = _key(event)
        if is_marked(event.new) and self._cluster.config.defrag.movable != "Never":
            self.marked[key] = event.kind, metadata
        elif self.marked.pop(key, None):
            self._told.pop(key, None)
        if event.kind is not POD_GROUP:
            if event.old and (owner := event.old.metadata.controller):
                self._parts[owner.uid].discard(key)
                if not self._parts[owner.uid]:
                    del self._parts[owner.uid]
            if event.new and (owner := metadata.controller):
                self._parts.setdefault(owner.uid, set()).add(key)

    def has_begun(self, event: ObjectChanged[Any]) -> bool:
        """Whether the group or job that changed has a pod on a node."""
        return any(pod.node for pod in self.pods_of(_key(event)))

    def pods_of(self, key: str) -> Iterator[Pod]:
        """Of a group, or of a job and all of its parts."""
        if "/" in key:
            yield from self._cluster.members(key).values()
            return
        owners, seen = [key], {key}
        for owner in owners:
            pods = self._cluster.pods_of(owner)
            yield from pods
            # A Spark driver controls its executors.
            below = sorted({*self._parts.get(owner, ()), *(pod.uid for pod in pods)} - seen)
            seen.update(below)
            owners += below

    def running(self) -> list[Gang]:
        """Those whose pods all have a node, and that could be moved some time."""
        found = (self._gang(key) for key in self.marked)
        # A job and its group may both be marked.
        return list({frozenset(gang.placements): gang for gang in found if gang}.values())

    def _gang(self, marked: str) -> Gang | None:
        cluster, (kind, metadata) = self._cluster, self.marked[marked]
        placements = []
        for pod in self.pods_of(marked):
            if not pod.finished:
                if (placement := cluster.placement(pod.uid)) is None or not pod.node or pod.deleting:
                    return None
                placements.append(placement)
        if not placements:
            return None
        # By name, and so mostly by rank.
        placements.sort(key=lambda each: (len(each.pod.name), each.pod.name))
        pods = [each.pod for each in placements]
        jobs = {job.uid if job else "" for job in map(cluster.job_of, pods)}
        admitted = any(map(cluster.admitted, jobs))
        keys = (jobs,) if admitted else (set(map(controller, pods)), {cluster.group_of(p.uid) for p in pods})
        key = next((each.pop() for each in keys if len(each) == 1 and "" not in each), "")
        if problem := self._problem(pods, key, admitted=admitted):
            if self._told.get(marked) != problem and cluster.leading:
                self._told[marked] = problem
                cluster.record(
                    kind, metadata, "NotMovable", f"It is not moved, since {problem}", warning=True
                )
            return None
        return Gang(key, kind, metadata, tuple(placements), admitted)

    def _problem(self, pods: Sequence[Pod], key: str, *, admitted: bool) -> str:
        config = self._cluster.config
        for pod in pods:
            if pod.shape.owner is None:
                return f"pod {pod.name} has no controller to make it again"
            if pod.shape.spec.scheduler_name not in config.scheduler_names:
                return f"pod {pod.name} belongs to another scheduler"
            if pod.shape.annotations.get(MOVABLE, "true") != "true":
                return f"pod {pod.name} opts out with {MOVABLE}"
        groups = {self._cluster.group_of(pod.uid) for pod in pods}
        if not key or (len(groups) > 1 and not admitted):
            return "its pods belong to several jobs or gangs that would not start again as one"
        for whole in filter(None, {*groups, key if admitted else ""}):
            if sum(not pod.finished for pod in self.pods_of(whole)) > len(pods):
                return "it is only a part of a job or gang. Mark the whole"
        if len(pods) > (most := config.defrag.max_moves_per_minute):
            return f"it has {len(pods)} pods, and defrag.maxMovesPerMinute is {most}"
        return ""

    def next_attempt(self, gang: Gang) -> Unit:
        """Its pods keep their UIDs, by which their job knows their pod sets."""
        cluster = self._cluster
        pods = tuple(replace(replacement(cluster, each.pod), uid=each.pod.uid) for each in gang.placements)
        standing = min(map(cluster.standing, pods), key=lambda each: each.priority)._replace(started=None)
        key, groups = f"move/{gang.key}", {cluster.group_of(pod.uid) for pod in pods}
        afresh = groups.pop() if len(groups) == 1 else ""
        return Unit(key, pods, len(pods), standing, key, afresh=afresh or key)


def uid_stem(key: str, *, admitted: bool) -> str:
    """What the UIDs of a gang's imagined pods begin with."""
    return f"{JOB_PREFIX}{key}/move" if admitted else f"move/{key}"


def is_marked(stored: Any) -> bool:
    return stored is not None and stored.metadata.annotations.get(MOVABLE) == "true"


def _key(event: ObjectChanged[Any]) -> str:
    stored: Any = event.new or event.old
    return str(GANG_PREFIX + stored.metadata.key if event.kind is POD_GROUP else stored.metadata.uid)
