"""Proactive rounds, the measure and the cool-down."""

import random

import pytest

from tests.support.builders import GPU, node, pdb, pod
from tests.support.defrag import evicted, layout, running


def fragmentation(sim, resource="all"):
    return sim.metric("muster_fragmentation_ratio", resource=resource)


def test_a_round_empties_nodes_and_the_next_moves_nothing(sim):
    sim.apply(*(node(f"n{n}", 64, gpu=8) for n in range(4)), *running("web", "n0", "n1", "n2", "n3", gpu=2))
    sim.settle()
    # Three quarters are free, and of no use to the half of the mix that wants a whole node.
    assert fragmentation(sim, GPU) == 0.375
    sim.advance(61)
    assert list(layout(sim).values()) == [{"web": 4}]
    assert (fragmentation(sim, GPU), sim.metric("muster_empty_nodes")) == (0, 3)
    moves, calls = len(evicted(sim)), len(sim.calls)
    sim.advance(3600)
    assert (moves, len(sim.calls)) == (3, calls)


def test_daemon_pods_and_holders_do_not_keep_a_node_from_being_empty(sim):
    holder = running("holder", "n1", cpu=None, annotations={})
    holder[1]["metadata"]["labels"]["muster.dev/image-holder"] = "holder"
    sim.apply(node("n1"), node("n2"), pod("fixed", node="n2"), *running("a", "n1"), *holder)
    sim.apply(*running("agent", "n1", "n2", kind="DaemonSet", cpu="100m"))
    sim.advance(61)
    assert evicted(sim) == ["a-0"]
    assert sim.metric("muster_empty_nodes") == 1


def test_a_node_that_cannot_be_emptied_whole_is_left_alone(sim):
    sim.apply(node("n1", 8), node("n2", 8), *running("a", "n1", "n1", cpu=2))
    sim.apply(*running("fixed", "n2", "n2", "n2", cpu=2, annotations={}))
    sim.advance(600)
    assert evicted(sim) == []


def test_a_single_move_frees_gpus_that_were_stranded(sim):
    sim.apply(node("gpus", 8, gpu=4), pod("trainer", 2, gpu=1, node="gpus"), *running("hog", "gpus", cpu=6))
    sim.apply(node("cpus", 8), pod("fixed", 2, node="cpus"))
    sim.advance(61)
    assert layout(sim)["cpus"] == {"fixed": 1, "hog": 1}


def test_work_without_gpus_leaves_a_gpu_node_for_an_empty_lesser_one(sim):
    sim.apply(node("gpus", 8, gpu=8), node("cpus", 8), *running("web", "gpus"))
    sim.advance(3600)
    assert (layout(sim), evicted(sim)) == ({"cpus": {"web": 1}}, ["web-0"])


def test_rounds_keep_to_both_budgets(make_sim):
    sim = make_sim({"defrag": {"intervalSeconds": 5, "maxMovesPerMinute": 2}})
    sim.apply(
        *(node(f"n{n}", 16) for n in range(7)),
        pod("fixed", node="n6"),
        pdb("b", {"app": "w0"}, minAvailable=1),
    )
    sim.apply(*(each for n in range(6) for each in running(f"w{n}", f"n{n}")))
    sim.advance(64)
    assert len(evicted(sim)) == 2
    sim.advance(3600)
    assert "w0-0" not in evicted(sim)
    assert sorted(layout(sim)) == ["n0", "n6"]


def test_the_cool_down_outlives_a_restart(make_sim):
    sim = make_sim({"plugins": {"args": {"defrag": {"cooldownSeconds": 900}}}})
    sim.apply(node("n1"), node("n2"), pod("fixed", node="n2"), *running("a", "n1"))
    sim.advance(61)
    sim.remove("fixed")
    sim.apply(pod("other", node="n1"))
    sim.restart()
    sim.advance(850)
    assert layout(sim)["n2"] == {"a": 1}
    sim.advance(120)
    assert layout(sim) == {"n1": {"other": 1, "a": 1}}


def test_a_workload_that_names_its_node_is_tried_once(sim):
    pinned = running("a", "n1")
    pinned[0]["spec"]["template"]["spec"]["nodeName"] = "n1"
    sim.apply(node("n1"), node("n2"), pod("fixed", node="n2"), *pinned)
    sim.advance(3600)
    assert len(evicted(sim)) == 1


def test_no_round_begins_while_a_move_is_under_way(make_sim):
    sim = make_sim({"defrag": {"intervalSeconds": 1}}, termination="grace")
    sim.apply(node("n1"), node("n2"), pod("fixed", node="n2"), *running("a", "n1", kind="StatefulSet"))
    sim.advance(20)
    assert sim.metric("muster_defrag_rounds_total") == 1
    sim.advance(20)
    assert sim.metric("muster_defrag_rounds_total") > 1


def test_with_nothing_movable_there_is_no_timer(sim):
    sim.apply(node("n1"), node("n2"), *running("a", "n1", "n2", annotations={}))
    sim.settle()
    assert sim.next_deadline() is None


@pytest.mark.parametrize("seed", range(12))
def test_moves_come_to_an_end_without_any_cool_down_and_through_restarts(make_sim, seed):
    chance = random.Random(seed)
    sim = make_sim({"plugins": {"args": {"defrag": {"cooldownSeconds": 0}}}})
    for n in range(10):
        cpu, gpus = chance.choice([(16, 0), (16, 2), (32, 8)])
        sim.apply(node(f"n{n}", cpu, gpu=gpus))
        for k in range(chance.randint(1, 3)):
            gpu = chance.randint(0, min(gpus, 3))
            gpus -= gpu
            marks = {"muster.dev/movable": chance.choice(["true"] * 5 + ["false"])}
            sim.apply(*running(f"w{n}x{k}", f"n{n}", cpu=chance.randint(1, 5), gpu=gpu, annotations=marks))
    sim.settle()
    pods, moved = len(sim.placed()), []
    for _ in range(12):
        before, count = fragmentation(sim), len(evicted(sim))
        sim.advance(61)
        moved.append(len(evicted(sim)) - count)
        assert fragmentation(sim) < before if moved[-1] else fragmentation(sim) == before
        assert len(sim.placed()) == pods
        if chance.random() < 0.5:
            sim.restart()
            sim.settle()
    assert moved[0]
    assert not any(moved[-6:])
