"""The `Cluster` that plugins are given."""

from collections.abc import Callable, Collection, Coroutine, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec

from muster.core.outbox import Note
from muster.core.reconcilers import WorkQueue
from muster.framework.nodes import Counts, Mask
from muster.framework.placement import Placement
from muster.framework.plugin import Plugin
from muster.framework.units import Failure, Unit
from muster.model.objects import AnyKind, Kind, Metadata
from muster.model.pod import Pod
from muster.model.pod_spec import PodSpec

if TYPE_CHECKING:
    from muster.core.engine import Engine

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_NO_PODS: Mapping[str, Pod] = {}


class ClusterView:
    """`muster.framework.Cluster` documents every member."""

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._store = engine.store
        self.config = engine.config
        self.nodes = engine.room.nodes
        self.metrics = engine.registry
        self.pods = engine.store.pods
        self.holds = engine.holds.by_owner
        self.binder = engine.binder
        self.disruption = engine.disruption
        self.now = engine.timers.now
        self.placements = engine.room.placements
        self.what_if = engine.room.what_if
        self.send = engine.tasks.send
        self.sleep = engine.tasks.sleep
        self.until = engine.tasks.until
        self.place = engine.planner.place
        self.fits = engine.planner.fits
        self.standing = engine.intake.standing
        self.alone = engine.intake.alone
        self.order = engine.queue.order
        self.hold = engine.holds.put
        self.release = engine.holds.release

    def objects(self, kind: Kind[T]) -> Mapping[str, T]:
        return self._store.objects.setdefault(kind, {})

    def serves(self, kind: AnyKind) -> bool:
        return kind.resource in self._store.kinds and kind.resource not in self._store.unserved

    def pod_named(self, namespace: str, name: str) -> Pod | None:
        return self.pods.get(self._store.pod_uids.get((namespace, name), ""))

    def pods_of(self, owner_uid: str) -> Collection[Pod]:
        return self._store.owned.get(owner_uid, _NO_PODS).values()

    def placement(self, uid: str) -> Placement | None:
        return self._engine.room.by_uid.get(uid)

    async def gather(self, tasks: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
        return await self._engine.tasks.gather(tasks)

    def spawn(self, task: Coroutine[Any, Any, Any]) -> None:
        self._engine.tasks.spawn(task)

    def reconciler(self, run: Callable[[K], Coroutine[Any, Any, None]]) -> WorkQueue[K]:
        return WorkQueue(run, self._engine.reconcilers)

    def record(
        self, kind: AnyKind, about: Metadata | Pod, reason: str, note: str, *, warning: bool = False
    ) -> None:
        if self._engine.leading:
            subject = kind, about.namespace, about.name, about.uid
            reporter = self.config.scheduler_names[0]
            self._engine.outbox.record(Note(self.now(), *subject, reason, reason, note, warning, reporter))

    def feasible(self, pod: Pod) -> Mask:
        filters = self._engine.plugins.profile(pod.shape).filters
        return self._engine.verdicts.feasible(filters, self.nodes.usable).copy()

    def copies(self, pod: Pod) -> Counts:
        return self._engine.verdicts.copies(
            self._engine.plugins.profile(pod.shape).filters, self.nodes.usable
        )

    def imagine(self, manifest: Mapping[str, Any]) -> Pod:
        return self._store.decoder.decode(msgspec.json.encode(manifest))

    def vary(
        self, pod: Pod, *, annotations: Mapping[str, str] | None = None, spec: PodSpec | None = None
    ) -> Pod:
        return self._store.decoder.vary(pod, annotations, spec)

    def group_of(self, uid: str) -> str:
        group = self._engine.intake.group_of.get(uid)
        return group.key if group else ""

    def members(self, group: str) -> Mapping[str, Pod]:
        found = self._engine.intake.groups.get(group)
        return found.members if found else _NO_PODS

    def waiting(self, lane: str | None = None) -> Sequence[Unit]:
        return self._engine.queue.waiting(lane)

    def failure(self, unit_key: str) -> Failure | None:
        entry = self._engine.queue.entries.get(unit_key)
        return entry.failure if entry else None

    def regroup(self, plugin: Plugin[Any], group: str) -> None:
        self._engine.intake.regroup(self._engine.plugins.by_name[plugin.name], group)

    def refresh(self, pods: Iterable[Pod] | None = None) -> None:
        self._engine.intake.refresh(pods)

    def reorder(self, lane: str | None = None) -> None:
        self._engine.queue.reorder(lane)

    def wake(self, unit_key: str) -> None:
        self._engine.queue.wake(unit_key)
