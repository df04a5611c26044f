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
    Lending,
    Node,
    NodeChanged,
    Occupancy,
    Placement,
    PlacementChanged,
    Plugin,
    Pod,
    Rejection,
    Settings,
    VictimPolicy,
)
from muster_plugins.preemption.aversions import Aversions, Repelling

_NO_QUEUE = ""


class PreemptionDemand(NamedTuple):
    """What the hint needs to know of a unit for which no victims were found."""

    priority: int
    needs: tuple[tuple[str, int], ...]
    aversions: Aversions | None = None


_PRIORITY, _NEEDS, _AVERSIONS = map(attrgetter, ("priority", "needs", "aversions"))


class _LowerPriority(VictimPolicy):
    def __init__(self, priority: int, aversions: Aversions) -> None:
        super().__init__({_NO_QUEUE: priority})
        self._aversions = aversions

    def in_the_way(self, pod: Pod) -> bool:
        return self._aversions.against(pod.shape)


class Preemption(Plugin[PreemptionDemand]):
    position = 450
    wakes_on = (NodeChanged, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        self._repelling = self.ledger = Repelling(cluster)
        self._highest_waiting = -math.inf

    async def remedy(self, attempt: Attempt) -> bool:
        unit, running, disruption = attempt.unit, self.cluster.running, self.cluster.disruption
        priority, helpable = unit.standing.priority, attempt.failure.helpable
        if unit.standing.lane or unit.standing.queue:
            return False
        if disruption.under_way(attempt):
            return True
        if helpable is None or any(pod.shape.spec.preemption_policy == "Never" for pod in unit.pods):
            return False
        demand, objection = PreemptionDemand(priority, Occupancy.needs(unit.smallest)), ""
        await running.catch_up()
        if attempt.current and helpable.any() and priority > running.floor:
            aversions = Aversions.of(unit.pods, repelled=self._repelling.count > 0)
            for option in attempt.options():
                found = await disruption.make_room(attempt, option, _LowerPriority(priority, aversions))
                if not attempt.current:
                    return False
                if isinstance(found, Rejection):
                    objection = f"Preemption would make room, but {found.message}."
                elif found is not None:
                    message = (
                        f"Preempted by {self.cluster.name_of(unit)}, which has the higher priority {priority}"
                    )
                    disruption.preempt(attempt, found, Cause("Priority", message))
                    return True
            if any(aversions):
                demand = demand._replace(aversions=aversions)
        self._highest_waiting = max(self._highest_waiting, priority)
        attempt.note(self, Rejection(objection, subject=demand))
        return False

    def hints(self, demands: Demands[PreemptionDemand], event: Event) -> Iterable[PreemptionDemand]:
        """Only what preemption could not have taken matters: it was counted as gone already."""
        if self._highest_waiting <= self.cluster.running.floor:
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
        level = self._priority(old)
        averse = [
            demand
            for aversions, alike in demands.by(_AVERSIONS).items()
            if aversions and aversions.against(old.pod.shape)
            for demand in alike
            if level >= demand.priority > self.cluster.running.floor
        ]
        return averse + self._served(demands, self.cluster.nodes.get(old.node), level)

    def _priority(self, placement: Placement) -> float:
        """What a preemptor must exceed. Tenants' work is for the quota plugin alone to take."""
        cluster, pod = self.cluster, placement.pod
        if placement.held_for or pod.shape.spec.scheduler_name not in cluster.config.scheduler_names:
            return math.inf
        standing = cluster.standing(pod)
        return math.inf if standing.lane else standing.priority

    def _served(
        self, demands: Demands[PreemptionDemand], node: Node | None, highest: float
    ) -> list[PreemptionDemand]:
        """The demands, up to a priority, for which this node has victims, and room once they are gone."""
        cluster = self.cluster
        if node is None or cluster.nodes.get(node.name) is None:
            return []
        here = {
            each: -math.inf
            if not each.held_for and cluster.disruption.leaving(each.pod)
            else self._priority(each)
            for each in cluster.placements(node.name)
        }
        lowest = min(here.values(), default=math.inf)
        served = []
        for priority, alike in demands.by(_PRIORITY).items():
            if lowest < priority <= highest:
                room = Counter(node.allocatable)
                for placement, level in here.items():
                    hold = cluster.holds.get(placement.held_for)
                    by_rank = hold and (hold.lends_to is None or hold.lending is Lending.HIGHER_PRIORITY)
                    if level >= priority and not (hold and (not by_rank or hold.rank < priority)):
                        room.subtract({**placement.pod.shape.requests, Occupancy.PODS: 1})
                served += alike.fitting(_NEEDS, room.__getitem__)
        return served
