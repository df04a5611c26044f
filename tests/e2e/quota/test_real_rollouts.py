"""The real Deployment and StatefulSet controllers, in a queue that is exactly full and has a backlog."""

import asyncio
from collections import Counter

import pytest

from tests.support import condition, eventually
from tests.support.builders import deployment, node, pdb
from tests.support.live import becomes
from tests.support.quotas import flavor, tenant
from tests.support.scenarios import QUEUE, work

OLD, NEW = "example.com/app:1", "example.com/app:2"


@pytest.fixture
async def fill(cluster, kubelets, start_muster):
    """Afterwards, it checks that the quota was never exceeded, and that the backlog never ran."""
    placed, most, ever = set(), [0], set()

    async def watch():
        async for each, gone in cluster.follow("Pod"):
            uid = each["metadata"]["uid"]
            if (
                each["spec"].get("nodeName")
                and not gone
                and each["status"]["phase"] in ("Pending", "Running")
            ):
                placed.add(uid)
                ever.add(each["metadata"]["name"].partition("-")[0])
            else:
                placed.discard(uid)
            most[0] = max(most[0], len(placed))

    async def fill(*manifests):
        await cluster.add(node("n1", 20), flavor(), *tenant("q", 2), *manifests)
        await start_muster()
        await becomes(cluster, web=2)
        await cluster.add(*work("pods", "backlog", 2, 1, "q"))
        await cluster.wait_unschedulable("backlog-1", reason="WaitingForQuota")

    watching = asyncio.create_task(watch())
    yield fill
    watching.cancel()
    assert (most, ever) == ([2], {"web"})


def web(kind="Deployment", **spec):
    return deployment("web", 2, labels={QUEUE: "q"}, **spec) | {"kind": kind}


async def update(cluster, kind="Deployment"):
    await cluster.kubectl("set", "image", f"{kind}/web", f"main={NEW}")


async def all_run(cluster, image):
    async def so():
        pods = await cluster.list("Pod", labels="app=web")
        found = Counter(
            (p["spec"]["containers"][0]["image"], condition(p, "Ready").get("status")) for p in pods
        )
        assert found == {(image, "True"): 2}
        return True

    await eventually(so, f"both pods to run {image}")


async def test_a_surge_with_no_quota_finishes_within_its_budget(cluster, fill):
    await fill(web(), pdb("web", {"app": "web"}, minAvailable=2))
    await update(cluster)

    async def blocked():
        said = (condition(each, "PodScheduled").get("message", "") for each in await cluster.list("Pod"))
        return any("PodDisruptionBudget default/web" in each for each in said)

    await eventually(blocked)
    await cluster.patch("PodDisruptionBudget/web", {"spec": {"minAvailable": 1}})
    await all_run(cluster, NEW)

    async def told():
        return (
            len(await cluster.events(reason="Replacing"))
            == len(await cluster.events(reason="Preempted"))
            == 2
        )

    await eventually(told)


async def test_a_revision_that_never_gets_ready_is_rolled_back(cluster, kubelets, fill):
    await fill(web())
    await all_run(cluster, OLD)
    kubelets.registry.reachable = False
    await update(cluster)

    async def stuck():
        pods = await cluster.list("Pod", fields="spec.nodeName!=,status.phase=Pending")
        return any(each["spec"]["containers"][0]["image"] == NEW for each in pods)

    await eventually(stuck, "the new pod to have a node")
    await cluster.kubectl("rollout", "undo", "Deployment/web")
    await all_run(cluster, OLD)


@pytest.mark.parametrize(
    "made",
    [
        web("StatefulSet"),
        web(strategy={"rollingUpdate": {"maxUnavailable": 1}}),
        web(strategy={"type": "Recreate"}),
    ],
    ids=["StatefulSet", "maxUnavailable", "Recreate"],
)
async def test_an_old_pods_room_goes_to_its_successor(cluster, fill, made):
    await fill(made)
    await update(cluster, made["kind"])
    await all_run(cluster, NEW)
    assert not await cluster.events(reason="Preempted")
