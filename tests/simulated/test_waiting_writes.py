"""What it costs to tell waiting pods, Jobs and groups why they wait."""

from collections import Counter

import pytest

from benchmarks import full
from muster.framework import Plugin, Rejection
from muster.offline import Fate
from tests.support import condition
from tests.support.builders import node, pod
from tests.support.groups import gang, status
from tests.support.scenarios import NO_REVEAL, run, tenants, work


class Refuses(Plugin):
    wakes_on = ()
    rejection = Rejection("first", reason="Early")

    def admit(self, unit, option):
        return (self.rejection,)


@pytest.fixture
def sim(make_sim):
    sim = make_sim(NO_REVEAL, plugins={"refuses": Refuses})
    run(sim, node("n1", 100), *tenants(a=100))
    return sim


def refuse(sim, message, reason="Early"):
    """All that waits is tried again at once, and refused in these words."""
    sim.plugin("refuses").rejection = Rejection(message, reason=reason)
    before = sim.attempts
    for unit in sim.cluster.waiting():
        sim.cluster.wake(unit.key)
    sim.settle()
    assert sim.attempts > before


def writes(sim, since=0):
    calls = (sent.call for sent in sim.calls[since:])
    return Counter(call.kind.name for call in calls if call.method != "GET" and not call.dry_run)


def backlog(pods=0, jobs=0, gangs=0):
    return [
        *work("pods", "p", pods),
        *(each for index in range(jobs) for each in work("job", f"j{index}", queue="a")),
        *(each for index in range(gangs) for each in gang(f"g{index}", 2)),
    ]


def told(sim):
    """How many pods, Jobs and groups show each message."""
    jobs = {event["regarding"]["name"]: event["note"] for event in sim.events(reason="Waiting")}
    groups = (group["status"]["message"] for group in sim.list("PodGroup"))
    return Counter([*sim.pending().values(), *jobs.values(), *groups])


def rewordings_queued(sim):
    return sim.metric("muster_queued_calls", rank="rewording")


def test_a_new_reason_is_told_at_once_however_many_rewordings_wait(sim):
    run(sim, *backlog(60, 10, 10))
    refuse(sim, "reworded")
    assert rewordings_queued(sim) == 80
    refuse(sim, "another reason", "Late")
    assert (told(sim), rewordings_queued(sim)) == ({"another reason": 100}, 0)
    assert [event["note"] for event in sim.events("p-59")] == ["first", "another reason"]


def test_rewordings_share_one_budget_and_all_arrive(sim):
    run(sim, *backlog(60, 10, 10))
    refuse(sim, "reworded")
    assert told(sim)["reworded"] == 20
    sim.advance(30)
    assert told(sim)["reworded"] == 50
    sim.advance(50)
    assert told(sim) == {"reworded": 100}


def test_a_backlog_of_pods_does_not_starve_a_group(sim):
    run(sim, *backlog(200))
    run(sim, *backlog(gangs=1))
    refuse(sim, "reworded")
    sim.advance(2)
    assert status(sim, "g0")["message"] == "reworded"


def test_a_flip_back_before_the_write_costs_nothing(sim):
    run(sim, *backlog(60, 10, 10))
    refuse(sim, "reworded")
    before = len(sim.calls)
    refuse(sim, "first")
    sim.advance(20)
    assert told(sim) == {"first": 100}
    sim.advance(100)
    made = writes(sim, before)
    # Only those that were reworded are written again. A pod's rewording is a patch and an event.
    assert made["Event"] + made["PodGroup"] == 20


def test_work_that_has_gone_gives_up_its_turn(sim):
    run(sim, *backlog(20))
    run(sim, pod("last"), *backlog(jobs=1, gangs=1))
    refuse(sim, "reworded")
    assert rewordings_queued(sim) == 5
    for target in ("last", "Job/j0", "PodGroup/g0", "g0-0", "g0-1", *(f"p-{n}" for n in range(20))):
        sim.remove(target)
    sim.settle()
    assert rewordings_queued(sim) == 0


def test_a_rewording_that_fails_keeps_its_turn(sim):
    run(sim, *backlog(60))
    sim.fate = lambda call: Fate.refuse(500)
    refuse(sim, "reworded")
    sim.fate = None
    sim.advance(1)
    assert told(sim)["reworded"] == 21


@pytest.mark.parametrize("kind", ["pods", "jobs", "gangs"])
@pytest.mark.parametrize(("reasons", "most"), [(["Early"], 3 + 4), (["Late", "Early"], 8 + 4 + 3 + 4)])
def test_endless_attempts_cause_few_writes_and_the_last_word_arrives(sim, kind, reasons, most):
    run(sim, *backlog(**{kind: 1}))
    before = len(sim.calls)
    for attempt in range(240):
        refuse(sim, f"attempt {attempt}", reasons[attempt % len(reasons)])
        sim.advance(0.5)
    assert 3 < writes(sim, before)["PodGroup" if kind == "gangs" else "Event"] <= most
    sim.advance(30)
    assert list(told(sim)) == ["attempt 239"]


def test_a_gangs_counts_move_on_its_group_and_not_on_its_members(make_sim):
    sim = make_sim()
    run(sim, node("n1", 2), *gang("g", 8))
    assert (status(sim, "g")["position"], writes(sim)["PodGroup"]) == (1, 1)
    before = len(sim.calls)
    run(sim, node("n2", 2), seconds=10)
    assert status(sim, "g")["message"].startswith("4 of 8 members fit; for the next, 0/2 nodes")
    assert writes(sim, before) == {"PodGroup": 1}
    shown = condition(sim.get("g-7"), "PodScheduled")
    assert shown["message"] == "its pod group does not fit: Insufficient cpu."
    assert shown["reason"] == "Unschedulable"


def test_work_that_is_replaced_within_seconds_leaves_its_queues_status_alone(make_sim):
    sim = make_sim()
    run(sim, node("n1", 1), *tenants(a=1), *work("pods", "p", 2, queue="a"), seconds=10)
    before = len(sim.calls)
    sim.finish("p-0")
    sim.advance(2)
    run(sim, *work("pods", "next", queue="a"), seconds=10)
    assert "p-1" in sim.placed()
    assert writes(sim, before).keys() == {"Pod", "Event"}
    sim.remove("next-0")
    sim.advance(4)
    assert sim.get("ClusterQueue/a")["status"]["pendingWorkloads"] == 0


def test_a_pod_on_a_full_cluster_costs_six_writes():
    """Two when it begins to wait. The backlog grows, so those are counted apart from the pods that start."""
    load = full.Load(6)
    sim = full.filled(load)
    before, pods = len(sim.calls), len(sim.list("Pod"))
    full.depart(sim, load, 20)
    arrived = len(sim.list("Pod")) - pods
    started = sum(sent.call.subresource == "binding" and not sent.call.dry_run for sent in sim.calls[before:])
    burst = 2 * 20
    assert writes(sim, before).total() <= 2 * arrived + 4 * started + burst
