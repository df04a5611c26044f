"""The batch/v1 Job, and what its controller will make of it."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any

from muster.model.labels import queue_in
from muster.model.objects import Condition, Fields, Kind, Object, epoch
from muster.model.pod_template import PodTemplate
from muster.model.ranks import COMPLETION_INDEX

_JOB_CONTROLLER = "kubernetes.io/job-controller"
_ENDINGS = frozenset({"Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"})


class _Pattern(Fields, frozen=True):
    type: str = ""
    status: str = "True"


class _Rule(Fields, frozen=True):
    action: str = ""
    on_pod_conditions: tuple[_Pattern, ...] | None = None

    @property
    def matches_evictions(self) -> bool:
        return _Pattern("DisruptionTarget") in (self.on_pod_conditions or ())


class _FailurePolicy(Fields, frozen=True):
    rules: tuple[_Rule, ...] = ()


class JobSpec(Fields, frozen=True):
    suspend: bool = False
    parallelism: int = 1
    completions: int | None = None
    completion_mode: str = "NonIndexed"
    active_deadline_seconds: int | None = None
    backoff_limit: int = 6
    pod_failure_policy: _FailurePolicy | None = None
    pod_replacement_policy: str = ""
    managed_by: str = _JOB_CONTROLLER
    template: dict[str, Any] = {}


class JobStatus(Fields, frozen=True):
    active: int = 0
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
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
    def templates(self) -> tuple[PodTemplate, ...]:
        count = self.pods_at_once
        ranks = ((COMPLETION_INDEX, count),) if self.spec.completion_mode == "Indexed" else ()
        return (
            PodTemplate(
                "main", self.spec.template, count, count, self.spec.completions or count, ranks=ranks
            ),
        )

    @property
    def suspended(self) -> bool:
        return self.spec.suspend

    @property
    def stopped(self) -> bool:
        """Whether its controller has acted on a suspension, or never began."""
        return (self.suspended_at is not None or self.status.start_time is None) and not self.status.active

    @property
    def deadline_seconds(self) -> int | None:
        return self.spec.active_deadline_seconds

    run_seconds = deadline_seconds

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
    def actions_on_eviction(self) -> list[str]:
        """What its podFailurePolicy may do about an evicted pod. Any exit code may follow SIGTERM."""
        actions = []
        for rule in self.spec.pod_failure_policy.rules if self.spec.pod_failure_policy else ():
            actions.append(rule.action)
            if rule.matches_evictions:
                return actions
        return [*actions, "Count"]

    @property
    def ignores_evictions(self) -> bool:
        return set(self.actions_on_eviction) == {"Ignore"}

    @property
    def pods_at_once(self) -> int:
        spec = self.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)

    @property
    def pods_done_with(self) -> int:
        """How many of `pods_at_once` it will never run again, because too few completions are left."""
        if self.spec.completions is None:
            return 0
        return max(self.pods_at_once - max(self.spec.completions - self.status.succeeded, 0), 0)

    def names(self, schedulers: Collection[str]) -> bool:
        return self.pod_spec.get("schedulerName") in schedulers

    def pods_wanted(self, template: PodTemplate, succeeded: int) -> int:
        return self.pods_at(self.spec.parallelism, succeeded)

    def pods_at(self, parallelism: int, succeeded: int = 0) -> int:
        """How many pods the Job controller would keep going, once at least this many have succeeded."""
        completions, succeeded = self.spec.completions, max(succeeded, self.status.succeeded)
        if completions is None:
            return 0 if succeeded else parallelism
        spans = (span.split("-") for span in self.status.failed_indexes.split(",") if span)
        given_up = sum(int(span[-1]) - int(span[0]) + 1 for span in spans)
        return max(0, min(parallelism, completions - succeeded - given_up))


JOB = Kind("batch/v1", "Job", "jobs", Job)
