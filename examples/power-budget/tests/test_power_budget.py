"""Run with `pytest` once the package is installed. Every `settle` also checks the ledger and the hint."""

import random

from muster.testing import Harness, node, pod

CONFIG = {"plugins": {"enabled": ["power-budget"], "weights": {"power-budget": 5}}}


def budget(rack, watts):
    return {
        "apiVersion": "example.com/v1",
        "kind": "PowerBudget",
        "metadata": {"name": rack},
        "spec": {"watts": watts},
    }


def in_rack(name, rack):
    return node(name, cpu=64, labels={"example.com/rack": rack})


def drawing(name, watts):
    return pod(name, annotations={"example.com/watts": str(watts)})


def test_a_pod_waits_until_its_racks_budget_is_raised_enough():
    cluster = Harness(CONFIG)
    cluster.apply(in_rack("n1", "a"), budget("a", 500), drawing("p", 300), drawing("q", 300))
    cluster.settle()
    assert cluster.pending() == {"q": "0/1 nodes are available: 1 node(s) had too little power."}
    attempts = cluster.attempts
    cluster.apply(budget("a", 550))
    cluster.settle()
    assert cluster.attempts == attempts
    cluster.apply(budget("a", 600))
    cluster.settle()
    assert cluster.placed() == {"p": "n1", "q": "n1"}


def test_the_rack_with_most_to_spare_is_preferred():
    cluster = Harness(CONFIG)
    cluster.apply(
        in_rack("n1", "a"), in_rack("n2", "b"), budget("a", 400), budget("b", 4000), drawing("p", 300)
    )
    cluster.settle()
    assert cluster.placed() == {"p": "n2"}


def test_no_change_leaves_a_pod_waiting_that_would_fit():
    rng = random.Random(1)
    cluster = Harness(CONFIG)
    for step in range(300):
        rack = rng.choice("ab")
        if cluster.placed() and rng.random() < 0.2:
            cluster.remove(rng.choice(sorted(cluster.placed())))
        else:
            changes = in_rack(f"n{rng.randrange(3)}", rack), budget(rack, rng.randrange(1500))
            cluster.apply(rng.choice([*changes, drawing(f"p{step}", rng.randrange(100, 600))]))
        cluster.settle()
    assert cluster.placed()
    assert cluster.pending()
