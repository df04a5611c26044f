"""The `Cluster` that plugins are given."""

from collections.abc import Callable, Collection, Coroutine, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from prometheus_client import CollectorRegistry

from muster.core.binding.binder import PodBinder
from muster.core.holds.timeline import Timeline
from muster.core.planning.planner import Planner
from muster.core.planning.verdicts import Verdicts
from muster.core.preemption.disruption import Disruptions
from muster.core.queue.intake import Intake
from muster.core.queue.queue import Queue
from muster.core.runtime.outbox import Outbox
from muster.core.runtime.reconcilers import Reconcilers, WorkQueue
from muster.core.runtime.writes import update
from muster.core.state.owners import Owners
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet
from muster.core.state.running import Running
from muster.core.state.store import Store
from muster.framework.attempt import Named
from muster.framework.nodes import Counts, Mask, Scores
from muster.framework.placement import Placement
from muster.framework.units import Failure, Unit
from muster.model.calls import Call, Reply
from muster.model.config import DEFAULT_NAMESPACE, Config
from muster.model.group import POD_GROUP, Topology, TopologyAssignment
from muster.model.objects import AnyKind, Kind, Metadata
from muster.model.pod import Pod
from muster.model.pod_spec import PodSpec

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_NO_PODS: Mapping[str, Pod] = {}


