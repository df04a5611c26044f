"""Lets the rolling update of a Deployment, StatefulSet or LeaderWorkerSet finish in a queue that is full."""

from muster.framework import (
    Admission,
    Attempt,
    Cluster,
    Event,
    ObjectChanged,
    Placement,
    PlacementChanged,
    Plugin,
    Pod,
    Settings,
    labels,
)
from muster_plugins.rollouts.deployments import Deployments
from muster_plugins.rollouts.objects import DEPLOYMENT, REPLICA_SET, STATEFUL_SET
from muster_plugins.rollouts.stateful_sets import StatefulSets
from muster_plugins.rollouts.surge import Surge


class Rollouts(Plugin[str]):
    position = 435  # before the quota plugin, which would let an older revision's pod preempt
    watches = (DEPLOYMENT, REPLICA_SET, STATEFUL_SET)
    observes = (*watches, PlacementChanged)
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        self._deployments = Deployments(cluster)
        self._stateful_sets = StatefulSets(cluster)
        self._surge = Surge(self, self._deployments)

    def restore(self) -> None:
        self._deployments.restore()
        self._stateful_sets.restore()

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            if event.new is None and event.old and not event.old.held_for:
                self._vacated(event.old)
        elif type(event) is ObjectChanged:
            if event.kind is REPLICA_SET:
                self._deployments.replica_set_changed(event.old, event.new)
            elif event.kind is DEPLOYMENT:
                self._deployments.deployment_changed(event.old, event.new)
            else:
                self._stateful_sets.changed(event.old, event.new)

    def admission(self, pod: Pod) -> Admission | None:
        """It only takes over an older pod's quota, so it does not wait behind the backlog."""
        deployments, owner = self._deployments, pod.shape.owner
        revisions = deployments.by_set.get(owner.uid) if owner and deployments.entitled else None
        entitled = revisions and pod.uid in deployments.entitled.get(revisions.uid, ())
        return Admission(pod.uid) if entitled else None

    async def remedy(self, attempt: Attempt) -> bool:
        unit, owner = attempt.unit, attempt.unit.pods[0].shape.owner
        if owner is None or not unit.standing.lane or len(unit.pods) > 1:
            return False
        revisions = self._deployments.by_set.get(owner.uid)
        return revisions is not None and await self._surge.remedy(attempt, revisions, owner.uid)

    def _vacated(self, placement: Placement) -> None:
        cluster, pod, owner = self.cluster, placement.pod, placement.pod.shape.owner
        if owner is None or not pod.shape.annotations.get(labels.CHARGE) or not cluster.leading:
            return
        # An evicted pod's room is for whoever had it evicted.
        evicted = cluster.pods.get(pod.uid, pod).disruption
        if revisions := self._deployments.by_set.get(owner.uid):
            if not evicted:
                self._deployments.vacated(revisions, owner.uid, placement)
            self._deployments.review(revisions)
        elif owner.kind == STATEFUL_SET.name:
            self._stateful_sets.vacated(placement, evicted=bool(evicted))
