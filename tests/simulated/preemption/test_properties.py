"""Seeded random clusters, judged by brute force."""

import random
from itertools import combinations
from typing import NamedTuple

import pytest

from tests.support.builders import RUN_SECONDS, deployment, node, pdb, pod
from tests.support.preemption import evicted, start

CPU, MEMORY = 6, 6


class Work(NamedTuple):
    name: str
    cpu: int
    memory: int
    priority: int
    node: str | None = None
    guarded: bool = False

    def manifest(self):
        labels = {"app": "guarded"} if self.guarded else {}
        return pod(
            self.name, self.cpu, f"{self.memory}Gi", node=self.node, priority=self.priority, labels=labels
        )


def fits(works):
    return sum(w.cpu for w in works) <= CPU and sum(w.memory for w in works) <= MEMORY


def filled(rng, nodes):
    running = []
    for name in nodes:
        here = []
        for index in range(8):
            work = Work(
                f"{name}-{index}",
                rng.randint(1, 3),
                rng.randint(1, 2),
                rng.choice([0, 0, 5, 50]),
                name,
                rng.random() < 0.3,
            )
            if fits([*here, work]):
                here.append(work)
        running += here
    return running


def ways(running, newcomer, nodes, allowed):
    """Every set of victims that makes room."""
    for name in nodes:
        here = [w for w in running if w.node == name]
        lower = [w for w in here if w.priority < newcomer.priority]
        for size in range(len(lower) + 1):
            for victims in combinations(lower, size):
                if sum(w.guarded for w in victims) <= allowed and fits([newcomer, *set(here) - set(victims)]):
                    yield frozenset(victims)


def lost(victims):
    """All began at once, so lost work goes by size."""
    return sum(w.cpu / CPU + w.memory / MEMORY for w in victims)


def top(victims):
    return max((w.priority for w in victims), default=-1)


@pytest.mark.parametrize("seed", range(60))
def test_victims_are_minimal_and_least_important_and_found_if_any_exist(make_sim, seed):
    rng = random.Random(seed)
    nodes = ["n1", "n2", "n3"]
    running = filled(rng, nodes)
    newcomer = Work("p", rng.randint(2, 6), rng.randint(1, 5), rng.choice([5, 10]))
    guarded = sum(w.guarded for w in running)
    allowed = min(rng.choice([0, 1, 9]), guarded)
    sim = make_sim()
    start(sim, *(node(name, CPU, f"{MEMORY}Gi") for name in nodes), *(w.manifest() for w in running))
    start(sim, pdb("b", {"app": "guarded"}, minAvailable=guarded - allowed))
    start(sim, newcomer.manifest())

    possible = set(ways(running, newcomer, nodes, allowed))
    taken = frozenset(w for w in running if w.name in evicted(sim))
    assert ("p" in sim.placed()) == bool(possible)
    if not possible:
        assert not taken
        return
    assert taken in possible
    assert not any(other < taken for other in possible)
    assert top(taken) == min(map(top, possible))
    alike = [other for other in possible if {w.priority for w in other | taken} == {top(taken)}]
    assert all(lost(taken) <= lost(other) + 1e-9 for other in alike)


@pytest.mark.parametrize("seed", range(15))
def test_at_rest_no_waiter_could_preempt(make_sim, seed):
    rng = random.Random(seed)
    nodes = ["n1", "n2"]
    sim = make_sim({"plugins": {"disabled": ["reservation"]}}, check_when_settled=True)
    start(sim, *(node(name, CPU, f"{MEMORY}Gi") for name in nodes))
    works = {}
    for step in range(50):
        if rng.random() < 0.4 and sim.placed():
            sim.finish(rng.choice(sorted(sim.placed())))
        else:
            work = Work(f"w{step}", rng.randint(1, 6), rng.randint(1, 3), rng.choice([0, 5, 5, 50]))
            works[work.name] = work
            sim.apply(work.manifest())
        sim.settle()
        running = [works[name]._replace(node=on) for name, on in sim.placed().items()]
        for name in sim.pending():
            assert not any(True for _ in ways(running, works[name], nodes, 0)), f"{name} at step {step}"
    assert len(evicted(sim)) == len(set(evicted(sim)))


@pytest.mark.parametrize("seed", range(4))
def test_a_steady_load_stops_evicting(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim(termination="grace")
    start(sim, *(node(f"n{index}", CPU) for index in range(3)))
    for priority in (0, 10, 5, 20):
        sim.apply(deployment(f"d{priority}", 3, pod("x", rng.randint(2, 4), priority=priority)))
        sim.advance(rng.randint(0, 40))
    sim.advance(300)
    settled = evicted(sim)
    sim.advance(5000)
    assert settled
    assert evicted(sim) == settled


@pytest.mark.parametrize("seed", range(6))
def test_every_job_starts_and_no_wake_up_is_missed_while_room_is_held(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim({"gangs": {"reserveAfterSeconds": 20}}, termination="grace", check_when_settled=True)
    start(sim, node("n1", CPU), node("n2", CPU))
    for index in range(40):
        seconds = rng.randint(10, 150)
        declared = {"activeDeadlineSeconds": seconds + 20} if rng.random() < 0.7 else {}
        size, priority = rng.choice([1, 1, 2, 3, 6]), rng.choice([0, 0, 0, 5])
        notes = {RUN_SECONDS: str(seconds)}
        sim.apply(
            pod(f"j{index}", size, priority=priority, restartPolicy="Never", annotations=notes, **declared)
        )
        sim.advance(rng.randint(0, 20))
    sim.advance(4000)
    assert (sim.pending(), sim.placed(), dict(sim.cluster.holds)) == ({}, {}, {})
