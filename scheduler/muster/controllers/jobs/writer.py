"""Writes to a Job, each with the record of what muster has done."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from muster.controllers.jobs import adapter
from muster.controllers.jobs.record import PodSetRecord, Record, State
from muster.controllers.jobs.tracked import Tracked
from muster.framework import (
    Cluster,
    Reply,
    Retry,
)
from muster.model.operator_job import GenericJob


class Writer:
    def __init__(self, cluster: Cluster, seen: Callable[[GenericJob], None]) -> None:
        """`seen` is given each version that the server returns, which the watch may not have shown yet."""
        self._cluster = cluster
        self._seen = seen

    def record(self, tracked: Tracked, state: State, **fields: Any) -> Record:
        job = tracked.job
        changes_spec = state != "Suspended" or not job.suspended
        if not tracked.batch and state in ("Admitted", "Revealed"):
            fields["resumed_at"] = int(self._cluster.now())
        if state != "Admitted" and tracked.record:
            fields.setdefault("preempted", tracked.record.preempted)
        generation = job.metadata.generation + changes_spec
        return replace(Record(tracked.uid, state, generation, ran_seconds=tracked.ran_seconds), **fields)

    def _ran(self, tracked: Tracked) -> int:
        if tracked.started is None:
            return tracked.ran_seconds
        until = (tracked.batch and tracked.batch.suspended_at) or self._cluster.now()
        return tracked.ran_seconds + max(0, int(until - tracked.started))

    async def suspend(self, tracked: Tracked, **fields: Any) -> Reply:
        misfit = tracked.misfit or {}
        excess = {name: PodSetRecord(excess=misfit.get(name, {})) for name in tracked.sets}
        record = self.record(tracked, "Suspended", ran_seconds=self._ran(tracked), **fields)
        return await self.write(tracked, adapter.suspend(tracked.job, record.with_sets(tracked.job, excess)))

    async def cede(self, tracked: Tracked) -> Reply:
        """Note that a person has had the last word."""
        ran = self._ran(tracked) if tracked.job.suspended else tracked.ran_seconds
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
