"""The patches that muster sends to Jobs. Each applies only to the version on which it was decided."""

from collections.abc import Callable
from typing import Any, Literal

from muster.controllers.jobs.job import ADMISSION, CHARGE, JOB, Admission, Job
from muster.controllers.jobs.size import Size, resize_patch
from muster.controllers.jobs.tracked import Tracked
from muster.framework import STRATEGIC_PATCH, Call, Cluster, Rank, Reply

Patch = dict[str, Any]

_TRIES = 5
_LOST_REPLY_SECONDS = 5
_MAX_NOTE_BYTES = 1000
_OVERTAKEN = Reply(409, b"the Job was changed in the meantime")


class Writer:
    def __init__(self, cluster: Cluster, seen: Callable[[Job], None]) -> None:
        """`seen` is given each version that the server returns, which the watch may not have shown yet."""
        self._cluster = cluster
        self._seen = seen

    async def resume(self, tracked: Tracked, size: Size, pods: int, charge: str | None) -> Reply:
        """Resize, stamp and resume in one write. With no charge the Job is revealed, not admitted."""

        def patch(job: Job) -> Patch:
            state: Literal["Admitted", "Revealed"] = "Revealed" if charge is None else "Admitted"
            generation, resizable = (
                job.metadata.generation + 1,
                charge is None and tracked.resize_refusal == "",
            )
            admission = Admission(tracked.uid, state, generation, pods, tracked.ran_seconds, resizable)
            body = resize_patch(job, size)
            body["metadata"]["annotations"] |= {ADMISSION: admission.encode(), CHARGE: charge}
            body["spec"]["suspend"] = False
            return body

        return await self._write(tracked, patch)

    async def suspend(self, tracked: Tracked) -> Reply:
        def patch(job: Job) -> Patch:
            generation = job.metadata.generation + (not job.spec.suspend)
            admission = Admission(tracked.uid, "Suspended", generation, 0, self._ran(tracked))
            return {"metadata": _unstamped(admission), "spec": {"suspend": True}}

        return await self._write(tracked, patch)

    async def cede(self, tracked: Tracked) -> Reply:
        """Note that a person has had the last word."""

        def patch(job: Job) -> Patch:
            ran = self._ran(tracked) if job.spec.suspend else tracked.ran_seconds
            return {"metadata": _unstamped(Admission(tracked.uid, "Manual", 0, 0, ran))}

        return await self._write(tracked, patch)

    async def try_resizing(self, job: Job, size: Size) -> Reply:
        body = {"metadata": {"uid": job.metadata.uid}, "spec": resize_patch(job, size)["spec"]}
        return await self._cluster.send(_patch(job, body, dry_run=True))

    def say(self, tracked: Tracked, reason: str, note: str, *, warning: bool = False) -> None:
        """Write an event, unless the last with this reason said the same."""
        if tracked.said.get(reason, ("", 0))[0] != note:
            tracked.said[reason] = note, self._cluster.now()
            short = note.encode()[:_MAX_NOTE_BYTES].decode(errors="ignore")
            self._cluster.record(JOB, tracked.job.metadata, reason, short, warning=warning)

    def _ran(self, tracked: Tracked) -> int:
        if tracked.started is None:
            return tracked.ran_seconds
        until = tracked.job.suspended_at or self._cluster.now()
        return tracked.ran_seconds + max(0, int(until - tracked.started))

    async def _write(self, tracked: Tracked, patch: Callable[[Job], Patch]) -> Reply:
        cluster, job = self._cluster, tracked.job
        body, key = patch(job), job.metadata.key
        wanted, version = body["metadata"]["annotations"][ADMISSION], job.metadata.resource_version

        def landed() -> bool:
            return bool(tracked.job.metadata.annotations.get(ADMISSION) == wanted)

        for _ in range(_TRIES):
            versioned = {**body, "metadata": {**body["metadata"], "resourceVersion": version}}
            reply = await cluster.send(_patch(job, versioned))
            if reply.ok:
                self._seen(reply.decode(Job))
            elif reply.uncertain and await cluster.until(landed, JOB, key, timeout=_LOST_REPLY_SECONDS):
                return Reply(200)
            if reply.status != 409:
                return reply
            # The Job controller writes its status all the time, which changes nothing that was decided.
            reply = await cluster.send(Call("GET", JOB, job.metadata.namespace, job.metadata.name))
            if not reply.ok:
                return reply
            latest = reply.decode(Job)
            if _intent(latest) != _intent(job):
                self._seen(latest)
                break
            version = latest.metadata.resource_version
        return _OVERTAKEN


def _intent(job: Job) -> object:
    metadata = job.metadata
    return metadata.uid, metadata.generation, metadata.labels, metadata.annotations, job.ended


def _unstamped(admission: Admission) -> Patch:
    return {"annotations": {ADMISSION: admission.encode(), CHARGE: None}}


def _patch(job: Job, body: Patch, *, dry_run: bool = False) -> Call:
    namespace, name = job.metadata.namespace, job.metadata.name
    return Call("PATCH", JOB, namespace, name, "", body, STRATEGIC_PATCH, dry_run, rank=Rank.BIND)
