"""A suspended Job is admitted on the terms of its gang, and keeps the flavor and domain that it was given."""

import pytest

from muster.framework import HoldChanged
from tests.support.builders import GPU, ZONE, node
from tests.support.dialects import child, composite
from tests.support.groups import GROUP, pod_group
from tests.support.quotas import flavor, group, tenant
from tests.support.scenarios import (
    CRASHES,
    NO_REVEAL,
    ever_bound,
    finish_all,
    nodes_of,
    on,
    run,
    running,
    stopped,
    suspended,
    tenants,
    usage,
    victims,
    work,
)

MARKERS = pytest.mark.parametrize("marker", ["PodGroup", "annotation"])
MEMBER = {"labels": {GROUP: "g"}}
LAGS = pytest.mark.parametrize("late", [None, "Job.batch", "Pod"])


@pytest.fixture
def sim(make_sim):
    return make_sim(NO_REVEAL, check_when_settled=True)


def in_one(key, marker, count, cpu, queue="a", **options):
    if marker == "PodGroup":
        grouped = pod_group("g", count, topology={"required": key})
        return [grouped, *work("job", "j", count, cpu, queue, **MEMBER, **options)]
    required = {"kueue.x-k8s.io/podset-required-topology": key}
    return work("job", "j", count, cpu, queue, annotations=required, **options)


@MARKERS
def test_a_job_stays_suspended_until_one_zone_has_room(sim, marker):
    run(sim, node("a1", 2, zone="a"), node("b1", 2, zone="b"), *tenants(a=9))
    run(sim, *in_one(ZONE, marker, 2, 2), seconds=30)
    assert (suspended(sim), sim.list("Pod")) == (True, [])
    run(sim, node("b2", 2, zone="b"), seconds=15)
    assert nodes_of(sim, "j") == ["b1", "b2"]


def test_a_job_stays_suspended_until_the_queue_of_its_group_has_room(sim):
    run(sim, node("n1", 9), flavor(), *tenant("large", 9), *tenant("small", 1))
    run(sim, pod_group("g", 2, queueName="small"), *work("job", "j", 2, 1, "large", **MEMBER), seconds=30)
    assert (suspended(sim), sim.list("Pod")) == (True, [])
    run(sim, *tenant("small", 2), seconds=15)
    assert (running(sim), usage(sim, "small"), usage(sim, "large")) == ({"j": 2}, 2, 0)


def test_a_job_is_not_kept_back_by_a_queue_that_its_group_overrides(sim):
    run(sim, node("n1", 9), flavor(), *tenant("large", 9), *tenant("small", 1))
    run(sim, pod_group("g", 2, queueName="large"), *work("job", "j", 2, 1, "small", **MEMBER), seconds=15)
    assert (running(sim), usage(sim, "small"), usage(sim, "large")) == ({"j": 2}, 0, 2)


@pytest.mark.parametrize(
    "given",
    [
        pytest.param([], id="no group"),
        pytest.param([pod_group("g", 3)], id="too few pods"),
        pytest.param([pod_group("g", 2, queueName="absent")], id="no such queue"),
        pytest.param([pod_group("g", 2, priorityClassName="absent")], id="no such class"),
        pytest.param([pod_group("g", 2, topology={"required": "absent"})], id="no such label"),
    ],
)
def test_a_job_whose_gang_cannot_start_stays_suspended_and_evicts_nobody(sim, given):
    run(sim, node("n1", 2), *tenants(a=2, b=0), *work("pods", "b", 2, 1, "b"))
    run(sim, *given, *work("job", "j", 2, 1, "a", **MEMBER), seconds=90)
    assert (suspended(sim), stopped(sim)) == (True, {})
    run(sim, pod_group("g", 2), seconds=15)
    assert running(sim) == {"j": 2}


def test_a_job_whose_stated_minimum_is_above_its_parallelism_stays_suspended(sim):
    run(sim, node("n1", 2), *tenants(a=2, b=0), *work("pods", "b", 2, 1, "b"))
    run(sim, *work("job", "j", 2, 1, "a", annotations={"muster.dev/min-count": "3"}), seconds=90)
    assert (suspended(sim), stopped(sim)) == (True, {})


