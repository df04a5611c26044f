"""The unschedulable pool: units that wait for an event which can help them.

Units that failed for the same reasons form a cohort. An event wakes only the first of a cohort, its
scout. Unless the scout fails in the same way again, the next is woken, and so on. So one freed slot
costs two attempts, not one for each of 50,000 waiting pods.
"""

from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache, partial
from typing import NamedTuple

from sortedcontainers import SortedList

from muster.core.entry import Entry, Rank
from muster.core.faults import Faults
from muster.core.holds import Holds
from muster.core.node_table import NodeTable
from muster.core.plugin_set import Ask, Slot
from muster.framework.demands import Demands
from muster.framework.events import Event, HoldChanged, NodeChanged, PlacementChanged, Topic
from muster.framework.units import Hold, Unit
from muster.model.node import Node

_ROOM_TOPICS = NodeChanged, PlacementChanged, HoldChanged


class Cause(NamedTuple):
    """Why a unit waits. If it fails for this again, so would all others with an equal cause."""

    blockers: frozenset[Ask]
    # Filters that every pod of the unit must pass, whatever is evicted.
    screens: tuple[Ask, ...]
    # No filter may have seen some nodes, so any new or relabelled node might help.
    any_node: bool
    likeness: Hashable


class Cohort:
    __slots__ = ("cause", "entries", "priority", "scout", "tried")

    def __init__(self, cause: Cause, priority: int) -> None:
        self.cause = cause
        self.priority = priority
        self.entries: SortedList[Rank] = SortedList()
        self.scout: Entry | None = None
        self.tried = 0.0

    @property
    def unit(self) -> Unit:
        return self.entries[0][-1].unit


class _Blocked:
    """The cohorts that one plugin has refused, by demand."""

    __slots__ = ("cohorts", "demands", "local")

    def __init__(self, slot: Slot) -> None:
        self.demands: Demands[Hashable] = Demands()
        self.cohorts: dict[Hashable, dict[Cohort, None]] = {}
        # A local filter's hint is about the event's node alone, so that node must be of some use.
        self.local = slot.log is not None and slot.hooks.isdisjoint(("admit", "remedy"))

    def add(self, demand: Hashable, cohort: Cohort) -> None:
        self.demands.add(demand)
        self.cohorts.setdefault(demand, {})[cohort] = None

    def remove(self, demand: Hashable, cohort: Cohort) -> None:
        del self.cohorts[demand][cohort]
        if not self.cohorts[demand]:
            del self.cohorts[demand]
            self.demands.remove(demand)

    def idle(self, demands: Iterable[Hashable]) -> list[Cohort]:
        """The cohorts of these demands that have no scout out."""
        return [c for demand in demands for c in self.cohorts.get(demand, ()) if c.scout is None]


