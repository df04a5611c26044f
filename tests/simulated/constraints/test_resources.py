"""What a pod asks of a node."""

import pytest

from tests.support.builders import GPU, container, node, pod
from tests.support.constraints import feasible, imagine, refusals


def init(cpu):
    return container(f"init-{cpu}", cpu)


def sidecar(cpu):
    return container(f"sidecar-{cpu}", cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({"containers": [container("a", 1), container("b", "250m")]}, 1250),
        ({"initContainers": [init(3), init(2)]}, 3000),
        ({"initContainers": [sidecar(2)]}, 3000),
        ({"initContainers": [sidecar(1), init(4)]}, 5000),
        ({"initContainers": [init(4), sidecar(1)]}, 4000),
        ({"initContainers": [init(3)], "overhead": {"cpu": "100m"}}, 3100),
        ({"resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "100m"}}, 2100),
        ({"resources": {"requests": {"memory": "1Gi"}}}, 1000),
        ({"containers": [{"name": "a", "image": "a", "resources": {"limits": {"cpu": "2"}}}]}, 2000),
    ],
)
def test_a_pod_fits_a_node_of_exactly_its_size(sim, spec, millicores):
    sim.apply(node("exact", f"{millicores}m"), node("short", f"{millicores - 1}m"))
    assert feasible(sim, pod("p", **spec)) == "exact"


def test_every_shortage_is_named_and_preemption_helps_only_if_the_node_is_large_enough(sim):
    sim.apply(node("n1", 4, gpu=1, pods=1), pod("old", 4, node="n1"))
    assert refusals(sim, pod("p", 1, gpu=2, requests={"example.com/fpga": 1})) == {
        "Insufficient cpu": (1, True),
        "Too many pods": (1, True),
        f"Insufficient {GPU}": (1, False),
        "Insufficient example.com/fpga": (1, False),
    }


def test_a_zero_request_passes_on_an_overcommitted_node(sim):
    sim.apply(node("n1", 1), pod("old", 3, node="n1"))
    assert feasible(sim, pod("p", "0", "1Gi")) == "n1"
    assert feasible(sim, pod("p", "1m")) == ""


def test_a_terminating_pod_takes_room_and_a_finished_one_does_not(make_sim):
    sim = make_sim(termination="manual")
    sim.apply(node("n1", 1), node("n2", 1), pod("leaving", node="n1"), pod("done", node="n2"))
    sim.settle()
    sim.delete("leaving")
    sim.finish("done")
    assert feasible(sim, pod("p")) == "n2"


@pytest.mark.parametrize(
    ("spec", "enacted", "allocated", "reason", "taken"),
    [
        (1, 3, 1, None, 3),
        (1, 1, 3, None, 3),
        (3, 1, 1, "Deferred", 3),
        (9, 2, 2, "Infeasible", 2),
    ],
)
def test_a_pod_being_resized_takes_the_most_that_it_may_hold(
    make_sim, spec, enacted, allocated, reason, taken
):
    sim = make_sim(kubelets=False)
    status = {
        "name": "main",
        "resources": {"requests": {"cpu": str(enacted)}},
        "allocatedResources": {"cpu": str(allocated)},
    }
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    old = pod("old", spec, node="n1") | {"status": {"containerStatuses": [status], "conditions": conditions}}
    sim.apply(node("n1", 8), old)
    assert sim.cluster.copies(imagine(sim, pod("p", 1))).sum() == 8 - taken


@pytest.mark.parametrize(
    ("spec", "allocated", "actual", "reason", "taken"),
    [
        (2, 2, 14, None, 14),
        (2, 14, 2, None, 14),
        (14, 2, 2, "Deferred", 14),
        (14, 2, 2, "Infeasible", 2),
        (2, 2, 2, None, 2),
    ],
)
def test_a_pod_level_resize_takes_the_most_that_it_may_hold(sim, spec, allocated, actual, reason, taken):
    resized = pod("resized", None, node="n1", resources={"requests": {"cpu": str(spec)}})
    sim.apply(node("n1", 16), resized)
    sim.settle()
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    held = {"resources": {"requests": {"cpu": str(actual)}}, "allocatedResources": {"cpu": str(allocated)}}
    sim.patch("resized", {"status": {**held, "conditions": conditions}})
    sim.apply(pod("fits", 16 - taken))
    sim.settle()
    sim.apply(pod("next", 1))
    sim.settle()
    assert list(sim.pending()) == ["next"]

    one = {"requests": {"cpu": "1"}}
    done = {"resources": one, "allocatedResources": one["requests"], "conditions": []}
    sim.patch("resized", {"spec": {"resources": one}, "status": done}, strategic=False)
    sim.advance(2)
    assert sim.pending() == {}
