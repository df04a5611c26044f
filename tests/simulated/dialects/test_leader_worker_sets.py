"""Each group of a LeaderWorkerSet is a gang."""

import pytest

from tests.support import condition
from tests.support.builders import ZONE, node, pod
from tests.support.constraints import apart, term
from tests.support.dialects import MUSTER, assert_quiet, notes
from tests.support.leader_worker_sets import EXCLUSIVE, LWS, Controller, add_indexes, leader_worker_set
from tests.support.quotas import charge, flavor, queued, tenant

LATE = {"startupPolicy": "LeaderReady"}
WHOLE = ["s-0", "s-0-1", "s-0-2"]
either = pytest.mark.parametrize("start", [{}, LATE], ids=["LeaderCreated", "LeaderReady"])


@pytest.fixture
def make(make_sim):
    def make(config=None, ready_after=10, **options):
        sim = make_sim(config, check_when_settled=True, **options)
        sim.set_webhook(add_indexes)
        Controller(sim, ready_after)
        return sim

    return make


def running(sim):
    return sorted(name for name in sim.placed() if name.startswith("s-"))


def uids(sim):
    return {sim.get(name)["metadata"]["uid"] for name in running(sim)}


def status(sim):
    (group,) = sim.list(MUSTER)
    return group["status"]


@either
@pytest.mark.parametrize(("cpu", "quota"), [(5, 9), (9, 5)], ids=["nodes", "quota"])
def test_each_group_starts_whole_in_the_queue_of_its_set(make, start, cpu, quota):
    sim = make()
    sim.apply(node("n1", cpu), flavor(), *tenant("q", quota))
    sim.apply(leader_worker_set("s", 3, labels={"kueue.x-k8s.io/queue-name": "q"}, replicas=2, **start))
    sim.advance(30)
    assert running(sim) == WHOLE
    sim.apply(node("n2", 1), *tenant("q", 6))
    sim.advance(30)
    assert [charge(sim.get(name))["clusterQueue"] for name in running(sim)] == ["q"] * 6
    assert sim.cluster.holds == {}
    assert_quiet(sim)
    sim.patch(f"{LWS}/s", {"spec": {"replicas": 1}})
    sim.advance(70)
    assert (running(sim), status(sim)["phase"]) == (WHOLE, "Running")
    sim.delete(f"{LWS}/s")
    sim.advance(5)
    assert sim.list(MUSTER) == []


@pytest.mark.parametrize("crash", [False, True])
@pytest.mark.parametrize(("cpu", "quota"), [(3, 9), (9, 3)], ids=["nodes", "quota"])
def test_room_and_quota_are_held_for_late_workers(make, crash, cpu, quota):
    sim = make()
    sim.apply(node("n1", cpu), flavor(), *tenant("q", quota))
    sim.apply(leader_worker_set("s", 3, labels={"muster.dev/queue": "q"}, **LATE))
    sim.advance(2)
    sim.apply(queued("other", "q"))
    if crash:
        sim.restart()
    sim.advance(2)
    assert list(sim.placed()) == ["s-0"]
    sim.advance(10)
    assert sorted(sim.placed()) == WHOLE


def test_a_leader_waits_until_each_worker_would_fit_on_a_node_that_suits_it(make):
    sim = make()
    sim.apply(*(node(f"small{index}", 2, zone="a") for index in range(4)), node("wrong", 9, zone="b"))
    sim.apply(leader_worker_set("s", 2, pod("x", 3, nodeSelector={ZONE: "a"}), pod("x"), **LATE))
    sim.advance(30)
    assert running(sim) == []
    sim.apply(node("large", 3, zone="a"))
    sim.advance(30)
    assert sim.node_of("s-0-1") == "large"


def test_a_leader_waits_until_workers_that_keep_apart_have_a_node_each(make):
    sim = make()
    sim.apply(node("n1", 9), node("n2", 9))
    sim.apply(leader_worker_set("s", 3, pod("x", labels={"app": "s"}, affinity=apart(term("s"))), **LATE))
    sim.advance(30)
    assert running(sim) == []
    sim.apply(node("n3", 9))
    sim.advance(30)
    assert sorted(sim.placed().values()) == ["n1", "n2", "n3"]


def test_an_exclusive_leader_goes_to_a_domain_that_has_room_for_its_workers(make):
    sim = make()
    sim.apply(node("a1", 2, zone="a"), node("c1", 2, zone="c"))
    sim.apply(leader_worker_set("s", 3, annotations={EXCLUSIVE: ZONE}))
    sim.advance(5)
    assert running(sim) == []
    sim.apply(*(node(f"b{index}", 1, zone="b") for index in range(3)))
    sim.advance(5)
    assert sorted(sim.placed().values()) == ["b0", "b1", "b2"]


