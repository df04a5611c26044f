"""Ordinary Deployments and Jobs, whose pods Kubernetes' own controllers make."""

from collections import Counter

from muster.sandbox.builders import GPU, ZONE, deployment, job, node, pod
from muster.sandbox.cluster import condition
from muster.sandbox.runtime import RUN_SECONDS
from muster.sandbox.stage import Scene, Stage
from muster.sandbox.waiting import eventually

_ZONES = {"cpu-a": "a", "cpu-b": "b"}


async def play(stage: Stage) -> None:
    cluster = stage.cluster
    await stage.kubelets.register(
        *(node(name, cpu=8, zone=zone) for name, zone in _ZONES.items()),
        *(node(name, cpu=32, gpu=8, zone="a", taints=[GPU]) for name in ("gpu-1", "gpu-2")),
    )
    await stage.start_muster()
    stage.say("The cluster has two CPU nodes, in zones a and b, and two tainted nodes with 8 GPUs each.")

    async def running(app: str, count: int) -> dict[str, str]:
        async def all_run() -> bool:
            return len(await cluster.list("Pod", labels=f"app={app}", fields="status.phase=Running")) == count

        await eventually(all_run, f"{count} running pods of {app}")
        return await cluster.placements(labels=f"app={app}")

    stage.say("Deployment web asks for 4 replicas, spread over the zones.")
    spread = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    await cluster.create(deployment("web", 4, pod("web", topologySpreadConstraints=[spread])))
    zones = Counter(_ZONES.get(name) for name in (await running("web", 4)).values())
    stage.expect(zones == {"a": 2, "b": 2}, "Two run in each zone, and none on a GPU node.")

    stage.say("Deployment notebook asks for 4 replicas of 1 GPU.")
    tolerations = [{"key": GPU, "operator": "Exists"}]
    await cluster.create(deployment("notebook", 4, pod("notebook", 2, gpu=1, tolerations=tolerations)))
    used = set((await running("notebook", 4)).values())
    stage.expect(len(used) == 1, "They are packed on one node, which keeps the other whole.")

    stage.say("Job train has 2 pods of 8 GPUs. There is room for one at a time.")
    trainer = pod("train", 16, gpu=8, labels={"app": "train"}, tolerations=tolerations)
    await cluster.create(job("train", 2, trainer))
    (first,) = await running("train", 1)
    await stage.show_nodes()
    (second,) = await eventually(lambda: cluster.list("Pod", fields="status.phase=Pending"), "a second pod")
    stage.say(f"The second waits: {await cluster.wait_unschedulable(second)}")

    stage.say("The first finishes.")
    for each in (second, f"Pod/{first}"):
        await cluster.patch(each, {"metadata": {"annotations": {RUN_SECONDS: "1"}}})
    freed = await cluster.node_of(first)
    stage.expect(await cluster.wait_bound(second) == freed, f"The second takes its place on {freed}.")

    async def completed() -> bool:
        return condition(await cluster.get("Job/train"), "Complete").get("status") == "True"

    stage.expect(await eventually(completed, "the Job to complete"), "The Job completes.")


SCENE = Scene(10, "Deployments and Jobs", play)
