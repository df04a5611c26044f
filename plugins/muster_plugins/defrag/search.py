"""What both searches share: who may move now, and finding the movers a place.

A search is a generator that yields None between what-ifs, so that its caller can let other work in.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from muster.framework import Cluster, Mask, Placement, Plan, Pod, Rejection
from muster_plugins.defrag.gangs import Gang
from muster_plugins.defrag.movable import Rules, controller, replacement
from muster_plugins.defrag.survey import Survey, covers

# How many destinations may be tried for one set of movers, beyond one for each.
_DETOURS = 24
# How many pods may be asked to give way to one mover, and on how many nodes they are looked for.
_NEIGHBOURS = 8
_NEIGHBOURS_NODES = 64

Objection = Callable[[Sequence[Pod]], Rejection | None]


class Move(NamedTuple):
    source: Placement
    # Of the pod's imagined replacement.
    destination: Placement


class GangMove(NamedTuple):
    gang: Gang
    moves: list[Move]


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

    def look_again(self) -> None:
        """For what may change with no hint of this plugin to tell."""
        self.retry_at = min(self.retry_at, self.cluster.now() + self.cluster.config.defrag.interval_seconds)

    def may_move_gang(self, gang: Gang) -> bool:
        cluster = self.cluster
        for each in gang.placements:
            if cluster.placement(each.pod.uid) is not each or cluster.disruption.leaving(each.pod):
                return False
        if (until := self._rules.cooldown_ends(gang.key)) > cluster.now():
            self.retry_at = min(self.retry_at, until)
        return until <= cluster.now()

    def is_sound(self, plan: Plan, placement: Placement) -> bool:
        """`place` may borrow held room or fall back on a suspect node, and neither is worth a move."""
        cluster = self.cluster
        if placement.node in plan.option.notes.get("suspect-nodes", ()):
            return False
        return not cluster.holds or bool(cluster.feasible(placement.pod)[placement.row])

    def may_move(self, placement: Placement) -> bool:
        pod, cluster = placement.pod, self.cluster
        if cluster.placement(pod.uid) is not placement or cluster.disruption.leaving(pod):
            return False
        if self._rules.bars(pod):
            return False
        owner = controller(pod)
        if owner not in self._at_ease:
            now, until = cluster.now(), self._rules.cooldown_ends(owner)
            if until <= now and self._rules.short_of_pods(owner):
                until = now + cluster.config.defrag.interval_seconds
            self._at_ease[owner] = until <= now
            if until > now:
                self.retry_at = min(self.retry_at, until)
        return self._at_ease[owner] and not self._rules.just_moved(pod)

    def may_stop(self, movers: Sequence[Placement]) -> bool:
        pods = [placement.pod for placement in movers]
        if len(self.cluster.disruption.whole(pods)) > len(pods):
            return False
        objection = self._objection(pods)
        self.objected = objection or self.objected
        return objection is None

    def rehouse(self, movers: Sequence[Placement], *tiers: Mask, extra: int = 0) -> list[Move] | None:
        """A destination for each, from the first tier that has one. The movers must be out of the ledgers.

        Up to `extra` more pods may be moved to make room for them.
        """
        sizes = self.survey.taken_by(movers)
        sizes = (sizes / sizes.max(0).clip(1)).sum(1)
        ordered = [(movers[index], tiers) for index in (-sizes).argsort(kind="stable")]
        self._tries = len(movers) + _DETOURS
        return self._rehouse(ordered, extra)

    def _rehouse(self, movers: Sequence[tuple[Placement, Sequence[Mask]]], extra: int) -> list[Move] | None:
        if not movers:
            return []
        cluster, (mover, tiers) = self.cluster, movers[0]
        for placement in self._destinations(mover, tiers):
            with cluster.what_if() as what_if:
                what_if.add(placement)
                rest = self._rehouse(movers[1:], extra)
            if rest is not None:
                return [Move(mover, placement), *rest]
        for other in islice(self._could_give_way(mover, tiers[0]), _NEIGHBOURS) if extra else ():
            self._tries -= 1
            there = cluster.nodes.mask(other.node)
            with cluster.what_if() as what_if:
                what_if.remove(other)
                for placement in self._destinations(mover, [there]):
                    what_if.add(placement)
                    rest = self._rehouse([*movers[1:], (other, [self.survey.open & ~there])], extra - 1)
                    if rest is not None:
                        return [Move(mover, placement), *rest]
        return None

    def _destinations(self, mover: Placement, tiers: Sequence[Mask]) -> Iterator[Placement]:
        cluster = self.cluster
        unit = cluster.alone(replacement(cluster, mover.pod))
        for tier in tiers:
            left = tier.copy()
            while self._tries > 0 and left.any():
                plan = cluster.place(unit, left)
                if not isinstance(plan, Plan):
                    if plan.unadmitted:
                        # Its quota may come back.
                        self.look_again()
                    break
                self._tries -= 1
                (placement,) = plan.placements
                left[placement.row] = False
                if self.is_sound(plan, placement):
                    yield placement

    def _could_give_way(self, mover: Placement, nodes: Mask) -> Iterator[Placement]:
        """Pods in whose place the mover would fit. One that is as large would need the same room itself."""
        survey = self.survey
        size = survey.vector(mover.pod.shape.requests)
        rows = nodes & survey.openable(size) & (survey.least < size).any(1)
        for row in np.flatnonzero(rows)[:_NEIGHBOURS_NODES].tolist():
            others = survey.tenants[row].movable
            taken = survey.taken_by(others)
            for index in np.flatnonzero(covers(survey.free[row] + taken, size) & ~covers(taken, size)):
                if self._tries > 0 and self.may_move(others[index]):
                    yield others[index]
