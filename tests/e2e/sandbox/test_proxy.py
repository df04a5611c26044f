"""Each fault of the proxy does what it says, as seen by a client and by the API server."""

import asyncio
import json

import aiohttp
import pytest

from tests.support import eventually
from tests.support.builders import node

NODES = "/api/v1/nodes"


@pytest.fixture
async def client(proxy, control_plane):
    connector = aiohttp.TCPConnector(ssl=control_plane.ssl)
    headers = {"Authorization": f"Bearer {control_plane.token}"}
    async with aiohttp.ClientSession(proxy.url, connector=connector, headers=headers) as session:
        yield session


async def test_rules_count_and_decide_what_is_stored(cluster, proxy, client):
    async def post(name):
        async with client.post(NODES, json=node(name)) as reply:
            return reply.status, reply.headers.get("Retry-After")

    proxy.refuse("POST", "/nodes", 429, retry_after=2, skip=1, times=1)
    assert [await post(name) for name in "abc"] == [(201, None), (429, "2"), (201, None)]
    proxy.drop("POST", "/nodes", times=1)
    proxy.lose_answer("POST", "/nodes", times=1)
    for name in ("dropped", "lost"):
        with pytest.raises(aiohttp.ClientError):
            await post(name)
    held = proxy.hold("POST", "/nodes")
    posting = asyncio.create_task(post("held"))
    await held.wait()
    posting.cancel()
    assert [each["metadata"]["name"] for each in await cluster.list("Node")] == ["a", "c", "lost"]
    held.release()
    await eventually(lambda: cluster.find("Node/held"))
    assert [request.status for request in proxy.seen("POST")][:5] == [201, 429, 201, None, None]


async def test_requests_and_answers_are_rewritten_or_served(cluster, proxy, client):
    def rename(request):
        request.json = node("renamed")

    proxy.rewrite("POST", "/nodes", request=rename, response=lambda body: body.update(extra=1))
    proxy.serve("GET", "^/apis/example.com", lambda _: {"served": True})
    assert (await (await client.post(NODES, json=node("a"))).json())["extra"] == 1
    assert await cluster.find("Node/renamed")
    assert await (await client.get("/apis/example.com")).json() == {"served": True}


async def test_watches_are_stalled_cut_and_expired(cluster, proxy, client):
    # The sandbox's etcd can start a watch with no version only just after a write of that kind.
    version = (await (await client.get(NODES)).json())["metadata"]["resourceVersion"]

    async def watch():
        return await client.get(NODES, params={"watch": "true", "resourceVersion": version})

    async def next_event(reply):
        return json.loads(await reply.content.readline())

    stalled = await watch()
    assert proxy.stall_watches("/nodes") == 1
    flowing = await watch()
    await cluster.create(node("a"))
    assert (await next_event(flowing))["object"]["metadata"]["name"] == "a"
    assert stalled.content.read_nowait() == b""
    assert proxy.cut_watches("/nodes") == 2
    with pytest.raises(aiohttp.ClientError):
        await stalled.read()
    proxy.expire_watch("/nodes")
    proxy.expire_watch("/nodes", in_stream=False)
    assert (await next_event(await watch()))["object"]["code"] == 410
    assert (await watch()).status == 410
    assert (await next_event(await watch()))["type"] == "ADDED"
