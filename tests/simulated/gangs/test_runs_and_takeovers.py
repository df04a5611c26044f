"""Which members belong to a run of a gang, and what a standby and a new leader know of it."""

import gc
from types import FunctionType, ModuleType

import pytest

from muster.offline import Fate
from tests.support.builders import deployment, manifest, node
from tests.support.groups import GROUP, gang, member, pod_group, status
from tests.support.scenarios import MIN_COUNT, QUEUE, finish_all, on, run, running, tenants, work


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("declared", [False, True], ids=["annotation", "PodGroup"])
@pytest.mark.parametrize("form", ["plain job", "job", "pods"])
def test_the_last_runs_successes_do_not_count_towards_the_next(sim, form, declared, restart):
    cron = manifest("batch/v1", "CronJob", "nightly", namespace="default")
    run(sim, node("n1", 2), *tenants(a=9), cron, *[pod_group("nightly", 2)] * declared)
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "controller": True}
    owner["uid"] = sim.get(cron)["metadata"]["uid"]

    def start(name):
        made = work(form, name, 2, 1, "a", labels={GROUP: "nightly"}, annotations={MIN_COUNT: "2"})
        if form != "pods":
            made[0]["metadata"]["ownerReferences"] = [owner]
        run(sim, *made, seconds=15)

    start("first")
    finish_all(sim, "first")
    run(sim, *work("pods", "other", 1, 1, "a"))
    if restart:
        sim.restart()
    start("second")
    assert running(sim) == {"other": 1}
    sim.remove("other-0")
    sim.advance(15)
    assert running(sim) == {"second": 2}


@pytest.mark.parametrize("crash", [None, 0, 1, 2, 3])
@pytest.mark.parametrize("cause", ["preempted", "timed out"])
def test_a_member_placed_while_its_gang_is_stopped_goes_under_a_new_leader_too(make_sim, cause, crash):
    sim = make_sim({"gangs": {"recoveryTimeoutSeconds": 5}})
    run(sim, *(node(f"n{index}", 1) for index in range(3)), *gang("g", 3))
    sim.remove("g-2")
    sim.advance(1)
    sim.fate = lambda call: Fate.delay(2) if "'attempt': 2" in str(call.body) else None
    if cause == "preempted":
        sim.apply(*work("pods", "urgent", priority=100, **on("n0")))
    assert sim.advance(10, until=lambda: any(sent.status is None for sent in sim.calls))
    sim.apply(member("g", "late"))
    assert sim.advance(5, until=lambda: status(sim, "g")["attempt"] == 2)
    sim.fate = None
    if crash == 0:
        sim.restart()
    run(sim, seconds=30, crash=crash)
    assert ("g" in running(sim), status(sim, "g")["attempt"]) == (False, 2)


def texts_kept_by(root):
    """Every string that can be reached from it, other than through classes and modules."""
    seen, stack = {}, [root]
    while stack:
        if id(found := stack.pop()) in seen or isinstance(found, type | ModuleType):
            continue
        seen[id(found)] = found
        if isinstance(found, FunctionType):
            stack += found.__closure__ or ()
        else:
            stack += [*gc.get_referents(found), *(found if isinstance(found, dict) else ())]
    return [each for each in seen.values() if isinstance(each, str)]


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(
            lambda name: [*work("job", name, 1, 1, "a"), pod_group(name, 2)], id="Jobs and PodGroups"
        ),
        pytest.param(lambda name: work("plain gang job", name, 2, 1, "a"), id="gangs of Jobs"),
        pytest.param(lambda name: [deployment(name, labels={QUEUE: "a"})], id="Deployments"),
        pytest.param(lambda name: work("pods", name, 1, 1, "a", node="n1"), id="pods with a node"),
    ],
)
def test_a_standby_keeps_nothing_of_what_has_come_and_gone(sim, make):
    run(sim, node("n1"), *tenants(a=4))
    sim.restart(leading=False)
    made = [each for index in range(100) for each in make(f"passing{index}")]
    run(sim, *made)
    marks = ["passing", *(each["metadata"]["uid"] for each in (*map(sim.get, made), *sim.list("Pod")))]
    for each in made:
        sim.remove(each)
    sim.advance(3600)
    # A few may stay as the last of their kind.
    assert len({text for text in texts_kept_by(sim.core) if any(mark in text for mark in marks)}) < 10
    sim.core.lead()
    run(sim, *work("gang job", "j", 2, 1, "a"))
    assert running(sim) == {"j": 2}
