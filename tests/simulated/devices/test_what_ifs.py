"""Devices in gangs, preemption, moves, Jobs and quota."""

import pytest

from muster.offline import Fate
from tests.support.builders import deployment, job, node
from tests.support.devices import (
    allocated,
    claim,
    claimant,
    evicted,
    gang,
    in_gang,
    machine,
    reserved,
    resource_slice,
    run,
    template,
    user,
)
from tests.support.quotas import flavor, tenant

CHARGED = "gpu.deviceclass.resource.k8s.io/devices"


@pytest.fixture
def sim(sim):
    sim.apply(template("one"), template("two", 2))
    return sim


def test_a_gang_takes_all_of_its_devices_or_none(sim):
    machines = [each for i in range(9) for each in machine(f"n{i}", 3)]
    run(sim, *machines, *gang("g", 10, templates=["two"]))
    assert (sim.placed(), allocated(sim)) == ({}, [])
    (group,) = sim.list("PodGroup")
    assert "9 of 10 members fit" in group["status"]["message"]
    assert "cut short" not in group["status"]["message"]
    run(sim, resource_slice("n0", 4))
    assert (len(sim.placed()), len(allocated(sim))) == (10, 20)


def test_a_gang_shares_one_claim_on_a_node_that_takes_it_whole(sim):
    run(sim, *machine("small", 1, cpu=2), *machine("large", 1, cpu=8), claim("c"), *gang("g", 4, "c"))
    assert set(sim.placed().values()) == {"large"}
    assert (allocated(sim), len(reserved(sim.get("ResourceClaim/c")))) == (["large/d0"], 4)


def test_no_member_binds_before_all_have_devices_and_a_failed_commit_gives_them_back(sim):
    sim.fate = lambda call: Fate.refuse(403) if (call.name, call.subresource) == ("c2", "status") else None
    members = [each for i in range(3) for each in claimant(f"c{i}", **in_gang("g", 3))]
    sim.apply(*machine("n", 3), *members)
    sim.advance(100, until=lambda: sim.placed())
    assert (sim.placed(), allocated(sim)) == ({}, [])
    assert any(each.call.name == "c0" and each.call.subresource == "status" for each in sim.calls)
    sim.fate = None
    sim.advance(600)
    assert len(sim.placed()) == 3


def test_preemption_waits_for_the_release_and_evicts_nobody_else(sim):
    # The victims end at different times.
    victims = [claimant(f"v{i}", priority=1, terminationGracePeriodSeconds=5 + 2 * i) for i in range(4)]
    run(sim, *machine("n", 4), *(each for victim in victims for each in victim))
    sim.lag = lambda kind: 3 if kind.startswith("ResourceClaim") else 0
    sim.apply(*claimant("urgent", 2, priority=9))
    sim.advance(120)
    assert sim.node_of("urgent") == "n"
    assert len(evicted(sim)) == 2


def test_freed_devices_are_held_for_the_preemptor(sim):
    run(sim, *machine("n", 1), *claimant("victim", priority=1))
    run(sim, *claimant("humble", priority=1))
    sim.apply(*claimant("urgent", priority=9))
    sim.advance(120)
    assert (sim.placed(), evicted(sim)) == ({"urgent": "n"}, ["victim"])


def test_a_shared_device_is_freed_only_by_evicting_all_of_its_pods(sim):
    run(sim, *machine("n", 1), claim("c"), user("low", "c", priority=1), user("high", "c", priority=5))
    run(sim, *claimant("middle", priority=3))
    assert evicted(sim) == []
    sim.apply(*claimant("top", priority=9))
    sim.advance(120)
    assert (sim.placed(), evicted(sim)) == ({"top": "n"}, ["high", "low"])


def test_a_gang_preempts_for_devices_after_a_restart(sim):
    run(
        sim,
        *machine("a", 2),
        *machine("b", 2),
        *(user(f"v{i}", templates=["one"], priority=1) for i in range(4)),
    )
    sim.restart()
    sim.apply(*gang("g", 3, templates=["one"], priority=9))
    sim.advance(120)
    assert ({"g0", "g1", "g2"} <= set(sim.placed()), len(evicted(sim))) == (True, 3)


@pytest.mark.parametrize("named", [False, True])
def test_a_pod_is_moved_to_free_its_device_unless_a_named_claim_ties_it(sim, named):
    claims, templates = (["c"], []) if named else ([], ["one"])
    movable = user("x", *claims, templates=templates, annotations={"muster.dev/movable": "true"})
    run(sim, *machine("a", 2), node("bare"), claim("c"), deployment("web", 1, movable))
    run(sim, *machine("b", 1))
    sim.apply(*claimant("wide", 2))
    sim.advance(120)
    if named:
        assert (list(sim.pending()), evicted(sim)) == (["wide"], [])
    else:
        assert (sim.node_of("wide"), len(evicted(sim))) == ("a", 1)
        assert allocated(sim) == ["a/d0", "a/d1", "b/d0"]


def test_a_suspended_job_is_resumed_only_when_its_devices_exist(sim):
    queued = job("j", 3, user("x", templates=["one"]), suspend=True)
    queued["metadata"]["labels"] = {"muster.dev/queue": "team"}
    run(sim, flavor(), *tenant("team", {"cpu": 9, CHARGED: 9}), *machine("n", 2), queued)
    assert sim.get("Job/j")["spec"]["suspend"]
    run(sim, *machine("m", 1))
    assert sorted(sim.placed().values()) == ["m", "n", "n"]


def test_devices_count_against_quota_by_class(sim):
    queued = {"labels": {"muster.dev/queue": "team"}}
    run(sim, flavor(), *tenant("team", {"cpu": 9, CHARGED: 3}), *machine("n", 8))
    run(sim, user("a", templates=["two"], **queued))
    run(sim, *claimant("b", 2, **queued), *claimant("c", 1, **queued))
    sim.restart()
    sim.advance(15)
    assert sorted(sim.placed()) == ["a", "c"]
    assert CHARGED in sim.pending()["b"]
    sim.finish("a")
    sim.advance(15)
    assert sim.node_of("b") == "n"
