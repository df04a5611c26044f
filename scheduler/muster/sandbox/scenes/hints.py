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

    stage.say("Pod database needs a node labelled disk=ssd, and there is none.")
    await cluster.create(pod("database", nodeSelector={"disk": "ssd"}))
    stage.say(f"It waits: {await cluster.wait_unschedulable('database')}")
    before = await attempts()

    stage.say(f"Now come {_NOISE} changes to node labels, and a new node. None of them helps it.")
    for n in range(_NOISE):
        await cluster.label(f"Node/node-{n % 3}", {"rack": f"r{n}"})
    await stage.kubelets.register(node("node-3", labels={"disk": "tape"}))
    # Node changes arrive in order, so once muster has used the last it has judged them all.
    stage.say("Pod archive is placed on that new node, which shows that muster has seen them all.")
    await cluster.create(pod("archive", nodeSelector={"disk": "tape"}))
    await cluster.wait_bound("archive")
    await eventually(lambda: attempts(result="scheduled"), "the bind to be counted")
    own = len(await cluster.events("archive", reason="FailedScheduling")) + 1
    after_noise = await attempts()
    stage.expect(
        after_noise - before == own,
        f"scheduler_schedule_attempts_total went from {before} to {after_noise}, for archive alone: "
        "database was not tried once.",
    )

    stage.say("One more change: node-1 is labelled disk=ssd.")
    await cluster.label("Node/node-1", {"disk": "ssd"})
    stage.expect(await cluster.wait_bound("database") == "node-1", "database is woken and bound to node-1.")

    async def counted() -> bool:
        return await attempts(result="scheduled") == 2

    await eventually(counted, "the bind to be counted")
    stage.expect(await attempts() == after_noise + 1, "That took exactly one more attempt.")


SCENE = Scene(20, "Woken by the one change that matters", play)
