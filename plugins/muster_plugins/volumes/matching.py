"""Where a pod's claims have a volume, or can get one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from muster.framework import Counts, Mask, Requirement, Selector
from muster_plugins.volumes.mounts import Choice, Mounted
from muster_plugins.volumes.objects import Claim, PersistentVolume, Reach, StorageClass
from muster_plugins.volumes.storage import Storage

# Each zone label, and the newer one that a node may have in its place.
_ZONE_LABELS = {
    "topology.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "topology.kubernetes.io/region": "topology.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone": "topology.kubernetes.io/zone",
    "failure-domain.beta.kubernetes.io/region": "topology.kubernetes.io/region",
}
_NO_CLASS = StorageClass()  # provisions nothing
_NO_ZONE = Selector(tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS))


def zone_reaches(volume: PersistentVolume) -> Iterator[Reach]:
    """What its zone and region labels demand. A node with no such label at all meets them."""
    for key, newer in _ZONE_LABELS.items():
        zones = tuple(zone.strip() for zone in volume.metadata.labels.get(key, "").split("__"))
        if all(zones):
            stand_in = Requirement(key, "DoesNotExist"), Requirement(newer, "In", zones)
            yield _NO_ZONE, Selector((Requirement(key, "In", zones),)), Selector(stand_in)


class Supply(NamedTuple):
    """Of the nodes asked about, those where a claim gets no volume, for either of two reasons."""

    no_volume: Mask
    no_space: Mask
    # Meaningful only when one node was asked about.
    choices: list[Choice]


class Matcher:
    def __init__(self, storage: Storage, mounted: Mounted) -> None:
        self._storage = storage
        self._mounted = mounted

    def supply(self, unbound: Sequence[Claim], nodes: Mask, node_name: str = "") -> Supply:
        """As in Kubernetes: the smallest claim first takes the smallest volume; the rest are provisioned."""
        storage = self._storage
        supply = Supply(storage.nodes.mask(), storage.nodes.mask(), [])
        # For each volume, the nodes on which an earlier claim of this pod takes it.
        taken: dict[str, Counts] = {}
        to_make: list[tuple[Claim, Mask]] = []
        for claim in sorted(unbound, key=lambda claim: claim.size):
            key, lacking = claim.metadata.key, nodes.copy()
            plan = next(iter(self._mounted.planned.get(key, ())), None)
            # A planned volume that spans nodes is made once, and the pods that share it may sit elsewhere.
            pinned = claim.selected_node or (plan.node if plan and not claim.spans_nodes else "")
            if pinned:
                supply.no_volume[:] |= nodes & ~storage.nodes.mask(pinned)
            elif plan is None or plan.volume:
                left = int(np.count_nonzero(lacking))
                for volume in self._candidates(claim, plan):
                    name, rows = volume.metadata.name, storage.rows(volume.reach)
                    rows = rows[lacking[rows]]
                    if name in taken:
                        rows = np.setdiff1d(rows, taken[name], assume_unique=True)
                    if len(rows):
                        lacking[rows] = False
                        taken[name] = np.concatenate([taken[name], rows]) if name in taken else rows
                        supply.choices.append(Choice(key, volume=name))
                        if not (left := left - len(rows)):
                            break
            if plan is not None and plan.volume:
                supply.no_volume[:] |= lacking
            elif lacking.any():
                to_make.append((claim, lacking))
                supply.choices.append(
                    Choice(key, node=claim.selected_node or (plan.node if plan else node_name))
                )
        for claim, lacking in to_make:
            kind = storage.classes.get(claim.class_name, _NO_CLASS)
            lacking &= ~(supply.no_volume | supply.no_space)
            possible = storage.mask(kind.reach)
            supply.no_volume[:] |= lacking & ~possible
            supply.no_space[:] |= lacking & possible & ~storage.has_space(kind, claim.size)
        return supply

    def _candidates(self, claim: Claim, plan: Choice | None) -> Iterator[PersistentVolume]:
        storage, spec = self._storage, claim.spec
        names = [plan.volume] if plan else storage.pointing.get(claim.metadata.key, ())
        for volume in filter(None, map(storage.volumes.get, names)):
            if (volume.points_at(claim) or (plan and volume.spec.claim_ref is None)) and _suits(
                volume, claim
            ):
                yield volume
                return
        if plan is not None or claim.class_name not in storage.available:
            return
        selector = spec.selector.compile() if spec.selector else Selector()
        for _, name in storage.available[claim.class_name].irange((claim.size, "")):
            volume = storage.volumes[name]
            if (
                name not in self._mounted.promised
                and _suits(volume, claim)
                and spec.access_modes <= volume.spec.access_modes
                and selector.matches(volume.metadata.labels)
            ):
                yield volume


def _suits(volume: PersistentVolume, claim: Claim) -> bool:
    ours, theirs = claim.spec, volume.spec
    return (
        theirs.volume_mode == ours.volume_mode
        and theirs.volume_attributes_class_name == ours.volume_attributes_class_name
        and not volume.metadata.deleting
        and volume.class_name == claim.class_name
        and volume.size >= claim.size
    )
