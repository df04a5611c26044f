"""The provisional hooks and the planning half of `Cluster` have the effects that they had in 33c8d3f."""

import pytest

from muster.framework import Plugin
from muster.testing import Harness, node, pod
from tests.simulated.promises.lab import PREFIX, Lab
from tests.support import condition
from tests.support.builders import manifest, pdb
from tests.support.quotas import evictions

EXPRESS = {PREFIX + "express": "true"}


def lab(*manifests, disabled=(), **options):
    config = {"plugins": {"disabled": list(disabled), "args": {"lab": {"teams": ["red", "blue"]}}}}
    sim = Harness(config, plugins={"lab": Lab}, **options)
    play(sim, *manifests)
    return sim


def play(sim, *manifests):
    sim.apply(*manifests)
    sim.advance(11)


def work(name, cpu=4, *, node=None, labels=None, priority=None, **says):
    annotations = {PREFIX + key: str(value) for key, value in says.items()}
    return pod(name, cpu, node=node, labels=labels, priority=priority, annotations=annotations)


def crew(name, size, cpu=2, **says):
    return [work(f"{name}-{index}", cpu, crew=name, size=size, **says) for index in range(size)]


def booking(**spec):
    return manifest("example.com/v1", "Booking", "b", namespace="default", spec={"cpu": 4, **spec})


def drain(name):
    return manifest("example.com/v1", "Drain", name, namespace="default")


def reason(sim, name):
    return condition(sim.get(name), "PodScheduled")["reason"]


def annotation(sim, name, key):
    return sim.get(name)["metadata"].get("annotations", {}).get(PREFIX + key)


def one_by_one(sim):
    """The order in which the waiting pods start, as each makes way for the next."""
    started = []
    while sim.pending():
        sim.remove(*sim.placed())
        sim.advance(11)
        started += sim.placed()
    return started


def test_it_overrides_every_provisional_hook():
    hooks = "group", "compose", "standing", "order", "admit", "remedy", "falls_with", "stop"
    assert all(getattr(Lab, name) is not getattr(Plugin, name) for name in hooks)


# group, compose and Unit.commit.


def test_a_composed_unit_waits_for_its_members_and_starts_whole():
    first, *others = crew("c", 3)
    sim = lab(node("n1"), first)
    assert (sim.placed(), reason(sim, "c-0")) == ({}, "WaitingForCrew")
    play(sim, *others)
    assert (sim.placed(), reason(sim, "c-0")) == ({}, "Unschedulable")
    assert sim.cluster.failure("crew/c").fitted == 2
    play(sim, node("n2"))
    assert set(sim.placed()) == {"c-0", "c-1", "c-2"}


def test_a_commit_is_journalled_before_its_binds():
    sim = lab(node("n1"), *crew("c", 2))
    calls = [sent.call for sent in sim.calls if not sent.call.dry_run and sent.call.kind.name != "Event"]
    assert [call.subresource or call.method for call in calls] == ["POST", "binding", "binding", "PATCH"]
    diary = sim.get("ConfigMap/c")["data"]
    assert diary["state"] == "whole"
    assert set(diary["pods"].split()) == {sim.get(name)["metadata"]["uid"] for name in ("c-0", "c-1")}


def test_a_commit_that_cannot_be_whole_is_rolled_back():
    sim = lab(node("n1"))
    sim.apply(*crew("c", 2))
    sim.settle(until=lambda: sim.find("ConfigMap/c"))
    sim.patch("c-1", {"spec": {"schedulingGates": [{"name": "example.com/no"}]}})
    sim.advance(11)
    diary = sim.get("ConfigMap/c")["data"]
    assert (diary["state"], diary["undone"], sim.find("c-0"), sim.placed()) == ("failed", "c-0", None, {})


# standing and order.


def test_standing_changes_the_rank():
    sim = lab(node("n1"), work("running", priority=100))
    play(sim, work("older"))
    play(sim, work("boosted", boost=5))
    assert one_by_one(sim) == ["boosted", "older"]


def test_a_priority_from_standing_preempts():
    sim = lab(node("n1"), work("running"))
    play(sim, work("boosted", boost=5))
    assert (sim.placed(), evictions(sim)) == ({"boosted": "n1"}, [("running", "Priority")])


def lanes():
    sim = lab(node("n1"), work("running"), disabled=["reservation"])
    for name in ("none-1", "blue-1", "red-1", "red-2"):
        play(sim, work(name, team=name.partition("-")[0]))
    return sim


def test_order_ranks_lanes_before_age():
    sim = lanes()
    assert sim.plugin("lab").line() == ["red-1", "red-2", "blue-1", "none-1"]
    assert sim.plugin("lab").line("red") == ["red-1", "red-2"]
    assert one_by_one(sim) == ["red-1", "red-2", "blue-1", "none-1"]


