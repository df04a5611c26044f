import random
from collections import Counter

import pytest

from benchmarks import trace
from benchmarks.bare import BareCore
from tests.support import shared
from tests.support.builders import node, pod


def test_pods_fill_one_node_before_the_next(sim):
    sim.apply(node("n1"), node("n2"), node("n3"), *(pod(f"p{i}") for i in range(6)))
    sim.settle()
    assert Counter(sim.placed().values()) == {"n1": 4, "n2": 2}


def test_spreading_is_a_choice(make_sim):
    sim = make_sim({"plugins": {"args": {"resources": {"strategy": "Spread"}}}})
    sim.apply(node("n1"), node("n2"), node("n3"), *(pod(f"p{i}") for i in range(6)))
    sim.settle()
    assert Counter(sim.placed().values()) == {"n1": 2, "n2": 2, "n3": 2}


@pytest.mark.parametrize("gpu", ["nvidia.com/gpu", "amd.com/gpu", "google.com/tpu"])
def test_a_pod_without_accelerators_leaves_free_ones_usable(sim, gpu):
    sim.apply(node("accelerated", 16, resources={gpu: 8}), node("plain", 64))
    sim.apply(pod("a", 12, "60Gi", requests={gpu: 7}, node="accelerated"), pod("p", 4))
    sim.settle()
    assert sim.node_of("p") == "plain"


def test_a_pod_without_gpus_does_not_settle_beside_busy_ones_that_will_be_freed(sim):
    sim.apply(
        node("accelerated", 16, gpu=8), node("plain", 64), pod("a", 8, gpu=8, node="accelerated"), pod("p", 4)
    )
    sim.settle()
    assert sim.node_of("p") == "plain"


def test_whole_gpu_nodes_stay_whole(sim):
    sim.apply(node("whole", 32, gpu=8), node("begun", 32, gpu=8), pod("a", 1, gpu=1, node="begun"))
    sim.apply(*(pod(f"p{i}", 2, gpu=1) for i in range(7)), pod("large", 8, gpu=8))
    sim.settle()
    assert sim.node_of("large") == "whole"


def test_gpus_are_not_stranded_behind_used_up_cpu(sim):
    sim.apply(node("few-cpus", 16, gpu=2), node("many-cpus", 64, gpu=2), pod("hungry", 16, gpu=1))
    sim.settle()
    assert sim.node_of("hungry") == "many-cpus"


def test_the_production_trace_is_placed_whole_in_another_order():
    nodes, pods = trace.load(shared("traces"))
    random.Random(1).shuffle(nodes)
    random.Random(1).shuffle(pods)
    core = BareCore([*nodes, *pods])
    assert core.calls["binding"] == 6800
