"""The core as one object: it joins the parts, routes events between them, and is what a shell drives."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from muster.core.binding.binder import PodBinder
from muster.core.binding.conditions import Conditions
from muster.core.cycle import Cycle
from muster.core.gauges import export_gauges
from muster.core.holds.timeline import Timeline
from muster.core.planning.planner import Planner
from muster.core.planning.verdicts import Verdicts
from muster.core.preemption.disruption import Disruptions
from muster.core.preemption.evictions import Evictions
from muster.core.queue.intake import Intake
from muster.core.queue.queue import Queue
from muster.core.runtime.faults import Faults, PluginFault
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.outbox import Outbox
from muster.core.runtime.port import RawObject
from muster.core.runtime.reconcilers import Reconcilers
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Clock, Timers
from muster.core.state.nodes import NodeTable
from muster.core.state.owners import Owners
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet, Slot
from muster.core.state.running import Running
from muster.core.state.store import Store
from muster.core.view import ClusterView
from muster.framework.cluster import Cluster
from muster.framework.events import (
    Event,
    HoldChanged,
    NodeChanged,
    ObjectChanged,
    PlacementChanged,
    PodChanged,
    Topic,
)
from muster.framework.plugin import Plugin
from muster.framework.units import QueueInfo
from muster.model.calls import Call, Rank, Reply
from muster.model.config import Config
from muster.model.job_kind import in_force
from muster.model.kinds import NODE, POD
from muster.model.objects import AnyKind
from muster.model.pod import Pod


class Engine:
    """Implements `muster.core.runtime.port.Core`, which documents the methods that a shell calls."""

    def __init__(
        self,
        config: Config,
        clock: Clock,
        make_plugins: Callable[[Cluster], Sequence[Plugin[Any]]],
        *,
        all_annotations: bool,
    ) -> None:
        self.config = config
        self._draining = self._judged_run_times = False
        # Whether the plugins' `start` hooks are running. None until they are begun.
        self._starting: bool | None = None
        # Decide only a little ahead of the wire, so that plans are fresh and deadlines can be kept.
        self._max_unsent_binds = 2 * config.client.max_calls_in_flight

        metrics = self.metrics = Metrics(config.scheduler_names)
        self.registry = metrics.registry
        faults = self.faults = Faults(metrics)
        timers = self.timers = Timers(clock)
        plugins = self.plugins = PluginSet(faults)
        self._observers = plugins.observers
        nodes = NodeTable(config.node_selector)
        cache = self.cache = Placements(nodes, plugins, faults, self._emit, self._node_changed)
        store = self.store = Store(
            cache,
            metrics,
            self._object_changed,
            self._pod_changed,
            config.scheduler_names,
            all_annotations=all_annotations,
        )
        outbox = self.outbox = Outbox(timers, metrics)
        tasks = self.tasks = Tasks(timers, outbox, faults, lambda: cache.depth > 0)
        self.reconcilers = Reconcilers(timers, tasks, faults)
        names = config.scheduler_names
        running = self._running = Running(cache, names, tasks, clock, self._standing)
        plugins.observers[PlacementChanged] = {running.observe: "core"}
        owners = self._owners = Owners(
            store,
            tasks,
            clock,
            lambda pod, note: self.cluster.record(POD, pod, "OwnerUnreadable", note, warning=True),
            (each.watched for each in in_force(config.job_kinds)),
        )
        holds = self.holds = Timeline(
            cache,
            timers,
            faults,
            self._hold_changed,
            lambda key: self.queue.wake(key, "HoldExpired"),
            lambda unit: self.queue.line.tier(unit),
        )
        self.verdicts = Verdicts(nodes, faults)
        self.planner = Planner(cache, holds, plugins, self.verdicts, faults)
        self.queue: Queue = Queue(config, nodes, holds, plugins, timers, metrics, faults, self._emit)
        self._awaited_topics = self.queue.pool.topics
        self.conditions = Conditions(store.pods, cache, owners, outbox, timers)
        outbox.next_condition = self.conditions.next_write
        self.intake = Intake(
            names, store.pods, cache, self.queue, plugins, self.conditions, holds, owners, tasks, faults
        )
        self.binder = PodBinder(store, cache, plugins, tasks, outbox, faults, clock)
        self.cycle = Cycle(
            queue=self.queue,
            intake=self.intake,
            planner=self.planner,
            cache=cache,
            running=running,
            holds=holds,
            binder=self.binder,
            conditions=self.conditions,
            plugins=plugins,
            tasks=tasks,
            metrics=metrics,
            faults=faults,
            timers=timers,
            emit=self._emit,
        )
        evictions = Evictions(
            owners=owners,
            names=names,
            pods=store.pods,
            cache=cache,
            running=running,
            plugins=plugins,
            intake=self.intake,
            queue=self.queue,
            binder=self.binder,
            tasks=tasks,
            timers=timers,
            outbox=outbox,
            metrics=metrics,
            faults=faults,
        )
        self.disruption = Disruptions(
            evictions=evictions,
            cache=cache,
            running=running,
            holds=holds,
            plugins=plugins,
            verdicts=self.verdicts,
            planner=self.planner,
            queue=self.queue,
            tasks=tasks,
            metrics=metrics,
            faults=faults,
        )
        self.cluster = ClusterView(
            config=config,
            metrics=self.registry,
            store=store,
            cache=cache,
            running=running,
            owners=owners,
            plugins=plugins,
            holds=holds,
            verdicts=self.verdicts,
            planner=self.planner,
            binder=self.binder,
            queue=self.queue,
            intake=self.intake,
            disruption=self.disruption,
            reconcilers=self.reconcilers,
            outbox=outbox,
        )
        self._install(make_plugins(self.cluster))
        export_gauges(metrics, self.queue, cache, holds, outbox)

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
        self.cache.update_offers()

    def put(self, kind: AnyKind, raw: RawObject) -> None:
        self.store.put(kind, raw)

    def drop(self, kind: AnyKind, raw: RawObject) -> None:
        self.store.drop(kind, raw)

    def set_current(self, kind: AnyKind, current: bool) -> None:
        self.store.set_current(kind.resource, current)

    def set_unserved(self, kind: AnyKind) -> None:
        self.store.set_unserved(kind.resource)

    @property
    def leading(self) -> bool:
        return self.cluster.leading

    def set_namespace(self, namespace: str) -> None:
        self.cluster.namespace = namespace

    def lead(self) -> None:
        self.cluster.leading = True

    def drain(self) -> None:
        self._draining = True

    @property
    def drained(self) -> bool:
        return not self.cycle.open_commits

    def step(self) -> bool:
        worked = self.timers.fire()
        if self.cache.outdated:
            self.cache.update_offers()
        # Tasks and decisions see groups and the queue only once these reflect every change so far.
        if not self.store.behind and self.intake.run():
            return True
        if self.tasks.run():
            worked = True
            if self.intake.behind or self.tasks.backlog or self.cache.outdated:
                return True
        if not self._deciding:
            return worked
        if self._starting is None:
            self._starting = True
            self.tasks.spawn(self._start())
            return True
        if self._starting:
            return worked
        if self.reconcilers.run():
            worked = True
            if self.intake.behind:
                return True
        worked = (len(self.outbox.binds) < self._max_unsent_binds and self.cycle.run()) or worked
        return worked or bool(self.cache.outdated)

    def next_deadline(self) -> float | None:
        can_flush = (
            self._deciding and self._starting is False and len(self.outbox.binds) < self._max_unsent_binds
        )
        deadlines = self.timers.next_due(), self.queue.flush_due() if can_flush else None
        return min((deadline for deadline in deadlines if deadline is not None), default=None)

    def next_call(self, lowest: Rank = Rank.EVENT) -> Call | None:
        if not self.cluster.leading:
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
        self.cache.update_offers()

    def waiting(self) -> dict[str, str]:
        """Why each waiting pod waits, by `namespace/name`."""
        reasons = {}
        for entry in self.queue.entries.values():
            cause = entry.unit.waits or entry.failure
            for pod in entry.unit.pods:
                if pod.uid in self.store.pods and pod.uid not in self.cache.by_uid:
                    reasons[pod.key] = cause.message if cause else "not tried yet"
        return reasons

    def validate(self) -> None:
        """Recount every ledger. It is slow, and meant for tests."""
        self.cache.validate()
        self._running.validate()

    @property
    def _deciding(self) -> bool:
        return self.cluster.leading and not self._draining and not self.store.behind

    def _install(self, plugins: Sequence[Plugin[Any]]) -> None:
        weights = self.config.plugins.weights
        self.plugins.install([Slot(p, weights.get(p.name, p.weight), self.cache.nodes) for p in plugins])
        self._readers: dict[AnyKind, list[Slot]] = {}
        for slot in self.plugins.slots:
            for kind in slot.plugin.watches:
                self._readers.setdefault(kind, []).append(slot)
        self.store.watch(
            [*self.disruption.watches, *self._readers],
            tuple(sorted({path for plugin in plugins for path in plugin.pod_fields})),
            tuple(sorted({path for plugin in plugins for path in plugin.node_fields})),
        )

    async def _start(self) -> None:
        async def start(slot: Slot) -> None:
            try:
                await slot.plugin.start()
            except Exception as error:
                self.faults.report(slot.name, "start", error)

        try:
            await self.intake.start()
            await self.tasks.gather(map(start, self.plugins.with_hook["start"]))
            # Open commits have their room by now. Admitted work is next, and then preemptors.
            for slot in self.plugins.with_hook["restore"]:
                with suppress(PluginFault):
                    self.plugins.call(slot, slot.plugin.restore)
            self.disruption.resume()
            # Or the first search for victims would have to wait while all running pods are indexed.
            self.tasks.spawn(self._running.catch_up())
        finally:
            self._starting = False

    def _standing(self, pod: Pod) -> QueueInfo:
        """A pod that a plugin fails on must not stop the searches that look at all pods."""
        try:
            return self.intake.standing(pod)
        except PluginFault:
            return QueueInfo(pod.shape.spec.priority, pod.created)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        self.intake.pod_changed(old, new)
        self.cache.pod_seen(pod.uid, new)
        if old and new and old.started != new.started:
            self._running.review(self.cache.by_uid.get(pod.uid))
        if pod.uid in self.conditions.notices:
            self.conditions.review(pod.uid)
        self._emit(PodChanged, PodChanged(old, new))
        if self.tasks.watching:
            self.tasks.changed(POD, pod.key)

    def _object_changed(self, event: ObjectChanged[Any]) -> None:
        for slot in self._readers.get(event.kind, ()):
            slot.epoch += 1
        if relabelled := self._owners.relabelled(event):
            self.intake.refresh(pod for unit in self.queue.line.in_namespace(relabelled) for pod in unit.pods)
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
        hold = event.new or event.old
        if hold and hold.claim_key and not (event.old and event.new):
            # Pods for which room is held count as admitted.
            group = self.intake.groups.get(hold.claim_key)
            pods = group.members if group else self.store.owned.get(hold.claim_key, {})
            self.intake.refresh(pod for pod in pods.values() if not pod.node)
            for claimant in (*(group.units if group else ()), *pods) if event.new else ():
                if claimant != hold.owner:
                    self.queue.wake(claimant, "HoldChanged")
        if self._judged_run_times != self.holds.judge_run_times:
            # The classes that were formed so far have units of different run times.
            self._judged_run_times = True
            for alike in [alike for alike in self.queue.pool.classes.values() if alike.timed]:
                for rank in list(alike.entries):
                    self.queue.wake(rank.entry.unit.key, "HoldChanged")
        self._emit(HoldChanged, event)