def test_jobs_that_make_up_one_gang_between_them_start(sim):
    run(sim, node("n1", 4), *tenants(a=4), pod_group("g", 4))
    run(sim, *work("job", "j", 1, 1, "a", **MEMBER), *work("job", "k", 3, 1, "a", **MEMBER), seconds=15)
    assert running(sim) == {"j": 1, "k": 3}


def jobs_of_one_gang(form, queue="a", **topology):
    """Three Jobs, of which the gang needs all four pods."""
    sizes = {"j": 1, "k": 2, "l": 1}
    if form == "PodGroup":
        made, marks = [pod_group("g", 4, **topology)], dict.fromkeys(sizes, MEMBER)
    else:
        made = [composite("g", 3), *(child(name, "g", size, 0)[0] for name, size in sizes.items())]
        marks = {name: {"schedulingGroup": {"podGroupName": name}} for name in sizes}
    return [*made, *(work("job", name, size, 1, queue, **marks[name])[0] for name, size in sizes.items())]


@pytest.mark.parametrize("form", ["PodGroup", "composite"])
def test_no_job_of_a_gang_evicts_or_is_resumed_until_all_can_be(sim, form):
    run(
        sim,
        node("n1", 4),
        *tenants(a=3, b=0, c=1),
        *work("pods", "b", 3, 1, "b"),
        *work("pods", "c", 1, 1, "c"),
    )
    run(sim, *jobs_of_one_gang(form), seconds=600)
    assert (stopped(sim), sim.events(reason="Admitted")) == ({}, [])
    finish_all(sim, "b")
    finish_all(sim, "c")
    assert running(sim) == {"j": 1, "k": 2, "l": 1}


@CRASHES
@pytest.mark.parametrize("form", ["PodGroup", "composite"])
def test_the_jobs_of_a_gang_make_room_together(sim, form, crash):
    run(sim, node("n1", 5), *tenants(a=5, b=0), *work("pods", "b", 5, 1, "b"))
    run(sim, *jobs_of_one_gang(form), seconds=30, crash=crash)
    assert (running(sim), stopped(sim)) == ({"b": 1, "j": 1, "k": 2, "l": 1}, {"b": 4})


def test_room_that_is_kept_for_the_next_job_of_a_gang_is_not_lent_to_work_with_no_queue(sim):
    run(sim, node("n1", 4), *tenants(a=4), *work("pods", "urgent", 1, 9, priority=9))
    changes, [urgent] = [], sim.cluster.waiting()
    sim.core.plugins.observers[HoldChanged][changes.append] = "test"
    run(sim, *jobs_of_one_gang("PodGroup"))
    holds = [each.new for each in changes if each.new]
    assert {len(hold.placements) for hold in holds} == {1, 2, 3}
    assert [hold.owner for hold in holds if hold.lends(urgent)] == []


@pytest.mark.parametrize("form", ["pods", "plain job"])
def test_a_job_waits_for_room_for_the_pods_that_its_gang_has_already(sim, form):
    run(
        sim,
        node("n1", 4),
        *tenants(a=2, b=0, c=2),
        *work("pods", "b", 2, 1, "b"),
        *work("pods", "c", 2, 1, "c"),
    )
    run(sim, pod_group("g", 3), *work(form, "p", 2, 1, "a", **MEMBER))
    run(sim, *work("job", "j", 1, 1, "a", **MEMBER), seconds=90)
    assert (stopped(sim), sim.events(reason="Admitted")) == ({}, [])
    finish_all(sim, "b")
    finish_all(sim, "c")
    assert (running(sim), sim.cluster.holds) == ({"j": 1, "p": 2}, {})


