"""What this process knows of one PodGroup, and the count of its members."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from muster.framework import (
    ATTEMPT_LABEL,
    JOB,
    POD_GROUP,
    Cluster,
    Failure,
    GangPolicy,
    OwnerReference,
    Placement,
    Pod,
    PodGroup,
    PodGroupSpec,
    PodGroupStatus,
    Rejection,
    Role,
    SchedulingPolicy,
    epoch,
    labels,
    object_key,
)
from muster_plugins.gang.composite import as_started, needs_of
from muster_plugins.gang.dialects.leader_worker_set import LEADER, WORKERS
from muster_plugins.gang.dialects.markers import DIALECT_LABEL, Dialect
from muster_plugins.gang.needs import Headcount, Needs

PREFIX = "podgroup/"
# On a member that was bound alone into a running gang: the attempt that it joined.
JOINED = "muster.dev/joined-attempt"
# How long a member that is being evicted alone counts as gone, if the watch does not show it go.
_DISMISSAL_SECONDS = 30


class Loss(NamedTuple):
    reason: str
    message: str
    owner: OwnerReference | None = None


@dataclass(slots=True)
class Census:
    """The members of the current attempt, by what has become of them."""

    needs: Needs
    waiting: list[Pod] = field(default_factory=list)
    # On a node, and neither ended nor on their way out.
    bound: list[Pod] = field(default_factory=list)
    failed: list[Pod] = field(default_factory=list)
    succeeded: int = 0
    # By role and subgroup.
    succeeded_as: Counter[str] = field(default_factory=Counter)
    _count: Headcount | None = None

    @property
    def counted(self) -> int:
        """How many have a node or have succeeded."""
        return len(self.bound) + self.succeeded

    @property
    def count(self) -> Headcount:
        """What those amount to."""
        if self._count is None:
            self._count = self.count_with(self.bound)
        return self._count

    def count_with(self, pods: Collection[Pod]) -> Headcount:
        """What these amount to, with those that have succeeded."""
        return self.needs.count(self.succeeded, self.succeeded_as).plus(pods)

    @property
    def short(self) -> bool:
        return self.count.lack is not None

    def placed(self, cluster: Cluster) -> list[Pod]:
        """Those that are bound or being bound."""
        return [*self.bound, *(pod for pod in self.waiting if cluster.placement(pod.uid))]


class Group:
    def __init__(self, cluster: Cluster, stored: PodGroup) -> None:
        self.cluster = cluster
        self.key = PREFIX + stored.metadata.key
        # The newest version seen, from the watch or in a reply: never older than this process's last write.
        self.stored = stored
        self.deleted = False
        # The lowest among its members. None until it has had any.
        self.priority: int | None = None
        self.size = 0
        # The LocalQueue and WorkloadPriorityClass that its members name.
        self.requested = "", ""
        # While either is set, that task alone writes the status.
        self.committing = self.evicting = False
        # Why its members are not tried, and why they did not fit when they were.
        self.blocked: Rejection | None = None
        self.failure: Failure | None = None
        self.position: int | None = None
        # It has started, and is below its own minCount or a role's.
        self.short = False
        # The subgroups that are placed in part.
        self.broken: set[str] = set()
        # Members that are bound though the watch has yet to show it.
        self.landed: set[str] = set()
        # Members that are being evicted alone, and since when.
        self.dismissed: dict[str, float] = {}
        # The member that a dry run last refused, which goes last when there is a choice.
        self.refused = ""
        self.pace = cluster.pace(POD_GROUP)
        self.quiet_writes = 0
        self.written_at = cluster.now()
        self.evicting_pods = _evicting(stored)
        self._succeeded: set[str] = set()
        self._census: Census | None = None
        self._terms = self._held_to()
        self.needs = needs_of(self._terms)
        self._begin_attempt()

    def _begin_attempt(self) -> None:
        # A loss that the failure policy has yet to act on.
        self.loss: Loss | None = None
        self.most_counted = 0
        self.node_missing_since: dict[str, float] = {}
        self.broken_since: dict[str, float] = {}
        # What is left of minResources. None until this process has held it.
        self.placeholders: list[Placement] | None = None
        # Members that succeeded and have been deleted since.
        self._departed = 0
        self._departed_as: Counter[str] = Counter()

    @property
    def name(self) -> str:
        return self.stored.metadata.name

    @property
    def namespace(self) -> str:
        return self.stored.metadata.namespace

    @property
    def spec(self) -> PodGroupSpec:
        return self.stored.spec

    @property
    def status(self) -> PodGroupStatus:
        return self.stored.status

    @property
    def members(self) -> Mapping[str, Pod]:
        return {} if self.deleted else self.cluster.members(self.key)

    @property
    def ours(self) -> bool:
        """Of several installs the first to write the status has the group, for as long as it has members."""
        status = self.status
        if not status.scheduler or status.scheduler in self.cluster.config.scheduler_names:
            return True
        return bool(self.members) and not (status.members or status.commit or status.eviction or self.started)

    @property
    def basic(self) -> bool:
        return self.spec.scheduling_policy.gang is None

    @property
    def led(self) -> bool:
        """Whether it is a LeaderWorkerSet's, and so of no use in part."""
        return self.stored.metadata.labels.get(DIALECT_LABEL) == Dialect.LEADER_WORKER_SET and not self.basic

    @property
    def late_workers(self) -> int:
        """How many workers are made only once their leader has started."""
        return self.needs.size(f"{WORKERS}/") if self.led else 0

    def failure_policy(self, census: Census) -> str:
        # Workers are deleted with their leader, so the next leader must not be taken for a replacement.
        if self.led and (lack := census.count.lack) and lack.role and lack.role.name == LEADER:
            return "RestartGroup"
        return self.spec.member_failure_policy

    @property
    def first_attempt(self) -> int:
        return _attempt(self.stored.metadata.labels) or 1

    @property
    def attempt(self) -> int:
        return self.status.attempt or self.first_attempt

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed", "Cancelled")

    @property
    def started(self) -> bool:
        return self.status.start_time is not None and not self.ended

    @property
    def admitted_at(self) -> float | None:
        admitted = self.status.condition("Admitted")
        return epoch(admitted.last_transition_time) if admitted and admitted.status == "True" else None

    @property
    def min_count(self) -> int:
        """Raising it must not turn a gang that runs into one that has failed."""
        wanted = self.spec.min_count
        return min(wanted, self.status.min_count or wanted) if self.started else wanted

    def _held_to(self) -> PodGroupSpec:
        """The part of the spec that says what it needs, as far as this attempt is held to it."""
        spec = self.spec
        if composite := spec.composite:
            held = as_started(composite, self.status.role_min_counts or {}) if self.started else composite
            return PodGroupSpec(topology=spec.topology, disruption_mode=spec.disruption_mode, composite=held)
        return PodGroupSpec(SchedulingPolicy(GangPolicy(self.min_count)), roles=self._roles())

    def _roles(self) -> tuple[Role, ...]:
        """Nor must adding a role, or raising its minimum."""
        if not self.started:
            return self.spec.roles
        held = self.status.role_min_counts or {}
        return tuple(
            replace(role, min_count=min(role.min_count, held[role.name]))
            for role in self.spec.roles
            if role.name in held
        )

    @property
    def cancel_at(self) -> float | None:
        timeout = self.spec.schedule_timeout_seconds
        # Only a group that has started at some time has this condition.
        if timeout is None or self.status.start_time or self.status.condition("Healthy"):
            return None
        return self.stored.metadata.created + timeout

    def adopt(self, stored: PodGroup) -> bool:
        """False if it is no newer than the version in hand."""
        new, old = stored.metadata.resource_version, self.stored.metadata.resource_version
        if (len(new), new) <= (len(old), old):
            return False
        before = self.status
        self.stored, self.evicting_pods, self._census = stored, _evicting(stored), None
        if (terms := self._held_to()) != self._terms:
            self._terms, self.needs = terms, needs_of(terms)
        reopened = before.start_time and not self.status.start_time
        if reopened or before.attempt not in (0, self.status.attempt):
            self._begin_attempt()
        return True

    def stale(self, pod: Pod) -> bool:
        return self._of_earlier_attempt(pod) or self.joined_too_late(pod)

    def _of_earlier_attempt(self, pod: Pod) -> bool:
        return 0 < _attempt(pod.shape.labels) < self.attempt

    def joined_too_late(self, pod: Pod) -> bool:
        """Whether it was bound into an attempt that was ending, after the list of its victims was made."""
        return bool(pod.node) and 0 < _attempt(pod.shape.annotations, JOINED) < self.attempt

    def is_next_run(self, census: Census) -> bool:
        """Whether all members have ended, and those that wait are another Job's, such as a CronJob's next."""
        if census.bound or not census.waiting or census.short or self.basic:
            return False
        earlier = {pod.shape.owner for pod in self.members.values() if pod.finished}
        later = {pod.shape.owner for pod in census.waiting}
        return earlier.isdisjoint(later) and all(
            owner and owner.kind == JOB.name for owner in earlier | later
        )

    def member_changed(self, old: Pod, new: Pod | None) -> Loss | None:
        """The loss that this change is, if the member was running and muster did not stop it."""
        self._census = None
        uid = old.uid
        was_bound = bool(old.node) or uid in self.landed
        expected = uid in self.evicting_pods or self.is_dismissed(uid) or self.stale(old)
        if new is None or new.node:
            self.landed.discard(uid)
        if new is None:
            self.dismissed.pop(uid, None)
            if uid in self._succeeded:
                self._succeeded.remove(uid)
                if self.started and uid not in self.status.earlier_members:
                    self._departed += 1
                    self._departed_as.update(self.needs.keys(old))
        elif new.phase == "Succeeded" and not old.deleting:
            self._succeeded.add(uid)
            return None
        if expected or not was_bound or old.deleting or old.finished:
            return None
        if new is not None and new.phase == "Failed":
            return failure_of(new)
        if new is None or new.deleting:
            return Loss("MemberVanished", f"member {old.name} was deleted", old.shape.owner)
        return None

    def is_dismissed(self, uid: str) -> bool:
        return uid in self.dismissed and self.cluster.now() < self.dismissed[uid] + _DISMISSAL_SECONDS

    def dismissed_members(self) -> list[Pod]:
        """Those that are being evicted alone, and do not show it yet."""
        pods = map(self.members.get, filter(self.is_dismissed, self.dismissed))
        return [pod for pod in pods if pod and not pod.deleting]

    def census(self, *, kept: bool = False) -> Census:
        """With `kept`, the last one if no member has changed since."""
        if kept and self._census is not None:
            return self._census
        census = self._census = Census(self.needs)
        later, earlier = self.attempt > 1, frozenset(self.status.earlier_members)
        for uid, pod in self.members.items():
            if uid in self.evicting_pods or uid in earlier or (later and self.stale(pod)):
                continue
            if pod.phase == "Succeeded":
                # A pod that exits cleanly because it is being deleted has not done its work.
                if not pod.deleting or uid in self._succeeded:
                    self._succeeded.add(uid)
                    census.succeeded += 1
                    if self.needs.roles:
                        census.succeeded_as.update(self.needs.keys(pod))
            elif pod.phase == "Failed":
                census.failed.append(pod)
            elif not pod.deleting:
                (census.bound if pod.node or uid in self.landed else census.waiting).append(pod)
        if self.started:
            self._departed = max(self._departed, (self.status.succeeded or 0) - census.succeeded)
            census.succeeded += self._departed
            self._departed_as |= Counter(self.status.role_succeeded) - census.succeeded_as
            census.succeeded_as += self._departed_as
        else:
            # These lead to a Job that has completed, which has no other pod to be found by.
            succeeded = (
                pod
                for uid, pod in self.members.items()
                if pod.phase == "Succeeded" and uid not in earlier and not self._of_earlier_attempt(pod)
            )
            done, done_as = self._done_with(chain(census.waiting, census.bound, succeeded))
            census.succeeded = max(census.succeeded, done)
            census.succeeded_as |= done_as
        return census

    def _done_with(self, members: Iterable[Pod]) -> tuple[int, Counter[str]]:
        """A Job does not replace pods that succeeded in an earlier attempt, even once they are deleted."""
        jobs, done = self.cluster.objects(JOB), {}
        # Those pods are taken to have had the roles that all of the Job's others have.
        keys: dict[str, set[str]] = {}
        for shape, pod in {pod.shape: pod for pod in members}.items():
            if (owner := shape.owner) and owner.kind == JOB.name:
                job = jobs.get(object_key(shape.namespace, owner.name))
                if job is not None and job.metadata.uid == owner.uid:
                    done[owner.uid] = job.pods_done_with
                    own = self.needs.keys(pod)
                    keys.setdefault(owner.uid, set(own)).intersection_update(own)
        done_as: Counter[str] = Counter()
        for uid, count in done.items():
            done_as.update(dict.fromkeys(keys[uid], count))
        return sum(done.values()), done_as


def failure_of(pod: Pod) -> Loss:
    cause = f" ({pod.reason})" if pod.reason else ""
    return Loss("MemberFailed", f"member {pod.name} failed{cause}", pod.shape.owner)


def _attempt(marks: Mapping[str, str], key: str = ATTEMPT_LABEL) -> int:
    return labels.positive(marks.get(key)) or 0


def _evicting(stored: PodGroup) -> frozenset[str]:
    return frozenset(stored.status.eviction.pods if stored.status.eviction else ())
