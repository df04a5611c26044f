"""A group that has started: its run time, its lost members and its failure policy."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from muster.framework import (
    JOB,
    SLICE_FULL,
    Call,
    Cluster,
    Job,
    Phase,
    Pod,
    PodGroupStatus,
    Retry,
    epoch,
)
from muster_plugins.gang.group import Census, Group, Loss, failure_of
from muster_plugins.gang.held_room import release_vacated
from muster_plugins.gang.status import (
    backing_off,
    bound_message,
    counts,
    entering,
    eviction,
    moment,
    stopping,
    with_condition,
)
from muster_plugins.gang.topology import assignment

LookAt = Callable[[float], None]

START_TIMEOUT = "StartTimeout"


class Health:
    def __init__(self, cluster: Cluster, group_name: Callable[[Pod], str | None]) -> None:
        self._cluster = cluster
        self._config = cluster.config.gangs
        self._group_name = group_name

    async def review(self, group: Group, look_at: LookAt) -> PodGroupStatus | None:
        """The next status. `look_at` is told the times at which the answer may change by itself."""
        now, census = self._cluster.now(), group.census()
        policy = group.failure_policy(census)
        short = group.short = census.short
        down, lost = self._on_bad_nodes(group, census, look_at)
        loss = group.loss
        if loss is None and lost:
            loss = Loss("NodeLost", f"node {lost[0].node} of member {lost[0].name} is lost")
        if loss is None and short and (policy != "RestartMember" or not census.counted):
            await self._confirm(group, census)
            gone = Loss("MemberVanished", f"only {_left(census)}")
            loss = failure_of(census.failed[-1]) if census.failed else gone
        if loss is not None and (short or policy != "RestartMember"):
            if await self._suspended(group, loss):
                return stopping(group, "PendingGroup", "Suspended", "its Job was suspended")
            if policy == "FailGroup":
                return stopping(group, "Failed", loss.reason, loss.message)
            if policy == "RestartGroup" or not census.counted:
                return stopping(group, "PendingGroup", loss.reason, loss.message)
        slice_full = short and group.failure and group.failure.reason == SLICE_FULL
        if slice_full and not all(map(self._is_admitted, census.waiting)):
            text = "a replacement has no room in the domain that it must stay in"
            return stopping(group, "PendingGroup", SLICE_FULL, text)
        stranded = self._stranded(group, census, look_at)
        if stranded and group.led:
            text = f"its workers did not all have a place for {self._config.recovery_timeout_seconds:g} s"
            return stopping(group, "PendingGroup", "RecoveryTimedOut", text)
        if not short:
            if not (group.broken_since or group.late_workers):
                release_vacated(group)
            if not census.bound and (not census.waiting or group.is_next_run(census)):
                return stopping(group, "Succeeded", "Succeeded", f"{census.succeeded} member(s) succeeded")
        if (limit := group.spec.max_run_seconds) is not None:
            end = (epoch(group.status.start_time) or now) + limit
            if now >= end:
                return stopping(group, "Failed", "DeadlineExceeded", f"ran for maxRunSeconds ({limit})")
            look_at(end)
        if not short and (late := self._not_started(group, census, look_at)):
            text = f"member {late.name} did not start on node {late.node}"
            text += f" within {self._config.start_timeout_seconds:g} s (gangs.startTimeoutSeconds)"
            return replace(stopping(group, "PendingGroup", START_TIMEOUT, text), backoff=backing_off(group))
        status = self._recovering(group, census, loss, look_at) if short else self._whole(group, census, down)
        if group.loss is loss and (not short or group.status.degraded_since):
            group.loss = None
        if lost and status.eviction is None:
            return replace(status, eviction=eviction(lost, "NodeLost", "its node is lost"))
        if stranded and status.eviction is None:
            text = f"its subgroup stayed below subGroupSize for {self._config.recovery_timeout_seconds:g} s"
            return replace(status, eviction=eviction(stranded, "RecoveryTimedOut", text))
        return status

    def _not_started(self, group: Group, census: Census, look_at: LookAt) -> Pod | None:
        """A member that has kept the group in the phase Bound for too long."""
        cluster, status, timeout = self._cluster, group.status, self._config.start_timeout_seconds
        if timeout is None or group.basic or status.phase != "Bound":
            return None
        pending = [pod for pod in census.bound if pod.phase == "Pending"]
        if not pending or not census.count.minus(pending).lack:
            return None
        since = epoch(status.start_time) or 0
        # The clock starts again for a replacement. These times are rounded down to the second.
        for later in (epoch(status.last_transition_time) or 0, min(pod.created for pod in pending)):
            since = later + 1 if later > since else since
        if cluster.now() < since + timeout:
            look_at(since + timeout)
            return None
        return next((pod for pod in pending if not self._is_admitted(pod)), None)

    def _is_admitted(self, pod: Pod) -> bool:
        """Such a pod's job is suspended to start again, which frees its quota and its domain too."""
        job = self._cluster.job_of(pod)
        return job is not None and self._cluster.admitted(job.uid)

    def _stranded(self, group: Group, census: Census, look_at: LookAt) -> list[Pod]:
        """The members that are of no use, because a subgroup has not been whole for too long."""
        now, timeout = self._cluster.now(), self._config.recovery_timeout_seconds
        broken = census.count.broken
        if group.led and group.status.feasible is None:
            # It has had no commit: its pods ran before they were a gang, and are left as they were found.
            broken = set()
        elif group.led:
            # Leaders that wait for room for their workers could keep it from each other for ever.
            broken.update(filter(census.count.missing, group.needs.by_subgroup(census.waiting)))
        since = group.broken_since = {key: group.broken_since.get(key, now) for key in broken}
        if pending := [began + timeout for began in since.values() if now < began + timeout]:
            look_at(min(pending))
        overdue = {key for key, began in since.items() if now >= began + timeout}
        if not overdue:
            return []
        return [pod for pod in census.bound if group.led or group.needs.subgroup(pod) in overdue]

    def _whole(self, group: Group, census: Census, down: list[Pod]) -> PodGroupStatus:
        unready = {pod.uid for pod in down}
        running = [pod for pod in census.bound if pod.phase == "Running" and pod.uid not in unready]
        group.most_counted = max(group.most_counted, census.counted)
        phase: Phase = "Bound" if census.count_with(running).lack else "Running"
        trouble = None
        if down:
            trouble = Loss("NodeNotReady", f"node {down[0].node} of member {down[0].name} is not ready")
        elif census.failed and census.counted < group.most_counted:
            trouble = failure_of(census.failed[-1])
        reason, message = trouble[:2] if trouble else (phase, bound_message(group, census))
        fields: dict[str, Any] = {"degraded_since": None, **counts(census, len(running))}
        # Replacements may be elsewhere. Members that have succeeded leave it as it was.
        if not census.succeeded:
            fields["topology_assignment"] = assignment(group)
        if phase == "Running":
            fields["backoff"] = None
        status = entering(group, phase, reason, message, **fields)
        now = self._cluster.now()
        return with_condition(status, now, "Healthy", not trouble, reason, message if trouble else "")

    def _recovering(self, group: Group, census: Census, loss: Loss | None, look_at: LookAt) -> PodGroupStatus:
        now, timeout = self._cluster.now(), self._config.recovery_timeout_seconds
        since = epoch(group.status.degraded_since) or now
        if now >= since + timeout:
            text = f"it stayed below minCount for {timeout:g} s"
            return stopping(group, "PendingGroup", "RecoveryTimedOut", text)
        look_at(since + timeout)
        text = f"{_left(census)}; waiting for replacements"
        phase: Phase = "PendingGroup"
        if census.waiting and group.failure:
            phase, text = "WaitingCapacity", f"{text}: {group.failure.message}"
        fields = {"degraded_since": moment(since), **counts(census, _running(census.bound))}
        status = entering(group, phase, "MemberLost", text, **fields)
        if loss is None and group.status.degraded_since:
            return status
        return with_condition(status, now, "Healthy", False, *(loss[:2] if loss else ("MemberLost", text)))

    def _on_bad_nodes(self, group: Group, census: Census, look_at: LookAt) -> tuple[list[Pod], list[Pod]]:
        """The members whose node is down, and those among them for whom that has lasted too long."""
        nodes, now = self._cluster.nodes, self._cluster.now()
        down, lost, missing = [], [], {}
        for pod in census.bound:
            node = nodes.get(pod.node)
            since = node.unready_since if node else None
            if node is None and pod.node:
                since = missing[pod.node] = group.node_missing_since.get(pod.node, now)
            if since is not None:
                down.append(pod)
                if now >= since + self._config.node_lost_seconds:
                    lost.append(pod)
                else:
                    look_at(since + self._config.node_lost_seconds)
        group.node_missing_since = missing
        return down, lost

    async def _confirm(self, group: Group, census: Census) -> None:
        """No member was seen to go, so the watch may only be behind. Never stop a gang on its word alone."""
        stored = await self._cluster.binder.stored(group.namespace)
        if stored is None:
            raise Retry
        known = {pod.uid for pod in census.bound}
        for pod in stored:
            if pod.node and not pod.deleting and pod.phase != "Failed" and pod.uid not in known:
                cached = self._cluster.pods.get(pod.uid)
                if (cached is None or not cached.node) and self._group_name(pod) == group.name:
                    raise Retry
        if group.census().counted != census.counted:
            raise Retry

    async def _suspended(self, group: Group, loss: Loss) -> bool:
        """Asked of the server, since the pod's deletion may be seen before the Job's change."""
        owner = loss.owner
        if loss.reason != "MemberVanished" or owner is None:
            return False
        if (owner.api_version, owner.kind) != (JOB.api_version, JOB.name):
            return False
        reply = await self._cluster.send(Call("GET", JOB, group.namespace, owner.name))
        if reply.uncertain:
            raise Retry
        return reply.ok and reply.decode(Job).spec.suspend


def _left(census: Census) -> str:
    lack = census.count.lack
    assert lack is not None
    return f"{lack.has} of {lack.needs} members{lack.of} are left"


def _running(pods: list[Pod]) -> int:
    return sum(pod.phase == "Running" for pod in pods)
