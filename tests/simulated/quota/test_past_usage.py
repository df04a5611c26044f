"""Fair share by past usage."""

from collections import Counter

import pytest

from muster.framework import HoldChanged
from tests.support import condition
from tests.support.builders import GPU, RUN_SECONDS, job, node, pod
from tests.support.quotas import RECLAIM, cluster_queue, cohort, evictions, flavor, local_queue, tenant
from tests.support.usage import BY_USAGE, HOUR, USER, by, several


@pytest.fixture
def start(make_sim):
    def start(quota=4, cpus=64, config=None, **spec):
        sim = make_sim(config, check_when_settled=True)
        sim.apply(node("n1", cpus, "1Ti", gpu=8), flavor(), *tenant("a", quota, **BY_USAGE | spec))
        return sim

    return start


def has_used(sim, user, seconds, queue="a", cpu=4, **options):
    sim.apply(by(user, f"past-{user}", queue, cpu, annotations={RUN_SECONDS: str(seconds)}, **options))
    sim.advance(seconds + 1)


def running(sim):
    return dict(Counter(name.partition("-")[0] for name in sim.placed()))


def wait_behind_a_blocker(sim, *batches, cpu=4):
    """Each batch is older than the next. Then the whole queue comes free at once."""
    sim.apply(by("blocker", "blocker", cpu=cpu))
    for batch in batches:
        sim.advance(2)
        sim.apply(*batch)
    sim.advance(20)
    sim.finish("blocker")
    sim.advance(1)


@pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])
@pytest.mark.parametrize("short_of", [{"quota": 4}, {"quota": 64, "cpus": 4}], ids=["quota", "nodes"])
def test_the_heavy_user_goes_last_also_under_a_new_leader(start, strategy, short_of):
    sim = start(queueingStrategy=strategy, **short_of)
    has_used(sim, "heavy", HOUR)
    sim.advance(30)
    sim.restart()
    wait_behind_a_blocker(sim, several("heavy", 4), several("light", 4))
    assert running(sim) == {"light": 4}


def test_age_decides_until_the_queue_asks_for_past_usage(start):
    sim = start(admissionScope={})
    has_used(sim, "heavy", HOUR)
    wait_behind_a_blocker(sim, several("heavy", 8), several("light", 4))
    assert running(sim) == {"heavy": 4}
    sim.patch("ClusterQueue/a", {"spec": BY_USAGE})
    sim.finish("heavy-0")
    sim.advance(1)
    assert running(sim) == {"heavy": 3, "light": 1}
    assert [unit.pods[0].name[0] for unit in sim.cluster.waiting("a")] == list("lllhhhh")
    assert [sim.cluster.line.position(unit.key) for unit in sim.cluster.waiting("a")] == list(range(1, 8))


@pytest.mark.parametrize("form", ["pods", "jobs"])
def test_a_burst_cannot_outrun_the_account(start, form):
    def burst(user):
        marks = {"labels": {"muster.dev/queue": "a"}, "annotations": {USER: user}, "suspend": True}
        return (
            several(user, 20)
            if form == "pods"
            else [job(f"{user}-{n}", 1, pod("p"), **marks) for n in range(20)]
        )

    sim = start(12)
    wait_behind_a_blocker(sim, burst("ann"), burst("bob"), burst("cy"), cpu=12)
    assert running(sim) == {"ann": 4, "bob": 4, "cy": 4}


def test_local_queues_come_before_users_and_have_weights(start):
    sim = start(12)
    sim.apply(local_queue("double", "a", fairSharing={"weight": 2}), local_queue("single", "a"))
    sim.apply(local_queue("none", "a", fairSharing={"weight": 0}))
    crowd = [each for user in ("w", "x", "y", "z") for each in several(user, 5, "single")]
    wait_behind_a_blocker(sim, several("last", 5, "none"), crowd, several("ann", 20, "double"), cpu=12)
    assert running(sim) == {"ann": 8, "w": 1, "x": 1, "y": 1, "z": 1}
    sim.advance(5)
    assert condition(sim.get("LocalQueue/double"), "FieldsIgnored") == {}


def test_bytes_do_not_swamp_gpus(start):
    sim = start({"cpu": 4, "memory": "1Ti", GPU: 8})
    has_used(sim, "gpus", HOUR, cpu=None, gpu=8, memory="1Gi")
    has_used(sim, "bytes", HOUR, cpu=None, memory="100Gi")
    wait_behind_a_blocker(sim, several("gpus", 1, cpu=4), several("bytes", 1, cpu=4))
    assert running(sim) == {"bytes": 1}


@pytest.mark.parametrize(("half_life", "first"), [(600, "earlier"), (100 * HOUR, "later")])
def test_usage_fades_with_the_half_life(start, half_life, first):
    sim = start(config={"quotas": {"usageHalfLifeSeconds": half_life}})
    has_used(sim, "earlier", 1800)
    sim.advance(HOUR)
    has_used(sim, "later", 300)
    wait_behind_a_blocker(sim, several("later", 1, cpu=4), several("earlier", 1, cpu=4))
    assert running(sim) == {first: 1}


