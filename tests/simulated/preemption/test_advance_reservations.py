"""The Reservation kind."""

import pytest

from muster.framework import timestamp
from muster.offline import values
from tests.support.builders import job, node, pdb, pod
from tests.support.preemption import evicted, gang, start
from tests.support.quotas import flavor, queued, tenant
from tests.support.reservations import RACK, reservation, scavenger, timed

HOUR, DAY = 3600, 24 * 3600


@pytest.fixture
def sim(make_sim):
    sim = make_sim({"queue": {"flushSeconds": 10 * DAY}}, check_when_settled=True, termination="grace")
    start(sim, node("n1", 8, labels=RACK))
    return sim


def status(sim, name="r"):
    return sim.get(f"Reservation/{name}")["status"]


def condition(sim, type, name="r"):
    return values.condition(sim.get(f"Reservation/{name}"), type)


def test_work_starts_beforehand_only_if_it_ends_first_and_the_rest_start_at_the_end(sim):
    began = sim.now
    start(sim, reservation("r", began + HOUR, began + 2 * HOUR))
    start(sim, timed("long", HOUR + 1), pod("endless"), timed("short", HOUR))
    assert sim.placed().keys() == {"short"}
    assert f"Reservation r has nodes from {timestamp(began + HOUR)}" in sim.pending()["long"]
    sim.advance(HOUR + 60)
    start(sim, timed("brief", 1))
    assert (sim.placed(), status(sim)["phase"]) == ({}, "Active")
    sim.restart()
    assert sim.advance(HOUR, until=lambda: len(sim.placed()) == 3)
    assert sim.now == began + 2 * HOUR
    sim.advance(5)
    assert status(sim)["phase"] == "Ended"


@pytest.mark.parametrize(("spec", "notice"), [({}, DAY), ({"noticeSeconds": 600}, 600)])
def test_work_with_no_run_time_starts_until_notice_is_given(sim, spec, notice):
    start(sim, reservation("r", sim.now + 2 * DAY, sim.now + 3 * DAY, **spec))
    sim.advance(2 * DAY - notice - 1)
    start(sim, pod("early"), timed("too-long", 2 * DAY))
    assert status(sim)["phase"] == "Pending"
    sim.advance(1)
    start(sim, pod("late"))
    assert (sim.placed().keys(), status(sim)["phase"]) == ({"early"}, "Draining")


def test_other_nodes_are_not_affected_and_a_gang_is_judged_whole(sim):
    start(sim, node("n2", 2), reservation("r", sim.now + 60, sim.now + HOUR), *gang("g", 3), pod("p"))
    assert sim.placed() == {"p": "n2"}


def test_a_short_pod_is_not_hidden_behind_a_long_one_of_its_size(sim):
    start(sim, timed("old", 100, 8), reservation("r", sim.now + HOUR, sim.now + DAY))
    start(sim, timed("long", 3550, 8))
    sim.advance(1)
    start(sim, timed("short", 600, 8))
    sim.advance(110)
    assert sim.placed().keys() == {"short"}


def test_a_team_has_its_nodes_before_during_and_after(sim):
    start(sim, flavor(), *tenant("vision", 8), *tenant("speech", 8))
    start(sim, reservation("r", sim.now + 60, sim.now + HOUR, clusterQueues=["vision"], evict=True))
    start(sim, queued("before", "vision"), queued("other", "speech"), pod("no-queue"))
    sim.advance(120)
    start(sim, queued("during", "vision"))
    assert (sim.placed().keys(), status(sim)["runningAtStartCount"]) == ({"before", "during"}, 0)
    sim.advance(HOUR)
    assert len(sim.placed()) == 4


@pytest.mark.parametrize("change", ["delete", "move", "relabel"])
def test_waiters_start_when_it_no_longer_keeps_them_out(sim, change):
    start(sim, reservation("r", sim.now + 60, sim.now + HOUR), timed("p", 600))
    assert not sim.placed()
    if change == "delete":
        sim.delete("Reservation/r")
    elif change == "move":
        sim.patch("Reservation/r", {"spec": {"start": timestamp(sim.now + 700)}})
    else:
        sim.patch("Node/n1", {"metadata": {"labels": {"rack": "r8"}}})
    sim.advance(2)
    assert sim.placed() == {"p": "n1"}


def test_the_status_names_what_would_still_run_and_nothing_is_evicted_unasked(sim):
    began = sim.now
    start(sim, timed("short", 100), timed("long", 2 * HOUR), pod("endless"))
    start(sim, pod("foreign", node="n1", scheduler="default-scheduler"))
    start(sim, reservation("r", began + HOUR, began + DAY))
    where = {"namespace": "default", "node": "n1"}
    assert status(sim)["runningAtStart"] == [
        {"name": "endless", **where},
        {"name": "foreign", **where},
        {"name": "long", "endTime": timestamp(began + 2 * HOUR), **where},
    ]
    assert "default/endless" in condition(sim, "Drained")["message"]
    sim.advance(HOUR + 600)
    assert sim.placed().keys() == {"long", "endless", "foreign"}
    for name in sim.placed():
        sim.finish(name)
    sim.advance(5)
    assert (status(sim)["runningAtStart"], condition(sim, "Drained")["status"]) == ([], "True")
    before = len(sim.calls)
    sim.advance(HOUR)
    assert len(sim.calls) == before


