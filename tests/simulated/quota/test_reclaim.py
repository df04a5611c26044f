"""Taking quota and nodes back, and sharing what is lent."""

from collections import Counter

import pytest

from muster_plugins.quota.tree import Tenant
from tests.support.builders import GPU, node, pdb, pod
from tests.support.quotas import (
    RECLAIM,
    charge,
    cluster_queue,
    cohort,
    evictions,
    flavor,
    group,
    local_queue,
    queued,
    tenant,
)
from tests.support.scenarios import on

CLASSIC = {"quotas": {"fairSharing": False}}
BOTH_MODES = pytest.mark.parametrize("config", [{}, CLASSIC], ids=["fair", "classic"])


def run(sim, *manifests, seconds=2):
    sim.apply(*manifests)
    sim.advance(seconds)


def many(queue, count, cpu=1, **options):
    return [queued(f"{queue}-{index}", queue, cpu, **options) for index in range(count)]


def running(sim):
    return Counter(name.partition("-")[0] for name in sim.placed())


def lender_and_borrower(quota=2):
    return flavor(), *tenant("a", quota, "c", preemption=RECLAIM), *tenant("b", quota, "c")


@BOTH_MODES
def test_scattered_borrowers_are_cleared_from_one_node(make_sim, config):
    """The four newest are on different nodes, and four is all that the borrower owes."""
    sim = make_sim(config)
    nodes = [node(name, cpu=4, labels={"at": name}) for name in ("n0", "n1")]
    run(sim, *nodes, *lender_and_borrower(4))
    for index in range(8):
        run(sim, queued(f"b-{index}", "b", nodeSelector={"at": f"n{index % 2}"}))
    run(sim, queued("a-0", "a", 4))
    assert running(sim) == {"a": 1, "b": 4}


@BOTH_MODES
def test_nobody_goes_in_vain(make_sim, config):
    sim = make_sim(config)
    run(sim, node("n1", cpu=4), *lender_and_borrower(), *many("b", 4))
    run(sim, queued("picky", "a", nodeSelector={"no": "such"}), queued("meek", "a", preemptionPolicy="Never"))
    assert evictions(sim) == []


def test_a_queue_within_its_guarantee_is_safe_even_when_nodes_are_short(sim):
    run(sim, node("n1", cpu=2), *lender_and_borrower(), *many("b", 2))
    run(sim, queued("a-0", "a", priority=1000))
    assert evictions(sim) == []


def test_a_borrower_gives_up_nodes_though_quota_is_plentiful(sim):
    run(sim, node("n1", cpu=4), cohort("c", 100), *lender_and_borrower(), *many("b", 4))
    run(sim, *many("a", 3), seconds=30)
    assert running(sim) == {"a": 2, "b": 2}


def test_work_with_no_queue_goes_first_whatever_its_priority(sim):
    run(sim, node("n1", cpu=4), *lender_and_borrower(), *many("b", 3), pod("stray", priority=1000))
    run(sim, queued("a-0", "a"))
    run(sim, pod("stray-again", priority=1000), seconds=30)
    assert evictions(sim) == [("stray", "NoQueue")]


def test_freed_quota_is_held_for_the_preemptor_until_its_victims_are_gone(make_sim):
    sim = make_sim(termination="manual", check_when_settled=True)
    run(sim, node("n1", cpu=100), *lender_and_borrower(), *many("b", 4))
    run(sim, queued("a-0", "a", 2))
    first, second = (name for name, _ in evictions(sim))
    assert sim.get("a-0")["status"]["nominatedNodeName"] == "n1"
    sim.remove(first)
    run(sim, queued("b-late", "b", priority=1000))
    assert sorted(sim.pending()) == ["a-0", "b-late"]
    sim.remove(second)
    sim.settle()
    assert list(sim.pending()) == ["b-late"]
    assert len(evictions(sim)) == 2


def test_quota_charged_by_a_hold_that_the_waiter_may_use_does_not_hide_a_release(make_sim):
    sim = make_sim(termination="manual", check_when_settled=True)
    own = {"withinClusterQueue": "LowerPriority"}
    run(sim, node("n1"), node("n2"), flavor(), *tenant("a", 2, preemption=own), *many("a", 2, priority=0))
    run(sim, queued("middle", "a", 2, priority=10))
    run(sim, queued("top", "a", priority=20, preemptionPolicy="Never"))
    sim.remove("a-0")
    sim.settle()
    assert sim.node_of("top")


