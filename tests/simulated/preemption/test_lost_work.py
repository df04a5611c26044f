"""Within a priority, the victims are the set that loses the least work."""

import gc
import itertools
import random
from typing import NamedTuple

import pytest

from muster.core.preemption.candidates import Candidates
from muster.framework import timestamp
from tests.support.builders import GPU, node, pod
from tests.support.faults import seeds
from tests.support.quotas import RECLAIM, flavor, tenant
from tests.support.scenarios import QUEUE, run, running, victims, work

CPUS, GPUS = 8, 4
# What binds the preemptor: nodes, with or without a queue, or only its queue's quota.
SETTINGS = pytest.mark.parametrize("setting", ["no queue", "queue", "quota"])


class Running(NamedTuple):
    name: str
    node: str
    cpu: int
    gpu: int
    age: int
    priority: int


class Case:
    """Nodes that are full of CPUs, and `count` pods that must start together."""

    def __init__(self, seed, setting, count=1, priorities=(0,)):
        rng = random.Random(seed)
        self.setting, self.count = setting, count
        self.nodes = [f"n{index}" for index in range(2 if setting == "quota" else 3)]
        self.cpu, self.gpu = rng.randint(2, 6), rng.randint(0, 2)
        self.pods = []
        for name in self.nodes:
            cuts, gpus = [0, *sorted(rng.sample(range(1, CPUS), rng.randint(1, 3))), CPUS], GPUS
            for first, end in itertools.pairwise(cuts):
                gpus -= (gpu := rng.randint(0, min(gpus, 2)))
                age = rng.randint(0, 10 ** rng.randint(1, 4))
                self.pods.append(
                    Running(f"old-{name}-{first}", name, end - first, gpu, age, rng.choice(priorities))
                )

    def lost_work(self, pods):
        """Up to a constant factor: every node has the same ratio of CPUs to GPUs."""
        return sum((each.cpu / CPUS + each.gpu / GPUS) * (each.age + 1) for each in pods)

    def makes_room(self, gone):
        domains = [self.nodes] if self.setting == "quota" else [[name] for name in self.nodes]
        fits = 0
        for names in domains:
            staying = [each for each in self.pods if each.node in names and each not in gone]
            cpu = CPUS * len(names) - sum(each.cpu for each in staying)
            gpu = GPUS * len(names) - sum(each.gpu for each in staying)
            fits += min(cpu // self.cpu, gpu // self.gpu if self.gpu else cpu)
        return fits >= self.count

    def solutions(self):
        sets = (itertools.combinations(self.pods, size) for size in range(1, len(self.pods) + 1))
        return [gone for gone in itertools.chain.from_iterable(sets) if self.makes_room(gone)]

    def play(self, sim, form):
        """The victims."""
        queue = None if self.setting == "no queue" else "q"
        size = len(self.nodes) if self.setting == "quota" else 99
        scale = 9 if self.setting == "quota" else 1
        sim.apply(flavor(), *tenant("q", {"cpu": CPUS * size, GPU: GPUS * size}, preemption=RECLAIM))
        sim.apply(*(node(name, CPUS * scale, gpu=GPUS * scale) for name in self.nodes))
        for each in self.pods:
            labels = {QUEUE: queue} if queue else {}
            made = pod(
                each.name, each.cpu, gpu=each.gpu, node=each.node, priority=each.priority, labels=labels
            )
            sim.apply(made | {"status": {"phase": "Running", "startTime": timestamp(sim.now - each.age)}})
        sim.settle()
        run(sim, *work(form, "new", self.count, self.cpu, queue, gpu=self.gpu, priority=9), seconds=15)
        assert running(sim).get("new") == self.count
        return [each for each in self.pods if not sim.find(each.name)]


@SETTINGS
@pytest.mark.parametrize("seed", seeds(range(20)))
def test_a_lone_pod_costs_what_a_brute_force_finds(sim, seed, setting):
    case = Case(seed, setting)
    gone = case.play(sim, "pods")
    assert case.lost_work(gone) == pytest.approx(min(map(case.lost_work, case.solutions())))


@SETTINGS
@pytest.mark.parametrize("seed", seeds(range(10)))
def test_a_gang_costs_what_a_brute_force_finds(sim, seed, setting):
    case = Case(seed, setting, count=2)
    gone = case.play(sim, "gang job" if seed % 2 and setting != "no queue" else "gang")
    assert case.lost_work(gone) == pytest.approx(min(map(case.lost_work, case.solutions())))


@SETTINGS
@pytest.mark.parametrize(("count", "form"), [(1, "pods"), (2, "gang")])
def test_a_search_keeps_no_copy_of_the_running_pods_for_the_garbage_collector(sim, setting, count, form):
    def copies():
        return sum(type(each) is Candidates for each in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = copies()
        assert Case(0, setting, count).play(sim, form)
        assert copies() == before
    finally:
        gc.enable()


@SETTINGS
@pytest.mark.parametrize("seed", seeds(range(10)))
def test_lower_priorities_go_first_whatever_they_lose(sim, seed, setting):
    def top(pods):
        return max(each.priority for each in pods)

    case = Case(seed, setting, priorities=(0, 0, 1))
    gone = case.play(sim, "pods")
    assert top(gone) == min(map(top, case.solutions()))
    assert not any(case.makes_room(set(gone) - {spared}) for spared in gone)
    if top(gone) == 0:
        least = min(case.lost_work(each) for each in case.solutions() if top(each) == 0)
        assert case.lost_work(gone) == pytest.approx(least)


CAUSES = pytest.mark.parametrize(
    ("theirs", "ours"), [("b", "a"), ("a", "a"), (None, None)], ids=["reclaim", "one queue", "no queue"]
)


def queues(sim, cpu):
    run(sim, flavor(), *tenant("a", cpu, "all", preemption=RECLAIM), *tenant("b", 0, "all"))


@CAUSES
@pytest.mark.parametrize("restart", [False, True])
def test_of_equal_pods_the_latest_to_start_goes_though_it_was_created_first(sim, theirs, ours, restart):
    queues(sim, 3)
    run(sim, *work("pods", "waited", 1, 1, theirs, nodeSelector={"late": "yes"}))
    run(sim, node("n1", 1), node("n3", 1), *work("pods", "old", 2, 1, theirs), seconds=100)
    run(sim, node("n2", 1, labels={"late": "yes"}))
    if restart:
        sim.restart()
    run(sim, *work("pods", "new", 1, 1, ours, priority=9))
    assert victims(sim) == ["waited-0"]


@CAUSES
@pytest.mark.parametrize(("head_start", "goes"), [(10, "lone"), (1000, "g")])
def test_a_gang_is_weighed_by_all_of_its_members(sim, theirs, ours, head_start, goes):
    queues(sim, 4)
    run(sim, node("n1", 4), *work("pods", "lone", 1, 1, theirs), seconds=head_start)
    run(sim, *work("gang", "g", 3, 1, theirs), seconds=100)
    run(sim, *work("pods", "new", 1, 1, ours, priority=9), seconds=15)
    assert {name.partition("-")[0] for name in victims(sim)} == {goes}


def test_a_pod_of_absurd_size_leaves_no_rounding_error_behind(sim):
    run(sim, node("n1"), pod("small", "1001m", node="n1"))
    before = sim.cluster.running.free(["cpu"])["cpu"].copy()
    run(sim, *(pod(f"huge-{n}", "1E", node="n1") for n in range(9)))
    assert sim.cluster.running.free(["cpu"])["cpu"].min() < 0
    for n in range(9):
        sim.remove(f"huge-{n}")
    sim.settle()
    assert sim.cluster.running.free(["cpu"])["cpu"].tolist() == before.tolist()
