"""Scavengers use idle and held room under no quota, are tried last, and yield to any other work."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from muster.framework import (
    Attempt,
    Cause,
    Cluster,
    Counts,
    Demands,
    Event,
    Hold,
    Mask,
    NodeChanged,
    Occupancy,
    Option,
    Placement,
    PlacementChanged,
    Plan,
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
# Scoring a node means setting its scavengers aside, so only the fullest are scored.
_SCORED_NODES = 16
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
            # Nobody is stopped or moved for it, and no room is held.
            return True
        if failure.helpable is None or not failure.helpable.any():
            return False
        needs = Occupancy.needs(unit.smallest)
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
        """First on the nodes that other work would take without them, so that they do not scatter it."""
        if not attempt.current:
            return
        unit = attempt.unit
        usable = self.cluster.timeline.usable(unit)
        copies = self._copies(needs, usable)
        if copies.sum() < unit.need:
            return
        best = None
        if len(helpable) == len(copies) and not any(each.topology.key for each in unit.pod_sets):
            candidates = copies = copies * helpable
            # As in any plan, room that is held for others is borrowed only if there is no other way.
            own = [hold for hold in usable if hold.owner == unit.key or hold.claim_key]
            if len(own) < len(usable) and (unheld := self._copies(needs, own) * helpable).sum() >= unit.need:
                candidates = unheld
            best = self._by_end_time(unit, candidates)
            best = _fullest(candidates, unit.need) if best is None else best
        for option in attempt.options():
            if best is not None and copies[~best].any() and attempt.current:
                yield option._replace(members=tuple(m.within(best, _LOOSER) for m in option.members))
            if attempt.current:
                yield option

    def _by_end_time(self, unit: Unit, copies: Counts) -> Mask | None:
        """Where scores would put a lone pod beside other work. They weigh when that ends against fit."""
        if len(unit.pods) > 1 or not unit.standing.run_seconds:
            return None
        cluster, rows = self.cluster, np.flatnonzero(copies)
        fullest = map(cluster.nodes.at, rows[copies[rows].argsort(kind="stable")[:_SCORED_NODES]].tolist())
        shared = [node.name for node in fullest if node and self._has_work_that_ends(node.name)]
        if len(shared) < 2:
            return None
        with cluster.what_if() as what_if:
            for name in shared:
                for placement in [p for p in cluster.placements(name) if self._is_scavenger(p)]:
                    what_if.remove(placement)
            plan = cluster.place(unit, cluster.nodes.mask(*shared))
        return cluster.nodes.mask(plan.placements[0].node) if isinstance(plan, Plan) else None

    def _has_work_that_ends(self, node: str) -> bool:
        """Other nodes score alike, and are left to the choice of victims."""
        placements = (p for p in self.cluster.placements(node) if not (p.held_for or self._is_scavenger(p)))
        return any(self.cluster.running.end(each)[1] for each in placements)

    def _is_scavenger(self, placement: Placement) -> bool:
        return placement.pod.uid in self._on_node.get(placement.node, ())

    def _copies(self, needs: Needs, holds: Iterable[Hold]) -> Counts:
        """By row, how many such pods would fit without scavengers and these holds."""
        held = [placement for hold in holds for placement in hold.placements]
        return self.cluster.running.copies(needs, held) * self.cluster.nodes.usable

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
            if not self._is_scavenger(placement):
                room.subtract({**placement.pod.shape.requests, Occupancy.PODS: 1})
        return demands.fitting(iter, room.__getitem__)


def _fullest(copies: Counts, need: int) -> Mask:
    """The nodes with least room that are enough together, and all that tie with them."""
    counts = np.sort(copies[copies > 0])
    most = counts[np.searchsorted(counts.cumsum(), need) :][:1]
    return (copies > 0) & (copies <= (most[0] if len(most) else math.inf))


def _is_marked(pod: Pod) -> bool:
    return labels.SCAVENGER in pod.shape.annotations or labels.SCAVENGER in pod.shape.labels


def _cause(cluster: Cluster, unit: Unit, victim: Pod) -> Cause:
    """Another tenant's pods are not named."""
    first = unit.pods[0]
    whom = cluster.name_of(unit) if first.namespace == victim.namespace else "other work"
    return Cause("Scavenger", f"Preempted, as a scavenger, to make room for {whom}")
