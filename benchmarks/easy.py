"""EASY backfill on nodes, as a baseline: first come, first served, and room for the first that must wait.

A later job starts if it ends, as declared, before the first can start, or leaves the first enough then.
It decides at every arrival and end, takes no time to do so, and puts each job on the fullest nodes.
"""

from collections import deque
from collections.abc import Sequence
from heapq import heappop, heappush
from math import inf

from benchmarks.days import GPUS_PER_NODE, NODES, Job


def easy(jobs: Sequence[Job]) -> list[float]:
    """When each job starts. A gang's members each take a whole node."""
    coming, waiting = deque(jobs), list[Job]()
    free = [GPUS_PER_NODE] * NODES
    # The real end, the declared end, the job and its nodes.
    running: list[tuple[float, float, Job, list[int]]] = []
    starts: dict[str, float] = {}

    def start(job: Job, nodes: list[int]) -> None:
        starts[job.name] = now
        waiting.remove(job)
        heappush(running, (now + job.runs, now + job.declares, job, nodes))
        _change(free, nodes, -job.gpus)

    while coming or waiting:
        now = min(coming[0].arrives if coming else inf, running[0][0] if running else inf)
        while running and running[0][0] <= now:
            _, _, ended, nodes = heappop(running)
            _change(free, nodes, ended.gpus)
        while coming and coming[0].arrives <= now:
            waiting.append(coming.popleft())
        while waiting and len(nodes := _fitting(free, waiting[0])) >= waiting[0].members:
            start(waiting[0], nodes[: waiting[0].members])
        if not waiting:
            continue
        first, then, due = waiting[0], free.copy(), now
        for _, declared, other, nodes in sorted(running, key=lambda each: each[1]):
            if declared > due and len(_fitting(then, first)) >= first.members:
                break
            _change(then, nodes, other.gpus)
            due = declared
        for job in waiting[1:]:
            nodes = _fitting(free, job)
            if len(nodes) >= job.members and now + job.declares > due:
                nodes = _not_needed(nodes, job, first, then)
                if len(nodes) >= job.members:
                    _change(then, nodes[: job.members], -job.gpus)
            if len(nodes) >= job.members:
                start(job, nodes[: job.members])
    return [starts[job.name] for job in jobs]


def _fitting(free: list[int], job: Job) -> list[int]:
    return sorted((node for node in range(NODES) if free[node] >= job.gpus), key=free.__getitem__)


def _not_needed(nodes: list[int], job: Job, first: Job, then: list[int]) -> list[int]:
    """Those of the nodes that the job may keep beyond the first one's start."""
    extra = len(_fitting(then, first)) - first.members
    needed = [node for node in nodes if then[node] >= first.gpus > then[node] - job.gpus]
    return [node for node in nodes if node not in needed[extra:]]


def _change(free: list[int], nodes: list[int], gpus: int) -> None:
    for node in nodes:
        free[node] += gpus
