"""A Job of independent pods gives up no more than is needed, and is not failed for it."""

import pytest

from tests.support import condition
from tests.support.builders import GPU, node
from tests.support.scenarios import (
    BOTH_MODES,
    CRASHES,
    finish_all,
    run,
    running,
    stopped,
    suspended,
    tenants,
    unharmed,
    work,
)

ARRAYS = pytest.mark.parametrize("form", ["job", "plain job"])
DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}
FRAGILE = pytest.mark.parametrize(
    "spec",
    [{"backoffLimit": 0}, {"podFailurePolicy": {"rules": [{"action": "FailJob", **DISRUPTED}]}}],
    ids=["no retries", "fails when disrupted"],
)
CAUSES = pytest.mark.parametrize(
    ("theirs", "ours"), [("b", "a"), ("a", "a"), (None, None)], ids=["reclaim", "one queue", "no queue"]
)


def completes(sim, name="j"):
    for _ in range(3):
        finish_all(sim, name)
    return bool(condition(sim.get(f"Job/{name}"), "Complete")) and unharmed(sim, name)


def gpus(sim, borrowed, owned):
    run(sim, *(node(f"n{n}", 8, gpu=8) for n in range(16)), node("small", 1, gpu=1))
    run(sim, *tenants(a={"cpu": 999, GPU: borrowed}, b={"cpu": 999, GPU: owned}))


@ARRAYS
@BOTH_MODES
def test_one_gpu_costs_one_pod_of_128(make_sim, config, form):
    sim = make_sim(config)
    gpus(sim, 1, 127)
    run(sim, *work(form, "j", 128, 1, "b", gpu=1))
    run(sim, *work("pods", "p", 1, 1, "a", gpu=1), seconds=90)
    assert (running(sim), stopped(sim)) == ({"j": 127, "p": 1}, {"j": 1})
    finish_all(sim, "p")
    assert (running(sim), unharmed(sim)) == ({"j": 128}, True)


@pytest.mark.parametrize("form", ["gang job", "plain gang job", "gang"])
def test_one_gpu_costs_a_small_pod_and_not_a_younger_gang_of_128(sim, form):
    gpus(sim, 1, 128)
    run(sim, *work("pods", "small", 1, 1, "b", gpu=1, nodeSelector={"kubernetes.io/hostname": "small"}))
    run(sim, *work(form, "j", 16, 1, "b", gpu=8), seconds=60)
    run(sim, *work("pods", "p", 1, 1, "a", gpu=1), seconds=15)
    assert (running(sim), stopped(sim)) == ({"j": 16, "p": 1}, {"small": 1})


@ARRAYS
@CRASHES
@pytest.mark.parametrize("lender", ["pods", "gang job"])
def test_half_of_an_array_is_reclaimed_and_the_job_completes(sim, form, lender, crash):
    run(sim, node("n1", 32), *tenants(a=16, b=16), *work(form, "j", 32, 1, "b"))
    run(sim, *work(lender, "p", 16, 1, "a"), seconds=90, crash=crash)
    assert (running(sim), stopped(sim), unharmed(sim)) == ({"j": 16, "p": 16}, {"j": 16}, True)
    assert completes(sim)


@CAUSES
@pytest.mark.parametrize(
    "spec",
    [
        pytest.param({}, id="default"),
        pytest.param({"podReplacementPolicy": "Failed"}, id="replaced late"),
        pytest.param({"completionMode": "Indexed", "backoffLimitPerIndex": 1}, id="retries by index"),
        pytest.param(
            {"podFailurePolicy": {"rules": [{"action": "Count", **DISRUPTED}]}}, id="disruptions count"
        ),
    ],
)
def test_giving_up_pods_spends_no_retries(make_sim, spec, theirs, ours):
    sim = make_sim(termination="grace")
    run(sim, node("n1", 8), *tenants(a=8, b=0), *work("plain job", "j", 8, 1, theirs, spec=spec))
    run(sim, *work("pods", "p", 1, 7, ours, priority=9), seconds=90)
    assert (running(sim), stopped(sim), unharmed(sim)) == ({"j": 1, "p": 1}, {"j": 7}, True)
    finish_all(sim, "p")
    assert completes(sim)


@ARRAYS
@pytest.mark.parametrize("crash", [1, 2, 3])
def test_a_pod_whose_eviction_was_cut_short_still_counts_when_it_succeeds(sim, form, crash):
    run(sim, node("n1", 2), *tenants(a=1, b=1), *work(form, "j", 2, 1, "b"))
    first = len(sim.calls)
    sim.apply(*work("pods", "p", 1, 1, "a"))
    sim.advance(2, until=lambda: sum(sent.call.kind.name == "Pod" for sent in sim.calls[first:]) >= crash)
    sim.remove("p-0")
    sim.restart()
    sim.advance(90)
    assert running(sim) == {"j": 2}
    finish_all(sim, "j")
    assert condition(sim.get("Job/j"), "Complete")


@CAUSES
@FRAGILE
def test_a_job_that_cannot_lose_a_pod_is_passed_over(sim, spec, theirs, ours):
    run(sim, node("n1", 3), *tenants(a=3, b=0), *work("pods", "old", 1, 1, theirs))
    run(sim, *work("plain job", "j", 2, 1, theirs, spec=spec), seconds=60)
    run(sim, *work("pods", "p", 1, 1, ours, priority=9), seconds=15)
    assert (running(sim), stopped(sim), unharmed(sim)) == ({"j": 2, "p": 1}, {"old": 1}, True)


@CAUSES
@FRAGILE
@pytest.mark.parametrize("crash", [None, 1, 2])
def test_a_job_that_cannot_lose_a_pod_is_suspended_whole_if_nobody_else_can_go(
    sim, spec, theirs, ours, crash
):
    run(sim, node("n1", 2), *tenants(a=2, b=0), *work("plain job", "j", 2, 1, theirs, spec=spec))
    run(sim, *work("pods", "p", 1, 1, ours, priority=9), seconds=30, crash=crash)
    assert (running(sim), suspended(sim), unharmed(sim)) == ({"p": 1}, True, True)
    finish_all(sim, "p")
    assert running(sim) == {"j": 2}
    assert completes(sim)
