"""The list of jobs, a job's own page, and the timeline."""

import pytest

from muster.web.query import NotFound
from tests.support import jobs, operators
from tests.support.builders import node, pod
from tests.support.groups import gang
from tests.support.live_page import ask, job_page
from tests.support.quotas import RECLAIM, flavor, tenant
from tests.support.reservations import RACK, reservation
from tests.support.scenarios import finish_all, run
from tests.support.usage import by, several


async def names(sim, **params):
    return [each["name"] for each in (await ask(sim, "jobs", **params))["jobs"]]


async def test_search_and_filters_run_over_every_job(sim):
    run(sim, node("n1"), flavor(), *tenant("a", 1), *tenant("b", 0), *several("ann", 150))
    run(sim, by("bob", "needle", "a"), by("bob", "other", "b"), *gang("team", 2, 9))
    (found,) = (await ask(sim, "jobs", q="NEEDLE"))["jobs"]
    assert (found["name"], found["position"], found["reason"]) == ("needle", 150, "WaitingForQuota")
    assert await names(sim, q="default/team-1") == ["team"]
    assert await names(sim, q="bob needle") == await names(sim, user="bob", queue="a") == ["needle"]
    assert await names(sim, reason="Unschedulable") == ["team"]
    assert await names(sim, namespace="elsewhere") == await names(sim, q="bob haystack") == []
    running = await ask(sim, "jobs", state="Running", q="ann")
    assert (running["total"], running["states"]) == (1, {"Waiting": 149, "Running": 1})


async def test_the_pages_of_a_list_give_each_job_once_in_its_place(sim):
    run(sim, node("n1"), flavor(), *tenant("a", 0), *several("ann", 120))
    pages = [await ask(sim, "jobs", page=number) for number in (1, 2, 3, 9)]
    assert [each["position"] for page in pages[:3] for each in page["jobs"]] == list(range(1, 121))
    assert pages[3] == pages[2]


async def test_a_waiting_job_has_its_reason_place_start_and_held_room(sim):
    run(sim, node("n1"), *jobs.queue(), jobs.queued("first", 1, pod("p", 3), activeDeadlineSeconds=3600))
    run(sim, jobs.queued("second", 2, pod("p", 2), activeDeadlineSeconds=600), seconds=70)
    first, second = await job_page(sim, "Job", "first"), await job_page(sim, "Job", "second")
    row = second["job"]
    assert (row["state"], row["position"], row["message"] in jobs.said(sim, "Waiting", "second")) == (
        "Waiting",
        1,
        True,
    )
    assert row["projectedStart"] == first["ends"] == first["started"] + 3600
    assert [(hold["nodes"], hold["requests"]) for hold in second["holds"]] == [(["n1"], {"cpu": 4000})]
    assert [(each["node"], each["phase"]) for each in first["pods"]["rows"]] == [("n1", "Running")]

    coming = await ask(sim, "timeline")
    assert [(each["job"]["name"], each["runSeconds"]) for each in coming["starts"]["rows"]] == [
        ("second", 600)
    ]
    assert [(each["job"]["name"], each["ends"]) for each in coming["ends"]["rows"]] == [
        ("first", first["ends"])
    ]
    assert (await ask(sim, "timeline", q="first"))["starts"]["total"] == 0


@pytest.mark.parametrize("annotations", [{}, {"muster.dev/min-count": "2"}], ids=["plain", "gang"])
async def test_a_preemption_is_in_the_history_of_its_job_and_no_other(sim, annotations):
    run(sim, node("n1", 5), *jobs.queue(preemption=RECLAIM), jobs.queued("low-b", 1, pod("p", priority=5)))
    run(sim, jobs.queued("low", 2, pod("p", 2, annotations=annotations, priority=1)), seconds=20)
    run(sim, jobs.queued("urgent", 1, pod("p", 4, priority=9)), seconds=20)
    (stop,) = (await ask(sim, "preemptions"))["rows"]
    assert (stop["job"]["name"], len(stop["pods"])) == ("low", 2)
    history = {step["what"]: step["detail"] for step in (await job_page(sim, "Job", "low"))["history"]}
    assert (history["Preempted"], list(history)[-1]) == (stop["message"], "Submitted")
    assert ("Running" in history) == bool(annotations)
    assert [step["what"] for step in (await job_page(sim, "Job", "low-b"))["history"]] == [
        "Running",
        "Submitted",
    ]
    assert [(await ask(sim, "preemptions", q=q))["total"] for q in ("n1", "n2")] == [1, 0]


async def test_room_held_for_an_operator_s_job_and_quota_held_for_a_waiter_name_their_jobs(make_sim):
    sim = make_sim(controllers=False)
    run(sim, node("n1", 9), *jobs.queue(cpu=4), operators.mpi_job("mpi", labels={"muster.dev/queue": "q"}))
    (hold,) = (await ask(sim, "node", name="n1"))["holds"]
    assert (hold["purpose"], hold["job"]["kind"], hold["clusterQueue"]) == ("job", "MPIJob", "q")

    sim = make_sim()
    run(sim, node("n1", 9), flavor(), *tenant("a", 4), by("ann", "first", cpu=2, activeDeadlineSeconds=600))
    run(sim, by("ann", "big", cpu=4), seconds=70)
    run(sim, by("bob", "short", activeDeadlineSeconds=60))
    holds = (await job_page(sim, "Pod", "big"))["holds"]
    assert {(each["nodeCount"], each["requests"]["cpu"]) for each in holds} == {(0, 4000)}


async def test_a_large_gang_s_pods_are_paged_and_searched(sim):
    run(sim, node("n1", 99), *gang("g", 60))
    last = (await job_page(sim, "PodGroup", "g", page=2))["pods"]
    assert [each["name"] for each in last["rows"]] == [f"g-{n}" for n in range(50, 60)]
    assert (await job_page(sim, "PodGroup", "g", q="g-59"))["pods"]["total"] == 1


async def test_the_link_of_a_gang_that_has_ended_says_how(sim):
    run(sim, node("n1"), *gang("g", 2, restartPolicy="Never"))
    finish_all(sim, "g")
    run(sim)
    with pytest.raises(NotFound, match="It has ended as Succeeded"):
        await job_page(sim, "PodGroup", "g")


async def test_the_timeline_has_the_reservations_that_are_to_come(sim):
    now = sim.now
    run(sim, node("n1", labels=RACK), node("n2"), pod("p", node="n1"), reservation("over", now, now + 5))
    run(sim, reservation("open", now + 900, None, clusterQueues=["a"]), reservation("bad", "soon", None))
    run(sim, reservation("first", now + 600, now + 700, noticeSeconds=60), seconds=10)
    first, second = (await ask(sim, "timeline"))["reservations"]["rows"]
    assert [first[key] - now for key in ("notice", "start", "end")] == [540, 600, 700]
    assert (first["nodes"], first["runningAtStart"], second["name"], second["end"]) == (1, 1, "open", None)
    reserved = [len((await ask(sim, "node", name=name))["reservations"]) for name in ("n1", "n2")]
    assert reserved == [2, 0]
