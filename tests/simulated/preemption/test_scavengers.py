"""Scavengers fill idle and held room, and yield to any other work."""

import pytest

from muster.offline import values
from tests.support.builders import deployment, job, node, pdb, pod
from tests.support.preemption import gang, repelling, start
from tests.support.quotas import charge, evictions, flavor, queued, tenant
from tests.support.reservations import SCAVENGER, scavenger, timed

QUEUE = "muster.dev/queue"
SLOW = {"terminationGracePeriodSeconds": 600}


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True, termination="grace")


def starts_in_time(sim, name):
    return sim.advance(30, until=lambda: sim.node_of(name))


def test_they_are_tried_last_whatever_their_priority_and_preempt_nobody(sim):
    start(sim, node("n1", 2), pod("old", 2, priority=-5))
    start(sim, scavenger("s", 2, priority=1000))
    sim.advance(100)
    start(sim, pod("p", 2, priority=-10))
    assert (evictions(sim), sim.cluster.holds) == ([], {})
    assert values.condition(sim.get("s"), "PodScheduled")["reason"] == "WaitingForIdleRoom"
    sim.finish("old")
    sim.advance(15)
    assert (sim.placed().keys(), evictions(sim)) == ({"p"}, [])


def test_they_are_charged_no_quota_and_need_no_queue(make_sim):
    sim = make_sim({"quotas": {"requireQueue": True}}, check_when_settled=True)
    start(
        sim,
        node("n1", 8),
        flavor(),
        *tenant("q", 1),
        scavenger("s", 3, labels={QUEUE: "q"}),
        scavenger("t", 3),
    )
    sim.restart()
    start(sim, queued("p", "q"))
    assert (sim.placed().keys(), charge(sim.get("s"))) == ({"s", "t", "p"}, None)


@pytest.mark.parametrize(
    "fields", [{}, {"priority": -100}, {"preemptionPolicy": "Never"}, {"labels": {QUEUE: "q"}}]
)
def test_they_yield_to_anything_in_time_whatever_their_budget_and_grace_period(sim, fields):
    start(sim, node("n1", 2), flavor(), *tenant("q", 2), pdb("all", SCAVENGER, minAvailable=2))
    start(sim, scavenger("s1", **SLOW), scavenger("s2", **SLOW), scavenger("s3"))
    start(sim, pod("p", **fields))
    assert starts_in_time(sim, "p")
    assert [reason for _, reason in evictions(sim)] == ["Scavenger"]


def test_one_that_is_terminating_slowly_is_hurried(sim):
    start(sim, node("n1", 1), scavenger("s", **SLOW))
    sim.delete("s")
    sim.advance(200)
    start(sim, pod("p"))
    assert starts_in_time(sim, "p")


def test_a_gang_goes_whole_and_in_time(sim):
    start(sim, node("n1", 1), node("n2", 1), *gang("g", 2, labels=SCAVENGER, **SLOW))
    start(sim, pod("p"))
    assert starts_in_time(sim, "p")
    sim.settle()
    assert sim.placed().keys() == {"p"}


@pytest.mark.parametrize("queue", [{}, {QUEUE: "q"}])
def test_a_jobs_label_reaches_its_pods_and_it_is_not_failed_for_yielding(sim, queue):
    of = pod("j", restartPolicy="Never", **SLOW)
    start(sim, node("n1", 2), flavor(), *tenant("q", 1))
    start(sim, job("j", 2, of, labels=SCAVENGER | queue, suspend=bool(queue), backoffLimit=0))
    assert len(sim.placed()) == 2
    start(sim, pod("p", 2))
    assert starts_in_time(sim, "p")
    sim.finish("p")
    sim.advance(120)
    assert (len(sim.placed()), sim.get("Job/j")["status"].get("failed", 0)) == (2, 0)


def test_a_deployments_label_reaches_its_pods(sim):
    start(sim, node("n1", 1), flavor(), *tenant("q", 1), deployment("d", 1, pod("d"), labels=SCAVENGER))
    sim.restart()
    start(sim, pod("p"))
    assert starts_in_time(sim, "p")


def test_a_change_of_labels_after_the_start_changes_nothing(sim):
    start(sim, node("n1", 2), flavor(), *tenant("q", 1), scavenger("s"), queued("charged", "q"))
    sim.patch("s", {"metadata": {"labels": dict.fromkeys(SCAVENGER)}})
    sim.patch("charged", {"metadata": {"labels": SCAVENGER}})
    sim.restart()
    start(sim, pod("p"), pod("q"))
    sim.advance(60)
    assert evictions(sim) == [("s", "Scavenger")]


