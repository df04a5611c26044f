"""Finds out by a dry run whether the API server lets a suspended Job's resources be changed."""

from collections.abc import Callable

from muster.controllers.jobs import adapter
from muster.controllers.jobs.offer import Offers
from muster.controllers.jobs.report import Events
from muster.controllers.jobs.size import Size, current_size
from muster.controllers.jobs.size_range import MIN_RESOURCES, SizeStep
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import (
    Cluster,
    Job,
    Reply,
)

_UNSUPPORTED = "this API server cannot change a suspended Job's resources (that needs Kubernetes 1.36)"
REFUSALS = (400, 403, 422)


class Resizing:
    def __init__(
        self, cluster: Cluster, offers: Offers, events: Events, regroup: Callable[[Tracked], None]
    ) -> None:
        self._cluster = cluster
        self._offers = offers
        self._events = events
        self._regroup = regroup
        # The outcome of the last dry run, which stands in for a Job's own until that is known.
        self._server_resizes: bool | None = None

    def possible(self, tracked: Tracked) -> bool | None:
        """None if that matters and is not known yet."""
        if tracked.batch is None:
            return False
        if tracked.phase is Phase.REVEALED and tracked.record is not None:
            return tracked.record.resizable
        known = self._server_resizes if tracked.resize_refusal is None else not tracked.resize_refusal
        return None if known is None and self._other_resources(tracked.batch) is not None else bool(known)

    def is_due(self, tracked: Tracked) -> bool:
        return (
            tracked.phase is Phase.WAITING
            and tracked.resize_refusal is None
            and tracked.at_rest
            and tracked.batch is not None
            and self._other_resources(tracked.batch) is not None
        )

    def _other_resources(self, job: Job) -> Size | None:
        """A size that the Job may be given, with resources that it does not have now."""
        sizes, _ = self._offers.sizes(job, resizable=True)
        now = current_size(job)
        candidates = (sizes.size(SizeStep(sizes.pods, step.amounts)) for step in (sizes.bottom, sizes.top))
        return next((size for size in candidates if not size.same_resources(now)), None)

    async def try_out(self, tracked: Tracked) -> bool:
        job = tracked.batch
        assert job is not None
        size = self._other_resources(job)
        assert size is not None
        reply = await adapter.try_resizing(self._cluster, job, size)
        # A Job that has been resumed meanwhile is refused on any server.
        if tracked.job.metadata.generation != job.metadata.generation:
            return True
        if reply.ok:
            tracked.resize_refusal, self._server_resizes = "", True
            self._regroup(tracked)
        elif reply.status in REFUSALS:
            self.refused(tracked, reply)
        return tracked.resize_refusal is not None

    def refused(self, tracked: Tracked, reply: Reply) -> None:
        if reply.status == 422 and "field is immutable" in reply.message:
            tracked.resize_refusal, self._server_resizes = _UNSUPPORTED, False
        else:
            tracked.resize_refusal = f"the API server refused to change its resources: {reply.message[:300]}"
        note = f"{MIN_RESOURCES} has no effect: {tracked.resize_refusal}. The Job keeps its requests"
        self._events.say(tracked, "ResizeUnsupported", note, warning=True)
        self._regroup(tracked)
