"""Callbacks due at times on the clock that the core was given."""

import heapq
from collections.abc import Callable
from itertools import count

Clock = Callable[[], float]


class Timer:
    __slots__ = ("callback", "when")

    def __init__(self, when: float, callback: Callable[[], object]) -> None:
        self.when = when
        self.callback: Callable[[], object] | None = callback


class Timers:
    def __init__(self, clock: Clock) -> None:
        self.now = clock
        self._heap: list[tuple[float, int, Timer]] = []
        self._sequence = count()
        self._cancelled = 0

    def __len__(self) -> int:
        return len(self._heap)

    def at(self, when: float, callback: Callable[[], object]) -> Timer:
        timer = Timer(when, callback)
        heapq.heappush(self._heap, (when, next(self._sequence), timer))
        return timer

    def cancel(self, timer: Timer | None) -> None:
        if timer is None or timer.callback is None:
            return
        timer.callback = None
        self._cancelled += 1
        # Most timers are long timeouts that never fire. Left alone, they would fill the heap.
        if self._cancelled > 64 + len(self._heap) // 2:
            self._heap = [item for item in self._heap if item[2].callback is not None]
            heapq.heapify(self._heap)
            self._cancelled = 0

    def next_due(self) -> float | None:
        heap = self._heap
        while heap and heap[0][2].callback is None:
            heapq.heappop(heap)
            self._cancelled -= 1
        return heap[0][0] if heap else None

    def fire(self, limit: int = 256) -> bool:
        """Run callbacks that are due. False if there were none."""
        now = self.now()
        fired = 0
        while fired < limit and (due := self.next_due()) is not None and due <= now:
            timer = heapq.heappop(self._heap)[2]
            callback, timer.callback = timer.callback, None
            assert callback is not None
            callback()
            fired += 1
        return fired > 0
