"""Which groups the pods and foreign objects of the cluster call for."""

from collections.abc import Iterator
from contextlib import suppress

from muster.framework import NAMESPACE, Cluster, Kind, Pod, labels, object_key
from muster_plugins.gang.dialects.hierarchy import Hierarchy, Place
from muster_plugins.gang.dialects.kinds import (
    COMPOSITE,
    FOREIGN_GROUPS,
    LEADER_WORKER_SET,
    NATIVE,
    NATIVE_WORKLOAD,
    Plain,
)
from muster_plugins.gang.dialects.leader_worker_set import from_leader_worker_set
from muster_plugins.gang.dialects.markers import (
    Dialect,
    DialectArgs,
    Marker,
    Origin,
    derived_name,
    read_marker,
)
from muster_plugins.gang.dialects.members import Members
from muster_plugins.gang.dialects.translation import DesiredGroup, Untranslatable, from_members, from_source

_FOREIGN_ENDS = ("Completed", "Finished", "Failed")


class Directory:
    """A key is the `namespace/name` of a muster PodGroup. Methods that take a change yield those affected."""

    def __init__(self, cluster: Cluster, args: DialectArgs) -> None:
        self._cluster = cluster
        self._args = args
        self._scheduler_names = frozenset(cluster.config.scheduler_names)
        self.members: dict[str, Members] = {}
        self.sources: dict[str, Origin] = {}
        # For each Kubernetes 1.35 Workload or LeaderWorkerSet that pods name, the groups that they form.
        self.parts: dict[str, set[str]] = {}
        self.hierarchy = Hierarchy(cluster)
        # Native groups that are part of a composite have no PodGroup of their own, but the root's.
        self.roots: dict[str, str] = {}
        self._leaves: dict[str, set[str]] = {}

    def members_of(self, key: str) -> Members:
        if key in self._leaves:
            return Members.merged(self.members[leaf] for leaf in self._leaves[key] if leaf in self.members)
        return (key not in self.roots and self.members.get(key)) or Members()

    def pod_changed(self, old: Pod | None, new: Pod | None) -> list[str]:
        if old and new and old.shape is new.shape and _state(old) == _state(new):
            return []
        before = read_marker(old, self._args) if old else None
        after = before if old and new and old.shape is new.shape else new and read_marker(new, self._args)
        keys = []
        # Adding comes first, so that a group is not forgotten in between.
        if new and after:
            keys.append(self._add(new, after))
        if old and before:
            keys.append(self._remove(old, before))
        return [self.roots.get(key, key) for key in keys] if self.roots else keys

    def place_changed(self, place: Place) -> tuple[list[str], list[str]]:
        """Gives the keys affected, and those among them that have lost members to another."""
        self.hierarchy.changed(place)
        affected, left = [], []
        for each in self.hierarchy.subtree(place):
            key, root = _key_of(each), None
            if each.composite:
                affected += [key] * (key in self._leaves)
                continue
            with suppress(Untranslatable):
                root = self.hierarchy.root_of(each)
            old, new = self.roots.pop(key, key), _key_of(root) if root else key
            if old != key:
                self._leaves[old].remove(key)
                if not self._leaves[old]:
                    del self._leaves[old], self.sources[old]
            if root:
                self.roots[key] = new
                self._leaves.setdefault(new, set()).add(key)
                self.sources[new] = Origin(Dialect.KUBERNETES, root.name, composite=True)
            affected += old, new
            left += [old] * (old != new)
        if place.composite:
            # It may have no pods below it yet, and still counts among its parent's children.
            with suppress(Untranslatable):
                affected += (
                    key for a, _ in self.hierarchy.ancestors(place) if (key := _key_of(a)) in self._leaves
                )
        return list(dict.fromkeys(affected)), list(dict.fromkeys(left))

    def scheduled(self, place: Place, found: dict[Place, bool]) -> bool:
        """Whether enough of its pods have a node. `found` gets the same for it and all below it."""
        source = self.hierarchy.find(place)
        gang = (source[1].spec.get("schedulingPolicy", {}).get("gang") if source else None) or {}
        if place.composite:
            count = sum(self.scheduled(child, found) for child in self.hierarchy.children(place))
        else:
            count = members.placed if (members := self.members.get(_key_of(place))) else 0
        found[place] = count >= (gang.get("minGroupCount" if place.composite else "minCount") or 1)
        return found[place]

    def source_changed(self, dialect: Dialect, namespace: str, name: str) -> str:
        key, origin = object_key(namespace, derived_name(name, dialect)), Origin(dialect, name)
        if self.source(namespace, origin):
            self.sources[key] = origin
        else:
            self.sources.pop(key, None)
        return key

    def sources_in(self, namespace: str) -> Iterator[str]:
        return (key for key in self.sources if key.startswith(f"{namespace}/"))

    def origin(self, key: str) -> Origin | None:
        members = self.members.get(key)
        return self.sources.get(key) or (next(iter(members.origins), None) if members else None)

    def source(self, namespace: str, origin: Origin) -> tuple[Kind[Plain], Plain] | None:
        for kind in source_kinds(origin):
            if found := self._cluster.objects(kind).get(object_key(namespace, origin.source)):
                return kind, found
        return None

    def desired(self, key: str, template: Pod | None = None) -> DesiredGroup | None:
        """None if nothing that is muster's to schedule asks for this group. Raises `Untranslatable`.

        With a template, it is the group that such pods would call for.
        """
        origin, members = self.origin(key), self.members_of(key)
        if template and (marker := read_marker(template, self._args)):
            origin, members = self.sources.get(key) or marker.origin, Members()
            members.add(template, marker, ours=True)
        namespace = key.partition("/")[0]
        if origin is None or key in self.roots:
            return None
        if not origin.source:
            if not any(marker.origin for marker in members.live):
                return None
            return from_members(origin.dialect, namespace, members, self._cluster)
        found = self.source(namespace, origin)
        if found is None:
            kinds = source_kinds(origin)
            served = any(map(self._cluster.serves, kinds))
            state = "does not exist" if served else "does not exist: the cluster has no such kind"
            if kinds[0].optional and not served:
                state += ", or muster may not list and watch it"
            raise Untranslatable(f"{kinds[0].name}.{kinds[0].group} {origin.source[:253]!r} {state}")
        kind, source = found
        if not members.ours and (
            members.theirs or not self._is_managed(namespace) or source.status.get("phase") in _FOREIGN_ENDS
        ):
            return None
        place = Place(namespace, origin.source, origin.composite)
        if kind is LEADER_WORKER_SET:
            desired = from_leader_worker_set(self._cluster, source, members)
        elif kind is COMPOSITE:
            desired = self.hierarchy.desired(place, members)
        else:
            if kind in NATIVE:
                # While an ancestor is missing, nobody knows what this group must start with.
                self.hierarchy.root_of(place)
            desired = from_source(origin, kind, source, members)
        if (owner := source.metadata.controller) and self._cluster.admitted(owner.uid):
            # The job's admission holds the room, which must not be charged twice.
            desired.spec.pop("minResources", None)
        if members.theirs:
            desired.notes.append("some members name another scheduler, and do not count towards the gang")
        return desired

    def _is_ours(self, pod: Pod) -> bool:
        return pod.shape.spec.scheduler_name in self._scheduler_names

    def _is_managed(self, name: str) -> bool:
        namespace = self._cluster.objects(NAMESPACE).get(name)
        return labels.is_managed(namespace)

    def _add(self, pod: Pod, marker: Marker) -> str:
        key = object_key(pod.namespace, marker.group)
        if key not in self.members:
            self.members[key] = Members()
        self.members[key].add(pod, marker, ours=self._is_ours(pod))
        if marker.origin and marker.origin.part is not None:
            self.parts.setdefault(object_key(pod.namespace, marker.origin.source), set()).add(key)
        return key

    def _remove(self, pod: Pod, marker: Marker) -> str:
        key = object_key(pod.namespace, marker.group)
        members = self.members[key]
        members.remove(pod, marker, ours=self._is_ours(pod))
        if not members.ours and not members.theirs:
            del self.members[key]
            if marker.origin and marker.origin.part is not None:
                workload = object_key(pod.namespace, marker.origin.source)
                self.parts[workload].discard(key)
                if not self.parts[workload]:
                    del self.parts[workload]
        return key


def _key_of(place: Place) -> str:
    return object_key(
        place.namespace, derived_name(place.name, "composite" if place.composite else Dialect.KUBERNETES)
    )


def source_kinds(origin: Origin) -> tuple[Kind[Plain], ...]:
    if origin.composite:
        return (COMPOSITE,)
    if origin.dialect is Dialect.LEADER_WORKER_SET:
        return (LEADER_WORKER_SET,)
    return FOREIGN_GROUPS.get(origin.dialect, ()) if origin.part is None else (NATIVE_WORKLOAD,)


def _state(pod: Pod) -> tuple[str, str, bool]:
    return pod.node, pod.phase, pod.deleting
