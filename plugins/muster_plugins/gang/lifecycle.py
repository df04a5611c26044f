"""Moves each group through its phases, and finishes what its status journals."""

from collections.abc import Callable, Iterable, Mapping

from msgspec.structs import replace

from muster.framework import (
    POD,
    SLICE_FULL,
    Cause,
    Cluster,
    Controller,
    OpenEviction,
    Pod,
    PodGroupStatus,
    Retry,
    backoff,
    is_new_reason,
)
from muster_plugins.gang.group import Census, Group
from muster_plugins.gang.health import START_TIMEOUT, Health
from muster_plugins.gang.held_room import MinResources, release_vacated
from muster_plugins.gang.journal import StatusJournal, recover
from muster_plugins.gang.outlook import lasting_refusal
from muster_plugins.gang.status import Writer, counts, entering, eviction, moment, starting, stopping
from muster_plugins.gang.topology import domain_of
from muster_plugins.gang.units import INVALID_GROUP, MEMBERS_GATED, WAITING_FOR_MEMBERS

# Members usually follow their group at once, which then needs no PendingGroup status.
_GRACE_SECONDS = 0.2
_WAITING = ("PendingGroup", "WaitingCapacity")
# A started group's writes that change only counts or wording are spaced ever further apart, up to this.
_QUIET_SECONDS = 0.5
_QUIETEST_SECONDS = 15
# Changes to a larger group are gathered for a moment, since each look at it visits every member.
_PROMPT_SIZE = 64
_MEMBERS_PER_SECOND = 10_000
_WATCH_SECONDS = 5
_MAX_EARLIER = 10_000
# No event tells a group without members that its queue has been put right.
_REFUSAL_SECONDS = 3
# These stop members as a preemption does.
_SPARING = (START_TIMEOUT, SLICE_FULL, "Moved")
_LATE, _LATE_MESSAGE = "GangStopped", "it was placed while the rest of its gang was being stopped"


