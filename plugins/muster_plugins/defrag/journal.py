"""Recent moves, stored before each eviction: the evicted pod may be gone before the next leader starts."""

import logging
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from muster.framework import Call, Cluster, Fields, Kind, Object, OwnerReference, Pod, Reply, format_amount
from muster_plugins.defrag.movable import replacement

# A Lease, since muster may write those in its own namespace already.
_LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", Object)
_MOVES = "muster.dev/moves"
_MAX_ENTRIES = 400

_log = logging.getLogger("muster")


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
        self._name = f"{cluster.config.scheduler_names[0]}-moves"
        self._stored: Object | None = None
        self.entries: list[Entry] = []

    async def load(self) -> None:
        reply = await self._cluster.send(Call("GET", _LEASE, self._cluster.namespace, self._name))
        if reply.ok:
            self._stored = reply.decode(Object)
            with suppress(msgspec.DecodeError):
                self.entries = msgspec.json.decode(
                    self._stored.metadata.annotations.get(_MOVES, ""), type=list[Entry]
                )

    async def add(self, entries: list[Entry]) -> None:
        """The moves go ahead even if this fails: all that is at stake is their hold at a change of leader."""
        cluster, now = self._cluster, self._cluster.now()
        recent = [each for each in self.entries if now < max(each.time + self._kept_seconds, each.expires)]
        self.entries = [*recent, *entries][-_MAX_ENTRIES:]
        if self._stored is None:
            created = await cluster.send(Call("POST", _LEASE, cluster.namespace, body=self._lease(None)))
            if created.ok:
                self._stored = created.decode(Object)
                return
            found = await cluster.send(Call("GET", _LEASE, cluster.namespace, self._name))
            self._stored = found.decode(Object) if found.ok else None
            result: Object | Reply = created
        if self._stored is not None:
            result = await cluster.update(
                _LEASE,
                self._stored,
                lambda stored: Call("PUT", _LEASE, cluster.namespace, self._name, body=self._lease(stored)),
            )
        self._stored = None if isinstance(result, Reply) else result
        if isinstance(result, Reply):
            _log.warning("cannot record moves", extra={"lease": self._name, "cause": result.message})

    def placeholder(self, entry: Entry) -> Pod:
        """A pod like the replacement: one of its controller's, or else one with the same requests."""
        cluster = self._cluster
        pods = sorted(
            cluster.pods_of(entry.owner), key=lambda pod: (pod.uid != entry.uid, pod.name != entry.name)
        )
        if pods and pods[0].shape.requests == entry.requests:
            pod = pods[0]
        else:
            requests = {name: format_amount(name, amount) for name, amount in entry.requests.items()}
            spec = {
                "schedulerName": cluster.config.scheduler_names[0],
                "tolerations": [{"operator": "Exists"}],
                "containers": [{"resources": {"requests": requests}}],
            }
            metadata = {"namespace": entry.namespace, "ownerReferences": [entry.controller]}
            pod = cluster.imagine({"metadata": metadata, "spec": spec})
        return replace(replacement(cluster, pod), uid=f"{entry.uid}/next", name=entry.name)

    def _lease(self, stored: Object | None) -> dict[str, Any]:
        metadata = {"name": self._name, "annotations": {_MOVES: msgspec.json.encode(self.entries).decode()}}
        version = {"resourceVersion": stored.metadata.resource_version} if stored else {}
        return {"apiVersion": _LEASE.api_version, "kind": _LEASE.name, "metadata": {**metadata, **version}}