def test_reorder_is_heeded():
    sim = lanes()
    sim.plugin("lab").promote("blue")
    assert one_by_one(sim) == ["blue-1", "red-1", "red-2", "none-1"]


# admit, with fits and vary.


def test_admit_confines_and_stamps_pods_by_their_run_time():
    sim = lab(node("slow", 8), node("express", labels=EXPRESS), work("long", 2, seconds=3600))
    play(sim, work("short", 3, seconds=60))
    play(sim, work("late", 3, seconds=60))
    assert sim.placed() == {"long": "slow", "short": "express", "late": "slow"}
    assert [annotation(sim, name, "track") for name in sim.placed()] == ["slow", "express", "overflow"]


def test_a_rejection_from_admit_shows_on_the_pod():
    sim = lab(node("n1"), work("endless", seconds=10**6))
    assert (sim.pending(), reason(sim, "endless")) == ({"endless": "it would run for too long"}, "TooLong")


def timed(name, seconds):
    """Pods that differ only in a run time that the core itself reads."""
    return pod(name, 4, activeDeadlineSeconds=seconds)


def annotated(name, seconds):
    return work(name, seconds=seconds)


@pytest.mark.parametrize("make", [timed, annotated])
def test_a_pod_that_admit_refuses_does_not_stand_for_one_with_another_run_time(make):
    """While both nodes are full, all three are refused in the same words."""
    sim = lab(node("express", labels=EXPRESS), work("running", node="express"))
    play(sim, node("slow"), work("stays", node="slow"))
    play(sim, make("long-1", 3600), make("long-2", 7200))
    play(sim, make("short", 60))
    sim.finish("running")
    sim.advance(11)
    assert sim.placed() == {"stays": "slow", "short": "express"}
    assert "not on its track" in sim.pending()["long-1"]


# hold and release, with imagine, place and reconcilers.


def test_keys_that_were_marked_before_leadership_are_reconciled():
    sim = lab(node("n1"), booking())
    sim.restart()
    sim.settle()
    assert sorted(sim.plugin("lab").reconciled) == ["default/b", "from the constructor"]
    assert list(sim.cluster.holds) == ["booking/default/b"]


def test_a_hold_keeps_others_out_until_it_is_released():
    sim = lab(node("n1"), booking())
    play(sim, work("p", priority=100))
    assert (sim.placed(), sim.metric("muster_holds", purpose="booking")) == ({}, 1)
    assert [each.held_for for each in sim.cluster.placements("n1")] == ["booking/default/b"]
    sim.remove("Booking/b")
    sim.advance(11)
    assert (sim.placed(), dict(sim.cluster.holds)) == ({"p": "n1"}, {})


def test_a_hold_expires():
    sim = lab(node("n1"), booking(holdSeconds=40))
    play(sim, work("p"))
    assert sim.placed() == {}
    sim.advance(30)
    assert sim.placed() == {"p": "n1"}


def test_place_says_why_not_and_changes_nothing():
    sim = lab(node("n1"), booking(seats=2))
    (event,) = sim.events("Booking/b", reason="NoRoom")
    assert "cpu" in event["note"]
    assert sim.cluster.placements() == []


@pytest.mark.parametrize("make", [timed, annotated])
def test_a_hold_lends_by_run_time_whoever_waits_ahead(make):
    sim = lab(node("n1"), booking(lendSeconds=100))
    play(sim, work("running", node="n1"))
    play(sim, make("long-1", 101), make("long-2", 7200), work("unknown"))
    play(sim, make("short", 100))
    sim.finish("running")
    sim.advance(11)
    assert sim.placed() == {"short": "n1"}
    # Its owner is no unit, so it shrinks by what was lent.
    assert "booking/default/b" not in sim.cluster.holds


def test_a_claimant_is_steered_to_the_seat_that_claim_gives_and_uses_it_up():
    sim = lab(node("n1"), node("n2"), booking(crew="c", seats=2))
    first, last = (each.node for each in sim.cluster.holds["booking/default/b"].placements)
    play(sim, work("stranger", crew="other"), work("guest", crew="c", guest=True))
    assert sim.placed() == {}
    sim.remove("guest")
    play(sim, work("member", crew="c"))
    assert sim.placed() == {"member": last}
    assert [each.node for each in sim.cluster.holds["booking/default/b"].placements] == [first]


# remedy, falls_with and stop, with Occupancy and Disruption.


def test_a_remedy_stops_the_fewest_of_its_candidates():
    spot = [work(f"spot-{index}", 2, node="n2", spot=True) for index in range(2)]
    sim = lab(node("n1"), node("n2"), work("fixed", node="n1"), *spot)
    play(sim, work("urgent", 2, urgent=True))
    ((victim, cause),) = evictions(sim)
    assert (victim[:5], cause, sim.node_of("urgent")) == ("spot-", "Urgent", "n2")
    assert sim.metric("muster_preempted_pods_total", reason="Urgent") == 1


