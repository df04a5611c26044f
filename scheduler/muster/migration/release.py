"""Hands a namespace back. Its jobs are resumed, or go to Kueue."""

import asyncio
import time
from collections.abc import Awaitable, Collection, Iterable

from muster.controllers.jobs import adapter
from muster.controllers.jobs.kinds import Kinds
from muster.controllers.jobs.record import Record, record_of
from muster.controllers.jobs.routing import ROUTED
from muster.controllers.jobs.size import Size, current_size, describe_change, original_size, resize_patch
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import JOB, Job
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.reading import list_if_served, list_objects
from muster.migration import Json, to_kueue, unenforced
from muster.migration.pods import Pods
from muster.migration.steps import Step, StepLog
from muster.model.calls import MERGE_PATCH, STRATEGIC_PATCH, Call, Reply
from muster.model.kinds import NAMESPACE
from muster.model.kueue import Workload
from muster.model.labels import CHARGE, KUEUE_QUEUE, MANAGED, QUEUE
from muster.model.objects import Object
from muster.model.operator_job import GenericJob, OperatorJob

_MAX_ROUNDS = 10
# The API server's admission, and muster, learn of the namespace's labels from watches.
_PAUSE_SECONDS = 1
# How many pauses Kueue may let pass without making a Workload.
_KUEUE_PAUSES = 10


