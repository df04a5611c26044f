"""The room and quota that an admitted Job keeps for pods that do not exist yet."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count

import msgspec
import numpy as np

from muster.controllers.jobs.job import CHARGE
from muster.controllers.jobs.size import current_size
from muster.controllers.jobs.template import Missing, Templates, copies
from muster.controllers.jobs.tracked import Tracked
from muster.framework import Cluster, Hold, Placement, Plan, Unit

_HOLD_SECONDS = 60
# After a failure the Job controller waits 10 s, doubling, before it makes the next pod.
_FIRST_BACKOFF_SECONDS = 10
_MAX_DOUBLINGS = 4


class Seats:
    def __init__(self, cluster: Cluster, templates: Templates) -> None:
        self._cluster = cluster
        self._templates = templates
        self._serials = count()

    def take(self, tracked: Tracked, placements: Sequence[Placement], seconds: float = _HOLD_SECONDS) -> None:
        self._cluster.hold(
            Hold(
                _owner(tracked),
                tuple(placements),
                placements[0].pod.shape.spec.priority,
                self._cluster.now() + seconds,
                "job",
                lends_to=_nobody,
                claim_key=tracked.uid,
                claim=_one_each,
            )
        )

    def keep_for_unit(self, tracked: Tracked, plan: Plan) -> None:
        """For a Job that must pass through the queue once more before it can be resumed."""
        expires = self._cluster.now() + _HOLD_SECONDS
        self._cluster.hold(Hold(tracked.key, plan.placements, plan.unit.standing.priority, expires, "job"))

    def vacated(self, tracked: Tracked, placement: Placement) -> None:
        """A pod has ended. Keep its room if another will follow."""
        held = self._held(tracked)
        if len(held) >= tracked.pods_wanted - len(tracked.placed):
            return
        uid = f"{tracked.key}/next-{next(self._serials)}"
        pod = msgspec.structs.replace(placement.pod, uid=uid, node="", deleting=False, started=None)
        backoff = _FIRST_BACKOFF_SECONDS * 2 ** min(tracked.job.status.failed, _MAX_DOUBLINGS)
        self.take(tracked, [*held, Placement(pod, placement.node, -1, {})], _HOLD_SECONDS + backoff)

    def trim(self, tracked: Tracked) -> None:
        held, wanted = self._held(tracked), max(0, tracked.pods_wanted - len(tracked.placed))
        if held and not wanted:
            self._cluster.release(_owner(tracked))
        elif len(held) > wanted:
            self._cluster.hold(replace(self._cluster.holds[_owner(tracked)], placements=held[:wanted]))

    def rebuild(self, tracked: Tracked) -> None:
        """For a Job that another process admitted. It gets as much as quota and nodes still have."""
        cluster, job = self._cluster, tracked.job
        wanted = min(tracked.pods_wanted - len(tracked.placed), cluster.config.gangs.max_size)
        rows = np.flatnonzero(cluster.nodes.usable)
        node = cluster.nodes.at(int(rows[0])) if len(rows) else None
        if wanted <= 0 or node is None:
            return
        try:
            pod = self._templates.pod(job, current_size(job))
        except Missing:
            return
        pods = copies(cluster.vary(pod, annotations={CHARGE: job.metadata.annotations[CHARGE]}), wanted)
        # With a seat, wherever it is, the Job counts as admitted and need not stand in line again.
        self.take(tracked, [Placement(pods[0], node.name, -1, {})])
        for need in dict.fromkeys((wanted, 1)):
            plan = cluster.place(Unit(tracked.key, pods, need, cluster.standing(pods[0])))
            if isinstance(plan, Plan):
                self.take(tracked, plan.placements)
                return
        cluster.release(_owner(tracked))

    def _held(self, tracked: Tracked) -> tuple[Placement, ...]:
        hold = self._cluster.holds.get(_owner(tracked))
        return hold.placements if hold else ()


def _owner(tracked: Tracked) -> str:
    return f"job-room/{tracked.uid}"


def _nobody(unit: Unit) -> bool:
    return False


def _one_each(hold: Hold, unit: Unit) -> Sequence[Placement]:
    """Unlike the default, this also counts for a pod that has a place in its gang's hold."""
    return hold.placements[: len(unit.pods)]
