"""Evicts the work of queues whose stopPolicy is HoldAndDrain."""

from collections.abc import Iterable

from muster.framework import Cause, Cluster, Controller, Pod
from muster_plugins.quota.catalog import Catalog
from muster_plugins.quota.objects import DRAIN
from muster_plugins.quota.stamp import Stamp, stamp_of

# For pods that a budget protects, or that are still being bound.
_AGAIN_SECONDS = 5


class Drain(Controller[str]):
    def __init__(self, cluster: Cluster, catalog: Catalog) -> None:
        super().__init__(cluster)
        self._catalog = catalog

    def keys(self) -> Iterable[str]:
        catalog = self._catalog
        drained = [
            each.spec.cluster_queue
            for each in catalog.local_queues.values()
            if each.spec.stop_policy == DRAIN
        ]
        return [
            *drained,
            *(name for name, each in catalog.cluster_queues.items() if each.spec.stop_policy == DRAIN),
        ]

    def policy_changed(self, lane: str, policy: str) -> None:
        if policy == DRAIN:
            self.mark(lane)

    def check(self, stamp: Stamp, namespace: str) -> None:
        if self._catalog.drains(stamp.cluster_queue, namespace, stamp.local_queue):
            self.mark(stamp.cluster_queue, 1)

    async def reconcile(self, key: str) -> float | None:
        disruption = self.cluster.disruption
        cause = Cause("QueueStopped", f"Its queue is being drained (ClusterQueue {key}, stopPolicy {DRAIN})")
        # A Job is suspended, not emptied pod by pod, if its budgets let all of its pods go.
        by_owner: dict[object, list[Pod]] = {}
        for placement in self.cluster.running.of(key):
            if self._must_go(pod := placement.pod):
                by_owner.setdefault(disruption.work_of(pod) or pod.shape.owner or pod.uid, []).append(pod)
        for pods in by_owner.values():
            for some in (pods, *([pod] for pod in pods if len(pods) > 1)):
                victims = disruption.whole(filter(self._must_go, some))
                if victims and disruption.objection(victims) is None:
                    await disruption.evict(victims, cause)
        return _AGAIN_SECONDS if by_owner else None

    def _must_go(self, pod: Pod) -> bool:
        placement, stamp = self.cluster.placement(pod.uid), stamp_of(pod.shape)
        if (
            placement is None
            or stamp is None
            or placement.pod.deleting
            or self.cluster.disruption.leaving(pod)
        ):
            return False
        return self._catalog.drains(stamp.cluster_queue, pod.namespace, stamp.local_queue)