def test_a_leader_whose_workers_lost_their_room_gives_up_its_own(make):
    sim = make({"gangs": {"recoveryTimeoutSeconds": 60}})
    sim.apply(node("n1", 3), leader_worker_set("s", 3, **LATE))
    sim.advance(2)
    sim.apply(pod("urgent", priority=10))
    sim.advance(60)
    assert running(sim) == ["s-0"]
    sim.advance(20)
    assert (running(sim), status(sim)["attempt"]) == ([], 2)
    sim.remove("urgent")
    sim.advance(30)
    assert running(sim) == WHOLE


def test_workers_that_come_after_the_hold_has_ended_continue_admitted_work(make):
    sim = make(ready_after=400)
    sim.apply(node("n1", 3), flavor(), *tenant("q", 3))
    sim.apply(leader_worker_set("s", 3, labels={"muster.dev/queue": "q"}, **LATE))
    sim.advance(2)
    sim.patch("ClusterQueue/q", {"spec": {"stopPolicy": "Hold"}})
    sim.advance(410)
    assert running(sim) == WHOLE


@either
def test_a_group_is_preempted_whole_and_starts_again(make, start):
    sim = make(termination="grace")
    lws = leader_worker_set("s", 3, pod("x"), pod("x", nodeSelector={ZONE: "a"}), **start)
    lws["spec"]["leaderWorkerTemplate"]["restartPolicy"] = "None"
    sim.apply(node("n1", 1, zone="a"), node("n2", 2, zone="b"), lws)
    sim.advance(30)
    sim.apply(pod("urgent", priority=10, nodeSelector={ZONE: "b"}))
    sim.advance(100)
    assert sim.placed() == {"urgent": "n2"}
    sim.remove("urgent")
    sim.advance(30)
    assert (running(sim), status(sim)["attempt"]) == (WHOLE, 2)


@either
@pytest.mark.parametrize("termination", ["instant", "grace"])
@pytest.mark.parametrize("lost", ["s-0", "s-0-2"])
def test_a_recreated_group_starts_again(make, start, termination, lost):
    sim = make(termination=termination)
    sim.apply(node("n1", 3), leader_worker_set("s", 3, **start))
    sim.advance(30)
    before = uids(sim)
    sim.delete(lost)
    sim.advance(120)
    assert (running(sim), status(sim)["phase"], uids(sim) & before) == (WHOLE, "Running", set())


@either
def test_a_new_revision_starts_only_whole_at_its_own_size(make, start):
    sim = make()
    sim.apply(node("n1", 3), leader_worker_set("s", 3, **start))
    sim.advance(30)
    sim.apply(leader_worker_set("s", 4, **start))
    sim.advance(1)
    sim.delete("s-0")
    sim.advance(30)
    assert running(sim) == []
    sim.apply(node("n2", 1))
    sim.advance(30)
    assert len(running(sim)) == 4


@either
def test_without_a_restart_policy_a_lost_worker_is_replaced_alone_in_its_room(make, start):
    sim = make()
    lws = leader_worker_set("s", 3, **start)
    lws["spec"]["leaderWorkerTemplate"]["restartPolicy"] = "None"
    sim.apply(node("n1", 3), lws)
    sim.advance(30)
    sim.apply(pod("other"))
    sim.advance(5)
    before = uids(sim)
    sim.delete("s-0-1")
    sim.advance(700)
    assert (running(sim), len(uids(sim) & before)) == (WHOLE, 2)


@either
@pytest.mark.parametrize("cpu", [1, 2, 3])
def test_pods_that_were_placed_one_by_one_are_left_running(make, start, cpu):
    sim = make({"plugins": {"args": {"gang": {"dialects": {"leaderWorkerSet": False}}}}})
    sim.apply(node("n1", cpu), leader_worker_set("s", 3, **start))
    sim.advance(30)
    before = uids(sim)
    assert (len(before), sim.list(MUSTER)) == (cpu, [])
    sim._make_core = make()._make_core
    sim.restart()
    sim.advance(2000)
    assert uids(sim) == before
    sim.apply(node("n2", 2))
    sim.advance(30)
    assert (running(sim), before <= uids(sim)) == (WHOLE, True)
    assert condition(sim.list(MUSTER)[0], "Healthy")["status"] == "True"


def test_a_group_that_is_shared_with_another_scheduler_is_no_gang(make):
    sim = make()
    sim.apply(node("n1"), leader_worker_set("s", 3, pod("x", scheduler="other"), pod("x")))
    sim.advance(5)
    assert running(sim) == ["s-0"]
    assert "another scheduler" in notes(sim)
