"""How long a hold may go without progress, and the cooldown of a waiter whose hold has expired."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from muster.framework import Cluster, Controller, Ends, Unit, backoff
from muster_plugins.reservation.forecast import Forecast

K = TypeVar("K", bound=Hashable)

PURPOSE = "reservation"
HELD = "Room is held for it as running work ends"
# However busy the cluster, forecasts are made no more often than this.
INTERVAL_SECONDS = 1
# Even an end that is declared is not waited for longer than this without progress.
LONGEST_SECONDS = 24 * 3600

# How long a hold may go without progress: so many times `reserveAfterSeconds`, and at least so long.
_PATIENCE_FACTOR = 5
_LEAST_PATIENCE_SECONDS = 10
# Patience doubles with each expiry, up to so many times.
_MOST_PATIENCE = 32


@dataclass(slots=True)
class Reserved:
    unit: Unit
    forecast: Forecast
    progressed: float
    outdated: bool = False


class _Cooldown(NamedTuple):
    until: float
    # It also lasts for as long as nothing has freed room since it began.
    changes: int


class Alarms(Controller[tuple[K, float]], Generic[K]):
    """A controller keeps one time for a key, and every waiter begins to starve at a time of its own."""

    def __init__(self, cluster: Cluster, ring: Callable[[K], None]) -> None:
        super().__init__(cluster)
        self._ring = ring

    def keys(self) -> Iterable[tuple[K, float]]:
        return ()

    def when_starving(self, key: K, unit: Unit) -> None:
        due = unit.standing.since + self.cluster.config.gangs.reserve_after_seconds
        self.mark((key, due), due - self.cluster.now())

    async def reconcile(self, key: tuple[K, float]) -> None:
        self._ring(key[0])


class Patience:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        after = cluster.config.gangs.reserve_after_seconds
        self.pause = max(after, INTERVAL_SECONDS)
        self.seconds = max(_PATIENCE_FACTOR * after, _LEAST_PATIENCE_SECONDS)
        # How often room has been freed.
        self.changes = 0
        self.expiries: dict[str, int] = {}
        # By what is waited for. Units that are alike would fare no better, so they share a cooldown.
        self.cooldowns: dict[Hashable, dict[Hashable, _Cooldown]] = {}

    def deadline(self, reserved: Reserved) -> float:
        progressed, forecast = reserved.progressed, reserved.forecast
        if forecast.start is not None:
            return min(max(forecast.start, progressed), progressed + LONGEST_SECONDS) + self.seconds
        return progressed + (
            self.seconds if forecast.ends is Ends.IF_STOPPED else self._doubled(reserved.unit)
        )

    def expired(self, scope: Hashable, reserved: Reserved) -> None:
        """Services may never end, so who waits on them cools down ever longer. Others hold ever longer."""
        unit, on_services = reserved.unit, reserved.forecast.ends is Ends.IF_STOPPED
        self.cool_down(scope, unit, self._doubled(unit) if on_services else self.seconds)
        self.expiries[unit.key] = self.expiries.get(unit.key, 0) + 1
        self.retract(unit)

    def retract(self, unit: Unit) -> None:
        """Have the unit tried again if it shows a hold that it no longer has."""
        shown = self._cluster.failure(unit.key)
        if shown and (shown.projected_start or HELD in shown.message):
            self._cluster.wake(unit.key)

    def tell(self, reserved: Reserved) -> None:
        """Have the unit tried again if it may start now, or shows another projected start."""
        unit, forecast = reserved.unit, reserved.forecast
        shown = self._cluster.failure(unit.key)
        news = abs((forecast.start or 0) - ((shown and shown.projected_start) or 0)) > INTERVAL_SECONDS
        if news or not forecast.awaited:
            self._cluster.wake(unit.key)

    def cool_down(self, scope: Hashable, unit: Unit, seconds: float) -> None:
        cooldown = _Cooldown(self._cluster.now() + seconds, self.changes)
        self.cooldowns.setdefault(scope, {})[_likeness(unit)] = cooldown

    def cooling(self, scope: Hashable, unit: Unit) -> bool:
        return scope in self.cooldowns and _likeness(unit) in self.cooldowns[scope]

    def end_cooldowns(self, scope: Hashable) -> None:
        now, cooldowns = self._cluster.now(), self.cooldowns.pop(scope, {})
        if left := {k: c for k, c in cooldowns.items() if c.until > now or c.changes == self.changes}:
            self.cooldowns[scope] = left

    def cooldown_ends(self, scope: Hashable) -> list[float]:
        return [each.until for each in self.cooldowns.get(scope, {}).values() if each.changes != self.changes]

    def _doubled(self, unit: Unit) -> float:
        return backoff(self.expiries.get(unit.key, 0) + 1, self.seconds, _MOST_PATIENCE * self.seconds)


def _likeness(unit: Unit) -> Hashable:
    return unit.standing.lane, unit.need, len(unit.pods), frozenset(pod.shape for pod in unit.pods)