def test_none_is_evicted_unless_the_other_work_then_starts(sim):
    start(sim, node("n1", 4), flavor(), *tenant("q", 1), pod("old", 2), scavenger("s", 2))
    start(
        sim, pod("large", 3), *gang("g", 3), queued("no-quota", "q", 2), pod("picky", nodeSelector={"a": "b"})
    )
    sim.advance(600)
    assert evictions(sim) == []


def test_none_is_evicted_while_there_is_idle_room(sim):
    start(sim, node("n1", 2), scavenger("s", 2), node("n2", 2))
    start(sim, pod("p"))
    assert (bool(sim.node_of("p")), evictions(sim)) == (True, [])


def test_they_go_before_a_lower_priority_does_and_with_it_if_need_be(sim):
    start(
        sim,
        node("n1", 2),
        pod("low", priority=-5),
        scavenger("s", **SLOW),
        pdb("s", SCAVENGER, minAvailable=1),
    )
    start(sim, node("n2", 1), scavenger("t"))
    start(
        sim,
        pod("small", priority=10, nodeSelector={"kubernetes.io/hostname": "n2"}),
        pod("large", 2, priority=5),
    )
    assert sim.advance(30, until=lambda: sim.node_of("large"))
    assert dict(evictions(sim)) == {"t": "Scavenger", "s": "Scavenger", "low": "Priority"}


def test_one_that_repels_the_other_work_goes_too(sim):
    start(sim, node("n1", 4), scavenger("s", affinity=repelling("web")), scavenger("bystander"))
    start(sim, pod("p", labels={"app": "web"}))
    assert starts_in_time(sim, "p")
    assert evictions(sim) == [("s", "Scavenger")]


@pytest.mark.parametrize("restart", [False, True])
def test_they_fill_held_room_and_the_holder_still_starts_on_time(sim, restart):
    timed = {"restartPolicy": "Never", "activeDeadlineSeconds": 1000}
    start(sim, node("n1"), node("n2"), pod("a", node="n1", **timed), *gang("g", 2, 4))
    sim.advance(61)
    start(sim, *(scavenger(f"s{index}", **SLOW) for index in range(9)), pod("endless"))
    assert (len(sim.placed()), sim.node_of("endless")) == (8, None)
    start(sim, pod("short", restartPolicy="Never", activeDeadlineSeconds=100))
    assert starts_in_time(sim, "short")
    assert sim.advance(1000, until=lambda: "a" not in sim.placed())
    assert len(evictions(sim)) == 1
    sim.advance(1)
    if restart:
        sim.restart()
    assert sim.advance(29, until=lambda: sim.node_of("g0"))


def test_a_waiter_is_woken_though_scavengers_take_the_room_piece_by_piece(make_sim):
    sim = make_sim({"plugins": {"disabled": ["reservation", "preemption"]}}, termination="grace")
    start(sim, node("n1", 2), pod("a"), pod("b"))
    start(sim, pod("p", 2), scavenger("s1"), scavenger("s2"))
    sim.finish("a")
    sim.advance(20)
    assert sim.placed().keys() == {"b", "s1"}
    sim.finish("b")
    assert starts_in_time(sim, "p")


def test_other_work_is_packed_as_if_they_were_not_there(sim):
    start(sim, node("n1"), pod("a", node="n1"), *(scavenger(f"old{index}") for index in range(3)))
    sim.advance(500)
    start(sim, node("n2"), *(scavenger(f"new{index}") for index in range(4)))
    start(sim, pod("p"))
    assert starts_in_time(sim, "p")
    assert sim.node_of("p") == "n1"


@pytest.fixture
def shared(sim):
    """n1's work ends long before n2's, and its scavengers have less to lose."""
    start(sim, node("n2"), timed("b", 9000), *(scavenger(f"old{index}") for index in range(3)))
    sim.advance(500)
    start(sim, node("n1"), timed("a", 1000), *(scavenger(f"new{index}") for index in range(3)))


@pytest.mark.usefixtures("shared")
@pytest.mark.parametrize(("seconds", "where"), [(8000, "n2"), (900, "n1"), (None, "n1")])
def test_other_work_joins_work_that_ends_when_it_does(sim, seconds, where):
    start(sim, timed("p", seconds) if seconds else pod("p"))
    assert starts_in_time(sim, "p")
    assert sim.node_of("p") == where


@pytest.mark.usefixtures("shared")
def test_other_work_backfills_held_room_only_if_there_is_no_other_way(sim):
    start(sim, pod("large", 4))
    sim.advance(61)
    for name, cpu, where in (("first", 3, "n2"), ("second", 1, "n1")):
        start(sim, timed(name, 500, cpu=cpu))
        assert starts_in_time(sim, name)
        assert sim.node_of(name) == where
