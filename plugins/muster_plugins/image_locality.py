"""Prefers nodes that already have a pod's images, the more so the larger and more common these are."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from muster.framework import Cluster, Event, Mask, Node, NodeChanged, Plugin, Reads, Scores, Shape

# One for each container, so a name may repeat.
ImageNames = tuple[str, ...]

_LEAST_BYTES = 23 * 2**20
_MOST_BYTES_PER_CONTAINER = 1000 * 2**20


class Copies(NamedTuple):
    size: int
    # Bit n is set if the node in row n has the image. Sets of rows would take tens of megabytes.
    rows: int


class ImageLocality(Plugin[ImageNames]):
    position = 390
    # An image's worth depends on all nodes. Without `rate`, any node's change outdates the kept scores.
    reads = Reads.NODE
    wakes_on = ()
    observes = (NodeChanged,)

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        self._images: dict[str, Copies] = {}
        for node in cluster.nodes:
            self.observe(NodeChanged(None, node))

    def observe(self, event: Event) -> None:
        if not isinstance(event, NodeChanged) or (node := event.new or event.old) is None:
            return
        if event.old and event.new and event.old.images == event.new.images:
            return
        bit = 1 << self.cluster.nodes.row(node.name)
        for name in _sizes(event.old):
            size, rows = self._images.pop(name)
            if rows != bit:
                self._images[name] = Copies(size, rows & ~bit)
        for name, size in _sizes(event.new).items():
            known = self._images.get(name)
            self._images[name] = Copies(size, known.rows | bit if known else bit)

    def demand(self, shape: Shape) -> ImageNames | None:
        containers = (*shape.spec.init_containers, *shape.spec.containers)
        return tuple(_with_tag(container.image) for container in containers) or None

    def score(self, demand: ImageNames, nodes: Mask) -> Scores | None:
        found = [self._images[name] for name in demand if name in self._images]
        if not found:
            return None
        table = self.cluster.nodes
        present = np.zeros(table.size)
        for size, rows in found:
            packed = np.frombuffer(rows.to_bytes(table.size // 8 + 1, "little"), np.uint8)
            # Discounting a rare image keeps all of its pods from piling onto the few nodes that have it.
            worth = float(int(size * (rows.bit_count() / len(table))))
            present += np.unpackbits(packed, count=table.size, bitorder="little") * worth
        most = _MOST_BYTES_PER_CONTAINER * len(demand)
        scores: Scores = 100 * (present.clip(_LEAST_BYTES, most) - _LEAST_BYTES) // (most - _LEAST_BYTES)
        return scores if scores.any() else None


def _sizes(node: Node | None) -> Mapping[str, int]:
    return {name: image.size_bytes for image in node.images for name in image.names or ()} if node else {}


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"
