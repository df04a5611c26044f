"""For whom quota is held: in each queue, the first starving unit that running work can make way for."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

from muster.framework import Cluster, Controller, Failure, Hold, Lending, Unit
from muster_plugins.reservation.forecast import Forecast, Forecaster
from muster_plugins.reservation.patience import (
    INTERVAL_SECONDS,
    LONGEST_SECONDS,
    PURPOSE,
    Alarms,
    Patience,
    Reserved,
)


class Held(Enum):
    # From later work of its own queue.
    QUOTA = auto()
    # From other queues that would borrow it. What then lies idle is the waiter's own, so it is renewed.
    GUARANTEE = auto()


class Scope(NamedTuple):
    held: Held
    lane: str


@dataclass(slots=True)
class _Waiter:
    scopes: tuple[Scope, ...] = ()
    quota: dict[tuple[str, str], float] = field(default_factory=dict)


class QuotaHolders(Controller[Scope]):
    def __init__(self, cluster: Cluster, patience: Patience, backfill: Lending) -> None:
        super().__init__(cluster)
        self._patience = patience
        self._backfill = backfill
        self._forecaster = Forecaster(cluster)
        self._alarms = Alarms[Scope](cluster, self.mark)
        self.waiters: dict[str, _Waiter] = {}
        self._reserved: dict[Scope, Reserved] = {}
        self._awaited: dict[str, set[Scope]] = {}
        # Those whose holder was found to have nodes to hope for, since it or any node last changed.
        self._hopeful: set[Scope] = set()
        self._next_forecast = 0.0

    def keys(self) -> Iterable[Scope]:
        return ()

    def projected_start(self, unit: Unit) -> float | None:
        own = self._own(Scope(Held.QUOTA, unit.standing.lane), unit.key)
        return own.forecast.start if own else None

    def holds_for(self, unit: Unit) -> bool:
        return self._own(Scope(Held.QUOTA, unit.standing.lane), unit.key) is not None

    def failed(self, unit: Unit, failure: Failure, *, has_nodes: bool) -> None:
        """Nodes that are held for it are charged to its queue already."""
        lane, scopes = unit.standing.lane, list[Scope]()
        if failure.helpable is None and failure.quota:
            scopes = [] if has_nodes else [Scope(Held.QUOTA, lane)]
            scopes += [Scope(Held.GUARANTEE, lane)] if failure.guaranteed else []
        if not scopes and unit.key not in self.waiters:
            return
        waiter = self.waiters.setdefault(unit.key, _Waiter())
        before, waiter.scopes = (waiter.scopes, waiter.quota), tuple(scopes)
        waiter.quota = failure.quota
        if before == (waiter.scopes, waiter.quota):
            return
        self._dismiss(unit.key, (scope for scope in before[0] if scope not in scopes))
        for scope in scopes:
            # A queue's quota needs no holding until later work has passed a waiter.
            if self._own(scope, unit.key) or scope.held is Held.GUARANTEE:
                self._alarms.when_starving(scope, unit)

    def started(self, unit: Unit) -> None:
        if unit.standing.lane and self.cluster.line.counts(unit.standing.lane):
            self.mark(Scope(Held.QUOTA, unit.standing.lane))

    def unit_changed(self, key: str, new: Unit | None) -> None:
        """`new` is None if it no longer waits in the same lane."""
        waiter = self.waiters.get(key)
        if waiter is None:
            return
        if new is None:
            self._dismiss(key, self.waiters.pop(key).scopes)
            return
        for scope in waiter.scopes:
            if reserved := self._own(scope, key):
                reserved.unit = new
                self._hopeful.discard(scope)
            if reserved or scope.held is Held.GUARANTEE:
                self.mark(scope)

    def nodes_changed(self) -> None:
        self._hopeful.clear()

    def pod_ended(self, uid: str) -> None:
        for scope in self._awaited.get(uid, ()):
            self._reserved[scope].progressed = self.cluster.now()

    async def reconcile(self, key: Scope) -> float | None:
        scope, cluster, patience = key, self.cluster, self._patience
        await cluster.running.catch_up()
        now, holder = cluster.now(), self._reserved.get(scope)
        if scope.held is Held.QUOTA:
            if holder and now >= patience.deadline(holder):
                self._end(scope)
                patience.expired(scope, holder)
                return None
            if now < self._next_forecast:
                return self._next_forecast - now
        # Quota is forecast anew when work passes the waiter, as that may have put off its start.
        if holder and not self._reserve(scope, holder.unit):
            self._end(scope)
        patience.end_cooldowns(scope)
        while (unit := self._first(scope)) and not self._reserve(scope, unit):
            await cluster.sleep(0)
        ends = patience.cooldown_ends(scope)
        if holder := self._reserved.get(scope):
            ends.append(self._deadline(scope, holder))
        return min(ends) - cluster.now() if ends else None

    def _first(self, scope: Scope) -> Unit | None:
        """The first starving unit that may have the reservation, unless the holder is its equal."""
        holder = self._reserved.get(scope)

        def wanted(unit: Unit) -> bool:
            waiter = self.waiters.get(unit.key)
            if waiter is None or scope not in waiter.scopes or (holder and holder.unit.key == unit.key):
                return False
            return not self._patience.cooling(scope, unit)

        unit = self.cluster.line.starving(wanted, scope.lane)
        return unit if unit and (holder is None or _rank(unit) < _rank(holder.unit)) else None

    def _reserve(self, scope: Scope, unit: Unit) -> bool:
        """Hold quota for the unit, or else begin its cooldown."""
        now, before = self.cluster.now(), self._own(scope, unit.key)
        reserved = Reserved(unit, Forecast(), now)
        if scope.held is Held.QUOTA:
            self._next_forecast = now + INTERVAL_SECONDS
            known = before.forecast if before and scope in self._hopeful else None
            forecast = self._forecaster.for_quota(unit, known)
            if forecast is None:
                self._patience.cool_down(scope, unit, self._patience.pause)
                return False
            reserved = Reserved(unit, forecast, before.progressed if before else now)
        if before is None:
            self._end(scope)
        self._forget(scope)
        self._reserved[scope] = reserved
        self._hopeful.add(scope)
        for uid in reserved.forecast.awaited:
            self._awaited.setdefault(uid, set()).add(scope)
        self.cluster.hold(self._hold(scope, reserved))
        if scope.held is Held.QUOTA:
            self._patience.tell(reserved)
        return True

    def _hold(self, scope: Scope, reserved: Reserved) -> Hold:
        unit = reserved.unit
        # It is ended here before it expires, since an expiry would cost its owner an attempt.
        expires = self._deadline(scope, reserved) + self._patience.seconds
        own = scope.held is Held.QUOTA
        lending = Lending.OTHER_QUEUES | Lending.AHEAD_IN_QUEUE if own else Lending.OWN_QUEUE
        return replace(
            Hold(_owner(scope, unit), (), unit.standing.priority, expires, PURPOSE),
            quota=self.waiters[unit.key].quota,
            lending=lending | Lending.ADMITTED | self._backfill,
            standing=unit.standing,
            start=reserved.forecast.start,
        )

    def _deadline(self, scope: Scope, reserved: Reserved) -> float:
        if scope.held is Held.GUARANTEE:
            return reserved.progressed + LONGEST_SECONDS
        return self._patience.deadline(reserved)

    def _own(self, scope: Scope, key: str) -> Reserved | None:
        reserved = self._reserved.get(scope)
        return reserved if reserved and reserved.unit.key == key else None

    def _dismiss(self, key: str, scopes: Iterable[Scope]) -> None:
        for scope in scopes:
            if self._own(scope, key):
                self._end(scope)

    def _forget(self, scope: Scope) -> Reserved | None:
        reserved = self._reserved.pop(scope, None)
        self._hopeful.discard(scope)
        for uid in reserved.forecast.awaited if reserved else ():
            self._awaited[uid].discard(scope)
            if not self._awaited[uid]:
                del self._awaited[uid]
        return reserved

    def _end(self, scope: Scope) -> None:
        if reserved := self._forget(scope):
            self.cluster.release(_owner(scope, reserved.unit))
            if scope.held is Held.GUARANTEE:
                self.mark(scope)


def _rank(unit: Unit) -> tuple[tuple[float, ...], int, float]:
    return unit.standing.precedence, -unit.standing.priority, unit.standing.since


def _owner(scope: Scope, unit: Unit) -> str:
    return f"{unit.key}/{scope.held.name.lower()}"
