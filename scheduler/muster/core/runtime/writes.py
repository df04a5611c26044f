"""The two ways to write again after a failure: repeat the call, or read the object and decide anew."""

from collections.abc import Callable
from typing import Any, TypeVar

from muster.core.runtime.tasks import Tasks
from muster.model.backoff import backoff
from muster.model.calls import Call, Reply
from muster.model.objects import Kind

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5
_REPEATS = 3
_REPLACED = Reply(404, b"it was deleted, and another has its name")


async def pause(tasks: Tasks, failures: int) -> None:
    await tasks.sleep(backoff(failures, _FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS))


async def insist(tasks: Tasks, call: Call, done: Callable[[], bool] = bool) -> Reply:
    """Send a call that is safe to repeat, a few times if the server is in trouble and it is not `done`."""
    failures = 0
    while True:
        reply = await tasks.send(call)
        failures += 1
        # A disruption budget refuses an eviction with 429 too, which is no trouble of the server's.
        trouble = reply.uncertain if call.subresource == "eviction" else reply.transient
        if not trouble or failures == _REPEATS:
            return reply
        await pause(tasks, failures)
        if done():
            return reply


async def update(
    tasks: Tasks, kind: Kind[T], obj: T, change: Callable[[T], Call | Reply | None], *, tries: float = 5
) -> T | Reply:
    """`Cluster.update`."""
    failures, reply = 0, Reply(0)
    while isinstance(call := change(obj), Call):
        if failures >= tries:
            return reply
        reply = await tasks.send(call)
        if reply.ok:
            return reply.decode(kind.type)
        if not (reply.transient or reply.status == 409):
            return reply
        failures += 1
        if reply.transient or failures > 1:
            await pause(tasks, failures)
        read = await tasks.send(Call("GET", kind, call.namespace, call.name, rank=call.rank))
        if read.status == 404:
            return read
        if read.ok:
            stored = read.decode(kind.type)
            if _uid(stored) != _uid(obj):
                return _REPLACED
            obj = stored
    return obj if call is None else call


def _uid(obj: Any) -> object:
    return obj.metadata.uid
