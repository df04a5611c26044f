"""A short list that must outlive the leader, and that has no object of its own to be kept on."""

import logging
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import msgspec

from muster.framework.cluster import Cluster
from muster.model.calls import Call, Reply
from muster.model.kinds import NAMESPACE
from muster.model.objects import Kind, Object

T = TypeVar("T")

# A Lease, since muster may write those in its own namespace already.
_LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", Object)

_log = logging.getLogger("muster")


class LeaseJournal(Generic[T]):
    """Provisional. The entries are JSON, in one annotation of the Lease `SCHEDULER-name`: at most 256 KiB."""

    def __init__(self, cluster: Cluster, name: str, annotation: str, entry: type[T]) -> None:
        self._cluster = cluster
        self._name = f"{cluster.config.scheduler_names[0]}-{name}"
        self._annotation = annotation
        self._decode = msgspec.json.Decoder(list[entry]).decode  # type: ignore[valid-type]
        self._stored: Object | None = None
        self._since = cluster.now()

    @property
    def may_exist(self) -> bool:
        """False in a cluster that is no older than this process, as a simulated one is."""
        return any(each.metadata.created < self._since for each in self._cluster.objects(NAMESPACE).values())

    async def read(self) -> list[T] | None:
        """None if the server is in trouble. What cannot be decoded counts as empty."""
        reply = await self._get()
        if self._stored is None:
            return None if reply.transient else []
        try:
            return self._decode(self._stored.metadata.annotations.get(self._annotation, "[]"))
        except msgspec.DecodeError as error:
            _log.warning("cannot read a journal", extra={"lease": self._name, "cause": str(error)})
            return []

    async def write(self, entries: Sequence[T]) -> bool:
        """Replaces what is stored. A failure is logged."""
        cluster, text = self._cluster, msgspec.json.encode(entries).decode()

        def body(**version: str) -> dict[str, Any]:
            metadata = {"name": self._name, "annotations": {self._annotation: text}, **version}
            return {"apiVersion": _LEASE.api_version, "kind": _LEASE.name, "metadata": metadata}

        def put(stored: Object) -> Call:
            lease = body(resourceVersion=stored.metadata.resource_version)
            return Call("PUT", _LEASE, cluster.namespace, self._name, body=lease)

        if self._stored is None:
            created = await cluster.send(Call("POST", _LEASE, cluster.namespace, body=body()))
            if created.ok:
                self._stored = created.decode(Object)
                return True
            await self._get()
            result: Object | Reply = created
        if self._stored is not None:
            result = await cluster.update(_LEASE, self._stored, put)
        self._stored = None if isinstance(result, Reply) else result
        if isinstance(result, Reply):
            _log.warning("cannot write a journal", extra={"lease": self._name, "cause": result.message})
        return self._stored is not None

    async def _get(self) -> Reply:
        reply = await self._cluster.send(Call("GET", _LEASE, self._cluster.namespace, self._name))
        self._stored = reply.decode(Object) if reply.ok else None
        return reply
