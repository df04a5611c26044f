"""Charges running pods that name a queue but were never admitted, such as those created with a nodeName."""

from muster.framework import MERGE_PATCH, POD, Call, Cluster, Pod, Retry, Selector
from muster_plugins.quota.catalog import Catalog, Problem
from muster_plugins.quota.devices import MissingClaim
from muster_plugins.quota.flavors import Flavors
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.stamp import CHARGE, Stamp, stamp_of

_WATCH_LAG_SECONDS = 2


class Strays:
    def __init__(self, cluster: Cluster, catalog: Catalog, flavors: Flavors) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._flavors = flavors
        # The LocalQueue that each names, by UID.
        self._strays: dict[str, str] = {}
        self._work = cluster.reconciler(self._reconcile)

    def note(self, pod: Pod, local_queue: str | None) -> None:
        if local_queue is None:
            self._strays.pop(pod.uid, None)
        elif pod.shape.spec.scheduler_name in self._cluster.config.scheduler_names:
            self._strays[pod.uid] = local_queue
            self._work.mark(None)

    def retry(self) -> None:
        if self._strays:
            self._work.mark(None)

    async def charge_all(self) -> bool:
        """False if a write failed."""
        return all(await self._cluster.gather([self._charge(uid) for uid in self._strays]))

    async def _reconcile(self, _: None) -> None:
        if not await self.charge_all():
            raise Retry

    async def _charge(self, uid: str) -> bool:
        pods = self._cluster.pods
        pod = pods.get(uid)
        stamp = self._stamp(pod) if pod and uid in self._strays and not stamp_of(pod.shape) else None
        if pod is None or stamp is None:
            return True
        body = {"metadata": {"uid": uid, "annotations": {CHARGE: stamp.text()}}}
        call = Call("PATCH", POD, pod.namespace, pod.name, body=body, content_type=MERGE_PATCH)
        reply = await self._cluster.send(call)
        if reply.ok:
            await self._cluster.until(
                lambda: uid not in self._strays, POD, pod.key, timeout=_WATCH_LAG_SECONDS
            )
        return reply.ok or reply.status == 404

    def _stamp(self, pod: Pod) -> Stamp | None:
        name = self._strays[pod.uid]
        queue, node = self._catalog.route(pod.namespace, name), self._cluster.nodes.get(pod.node)
        if isinstance(queue, Problem) or queue.problem or node is None:
            return None
        try:
            menu = self._flavors.menu(queue, pod.shape)
        except MissingClaim:
            return None
        usage: Usage = {}
        for choices in menu.groups:
            here = (
                c
                for c in choices
                if Selector.of(self._flavors.spec(c.flavor).node_labels).matches(node.labels)
            )
            usage |= next(here, choices[0]).usage
        standing = self._cluster.standing(pod)._replace(queue=name)
        return None if menu.refusal else self._flavors.stamp(queue, standing, menu, usage)
