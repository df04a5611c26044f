"""What two features promise together."""

import pytest

from muster.offline import values
from tests.support import quotas
from tests.support.builders import GPU, deployment, job, node, pdb, pod, priority_class
from tests.support.dialects import MIN_COUNT, pod_set, workload
from tests.support.groups import GROUP, pod_group
from tests.support.jobs import placed, queued, settled, suspended
from tests.support.usage import is_bookkeeping

CLASSES = [priority_class(f"priority-{value}", value) for value in (0, 100)]
GANG = pytest.mark.parametrize("marks", [None, {MIN_COUNT: "2"}], ids=["plain", "gang"])


def lenders():
    tenants = (quotas.tenant(name, 2, "all", preemption=quotas.RECLAIM) for name in ("q", "lender"))
    return [quotas.flavor(), *(each for pair in tenants for each in pair)]


def assert_gives_way_to(sim, name, whole=True):
    """A Job that is no gang gives up only the pod that is in the way."""
    sim.advance(40)
    assert (suspended(sim), len(sim.placed()), name in sim.placed()) == (whole, 1 if whole else 2, True)
    sim.finish(name)
    sim.advance(15)
    assert (suspended(sim), len(placed(sim))) == (False, 2)
    assert not sim.get("Job/j")["status"].get("failed")
    assert sim.cluster.holds == {}


@GANG
def test_a_higher_priority_suspends_a_job_that_has_no_queue(make_sim, marks):
    sim = make_sim(termination="grace")
    settled(sim, *CLASSES, node("n1", 4), job("j", 2, pod("j", 2, annotations=marks), backoffLimit=0))
    sim.advance(5)
    settled(sim, pod("urgent", 4, priority=100))
    assert_gives_way_to(sim, "urgent")


@GANG
def test_a_lender_reclaims_from_a_job_that_borrows(make_sim, marks):
    sim = make_sim(termination="grace")
    settled(sim, node("n1", 8), *lenders(), queued("j", 2, pod("j", 2, annotations=marks), backoffLimit=0))
    sim.advance(5)
    settled(sim, quotas.queued("owner", "lender", 2))
    assert_gives_way_to(sim, "owner", whole=bool(marks))


@GANG
def test_a_budget_protects_a_borrowing_job_until_the_reclaim_timeout(make_sim, marks):
    sim = make_sim({"quotas": {"reclaimTimeoutSeconds": 100}}, termination="grace")
    guarded = pod("j", 2, annotations=marks, labels={"app": "j"})
    settled(sim, node("n1", 8), *lenders(), pdb("all", {"app": "j"}, minAvailable=2))
    settled(sim, queued("j", 2, guarded, backoffLimit=0))
    sim.advance(5)
    settled(sim, quotas.queued("owner", "lender", 2))
    sim.advance(95)
    assert not suspended(sim)
    assert "PodDisruptionBudget default/all" in sim.pending()["owner"]
    assert_gives_way_to(sim, "owner", whole=bool(marks))


@pytest.mark.parametrize("need", [1, 2], ids=["pods", "gang"])
def test_a_guarded_borrower_is_deleted_after_the_reclaim_timeout(make_sim, need):
    sim = make_sim({"quotas": {"reclaimTimeoutSeconds": 100}}, termination="grace")
    settled(sim, node("n1", 8), *lenders(), pdb("all", {"muster.dev/queue": "q"}, minAvailable=2))
    settled(sim, *quotas.gang("g", "q", 2, 2, need))
    settled(sim, quotas.queued("owner", "lender", 2))
    sim.advance(95)
    assert not any(map(values.is_deleting, sim.list("Pod")))
    sim.advance(40)
    assert "owner" in sim.placed()
    assert len(sim.placed()) == 3 - need


@pytest.mark.parametrize("kind", ["gang", "pod", "job"])
@pytest.mark.parametrize("cpus", [4, 64], ids=["nodes-too", "quota-alone"])
def test_a_tenants_small_work_does_not_starve_its_large_work_of_quota(make_sim, kind, cpus):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}})
    settled(sim, node("n1", cpus), quotas.flavor(), *quotas.tenant("q", 4))
    settled(sim, *(quotas.queued(f"small-{index}", "q", restartPolicy="Never") for index in range(4)))
    large = {
        "gang": quotas.gang("large", "q", 4),
        "pod": [quotas.queued("large-0", "q", 4)],
        "job": [queued("large", 4)],
    }
    settled(sim, *large[kind])
    for index in range(4, 14):
        sim.advance(2)
        if running := placed(sim, "small"):
            sim.finish(running[0])
        settled(sim, quotas.queued(f"small-{index}", "q", restartPolicy="Never"))
    assert placed(sim, "large")
    assert not placed(sim, "small")


