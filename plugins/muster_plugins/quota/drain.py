"""Evicts the work of queues whose stopPolicy is HoldAndDrain."""

from muster.framework import Cause, Cluster, Pod
from muster_plugins.quota.catalog import Catalog
from muster_plugins.quota.objects import DRAIN
from muster_plugins.quota.roster import Roster
from muster_plugins.quota.stamp import Stamp, stamp_of

# For pods that a budget protects, or that are still being bound.
_AGAIN_SECONDS = 5


class Drain:
    def __init__(self, cluster: Cluster, catalog: Catalog, roster: Roster) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._roster = roster
        self._work = cluster.reconciler(self._drain)

    def policy_changed(self, lane: str, policy: str) -> None:
        if policy == DRAIN:
            self._work.mark(lane)

    def check(self, stamp: Stamp, namespace: str) -> None:
        if self._catalog.drains(stamp.cluster_queue, namespace, stamp.local_queue):
            self._work.mark(stamp.cluster_queue, 1)

    async def _drain(self, lane: str) -> None:
        disruption = self._cluster.disruption
        cause = Cause("QueueStopped", f"Its queue is being drained (ClusterQueue {lane}, stopPolicy {DRAIN})")
        for pod in [placement.pod for placement in self._roster.placements(lane)]:
            if not self._must_go(pod):
                continue
            self._work.mark(lane, _AGAIN_SECONDS)
            victims = disruption.whole([pod])
            if disruption.objection(victims) is None:
                await disruption.evict(victims, cause)

    def _must_go(self, pod: Pod) -> bool:
        placement, stamp = self._cluster.placement(pod.uid), stamp_of(pod.shape)
        if (
            placement is None
            or stamp is None
            or placement.pod.deleting
            or self._cluster.disruption.leaving(pod)
        ):
            return False
        return self._catalog.drains(stamp.cluster_queue, pod.namespace, stamp.local_queue)
