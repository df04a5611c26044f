"""A tenant borrows idle GPUs and gives them back."""

from typing import Any

from muster.sandbox.builders import GPU, deployment, manifest, node, pod
from muster.sandbox.stage import Scene, Stage
from muster.sandbox.waiting import eventually

_API = "muster.dev/v1alpha1"
_TEAMS = ("vision", "speech")


def _tenant(name: str) -> list[dict[str, Any]]:
    quotas = [{"name": "cpu", "nominalQuota": 16}, {"name": GPU, "nominalQuota": 4}]
    spec = {
        "cohortName": "research",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [
            {"coveredResources": ["cpu", GPU], "flavors": [{"name": "a100", "resources": quotas}]}
        ],
    }
    return [
        manifest(_API, "ClusterQueue", name, spec=spec),
        manifest(_API, "LocalQueue", name, namespace="default", spec={"clusterQueue": name}),
    ]


async def play(stage: Stage) -> None:
    cluster = stage.cluster
    await stage.kubelets.register(*(node(name, cpu=16, gpu=4) for name in ("gpu-1", "gpu-2")))
    await cluster.add(
        manifest(_API, "ResourceFlavor", "a100"), *(each for team in _TEAMS for each in _tenant(team))
    )
    await stage.start_muster()
    stage.say("Teams vision and speech are each guaranteed 4 of the 8 GPUs, and lend what they leave idle.")

    async def figures(team: str) -> tuple[str, ...]:
        status = (await cluster.get(f"ClusterQueue/{team}")).get("status")
        if not status:
            return ()
        gpus = status["flavorsUsage"][0]["resources"][1]
        return team, gpus["total"], gpus["borrowed"], str(status["pendingWorkloads"])

    async def show(*expected: tuple[str, ...]) -> None:
        async def reported() -> bool:
            return tuple([await figures(team) for team in _TEAMS]) == expected

        await eventually(reported, f"the queues to report {expected}")
        stage.table(("Queue", "GPUs", "Borrowed", "Waiting"), expected)

    stage.say("Speech is idle. Vision asks for 8 pods of 1 GPU, and gets them all.")
    await cluster.create(deployment("sweep", 8, pod("sweep", gpu=1, labels={"muster.dev/queue": "vision"})))
    await show(("vision", "8", "4", "0"), ("speech", "0", "0", "0"))
    before = set(await cluster.placements())

    stage.say("Speech submits one pod of 4 GPUs.")
    await cluster.create(pod("train", 4, gpu=4, labels={"muster.dev/queue": "speech"}))
    taken = await cluster.wait_bound("train")
    await show(("vision", "4", "0", "4"), ("speech", "4", "0", "0"))
    evicted = before - set(await cluster.placements())
    stage.expect(len(evicted) == 4, f"Vision gives back the 4 that it borrowed, all on {taken}, and no more.")

    stage.say("Speech finishes, and vision borrows again.")
    await cluster.finish("train")
    await show(("vision", "8", "4", "0"), ("speech", "0", "0", "0"))


SCENE = Scene(40, "Tenants borrow and give back", play)
