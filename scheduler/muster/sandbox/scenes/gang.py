"""A gang waits whole while a small pod runs, and then starts whole."""

from muster.sandbox.builders import GPU, manifest, node, pod
from muster.sandbox.stage import Scene, Stage

_WORKERS = 4
_LABEL = "muster.dev/pod-group"
_GROUP = "PodGroup/train"


async def play(stage: Stage) -> None:
    cluster = stage.cluster
    await stage.kubelets.register(*(node(f"gpu-{n}", cpu=16, gpu=4) for n in range(2)))
    await stage.start_muster()
    await cluster.create(pod("notebook", gpu=1))
    await cluster.wait_phase("notebook", "Running")

    stage.say(f"A notebook has 1 of 8 {GPU}. PodGroup train needs {_WORKERS} workers with 2 each, together.")
    policy = {"schedulingPolicy": {"gang": {"minCount": _WORKERS}}}
    await cluster.create(
        manifest("muster.dev/v1alpha1", "PodGroup", "train", namespace="default", spec=policy)
    )
    await cluster.add(*(pod(f"train-{n}", gpu=2, labels={_LABEL: "train"}) for n in range(_WORKERS)))
    waiting = (await cluster.wait_phase(_GROUP, "WaitingCapacity"))["status"]
    stage.say(f"train is WaitingCapacity: {waiting['message']}")

    await cluster.create(pod("small", gpu=1))
    await cluster.wait_phase("small", "Running")
    stage.expect(
        not await cluster.placements(labels=f"{_LABEL}=train"),
        "No worker sits on a GPU waiting for the others, so a small pod that came later runs meanwhile.",
    )
    await stage.show_nodes()

    stage.say("The notebook and the small pod finish.")
    for name in ("notebook", "small"):
        await cluster.finish(name)
    running = (await cluster.wait_phase(_GROUP, "Running"))["status"]
    stage.expect(
        len(await cluster.placements(labels=f"{_LABEL}=train")) == _WORKERS,
        f"All {_WORKERS} workers start: {' -> '.join(step['phase'] for step in running['history'])}.",
    )
    await stage.show_nodes()


SCENE = Scene(30, "A gang starts whole or not at all", play)
