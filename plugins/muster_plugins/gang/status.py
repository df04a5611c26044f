"""A PodGroup's next status, as a value, and the one place from which it is written."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from muster.framework import (
    POD_GROUP,
    Backoff,
    Call,
    Cluster,
    Condition,
    OpenEviction,
    Phase,
    Pod,
    PodGroup,
    PodGroupStatus,
    Rank,
    Reply,
    Transition,
    backoff,
)
from muster_plugins.gang.group import Census, Group
from muster_plugins.gang.topology import assignment

_HISTORY = 16
_MAX_MESSAGE = 2048
_LONGEST_BACKOFF_SECONDS = 300


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds, 3), UTC)


def with_condition(
    status: PodGroupStatus, now: float, name: str, true: bool, reason: str, message: str = ""
) -> PodGroupStatus:
    old, value = status.condition(name), str(true)
    since = old.last_transition_time if old and old.status == value else moment(int(now))
    new = Condition(name, value, reason, message[:_MAX_MESSAGE], since)
    others = [condition for condition in status.conditions if condition.type != name]
    return replace(status, conditions=tuple(sorted([*others, new], key=lambda condition: condition.type)))


def entering(group: Group, phase: Phase, reason: str, message: str, **fields: Any) -> PodGroupStatus:
    """The status in this phase. A change of phase or attempt goes into its history."""
    old = group.status
    common = {
        "attempt": group.attempt,
        "scheduler": group.cluster.config.scheduler_names[0],
        "observed_generation": group.stored.metadata.generation,
        "min_count": group.min_count,
        "role_min_counts": group.needs.minimums or None,
        "position": None,
        "projected_start": None,
    }
    new = replace(old, phase=phase, reason=reason, message=message[:_MAX_MESSAGE], **common | fields)
    if (new.phase, new.attempt) == (old.phase, old.attempt):
        return new
    time = moment(int(group.cluster.now()))
    history = (*old.history, Transition(phase, new.attempt, reason, time))[-_HISTORY:]
    return replace(new, last_transition_time=time, history=history)


def counts(census: Census, running: int = 0) -> dict[str, Any]:
    return {
        "members": len(census.waiting) + census.counted,
        "bound": len(census.bound),
        "running": running,
        "succeeded": census.succeeded,
        "role_succeeded": dict(census.succeeded_as) or None,
        "failed": len(census.failed),
    }


def bound_message(group: Group, census: Census) -> str:
    return f"{census.counted} member(s) have a node; {group.needs.least} needed"


def starting(group: Group, census: Census, domain: str | None) -> PodGroupStatus:
    now = group.cluster.now()
    fields = {"start_time": moment(now), "domain": domain, "commit": None, **counts(census)}
    fields["topology_assignment"] = assignment(group)
    if group.cluster.config.gangs.start_timeout_seconds is None:
        # Otherwise it is kept until the group runs, so that each start timeout doubles it.
        fields["backoff"] = None
    status = entering(group, "Bound", "Bound", bound_message(group, census), **fields)
    status = with_condition(status, now, "Admitted", True, "Admitted")
    return with_condition(status, now, "Healthy", not census.short, "Bound")


def backing_off(group: Group, bind_first: str = "") -> Backoff:
    cluster, last = group.cluster, group.status.backoff
    setbacks = 1 + (last.rollbacks if last else 0)
    pause = backoff(setbacks + 1, cluster.config.queue.initial_backoff_seconds, _LONGEST_BACKOFF_SECONDS)
    return Backoff(setbacks, moment(cluster.now() + pause), bind_first)


def eviction(pods: Iterable[Pod], reason: str, message: str) -> OpenEviction | None:
    uids = tuple(pod.uid for pod in pods)
    return OpenEviction(uids, reason, message[:_MAX_MESSAGE]) if uids else None


def stopping(group: Group, phase: Phase, reason: str, message: str) -> PodGroupStatus:
    """The status that journals the eviction of every member that has a place.

    With the phase PendingGroup, the group then waits again, in a new attempt.
    """
    cluster, census = group.cluster, group.census()
    victims = census.placed(cluster)
    fields = {**counts(census), "bound": 0, "feasible": None, "degraded_since": None, "backoff": None}
    if phase == "PendingGroup":
        fields |= {
            "attempt": group.attempt + 1,
            "start_time": None,
            "domain": None,
            "topology_assignment": None,
        }
    status = entering(group, phase, reason, message, eviction=eviction(victims, reason, message), **fields)
    status = with_condition(status, cluster.now(), "Admitted", False, reason)
    return with_condition(status, cluster.now(), "Healthy", False, reason, message)


class Writer:
    """Every write names the version that it was made from, so one that is adrift cannot undo a later one."""

    def __init__(self, cluster: Cluster, adopt: Callable[[Group, PodGroup], None]) -> None:
        self._cluster = cluster
        self._adopt = adopt

    async def write(self, group: Group, status: PodGroupStatus) -> str | None:
        """One try. Returns what went wrong, or None. After a conflict the group is as the server has it."""
        return await self.update(group, lambda: status, 1, Rank.STATUS)

    async def update(
        self,
        group: Group,
        change: Callable[[], PodGroupStatus | str | None],
        tries: float,
        # Binds wait for these writes, so they must not queue behind other gangs' binds.
        rank: Rank = Rank.BIND,
    ) -> str | None:
        """Write what `change` gives, asked anew at each try. It gives None if done, and text to refuse."""
        refusal = None

        def put(stored: PodGroup) -> Call | None:
            nonlocal refusal
            self._adopt(group, stored)
            status = f"pod group {group.name} was deleted" if group.deleted else change()
            if not isinstance(status, PodGroupStatus):
                refusal = status
                return None
            metadata = group.stored.metadata
            identity = {
                "name": metadata.name,
                "uid": metadata.uid,
                "resourceVersion": metadata.resource_version,
            }
            body = {
                "apiVersion": POD_GROUP.api_version,
                "kind": POD_GROUP.name,
                "metadata": {**identity, "namespace": metadata.namespace},
                "status": msgspec.to_builtins(status),
            }
            group.written_at = self._cluster.now()
            return Call("PUT", POD_GROUP, metadata.namespace, metadata.name, "status", body, rank=rank)

        result = await self._cluster.update(POD_GROUP, group.stored, put, tries=tries)
        if isinstance(result, Reply):
            group.deleted |= result.status == 404
            return f"cannot write the status of pod group {group.name}: {result.message}"
        self._adopt(group, result)
        return refusal
