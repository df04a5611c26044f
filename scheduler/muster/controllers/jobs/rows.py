"""A row for each job of any kind. `muster jobs`, `muster explain` and the live page all show these."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from muster.controllers.jobs.adapter import KEY_PREFIX
from muster.controllers.jobs.offer import Offer
from muster.controllers.jobs.report import why_idle
from muster.controllers.jobs.tracked import Phase, Tracked
from muster.controllers.workloads.objects import ENDED, WORKLOAD, Workload
from muster.framework import (
    POD,
    POD_GROUP,
    Cluster,
    Failure,
    Metadata,
    ObjectChanged,
    Pod,
    PodGroup,
    Rejection,
    Unit,
    labels,
)
from muster.model.job_report import NOT_TRIED, JobRow, State, gpus_in, gpus_in_template

_GANG = "podgroup/"
_UNTRIED = Rejection("muster has not tried it yet", reason=NOT_TRIED)
_NO_PODS = Rejection("it has no pods yet", reason="NoPods")
# For more than so many places, it is quicker to number the whole line than to look each one up.
_FEW_PLACES = 32
_MAX_MESSAGE = 2048
_PER_STEP = 2000


class Listed(NamedTuple):
    row: JobRow
    uid: str
    # Those that have not finished.
    pods: list[Pod]
    units: list[Unit]
    group: PodGroup | None


@dataclass(slots=True)
class _Work:
    kind: str
    name: str
    uid: str
    metadata: Metadata | None = None
    group: PodGroup | None = None
    pods: list[Pod] = field(default_factory=list)
    units: list[Unit] = field(default_factory=list)


class _Places:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._asked = 0
        self._numbered: dict[str, dict[str, int]] = {}
        self._lengths: dict[str, int] = {}

    def of(self, unit: Unit) -> int | None:
        lane = unit.standing.lane
        if unit.waits or (unit.standing.queue and not lane):
            return None
        self._asked += 1
        if self._asked <= _FEW_PLACES:
            return self._cluster.line.position(unit.key)
        if lane not in self._numbered:
            self._numbered[lane] = {each.key: n for n, each in enumerate(self._cluster.waiting(lane), 1)}
        return self._numbered[lane].get(unit.key)

    def length(self, lane: str) -> int:
        if lane not in self._lengths:
            self._lengths[lane] = sum(self._cluster.line.counts(lane).values())
        return self._lengths[lane]


class Rows:
    def __init__(self, cluster: Cluster, jobs: Mapping[str, Tracked], job_kinds: frozenset[str]) -> None:
        self._cluster = cluster
        self._jobs = jobs
        self._job_kinds = job_kinds
        self._names = frozenset(cluster.config.scheduler_names)
        # By namespace and UID: this scheduler's pods that have not finished; and jobs, groups and Workloads.
        self._pods: dict[str, dict[str, None]] = {}
        self._objects: dict[str, dict[str, tuple[str, Any]]] = {}

    def namespaces(self) -> list[str]:
        """All that may have rows."""
        return sorted({*self._pods, *self._objects})

    def pod_changed(self, old: Pod | None, new: Pod | None) -> bool:
        """Whether a row may have changed."""
        pod = new or old
        if pod is None or pod.shape.spec.scheduler_name not in self._names:
            return False
        if new is None or new.finished or labels.IMAGE_HOLDER in new.shape.labels:
            return _discard(self._pods, pod.namespace, pod.uid)
        self._pods.setdefault(new.namespace, {})[new.uid] = None
        return old is None or (old.node, old.deleting) != (new.node, new.deleting)

    def object_changed(self, event: ObjectChanged[Any]) -> str:
        """Returns the namespace."""
        changed: Any = event.new or event.old
        metadata: Metadata = changed.metadata
        if event.new is None:
            _discard(self._objects, metadata.namespace, metadata.uid)
        else:
            self._objects.setdefault(metadata.namespace, {})[metadata.uid] = event.kind.name, event.new
        return metadata.namespace

    def of(self, namespace: str) -> Iterator[Listed]:
        """Other work may run between two rows."""
        return filter(None, self.steps(namespace))

    def steps(self, namespace: str) -> Iterator[Listed | None]:
        """Also gives None now and then before the first row, so that no step takes long."""
        works: dict[str, _Work] = {}
        yield from self._gather(namespace, works)
        places = _Places(self._cluster)
        stopped = {each.pod: each.cause.message for each in self._cluster.disruption.recent}
        for work in works.values():
            if work.pods or work.kind != POD.name:  # an image holder has a unit too
                row = self._row(namespace, work, places, stopped)
                yield Listed(row, work.uid, work.pods, work.units, work.group)

    def _gather(self, namespace: str, works: dict[str, _Work]) -> Iterator[None]:
        cluster, objects = self._cluster, self._objects.get(namespace, {})
        # By a controller's UID and a group's key. None for pods that each stand alone.
        wholes: dict[tuple[str, str], _Work | None] = {}

        def work_of(pod: Pod, group: str) -> _Work:
            owner = pod.shape.owner
            key = owner.uid if owner else "", group
            if key not in wholes:
                found = self._whole(pod, group, objects)
                wholes[key] = found and works.setdefault(found.uid, found)
            whole = wholes[key] or works.get(pod.uid)
            return whole or works.setdefault(pod.uid, _Work(POD.name, pod.name, pod.uid))

        for count, uid in enumerate(list(self._pods.get(namespace, ())), 1):
            if live := cluster.pods.get(uid):
                work_of(live, cluster.group_of(uid)).pods.append(live)
            if count % _PER_STEP == 0:
                yield None
        units = cluster.line.in_namespace(namespace)
        for count, unit in enumerate(units, 1):
            if count % _PER_STEP == 0:
                yield None
            # A gang may span Jobs. The pods that stand for a group's minResources belong to none.
            pods = [pod for pod in unit.pods if pod.uid in cluster.pods] or unit.pods[:1]
            for work in {id(each): each for each in (work_of(pod, unit.group) for pod in pods)}.values():
                work.units.append(unit)
        groups = {group for _, group in wholes} | {each.group for unit in units for each in unit.pod_sets}
        for uid, (kind, stored) in objects.items():
            if uid not in works and self._is_listed_without_pods(stored, groups):
                group = stored if isinstance(stored, PodGroup) else None
                works[uid] = _Work(kind, stored.metadata.name, uid, stored.metadata, group)

    def _whole(self, pod: Pod, key: str, objects: Mapping[str, tuple[str, Any]]) -> _Work | None:
        """The job, Workload or gang that the pod is part of."""
        name = key.removeprefix(_GANG) if key.startswith(_GANG) else ""
        group = self._cluster.objects(POD_GROUP).get(name)
        source = group.metadata.controller if group else None
        owner = self._cluster.job_of(pod) if pod.shape.owner else None
        for each in (pod.shape.owner, source):
            if each and (each.api_version, each.kind) == (WORKLOAD.api_version, WORKLOAD.name):
                owner = owner or each
        if owner:
            metadata = objects[owner.uid][1].metadata if owner.uid in objects else None
            return _Work(owner.kind, owner.name, owner.uid, metadata, group)
        if group:
            # People know another dialect's group by the name that they gave it.
            shown = source.name if source and source.kind == POD_GROUP.name else group.metadata.name
            return _Work(POD_GROUP.name, shown, group.metadata.uid, group.metadata, group)
        return _Work(POD_GROUP.name, name.partition("/")[2], key) if name else None

    def _is_listed_without_pods(self, stored: Any, groups: set[str]) -> bool:
        metadata: Metadata = stored.metadata
        if metadata.deleting:
            return False
        if isinstance(stored, PodGroup):
            return (
                stored.status.scheduler in self._names
                and stored.status.phase in ("PendingGroup", "WaitingCapacity")
                and _GANG + metadata.key not in groups
                and not any(owner.kind != POD_GROUP.name for owner in metadata.owner_references)
            )
        if isinstance(stored, Workload):
            named = {(each.template.get("spec") or {}).get("schedulerName") for each in stored.spec.pod_sets}
            return stored.status.phase not in ENDED and named <= {None, "", *self._names}
        tracked, owner = self._jobs.get(metadata.uid), metadata.controller
        return not (
            tracked is None or tracked.phase is Phase.ENDED or (owner and owner.kind in self._job_kinds)
        )

    def _row(self, namespace: str, work: _Work, places: _Places, stopped: Mapping[str, str]) -> JobRow:
        cluster, tracked = self._cluster, self._jobs.get(work.uid)
        live = [pod for pod in work.pods if not pod.deleting]
        running = sum(bool(pod.node) for pod in live)
        # A job that waits as a whole speaks for the pods that it shows to autoscalers.
        units = [unit for unit in work.units if unit.key == KEY_PREFIX + work.uid] or work.units
        place, unit = min(((places.of(each), each) for each in units), key=_foremost, default=(None, None))
        state, why = self._state(work, tracked, unit, live, running)
        place = place if state == "Waiting" else None
        queue, gpus = self._asked(work, tracked, unit, live)
        sample = next(iter(live or work.pods), None)
        if queue and not (sample or unit):
            # Only the quota plugin knows where the LocalQueue leads.
            like_its_own = {"namespace": namespace, "uid": f"{work.uid}/row", "labels": {labels.QUEUE: queue}}
            sample = cluster.imagine({"metadata": like_its_own})
        standing = unit.standing if unit else sample and cluster.standing(sample)
        user = standing.user if standing else ""
        if not user and work.metadata:
            user = work.metadata.annotations.get(labels.USER, "")
        return JobRow(
            namespace,
            work.kind,
            work.name,
            state,
            work.metadata.created if work.metadata else min((pod.created for pod in work.pods), default=0),
            user[:253] or namespace,
            queue=standing.queue if standing else "",
            cluster_queue=standing.lane if standing else "",
            reason=why.reason if why else "",
            message=why.message[:_MAX_MESSAGE] if why else "",
            position=place,
            line_length=max(place, places.length(standing.lane)) if place and standing else 0,
            projected_start=int(why.projected_start)
            if isinstance(why, Failure) and why.projected_start
            else None,
            gpus=gpus,
            priority=standing.priority if standing else 0,
            running=running,
            waiting=len(unit.pods) if unit and type(unit.detail) is Offer else len(live) - running,
            preempted=_preempted(work, tracked, stopped) if why or state == "Stopping" else "",
        )

    def _state(
        self, work: _Work, tracked: Tracked | None, unit: Unit | None, live: list[Pod], running: int
    ) -> tuple[State, Rejection | Failure | None]:
        cluster, status = self._cluster, work.group.status if work.group else None
        if tracked and tracked.idle:
            return "Suspended", why_idle(tracked)
        if unit:
            why = unit.waits or cluster.failure(unit.key) or _recorded(unit.pods[0])
            if why.reason == "WaitingForMembers" and status and status.phase == "PendingGroup":
                # The group also tells of what more members would not cure.
                why = Rejection(status.message, reason=status.reason) if status.reason != "Admitted" else why
            return "Running" if running and not (tracked and tracked.queued) else "Waiting", why
        if tracked and tracked.queued and not tracked.at_rest:
            return "Waiting", why_idle(tracked)
        if running:
            return "Running", None
        if live:
            return ("Starting", None) if cluster.placement(live[0].uid) else ("Waiting", _recorded(live[0]))
        if tracked and tracked.phase is not Phase.ENDED:
            return ("Starting", _NO_PODS) if tracked.running else ("Waiting", tracked.failure or _UNTRIED)
        workload = self._workload(work)
        shown = workload.status if workload else status if status and status.phase == "PendingGroup" else None
        if work.pods and (shown is None or shown.phase in ENDED):
            return "Stopping", None
        shown = shown or status
        return "Waiting", Rejection(
            shown.message, reason=shown.reason
        ) if shown and shown.reason else _NO_PODS

    def _asked(
        self, work: _Work, tracked: Tracked | None, unit: Unit | None, live: list[Pod]
    ) -> tuple[str, float]:
        """The LocalQueue that its object names, and its GPUs."""
        if unit and type(unit.detail) is Offer:
            return "", _gpus(self._cluster, unit.pods)
        if tracked and not live:
            templates = tracked.job.templates
            return tracked.job.queue, sum(each.count * gpus_in_template(each.manifest) for each in templates)
        if (workload := self._workload(work)) and not live:
            queue = workload.spec.group.get("queueName") or labels.queue_in(workload.metadata.labels)
            return queue, sum(each.count * gpus_in_template(each.template) for each in workload.spec.pod_sets)
        return work.group.spec.queue_name if work.group else "", _gpus(self._cluster, live or work.pods)

    def _workload(self, work: _Work) -> Workload | None:
        known = work.kind == WORKLOAD.name and work.metadata
        return self._cluster.objects(WORKLOAD).get(known.key) if known else None


def _foremost(placed: tuple[int | None, Unit | None]) -> tuple[float, bool]:
    place, unit = placed
    return place or float("inf"), bool(unit and unit.waits)


def _recorded(pod: Pod) -> Rejection:
    """What an earlier leader said, until this one has tried it."""
    shown = pod.unscheduled
    return Rejection(shown.message, reason=shown.reason) if shown and shown.reason else _UNTRIED


def _preempted(work: _Work, tracked: Tracked | None, stopped: Mapping[str, str]) -> str:
    if tracked and tracked.record and tracked.record.preempted:
        return tracked.record.preempted
    healthy = work.group.status.condition("Healthy") if work.group else None
    if healthy and healthy.reason in ("Preempted", "Moved"):
        return healthy.message
    keys = (*(pod.key for pod in work.pods if pod.deleting), *(tracked.victims if tracked else ()))
    return next((stopped[key] for key in keys if key in stopped), "")


def _gpus(cluster: Cluster, pods: Iterable[Pod]) -> float:
    total = 0.0
    claimed: dict[tuple[str, str], float] = {}
    for pod in pods:
        shape = pod.shape
        if gpus_in not in shape.derived:
            shape.derived[gpus_in] = gpus_in(shape.requests)
        total += shape.derived[gpus_in]
        if shape.spec.resource_claims:
            # Pods that share a claim share its devices.
            claimed |= {(key, name): gpus_in({name: amount}) for key, name, amount in cluster.claimed(pod)}
    return round(total + sum(claimed.values()), 3)


def _discard(index: dict[str, dict[str, Any]], namespace: str, uid: str) -> bool:
    found = index.get(namespace, {})
    if uid not in found:
        return False
    del found[uid]
    if not found:
        del index[namespace]
    return True
