"""The room and quota that an admitted Job keeps for pods that do not exist yet."""

from collections.abc import Sequence
from itertools import count

from msgspec.structs import replace

from muster.controllers.jobs.adapter import POD_SET
from muster.controllers.jobs.template import copies
from muster.controllers.jobs.tracked import Tracked
from muster.framework import Cluster, Hold, Lending, Placement, Plan, Pod, PodSet, Unit, backoff

PURPOSE = "job"

_HOLD_SECONDS = 60
# After a failure the Job controller waits 10 s, doubling, before it makes the next pod.
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 10, 160


class HeldRoom:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._serials = count()

    def of(self, tracked: Tracked) -> tuple[Placement, ...]:
        hold = self._cluster.holds.get(_owner(tracked))
        return hold.placements if hold else ()

    def take(self, tracked: Tracked, placements: Sequence[Placement]) -> None:
        self._cluster.hold(self._hold(tracked, placements, _HOLD_SECONDS))

    def keep_for_unit(self, tracked: Tracked, plan: Plan) -> None:
        """For a Job that must pass through the queue once more before it can be resumed."""
        expires = self._cluster.now() + _HOLD_SECONDS
        self._cluster.hold(Hold(tracked.key, plan.placements, plan.unit.standing.priority, expires, PURPOSE))

    def vacated(self, tracked: Tracked, placement: Placement) -> None:
        """A pod has ended. Keep its room if another will follow."""
        if len(self.of(tracked)) < tracked.pods_missing:
            uid = f"{tracked.key}/next-{next(self._serials)}"
            pod = replace(placement.pod, uid=uid, node="", deleting=False, started=None)
            pause = backoff(tracked.job.status.failed + 1, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            room = [Placement(pod, placement.node, -1, {})]
            self._cluster.timeline.extend(self._hold(tracked, room, _HOLD_SECONDS + pause))

    def trim(self, tracked: Tracked) -> None:
        self._cluster.timeline.use_up(self.of(tracked)[tracked.pods_missing :])

    def plan_again(self, tracked: Tracked, pod: Pod) -> bool:
        """Hold room for its missing pods, taken to be like this one. False if only some fit, or none."""
        cluster = self._cluster
        pods = copies(pod, min(tracked.pods_missing, cluster.config.gangs.max_size))
        tracked.starts_by = cluster.now() + _HOLD_SECONDS
        pod_set = cluster.pod_set(PodSet(POD_SET, pod, len(pods)))
        if not pods or not isinstance(pod_set, PodSet):
            return True
        for need in dict.fromkeys((len(pods), 1)):
            unit = Unit(_owner(tracked), pods, need, cluster.standing(pods[0]), tracked.key)
            unit.pod_sets, unit.admission = (pod_set,), tracked.admission
            if isinstance(
                plan := cluster.place(unit, cluster.nodes.mask(pod.node) if pod.node else None), Plan
            ):
                self.take(tracked, plan.placements)
                return len(plan.placements) == len(pods)
        cluster.release(_owner(tracked))
        return False

    def _hold(self, tracked: Tracked, placements: Sequence[Placement], seconds: float) -> Hold:
        expires = tracked.starts_by = self._cluster.now() + seconds
        rank = placements[0].pod.shape.spec.priority
        return Hold(
            _owner(tracked),
            tuple(placements),
            rank,
            expires,
            PURPOSE,
            claim_key=tracked.uid,
            claim=_one_each,
            lending=Lending.NOBODY,
        )


def _owner(tracked: Tracked) -> str:
    return f"job-room/{tracked.uid}"


def _one_each(hold: Hold, unit: Unit) -> Sequence[Placement]:
    """Unlike the default, this also counts for a pod that has a place in its gang's hold."""
    return hold.placements[: len(unit.pods)]