def test_borrowers_do_not_starve_a_lender_that_never_evicts(make_sim):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}}, check_when_settled=True)
    settled(
        sim, node("n1", 64), quotas.flavor(), *quotas.tenant("q", 4, "all"), *quotas.tenant("b", 1, "all")
    )
    settled(sim, *(quotas.queued(f"small-{index}", "b") for index in range(5)))
    settled(sim, *quotas.gang("large", "q", 4))
    for index in range(5, 16):
        sim.advance(2)
        sim.finish(placed(sim, "small")[0])
        settled(sim, quotas.queued(f"small-{index}", "b"))
    assert (len(placed(sim, "large")), len(placed(sim, "small"))) == (4, 1)
    assert quotas.evictions(sim) == []


def test_borrowing_goes_on_when_the_lender_gives_up(make_sim):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}}, check_when_settled=True)
    settled(
        sim, node("n1", 64), quotas.flavor(), *quotas.tenant("q", 4, "all"), *quotas.tenant("b", 0, "all")
    )
    settled(sim, quotas.queued("first", "b"))
    settled(sim, quotas.queued("large", "q", 4))
    sim.advance(11)
    settled(sim, quotas.queued("second", "b"))
    assert "its lender has long been waiting" in sim.pending()["second"]
    sim.remove("large")
    sim.advance(2)
    assert sim.pending() == {}


@pytest.mark.parametrize(("nominal", "kept_back"), [(5, ["second"]), (4, [])])
def test_a_gang_of_unlike_pods_is_a_lender_only_if_all_of_it_is_within_its_quota(
    make_sim, nominal, kept_back
):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}}, check_when_settled=True)
    tenants = *quotas.tenant("q", nominal, "all"), *quotas.tenant("b", 6 - nominal, "all")
    settled(sim, node("n1", 64), quotas.flavor(), *tenants, quotas.queued("first", "b", 5))
    settled(sim, quotas.gang("large", "q", 2, cpu=2)[0], quotas.gang("large", "q", 2, cpu=3)[1])
    sim.advance(11)
    settled(sim, quotas.queued("second", "b"))
    assert sorted(sim.pending()) == ["large-0", "large-1", *kept_back]


def test_a_borrower_that_has_evicted_does_not_pass_for_work_within_its_guarantee(make_sim):
    """Held room would then be lent to it after all, and its victim would have stopped for nothing."""
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}}, termination="grace", check_when_settled=True)
    settled(sim, node("n1", 2), node("n2", 4), *lenders(), *quotas.tenant("borrower", 1, "all"))
    settled(sim, pod("low", 2, node="n1"), pod("ends", 2, node="n2", priority=20, restartPolicy="Never"))
    settled(sim, pod("large", 4, priority=20))
    sim.advance(15)
    settled(sim, quotas.queued("p", "borrower", 2, priority=10))
    sim.advance(31)
    assert sim.placed() == {"ends": "n2", "p": "n1"}


def test_work_within_its_guarantee_is_not_reclaimed_because_room_is_held_for_its_queue(make_sim):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}})
    settled(sim, node("n1", 5), *lenders(), *quotas.tenant("idle", 10, "all"))
    settled(sim, quotas.queued("within", "q", 2, restartPolicy="Never"))
    settled(sim, pod("other", 1, node="n1", scheduler="default-scheduler"), quotas.queued("next", "q", 3))
    sim.advance(15)
    assert sim.cluster.holds
    of = pod("j", 4)
    settled(sim, queued("j", 1, of, least={"cpu": "1"}, labels={"muster.dev/queue": "lender"}))
    sim.advance(15)
    assert quotas.evictions(sim) == []


def test_room_held_for_min_resources_is_charged_to_the_members_queue_after_a_restart(sim):
    settled(sim, node("n1", 16), quotas.flavor(), *quotas.tenant("q", 4))
    settled(
        sim, pod_group("g", 1, minResources={"cpu": "4"}), quotas.queued("driver", "q", labels={GROUP: "g"})
    )
    sim.advance(2)
    sim.restart()
    sim.advance(2)
    settled(sim, quotas.queued("later", "q"))
    assert list(sim.pending()) == ["later"]


