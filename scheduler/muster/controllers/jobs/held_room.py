"""The room and quota that an admitted job keeps for pods that do not exist yet."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, filterfalse, islice

from muster.controllers.jobs.pod_sets import TrackedSet
from muster.controllers.jobs.template import copies
from muster.controllers.jobs.tracked import Tracked
from muster.framework import Cluster, Hold, Lending, Placement, Plan, Pod, PodSet, Unit, backoff

PURPOSE = "job"

_HOLD_SECONDS = 60
# Operators take longer to make a pod: Spark's first runs spark-submit.
_OPERATOR_HOLD_SECONDS = 120
# After a failure the Job controller waits 10 s, doubling, before it makes the next pod.
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 10, 160


class HeldRoom:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._serials = count()

    def of(self, tracked: Tracked, pod_set: TrackedSet) -> Sequence[Placement]:
        hold = self._cluster.holds.get(_owner(tracked))
        if hold is None or len(tracked.sets) == 1:
            return hold.placements if hold else ()
        return [each for each in hold.placements if each.pod.uid.startswith(pod_set.key + "/")]

    def take(self, tracked: Tracked, placements: Sequence[Placement]) -> None:
        self._cluster.hold(self._hold(tracked, placements))

    def keep_for_unit(self, key: str, plan: Plan, *, admitted: bool = False) -> None:
        """For work that must pass through the queue once more before it can start."""
        expires, standing = self._cluster.now() + _HOLD_SECONDS, plan.unit.standing
        hold = Hold(key, plan.placements, standing.priority, expires, PURPOSE, standing=standing)
        # Work that claims a hold does not queue behind others.
        self._cluster.hold(replace(hold, claim_key=key) if admitted else hold)

    def vacated(self, tracked: Tracked, pod_set: TrackedSet, placement: Placement) -> None:
        """A pod has ended. Keep its room if another will follow."""
        if not tracked.batch:
            tracked.starts_by = self._cluster.now() + _OPERATOR_HOLD_SECONDS
        if len(self.of(tracked, pod_set)) < pod_set.missing:
            uid = f"{pod_set.key}/next-{next(self._serials)}/{pod_set.rank_of(placement.pod)}"
            failed = tracked.batch.status.failed if tracked.batch else 0
            pause = backoff(failed + 1, _FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS)
            self._cluster.timeline.extend(self._hold(tracked, [placement.vacant(uid)], pause))

    def trim(self, tracked: Tracked) -> None:
        if hold := self._cluster.holds.get(_owner(tracked)):
            kept = {held for each in tracked.sets.values() for held in self.of(tracked, each)[: each.missing]}
            self._cluster.timeline.use_up([each for each in hold.placements if each not in kept])

    def renew(self, tracked: Tracked) -> float | None:
        """While an operator's job runs, it keeps room for the pods that it cannot do without.

        Returns the seconds until this is due again.
        """
        hold = self._cluster.holds.get(_owner(tracked))
        if hold is None or tracked.batch or not tracked.placed:
            return None
        if (wait := hold.expires - _HOLD_SECONDS / 4 - self._cluster.now()) > 0:
            return wait
        for each in tracked.sets.values():
            if each.missing and each.fewest < each.template.count:
                each.shrunk_to = min(each.granted, max(len(each.placed), each.template.min_count))
        self._cluster.hold(self._hold(tracked, hold.placements))
        self.trim(tracked)
        return 0

    def plan_again(self, tracked: Tracked) -> bool:
        """Hold room for its missing pods, taken to be like the planned ones. False if too few fit."""
        cluster = self._cluster
        tracked.starts_by = cluster.now() + _seconds(tracked)
        wanted: dict[TrackedSet, PodSet] = {}
        for each in tracked.sets.values():
            if each.planned and (number := min(each.missing, cluster.config.gangs.max_size)):
                pod_set = each.as_planned(cluster, each.planned, number)
                if isinstance(pod_set, PodSet):
                    wanted[each] = pod_set
        if not wanted:
            return True
        pods = tuple(
            pod
            for each, own in wanted.items()
            for pod in copies(own.template, self._missing(each, own.count))
        )
        first = next(iter(wanted))
        node = len(wanted) == 1 and wanted[first].template.node
        for need in dict.fromkeys((len(pods), 1)):
            unit = Unit(_owner(tracked), pods, need, cluster.standing(pods[0]), tracked.key)
            unit.pod_sets, unit.admission = tuple(wanted.values()), first.admission
            if isinstance(plan := cluster.place(unit, cluster.nodes.mask(node) if node else None), Plan):
                self.take(tracked, plan.placements)
                if tracked.batch:
                    return len(plan.placements) == len(pods)
                return all(len(each.placed) + len(self.of(tracked, each)) >= each.fewest for each in wanted)
        cluster.release(_owner(tracked))
        return not tracked.batch and all(len(each.placed) >= each.fewest for each in wanted)

    def _missing(self, pod_set: TrackedSet, number: int) -> Iterable[int]:
        """The lowest ranks that no pod with a node has."""
        pods = filter(None, map(self._cluster.pods.get, pod_set.placed))
        return islice(filterfalse(set(map(pod_set.rank_of, pods)).__contains__, count()), number)

    def _hold(self, tracked: Tracked, placements: Sequence[Placement], pause: float = 0) -> Hold:
        expires = tracked.starts_by = self._cluster.now() + _seconds(tracked) + pause
        rank = placements[0].pod.shape.spec.priority
        return Hold(
            _owner(tracked),
            tuple(placements),
            rank,
            expires,
            PURPOSE,
            claim_key=tracked.uid if tracked.batch else tracked.key,
            claim=partial(self._by_rank, tracked),
            lending=Lending.NOBODY,
        )

    def _by_rank(self, tracked: Tracked, hold: Hold, unit: Unit) -> Sequence[Placement]:
        """Each pod takes a place of its own pod set. Neighbours in rank were planned side by side."""
        wanted: dict[TrackedSet, list[Pod]] = {}
        for pod in unit.pods:
            if each := tracked.set_of(pod):
                wanted.setdefault(each, []).append(pod)
        claimed: list[Placement] = []
        for each, pods in wanted.items():
            held = self.of(tracked, each)
            if len(held) > len(pods) and (not tracked.batch or each.topologies(self._cluster)):
                ranks = {str(each.rank_of(pod)) for pod in pods}
                own = [place for place in held if place.pod.uid.rpartition("/")[2] in ranks]
                # The highest ranks are the likeliest to stay unclaimed.
                held = list(dict.fromkeys((*own, *held[: -len(pods) - 1 : -1])))
            claimed += held[: len(pods)]
        return claimed


def _seconds(tracked: Tracked) -> float:
    return _HOLD_SECONDS if tracked.batch else _OPERATOR_HOLD_SECONDS


def _owner(tracked: Tracked) -> str:
    return f"job-room/{tracked.uid}"
