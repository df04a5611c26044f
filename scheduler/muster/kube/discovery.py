"""Which kinds the server has. One conditional request follows all of them, however many are absent."""

import asyncio
from collections.abc import Callable

import msgspec

from muster.kube.client import Client
from muster.model.objects import AnyKind, Fields

POLL_SECONDS = 1.0
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


class _Resource(Fields, frozen=True):
    resource: str = ""


class _Version(Fields, frozen=True):
    version: str = ""
    freshness: str = ""
    resources: tuple[_Resource, ...] | None = None


class _Name(Fields, frozen=True):
    name: str = ""


class _Group(Fields, frozen=True):
    metadata: _Name = _Name()
    name: str = ""
    versions: tuple[_Version, ...] = ()


class _Document(Fields, frozen=True):
    kind: str
    items: tuple[_Group, ...] = ()
    groups: tuple[_Group, ...] = ()  # The older form, which names no resources.


class Discovery:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._etag = ""
        # By API version: its resources, or None where the server does not say.
        self._served: dict[str, frozenset[str] | None] | None = None
        self._checking: asyncio.Task[bool] | None = None

    def serves(self, kind: AnyKind) -> bool | None:
        """As last seen. None if discovery cannot tell."""
        if not kind.group:
            return True
        if self._served is None:
            return None
        resources = self._served.get(kind.api_version, frozenset())
        return None if resources is None else kind.plural in resources

    async def check(self) -> bool:
        """Looks again. True if the server had finished starting, so that what it lacks is really absent."""
        if self._checking is None or self._checking.done():
            self._checking = asyncio.create_task(self._check())
        return await asyncio.shield(self._checking)

    async def follow(self, changed: Callable[[], None]) -> None:
        seen = None
        try:
            while True:
                await asyncio.sleep(POLL_SECONDS)
                await self._refresh()
                if self._served != seen:
                    seen = self._served
                    changed()
        finally:
            if self._checking:
                self._checking.cancel()

    async def _check(self) -> bool:
        health, _ = await self._client.get("/readyz")
        answered = await self._refresh()
        return answered and not health.uncertain and health.status != 429

    async def _refresh(self) -> bool:
        headers = {"Accept": _AGGREGATED} | ({"If-None-Match": self._etag} if self._etag else {})
        reply, reply_headers = await self._client.get("/apis", headers=headers)
        if reply.status == 304:
            return True
        if reply.uncertain or reply.status in (401, 429):
            return False
        try:
            self._served = _index(reply.decode(_Document)) if reply.ok else None
        except (msgspec.DecodeError, UnicodeDecodeError):
            self._served = None
        self._etag = reply_headers.get("ETag", "") if self._served else ""
        return True


def _index(document: _Document) -> dict[str, frozenset[str] | None]:
    return {
        f"{group.metadata.name or group.name}/{version.version}": (
            frozenset(entry.resource for entry in version.resources or ())
            if document.items and version.freshness != "Stale"
            else None
        )
        for group in document.items or document.groups
        for version in group.versions
    }