class Release:
    def __init__(
        self,
        client: Client,
        namespace: str,
        schedulers: Collection[str],
        kinds: Kinds,
        *,
        resume: bool,
        dry_run: bool,
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._schedulers = schedulers
        self._kinds = kinds
        self._resume = resume
        self._dry_run = dry_run
        self._log = StepLog(client, dry_run=dry_run)
        self._pods = Pods(client, namespace, schedulers, self._log)
        self._restored: set[str] = set()
        self._suspended: set[str] = set()
        # These three are by the Job's UID. The Workloads are None where Kueue is not installed.
        self._workloads: dict[str, Workload] | None = None
        self._relabelled: dict[str, Step] = {}
        self._for_kueue: dict[str, GenericJob] = {}
        # Those that waited, and that now start under no quota.
        self._resumed: dict[str, GenericJob] = {}

    @property
    def running_pods(self) -> int:
        return len(self._pods.running)

    @property
    def steps(self) -> list[Step]:
        """Also after an error, all that has been done."""
        return [*self._relabelled.values(), *self._log.done, *sorted(set(self._log.standing))]

    async def run(self) -> None:
        """Raises `KubeError`. It is safe to run again."""
        reply = await self._client.send(Call("GET", NAMESPACE, name=self._namespace))
        labels = _expect(reply, f"read namespace {self._namespace}").decode(Object).metadata.labels
        await self._pods.read_policy()
        if MANAGED in labels:
            await self._hide_from_kueue()
            body = {"metadata": {"labels": {MANAGED: None}}}
            call = Call("PATCH", NAMESPACE, "", self._namespace, "", body, MERGE_PATCH)
            _expect(await self._log.write(call), f"label namespace {self._namespace}")
            self._log.done.append(
                Step(f"Namespace/{self._namespace}", "released", f"label {MANAGED} removed")
            )
        # Work that was being created, admitted or replaced during one round is caught by the next.
        for _ in range(_MAX_ROUNDS):
            if self._log.busy:
                await asyncio.sleep(_PAUSE_SECONDS)
            self._log.busy, self._log.standing = False, []
            await self._round()
            if not self._log.busy:
                break
        else:
            cause = (
                "work for muster keeps appearing or changing; is something else routing it? Run this again"
            )
            self._log.standing.append(Step(f"Namespace/{self._namespace}", "failed", cause))
        await self._await_kueue()
        await self._tell_what_is_lost(released=MANAGED in labels)
        if MANAGED in labels and self._workloads is not None:
            # Kueue could not resume these, nor free their quota, and muster had not come to them yet.
            jobs = [job for job in await self._list_jobs() if job.metadata.uid not in self._for_kueue]
            left = (
                job for job in jobs if (to_kueue.has(self._workloads, job) if job.ended else job.suspended)
            )
            await _all(self._nudge(job) for job in left if self._is_exposed(job))

    async def _tell_what_is_lost(self, *, released: bool) -> None:
        lost = [
            (_title(job), f"kube-scheduler does not keep its pods to one {level}")
            for job, level in unenforced.required_levels(self._resumed.values())
        ]
        if required := list(unenforced.required_levels(self._for_kueue.values())):
            known = await unenforced.kueues_levels(self._client)
            lost += [
                (_title(job), f"it will wait until a Topology of Kueue's has the level {level}")
                for job, level in required
                if level not in known
            ]
        for name in await unenforced.limited_queues(self._client, self._namespace) if released else ():
            lost.append((f"ClusterQueue/{name}", "only muster acts on its spec.limits"))
        self._log.done += (Step(title, "unenforced", detail) for title, detail in lost)

    async def _list_jobs(self) -> list[GenericJob]:
        jobs: list[GenericJob] = [*await list_objects(self._client, JOB, self._namespace)]
        for kind in self._kinds.described:
            found = await list_if_served(self._client, kind, self._namespace)
            jobs += (self._kinds.read(kind, each) for each in found or ())
        # Afterwards, so that a Job which Kueue has just started is not taken for one of muster's.
        self._workloads = await to_kueue.workloads(self._client, self._namespace)
        return jobs

    def _is_ours(self, job: GenericJob, *, managed: bool = False) -> bool:
        uid = job.metadata.uid
        if job.ended or uid in self._for_kueue or to_kueue.has(self._workloads, job):
            return False
        if self._kinds.is_part(adapter.kind_of(job), job.metadata):
            return False
        named = {each.spec.get("schedulerName") or ROUTED[0] for each in job.templates}
        if record_of(job) is not None or not named.isdisjoint(self._schedulers):
            return True
        # An operator's templates are not routed, so only its label tells it from one that is new to Kueue.
        queued = isinstance(job, OperatorJob) and bool(job.queue) and named <= set(ROUTED)
        return queued and (managed or not self._is_exposed(job))

    async def _hide_from_kueue(self) -> None:
        """Waiting Jobs too, since muster may start them at any moment."""
        for job in await self._list_jobs():
            if (
                self._is_ours(job, managed=True)
                and self._is_exposed(job)
                and (problem := await self._hide(job))
            ):
                raise KubeError(
                    f"the namespace stays with muster, since Kueue would stop {_title(job)}: "
                    f"{problem}. Do Kueue's webhooks leave out namespaces labelled {MANAGED}?"
                )

    def _is_exposed(self, job: GenericJob) -> bool:
        """Whether Kueue would suspend the Job, if it ran."""
        pretended = self._dry_run and job.metadata.uid in self._relabelled
        return self._workloads is not None and KUEUE_QUEUE in job.metadata.labels and not pretended

    async def _hide(self, job: GenericJob) -> str:
        """Returns what went wrong. Even a dry run asks the server, since Kueue's webhook may refuse."""
        call = self._patch(job, to_kueue.hide(job))
        call.dry_run = self._dry_run
        reply = await (self._client.send(call) if self._dry_run else self._log.write(call))
        if reply.ok:
            detail = f"with {QUEUE}, so that Kueue leaves it alone"
            self._relabelled[job.metadata.uid] = Step(_title(job), "relabelled", detail)
        elif reply.status != 404:
            return f"cannot remove its label {KUEUE_QUEUE}: {reply.message}"
        return ""

    async def _hand_to_kueue(self, job: GenericJob) -> None:
        call = self._patch(job, to_kueue.hand_over(job, time.time()))
        if self._log.succeeded(_title(job), await self._log.write(call)):
            self._relabelled.pop(job.metadata.uid, None)
            self._for_kueue[job.metadata.uid] = job

    async def _await_kueue(self) -> None:
        """A Job is reported as queued only once Kueue has a Workload for it."""
        missing = [] if self._dry_run else list(self._for_kueue.values())
        idle = 0
        while missing and idle < _KUEUE_PAUSES:
            found = await to_kueue.workloads(self._client, self._namespace) or {}
            left = [job for job in missing if job.metadata.uid not in found]
            idle, missing = idle + 1 if len(left) == len(missing) else 0, left
            if idle == _KUEUE_PAUSES // 2:
                # Kueue may have looked before it knew that the namespace is its own again.
                await _all(map(self._nudge, missing))
            if missing:
                await asyncio.sleep(_PAUSE_SECONDS)
        absent = {job.metadata.uid for job in missing}
        for uid, job in self._for_kueue.items():
            action, detail = "queued", f"in Kueue, for the LocalQueue {job.queue}"
            if uid in absent:
                action, detail = "kept", "it stays suspended for Kueue, which has made no Workload for it yet"
            self._log.done.append(Step(_title(job), action, detail))

    async def _nudge(self, job: GenericJob) -> None:
        call = self._patch(job, to_kueue.nudge(job, time.time()))
        self._log.succeeded(_title(job), await self._log.write(call))

    def _patch(self, job: GenericJob, body: Json, content_type: str = MERGE_PATCH) -> Call:
        return Call("PATCH", adapter.kind_of(job), self._namespace, job.metadata.name, "", body, content_type)

    async def _round(self) -> None:
        jobs = await self._list_jobs()
        await self._pods.read()
        started = {owner.uid for owner in self._pods.running if owner}
        ours = sorted(filter(self._is_ours, jobs), key=lambda job: job.metadata.created)
        await _all(self._job(job, has_running_pods=job.metadata.uid in started) for job in ours)
        # The Job controller deletes these Jobs' pods itself.
        leaving, self._suspended = self._suspended | {j.metadata.uid for j in jobs if j.suspended}, set()
        await self._pods.recreate(but=leaving)

    async def _job(self, job: GenericJob, *, has_running_pods: bool) -> None:
        phase, obstacle = Tracked(job).phase, ""
        if any(each.spec.get("schedulerName") in self._schedulers for each in job.templates):
            obstacle = self._pods.obstacle(job.pod_labels if isinstance(job, Job) else {})
        for_kueue = self._workloads is not None and phase is Phase.WAITING and bool(job.queue)
        for_kueue = for_kueue and not (self._resume or obstacle)
        # It was created just before the namespace lost its label, or somebody else removed that.
        if self._is_exposed(job) and not for_kueue:
            if problem := await self._hide(job):
                self._log.standing.append(Step(_title(job), "failed", f"Kueue will queue it anew: {problem}"))
            if problem or not self._dry_run:
                return
        if isinstance(job, Job):
            await self._batch_job(
                job, phase, obstacle, for_kueue=for_kueue, has_running_pods=has_running_pods
            )
        elif phase is Phase.REVEALED and not obstacle:
            await self._suspend(job)
        elif not job.suspended:
            return
        elif for_kueue:
            await self._hand_to_kueue(job)
        elif obstacle or not (self._resume and phase is Phase.WAITING):
            self._leave_suspended(job, phase, obstacle)
        elif not job.stopped and not self._dry_run:
            self._log.busy = True
        else:
            body = {"metadata": {"resourceVersion": job.metadata.resource_version}, **job.suspension(False)}
            if self._log.succeeded(_title(job), await self._log.write(self._patch(job, body))):
                self._resumed[job.metadata.uid] = job
                self._log.done.append(Step(_title(job), "resumed", "it was waiting"))

    def _leave_suspended(self, job: GenericJob, phase: Phase, obstacle: str) -> None:
        why = "as asked" if phase is Phase.WAITING else "since it was not waiting for muster"
        step = ("resubmit", obstacle) if obstacle else ("kept", f"it stays suspended, {why}")
        self._log.standing.append(Step(_title(job), *step))

    async def _batch_job(
        self, job: Job, phase: Phase, obstacle: str, *, for_kueue: bool, has_running_pods: bool
    ) -> None:
        """It also gets its size back."""
        title, uid = _title(job), job.metadata.uid
        now, size = current_size(job), original_size(job)
        only_shown = phase is Phase.REVEALED and not (has_running_pods or obstacle)
        if only_shown and not (self._resume and size.same_resources(now)):
            await self._suspend(job)
            return
        if not job.spec.suspend:
            # Kueue's webhook lets no running Job change its parallelism if it has a minimum.
            size = (
                now
                if self._workloads is not None
                else Size(size.parallelism, size.completions, now.resources)
            )
            if shrunk := describe_change(original_size(job), size):
                self._log.standing.append(Step(title, "kept", f"it goes on at its smaller size ({shrunk})"))
        elif job.status.active:
            self._log.busy = not self._dry_run
            return
        resume = self._resume and phase is Phase.WAITING and not obstacle
        # muster still serves a Job that names it, and may shrink it again.
        restore = not size.same(now) and not (obstacle and (uid in self._restored or not job.spec.suspend))
        # Kueue would take its present size for the one that it asks for.
        if for_kueue and (not restore or self._dry_run):
            await self._hand_to_kueue(job)
        elif job.spec.suspend and not (resume or for_kueue):
            self._leave_suspended(job, phase, obstacle)
        if not (resume or restore):
            return
        body = resize_patch(job, size)
        body["metadata"]["resourceVersion"] = job.metadata.resource_version
        if resume:
            body["spec"]["suspend"] = False
        if self._log.succeeded(title, await self._log.write(self._patch(job, body, STRATEGIC_PATCH))):
            self._restored.add(uid)
            if resume:
                self._resumed[uid] = job
            detail = describe_change(now, size) or "it was waiting at its full size"
            self._log.done.append(Step(title, "resumed" if resume else "restored", detail))

    async def _suspend(self, job: GenericJob) -> None:
        """As muster would, so that the next round finds a Job that waits."""
        metadata, title = job.metadata, _title(job)
        body = adapter.suspend(job, Record(metadata.uid, "Suspended", metadata.generation + 1))
        body["metadata"]["resourceVersion"] = metadata.resource_version
        # Only muster may change a charge.
        body["metadata"]["annotations"].pop(CHARGE)
        if self._log.succeeded(title, await self._log.write(self._patch(job, body))):
            self._suspended.add(metadata.uid)
            self._log.done.append(Step(title, "suspended", "its pods were there only for autoscalers to see"))


def _title(job: GenericJob) -> str:
    return f"{adapter.kind_of(job).name}/{job.metadata.name}"


def _expect(reply: Reply, what: str) -> Reply:
    if not reply.ok:
        raise KubeError(f"cannot {what}: {reply.message}")
    return reply


async def _all(work: Iterable[Awaitable[None]]) -> None:
    await asyncio.gather(*work)