def test_a_group_with_min_resources_wakes_when_a_node_is_uncordoned(make_sim):
    sim = make_sim(check_when_settled=True)
    settled(sim, node("n1", 4, unschedulable=True), pod_group("g", 1, minResources={"cpu": "4"}))
    sim.advance(2)
    assert sim.cluster.holds == {}
    sim.patch("Node/n1", {"spec": {"unschedulable": False}})
    sim.advance(2)
    assert list(sim.cluster.holds) == ["podgroup/default/g/min-resources"]


def short_of_quota(make_sim, **running):
    """`large` has waited long for the GPU quota of `first`, and `passer` has just gone ahead of it."""
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}}, check_when_settled=True)
    settled(sim, node("n1", 64, gpu=64), quotas.flavor(), *quotas.tenant("q", {"cpu": 64, GPU: 4}))
    settled(sim, *quotas.tenant("other", 4))
    settled(sim, quotas.queued("first", "q", gpu=1, **{"restartPolicy": "Never", **running}))
    settled(sim, quotas.queued("large", "q", gpu=4))
    sim.advance(11)
    settled(sim, quotas.queued("passer", "q", gpu=1, restartPolicy="Never"))
    sim.finish("passer")
    sim.advance(1)
    return sim


def test_only_work_that_would_delay_a_waiter_for_quota_is_kept_back(make_sim):
    sim = short_of_quota(make_sim, activeDeadlineSeconds=1000)
    settled(sim, quotas.queued("no-gpu", "q"), quotas.queued("neighbour", "other"))
    settled(sim, quotas.queued("urgent", "q", gpu=1, priority=100, activeDeadlineSeconds=5))
    sim.advance(6)
    settled(sim, *(quotas.queued(f"for-{n}", "q", gpu=1, activeDeadlineSeconds=n) for n in (100, 2000)))
    assert sim.get("urgent")["spec"].get("nodeName")
    assert set(sim.pending()) == {"large", "for-2000"}
    assert values.condition(sim.get("for-2000"), "PodScheduled")["reason"] == "HeldForOthers"
    sim.remove("large")
    sim.settle()
    assert sim.pending() == {}


def test_quota_is_not_kept_for_a_unit_that_waits_on_a_service(make_sim):
    sim = short_of_quota(make_sim, restartPolicy="Always")
    settled(sim, quotas.queued("later", "q", gpu=1))
    assert list(sim.pending()) == ["large"]


def test_a_turn_at_quota_expires_without_progress(make_sim):
    sim = short_of_quota(make_sim)
    settled(sim, quotas.queued("later", "q", gpu=1))
    sim.advance(45)
    assert "later" in sim.pending()
    sim.advance(10)
    assert list(sim.pending()) == ["large"]


def test_turns_at_held_room_end_for_a_gang_in_a_cluster_where_nothing_happens(make_sim):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}})
    settled(sim, node("n1", 2), pod("endless", 1, restartPolicy="Never"))
    settled(sim, workload("w", pod_set("w", 2)))
    sim.advance(20)
    assert sim.cluster.holds
    # Its node's guard against scale-down goes five minutes after the hold.
    sim.advance(400)
    sim.calls.clear()
    assert not sim.advance(2000, until=lambda: sim.cluster.holds or sim.calls)


def test_turns_at_held_room_end_though_each_hold_takes_the_other_waiters_quota(make_sim):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}, "queue": {"flushSeconds": 20}})
    settled(sim, node("n1", 4), quotas.flavor(), *quotas.tenant("q", 7))
    settled(sim, quotas.queued("endless", "q", 2, restartPolicy="Never"))
    settled(sim, quotas.queued("one", "q", 3), quotas.queued("two", "q", 4))
    sim.advance(600)
    sim.calls.clear()
    assert not sim.advance(500, until=lambda: sim.cluster.holds or not all(map(is_bookkeeping, sim.calls)))


def test_a_preempted_workload_keeps_its_age(sim):
    settled(sim, node("n1", 2), workload("old", pod_set("w", 2)))
    sim.advance(5)
    settled(sim, pod("younger", 2))
    sim.advance(5)
    settled(sim, pod("urgent", 2, priority=100))
    sim.advance(20)
    assert sim.get("Workload/old")["status"]["attempt"] == 2
    sim.finish("urgent")
    sim.advance(5)
    assert len(placed(sim, "old")) == 2


