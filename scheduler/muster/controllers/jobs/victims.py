"""How a job gives up pods: one by one if they are independent, and otherwise by being suspended."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from muster.controllers.jobs.lifecycle import Lifecycle
from muster.controllers.jobs.pod_sets import TrackedSet
from muster.controllers.jobs.size_range import MIN_PARALLELISM
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.framework import Cause, Cluster, Pod, Stop, labels

# Its author never asked for it to be suspended, so other victims go first unless they lose far more.
_UNASKED_SECONDS = 3600


class Victims:
    def __init__(
        self, cluster: Cluster, job_of: Callable[[Pod], Tracked | None], lifecycle: Lifecycle
    ) -> None:
        self._cluster = cluster
        self._job_of = job_of
        self._lifecycle = lifecycle

    def evicted_with(self, victims: Iterable[Pod]) -> Iterator[Pod]:
        for tracked, pods in self._by_job(victims).items():
            if _suspendable(tracked) and (_indivisible(tracked) or self._too_few(tracked, pods)):
                yield from self._running(tracked)

    def restart_seconds(self, pod: Pod) -> float:
        unasked = (job.phase is Phase.UNMANAGED and _indivisible(job) for job in self._by_job([pod]))
        return _UNASKED_SECONDS if any(unasked) else 0

    def stop(self, victims: Sequence[Pod], cause: Cause) -> Iterator[Stop]:
        for tracked, pods in self._by_job(victims).items():
            tracked.victims = tuple(pod.key for pod in pods)
            if cause.reason == "Move" and tracked.phase is Phase.UNMANAGED and not _indivisible(tracked):
                continue
            left = self._left(tracked, pods)
            if not left and _suspendable(tracked):
                yield Stop(pods, partial(self._lifecycle.preempt, tracked, cause))
            elif tracked.phase is Phase.ADMITTED:
                self._lifecycle.shrink(
                    tracked, {each: left[each] for each in map(tracked.set_of, pods) if each}
                )

    def _too_few(self, tracked: Tracked, victims: Sequence[Pod]) -> bool:
        """Whether it would be left with fewer pods than it has declared that it needs."""
        if not tracked.batch:
            left, hit = self._left(tracked, victims), set(map(tracked.set_of, victims))
            return any(each and left[each] < each.fewest for each in hit)
        fewest = labels.positive(tracked.job.metadata.annotations.get(MIN_PARALLELISM))
        if fewest is None or tracked.phase is not Phase.ADMITTED:
            return False
        return self._left(tracked, victims).total() < min(fewest, tracked.pods_granted)

    def _left(self, tracked: Tracked, victims: Sequence[Pod]) -> Counter[TrackedSet | None]:
        gone = {pod.uid for pod in victims}
        return Counter(tracked.set_of(pod) for pod in self._running(tracked) if pod.uid not in gone)

    def _by_job(self, pods: Iterable[Pod]) -> dict[Tracked, list[Pod]]:
        found: dict[Tracked, list[Pod]] = {}
        for pod in pods:
            if pod.shape.owner and not pod.deleting and (tracked := self._job_of(pod)):
                found.setdefault(tracked, []).append(pod)
        return found

    def _running(self, tracked: Tracked) -> list[Pod]:
        pods, leaving = map(self._cluster.pods.get, sorted(tracked.placed)), self._cluster.disruption.leaving
        return [pod for pod in pods if pod is not None and not pod.deleting and not leaving(pod)]


def _suspendable(tracked: Tracked) -> bool:
    """It will be resumed only when it fits whole, so it must be known to be able to."""
    job = tracked.batch
    if tracked.phase is Phase.UNMANAGED:
        if job is None:
            return bool(tracked.sets) and all(
                len(each.placed) >= each.fewest for each in tracked.sets.values()
            )
        return not job.answers_to_another and len(tracked.placed) >= job.pods_at(job.spec.parallelism)
    return tracked.phase is Phase.ADMITTED


def _indivisible(tracked: Tracked) -> bool:
    if (job := tracked.batch) is None:
        return not tracked.sets
    spec = job.spec
    if "FailJob" in job.actions_on_eviction:
        return True
    if tracked.phase is Phase.UNMANAGED:
        return spec.backoff_limit == 0 and not job.ignores_evictions
    # Its pods find each other by name.
    return spec.completion_mode == "Indexed" and bool(job.pod_spec.get("subdomain"))
