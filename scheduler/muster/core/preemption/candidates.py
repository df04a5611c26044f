"""The pods that a policy may take, what stopping each would lose, and which nodes look cheapest."""

import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from muster.core.preemption.cover import Victim
from muster.core.preemption.evictions import Evictions
from muster.core.state.running import Array, Running
from muster.framework.disruption import VictimPolicy
from muster.framework.placement import Placement
from muster.framework.views import Room
from muster.model.pod import Pod

# A lane's rank and a priority. Pods that are on their way out already are below all others.
Level = tuple[tuple[float, ...], float]
LEAVING: Level = (), -math.inf

# With more levels than this, estimates take several together.
_ESTIMATED_LEVELS = 16
_BITS_PER_LEVEL = 112
_COLUMNS = "row", "lane", "grade", "created", "started"


class Estimate(NamedTuple):
    """By row: the least that room for one more pod can cost. Levels are indexes into `Candidates.levels`."""

    level: Array
    lost_work: Array
    # For each level that was looked at, the pods that each row could take with all up to it gone.
    copies: list[Array]


class Candidates:
    """A copy, so a search may yield. Candidates are known by their index here. Make it in a what-if."""

    def __init__(self, running: Running, evictions: Evictions, policy: VictimPolicy, now: float) -> None:
        self._running = running
        self._evictions = evictions
        self._policy = policy
        self._now = now
        pool, leaving = running.below(policy.lanes), running.leaving_slots()
        pool[leaving] = True
        slots = self._slots = np.flatnonzero(pool)
        self._placements = running.placements_for(self) if len(slots) else []
        columns = {name: running.columns[name][slots] for name in _COLUMNS}
        self.rows, self._created = columns["row"], columns["created"]
        self.sizes = running.sizes(slots)
        # A pod that has just started still counts by its size.
        self.ages = np.maximum(now - columns["started"], 0) + 1
        self._lanes, self._grades = columns["lane"], columns["grade"]
        gone = np.searchsorted(slots, leaving)
        self._lanes[gone] = self._grades[gone] = self.ages[gone] = 0
        self.levels, self.level = self._graded()
        self._requests: dict[str, Array] = {}
        self._victims: dict[int, Victim] = {}
        # By group or controller and spec: such pods take the same others with them.
        self._wholes: dict[Hashable, tuple[tuple[Placement, ...], float]] = {}

    def __len__(self) -> int:
        return len(self._slots)

    def keep(self, names: Iterable[str]) -> None:
        self._requests = {name: self._running.requests(name)[self._slots] for name in names}

    def placement(self, index: int) -> Placement:
        placement: Placement = self._placements[self._slots[index]]
        return placement

    def on(self, row: int) -> list[int]:
        return self.in_order(np.flatnonzero(self.rows == row), self.ages)

    def in_order(self, indexes: Array, *keys: Array) -> list[int]:
        """By level, then by the keys, then the latest made."""
        order = np.lexsort(
            (-self._created[indexes], *(key[indexes] for key in keys[::-1]), self.level[indexes])
        )
        ordered: list[int] = indexes[order].tolist()
        return ordered

    def victim(self, index: int) -> Victim:
        if index not in self._victims:
            first, (lane, priority) = self.placement(index), self._grade(index)
            placements: tuple[Placement, ...] = (first,)
            work = float(self.sizes[index] * self.ages[index])
            if work and (whole := self._whole(first.pod)):
                placements, work = (first, *(p for p in whole[0] if p is not first)), whole[1]
            self._victims[index] = Victim(placements, lane, priority, work, _loss(self.level[index], work))
        return self._victims[index]

    def grown(self, victim: Victim, placements: tuple[Placement, ...]) -> Victim:
        """The victim, with these going in place of its own."""
        work, level = self.lost_work(placements), (victim.loss.bit_length() - 1) // _BITS_PER_LEVEL
        return victim._replace(placements=placements, lost_work=work, loss=_loss(level, work))

    def least_loss(self, index: int) -> int:
        return _loss(self.level[index], self.sizes[index] * self.ages[index])

    def lost_work(self, placements: Sequence[Placement]) -> float:
        """Resources times time run."""
        running = self._running
        slots = running.slots_of(placements)
        ages = np.maximum(self._now - running.columns["started"][slots], 0) + 1
        if len(placements) > 1:
            ages += self._evictions.restart_seconds(placements[0].pod)
        return float(running.sizes(slots) @ ages)

    def by_rank(self, key: Array) -> Iterator[int]:
        """For their quota: by level, then by the key. A lane's rank may rise, so it is asked each time."""
        lines: dict[int, list[int]] = {}
        order = self.in_order(np.arange(len(self)), key)[::-1]
        for index, lane in zip(order, self._lanes[order].tolist(), strict=True):
            lines.setdefault(lane, []).append(index)

        def head(lane: int) -> tuple[Level, float, int]:
            index = lines[lane][-1]
            return self.level_now(*self._grade(index)), key[index], lane

        heads = sorted(map(head, lines))
        while heads:
            first = heappop(heads)
            lane = first[-1]
            if head(lane) <= first:
                name, priority = self._grade(lines[lane][-1])
                if priority > -math.inf and self._policy.spent(name):
                    continue
                yield lines[lane].pop()
            if lines[lane]:
                heappush(heads, head(lane))

    def level_now(self, lane: str, priority: float) -> Level:
        return LEAVING if priority == -math.inf else (self._policy.rank(lane), priority)

    def estimate(self, needs: Mapping[str, float], free: Room, *, alone: bool) -> Estimate:
        """`alone` says that room for just one pod is wanted, so no victim's cost is shared."""
        size = len(next(iter(free.values())))
        had = copies(free, needs)
        estimate = Estimate(np.full(size, len(self.levels)), np.zeros(size), [had])
        step = -(-len(self.levels) // _ESTIMATED_LEVELS)
        bands = self.level // step if step > 1 else self.level
        all_work = self.sizes * self.ages
        for band, level in enumerate(range(0, len(self.levels), step)):
            these = np.flatnonzero(bands == band)
            rows, requests = self.rows[these], {name: self._requests[name][these] for name in needs}
            before = free
            free = {name: before[name] + np.bincount(rows, requests[name], size) for name in needs}
            estimate.copies.append(copies(free, needs))
            opened = (estimate.copies[-1] > had) & (estimate.copies[-2] == had)
            if not opened.any():
                continue
            work = all_work[these]
            least = _least(rows, work, size) if alone else np.zeros(size)
            for name, amount in needs.items():
                lacking = ((had + 1) * amount - before[name])[rows]
                # Where any one victim would do, the cheapest is the bound already.
                if (lacking > (requests[name] if alone else 0)).any():
                    cost = np.maximum(lacking, 0) * (work / np.maximum(requests[name], 1e-9))
                    least = np.maximum(least, _least(rows, cost, size))
            np.copyto(estimate.level, level, where=opened)
            np.copyto(estimate.lost_work, least, where=opened)
        return estimate

    def _grade(self, index: int) -> tuple[str, float]:
        grade: tuple[str, float] = self._running.grades[self._grades[index]]
        return grade

    def _graded(self) -> tuple[list[Level], Array]:
        """The levels in order, and each candidate's index among them."""
        grades = self._running.grades
        by_grade = np.zeros(len(grades), np.intp)
        by_grade[self._grades] = 1
        found = np.flatnonzero(by_grade)
        levels = [self.level_now(*grades[grade]) for grade in found.tolist()]
        indexes = {level: index for index, level in enumerate(sorted(set(levels)))}
        by_grade[found] = [indexes[level] for level in levels]
        return list(indexes), by_grade[self._grades]

    def _whole(self, pod: Pod) -> tuple[tuple[Placement, ...], float] | None:
        key = self._evictions.work_of(pod) or pod.shape.owner or pod.uid, id(pod.shape.spec)
        if key not in self._wholes and len(placements := self._evictions.whole_placed([pod])) > 1:
            self._wholes[key] = tuple(placements), self.lost_work(placements)
        return self._wholes.get(key)


def _loss(level: int, work: float) -> int:
    return (1 + round(work * 1e18)) << (int(level) * _BITS_PER_LEVEL)


def copies(free: Room, needs: Mapping[str, float]) -> Array:
    counts: Array = reduce(np.minimum, (free[name] / amount for name, amount in needs.items()))
    return np.floor(np.maximum(counts, 0, out=counts), out=counts)


def _least(rows: Array, values: Array, size: int) -> Array:
    least = np.full(size, 1e30)
    np.minimum.at(least, rows, values)
    return least
