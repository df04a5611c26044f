"""A ClusterQueue's `limits.minRunSeconds` holds off every way of stopping a pod."""

import pytest

from tests.support.builders import deployment, node, pod
from tests.support.preemption import start
from tests.support.quotas import RECLAIM, evictions, flavor, queued, tenant

LIMITS = {"limits": {"minRunSeconds": 600}}


@pytest.fixture
def sim(make_sim):
    return make_sim({"queue": {"flushSeconds": 10_000}}, check_when_settled=True)


@pytest.mark.parametrize(("queue", "priority"), [("a", 10), ("b", 0)])
def test_preemption_and_reclaim_wait_for_it_across_a_restart(sim, queue, priority):
    began, own = sim.now, queue == "a"
    start(sim, node("n1", 2), flavor(), *tenant("a", 2 * own, "all", preemption=RECLAIM, **LIMITS))
    start(sim, *tenant("b", 2 * (not own), "all", preemption=RECLAIM), queued("old", "a", 2))
    start(sim, queued("new", queue, 2, priority=priority))
    assert "minRunSeconds until" in sim.pending()["new"]
    sim.advance(100)
    sim.restart()
    assert sim.advance(600, until=lambda: sim.node_of("new"))
    assert sim.now == began + 600


def test_a_pod_that_has_had_its_time_goes_in_place_of_one_that_has_not(sim):
    start(sim, node("n1", 2), flavor(), *tenant("a", 2, preemption=RECLAIM, **LIMITS), queued("old", "a"))
    sim.advance(600)
    start(sim, queued("young", "a"))
    start(sim, queued("new", "a", priority=10))
    assert [name for name, _ in evictions(sim)] == ["old"]


def test_a_move_waits_for_it(sim):
    began, movable = sim.now, pod("web", 2, annotations={"muster.dev/movable": "true"})
    start(sim, node("n1", 4), flavor(), *tenant("a", 4, **LIMITS))
    start(sim, deployment("web", 1, movable, labels={"muster.dev/queue": "a"}))
    start(sim, node("n2", 2), pod("large", 4))
    assert sim.advance(700, until=lambda: sim.node_of("large"))
    assert (sim.now - began >= 600, [reason for _, reason in evictions(sim)]) == (True, ["Move"])
