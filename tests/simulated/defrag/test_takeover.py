"""A move outlives the leader that began it."""

import pytest

from tests.support.builders import node
from tests.support.defrag import evicted
from tests.support.defrag import running as movable
from tests.support.scenarios import nodes_of, on, run, running, work

IGNORE = {
    "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}
}
OWNERS = pytest.mark.parametrize(
    "owner",
    [{"kind": "ReplicaSet"}, {"kind": "StatefulSet"}, {"kind": "Job", "owner_spec": IGNORE}],
    ids=lambda owner: owner["kind"],
)


def dies_after_the_eviction(make_sim, owner, defrag=None, **options):
    """a is leaving n1 for n2, so that p can have n1."""
    sim = make_sim({"defrag": {"intervalSeconds": 10**6, **(defrag or {})}}, termination="grace", **options)
    run(
        sim,
        node("n1"),
        node("n2"),
        *work("pods", "fixed", 1, 2, node="n2"),
        *movable("a", "n1", cpu=2, **owner),
    )
    sim.apply(*work("pods", "p", 1, 4))
    assert sim.advance(15, until=lambda: evicted(sim))
    sim.restart()
    return sim


def thief():
    return work("pods", "thief", 1, 2, priority=5, preemptionPolicy="Never", **on("n2"))


@OWNERS
def test_a_move_is_on_record_before_its_eviction(make_sim, owner):
    sim = dies_after_the_eviction(make_sim, owner)
    assert sim.list("Lease", "muster-system")


@OWNERS
@pytest.mark.parametrize("restarts", [1, 2])
def test_the_destination_stays_held(make_sim, owner, restarts):
    sim = dies_after_the_eviction(make_sim, owner)
    run(sim, *thief(), seconds=5)
    if restarts == 2:
        sim.restart()
    sim.advance(60)
    assert (nodes_of(sim, "a"), nodes_of(sim, "p"), nodes_of(sim, "thief")) == (["n2"], ["n1"], [])


def test_a_restored_hold_that_nobody_claims_still_ends_on_time(make_sim):
    sim = dies_after_the_eviction(make_sim, {}, controllers=False)
    run(sim, *thief(), seconds=60)
    sim.restart()
    sim.advance(20)
    assert nodes_of(sim, "thief") == []
    sim.advance(25)
    assert nodes_of(sim, "thief") == ["n2"]


@OWNERS
def test_the_moved_workload_still_cools_down(make_sim, owner):
    sim = dies_after_the_eviction(make_sim, owner)
    sim.advance(60)
    assert nodes_of(sim, "a") == ["n2"]
    run(sim, node("n3", 2), *work("pods", "next", 1, 2, **on("n2")), seconds=500)
    assert len(evicted(sim)) == 1
    sim.advance(150)
    assert (nodes_of(sim, "a"), nodes_of(sim, "next")) == (["n3"], ["n2"])


def test_the_move_still_counts_against_the_budget(make_sim):
    sim = dies_after_the_eviction(make_sim, {"kind": "StatefulSet"}, {"maxMovesPerMinute": 1})
    sim.apply(node("n3", 3), node("n4", 1), *movable("b", "n3", cpu=1))
    run(sim, *work("pods", "next", 1, 3, **on("n3")), seconds=50)
    assert evicted(sim) == ["a-0"]
    sim.advance(60)
    assert running(sim)["next"] == 1
