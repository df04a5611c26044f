"""A stand-in for the Job controller. A failed pod is replaced at once, with no backoff."""

import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from muster.model.objects import timestamp
from muster.offline import values
from muster.offline.kubelets import EXIT_CODE
from muster.offline.server import MemoryServer
from muster.offline.values import Json, dig, is_true, with_condition, with_fields

# The mark of a pod that has not been counted yet.
TRACKING = "batch.kubernetes.io/job-tracking"
_ENDED_BY_SIGTERM = 143
_INDEX = "batch.kubernetes.io/job-completion-index"
_CONTROLLER = "kubernetes.io/job-controller"

# Takes the owner, the pod's name (or its prefix, ending in "-") and more labels. False if it is refused.
MakePod = Callable[[Json, str, dict[str, str]], bool]


@dataclass(slots=True)
class Tally:
    """How one Job's pods ended, and which are ready. It outlives the pods."""

    succeeded: int = 0
    failed: int = 0
    fatal: bool = False
    completed_indexes: set[int] = field(default_factory=set)
    failed_indexes: set[int] = field(default_factory=set)
    failures: Counter[int] = field(default_factory=Counter)  # by index
    ready: set[str] = field(default_factory=set)

    @staticmethod
    def resume(job: Json, pods: list[Json]) -> "Tally":
        """A Job from a dump has counted some pods already, and they may or may not be in the dump."""
        tally, status = Tally(), job.get("status", {})
        for pod in pods:
            if values.is_finished(pod) and not is_tracked(pod):
                tally.count(job, pod)
        tally.succeeded = max(tally.succeeded, status.get("succeeded", 0))
        tally.failed = status.get("failed", 0) if status else tally.failed
        tally.completed_indexes |= _indexes(status.get("completedIndexes", ""))
        tally.failed_indexes |= _indexes(status.get("failedIndexes", ""))
        return tally

    def notice(self, job: Json, pod: Json, *, gone: bool) -> None:
        """A FailJob rule is the only one that also applies to a pod that has lost its finalizer."""
        if pod["status"]["phase"] != "Succeeded" and (gone or _has_ended(job, pod)):
            self.fatal |= _failure_action(job, pod) == "FailJob"

    def count(self, job: Json, pod: Json) -> None:
        index = _index(pod)
        if pod["status"]["phase"] == "Succeeded":
            self.succeeded += 1
            self.completed_indexes.add(index)
        elif (action := _failure_action(job, pod)) != "Ignore":
            self.failed += 1
            self.failures[index] += 1
            self.fatal |= action == "FailJob"
            if action == "FailIndex" or self.failures[index] > job["spec"].get("backoffLimitPerIndex", inf):
                self.failed_indexes.add(index)

    def failure(self, spec: Json) -> str | None:
        """The reason that the Job has failed, if it has."""
        lost = len(self.failed_indexes)
        if self.fatal:
            return "PodFailurePolicy"
        if self.failed > spec["backoffLimit"]:
            return "BackoffLimitExceeded"
        if lost > spec.get("maxFailedIndexes", inf):
            return "MaxFailedIndexesExceeded"
        return "FailedIndexes" if lost and lost + self.succeeded >= spec.get("completions", inf) else None


def _index(pod: Json) -> int:
    text = dig(pod, "metadata", "annotations", _INDEX) or ""
    return int(text) if text.isdecimal() else -1


def _indexes(spans: str) -> set[int]:
    bounds = (span.split("-") for span in spans.split(",") if span)
    return {index for each in bounds for index in range(int(each[0]), int(each[-1]) + 1)}


def _spans(indexes: set[int]) -> str | None:
    """For example `1,3-5`."""
    firsts = sorted(index for index in indexes if index - 1 not in indexes)
    lasts = sorted(index for index in indexes if index + 1 not in indexes)
    return ",".join(str(a) if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True)) or None


def _has_ended(job: Json, pod: Json) -> bool:
    if values.is_deleting(pod) and not values.is_finished(pod):
        stopping = pod["metadata"].get("deletionGracePeriodSeconds")
        return not (stopping and job["spec"]["podReplacementPolicy"] == "Failed")
    return values.is_finished(pod)


