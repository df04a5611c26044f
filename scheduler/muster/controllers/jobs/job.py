"""What muster reads of a Job, and what it keeps on one."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal

import msgspec

from muster.framework import Condition, Fields, Kind, Object, epoch

ADMISSION = "muster.dev/admission"
CHARGE = "muster.dev/charge"
ORIGINAL_SIZE = "muster.dev/original-size"
ROUTED_FROM = "muster.dev/routed-from"
MANAGED = "muster.dev/managed"
PRIORITY_CLASS = "kueue.x-k8s.io/priority-class"
MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"

_QUEUE_LABELS = ("muster.dev/queue", "kueue.x-k8s.io/queue-name")
_JOB_CONTROLLER = "kubernetes.io/job-controller"
_ENDINGS = frozenset({"Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"})
# The Job controller reports a Job that was created suspended well within this time.
_NOTICED_WITHIN_SECONDS = 30


class Admission(Fields, frozen=True, omit_defaults=True):
    """The last thing that muster did to a Job. It is written in the same patch as the deed."""

    # The Job's UID, since a copy of its manifest has no history.
    job: str
    # Admitted: resumed with room. Revealed: resumed to show its demand. Suspended: muster will resume it.
    # Manual: a person has suspended or resumed it.
    state: Literal["Admitted", "Revealed", "Suspended", "Manual"]
    # The Job's generation after the patch. To resume a Job and suspend it again takes two more.
    generation: int = 0
    pods: int = 0
    # Time spent running before the current admission.
    ran_seconds: int = 0
    # What the dry run found, since none can be made while the Job is revealed.
    resizable: bool = False

    def encode(self) -> str:
        return msgspec.json.encode(self).decode()


class JobSpec(Fields, frozen=True):
    suspend: bool = False
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    active_deadline_seconds: int | None = None
    pod_replacement_policy: str = ""
    managed_by: str = _JOB_CONTROLLER
    template: dict[str, Any] = {}


class JobStatus(Fields, frozen=True):
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()


class Job(Object, frozen=True):
    spec: JobSpec = JobSpec()
    status: JobStatus = JobStatus()

    @property
    def pod_spec(self) -> Mapping[str, Any]:
        return self.spec.template.get("spec") or {}

    @property
    def pod_labels(self) -> Mapping[str, str]:
        return (self.spec.template.get("metadata") or {}).get("labels") or {}

    @property
    def pod_annotations(self) -> Mapping[str, str]:
        return (self.spec.template.get("metadata") or {}).get("annotations") or {}

    @property
    def queue(self) -> str:
        return queue_in(self.metadata.labels) or queue_in(self.pod_labels)

    @property
    def ended(self) -> bool:
        return self.metadata.deleting or any(
            condition.type in _ENDINGS and condition.status == "True" for condition in self.status.conditions
        )

    @property
    def answers_to_another(self) -> bool:
        """Whether `suspend` is some other controller's to set, such as a JobSet's."""
        owner = self.metadata.controller
        return self.spec.managed_by != _JOB_CONTROLLER or (owner is not None and owner.kind != "CronJob")

    @property
    def suspended_at(self) -> float | None:
        """When the Job controller acted on `suspend`, if it has."""
        for condition in self.status.conditions:
            if condition.type == "Suspended" and condition.status == "True":
                return epoch(condition.last_transition_time) or self.metadata.created
        return None

    @property
    def may_have_run(self) -> bool:
        status = self.status
        if status.start_time or status.active or status.succeeded or status.failed:
            return True
        # Newer Job controllers clear the start time on suspension.
        late = (self.suspended_at or 0) > self.metadata.created + _NOTICED_WITHIN_SECONDS
        return late and self.metadata.generation > 1

    @property
    def admission(self) -> Admission | None:
        try:
            admission = msgspec.json.decode(self.metadata.annotations.get(ADMISSION, ""), type=Admission)
        except msgspec.DecodeError:
            return None
        return admission if admission.job == self.metadata.uid else None

    def names(self, schedulers: Collection[str]) -> bool:
        return self.pod_spec.get("schedulerName") in schedulers

    def pods_at(self, parallelism: int, succeeded: int = 0) -> int:
        """How many pods the Job controller would keep going, once at least this many have succeeded."""
        completions, succeeded = self.spec.completions, max(succeeded, self.status.succeeded)
        if completions is None:
            return 0 if succeeded else parallelism
        return max(0, min(parallelism, completions - succeeded))


JOB = Kind("batch/v1", "Job", "jobs", Job)


def queue_in(labels: Mapping[str, str]) -> str:
    return labels.get(_QUEUE_LABELS[0]) or labels.get(_QUEUE_LABELS[1], "")


def positive(text: str | None) -> int | None:
    """The value of a label or annotation that must be a whole number above zero."""
    if text and len(text) <= 10 and text.isascii() and text.isdigit():
        return int(text) or None
    return None
