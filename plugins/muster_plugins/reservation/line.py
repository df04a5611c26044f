"""The units that lack only room, in the order in which they get a turn at having it held."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import count

from sortedcontainers import SortedDict

from muster.framework import Unit

_MAX_DOUBLINGS = 5
# Even an end that is declared is not waited for longer than this without progress.
_LONGEST_PATIENCE_SECONDS = 24 * 3600


@dataclass(slots=True, eq=False)
class Waiter:
    unit: Unit
    serial: int
    # How many of its holds have expired.
    turns: int = 0

    @property
    def doubling(self) -> int:
        return 1 << min(self.turns, _MAX_DOUBLINGS)

    def deadline(self, progressed: float, start: float | None, patience: float) -> float:
        """When its turn ends, if it waits for work that will finish."""
        if start is None:
            return progressed + patience * self.doubling
        return min(max(start, progressed), progressed + _LONGEST_PATIENCE_SECONDS) + patience

    @property
    def likeness(self) -> Hashable:
        unit = self.unit
        return unit.standing.lane, unit.need, len(unit.pods), frozenset(pod.shape for pod in unit.pods)


@dataclass(slots=True)
class _Rest:
    until: float
    # `Line.changes` when it began. It goes on for as long as nothing happens in the cluster.
    changes: int
    waiters: dict[Waiter, None]


class Line:
    def __init__(self) -> None:
        self.waiters: dict[str, Waiter] = {}
        # Counts what might give a resting waiter a better chance.
        self.changes = 0
        self._serials = count()
        # Oldest first, by lane and priority.
        self._queues: dict[tuple[str, int], SortedDict[tuple[float, int], Waiter]] = {}
        self._rests: dict[Hashable, _Rest] = {}

    @property
    def resting(self) -> bool:
        return bool(self._rests)

    def rests(self, key: str) -> bool:
        waiter = self.waiters.get(key)
        rest = self._rests.get(waiter.likeness) if waiter and self._rests else None
        return rest is not None and waiter in rest.waiters

    def join(self, unit: Unit) -> bool:
        """False if it was there already, as it is now."""
        old = self.waiters.get(unit.key)
        # A group's unit is made anew at each write to its status, which is no reason to end its rest.
        if old is not None and (old.unit is unit or _essence(old.unit) == _essence(unit)):
            old.unit = unit
            return False
        self.leave(unit.key)
        waiter = Waiter(unit, old.serial, old.turns) if old else Waiter(unit, next(self._serials))
        self.waiters[unit.key] = waiter
        self._enqueue(waiter)
        return True

    def leave(self, key: str) -> None:
        waiter = self.waiters.pop(key, None)
        if waiter is not None and not self._dequeue(waiter):
            likeness = waiter.likeness
            del self._rests[likeness].waiters[waiter]
            if not self._rests[likeness].waiters:
                del self._rests[likeness]

    def rest(self, waiter: Waiter, until: float) -> None:
        """Those that are like it would fare no better, so they rest with it."""
        if self._dequeue(waiter):
            self._rests.setdefault(waiter.likeness, _Rest(until, self.changes, {})).waiters[waiter] = None

    def rouse(self, now: float) -> float | None:
        """End the rests that are over. Returns when the next one will be."""
        ends = []
        for likeness, rest in list(self._rests.items()):
            if rest.changes == self.changes:
                continue
            if rest.until > now:
                ends.append(rest.until)
                continue
            for waiter in self._rests.pop(likeness).waiters:
                self._enqueue(waiter)
        return min(ends, default=None)

    def heads(self) -> Iterator[Waiter]:
        """The oldest of each lane and priority."""
        for key in list(self._queues):
            while key in self._queues:
                waiter = self._queues[key].peekitem(0)[1]
                if not self._rests or waiter.likeness not in self._rests:
                    yield waiter
                    break
                self.rest(waiter, 0)

    def _enqueue(self, waiter: Waiter) -> None:
        standing = waiter.unit.standing
        key = standing.lane, standing.priority
        if key not in self._queues:
            self._queues[key] = SortedDict()
        self._queues[key][standing.since, waiter.serial] = waiter

    def _dequeue(self, waiter: Waiter) -> bool:
        standing = waiter.unit.standing
        key, place = (standing.lane, standing.priority), (standing.since, waiter.serial)
        if place not in self._queues.get(key, ()):
            return False
        del self._queues[key][place]
        if not self._queues[key]:
            del self._queues[key]
        return True


def _essence(unit: Unit) -> object:
    return unit.standing, unit.need, unit.detail, [(pod.uid, pod.shape) for pod in unit.pods]
