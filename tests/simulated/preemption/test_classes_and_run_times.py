"""Workload priorities and declared run times, as preemption and backfill read them."""

import pytest

from tests.support import condition
from tests.support.builders import RUN_SECONDS, manifest, node
from tests.support.groups import member, pod_group
from tests.support.quotas import API
from tests.support.scenarios import ever_bound, run, running, tenants, work

CLASS = "kueue.x-k8s.io/priority-class"
LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"
ENDS = {"restartPolicy": "Never"}


def classed(form, value, **options):
    """Work of two CPUs, of the WorkloadPriorityClass with this value."""
    name = f"class{value}"
    made = manifest(API, "WorkloadPriorityClass", name, value=value)
    if form == "PodGroup":
        return [
            made,
            pod_group("old", 2, priorityClassName=name),
            *(member("old", n, **options) for n in "01"),
        ]
    if form == "plain job":
        [job] = work(form, "old", 2, **options)
        job["metadata"]["labels"] = {CLASS: name}
        return [made, job]
    return [made, *work(form, "old", 2, labels={CLASS: name}, **options)]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("form", ["pods", "gang", "PodGroup", "plain job"])
@pytest.mark.parametrize(
    ("value", "own", "winner"), [(-10, None, "new"), (-10, 100, "new"), (10, -100, "old")], ids=str
)
def test_a_workload_class_replaces_the_victims_own_priority(sim, form, value, own, winner, restart):
    run(sim, node("n1", 2), *classed(form, value, priority=own))
    assert running(sim) == {"old": 2}
    if restart:
        sim.restart()
    run(sim, *work("pods", "new", 1, 2), seconds=15)
    assert list(running(sim)) == [winner]


@pytest.mark.parametrize("queue", [None, "a"])
@pytest.mark.parametrize("restart", [False, True])
def test_a_pod_that_is_out_of_time_is_not_marked_as_preempted(make_sim, queue, restart):
    sim = make_sim(termination="grace")
    run(sim, node("n1"), *tenants(a=1), *work("pods", "p", 1, 1, queue, labels={LIMIT: "10"}))
    if restart:
        sim.restart()
    sim.advance(10)
    assert condition(sim.get("p-0"), "DisruptionTarget")["reason"] == "MaximumExecutionTimeExceeded"


def test_a_gang_that_is_out_of_time_is_not_marked_as_preempted(make_sim):
    sim = make_sim(termination="grace")
    run(sim, node("n1"), pod_group("g", 1, maxRunSeconds=10), member("g", 0), seconds=12)
    assert running(sim) == {}
    assert condition(sim.get("g-0"), "DisruptionTarget").get("reason") != "PreemptionByScheduler"


def hold_room(sim, queue):
    """Three CPUs are free and held, for a pod that can start in 900 s."""
    run(
        sim,
        node("n1"),
        *tenants(a=99),
        *work("pods", "first", 1, 1, queue, activeDeadlineSeconds=1000, **ENDS),
    )
    run(sim, *work("pods", "large", 1, 4, queue, **ENDS), seconds=98)


def declaring(seconds):
    return {"activeDeadlineSeconds": seconds, **ENDS} if seconds else ENDS


@pytest.mark.parametrize("queue", [None, "a"])
@pytest.mark.parametrize(
    ("times", "backfills"),
    [
        ((10, None), False),
        ((10, 5000), False),
        ((None, 10), False),
        ((10, 10, 5000), False),
        ((10, 800), True),
    ],
    ids=str,
)
def test_a_gang_backfills_only_if_its_longest_member_ends_in_time(sim, times, backfills, queue):
    hold_room(sim, queue)
    sim.apply(pod_group("g", len(times), queueName=queue))
    run(sim, *(member("g", n, **declaring(seconds)) for n, seconds in enumerate(times)))
    assert running(sim).get("g", 0) == len(times) * backfills
    sim.advance(905)
    assert running(sim) == {"large": 1}


def test_a_member_above_the_minimum_does_not_backfill_on_a_siblings_run_time(sim):
    hold_room(sim, None)
    run(sim, pod_group("g", 1), member("g", "short", **declaring(100)))
    run(sim, member("g", "endless", **ENDS), seconds=905)
    assert (running(sim), "g-endless" in ever_bound(sim)) == ({"large": 1}, False)


def test_a_long_series_of_short_pods_does_not_delay_the_holder(sim):
    hold_room(sim, "a")
    short = {"annotations": {RUN_SECONDS: "70"}, "activeDeadlineSeconds": 80}
    run(sim, *work("job", "series", 1, 1, "a", spec={"completions": 99}, **short), seconds=905)
    assert running(sim) == {"large": 1}
