"""Hands a namespace back. A pod's scheduler cannot change, so waiting pods are made anew by their owners."""

import asyncio
import time
from collections.abc import Awaitable, Collection, Iterable, Mapping
from typing import NamedTuple

from muster.controllers.jobs.record import ADMISSION, ROUTED_FROM, Record, record_of
from muster.controllers.jobs.size import Size, current_size, describe_change, original_size, resize_patch
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import JOB, Job
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.reading import list_objects
from muster.migration import Json, to_kueue
from muster.model.calls import MERGE_PATCH, STRATEGIC_PATCH, Call, Reply
from muster.model.kinds import NAMESPACE
from muster.model.labels import KUEUE_QUEUE, MANAGED, QUEUE
from muster.model.objects import Fields, Kind, Object, OwnerReference

_RETURN_POLICY = "muster-return-pods"
_JOB_FINALIZER = "batch.kubernetes.io/job-tracking"
_MAX_ROUNDS = 10
# The API server's admission, and muster, learn of the namespace's labels from watches.
_PAUSE_SECONDS = 1
_CALLS_IN_FLIGHT = 16


class _PodSpec(Fields, frozen=True):
    scheduler_name: str = ""
    node_name: str = ""


class _PodStatus(Fields, frozen=True):
    phase: str = ""


class _Pod(Object, frozen=True):
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()


class _OwnerSpec(Fields, frozen=True):
    template: _Pod = _Pod()


class _Owner(Object, frozen=True):
    spec: _OwnerSpec = _OwnerSpec()


_POD = Kind("v1", "Pod", "pods", _Pod)
# Those that are known to replace a deleted pod at no cost.
_OWNERS = {
    (version, name): Kind(version, name, f"{name.lower()}s", _Owner)
    for version, name in (
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("v1", "ReplicationController"),
        ("batch/v1", "Job"),
    )
}


class Step(NamedTuple):
    object: str
    # released, suspended, resumed, restored, recreated, relabelled, queued, kept, resubmit or failed.
    action: str
    detail: str


