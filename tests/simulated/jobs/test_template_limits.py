"""What a Job's own spec and progress say about the pods that are still to come."""

import pytest

from tests.support.builders import node, pod
from tests.support.quotas import flavor, tenant
from tests.support.scenarios import (
    BOTH_MODES,
    NO_REVEAL,
    finish_all,
    nodes_of,
    on,
    run,
    running,
    stopped,
    suspended,
    tenants,
    usage,
    work,
)

GATES = [{"name": "example.com/approval"}]
INDEXED = {"completionMode": "Indexed", "backoffLimitPerIndex": 0}


@pytest.fixture
def sim(make_sim):
    return make_sim(NO_REVEAL, check_when_settled=True)


@pytest.mark.parametrize("named", ["n1", "absent"])
def test_a_job_that_names_a_node_is_judged_on_that_node_alone(sim, named):
    run(sim, node("n1", 2), node("n2", 2), *tenants(a=4, b=0), pod("fixed", 2, node="n1", scheduler="other"))
    run(sim, *work("pods", "b", 1, 2, "b"))
    run(sim, *work("job", "j", 1, 2, "a", node=named), seconds=90)
    assert (suspended(sim), stopped(sim)) == (True, {})
    run(sim, node(named, 4), seconds=15)
    assert (nodes_of(sim, "j"), stopped(sim), usage(sim, "a")) == ([named], {}, 2)


def test_a_job_that_names_a_node_is_not_resumed_until_its_victim_has_left(make_sim):
    """Its pod is never scheduled, so the kubelet would fail it."""
    sim = make_sim(NO_REVEAL, termination="grace")
    run(sim, node("n1", 2), node("n2", 2), *tenants(a=4, b=0), *work("pods", "b", 1, 2, "b", **on("n1")))
    sim.apply(*work("job", "j", 1, 2, "a", node="n1"))
    assert not sim.advance(90, until=lambda: len(sim.placed()) > 1)
    assert running(sim) == {"j": 1}


def test_a_pod_that_comes_with_its_node_takes_the_place_that_was_held_for_it(sim):
    run(sim, node("n1", 4), *tenants(a=4), *work("job", "j", 2, 1, "a", node="n1"))
    run(sim, *work("job", "next", 1, 2, "a"), seconds=5)
    assert (running(sim), usage(sim, "a")) == ({"j": 2, "next": 1}, 4)


@BOTH_MODES
@pytest.mark.parametrize("form", ["job", "gang job", "plain job", "gang"])
def test_nobody_is_evicted_for_gated_pods(make_sim, config, form):
    sim = make_sim(config | NO_REVEAL)
    run(sim, node("n1", 2), *tenants(a=2, b=0), *work("pods", "b", 2, 1, "b"))
    run(sim, *work(form, "j", 2, 1, "a", schedulingGates=GATES), seconds=600)
    assert (running(sim), stopped(sim)) == ({"b": 2}, {})


def test_a_gated_job_that_fits_gets_pods_for_the_gates_owner_to_open(sim):
    run(sim, node("n1", 2), *tenants(a=2), *work("job", "j", 2, 1, "a", schedulingGates=GATES))
    for each in sim.list("Pod"):
        sim.patch(each, {"spec": {"schedulingGates": None}})
    sim.advance(2)
    assert running(sim) == {"j": 2}


def test_a_gate_that_never_opens_keeps_no_room_for_good(sim):
    run(sim, node("n1", 2), *tenants(a=2), *work("job", "j", 2, 1, "a", schedulingGates=GATES))
    sim.apply(*work("job", "next", 2, 1, "a"))
    assert sim.advance(600, until=lambda: running(sim) == {"next": 2})


def test_a_job_of_no_pods_evicts_nobody_and_is_judged_when_it_gets_some(sim):
    run(sim, node("n1", 9), *tenants(a=2, b=0), *work("pods", "b", 2, 1, "b"))
    run(sim, *work("job", "j", 0, 1, "a", spec={"completions": 2}), seconds=90)
    assert (running(sim), usage(sim, "a")) == ({"b": 2}, 0)
    sim.patch("Job/j", {"spec": {"parallelism": 2}})
    sim.advance(15)
    assert running(sim) == {"j": 2}


def test_a_job_of_no_pods_does_not_block_a_strict_queue(sim):
    run(sim, node("n1"), flavor(), *tenant("a", 1, queueingStrategy="StrictFIFO"))
    run(sim, *work("job", "j", 0, 8, "a", spec={"completions": 2}))
    run(sim, *work("job", "next", 1, 1, "a"))
    assert running(sim) == {"next": 1}


def test_a_job_reclaims_for_no_more_pods_than_it_has_completions(sim):
    run(sim, node("n1", 4), *tenants(a=4, b=0), *work("pods", "b", 4, 1, "b"))
    run(sim, *work("job", "j", 4, 1, "a", spec={"completions": 1}))
    assert running(sim) == {"j": 1, "b": 3}


def with_one_pod_left(sim, spec, failed):
    run(sim, node("n1", 4), *tenants(a=4, b=0), *work("job", "j", 4, 1, "a", spec=spec))
    for name in list(sim.placed())[:3]:
        sim.finish(name, failed=failed)
    sim.advance(2)
    assert running(sim) == {"j": 1}


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    ("spec", "failed"),
    [({}, False), (INDEXED, False), (INDEXED, True), ({"completions": None}, False)],
    ids=["completions", "completed indexes", "failed indexes", "work queue"],
)
def test_no_room_is_held_for_pods_that_will_not_come(sim, spec, failed, restart):
    with_one_pod_left(sim, spec, failed)
    if restart:
        sim.restart()
    run(sim, *work("pods", "p", 1, 3, "a"), seconds=5)
    assert running(sim) == {"j": 1, "p": 1}


@pytest.mark.parametrize(
    ("spec", "failed"), [({"backoffLimit": 0}, False), (INDEXED, True)], ids=["completions", "failed indexes"]
)
def test_a_preempted_job_comes_back_with_the_pods_that_it_has_left(sim, spec, failed):
    with_one_pod_left(sim, spec, failed)
    run(sim, *work("pods", "urgent", 1, 4, "a", priority=9), seconds=15)
    assert running(sim) == {"urgent": 1}
    run(sim, *work("pods", "p", 1, 3, "a", priority=5))
    finish_all(sim, "urgent")
    assert running(sim) == {"j": 1, "p": 1}
