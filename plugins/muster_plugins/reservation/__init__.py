"""Keeps large work from starving: room or quota is held for long waiters, and lent to short work."""

from collections.abc import Iterable
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

from muster.framework import (
    Attempt,
    Cluster,
    Demands,
    Event,
    HoldChanged,
    Kind,
    Lending,
    NodeChanged,
    Object,
    ObjectChanged,
    Occupancy,
    PlacementChanged,
    Plan,
    Plugin,
    Pod,
    PodChanged,
    QueueInfo,
    Rejection,
    Settings,
    Unit,
    UnitChanged,
    UnitTried,
    labels,
    timestamp,
)
from muster_plugins.reservation.forecast import Needs
from muster_plugins.reservation.node_holders import NodeHolders
from muster_plugins.reservation.patience import HELD, Patience
from muster_plugins.reservation.quota_holders import QuotaHolders
from muster_plugins.reservation.time_limits import TimeLimits

# Enough of the held room to tell, for a message, whether it is what keeps a unit out.
_SAMPLED_PLACEMENTS = 32
# Another plugin keeps work off its nodes, so room must not stay held there.
_ADVANCE = Kind("muster.dev/v1alpha1", "Reservation", "reservations", Object, namespaced=False, optional=True)


class ReservationArgs(Settings, frozen=True):
    backfill: bool = True


class _Lack(NamedTuple):
    """A unit that lacks room on nodes."""

    lane: str
    needs: Needs


_LANE, _NEEDS = attrgetter("lane"), attrgetter("needs")


class Reservation(Plugin[_Lack]):
    Args = ReservationArgs
    position = 460
    watches = (_ADVANCE,)
    observes = (NodeChanged, PlacementChanged, PodChanged, HoldChanged, UnitChanged, UnitTried, _ADVANCE)
    wakes_on = (PlacementChanged, HoldChanged)

    def __init__(self, name: str, cluster: Cluster, args: ReservationArgs) -> None:
        super().__init__(name, cluster, args)
        backfill = Lending.ENDS_IN_TIME if args.backfill else Lending.NOBODY
        self._limits = TimeLimits(cluster)
        self._patience = patience = Patience(cluster)
        self._nodes = NodeHolders(cluster, patience, backfill)
        self._quota = QuotaHolders(cluster, patience, backfill)

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        return self._limits.standing(pod, standing) if labels.MAX_EXEC_TIME in pod.shape.labels else standing

    async def remedy(self, attempt: Attempt) -> bool:
        unit, failure = attempt.unit, attempt.failure
        lacks_nodes = failure.helpable is not None and failure.helpable.any()
        if lacks_nodes and self._quota.holds_for(unit):
            await self.cluster.running.catch_up()
        if not attempt.current:
            return False
        self._nodes.failed(unit, failure)
        if lacks_nodes and self._quota.holds_for(unit):
            self._nodes.take_over(unit)
        holder = self._nodes.holders.get(unit.key)
        self._quota.failed(unit, failure, has_nodes=holder is not None)
        if not (lacks_nodes or holder):
            failure.projected_start = self._quota.projected_start(unit)
            return False
        lack, message = _Lack(unit.standing.lane, Occupancy.needs(unit.smallest)), ""
        if holder:
            start = failure.projected_start = holder.forecast.start
            message = HELD + (f", and it should start by {timestamp(start)}." if start else ".")
        elif self._nodes.holders and self._kept_out(attempt, lack.needs):
            message = "It would fit in room that is held for work that is ahead of it."
        attempt.note(self, Rejection(message, subject=lack))
        return False

    def hints(self, demands: Demands[_Lack], event: Event) -> Iterable[_Lack]:
        holders = self._nodes.holders.values()
        if not holders:
            return ()
        if type(event) is HoldChanged:
            spares = [each.spare for each in holders if each.spare]
            sizes = demands.by(_NEEDS).items()
            return [d for needs, alike in sizes if any(each.fitting(needs) for each in spares) for d in alike]
        if type(event) is not PlacementChanged or event.old is None or event.new:
            return ()
        # A tenant that uses less may be back within its nominal quota, to which holds yield.
        lane = self.cluster.standing(event.old.pod).lane
        if lane and any(lane != each.unit.standing.lane for each in holders):
            return demands.by(_LANE).get(lane, ())
        return ()

    def observe(self, event: Event) -> None:
        nodes, quota = self._nodes, self._quota
        if type(event) is PodChanged:
            if event.new is not None and labels.MAX_EXEC_TIME in event.new.shape.labels:
                self._limits.pod_changed(event.new)
        elif type(event) is UnitChanged:
            if event.old:
                self._unit_changed(event.old, event.new)
        elif not (nodes.waiters.by_key or quota.waiters):
            return
        elif type(event) is PlacementChanged:
            if event.old and not event.new:
                quota.pod_ended(event.old.pod.uid)
            nodes.placement_changed(event)
        elif type(event) is UnitTried and type(event.outcome) is Plan:
            quota.started(event.unit)
        elif type(event) is NodeChanged and (node := event.new or event.old):
            nodes.node_changed(node.name)
            quota.nodes_changed()
        elif type(event) is HoldChanged:
            nodes.hold_changed(event.old, event.new)
        elif type(event) is ObjectChanged and _version(event.old) != _version(event.new):
            nodes.outdate_all()
            quota.nodes_changed()

    def _unit_changed(self, old: Unit, new: Unit | None) -> None:
        nodes, quota, patience = self._nodes, self._quota, self._patience
        if not (nodes.waiters.by_key or quota.waiters or patience.expiries):
            return
        if new is None or new.waits or new.standing.lane != old.standing.lane:
            new = None
            patience.expiries.pop(old.key, None)
        nodes.unit_changed(old.key, new)
        quota.unit_changed(old.key, new)
        if not (nodes.waiters.by_key or quota.waiters):
            patience.cooldowns.clear()

    def _kept_out(self, attempt: Attempt, needs: Needs) -> bool:
        cluster = self.cluster
        held = [each for key in self._nodes.holders for each in cluster.holds[key].placements]
        copies = cluster.running.copies(needs, held)
        if copies[cluster.nodes.usable].sum() < attempt.unit.need:
            return False
        with attempt.what_if() as what_if:
            for placement in islice((each for each in held if copies[each.row]), _SAMPLED_PLACEMENTS):
                what_if.remove(placement)
            return attempt.place() is not None


def _version(reservation: Object | None) -> int | None:
    return None if reservation is None else reservation.metadata.generation
