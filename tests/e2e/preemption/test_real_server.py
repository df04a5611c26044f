from tests.support import condition, eventually
from tests.support.builders import node, pdb, pod
from tests.support.preemption import gang

WEB = {"app": "web"}


async def terminating(cluster):
    return [
        p["metadata"]["name"] for p in await cluster.list("Pod") if p["metadata"].get("deletionTimestamp")
    ]


async def nominations(cluster):
    return {p["status"].get("nominatedNodeName") for p in await cluster.list("Pod")} - {None}


async def test_a_budget_allows_one_eviction_until_it_reopens(cluster, kubelets, start_muster):
    await kubelets.register(node("n1", 1), node("n2", 1), node("n3", 1, taints=["spare"]))
    await cluster.add(
        pod("a", node="n1", labels=WEB), pod("b", node="n2", labels=WEB), pdb("web", WEB, minAvailable=1)
    )

    async def allows_one():
        return (await cluster.get("PodDisruptionBudget/web"))["status"]["disruptionsAllowed"] == 1

    await eventually(allows_one)
    await cluster.create(pod("p", priority=100))
    await cluster.create(pod("q", priority=100))
    muster = await start_muster()
    await cluster.wait_bound("p")
    await cluster.wait_unschedulable("q", saying="PodDisruptionBudget default/web")
    assert len({"a", "b"} & set(await cluster.placements())) == 1

    await cluster.create(pod("c", node="n3", labels=WEB))
    await cluster.wait_bound("q")
    assert await muster.metric("muster_preempted_pods_total", reason="Priority") == 2
    await eventually(lambda: cluster.events("Pod/a", reason="Preempted"))


async def test_nominations_survive_a_restart_and_end_with_their_plan(cluster, start_muster):
    await cluster.add(node("n1", 2), node("n2", 2), pod("a", 2, node="n1"), pod("b", 2, node="n2"))
    muster = await start_muster()
    await cluster.add(*gang("g", 2, 2, priority=100))

    async def cleared():
        return sorted(await terminating(cluster)) == ["a", "b"] and await nominations(cluster) == {"n1", "n2"}

    await eventually(cleared)
    assert condition(await cluster.get("Pod/a"), "DisruptionTarget")["status"] == "True"
    await muster.restart()
    await cluster.remove("Pod/a")
    await cluster.create(pod("p", 2))
    await cluster.wait_unschedulable("p")

    await cluster.delete("Node/n2")
    assert await cluster.wait_bound("p") == "n1"

    async def none_left():
        return not await nominations(cluster)

    await eventually(none_left)


async def test_a_gang_is_not_starved_by_small_pods(cluster, start_muster):
    await cluster.add(node("n1", 4), *(pod(f"s{index}", node="n1") for index in range(4)), *gang("g", 4))
    muster = await start_muster({"gangs": {"reserveAfterSeconds": 0}})
    await cluster.wait_unschedulable("g0")
    await eventually(lambda: muster.metric("muster_holds", purpose="reservation"))
    for index in range(4):
        await cluster.create(pod(f"s{index + 4}"))
        await cluster.wait_unschedulable(f"s{index + 4}")
        await cluster.finish(f"s{index}")
    for index in range(4):
        await cluster.wait_bound(f"g{index}")


async def test_a_pod_past_its_time_limit_is_deleted_whatever_its_budget(cluster, kubelets, start_muster):
    await kubelets.register(node("n1"))
    limited = pod("a", labels={"kueue.x-k8s.io/max-exec-time-seconds": "1", **WEB})
    await cluster.add(pdb("web", WEB, minAvailable=1), limited)
    await start_muster()
    await cluster.wait_gone("Pod/a")
