"""The watched storage objects, with the indexes that spare a scan of them for every pod."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace
from sortedcontainers import SortedList

from muster.framework import Cluster, Counts, Mask, NodeChanged, ObjectChanged, Rejection, object_key
from muster_plugins.volumes.mounts import Mounts
from muster_plugins.volumes.objects import (
    CAPACITY,
    CLAIM,
    CLASS,
    CSI_DRIVER,
    VOLUME,
    Capacity,
    Claim,
    PersistentVolume,
    Reach,
    StorageClass,
)

_KEPT_REACHES = 50_000


class Storage:
    def __init__(self, cluster: Cluster) -> None:
        self.nodes = cluster.nodes
        self._pods = cluster.pods
        self.claims = cluster.objects(CLAIM)
        self.volumes = cluster.objects(VOLUME)
        self.classes = cluster.objects(CLASS)
        self._drivers = cluster.objects(CSI_DRIVER)
        # By class, the sizes and names of the volumes that nobody has claimed.
        self.available: dict[str, SortedList[tuple[int, str]]] = {}
        # By claim, the volumes that name it.
        self.pointing: dict[str, SortedList[str]] = {}
        self._capacities: dict[str, dict[str, Capacity]] = {}
        self._largest: dict[str, Counts] = {}
        self._rows: dict[Reach, Counts] = {}

    def node_changed(self, event: NodeChanged) -> None:
        if event.old is None or event.new is None or event.old.labels != event.new.labels:
            self._rows.clear()
            self._largest.clear()

    def object_changed(self, event: ObjectChanged[Any]) -> None:
        for version, present in ((event.old, False), (event.new, True)):
            if version is not None and event.kind is VOLUME:
                self._index(version, present)
            elif version is not None and event.kind is CAPACITY:
                name = version.storage_class_name
                self._largest.pop(name, None)
                capacities = self._capacities.setdefault(name, {})
                if present:
                    capacities[version.metadata.key] = version
                elif capacities.pop(version.metadata.key) and not capacities:
                    del self._capacities[name]

    def claims_of(self, mounts: Mounts) -> list[Claim] | Rejection:
        """The pod's claims, or why it can go nowhere with them."""
        claims, future = [], self.future_claims(mounts)
        for key in mounts.claims:
            if future and key in mounts.ephemeral:
                continue
            claim, (namespace, name) = self.claims.get(key), key.split("/")
            if claim is None and key in mounts.ephemeral:
                return Rejection(
                    f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{name}"'
                )
            if claim is None:
                return Rejection(f'persistentvolumeclaim "{name}" not found')
            if claim.status.phase == "Lost":
                volume = claim.spec.volume_name
                return Rejection(
                    f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
                )
            if claim.metadata.deleting:
                return Rejection(f'persistentvolumeclaim "{name}" is being deleted')
            controller = claim.metadata.controller
            if key in mounts.ephemeral and (controller is None or controller.uid != mounts.owner[1]):
                return Rejection(
                    f"PVC {key} was not created for pod {namespace}/{mounts.owner[0]} (pod is not owner)"
                )
            claims.append(claim)
        if not all(claim.bound or self.waits_for_pod(claim) for claim in claims):
            return Rejection("pod has unbound immediate PersistentVolumeClaims")
        for claim in claims:
            if claim.bound and claim.spec.volume_name not in self.volumes:
                return Rejection(f'persistentvolume "{claim.spec.volume_name}" not found')
        for name in (claim.class_name for claim in future):
            if name and name not in self.classes and name not in self.available:
                return Rejection(f'storageclass.storage.k8s.io "{name}" not found')
        return claims + future

    def future_claims(self, mounts: Mounts) -> list[Claim]:
        """What a placeholder's ephemeral volumes will claim once the pod exists. These have no UID."""
        if not mounts.ephemeral or mounts.owner[1] in self._pods:
            return []
        claims = []
        for claim in map(_from_template, mounts.ephemeral, mounts.templates):
            if claim.spec.storage_class_name is None:
                defaults = (kind.metadata for kind in self.classes.values() if kind.is_default)
                if newest := min(defaults, key=lambda each: (-each.created, each.name), default=None):
                    claim = replace(claim, spec=replace(claim.spec, storage_class_name=newest.name))
            claims.append(claim)
        return claims

    def waits_for_pod(self, claim: Claim) -> bool:
        kind = self.classes.get(claim.class_name)
        return not claim.spec.volume_name and kind is not None and kind.waits_for_pod

    def rows(self, reach: Reach) -> Counts:
        """As row numbers, since most local volumes reach one node of thousands."""
        rows = self._rows.get(reach)
        if rows is None:
            if len(self._rows) >= _KEPT_REACHES:
                self._rows.clear()
            mask = self.nodes.present.copy() if reach is None else self.nodes.mask()
            for selector in reach or ():
                mask |= self.nodes.matching(selector)
            rows = self._rows[reach] = np.flatnonzero(mask)
        return rows

    def mask(self, reach: Reach) -> Mask:
        mask = self.nodes.mask()
        mask[self.rows(reach)] = True
        return mask

    def has_space(self, kind: StorageClass, size: int) -> Mask:
        driver, name = self._drivers.get(kind.provisioner), kind.metadata.name
        # Drivers publish their capacity only for classes that wait for a pod.
        if driver is None or not driver.spec.storage_capacity or not kind.waits_for_pod:
            return self.nodes.present
        largest = self._largest.get(name)
        if largest is None or len(largest) != self.nodes.size:
            largest = self._largest[name] = np.full(self.nodes.size, -1, np.int64)
            for capacity in self._capacities.get(name, {}).values():
                if capacity.node_topology is not None:
                    rows = self.rows((capacity.node_topology.compile(),))
                    largest[rows] = np.maximum(largest[rows], capacity.largest)
        return largest >= size

    def _index(self, volume: PersistentVolume, present: bool) -> None:
        ref, name = volume.spec.claim_ref, volume.metadata.name
        if ref is not None:
            _enter(self.pointing, object_key(ref.namespace, ref.name), name, present)
        elif volume.status.phase == "Available":
            _enter(self.available, volume.class_name, (volume.size, name), present)


@lru_cache(maxsize=1024)
def _from_template(key: str, template: bytes) -> Claim:
    """Under a name that nothing else has: placeholders that share a shape do not share their claims."""
    claim = msgspec.json.decode(template, type=Claim)
    return replace(claim, metadata=replace(claim.metadata, name=f"template of {key}", uid=""))


def _enter(index: "dict[str, SortedList[Any]]", key: str, entry: object, present: bool) -> None:
    if present:
        index.setdefault(key, SortedList()).add(entry)
    else:
        index[key].remove(entry)
        if not index[key]:
            del index[key]
