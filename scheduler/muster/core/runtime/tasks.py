"""State machines written as coroutines, and stepped by the core itself.

A commit or a controller reads top to bottom, yet nothing here does I/O or reads a real clock: a task
stops at a call, a time or a condition, and goes on when the shell has supplied it.
"""

import types
from collections import deque
from collections.abc import Callable, Coroutine, Generator, Hashable, Iterable
from typing import Any, TypeVar

from muster.core.runtime.faults import Faults
from muster.core.runtime.outbox import Outbox
from muster.core.runtime.timers import Timers
from muster.model.calls import Call, Reply
from muster.model.objects import AnyKind

T = TypeVar("T")

_BATCH = 64


class Task:
    __slots__ = ("coroutine", "done", "ready")

    def __init__(
        self,
        coroutine: Coroutine[Any, Any, Any],
        done: Callable[[Any, Exception | None], object] | None,
        ready: "deque[tuple[Task, Any]]",
    ) -> None:
        self.coroutine = coroutine
        self.done = done
        self.ready = ready

    def __call__(self, value: Any = None) -> None:
        """Go on, with this as the result of the `await`."""
        self.ready.append((self, value))

    def __del__(self) -> None:
        # A core may be dropped at any instant, as in a crash. Unstarted tasks are then no mistake.
        self.coroutine.close()


class _Stop:
    __slots__ = ("arm",)

    def __init__(self, arm: Callable[[Task], object]) -> None:
        self.arm = arm


_AWAITABLE = Call, _Stop
_NOT_ASYNCIO = "a plugin may await only what Cluster offers, not asyncio"


@types.coroutine
def _suspend(request: Call | _Stop) -> Generator[Any, Any, Any]:
    return (yield request)


class Tasks:
    def __init__(
        self, timers: Timers, outbox: Outbox, faults: Faults, in_transaction: Callable[[], bool]
    ) -> None:
        self._timers = timers
        self._outbox = outbox
        self._faults = faults
        self._in_transaction = in_transaction
        self._ready: deque[tuple[Task, Any]] = deque()
        self._yielded: deque[Task] = deque()
        self.watching: dict[tuple[tuple[str, str], str], dict[Callable[[], None], None]] = {}
        self._turns: dict[Hashable, deque[Task]] = {}
        self._to_test: dict[Callable[[], None], None] = {}

    def spawn(
        self, coroutine: Coroutine[Any, Any, T], done: Callable[[T, Exception | None], object] | None = None
    ) -> None:
        self._ready.append((Task(coroutine, done, self._ready), None))

    def start(
        self, coroutine: Coroutine[Any, Any, T], done: Callable[[T, Exception | None], object] | None = None
    ) -> None:
        """Like `spawn`, but run it at once as far as it goes."""
        self._advance(Task(coroutine, done, self._ready), None)

    def run(self) -> bool:
        """Advance some of the tasks that can go on. False if none can."""
        ready = self._ready
        if not (ready or self._yielded or self._to_test):
            return False
        if self._to_test:
            tests, self._to_test = self._to_test, {}
            for test in tests:
                test()
        if self._yielded:
            self._advance(self._yielded.popleft(), None)
        for _ in range(min(len(ready), _BATCH)):
            self._advance(*ready.popleft())
        return True

    @property
    def backlog(self) -> int:
        return len(self._ready)

    def changed(self, kind: AnyKind, key: str) -> None:
        for watched in (key, ""):
            self._to_test.update(self.watching.get((kind.resource, watched), ()))

    async def send(self, call: Call) -> Reply:
        reply: Reply = await _suspend(call)
        return reply

    async def sleep(self, seconds: float) -> None:
        if seconds <= 0:
            await _suspend(_Stop(self._yielded.append))
        else:
            await _suspend(_Stop(lambda task: self._timers.at(self._timers.now() + seconds, task)))

    async def until(
        self, condition: Callable[[], object], on: AnyKind, key: str = "", *, timeout: float
    ) -> bool:
        deadline = self._timers.now() + timeout
        while not condition():
            if self._timers.now() >= deadline:
                return False
            await _suspend(_Stop(lambda task: self._watch(task, (on.resource, key), deadline)))
        return True

    async def gather(self, coroutines: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        children = list(coroutines)
        results: dict[int, T] = {}
        errors: list[Exception] = []

        def fork(parent: Task) -> None:
            def collector(index: int) -> Callable[[T, Exception | None], None]:
                def collect(result: T, error: Exception | None) -> None:
                    results[index] = result
                    if error:
                        errors.append(error)
                    if len(results) == len(children):
                        parent()

                return collect

            for index, child in enumerate(children):
                self.spawn(child, collector(index))

        if children:
            await _suspend(_Stop(fork))
        if errors:
            raise errors[0]
        return [results[index] for index in range(len(children))]

    async def in_turn(self, key: Hashable, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """`Cluster.in_turn`."""
        if key in self._turns:
            await _suspend(_Stop(self._turns[key].append))
        waiting = self._turns.setdefault(key, deque())
        try:
            return await work()
        finally:
            if waiting:
                waiting.popleft()()
            else:
                del self._turns[key]

    def _watch(self, task: Task, watched: tuple[tuple[str, str], str], deadline: float) -> None:
        def wake() -> None:
            self._timers.cancel(timer)
            self._to_test.pop(wake, None)
            del self.watching[watched][wake]
            if not self.watching[watched]:
                del self.watching[watched]
            task()

        timer = self._timers.at(deadline, wake)
        self.watching.setdefault(watched, {})[wake] = None

    def _advance(self, task: Task, value: Any) -> None:
        coroutine = task.coroutine
        try:
            request = coroutine.send(value)
            while type(request) not in _AWAITABLE or self._in_transaction():
                misuse = "await inside a transaction" if type(request) in _AWAITABLE else _NOT_ASYNCIO
                request = coroutine.throw(RuntimeError(misuse))
        except StopIteration as end:
            if task.done:
                task.done(end.value, None)
        except Exception as error:
            if task.done:
                task.done(None, error)
            else:
                self._faults.report("task", getattr(coroutine, "__qualname__", "the background"), error)
        else:
            if type(request) is Call:
                self._outbox.put(request, task)
            else:
                request.arm(task)
