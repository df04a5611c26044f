"""Jobs under the real admission plugins and the real Job controller."""

import asyncio
import base64
import json
import ssl
from contextlib import ExitStack

import pytest
from aiohttp import web

from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.scheduler import Scheduler
from tests.support import condition, eventually
from tests.support.admission import limit_range, resource_quota
from tests.support.builders import GPU, container, manifest, node, pod
from tests.support.live import becomes, bound, is_refused, stays_suspended
from tests.support.quotas import flavor, group, tenant
from tests.support.scenarios import on, tenants, work


@pytest.fixture
async def tolerating():
    """A cluster whose API server runs ExtendedResourceToleration."""
    with ExitStack() as stack:
        plane = ControlPlane(api_server_flags=["--enable-admission-plugins=ExtendedResourceToleration"])
        async with Cluster(await asyncio.to_thread(stack.enter_context, plane)) as cluster:
            yield cluster


async def test_a_job_counts_on_the_toleration_that_its_pods_will_be_given(tolerating):
    cluster = tolerating
    await cluster.add(node("n1", gpu=2, taints=[f"{GPU}:NoSchedule"]), *tenants(a={"cpu": 9, GPU: 9}))
    await Scheduler(cluster.plane, kubeconfig=cluster.plane.kubeconfig).start()
    await cluster.add(*work("pods", "p", 1, 1, "a", gpu=1), *work("job", "j", 1, 1, "a", gpu=1))
    await becomes(cluster, p=1, j=1)


@pytest.fixture
async def sidecars(cluster):
    """A webhook on loopback that adds a container of one CPU to every pod."""

    async def mutate(request):
        review = await request.json()
        patch = [{"op": "add", "path": "/spec/containers/-", "value": container("sidecar")}]
        answer = {"uid": review.pop("request")["uid"], "allowed": True, "patchType": "JSONPatch"}
        answer["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        return web.json_response(review | {"response": answer})

    async def in_force():
        return len((await cluster.create(pod("probe"), dry_run=True))["spec"]["containers"]) == 2

    files, app = cluster.plane.directory, web.Application()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(files / "server.crt", files / "server.key")
    app.router.add_post("/", mutate)
    runner = web.AppRunner(app, shutdown_timeout=0.1)
    await runner.setup()
    try:
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        authority = base64.b64encode((files / "ca.crt").read_bytes()).decode()
        webhook = {
            "name": "sidecars.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{runner.addresses[0][1]}/", "caBundle": authority},
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
            ],
            "sideEffects": "None",
            "admissionReviewVersions": ["v1"],
        }
        kind = "admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration"
        await cluster.create(manifest(*kind, "sidecars", webhooks=[webhook]))
        await eventually(in_force)
        yield
    finally:
        await runner.cleanup()


async def test_a_job_waits_for_room_for_the_sidecars_that_a_webhook_adds(cluster, sidecars, start_muster):
    await cluster.add(node("n1", 4), *tenants(a=9))
    await start_muster()
    await cluster.add(*work("job", "j", 2, 2, "a"))
    await stays_suspended(cluster, "j")
    await cluster.create(node("n2", 4))
    await becomes(cluster, j=2)


async def test_nobody_is_evicted_while_a_limit_range_refuses_the_jobs_pods(cluster, kubelets, start_muster):
    limits = limit_range(max={"cpu": "1"})
    await cluster.add(node("n1", 9), *tenants(a=2, b=0), limits, *work("pods", "b", 2, 1, "b"))
    await start_muster()
    await becomes(cluster, b=2)
    await eventually(lambda: is_refused(cluster, pod("probe", 2)))
    await cluster.add(*work("job", "j", 1, 2, "a"))
    await stays_suspended(cluster, "j")
    assert await bound(cluster) == {"b": 2}
    await cluster.delete(limits)
    await becomes(cluster, j=1)


async def test_two_gangs_take_turns_under_a_resource_quota(cluster, kubelets, start_muster):
    async def one_gang():
        return (found := await bound(cluster)) in ({"j": 8}, {"k": 8}) and next(iter(found))

    async def counted():
        return (await cluster.get("ResourceQuota/cap"))["status"].get("used")

    await cluster.add(node("n1", 99), *tenants(a=99), resource_quota({"pods": 10}))
    await eventually(counted)
    await cluster.add(*work("gang job", "j", 8, 1, "a"), *work("gang job", "k", 8, 1, "a"))
    await start_muster()
    first = await eventually(one_gang)
    second = "k" if first == "j" else "j"
    await stays_suspended(cluster, second)
    for each in await cluster.list("Pod", "default", labels=f"job-name={first}"):
        await cluster.finish(await cluster.wait_phase(each, "Running"))
    await becomes(cluster, **{second: 8})


async def test_array_jobs_give_up_what_they_borrowed_and_complete(cluster, kubelets, start_muster):
    async def complete():
        for each in await cluster.list("Pod", "default", labels="job-name", fields="status.phase=Running"):
            await cluster.finish(each)
        jobs = await cluster.list("Job", "default")
        assert not any(each["status"].get("failed") for each in jobs)
        return all(condition(each, "Complete") for each in jobs)

    indexed = {"completionMode": "Indexed", "backoffLimitPerIndex": 1}
    await cluster.add(node("n1", 32), *tenants(a=16, b=8, c=8))
    await cluster.add(*work("plain job", "j", 16, 1, "b"), *work("job", "k", 16, 1, "c", spec=indexed))
    await start_muster()
    await becomes(cluster, j=16, k=16)
    await cluster.add(*work("gang", "p", 16, 1, "a"))
    await becomes(cluster, j=8, k=8, p=16)
    await eventually(complete)


async def test_a_jobs_pods_run_in_the_flavor_that_it_was_admitted_in(cluster, start_muster):
    for name in ("old", "new"):
        await cluster.add(node(name, labels={"model": name}), flavor(name, nodeLabels={"model": name}))
    await cluster.add(*tenant("a", [group(old={"cpu": 1}, new={"cpu": 2})]), *work("job", "j", 2, 1, "a"))
    await start_muster()
    await becomes(cluster, j=2)
    assert set((await cluster.placements()).values()) == {"new"}


async def test_reclaim_for_a_job_keeps_to_one_rack(cluster, kubelets, start_muster):
    await cluster.add(
        node("n1", 2, labels={"rack": "1"}), node("n2", 2, labels={"rack": "2"}), *tenants(a=8, b=0)
    )
    await cluster.add(
        *work("pods", "one", 1, 2, "b", **on("n1")), *work("pods", "two", 1, 2, "b", **on("n2"))
    )
    await start_muster()
    await becomes(cluster, one=1, two=1)
    await cluster.add(
        *work("job", "j", 2, 2, "a", annotations={"kueue.x-k8s.io/podset-required-topology": "rack"})
    )
    await stays_suspended(cluster, "j")
    assert await bound(cluster) == {"one": 1, "two": 1}
    await cluster.create(node("n3", 2, labels={"rack": "1"}))
    await becomes(cluster, two=1, j=2)
