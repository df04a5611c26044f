"""A waiting pod is tried again only for a change that could help it."""

from muster.sandbox.builders import node, pod
from muster.sandbox.stage import Scene, Stage
from muster.sandbox.waiting import eventually

_NOISE = 100


async def play(stage: Stage) -> None:
    cluster = stage.cluster
    await stage.kubelets.register(*(node(f"node-{n}", labels={"disk": "hdd"}) for n in range(3)))
    muster = await stage.start_muster()

    async def attempts(**labels: str) -> int:
        return int(await muster.metric("scheduler_schedule_attempts_total", **labels))

    async def attempts_once_bound(pods: int) -> int:
        async def counted() -> bool:
            return await attempts(result="scheduled") == pods

        await eventually(counted, "the bind to be counted")
        return await attempts()

    stage.say("Every node is labelled disk=hdd. Pod database needs disk=ssd, and pod archive disk=tape.")
    for name, disk in {"database": "ssd", "archive": "tape"}.items():
        await cluster.create(pod(name, nodeSelector={"disk": disk}))
        stage.say(f"{name} waits: {await cluster.wait_unschedulable(name)}")
    before = await attempts()
    stage.say(f"scheduler_schedule_attempts_total is {before}.")

    stage.say(f"Now come {_NOISE} label changes that help neither, and then a new node with disk=tape.")
    for n in range(_NOISE):
        await cluster.label(f"Node/node-{n % 3}", {"rack": f"r{n}"})
    await stage.kubelets.register(node("node-3", labels={"disk": "tape"}))
    # Node changes arrive in order, so once muster has used the last it has judged them all.
    stage.expect(await cluster.wait_bound("archive") == "node-3", "archive is bound to the new node.")
    after = await attempts_once_bound(1)
    stage.expect(
        after == before + 1,
        f"The count is {after}: one attempt for archive, and none for the other {_NOISE} changes.",
    )

    stage.say("One more change: node-1 is labelled disk=ssd.")
    await cluster.label("Node/node-1", {"disk": "ssd"})
    stage.expect(await cluster.wait_bound("database") == "node-1", "database is woken and bound to node-1.")
    after = await attempts_once_bound(2)
    stage.expect(after == before + 2, f"The count is {after}: database took exactly one more attempt.")


SCENE = Scene(20, "Woken by the one change that matters", play)