@pytest.mark.parametrize("need", [1, 2], ids=["pod", "gang"])
def test_room_held_for_a_long_waiter_does_not_take_what_a_preemptor_has_evicted_for(make_sim, need):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 10}}, termination="grace")
    runner = pod("runner", 4, priority=100, restartPolicy="Never")
    settled(sim, *CLASSES, node("n1", 6), runner, pod("victim", 2), pod("large", 4, priority=100))
    labels = {GROUP: "urgent"} if need > 1 else None
    members = [pod(f"urgent-{index}", 2 // need, priority=100, labels=labels) for index in range(need)]
    settled(sim, pod_group("urgent", need), *members)
    sim.advance(20)
    assert sorted(hold.purpose for hold in sim.cluster.holds.values()) == ["preemption", "reservation"]
    sim.advance(12)
    assert len(placed(sim, "urgent")) == need
    sim.finish("runner")
    sim.advance(2)
    assert "large" in sim.placed()


def test_a_victim_that_returns_on_room_held_for_others_is_not_evicted_again(make_sim):
    """It outranks the group, so it may borrow that room. The tenant's pod may not."""
    sim = make_sim(termination="grace")
    settled(sim, *CLASSES, node("n1", 4), *lenders())
    settled(sim, pod_group("g", 1, minResources={"cpu": "2"}))
    service = pod("web", 2, priority=100, terminationGracePeriodSeconds=3)
    settled(sim, deployment("web", 1, service))
    settled(sim, quotas.queued("owed", "lender", 2))
    sim.advance(30)
    assert "owed" in sim.placed()
    assert len(quotas.evictions(sim)) == 1


@pytest.mark.parametrize(("victim", "asked", "left"), [(0, 4, 2), (0, 6, 0), (6, 5, 4), (6, 7, 3)])
def test_room_held_for_min_resources_shrinks_by_what_is_borrowed_and_no_more(make_sim, victim, asked, left):
    sim = make_sim(termination="grace")
    running = [pod("victim", victim)] if victim else []
    settled(sim, *CLASSES, node("n1", 10 if victim else 6), *running)
    settled(sim, pod_group("g", 1, minResources={"cpu": "4"}))
    settled(sim, pod("urgent", asked, priority=100))
    sim.advance(40)
    assert list(sim.placed()) == ["urgent"]
    assert sum(len(hold.placements) for hold in sim.cluster.holds.values()) == left


def test_room_held_for_a_waiter_does_not_raise_the_share_for_which_its_queue_is_evicted(make_sim):
    sim = make_sim({"gangs": {"reserveAfterSeconds": 1}})
    settled(sim, node("n1", 6), *lenders(), *quotas.tenant("idle", 20, "all"))
    for queue in ("q", "lender"):
        settled(sim, *(quotas.queued(f"{queue}-{index}", queue) for index in range(3)))
    settled(sim, *CLASSES, node("n2", 7), pod("runner", 7, priority=100, restartPolicy="Never"))
    settled(sim, quotas.queued("large", "q", 7, preemptionPolicy="Never"))
    sim.advance(2)
    assert [hold.purpose for hold in sim.cluster.holds.values()] == ["reservation"]
    settled(sim, quotas.queued("more", "lender"))
    assert quotas.evictions(sim) == []


def test_a_preemptor_keeps_its_hold_while_anothers_victim_overdraws_the_quota(make_sim):
    sim = make_sim(termination="grace")
    settled(sim, *CLASSES, node("n1", 16), *lenders())
    settled(sim, quotas.queued("slow", "q", 2, terminationGracePeriodSeconds=10))
    sim.advance(2)
    settled(sim, quotas.queued("quick", "q", 2, terminationGracePeriodSeconds=3))
    settled(sim, quotas.queued("owed", "lender", 2))
    settled(sim, quotas.queued("urgent", "q", 2, priority=100))
    assert [name for name, _ in quotas.evictions(sim)] == ["quick", "slow"]
    sim.advance(5)
    assert "urgent" not in sim.placed(), "it took the quota that was freed for another queue"
    sim.advance(10)
    assert sorted(sim.placed()) == ["owed", "urgent"]


@pytest.mark.parametrize(("full", "evicted"), [(2, 1), (5, 0)])
def test_an_elastic_job_evicts_nobody_for_a_share_that_it_would_then_outgrow(sim, full, evicted):
    settled(sim, *lenders(), *quotas.tenant("idle", 20, "all"))
    settled(sim, *CLASSES, node("n1", 8), quotas.queued("steady", "q", 3, priority=100))
    settled(sim, workload("w", pod_set("w", 1, quotas.queued("w", "lender", 5))))
    sim.advance(5)
    settled(sim, queued("j", 1, pod("j", full), least={"cpu": "1"}))
    sim.advance(60)
    assert len(quotas.evictions(sim)) == evicted
