"""Seeded busy days on a GPU cluster, and the loop that replays one on muster in simulated time."""

import math
import random
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import click

from muster.offline import Simulation
from muster.offline.store import Change
from muster.offline.values import POD, is_finished
from muster.sandbox import Manifest
from muster.sandbox.builders import node, pod
from muster.sandbox.runtime import RUN_SECONDS

HOUR = 3600
DAY = 24 * HOUR
NODES, GPUS_PER_NODE = 64, 8
GPUS = NODES * GPUS_PER_NODE
# Members and the GPUs of each, with how many of a thousand jobs have that size.
SIZES = {
    (1, 1): 450,
    (1, 2): 120,
    (1, 4): 120,
    (1, 8): 150,
    (2, 8): 60,
    (4, 8): 50,
    (8, 8): 30,
    (16, 8): 15,
    (32, 8): 5,
}
_SHORTEST_SECONDS, _LONGEST_SECONDS = 300, 4 * HOUR
_LONGEST_DRAIN_SECONDS = 10 * DAY


class Job(NamedTuple):
    name: str
    arrives: int
    members: int
    # Of each member.
    gpus: int
    runs: int
    declares: int


class Run(NamedTuple):
    """One pod's time on a node, in seconds from the start of the day."""

    node: str
    start: float
    end: float
    gpus: int
    finished: bool


def arrivals(
    seed: int, seconds: int = DAY, *, load: float = 0.97, sizes: dict[tuple[int, int], int] = SIZES
) -> list[Job]:
    """Jobs come at random moments, and together ask for `load` of all GPU time. Users overestimate."""
    rng = random.Random(seed)
    jobs: list[Job] = []
    left = load * GPUS * seconds
    while left > 0:
        [(members, gpus)] = rng.choices(list(sizes), list(sizes.values()))
        runs = run_time(rng)
        # The last job is cut short, so that every day has the same load.
        runs = min(runs, math.ceil(left / (members * gpus)))
        declares = math.ceil(runs * rng.uniform(1.1, 2.5))
        jobs.append(Job(f"job{len(jobs)}", rng.randrange(seconds), members, gpus, runs, declares))
        left -= members * gpus * runs
    return sorted(jobs, key=lambda job: job.arrives)


def run_time(rng: random.Random) -> int:
    """From five minutes to four hours, each doubling as likely as the next."""
    return round(math.exp(rng.uniform(math.log(_SHORTEST_SECONDS), math.log(_LONGEST_SECONDS))))


def nodes(labels: Callable[[int], dict[str, str]] = lambda index: {}) -> list[Manifest]:
    return [node(f"n{index:02}", 64, gpu=GPUS_PER_NODE, labels=labels(index)) for index in range(NODES)]


def pods(job: Job, labels: dict[str, str] | None = None) -> list[Manifest]:
    """Named `<job>-<index>`. Several are a gang, which needs no PodGroup."""
    marks, annotations = dict(labels or {}), {RUN_SECONDS: str(job.runs)}
    if job.members > 1:
        marks["muster.dev/pod-group"] = job.name
        annotations["muster.dev/min-count"] = str(job.members)
    spec = {"restartPolicy": "Never", "activeDeadlineSeconds": job.declares}
    return [
        pod(f"{job.name}-{index}", None, gpu=job.gpus, labels=marks, annotations=annotations, **spec)  # type: ignore[arg-type]
        for index in range(job.members)
    ]


class Replay:
    """Submits jobs as they arrive, and notes where and when each pod ran. Finished pods are deleted."""

    def __init__(self, sim: Simulation, manifests: Callable[[Job], Iterable[Manifest]] = pods) -> None:
        self.sim = sim
        # By job. A pod that still runs ends at infinity.
        self.runs: dict[str, dict[str, Run]] = {}
        self._manifests = manifests
        self._began = sim.now
        self._jobs: dict[str, Job] = {}
        self._finished: list[Manifest] = []
        sim._observers.append(self._observe)

    @property
    def now(self) -> float:
        return self.sim.now - self._began

    def submit(self, job: Job, manifests: Iterable[Manifest] | None = None) -> None:
        self._jobs[job.name] = job
        self.sim.apply(*manifests or self._manifests(job))

    def play(self, jobs: Sequence[Job], between: Callable[[], object] = lambda: None) -> list[float]:
        """When each job started. `between` is called after each arrival, and while the last jobs wait."""
        for job in jobs:
            self._advance(job.arrives - self.now)
            self.submit(job)
            between()
        while late := [job.name for job in jobs if len(self.runs.get(job.name, ())) < job.members]:
            if self.now > jobs[-1].arrives + _LONGEST_DRAIN_SECONDS:
                raise click.ClickException(f"some jobs never started: {', '.join(late)}")
            self._advance(60)
            between()
        return [max(run.start for run in self.runs[job.name].values()) for job in jobs]

    def gpu_seconds(self, jobs: Iterable[str], until: float) -> float:
        runs = (run for name in jobs for run in self.runs.get(name, {}).values())
        return sum(run.gpus * max(min(run.end, until) - run.start, 0) for run in runs)

    def _advance(self, seconds: float) -> None:
        self.sim.advance(seconds)
        self.sim.calls.clear()
        while self._finished:
            if self.sim.find(each := self._finished.pop()):
                self.sim.remove(each)

    def _observe(self, change: Change) -> None:
        if change.kind != POD or not (where := change.last["spec"].get("nodeName")):
            return
        name = change.last["metadata"]["name"]
        job = self._jobs[name.rpartition("-")[0]]
        runs = self.runs.setdefault(job.name, {})
        run = runs.setdefault(name, Run(where, self.now, math.inf, job.gpus, False))
        finished = change.new is not None and is_finished(change.new)
        if run.end == math.inf and (finished or change.new is None):
            runs[name] = run._replace(end=self.now, finished=finished)
            if finished and len(runs) == job.members and all(each.finished for each in runs.values()):
                self._finished += map(self.sim.get, runs)
