"""Recent moves, stored before each eviction: the evicted pod may be gone before the next leader starts."""

from typing import Any

from msgspec.structs import replace

from muster.framework import Cluster, Fields, LeaseJournal, OwnerReference, Pod, format_amount
from muster_plugins.defrag.movable import replacement

MOVES = "muster.dev/moves"
_MAX_ENTRIES = 400


class Entry(Fields, frozen=True):
    uid: str
    namespace: str
    name: str
    controller: OwnerReference
    requests: dict[str, int]
    source: str
    # The destination, which is held until `expires`.
    node: str
    time: float
    expires: float

    @staticmethod
    def of(pod: Pod, node: str, time: float, expires: float) -> "Entry":
        owner, requests = pod.shape.owner or OwnerReference(), dict(pod.shape.requests)
        return Entry(pod.uid, pod.namespace, pod.name, owner, requests, pod.node, node, time, expires)

    @property
    def owner(self) -> str:
        return self.controller.uid


class Journal:
    def __init__(self, cluster: Cluster, kept_seconds: float) -> None:
        self._cluster = cluster
        self._kept_seconds = kept_seconds
        self._lease = LeaseJournal(cluster, "moves", MOVES, Entry)
        self.entries: list[Entry] = []

    async def load(self) -> None:
        self.entries = await self._lease.read() or []

    async def add(self, entries: list[Entry]) -> None:
        """The moves go ahead even if this fails: all that is at stake is their hold at a change of leader."""
        now = self._cluster.now()
        recent = [each for each in self.entries if now < max(each.time + self._kept_seconds, each.expires)]
        self.entries = [*recent, *entries][-_MAX_ENTRIES:]
        await self._lease.write(self.entries)

    def placeholder(self, entry: Entry) -> Pod:
        """A pod like the replacement: one of its controller's, or else one with the same requests."""
        cluster = self._cluster
        pods = sorted(
            cluster.pods_of(entry.owner), key=lambda pod: (pod.uid != entry.uid, pod.name != entry.name)
        )
        if pods and pods[0].shape.requests == entry.requests:
            pod = pods[0]
        else:
            metadata = {"namespace": entry.namespace, "ownerReferences": [entry.controller]}
            pod = asking_for(cluster, entry.requests, metadata)
        return replace(replacement(cluster, pod), uid=f"{entry.uid}/next", name=entry.name)


def asking_for(cluster: Cluster, requests: dict[str, int], metadata: dict[str, Any]) -> Pod:
    """Stands in for a pod of which only the requests are known."""
    asked = {name: format_amount(name, amount) for name, amount in requests.items()}
    spec = {
        "schedulerName": cluster.config.scheduler_names[0],
        "tolerations": [{"operator": "Exists"}],
        "containers": [{"resources": {"requests": asked}}],
    }
    return cluster.imagine({"metadata": metadata, "spec": spec})
