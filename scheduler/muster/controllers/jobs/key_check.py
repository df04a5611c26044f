"""Gives waiting work a Warning event if one of its `muster.dev/` keys has no effect."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from muster.controllers.jobs.tracked import Tracked
from muster.controllers.workloads.objects import ENDED, Workload
from muster.framework import (
    POD,
    AnyKind,
    Cluster,
    Controller,
    Metadata,
    ObjectChanged,
    Pod,
    PodChanged,
    PodGroup,
)
from muster.model.keys import slips
from muster.model.pod_template import PodTemplate


class _Slip(NamedTuple):
    kind: AnyKind
    about: Metadata | Pod
    note: str


class KeyCheck(Controller[str]):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._names = frozenset(cluster.config.scheduler_names)
        # By UID, for as long as it waits. Each is told once by each leader.
        self._found: dict[str, _Slip] = {}

    def keys(self) -> Iterable[str]:
        return list(self._found)

    def pod_changed(self, event: PodChanged) -> None:
        pod = event.new
        if pod is None or pod.node or pod.finished:
            if self._found and event.old:
                self._found.pop(event.old.uid, None)
        elif (pod.shape.labels or pod.shape.annotations) and pod.shape.spec.scheduler_name in self._names:
            shape = pod.shape
            if KeyCheck not in shape.derived:
                shape.derived[KeyCheck] = ". ".join(slips(shape.labels, shape.annotations))
            self._put(pod.uid, POD, pod, shape.derived[KeyCheck])

    def object_changed(self, event: ObjectChanged[Any], tracked: Tracked | None) -> None:
        stored: Any = event.new or event.old
        metadata: Metadata = stored.metadata
        templates: Iterable[PodTemplate] = ()
        if isinstance(stored, PodGroup):
            waits = stored.status.scheduler in self._names and stored.status.start_time is None
        elif isinstance(stored, Workload):
            waits = stored.status.phase not in (*ENDED, "Running")
        else:
            # The pods of a job that is not suspended speak for its templates.
            waits = tracked is not None and not tracked.job.ended and not tracked.placed
            templates = tracked.job.templates if tracked and tracked.job.suspended else ()
        found: list[str] = []
        if waits and event.new:
            found += slips(metadata.labels, metadata.annotations)
            found += (
                f"in its template, {one}"
                for each in templates
                for one in slips(each.labels, each.annotations)
            )
        self._put(metadata.uid, event.kind, metadata, ". ".join(dict.fromkeys(found)))

    def _put(self, uid: str, kind: AnyKind, about: Metadata | Pod, note: str) -> None:
        known = self._found.get(uid)
        if not note:
            self._found.pop(uid, None)
        elif known is None or known.note != note:
            self._found[uid] = _Slip(kind, about, note)
            self.mark(uid)

    async def reconcile(self, key: str) -> None:
        if slip := self._found.get(key):
            self.cluster.record(slip.kind, slip.about, "UnknownKey", slip.note, warning=True)
