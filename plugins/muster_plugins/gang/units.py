"""From a group's waiting members to what the queue holds."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple

from muster.framework import (
    Cluster,
    Plan,
    Pod,
    PodGroupStatus,
    PodSet,
    QuantityError,
    QueueInfo,
    Rejection,
    Topology,
    Unit,
    labels,
    to_amounts,
)
from muster_plugins.gang.composite import TreeCount
from muster_plugins.gang.group import Census, Group
from muster_plugins.gang.held_room import MinResources, is_placeholder
from muster_plugins.gang.journal import StatusJournal
from muster_plugins.gang.status import Writer, counts, entering, with_condition
from muster_plugins.gang.topology import Requests, requests_of

WAITING_FOR_MEMBERS = "WaitingForMembers"
MEMBERS_GATED = "MembersGated"
INVALID_GROUP = "InvalidGroup"
# Beyond this size the pods' message has no count in it, or each arrival would rewrite all the others.
_COUNTED_SIZE = 8
_TRIES = 4


class Start(NamedTuple):
    """The `detail` of the unit that starts a group, or a branch of a composite."""

    group_uid: str
    topologies: Requests
    # With roles, not just any `need` of the unit's pods will do. These sets of UIDs will.
    ways: tuple[tuple[str, ...], ...]
    # More than it needs, to be started at once if they fit.
    everyone: tuple[str, ...] = ()


def waiting_unit(cluster: Cluster, key: str, pods: Sequence[Pod], why: Rejection) -> list[Unit]:
    """Its key is not the gang's, so that the gang's entry ends, and with it any room held for that."""
    if not pods:
        return []
    return [Unit(f"{key}/{why.reason}", tuple(pods), len(pods), cluster.standing(pods[0]), waits=why)]


class Composer:
    def __init__(
        self,
        cluster: Cluster,
        writer: Writer,
        min_resources: MinResources,
        journal: Callable[[Group], StatusJournal],
        asked_by: Callable[[Pod], Topology],
    ) -> None:
        self._asked_by = asked_by
        self._cluster = cluster
        self._writer = writer
        self._min_resources = min_resources
        self._journal = journal

    def compose(self, group: Group, waiting: Sequence[Pod], outdated: Rejection | None) -> Iterator[Unit]:
        """`outdated` is set while the PodGroup lags behind the object that it is made from."""
        cluster = self._cluster
        if stale := [pod for pod in waiting if group.attempt > 1 and group.stale(pod)]:
            text = f"pod group {group.name} has moved on to attempt {group.attempt}, so this pod cannot join"
            yield from waiting_unit(cluster, group.key, stale, Rejection(text, reason="StaleAttempt"))
            waiting = [pod for pod in waiting if not group.stale(pod)]
        group.blocked = None
        if not waiting and (group.started or group.ended):
            return
        census = group.census()
        short = group.started and census.short
        if short != group.short:
            group.short = short
            cluster.refresh(waiting)
        group.blocked = self.hindrance(group, census) or outdated
        if group.blocked:
            yield from waiting_unit(cluster, group.key, waiting, group.blocked)
        elif not group.started:
            yield from self._to_start(group, census, waiting)
        elif group.needs.roles:
            yield from self._to_join(group, census, waiting)

    def hindrance(self, group: Group, census: Census) -> Rejection | None:
        """Why no member may be tried, however many there are."""
        name, status, now = f"pod group {group.name}", group.status, self._cluster.now()
        if not group.ours:
            text = f"{name} has members of the scheduler {status.scheduler}, and all must name the same one"
            return Rejection(text, reason=INVALID_GROUP)
        if status.phase in ("Failed", "Cancelled"):
            return Rejection(f"{name} is {status.phase}: {status.message}", reason=f"Group{status.phase}")
        if status.commit or group.committing:
            return Rejection(f"{name} is being bound", reason="WaitingForGroup")
        unsettled = group.started and (
            (not census.counted and not group.basic)
            or group.is_next_run(census)
            or (group.failure_policy(census) != "RestartMember" and (group.short or group.loss))
        )
        overdue = group.cancel_at is not None and now >= group.cancel_at
        if status.eviction or group.ended or unsettled or overdue:
            return Rejection(f"{name} is stopping or starting again", reason="WaitingForGroup")
        if status.backoff and now < status.backoff.until.timestamp():
            return Rejection(f"{name} is backing off after a rollback", reason="GroupBackingOff")
        limit = self._cluster.config.gangs.max_size
        if (least := group.needs.least) > limit and not group.started:
            has = f"minCount {least}" if least == group.min_count else f"roles that need {least} members"
            text = f"{name} has {has}, above this scheduler's limit of {limit}"
            return Rejection(f"{text} (gangs.maxSize)", reason=INVALID_GROUP)
        if (roles := group.needs.roles) and (group.basic or len({role.name for role in roles}) < len(roles)):
            text = "roles, which need schedulingPolicy.gang" if group.basic else "two roles of one name"
            return Rejection(f"{name} has {text}", reason=INVALID_GROUP)
        try:
            to_amounts(group.spec.min_resources)
        except QuantityError as error:
            return Rejection(f"{name} has bad minResources: {error}", reason=INVALID_GROUP)
        return None

    def _to_start(self, group: Group, census: Census, waiting: Sequence[Pod]) -> Iterator[Unit]:
        cluster, need = self._cluster, group.min_count - census.counted
        if not census.short:
            return
        if group.refused:
            waiting = group.needs.putting_last(waiting, lambda pod: pod.name == group.refused)
        # The oldest are enough to choose from, and a journal has room for only so many.
        pods = waiting[: cluster.config.gangs.max_size]
        why = _too_few(group, census, waiting)
        ways = census.count.ways(waiting) if group.needs.roles and not why else []
        everyone: list[Pod] = []
        if ways:
            if isinstance(census.count, TreeCount) and group.spec.topology.required:
                # The first groups choose the domain for all, so it had better have room for all.
                everyone = census.count.startable(pods)
            pods, need = _union([*ways, everyone]), min(map(len, ways))
        placeholders: list[Pod] = []
        # A LeaderWorkerSet's group without a leader may have been scaled away.
        if group.spec.min_resources and group.admitted_at is None and not (why and group.led):
            first = () if why else pods[:need]
            if placeholders := self._min_resources.placeholders(group, [*census.bound, *first]):
                pods, need, ways = [*first, *placeholders], len(first) + len(placeholders), []
        if not placeholders:
            group.blocked = why
        if why:
            yield from waiting_unit(cluster, group.key, waiting, why)
        elif group.basic and not placeholders:
            return
        elif left := _without(waiting, pods):
            behind = Rejection(f"waiting for pod group {group.name} to start", reason="WaitingForGroup")
            yield from waiting_unit(cluster, group.key, left, behind)
        if placeholders or not why:
            commit = partial(self._commit, group)
            asked = (requests_of(group.key, group.spec, group.needs, pod, self._asked_by) for pod in pods)
            requests = tuple(dict.fromkeys(chain.from_iterable(asked)))
            detail = Start(group.stored.metadata.uid, requests, tuple(map(_uids, ways)), _uids(everyone))
            members = PodSet("members", pods[0], len(pods), need, requests, group.key)
            standing = self._standing(pods)
            yield Unit(
                group.key, tuple(pods), need, standing, commit=commit, detail=detail, pod_sets=(members,)
            )

    def _to_join(self, group: Group, census: Census, waiting: Sequence[Pod]) -> Iterator[Unit]:
        """After the start. Members that are in none of these units are tried one by one."""
        cluster, name = self._cluster, f"pod group {group.name}"
        count = census.count_with(_without(census.placed(cluster), group.dismissed_members()))
        group.broken = count.broken
        if isinstance(count, TreeCount):
            yield from self._branches(group, count, waiting)
            return
        if (lack := census.count.lack) and lack.role:
            # The others would take the room that is kept for a replacement.
            wanted = count.for_roles(waiting)
            text = f"waiting for {name} to have {lack.needs} member(s){lack.of} again"
            behind = Rejection(text, reason="WaitingForGroup")
            yield from waiting_unit(cluster, group.key, _without(waiting, wanted), behind)
            waiting = wanted
            group.failure = group.failure if wanted else None
        too_few: list[Pod] = []
        for key, pods in group.needs.by_subgroup(waiting).items():
            if len(pods) < (need := count.missing(key)):
                too_few += pods
            elif need:
                yield Unit(f"{group.key}/subgroup/{key}", tuple(pods), need, self._standing(pods))
        why = Rejection(f"waiting for the rest of its subgroup in {name}", reason=WAITING_FOR_MEMBERS)
        yield from waiting_unit(cluster, group.key, too_few, why)

    def _branches(self, group: Group, count: TreeCount, waiting: Sequence[Pod]) -> Iterator[Unit]:
        left: list[Pod] = []
        for branch, members in count.by_incomplete(waiting).items():
            pods = _union(ways := count.ways_for(branch, members))
            left += _without(members, pods)
            if ways:
                key, need = f"{group.key}/subgroup/{branch.key}", min(map(len, ways))
                detail = Start(group.stored.metadata.uid, (), tuple(map(_uids, ways)))
                yield Unit(key, tuple(pods), need, self._standing(pods), detail=detail)
        why = Rejection(
            f"waiting for its part of pod group {group.name} to start", reason=WAITING_FOR_MEMBERS
        )
        yield from waiting_unit(self._cluster, group.key, left, why)

    def _standing(self, pods: Sequence[Pod]) -> QueueInfo:
        """A gang runs for as long as its longest member does."""
        standing = self._cluster.standing(pods[0])
        for pod in {pod.shape: pod for pod in pods}.values():
            if standing.run_seconds is None:
                break
            seconds = self._cluster.standing(pod).run_seconds
            standing = standing._replace(run_seconds=seconds and max(seconds, standing.run_seconds))
        return standing

    async def _commit(self, group: Group, plan: Plan) -> str | None:
        placeholders = [placement for placement in plan.placements if is_placeholder(placement.pod)]
        members = [placement for placement in plan.placements if not is_placeholder(placement.pod)]

        def admitted() -> PodGroupStatus | str:
            if group.ended or not group.ours:
                return f"pod group {group.name} changed during its admission"
            counted = counts(group.census())
            status = entering(group, "PendingGroup", "Admitted", "room is held for minResources", **counted)
            return with_condition(status, self._cluster.now(), "Admitted", True, "Admitted")

        if placeholders:
            group.placeholders = []
        if members:
            need = max(plan.unit.need, plan.option.need) - len(placeholders)
            problem = await self._journal(group).commit(members, need)
        else:
            problem = await self._writer.update(group, admitted, _TRIES)
        if placeholders and problem is None:
            self._min_resources.hold(group, placeholders)
        elif placeholders:
            group.placeholders = None
        return problem


def _union(ways: Sequence[Sequence[Pod]]) -> list[Pod]:
    return list({pod.uid: pod for way in ways for pod in way}.values())


def _uids(pods: Sequence[Pod]) -> tuple[str, ...]:
    return tuple(pod.uid for pod in pods)


def _without(pods: Sequence[Pod], others: Sequence[Pod]) -> list[Pod]:
    uids = {pod.uid for pod in others}
    return [pod for pod in pods if pod.uid not in uids]


def _too_few(group: Group, census: Census, ready: Sequence[Pod]) -> Rejection | None:
    if census.count.plus(ready).lack is None:
        return None
    name = f"pod group {group.name}"
    lack = census.count.plus(max(ready, census.waiting, key=len)).lack
    if lack is None:
        return Rejection(f"waiting for the scheduling gates of other members of {name}", reason=MEMBERS_GATED)
    text = f"waiting for {name} to have {lack.needs} member(s){lack.of}"
    if lack.needs <= _COUNTED_SIZE:
        text += f"; it has {lack.has}"
    if notes := group.stored.metadata.annotations.get(labels.NOTES):
        text += f". {notes}"
    return Rejection(text, reason=WAITING_FOR_MEMBERS)
