"""The core as one object: it joins the parts, routes events between them, and is what a shell drives."""

from collections.abc import Callable, Sequence
from typing import Any

from muster.core.binder import PodBinder
from muster.core.conditions import Conditions
from muster.core.cycle import Cycle
from muster.core.disruption import Disruptions
from muster.core.faults import Faults
from muster.core.gauges import export_gauges
from muster.core.holds import Holds
from muster.core.intake import Intake
from muster.core.metrics import Metrics
from muster.core.node_table import NodeTable
from muster.core.outbox import Outbox
from muster.core.planner import Planner
from muster.core.plugin_set import PluginSet, Slot
from muster.core.port import RawObject
from muster.core.queue import Queue
from muster.core.reconcilers import Reconcilers
from muster.core.room import Room
from muster.core.store import Store
from muster.core.tasks import Tasks
from muster.core.timers import Clock, Timers
from muster.core.verdicts import Verdicts
from muster.core.view import ClusterView
from muster.framework.cluster import Cluster
from muster.framework.events import Event, HoldChanged, NodeChanged, ObjectChanged, PodChanged, Topic
from muster.framework.plugin import Plugin
from muster.model.calls import Call, Rank, Reply
from muster.model.config import Config
from muster.model.kinds import NODE, POD
from muster.model.objects import AnyKind
from muster.model.pod import Pod


