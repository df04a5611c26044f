"""Moves on the real API server, with its Deployment and disruption controllers."""

import asyncio
import json
import sys

from tests.support import condition, eventually
from tests.support.builders import deployment, node, pdb, pod
from tests.support.defrag import MOVABLE


async def all_running(cluster, count):
    async def running():
        pods = await cluster.list("Pod")
        ready = [p for p in pods if condition(p, "Ready").get("status") == "True"]
        return len(pods) == sum("deletionTimestamp" not in p["metadata"] for p in ready) == count

    await eventually(running, f"{count} pods to run")


async def preview(cluster):
    arguments = "-m", "muster", "defrag", "--kubeconfig", str(cluster.plane.kubeconfig), "-o", "json"
    process = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
    return json.loads((await process.communicate())[0])


async def test_an_eight_gpu_pod_starts_after_the_fewest_moves(cluster, kubelets, start_muster):
    muster = await start_muster({"defrag": {"intervalSeconds": 3600}})
    count = 0
    for name, replicas, gpus in (("a", 3, 1), ("b", 2, 2), ("c", 5, 1)):
        await kubelets.register(node(f"n{name}", 64, gpu=8, labels={"home": name}))
        term = {"matchExpressions": [{"key": "home", "operator": "In", "values": [name]}]}
        liking = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": term}]}
        # Left to itself, a replacement would go back to the node that it came from.
        of = pod(name, gpu=gpus, annotations=MOVABLE, affinity={"nodeAffinity": liking})
        await cluster.create(deployment(name, replicas, of))
        await all_running(cluster, count := count + replicas)
    await cluster.create(pdb("everything", {}, maxUnavailable=0))
    before = await cluster.placements()
    assert {name[0] for name, place in before.items() if place == "nb"} == {"b"}

    async def budget_known():
        return (await cluster.get("PodDisruptionBudget/everything")).get("status", {}).get("expectedPods")

    await eventually(budget_known)
    await cluster.create(pod("train", gpu=8))
    await cluster.wait_unschedulable("train", "PodDisruptionBudget default/everything")

    await muster.terminate()
    await cluster.delete("PodDisruptionBudget/everything")
    planned = (await preview(cluster))["moves"]
    assert [(move["from"], move["why"]) for move in planned] == [("nb", "to make room for default/train")] * 2
    assert await cluster.placements() == before

    muster = await start_muster({"defrag": {"intervalSeconds": 0.3}})
    await all_running(cluster, count + 1)
    after = await cluster.placements()
    assert after["train"] == "nb"
    assert {f"default/{name}" for name in before.keys() - after.keys()} == {move["pod"] for move in planned}
    for replacement in await cluster.list("Pod", labels="app=b"):
        assert "muster.dev/moved-at" in replacement["metadata"]["annotations"]
    rounds = await muster.metric("muster_defrag_rounds_total")

    async def more_rounds():
        return await muster.metric("muster_defrag_rounds_total") >= rounds + 2

    await eventually(more_rounds)
    assert await cluster.placements() == after
    assert await muster.metric("muster_defrag_moves_total") == 2
    await cluster.assert_no_node_overfilled()
