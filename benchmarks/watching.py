"""Every change to one kind, in order. Unlike `Api.follow`, it never lists afresh, and so skips nothing."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import aiohttp
import msgspec

from benchmarks.scenarios import Manifest
from muster.sandbox.api import Api, lines


@asynccontextmanager
async def watching(api: Api, kind: str, see: Callable[[Manifest, bool], None]) -> AsyncIterator[None]:
    """Calls `see(object, gone)` for each change from now on. If the watch fails, so does the block."""
    plane, path = api.plane, (await api.resource(kind)).path()
    version = (await api.request("GET", f"{path}?limit=1"))["metadata"]["resourceVersion"]

    async def follow(version: str) -> None:
        # The server hangs up on a watcher that falls behind in a burst.
        while True:
            query = {"watch": "true", "resourceVersion": version}
            async with session.get(path, params=query, ssl=plane.ssl) as reply:
                reply.raise_for_status()
                async for line in lines(reply.content):
                    event = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"lost the watch on {path}: {event['object']['message']}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    see(event["object"], event["type"] == "DELETED")

    headers = {"Authorization": f"Bearer {plane.token}"}
    async with (
        aiohttp.ClientSession(plane.url, headers=headers, timeout=aiohttp.ClientTimeout()) as session,
        asyncio.TaskGroup() as tasks,
    ):
        task = tasks.create_task(follow(version))
        yield
        task.cancel()
