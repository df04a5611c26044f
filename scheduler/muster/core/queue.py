"""The scheduling queue: ActiveQ, BackoffQ, the unschedulable pool, and gated units."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from operator import attrgetter

from muster.core.entry import Entry, State
from muster.core.faults import Faults
from muster.core.holds import Holds
from muster.core.lanes import Lanes
from muster.core.metrics import Metrics
from muster.core.node_table import NodeTable
from muster.core.plugin_set import PluginSet
from muster.core.pool import Cause, Pool
from muster.core.room import Emit
from muster.core.timers import Timers
from muster.framework.events import Event, Topic, UnitChanged
from muster.framework.units import Unit
from muster.model.config import QueueConfig

# A unit in backoff keeps its rank as long as such early tries take no more than this share of the time.
_EARLY_SHARE = 0.25
_EARLY_BURST_SECONDS = 0.25


class Queue:
    def __init__(
        self,
        config: QueueConfig,
        nodes: NodeTable,
        holds: Holds,
        plugins: PluginSet,
        timers: Timers,
        metrics: Metrics,
        faults: Faults,
        emit: Emit,
    ) -> None:
        self._config = config
        self._holds = holds
        self._plugins = plugins
        self._timers = timers
        self._metrics = metrics
        self._faults = faults
        self._emit = emit
        self.entries: dict[str, Entry] = {}
        self._active = Lanes(self.order)
        # Only those that a hint woke. After an error an entry has its timer and nothing else.
        self._backoff = Lanes(self.order)
        self.pool = Pool(nodes, holds, faults, self._woken)
        self._serials = count()
        self.log: list[tuple[Topic, Event]] | None = None
        self._early_credit = _EARLY_BURST_SECONDS
        self._credited_at = timers.now()
        self._sorted: dict[str | None, list[Unit]] | None = None

    @property
    def has_active(self) -> bool:
        return bool(self._active)

    def put(self, unit: Unit) -> None:
        """Add a unit, or replace the one with its key. Only a real difference has it tried again."""
        entry = self.entries.get(unit.key)
        self._sorted = None
        if entry is None:
            entry = self.entries[unit.key] = Entry(unit, next(self._serials), self._timers.now())
            self._enqueue(entry)
            self._emit(UnitChanged, UnitChanged(None, unit))
            return
        old = entry.unit
        if entry.state is State.COMMITTING or self._alike(old, unit):
            entry.unit = unit
            return
        if entry.state is State.IN_FLIGHT:
            entry.unit, entry.outdated = unit, True
        else:
            self._unlink(entry)
            self.pool.leave(entry)
            entry.unit = unit
            self._enqueue(entry)
        self._emit(UnitChanged, UnitChanged(old, unit))

    def remove(self, key: str) -> None:
        entry = self.entries.pop(key, None)
        if entry is None:
            return
        committing = entry.state is State.COMMITTING
        self._unlink(entry)
        self.pool.leave(entry)
        entry.state = State.GONE
        entry.rank = None  # type: ignore[assignment]  # it refers back to the entry
        if not committing:
            self._sorted = None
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

    def notify(self, topic: Topic, event: Event) -> None:
        if self.log is not None:
            self.log.append((topic, event))
        if topic in self.pool.topics:
            self.pool.notify(topic, event)

    def pop(self) -> tuple[Entry, bool] | None:
        """The next entry, now in flight, and whether it jumped ahead of the ActiveQ from backoff."""
        early = False
        if self._active:
            entry = self._active.first()
            if self._backoff and self._may_try_early():
                rival = self._backoff.first()
                if (self.order(rival.unit), rival.rank) < (self.order(entry.unit), entry.rank):
                    entry, early = rival, True
        elif self._backoff:
            entry = self._backoff.first()
        else:
            return None
        self._unlink(entry)
        entry.state = State.IN_FLIGHT
        return entry, early

    def spent_early(self, seconds: float) -> None:
        self._early_credit -= seconds

    def flush_due(self) -> float | None:
        cohort = self.pool.next_to_flush()
        return cohort.tried + self._config.flush_seconds if cohort else None

    def pop_flushed(self) -> Entry | None:
        """An entry that no hint has woken for too long. Try it at once, so that a success is the flush's."""
        cohort = self.pool.next_to_flush()
        if cohort is None or cohort.tried + self._config.flush_seconds > self._timers.now():
            return None
        entry = self.pool.scout(cohort)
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
        entry.errors = 0
        entry.backoff_until = now + self.backoff(entry.attempts)
        if entry.outdated:
            self.requeue(entry)
            return
        entry.state = State.UNSCHEDULABLE
        self.pool.add(entry, cause, now)
        if retry_at is not None:
            entry.timer = self._timers.at(retry_at, lambda: self.wake(entry.unit.key, "Timer"))
        if missed:
            self.pool.replay(entry, missed)

    def requeue(self, entry: Entry) -> None:
        self.pool.leave(entry)
        self._enqueue(entry)

    def committing(self, entry: Entry) -> None:
        entry.state = State.COMMITTING
        self._sorted = None
        self.pool.leave(entry)
        self._emit(UnitChanged, UnitChanged(entry.unit, None))

    def failed(self, entry: Entry) -> None:
        """An error has no event to wait for, only time."""
        returns = entry.state is State.COMMITTING
        entry.errors += 1
        entry.backoff_until = self._timers.now() + self.backoff(entry.errors)
        self.requeue(entry)
        if returns:
            self._sorted = None
            self._emit(UnitChanged, UnitChanged(None, entry.unit))

    def backoff(self, failures: int, ceiling: float | None = None) -> float:
        seconds: float = self._config.initial_backoff_seconds * 2 ** min(failures - 1, 40)
        return min(seconds, ceiling or self._config.max_backoff_seconds)

    def reorder(self, lane: str | None) -> None:
        self._active.reorder(lane)
        self._backoff.reorder(lane)

    def waiting(self, lane: str | None) -> list[Unit]:
        if self._sorted is None:
            entries = [e for e in self.entries.values() if e.state not in (State.GATED, State.COMMITTING)]
            self._sorted = {None: [entry.unit for entry in sorted(entries, key=attrgetter("rank"))]}
            for unit in self._sorted[None]:
                self._sorted.setdefault(unit.standing.lane, []).append(unit)
        return self._sorted.get(lane, [])

    def pods_by_state(self) -> Counter[State]:
        counts: Counter[State] = Counter()
        for entry in self.entries.values():
            counts[entry.state] += len(entry.unit.pods)
        return counts

    def _woken(self, entry: Entry, label: str) -> None:
        self._timers.cancel(entry.timer)
        self._enqueue(entry)
        self._metrics.woken.labels(entry.state.value, label).inc(len(entry.unit.pods))

    def _enqueue(self, entry: Entry) -> None:
        entry.outdated = False
        entry.rank = entry.ranked()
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

    def order(self, unit: Unit) -> tuple[float, ...]:
        order: tuple[float, ...] = ()
        for slot in self._plugins.with_hook["order"]:
            try:
                order += tuple(map(float, slot.plugin.order(unit)))
            except Exception as error:
                self._faults.report(slot.name, "order", error)
        return order

    def _alike(self, old: Unit, new: Unit) -> bool:
        profile = self._plugins.profile
        return (
            (old.need, old.standing, old.group, old.waits, old.detail, len(old.pods))
            == (new.need, new.standing, new.group, new.waits, new.detail, len(new.pods))
        ) and all(
            a.uid == b.uid and profile(a.shape) is profile(b.shape)
            for a, b in zip(old.pods, new.pods, strict=True)
        )
