"""Writes to a Job, each with the record of what muster has done."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from muster.controllers.jobs import adapter
from muster.controllers.jobs.record import Record, State
from muster.controllers.jobs.tracked import Tracked
from muster.framework import (
    Cluster,
    Job,
    Reply,
    Retry,
)


class Writer:
    def __init__(self, cluster: Cluster, seen: Callable[[Job], None]) -> None:
        """`seen` is given each version that the server returns, which the watch may not have shown yet."""
        self._cluster = cluster
        self._seen = seen

    def record(self, tracked: Tracked, state: State, **fields: Any) -> Record:
        job = tracked.job
        changes_spec = state != "Suspended" or not job.spec.suspend
        generation = job.metadata.generation + changes_spec
        return replace(Record(tracked.uid, state, generation, ran_seconds=tracked.ran_seconds), **fields)

    def _ran(self, tracked: Tracked) -> int:
        if tracked.started is None:
            return tracked.ran_seconds
        until = tracked.job.suspended_at or self._cluster.now()
        return tracked.ran_seconds + max(0, int(until - tracked.started))

    async def suspend(self, tracked: Tracked) -> Reply:
        record = self.record(
            tracked, "Suspended", ran_seconds=self._ran(tracked), excess=tracked.misfit or {}
        )
        return await self.write(tracked, adapter.suspend(record))

    async def cede(self, tracked: Tracked) -> Reply:
        """Note that a person has had the last word."""
        ran = self._ran(tracked) if tracked.job.spec.suspend else tracked.ran_seconds
        return await self.write(tracked, adapter.note(Record(tracked.uid, "Manual", 0, 0, ran)))

    async def write(self, tracked: Tracked, patch: adapter.Json) -> Reply:
        result = await adapter.write(self._cluster, tracked.job, patch)
        if isinstance(result, Reply):
            return result
        self._seen(result)
        return Reply(200)


def check(reply: Reply) -> None:
    if not reply.ok:
        raise Retry(reply.message)
