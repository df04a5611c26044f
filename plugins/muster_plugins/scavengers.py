"""Scavengers use idle and held room under no quota, are tried last, and yield to any other work."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from muster.framework import (
    UNSCHEDULABLE,
    Attempt,
    Cause,
    Cluster,
    Demands,
    Event,
    Mask,
    NodeChanged,
    Occupancy,
    Option,
    PlacementChanged,
    Plugin,
    Pod,
    PreemptionPlan,
    QueueInfo,
    Rejection,
    Settings,
    Unit,
    VictimPolicy,
    labels,
)

Needs = tuple[tuple[str, int], ...]

# Every other priority is an int32.
_LOWEST_PRIORITY = -(2**31)
_NO_QUEUE = ""
_LOOSER = Rejection("node(s) were a looser fit")


class Scavengers(Plugin[Needs]):
    """Its hint is asked about what each pod of a waiting unit needs."""

    # After the plugins that give a pod its group's standing, and before all that would stop other work.
    position = 428
    observes = (PlacementChanged,)
    wakes_on = (NodeChanged, PlacementChanged)

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        # The UIDs of the scavengers on each node.
        self._on_node: dict[str, set[str]] = {}

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        if not standing.scavenger and labels.SCAVENGER not in pod.shape.annotations:
            return standing
        if not self._scavenges(pod, standing):
            return standing._replace(scavenger=False)
        return standing._replace(
            scavenger=True, priority=_LOWEST_PRIORITY - 1, queue="", priority_class="", lane=_NO_QUEUE
        )

    def _scavenges(self, pod: Pod, standing: QueueInfo) -> bool:
        """Once it is placed, a change of labels can neither dodge quota nor keep free room for good."""
        shape = pod.shape
        if shape.spec.scheduler_name not in self.cluster.config.scheduler_names:
            return False
        stamp = shape.annotations.get(labels.SCAVENGER)
        placed = pod.node or self.cluster.placement(pod.uid)
        if placed and (stamp == "false" or shape.annotations.get(labels.CHARGE)):
            return False
        return standing.scavenger or stamp == "true"

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        """The Binding records what the pod was placed as. A gang is all one thing, as its first member is."""
        scavenger = unit.standing.scavenger
        if not scavenger and (len(unit.pods) == 1 or not any(map(_is_marked, unit.pods))):
            return (option,)
        stamp = {labels.SCAVENGER: "true" if scavenger else "false"}
        members = (m._replace(pod=self.cluster.vary(m.pod, annotations=stamp)) for m in option.members)
        return (option._replace(members=tuple(members)),)

    async def remedy(self, attempt: Attempt) -> bool:
        unit, failure, disruption = attempt.unit, attempt.failure, self.cluster.disruption
        if unit.standing.scavenger:
            # Nobody is stopped or moved for it, no room is held, and no autoscaler should buy a node.
            if failure.reason == UNSCHEDULABLE:
                failure.reason = "WaitingForIdleRoom"
            return True
        if failure.helpable is None or not failure.helpable.any():
            return False
        needs = Occupancy.needs(unit.pods)
        if self._on_node:
            if disruption.under_way(attempt):
                return True
            await self.cluster.running.catch_up()
            for option in self._options(attempt, needs, failure.helpable):
                found = await disruption.make_room(
                    attempt, option, VictimPolicy({_NO_QUEUE: _LOWEST_PRIORITY})
                )
                if isinstance(found, PreemptionPlan) and attempt.current:
                    disruption.preempt(attempt, found, lambda victim: _cause(self.cluster, unit, victim))
                    return True
        # Also while none runs: they may take room as it frees, so that no filter ever sees enough.
        attempt.note(self, Rejection("", subject=needs))
        return False

    def _options(self, attempt: Attempt, needs: Needs, helpable: Mask) -> Iterator[Option]:
        """First on the nodes that other work fills best, so that scavengers do not scatter it."""
        cluster, unit = self.cluster, attempt.unit
        if not attempt.current:
            return
        held = [placement for hold in cluster.timeline.usable(unit) for placement in hold.placements]
        room = cluster.running.endings(dict(needs), held).room_at(-math.inf)
        copies = Occupancy.copies(room, needs) * cluster.nodes.usable
        if copies.sum() < unit.need:
            return
        if len(helpable) == len(copies):
            copies *= helpable
        counts = np.sort(copies[copies > 0])
        most = counts[np.searchsorted(counts.cumsum(), unit.need) :][:1]
        narrows = len(most) and most[0] < counts[-1] and not any(s.topology.key for s in unit.pod_sets)
        for option in attempt.options():
            if narrows and attempt.current:
                yield option._replace(
                    members=tuple(m.within(copies <= most[0], _LOOSER) for m in option.members)
                )
            if attempt.current:
                yield option

    def observe(self, event: Event) -> None:
        assert type(event) is PlacementChanged
        old, new = event.old, event.new
        if old and not old.held_for and old.node in self._on_node:
            self._on_node[old.node].discard(old.pod.uid)
            if not self._on_node[old.node]:
                del self._on_node[old.node]
        if new and not new.held_for and _is_marked(new.pod) and self.cluster.standing(new.pod).scavenger:
            self._on_node.setdefault(new.node, set()).add(new.pod.uid)

    def hints(self, demands: Demands[Needs], event: Event) -> Iterable[Needs]:
        if not self._on_node:
            return ()
        if type(event) is PlacementChanged and event.old:
            # A scavenger's room was counted on already.
            gone, stays = event.old, event.new
            if _is_marked(gone.pod) and not gone.held_for and self.cluster.standing(gone.pod).scavenger:
                return ()
            if stays and stays.pod.shape is gone.pod.shape:
                return ()
            node = self.cluster.nodes.get(gone.node)
        else:
            node = event.new if type(event) is NodeChanged else None
        if node is None or node.name not in self._on_node:
            return ()
        room = Counter(node.allocatable)
        for placement in self.cluster.placements(node.name):
            if placement.pod.uid not in self._on_node[node.name]:
                room.subtract({**placement.pod.shape.requests, Occupancy.PODS: 1})
        return demands.fitting(iter, room.__getitem__)


def _is_marked(pod: Pod) -> bool:
    return labels.SCAVENGER in pod.shape.annotations or labels.SCAVENGER in pod.shape.labels


def _cause(cluster: Cluster, unit: Unit, victim: Pod) -> Cause:
    """Another tenant's pods are not named."""
    first = unit.pods[0]
    whom = cluster.name_of(unit) if first.namespace == victim.namespace else "other work"
    return Cause("Scavenger", f"Preempted, as a scavenger, to make room for {whom}")
