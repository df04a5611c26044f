"""Keeps a tenant's small work from taking, piece by piece, the quota that its large work waits for.

A hold would take nodes too, and would make the tenant look like a borrower. So the later work of that one
queue is kept back instead.
"""

from dataclasses import dataclass, field

from muster.framework import Cluster, Failure, Rejection, Shape, Unit, UnitChanged
from muster_plugins.reservation.forecast import Forecaster
from muster_plugins.reservation.line import Line, Waiter

_BEHIND = Rejection(
    "its queue's quota is kept for earlier work that has waited long", reason="WaitingForQuota", subject=""
)
_INTERVAL_SECONDS = 1


@dataclass(slots=True)
class _Turn:
    waiter: Waiter
    awaited: frozenset[str]
    start: float | None
    # What it lacks is among these resources, so work that does without one of them may be harmless.
    resources: frozenset[str]
    progressed: float
    kept_back: dict[str, None] = field(default_factory=dict)


class QuotaTurns:
    """Nothing is worked out for a queue until later work is about to pass one of its long waiters."""

    def __init__(self, cluster: Cluster, forecaster: Forecaster, patience: float, *, backfill: bool) -> None:
        self._cluster = cluster
        self._forecaster = forecaster
        self._after = cluster.config.gangs.reserve_after_seconds
        self._patience = patience
        self._backfill = backfill
        self.lines: dict[str, Line] = {}
        self._turns: dict[str, _Turn] = {}
        self._passed: set[str] = set()
        self._reviews = cluster.reconciler(self._review)
        self._next_forecast = 0.0

    def failed(self, unit: Unit, failure: Failure) -> None:
        lane = unit.standing.lane
        turn = self._turns.get(lane)
        if turn is not None and turn.waiter.unit.key == unit.key:
            failure.projected_start = turn.start if failure.helpable is None else None
        elif failure.helpable is None and any(why.preemption_helps for _, why in failure.unadmitted):
            self.lines.setdefault(lane, Line()).join(unit)
        else:
            self._leave(unit)

    def objection(self, unit: Unit) -> Rejection | None:
        """For a unit that has quota, in a lane that is among `lines`."""
        lane, now = unit.standing.lane, self._cluster.now()
        turn = self._turns.get(lane)
        if turn is not None and _order(turn.waiter.unit) < _order(unit):
            if self._is_excused(unit, turn):
                return None
            if any(turn.resources <= _resources(pod.shape) for pod in unit.pods):
                turn.kept_back[unit.key] = None
                return _BEHIND
        first = self._first(lane)
        if first is not None and _order(first.unit) < _order(unit):
            self._passed.add(lane)
            self._reviews.mark(lane, self._next_forecast - now)
        return None

    def unit_changed(self, event: UnitChanged) -> None:
        old, new = event.old, event.new
        line = self.lines.get(old.standing.lane) if old else None
        if old is None or line is None:
            return
        turn = self._turns.get(old.standing.lane)
        if turn is not None and new is None:
            turn.kept_back.pop(old.key, None)
        if old.key not in line.waiters:
            return
        if new is None or new.waits or (new.standing.lane, _order(new)) != (old.standing.lane, _order(old)):
            self._leave(old)
        else:
            line.join(new)

    def ended(self, uid: str) -> None:
        for turn in self._turns.values():
            if uid in turn.awaited:
                turn.progressed = self._cluster.now()

    def _is_excused(self, unit: Unit, turn: _Turn) -> bool:
        """Whether it ends in time, or is the rest of something that was admitted."""
        cluster, seconds = self._cluster, unit.standing.run_seconds
        if self._backfill and turn.start and seconds is not None and cluster.now() + seconds <= turn.start:
            return True
        keys = {unit.group, *(pod.shape.owner.uid for pod in unit.pods if pod.shape.owner)} - {""}
        return (
            not unit.standing.since
            or unit.key in cluster.holds
            or (bool(keys) and any(hold.claim_key in keys for hold in cluster.holds.values()))
        )

    def _first(self, lane: str) -> Waiter | None:
        line, now = self.lines[lane], self._cluster.now()
        line.changes += 1
        line.rouse(now)
        ripe = (waiter for waiter in line.heads() if waiter.unit.standing.since + self._after <= now)
        return min(ripe, key=lambda waiter: _order(waiter.unit), default=None)

    def _leave(self, unit: Unit) -> None:
        lane = unit.standing.lane
        if (line := self.lines.get(lane)) is None:
            return
        if lane in self._turns and self._turns[lane].waiter.unit.key == unit.key:
            self._end_turn(lane)
        line.leave(unit.key)
        if not line.waiters:
            del self.lines[lane]
            self._passed.discard(lane)

    def _end_turn(self, lane: str) -> None:
        turn = self._turns.pop(lane, None)
        for key in turn.kept_back if turn else ():
            self._cluster.wake(key)

    async def _review(self, lane: str) -> None:
        now, turn = self._cluster.now(), self._turns.get(lane)
        if turn is not None and now >= self._deadline(turn):
            line = self.lines[lane]
            waiter = line.waiters[turn.waiter.unit.key]
            waiter.turns += 1
            line.rest(waiter, now + self._patience)
            self._end_turn(lane)
        elif lane in self._passed and now < self._next_forecast:
            self._reviews.mark(lane, self._next_forecast - now)
        elif lane in self._passed:
            self._passed.discard(lane)
            if first := self._first(lane):
                self._next_forecast = now + _INTERVAL_SECONDS
                self._give_turn(lane, first)
        if lane in self._turns:
            self._reviews.mark(lane, self._deadline(self._turns[lane]) - now)

    def _give_turn(self, lane: str, waiter: Waiter) -> None:
        now, unit, before = self._cluster.now(), waiter.unit, self._turns.get(lane)
        again = before if before and before.waiter.unit.key == unit.key else None
        endings = self._forecaster.endings_for_quota(unit)
        if not endings:
            if endings is None:
                self.lines[lane].rest(waiter, now + max(self._after, _INTERVAL_SECONDS))
                if again:
                    self._end_turn(lane)
            return
        last, start = endings[-1]
        resources = _resources(last.pod.shape) & frozenset().union(*(_resources(p.shape) for p in unit.pods))
        awaited = frozenset(placement.pod.uid for placement, _ in endings)
        if again is None or again.start != start:
            self._end_turn(lane)
            self._cluster.wake(unit.key)
        turn = self._turns[lane] = _Turn(waiter, awaited, start, resources, now)
        if again:
            turn.resources &= again.resources
            turn.progressed, turn.kept_back = again.progressed, again.kept_back

    def _deadline(self, turn: _Turn) -> float:
        return turn.waiter.deadline(turn.progressed, turn.start, self._patience)


def _order(unit: Unit) -> tuple[int, float]:
    return -unit.standing.priority, unit.standing.since


def _resources(shape: Shape) -> frozenset[str]:
    return frozenset(dict(shape.requests))
