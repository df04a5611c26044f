"""Preemption, reclaim and held room aim at domains."""

import pytest

from tests.support.builders import pod
from tests.support.groups import status
from tests.support.racks import (
    BLOCK,
    RACK,
    by_rank,
    kueue,
    rack_of,
    racks,
    ranked_gang,
    runs,
    slices,
    topology,
)
from tests.support.scenarios import CRASHES, QUEUE, nodes_of, on, run, tenants, victims, work


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


def fill(sim, *order, **options):
    """One pod on each node of these racks, which start a minute apart."""
    for name in order:
        nodes = [each.name for each in sim.cluster.nodes if rack_of(each.name) == name]
        run(sim, *(pod(f"low-{each}", **on(each), **options) for each in nodes), seconds=60)


def hit(sim):
    return sorted(rack_of(name.removeprefix("low-")) for name in victims(sim))


@CRASHES
def test_the_rack_that_loses_least_is_cleared_once(sim, crash):
    run(sim, topology(), *racks(a=[3, 3], b=[3, 2]))
    fill(sim, "a-r1", "a-r2", "b-r1", "b-r2")
    run(sim, *ranked_gang("g", 3, {"required": RACK}, priority=9), seconds=60, crash=crash)
    assert (runs(sim, "g"), hit(sim)) == ("b-r1:3", ["b-r1"] * 3)


def test_free_nodes_of_a_rack_count(sim):
    run(sim, topology(), *racks(a=[3], b=[3]), pod("low-a-r1-00", **on("a-r1-00")), seconds=30)
    fill(sim, "b-r1")
    run(sim, *ranked_gang("g", 3, {"required": RACK}, priority=9), seconds=60)
    assert hit(sim) == ["a-r1"]


def test_victims_make_whole_slices(sim):
    run(sim, topology(), *racks(a=[3, 3, 3, 1]))
    fill(sim, "a-r1", "a-r2", "a-r3", "a-r4")
    run(sim, *ranked_gang("g", 4, slices(2), priority=9), seconds=60)
    assert (runs(sim, "g"), hit(sim)) == ("a-r2:2 a-r3:2", ["a-r2"] * 2 + ["a-r3"] * 2)


def test_slices_in_a_required_block(sim):
    run(sim, topology(), *racks(a=[2, 2], b=[3, 1]))
    fill(sim, "a-r1", "a-r2", "b-r1", "b-r2")
    run(sim, *ranked_gang("g", 4, {"required": BLOCK, **slices(2)}, priority=9), seconds=60)
    assert (runs(sim, "g"), len(hit(sim))) == ("a-r1:2 a-r2:2", 4)


def test_nobody_goes_if_no_rack_could_be_cleared(sim):
    run(sim, topology(), *racks(a=[2, 2], b=[2]))
    fill(sim, "a-r1", "a-r2", "b-r1")
    run(sim, *ranked_gang("g", 3, {"required": RACK}, priority=9), seconds=60)
    assert hit(sim) == []


def test_a_preferred_rack_is_cleared_if_that_takes_no_more_victims(sim):
    run(sim, topology(), *racks(a=[3, 1, 1]))
    fill(sim, "a-r1", "a-r2", "a-r3")
    run(sim, *ranked_gang("g", 3, {"preferred": RACK}, priority=9), seconds=60)
    assert (runs(sim, "g"), hit(sim)) == ("a-r1:3", ["a-r1"] * 3)


def test_a_preferred_rack_is_not_worth_further_victims(sim):
    run(sim, topology(), *racks(a=[3, 1, 1]))
    fill(sim, "a-r1")
    run(sim, *ranked_gang("g", 3, {"preferred": RACK}, priority=9), seconds=60)
    assert (len(by_rank(sim, "g")), hit(sim)) == (3, ["a-r1"])


@pytest.mark.parametrize("form", ["gang", "job"])
def test_reclaim_clears_one_rack(sim, form):
    run(sim, topology(), *racks(a=[3, 3], b=[3]), *tenants(x=3, y=6))
    fill(sim, "a-r1", "b-r1", "a-r2", labels={QUEUE: "x"})
    run(sim, *work(form, "g", 3, 1, "y", annotations=kueue(required_topology=RACK)), seconds=60)
    assert ({rack_of(each) for each in nodes_of(sim, "g")}, hit(sim)) == ({"a-r2"}, ["a-r2"] * 3)


def test_room_is_held_in_the_rack_that_comes_free_first(sim):
    run(sim, topology(), *racks(a=[3, 3], b=[3]))
    ends = {"a-r1": (100, 100, 3000), "a-r2": (600, 500, 400), "b-r1": (200, 2000, 200)}
    limits = {f"{name}-{n:02}": each for name, own in ends.items() for n, each in enumerate(own)}
    run(sim, *(pod(f"low-{name}", activeDeadlineSeconds=end, **on(name)) for name, end in limits.items()))
    run(sim, *ranked_gang("g", 3, {"required": RACK}), seconds=70)
    [hold] = sim.cluster.holds.values()
    assert {rack_of(each.node) for each in hold.placements} == {"a-r2"}
    assert "projectedStart" in status(sim, "g")
    run(sim, *(pod(f"later-{n}") for n in range(9)), seconds=600)
    assert runs(sim, "g") == "a-r2:3"
