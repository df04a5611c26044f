"""Lists, a page at a time, with objects left as raw bytes."""

import asyncio
import time
from collections.abc import AsyncIterator

import msgspec

from muster.core.runtime.port import Core
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.model.calls import Call, Reply
from muster.model.objects import PAGE_SIZE, AnyKind, Page

SLICE_SECONDS = 0.004
"""How long any one job may keep the event loop."""

_SLOWEST_PAGE_SECONDS = 60.0


RawPage = Page[msgspec.Raw]
_decode_page = msgspec.json.Decoder(RawPage).decode


class ReadFailed(KubeError):
    """A list or a watch was refused or cut short. `status` is 0 if there was no answer."""

    def __init__(self, verb: str, kind: AnyKind, reply: Reply, retry_after: float = 0.0) -> None:
        self.status = reply.status
        self.retry_after = retry_after
        cause = " ".join(reply.message.split())
        if reply.status == 403:
            super().__init__(f"missing permission to {verb} {kind}: {cause}")
        else:
            super().__init__(f"cannot {verb} {kind}: {cause}")


async def read_page(client: Client, kind: AnyKind, query: dict[str, str], namespace: str = "") -> RawPage:
    """A consistent read: it shows every write that was stored before it was asked for."""
    path = Call("GET", kind, namespace, query=query).path
    # A page of large objects can need longer than any write.
    reply, _ = await client.get(
        path, timeout=min(client.timeout * 3, max(client.timeout, _SLOWEST_PAGE_SECONDS))
    )
    if not reply.ok:
        raise ReadFailed("list", kind, reply)
    try:
        return _decode_page(reply.body)
    except (ValueError, RecursionError) as error:
        raise ReadFailed("list", kind, Reply(0, f"the reply is not a list ({error})".encode())) from None


async def pages(
    client: Client, kind: AnyKind, namespace: str = "", query: dict[str, str] | None = None
) -> AsyncIterator[RawPage]:
    """Every page of one snapshot. Raises `ReadFailed`, with status 410 if the snapshot expired midway."""
    query = {"limit": str(PAGE_SIZE), **(query or {})}
    while True:
        page = await read_page(client, kind, query, namespace)
        yield page
        if not page.metadata.next:
            return
        query["continue"] = page.metadata.next


async def list_into(core: Core, client: Client, kind: AnyKind, namespace: str = "") -> tuple[str, int]:
    """Puts every object, and leaves `end_list` to the caller. Returns the list's version and its length."""
    version, count = None, 0
    async for page in pages(client, kind, namespace):
        if version is None:  # Not before: a list that is refused must change nothing.
            core.begin_list(kind)
        version = page.metadata.resource_version
        pause_at = time.monotonic() + SLICE_SECONDS
        for raw in page.items or ():
            core.put(kind, raw)
            count += 1
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + SLICE_SECONDS
    return version or "", count