class Engine:
    """Implements `muster.core.port.Core`, which documents the methods that a shell calls."""

    def __init__(
        self, config: Config, clock: Clock, make_plugins: Callable[[Cluster], Sequence[Plugin[Any]]]
    ) -> None:
        self.config = config
        self.leading = False
        self._draining = False
        # How many plugins' `start` has not returned. None until they are begun.
        self._starting: int | None = None
        # Decide only a little ahead of the wire, so that plans are fresh and deadlines can be kept.
        self._max_unsent_binds = 2 * config.client.max_calls_in_flight

        metrics = self.metrics = Metrics(config.scheduler_names)
        self.registry = metrics.registry
        faults = self.faults = Faults(metrics)
        timers = self.timers = Timers(clock)
        plugins = self.plugins = PluginSet(faults)
        self._observers = plugins.observers
        nodes = NodeTable(config.node_selector)
        room = self.room = Room(nodes, plugins, faults, self._emit, self._node_changed)
        store = self.store = Store(room, metrics, self._object_changed, self._pod_changed)
        outbox = self.outbox = Outbox(timers, metrics)
        tasks = self.tasks = Tasks(timers, outbox, faults, lambda: room.depth > 0)
        self.reconcilers = Reconcilers(timers, tasks, faults)
        holds = self.holds = Holds(
            room, timers, faults, self._hold_changed, lambda key: self.queue.wake(key, "HoldExpired")
        )
        self.verdicts = Verdicts(nodes, faults)
        self.planner = Planner(room, holds, plugins, self.verdicts, faults)
        self.queue: Queue = Queue(config.queue, nodes, holds, plugins, timers, metrics, faults, self._emit)
        self._awaited_topics = self.queue.pool.topics
        self.conditions = Conditions(store.pods, room, outbox, timers)
        outbox.next_condition = self.conditions.next_write
        self.intake = Intake(
            config.scheduler_names, store.pods, room, self.queue, plugins, self.conditions, faults
        )
        self.binder = PodBinder(store, room, plugins, tasks, outbox, faults, clock)
        self.cycle = Cycle(
            queue=self.queue,
            intake=self.intake,
            planner=self.planner,
            room=room,
            holds=holds,
            binder=self.binder,
            conditions=self.conditions,
            plugins=plugins,
            tasks=tasks,
            metrics=metrics,
            faults=faults,
            now=clock,
            emit=self._emit,
        )
        self.disruption = Disruptions(self)
        self.cluster: Cluster = ClusterView(self)
        self._install(make_plugins(self.cluster))
        export_gauges(metrics, self.queue, room, holds, outbox)

    @property
    def kinds(self) -> Sequence[AnyKind]:
        own = {POD.resource: POD, NODE.resource: NODE}
        return [own.get(resource) or kinds[0] for resource, kinds in self.store.kinds.items()]

    @property
    def ready(self) -> bool:
        return not self.store.behind

    def begin_list(self, kind: AnyKind) -> None:
        self.store.begin_list(kind.resource)

    def end_list(self, kind: AnyKind) -> None:
        self.store.end_list(kind.resource)

    def put(self, kind: AnyKind, raw: RawObject) -> None:
        self.store.put(kind, raw)

    def drop(self, kind: AnyKind, raw: RawObject) -> None:
        self.store.drop(kind, raw)

    def set_current(self, kind: AnyKind, current: bool) -> None:
        self.store.set_current(kind.resource, current)

    def set_unserved(self, kind: AnyKind) -> None:
        self.store.set_unserved(kind.resource)

    def lead(self) -> None:
        self.leading = True

    def drain(self) -> None:
        self._draining = True

    @property
    def drained(self) -> bool:
        return not self.cycle.open_commits

    def step(self) -> bool:
        worked = self.timers.fire()
        # Tasks and decisions see groups and the queue only once these reflect every change so far.
        if not self.store.behind and self.intake.run():
            return True
        if self.tasks.run():
            worked = True
            if self.intake.behind or self.tasks.backlog:
                return True
        if not self._deciding:
            return worked
        if self._starting is None:
            self._start_plugins()
            return True
        if self._starting:
            return worked
        if self.reconcilers.run():
            worked = True
            if self.intake.behind:
                return True
        return (len(self.outbox.binds) < self._max_unsent_binds and self.cycle.run()) or worked

    def next_deadline(self) -> float | None:
        can_flush = self._deciding and self._starting == 0 and len(self.outbox.binds) < self._max_unsent_binds
        deadlines = self.timers.next_due(), self.queue.flush_due() if can_flush else None
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def next_call(self, lowest: Rank = Rank.EVENT) -> Call | None:
        if not self.leading:
            return None
        return self.outbox.take(
            lowest, binds_coming=self.queue.has_active and self._deciding and not self._starting
        )

    def resolve(self, call: Call, reply: Reply) -> None:
        self.outbox.resolve(call, reply)

    def fill_queue(self) -> None:
        """For a snapshot: form the units that wait, and decide nothing."""
        while self.intake.run():
            pass

    def waiting(self) -> dict[str, str]:
        """Why each waiting pod waits, by `namespace/name`."""
        reasons = {}
        for entry in self.queue.entries.values():
            cause = entry.unit.waits or entry.failure
            for pod in entry.unit.pods:
                if pod.uid in self.store.pods and pod.uid not in self.room.by_uid:
                    reasons[pod.key] = cause.message if cause else "not tried yet"
        return reasons

    def validate(self) -> None:
        """Recount every ledger. It is slow, and meant for tests."""
        self.room.validate()

    @property
    def _deciding(self) -> bool:
        return self.leading and not self._draining and not self.store.behind

    def _install(self, plugins: Sequence[Plugin[Any]]) -> None:
        weights = self.config.plugins.weights
        self.plugins.install([Slot(p, weights.get(p.name, p.weight), self.room.nodes) for p in plugins])
        self._readers: dict[AnyKind, list[Slot]] = {}
        for slot in self.plugins.slots:
            for kind in slot.plugin.watches:
                self._readers.setdefault(kind, []).append(slot)
        self.store.watch(
            [*self.disruption.watches, *self._readers],
            tuple(sorted({path for plugin in plugins for path in plugin.pod_fields})),
            tuple(sorted({path for plugin in plugins for path in plugin.node_fields})),
        )

    def _start_plugins(self) -> None:
        slots = self.plugins.with_hook["start"]
        self._starting = len(slots)
        for slot in slots:

            def started(_: None, error: Exception | None, name: str = slot.name) -> None:
                self._starting = (self._starting or 0) - 1
                if error is not None:
                    self.faults.report(name, "start", error)

            self.tasks.spawn(slot.plugin.start(), started)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        self.intake.pod_changed(old, new)
        self.room.pod_seen(pod.uid, new)
        if pod.uid in self.conditions.notices:
            self.conditions.review(pod.uid)
        self._emit(PodChanged, PodChanged(old, new))
        if self.tasks.watching:
            self.tasks.changed(POD, pod.key)

    def _object_changed(self, event: ObjectChanged[Any]) -> None:
        for slot in self._readers.get(event.kind, ()):
            slot.epoch += 1
        self._emit(event.kind, event)
        if self.tasks.watching and (changed := event.new or event.old):
            self.tasks.changed(event.kind, changed.metadata.key)

    def _node_changed(self, event: NodeChanged) -> None:
        self._emit(NodeChanged, event)
        if self.tasks.watching and (node := event.new or event.old):
            self.tasks.changed(NODE, node.name)

    def _emit(self, topic: Topic, event: Event) -> None:
        for observe in self._observers.get(topic, ()):
            try:
                observe(event)
            except Exception as error:
                self.faults.report(self._observers[topic][observe], "observe", error)
        if topic in self._awaited_topics or self.queue.log is not None:
            self.queue.notify(topic, event)

    def _hold_changed(self, event: HoldChanged) -> None:
        self.conditions.hold_changed(event)
        if event.new and event.new.claim_key and not event.old:
            key = event.new.claim_key
            group = self.intake.groups.get(key)
            claimants = [*group.units, *group.members] if group else list(self.store.owned.get(key, ()))
            for claimant in claimants:
                if claimant != event.new.owner:
                    self.queue.wake(claimant, "HoldChanged")
        self._emit(HoldChanged, event)
