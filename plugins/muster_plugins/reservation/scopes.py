"""Who has a reservation, and for how long. One rule serves nodes, a queue's quota and a guarantee.

In each scope, the first starving unit that running work can make way for gets a hold. The hold expires
if it makes no progress, and its owner then has a cooldown.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from muster.framework import (
    Cluster,
    Controller,
    Ends,
    Failure,
    Hold,
    Lending,
    PlacementChanged,
    Tier,
    Unit,
    backoff,
)
from muster_plugins.reservation.forecast import Forecast, Forecaster

PURPOSE = "reservation"
HELD = "Room is held for it as running work ends"

# How long a hold may go without progress: so many times `reserveAfterSeconds`, and at least so long.
_PATIENCE_FACTOR = 5
_LEAST_PATIENCE_SECONDS = 10
# Patience doubles with each expiry, up to so many times.
_MOST_PATIENCE = 32
# Even an end that is declared is not waited for longer than this without progress.
_LONGEST_SECONDS = 24 * 3600
# However busy the cluster, forecasts for nodes, and those for quota, are made no more often than this.
_INTERVAL_SECONDS = 1


class Held(Enum):
    NODES = auto()
    # From later work of its own queue.
    QUOTA = auto()
    # From other queues that would borrow it. What then lies idle is the waiter's own, so it is renewed.
    GUARANTEE = auto()


class Scope(NamedTuple):
    held: Held
    lane: str | None = None


NODES = Scope(Held.NODES)


@dataclass(slots=True)
class _Waiter:
    scopes: tuple[Scope, ...] = ()
    quota: dict[tuple[str, str], int] = field(default_factory=dict)
    expiries: int = 0


@dataclass(slots=True)
class Reserved:
    unit: Unit
    forecast: Forecast
    rank: tuple[float, ...]
    progressed: float
    nodes: frozenset[str]
    outdated: bool = False


class _Cooldown(NamedTuple):
    until: float
    # It also lasts for as long as nothing has freed room since it began.
    changes: int


class _Alarms(Controller[tuple[Scope, float]]):
    """A controller keeps one time for a key, and every waiter begins to starve at a time of its own."""

    def __init__(self, scopes: "Scopes") -> None:
        super().__init__(scopes.cluster)
        self._scopes = scopes

    def keys(self) -> Iterable[tuple[Scope, float]]:
        return ()

    async def reconcile(self, key: tuple[Scope, float]) -> None:
        self._scopes.mark(key[0])


class Scopes(Controller[Scope]):
    def __init__(self, cluster: Cluster, *, backfill: bool) -> None:
        super().__init__(cluster)
        self._backfill = Lending.ENDS_IN_TIME if backfill else Lending.NOBODY
        self._after = cluster.config.gangs.reserve_after_seconds
        self._patience = max(_PATIENCE_FACTOR * self._after, _LEAST_PATIENCE_SECONDS)
        self._forecaster = Forecaster(cluster)
        self._alarms = _Alarms(self)
        self.waiters: dict[str, _Waiter] = {}
        self.reserved: dict[Scope, Reserved] = {}
        self._awaited: dict[str, set[Scope]] = {}
        # Units that are alike would fare no better, so they share a cooldown.
        self._cooldowns: dict[Scope, dict[Hashable, _Cooldown]] = {}
        self._changes = 0
        self._next_forecast = dict.fromkeys(Held, 0.0)

    def keys(self) -> Iterable[Scope]:
        return ()

    def failed(self, unit: Unit, failure: Failure) -> None:
        lane, scopes = unit.standing.lane, list[Scope]()
        if failure.helpable is not None and failure.helpable.any():
            scopes = [NODES]
        elif failure.helpable is None and failure.quota:
            scopes = [Scope(Held.QUOTA, lane), *([Scope(Held.GUARANTEE, lane)] if failure.guaranteed else ())]
        if not scopes and unit.key not in self.waiters:
            return
        waiter = self.waiters.setdefault(unit.key, _Waiter())
        before, waiter.scopes = (waiter.scopes, waiter.quota), tuple(scopes)
        waiter.quota = failure.quota
        if before == (waiter.scopes, waiter.quota):
            return
        self._dismiss(unit.key, set(before[0]) - set(scopes))
        for scope in scopes:
            if reserved := self._own(scope, unit.key):
                reserved.outdated = True
            # A queue's quota needs no holding until later work has passed a waiter.
            if reserved or scope.held is not Held.QUOTA:
                due = unit.standing.since + self._after
                self._alarms.mark((scope, due), due - self.cluster.now())

    def started(self, unit: Unit) -> None:
        if unit.standing.lane and self.cluster.line.counts(unit.standing.lane):
            self.mark(Scope(Held.QUOTA, unit.standing.lane))

    def unit_changed(self, old: Unit, new: Unit | None) -> None:
        waiter = self.waiters.get(old.key)
        if waiter is None:
            return
        if new is None or new.waits or new.standing.lane != old.standing.lane:
            self._dismiss(old.key, waiter.scopes)
            del self.waiters[old.key]
            if not self.waiters:
                self._cooldowns.clear()
            return
        for scope in waiter.scopes:
            if reserved := self._own(scope, old.key):
                reserved.unit, reserved.outdated = new, True
            if reserved or scope.held is not Held.QUOTA:
                self.mark(scope)

    def placement_changed(self, event: PlacementChanged) -> None:
        old, holder = event.old, self.reserved.get(NODES)
        placement = event.new or old
        if placement is None or (holder and placement.held_for == holder.unit.key):
            return
        for scope in self._awaited.get(old.pod.uid, ()) if old and not event.new else ():
            self.reserved[scope].progressed = self.cluster.now()
            if scope == NODES:
                self.cluster.wake(self.reserved[scope].unit.key)
        self.node_changed(placement.node, freed=old is not None and not old.held_for)

    def node_changed(self, node: str, *, freed: bool = True) -> None:
        holder = self.reserved.get(NODES)
        self._changes += freed
        if holder is not None and node in holder.nodes:
            holder.outdated = True
            if freed:
                # Hints count held room as used and may retry another unit, so wake the holder directly.
                self.cluster.wake(holder.unit.key)
            self.mark(NODES)
        elif freed and NODES in self._cooldowns:
            self.mark(NODES)

    def hold_changed(self, old: Hold, new: Hold | None) -> None:
        """The core ends a hold on nodes when its owner starts, and a preemptor's hold replaces it."""
        if self._own(NODES, old.owner) and (new is None or new.purpose != PURPOSE):
            self._end(NODES)

    async def reconcile(self, key: Scope) -> float | None:
        scope, cluster = key, self.cluster
        await cluster.running.catch_up()
        now, holder = cluster.now(), self.reserved.get(scope)
        if holder and now >= self._deadline(scope, holder) and scope.held is not Held.GUARANTEE:
            self._expire(scope, holder)
            return None
        if now < self._next_forecast[scope.held]:
            return self._next_forecast[scope.held] - now
        # Quota is forecast anew when work passes the waiter, as that may have put off its start.
        stale = holder and (holder.outdated or scope.held is not Held.NODES)
        if holder and stale and not self._reserve(scope, holder.unit):
            self._end(scope)
        self._end_cooldowns(scope)
        while (unit := self._first(scope)) and not self._reserve(scope, unit):
            await cluster.sleep(0)
        ends = [
            each.until for each in self._cooldowns.get(scope, {}).values() if each.changes != self._changes
        ]
        if holder := self.reserved.get(scope):
            ends.append(self._deadline(scope, holder))
        return min(ends) - cluster.now() if ends else None

    def _first(self, scope: Scope) -> Unit | None:
        """The first starving unit that may have the reservation, unless the holder is its equal."""
        cooldowns, holder = self._cooldowns.get(scope), self.reserved.get(scope)

        def wanted(unit: Unit) -> bool:
            waiter = self.waiters.get(unit.key)
            if waiter is None or scope not in waiter.scopes or (holder and holder.unit.key == unit.key):
                return False
            has_room = scope == NODES and unit.key in self.cluster.holds
            return not has_room and not (cooldowns and _likeness(unit) in cooldowns)

        unit = self.cluster.line.starving(wanted, scope.lane)
        return unit if unit and (holder is None or self._rank(scope, unit) < holder.rank) else None

    def _rank(self, scope: Scope, unit: Unit) -> tuple[float, ...]:
        """Leaves out tenants' shares, which change too often for a hold to follow them."""
        standing = unit.standing
        if scope == NODES:
            return self.cluster.line.tier(unit), -standing.priority
        return -standing.priority, standing.since

    def _reserve(self, scope: Scope, unit: Unit) -> bool:
        """Hold room or quota for the unit, or else begin its cooldown."""
        cluster, now = self.cluster, self.cluster.now()
        holder, before = self.reserved.get(scope), self._own(scope, unit.key)
        held = cluster.holds[holder.unit.key].placements if holder and scope == NODES else ()
        with cluster.what_if() as what_if:
            for placement in held:
                what_if.remove(placement)
            rank, forecast = self._rank(scope, unit), Forecast()
            if scope.held is not Held.GUARANTEE:
                self._next_forecast[scope.held] = now + _INTERVAL_SECONDS
                found = (
                    self._forecaster.for_nodes(unit, held, own=bool(before))
                    if scope == NODES
                    else self._forecaster.for_quota(unit)
                )
                if found is None:
                    self._cool_down(scope, unit, max(self._after, _INTERVAL_SECONDS))
                    return False
                forecast = found
        if before is None:
            self._end(scope)
        self._forget(scope)
        progressed = before.progressed if before and scope.held is not Held.GUARANTEE else now
        nodes = frozenset(placement.node for placement in forecast.placements)
        reserved = self.reserved[scope] = Reserved(unit, forecast, rank, progressed, nodes)
        for uid in forecast.awaited:
            self._awaited.setdefault(uid, set()).add(scope)
        cluster.hold(self._hold(scope, reserved))
        shown = cluster.failure(unit.key)
        news = abs((forecast.start or 0) - ((shown and shown.projected_start) or 0)) > _INTERVAL_SECONDS
        if scope.held is not Held.GUARANTEE and (news or not forecast.awaited):
            cluster.wake(unit.key)
        return True

    def _hold(self, scope: Scope, reserved: Reserved) -> Hold:
        unit, forecast = reserved.unit, reserved.forecast
        # It is ended here before it expires, since an expiry would cost its owner an attempt.
        expires = self._deadline(scope, reserved) + self._patience
        hold = Hold(_owner(scope, unit), forecast.placements, unit.standing.priority, expires, PURPOSE)
        if scope == NODES:
            guaranteed = reserved.rank[0] == Tier.NOMINAL
            lending = Lending.NOMINAL | (Lending.HIGHER_IN_QUEUE if guaranteed else Lending.HIGHER_PRIORITY)
        else:
            own = scope.held is Held.QUOTA
            lending = Lending.OTHER_QUEUES | Lending.AHEAD_IN_QUEUE if own else Lending.OWN_QUEUE
            hold = replace(hold, quota=self.waiters[unit.key].quota)
        lending |= Lending.ADMITTED | self._backfill
        return replace(hold, lending=lending, standing=unit.standing, start=forecast.start)

    def _deadline(self, scope: Scope, reserved: Reserved) -> float:
        progressed, forecast = reserved.progressed, reserved.forecast
        if scope.held is Held.GUARANTEE:
            return progressed + _LONGEST_SECONDS
        if forecast.start is not None:
            return min(max(forecast.start, progressed), progressed + _LONGEST_SECONDS) + self._patience
        return progressed + (self._patience if forecast.ends is Ends.IF_STOPPED else self._doubled(reserved))

    def _doubled(self, reserved: Reserved) -> float:
        expiries = self.waiters[reserved.unit.key].expiries
        return backoff(expiries + 1, self._patience, _MOST_PATIENCE * self._patience)

    def _expire(self, scope: Scope, holder: Reserved) -> None:
        """Services may never end, so who waits on them cools down ever longer. Others hold ever longer."""
        unit, on_services = holder.unit, holder.forecast.ends is Ends.IF_STOPPED
        self._cool_down(scope, unit, self._doubled(holder) if on_services else self._patience)
        self.waiters[unit.key].expiries += 1
        if scope == NODES:
            # A pause, in which those whom the hold kept out get in.
            self._next_forecast[scope.held] = self.cluster.now() + max(self._after, _INTERVAL_SECONDS)
        self._end(scope)
        shown = self.cluster.failure(unit.key)
        if shown and (shown.projected_start or HELD in shown.message):
            self.cluster.wake(unit.key)

    def _cool_down(self, scope: Scope, unit: Unit, seconds: float) -> None:
        cooldown = _Cooldown(self.cluster.now() + seconds, self._changes)
        self._cooldowns.setdefault(scope, {})[_likeness(unit)] = cooldown

    def _end_cooldowns(self, scope: Scope) -> None:
        now, cooldowns = self.cluster.now(), self._cooldowns.pop(scope, {})
        if left := {k: c for k, c in cooldowns.items() if c.until > now or c.changes == self._changes}:
            self._cooldowns[scope] = left

    def _own(self, scope: Scope, key: str) -> Reserved | None:
        reserved = self.reserved.get(scope)
        return reserved if reserved and reserved.unit.key == key else None

    def _dismiss(self, key: str, scopes: Iterable[Scope]) -> None:
        for scope in scopes:
            if self._own(scope, key):
                self._end(scope)

    def _forget(self, scope: Scope) -> Reserved | None:
        reserved = self.reserved.pop(scope, None)
        for uid in reserved.forecast.awaited if reserved else ():
            self._awaited[uid].discard(scope)
            if not self._awaited[uid]:
                del self._awaited[uid]
        return reserved

    def _end(self, scope: Scope) -> None:
        if reserved := self._forget(scope):
            owner = _owner(scope, reserved.unit)
            hold = self.cluster.holds.get(owner)
            if hold is None or hold.purpose == PURPOSE:
                self.cluster.release(owner)
            if scope.held is not Held.QUOTA:
                self.mark(scope)


def _owner(scope: Scope, unit: Unit) -> str:
    return unit.key if scope == NODES else f"{unit.key}/{scope.held.name.lower()}"


def _likeness(unit: Unit) -> Hashable:
    return unit.standing.lane, unit.need, len(unit.pods), frozenset(pod.shape for pod in unit.pods)
