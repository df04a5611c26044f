"""Other ways to declare a gang. Each maps to one muster PodGroup, which is made and kept in step here."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec

from muster.framework import (
    JOB,
    NAMESPACE,
    AnyKind,
    Cluster,
    Event,
    Job,
    ObjectChanged,
    Pod,
    PodChanged,
    PodGroupSpec,
    Rejection,
    Topic,
    Topology,
    labels,
    object_key,
)
from muster_plugins.gang.dialects.directory import Directory
from muster_plugins.gang.dialects.hierarchy import Place
from muster_plugins.gang.dialects.keeper import Keeper
from muster_plugins.gang.dialects.kinds import (
    COMPOSITE,
    LEADER_WORKER_SET,
    NATIVE,
    NATIVE_WORKLOAD,
    POD_GROUP,
    Plain,
    foreign_groups,
)
from muster_plugins.gang.dialects.leader_worker_set import worker_template
from muster_plugins.gang.dialects.markers import MIN_COUNT, DialectArgs, read_marker, topology_of
from muster_plugins.gang.dialects.translation import Untranslatable

__all__ = ["DialectArgs", "Dialects"]

_WAITING_FOR_GROUP = "WaitingForGroup"


class Dialects:
    def __init__(
        self,
        cluster: Cluster,
        args: DialectArgs,
        regroup: Callable[[str], None],
        reassign: Callable[[str], None],
    ) -> None:
        """Each is told a PodGroup's `namespace/name`: if its members must be looked at, or may have left."""
        self._reassign = reassign
        self._cluster = cluster
        self._args = args
        self._foreign = foreign_groups(args)
        self._directory = Directory(cluster, args)
        self._keeper = Keeper(cluster, self._directory, regroup)
        self.watches: list[AnyKind] = [POD_GROUP, *self._foreign]
        if args.min_count or args.kueue:
            self.watches.append(JOB)
        if args.kubernetes:
            self.watches += NATIVE_WORKLOAD, COMPOSITE
        if args.leader_worker_set:
            self.watches.append(LEADER_WORKER_SET)
        self.observes: list[Topic] = [PodChanged, NAMESPACE, *self.watches]

    def group_name(self, pod: Pod) -> str | None:
        """The muster PodGroup in the pod's namespace that it belongs to. It need not exist."""
        marker = read_marker(pod, self._args)
        if (
            marker
            and (roots := self._directory.roots)
            and (root := roots.get(f"{pod.namespace}/{marker.group}"))
        ):
            return root.partition("/")[2]
        return marker.group if marker else None

    def follows_parallelism(self, pod: Pod) -> bool:
        marker = read_marker(pod, self._args)
        return marker is not None and marker.by_controller and marker.size is None

    def by_controller(self, pod: Pod) -> bool:
        marker = read_marker(pod, self._args)
        return marker is not None and marker.by_controller

    def topology_of(self, pod: Pod) -> Topology:
        return topology_of(pod, self._args)

    def spec_for(self, template: Pod) -> PodGroupSpec | Rejection:
        """The PodGroup that muster would make for pods like this one."""
        try:
            desired = self._directory.desired(
                object_key(template.namespace, self.group_name(template) or ""), template
            )
        except Untranslatable as problem:
            return Rejection(str(problem), reason=_WAITING_FOR_GROUP)
        served = self._cluster.serves(POD_GROUP)
        return (
            msgspec.convert(desired.spec, PodGroupSpec) if desired and served else self.why_missing(template)
        )

    def worker_template(self, key: str) -> dict[str, Any] | None:
        """What the workers will be like, if the PodGroup of this `namespace/name` is a LeaderWorkerSet's."""
        origin = self._directory.origin(key)
        found = origin and self._directory.source(key.partition("/")[0], origin)
        with suppress(Untranslatable):
            return worker_template(found[1]) if found and found[0] is LEADER_WORKER_SET else None
        return None

    def why_missing(self, pod: Pod) -> Rejection:
        key = object_key(pod.namespace, self.group_name(pod) or "")
        return Rejection(self._keeper.why_missing(key), reason=_WAITING_FOR_GROUP)

    def why_stale(self, pod: Pod) -> Rejection | None:
        """Why the pod's PodGroup, though it exists, must not be acted on yet. It may ask for too few."""
        why = self._keeper.why_stale(object_key(pod.namespace, self.group_name(pod) or ""))
        return Rejection(why, reason=_WAITING_FOR_GROUP) if why else None

    def observe(self, event: Event) -> None:
        if type(event) is PodChanged:
            for key in self._directory.pod_changed(event.old, event.new):
                self._keeper.mark(key)
        elif type(event) is ObjectChanged:
            for key in self._affected(event):
                self._keeper.mark(key)
                if event.kind is not POD_GROUP:
                    self._keeper.regroup(key)

    def _affected(self, event: ObjectChanged[Any]) -> list[str]:
        kind, old, new = event.kind, event.old, event.new
        changed: Any = new or old
        metadata = changed.metadata
        if kind is POD_GROUP:
            return [metadata.key]
        if kind in self._foreign:
            key = self._directory.source_changed(self._foreign[kind], metadata.namespace, metadata.name)
            if kind not in NATIVE:
                return [key]
        if kind is COMPOSITE or kind in NATIVE:
            keys, left = self._directory.place_changed(
                Place(metadata.namespace, metadata.name, kind is COMPOSITE)
            )
            for key in left:
                self._reassign(key)
            return keys
        if kind is LEADER_WORKER_SET and old and new and _terms(old) == _terms(new):
            return []
        if kind in (NATIVE_WORKLOAD, LEADER_WORKER_SET):
            return list(self._directory.parts.get(metadata.key, ()))
        if kind is NAMESPACE:
            before, after = (
                each.metadata.labels.get(labels.MANAGED) if each else None for each in (old, new)
            )
            return list(self._directory.sources_in(metadata.name)) if before != after else []
        if kind is JOB and new and not (old and old.spec == new.spec):
            if not old and self._args.min_count and MIN_COUNT in metadata.annotations and not _is_gang(new):
                note = f"{MIN_COUNT} has no effect here: put it under spec.template.metadata.annotations"
                self._cluster.record(JOB, metadata, "GangSettings", note, warning=True)
            pod = next(iter(self._cluster.pods_of(metadata.uid)), None)
            if pod and (name := self.group_name(pod)):
                return [object_key(metadata.namespace, name)]
        return []


def _terms(source: Plain) -> object:
    """Its status changes with every pod, and says nothing of any group."""
    return source.metadata.uid, source.metadata.annotations, source.spec


def _is_gang(job: Job) -> bool:
    return MIN_COUNT in job.pod_annotations
