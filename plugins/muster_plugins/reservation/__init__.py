"""Keeps large work from starving: room or quota is held for long waiters, and lent to short work."""

from collections.abc import Collection, Iterable

from muster.framework import (
    Attempt,
    Cluster,
    Event,
    HoldChanged,
    NodeChanged,
    PlacementChanged,
    Plan,
    Plugin,
    Pod,
    PodChanged,
    QueueInfo,
    Rejection,
    Settings,
    UnitChanged,
    UnitTried,
    labels,
    timestamp,
)
from muster_plugins.reservation.scopes import HELD, NODES, Held, Scope, Scopes
from muster_plugins.reservation.time_limits import TimeLimits

# Enough of a large hold to tell, for a message, whether it is what keeps a unit out.
_SAMPLED_PLACEMENTS = 32


class ReservationArgs(Settings, frozen=True):
    backfill: bool = True


class Reservation(Plugin[str]):
    """Its hint is asked about the lane of a tenant's unit."""

    Args = ReservationArgs
    position = 460
    observes = (NodeChanged, PlacementChanged, PodChanged, HoldChanged, UnitChanged, UnitTried)
    wakes_on = (PlacementChanged,)

    def __init__(self, name: str, cluster: Cluster, args: ReservationArgs) -> None:
        super().__init__(name, cluster, args)
        self._limits = TimeLimits(cluster)
        self._scopes = Scopes(cluster, backfill=args.backfill)

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        return self._limits.standing(pod, standing) if labels.MAX_EXEC_TIME in pod.shape.labels else standing

    async def remedy(self, attempt: Attempt) -> bool:
        unit, failure, reserved = attempt.unit, attempt.failure, self._scopes.reserved
        if not attempt.current:
            return False
        self._scopes.failed(unit, failure)
        lane, holder = unit.standing.lane, reserved.get(NODES)
        if failure.helpable is None or not failure.helpable.any():
            own = reserved.get(Scope(Held.QUOTA, lane))
            if own and own.unit.key == unit.key:
                failure.projected_start = own.forecast.start
        elif holder and holder.unit.key == unit.key:
            start = failure.projected_start = holder.forecast.start
            when = f", and it should start by {timestamp(start)}" if start else ""
            attempt.note(self, Rejection(f"{HELD}{when}.", subject=""))
        elif holder and self._kept_out(attempt, holder.unit.key):
            message = "It would fit in room that is held for work that is ahead of it."
            attempt.note(self, Rejection(message, subject=lane))
        elif lane:
            attempt.note(self, Rejection("", subject=lane))
        return False

    def hints(self, demands: Collection[str], event: Event) -> Iterable[str]:
        """A tenant that uses less may be back within its nominal quota, to which the hold yields."""
        holder = self._scopes.reserved.get(NODES)
        if holder is None or not isinstance(event, PlacementChanged) or event.old is None or event.new:
            return ()
        lane = self.cluster.standing(event.old.pod).lane
        return (lane,) if lane and lane != holder.unit.standing.lane else ()

    def observe(self, event: Event) -> None:
        scopes = self._scopes
        if type(event) is PodChanged:
            if event.new is not None and labels.MAX_EXEC_TIME in event.new.shape.labels:
                self._limits.pod_changed(event.new)
        elif not scopes.waiters:
            return
        elif type(event) is PlacementChanged:
            scopes.placement_changed(event)
        elif type(event) is UnitChanged and event.old:
            scopes.unit_changed(event.old, event.new)
        elif type(event) is UnitTried and type(event.outcome) is Plan:
            scopes.started(event.unit)
        elif type(event) is NodeChanged and (node := event.new or event.old):
            scopes.node_changed(node.name)
        elif type(event) is HoldChanged and event.old:
            scopes.hold_changed(event.old, event.new)

    def _kept_out(self, attempt: Attempt, holder: str) -> bool:
        with attempt.what_if() as what_if:
            for placement in self.cluster.holds[holder].placements[:_SAMPLED_PLACEMENTS]:
                what_if.remove(placement)
            return attempt.place() is not None
