"""From pods to units: which of this scheduler's pods wait, and with whom."""

from collections.abc import Iterable
from itertools import islice

from muster.core.conditions import Conditions
from muster.core.entry import State
from muster.core.faults import Faults, PluginFault
from muster.core.plugin_set import PluginSet, Slot
from muster.core.queue import Queue
from muster.core.room import Room
from muster.framework.units import SCHEDULER_ERROR, Rejection, Standing, Unit
from muster.model.pod import Pod

_BATCH = 256


class Group:
    __slots__ = ("alone", "commits", "key", "members", "slot", "units", "waiting")

    def __init__(self, key: str, slot: Slot) -> None:
        self.key = key
        self.slot = slot
        self.members: dict[str, Pod] = {}
        # UIDs of the members that wait, and of those among them that are in the queue by themselves.
        self.waiting: dict[str, None] = {}
        self.alone: set[str] = set()
        self.units: set[str] = set()
        # While its own commit is open, a group is not composed again.
        self.commits = 0


class Intake:
    def __init__(
        self,
        names: Iterable[str],
        pods: dict[str, Pod],
        room: Room,
        queue: Queue,
        plugins: PluginSet,
        conditions: Conditions,
        faults: Faults,
    ) -> None:
        self._names = frozenset(names)
        self._pods = pods
        self._room = room
        self._queue = queue
        self._plugins = plugins
        self._conditions = conditions
        self._faults = faults
        self.groups: dict[str, Group] = {}
        self.group_of: dict[str, Group] = {}
        self._dirty_pods: dict[str, None] = {}
        self._dirty_groups: dict[str, None] = {}

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        pod = new or old
        assert pod is not None
        if pod.shape.spec.scheduler_name not in self._names:
            return
        group = self.group_of.get(pod.uid)
        if group is not None and new is not None:
            group.members[pod.uid] = new
        if (
            old is None
            or new is None
            or old.shape is not new.shape
            or old.node != new.node
            or old.deleting != new.deleting
            or old.phase != new.phase
        ):
            self._dirty_pods[pod.uid] = None

    def refresh(self, pods: Iterable[Pod] | None) -> None:
        if pods is None:
            pods = [pod for pod in self._pods.values() if not pod.node]
            self._dirty_groups.update(dict.fromkeys(self.groups))
        for pod in pods:
            if pod.shape.spec.scheduler_name in self._names:
                self._dirty_pods[pod.uid] = None

    def regroup(self, slot: Slot, key: str) -> Group:
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = Group(key, slot)
        self._dirty_groups[key] = None
        return group

    def commit_opened(self, unit: Unit) -> None:
        group = self.groups.get(unit.group)
        if group is not None and unit.key in group.units:
            group.commits += 1

    def commit_closed(self, unit: Unit) -> None:
        group = self.groups.get(unit.group)
        if group is not None:
            if unit.key in group.units:
                group.commits -= 1
            self._dirty_groups[group.key] = None
        self.refresh(unit.pods)

    @property
    def behind(self) -> bool:
        return bool(self._dirty_pods or self._dirty_groups)

    def run(self) -> bool:
        """Take in some of the changes. False if there were none, so that the queue is up to date."""
        if self._dirty_pods:
            if len(self._dirty_pods) <= _BATCH:
                uids, self._dirty_pods = list(self._dirty_pods), {}
            else:
                uids = list(islice(self._dirty_pods, _BATCH))
                for uid in uids:
                    del self._dirty_pods[uid]
            for uid in uids:
                self._take_in(uid)
        elif self._dirty_groups:
            for key in list(islice(self._dirty_groups, _BATCH // 16)):
                del self._dirty_groups[key]
                if key in self.groups:
                    self._compose(self.groups[key])
        else:
            return False
        return True

    def standing(self, pod: Pod) -> Standing:
        spec = pod.shape.spec
        standing = Standing(spec.priority, pod.created, spec.active_deadline_seconds, "", "", "", pod.started)
        for slot in self._plugins.with_hook["standing"]:
            try:
                standing = slot.plugin.standing(pod, standing)
            except Exception as error:
                raise self._faults.report(slot.name, "standing", error) from error
        return standing

    def alone(self, pod: Pod, waits: Rejection | None = None) -> Unit:
        group = self.group_of.get(pod.uid)
        try:
            standing = self.standing(pod)
        except PluginFault as fault:
            standing, waits = Standing(pod.shape.spec.priority, pod.created), _error(fault)
        return Unit(pod.uid, (pod,), 1, standing, group.key if group else "", waits)

    def _take_in(self, uid: str) -> None:
        pod = self._pods.get(uid)
        waits = None
        group = None
        if pod is not None:
            try:
                group = self._group_for(pod)
            except PluginFault as fault:
                waits = _error(fault)
        former = self.group_of.get(uid)
        if former is not None:
            former.alone.discard(uid)
            if former is not group:
                del self.group_of[uid], former.members[uid]
                former.waiting.pop(uid, None)
                self._dirty_groups[former.key] = None
        if group is not None and pod is not None:
            self.group_of[uid] = group
            group.members[uid] = pod

        if pod is None or pod.node or pod.deleting or pod.finished or uid in self._room.by_uid:
            entry = self._queue.entries.get(uid)
            if entry is not None and entry.state is not State.COMMITTING:
                self._queue.remove(uid)
            if pod is None or pod.node:
                self._conditions.forget(uid)
        else:
            waits = waits or self._plugins.profile(pod.shape).gate
            if group is not None and waits is None:
                group.waiting[uid] = None
                return
            self._put(self.alone(pod, waits))
        if group is not None:
            group.waiting.pop(uid, None)

    def _group_for(self, pod: Pod) -> Group | None:
        for slot in self._plugins.with_hook["group"]:
            try:
                key = slot.plugin.group(pod)
            except Exception as error:
                raise self._faults.report(slot.name, "group", error) from error
            if key:
                return self.regroup(slot, key)
        return None

    def _compose(self, group: Group) -> None:
        if group.commits:
            return
        placed = self._room.by_uid
        waiting = [group.members[uid] for uid in group.waiting if uid not in placed]
        waiting.sort(key=lambda pod: pod.created)
        try:
            units = list(group.slot.plugin.compose(group.key, group.members, waiting))
        except Exception as error:
            waits = _error(self._faults.report(group.slot.name, "compose", error))
            units = [Unit(group.key, tuple(waiting), 1, Standing(0, 0), waits=waits)] if waiting else []
        keys = {unit.key for unit in units}
        for key in group.units - keys:
            self._queue.remove(key)
        group.units = keys
        together = {pod.uid for unit in units for pod in unit.pods}
        for uid in together:
            if uid not in keys and uid in self._queue.entries:
                self._queue.remove(uid)
        group.alone -= together
        for unit in units:
            unit.group = group.key
            self._put(unit)
        for pod in waiting:
            if pod.uid not in together and pod.uid not in group.alone:
                group.alone.add(pod.uid)
                self._put(self.alone(pod))
        if not group.members and not units:
            del self.groups[group.key]

    def _put(self, unit: Unit) -> None:
        self._queue.put(unit)
        if unit.waits is not None:
            self._conditions.show(unit.pods, unit.waits.reason, unit.waits.message)


def _error(fault: PluginFault) -> Rejection:
    return Rejection(str(fault), reason=SCHEDULER_ERROR)
