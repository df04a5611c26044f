"""Transactions, holds, and the kept answers."""

import random

import numpy as np
import pytest

from muster.framework import Failure, Hold, Lending, Placement, PlacementChanged, Plan, Plugin, Unit
from tests.support.builders import GPU, deployment, node, pod
from tests.support.preemption import gang

NO_REMEDIES = {"plugins": {"disabled": ["preemption", "reservation"]}}


def imagined(sim, name, *arguments, **fields):
    manifest = pod(name, *arguments, **fields)
    manifest["metadata"]["uid"] = f"imagined-{name}"
    return sim.cluster.imagine(manifest)


def totals(sim):
    return [slot.plugin.ledger.totals() for slot in sim.core.plugins.slots if slot.plugin.ledger]


def hold_on(sim, node_name, cpu, **fields):
    placement = Placement(imagined(sim, "seat", cpu), node_name, -1, {})
    fields = {"owner": "test", "rank": 10, "expires": sim.now + 100, "purpose": "test", **fields}
    sim.cluster.hold(Hold(placements=(placement,), **fields))


def test_a_two_pod_unit_is_placed_and_undone_with_every_ledger_restored(sim):
    sim.apply(node("n1", 4), node("n2", 4), pod("a", 3, node="n1"))
    sim.settle()
    ports = {
        "containers": [{"name": "c", "resources": {"requests": {"cpu": 1}}, "ports": [{"hostPort": 80}]}]
    }
    pods = tuple(imagined(sim, name, labels={"app": "x"}, **ports) for name in "pq")
    unit = Unit("pair", pods, 2, sim.cluster.standing(pods[0]))
    before = totals(sim)
    plan = sim.cluster.place(unit)
    assert sorted(placement.node for placement in plan.placements) == ["n1", "n2"]
    assert totals(sim) == before

    with sim.cluster.what_if() as outer:
        for placement in plan.placements:
            outer.add(placement)
        during = totals(sim)
        assert during != before
        assert isinstance(sim.cluster.place(unit), Failure)
        with pytest.raises(ZeroDivisionError), sim.cluster.what_if() as inner:  # noqa: PT012
            for placement in plan.placements:
                inner.remove(placement)
            assert isinstance(sim.cluster.place(unit), Plan)
            raise ZeroDivisionError
        assert totals(sim) == during
    assert totals(sim) == before
    assert sim.attempts == 0


def test_a_transaction_cannot_span_an_await(make_sim):
    class Careless(Plugin):
        async def remedy(self, attempt):
            with attempt.what_if() as what_if:
                what_if.remove(self.cluster.placements("n1")[0])
                await self.cluster.sleep(1)

    sim = make_sim(plugins={"careless": Careless}, strict=False)
    sim.apply(node("n1", 1), pod("a", node="n1"), pod("p"))
    sim.settle()
    assert "await inside a transaction" in sim.pending()["p"]
    assert len(sim.cluster.placements("n1")) == 1


def test_held_room_is_refused_to_equals_until_the_hold_expires(make_sim):
    sim = make_sim(NO_REMEDIES)
    sim.apply(node("n1", 2))
    sim.settle()
    hold_on(sim, "n1", 2)
    sim.apply(pod("p", priority=10))
    sim.advance(99)
    assert sim.placed() == {}
    sim.advance(1)
    assert sim.placed() == {"p": "n1"}


def test_a_higher_priority_borrows_held_room_only_when_there_is_no_other(make_sim):
    sim = make_sim(NO_REMEDIES)
    sim.apply(node("n1", 2), node("n2", 3))
    sim.settle()
    hold_on(sim, "n1", 2)
    sim.apply(pod("p", 2, priority=11), pod("q", 2, priority=11))
    sim.settle()
    assert sim.placed() == {"p": "n2", "q": "n1"}


def test_a_borrower_wakes_when_a_pod_leaves_a_held_node(make_sim):
    sim = make_sim(NO_REMEDIES)
    sim.apply(node("n1", 2), pod("a", 2, node="n1"))
    sim.settle()
    hold_on(sim, "n1", 2)
    sim.apply(pod("p", 2, priority=11))
    sim.settle()
    sim.remove("a")
    sim.settle()
    assert sim.placed() == {"p": "n1"}


def test_a_controllers_next_pod_is_steered_into_the_room_held_for_it(sim):
    sim.apply(node("tight", 2), node("roomy", 8), deployment("web", 0, pod("web", 2)))
    sim.settle()
    hold_on(sim, "roomy", 2, claim_key=sim.list("ReplicaSet")[0]["metadata"]["uid"])
    sim.patch("Deployment/web", {"spec": {"replicas": 1}})
    sim.settle()
    assert list(sim.placed().values()) == ["roomy"]
    assert not sim.cluster.holds


def test_a_pod_bound_to_a_node_not_yet_seen_counts_once_the_node_is(sim):
    sim.apply(pod("a", 2, node="n1"), pod("p"))
    sim.settle()
    sim.apply(node("n1", 2))
    sim.settle()
    assert sim.pending() == {"p": "0/1 nodes are available: 1 Insufficient cpu."}


