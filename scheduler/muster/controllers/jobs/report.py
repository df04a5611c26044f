"""What has become of a Job: in events, in a metric, and in a line."""

from collections.abc import Callable

from prometheus_client import Counter

from muster.controllers.jobs.offer import Offers
from muster.controllers.jobs.routing import is_ours
from muster.controllers.jobs.size import Size, current_size, describe_change, original_size
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import JOB, Cluster, Job, Rejection, is_new_reason, labels
from muster.model.operator_job import GenericJob


class Events:
    def __init__(self, cluster: Cluster, offers: Offers) -> None:
        self._cluster = cluster
        self._offers = offers
        self._actions = Counter(
            "muster_job_actions_total", "What muster did to Jobs.", ["action"], registry=cluster.metrics
        )

    def say(self, tracked: Tracked, reason: str, note: str, *, warning: bool = False) -> None:
        """Write an event, unless the last with this reason said the same."""
        if tracked.said.get(reason) != note:
            tracked.said[reason] = note
            self._cluster.record(tracked.kind, tracked.job.metadata, reason, note, warning=warning)

    def did(self, tracked: Tracked, action: str, reason: str, note: str, *, warning: bool = False) -> None:
        self._actions.labels(action).inc()
        tracked.said.pop(reason, None)
        self.say(tracked, reason, note, warning=warning)

    def admitted(self, tracked: Tracked, size: Size) -> None:
        self._warn(tracked)
        action = "shrunk" if tracked.batch and not size.same(original_size(tracked.batch)) else "resumed"
        note = resumed(tracked.job, tracked.pods_granted)
        self.did(tracked, action, "Admitted", note[0].upper() + note[1:])

    def waiting(self, tracked: Tracked, again: Callable[[], None]) -> None:
        """Say why it waits, now or when `again` is called."""
        if tracked.failure is None:
            return
        elastic, note = self._warn(tracked), tracked.failure.message
        if tracked.resize_refusal:
            note = f"At full size, since {tracked.resize_refusal}: {note}"
        elif elastic:
            note = f"Even at its smallest size: {note}"
        pace = tracked.pace = tracked.pace or self._cluster.pace(JOB)
        reason, told = tracked.failure.reason, tracked.told
        if told != (reason, note):
            if not pace.allows(again, new_reason=not told or is_new_reason(told[0], reason)):
                return
            tracked.told = reason, note
            self._cluster.record(tracked.kind, tracked.job.metadata, "Waiting", note, warning=True)
        pace.done()

    def _warn(self, tracked: Tracked) -> bool:
        """Point out what will not work as its author may expect. True if the Job has several sizes."""
        job = tracked.job
        sizes, problems = self._offers.sizes(job, resizable=True)
        if problems:
            self.say(tracked, "InvalidAnnotation", ". ".join(problems), warning=True)
        if sizes.knobs and isinstance(job, Job) and job.spec.pod_replacement_policy != "Failed":
            note = (
                "Set podReplacementPolicy to Failed: otherwise a pod is replaced while it still terminates, "
                "and the Job needs more room than it was sized for"
            )
            self.say(tracked, "ReplacementPolicy", note, warning=True)
        return sizes.bottom != sizes.top


def why_idle(tracked: Tracked) -> Rejection:
    """For a suspended job that is not in line."""
    job, kind = tracked.job, tracked.kind.name
    if not (isinstance(job, Job) or job.suspendable):
        return Rejection("its operator cannot suspend and resume it as it is", reason="NotSuspendable")
    if tracked.queued:
        return Rejection("the pods of its last run are still stopping", reason="PodsStopping")
    if tracked.phase is Phase.OUT_OF_TIME:
        message = f"its maximum execution time is used up: raise {labels.MAX_EXEC_TIME} to let it go on"
        return Rejection(message, reason="OutOfTime")
    if isinstance(job, Job) and job.answers_to_another:
        owner = job.metadata.controller
        other = f"{owner.kind} {owner.name}" if owner else job.spec.managed_by
        return Rejection(f"it is for {other} to resume, and not for muster", reason="ManagedElsewhere")
    if not job.queue and tracked.record is None:
        message = f"muster resumes only a {kind} that has a queue: set the label {labels.QUEUE}"
        return Rejection(message, reason="NoQueueLabel")
    return Rejection("muster did not suspend it, and will not resume it", reason="SuspendedByUser")


def summary(job: GenericJob, cluster: Cluster) -> str | None:
    """None for another scheduler's job."""
    if not (is_ours(cluster, job) or (isinstance(job, Job) and job.names(cluster.config.scheduler_names))):
        return None
    tracked = Tracked(job)
    if not (isinstance(job, Job) or job.suspendable):
        return "is not queued: its operator cannot suspend and resume it as it is"
    if tracked.queued:
        gated = (
            unit.waits
            for unit in cluster.line.in_namespace(job.metadata.namespace)
            if unit.key == tracked.key
        )
        failure = next(gated, None) or cluster.failure(tracked.key)
        return f"waits: {failure.message}" if failure else "waits: see the Job's events"
    if tracked.phase is Phase.ENDED and job.suspended:
        return "ended"
    if tracked.phase is Phase.OUT_OF_TIME:
        return "suspended: its maximum execution time is used up"
    if tracked.phase is Phase.PAUSED:
        return "stays suspended: " + ("muster did not suspend it" if job.queue else "it has no queue label")
    if tracked.record is not None and tracked.record.state == "Admitted":
        return resumed(job, tracked.record.pods)
    return "runs without having been admitted as a whole"


def resumed(job: GenericJob, pods: int) -> str:
    change = isinstance(job, Job) and describe_change(original_size(job), current_size(job))
    return f"resumed with {pods} pod{'' if pods == 1 else 's'}" + (f", shrunk: {change}" if change else "")
