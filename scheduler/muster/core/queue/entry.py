"""A unit in the queue, and the equivalence class of those that wait for the same thing."""

from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from enum import Enum
from itertools import islice
from typing import NamedTuple

from sortedcontainers import SortedList

from muster.core.runtime.timers import Timer
from muster.core.state.plugin_set import Ask, Slot
from muster.framework.demands import Demands
from muster.framework.units import Failure, Unit


class State(Enum):
    GATED = "gated"
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    IN_FLIGHT = "in_flight"
    COMMITTING = "committing"
    GONE = "gone"


class Rank(NamedTuple):
    """A unit's place within its lane. The serial is unique, so entries are never compared."""

    minus_priority: int
    # What continues admitted work goes first, since the rest of its job may idle meanwhile.
    not_admitted: bool
    since: float
    serial: int
    entry: "Entry"


class Entry:
    __slots__ = (
        "attempts", "backoff_until", "entered", "equivalence", "errors", "failure", "fits", "outdated",
        "past_usage", "rank", "retry_at", "serial", "size", "state", "timer", "unit",
    )  # fmt: skip

    rank: Rank
    # What it asks for, while it is in a tenant's lane.
    size: Hashable

    def __init__(self, unit: Unit, serial: int, now: float) -> None:
        self.serial = serial
        self.entered = now
        self.state = State.GONE
        self.attempts = 0
        # Errors in a row. After one, the backoff is always served in full.
        self.errors = 0
        self.backoff_until = 0.0
        self.timer: Timer | None = None
        self.retry_at: float | None = None
        self.failure: Failure | None = None
        # The class that it is in, or that it represents.
        self.equivalence: EquivalenceClass | None = None
        # The unit changed, or was woken, while it was in flight.
        self.outdated = False
        # It was tried ahead of its turn, and put back because it could start.
        self.fits = False
        self.take(unit)

    def take(self, unit: Unit) -> None:
        self.unit, standing = unit, unit.standing
        self.rank = Rank(-standing.priority, unit.admission is None, standing.since, self.serial, self)
        # Entries with the same one keep the order of their ranks, whatever is used meanwhile.
        self.past_usage = None if unit.admission else standing.past_usage

    @property
    def precedence(self) -> tuple[float, ...]:
        return self.unit.standing.precedence if self.past_usage else ()


def place_of(rank: Rank) -> tuple[tuple[float, ...], Rank]:
    """The order within a lane, as it is now."""
    return rank.entry.precedence, rank


class Cause(NamedTuple):
    """Why a unit waits. If it fails for this again, so would all others with an equal cause."""

    blockers: frozenset[Ask]
    # Filters that every pod of the unit must pass, whatever is evicted.
    screens: tuple[Ask, ...]
    # No filter may have seen some nodes, so any new or relabelled node might help.
    any_node: bool
    key: Hashable
    # Keeps a class in the order of its ranks.
    past_usage: Hashable = None

    @property
    def hinted(self) -> bool:
        """False if only a remedy or a timer wakes the unit."""
        return bool(self.blockers) or self.any_node


