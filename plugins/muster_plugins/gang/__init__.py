"""Schedules a PodGroup's members as one, and sees the group through its life."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any

import msgspec

from muster.framework import (
    POD_GROUP,
    Cause,
    Cluster,
    Event,
    Failure,
    NodeChanged,
    ObjectChanged,
    Option,
    Plugin,
    Pod,
    PodChanged,
    PodGroup,
    PodGroupStatus,
    Rejection,
    Settings,
    Standing,
    Stop,
    Unit,
    UnitChanged,
    UnitTried,
    epoch,
)
from muster_plugins.gang.dialects import DialectArgs, Dialects
from muster_plugins.gang.dialects.kinds import JOB, Job
from muster_plugins.gang.group import PREFIX, Group
from muster_plugins.gang.health import Health
from muster_plugins.gang.held_room import (
    UNUSABLE,
    MinResources,
    is_slice,
    keep_seat,
    release_seats,
    takes_slices,
)
from muster_plugins.gang.journal import StatusJournal, recover
from muster_plugins.gang.lifecycle import Lifecycle
from muster_plugins.gang.line import Line
from muster_plugins.gang.metrics import FAILURES, GangMetrics
from muster_plugins.gang.status import Writer
from muster_plugins.gang.topology import in_one_domain
from muster_plugins.gang.units import Composer, waiting_unit
from muster_plugins.gang.victims import Victims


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
        self._leading = False
        self._dialects = dialects = Dialects(cluster, args.dialects)
        self._metrics = GangMetrics(cluster, groups)
        self._writer = writer = Writer(cluster, self._adopt)
        self._min_resources = room = MinResources(cluster, args.min_resources_hold_seconds)
        self._composer = Composer(cluster, writer, room, self._journal)
        health = Health(cluster, dialects.group_name)
        self._lifecycle = Lifecycle(cluster, groups, writer, room, health, self._journal, self._regroup)
        self._victims = Victims(cluster, groups, writer, self._lifecycle.mark)
        self._line = Line(cluster, self._lifecycle.mark)
        self.watches = [POD_GROUP, JOB, *dialects.watches]
        self.observes = [POD_GROUP, JOB, PodChanged, NodeChanged, UnitChanged, UnitTried, *dialects.observes]

    async def start(self) -> None:
        self._leading = True
        groups = [group for group in self._groups.values() if group.ours]
        await recover(self.cluster, groups, self._journal)
        for group in groups:
            if not group.ended:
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
                self._line.leave(group)
            self._lifecycle.mark(group)
        elif waiting:
            units = waiting_unit(self.cluster, key, waiting, self._dialects.why_missing(waiting[0]))
        else:
            units = []
        if held_back := {unit.waits.reason: len(unit.pods) for unit in units if unit.waits}:
            self._metrics.held_back[key] = held_back
        else:
            self._metrics.held_back.pop(key, None)
        return units

    def standing(self, pod: Pod, standing: Standing) -> Standing:
        if not self._groups:
            return standing
        # The UID of a slice of minResources begins with its group's key.
        group = self._groups.get(self.cluster.group_of(pod.uid) or pod.uid.rpartition("/")[0])
        if group is None:
            return standing
        spec = group.spec
        standing = standing._replace(
            priority=group.priority,
            # A replacement goes before all of its priority, since the rest of its gang idles meanwhile.
            since=0 if group.short and not pod.node else group.stored.metadata.created,
            queue=spec.queue_name or standing.queue,
            priority_class=spec.priority_class_name or standing.priority_class,
        )
        if spec.max_run_seconds is None:
            return standing
        return standing._replace(run_seconds=spec.max_run_seconds, started=epoch(group.status.start_time))

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        group = self._groups.get(unit.group) if unit.group else None
        if group is None:
            return (option,)
        if is_slice(option.members[-1].pod):
            usable = self._min_resources.usable_nodes()
            members = (m.within(usable, UNUSABLE) if is_slice(m.pod) else m for m in option.members)
            option = option._replace(members=tuple(members))
        sizes = [option]
        if len(option.members) > option.need:
            # Quota is asked for all of an option's members, and may have room for only those that must start.
            sizes.append(option._replace(members=option.members[: option.need]))
        if group.spec.topology.key:
            return (confined for size in sizes for confined in in_one_domain(group, size))
        return tuple(sizes)

    def falls_with(self, victims: Mapping[str, Pod]) -> Iterable[Pod]:
        return self._victims.falls_with(victims.values())

    def stop(self, victims: Sequence[Pod], cause: Cause) -> Iterable[Stop]:
        return self._victims.stop(victims, cause)

    def observe(self, event: Event) -> None:
        if type(event) is UnitChanged:
            if self._line.waiting:
                self._line.changed()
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
        priorities = (pod.shape.spec.priority for pod in members.values() if not pod.finished)
        priority = min(priorities, default=group.priority)
        if priority != group.priority:
            group.priority = priority
            self.cluster.refresh(waiting)

    def _journal(self, group: Group) -> StatusJournal:
        return StatusJournal(group, self._writer, self._metrics, self._commit_closed)

    def _commit_closed(self, group: Group) -> None:
        self.cluster.refresh(group.census(kept=True).waiting)
        self._regroup(group.key)

    def _regroup(self, key: str) -> None:
        self.cluster.regroup(self, key)

    def _tried(self, group: Group, event: UnitTried) -> None:
        if isinstance(event.outcome, Failure):
            group.failure, group.lane = event.outcome, event.unit.standing.lane
            if event.unit.key == group.key:
                self._line.join(group)
            self._lifecycle.mark(group)
        else:
            group.failure = None
            self._line.leave(group)
            if group.slices:
                self._min_resources.use(group, event.outcome)

    def _pod_changed(self, old: Pod, new: Pod | None) -> None:
        group = self._groups.get(self.cluster.group_of(old.uid))
        if group is None:
            return
        loss = group.member_changed(old, new)
        if not (self._leading and group.started):
            return
        group.loss = group.loss or loss
        freed = new is None or new.phase == "Failed"
        if (
            freed
            and old.node
            and not old.finished
            and (loss or group.short)
            and not group.basic
            and group.spec.member_failure_policy == "RestartMember"
        ):
            keep_seat(group, old)

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        if new is not None and new.pods_done_with != (old.pods_done_with if old else 0):
            keys = {self.cluster.group_of(pod.uid) for pod in self.cluster.pods_of(new.metadata.uid)}
            for key in sorted(keys):
                if key in self._groups and not self._groups[key].started:
                    self._regroup(key)

    def _node_changed(self, event: NodeChanged) -> None:
        old, new = event.old, event.new
        if old and new and takes_slices(new) and not takes_slices(old):
            # No filter refused this node, so no hint speaks for it.
            for waiter in self._groups.values():
                if waiter.spec.min_resources and waiter.admitted_at is None:
                    self.cluster.wake(waiter.key)
        if self._groups and not (old and new and old.unready_since == new.unready_since):
            node = new or old
            assert node is not None
            for placement in self.cluster.placements(node.name):
                if group := self._groups.get(self.cluster.group_of(placement.pod.uid)):
                    self._lifecycle.mark(group)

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
            self._line.leave(group)
            self._min_resources.hold(group, ())
            release_seats(group)
        self._regroup(key)

    def _adopt(self, group: Group, stored: PodGroup) -> None:
        before = group.stored
        was_started = group.started
        if not group.adopt(stored):
            return
        # A standby may hear of the next attempt's pods before it hears of this.
        if self._leading and group.ours and was_started and not (group.started or group.ended):
            group.doom_stragglers()
        self._regroup(group.key)
        if before.spec != stored.spec:
            self.cluster.refresh(group.census().waiting)
        if self._leading and group.ours and before.status.history != stored.status.history:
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