@BOTH_MODES
def test_held_room_does_not_make_a_cohort_a_borrower(make_sim, config):
    sim = make_sim(config, termination="manual")
    run(sim, node("n1", 4), node("n2", 1), flavor(), cohort("top"), cohort("left", parent="top"))
    run(sim, *tenant("a", 2, "left"), *tenant("b", 2, "left"), *tenant("c", 2, "top", preemption=RECLAIM))
    run(sim, *many("b", 4, **on("n1")), pod("stray", **on("n2")))
    run(sim, queued("b-more", "b", priority=10, **on("n2")))
    run(sim, queued("c-0", "c", **on("n1")))
    assert evictions(sim) == [("stray", "NoQueue")]
    sim.remove("stray")
    sim.advance(20)
    assert [reason for _, reason in evictions(sim)] == ["NoQueue", "InCohortReclamation"]


def test_a_budget_delays_a_guarantee_only_for_the_timeout(make_sim):
    sim = make_sim({"quotas": {"reclaimTimeoutSeconds": 100}})
    run(sim, node("n1", cpu=100), *lender_and_borrower(), *many("b", 4, labels={"app": "b"}))
    run(sim, pdb("keep", {"app": "b"}, minAvailable=4))
    run(sim, queued("a-0", "a", 2), seconds=95)
    assert "PodDisruptionBudget default/keep" in sim.pending()["a-0"]
    sim.advance(10)
    assert running(sim) == {"a": 1, "b": 2}


def test_a_budget_is_never_overridden_for_a_borrower_or_within_a_queue(sim):
    run(sim, node("n1", cpu=100), flavor(), cohort("c", 4), *tenant("a", 0, "c", preemption=RECLAIM))
    run(sim, *tenant("b", 0, "c"), *tenant("own", 1, preemption=RECLAIM))
    run(sim, *many("b", 4, labels={"app": "x"}), *many("own", 1, labels={"app": "x"}))
    run(sim, pdb("keep", {"app": "x"}, minAvailable=5))
    run(sim, queued("a-0", "a"), queued("own-high", "own", priority=9), seconds=1000)
    assert evictions(sim) == []


def test_newer_work_of_equal_priority_yields_if_the_policy_says_so(sim):
    policy = {"withinClusterQueue": "LowerOrNewerEqualPriority"}
    run(sim, node("n1"), flavor(), *tenant("a", 2, preemption=policy), queued("oldest", "a"))
    run(sim, queued("large", "a", 2))
    run(sim, queued("newest", "a"))
    assert evictions(sim) == []
    sim.finish("oldest")
    sim.advance(20)
    assert list(sim.placed()) == ["large"]


