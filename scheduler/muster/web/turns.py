"""Does the page's work on the scheduler's own loop, in short turns and within a share of its time."""

import asyncio
import math
from collections.abc import Callable, Generator, Iterable
from itertools import islice
from typing import Generic, ParamSpec, TypeVar

from muster.core.runtime.timers import Clock

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

# Work that yields wherever the scheduler may run. Anything that it has not copied may change there.
Steps = Generator[None, None, T]

_TURN_SECONDS = 0.01
_ITEMS_PER_STEP = 100
# All readers together get this share of the time, and may be so many seconds of work ahead of it.
_SHARE, _BURST_SECONDS = 0.25, 5
# Keeping one view fresh takes at most this share.
_VIEW_SHARE = 0.05
_PATIENCE_SECONDS = 0.3
# A view that is not asked for within so long of going stale has no reader.
_IDLE_SECONDS = 10


class Busy(Exception):
    """The page has had its share of the time."""


def collect(items: Iterable[T], read: Callable[[T], U | None]) -> Steps[list[U]]:
    """What `read` makes of each item, without the Nones."""
    found: list[U] = []
    remaining = iter(items)
    while batch := list(islice(remaining, _ITEMS_PER_STEP)):
        found += (value for item in batch if (value := read(item)) is not None)
        yield
    return found


class Turns:
    def __init__(self, now: Clock) -> None:
        self.now = now
        self._turn = asyncio.Lock()
        # When the work done so far will be within its share.
        self._paid_at = -math.inf

    def admit(self) -> None:
        if (self._paid_at - self.now()) * _SHARE > _BURST_SECONDS:
            raise Busy

    async def run(self, steps: Steps[T]) -> T:
        return (await self.timed(steps))[0]

    async def timed(self, steps: Steps[T]) -> tuple[T, float]:
        """The result, and the seconds that its own turns took."""
        spent = 0.0
        while True:
            async with self._turn:
                # With the lock held, so that the scheduler runs between any two turns, whoever has them.
                await asyncio.sleep(0)
                began = self.now()
                try:
                    while self.now() - began < _TURN_SECONDS:
                        next(steps)
                except StopIteration as done:
                    return done.value, spent + self.now() - began
                finally:
                    turn = self.now() - began
                    self._paid_at = max(self._paid_at, began) + turn / _SHARE
            spent += turn


class Shared(Generic[P, T]):
    """A view of the cluster that all readers share. The dearer it is, the longer it is kept."""

    def __init__(self, turns: Turns, build: Callable[P, Steps[T]]) -> None:
        self._turns = turns
        self._build = build
        self._building: asyncio.Task[T] | None = None
        self._fresh_until = -math.inf
        self._value: T | None = None

    async def get(self, *args: P.args, **kwargs: P.kwargs) -> T:
        """If a new one takes long, the last is given meanwhile."""
        last = self._value
        if last is not None and self._turns.now() < self._fresh_until:
            return last
        if self._building is None:
            self._building = asyncio.create_task(self._renew(self._build(*args, **kwargs)))
        building = self._building
        await asyncio.wait([building], timeout=None if last is None else _PATIENCE_SECONDS)
        return building.result() if building.done() or last is None else last

    def forget_if_stale(self) -> bool:
        """It refers to pods and nodes, which must not be kept for a reader who has gone."""
        if stale := self._building is None and self._turns.now() >= self._fresh_until + _IDLE_SECONDS:
            self._value = None
        return stale

    async def _renew(self, steps: Steps[T]) -> T:
        try:
            self._value, spent = await self._turns.timed(steps)
            self._fresh_until = self._turns.now() + spent / _VIEW_SHARE
            return self._value
        finally:
            self._building = None