class Lifecycle(Controller[str]):
    def __init__(
        self,
        cluster: Cluster,
        groups: Mapping[str, Group],
        writer: Writer,
        min_resources: MinResources,
        health: Health,
        journal: Callable[[Group], StatusJournal],
        regroup: Callable[[str], None],
    ) -> None:
        super().__init__(cluster)
        self._groups = groups
        self._writer = writer
        self._min_resources = min_resources
        self._health = health
        self._journal = journal
        self._regroup = regroup

    def keys(self) -> Iterable[str]:
        return list(self._groups)

    def review(self, group: Group) -> None:
        self.mark(group.key, 0 if group.size <= _PROMPT_SIZE else group.size / _MEMBERS_PER_SECOND)

    async def reconcile(self, key: str) -> None:
        group = self._groups.get(key)
        if group is None or group.deleted or group.committing or group.evicting:
            return
        if not group.ours:
            self._min_resources.hold(group, ())
            return
        status = group.status
        if status.commit:
            await recover(self.cluster, [group], self._journal)
            return
        if not group.started:
            release_vacated(group)
        if group.admitted_at is not None and not group.ended and group.spec.min_resources:
            self._min_resources.restore(group)
        elif group.placeholders or f"{key}/min-resources" in self.cluster.holds:
            self._min_resources.hold(group, ())
        if status.eviction:
            await self._evict(group, status.eviction)
            return
        before = group.stored
        new: PodGroupStatus | None
        members = group.members.values() if group.attempt > 1 else ()
        if late := [pod for pod in members if group.joined_too_late(pod) and _stays(pod)]:
            new = replace(status, eviction=eviction(late, _LATE, _LATE_MESSAGE))
        elif group.ended:
            new = self._after_the_end(group, group.census())
        elif group.started:
            new = await self._health.review(group, lambda when: self._look_at(group, when))
        else:
            new = self._before_the_start(group, group.census())
        if new is not None and new != status:
            if group.stored is not before or self._can_wait(group, new):
                return
            if await self._writer.write(group, new):
                if group.stored is before:
                    raise Retry
                return
        group.pace.done()

    def _look_at(self, group: Group, when: float) -> None:
        self.mark(group.key, max(when - self.cluster.now(), 0.001))

    def _can_wait(self, group: Group, new: PodGroupStatus) -> bool:
        old, now = group.status, self.cluster.now()
        if not old.phase and new.reason == WAITING_FOR_MEMBERS:
            due = group.written_at + _GRACE_SECONDS
        elif _gist(old) == _gist(new) and new.phase in _WAITING:
            news = is_new_reason(old.reason, new.reason)
            return not group.pace.allows(lambda: self.mark(group.key), new_reason=news)
        elif _gist(old) == _gist(new) and new.reason == old.reason:
            pause = backoff(group.quiet_writes + 1, _QUIET_SECONDS, _QUIETEST_SECONDS)
            due = group.written_at + pause
            if now >= due:
                group.quiet_writes = min(group.quiet_writes + 1, 10) if now < due + pause else 0
        else:
            group.quiet_writes = 0
            return False
        if now < due:
            self._look_at(group, due)
        return now < due

    async def _evict(self, group: Group, entry: OpenEviction) -> None:
        cluster = self.cluster
        left = _staying(cluster, entry.pods)

        def all_leave() -> bool:
            while left and not _stays(cluster.pods.get(left[-1].uid)):
                left.pop()
            return not left

        if entry.reason in _SPARING:
            cause = Cause(entry.reason, entry.message, force=True)
            problem = any(await cluster.gather(cluster.disruption.remove(pod, cause) for pod in left))
        else:
            problem = bool(
                await cluster.binder.revoke(left, entry.reason, entry.message, rerun=not group.ended)
            )
        if problem:
            raise Retry
        # Until the watch shows them go, only the journal keeps them from counting as members.
        if not await cluster.until(all_leave, POD, timeout=_WATCH_SECONDS):
            raise Retry
        if group.status.eviction == entry:
            new = replace(group.status, eviction=None, **counts(group.census()))
            if await self._writer.write(group, new):
                raise Retry

    def _before_the_start(self, group: Group, census: Census) -> PodGroupStatus | None:
        status, now = group.status, self.cluster.now()
        if not census.short:
            return starting(group, census, domain_of(group))
        blocked, failure = group.blocked, group.failure
        if group.cancel_at is not None:
            if now >= group.cancel_at:
                text = f"not started within scheduleTimeoutSeconds ({group.spec.schedule_timeout_seconds})"
                why = blocked.message if blocked and not status.message else status.message
                return stopping(group, "Cancelled", "ScheduleTimeout", f"{text}: {why}" if why else text)
            self._look_at(group, group.cancel_at)
        if status.backoff and now < status.backoff.until.timestamp():
            self._look_at(group, status.backoff.until.timestamp())
            return None
        fields = {**counts(census), "feasible": None}
        if blocked and blocked.reason == "GroupBackingOff":
            self._regroup(group.key)
        elif blocked and blocked.reason in (WAITING_FOR_MEMBERS, MEMBERS_GATED, INVALID_GROUP):
            # Until a member is back, why the last attempt ended says more than that there is none.
            if status.phase == "PendingGroup" and group.attempt > group.first_attempt and not census.waiting:
                return entering(group, "PendingGroup", status.reason, status.message, **fields)
            if blocked.reason != INVALID_GROUP and (
                refusal := lasting_refusal(self.cluster, group, census.waiting)
            ):
                blocked = refusal
                self._look_at(group, now + _REFUSAL_SECONDS)
            return entering(group, "PendingGroup", blocked.reason, blocked.message, **fields)
        elif failure and not blocked:
            fields |= {
                "feasible": census.counted + min(failure.fitted, len(census.waiting)),
                "position": group.position,
                "projected_start": failure.projected_start and moment(int(failure.projected_start)),
            }
            return entering(group, "WaitingCapacity", failure.reason, failure.message, **fields)
        return None

    def _after_the_end(self, group: Group, census: Census) -> PodGroupStatus | None:
        status = group.status
        if status.phase != "Succeeded":
            return stopping(group, status.phase, status.reason, status.message) if census.bound else None
        if not census.waiting and not census.bound:
            return None
        # What the last run has done must not count towards the next one's minimum.
        ended = tuple(uid for uid, pod in group.members.items() if pod.finished)[-_MAX_EARLIER:]
        census = Census(census.needs, census.waiting, census.bound)
        fields = {"start_time": None, "domain": None, "earlier_members": ended, **counts(census)}
        fields["topology_assignment"] = None
        return entering(group, "PendingGroup", "Reopened", "the group has new members", **fields)


def _stays(pod: Pod | None) -> bool:
    return pod is not None and not pod.deleting and not pod.finished


def _staying(cluster: Cluster, uids: Iterable[str]) -> list[Pod]:
    return [cluster.pods[uid] for uid in uids if _stays(cluster.pods.get(uid))]


def _gist(status: PodGroupStatus) -> object:
    conditions = [(condition.status, condition.reason) for condition in status.conditions]
    return (
        (status.phase, status.attempt, status.observed_generation, conditions),
        # Whether it has members decides which install has it.
        (status.eviction, status.degraded_since, bool(status.members)),
    )