def test_once_one_job_of_a_gang_is_resumed_the_others_pass_the_head_of_a_strict_queue(sim):
    run(sim, node("n1", 4), flavor(), *tenant("a", 9, queueingStrategy="StrictFIFO"))
    made, first, *others = jobs_of_one_gang("PodGroup")
    run(sim, *work("pods", "old", 1, 4, "a"))
    # All are of one age, so they are in line as they came.
    for batch in ([made, first], work("pods", "next", 1, 4, "a"), others):
        run(sim, *batch, seconds=0)
    finish_all(sim, "old")
    assert running(sim) == {"j": 1, "k": 2, "l": 1}


def test_the_jobs_of_a_gang_are_admitted_to_a_zone_that_has_room_for_all(sim):
    run(sim, node("small", 2, zone="x"), node("large", 8, zone="y"), *tenants(a=4))
    run(sim, *jobs_of_one_gang("PodGroup", topology={"required": ZONE}), seconds=15)
    assert list(sim.placed().values()) == ["large"] * 4


def test_autoscalers_are_shown_the_pods_of_every_job_of_a_gang(make_sim):
    sim = make_sim()
    run(sim, node("n1", 1), *tenants(a=4), *jobs_of_one_gang("PodGroup"), seconds=130)
    assert len(sim.pending()) == 4
    run(sim, node("n2", 3), seconds=15)
    assert running(sim) == {"j": 1, "k": 2, "l": 1}


@CRASHES
@MARKERS
@pytest.mark.parametrize("victims_queue", ["b", "a"], ids=["reclaim", "priority"])
def test_one_zone_is_cleared_once(sim, marker, victims_queue, crash):
    """The youngest four are two in each zone."""
    names = [f"{zone}{n}" for n in range(4) for zone in "xy"]
    run(sim, *(node(name, 8, gpu=8, zone=name[0]) for name in names))
    run(sim, *tenants(a={"cpu": 99, GPU: 64}, b={"cpu": 99, GPU: 0}))
    for name in names:
        run(sim, *work("pods", f"old-{name}", 1, 1, victims_queue, gpu=8, **on(name)))
    run(sim, *in_one(ZONE, marker, 4, 1, gpu=8, priority=5), seconds=90, crash=crash)
    assert (running(sim), stopped(sim)) == ({"j": 4, "old": 4}, {"old": 4})
    assert len({name[0] for name in nodes_of(sim, "j")}) == 1


@MARKERS
def test_nobody_is_evicted_until_one_rack_would_do(sim, marker):
    run(sim, node("n1", 2, labels={"rack": "1"}), node("n2", 2, labels={"rack": "2"}), *tenants(a=8, b=0))
    run(sim, *work("pods", "one", 1, 2, "b", **on("n1")), *work("pods", "two", 1, 2, "b", **on("n2")))
    run(sim, *in_one("rack", marker, 2, 2), seconds=90)
    assert victims(sim) == []
    run(sim, node("n3", 2, labels={"rack": "1"}), seconds=15)
    assert (victims(sim), nodes_of(sim, "j")) == (["one-0"], ["n1", "n3"])


def two_flavors(sim, old=1):
    for name in ("old", "new"):
        sim.apply(node(name, labels={"model": name}), flavor(name, nodeLabels={"model": name}))
    run(sim, *tenant("a", [group(old={"cpu": old}, new={"cpu": 2})]))


@CRASHES
@LAGS
def test_a_jobs_pods_run_in_the_flavor_that_it_was_admitted_in(sim, late, crash):
    two_flavors(sim)
    sim.lag = lambda kind: 1 * (kind == late)
    run(sim, *work("job", "j", 2, 1, "a"), seconds=15, crash=crash)
    assert nodes_of(sim, "j") == ["new", "new"]


@pytest.mark.parametrize("restart", [False, True])
def test_later_pods_keep_the_flavor_though_an_earlier_one_has_come_free(sim, restart):
    two_flavors(sim, old=2)
    run(sim, *work("pods", "p", 1, 2, "a"))
    run(sim, *work("job", "j", 2, 1, "a", spec={"completions": 4}))
    finish_all(sim, "p")
    if restart:
        sim.restart()
    finish_all(sim, "j")
    assert (nodes_of(sim, "j"), len(ever_bound(sim))) == (["new", "new"], 5)
