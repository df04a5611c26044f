"""A pod that saves its work on SIGTERM and exits with 0 has the phase Succeeded. Its job is not done."""

import pytest

from tests.support import eventually
from tests.support.builders import STOP_CODE, node, pod
from tests.support.dialects import pod_set, workload
from tests.support.groups import pod_group
from tests.support.quotas import queued
from tests.support.scenarios import tenants, work

CLEAN = {STOP_CODE: "0"}
IGNORED = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


async def running(cluster, count, **wanted):
    async def found():
        pods = await cluster.list("Pod", fields="status.phase=Running", **wanted)
        staying = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
        assert len(staying) == count, [each["metadata"]["name"] for each in staying]
        return staying

    return await eventually(found)


async def test_preempted_work_of_every_form_runs_again(cluster, kubelets, start_muster):
    forms = "job", "gang job", "plain job", "plain gang job"
    spec = {"podFailurePolicy": IGNORED}
    jobs = [work(form, f"j{n}", 2, 1, "a", annotations=CLEAN, spec=spec)[0] for n, form in enumerate(forms)]
    await kubelets.register(node("n1", 10))
    await start_muster()
    await cluster.add(
        *tenants(a=10),
        *jobs,
        workload("w", pod_set("w", 2, pod("w", annotations=CLEAN)), group={"queueName": "a"}),
    )
    await running(cluster, 10)
    await cluster.add(queued("urgent", "a", 10, priority=9))
    await running(cluster, 1)
    await cluster.wait_phase("urgent", "Running")
    await cluster.delete("Pod/urgent")
    await running(cluster, 10)
    assert [each["status"].get("succeeded", 0) for each in await cluster.list("Job")] == [0] * 4


@pytest.mark.parametrize("form", ["gang job", "plain gang job"])
async def test_a_gang_that_muster_restarts_has_completed_nothing(cluster, kubelets, start_muster, form):
    await kubelets.register(node("n1", 4))
    await start_muster()
    made = work(
        form,
        "j",
        3,
        1,
        "a",
        labels={"muster.dev/pod-group": "g"},
        annotations=CLEAN,
        spec={"podFailurePolicy": IGNORED},
    )
    del made[0]["spec"]["template"]["metadata"]["annotations"]["muster.dev/min-count"]
    await cluster.add(*tenants(a=4), pod_group("g", 3, memberFailurePolicy="RestartGroup"), *made)
    first, *others = await running(cluster, 3)
    await cluster.finish(first, "Failed")
    for each in others:
        await cluster.wait_gone(each)
    await running(cluster, 3)
    assert "succeeded" not in (await cluster.get("Job/j"))["status"]