@pytest.mark.parametrize("strategy", ["Pack", "Spread"])
@pytest.mark.parametrize("seed", range(5))
def test_kept_answers_equal_fresh_ones(make_sim, seed, strategy):
    """Rows redone one by one must agree with the vector forms, as the table grows and rows are reused."""
    rng = random.Random(seed)
    sim = make_sim({"plugins": {"args": {"resources": {"strategy": strategy}}}})
    probes = [imagined(sim, "x", cpu, "1Gi", gpu) for cpu, gpu in ((1, 0), (3, 1), (1, 4))]
    engine = sim.core

    def answers():
        masks = [sim.cluster.feasible(probe) for probe in probes]
        profiles = [engine.plugins.profile(probe.shape) for probe in probes]
        scores = [
            engine.verdicts.totals(*pair)[pair[1]]
            for pair in zip(profiles, masks, strict=True)
            if pair[1].any()
        ]
        return np.concatenate([*masks, *scores])

    for step in range(120):
        name = f"n{rng.randrange(40)}"
        if sim.find(f"Node/{name}") and rng.random() < 0.3:
            sim.remove(f"Node/{name}")
        else:
            sim.apply(node(name, rng.choice([2, 4, 8]), "16Gi", rng.choice([0, 1, 8])))
        sim.apply(pod(f"p{step}", rng.choice([1, 2]), "3Gi", requests={GPU: rng.choice([0, 1])}))
        sim.settle()
        kept = answers()
        if step % 5 == 0:
            for slot in engine.plugins.slots:
                slot.epoch += 1
            np.testing.assert_allclose(kept, answers())


def test_a_pod_with_a_hold_of_its_own_may_still_claim_a_seat_that_is_kept_for_its_controller(sim):
    sim.apply(node("n1", cpu=1), pod("runner", node="n1"), deployment("web", 1, pod("web")))
    sim.settle()
    cluster = sim.cluster
    (waiter,) = (each for each in cluster.pods.values() if not each.node)
    seats, expires = (Placement(waiter, "n1", -1, {}),), sim.now + 600
    cluster.hold(Hold(waiter.uid, seats, 0, expires, "own"))
    cluster.hold(Hold("kept", seats, 0, expires, "replacement", claim_key=waiter.shape.owner.uid))
    sim.remove("runner")
    sim.advance(5)
    assert (sim.placed(), cluster.holds) == ({waiter.name: "n1"}, {})


@pytest.mark.parametrize(("rank", "tries"), [(1, 0), (10, 1)])
def test_the_end_of_a_hold_wakes_only_those_that_it_kept_out(make_sim, rank, tries):
    sim = make_sim(NO_REMEDIES)
    sim.apply(node("n1", 4), pod("runner", 3, node="n1"))
    sim.settle()
    hold_on(sim, "n1", 2, owner="stays", rank=1)
    hold_on(sim, "n1", 2, owner="ends", rank=rank)
    sim.apply(pod("p", 2, priority=5))
    sim.settle()
    before = sim.attempts
    sim.cluster.release("ends")
    sim.settle()
    assert sim.attempts - before == tries


def test_a_member_that_is_refreshed_as_its_sibling_is_placed_takes_its_room_once(make_sim):
    class Refresher(Plugin):
        observes = (PlacementChanged,)

        def observe(self, event):
            if event.old is None and event.new.pod.name == "g0":
                self.cluster.refresh(self.cluster.pods.values())

    sim = make_sim(plugins={"refresher": Refresher})
    sim.apply(node("n1", 4), *gang("g", 2))
    # What is placed is counted only once somebody asks, as a remedy may before the binds have landed.
    sim.settle(until=lambda: sim.core.cache.assumed)
    assert sim.cluster.running.rooms((("cpu", 1000),))[0]["cpu"].sum() == 2000


@pytest.mark.parametrize("freed_by", ["pod", "hold"])
def test_a_holder_behind_a_like_waiter_is_woken_for_the_room_of_a_later_hold(sim, freed_by):
    sim.apply(node("n1", 4), node("n2", 4), pod("on-n1", 4, node="n1"), pod("on-n2", 4, node="n2"))
    for name in ("first", "second"):
        sim.apply(pod(name, 4))
        sim.advance(1)
    in_turn = {"rank": 0, "lending": Lending.ADMITTED}
    hold_on(sim, "n1", 4, owner=sim.get("second")["metadata"]["uid"], turn=1, **in_turn)
    hold_on(sim, "n2", 4, owner="later", turn=2, **in_turn)
    if freed_by == "hold":
        hold_on(sim, "n2", 4, owner="earlier", turn=0, **in_turn)
    sim.remove("on-n2")
    sim.advance(1)
    if freed_by == "hold":
        assert sim.node_of("second") is None
        sim.cluster.release("earlier")
        sim.advance(1)
    assert (sim.node_of("first"), sim.node_of("second")) == (None, "n2")
