"""What has become of a Job: in events, in a metric, and in a line."""

from collections.abc import Mapping
from typing import Any

import msgspec
from prometheus_client import Counter

from muster.controllers.jobs.offer import Offers
from muster.controllers.jobs.size import Size, current_size, describe_change, original_size
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import JOB, Cluster, Job

_REPEAT_SECONDS = 30


class Events:
    def __init__(self, cluster: Cluster, offers: Offers) -> None:
        self._cluster = cluster
        self._offers = offers
        self._actions = Counter(
            "muster_job_actions_total", "What muster did to Jobs.", ["action"], registry=cluster.metrics
        )

    def say(self, tracked: Tracked, reason: str, note: str, *, warning: bool = False) -> None:
        """Write an event, unless the last with this reason said the same."""
        if tracked.said.get(reason, ("", 0))[0] != note:
            tracked.said[reason] = note, self._cluster.now()
            self._cluster.record(JOB, tracked.job.metadata, reason, note, warning=warning)

    def did(self, tracked: Tracked, action: str, reason: str, note: str, *, warning: bool = False) -> None:
        self._actions.labels(action).inc()
        tracked.said.pop(reason, None)
        self.say(tracked, reason, note, warning=warning)

    def admitted(self, tracked: Tracked, size: Size) -> None:
        self._warn(tracked)
        action = "resumed" if size.same(original_size(tracked.job)) else "shrunk"
        note = resumed(tracked.job, tracked.pods_granted)
        self.did(tracked, action, "Admitted", note[0].upper() + note[1:])

    def waiting(self, tracked: Tracked) -> float | None:
        """Say why it waits. If that was last done too recently, returns the seconds until it may be."""
        if tracked.failure is None:
            return None
        elastic, note = self._warn(tracked), tracked.failure.message
        if tracked.resize_refusal:
            note = f"At full size, since {tracked.resize_refusal}: {note}"
        elif elastic:
            note = f"Even at its smallest size: {note}"
        said, at = tracked.said.get("Waiting", ("", -_REPEAT_SECONDS))
        if said != note and (wait := at + _REPEAT_SECONDS - self._cluster.now()) > 0:
            return wait
        self.say(tracked, "Waiting", note, warning=True)
        return None

    def _warn(self, tracked: Tracked) -> bool:
        """Point out what will not work as its author may expect. True if the Job has several sizes."""
        job = tracked.job
        sizes, problems = self._offers.sizes(job, resizable=True)
        if problems:
            self.say(tracked, "InvalidAnnotation", ". ".join(problems), warning=True)
        if sizes.knobs and job.spec.pod_replacement_policy != "Failed":
            note = (
                "Set podReplacementPolicy to Failed: otherwise a pod is replaced while it still terminates, "
                "and the Job needs more room than it was sized for"
            )
            self.say(tracked, "ReplacementPolicy", note, warning=True)
        return sizes.bottom != sizes.top


def summary(manifest: Mapping[str, Any], cluster: Cluster) -> str | None:
    """None for another scheduler's Job."""
    job = msgspec.convert(manifest, Job)
    if not job.names(cluster.config.scheduler_names):
        return None
    tracked = Tracked(job)
    if tracked.queued:
        gated = (
            unit.waits
            for unit in cluster.line.in_namespace(job.metadata.namespace)
            if unit.key == tracked.key
        )
        failure = next(gated, None) or cluster.failure(tracked.key)
        return f"waits: {failure.message}" if failure else "waits: see the Job's events"
    if tracked.phase is Phase.ENDED and job.spec.suspend:
        return "ended"
    if tracked.phase is Phase.OUT_OF_TIME:
        return "suspended: its maximum execution time is used up"
    if tracked.phase is Phase.PAUSED:
        return "stays suspended: " + ("muster did not suspend it" if job.queue else "it has no queue label")
    if tracked.record is not None and tracked.record.state == "Admitted":
        return resumed(job, tracked.record.pods)
    return "runs without having been admitted as a whole"


def resumed(job: Job, pods: int) -> str:
    change = describe_change(original_size(job), current_size(job))
    return f"resumed with {pods} pod{'' if pods == 1 else 's'}" + (f", shrunk: {change}" if change else "")
