"""Kubernetes' CompositePodGroups: which groups are below which, and the one PodGroup that a tree becomes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from muster.framework import Cluster, Kind, OwnerReference, PodGroupSpec, labels, object_key
from muster_plugins.gang.composite import MAX_DEPTH, TreeNeeds
from muster_plugins.gang.dialects.kinds import COMPOSITE, NATIVE, Plain
from muster_plugins.gang.dialects.markers import Dialect
from muster_plugins.gang.dialects.members import Members
from muster_plugins.gang.dialects.translation import DesiredGroup, Untranslatable, heed_annotations, native

# A PodGroup lists them all, and must stay a small object.
MAX_GROUPS = 1024
_PARENT = "parentCompositePodGroupName"


class Place(NamedTuple):
    """A native PodGroup or a CompositePodGroup. The two may have the same name."""

    namespace: str
    name: str
    composite: bool

    def __str__(self) -> str:
        return f"{COMPOSITE.name if self.composite else 'PodGroup'} {self.name[:253]!r}"


class Hierarchy:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._parents: dict[Place, Place] = {}
        self._children: dict[Place, set[Place]] = {}

    def find(self, place: Place) -> tuple[Kind[Plain], Plain] | None:
        for kind in (COMPOSITE,) if place.composite else NATIVE:
            if found := self._cluster.objects(kind).get(object_key(place.namespace, place.name)):
                return kind, found
        return None

    def changed(self, place: Place) -> None:
        if old := self._parents.pop(place, None):
            self._children[old].remove(place)
            if not self._children[old]:
                del self._children[old]
        found = self.find(place)
        if found and (name := found[1].spec.get(_PARENT)):
            parent = self._parents[place] = Place(place.namespace, str(name), True)
            self._children.setdefault(parent, set()).add(place)

    def children(self, place: Place) -> list[Place]:
        return sorted(self._children.get(place, ()))

    def subtree(self, top: Place) -> list[Place]:
        """Parents before their children. Each has one parent, so only `top` could be reached twice."""
        found = [top]
        for place in found:
            found.extend(child for child in self.children(place) if child != top)
        return found

    def ancestors(self, place: Place) -> Iterator[tuple[Place, Plain]]:
        """From its parent upwards. Raises `Untranslatable`."""
        seen = [place]
        while parent := self._parents.get(seen[-1]):
            if parent in seen:
                raise Untranslatable(f"{parent} is its own ancestor")
            if len(seen) == MAX_DEPTH:
                raise Untranslatable(f"{place} is more than {MAX_DEPTH} levels deep, which is the limit")
            if (found := self.find(parent)) is None:
                absent = "" if self._cluster.serves(COMPOSITE) else ", or muster may not list and watch it"
                raise Untranslatable(f"{parent}, the parent of {seen[-1]}, does not exist{absent}")
            seen.append(parent)
            yield parent, found[1]

    def root_of(self, place: Place) -> Place | None:
        """The topmost ancestor that ties its groups together. Raises `Untranslatable`."""
        tying = [parent for parent, source in self.ancestors(place) if _ties(source.spec)]
        return tying[-1] if tying else None

    def desired(self, root: Place, members: Members) -> DesiredGroup:
        """Raises `Untranslatable`."""
        places = self.subtree(root)
        if len(places) > MAX_GROUPS:
            raise Untranslatable(f"{root} has {len(places)} groups in all, and the limit is {MAX_GROUPS}")
        sources = {place: found[1] for place in places if (found := self.find(place))}
        metadata = sources[root].metadata
        owner = OwnerReference(
            COMPOSITE.api_version, COMPOSITE.name, root.name, metadata.uid, controller=True
        )
        desired = DesiredGroup(Dialect.KUBERNETES, {}, [owner], subject=(COMPOSITE, metadata))
        composite: dict[str, Any] = {}
        for place, source in sources.items():
            own = desired if place == root else DesiredGroup(Dialect.KUBERNETES, {}, [], desired.notes)
            try:
                minimum = native(source.spec, own, members, composite=place.composite)
            except ValueError as error:
                raise Untranslatable(f"{place}: {error}") from error
            if place == root:
                composite["minGroupCount"] = minimum
                continue
            parent = {} if self._parents[place] == root else {"parent": self._parents[place].name}
            entry = {"name": place.name, **parent, "minCount": minimum, **own.spec}
            composite.setdefault("composites" if place.composite else "groups", []).append(entry)
        desired.spec["composite"] = composite
        least = TreeNeeds(msgspec.convert(desired.spec, PodGroupSpec)).least
        desired.spec["schedulingPolicy"] = {"gang": {"minCount": min(least, 2**31 - 1)}}
        queues = list(
            dict.fromkeys(filter(None, (labels.queue_in(s.metadata.labels) for s in sources.values())))
        )
        if queues:
            desired.spec["queueName"] = queues[0]
        if len(queues) > 1:
            desired.notes.append(f"its groups name several queues, and all are charged to {queues[0]}")
        heed_annotations(desired, members.live)
        desired.notes[:] = dict.fromkeys(desired.notes)
        return desired


def _ties(spec: dict[str, Any]) -> bool:
    """Below a composite that asks for nothing, each group is a gang of its own."""
    own = DesiredGroup(Dialect.KUBERNETES, {}, [])
    try:
        return bool(native(spec, own, Members(), composite=True) or own.spec)
    except ValueError:
        return True  # so that its pods wait, and are told why
