"""Fourteen cases whose answers come from Kueue's documentation and tests."""

import pytest

from muster_plugins.quota.report import weighted_share
from tests.support.builders import GPU, node
from tests.support.quotas import RECLAIM, cluster_queue, cohort, evictions, flavor, queued, tenant

CPU = ("default", "cpu")
CLASSIC = {"quotas": {"fairSharing": False}}


def tree(sim, *objects, **usage):
    """The tenants by name, charged directly so that overdrafts can be set up."""
    sim.apply(flavor(), *objects)
    sim.settle()
    tenants = {each.name: each for each in sim.plugin("quota").report.tenants()}
    for name, amounts in usage.items():
        for resource, amount in (amounts if isinstance(amounts, dict) else {"cpu": amounts}).items():
            tenants[name].charge(("default", resource), int(amount * (1000 if resource == "cpu" else 1)))
    return tenants


def available(tenants, names):
    return [max(0, tenants[name].available(CPU)) / 1000 for name in names]


def ceilings(tenants, names):
    return [tenants[name].ceiling(CPU) / 1000 for name in names]


def members(parent="root", **quotas):
    return [cluster_queue(name, quota, parent) for name, quota in quotas.items()]


@pytest.mark.parametrize(
    ("a", "b", "b_uses", "expected"),
    [
        (9, 12, 0, [21, 21]),
        ((9, 1), 12, 0, [10, 21]),
        (9, (12, None, 1), 0, [10, 21]),
        (9, (12, None, 1), 11, [10, 10]),
    ],
)
def test_1_limits_on_borrowing_and_lending(sim, a, b, b_uses, expected):
    assert available(tree(sim, *members(a=a, b=b), b=b_uses), "ab") == expected


def test_2_a_cohort_has_a_pool_of_its_own(sim):
    tenants = tree(sim, cohort("root", 10), *members(a=10, b=(10, None, 9)), a=1, b=0.5)
    assert (available(tenants, "ab"), ceilings(tenants, "ab")) == ([28, 28.5], [29, 30])


def test_3_all_limits_at_once(sim):
    tenants = tree(sim, cohort("root", 10), *members(a=10, b=(10, 2), c=(10, None, 5)), a=20, b=10, c=6)
    assert (available(tenants, "abc"), ceilings(tenants, "abc")) == ([4, 2, 4], [35, 12, 40])


def test_4_an_overdraft_eats_what_is_kept_back(sim):
    tenants = tree(sim, cohort("root", 10), *members(a=10, b=(10, 0, 0)), a=31)
    assert (available(tenants, "ab"), ceilings(tenants, "ab")) == ([0, 0], [20, 10])


def test_5_borrowing_limits_in_a_tree(sim):
    cohorts = cohort("left", (10, 5), "root"), cohort("right", 10, "root")
    tenants = tree(sim, *cohorts, *members("left", a=10, b=(10, 5)), *members("right", c=10))
    assert available(tenants, "abc") == [35, 15, 50]


def test_6_lending_limits_in_a_tree(sim):
    cohorts = cohort("left", (0, None, 5), "root"), cohort("right", parent="root")
    tenants = tree(
        sim, *cohorts, *members("left", a=(10, None, 5), b=10), *members("right", c=0), *members(d=0)
    )
    assert available(tenants, "abcd") == [20, 15, 5, 5]


@pytest.mark.parametrize(("weight", "share"), [(1, 200), (2, 100), ("0.5", 400), (0, 2**63 - 1)])
def test_7_the_dominant_resource_over_the_weight(sim, weight, share):
    a = cluster_queue("a", {"cpu": 2, GPU: 5}, "root", fairSharing={"weight": weight})
    tenants = tree(sim, a, *members(b={"cpu": 8, GPU: 5}), a={"cpu": 3, GPU: 7})
    assert weighted_share(tenants["a"]) == share


def test_7_the_share_counts_a_newcomer(sim):
    tenants = tree(sim, *members(a={"cpu": 2, GPU: 5}, b={"cpu": 8, GPU: 5}), a={"cpu": 1, GPU: 2})
    assert tenants["a"].share_after({CPU: 4000, ("default", GPU): 4}) == 300


def test_8_shares_in_a_tree(sim):
    tenants = tree(sim, cohort("root", 50), cohort("m", (0, 10), "root"), *members("m", a=0), a=10)
    assert [weighted_share(tenants[name]) for name in ("a", "m", "root")] == [1000, 200, 0]


def test_8_the_status_rounds_up(sim):
    assert weighted_share(tree(sim, *members(a=500, b=1000), a=501)["a"]) == 1


