"""What a full cluster with a backlog costs, and who goes first on it."""

import pytest

from muster.model.config import Config
from muster.offline.kubelets import STOP_SECONDS
from tests.support import devices as dra
from tests.support.builders import deployment, node, pod
from tests.support.mixed_load import DEVICES
from tests.support.quotas import charge, flavor, tenant
from tests.support.scenarios import NO_REVEAL, QUEUE, run, running, stopped, suspended, tenants, work


@pytest.mark.parametrize("queue", [None, "a"])
def test_a_departure_costs_the_same_at_any_backlog(make_sim, queue):
    def attempts(backlog):
        sim = make_sim()
        run(sim, node("n1", 4), *tenants(a=4), *work("pods", "old", 4, 1, queue))
        for index in range(backlog):
            sim.apply(*work("pods", f"w{index}", 1, 1, queue, activeDeadlineSeconds=1000 + index))
        sim.advance(90)
        before = sim.attempts
        sim.finish("old-0")
        sim.advance(15)
        assert running(sim) == {"old": 3, "w0": 1}
        return sim.attempts - before

    # Each waiter that has room held is told its projected start.
    assert attempts(200) == attempts(20) <= (9 if queue else 3 + Config().gangs.max_reservations)


def test_a_job_with_an_old_dry_run_evicts_before_later_work_of_its_queue(make_sim):
    sim = make_sim(NO_REVEAL, termination="grace")
    run(sim, node("n1", 2), node("n2", 2), *tenants(a=0, b=4), *work("pods", "lent", 2, 2, "b"))
    run(sim, *work("job", "first", 1, 2, "a", priority=10), *work("pods", "later", 1, 2, "a"), seconds=200)
    run(sim, *tenants(a=2, b=2), seconds=1)
    notes = [event["note"] for event in sim.events(reason="Preempted")]
    assert [note.partition(",")[0] for note in notes] == [
        "Preempted to make room for Job default/first in ClusterQueue a"
    ]


def test_a_revealed_job_is_still_planned_with_its_claims(make_sim):
    sim = make_sim({"plugins": {"args": {"jobs": {"revealAfterSeconds": 5}}}})
    claims = [{"name": "e", "resourceClaimTemplateName": "one"}]
    run(sim, node("n1", 2), dra.device_class(), dra.template("one"), *tenants(a={"cpu": 2, DEVICES: 2}))
    run(sim, *work("pods", "old", 1, 2), *work("job", "j", 1, 2, "a", resourceClaims=claims), seconds=300)
    assert (suspended(sim), running(sim), stopped(sim)) == (False, {"old": 1}, {})


def test_a_move_holds_the_quota_of_a_pod_whose_owner_names_the_queue(make_sim):
    sim = make_sim(termination="grace")
    movable = pod("web", 2, annotations={"muster.dev/movable": "true"}, restartPolicy="Always")
    run(sim, node("n1", 4), flavor(), *tenant("a", 2), deployment("web", 1, movable, labels={QUEUE: "a"}))
    run(sim, node("n2", 2))
    sim.restart()
    run(sim, pod("large", 4))
    [held] = (hold for hold in sim.cluster.holds.values() if hold.purpose == "move")
    annotations = held.placements[0].pod.shape.annotations
    assert charge({"metadata": {"annotations": annotations}})["clusterQueue"] == "a"


@pytest.mark.parametrize("short_of", ["quota", "nodes"])
def test_what_is_freed_goes_down_the_line_and_stops_when_it_is_used_up(make_sim, short_of):
    def attempts(queues):
        sim, names = make_sim(), [f"q{index}" for index in range(queues)]
        quota = 1 if short_of == "quota" else 2
        made = (each for name in names for each in tenant(name, quota, "all"))
        run(sim, node("n1", queues * (3 - quota)), flavor(), *made)
        run(sim, *(each for name in names for each in work("pods", f"old{name}", 1, 1, name)))
        run(sim, *(each for name in names[1:] for each in work("pods", f"new{name}", 2, 1, name)), seconds=15)
        before = sim.attempts
        sim.finish("oldq0-0")
        sim.advance(15)
        assert len(sim.placed()) == queues
        return sim.attempts - before

    assert attempts(40) == attempts(4) <= 2


def test_a_large_gang_is_not_planned_again_as_each_victim_leaves(make_sim):
    sim = make_sim(termination="grace")
    victims = (pod(f"old-{n}", 1, annotations={STOP_SECONDS: str(1 + n / 100)}) for n in range(100))
    run(sim, node("n1", 50), node("n2", 50), *victims)
    before, started = sim.attempts, sim.now
    sim.apply(*work("gang", "large", 100, 1, priority=10))
    assert sim.advance(10, until=lambda: running(sim) == {"large": 100})
    assert sim.attempts - before <= 8
    assert sim.now - started < 2.2


def test_a_large_gang_takes_other_room_while_its_victims_leave(make_sim):
    sim = make_sim(termination="grace")
    run(sim, node("n1", 100), *work("pods", "old", 100, 1, annotations={STOP_SECONDS: "25"}))
    sim.apply(*work("gang", "large", 100, 1, priority=10))
    sim.advance(3.2)
    sim.apply(node("n2", 100))
    sim.settle()
    sim.check()  # it waits for its timer, which the harness must not take for a missed wake-up
    assert sim.advance(1, until=lambda: sim.node_of("large-0") == "n2")
