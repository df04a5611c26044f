"""The Reservation kind and scavengers, on a real API server and with muster's own rights."""

import time

import pytest

from muster.framework import timestamp
from muster.sandbox.api import ApiError
from tests.support import condition, eventually
from tests.support.builders import job, node, pdb, pod
from tests.support.reservations import RACK, SCAVENGER, reservation, scavenger

HOUR = 3600


async def test_the_server_refuses_bad_times_and_fills_in_defaults(cluster):
    now = time.time()
    for bad, cause in (
        (reservation("r", now + HOUR, now), "end must be after start"),
        (reservation("r", "2027-03-01T09:00:00+01:00", "2027-03-01T08:00:00Z"), "end must be after start"),
        (reservation("r", None, None), "needs a start or an end"),
        (reservation("r", "tuesday", now), "spec.start"),
        (reservation("r", now, None, noticeSeconds=-1), "spec.noticeSeconds"),
    ):
        with pytest.raises(ApiError, match=cause):
            await cluster.create(bad)
    await cluster.create(reservation("r", now, None))
    spec = (await cluster.get("Reservation/r"))["spec"]
    assert (spec["noticeSeconds"], spec["evict"]) == (86400, False)


async def test_nodes_drain_are_cleared_and_open_again(cluster, kubelets, start_muster):
    await kubelets.register(node("n1", 8, labels=RACK))
    await cluster.add(pod("old", node="n1", terminationGracePeriodSeconds=1))
    later = time.time() + HOUR
    await cluster.add(reservation("r", later, later + HOUR), reservation("other", later + 60, later + 120))
    muster = await start_muster()
    await cluster.add(
        pod("endless"), pod("short", activeDeadlineSeconds=600, terminationGracePeriodSeconds=1)
    )
    await cluster.wait_bound("short")
    await cluster.wait_unschedulable("endless", saying="Reservation r has nodes from")

    async def shows(phase, names):
        status = (await cluster.get("Reservation/r")).get("status", {})
        return (status.get("phase"), [each["name"] for each in status.get("runningAtStart", ())]) == (
            phase,
            names,
        )

    await eventually(lambda: shows("Draining", ["old"]))
    assert condition(await cluster.get("Reservation/r"), "Overlapping")["status"] == "True"
    await cluster.delete("Reservation/other")
    await muster.restart()
    await cluster.patch("Reservation/r", {"spec": {"start": timestamp(time.time() + 2), "evict": True}})
    await cluster.wait_gone("Pod/old")
    await cluster.wait_gone("Pod/short")
    await eventually(lambda: shows("Active", []))
    await cluster.patch("Reservation/r", {"spec": {"end": timestamp(time.time() + 2)}})
    await cluster.wait_bound("endless")
    await eventually(lambda: shows("Ended", []))


async def test_scavengers_yield_whatever_their_budget_and_grace_period(cluster, start_muster):
    """No kubelet runs, so the pods stay to show the grace period that they were given."""
    slow = {"terminationGracePeriodSeconds": 600, "restartPolicy": "Never"}
    await cluster.add(node("n1", 3), pdb("all", {"app": "s"}, minAvailable=3))
    await cluster.add(scavenger("s", labels={"app": "s"}, **slow))
    await cluster.add(job("j", 2, pod("j", labels={"app": "s"}, **slow), labels=SCAVENGER, backoffLimit=0))
    await start_muster()

    async def all_bound():
        return len(await cluster.placements()) == 3

    await eventually(all_bound)
    victims = list(await cluster.placements())
    await cluster.create(pod("p", 3))

    async def hurried():
        stored = [(await cluster.get(f"Pod/{name}"))["metadata"] for name in victims]
        return {each.get("deletionGracePeriodSeconds") for each in stored} == {25}

    await eventually(hurried)
    for name in victims:
        await cluster.remove(f"Pod/{name}")
    await cluster.wait_bound("p")
    assert not (await cluster.get("Job/j"))["status"].get("failed")
