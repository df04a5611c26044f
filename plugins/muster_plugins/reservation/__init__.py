"""Keeps large work from starving: room is held for one long waiter as it frees, and lent to short work."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from muster.framework import (
    Attempt,
    Cluster,
    Event,
    Hold,
    HoldChanged,
    NodeChanged,
    Option,
    Placement,
    PlacementChanged,
    Plan,
    Plugin,
    Pod,
    PodChanged,
    Rejection,
    Settings,
    Standing,
    Unit,
    UnitChanged,
    timestamp,
)
from muster_plugins.reservation.forecast import SERVING, Forecast, Forecaster
from muster_plugins.reservation.line import Line, Waiter
from muster_plugins.reservation.promises import Promises
from muster_plugins.reservation.quota_turns import QuotaTurns
from muster_plugins.reservation.time_limits import MAX_EXEC_TIME, TimeLimits

_PURPOSE = "reservation"
_HELD = "Room is held for it as running work ends"
# How long a hold may go without progress: so many times `reserveAfterSeconds`, and at least so long.
_PATIENCE_FACTOR = 5
_LEAST_PATIENCE_SECONDS = 10
# However busy the cluster, forecasts are made no more often than this.
_INTERVAL_SECONDS = 1
# Enough of a large hold to tell, for a message, whether it is what keeps a unit out.
_SAMPLED_PLACEMENTS = 32
# The first element of the quota plugin's order, for a unit within its tenant's nominal quota.
_NOMINAL = (0.0,)


class ReservationArgs(Settings, frozen=True):
    backfill: bool = True


@dataclass(slots=True)
class _Turn:
    waiter: Waiter
    forecast: Forecast
    rank: tuple[tuple[float, ...], int]
    progressed: float
    outdated: bool = False


class Reservation(Plugin[str]):
    """Its hint is asked about the lane of a tenant's unit."""

    Args = ReservationArgs
    position = 460
    observes = (NodeChanged, PlacementChanged, PodChanged, HoldChanged, UnitChanged)
    wakes_on = (PlacementChanged,)

    def __init__(self, name: str, cluster: Cluster, args: ReservationArgs) -> None:
        super().__init__(name, cluster, args)
        self._after = cluster.config.gangs.reserve_after_seconds
        self._patience = max(_PATIENCE_FACTOR * self._after, _LEAST_PATIENCE_SECONDS)
        self._line = Line()
        self._promises = Promises(cluster, _PURPOSE)
        self._limits = TimeLimits(cluster)
        self._forecaster = Forecaster(cluster)
        self.ledger = self._forecaster.occupancy
        self._quota = QuotaTurns(cluster, self._forecaster, self._patience, backfill=args.backfill)
        self._reviews = cluster.reconciler(self._review)
        self._next_review = 0.0
        self._turn: _Turn | None = None
        self._nodes: set[str] = set()

    def standing(self, pod: Pod, standing: Standing) -> Standing:
        return self._limits.standing(pod, standing) if MAX_EXEC_TIME in pod.shape.labels else standing

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        if unit.standing.lane in self._quota.lines:
            return (self._quota.objection(unit) or option,)
        return (option,)

    async def remedy(self, attempt: Attempt) -> bool:
        unit, helpable, turn = attempt.unit, attempt.failure.helpable, self._turn
        if unit.standing.lane and attempt.current:
            self._quota.failed(unit, attempt.failure)
        if helpable is None or not helpable.any():
            # The next holder may have taken its quota. If that ended its rest, they would alternate for ever.
            if turn is None or not self._line.rests(unit.key):
                self._dismiss(unit.key)
            return False
        if self._line.join(unit):
            self._review_at(unit.standing.since + self._after)
        if turn is not None and turn.waiter.unit.key == unit.key:
            start = attempt.failure.projected_start = turn.forecast.start
            when = f", and it should start by {timestamp(start)}" if start else ""
            attempt.note(self, Rejection(f"{_HELD}{when}.", subject=""))
        elif turn is not None and self._kept_out(attempt, turn):
            message = "It would fit in room that is held for work that is ahead of it."
            attempt.note(self, Rejection(message, subject=unit.standing.lane))
        elif unit.standing.lane:
            attempt.note(self, Rejection("", subject=unit.standing.lane))
        return False

    def hints(self, demands: Collection[str], event: Event) -> Iterable[str]:
        """A tenant that uses less may be back within its nominal quota, to which the hold yields."""
        if self._turn is None or not isinstance(event, PlacementChanged) or event.old is None or event.new:
            return ()
        lane = self.cluster.standing(event.old.pod).lane
        return (lane,) if lane and lane != self._turn.waiter.unit.standing.lane else ()

    def observe(self, event: Event) -> None:
        if self._quota.lines:
            if type(event) is UnitChanged:
                self._quota.unit_changed(event)
            elif type(event) is PlacementChanged and event.old and not event.new:
                self._quota.ended(event.old.pod.uid)
        if type(event) is PodChanged:
            if event.new is not None and MAX_EXEC_TIME in event.new.shape.labels:
                self._limits.pod_changed(event.new)
        elif not self._line.waiters:
            return
        elif type(event) is PlacementChanged:
            self._placement_changed(event)
        elif type(event) is UnitChanged:
            self._unit_changed(event)
        elif type(event) is NodeChanged and (node := event.new or event.old):
            self._changed(node.name)
        elif type(event) is HoldChanged and _is_reservation(event.old) and not _is_reservation(event.new):
            self._turn, self._nodes = None, set()
            self._review_at(0)
        elif type(event) is HoldChanged and event.old and not event.new:
            self._promises.ended(event.old)

    def _placement_changed(self, event: PlacementChanged) -> None:
        old, turn = event.old, self._turn
        placement = event.new or old
        if placement is None or (turn and placement.held_for == turn.waiter.unit.key):
            return
        if turn and old and event.new is None and old.pod.uid in turn.forecast.awaited:
            turn.progressed = self.cluster.now()
            self.cluster.wake(turn.waiter.unit.key)
        if old is not None or placement.node in self._nodes:
            self._changed(placement.node, freed=old is not None and not old.held_for)

    def _changed(self, node: str, *, freed: bool = True) -> None:
        turn = self._turn
        if freed:
            self._line.changes += 1
        if turn is not None and node in self._nodes:
            turn.outdated = True
            if freed:
                # Hints take held room for taken, and the holder need not be the one who looks for its like.
                self.cluster.wake(turn.waiter.unit.key)
            self._review_at(0)
        elif freed and self._line.resting:
            self._review_at(0)

    def _unit_changed(self, event: UnitChanged) -> None:
        if event.old is None or event.old.key not in self._line.waiters:
            return
        if event.new is None or event.new.waits:
            self._dismiss(event.old.key)
        else:
            self._line.join(event.new)
            self._review_at(0)

    def _dismiss(self, key: str) -> None:
        if self._turn is not None and self._turn.waiter.unit.key == key:
            self._end_turn()
        self._line.leave(key)

    def _end_turn(self) -> None:
        turn, self._turn, self._nodes = self._turn, None, set()
        if turn is not None:
            if _is_reservation(self.cluster.holds.get(turn.waiter.unit.key)):
                self.cluster.release(turn.waiter.unit.key)
            self._review_at(0)

    def _review_at(self, when: float) -> None:
        self._reviews.mark(None, max(when, self._next_review) - self.cluster.now())

    async def _review(self, _: None) -> None:
        now = self.cluster.now()
        if now < self._next_review:
            self._review_at(0)
            return
        turn = self._turn
        if turn is not None:
            waiter = self._line.waiters[turn.waiter.unit.key]
            if now >= self._deadline(turn):
                self._expire(turn, waiter)
                return
            if (turn.outdated or waiter is not turn.waiter) and not self._reserve(waiter):
                self._end_turn()
        await self._next_turn()
        if self._turn is not None:
            self._review_at(self._deadline(self._turn))

    async def _next_turn(self) -> None:
        """The first long waiter in order that can be helped gets the hold, unless the holder is its equal."""
        cluster, line = self.cluster, self._line
        if line.resting:
            self._next_review = cluster.now() + _INTERVAL_SECONDS
        if (rested := line.rouse(cluster.now())) is not None:
            self._review_at(rested)
        while True:
            ripe = []
            for waiter in line.heads():
                due = waiter.unit.standing.since + self._after
                if due > cluster.now():
                    self._review_at(due)
                elif self._turn is None or waiter.unit.key != self._turn.waiter.unit.key:
                    ripe.append(waiter)
            if not ripe:
                return
            first = min(ripe, key=self._place_in_line)
            if self._turn is not None and self._rank(first.unit) >= self._turn.rank:
                return
            await self._forecaster.occupancy.catch_up()
            if line.waiters.get(first.unit.key) is first and self._reserve(first):
                return
            await cluster.sleep(0)

    def _reserve(self, waiter: Waiter) -> bool:
        """Hold room for it, or else take it out of the line for now."""
        cluster, unit, turn, now = self.cluster, waiter.unit, self._turn, self.cluster.now()
        own = cluster.holds.get(unit.key)
        if own is not None and own.purpose != _PURPOSE:
            self._line.leave(unit.key)
            return False
        self._next_review = now + _INTERVAL_SECONDS
        held = cluster.holds[turn.waiter.unit.key].placements if turn else ()
        with cluster.what_if() as what_if:
            for placement in held:
                what_if.remove(placement)
            rank, outcome = self._rank(unit), cluster.place(unit)
            forecast = None
            if isinstance(outcome, Plan):
                forecast = Forecast(outcome, frozenset(), SERVING, None)
            elif outcome.helpable is not None and outcome.helpable.any():
                rows = [placement.row for placement in held] if own else []
                forecast = self._forecaster.forecast(unit, outcome.helpable, rows)
        if forecast is None:
            self._line.rest(waiter, now + max(self._after, _INTERVAL_SECONDS))
            return False
        before = turn if own else None
        if before is None:
            self._end_turn()
            self._promises.begin()
        elif _seats(held) != _seats(forecast.plan.placements):
            self._promises.extend()
        turn = self._turn = _Turn(waiter, forecast, rank, before.progressed if before else now)
        self._nodes = {placement.node for placement in forecast.plan.placements}
        # The plugin ends the hold itself, since an expiry would cost its owner an attempt.
        expires = self._deadline(turn) + self._patience
        priority = unit.standing.priority
        cluster.hold(
            Hold(unit.key, forecast.plan.placements, priority, expires, _PURPOSE, self._lender(turn))
        )
        shown = cluster.failure(unit.key)
        news = abs((forecast.start or 0) - ((shown and shown.projected_start) or 0)) > _INTERVAL_SECONDS
        if news or not forecast.awaited:
            cluster.wake(unit.key)
        return True

    def _expire(self, turn: _Turn, waiter: Waiter) -> None:
        """Services may never end, so who waits on them rests ever longer. Others hold ever longer."""
        now = self.cluster.now()
        rest = self._patience * (waiter.doubling if turn.forecast.level >= SERVING else 1)
        waiter.turns += 1
        self._line.rest(waiter, now + rest)
        # A pause, in which those whom the hold kept out get in.
        self._next_review = now + max(self._after, _INTERVAL_SECONDS)
        self._end_turn()
        shown = self.cluster.failure(waiter.unit.key)
        if shown and _HELD in shown.message:
            self.cluster.wake(waiter.unit.key)

    def _deadline(self, turn: _Turn) -> float:
        forecast = turn.forecast
        if forecast.start is None and forecast.level >= SERVING:
            return turn.progressed + self._patience
        return turn.waiter.deadline(turn.progressed, forecast.start, self._patience)

    def _lender(self, turn: _Turn) -> Callable[[Unit], bool]:
        holder = turn.waiter.unit.standing
        start = turn.forecast.start if self.args.backfill else None
        guaranteed = turn.rank[0] == _NOMINAL

        def lends_to(unit: Unit) -> bool:
            other = unit.standing
            if (
                start is not None
                and other.run_seconds is not None
                and self.cluster.now() + other.run_seconds <= start
            ):
                return True
            if self._promises.cover(unit):
                return True
            if other.lane == holder.lane:
                return other.priority > holder.priority
            return self._rank(unit)[0] == _NOMINAL or (other.priority > holder.priority and not guaranteed)

        return lends_to

    def _kept_out(self, attempt: Attempt, turn: _Turn) -> bool:
        placements = self.cluster.holds[turn.waiter.unit.key].placements[:_SAMPLED_PLACEMENTS]
        with attempt.what_if() as what_if:
            for placement in placements:
                what_if.remove(placement)
            return attempt.place() is not None

    def _rank(self, unit: Unit) -> tuple[tuple[float, ...], int]:
        """Leaves out tenants' shares, which change too often for a hold to follow them."""
        return self.cluster.order(unit)[:1], -unit.standing.priority

    def _place_in_line(self, waiter: Waiter) -> tuple[tuple[float, ...], int, float, int]:
        standing = waiter.unit.standing
        return self.cluster.order(waiter.unit), -standing.priority, standing.since, waiter.serial


def _seats(placements: Iterable[Placement]) -> set[tuple[str, str]]:
    return {(placement.pod.uid, placement.node) for placement in placements}


def _is_reservation(hold: Hold | None) -> bool:
    return hold is not None and hold.purpose == _PURPOSE