class Release:
    def __init__(
        self, client: Client, namespace: str, schedulers: Collection[str], *, resume: bool, dry_run: bool
    ) -> None:
        self._client = client
        self._namespace = namespace
        self._schedulers = schedulers
        self._resume = resume
        self._dry_run = dry_run
        self._slots = asyncio.Semaphore(_CALLS_IN_FLIGHT)
        self._pods_return = True
        self._restored: set[str] = set()
        self._suspended: set[str] = set()
        # The UIDs of the Jobs that Kueue has, or has been given. None where it is not installed.
        self._in_kueue: set[str] | None = None
        self._busy = False
        self._done: list[Step] = []
        # What is found to be so in one round, and may not be in the next.
        self._standing: list[Step] = []
        self.running_pods = 0

    @property
    def steps(self) -> list[Step]:
        """Also after an error, all that has been done."""
        return [*self._done, *sorted(set(self._standing))]

    async def run(self) -> None:
        """Raises `KubeError`. It is safe to run again."""
        reply = await self._client.send(Call("GET", NAMESPACE, name=self._namespace))
        labels = _expect(reply, f"read namespace {self._namespace}").decode(Object).metadata.labels
        self._pods_return = await self._has_return_policy()
        self._in_kueue = await to_kueue.known_jobs(self._client, self._namespace)
        if MANAGED in labels:
            await self._hide_from_kueue()
            body = {"metadata": {"labels": {MANAGED: None}}}
            call = Call("PATCH", NAMESPACE, "", self._namespace, "", body, MERGE_PATCH)
            _expect(await self._write(call), f"label namespace {self._namespace}")
            self._done.append(Step(f"Namespace/{self._namespace}", "released", f"label {MANAGED} removed"))
        # Work that was being created, admitted or replaced during one round is caught by the next.
        for _ in range(_MAX_ROUNDS):
            if self._busy:
                await asyncio.sleep(_PAUSE_SECONDS)
            self._busy, self._standing = False, []
            await self._round()
            if not self._busy:
                return
        cause = "work for muster keeps appearing or changing; is something else routing it? Run this again"
        self._standing.append(Step(f"Namespace/{self._namespace}", "failed", cause))

    async def _has_return_policy(self) -> bool:
        for version in ("v1", "v1beta1"):
            name, plural = "MutatingAdmissionPolicyBinding", "mutatingadmissionpolicybindings"
            kind = Kind(f"admissionregistration.k8s.io/{version}", name, plural, Object, namespaced=False)
            if (await self._client.send(Call("GET", kind, name=_RETURN_POLICY))).status != 404:
                return True
        return False

    def _is_ours(self, job: Job) -> bool:
        return not job.ended and (job.names(self._schedulers) or record_of(job) is not None)

    async def _hide_from_kueue(self) -> None:
        """Waiting Jobs too, since muster may start them at any moment."""

        async def hide(job: Job, body: Json) -> None:
            title = f"Job/{job.metadata.name}"
            reply = await self._write(self._patch(job, body))
            if not reply.ok and reply.status != 404:
                raise KubeError(
                    f"the namespace stays with muster, since Kueue would stop {title}: "
                    f"cannot remove its label {KUEUE_QUEUE}: {reply.message}"
                )
            if reply.ok and not (Tracked(job).queued and not self._resume):
                self._done.append(Step(title, "relabelled", f"with {QUEUE}, so that Kueue leaves it alone"))

        if (known := self._in_kueue) is not None:
            for job in await list_objects(self._client, JOB, self._namespace):
                if self._is_ours(job) and job.metadata.uid not in known and (body := to_kueue.hide(job)):
                    await hide(job, body)

    async def _hand_to_kueue(self, job: Job) -> None:
        title = f"Job/{job.metadata.name}"
        assert self._in_kueue is not None
        if self._succeeded(title, await self._write(self._patch(job, to_kueue.hand_over(job, time.time())))):
            self._in_kueue.add(job.metadata.uid)
            self._done.append(Step(title, "queued", f"in Kueue's LocalQueue {job.queue}"))

    def _patch(self, job: Job, body: Json, content_type: str = MERGE_PATCH) -> Call:
        return Call("PATCH", JOB, self._namespace, job.metadata.name, "", body, content_type)

    async def _round(self) -> None:
        jobs = await list_objects(self._client, JOB, self._namespace)
        pods = [
            pod
            for pod in await list_objects(self._client, _POD, self._namespace)
            if pod.spec.scheduler_name in self._schedulers
            and not pod.metadata.deleting
            and pod.status.phase not in ("Succeeded", "Failed")
        ]
        self.running_pods = sum(bool(pod.spec.node_name) for pod in pods)
        started = {owner.uid for pod in pods if pod.spec.node_name and (owner := pod.metadata.controller)}
        ours = (job for job in jobs if self._is_ours(job) and job.metadata.uid not in (self._in_kueue or ()))
        await _all(self._job(job, has_running_pods=job.metadata.uid in started) for job in ours)
        # The Job controller deletes these Jobs' pods itself.
        leaving, self._suspended = self._suspended | {j.metadata.uid for j in jobs if j.spec.suspend}, set()
        waiting: dict[OwnerReference | None, list[_Pod]] = {}
        for pod in pods:
            if not pod.spec.node_name:
                waiting.setdefault(pod.metadata.controller, []).append(pod)
        await _all(
            self._pods(owner, each) for owner, each in waiting.items() if not (owner and owner.uid in leaving)
        )

    async def _job(self, job: Job, *, has_running_pods: bool) -> None:
        title, uid = f"Job/{job.metadata.name}", job.metadata.uid
        now, size = current_size(job), original_size(job)
        obstacle = self._obstacle(job.pod_labels) if job.names(self._schedulers) else ""
        phase = Tracked(job).phase
        only_shown = phase is Phase.REVEALED and not (has_running_pods or obstacle)
        if only_shown and not (self._resume and size.same_resources(now)):
            await self._suspend(job)
            return
        if not job.spec.suspend:
            size = Size(size.parallelism, size.completions, now.resources)
            if shrunk := describe_change(original_size(job), size):
                self._standing.append(Step(title, "kept", f"it goes on at its smaller size ({shrunk})"))
        elif job.status.active:
            self._busy = not self._dry_run
            return
        resume = self._resume and phase is Phase.WAITING and not obstacle
        # muster still serves a Job that names it, and may shrink it again.
        restore = not size.same(now) and not (obstacle and (uid in self._restored or not job.spec.suspend))
        for_kueue = self._in_kueue is not None and phase is Phase.WAITING and bool(job.queue)
        if obstacle and job.spec.suspend:
            self._standing.append(Step(title, "resubmit", obstacle))
        elif for_kueue and not resume:
            # Kueue would take its present size for the one that it asks for.
            if not restore or self._dry_run:
                await self._hand_to_kueue(job)
        elif job.spec.suspend and not resume:
            why = "as asked" if phase is Phase.WAITING else "since it was not waiting for muster"
            self._standing.append(Step(title, "kept", f"it stays suspended, {why}"))
        if not (resume or restore):
            return
        body = resize_patch(job, size)
        body["metadata"]["resourceVersion"] = job.metadata.resource_version
        if resume:
            body["spec"]["suspend"] = False
        if self._succeeded(title, await self._write(self._patch(job, body, STRATEGIC_PATCH))):
            self._restored.add(uid)
            detail = describe_change(now, size) or "it was waiting at its full size"
            self._done.append(Step(title, "resumed" if resume else "restored", detail))

    async def _suspend(self, job: Job) -> None:
        """As muster would, so that the next round finds a Job that waits."""
        metadata, title = job.metadata, f"Job/{job.metadata.name}"
        record = Record(metadata.uid, "Suspended", metadata.generation + 1).encode()
        changes = {"resourceVersion": metadata.resource_version, "annotations": {ADMISSION: record}}
        body = {"metadata": changes, "spec": {"suspend": True}}
        if self._succeeded(title, await self._write(self._patch(job, body))):
            self._suspended.add(metadata.uid)
            self._done.append(Step(title, "suspended", "its pods were there only for autoscalers to see"))

    async def _pods(self, owner: OwnerReference | None, pods: list[_Pod]) -> None:
        titles = [f"Pod/{pod.metadata.name}" for pod in pods]
        if owner is None:
            self._standing += (Step(title, "resubmit", "it waits, and has no controller") for title in titles)
            return
        title, kind = f"{owner.kind}/{owner.name}", _OWNERS.get((owner.api_version, owner.kind))
        if kind is None:
            detail = f"{len(pods)} pod(s) wait, and deleting them might fail this {owner.kind}"
            self._standing.append(Step(title, "resubmit", detail))
            return
        async with self._slots:
            reply = await self._client.send(Call("GET", kind, self._namespace, owner.name))
        if reply.status == 404 or not self._succeeded(title, reply):
            return
        template = reply.decode(_Owner).spec.template
        if template.spec.scheduler_name in self._schedulers and (
            why := self._obstacle(template.metadata.labels)
        ):
            self._standing.append(Step(title, "resubmit", why))
            return
        await _all(self._recreate(pod, title) for pod in pods)

    async def _recreate(self, pod: _Pod, owner: str) -> None:
        metadata = pod.metadata
        title, unchanged = f"Pod/{metadata.name}", {"resourceVersion": metadata.resource_version}
        if _JOB_FINALIZER in metadata.finalizers:
            # The Job controller counts a deleted pod against backoffLimit only if it has this finalizer.
            others = [name for name in metadata.finalizers if name != _JOB_FINALIZER]
            body: Json = {"metadata": {**unchanged, "finalizers": others}}
            call = Call("PATCH", _POD, self._namespace, metadata.name, "", body, MERGE_PATCH)
            if not self._succeeded(title, await self._write(call)):
                return
            # Its Job would not count its success either, so it must go even if it is bound meanwhile.
            unchanged = {}
        body = {"preconditions": {"uid": metadata.uid, **unchanged}}
        call = Call("DELETE", _POD, self._namespace, metadata.name, body=body)
        if self._succeeded(title, await self._write(call)):
            self._done.append(Step(title, "recreated", f"by {owner}"))

    def _obstacle(self, template_labels: Mapping[str, str]) -> str:
        """Why the pods of a template that names muster would come to muster again."""
        if ROUTED_FROM not in template_labels:
            return "its template names muster as its scheduler"
        return "" if self._pods_return else f"it was routed, and the policy {_RETURN_POLICY} is not installed"

    async def _write(self, call: Call) -> Reply:
        if self._dry_run:
            return Reply(200)
        async with self._slots:
            reply = await self._client.send(call)
        self._busy |= reply.ok or reply.status in (409, 429) or reply.uncertain
        return reply

    def _succeeded(self, title: str, reply: Reply) -> bool:
        if not reply.ok and reply.status not in (404, 409):
            self._standing.append(Step(title, "failed", reply.message))
        return reply.ok


def _expect(reply: Reply, what: str) -> Reply:
    if not reply.ok:
        raise KubeError(f"cannot {what}: {reply.message}")
    return reply


async def _all(work: Iterable[Awaitable[None]]) -> None:
    await asyncio.gather(*work)
