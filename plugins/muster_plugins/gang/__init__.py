"""Schedules a PodGroup's members as one, and sees the group through its life."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import msgspec

from muster.framework import (
    JOB,
    ONCE_CLEARED,
    POD_GROUP,
    RANKED,
    Admission,
    Cause,
    Cluster,
    Event,
    Failure,
    Job,
    NodeChanged,
    ObjectChanged,
    Option,
    Plugin,
    Pod,
    PodChanged,
    PodGroup,
    PodGroupSpec,
    PodGroupStatus,
    PodSet,
    QueueInfo,
    Rejection,
    Settings,
    Stop,
    Unit,
    UnitChanged,
    UnitTried,
    epoch,
)
from muster_plugins.gang.composite import needs_of
from muster_plugins.gang.dialects import DialectArgs, Dialects
from muster_plugins.gang.dialects.topology import NONE
from muster_plugins.gang.group import JOINED, PREFIX, Group
from muster_plugins.gang.health import Health
from muster_plugins.gang.held_room import (
    UNUSABLE,
    MinResources,
    is_placeholder,
    keep_vacated,
    release_vacated,
    takes_placeholders,
)
from muster_plugins.gang.journal import StatusJournal, recover
from muster_plugins.gang.lifecycle import Lifecycle
from muster_plugins.gang.metrics import FAILURES, GangMetrics
from muster_plugins.gang.positions import Positions
from muster_plugins.gang.status import Writer
from muster_plugins.gang.topology import annotated, ranked, requests_of
from muster_plugins.gang.units import INVALID_GROUP, Composer, Start, waiting_unit
from muster_plugins.gang.victims import Victims

_TOPOLOGY = "network-topology"


class GangArgs(Settings, frozen=True):
    dialects: DialectArgs = DialectArgs()
    min_resources_hold_seconds: Annotated[float, msgspec.Meta(ge=0, le=86400)] = 300


class Gang(Plugin[None]):
    Args = GangArgs
    position = 420
    wakes_on = ()

    def __init__(self, name: str, cluster: Cluster, args: GangArgs) -> None:
        super().__init__(name, cluster, args)
        groups: dict[str, Group] = {}
        self._groups = groups
        self._dialects = dialects = Dialects(
            cluster,
            args.dialects,
            lambda key: self._regroup(PREFIX + key),
            lambda key: cluster.refresh(cluster.members(PREFIX + key).values()),
        )
        self._metrics = GangMetrics(cluster, groups)
        self._writer = writer = Writer(cluster, self._adopt)
        self._min_resources = room = MinResources(
            cluster, args.min_resources_hold_seconds, dialects.worker_template
        )
        self._composer = Composer(cluster, writer, room, self._journal, dialects.topology_of)
        health = Health(cluster, dialects.group_name)
        self._lifecycle = Lifecycle(cluster, groups, writer, room, health, self._journal, self._regroup)
        self._victims = Victims(cluster, groups, writer, self._lifecycle.review)
        self._positions = Positions(cluster, self._lifecycle.review)
        self.watches = [POD_GROUP, JOB, *dialects.watches]
        self.observes = [POD_GROUP, JOB, PodChanged, NodeChanged, UnitChanged, UnitTried, *dialects.observes]

    async def start(self) -> None:
        await recover(self.cluster, [group for group in self._groups.values() if group.ours], self._journal)

    def restore(self) -> None:
        for group in self._groups.values():
            if group.ours and not group.ended:
                self._min_resources.restore(group)

    def group(self, pod: Pod) -> str | None:
        name = self._dialects.group_name(pod)
        return f"{PREFIX}{pod.namespace}/{name}" if name else None

    def compose(self, key: str, members: Mapping[str, Pod], waiting: Sequence[Pod]) -> Iterable[Unit]:
        group = self._groups.get(key)
        if group is not None and not group.deleted:
            if waiting or len(members) != group.size:
                self._rank(group, members, waiting)
            outdated = self._dialects.why_stale(waiting[0]) if waiting else None
            units = list(self._composer.compose(group, waiting, outdated))
            if group.blocked or not (waiting or units):
                group.failure = None
                self._positions.leave(group)
            self._lifecycle.review(group)
        elif waiting:
            units = waiting_unit(self.cluster, key, waiting, self._dialects.why_missing(waiting[0]))
        else:
            units = []
        if held_back := {unit.waits.reason: len(unit.pods) for unit in units if unit.waits}:
            self._metrics.held_back[key] = held_back
        else:
            self._metrics.held_back.pop(key, None)
        return units

    def pod_set(self, pod_set: PodSet) -> PodSet | Rejection:
        if not pod_set.group.startswith(PREFIX):
            return pod_set
        group = self._groups.get(pod_set.group)
        if group is None:
            spec = self._dialects.spec_for(pod_set.template)
        elif group.status.phase in ("Failed", "Cancelled") or not group.ours:
            spec = self._composer.hindrance(group, group.census()) or group.spec
        else:
            spec = group.spec
        if isinstance(spec, Rejection):
            return spec
        needs, template, dialects = needs_of(spec), pod_set.template, self._dialects
        own = dialects.topology_of(template)
        if own != NONE and dialects.by_controller(template):
            # The group is made from these annotations, and each pod set's are its own.
            requests = annotated(pod_set.name, template, own)
        else:
            requests = requests_of(pod_set.group, spec, needs, template, dialects.topology_of)
        like, least = (
            (1, 1) if dialects.follows_parallelism(template) else (needs.least_like(template), needs.least)
        )
        return pod_set._replace(min_count=like, gang_min_count=least, topologies=requests)

    def standing(self, pod: Pod, standing: QueueInfo) -> QueueInfo:
        key = self.group(pod) or (pod.uid.rpartition("/")[0] if is_placeholder(pod) else "")
        group = self._groups.get(key) if key else None
        if group is None:
            # A suspended Job's group is made only once it has pods.
            spec = self._dialects.spec_for(pod) if key and pod.uid not in self.cluster.pods else None
            return (
                standing._replace(queue=spec.queue_name)
                if isinstance(spec, PodGroupSpec) and spec.queue_name
                else standing
            )
        spec, created, owner = group.spec, group.stored.metadata.created, pod.shape.owner
        # Members of a basic group are charged one by one, so each may have its own queue.
        queue, priority_class = self.cluster.requested(pod) if group.basic else ("", "")
        standing = standing._replace(
            priority=standing.priority if group.priority is None else group.priority,
            # A Job keeps the place in line that it had before its group was made.
            since=min(created, standing.since) if owner and owner.kind == JOB.name else created,
            queue=spec.queue_name or standing.queue or queue or group.requested[0],
            priority_class=spec.priority_class_name
            or standing.priority_class
            or priority_class
            or group.requested[1],
        )
        if spec.max_run_seconds is None:
            return standing
        started = epoch(group.status.start_time) if group.started else None
        return standing._replace(run_seconds=spec.max_run_seconds, started=started)

    def admission(self, pod: Pod) -> Admission | None:
        group = self._groups.get(self.cluster.group_of(pod.uid))
        if group is None or not group.started:
            return None
        replaces = group.short or group.led or (group.broken and group.needs.subgroup(pod) in group.broken)
        return Admission(group.key) if replaces else None

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        group = self._groups.get(unit.afresh or unit.group) if unit.group else None
        if group is None:
            return (option,)
        if RANKED not in option.notes and (
            pods := ranked(group, unit, option.members, self._dialects.topology_of)
        ):
            if _TOPOLOGY in self.cluster.config.plugins.disabled:
                return (
                    Rejection(
                        f"its topology needs the plugin {_TOPOLOGY}, which is disabled", reason=INVALID_GROUP
                    ),
                )
            option = option._replace(notes={**option.notes, RANKED: pods})
        if is_placeholder(option.members[-1].pod):
            usable = self._min_resources.usable_nodes()
            members = (m.within(usable, UNUSABLE) if is_placeholder(m.pod) else m for m in option.members)
            option = option._replace(members=tuple(members))
        elif group.started and not (unit.pod_sets or unit.afresh):
            # Should the attempt end before the bind lands, any leader can tell that the pod belongs to it.
            stamp = {JOINED: str(group.attempt)}
            members = (m._replace(pod=self.cluster.vary(m.pod, annotations=stamp)) for m in option.members)
            option = option._replace(members=tuple(members))
        sizes = [option]
        if isinstance(unit.detail, Start) and (len(unit.detail.ways) > 1 or unit.detail.everyone):
            sizes = [_only(option, way) for way in unit.detail.ways]
            if unit.detail.everyone and ONCE_CLEARED not in option.notes:
                larger = _only(option, unit.detail.everyone)
                if larger.need > sizes[0].need and self.cluster.fits(self, unit, larger):
                    sizes.insert(0, larger)
        elif len(option.members) > option.need:
            # Quota is asked for all of an option's members, and may have room for only those that must start.
            least = option._replace(members=option.members[: option.need])
            sizes = [least] if ONCE_CLEARED in option.notes else [option, least]
        return tuple(sizes)

    def evicted_with(self, victims: Mapping[str, Pod]) -> Iterable[Pod]:
        return self._victims.evicted_with(victims.values())

    def stop(self, victims: Sequence[Pod], cause: Cause) -> Iterable[Stop]:
        return self._victims.stop(victims, cause)

    def observe(self, event: Event) -> None:
        if type(event) is UnitChanged:
            if self._positions.waiting:
                self._positions.changed()
        elif type(event) is UnitTried:
            if event.unit.group in self._groups:
                self._tried(self._groups[event.unit.group], event)
        elif type(event) is NodeChanged:
            self._node_changed(event)
        elif type(event) is ObjectChanged and event.kind is POD_GROUP:
            self._group_changed(event)
        elif type(event) is ObjectChanged and event.kind is JOB:
            if JOB in self._dialects.watches:
                self._dialects.observe(event)
            self._job_changed(event.old, event.new)
        else:
            self._dialects.observe(event)
            if self._groups and type(event) is PodChanged and event.old:
                self._pod_changed(event.old, event.new)

    def _rank(self, group: Group, members: Mapping[str, Pod], waiting: Sequence[Pod]) -> None:
        group.size = len(members)
        live = [pod for pod in members.values() if not pod.finished]
        priority = min((pod.shape.spec.priority for pod in live), default=group.priority)
        # The oldest member that names one speaks for all, so that an unlabelled launcher frees none of quota.
        samples = {pod.shape: pod for pod in sorted(live, key=lambda pod: pod.created)}.values()
        queues, classes = zip(*map(self.cluster.requested, samples), group.requested, strict=True)
        requested = next(filter(None, queues), ""), next(filter(None, classes), "")
        if (priority, requested) != (group.priority, group.requested):
            group.priority, group.requested = priority, requested
            self.cluster.refresh(live)

    def _journal(self, group: Group) -> StatusJournal:
        return StatusJournal(group, self._writer, self._metrics, self._commit_closed)

    def _commit_closed(self, group: Group) -> None:
        self.cluster.refresh(group.census(kept=True).waiting)
        self._regroup(group.key)

    def _regroup(self, key: str) -> None:
        self.cluster.regroup(self, key)

    def _tried(self, group: Group, event: UnitTried) -> None:
        if isinstance(event.outcome, Failure):
            group.failure = event.outcome
            if event.unit.key == group.key:
                self._positions.join(group)
            self._lifecycle.review(group)
        else:
            group.failure = None
            self._positions.leave(group)
            if group.placeholders:
                self._min_resources.use(group, event.outcome)

    def _pod_changed(self, old: Pod, new: Pod | None) -> None:
        group = self._groups.get(self.cluster.group_of(old.uid))
        if group is None:
            return
        loss = group.member_changed(old, new)
        if not (self.cluster.leading and group.started):
            return
        group.loss = group.loss or loss
        # One that ran out of time may have been backfilled, and its room is then another's.
        freed = new is None or (new.phase == "Failed" and new.reason != "DeadlineExceeded")
        if (
            freed
            and old.node
            and not old.finished
            and (loss or group.short)
            and not group.basic
            and group.spec.member_failure_policy == "RestartMember"
        ):
            keep_vacated(group, old)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new is not None and new.pods_done_with != (old.pods_done_with if old else 0):
            keys = {self.cluster.group_of(pod.uid) for pod in self.cluster.pods_of(new.metadata.uid)}
            for key in sorted(keys):
                if key in self._groups and not self._groups[key].started:
                    self._regroup(key)

    def _node_changed(self, event: NodeChanged) -> None:
        old, new = event.old, event.new
        if old and new and takes_placeholders(new) and not takes_placeholders(old):
            # No filter refused this node, so no hint speaks for it.
            for waiter in self._groups.values():
                if waiter.spec.min_resources and waiter.admitted_at is None:
                    self.cluster.wake(waiter.key)
        if self._groups and not (old and new and old.unready_since == new.unready_since):
            node = new or old
            assert node is not None
            for placement in self.cluster.placements(node.name):
                if group := self._groups.get(self.cluster.group_of(placement.pod.uid)):
                    self._lifecycle.review(group)

    def _group_changed(self, event: ObjectChanged[Any]) -> None:
        stored: PodGroup = event.new or event.old  # type: ignore[assignment]
        key = PREFIX + stored.metadata.key
        group = self._groups.get(key)
        if group is not None and event.new is not None:
            self._adopt(group, stored)
            return
        if event.new is not None:
            self._groups[key] = Group(self.cluster, stored)
        elif group is not None:
            del self._groups[key]
            group.deleted = True
            group.pace.done()
            self._positions.leave(group)
            self._min_resources.hold(group, ())
            release_vacated(group)
        self._regroup(key)

    def _adopt(self, group: Group, stored: PodGroup) -> None:
        before = group.stored
        if not group.adopt(stored):
            return
        self._regroup(group.key)
        if before.spec != stored.spec:
            self.cluster.refresh(pod for pod in group.members.values() if not pod.finished)
        if self.cluster.leading and group.ours and before.status.history != stored.status.history:
            self._announce(group, before.status)

    def _announce(self, group: Group, before: PodGroupStatus) -> None:
        """Told from the status as stored, so that a write whose reply was lost has its event too."""
        status, metadata = group.status, group.stored.metadata
        setback = status.reason in FAILURES
        if setback and status.reason != before.reason:
            self._metrics.failures.labels(status.reason).inc()
        if status.start_time and not before.start_time:
            restart = next((t for t in status.history if t.attempt == status.attempt), None)
            since = restart.time.timestamp() if restart and status.attempt > group.first_attempt else None
            self._metrics.wait.observe(max(status.start_time.timestamp() - (since or metadata.created), 0))
        note = f"{status.phase}, attempt {status.attempt}: {status.message}"
        reason = status.reason if setback else status.phase
        self.cluster.record(POD_GROUP, metadata, reason, note, warning=setback)


def _only(option: Option, uids: Sequence[str]) -> Option:
    by_uid = {member.pod.uid: member for member in option.members}
    return option._replace(members=tuple(by_uid[uid] for uid in uids), need=len(uids))
