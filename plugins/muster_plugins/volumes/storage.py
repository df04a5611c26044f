"""The watched storage objects, with the indexes that spare a scan of them for every pod."""

from typing import Any

import numpy as np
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
        claims = []
        for key in mounts.claims:
            claim, (namespace, name) = self.claims.get(key), key.split("/")
            if claim is None and key in mounts.ephemeral:
                if mounts.owner[1] not in self._pods:
                    continue  # A suspended Job's imagined pod: the claim is made only with the real one.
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
        return claims

    def waits_for_pod(self, claim: Claim) -> bool:
        kind = self.classes.get(claim.class_name)
        return (
            not claim.spec.volume_name
            and kind is not None
            and kind.volume_binding_mode == "WaitForFirstConsumer"
        )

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
        if driver is None or not driver.spec.storage_capacity:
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


def _enter(index: "dict[str, SortedList[Any]]", key: str, entry: object, present: bool) -> None:
    if present:
        index.setdefault(key, SortedList()).add(entry)
    else:
        index[key].remove(entry)
        if not index[key]:
            del index[key]