class ClusterView:
    """`muster.framework.Cluster` documents every member."""

    def __init__(
        self,
        *,
        config: Config,
        metrics: CollectorRegistry,
        store: Store,
        cache: Placements,
        running: Running,
        owners: Owners,
        plugins: PluginSet,
        holds: Timeline,
        verdicts: Verdicts,
        planner: Planner,
        binder: PodBinder,
        queue: Queue,
        intake: Intake,
        disruption: Disruptions,
        reconcilers: Reconcilers,
        outbox: Outbox,
    ) -> None:
        self._store = store
        self._cache = cache
        self._plugins = plugins
        self._verdicts = verdicts
        self._queue = queue
        self._intake = intake
        self._reconcilers = reconcilers
        self._outbox = outbox
        self._tasks = tasks = reconcilers.tasks
        self.leading = False
        self.namespace = DEFAULT_NAMESPACE
        self.config, self.metrics, self.binder, self.disruption = config, metrics, binder, disruption
        self.nodes, self.pods, self.running, self.line = cache.nodes, store.pods, running, queue.line
        self.now, self.send, self.sleep, self.until = (
            reconcilers.timers.now,
            tasks.send,
            tasks.sleep,
            tasks.until,
        )
        self.in_turn, self.pace = tasks.in_turn, outbox.pacer.pace
        self.placements, self.what_if = cache.placements, cache.what_if
        self.place, self.fits, self.trial = planner.place, planner.fits, planner.trial
        self._planner = planner
        self.standing, self.alone, self.group_of = intake.standing, intake.alone, intake.key_of
        self.admission, self.pod_set = intake.admission, intake.pod_set
        self.requested, self.read_owners = owners.requested, owners.look_up
        self.job_of = owners.job_of
        self.refresh_nodes, self.refresh_demands = cache.refresh_nodes, cache.refresh_demands
        self.timeline, self.holds, self.hold, self.release = holds, holds.by_owner, holds.put, holds.release

    async def update(
        self, kind: Kind[T], obj: T, change: Callable[[T], Call | Reply | None], *, tries: float = 5
    ) -> T | Reply:
        return await update(self._tasks, kind, obj, change, tries=tries)

    def admitted(self, owner_uid: str) -> bool:
        slots = self._plugins.with_hook["admitted"]
        return any(self._plugins.call(slot, slot.plugin.admitted, owner_uid) for slot in slots)

    @property
    def planning(self) -> tuple[Mask, Mapping[str, str]]:
        return self._planner.scope

    def domains(self, topology: Topology, placements: Sequence[Placement]) -> TopologyAssignment | None:
        slots = self._plugins.with_hook["domains"] if placements else ()
        answers = (self._plugins.call(slot, slot.plugin.domains, topology, placements) for slot in slots)
        return next(filter(None, answers), None)

    def fractions(self, request: Mapping[str, Any]) -> Scores | None:
        slots = self._plugins.with_hook["fractions"]
        answers = (self._plugins.call(slot, slot.plugin.fractions, request) for slot in slots)
        return next((answer for answer in answers if answer is not None), None)

    def claimed(self, pod: Pod) -> Iterable[tuple[str, str, float]]:
        slots = self._plugins.with_hook["claimed"] if pod.shape.spec.resource_claims else ()
        return [each for slot in slots for each in self._plugins.call(slot, slot.plugin.claimed, pod)]

    def name_of(self, unit: Unit) -> str:
        first = unit.pods[0]
        if job := self.job_of(first):
            return f"{job.kind} {first.namespace}/{job.name}"
        kind, _, key = unit.group.partition("/")
        return f"{POD_GROUP.name} {key}" if kind == POD_GROUP.name.lower() else f"pod {first.key}"

    def order(self, unit: Unit) -> tuple[float, ...]:
        return self.line.order(unit).key

    def objects(self, kind: Kind[T]) -> Mapping[str, T]:
        return self._store.objects.setdefault(kind, {})

    def serves(self, kind: AnyKind) -> bool:
        return kind.resource in self._store.kinds and kind.resource not in self._store.unserved

    def pod_named(self, namespace: str, name: str) -> Pod | None:
        return self.pods.get(self._store.pod_uids.get((namespace, name), ""))

    def pods_of(self, owner_uid: str) -> Collection[Pod]:
        return self._store.owned.get(owner_uid, _NO_PODS).values()

    def placement(self, uid: str) -> Placement | None:
        return self._cache.by_uid.get(uid)

    async def gather(self, tasks: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return await self._tasks.gather(tasks)

    def spawn(self, task: Coroutine[Any, Any, Any]) -> None:
        self._tasks.spawn(task)

    def reconciler(self, run: Callable[[K], Coroutine[Any, Any, None]]) -> WorkQueue[K]:
        return WorkQueue(run, self._reconcilers)

    def record(
        self, kind: AnyKind, about: Metadata | Pod, reason: str, note: str, *, warning: bool = False
    ) -> None:
        if self.leading:
            self._outbox.announce(self.config.scheduler_names[0], kind, about, reason, note, warning)

    def feasible(self, pod: Pod) -> Mask:
        filters = self._plugins.profile(pod.shape).filters
        return self._verdicts.feasible(filters, self.nodes.usable).copy()

    def copies(self, pod: Pod) -> Counts:
        return self._verdicts.copies(self._plugins.profile(pod.shape).filters, self.nodes.usable)

    def imagine(self, manifest: Mapping[str, Any]) -> Pod:
        return self._store.decoder.decode(msgspec.json.encode(manifest))

    def vary(
        self, pod: Pod, *, annotations: Mapping[str, str] | None = None, spec: PodSpec | None = None
    ) -> Pod:
        return self._store.decoder.vary(pod, annotations, spec)

    def members(self, group: str) -> Mapping[str, Pod]:
        found = self._intake.groups.get(group)
        return found.members if found else _NO_PODS

    def waiting(self, lane: str | None = None) -> Sequence[Unit]:
        return self.line.units(lane)

    def failure(self, unit_key: str) -> Failure | None:
        entry = self._queue.entries.get(unit_key)
        return entry.failure if entry else None

    def regroup(self, plugin: Named, group: str) -> None:
        self._intake.regroup(self._plugins.by_name[plugin.name], group)

    def refresh(self, pods: Iterable[Pod] | None = None) -> None:
        given = None if pods is None else list(pods)
        self._intake.refresh(given)
        for pod in self.pods.values() if given is None else given:
            self.running.review(self._cache.by_uid.get(pod.uid))

    def reorder(self, lane: str | None = None) -> None:
        self._queue.reorder(lane)

    def wake(self, unit_key: str) -> None:
        self._queue.wake(unit_key)
