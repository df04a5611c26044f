"""When members are evicted: those above every minimum go alone or by subgroup, or else the gang does."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

from muster.framework import Cause, Cluster, Pod, PodGroupStatus, Stop
from muster_plugins.gang.composite import TreeCount
from muster_plugins.gang.group import Group
from muster_plugins.gang.needs import Headcount
from muster_plugins.gang.status import Writer, stopping

_HEADS = (("spark-role", "driver"), ("ray.io/node-type", "head"))
_TRIES = 4


class Victims:
    def __init__(
        self, cluster: Cluster, groups: Mapping[str, Group], writer: Writer, done: Callable[[Group], None]
    ) -> None:
        self._cluster = cluster
        self._groups = groups
        self._writer = writer
        self._done = done

    def evicted_with(self, victims: Iterable[Pod]) -> Iterator[Pod]:
        for group, pods in self._by_group(victims).items():
            if _breaks(group, pods):
                yield from group.census(kept=True).bound
            elif subgroups := group.needs.by_subgroup(pods):
                left = _left(group, pods)
                if isinstance(left, TreeCount):
                    broken = {key for branch in left.falling(pods) for key in branch.leaves}
                else:
                    broken = {key for key in subgroups if left.missing(key)}
                yield from (p for p in group.census(kept=True).bound if group.needs.subgroup(p) in broken)

    def stop(self, victims: Iterable[Pod], cause: Cause) -> Iterator[Stop]:
        for group, pods in self._by_group(victims).items():
            if group.started and _breaks(group, pods):
                yield Stop(pods, partial(self._evict_whole, group, pods, cause))
            else:
                group.dismissed.update(dict.fromkeys((pod.uid for pod in pods), self._cluster.now()))

    def _by_group(self, victims: Iterable[Pod]) -> dict[Group, list[Pod]]:
        found: dict[Group, list[Pod]] = {}
        for pod in victims if self._groups else ():
            group = self._groups.get(self._cluster.group_of(pod.uid))
            if group and not (pod.deleting or pod.uid in group.evicting_pods or group.stale(pod)):
                found.setdefault(group, []).append(pod)
        return found

    async def _evict_whole(self, group: Group, pods: list[Pod], cause: Cause) -> str | None:
        cluster, attempt = self._cluster, group.attempt
        # Once begun it is finished whatever the budgets say, so they are asked first.
        answers = await cluster.gather(cluster.disruption.remove(pod, cause, dry_run=True) for pod in pods)
        if any(answers):
            return next(filter(None, answers))

        def change() -> PodGroupStatus | str | None:
            if group.attempt != attempt or group.ended:
                return None
            if group.status.eviction:
                return f"pod group {group.name} is already stopping some members"
            if cause.reason == "Move":
                return stopping(group, "PendingGroup", "Moved", cause.message)
            return stopping(group, "PendingGroup", "Preempted", f"{cause.reason}: {cause.message}")

        group.evicting = True
        try:
            problem = await self._writer.update(group, change, _TRIES)
            if problem is None:
                # The journal has whatever is refused here deleted.
                await cluster.gather(cluster.disruption.remove(pod, cause) for pod in pods)
            return problem
        finally:
            group.evicting = False
            self._done(group)


def _breaks(group: Group, victims: list[Pod]) -> bool:
    """Whether the group cannot go on without these, or is not to."""
    if group.led or group.spec.disruption_mode == "All":
        return True
    if group.spec.min_resources and any(
        pod.shape.labels.get(key) == value for pod in victims for key, value in _HEADS
    ):
        return True
    if group.basic:
        return False
    left = _left(group, victims)
    if isinstance(left, TreeCount) and any(not branch.key for branch in left.falling(victims)):
        return True
    return left.lack is not None


def _left(group: Group, victims: list[Pod]) -> Headcount:
    leaving = {pod.uid: pod for pod in (*victims, *group.dismissed_members())}
    return group.census(kept=True).count.minus(leaving.values())
