"""Room is made and held for a Job at its least requests, also where its full ones would not fit."""

import pytest

from tests.support.builders import job, node, pod
from tests.support.gang_moves import RACK, queued_job, rack
from tests.support.jobs import placed, queue, queued, requests_of, suspended
from tests.support.preemption import start
from tests.support.quotas import evictions
from tests.support.reservations import scavenger
from tests.support.scenarios import NO_REVEAL, nodes_of, run

LEAST = {"muster.dev/min-resources": '{"main": {"cpu": "2"}}'}


def preempt_a_job(sim):
    """A Job with no queue waits as a whole only once muster has suspended it."""
    start(sim, node("large", 8), job("j", 1, pod("j", 8), annotations=LEAST, podReplacementPolicy="Failed"))
    start(sim, pod("urgent", 8, priority=10))
    sim.advance(20)
    assert sim.node_of("urgent") == "large"


def starts_with(sim):
    assert sim.advance(30, until=lambda: placed(sim))
    return requests_of(sim.get("Job/j"))["cpu"] / 1000


def test_scavengers_yield_to_it(make_sim):
    sim = make_sim()
    start(sim, node("n1", 3), pod("a"), scavenger("s", 2))
    preempt_a_job(sim)
    assert (starts_with(sim), evictions(sim)[-1]) == (2, ("s", "Scavenger"))


@pytest.mark.parametrize(
    ("victim", "disabled"), [(scavenger("v"), []), (pod("v", priority=-1), ["scavengers"])]
)
def test_it_is_woken_once_an_eviction_would_be_enough(make_sim, victim, disabled):
    sim = make_sim({**NO_REVEAL, "plugins": {"disabled": ["reservation", *disabled]}})
    start(sim, node("n1", 3), pod("a"), pod("b"), victim)
    preempt_a_job(sim)
    assert suspended(sim)
    sim.finish("a")
    assert (starts_with(sim), evictions(sim)[-1][0]) == (2, "v")


def test_smaller_work_does_not_starve_it(make_sim):
    sim = make_sim({**NO_REVEAL, "gangs": {"reserveAfterSeconds": 10}})
    start(sim, node("n1", 2), pod("a"), pod("b"))
    preempt_a_job(sim)
    start(sim, pod("later"))
    sim.finish("a")
    sim.advance(15)
    assert not sim.node_of("later")
    sim.finish("b")
    assert starts_with(sim) == 2


def test_a_gang_is_moved_for_it(make_sim):
    sim = make_sim(NO_REVEAL, termination="grace")
    run(sim, *queue(), *rack("a", 2), *queued_job("g", 2), seconds=10)
    run(sim, *rack("b", 2), seconds=10)
    run(sim, queued("j", of=pod("j", 40, nodeSelector={RACK: "a"}), least={"cpu": "4"}), seconds=60)
    assert (starts_with(sim), nodes_of(sim, "g")) == (4, ["b0", "b1"])
