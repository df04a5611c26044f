"""Makes room for work that is under no quota by stopping such work of lower priority."""

import math
from collections import Counter
from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

from muster.framework import (
    Attempt,
    Cause,
    Cluster,
    Demands,
    Event,
    Node,
    NodeChanged,
    PlacementChanged,
    Plugin,
    Rejection,
    Settings,
    Unit,
)
from muster_plugins.preemption.choice import Choice
from muster_plugins.preemption.ranks import FIXED, PODS, Aversions, Needs, Ranks


class Wish(NamedTuple):
    """What the hint needs to know of a unit for which no victims were found."""

    priority: int
    needs: Needs
    aversions: Aversions | None = None


_PRIORITY, _NEEDS, _AVERSIONS = map(attrgetter, ("priority", "needs", "aversions"))


class Preemption(Plugin[Wish]):
    position = 450
    wakes_on = (NodeChanged, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        self._ranks = self.ledger = Ranks(cluster)
        self._highest_wish = -FIXED

    async def start(self) -> None:
        self.cluster.disruption.resume()

    async def remedy(self, attempt: Attempt) -> bool:
        unit, ranks, disruption = attempt.unit, self._ranks, self.cluster.disruption
        priority, helpable = unit.standing.priority, attempt.failure.helpable
        if unit.standing.lane or unit.standing.queue:
            return False
        if disruption.under_way(attempt):
            return True
        if helpable is None or any(pod.shape.spec.preemption_policy == "Never" for pod in unit.pods):
            return False
        wish = Wish(priority, Ranks.needs(unit.pods))
        objection = ""
        if priority > ranks.floor:
            await ranks.catch_up()
        if attempt.current and helpable.any() and ranks.any_below(priority):
            aversions = Aversions.of(unit.pods, repelled=bool(ranks.repelling))
            found = await Choice(self.cluster, ranks, attempt, wish.needs, aversions).make(helpable)
            if not attempt.current:
                return False
            if isinstance(found, Rejection):
                objection = f"Preemption would make room, but {found.message}."
            elif found is not None:
                disruption.preempt(attempt, found, Cause("Priority", f"Preempted by {_name(unit)}"))
                for victim in found.victims:
                    if placement := self.cluster.placement(victim.uid):
                        ranks.review(placement)
                return True
            if any(aversions):
                wish = wish._replace(aversions=aversions)
        self._highest_wish = max(self._highest_wish, priority)
        attempt.note(self, Rejection(objection, subject=wish))
        return False

    def hints(self, demands: Demands[Wish], event: Event) -> Iterable[Wish]:
        """Only what preemption could not have taken matters: it was counted as gone already."""
        if self._highest_wish <= self._ranks.floor:
            return ()
        if isinstance(event, NodeChanged):
            grown = event.new and (event.old is None or event.old.allocatable != event.new.allocatable)
            return self._served(demands, event.new, math.inf) if grown else ()
        if not isinstance(event, PlacementChanged) or event.old is None:
            return ()
        old, new = event.old, event.new
        # One that only begins to terminate is waited for: nobody need be stopped before it has gone.
        if new is not None and new.pod.shape is old.pod.shape:
            return ()
        level = self._ranks.priority(old)
        averse = [
            wish
            for aversions, wishes in demands.by(_AVERSIONS).items()
            if aversions and aversions.keys(old.pod.shape)
            for wish in wishes
            if level >= wish.priority and self._ranks.any_below(wish.priority)
        ]
        return averse + self._served(demands, self.cluster.nodes.get(old.node), level)

    def _served(self, demands: Demands[Wish], node: Node | None, highest: float) -> list[Wish]:
        """The wishes, up to a priority, for which this node has victims, and room once they are gone."""
        if node is None or self.cluster.nodes.get(node.name) is None:
            return []
        here = self._ranks.on(self.cluster.nodes.row(node.name))
        lowest = min(here.values(), default=FIXED)
        served = []
        for priority, wishes in demands.by(_PRIORITY).items():
            if lowest < priority <= highest:
                room = Counter(node.allocatable)
                for placement, level in here.items():
                    hold = self.cluster.holds.get(placement.held_for)
                    may_lend = hold is not None and (hold.lends_to is not None or hold.rank < priority)
                    if level >= priority and not may_lend:
                        room.subtract({**placement.pod.shape.requests, PODS: 1})
                served += wishes.fitting(_NEEDS, room.__getitem__)
        return served


def _name(unit: Unit) -> str:
    others = f" and {len(unit.pods) - 1} more" if len(unit.pods) > 1 else ""
    return f"pod {unit.pods[0].key}{others}, of priority {unit.standing.priority}"
