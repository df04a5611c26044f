"""Takes over the jobs that Kueue had when their namespace became managed.

Kueue ignores such a namespace from then on. It would never resume a job there, nor free its quota.
"""

from collections.abc import Iterable
from typing import Any

from muster.controllers.jobs import adapter
from muster.controllers.jobs.kinds import Kinds
from muster.controllers.jobs.record import PodSetRecord, Record
from muster.controllers.jobs.routing import is_managed, is_ours, predates_move
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import (
    MERGE_PATCH,
    AnyKind,
    Call,
    Cluster,
    Controller,
    Job,
    Kind,
    ObjectChanged,
    Reply,
    Retry,
    labels,
)
from muster.model.kueue import FINALIZER, WORKLOADS, Workload, WorkloadList
from muster.model.operator_job import GenericJob

# Kueue learns of a move from its own watch, and may make a Workload or resume a job until then.
_SETTLE_SECONDS, _LAST_LOOK_SECONDS = 2, 15
_PAGE_SIZE = "500"


class FromKueue(Controller[str]):
    """Its keys are namespaces. Kueue's Workloads are not watched, as no new ones appear after a move."""

    def __init__(self, cluster: Cluster, kinds: Kinds) -> None:
        super().__init__(cluster)
        self._kinds = kinds
        # By namespace, the kinds and keys of the jobs that have Kueue's label.
        self._labelled: dict[str, set[tuple[AnyKind, str]]] = {}
        # By namespace, then by the UID of the Job.
        self._workloads: dict[str, dict[str, Workload]] = {}
        self._moved_at: dict[str, float] = {}
        self._kind: Kind[Workload] = WORKLOADS[0]

    def keys(self) -> Iterable[str]:
        return [namespace for namespace in self._labelled if is_managed(self.cluster, namespace)]

    def moved(self, namespace: str) -> None:
        """In either direction."""
        self._workloads.pop(namespace, None)
        if self.cluster.leading:
            self._moved_at[namespace] = self.cluster.now()
            self.mark(namespace, _SETTLE_SECONDS)

    def job_changed(self, event: ObjectChanged[Any]) -> None:
        stored: Any = event.new or event.old
        metadata, namespace = stored.metadata, stored.metadata.namespace
        if event.new and labels.KUEUE_QUEUE in metadata.labels:
            self._labelled.setdefault(namespace, set()).add((event.kind, metadata.key))
        elif keys := self._labelled.get(namespace):
            keys.discard((event.kind, metadata.key))
            if not keys:
                del self._labelled[namespace]
        if metadata.uid in self._workloads.get(namespace, ()):
            job = self._kinds.read(event.kind, stored)
            if job.ended or job.suspended:
                self.mark(namespace, 1)

    async def reconcile(self, key: str) -> float | None:
        last_look = self._moved_at.get(key, 0) + _LAST_LOOK_SECONDS - self.cluster.now()
        if jobs := self._jobs_in(key):
            if (workloads := self._workloads.get(key)) is None or key in self._moved_at:
                workloads = self._workloads[key] = await self._list(key, jobs)

            def kueues_order(job: GenericJob) -> tuple[bool, int, float, str]:
                workload = workloads.get(job.metadata.uid)
                priority = workload.spec.priority if workload else 0
                return job.suspended, -priority, job.metadata.created, job.metadata.name

            # One at a time, since each may start as soon as it is taken.
            done = [await self._take(job, workloads) for job in sorted(self._jobs_in(key), key=kueues_order)]
            if not all(done):
                raise Retry
        if last_look > 0:
            return max(self._moved_at.get(key, 0) + _LAST_LOOK_SECONDS - self.cluster.now(), 0)
        self._moved_at.pop(key, None)
        return None

    def _jobs_in(self, namespace: str) -> list[GenericJob]:
        cluster = self.cluster
        keys = self._labelled.get(namespace, ()) if is_managed(cluster, namespace) else ()
        stored = ((kind, cluster.objects(kind)[key]) for kind, key in keys)
        return [
            job
            for job in (
                self._kinds.read(*each)
                for each in stored
                if not self._kinds.is_part(each[0], each[1].metadata)
            )
            if not (isinstance(job, Job) and job.answers_to_another)
            and (is_ours(cluster, job) or self._predates_move(job))
        ]

    def _predates_move(self, job: GenericJob) -> bool:
        """Nothing tells this of an operator's job, since its templates are not routed."""
        return isinstance(job, Job) and predates_move(self.cluster, job)

    async def _list(self, namespace: str, jobs: list[GenericJob]) -> dict[str, Workload]:
        """Empty where Kueue is not installed."""
        for kind in WORKLOADS:
            found: dict[str, Workload] = {}
            query = {"limit": _PAGE_SIZE}
            while (reply := await self.cluster.send(Call("GET", kind, namespace, query=query))).ok:
                page = reply.decode(WorkloadList)
                found |= {each.job: each for each in page.items or () if each.job}
                if not page.metadata.next:
                    self._kind = kind
                    return found
                query = {**query, "continue": page.metadata.next}
            if reply.status == 403:
                for job in [job for job in jobs if self._predates_move(job) and not job.ended]:
                    self._warn(job, reply)
                break
            if reply.status != 404:
                raise Retry(reply.message)
        return {}

    async def _take(self, job: GenericJob, workloads: dict[str, Workload]) -> bool:
        """False if a call failed."""
        metadata, tracked, workload = job.metadata, Tracked(job), workloads.get(job.metadata.uid)
        if not is_managed(self.cluster, metadata.namespace):
            return True
        if tracked.running and workload and workload.admitted:
            # It keeps its Workload, or Kueue would suspend it if the namespace were handed back.
            return tracked.phase is Phase.ADMITTED or await self._adopt(tracked)
        if job.suspended and not job.ended and not (tracked.parked and is_ours(self.cluster, job)):
            if not (workload.spec.active if workload else tracked.parked):
                return True
            # Kueue takes back the admission of a Job that it suspends, so this one was suspended by a person.
            paused = workload and workload.admitted and tracked.record
            if not paused and not await self._enqueue(tracked):
                return False
        if workload is None:
            return True
        reply = await self._delete(workload)
        if reply.status == 403:
            self._warn(job, reply)
        elif not reply.ok and reply.status != 404:
            return False
        workloads.pop(metadata.uid, None)
        return True

    async def _adopt(self, tracked: Tracked) -> bool:
        """As an admitted job, it keeps its room between one pod and the next."""
        job, metadata = tracked.job, tracked.job.metadata
        if not job.templates:
            return True
        sets = {each.name: PodSetRecord(job.pods_wanted(each, 0)) for each in job.templates}
        since = None if tracked.batch else int(self.cluster.now())
        record = Record(metadata.uid, "Admitted", metadata.generation, resumed_at=since)
        body = adapter.note(record.with_sets(job, sets))
        body["metadata"]["annotations"] |= adapter.admitted_mark(job, "")
        return await self._write(job, body, "Kueue admitted it, and it goes on under muster's quota")

    async def _enqueue(self, tracked: Tracked) -> bool:
        metadata = tracked.job.metadata
        record = Record(metadata.uid, "Suspended", metadata.generation, ran_seconds=tracked.ran_seconds)
        note = "It waited in Kueue, and now waits in muster"
        return await self._write(tracked.job, adapter.note(record), note)

    async def _write(self, job: GenericJob, body: adapter.Json, note: str) -> bool:
        if isinstance(result := await adapter.write(self.cluster, job, body), Reply):
            return result.status == 404
        self.cluster.record(adapter.kind_of(job), job.metadata, "TakenOver", note)
        return True

    async def _delete(self, workload: Workload) -> Reply:
        name = workload.metadata.namespace, workload.metadata.name

        def without_finalizer(stored: Workload) -> Call | None:
            others = [each for each in stored.metadata.finalizers if each != FINALIZER]
            body = {"metadata": {"resourceVersion": stored.metadata.resource_version, "finalizers": others}}
            call = Call("PATCH", self._kind, *name, body=body, content_type=MERGE_PATCH)
            return call if FINALIZER in stored.metadata.finalizers else None

        if isinstance(result := await self.cluster.update(self._kind, workload, without_finalizer), Reply):
            return result
        unchanged = {"preconditions": {"uid": workload.metadata.uid}}
        return await self.cluster.send(Call("DELETE", self._kind, *name, body=unchanged))

    def _warn(self, job: GenericJob, reply: Reply) -> None:
        note = f"If Kueue has a Workload for this job, delete it to free Kueue's quota: {reply.message}"
        self.cluster.record(adapter.kind_of(job), job.metadata, "KueueWorkloadLeft", note, warning=True)
