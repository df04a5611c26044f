"""What both searches share: who may move now, and finding the movers a place.

A search is a generator that yields None between what-ifs, so that its caller can let other work in.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from muster.framework import Cluster, Mask, Placement, Plan, Pod, Rejection
from muster_plugins.defrag.movable import Rules, controller
from muster_plugins.defrag.survey import Survey

# How many destinations may be tried for one set of movers, beyond one for each.
_DETOURS = 24

Objection = Callable[[Sequence[Pod]], Rejection | None]


class Move(NamedTuple):
    source: Placement
    # Of the pod's imagined replacement.
    destination: Placement


class Search:
    def __init__(self, cluster: Cluster, survey: Survey, rules: Rules, objection: Objection) -> None:
        self.cluster = cluster
        self.survey = survey
        self._rules = rules
        self._objection = objection
        self._at_ease: dict[str, bool] = {}
        # When a workload that was left alone may be moved, and the last reason not to stop some pods.
        self.retry_at = math.inf
        self.objected: Rejection | None = None
        self._tries = 0

    def exempt(self, moves: Sequence[Move]) -> None:
        """Let more pods of these workloads move as part of the same plan."""
        self._at_ease.update((controller(move.source.pod), True) for move in moves)

    def recheck(self) -> None:
        """Forget the workloads that were judged, since time has passed."""
        self._at_ease.clear()

    def may_move(self, placement: Placement) -> bool:
        pod, cluster = placement.pod, self.cluster
        if cluster.placement(pod.uid) is not placement or cluster.disruption.leaving(pod):
            return False
        if self._rules.never(pod):
            return False
        owner = controller(pod)
        if owner not in self._at_ease:
            now, until = cluster.now(), self._rules.rests_until(owner)
            if until <= now and self._rules.short_of_pods(owner):
                until = now + cluster.config.defrag.interval_seconds
            self._at_ease[owner] = until <= now
            if until > now:
                self.retry_at = min(self.retry_at, until)
        return self._at_ease[owner]

    def may_stop(self, movers: Sequence[Placement]) -> bool:
        pods = [placement.pod for placement in movers]
        if len(self.cluster.disruption.whole(pods)) > len(pods):
            return False
        objection = self._objection(pods)
        self.objected = objection or self.objected
        return objection is None

    def rehouse(self, movers: Sequence[Placement], *tiers: Mask) -> list[Move] | None:
        """A destination for each, from the first tier that has one. The movers must be out of the ledgers."""
        sizes = self.survey.taken_by(movers)
        sizes = (sizes / sizes.max(0).clip(1)).sum(1)
        ordered = [movers[index] for index in (-sizes).argsort(kind="stable")]
        self._tries = len(movers) + _DETOURS
        return self._rehouse(ordered, tiers)

    def _rehouse(self, movers: Sequence[Placement], tiers: Sequence[Mask]) -> list[Move] | None:
        if not movers:
            return []
        cluster, old = self.cluster, movers[0].pod
        fresh = replace(old, uid=f"{old.uid}/next", node="", nominated_node="", phase="Pending", started=None)
        unit = cluster.alone(fresh)
        for tier in tiers:
            left = tier.copy()
            while self._tries > 0 and left.any():
                plan = cluster.place(unit, left)
                if not isinstance(plan, Plan):
                    if plan.unadmitted:
                        # Its quota may come back, and no hint of this plugin would tell.
                        interval = cluster.config.defrag.interval_seconds
                        self.retry_at = min(self.retry_at, cluster.now() + interval)
                    break
                self._tries -= 1
                (placement,) = plan.placements
                left[placement.row] = False
                # `place` may borrow held room, which is worth no move.
                if cluster.holds and not cluster.feasible(placement.pod)[placement.row]:
                    continue
                with cluster.what_if() as what_if:
                    what_if.add(placement)
                    rest = self._rehouse(movers[1:], tiers)
                if rest is not None:
                    return [Move(movers[0], placement), *rest]
        return None