def test_evict_takes_gangs_whole_suspends_jobs_and_waits_for_budgets(sim):
    start(sim, node("n2", 1), *gang("g", 2, nodes=["n1", "n2"]), flavor(), *tenant("q", 8))
    start(sim, pod("guarded", labels={"app": "web"}), pdb("web", {"app": "web"}, minAvailable=1))
    start(sim, job("j", 2, pod("j", restartPolicy="Never"), labels={"muster.dev/queue": "q"}, suspend=True))
    start(sim, reservation("r", sim.now + 100, sim.now + DAY, evict=True))
    sim.advance(99)
    assert len(sim.placed()) == 5
    sim.restart()
    sim.advance(40)
    assert (sim.placed().keys(), sim.get("Job/j")["spec"]["suspend"]) == ({"guarded"}, True)
    assert condition(sim, "Drained")["reason"] == "EvictionBlocked"
    assert "PodDisruptionBudget default/web" in condition(sim, "Drained")["message"]
    sim.delete("PodDisruptionBudget/web")
    sim.advance(40)
    assert (sim.placed(), evicted(sim)) == ({}, ["g0", "g1", "guarded"])


def test_scavengers_start_while_it_drains_and_are_gone_by_its_start(sim):
    start(sim, reservation("r", sim.now + 600, sim.now + HOUR), pdb("all", {"app": "s"}, minAvailable=9))
    start(sim, scavenger("s", labels={"app": "s"}, terminationGracePeriodSeconds=900))
    start(sim, scavenger("deleted", terminationGracePeriodSeconds=900))
    sim.delete("deleted")
    sim.advance(560)
    assert not values.is_deleting(sim.get("s"))
    assert status(sim)["runningAtStartCount"] == 0
    sim.advance(20)
    start(sim, scavenger("late"))
    sim.advance(20)
    assert (sim.find("s"), sim.placed()) == (None, {})
    sim.advance(HOUR)
    assert sim.placed() == {"late": "n1"}


def test_nobody_is_preempted_for_room_that_is_reserved(sim):
    start(sim, pod("low", 8), reservation("r", sim.now + 60, sim.now + HOUR))
    start(sim, pod("high", 8, priority=100))
    sim.advance(100)
    assert (evicted(sim), sim.cluster.holds) == ([], {})


def test_a_waiters_room_is_held_where_it_would_end_in_time(sim):
    began = sim.now
    start(
        sim, node("n2", 8), timed("a", 1000, 8, node="n1"), timed("b", 3000, 8, node="n2"), timed("w", 900, 8)
    )
    sim.advance(61)
    assert timestamp(began + 1000) in sim.pending()["w"]
    start(sim, reservation("r", began + 1500, began + DAY))
    sim.advance(2)
    assert f"should start by {timestamp(began + 3000)}" in sim.pending()["w"]


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (("2027-03-01T08:00:00Z", "2027-03-01T08:00:00Z"), "is not after its start"),
        (("tuesday", None), "its start, 'tuesday', is not a time"),
        ((None, "2027-03-01T08:00:00"), "its end"),
        ((None, None), "needs a start or an end"),
    ],
)
def test_bad_times_are_reported_and_reserve_nothing(sim, times, cause):
    start(sim, reservation("r", *times), pod("p"))
    assert (status(sim)["phase"], sim.placed()) == ("Invalid", {"p": "n1"})
    assert cause in condition(sim, "Valid")["message"]


def test_a_selector_without_nodes_and_a_missing_queue_are_reported_until_they_come(sim):
    start(sim, reservation("r", sim.now + 60, None, {"rack": "r8"}, clusterQueues=["vision"]))
    assert condition(sim, "Valid")["reason"] == "NoNodes"
    for manifests, reason in (
        ([node("n2", labels={"rack": "r8"})], "ClusterQueueNotFound"),
        (tenant("vision", 1), "Valid"),
    ):
        sim.apply(*manifests)
        sim.advance(5)
        assert condition(sim, "Valid")["reason"] == reason


def test_an_overlap_is_reported_on_both_and_both_apply(sim):
    now = sim.now
    start(sim, flavor(), *tenant("vision", 8), node("n2", 1, labels={"rack": "r8"}, taints=["x:NoSchedule"]))
    start(
        sim,
        reservation("team", now, now + HOUR, clusterQueues=["vision"]),
        reservation("fix", now, now + 600),
    )
    start(
        sim, reservation("next", now + HOUR, now + DAY), reservation("apart", now, now + DAY, {"rack": "r8"})
    )
    start(sim, queued("p", "vision", activeDeadlineSeconds=60))
    sim.advance(5)
    overlaps = {name: condition(sim, "Overlapping", name) for name in ("team", "fix", "next", "apart")}
    assert [name for name, each in overlaps.items() if each["status"] == "True"] == ["team", "fix"]
    assert ("fix" in overlaps["team"]["message"], sim.placed()) == (True, {})
    sim.advance(605)
    assert (condition(sim, "Overlapping", "team")["status"], sim.placed()) == ("False", {"p": "n1"})


def test_another_installs_status_is_left_alone(sim):
    start(sim, {**reservation("r", sim.now, None), "status": {"scheduler": "second", "nodes": 1}}, pod("p"))
    assert (status(sim), sim.placed()) == ({"scheduler": "second", "nodes": 1}, {})
