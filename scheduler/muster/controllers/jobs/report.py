"""What has become of a Job, in a line."""

from collections.abc import Mapping
from typing import Any

import msgspec

from muster.controllers.jobs.job import Job
from muster.controllers.jobs.size import current_size, describe_change, original_size
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import Cluster


def summary(manifest: Mapping[str, Any], cluster: Cluster) -> str | None:
    """None for another scheduler's Job."""
    job = msgspec.convert(manifest, Job)
    if not job.names(cluster.config.scheduler_names):
        return None
    tracked = Tracked(job)
    if tracked.queued:
        failure = cluster.failure(tracked.key)
        return f"waits: {failure.message}" if failure else "waits: see the Job's events"
    if tracked.phase is Phase.ENDED and job.spec.suspend:
        return "ended"
    if tracked.phase is Phase.OUT_OF_TIME:
        return "suspended: its maximum execution time is used up"
    if tracked.phase is Phase.PAUSED:
        return "stays suspended: " + ("muster did not suspend it" if job.queue else "it has no queue label")
    if tracked.admission is not None and tracked.admission.state == "Admitted":
        return resumed(job, tracked.admission.pods)
    return "runs without having been admitted as a whole"


def resumed(job: Job, pods: int) -> str:
    change = describe_change(original_size(job), current_size(job))
    return f"resumed with {pods} pod{'' if pods == 1 else 's'}" + (f", shrunk: {change}" if change else "")
