"""The unschedulable pool: units that wait for an event which can help them.

Units that failed for the same reasons form an equivalence class. An event wakes only the first of a
class, its representative. Unless that fails in the same way again, the next is woken, and so on. None is
tried once the hints say that what it was woken for has been used up. So one freed slot costs one attempt,
not one for each of 50,000 waiting pods.
"""

from collections import deque
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import chain, islice

from muster.core.holds.timeline import Timeline
from muster.core.queue.entry import Blocked, Cause, Classes, Entry, EquivalenceClass, idle
from muster.core.runtime.faults import Faults
from muster.core.state.nodes import NodeTable
from muster.core.state.plugin_set import Ask, Slot
from muster.framework.events import Event, HoldChanged, NodeChanged, PlacementChanged, Topic
from muster.framework.holds import Hold
from muster.framework.units import Unit
from muster.model.node import Node

_EVENTS_KEPT = 64
_ROOM_TOPICS = NodeChanged, PlacementChanged, HoldChanged


class Pool:
    def __init__(
        self,
        entries: Mapping[str, Entry],
        nodes: NodeTable,
        holds: Timeline,
        faults: Faults,
        wake: Callable[[Entry, str], None],
    ) -> None:
        self._entries = entries
        self._nodes = nodes
        self._holds = holds
        self.holders: Container[str] = holds.by_owner
        self._faults = faults
        self._wake = wake
        # In the order in which they were last tried, for the flush.
        self.classes: dict[Cause, EquivalenceClass] = {}
        self.by_lane: dict[str, dict[EquivalenceClass, None]] = {}
        self._blocked: dict[Slot, Blocked] = {}
        self._want_any_node: dict[EquivalenceClass, None] = {}
        self._want_room: dict[EquivalenceClass, None] = {}
        # The keys of units that were given room, and may still be in a class with others.
        self._given_room: dict[str, None] = {}
        self._hints_asked = 0
        # The latest events, and how many there have been.
        self._events: deque[tuple[Topic, Event]] = deque(maxlen=_EVENTS_KEPT)
        self._event_count = 0
        # The classes whose representatives a plugin has picked. It picks no more until one has been tried.
        self._picked: list[EquivalenceClass] = []
        # The only topics that `notify` need be told of.
        self.topics: set[Topic] = set()
        # Lanes in which past or present usage may have changed the order. None stands for all.
        self.reordered: set[str | None] = set()

    def add(self, entry: Entry, cause: Cause, now: float) -> None:
        if entry.past_usage:
            cause = cause._replace(past_usage=entry.past_usage)
        alike = self.classes.pop(cause, None)
        if alike is None:
            alike = EquivalenceClass(cause, entry.unit)
            self._index(alike)
        self.classes[cause] = alike
        alike.tried, alike.serial = now, self._hints_asked
        again = entry.equivalence is alike
        if again:
            alike.representative = alike.woken_at = None
        else:
            self.leave(entry)
        entry.equivalence = alike
        alike.add(entry)
        if entry.past_usage:
            alike.passed = self._passed(alike, self._holds_by_past_usage().get(alike.lane, ()))
        alike.outranks = self._outranks(alike)
        if again and alike.timed:
            self._try_shorter(alike, entry.unit)

    def take(self, entry: Entry) -> None:
        """Take a waiting entry out for a reason of its own."""
        alike = entry.equivalence
        assert alike is not None
        alike.remove(entry)
        entry.equivalence = None
        self._drop_if_empty(alike)

    def leave(self, entry: Entry) -> None:
        """The retried unit left this class, so retry the next one."""
        alike = entry.equivalence
        if alike is not None:
            entry.equivalence = alike.representative = None
            if alike.passes_on or alike.wants_room:
                woken_at = alike.woken_at
                self._retry(alike, "PassedOn")
                alike.woken_at = woken_at
            else:
                alike.serial = 0
            self._drop_if_empty(alike)

    def retry_next(self) -> None:
        """Ask the plugins that wake their waiters one at a time."""
        if self._picked and all(alike.representative for alike in self._picked):
            return
        self._picked = []
        for slot, refused in self._blocked.items():
            if "next_to_retry" in slot.hooks:
                try:
                    picked = [self._entries[u.key].equivalence for u in slot.plugin.next_to_retry(refused)]
                except Exception as error:
                    self._faults.report(slot.name, "next_to_retry", error)
                    continue
                for alike in idle(filter(None, picked)):
                    self._retry(alike, PlacementChanged.__name__)
                    self._picked.append(alike)
                    alike.passes_on = False
                if self._picked:
                    return

    def wake_overtakers(self) -> None:
        """No event tells that a waiter has come to be ahead of a holder, and so may use its hold."""
        lanes, self.reordered = self.reordered, set()
        for lane in self.by_lane if self._holds.yielding else ():
            for alike in idle(self.by_lane[lane]) if lane in lanes or None in lanes else ():
                if not alike.outranks and self._outranks(alike):
                    self._retry(alike, PlacementChanged.__name__)
        for lane, holds in self._holds_by_past_usage().items():
            for alike in idle(self.by_lane.get(lane, ())) if lane in lanes or None in lanes else ():
                before, alike.passed = alike.passed, self._passed(alike, holds)
                gained = alike.passed - before
                if any(owner in self.holders for owner in gained):
                    self._retry(alike, "PastUsage")
                elif gained:
                    # Whether there is quota for it is for the plugin to say, which picks among the untried.
                    alike.serial = -1

    def _outranks(self, alike: EquivalenceClass) -> bool:
        holds = self._holds.yielding.values() if alike.lane and alike.wants_room else ()
        return any(self._holds.lends(hold, unit) for hold in holds for unit in alike.samples)

    def _holds_by_past_usage(self) -> dict[str, list[Hold]]:
        by_lane: dict[str, list[Hold]] = {}
        for hold in chain(self._holds.by_owner.values(), self._holds.quota_holds.values()):
            if hold.standing and hold.standing.past_usage:
                by_lane.setdefault(hold.standing.lane, []).append(hold)
        return by_lane

    def _passed(self, alike: EquivalenceClass, holds: Iterable[Hold]) -> frozenset[str]:
        unit = alike.entries[0].entry.unit
        own = unit.standing.precedence
        behind = (hold for hold in holds if hold.standing and own <= hold.standing.precedence)
        lends, wants_room = self._holds.lends, alike.wants_room
        return frozenset(hold.owner for hold in behind if hold.quota or (wants_room and lends(hold, unit)))

    def next_to_flush(self) -> EquivalenceClass | None:
        return next((alike for alike in self.classes.values() if alike.representative is None), None)

    def represent(self, alike: EquivalenceClass, entry: Entry | None = None) -> Entry:
        if entry is None:
            entry = alike.entries[0].entry
            alike.lent.clear()
            alike.passes_on, alike.woken_at = True, None
        alike.remove(entry)
        alike.representative = entry
        return entry

    def notify(self, topic: Topic, event: Event) -> None:
        self._events.append((topic, event))
        self._event_count += 1
        among = self.classes.values(), self._want_room, self._want_any_node
        for alike in self._helped(topic, event, self._blocked, *among):
            if alike.representative is None:
                self._retry(alike, topic.__name__ if isinstance(topic, type) else f"{topic.name}Changed")
                alike.woken_at = self._event_count - 1
        if type(event) is HoldChanged and event.new and event.new.turn is not None:
            self._given_room[event.new.owner] = None
        elif type(event) is PlacementChanged and event.old and self._given_room:
            self._wake_holders(event.old.node)

    def _wake_holders(self, node: str) -> None:
        """A holder may use the room of later holds, which the first of its class may not."""
        for key in list(self._given_room):
            entry = self._entries.get(key)
            alike = entry and entry.equivalence
            if not entry or not alike or alike.cause.key == key or key not in self.holders:
                del self._given_room[key]
            elif entry is not alike.representative and self._holds.lends_enough(node, entry.unit):
                self.take(entry)
                self._wake(entry, PlacementChanged.__name__)

    def replay(self, entry: Entry, events: Iterable[tuple[Topic, Event]]) -> None:
        """Ask about what happened while a unit, now back in the pool, was in flight."""
        alike, key = entry.equivalence, entry.unit.key
        assert alike is not None
        if self._is_helped(alike, [each for each in events if not _about_hold_of(key, each[1])]):
            self._retry(alike, "InFlightEvent")

    def came_too_late(self, entry: Entry) -> bool:
        """Take a representative back untried, if others have used up what it was woken for."""
        alike = entry.equivalence
        if alike is None or alike.woken_at is None or entry.errors:
            return False
        since = self._event_count - alike.woken_at
        # Plugins would take the same events for news again, and retry others while this one waits for them.
        if not 1 < since <= len(self._events) or alike.helped_at == self._event_count:
            return False
        alike.representative = None
        alike.add(entry)
        events = list(islice(self._events, len(self._events) - since, None))
        holds = [event.new for _, event in events if type(event) is HoldChanged and event.new]
        if self._users(holds, [alike]) or self._is_helped(alike, events):
            self.represent(alike, entry)
            alike.helped_at = self._event_count
            return False
        return True

    def _is_helped(self, alike: EquivalenceClass, events: Sequence[tuple[Topic, Event]]) -> bool:
        blocked: dict[Slot, Blocked] = {}
        self._block(blocked, alike)
        among = [alike], [alike] * alike.wants_room, [alike] * alike.cause.any_node
        # A plugin that picks its waiters takes each event as news, so it is told again only if need be.
        picking = {slot: blocked.pop(slot) for slot in list(blocked) if "next_to_retry" in slot.hooks}
        return any(self._helped(*each, blocked, *among) for each in events) or any(
            self._helped(*each, picking, (), (), ()) for each in events if picking
        )

    def _try_shorter(self, alike: EquivalenceClass, failed: Unit) -> None:
        """Retry the first unit that may backfill a hold which none that was tried so far could."""
        lends, shortest = self._holds.lends, alike.timed[0][1].entry.unit
        holds = self._holds.timed.values()
        alike.lent.update(hold.owner for hold in holds if lends(hold, failed))
        if untried := [hold for hold in holds if hold.owner not in alike.lent and lends(hold, shortest)]:
            entries = (rank.entry for rank in alike.entries)
            if entry := next((e for e in entries if any(lends(hold, e.unit) for hold in untried)), None):
                self._wake(self.represent(alike, entry), "Backfill")

    def _helped(
        self,
        topic: Topic,
        event: Event,
        blocked: Mapping[Slot, Blocked],
        classes: Classes,
        want_room: Classes,
        want_any_node: Classes,
    ) -> list[EquivalenceClass]:
        helped: list[EquivalenceClass] = []
        node: Node | None = None
        if type(event) is PlacementChanged:
            if (gone := event.old) is not None:
                node, holds = self._nodes.get(gone.node), self._holds.on_node.get(gone.node)
                freed = event.new is None or event.new.pod.shape.requests != gone.pod.shape.requests
                if holds and freed and not gone.held_for:
                    helped += self._users(holds.values(), want_room)
        elif type(event) is NodeChanged:
            old, node = event.old, event.new
            if node is not None and self._nodes.in_pool(node):
                if old is not None and not self._nodes.in_pool(old):
                    return list(classes)
                if old is None or old.labels != node.labels:
                    helped += want_any_node
            if old is not None and (node is None or _room_differs(old, node)):
                helped += self._users(self._holds.on_node.get(old.name, {}).values(), want_room)
        elif type(event) is HoldChanged:
            helped += self._new_borrowers(event.old, event.new, want_room)
            helped += self._no_longer_kept_out(event.old, event.new, want_room)
        for slot, refused in blocked.items():
            if topic in slot.wakes_on:
                if not _is_renewal(event):
                    self._hints_asked = self._blocked[slot].hinted = self._hints_asked + 1
                try:
                    demands = slot.plugin.hints(refused.demands, event)
                    found = refused.of(demands) if demands else ()
                except Exception as error:
                    self._faults.report(slot.name, "hint", error)
                    found = refused.of(refused.demands)
                for alike in found:
                    alike.passes_on = True
                if asleep := [alike for alike in found if alike.representative is None]:
                    helped += self._not_barred(asleep, node) if refused.local and node else asleep
        return helped

    def _new_borrowers(self, old: Hold | None, new: Hold | None, classes: Classes) -> list[EquivalenceClass]:
        if old is None or new is None or old.lends_to is new.lends_to or not new.placements:
            return []
        lends, later = self._holds.lends, (new.start or 0) > (old.start or 0)
        return [
            alike
            for alike in idle(classes)
            for unit in alike.samples
            # A later start may admit a longer one of the class, though its shortest could backfill before.
            if lends(new, unit) and ((later and len(alike.entries) > 1) or not lends(old, unit))
        ]

    def _no_longer_kept_out(
        self, old: Hold | None, new: Hold | None, classes: Classes
    ) -> list[EquivalenceClass]:
        """Users of other holds on the nodes that it left. Its borrowers had counted on its room already."""
        if old is None:
            return []
        left = set(old.placements).difference(new.placements if new else ())
        nodes = dict.fromkeys(each.node for each in old.placements if each in left)
        on_node, lends = self._holds.on_node, self._holds.lends
        beside = {owner: hold for node in nodes for owner, hold in on_node.get(node, {}).items()}
        users = self._users(beside.values(), classes)
        return [alike for alike in users if not all(lends(old, unit) for unit in alike.samples)]

    def _not_barred(self, classes: list[EquivalenceClass], node: Node) -> list[EquivalenceClass]:
        """A screen that bars the node is itself a blocker, so its own hint tells when that ends."""
        if not self._nodes.in_pool(node):
            return []
        # Many classes may share a screen, such as one node selector.
        bars = cache(partial(self._bars, node))
        return [alike for alike in classes if not any(map(bars, alike.cause.screens))]

    def _bars(self, node: Node, screen: Ask) -> bool:
        try:
            rejection = screen.slot.plugin.check(screen.demand, node)
            return rejection is not None and not rejection.preemption_helps
        except Exception as error:
            self._faults.report(screen.slot.name, "check", error)
            return False

    def _users(self, holds: Iterable[Hold], classes: Classes) -> list[EquivalenceClass]:
        """Hints count held room as used, so retry those who may use it whatever the hints say."""
        users: list[EquivalenceClass] = []
        for hold in holds:
            likely = classes
            if (rank := self._holds.lends_above(hold)) is not None and not hold.claim_key:
                # Hundreds of preemptors may wait at once, each in a class of its own.
                likely = [c for c in classes if c.priority > rank or c.cause.key == hold.owner]
            users += (c for c in idle(likely) if any(self._holds.open_to(hold, u) for u in c.samples))
        return users

    def _retry(self, alike: EquivalenceClass, label: str) -> None:
        if alike.representative is None and alike.entries:
            self._wake(self.represent(alike), label)

    def _index(self, alike: EquivalenceClass) -> None:
        self._block(self._blocked, alike)
        if alike.wants_room:
            self._want_room[alike] = None
        self.by_lane.setdefault(alike.lane, {})[alike] = None
        if alike.cause.any_node:
            self._want_any_node[alike] = None
        self._list_topics()

    def _block(self, blocked: dict[Slot, Blocked], alike: EquivalenceClass) -> None:
        for ask in alike.cause.blockers:
            if ask.slot not in blocked:
                blocked[ask.slot] = Blocked(ask.slot, self._entries)
            blocked[ask.slot].add(ask.demand, alike)

    def _drop_if_empty(self, alike: EquivalenceClass) -> None:
        if alike.entries or alike.representative is not None:
            return
        del self.classes[alike.cause], self.by_lane[alike.lane][alike]
        if not self.by_lane[alike.lane]:
            del self.by_lane[alike.lane]
        self._want_any_node.pop(alike, None)
        self._want_room.pop(alike, None)
        for ask in alike.cause.blockers:
            blocked = self._blocked[ask.slot]
            blocked.remove(ask.demand, alike)
            if not blocked.classes:
                del self._blocked[ask.slot]
        self._list_topics()

    def _list_topics(self) -> None:
        self.topics.clear()
        if self._blocked or self._want_any_node:
            self.topics.update(_ROOM_TOPICS, *(slot.wakes_on for slot in self._blocked))


def _room_differs(old: Node, new: Node) -> bool:
    return (old.labels, old.taints, old.unschedulable, old.allocatable, old.offered) != (
        new.labels, new.taints, new.unschedulable, new.allocatable, new.offered,
    )  # fmt: skip


def _is_renewal(event: Event) -> bool:
    if type(event) is not HoldChanged or not (old := event.old) or not (new := event.new):
        return False
    return (old.placements, old.quota, old.lends_to) == (new.placements, new.quota, new.lends_to)


def _about_hold_of(key: str, event: Event) -> bool:
    """A unit's own remedies must not wake it."""
    if isinstance(event, PlacementChanged):
        placement = event.new or event.old
        return placement is not None and placement.held_for == key
    if isinstance(event, HoldChanged):
        hold = event.new or event.old
        return hold is not None and hold.owner == key
    return False
