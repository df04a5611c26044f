"""The running pods of each queue, in the order in which they would be given up."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from muster.framework import Cluster, Placement, PlacementChanged, Pod
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.stamp import stamp_of

NO_QUEUE = ""


class Running(NamedTuple):
    """Sorts by priority, and then the latest to start first."""

    priority: int
    earliness: tuple[float, float]
    uid: str
    since: float
    placement: Placement
    usage: Usage

    @property
    def pod(self) -> Pod:
        return self.placement.pod


class Roster:
    """It follows events and not the ledger, so what-ifs leave it alone."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._names = frozenset(cluster.config.scheduler_names)
        self._placements: dict[str, dict[Placement, None]] = {}
        self._ranked: dict[str, list[Running]] = {}

    def change(self, event: PlacementChanged) -> None:
        for placement in (event.old, event.new):
            if placement is None or placement.held_for:
                continue
            shape = placement.pod.shape
            if shape.spec.scheduler_name not in self._names:
                continue
            stamp = stamp_of(shape) if shape.annotations else None
            lane = stamp.cluster_queue if stamp else NO_QUEUE
            self._ranked.pop(lane, None)
            if placement is event.new:
                self._placements.setdefault(lane, {})[placement] = None
            else:
                del self._placements[lane][placement]
                if not self._placements[lane]:
                    del self._placements[lane]

    def outdate(self) -> None:
        self._ranked.clear()

    def placements(self, lane: str) -> Collection[Placement]:
        return self._placements.get(lane, ())

    def ranked(self, lane: str) -> Sequence[Running]:
        if lane not in self._placements:
            return ()
        if lane not in self._ranked:
            self._ranked[lane] = sorted(
                self._running(p) for p in self._placements[lane] if not p.pod.deleting
            )
        return self._ranked[lane]

    def _running(self, placement: Placement) -> Running:
        pod = placement.pod
        standing, stamp = self._cluster.standing(pod), stamp_of(pod.shape)
        earliness = -(pod.started or math.inf), -pod.created
        usage = stamp.usage(pod.shape) if stamp else {}
        return Running(standing.priority, earliness, pod.uid, standing.since, placement, usage)
