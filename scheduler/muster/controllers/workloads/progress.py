"""What a Workload's status should be next. Nothing is done for a step until the status records it."""

from collections.abc import Mapping
from datetime import UTC, datetime
from math import ceil
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from muster.controllers.workloads.manifests import Replica, group_name
from muster.controllers.workloads.objects import Workload, WorkloadStatus, from_ranges, to_ranges
from muster.framework import Pod, PodGroup, Settings, backoff

PENDING, RUNNING, BACKOFF = "Pending", "Running", "Backoff"
# A pod on a lost node never finishes terminating, so the next attempt waits only so long past its grace.
_STOP_PATIENCE_SECONDS = 30

_Seconds = Annotated[float, msgspec.Meta(ge=0, le=86400)]


class WorkloadArgs(Settings, frozen=True):
    initial_backoff_seconds: _Seconds = 2
    max_backoff_seconds: _Seconds = 300


class Progress:
    """One look at one Workload."""

    def __init__(self, workload: Workload, args: WorkloadArgs, now: float) -> None:
        self._workload = workload
        self._status = workload.status
        self._args = args
        self._now = now

    def invalid(self, fault: str) -> WorkloadStatus:
        return self.become("Failed", "InvalidSpec", fault)

    def next_attempt(self) -> WorkloadStatus:
        attempt = self._status.attempt + 1
        self._status = WorkloadStatus(
            attempt=attempt, retries=self._status.retries, pod_group=group_name(self._workload, attempt)
        )
        return self.become(PENDING, "AttemptStarted", f"attempt {attempt} begins")

    def next_attempt_due(self, pods: list[Pod]) -> float:
        """Two attempts should not write one checkpoint, so the next waits for the last one's pods to stop."""
        due = self._status.retry_time.timestamp() if self._status.retry_time else 0
        graces = [
            pod.shape.spec.termination_grace_period_seconds for pod in pods if pod.node and not pod.finished
        ]
        return due + max(graces) + _STOP_PATIENCE_SECONDS if graces else due

    def follow(
        self, group: PodGroup, pods: list[Pod], replicas: Mapping[str, Replica], refusal: str
    ) -> WorkloadStatus:
        """The status of an attempt that is under way."""
        status, seen = self._status, group.status
        succeeded = from_ranges(status.succeeded_indexes, len(replicas))
        # A pod that exits cleanly because it is being stopped has not done its work.
        succeeded.update(
            replicas[pod.name].rank for pod in pods if pod.phase == "Succeeded" and not pod.deleting
        )
        if seen.phase == "Succeeded" and (seen.succeeded or 0) >= len(replicas):
            # The group has also counted pods that went before their success was recorded here.
            succeeded.update(each.rank for each in replicas.values())
        self._status = status = replace(status, succeeded_indexes=to_ranges(succeeded))
        said = seen.message or seen.reason
        if len(succeeded) == len(replicas):
            return self.become("Succeeded", "Succeeded", f"all {len(replicas)} pods succeeded")
        name = self._workload.spec.success_pod_set
        if name and all(each.rank in succeeded for each in replicas.values() if each.pod_set.name == name):
            return self.become("Succeeded", "Succeeded", f"pod set {name} succeeded")
        if seen.phase == "Cancelled":
            return self.become("Cancelled", seen.reason or "Cancelled", said)
        if seen.phase == "Failed":
            return self.failed(seen.reason or "GroupFailed", said)
        if seen.attempt > status.attempt:
            if seen.reason == "StartTimeout":
                return self.failed(seen.reason, said)
            at_fault = [pod.name for pod in pods if pod.phase == "Failed" and not is_excused(pod, status)]
            return (
                self.failed("MemberFailed", f"pod {at_fault[0]} failed")
                if at_fault
                else self.interrupted(said)
            )
        reopened = any(each.phase == "Succeeded" for each in seen.history)
        has_the_rest = (seen.members or 0) >= len(replicas) - len(succeeded)
        if reopened and has_the_rest and seen.reason == "WaitingForMembers":
            return self.interrupted("its group has ended, and the pods that are left are too few to start it")
        if status.start_time is None and seen.phase in ("Bound", "Running"):
            self._status = status = replace(status, start_time=_moment(self._now))
        phase = RUNNING if status.start_time else PENDING
        if refusal:
            return self.become(phase, "PodRefused", refusal)
        return self.become(phase, seen.reason or seen.phase or "AttemptStarted", said or status.message)

    def failed(self, reason: str, message: str) -> WorkloadStatus:
        if self._status.retries >= self._workload.spec.max_retries:
            return self._given_up(message)
        text = f"attempt {self._status.attempt} failed: {message}"
        return self._with_retry_spent(self.become(BACKOFF, reason, text))

    def interrupted(self, message: str) -> WorkloadStatus:
        """The attempt ended through no fault of its own."""
        status = self.become(BACKOFF, "Interrupted", f"attempt {self._status.attempt} was stopped: {message}")
        return replace(status, retry_time=_moment(ceil(self._now + self._args.initial_backoff_seconds)))

    def member_failed(self, pod: Pod) -> WorkloadStatus:
        """The group goes on, and the pod is to be replaced."""
        if self._status.retries >= self._workload.spec.max_retries:
            return self._given_up(f"pod {pod.name} failed")
        return self._with_retry_spent(replace(self._status, replacing=pod.uid))

    def become(self, phase: str, reason: str, message: str) -> WorkloadStatus:
        changes: dict[str, Any] = {"phase": phase, "reason": reason, "message": message[:2048]}
        if phase != self._status.phase:
            changes["last_transition_time"] = _moment(self._now)
        return replace(self._status, observed_generation=self._workload.metadata.generation, **changes)

    def _given_up(self, message: str) -> WorkloadStatus:
        text = (
            f"attempt {self._status.attempt} failed, and {self._status.retries} retries are spent: {message}"
        )
        return self.become("Failed", "RetriesExhausted", text)

    def _with_retry_spent(self, status: WorkloadStatus) -> WorkloadStatus:
        args = self._args
        delay = backoff(status.retries + 1, args.initial_backoff_seconds, args.max_backoff_seconds)
        return replace(status, retries=status.retries + 1, retry_time=_moment(ceil(self._now + delay)))


def is_excused(pod: Pod, status: WorkloadStatus) -> bool:
    """Whether this failed pod costs no retry: it was stopped from outside, or has cost one already."""
    return bool(pod.disruption) or pod.deleting or pod.uid == status.replacing


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