def _failure_action(job: Json, pod: Json) -> str:
    declared = dig(pod, "metadata", "annotations", EXIT_CODE) or "1"
    code = int(declared) if values.is_finished(pod) and declared.isdecimal() else _ENDED_BY_SIGTERM
    for rule in dig(job, "spec", "podFailurePolicy", "rules") or ():
        codes = rule.get("onExitCodes") if pod["spec"].get("nodeName") else None
        if (codes and (code in codes.get("values", ())) == (codes.get("operator") == "In")) or any(
            values.condition(pod, wanted.get("type")).get("status") == wanted.get("status", "True")
            for wanted in rule.get("onPodConditions", ())
        ):
            return str(rule.get("action"))
    return "Count"


def is_tracked(pod: Json) -> bool:
    return TRACKING in pod["metadata"].get("finalizers", ())


def untrack(server: MemoryServer, pod: Json) -> Json:
    return server.write(values.without_finalizer(pod, TRACKING))


def is_managed(job: Json | None) -> bool:
    if job is None or values.is_deleting(job) or is_true(job, "Complete") or is_true(job, "Failed"):
        return False
    return bool(job["spec"].get("managedBy", _CONTROLLER) == _CONTROLLER)


def report_ready(server: MemoryServer, job: Json, tally: Tally) -> None:
    """All that is due when pods have only been bound or started. It does not look at every pod."""
    if is_managed(job):
        server.write(with_fields(job, "status", ready=len(tally.ready)))


def reconcile_job(server: MemoryServer, job: Json, pods: list[Json], tally: Tally, make: MakePod) -> None:
    spec, now = job["spec"], server.clock()
    for pod in pods:
        if _has_ended(job, pod) and is_tracked(pod):
            tally.count(job, pod)
            untrack(server, pod)
    pods = [pod for pod in pods if pod["metadata"]["uid"] in server.store.by_uid]
    active = [pod for pod in pods if values.is_active(pod)]
    terminating = [pod for pod in pods if values.is_deleting(pod) and not values.is_finished(pod)]
    completions = spec.get("completions")
    if completions is None:
        wanted = len(active) if tally.succeeded else spec["parallelism"]
        complete = tally.succeeded > 0 and not active
    else:
        wanted = max(0, min(spec["parallelism"], completions - tally.succeeded - len(tally.failed_indexes)))
        complete = tally.succeeded >= completions
    failure = tally.failure(spec)
    if failure or spec["suspend"]:
        wanted = 0

    for pod in by_worth(active)[wanted:]:
        server.delete(untrack(server, pod))
    blocking = active + terminating if spec["podReplacementPolicy"] == "Failed" else active
    name, made, indexed = job["metadata"]["name"], 0, spec["completionMode"] == "Indexed"
    taken = tally.completed_indexes | tally.failed_indexes | {_index(pod) for pod in blocking}
    free = (str(index) for index in itertools.count() if index not in taken)
    for index in itertools.islice(free, max(0, wanted - len(blocking))):
        if not (make(job, f"{name}-{index}-", {_INDEX: index}) if indexed else make(job, f"{name}-", {})):
            break
        made += 1

    tally.ready = {pod["metadata"]["uid"] for pod in active if wanted and is_true(pod, "Ready")}
    new = with_fields(
        job,
        "status",
        active=min(len(active), wanted) + made or None,
        ready=len(tally.ready),
        terminating=len(terminating) + max(0, len(active) - wanted),
        succeeded=tally.succeeded or None,
        failed=tally.failed or None,
        completedIndexes=_spans(tally.completed_indexes - {-1}),
        failedIndexes=_spans(tally.failed_indexes - {-1}),
    )
    if failure:
        new = with_condition(new, "Failed", True, now, reason=failure)
    elif complete:
        new = with_condition(with_fields(new, "status", completionTime=timestamp(now)), "Complete", True, now)
    elif spec["suspend"]:
        new = with_condition(new, "Suspended", True, now, reason="JobSuspended")
    elif is_true(job, "Suspended"):
        new = with_fields(new, "status", startTime=timestamp(now))
        new = with_condition(new, "Suspended", False, now, reason="JobResumed")
    elif "startTime" not in new["status"]:
        new = with_fields(new, "status", startTime=timestamp(now))
    server.write(new)


def by_worth(pods: list[Json]) -> list[Json]:
    """Running pods first, then older ones: a controller that has too many deletes from the end."""
    return sorted(pods, key=lambda pod: (not pod["spec"].get("nodeName"), not is_true(pod, "Ready")))