@pytest.mark.parametrize(("within", "first"), [("Never", "light"), ("LowerPriority", "heavy")])
def test_priority_comes_first_only_where_it_would_evict(start, within, first):
    sim = start(preemption={"withinClusterQueue": within})
    has_used(sim, "heavy", HOUR)
    sim.apply(by("blocker", "blocker", cpu=4, priority=9))
    sim.advance(1)
    sim.apply(*several("heavy", 1, cpu=4, priority=5), *several("light", 1, cpu=4))
    sim.advance(20)
    sim.finish("blocker")
    sim.advance(20)
    assert (running(sim), evictions(sim)) == ({first: 1}, [])


@pytest.mark.parametrize("short_of", [{"quota": 4}, {"quota": 64, "cpus": 4}], ids=["quota", "nodes"])
def test_a_lighter_user_passes_a_reservation_until_it_is_the_heavier(start, short_of):
    sim = start(**short_of)
    has_used(sim, "heavy", 600)
    sim.apply(*several("other", 3))
    sim.advance(1)
    sim.apply(by("heavy", "heavy-big", cpu=4))
    sim.advance(100)
    sim.apply(by("first", "first"))
    sim.advance(5)
    sim.finish("first")
    sim.apply(*several("light", 1))
    sim.advance(5)
    assert running(sim) == {"other": 3, "light": 1}
    sim.finish("other-0")
    sim.apply(*several("light", 1, first=1))
    sim.advance(5)
    assert running(sim) == {"other": 2, "light": 2}


def test_waiters_that_outrank_each_other_in_a_circle_do_not_keep_taking_each_others_hold(make_sim):
    """Light goes before heavy by past usage, heavy before urgent by guarantee, and urgent has priority."""
    sim = make_sim(check_when_settled=True)
    sim.apply(*(node(f"n{index}", 8) for index in range(3)), flavor())
    sim.apply(*tenant("a", 4, "all", **BY_USAGE), *tenant("b", 3, "all"), *tenant("c", 21, "all"))
    has_used(sim, "heavy", 60)
    sim.apply(*several("other", 3, "c", cpu=7))
    sim.advance(1)
    urgent = by("other", "urgent", "b", cpu=6, priority=100)
    for waiter in (by("heavy", "heavy", cpu=4), by("light", "light", cpu=5), urgent):
        sim.apply(waiter)
        sim.advance(3)
    sim.advance(50)
    changes = []
    sim.core.plugins.observers[HoldChanged][changes.append] = "test"
    for second in range(20):
        # Each of these ends has the holders tried again.
        sim.apply(*(pod(f"{n}{second}", activeDeadlineSeconds=1, restartPolicy="Never") for n in "xyz"))
        sim.advance(1)
    lost = Counter(each.old.placements[0].pod.name for each in changes if each.new is None)
    assert max(lost.values()) == 1, lost
    sim.finish("other-0")
    sim.advance(5)
    assert running(sim).keys() & {"heavy", "light", "urgent"}


def test_a_waiter_is_woken_when_the_holder_has_become_the_heavier(start):
    sim = start(8)
    has_used(sim, "ann", 100, cpu=8)
    sim.apply(by("bob", "bob-runs", cpu=1), by("other", "other-0", cpu=5, activeDeadlineSeconds=2 * HOUR))
    sim.advance(1)
    sim.apply(by("bob", "bob-big", cpu=6))
    sim.advance(70)
    sim.apply(by("passer", "passer"))
    sim.advance(5)
    sim.apply(*several("ann", 1))
    sim.advance(60)
    assert "ann" not in running(sim)
    sim.advance(450)
    assert "ann" in running(sim)


@pytest.mark.parametrize(("scope", "expected"), [({}, {"heavy": 2, "light": 2}), (BY_USAGE, {"light": 4})])
def test_a_cohort_may_lend_first_to_who_has_borrowed_least(make_sim, scope, expected):
    sim = make_sim(check_when_settled=True)
    sim.apply(node("n1", 64), flavor(), cohort("c", **scope), *tenant("a", 4, "c"))
    sim.apply(*tenant("x", 0, "c", preemption=RECLAIM), *tenant("y", 0, "c", preemption=RECLAIM))
    has_used(sim, "heavy", HOUR, "x")
    sim.advance(30)
    sim.restart()
    wait_behind_a_blocker(sim, several("heavy", 4, "x"), several("light", 4, "y"))
    sim.advance(400)
    assert (running(sim), evictions(sim)) == (expected, [])


def test_using_a_guarantee_is_not_borrowing(make_sim):
    sim = make_sim()
    sim.apply(node("n1", 64), flavor(), cohort("c", **BY_USAGE), *tenant("a", 4, "c"), *tenant("y", 0, "c"))
    sim.apply(cluster_queue("x", 4, "c"), local_queue("x"), by("own", "own", "x", 4))
    sim.advance(HOUR)
    wait_behind_a_blocker(sim, several("xs", 4, "x"), several("ys", 4, "y"))
    assert running(sim) == {"own": 1, "xs": 2, "ys": 2}
