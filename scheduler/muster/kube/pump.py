"""Runs the core on the event loop, and sends the calls that it makes."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from muster.core.runtime.port import Core
from muster.kube.listing import SLICE_SECONDS
from muster.model.calls import Call, Rank, Reply


def steady_clock() -> Callable[[], float]:
    """Seconds since the epoch that never jump, whatever happens to the wall clock."""
    offset = time.time() - time.monotonic()
    return lambda: offset + time.monotonic()


class Pump:
    def __init__(
        self, core: Core, send: Callable[[Call], Awaitable[Reply]], clock: Callable[[], float], senders: int
    ) -> None:
        self.in_flight = 0
        self._core = core
        self._send = send
        self._clock = clock
        self._senders = senders
        # A slow events API must leave senders free for binds.
        self._events_left = max(1, senders // 2)
        self._idle: list[asyncio.Future[Call]] = []
        self._loop = asyncio.get_running_loop()
        self._input: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_for: float | None = None

    @property
    def quiet(self) -> bool:
        """The core has nothing to do for now, and no call waits or is in flight."""
        return self._input is not None and not self.in_flight

    def wake(self) -> None:
        waiter, self._input = self._input, None
        if waiter and not waiter.done():
            waiter.set_result(None)

    async def run(self) -> None:
        try:
            async with asyncio.TaskGroup() as tasks:
                for _ in range(self._senders):
                    tasks.create_task(self._sender())
                await asyncio.sleep(0)
                await self._drive()
        finally:
            if self._timer:
                self._timer.cancel()

    async def _drive(self) -> None:
        step = self._core.step
        while True:
            until = time.monotonic() + SLICE_SECONDS
            while (busy := step()) and time.monotonic() < until:
                pass
            while self._idle and (call := self._take()):
                self._idle.pop().set_result(call)
                busy = True  # The core stops deciding while binds pile up, and may now go on.
            if busy:
                await asyncio.sleep(0)
            else:
                self._set_timer(self._core.next_deadline())
                self._input = self._loop.create_future()
                await self._input

    def _set_timer(self, deadline: float | None) -> None:
        """A timer that is due sooner is left alone: waking early costs less than a timer for each call."""
        if deadline is None or (self._timer_for is not None and self._timer_for <= deadline):
            return
        if self._timer:
            self._timer.cancel()
        self._timer_for = deadline
        self._timer = self._loop.call_later(max(deadline - self._clock(), 0) + 0.001, self._ring)

    def _ring(self) -> None:
        self._timer = self._timer_for = None
        self.wake()

    def _take(self) -> Call | None:
        call = self._core.next_call(Rank.EVENT if self._events_left else Rank.STATUS)
        if call:
            self.in_flight += 1
            self._events_left -= call.rank == Rank.EVENT
        return call

    async def _sender(self) -> None:
        call = None
        while True:
            if call is None:
                self._idle.append(handed := self._loop.create_future())
                call = await handed
            reply = await self._send(call)
            self.in_flight -= 1
            self._events_left += call.rank == Rank.EVENT
            self._core.resolve(call, reply)
            self.wake()
            call = self._take()