class Pool:
    def __init__(
        self, nodes: NodeTable, holds: Holds, faults: Faults, wake: Callable[[Entry, str], None]
    ) -> None:
        self._nodes = nodes
        self._holds = holds
        self._faults = faults
        self._wake = wake
        # In the order in which they were last tried, for the flush.
        self.cohorts: dict[Cause, Cohort] = {}
        self._blocked: dict[Slot, _Blocked] = {}
        self._want_any_node: dict[Cohort, None] = {}
        # The only topics that `notify` need be told of.
        self.topics: set[Topic] = set()

    def add(self, entry: Entry, cause: Cause, now: float) -> None:
        cohort = self.cohorts.pop(cause, None)
        if cohort is None:
            cohort = Cohort(cause, entry.unit.standing.priority)
            self._index(cohort)
        self.cohorts[cause] = cohort
        cohort.tried = now
        if entry.cohort is cohort:
            cohort.scout = None
        else:
            self.leave(entry)
        entry.cohort = cohort
        cohort.entries.add(entry.rank)

    def take(self, entry: Entry) -> None:
        """Take a waiting entry out for a reason of its own."""
        cohort = entry.cohort
        assert cohort is not None
        cohort.entries.remove(entry.rank)
        entry.cohort = None
        self._drop_if_empty(cohort)

    def leave(self, entry: Entry) -> None:
        """A scout has not failed as before, so what woke it may help the next."""
        cohort = entry.cohort
        if cohort is not None:
            entry.cohort = cohort.scout = None
            self._send_scout(cohort, "PassedOn")
            self._drop_if_empty(cohort)

    def next_to_flush(self) -> Cohort | None:
        return next((cohort for cohort in self.cohorts.values() if cohort.scout is None), None)

    def scout(self, cohort: Cohort) -> Entry:
        entry = cohort.scout = cohort.entries.pop(0)[-1]
        return entry

    def notify(self, topic: Topic, event: Event) -> None:
        for cohort in self._helped(topic, event, self._blocked, self.cohorts.values(), self._want_any_node):
            self._send_scout(cohort, topic.__name__ if isinstance(topic, type) else f"{topic.name}Changed")

    def replay(self, entry: Entry, events: Iterable[tuple[Topic, Event]]) -> None:
        """Ask about what happened while a unit, now back in the pool, was in flight."""
        cohort, key = entry.cohort, entry.unit.key
        assert cohort is not None
        blocked: dict[Slot, _Blocked] = {}
        _block(blocked, cohort)
        any_node = [cohort] if cohort.cause.any_node else []
        for topic, event in events:
            if not _about_hold_of(key, event) and self._helped(topic, event, blocked, [cohort], any_node):
                self._send_scout(cohort, "InFlightEvent")
                return

    def _helped(
        self,
        topic: Topic,
        event: Event,
        blocked: Mapping[Slot, _Blocked],
        cohorts: Iterable[Cohort],
        want_any_node: Iterable[Cohort],
    ) -> list[Cohort]:
        helped: list[Cohort] = []
        node: Node | None = None
        if type(event) is PlacementChanged:
            if (gone := event.old) is not None:
                node, holds = self._nodes.get(gone.node), self._holds.on_node.get(gone.node)
                if holds and (event.new is None or event.new.pod.shape.requests != gone.pod.shape.requests):
                    helped += self._users(holds.values(), cohorts)
        elif type(event) is NodeChanged:
            old, node = event.old, event.new
            if node is not None and self._nodes.in_pool(node):
                if old is not None and not self._nodes.in_pool(old):
                    return list(cohorts)
                if old is None or old.labels != node.labels:
                    helped += want_any_node
            if old is not None and (node is None or _room_differs(old, node)):
                helped += self._users(self._holds.on_node.get(old.name, {}).values(), cohorts)
        elif type(event) is HoldChanged:
            helped += self._new_borrowers(event.old, event.new, cohorts)

        for slot, refused in blocked.items():
            if topic in slot.wakes_on:
                try:
                    demands = slot.plugin.hints(refused.demands, event)
                    idle = refused.idle(demands) if demands else None
                except Exception as error:
                    self._faults.report(slot.name, "hint", error)
                    idle = refused.idle(refused.demands)
                if idle:
                    helped += self._not_barred(idle, node) if refused.local and node else idle
        return helped

    def _new_borrowers(self, old: Hold | None, new: Hold | None, cohorts: Iterable[Cohort]) -> list[Cohort]:
        if old is None or new is None or old.lends_to is new.lends_to:
            return []
        lends = self._holds.lends
        return [c for c in self._idle(cohorts) if lends(new, c.unit) and not lends(old, c.unit)]

    def _not_barred(self, cohorts: list[Cohort], node: Node) -> list[Cohort]:
        """A screen that bars the node is itself a blocker, so its own hint tells when that ends."""
        if not self._nodes.in_pool(node):
            return []
        # Many cohorts may share a screen, such as one node selector.
        bars = cache(partial(self._bars, node))
        return [cohort for cohort in cohorts if not any(map(bars, cohort.cause.screens))]

    def _bars(self, node: Node, screen: Ask) -> bool:
        try:
            rejection = screen.slot.plugin.check(screen.demand, node)
            return rejection is not None and not rejection.preemption_helps
        except Exception as error:
            self._faults.report(screen.slot.name, "check", error)
            return False

    def _users(self, holds: Iterable[Hold], cohorts: Iterable[Cohort]) -> list[Cohort]:
        """Hints see held room as taken. Those who may use it must look for themselves."""
        users: list[Cohort] = []
        for hold in holds:
            likely = cohorts
            if hold.nominate and hold.lends_to is None and not hold.claim_key:
                # Hundreds of preemptors may wait at once, each in a cohort of its own.
                likely = [c for c in cohorts if c.priority > hold.rank or c.cause.likeness == hold.owner]
            users += (cohort for cohort in self._idle(likely) if self._holds.open_to(hold, cohort.unit))
        return users

    @staticmethod
    def _idle(cohorts: Iterable[Cohort]) -> Iterable[Cohort]:
        return (cohort for cohort in cohorts if cohort.scout is None and cohort.entries)

    def _send_scout(self, cohort: Cohort, label: str) -> None:
        if cohort.scout is None and cohort.entries:
            self._wake(self.scout(cohort), label)

    def _index(self, cohort: Cohort) -> None:
        _block(self._blocked, cohort)
        self._list_topics()
        if cohort.cause.any_node:
            self._want_any_node[cohort] = None

    def _drop_if_empty(self, cohort: Cohort) -> None:
        if cohort.entries or cohort.scout is not None:
            return
        del self.cohorts[cohort.cause]
        self._want_any_node.pop(cohort, None)
        for ask in cohort.cause.blockers:
            blocked = self._blocked[ask.slot]
            blocked.remove(ask.demand, cohort)
            if not blocked.cohorts:
                del self._blocked[ask.slot]
        self._list_topics()

    def _list_topics(self) -> None:
        self.topics.clear()
        if self._blocked or self._want_any_node:
            self.topics.update(_ROOM_TOPICS, *(slot.wakes_on for slot in self._blocked))


def _block(blocked: dict[Slot, _Blocked], cohort: Cohort) -> None:
    for ask in cohort.cause.blockers:
        if ask.slot not in blocked:
            blocked[ask.slot] = _Blocked(ask.slot)
        blocked[ask.slot].add(ask.demand, cohort)


def _room_differs(old: Node, new: Node) -> bool:
    return (old.labels, old.taints, old.unschedulable, old.allocatable) != (
        new.labels, new.taints, new.unschedulable, new.allocatable,
    )  # fmt: skip


def _about_hold_of(key: str, event: Event) -> bool:
    """A unit's own remedies must not wake it."""
    if isinstance(event, PlacementChanged):
        placement = event.new or event.old
        return placement is not None and placement.held_for == key
    if isinstance(event, HoldChanged):
        hold = event.new or event.old
        return hold is not None and hold.owner == key
    return False
