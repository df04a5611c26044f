"""The room and quota that are held for the successors of pods."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

from muster.framework import Admission, Cluster, Hold, Lending, Placement, Plan, Pod, Unit

KEEP_SECONDS = 60
_PURPOSE = "rollout"

Claim = Callable[[Hold, Unit], Sequence[Placement]]


class KeptRoom:
    """One hold for each key. It lends to nobody, or a backlog of higher priority would drain a service."""

    def __init__(self, cluster: Cluster, claim: Claim) -> None:
        self._cluster = cluster
        self._claim = claim
        self._serials = count()

    def hold(self, key: str) -> Hold | None:
        return self._cluster.holds.get(f"{_PURPOSE}/{key}")

    def of(self, key: str) -> tuple[Placement, ...]:
        return hold.placements if (hold := self.hold(key)) else ()

    def keep(self, key: str, controller: str, placements: Sequence[Placement], seconds: float) -> None:
        """The pods of the controller with this UID may claim it, and count as admitted meanwhile."""
        rank, expires = placements[0].pod.shape.spec.priority, self._cluster.now() + seconds
        self._cluster.timeline.extend(
            Hold(
                f"{_PURPOSE}/{key}",
                tuple(placements),
                rank,
                expires,
                _PURPOSE,
                claim_key=controller,
                claim=self._claim,
                lending=Lending.NOBODY,
            )
        )

    def vacant(self, placement: Placement) -> Placement:
        return placement.vacant(f"{_PURPOSE}/{placement.node}/{next(self._serials)}")

    def hand_on(self, placements: Sequence[Placement], key: str, controller: str) -> None:
        """Keep some of a hold for another controller, for no longer than before."""
        if placements:
            seconds = self._cluster.holds[placements[0].held_for].expires - self._cluster.now()
            self._cluster.timeline.use_up(placements)
            self.keep(key, controller, [self.vacant(each) for each in placements], seconds)

    def keep_again(self, key: str, controller: str, pod: Pod, leaving: Iterable[Placement] = ()) -> None:
        """For a new leader: what an earlier one kept for this pod, if it is still free."""
        cluster, grace = self._cluster, 0
        unit = cluster.alone(pod)
        unit.admission = Admission(controller)
        with cluster.what_if() as what_if:
            for placement in leaving:
                what_if.remove(placement)
                grace = max(grace, placement.pod.shape.spec.termination_grace_period_seconds)
            plan = cluster.place(unit)
        if isinstance(plan, Plan):
            self.keep(key, controller, plan.placements, KEEP_SECONDS + grace)


def waiting_for_a_queue(cluster: Cluster, controller: str) -> list[Pod]:
    """The controller's pods that wait in a ClusterQueue, oldest first."""
    pods = (
        pod
        for pod in cluster.pods_of(controller)
        if not (pod.node or pod.deleting or pod.finished or pod.shape.spec.scheduling_gates)
        and pod.shape.spec.scheduler_name in cluster.config.scheduler_names
        and cluster.placement(pod.uid) is None
        and cluster.standing(pod).lane
    )
    return sorted(pods, key=lambda pod: pod.created)
