"""Lets a surge pod that has no quota take the place of one older pod of its Deployment."""

from collections.abc import Coroutine
from typing import Any

from muster.framework import POD, Attempt, Cause, Plugin, Pod, PreemptionPlan, Rejection
from muster_plugins.rollouts.deployments import PATIENCE_SECONDS, Deployments
from muster_plugins.rollouts.kept_room import KEEP_SECONDS
from muster_plugins.rollouts.revisions import Revisions

_WITHOUT_QUOTA = ("WaitingForQuota", "HeldForOthers")


class Surge:
    def __init__(self, plugin: Plugin[Any], deployments: Deployments) -> None:
        self._plugin = plugin
        self._cluster = plugin.cluster
        self._deployments = deployments

    async def remedy(self, attempt: Attempt, revisions: Revisions, own: str) -> bool:
        deployments, disruption, pod = self._deployments, self._cluster.disruption, attempt.unit.pods[0]
        deployments.review(revisions)
        if own != revisions.newest:
            if begun := deployments.has_begun(revisions):
                deployments.held_back.setdefault(revisions.uid, set()).add(pod.uid)
            return begun
        if any(each.pod.uid == pod.uid for each in deployments.room.of(own)):
            if under_way := any(disruption.leaving(each.pod) for each in revisions.placed(revisions.older)):
                self._note(attempt, "It waits for the older pod whose place it takes.")
            return under_way
        refusals = (each for _, each in attempt.failure.unadmitted if each.reason in _WITHOUT_QUOTA)
        if (
            pod.uid not in deployments.entitled.get(revisions.uid, ())
            or pod.shape.spec.preemption_policy == "Never"
            or not any(each.preemption_helps for each in refusals)
        ):
            return False
        return disruption.under_way(attempt) or await self._replace(attempt, revisions)

    async def _replace(self, attempt: Attempt, revisions: Revisions) -> bool:
        cluster, deployments, pod = self._cluster, self._deployments, attempt.unit.pods[0]
        # Those that serve nobody go first, and then the youngest, as when a ReplicaSet scales down.
        older = [each.pod for each in revisions.staying(revisions.older)]
        older.sort(key=lambda each: (each.ready, -each.created))
        found = await cluster.disruption.search(attempt, lambda: older)
        entitled = deployments.entitled.get(revisions.uid, set())
        if isinstance(found, Rejection):
            self._note(attempt, f"It would take an older pod's place, but {found.message}.")
        if not (isinstance(found, PreemptionPlan) and attempt.current and pod.uid in entitled):
            return False
        if not found.victims or any(map(deployments.is_retiring, found.leaving)):
            # Quota is about to come free, but may go to others.
            attempt.retry_at(cluster.now() + PATIENCE_SECONDS)
            return False
        if len(found.victims) > 1:
            return False
        (victim,), newest = found.victims, revisions.newest
        entitled.remove(pod.uid)
        grace = victim.shape.spec.termination_grace_period_seconds
        deployments.room.keep(newest, newest, found.plan.placements, KEEP_SECONDS + grace)
        name, queue = revisions.deployment.metadata.name, attempt.unit.standing.lane
        why = f"ClusterQueue {queue} has no quota for the surge of Deployment {name}"
        cause = Cause("RollingUpdate", f"Evicted for pod {pod.key} of the newest revision: {why}")
        evicting = cluster.disruption.evict([victim], cause)
        cluster.spawn(
            self._finish(revisions, pod, f"It takes the place of pod {victim.name}: {why}", evicting)
        )
        return True

    async def _finish(
        self, revisions: Revisions, pod: Pod, note: str, evicting: Coroutine[Any, Any, str | None]
    ) -> None:
        cluster, deployments = self._cluster, self._deployments
        if await evicting is None:
            cluster.record(POD, pod, "Replacing", note)
            return
        kept = deployments.room.of(revisions.newest)
        cluster.timeline.use_up([each for each in kept if each.pod.uid == pod.uid])
        deployments.review(revisions)

    def _note(self, attempt: Attempt, message: str) -> None:
        attempt.note(self._plugin, Rejection(message, subject=""))