def start(sim, objects, running):
    """Pods are named `QUEUE-SIZE-INDEX`, and start in the order given."""
    sim.apply(node("n1", cpu=100), flavor(), *objects)
    for index, (queue, size, priority) in enumerate(running):
        sim.apply(queued(f"{queue}-{size}-{index}", queue, size, priority=priority))
        sim.advance(2)
    assert not sim.pending()


def submit(sim, queue, size, priority=0, name="new"):
    """Whether the pod starts, and the `QUEUE-SIZE` and reason of each victim."""
    sim.apply(queued(name, queue, size, priority=priority))
    sim.advance(30)
    return name in sim.placed(), sorted((pod.rpartition("-")[0], why) for pod, why in evictions(sim))


def test_9_a_victim_is_spared_on_the_way_back(make_sim):
    sim = make_sim(CLASSIC)
    own = {"withinClusterQueue": "LowerPriority"}
    start(sim, tenant("a", 6, preemption=own), [("a", 1, -1), ("a", 2, 0), ("a", 3, 1)])
    assert submit(sim, "a", 2, 1) == (True, [("a-2", "InClusterQueue")])


def two_queues(reclaim):
    return [*tenant("a", 6, "c", preemption=RECLAIM | {"reclaimWithinCohort": reclaim}), *tenant("b", 6, "c")]


def test_10_borrowers_go_before_the_queues_own(make_sim):
    sim = make_sim(CLASSIC)
    start(sim, two_queues("LowerPriority"), [("a", 3, -1), ("b", 3, 0), ("b", 6, 1)])
    assert submit(sim, "a", 3, 1) == (True, [("b-3", "InCohortReclamation")])


@pytest.mark.parametrize(
    ("reclaim", "outcome"),
    [("LowerPriority", (False, [])), ("Any", (True, [("b-4", "InCohortReclamation")]))],
)
def test_10_equal_priorities(make_sim, reclaim, outcome):
    sim = make_sim(CLASSIC)
    start(sim, two_queues(reclaim), [("a", 2, 0), ("b", 4, 0), ("b", 4, 0)])
    assert submit(sim, "a", 4) == outcome


@pytest.mark.parametrize(
    ("running", "priority", "outcome"),
    [
        ([("c", 10, -1), ("d", 1, -1)], 0, (True, [("c-10", "InCohortReclaimWhileBorrowing")])),
        ([("b", 10, 1)], 2, (False, [])),
    ],
)
def test_11_preempting_while_borrowing(make_sim, running, priority, outcome):
    sim = make_sim(CLASSIC)
    policy = {
        "reclaimWithinCohort": "LowerPriority",
        "borrowWithinCohort": {"policy": "LowerPriority", "maxPriorityThreshold": 0},
    }
    others = [
        each
        for name, quota in {"lender": 10, "b": 1, "c": 1, "d": 0}.items()
        for each in tenant(name, quota, "x")
    ]
    start(sim, [*tenant("a", 1, "x", preemption=policy), *others], running)
    assert submit(sim, "a", 10, priority) == outcome


FAIR = [each for name in "abc" for each in tenant(name, 3, "x", preemption=RECLAIM)]


@pytest.mark.parametrize(
    ("in_c", "queue", "size", "outcome"),
    [
        (1, "c", 1, (True, [("b-1", "InCohortReclamation")])),
        (1, "a", 1, (True, [("b-1", "InCohortFairSharing")])),
        (0, "a", 2, (False, [])),
    ],
)
def test_12_fair_sharing(sim, in_c, queue, size, outcome):
    start(sim, FAIR, [(name, 1, 0) for name in "aaabbbbb" + "c" * in_c])
    assert submit(sim, queue, size) == outcome


@pytest.mark.parametrize(
    ("strategy", "victim"), [("LessThanOrEqualToFinalShare", "b-1"), ("LessThanInitialShare", "b-5")]
)
def test_13_each_strategy_alone(make_sim, strategy, victim):
    sim = make_sim({"plugins": {"args": {"quota": {"preemptionStrategies": [strategy]}}}})
    start(sim, FAIR, [("a", 3, 0), ("b", 5, 0), ("b", 1, 1)])
    assert submit(sim, "a", 1) == (True, [(victim, "InCohortFairSharing")])


def test_14_no_flapping(sim):
    start(sim, FAIR, [("b", 2.5, 0), ("c", 2.5, 0), ("b", 2, 0), ("c", 2, 0)])
    victims = [("b-2", "InCohortFairSharing"), ("c-2", "InCohortFairSharing")]
    assert submit(sim, "a", 3.5) == (True, victims)
    assert submit(sim, "b", 2, name="again") == (False, victims)
