"""From pods to units: which of this scheduler's pods wait, and with whom."""

from collections.abc import Iterable
from itertools import islice

from muster.core.binding.conditions import Conditions
from muster.core.holds.timeline import Timeline, claim_keys
from muster.core.queue.entry import State
from muster.core.queue.queue import Queue
from muster.core.runtime.faults import Faults, PluginFault
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.writes import pause
from muster.core.state.owners import Owners
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet, Slot
from muster.framework.units import SCHEDULER_ERROR, Admission, PodSet, QueueInfo, Rejection, Unit
from muster.model.pod import Pod

_BATCH = 256


class Group:
    __slots__ = ("alone", "commits", "gangs", "key", "members", "slot", "units", "waiting")

    def __init__(self, key: str, slot: Slot) -> None:
        self.key = key
        self.slot = slot
        self.members: dict[str, Pod] = {}
        # UIDs of the members that wait, and of those among them that are in the queue by themselves.
        self.waiting: dict[str, None] = {}
        self.alone: set[str] = set()
        self.units: set[str] = set()
        # The keys of the groups that its pod sets name.
        self.gangs: set[str] = set()
        # While its own commit is open, a group is not composed again.
        self.commits = 0


class Intake:
    def __init__(
        self,
        names: Iterable[str],
        pods: dict[str, Pod],
        cache: Placements,
        queue: Queue,
        plugins: PluginSet,
        conditions: Conditions,
        holds: Timeline,
        owners: Owners,
        tasks: Tasks,
        faults: Faults,
    ) -> None:
        self._names = frozenset(names)
        self._pods = pods
        self._cache = cache
        self._queue = queue
        self._plugins = plugins
        self._conditions = conditions
        self._holds = holds
        self._owners = owners
        self._tasks = tasks
        self._faults = faults
        # A standby can read no owner, so it takes pods in without.
        self._reads_owners = False
        # The pods whose owners are being read; and those for which that has just been done.
        self._looking_up: set[str] = set()
        self._looked_up: set[str] = set()
        # By the key of a gang, the groups whose pod sets name it.
        self._dependents: dict[str, dict[str, None]] = {}
        self._composing: Group | None = None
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

    async def start(self) -> None:
        self._reads_owners = True
        units = (entry.unit for entry in self._queue.entries.values())
        pods = [pod for unit in units for pod in unit.pods if self._owners.unknown(pod)]
        for pod, known in zip(pods, await self._tasks.gather(map(self._owners.look_up, pods)), strict=True):
            self._dirty_pods[pod.uid] = None
            if not known:
                # It is taken in as a new pod, which waits for its owners.
                self._queue.remove(pod.uid)
                if group := self.group_of.get(pod.uid):
                    group.waiting.pop(pod.uid, None)

    def regroup(self, slot: Slot, key: str) -> Group:
        group = self.groups.get(key)
        if group is None:
            group = self.groups[key] = Group(key, slot)
        self._dirty_groups[key] = None
        return group

    def key_of(self, uid: str) -> str:
        group = self.group_of.get(uid)
        return group.key if group else ""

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

    def standing(self, pod: Pod) -> QueueInfo:
        spec = pod.shape.spec
        standing = QueueInfo(
            spec.priority, pod.created, spec.active_deadline_seconds, "", "", "", pod.started
        )
        user, scavenger = self._owners.submitted(pod)
        if user or scavenger:
            standing = standing._replace(user=user, scavenger=scavenger)
        for slot in self._plugins.with_hook["standing"]:
            try:
                standing = slot.plugin.standing(pod, standing)
            except Exception as error:
                raise self._faults.report(slot.name, "standing", error) from error
        return standing

    def admission(self, pod: Pod) -> Admission | None:
        for slot in self._plugins.with_hook["admission"]:
            admission: Admission | None = self._plugins.call(slot, slot.plugin.admission, pod)
            if admission:
                return admission
        return None

    def pod_set(self, pod_set: PodSet) -> PodSet | Rejection:
        """The group that is being composed is composed again when the pod set's gang changes."""
        for slot in self._plugins.with_hook["group"]:
            if key := self._plugins.call(slot, slot.plugin.group, pod_set.template):
                if (group := self._composing) and group.key != key:
                    self._dependents.setdefault(key, {})[group.key] = None
                    group.gangs.add(key)
                pod_set = pod_set._replace(group=key)
                break
        for slot in self._plugins.with_hook["pod_set"]:
            amended: PodSet | Rejection = self._plugins.call(slot, slot.plugin.pod_set, pod_set)
            if isinstance(amended, Rejection):
                return amended
            pod_set = amended
        return pod_set

    def alone(self, pod: Pod, waits: Rejection | None = None) -> Unit:
        group = self.group_of.get(pod.uid)
        key = group.key if group else ""
        try:
            unit = Unit(pod.uid, (pod,), 1, self.standing(pod), key, waits)
            if group or pod.shape.owner:
                self._admit(unit)
        except PluginFault as fault:
            return Unit(
                pod.uid, (pod,), 1, QueueInfo(pod.shape.spec.priority, pod.created), key, _error(fault)
            )
        return unit

    def _admit(self, unit: Unit) -> None:
        """The one rule for what continues admitted work: a plugin says so, or room is held for its pods."""
        samples = {pod.shape.owner: pod for pod in reversed(unit.pods) if pod.uid in self._pods}
        unit.admission = next(filter(None, map(self.admission, samples.values())), None)
        # Placeholders continue nothing, unless room has been handed to their very unit.
        handed = (own := self._holds.by_owner.get(unit.key)) is not None and own.claim_key == unit.key
        if (
            (samples or handed)
            and unit.admission is None
            and (key := self._holds.claim_for(claim_keys(unit)))
        ):
            unit.admission = Admission(key)

    async def _look_up(self, pod: Pod) -> None:
        self._looking_up.add(pod.uid)
        failures = 0
        while pod.uid in self._pods and not await self._owners.look_up(pod):
            await pause(self._tasks, failures := failures + 1)
        self._looking_up.discard(pod.uid)
        self._looked_up.add(pod.uid)
        self._dirty_pods[pod.uid] = None

    def _awaits_owners(self, pod: Pod, group: Group | None) -> bool:
        """Until its owners are known, a new pod could be charged to no queue or the wrong one."""
        uid = pod.uid
        if uid not in self._looking_up and self._reads_owners and self._owners.unknown(pod):
            self._tasks.start(self._look_up(pod))
        waits_already = uid in self._queue.entries or (group is not None and uid in group.waiting)
        return uid in self._looking_up and not waits_already

    def _take_in(self, uid: str) -> None:
        pod = self._pods.get(uid)
        looked_up = uid in self._looked_up
        self._looked_up.discard(uid)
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

        if pod is None or pod.node or pod.deleting or pod.finished or uid in self._cache.by_uid:
            entry = self._queue.entries.get(uid)
            if entry is not None and entry.state is not State.COMMITTING:
                self._queue.remove(uid)
            if pod is None or pod.node:
                self._conditions.forget(uid)
                self._owners.forget(uid)
        elif pod.shape.owner and not looked_up and self._awaits_owners(pod, group):
            return
        else:
            self._owners.remember(pod)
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
        self._dirty_groups.update(self._dependents.get(group.key, ()))
        while group.gangs:
            del self._dependents[gang := group.gangs.pop()][group.key]
            if not self._dependents[gang]:
                del self._dependents[gang]
        placed = self._cache.by_uid
        waiting = [group.members[uid] for uid in group.waiting if uid not in placed]
        waiting.sort(key=lambda pod: pod.created)
        try:
            self._composing = group
            units = list(group.slot.plugin.compose(group.key, group.members, waiting))
            for unit in units:
                unit.group = group.key
                self._admit(unit)
        except Exception as error:
            waits = _error(self._faults.report(group.slot.name, "compose", error))
            units = [Unit(group.key, tuple(waiting), 1, QueueInfo(0, 0), waits=waits)] if waiting else []
        self._composing = None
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
        if not (group.members or units or group.gangs):
            del self.groups[group.key]

    def _put(self, unit: Unit) -> None:
        self._queue.put(unit)
        if unit.waits is not None:
            self._conditions.show(unit.pods, unit.waits.reason, unit.waits.message)


def _error(fault: PluginFault) -> Rejection:
    return Rejection(str(fault), reason=SCHEDULER_ERROR)
