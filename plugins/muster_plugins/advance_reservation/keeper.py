"""Sees each Reservation through: scavengers leave, others are evicted if asked, and its status is kept."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from muster.framework import MERGE_PATCH, AnyKind, Call, Cause, Cluster, Controller, Hold, Pod, Retry
from muster_plugins.advance_reservation.objects import RESERVATION, BadTimes, Reservation, Window
from muster_plugins.advance_reservation.status import Intruder, Statuses

# With a Reservation's name, the owner of the hold that tells of its end.
ENDED = "reservation-ended/"

# A Reservation is gone over no more often than this, and more rarely if its nodes have thousands of pods.
_PAUSE_SECONDS = 3
_PODS_PER_SECOND = 500
_NODES_PER_TURN = 64
# A timer cannot be taken back, so none is set further ahead than this.
_LONGEST_TIMER_SECONDS = 24 * 3600


class Keeper(Controller[str]):
    def __init__(self, cluster: Cluster, windows: dict[str, Window], queues: AnyKind) -> None:
        super().__init__(cluster)
        self._windows = windows
        self._statuses = Statuses(cluster, windows, queues)
        self._pauses: dict[str, float] = {}

    def keys(self) -> Iterable[str]:
        return self.cluster.objects(RESERVATION)

    def outdate(self, name: str) -> None:
        self.mark(name, self._pauses.get(name, _PAUSE_SECONDS))

    def outdate_all(self) -> None:
        for name in self._windows:
            self.outdate(name)

    def pod_changed(self, row: int) -> None:
        for name, window in self._windows.items():
            if window.nodes(self.cluster.nodes)[row]:
                self.outdate(name)

    async def reconcile(self, key: str) -> float | None:
        cluster, window = self.cluster, self._windows.get(key)
        if window and cluster.now() >= window.end:
            del self._windows[key]
            self.outdate_all()
            # Hints hear of events, not of the time. A hold that ends is the event.
            cluster.hold(Hold(ENDED + key, (), 0, cluster.now(), "reservation"))
            cluster.release(ENDED + key)
        window = self._windows.get(key)
        if window is None:
            self._pauses.pop(key, None)
            if stored := cluster.objects(RESERVATION).get(key):
                await self._write(stored, self._idle_status(stored))
            return None
        intruders = await self._intruders(window)
        if self._windows.get(key) is not window:
            return None
        objection = self._evict(window, intruders)
        now, times = cluster.now(), [window.notice, window.start, window.end]
        times += (window.leave_by(each.pod) for each in intruders if each.scavenger)
        self.mark(
            key, min(min((t for t in times if t > now), default=math.inf) - now, _LONGEST_TIMER_SECONDS)
        )
        stored = cluster.objects(RESERVATION)[key]
        staying = [each for each in intruders if not each.scavenger or now >= window.start]
        await self._write(stored, self._statuses.of(stored, window, staying, objection))
        return None

    def _idle_status(self, stored: Reservation) -> dict[str, Any] | None:
        try:
            return self._statuses.of(stored, Window.of(stored), [], "")
        except BadTimes as problem:
            return self._statuses.invalid(stored, str(problem))

    async def _intruders(self, window: Window) -> list[Intruder]:
        """The pods on its nodes that are not known to be gone by its start, and may not stay."""
        cluster, found, seen = self.cluster, [], 0
        for count, row in enumerate(np.flatnonzero(window.nodes(cluster.nodes)).tolist(), 1):
            node, now = cluster.nodes.at(row), cluster.now()
            for placement in cluster.placements(node.name) if node else ():
                seen += 1
                pod = placement.pod
                if placement.held_for:
                    continue
                standing = cluster.standing(pod)
                if now < window.start and cluster.disruption.leaving(pod) and not standing.scavenger:
                    continue
                if not (window.welcomes(pod, standing) or window.ends_first(standing, now)):
                    known = standing.run_seconds is not None and standing.started is not None
                    end = (standing.started or 0) + (standing.run_seconds or 0) if known else None
                    found.append(Intruder(pod, placement.node, end, standing.scavenger))
            if count % _NODES_PER_TURN == 0:
                await cluster.sleep(0)
        self._pauses[window.name] = max(_PAUSE_SECONDS, seen / _PODS_PER_SECOND)
        return found

    def _evict(self, window: Window, intruders: Iterable[Intruder]) -> str:
        """Stop those that are due. Returns why one of them cannot be stopped."""
        cluster, now, problem = self.cluster, self.cluster.now(), ""
        disruption = cluster.disruption
        cause = Cause("Reservation", f"Reservation {window.name} has its node {window.times}")
        # A Job is suspended, not emptied pod by pod, if it loses all of its pods.
        by_work: dict[str, list[Pod]] = {}
        for pod, _, _, scavenger in intruders:
            if now >= (
                window.leave_by(pod) if scavenger else window.start if window.spec.evict else math.inf
            ):
                by_work.setdefault(disruption.work_of(pod) or pod.uid, []).append(pod)
        for pods in by_work.values():
            for some in (pods, *([pod] for pod in pods if len(pods) > 1)):
                placed = filter(None, (cluster.placement(pod.uid) for pod in some))
                victims = disruption.whole(p.pod for p in placed if not disruption.leaving(p.pod))
                if objection := disruption.objection(victims):
                    problem = problem or objection.message
                else:
                    cluster.spawn(disruption.evict([*victims, *filter(disruption.leaving, some)], cause))
        if by_work:
            self.outdate(window.name)
        return problem

    async def _write(self, stored: Reservation, status: dict[str, Any] | None) -> None:
        if status is None or all(stored.status.get(key) == value for key, value in status.items()):
            return
        metadata = stored.metadata
        body = {"metadata": {"resourceVersion": metadata.resource_version}, "status": status}
        reply = await self.cluster.send(
            Call("PATCH", RESERVATION, "", metadata.name, "status", body, MERGE_PATCH)
        )
        if not reply.ok and reply.status != 404:
            raise Retry
