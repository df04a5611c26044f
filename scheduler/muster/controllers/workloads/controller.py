"""The Workload controller. Names follow from the UID and the attempt, so any step may be repeated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import msgspec

from muster.controllers.workloads import manifests
from muster.controllers.workloads.manifests import Replica
from muster.controllers.workloads.objects import (
    API_VERSION,
    ENDED,
    WORKLOAD,
    Workload,
    WorkloadStatus,
    from_ranges,
)
from muster.controllers.workloads.progress import (
    BACKOFF,
    PENDING,
    RUNNING,
    Progress,
    WorkloadArgs,
    is_excused,
)
from muster.framework import (
    ATTEMPT_LABEL,
    MERGE_PATCH,
    POD,
    POD_GROUP,
    AnyKind,
    Call,
    Cluster,
    Controller,
    Event,
    Metadata,
    ObjectChanged,
    OwnerReference,
    Plugin,
    Pod,
    PodChanged,
    PodGroup,
    QueueInfo,
    Retry,
    backoff,
    object_key,
)

# Pods are created one first and then this many at a time, so that a refusal costs one call.
_BATCH = 64
# How long a watch may take to show what was created before it is asked for again.
_WATCH_PATIENCE_SECONDS = 30
# How long the group has to rule on a lost member before that pod is replaced.
_VERDICT_SECONDS = 5
# A look costs a pass over the pods, so a large Workload's changes are taken together.
_SECONDS_PER_POD = 0.0001
_SMALL = 100
_LONGEST_REFUSAL_SECONDS = 15


@dataclass(slots=True)
class _Memory:
    """About one attempt. Losing it costs repeated calls, no more."""

    attempt: tuple[str, int]
    outdated_version: str = ""
    # When each pod was created that the watch has not shown yet.
    unseen: dict[str, float] = field(default_factory=dict)
    refusal: str = ""
    # Its own status writes wake it, so the work queue's backoff would not slow down refused creations.
    refusals: int = 0
    refused_until: float = 0
    lost_since: float | None = None


class Workloads(Plugin[None], Controller[str]):
    Args = WorkloadArgs
    position = 425  # after the gang plugin, which dates members by their group
    watches = (WORKLOAD, POD_GROUP)
    observes = (WORKLOAD, POD_GROUP, PodChanged)

    def __init__(self, name: str, cluster: Cluster, args: WorkloadArgs) -> None:
        super().__init__(name, cluster, args)
        Controller.__init__(self, cluster)
        self._workloads = cluster.objects(WORKLOAD)
        self._groups = cluster.objects(POD_GROUP)
        # By Workload UID, the keys of its groups.
        self._groups_of: dict[str, set[str]] = {}
        self._memories: dict[str, _Memory] = {}
        self._removals = cluster.reconciler(self._remove)

    def keys(self) -> Iterable[str]:
        return self._workloads

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        """Each attempt has a new group and new pods, but keeps the Workload's place in line."""
        owner = pod.shape.owner
        if owner is None or not _is_workload(owner):
            return standing
        workload = self._workloads.get(object_key(pod.namespace, owner.name))
        if workload is None or workload.metadata.uid != owner.uid:
            return standing
        return standing._replace(since=min(standing.since, workload.metadata.created))

    def observe(self, event: Event) -> None:
        if type(event) is PodChanged:
            old, new = event.old, event.new
            pod = new or old
            if pod and _is_workload(pod.shape.owner) and not (old and new and _state(old) == _state(new)):
                self._pod_changed(pod)
        elif type(event) is ObjectChanged and event.kind is POD_GROUP:
            self._group_changed(event.old, event.new)
        elif type(event) is ObjectChanged and self.cluster.leading:
            self._workload_changed(event.old, event.new)

    def _pod_changed(self, pod: Pod) -> None:
        assert pod.shape.owner
        key = object_key(pod.namespace, pod.shape.owner.name)
        if memory := self._memories.get(key):
            memory.unseen.pop(pod.name, None)
        if workload := self._workloads.get(key):
            size = workload.spec.size
            self.mark(key, size * _SECONDS_PER_POD if size > _SMALL else 0)

    def _group_changed(self, old: PodGroup | None, new: PodGroup | None) -> None:
        for group in (old, new):
            if group is None or not _is_workload(owner := group.metadata.controller) or owner is None:
                continue
            keys = self._groups_of.setdefault(owner.uid, set())
            (keys.add if group is new else keys.discard)(group.metadata.key)
            if not keys:
                del self._groups_of[owner.uid]
            self.mark(object_key(group.metadata.namespace, owner.name))

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if new:
            self.mark(new.metadata.key)
        elif old and self._is_ours(old):
            self.mark(old.metadata.key)
            # Every object seems to go when its API stops being served, which may be a passing fault.
            if self.cluster.serves(WORKLOAD):
                status = old.status
                note = (
                    f"deleted in phase {status.phase or PENDING}, attempt {status.attempt}: {status.message}"
                )
                self.cluster.record(WORKLOAD, old.metadata, "Deleted", note)
                self._removals.mark(old.metadata.uid)

    def _is_ours(self, workload: Workload) -> bool:
        return manifests.scheduler_name(workload) in self.cluster.config.scheduler_names

    async def _remove(self, uid: str) -> None:
        # The garbage collector would do this too, but slowly, and only once it has learnt of the CRD.
        await self._delete(self.cluster.pods_of(uid), self._own_groups(uid))

    async def reconcile(self, key: str) -> None:
        workload = self._workloads.get(key)
        if workload is None or workload.metadata.deleting or not self._is_ours(workload):
            self._memories.pop(key, None)
            return
        status, uid = workload.status, workload.metadata.uid
        memory = self._memories.get(key)
        if memory is None or memory.attempt != (uid, status.attempt):
            memory = self._memories[key] = _Memory((uid, status.attempt))
        if workload.metadata.resource_version == memory.outdated_version:
            return
        now = self.cluster.now()
        progress = Progress(workload, self.args, now)
        pods = list(self.cluster.pods_of(uid))
        if status.phase in ENDED:
            await self._clear_up(workload, pods)
        elif fault := manifests.find_fault(workload, self.cluster.config.gangs.max_size):
            await self._write(workload, memory, progress.invalid(fault))
        elif not status.attempt:
            await self._write(workload, memory, progress.next_attempt())
        elif status.phase == BACKOFF:
            await self._delete((pod for pod in pods if not pod.finished), self._own_groups(uid))
            due = progress.next_attempt_due(pods)
            if now < due:
                self.mark(key, due - now)
            else:
                await self._write(workload, memory, progress.next_attempt())
        else:
            await self._run(workload, memory, progress, pods)

    async def _clear_up(self, workload: Workload, pods: list[Pod]) -> None:
        """Pods that have finished stay, for their logs."""
        status, size = workload.status, workload.spec.size
        if status.phase != "Succeeded" or len(from_ranges(status.succeeded_indexes, size)) < size:
            # The group goes first, or it would take the end of the other pods for a failure.
            groups = self._own_groups(workload.metadata.uid)
            await self._delete((), (group for group in groups if group.status.phase not in ENDED))
        await self._delete((pod for pod in pods if not pod.finished), ())

    async def _run(self, workload: Workload, memory: _Memory, progress: Progress, pods: list[Pod]) -> None:
        metadata, status = workload.metadata, workload.status
        replicas = manifests.replicas(workload)
        name = manifests.group_name(workload, status.attempt)
        groups = self._own_groups(metadata.uid)
        await self._delete(
            (pod for pod in pods if _attempt_of(pod.shape.labels) < status.attempt),
            (group for group in groups if _attempt_of(group.metadata.labels) < status.attempt),
        )
        group = next((group for group in groups if group.metadata.name == name), None)
        if group is None:
            await self._make_group(workload, memory, progress, name)
            return
        current = [pod for pod in pods if pod.name in replicas]
        if await self._write(workload, memory, progress.follow(group, current, replicas, memory.refusal)):
            return

        now = self.cluster.now()
        succeeded = from_ranges(status.succeeded_indexes, len(replicas))
        present = {pod.name for pod in current}
        missing = {
            name: replica
            for name, replica in replicas.items()
            if name not in present and replica.rank not in succeeded
        }
        failed = [pod for pod in current if pod.phase == "Failed" and not pod.deleting]
        if not missing and not failed:
            memory.lost_since = None
            self._set_refusal(workload, memory, "")
            return
        due = max(status.retry_time.timestamp() if status.retry_time else 0, memory.refused_until)
        if (status.start_time or failed) and not manifests.replaces_members(workload):
            if memory.lost_since is None:
                memory.lost_since = now
            due = max(due, memory.lost_since + _VERDICT_SECONDS)
        if now < due:
            self.mark(metadata.key, due - now)
        elif settled := [pod for pod in failed if is_excused(pod, status)]:
            await self._delete(settled, ())
        elif missing:
            await self._make_pods(workload, memory, missing)
        elif await self._write(workload, memory, progress.member_failed(failed[0])):
            self.cluster.record(WORKLOAD, metadata, "PodFailed", f"pod {failed[0].name} failed", warning=True)

    async def _make_group(self, workload: Workload, memory: _Memory, progress: Progress, name: str) -> None:
        namespace = workload.metadata.namespace
        if workload.status.start_time:
            reply = await self.cluster.send(Call("GET", POD_GROUP, namespace, name))
            if reply.status != 404:
                raise Retry
            await self._write(workload, memory, progress.interrupted(f"PodGroup {name} was deleted"))
            return
        await self._confirm(workload)
        reply = await self.cluster.send(
            Call("POST", POD_GROUP, namespace, body=manifests.group_manifest(workload))
        )
        if reply.ok or (reply.status == 409 and not self._is_taken(workload, name)):
            if object_key(namespace, name) not in self._groups:
                self.mark(workload.metadata.key, _WATCH_PATIENCE_SECONDS)
            return
        if not reply.uncertain and reply.status != 429:
            why = reply.message if self.cluster.serves(POD_GROUP) else f"the CRD {POD_GROUP} is not installed"
            await self._write(
                workload, memory, progress.become(workload.status.phase, "PodGroupRefused", why)
            )
        raise Retry

    def _is_taken(self, workload: Workload, name: str) -> bool:
        key = object_key(workload.metadata.namespace, name)
        return key in self._groups and key not in self._groups_of.get(workload.metadata.uid, ())

    async def _make_pods(self, workload: Workload, memory: _Memory, missing: dict[str, Replica]) -> None:
        metadata, now = workload.metadata, self.cluster.now()
        memory.unseen = {name: at for name, at in memory.unseen.items() if now < at + _WATCH_PATIENCE_SECONDS}
        names = [name for name in missing if name not in memory.unseen]
        batches = [names[:1], *(names[start : start + _BATCH] for start in range(1, len(names), _BATCH))]
        if names:
            await self._confirm(workload)
        for batch in filter(None, batches):
            if self._workloads.get(metadata.key) is not workload:
                return
            refusals = await self.cluster.gather(
                self._make_pod(workload, memory, name, missing[name]) for name in batch
            )
            if failures := [refusal for refusal in refusals if refusal is not None]:
                self._set_refusal(workload, memory, next(filter(None, failures), memory.refusal))
                memory.refusals += 1
                delay = backoff(memory.refusals, 0.25, _LONGEST_REFUSAL_SECONDS)
                memory.refused_until = self.cluster.now() + delay
                self.mark(metadata.key, delay)
                return
        memory.refusals = 0
        self._set_refusal(workload, memory, "")
        if memory.unseen:
            self.mark(metadata.key, _WATCH_PATIENCE_SECONDS)

    async def _make_pod(self, workload: Workload, memory: _Memory, name: str, replica: Replica) -> str | None:
        """None if the pod exists. Otherwise the refusal, or nothing if the fault may pass by itself."""
        namespace = workload.metadata.namespace
        # Noted beforehand, since the watch may be quicker than the reply.
        memory.unseen[name] = self.cluster.now()
        body = manifests.pod_manifest(workload, name, replica)
        reply = await self.cluster.send(Call("POST", POD, namespace, body=body))
        if reply.ok:
            return None
        memory.unseen.pop(name, None)
        namesake = self.cluster.pod_named(namespace, name)
        taken = namesake and (not namesake.shape.owner or namesake.shape.owner.uid != workload.metadata.uid)
        if reply.status in (0, 429) or (reply.status == 409 and not taken):
            return ""
        return f"pod {name} could not be created: {reply.message}"

    def _set_refusal(self, workload: Workload, memory: _Memory, refusal: str) -> None:
        if refusal != memory.refusal:
            self.mark(workload.metadata.key)
            memory.refusal = refusal

    async def _confirm(self, workload: Workload) -> None:
        """A watch may lag, and nothing must be made for an attempt or a Workload that is over."""
        metadata = workload.metadata
        reply = await self.cluster.send(Call("GET", WORKLOAD, metadata.namespace, metadata.name))
        if not reply.ok or reply.decode(Workload).metadata.resource_version != metadata.resource_version:
            raise Retry

    async def _write(self, workload: Workload, memory: _Memory, status: WorkloadStatus) -> bool:
        """False if the status is so already. After a write, its watch event brings the next look."""
        metadata, old = workload.metadata, workload.status
        if status == old:
            return False
        fields = {key: None if value == "" else value for key, value in msgspec.to_builtins(status).items()}
        body = {"metadata": {"resourceVersion": metadata.resource_version}, "status": fields}
        reply = await self.cluster.send(
            Call("PATCH", WORKLOAD, metadata.namespace, metadata.name, "status", body, MERGE_PATCH)
        )
        if not reply.ok:
            raise Retry
        memory.outdated_version = metadata.resource_version
        refused = status.reason.endswith("Refused")
        if status.phase != old.phase or (refused and status.reason != old.reason):
            warning = refused or status.phase in (BACKOFF, "Failed", "Cancelled")
            reason = "Started" if status.phase == RUNNING and not refused else status.reason
            self.cluster.record(WORKLOAD, metadata, reason, status.message, warning=warning)
        return True

    def _own_groups(self, uid: str) -> list[PodGroup]:
        return [self._groups[key] for key in sorted(self._groups_of.get(uid, ()))]

    async def _delete(self, pods: Iterable[Pod], groups: Iterable[PodGroup]) -> None:
        calls = [_deletion(POD, pod) for pod in pods if not pod.deleting]
        calls += [_deletion(POD_GROUP, group.metadata) for group in groups if not group.metadata.deleting]
        done = True
        for start in range(0, len(calls), _BATCH):
            replies = await self.cluster.gather(map(self.cluster.send, calls[start : start + _BATCH]))
            done = done and all(reply.ok or reply.status == 404 for reply in replies)
        if not done:
            raise Retry


def _deletion(kind: AnyKind, target: Metadata | Pod) -> Call:
    # With the version, it spares an object that has just been orphaned, or a pod that has just finished.
    body: dict[str, Any] = {"preconditions": {"uid": target.uid, "resourceVersion": target.resource_version}}
    return Call("DELETE", kind, target.namespace, target.name, body=body)


def _is_workload(owner: OwnerReference | None) -> bool:
    return owner is not None and owner.kind == "Workload" and owner.api_version == API_VERSION


def _state(pod: Pod) -> tuple[bool, bool]:
    return pod.finished, pod.deleting


def _attempt_of(labels: Mapping[str, str]) -> float:
    """What has lost its label is left alone."""
    text = labels.get(ATTEMPT_LABEL, "")
    return int(text) if text.isdecimal() else float("inf")
