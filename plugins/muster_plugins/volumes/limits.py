"""How many volumes each driver has attached to each node, against the limit in the node's CSINode."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np

from muster.framework import Cluster, Column, Mask, NodeChanged, ObjectChanged
from muster_plugins.volumes.mounts import Mounted, Mounts
from muster_plugins.volumes.objects import ATTACHMENT, CLAIM, CLASS, CSI_NODE, VOLUME, Handle
from muster_plugins.volumes.storage import Storage

_NO_LIMIT = 2**30


class AttachLimits:
    """Counts are redone lazily, for the rows that have changed, and only on nodes that have a limit."""

    def __init__(self, cluster: Cluster, storage: Storage, mounted: Mounted) -> None:
        self._nodes = cluster.nodes
        self._storage = storage
        self._mounted = mounted
        self._csi_nodes = cluster.objects(CSI_NODE)
        # By node, how many VolumeAttachments name each volume.
        self._attachments: dict[str, Counter[str]] = {}
        # By driver, how many more volumes each node can take.
        self._room: dict[str, Column] = {}
        self._in_use: dict[int, set[Handle]] = {}
        self._rows_using: dict[Handle, set[int]] = {}

    def limited(self, node: str) -> bool:
        return node in self._csi_nodes and bool(self._csi_nodes[node].limits)

    def node_changed(self, event: NodeChanged) -> None:
        if (node := event.new or event.old) and not (event.new and event.old):
            self._mounted.changed_rows.add(self._nodes.row(node.name))

    def object_changed(self, event: ObjectChanged[Any]) -> None:
        changed: Any = event.new or event.old
        rows = self._mounted.changed_rows
        if event.kind is CSI_NODE:
            self._touch(changed.metadata.name)
        elif event.kind is ATTACHMENT:
            for version, by in ((event.old, -1), (event.new, 1)):
                if version is not None:
                    node = version.spec.node_name
                    counts = self._attachments.pop(node, Counter())
                    counts[version.spec.source.persistent_volume_name] += by
                    if counts := +counts:
                        self._attachments[node] = counts
                    self._touch(node)
        elif event.kind is CLAIM:
            rows.update(self._mounted.claim_rows.get(changed.metadata.key, ()))
        elif event.kind in (VOLUME, CLASS) and not (event.old and event.new):
            ref = changed.spec.claim_ref if event.kind is VOLUME else None
            if ref is not None:
                rows.update(self._mounted.claim_rows.get(f"{ref.namespace}/{ref.name}", ()))
            else:
                rows.update(self._mounted.on_row)
            for node, volumes in self._attachments.items():
                if changed.metadata.name in volumes:
                    self._touch(node)

    def exceeded(self, mounts: Mounts) -> Mask | None:
        self._recount()
        wanted: dict[str, list[Handle]] = {}
        for handle in self._handles(mounts) if self._room else ():
            if handle[0] in self._room:
                wanted.setdefault(handle[0], []).append(handle)
        exceeded = None
        for driver, handles in wanted.items():
            new = np.full(self._nodes.size, len(handles))
            for handle in handles:
                new[list(self._rows_using.get(handle, ()))] -= 1
            over = (new > 0) & (new > self._room[driver].values)
            exceeded = over if exceeded is None else exceeded | over
        return exceeded

    def _touch(self, node: str) -> None:
        if self._nodes.get(node):
            self._mounted.changed_rows.add(self._nodes.row(node))

    def _handles(self, mounts: Mounts, copies: Iterable[int] = (-1,)) -> set[Handle]:
        """Placeholders have equal mounts and volumes of their own, so those on a node are numbered."""
        storage, handles = self._storage, set(mounts.attached)
        future = storage.future_claims(mounts)
        for claim in future:
            if kind := storage.classes.get(claim.class_name):
                handles.update((kind.driver, f"{claim.metadata.key} {copy}") for copy in copies)
        keys = (key for key in mounts.claims if not (future and key in mounts.ephemeral))
        for claim in filter(None, map(storage.claims.get, keys)):
            if volume := storage.volumes.get(claim.spec.volume_name):
                handles.update(filter(None, [volume.handle]))
            elif kind := storage.classes.get(claim.class_name):
                handles.add((kind.driver, f"to be made for {claim.metadata.key}"))
        return handles

    def _recount(self) -> None:
        while self._mounted.changed_rows:
            row = self._mounted.changed_rows.pop()
            for handle in self._in_use.pop(row, ()):
                self._rows_using[handle].discard(row)
                if not self._rows_using[handle]:
                    del self._rows_using[handle]
            for column in self._room.values():
                column.values[row] = _NO_LIMIT
            node = self._nodes.at(row)
            if node is None or not self.limited(node.name):
                continue
            placed = self._mounted.on_row.get(row, Counter()).items()
            in_use = {handle for mounts, count in placed for handle in self._handles(mounts, range(count))}
            self._in_use[row] = in_use
            for handle in in_use:
                self._rows_using.setdefault(handle, set()).add(row)
            # A volume stays attached for a while after its last pod has gone.
            lingering = filter(None, map(self._storage.volumes.get, self._attachments.get(node.name, ())))
            attached = Counter(
                driver for driver, _ in in_use.union(filter(None, (v.handle for v in lingering)))
            )
            for driver, limit in self._csi_nodes[node.name].limits.items():
                if driver not in self._room:
                    self._room[driver] = self._nodes.column(np.int64, _NO_LIMIT)
                self._room[driver].values[row] = limit - attached[driver]