def test_a_remedy_that_finds_nothing_leaves_its_note():
    sim = lab(node("n1"), work("fixed", 3, node="n1"), work("spot", 1, node="n1", spot=True))
    play(sim, work("urgent", 2, urgent=True))
    assert "No spot work can make room." in sim.pending()["urgent"]
    assert evictions(sim) == []


def test_a_search_obeys_a_budget_and_is_woken_when_it_opens():
    guard = pdb("guard", {"app": "a"}, minAvailable=1)
    sim = lab(node("n1"), work("spot", node="n1", labels={"app": "a"}, spot=True), guard)
    play(sim, work("urgent", urgent=True))
    assert "default/guard" in sim.pending()["urgent"]
    sim.patch("PodDisruptionBudget/guard", {"spec": {"minAvailable": 0}})
    sim.advance(11)
    assert sim.placed() == {"urgent": "n1"}


@pytest.mark.parametrize("restart", [False, True])
def test_cleared_room_is_held_while_victims_leave(restart):
    """Without the built-in plugin, which also calls `resume`."""
    spot = [work(f"spot-{index}", 2, node=f"n{index // 2}", spot=True) for index in range(4)]
    sim = lab(node("n0"), node("n1"), *spot, disabled=["preemption"], termination="manual")
    play(sim, work("older", 2))
    play(sim, work("urgent", urgent=True))
    first, second = (name for name, _ in evictions(sim))
    cleared = sim.node_of(first)
    assert sim.get("urgent")["status"]["nominatedNodeName"] == cleared
    sim.remove(first)
    if restart:
        sim.restart()
    sim.advance(11)
    assert set(sim.pending()) == {"older", "urgent"}
    sim.remove(second)
    sim.advance(11)
    assert (sim.node_of("urgent"), list(sim.pending())) == (cleared, ["older"])
    assert sum("deletionTimestamp" in each["metadata"] for each in sim.list("Pod")) == 0


def test_under_way_gives_up_a_plan_that_is_no_longer_true():
    sim = lab(node("n1"), work("spot", node="n1", spot=True), termination="manual")
    play(sim, work("urgent", urgent=True))
    assert len(sim.cluster.holds) == 1
    sim.patch("Node/n1", {"spec": {"unschedulable": True}})
    sim.remove("spot")
    sim.advance(11)
    assert (dict(sim.cluster.holds), sim.get("urgent")["status"].get("nominatedNodeName")) == ({}, None)


@pytest.mark.parametrize(
    ("preemptor", "cause"), [(work("p", urgent=True), "Urgent"), (work("p", priority=10), "Priority")]
)
def test_falls_with_and_stop_serve_its_own_remedy_and_the_built_in_one(preemptor, cause):
    members = crew("c", 2, 4, spot=True, checkpoints=True)
    sim = lab(node("n1"), node("n2"), *members, termination="manual")
    play(sim, preemptor)
    assert sorted(evictions(sim)) == [("c-0", cause), ("c-1", cause)]
    for name in ("c-0", "c-1"):
        assert annotation(sim, name, "checkpoint") == cause
        assert "deletionTimestamp" in sim.get(name)["metadata"]


# what_if, objection and evict.


def drained(sim):
    play(sim, drain("n1"))
    (event,) = sim.events("Drain/n1")
    return event["reason"], event["note"]


def test_evict_after_a_what_if():
    """The pair fits on n2 and n3 only with the room that its second member gives up in the what-if."""
    sim = lab(node("n1"), node("n2"), *crew("c", 2, 4))
    play(sim, node("n3"))
    assert drained(sim) == ("Drained", "n1")
    assert (sim.placed(), sorted(evictions(sim))) == ({}, [("c-0", "Drain"), ("c-1", "Drain")])


def test_a_what_if_is_undone():
    sim = lab(node("n1"), work("p"))
    assert drained(sim)[0] == "Refused"
    play(sim, work("next"))
    assert sim.placed() == {"p": "n1"}


@pytest.mark.parametrize(
    ("running", "saying"),
    [
        ([pod("p", node="n1", scheduler="default-scheduler")], "default/p"),
        ([pod("p", node="n1", labels={"a": "b"}), pdb("guard", {"a": "b"}, minAvailable=1)], "default/guard"),
    ],
)
def test_an_objection_comes_before_any_call(running, saying):
    sim = lab(node("n1"), node("n2"), *running)
    outcome, note = drained(sim)
    assert (outcome, saying in note) == ("Refused", True)
    assert [sent for sent in sim.calls if sent.call.subresource == "eviction"] == []
