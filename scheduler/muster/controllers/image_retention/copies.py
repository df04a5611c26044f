"""Where holders' pods are: for the score, and for judging whether an image is safe."""

from collections.abc import Collection

import numpy as np

from muster.controllers.image_retention.holders import HOLDER, tolerations
from muster.controllers.image_retention.kinds import Reach
from muster.framework import Cluster, Ledger, Placement, Pod, PodChanged, PodSpec, Scores, Selector, Shape

# A namespace and an image's name. One tenant's holders do not attract another's pods.
Held = tuple[str, str]


def mounted_images(spec: PodSpec) -> list[str]:
    return [volume.image.reference for volume in spec.volumes if volume.image]


class HeldImages(Ledger):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.rows: dict[Held, dict[int, int]] = {}
        self._indexes: dict[Held, np.ndarray[tuple[int], np.dtype[np.intp]]] = {}

    def counts(self, shape: Shape) -> bool:
        return HOLDER in shape.labels

    def add(self, placement: Placement) -> None:
        self._change(placement, 1)

    def remove(self, placement: Placement) -> None:
        self._change(placement, -1)

    def totals(self) -> object:
        return {held: dict(rows) for held, rows in self.rows.items()}

    def score(self, images: Collection[Held]) -> Scores | None:
        """By the share of the pod's held images that each node has."""
        found = [held for held in images if held in self.rows]
        if not found:
            return None
        scores = np.zeros(self.cluster.nodes.size)
        for held in found:
            if held not in self._indexes:
                self._indexes[held] = np.fromiter(self.rows[held], np.intp)
            scores[self._indexes[held]] += 100 / len(found)
        return scores

    def _change(self, placement: Placement, sign: int) -> None:
        pod, row = placement.pod, placement.row
        spec = pod.shape.spec
        # The containers of a volume's holder only sleep.
        for image in mounted_images(spec) or [container.image for container in spec.containers]:
            held = pod.namespace, image
            self._indexes.pop(held, None)
            rows = self.rows.setdefault(held, {})
            rows[row] = rows.get(row, 0) + sign
            if not rows[row]:
                del rows[row]
                if not rows:
                    del self.rows[held]


class HolderPods:
    def __init__(self, cluster: Cluster) -> None:
        self._nodes = cluster.nodes
        self._pods: dict[tuple[str, str], dict[str, Pod]] = {}

    def changed(self, event: PodChanged) -> None:
        if event.old and (name := event.old.shape.labels.get(HOLDER)) is not None:
            key = event.old.namespace, name
            del self._pods[key][event.old.uid]
            if not self._pods[key]:
                del self._pods[key]
        if event.new and (name := event.new.shape.labels.get(HOLDER)) is not None:
            self._pods.setdefault((event.new.namespace, name), {})[event.new.uid] = event.new

    def bound(self, namespace: str, holder: str) -> list[Pod]:
        pods = self._pods.get((namespace, holder), {}).values()
        return [pod for pod in pods if pod.node and not pod.deleting and not pod.finished]

    def ready_nodes(self, namespace: str, holder: str) -> set[str]:
        """A pod on a node that is down may say that it is ready for long after."""
        nodes = (self._nodes.get(pod.node) for pod in self.bound(namespace, holder) if pod.ready)
        return {node.name for node in nodes if node and node.unready_since is None}

    def eligible_nodes(self, reach: Reach) -> set[str]:
        """The nodes that a release's pods could be placed on now, room aside."""
        nodes = self._nodes
        mask = nodes.matching(Selector.of(reach.node_selector))
        mask &= nodes.untolerated(tolerations(reach), "NoSchedule", "NoExecute") == 0
        if reach.node_affinity:
            mask &= nodes.matching(reach.node_affinity)
        found = (nodes.at(row) for row in np.flatnonzero(mask).tolist())
        return {node.name for node in found if node and node.unready_since is None and not node.unschedulable}