class EquivalenceClass:
    """Its units may differ in run time, so some may backfill where the first may not."""

    __slots__ = (
        "cause",
        "entries",
        "helped_at",
        "lane",
        "lent",
        "outranks",
        "passed",
        "passes_on",
        "priority",
        "representative",
        "serial",
        "timed",
        "tried",
        "wants_room",
        "woken_at",
    )

    def __init__(self, cause: Cause, unit: Unit) -> None:
        self.cause = cause
        self.lane, self.priority = unit.standing.lane, unit.standing.priority
        self.entries: SortedList[Rank] = SortedList()
        # Those that declare a run time, shortest first.
        self.timed: SortedList[tuple[float, Rank]] = SortedList()
        self.representative: Entry | None = None
        # The owners of the holds that its representatives could backfill, since it was last woken.
        self.lent: set[str] = set()
        # The owners of the holds in its lane that it was last seen to be ahead of, by past usage.
        self.passed: frozenset[str] = frozenset()
        # Whether it could take the room of a preemptor with no queue, when it was last tried.
        self.outranks = False
        # False if the representative was picked by a plugin, which will then pick the next one too.
        self.passes_on = True
        # The number of the event whose hint woke it, if one did.
        self.woken_at: int | None = None
        # The count of events when those since it was woken were last found to help it still.
        self.helped_at = 0
        # When it was last tried: by the clock, and as a count of the hints that had been asked for.
        self.tried, self.serial = 0.0, 0
        # Whether nodes were in its way. Quota is for its plugin's hints alone, held or not.
        self.wants_room = cause.any_node or not all(
            "next_to_retry" in ask.slot.hooks for ask in cause.blockers
        )

    @property
    def first(self) -> Entry:
        tried = self.representative
        return (
            tried if tried and not (self.entries and self.entries[0] < tried.rank) else self.entries[0].entry
        )

    def firsts(self, holders: Container[str]) -> list[Entry]:
        """Its first; and if that has room held, its first that has none."""
        first = self.first
        if first.unit.key not in holders:
            return [first]
        others = (rank.entry for rank in self.entries if rank.entry.unit.key not in holders)
        return [first, *islice(others, 1)]

    @property
    def samples(self) -> list[Unit]:
        """If any of its units may use a hold, one of these may."""
        first = self.entries[0].entry.unit
        return [first, self.timed[0][1].entry.unit] if self.timed and len(self.entries) > 1 else [first]

    def add(self, entry: Entry) -> None:
        self.entries.add(entry.rank)
        if (seconds := entry.unit.standing.run_seconds) is not None:
            self.timed.add((seconds, entry.rank))

    def remove(self, entry: Entry) -> None:
        self.entries.remove(entry.rank)
        if (seconds := entry.unit.standing.run_seconds) is not None:
            self.timed.remove((seconds, entry.rank))


Classes = Iterable[EquivalenceClass]


class Blocked:
    """The classes that one plugin has refused, by demand. Implements `framework.views.Waiting`."""

    __slots__ = ("_entries", "classes", "demands", "hinted", "local")

    def __init__(self, slot: Slot, entries: Mapping[str, Entry]) -> None:
        self._entries = entries
        self.hinted = 0
        self.demands: Demands[Hashable] = Demands()
        self.classes: dict[Hashable, dict[EquivalenceClass, None]] = {}
        # A local filter's hint is about the event's node alone, so that node must be of some use.
        self.local = slot.log is not None and slot.hooks.isdisjoint(("admit", "remedy"))

    def add(self, demand: Hashable, alike: EquivalenceClass) -> None:
        self.demands.add(demand)
        self.classes.setdefault(demand, {})[alike] = None

    def remove(self, demand: Hashable, alike: EquivalenceClass) -> None:
        del self.classes[demand][alike]
        if not self.classes[demand]:
            del self.classes[demand]
            self.demands.remove(demand)

    def of(self, demands: Iterable[Hashable]) -> Sequence[EquivalenceClass]:
        return [alike for demand in demands for alike in self.classes.get(demand, ())]

    def untried(self, demand: Hashable) -> list[Unit]:
        waiting = idle(self.classes.get(demand, ()))
        return [unit for alike in waiting if alike.serial < self.hinted for unit in alike.samples]

    def tried(self, demand: Hashable) -> list[Unit]:
        waiting = idle(self.classes.get(demand, ()))
        return [alike.first.unit for alike in waiting if alike.serial >= self.hinted]

    def cause(self, unit: Unit) -> Hashable:
        alike = self._entries[unit.key].equivalence
        assert alike is not None
        return alike.cause._replace(past_usage=None)

    def best_rank(self, demand: Hashable) -> Rank:
        return min(alike.first.rank for alike in self.classes[demand])

    def rank(self, unit: Unit) -> Rank:
        return self._entries[unit.key].rank


def idle(classes: Classes) -> Classes:
    return (alike for alike in classes if alike.representative is None and alike.entries)
