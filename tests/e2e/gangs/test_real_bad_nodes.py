"""Start timeouts and suspect nodes, with the real Job controller."""

import json

import pytest

from tests.support import eventually
from tests.support.bad_nodes import FAULT
from tests.support.builders import job, node, pod
from tests.support.commands import run
from tests.support.gang_moves import member, running_on
from tests.support.groups import pod_group
from tests.support.jobs import queue, queued

CONFIG = {"gangs": {"startTimeoutSeconds": 3}}


@pytest.mark.parametrize("form", [job, queued])
async def test_a_gang_leaves_a_node_that_starts_nothing(cluster, kubelets, start_muster, form):
    await kubelets.register(node("n0", annotations={FAULT: "hang"}), node("n1"))
    muster = await start_muster(CONFIG)
    await cluster.add(*queue(), pod_group("g", 2), form("g", 2, member("g"), backoffLimit=0))
    await cluster.wait_phase("PodGroup/g", "Bound")
    await kubelets.register(node("n2"))
    await running_on(cluster, "g", ["n1", "n2"])
    assert not (await cluster.get("Job/g"))["status"].get("failed")
    assert await muster.metric("muster_suspect_nodes") == 1
    (event,) = await eventually(lambda: cluster.events(reason="SuspectNode"))
    assert (event["involvedObject"]["name"], "did not start" in event["message"]) == ("n0", True)


async def test_a_refusal_is_known_to_the_doctor_and_to_the_next_leader(cluster, kubelets, start_muster):
    await kubelets.register(node("n0", annotations={FAULT: "refuse"}))
    muster = await start_muster()

    async def finding():
        checks = json.loads((await run(cluster.plane.kubeconfig, "doctor", "-o", "json")).stdout)["checks"]
        return next((each["status"], each["detail"]) for each in checks if each["check"] == "suspect nodes")

    assert (await finding())[0] == "ok"
    await cluster.add(pod_group("g", 1), member("g"))
    await eventually(lambda: cluster.find("Lease/muster-system/muster-suspect-nodes"))
    status, detail = await finding()
    assert (status, "n0 (Refused, pod default/g," in detail) == ("warning", True)

    muster.kill()
    await cluster.remove("Pod/g")
    await cluster.patch("Node/n0", {"metadata": {"annotations": None}})
    await kubelets.register(node("n1"))
    await start_muster()
    for name, expected in (("first", "n1"), ("second", "n0")):
        await cluster.create(pod(name, 4))
        assert await cluster.wait_bound(name) == expected
