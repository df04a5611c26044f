"""Charges running pods that have a queue but that muster never admitted.

They were created with a nodeName, or another scheduler bound them before their namespace was managed.
"""

from collections.abc import Iterable
from dataclasses import replace

import msgspec

from muster.framework import (
    MERGE_PATCH,
    NAMESPACE,
    POD,
    Call,
    Cluster,
    Controller,
    Hold,
    Lending,
    Pod,
    Retry,
    Selector,
    labels,
    object_key,
)
from muster_plugins.quota.catalog import DEFAULT_QUEUE, STOPPED, Catalog, Queue
from muster_plugins.quota.devices import MissingClaim
from muster_plugins.quota.flavors import Flavors
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.stamp import PODS, Stamp, holds_images, stamp_of

_WATCH_LAG_SECONDS = 2
_HOLD_SECONDS = 60


class UnchargedPods(Controller[str]):
    def __init__(self, cluster: Cluster, catalog: Catalog, flavors: Flavors) -> None:
        super().__init__(cluster)
        self._catalog = catalog
        self._flavors = flavors
        # By UID, pods that were first seen on a node with no charge.
        self._uids: dict[str, None] = {}
        # By namespace, other schedulers' pods. They join the above while it is managed.
        self._foreign: dict[str, dict[str, None]] = {}
        # Those whose claims are yet to be seen, with their namespaces.
        self._unclaimed: dict[str, str] = {}

    def keys(self) -> Iterable[str]:
        return self._uids if self._catalog.local_queues else ()

    def found(self, pod: Pod) -> None:
        if holds_images(pod):
            return
        if not self._is_ours(pod):
            self._foreign.setdefault(pod.namespace, {})[pod.uid] = None
            if not labels.is_managed(self.cluster.objects(NAMESPACE).get(pod.namespace)):
                return
        self._add(pod.uid)

    def moved(self, namespace: str, managed: bool) -> None:
        for uid in self._foreign.get(namespace, ()):
            if not managed:
                self._uids.pop(uid, None)
                continue
            self._add(uid)
            # At once, or work that comes with the move would be admitted between one charge and the next.
            pod = self.cluster.pods.get(uid)
            if pod and self.cluster.leading and (found := self._stamp(pod)):
                self._hold(pod, *found[:2])

    def _add(self, uid: str) -> None:
        self._uids[uid] = None
        if self._catalog.local_queues:
            self.mark(uid)

    def _is_ours(self, pod: Pod) -> bool:
        return pod.shape.spec.scheduler_name in self.cluster.config.scheduler_names

    def forget(self, pod: Pod) -> None:
        uid = pod.uid
        if uid in (foreign := self._foreign.get(pod.namespace, {})):
            del foreign[uid]
            if not foreign:
                del self._foreign[pod.namespace]
        self._uids.pop(uid, None)
        self._unclaimed.pop(uid, None)
        if _holder(uid) in self.cluster.timeline.quota_holds:
            self.mark(uid)

    def claim_changed(self, namespace: str) -> None:
        for uid, its in self._unclaimed.items():
            if its == namespace:
                self.mark(uid)

    def retry(self) -> None:
        for uid in self.keys():
            self.mark(uid)

    async def charge_all(self) -> None:
        await self.cluster.gather([self._charge(uid) for uid in self.keys()])

    async def reconcile(self, key: str) -> None:
        if not await self._charge(key):
            raise Retry

    async def _charge(self, uid: str) -> bool:
        """False if a call failed."""
        cluster = self.cluster
        if (pod := cluster.pods.get(uid)) and not await cluster.read_owners(pod):
            return False
        if pod is None or uid not in self._uids or stamp_of(pod.shape) or not (found := self._stamp(pod)):
            cluster.release(_holder(uid))
            return True
        stamp, usage, uncovered = found
        self._hold(pod, stamp, usage)
        user = cluster.standing(pod).user
        annotations = {labels.CHARGE: stamp.text()} | ({labels.USER: user} if user else {})
        body = {"metadata": {"uid": uid, "annotations": annotations}}
        reply = await cluster.send(Call("PATCH", POD, pod.namespace, pod.name, "", body, MERGE_PATCH))
        if reply.ok:
            note = f"It got its node without muster, and is charged to ClusterQueue {stamp.cluster_queue}"
            note += f", which has no quota for its {', '.join(uncovered)}" if uncovered else ""
            cluster.record(POD, pod, "Charged", note, warning=bool(uncovered))
            await cluster.until(lambda: uid not in self._uids, POD, pod.key, timeout=_WATCH_LAG_SECONDS)
        return reply.ok or reply.status == 404

    def _hold(self, pod: Pod, stamp: Stamp, usage: Usage) -> None:
        """The ledger counts only what the watch has shown."""
        cluster = self.cluster
        standing = cluster.standing(pod)._replace(lane=stamp.cluster_queue)
        hold = Hold(_holder(pod.uid), (), 0, cluster.now() + _HOLD_SECONDS, "charge", lending=Lending.NOBODY)
        cluster.hold(replace(hold, standing=standing, quota=usage))

    def _stamp(self, pod: Pod) -> tuple[Stamp, Usage, list[str]] | None:
        """With the resources that the queue does not cover. It runs already, so nothing can refuse it."""
        cluster, standing = self.cluster, self.cluster.standing(pod)
        local = self._catalog.local_queues.get(object_key(pod.namespace, standing.queue or DEFAULT_QUEUE))
        if local is None or standing.scavenger:
            return None
        if not standing.queue and (pod.created < local.metadata.created or not self._is_ours(pod)):
            return None
        queue, node = self._catalog.route(pod.namespace, local.metadata.name), cluster.nodes.get(pod.node)
        if not isinstance(queue, Queue) or (queue.problem and queue.problem.reason != STOPPED):
            return None
        try:
            wanted, _ = self._flavors.wanted(queue, pod.shape)
        except MissingClaim:
            self._unclaimed[pod.uid] = pod.namespace
            return None
        admission = cluster.admission(pod)
        usage: Usage = {}
        for group in queue.spec.resource_groups:
            names = [flavor.name for flavor in group.flavors]
            # The flavors of its node first, and among those the one that its job was admitted in.
            names.sort(key=lambda name: not admission or name not in admission.flavors.values())
            names.sort(
                key=lambda n: (
                    not (node and Selector.of(self._flavors.spec(n).node_labels).matches(node.labels))
                )
            )
            usage |= {
                (names[0], name): wanted.pop(name) for name in group.covered_resources if name in wanted
            }
        stamp = self._flavors.stamp(queue, standing._replace(queue=local.metadata.name), usage)
        if pod.shape.spec.resource_claims:
            stamp = self._flavors.with_devices(stamp, pod.shape)
            usage = stamp.usage(pod.shape)
        if not self._is_ours(pod):
            stamp = msgspec.structs.replace(stamp, scheduler=cluster.config.scheduler_names[0])
        return stamp, usage, sorted(wanted.keys() - {PODS})


def _holder(uid: str) -> str:
    return f"charge/{uid}"
