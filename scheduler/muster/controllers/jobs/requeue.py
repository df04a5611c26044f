"""Suspends a running job again when its time is up, or when it cannot start as it is."""

from collections.abc import Callable

from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.report import Events
from muster.controllers.jobs.start_timeout import StartTimeout
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.controllers.jobs.writer import Writer, check
from muster.framework import Cluster, Job, PodSet, backoff, labels

_REPEAT_SECONDS = 30
_FIRST_SETBACK_SECONDS, _LONGEST_SETBACK_SECONDS = 60, 3600


class Requeuer:
    def __init__(
        self,
        cluster: Cluster,
        namespaces: Namespaces,
        writer: Writer,
        events: Events,
        mark: Callable[[str, float], None],
    ) -> None:
        self._cluster = cluster
        self._namespaces = namespaces
        self._writer = writer
        self._events = events
        self._mark = mark
        self._start_timeout = StartTimeout(cluster, mark)

    async def review(self, tracked: Tracked) -> None:
        await self._enforce_time(tracked)
        await self._enforce_start(tracked)

    async def _enforce_start(self, tracked: Tracked) -> None:
        """Send a job back to the queue if it cannot start as it is."""
        now, why = self._cluster.now(), ""
        if tracked.misfit is not None:
            why = "its pods differ from those that it was admitted with, and do not all fit"
        elif tracked.stranded:
            why = f"the domain of its slice has no room for {tracked.stranded}"
            self._back_off(tracked, had_pods=True)
        elif why := self._start_timeout.overdue(tracked):
            self._back_off(tracked, had_pods=True)
        elif tracked.placed or not tracked.running:
            whole = tracked.placed and (tracked.batch or not tracked.pods_missing)
            whole = whole and tracked.running and not self._start_timeout.starting(tracked)
            tracked.setbacks, tracked.stalled_since = 0 if whole else tracked.setbacks, None
            why = self._left_short(tracked) if tracked.phase is Phase.ADMITTED and not tracked.batch else ""
        elif tracked.phase is Phase.UNMANAGED:
            why = self._deadlock(tracked, tracked.batch) if tracked.batch else ""
        elif tracked.pods_missing and now < tracked.starts_by:
            self._mark(tracked.uid, tracked.starts_by - now)
        elif tracked.pods_missing:
            live = tracked.live_pods(self._cluster)
            # It may wait for someone's gates, for victims to go, or for the Job controller's backoff.
            if any(pod.shape.spec.scheduling_gates or pod.nominated_node for pod in live):
                self._mark(tracked.uid, _FIRST_SETBACK_SECONDS)
            elif live or not (tracked.batch and tracked.batch.status.failed):
                why = "none of its pods has started" if live else "none of its pods was created"
                self._back_off(tracked, had_pods=bool(live))
        if why:
            check(await self._writer.suspend(tracked))
            self._events.did(
                tracked, "requeued", "Requeued", f"Suspended to wait as a whole: {why}", warning=True
            )

    def _back_off(self, tracked: Tracked, *, had_pods: bool) -> None:
        tracked.setbacks += 1
        pause = backoff(tracked.setbacks, _FIRST_SETBACK_SECONDS, _LONGEST_SETBACK_SECONDS)
        # Once may be bad luck, such as a node that was lost.
        tracked.not_before = 0 if had_pods and tracked.setbacks == 1 else self._cluster.now() + pause

    def _left_short(self, tracked: Tracked) -> str:
        """Pods that wait for a peer which finds no node keep their own nodes in vain."""
        now, timeout = self._cluster.now(), self._cluster.config.gangs.recovery_timeout_seconds
        short = [each for each in tracked.sets.values() if len(each.placed) < each.fewest]
        pods = tracked.live_pods(self._cluster) if short else ()
        stuck = next((each for pod in pods if not pod.node and (each := tracked.set_of(pod)) in short), None)
        tracked.short_since = (tracked.short_since or now) if stuck else None
        if stuck is None or tracked.short_since is None:
            return ""
        if (wait := tracked.short_since + timeout - now) > 0:
            self._mark(tracked.uid, wait)
            return ""
        self._back_off(tracked, had_pods=True)
        return f"its pod set {stuck.name} has lacked nodes for {timeout:g} s"

    def _deadlock(self, tracked: Tracked, job: Job) -> str:
        """Gangs that each have some of their pods may use up a ResourceQuota between them for ever."""
        now, live = self._cluster.now(), tracked.live_pods(self._cluster)
        refusal = None
        if live and len(live) < job.pods_at(job.spec.parallelism) and not job.answers_to_another:
            pod_set = self._cluster.pod_set(PodSet(job.templates[0].name, live[0], len(live)))
            if isinstance(pod_set, PodSet) and len(self._cluster.members(pod_set.group)) < pod_set.min_count:
                refusal = self._namespaces.refusal(job.metadata.namespace, [(live[0].shape.spec, 1)])
                self._mark(tracked.uid, _REPEAT_SECONDS / 2)
        tracked.stalled_since = (tracked.stalled_since or now) if refusal else None
        return refusal.message if refusal and now >= (tracked.stalled_since or now) + _REPEAT_SECONDS else ""

    async def _enforce_time(self, tracked: Tracked) -> None:
        if tracked.started is None or tracked.seconds_left is None:
            return
        left = tracked.started + tracked.seconds_left - self._cluster.now()
        if left > 0:
            self._mark(tracked.uid, left)
            return
        check(await self._writer.suspend(tracked))
        note = f"Suspended after {tracked.ran_seconds} s of running."
        note += f" Raise {labels.MAX_EXEC_TIME} to let it go on"
        self._events.did(tracked, "timed_out", "OutOfTime", note, warning=True)
