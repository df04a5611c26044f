"""Work queues for controllers."""

from collections import deque
from collections.abc import Callable, Coroutine, Hashable
from typing import Any, Generic, TypeVar

from muster.core.runtime.faults import Faults
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Timer, Timers
from muster.framework.cluster import Retry
from muster.model.backoff import backoff

K = TypeVar("K", bound=Hashable)

_FIRST_RETRY_SECONDS = 0.1
_LAST_RETRY_SECONDS = 30


class WorkQueue(Generic[K]):
    def __init__(self, run: Callable[[K], Coroutine[Any, Any, None]], pool: "Reconcilers") -> None:
        self._run = run
        self._pool = pool
        self._marked: set[K] = set()
        self._running: set[K] = set()
        self._later: dict[K, Timer] = {}
        self._failures: dict[K, int] = {}

    def mark(self, key: K, after: float = 0) -> None:
        timers = self._pool.timers
        if after > 0:
            when, timer = timers.now() + after, self._later.get(key)
            if timer is None or when < timer.when:
                timers.cancel(timer)
                self._later[key] = timers.at(when, lambda: self._due(key))
        elif key not in self._marked:
            self._marked.add(key)
            if key not in self._running:
                self._pool.due.append((self, key))

    def begin(self, key: K) -> None:
        self._marked.discard(key)
        self._running.add(key)
        self._pool.tasks.start(self._run(key), lambda _, error: self._ended(key, error))

    def _due(self, key: K) -> None:
        del self._later[key]
        self.mark(key)

    def _ended(self, key: K, error: Exception | None) -> None:
        self._running.discard(key)
        if key in self._marked:
            self._pool.due.append((self, key))
        if error is None:
            self._failures.pop(key, None)
            return
        if not isinstance(error, Retry):
            self._pool.faults.report("controller", self._run.__qualname__, error)
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        self.mark(key, backoff(failures, _FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS))


class Reconcilers:
    def __init__(self, timers: Timers, tasks: Tasks, faults: Faults) -> None:
        self.timers = timers
        self.tasks = tasks
        self.faults = faults
        self.due: deque[tuple[WorkQueue[Any], Hashable]] = deque()

    def run(self) -> bool:
        if not self.due:
            return False
        queue, key = self.due.popleft()
        queue.begin(key)
        return True
