"""A whole gang is moved on the real API server, with its Job controller."""

import json

import pytest

from tests.support import eventually
from tests.support.builders import pod
from tests.support.commands import run
from tests.support.gang_moves import IN_A_RACK, RACK, plain_job, queued_job, rack, running_on
from tests.support.groups import gang
from tests.support.jobs import queue

STOP_SECONDS = "sandbox.muster.dev/stop-seconds"


@pytest.mark.parametrize("form", [plain_job, queued_job])
async def test_a_move_is_previewed_begun_and_finished_by_the_next_leader(
    cluster, kubelets, start_muster, form
):
    await kubelets.register(*rack("a", 3))
    muster = await start_muster()
    await cluster.add(*queue(), *form("g", 2))
    await running_on(cluster, "g", ["a0", "a1"])
    await muster.terminate()
    old = list(await cluster.placements())
    for name in old:
        await cluster.patch(f"Pod/{name}", {"metadata": {"annotations": {STOP_SECONDS: "30"}}})
    await kubelets.register(*rack("b", 2))
    await cluster.add(*gang("w", 3, 4, spec={"topology": IN_A_RACK}))
    preview = json.loads((await run(cluster.plane.kubeconfig, "defrag", "-o", "json")).stdout)
    assert sorted(move["to"] for move in preview["moves"]) == ["b0", "b1"]

    muster = await start_muster()
    await eventually(lambda: cluster.events(reason="Moved"))
    muster.kill()
    await cluster.create(pod("thief", 4, priority=5, preemptionPolicy="Never", nodeSelector={RACK: "b"}))
    await start_muster()
    await cluster.wait_unschedulable("thief")
    for name in old:
        await cluster.patch(f"Pod/{name}", {"metadata": {"annotations": {STOP_SECONDS: "0"}}})
    await running_on(cluster, "w", ["a0", "a1", "a2"])
    await running_on(cluster, "g", ["b0", "b1"])
    assert not (await cluster.get("Job/g"))["status"].get("failed")
    await cluster.assert_no_node_overfilled()
