"""Who gets what is lent, and what is taken back."""

import itertools
import random
from collections import Counter

import pytest

from tests.support.builders import GPU, STOP_SECONDS, node, pod, priority_class
from tests.support.groups import member, pod_group
from tests.support.quotas import cohort, flavor, group, tenant
from tests.support.scenarios import (
    BOTH_MODES,
    CRASHES,
    QUEUE,
    ever_bound,
    nodes_of,
    run,
    running,
    stopped,
    tenants,
    usage,
    work,
)

FORMS = pytest.mark.parametrize("form", ["pods", "gang", "job"])


@pytest.mark.parametrize("form", ["pods", "job"])
@pytest.mark.parametrize("depth", [0, 1, 2])
@pytest.mark.parametrize("sizes", [{"a": 2, "b": 1}, {"a": 1, "b": 4}, {"a": 3, "b": 2, "c": 1}], ids=str)
def test_siblings_share_alike_at_any_depth(sim, sizes, depth, form):
    total, names = 10 * len(sizes), ["top", "middle", "low"][: depth + 1]
    run(sim, node("n1", 99), flavor(), cohort("top", total))
    run(sim, *(cohort(name, parent=parent) for parent, name in itertools.pairwise(names)))
    run(sim, *(each for name in sizes for each in tenant(name, 0, names[-1])))
    for name, cpu in sizes.items():
        sim.apply(*(work(form, f"{name}-{n}", 1, cpu, name)[0] for n in range(total // cpu)))
    sim.advance(15)
    used = {name: usage(sim, name) for name in sizes}
    assert all(abs(amount - 10) <= max(sizes.values()) for amount in used.values()), used
    assert sum(used.values()) == total


@FORMS
@pytest.mark.parametrize("crash", [None, 1, 2])
def test_fair_preemption_takes_from_its_own_queue_and_another_at_once(sim, form, crash):
    run(sim, node("n1", 99), *tenants(a=3, b=3, c=3), *work("pods", "b", 2, 3, "b"))
    run(sim, *work("pods", "a-two", 1, 2, "a", priority=-1), *work("pods", "a-one", 1, 1, "a", priority=-1))
    count = 1 if form == "pods" else 2
    run(sim, *work(form, "new", count, 4 // count, "a"), seconds=15, crash=crash)
    assert (running(sim), stopped(sim)) == ({"a": 1, "b": 1, "new": count}, {"a": 1, "b": 1})


@pytest.mark.parametrize(
    ("within", "reclaim", "priority", "apart", "size", "yields"),
    [
        ("LowerPriority", "Any", 0, False, 2, False),
        ("LowerPriority", "Any", 200, False, 2, False),
        ("LowerPriority", "Any", 0, True, 2, False),
        ("LowerPriority", "Any", 0, True, 1, True),
        ("LowerPriority", "LowerPriority", 0, False, 2, False),
        ("LowerPriority", "LowerPriority", 200, False, 2, True),
        ("LowerPriority", "Never", 0, False, 2, True),
        ("Never", "Any", 0, False, 2, True),
    ],
)
def test_two_queues_do_not_evict_each_other_in_turn(sim, within, reclaim, priority, apart, size, yields):
    """`a` has the higher share with `small`, and the lower if `big` evicts that on its way back."""
    rules = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    run(sim, node("n1", 4 if apart else 7), *tenants(b=1, c=20), *tenant("a", 3, "all", preemption=rules))
    run(sim, *(priority_class(f"priority-{value}", value) for value in (0, 100, 200)))
    options = {"annotations": {STOP_SECONDS: "5"}, "spec": {"backoffLimit": 99}}
    run(sim, *work("gang job", "big", size, 4 // size, "a", priority=100, **options))
    run(sim, node("n2", 3 if apart else 0), *work("job", "small", 1, 3, "a", **options))
    run(sim, *work("job", "new", 1, 4, "b", priority=priority, **options), seconds=60)
    assert stopped(sim) == ({"big": size} if yields else {})
    assert running(sim) == {"small": 1} | ({"new": 1} if yields else {"big": size})


@pytest.mark.parametrize("form", ["gang", "gang job"])
@pytest.mark.parametrize(("low", "lost"), [(5, {}), (1, {"b": 2})])
def test_lower_priorities_that_stay_count_towards_the_preemptors_share(sim, form, low, lost):
    """`a` would borrow 2 with `new` alone, against the 6 of `b`. Evicting `low` makes no room for it."""
    rules = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    run(sim, node("n1", 8), *tenants(b=2, c=20), *tenant("a", 2, "all", preemption=rules))
    run(sim, priority_class("priority-100", 100), *work("pods", "b", 4, 2, "b"))
    run(sim, *(node(f"small{n}", 1) for n in range(low)), *work("pods", "low", low, 1, "a"))
    run(sim, *work(form, "new", 2, 2, "a", priority=100), seconds=60)
    assert stopped(sim) == lost


@pytest.mark.parametrize(
    ("strategies", "lost"),
    [
        (["LessThanOrEqualToFinalShare"], {}),
        (["LessThanInitialShare"], {"b": 2, "big": 1}),
        (["LessThanOrEqualToFinalShare", "LessThanInitialShare"], {"b": 2, "big": 1}),
    ],
)
def test_only_the_configured_strategies_judge_that_share(make_sim, strategies, lost):
    """With `low`, `a` would borrow 3. `b` borrows 4 before its last victim goes, and 2 after."""
    sim = make_sim({"plugins": {"args": {"quota": {"preemptionStrategies": strategies}}}})
    rules = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    run(sim, node("n1", 12), *tenants(b=2, c=20), *tenant("a", 6, "all", preemption=rules))
    run(sim, priority_class("priority-100", 100), *work("pods", "b", 4, 2, "b"))
    run(sim, *work("pods", "big", 1, 4, "a"))
    run(sim, node("small", 1), *work("pods", "low", 1, 1, "a"))
    run(sim, *work("gang", "new", 4, 2, "a", priority=100), seconds=60)
    assert stopped(sim) == lost


@BOTH_MODES
@FORMS
@pytest.mark.parametrize("order", ["xy", "yx"])
def test_a_near_loan_is_preferred_to_a_far_one(make_sim, config, form, order):
    def quota(**amounts):
        return [group(**{name: {"cpu": amounts[name]} for name in order})]

    sim = make_sim(config)
    for name in order:
        sim.apply(node(name, 99, labels={"model": name}), flavor(name, nodeLabels={"model": name}))
    run(sim, cohort("top", quota(x=2, y=0)), cohort("k", quota(x=5, y=7), "top"))
    run(sim, *tenant("a", quota(x=3, y=3), "k", flavorFungibility={"whenCanBorrow": "TryNextFlavor"}))
    for name, cpu in ("x", 8), ("y", 3):
        run(sim, *work("pods", name, 1, cpu, "a", nodeSelector={"model": name}))
    run(sim, *work(form, "new", 1, 1, "a"))
    assert nodes_of(sim, "new") == ["y"]


@BOTH_MODES
@FORMS
@pytest.mark.parametrize("heads", [1, 3])
def test_a_borrower_is_not_bound_in_room_that_a_guarantee_is_waiting_for(make_sim, config, form, heads):
    sim = make_sim(config)
    run(sim, node("n1", 99, gpu=8), flavor())
    for name in "ab":
        run(sim, *tenant(name, {"cpu": 99, GPU: 4}, "all", preemption={"reclaimWithinCohort": "Any"}))
        run(sim, *work("pods", name, 4, 1, name, gpu=1))
    run(sim, *work("pods", "big", heads, 1, "a", gpu=4, priority=9))
    run(sim, *work(form, "small", 1, 1, "a", gpu=1), *work("pods", "borrower", 1, 1, "b", gpu=1))
    sim.finish("a-0")
    sim.advance(15)
    assert (running(sim), stopped(sim)) == ({"a": 3, "b": 4, "small": 1}, {})


def fewest_freed_greedily(layout, may_lose):
    """How many nodes are cleared by taking each that still can be, at the worst of many orders."""
    freed = []
    for seed in range(30):
        lost, count = Counter(), 0
        for queues in random.Random(seed).sample(layout, len(layout)):
            if max((after := lost + Counter(queues)).values()) <= may_lose:
                lost, count = after, count + 1
        freed.append(count)
    return min(freed)


@pytest.mark.parametrize(
    ("queues", "form", "fair", "seed"),
    [
        (100, "gang", True, 0),
        (10, "gang", True, 1),
        *((40, form, fair, 2) for form in ("gang", "job") for fair in (True, False)),
    ],
)
def test_a_lender_gets_whole_nodes_back_from_borrowers_that_are_shuffled_over_them(
    make_sim, queues, form, fair, seed
):
    owners = [f"q{n}" for n in range(queues) for _ in range(16)]
    random.Random(seed).shuffle(owners)
    layout = [owners[first : first + 8] for first in range(0, len(owners), 8)]
    wanted = min(75, fewest_freed_greedily(layout, 8))
    sim = make_sim({"quotas": {"fairSharing": fair}})
    run(sim, *tenants(lender={GPU: 8 * queues}, **{name: {GPU: 8} for name in owners}))
    for index, names in enumerate(layout):
        sim.apply(node(f"n{index}", gpu=8))
        for slot, name in enumerate(names):
            sim.apply(pod(f"{name}-{index}-{slot}", None, gpu=1, node=f"n{index}", labels={QUEUE: name}))
    sim.advance(2)
    run(sim, *work(form, "lender", wanted, None, "lender", gpu=8), seconds=30)
    left = running(sim)
    assert left.pop("lender", 0) == wanted
    assert (sum(left.values()), len(left)) == (len(owners) - 8 * wanted, queues)
    assert min(left.values()) >= 8


@BOTH_MODES
@FORMS
@pytest.mark.parametrize("victims_queue", [None, "b"], ids=["no queue", "borrower"])
@pytest.mark.parametrize("cpu", [2, 4], ids=["within the guarantee", "borrowing CPU"])
@pytest.mark.parametrize("idle", [0, 4], ids=["quota is short", "only the node is"])
def test_a_guarantee_is_judged_on_the_resources_that_are_short(
    make_sim, config, form, victims_queue, cpu, idle
):
    sim = make_sim(config)
    quotas = {"a": {"cpu": 2, GPU: 4}, "b": {"cpu": 14, GPU: 0}, "c": {GPU: idle}}
    run(sim, node("n1", 16, gpu=4), *tenants(**quotas))
    run(sim, *work("pods", "old", 1, 1, victims_queue, gpu=4))
    run(sim, *work(form, "new", 1, cpu, "a", gpu=4), seconds=15)
    assert running(sim) == {"new": 1}


@BOTH_MODES
@FORMS
def test_a_guarantee_of_gpus_gives_no_right_to_cpus(make_sim, config, form):
    sim = make_sim(config)
    run(sim, node("n1", 4, gpu=4), *tenants(a={"cpu": 2, GPU: 4}, b={"cpu": 14, GPU: 0}))
    run(sim, *work("pods", "old", 1, 1))
    run(sim, *work(form, "new", 1, 4, "a", gpu=4), seconds=15)
    assert running(sim) == {"old": 1}


@BOTH_MODES
@FORMS
@pytest.mark.parametrize("disabled", [[], ["preemption"], ["preemption", "reservation", "defrag"]], ids=str)
def test_reclaimed_room_stays_held_through_a_restart(make_sim, config, form, disabled):
    sim = make_sim(config | {"plugins": {"disabled": disabled}}, termination="grace")
    run(sim, node("n1", 4), *tenants(a=4, b=0), *work("pods", "slow", 1, 2, "b"))
    run(sim, *work("pods", "quick", 1, 2, "b", annotations={STOP_SECONDS: "1"}))
    run(sim, *work(form, "a", 1, 4, "a"), seconds=5)
    assert list(sim.placed()) == ["slow-0"]
    sim.restart()
    run(sim, *work("pods", "late", 1, 2, "b"), seconds=60)
    assert (running(sim), "late-0" in ever_bound(sim)) == ({"a": 1}, False)


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("members", [1, 2])
@pytest.mark.parametrize(
    ("strategy", "wait"), [("StrictFIFO", 2), ("StrictFIFO", 90), ("BestEffortFIFO", 90)]
)
def test_a_group_with_its_room_held_does_not_queue_behind_older_work(sim, strategy, wait, members, restart):
    run(sim, node("n1", 9), flavor(), *tenant("q", 4, queueingStrategy=strategy))
    run(sim, pod_group("older", 1, queueName="q"))
    run(sim, pod_group("held", members, queueName="q", minResources={"cpu": "4"}))
    run(sim, member("older", 0, 4, restartPolicy="Never"), seconds=wait)
    if restart:
        sim.restart()
    run(sim, *(member("held", n, 4 // members, restartPolicy="Never") for n in range(members)), seconds=5)
    assert running(sim) == {"held": members}


@CRASHES
def test_a_resumed_job_does_not_queue_behind_work_that_comes_before_its_pods(sim, crash):
    run(sim, node("n1", 9), flavor(), *tenant("q", 4, queueingStrategy="StrictFIFO"))
    run(sim, pod_group("older", 1, queueName="q"))
    sim.lag = lambda kind: 1 * (kind == "Pod")
    sim.apply(*work("gang job", "j", 2, 2, "q"))
    assert sim.advance(5, until=lambda: not sim.get("Job/j")["spec"]["suspend"])
    run(sim, member("older", 0, 4), seconds=10, crash=crash)
    assert running(sim) == {"j": 2}


@FORMS
def test_between_queues_the_higher_share_goes_before_the_younger_pod(sim, form):
    run(sim, node("n1", 6), *tenants(a=6, b=0, c=0), *work("pods", "b", 5, 1, "b"), seconds=600)
    run(sim, *work("pods", "c", 1, 1, "c"))
    run(sim, *work(form, "a", 2, 1, "a"), seconds=15)
    assert (running(sim)["a"], stopped(sim)) == (2, {"b": 2})


@pytest.mark.parametrize("form", ["pods", "gang", "job"])
def test_a_preemptor_with_no_queue_does_not_start_only_to_be_evicted_by_a_guarantee(sim, form):
    run(sim, node("n1", 4), *tenants(a=9), *work("pods", "own", 1, 2, "a"))
    run(sim, *work("pods", "low", 1, 2, annotations={STOP_SECONDS: "10"}))
    run(sim, *work(form, "owed", 1, 4, "a"), *work("pods", "high", 1, 2, priority=10))
    sim.finish("own-0")
    sim.advance(60)
    assert (running(sim), stopped(sim)) == ({"owed": 1}, {"low": 1})


def test_work_that_comes_within_its_guarantee_is_woken_for_room_that_work_with_no_queue_holds(make_sim):
    sim = make_sim(check_when_settled=True)
    run(sim, node("n1", 1), *tenants(a=2, b=9), *work("pods", "own", 1, 1, "a"))
    run(sim, node("n2", 4), *work("pods", "low", 1, 2, annotations={STOP_SECONDS: "20"}))
    run(sim, *work("pods", "high", 1, 4, priority=10))
    run(sim, *work("pods", "owed", 1, 2, "a", preemptionPolicy="Never"))
    assert "owed" not in running(sim)
    sim.finish("own-0")
    sim.advance(1)
    assert running(sim)["owed"] == 1


@BOTH_MODES
@pytest.mark.parametrize("form", ["gang", "job"])
def test_the_victim_that_ends_a_loan_is_taken_last(make_sim, config, form):
    """Without the gang, `b` borrows nothing. So the lone pod must go first, despite its priority."""
    sim = make_sim(config)
    run(sim, *tenants(a=9, b=3))
    run(sim, node("n1", 2), *work("gang", "low", 2, 1, "b"))
    run(sim, node("n2", 1), *work("pods", "high", 1, 1, "b", priority=10))
    run(sim, node("n3", 2), *work("pods", "top", 1, 2, "b", priority=100))
    run(sim, *work(form, "owed", 3, 1, "a"), seconds=30)
    assert (running(sim), stopped(sim)) == ({"owed": 3, "top": 1}, {"low": 2, "high": 1})
