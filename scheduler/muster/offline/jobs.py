"""A stand-in for the Job controller. A failed pod is replaced at once, with no backoff."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

from muster.model.objects import timestamp
from muster.offline import values
from muster.offline.server import MemoryServer
from muster.offline.values import Json, dig, is_true, with_condition, with_fields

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
    indexes: set[str] = field(default_factory=set)
    counted: set[str] = field(default_factory=set)
    ready: set[str] = field(default_factory=set)

    @staticmethod
    def resume(job: Json, pods: list[Json]) -> "Tally":
        """A Job from a dump has counted some pods already, and they may or may not be in the dump."""
        tally, status = Tally(), job.get("status", {})
        for pod in pods:
            if not values.is_active(pod):
                tally.count(job, pod)
        tally.succeeded = max(tally.succeeded, status.get("succeeded", 0))
        tally.failed = status.get("failed", 0) if status else tally.failed
        for span in filter(None, status.get("completedIndexes", "").split(",")):
            first, _, last = span.partition("-")
            tally.indexes.update(map(str, range(int(first), int(last or first) + 1)))
        return tally

    def count(self, job: Json, pod: Json) -> None:
        if pod["metadata"]["uid"] in self.counted:
            return
        self.counted.add(pod["metadata"]["uid"])
        if pod["status"]["phase"] == "Succeeded":
            self.succeeded += 1
            self.indexes.add(_index(pod))
            return
        action = _failure_action(job, pod)
        self.failed += action != "Ignore"
        self.fatal |= action == "FailJob"


def _index(pod: Json) -> str:
    return str(dig(pod, "metadata", "annotations", _INDEX))


def _failure_action(job: Json, pod: Json) -> str:
    for rule in dig(job, "spec", "podFailurePolicy", "rules") or ():
        for wanted in rule.get("onPodConditions", ()):
            if values.condition(pod, wanted.get("type")).get("status") == wanted.get("status", "True"):
                return str(rule.get("action"))
    return "Count"


def is_over(job: Json) -> bool:
    return is_true(job, "Complete") or is_true(job, "Failed")


def _is_ours(job: Json) -> bool:
    return not is_over(job) and job["spec"].get("managedBy", _CONTROLLER) == _CONTROLLER


def report_ready(server: MemoryServer, job: Json, tally: Tally) -> None:
    """All that is due when pods have only been bound or started. It does not look at every pod."""
    if _is_ours(job):
        server.write(with_fields(job, "status", ready=len(tally.ready)))


def reconcile_job(server: MemoryServer, job: Json, pods: list[Json], tally: Tally, make: MakePod) -> None:
    spec, now = job["spec"], server.clock()
    if not _is_ours(job):
        return
    active = [pod for pod in pods if values.is_active(pod)]
    terminating = [pod for pod in pods if values.is_deleting(pod) and not values.is_finished(pod)]
    completions = spec.get("completions")
    if completions is None:
        wanted = len(active) if tally.succeeded else spec["parallelism"]
        complete = tally.succeeded > 0 and not active
    else:
        wanted = max(0, min(spec["parallelism"], completions - tally.succeeded))
        complete = tally.succeeded >= completions
    failed = tally.fatal or tally.failed > spec["backoffLimit"]
    if failed or spec["suspend"]:
        wanted = 0

    for pod in by_worth(active)[wanted:]:
        tally.counted.add(pod["metadata"]["uid"])
        server.delete(pod)
    blocking = active + terminating if spec["podReplacementPolicy"] == "Failed" else active
    name, made = job["metadata"]["name"], 0
    taken = tally.indexes | {_index(pod) for pod in blocking}
    free = (index for index in map(str, itertools.count()) if index not in taken)
    for index in itertools.islice(free, max(0, wanted - len(blocking))):
        indexed = spec["completionMode"] == "Indexed"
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
    )
    if failed:
        reason = "PodFailurePolicy" if tally.fatal else "BackoffLimitExceeded"
        new = with_condition(new, "Failed", True, now, reason=reason)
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
