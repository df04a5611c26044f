"""The scheduling queue: ActiveQ, BackoffQ, the unschedulable pool, and gated units."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from muster.core.holds.timeline import Timeline
from muster.core.queue.entry import Cause, Entry, State
from muster.core.queue.lanes import Lanes
from muster.core.queue.line import Line
from muster.core.queue.pool import Pool
from muster.core.runtime.faults import Faults
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.timers import Timers
from muster.core.state.nodes import NodeTable
from muster.core.state.placements import Emit
from muster.core.state.plugin_set import PluginSet
from muster.framework.events import Event, Topic, UnitChanged
from muster.framework.holds import Hold
from muster.framework.units import Plan, Unit
from muster.model.backoff import backoff
from muster.model.config import Config

# A unit in backoff keeps its rank as long as such early tries take no more than this share of the time.
_EARLY_SHARE = 0.25
_EARLY_BURST_SECONDS = 0.25


class Popped(NamedTuple):
    entry: Entry
    # It jumped ahead of the ActiveQ from backoff.
    early: bool = False
    # It may fail now, but not start: see `Turn.for_another`.
    out_of_turn: bool = False


class Queue:
    def __init__(
        self,
        config: Config,
        nodes: NodeTable,
        holds: Timeline,
        plugins: PluginSet,
        timers: Timers,
        metrics: Metrics,
        faults: Faults,
        emit: Emit,
    ) -> None:
        self._config = config.queue
        self._holds = holds
        self._plugins = plugins
        self._timers = timers
        self._metrics = metrics
        self._faults = faults
        self._emit = emit
        self.entries: dict[str, Entry] = {}
        self.pool = Pool(self.entries, nodes, holds, faults, self._woken)
        self.line = Line(self.pool, plugins, faults, timers.now, config.gangs.reserve_after_seconds)
        self._active = Lanes(self.line.order)
        # Only those that a hint woke. After an error an entry has its timer and nothing else.
        self._backoff = Lanes(self.line.order)
        self._serials = count()
        # Whether any unit has been ordered by past usage.
        self._by_past_usage = False
        # Units whose holds have been borrowed, and count twice until they are tried again.
        self.overdrawn: set[str] = set()
        self.log: list[tuple[Topic, Event]] | None = None
        self._early_credit = _EARLY_BURST_SECONDS
        self._credited_at = timers.now()

    @property
    def has_active(self) -> bool:
        return bool(self._active)

    def put(self, unit: Unit) -> None:
        """Add a unit, or replace the one with its key. Only a real difference has it tried again."""
        entry = self.entries.get(unit.key)
        if entry is None:
            entry = self.entries[unit.key] = Entry(unit, next(self._serials), self._timers.now())
            self._enqueue(entry)
            self.line.add(entry)
            self._emit(UnitChanged, UnitChanged(None, unit))
            return
        old = entry.unit
        if entry.state is State.COMMITTING:
            entry.take(unit)
            return
        if self._alike(old, unit):
            entry.unit = unit
            return
        self.line.remove(unit.key)
        if entry.state is State.IN_FLIGHT:
            entry.take(unit)
            entry.outdated = True
        else:
            self._unlink(entry)
            self.pool.leave(entry)
            entry.take(unit)
            self._enqueue(entry)
        self.line.add(entry)
        self._emit(UnitChanged, UnitChanged(old, unit))

    def remove(self, key: str) -> None:
        entry = self.entries.pop(key, None)
        if entry is None:
            return
        self.overdrawn.discard(key)
        committing = entry.state is State.COMMITTING
        self._unlink(entry)
        self.pool.leave(entry)
        entry.state = State.GONE
        del entry.rank  # it refers back to the entry
        if not committing:
            self.line.remove(key)
            self._holds.release(key)
            self._emit(UnitChanged, UnitChanged(entry.unit, None))

    def wake(self, key: str, label: str = "Plugin") -> None:
        entry = self.entries.get(key)
        if entry is None:
            return
        if entry.state is State.UNSCHEDULABLE:
            self.pool.take(entry)
            self._woken(entry, label)
        elif entry.state is State.IN_FLIGHT:
            entry.outdated = True
        elif entry.equivalence is not None:
            entry.equivalence.woken_at = None

    def settle_loans(self, lenders: Iterable[Hold], plan: Plan, leaving: Container[str] = ()) -> None:
        """A unit whose hold the plan cuts into is planned again, unless by backfill. Other holds shrink."""
        taken, lane = {placement.node for placement in plan.placements}, plan.unit.standing.lane
        unowned = []
        for hold in lenders:
            entry = self.entries.get(hold.owner)
            if entry is None:
                unowned.append(hold)
            elif self._holds.backfills(hold, plan.unit):
                continue
            elif any(each.node in taken for each in hold.placements) or (lane and entry.unit.standing.lane):
                self.wake(hold.owner, "HoldBorrowed")
                self.overdrawn.add(hold.owner)
        self._holds.write_off(unowned, plan.placements, leaving)

    def notify(self, topic: Topic, event: Event) -> None:
        if self.log is not None:
            self.log.append((topic, event))
        if topic in self.pool.topics:
            self.pool.notify(topic, event)

    def pop(self) -> Popped | None:
        """The next entry, now in flight."""
        if self.pool.classes:
            if self.pool.reordered:
                self.pool.wake_overtakers()
            self.pool.retry_next()
        lanes = self._active or self._backoff
        if not lanes:
            return None
        rivalled = bool(self._active and self._backoff) and self._may_try_early()
        if not rivalled and (entry := lanes.only()):
            popped = Popped(entry)
        else:
            turn = lanes.first()
            rival = self._backoff.first() if rivalled else turn
            early = (rival.order.key, rival.entry.rank) < (turn.order.key, turn.entry.rank)
            turn = rival if early else turn
            popped = Popped(turn.entry, early, turn.for_another)
            # Its lane's lighter users and higher priorities go first from either queue.
            others = self._active if early else self._backoff
            other = others.head(turn.entry.unit.standing.lane) if rivalled else None
            if other and _claim(other) < _claim(turn.entry):
                popped = Popped(other, not early)
        self._unlink(popped.entry)
        popped.entry.state = State.IN_FLIGHT
        return popped

    def came_too_late(self, entry: Entry) -> bool:
        """Whether an entry in flight has gone back to the pool untried."""
        if entry.outdated or entry.fits or not self.pool.came_too_late(entry):
            return False
        entry.state = State.UNSCHEDULABLE
        self._retry_when_due(entry)
        return True

    def put_back(self, entry: Entry, *, fits: bool) -> None:
        """It was tried ahead of its turn. If it can start, from now on its lane ranks by it."""
        entry.fits |= fits
        self._enqueue(entry)

    def spent_early(self, seconds: float) -> None:
        self._early_credit -= seconds

    def flush_due(self) -> float | None:
        alike = self.pool.next_to_flush()
        return alike.tried + self._config.flush_seconds if alike else None

    def pop_flushed(self) -> Entry | None:
        """An entry that no hint has woken for too long. Try it at once, so that a success is the flush's."""
        alike = self.pool.next_to_flush()
        if alike is None or alike.tried + self._config.flush_seconds > self._timers.now():
            return None
        entry = self.pool.represent(alike)
        self._timers.cancel(entry.timer)
        entry.state = State.IN_FLIGHT
        return entry

    @contextmanager
    def logging_events(self) -> Iterator[list[tuple[Topic, Event]]]:
        """The in-flight log. It is a local of the one attempt that can be interrupted, so it cannot leak."""
        assert self.log is None
        self.log = []
        try:
            yield self.log
        finally:
            self.log = None

    def rejected(
        self, entry: Entry, cause: Cause, retry_at: float | None, missed: list[tuple[Topic, Event]]
    ) -> None:
        now = self._timers.now()
        entry.errors, entry.fits = 0, False
        self._by_past_usage |= entry.past_usage is not None
        entry.backoff_until = now + self.backoff(entry.attempts)
        if entry.outdated:
            self.requeue(entry)
            return
        entry.state = State.UNSCHEDULABLE
        self.overdrawn.discard(entry.unit.key)
        self.pool.add(entry, cause, now)
        entry.retry_at = retry_at
        self._retry_when_due(entry)
        if missed:
            self.pool.replay(entry, missed)

    def requeue(self, entry: Entry) -> None:
        self.pool.leave(entry)
        self._enqueue(entry)

    def committing(self, entry: Entry) -> None:
        entry.state = State.COMMITTING
        self.line.remove(entry.unit.key)
        self.pool.leave(entry)
        self._emit(UnitChanged, UnitChanged(entry.unit, None))

    def failed(self, entry: Entry) -> None:
        """An error has no event to wait for, only time."""
        returns = entry.state is State.COMMITTING
        entry.errors += 1
        entry.backoff_until = self._timers.now() + self.backoff(entry.errors)
        self.requeue(entry)
        if returns:
            self.line.add(entry)
            self._emit(UnitChanged, UnitChanged(None, entry.unit))

    def backoff(self, failures: int, ceiling: float | None = None) -> float:
        config = self._config
        return backoff(failures, config.initial_backoff_seconds, ceiling or config.max_backoff_seconds)

    def reorder(self, lane: str | None) -> None:
        self._active.reorder(lane)
        self._backoff.reorder(lane)
        self.line.reorder(lane)
        if self._by_past_usage or self._holds.yielding:
            self.pool.reordered.add(lane)

    def pods_by_state(self) -> Counter[State]:
        counts: Counter[State] = Counter()
        for entry in self.entries.values():
            counts[entry.state] += len(entry.unit.pods)
        return counts

    def _retry_when_due(self, entry: Entry) -> None:
        if entry.retry_at is not None:
            entry.timer = self._timers.at(entry.retry_at, lambda: self.wake(entry.unit.key, "Timer"))

    def _woken(self, entry: Entry, label: str) -> None:
        self._timers.cancel(entry.timer)
        self._enqueue(entry)
        self._metrics.woken.labels(entry.state.value, label).inc(len(entry.unit.pods))

    def _enqueue(self, entry: Entry) -> None:
        entry.outdated = False
        if entry.unit.waits is not None:
            entry.state = State.GATED
        elif entry.backoff_until and entry.backoff_until > self._timers.now():
            entry.state = State.BACKOFF
            entry.timer = self._timers.at(entry.backoff_until, lambda: self._backoff_ended(entry))
            if not entry.errors:
                self._backoff.add(entry)
        else:
            entry.state = State.ACTIVE
            self._active.add(entry)

    def _backoff_ended(self, entry: Entry) -> None:
        self._unlink(entry)
        self._enqueue(entry)

    def _unlink(self, entry: Entry) -> None:
        if entry.timer is not None:
            self._timers.cancel(entry.timer)
            entry.timer = None
        if entry.state is State.ACTIVE:
            self._active.remove(entry)
        elif entry.state is State.BACKOFF and not entry.errors:
            self._backoff.remove(entry)
        elif entry.state is State.UNSCHEDULABLE:
            self.pool.take(entry)

    def _may_try_early(self) -> bool:
        now = self._timers.now()
        earned = (now - self._credited_at) * _EARLY_SHARE
        self._early_credit, self._credited_at = min(self._early_credit + earned, _EARLY_BURST_SECONDS), now
        return self._early_credit > 0

    def _alike(self, old: Unit, new: Unit) -> bool:
        profile = self._plugins.profile
        return (
            (old.need, old.standing, old.group, old.waits, old.detail, old.admission, len(old.pods))
            == (new.need, new.standing, new.group, new.waits, new.detail, new.admission, len(new.pods))
        ) and all(
            a.uid == b.uid and profile(a.shape) is profile(b.shape)
            for a, b in zip(old.pods, new.pods, strict=True)
        )


def _claim(entry: Entry) -> tuple[tuple[float, ...], int]:
    return entry.precedence, entry.rank.minus_priority
