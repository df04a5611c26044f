"""What the client repeats and what it never does, on the real API server."""

import asyncio
import json
import time

import pytest

from muster.model.calls import Call
from tests.support import eventually
from tests.support.builders import node, pdb, pod
from tests.support.recording import MAPS, PODS, create_map
from tests.support.tunnels import tunnel


@pytest.fixture(params=["direct", "http", "socks5"])
async def kubeconfig(request, proxy):
    """Leads to the fault proxy, either straight or through a tunnel, which takes the other transport."""
    if request.param == "direct":
        yield proxy.kubeconfig
        return
    async with tunnel(request.param, int(proxy.url.rpartition(":")[2])) as between:
        config = json.loads(proxy.kubeconfig.read_text())
        config["clusters"][0]["cluster"]["proxy-url"] = between.url
        proxy.kubeconfig.write_text(json.dumps(config))
        yield proxy.kubeconfig
    assert between.asked


async def test_a_throttled_write_waits_as_told_and_is_stored_once(proxy, open_client):
    client = await open_client(proxy.kubeconfig)
    proxy.refuse("POST", "/configmaps", 429, retry_after=1, times=1)
    assert (await client.send(create_map("a"))).status == 201
    first, second = proxy.seen("POST", "/configmaps")
    assert second.time - first.time >= 1


async def test_endless_throttling_goes_back_to_the_caller(proxy, open_client):
    client = await open_client(proxy.kubeconfig, timeout=0.5)
    throttled = proxy.refuse("POST", "/configmaps", 429)
    reply = await client.send(create_map("a"))
    assert (reply.status, reply.uncertain) == (429, False)
    assert throttled.count <= 5


async def test_an_eviction_is_retried_for_throttling_but_not_for_a_budget(cluster, proxy, open_client):
    await cluster.add(node("n1"), pod("p", node="n1", labels={"app": "x"}))
    await cluster.patch_status(
        "Pod/p", {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    )
    await cluster.create(pdb("b", {"app": "x"}, minAvailable=1))

    async def counted():
        return (await cluster.get("PodDisruptionBudget/b"))["status"].get("observedGeneration")

    await eventually(counted)
    client = await open_client(proxy.kubeconfig)
    proxy.refuse("POST", "/eviction", 429, times=1)
    body = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "p"}}
    reply = await client.send(Call("POST", PODS, "default", "p", "eviction", body))
    assert (reply.status, "disruption budget" in reply.message) == (429, True)
    assert len(proxy.seen("POST", "/eviction")) == 2


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
async def test_a_write_of_unknown_fate_is_not_sent_again(proxy, kubeconfig, open_client, method):
    client = await open_client(kubeconfig)
    assert (await client.send(Call("GET", MAPS, "default"))).ok  # so that the connection is a reused one
    call = Call(method, MAPS, "default", "a", body={"metadata": {"name": "a"}})
    proxy.lose_answer(method, "/configmaps", times=1)
    assert (await client.send(call)).status == 0
    proxy.refuse(method, "/configmaps", 503, retry_after=1, times=1)
    assert (await client.send(call)).status == 503
    assert len(proxy.seen(method)) == 2


async def test_a_read_survives_a_dropped_connection(proxy, open_client):
    client = await open_client(proxy.kubeconfig)
    proxy.drop("GET", "/configmaps", times=1)
    assert (await client.send(Call("GET", MAPS, "default"))).ok


async def test_a_hung_call_times_out(proxy, kubeconfig, open_client):
    client = await open_client(kubeconfig, timeout=0.2)
    proxy.hold("POST", "/configmaps")
    reply = await client.send(create_map("a"))
    assert (reply.status, reply.message) == (0, f"no answer from {proxy.url} in 0.2 s")


async def test_a_body_that_cannot_be_encoded_is_a_reply(proxy, open_client):
    client = await open_client(proxy.kubeconfig)
    reply = await client.send(Call("POST", MAPS, "default", body={"data": object()}))
    assert (reply.ok, reply.uncertain, proxy.requests) == (False, False, [])


async def test_the_fence_stops_a_retry_and_lets_reads_pass(proxy, open_client):
    throttled = proxy.refuse("POST", "/configmaps", 429, times=1)
    client = await open_client(proxy.kubeconfig, fence=lambda: not throttled.count)
    assert "lease" in (await client.send(create_map("a"))).message
    assert len(proxy.seen("POST")) == 1
    assert (await client.send(Call("GET", MAPS, "default", "a"))).status == 404


async def test_the_fence_is_asked_again_once_the_connection_is_open(proxy, kubeconfig, open_client):
    answers = iter([True, False])
    client = await open_client(kubeconfig, fence=lambda: next(answers))
    assert "lease" in (await client.send(create_map("a"))).message
    assert not proxy.requests


@pytest.mark.parametrize("read", ["get", "send"])
async def test_a_read_that_is_cancelled_just_as_it_times_out_is_cancelled(proxy, open_client, read):
    """Otherwise a task outlives its cancellation, and a replica that has lost the Lease never exits."""
    client = await open_client(proxy.kubeconfig, timeout=2)
    call = Call("GET", MAPS, "default")
    proxy.hold("GET", "/configmaps")
    reading = asyncio.create_task(client.get(call.path) if read == "get" else client.send(call))
    await eventually(lambda: proxy.seen("GET", "/configmaps"))
    # The loop stands still, as on a starved node, so both timers ring in one turn.
    asyncio.get_running_loop().call_later(2.05, reading.cancel)
    time.sleep(2.1)  # noqa: ASYNC251
    await asyncio.wait([reading])
    assert reading.cancelled()
