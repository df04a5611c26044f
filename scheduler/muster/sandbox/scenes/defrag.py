"""A pod that fits on no node starts after the fewest moves, and nobody loses their place."""

from muster.sandbox.builders import HOSTNAME, deployment, node, pod
from muster.sandbox.cluster import condition
from muster.sandbox.stage import Scene, Stage
from muster.sandbox.waiting import eventually

# Each node's Deployment: its replicas, and the GPUs of each.
_SERVICES = {"gpu-0": ("embed", 3, 1), "gpu-1": ("rank", 2, 2), "gpu-2": ("speech", 5, 1)}
_ROUND_SECONDS = 0.5


async def play(stage: Stage) -> None:
    cluster = stage.cluster

    async def running() -> int:
        pods = [each for each in await cluster.list("Pod") if "deletionTimestamp" not in each["metadata"]]
        return sum(condition(each, "Ready").get("status") == "True" for each in pods)

    async def until_running(count: int) -> None:
        async def all_run() -> bool:
            return await running() == count == len(await cluster.list("Pod"))

        await eventually(all_run, f"{count} pods to run")

    muster = await stage.start_muster({"defrag": {"intervalSeconds": 3600}})
    pods = 0
    for name, (service, replicas, gpus) in _SERVICES.items():
        # Opening one node at a time scatters the pods, as days of arrivals and departures would.
        await stage.kubelets.register(node(name, 64, gpu=8))
        movable = pod(service, gpu=gpus, annotations={"muster.dev/movable": "true"})
        await cluster.create(deployment(service, replicas, movable))
        await until_running(pods := pods + replicas)
        await cluster.patch(f"Node/{name}", {"spec": {"unschedulable": True}})
    for name in _SERVICES:
        await cluster.patch(f"Node/{name}", {"spec": {"unschedulable": False}})
    # Node changes arrive in order, so once muster has used the last it has seen them all.
    await cluster.create(pod("probe", nodeSelector={HOSTNAME: name}))
    await cluster.wait_bound("probe")
    await cluster.remove("Pod/probe")
    stage.say("Three Deployments, marked movable, leave 12 GPUs free, but no more than 5 on any node.")
    await stage.show_nodes()

    stage.say("Pod train asks for 8 GPUs.")
    await cluster.create(pod("train", gpu=8))
    await until_running(pods + 1)
    stage.expect(
        await cluster.node_of("train") == "gpu-1", "train runs on gpu-1, and every moved pod runs again."
    )
    moves = int(await muster.metric("muster_defrag_moves_total"))
    stage.expect(moves == 2, f"That took {moves} moves. Clearing another node would have taken 3 or 5.")
    await stage.show_nodes()

    stage.say(f"muster is restarted with a round every {_ROUND_SECONDS} s, and no cool-down to hold it back.")
    await muster.terminate()
    before = await cluster.placements()
    eager = {
        "defrag": {"intervalSeconds": _ROUND_SECONDS},
        "plugins": {"args": {"defrag": {"cooldownSeconds": 0}}},
    }
    muster = await stage.start_muster(eager)

    async def rounds_passed() -> bool:
        return await muster.metric("muster_defrag_rounds_total") >= 3

    await eventually(rounds_passed, "three rounds")
    stage.expect(await cluster.placements() == before, "Further rounds move nothing.")


SCENE = Scene(60, "Room made by moving pods", play)
