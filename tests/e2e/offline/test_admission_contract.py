"""What the server in memory and its Job controller are modelled on, checked against the real ones."""

import asyncio

from muster.kube.reading import connect
from muster.model.calls import Call
from muster.model.kinds import POD
from muster.model.objects import Kind, Object
from muster.offline import MemoryServer
from muster.offline.store import Clock
from tests.support import condition, eventually
from tests.support.admission import limit_range, resource_quota, sized
from tests.support.builders import GPU, deployment, job, manifest, node, pod

PODS = [
    [sized()],
    [sized("main", {"cpu": "100m"})],
    [sized("main", {"cpu": "3"})],
    [sized("main", {"cpu": "1"}, {"cpu": "1500m"})],
    [sized("main", {"cpu": "1"}, {"cpu": "3"})],
    [sized("main", {"cpu": "1", "memory": "1Gi"}, {"cpu": "1", "memory": "3Gi", GPU: "2"})],
    [sized("b", {"cpu": "1"}, {"cpu": "2"}), sized("a", {"cpu": "250m"}, {"cpu": "2"})],
]
RULES = [
    limit_range(min={"cpu": "500m"}, max={"cpu": "2"}, maxLimitRequestRatio={"cpu": "2"}),
    limit_range(default={"cpu": "500m"}),
    limit_range(maxLimitRequestRatio={"memory": "2"}),
    limit_range("Pod", min={"cpu": "500m"}, max={"cpu": "3"}),
    resource_quota({"cpu": 1, "limits.cpu": 2}),
    resource_quota({"limits.memory": "2Gi", f"requests.{GPU}": 1, "services": 0}),
    resource_quota({"pods": 0}, scopes=["BestEffort"]),
]


async def test_refusals_agree(cluster):
    calls = [Call("POST", POD, "default", body=pod("p", containers=each), dry_run=True) for each in PODS]

    def essence(reply):
        return (
            [each["resources"] for each in reply.json()["spec"]["containers"]] if reply.ok else reply.message
        )

    async with connect(str(cluster.plane.kubeconfig)) as client:
        for rule in RULES:
            await cluster.create(rule)
            memory = MemoryServer(Clock())
            memory.add(rule)

            async def agree(memory=memory):
                real = [essence(await client.send(call)) for call in calls]
                assert [essence(memory.perform(call)) for call in calls] == real
                return True

            await eventually(agree, f"the same answers under {rule['spec']}")
            await cluster.delete(rule)


async def test_discovery_agrees(cluster):
    memory = MemoryServer(Clock())
    memory.add(deployment("d"))
    known, unknown = (
        Call("GET", Kind(version, "", "", Object, namespaced=False))
        for version in ("apps/v1", "example.com/v1")
    )
    async with connect(str(cluster.plane.kubeconfig)) as client:
        real = (await client.send(known)).json()["resources"]
        assert (await client.send(unknown)).status == memory.perform(unknown).status == 404
    for each in memory.perform(known).json()["resources"]:
        assert any(each.items() <= theirs.items() for theirs in real)


async def test_a_pod_without_its_tracking_finalizer_counts_only_for_a_rule_that_fails_the_job(
    cluster, kubelets
):
    def on_disruption(action):
        return {"rules": [{"action": action, "onPodConditions": [{"type": "DisruptionTarget"}]}]}

    indexed = {"completionMode": "Indexed", "backoffLimitPerIndex": 0}
    specs = {
        "plain": {"backoffLimit": 0},
        "indexed": indexed,
        "index-rule": {**indexed, "podFailurePolicy": on_disruption("FailIndex")},
        "job-rule": {"podFailurePolicy": on_disruption("FailJob")},
    }

    async def pods_of(name, phase):
        return await cluster.list("Pod", labels=f"job-name={name}", fields=f"status.phase={phase}")

    async def evict_and_judge(name):
        [victim] = await eventually(lambda: pods_of(name, "Running"))
        # Another finalizer keeps the failed pod where the controller is sure to see it.
        await cluster.patch(victim, {"metadata": {"finalizers": ["example.com/keep"]}})
        eviction = manifest("policy/v1", "Eviction", victim["metadata"]["name"])
        await cluster.request("POST", await cluster.path(victim, "eviction"), eviction)
        await cluster.wait_phase(victim, "Failed")

        async def judged():
            stored = await cluster.get(f"Job/{name}")
            return (condition(stored, "Failed") or await pods_of(name, "Running")) and stored

        stored = await eventually(judged)
        return bool(condition(stored, "Failed")), stored["status"].get("failed", 0)

    await cluster.add(
        node("n1", 9), *(job(name, 1, pod(name, node="n1"), **spec) for name, spec in specs.items())
    )
    assert await asyncio.gather(*map(evict_and_judge, specs)) == [(False, 0)] * 3 + [(True, 0)]