@pytest.mark.parametrize(
    ("fungibility", "victim_priority", "chosen"),
    [
        ({}, 0, "second"),
        ({"whenCanPreempt": "MayStopSearch"}, 0, "first"),
        ({"whenCanPreempt": "MayStopSearch"}, 99, "second"),
        ({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}, 0, "first"),
        ({"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}, 99, "second"),
    ],
)
def test_preempting_in_one_flavor_or_taking_the_next(sim, fungibility, victim_priority, chosen):
    quota = [group(first={"cpu": 1}, second={"cpu": 0})]
    run(sim, node("n1"), flavor("first"), flavor("second"), cohort("c", [group(second={"cpu": 1})]))
    run(sim, *tenant("a", quota, "c", preemption=RECLAIM, flavorFungibility=fungibility))
    run(sim, queued("old", "a", priority=victim_priority))
    run(sim, queued("new", "a", priority=10))
    assert charge(sim.get("new"))["flavors"] == {"cpu": chosen}
    assert len(evictions(sim)) == (chosen == "first")


def test_guarantees_go_first_and_the_rest_is_shared_by_weight(sim):
    run(sim, node("n1", cpu=100), flavor(), cohort("c", 12), *tenant("a", 0, "c", fairSharing={"weight": 2}))
    run(sim, *tenant("b", 0, "c"), *tenant("z", 3, "c", fairSharing={"weight": 0}))
    run(sim, *many("a", 20), *many("b", 20, priority=100), *many("z", 20))
    assert running(sim) == {"a": 8, "b": 4, "z": 3}


def test_cohorts_share_first_and_then_their_queues(sim):
    cohorts = cohort("root", 12), cohort("left", parent="root"), cohort("right", parent="root")
    queues = [each for name in "abc" for each in tenant(name, 0, "left")]
    run(sim, node("n1", cpu=100), flavor(), *cohorts, *queues, *tenant("d", 0, "right"))
    run(sim, *(each for name in "abcd" for each in many(name, 12)))
    assert running(sim) == {"a": 2, "b": 2, "c": 2, "d": 6}


def test_without_fair_sharing_guarantees_go_first_and_then_priority(make_sim):
    sim = make_sim(CLASSIC)
    run(sim, node("n1", cpu=100), flavor(), cohort("c", 4), *tenant("a", 2, "c"), *tenant("b", 0, "c"))
    run(sim, *many("b", 9, priority=100), *many("a", 9))
    assert running(sim) == {"a": 2, "b": 4}


def test_a_flood_from_one_tenant_does_not_delay_another(sim):
    run(sim, node("n1", cpu=1000), flavor(), cohort("c", 500), *tenant("a", 0, "c"), *tenant("b", 1, "c"))
    sim.apply(*many("a", 300, priority=100), *many("missing", 300, priority=100), queued("b-0", "b"))
    sim.settle()
    assert next(sent.call.name for sent in sim.calls if sent.call.subresource == "binding") == "b-0"


def test_gpus_are_taken_only_from_those_who_borrow_gpus(sim):
    quota = {"cpu": 2, GPU: 1}
    run(sim, node("n1", cpu=100, gpu=8), flavor(), *tenant("a", quota, "c", preemption=RECLAIM))
    run(sim, *tenant("b", quota, "c"), *many("b", 2, "500m", gpu=1))
    run(sim, queued("b-cpu", "b", 2))
    run(sim, queued("a-0", "a", gpu=1))
    assert sim.node_of("a-0")
    assert sim.node_of("b-cpu")


@pytest.mark.parametrize(
    "stopped", [cluster_queue("a", 9, stopPolicy="HoldAndDrain"), local_queue("a", stopPolicy="HoldAndDrain")]
)
def test_draining_evicts_within_budgets(sim, stopped):
    run(sim, node("n1", cpu=9), flavor(), *tenant("a", 9), *tenant("b", 9))
    run(sim, *many("a", 3, labels={"app": "a"}), *many("b", 1), pdb("keep", {"app": "a"}, minAvailable=1))
    run(sim, stopped, seconds=60)
    assert running(sim) == {"a": 1, "b": 1}
    sim.delete("PodDisruptionBudget/keep")
    sim.advance(10)
    assert running(sim) == {"b": 1}
    assert {reason for _, reason in evictions(sim)} == {"QueueStopped"}


def test_a_pod_that_skipped_the_scheduler_is_charged_to_the_queue_that_it_names(sim):
    run(sim, node("n1"), flavor(), *tenant("a", 2), queued("early", "a", node="n1"), queued("p", "a", 2))
    assert list(sim.pending()) == ["p"]
    run(sim, queued("late", "a", node="n1"))
    assert charge(sim.get("late"))["clusterQueue"] == "a"


def test_a_search_among_many_borrowers_works_out_each_share_only_a_few_times(sim, monkeypatch):
    names = [f"q{index}" for index in range(100)]
    queues = [each for name in names for each in tenant(name, 0, "c", preemption=RECLAIM)]
    run(sim, node("n1", cpu=100), flavor(), cohort("c", 100), *queues, *(queued(f"{n}-0", n) for n in names))
    share_after, calls = Tenant.share_after, []
    monkeypatch.setattr(Tenant, "share_after", lambda *args: calls.append(None) or share_after(*args))
    run(sim, *(queued(f"{name}-1", name) for name in names))
    assert evictions(sim) == []
    assert len(calls) < 20 * len(names)
