"""Jobs that make up one gang between them. Resumed one at a time, they might never run together."""

from collections.abc import Callable

from msgspec.structs import replace

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.controllers.jobs.tracked import Tracked
from muster.framework import Cluster, Pod


class Fellows:
    def __init__(self, cluster: Cluster, regroup: Callable[[Tracked], None]) -> None:
        """`regroup` composes a Job again, and its waiting fellows with it."""
        self._cluster = cluster
        self._regroup = regroup
        # By the key of a gang, the Jobs whose pods belong to it.
        self._in_gang: dict[str, dict[str, Tracked]] = {}

    def join(self, tracked: Tracked, gang: str) -> None:
        if gang == tracked.gang:
            return
        before, tracked.gang = tracked.gang, gang
        if before:
            del self._in_gang[before][tracked.uid]
            if not self._in_gang[before]:
                del self._in_gang[before]
        if gang:
            self._in_gang.setdefault(gang, {})[tracked.uid] = tracked
        self._changed(before)
        self._changed(gang)

    def _changed(self, gang: str) -> None:
        """Its waiting Jobs are composed again, as it may now have members enough, or too few."""
        if jobs := self._in_gang.get(gang):
            self._regroup(next(iter(jobs.values())))

    def waiting(self, gang: str) -> list[Tracked]:
        """Oldest first."""
        queued = (each for each in self._in_gang.get(gang, {}).values() if each.queued)
        return sorted(queued, key=lambda each: (each.job.metadata.created, each.job.metadata.name))

    def unplaced(self, gang: str) -> list[Pod]:
        """Placeholders for its waiting pods, except those for which a job's admission holds room."""
        cluster = self._cluster
        return [
            replace(pod, uid=f"{KEY_PREFIX}member/{pod.uid}")
            for pod in cluster.members(gang).values()
            if not (pod.node or pod.deleting or pod.finished or cluster.placement(pod.uid))
            and not ((job := cluster.job_of(pod)) and cluster.admitted(job.uid))
        ]

    def members(self, gang: str, *, waiting: bool) -> int:
        """At most how many it has or will have. With `waiting`, once all of its Jobs have been resumed."""
        jobs = self._in_gang.get(gang, {})
        pods = self._cluster.members(gang).values()
        others = (pod for pod in pods if not (pod.shape.owner and pod.shape.owner.uid in jobs))
        total = sum(pod.phase != "Failed" and not pod.deleting for pod in others)
        for each in jobs.values():
            if job := each.batch:
                total += job.pods_at_once if waiting or not each.queued else job.pods_done_with
        return total
