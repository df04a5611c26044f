"""What a pod mounts, and the ledger of who mounts what where."""

from collections import Counter
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec

from muster.framework import Cluster, Ledger, Placement, Shape, Volume, object_key
from muster_plugins.volumes.objects import Handle, in_tree_handle

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Hashable)


class Disk(NamedTuple):
    """A disk named in the pod itself. Two pods on a node can share it only if both merely read it."""

    name: tuple[str, ...]
    read_only: bool


class Mounts(NamedTuple):
    """The plugin's demand."""

    # As `namespace/name`.
    claims: tuple[str, ...]
    # Those of them that are made for this pod, their templates as JSON, and the pod's name and UID.
    ephemeral: tuple[str, ...]
    templates: tuple[bytes, ...]
    owner: tuple[str, str]
    disks: tuple[Disk, ...]
    attached: tuple[Handle, ...]


class Choice(NamedTuple):
    """How an unbound claim is to get its volume: an existing one, or one made for a node."""

    # Empty for a placeholder's future claim, so that its copies choose anew.
    claim: str
    volume: str = ""
    node: str = ""


@lru_cache(maxsize=1024)
def mounts_of(shape: Shape) -> Mounts | None:
    volumes, claimant = shape.spec.volumes, shape.claimant
    named = [v.persistent_volume_claim.claim_name for v in volumes if v.persistent_volume_claim]
    made = {f"{claimant.name}-{v.name}": v.ephemeral for v in volumes if v.ephemeral is not None and claimant}
    mounts = Mounts(
        tuple(dict.fromkeys(object_key(shape.namespace, name) for name in (*named, *made))),
        tuple(object_key(shape.namespace, name) for name in made),
        tuple(msgspec.json.encode(source.get("volumeClaimTemplate") or {}) for source in made.values()),
        (claimant.name, claimant.uid) if made and claimant else ("", ""),
        tuple(disk for volume in volumes for disk in _disks(volume)),
        tuple(filter(None, map(in_tree_handle, volumes))),
    )
    return mounts if mounts.claims or mounts.disks or mounts.attached else None


def _disks(volume: Volume) -> Iterator[Disk]:
    if disk := volume.gce_persistent_disk:
        yield Disk(("gce", disk.get("pdName", "")), bool(disk.get("readOnly")))
    if disk := volume.aws_elastic_block_store:
        yield Disk(("ebs", disk.get("volumeID", "")), False)
    if disk := volume.iscsi:
        yield Disk(("iscsi", disk.get("iqn", "")), bool(disk.get("readOnly")))
    if disk := volume.rbd:
        for monitor in disk.get("monitors", ()):
            yield Disk(
                ("rbd", monitor, disk.get("pool", "rbd"), disk.get("image", "")), bool(disk.get("readOnly"))
            )


class Mounted(Ledger):
    def __init__(self, cluster: Cluster, plugin: str) -> None:
        super().__init__(cluster)
        self._plugin = plugin
        self.on_row: dict[int, Counter[Mounts]] = {}
        self.claim_rows: dict[str, Counter[int]] = {}
        self.disk_rows: dict[Disk, Counter[int]] = {}
        # What placements have chosen, by claim and by volume. The watches may not show it yet.
        self.planned: dict[str, Counter[Choice]] = {}
        self.promised: dict[str, Counter[str]] = {}
        # Rows whose attached volumes must be counted again.
        self.changed_rows: set[int] = set()

    def counts(self, shape: Shape) -> bool:
        return bool(shape.spec.volumes) and mounts_of(shape) is not None

    def add(self, placement: Placement) -> None:
        self._change(placement, 1)

    def remove(self, placement: Placement) -> None:
        self._change(placement, -1)

    def totals(self) -> object:
        indexes = self.on_row, self.claim_rows, self.disk_rows, self.planned, self.promised
        return [{key: dict(counts) for key, counts in index.items()} for index in indexes]

    def blank(self) -> "Mounted":
        return Mounted(self.cluster, self._plugin)

    def _change(self, placement: Placement, by: int) -> None:
        mounts, row = mounts_of(placement.pod.shape), placement.row
        assert mounts is not None
        self.changed_rows.add(row)
        _count(self.on_row, row, mounts, by)
        for claim in mounts.claims:
            _count(self.claim_rows, claim, row, by)
        for disk in mounts.disks:
            _count(self.disk_rows, disk, row, by)
        for choice in placement.choices.get(self._plugin, ()):
            _count(self.planned, choice.claim, choice, by)
            if choice.volume:
                _count(self.promised, choice.volume, choice.claim, by)


def _count(index: dict[K, Counter[V]], key: K, value: V, by: int) -> None:
    counts = index.setdefault(key, Counter())
    counts[value] += by
    if not counts[value]:
        del counts[value]
        if not counts:
            del index[key]
