"""Makes moves: holds each destination, evicts, and steers the replacement. Keeps the move budget."""

from collections import deque
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from typing import Any

from prometheus_client import Counter

from muster.framework import POD, Cause, Cluster, Hold, Placement, Pod, Unit
from muster_plugins.defrag.movable import Rules, controller, moved_at
from muster_plugins.defrag.search import Move

PURPOSE = "move"
WINDOW_SECONDS = 60
# How long a destination is held beyond the pod's grace period, for its controller to replace it.
_CLAIM_SECONDS = 60


class Mover:
    def __init__(self, cluster: Cluster, rules: Rules) -> None:
        self._cluster = cluster
        self._rules = rules
        self._recent: deque[float] = deque()
        # The UIDs of the controllers for whose next pods room is held.
        self.expected: set[str] = set()
        self._moves = Counter(
            "muster_defrag_moves",
            "Pods moved: for a waiting pod or gang (reactive), or in a round (proactive).",
            ["trigger"],
            registry=cluster.metrics,
        )
        self._unclaimed = Counter(
            "muster_defrag_unclaimed_holds",
            "Destinations that were held until they expired.",
            registry=cluster.metrics,
        )
        for trigger in ("reactive", "proactive"):
            self._moves.labels(trigger)

    def remember(self, pods: Sequence[Pod]) -> None:
        """Count an earlier leader's moves against the budget."""
        now = self._cluster.now()
        self._recent = deque(sorted(min(moved_at(pod.shape, now), now) for pod in pods))

    def budget(self) -> int:
        while self._recent and self._recent[0] + WINDOW_SECONDS <= self._cluster.now():
            self._recent.popleft()
        return max(self._cluster.config.defrag.max_moves_per_minute - len(self._recent), 0)

    def affordable_at(self, moves: int) -> float:
        if moves <= self.budget():
            return self._cluster.now()
        over = len(self._recent) + moves - self._cluster.config.defrag.max_moves_per_minute
        return self._recent[over - 1] + WINDOW_SECONDS

    def start(self, moves: Sequence[Move], trigger: str, why: str) -> Coroutine[Any, Any, bool]:
        """The destinations are held from now on. The result evicts, and says whether all went well."""
        cluster, now = self._cluster, self._cluster.now()
        for move in moves:
            pod, owner = move.source.pod, controller(move.source.pod)
            earlier = cluster.holds.get(hold_of(owner))
            expires = now + pod.shape.spec.termination_grace_period_seconds + _CLAIM_SECONDS
            hold = Hold(
                hold_of(owner),
                (*(earlier.placements if earlier else ()), move.destination),
                cluster.standing(pod).priority,
                max(expires, earlier.expires if earlier else 0),
                PURPOSE,
                lends_to=_nobody,
                claim_key=owner,
                claim=_seats,
            )
            cluster.hold(hold)
            self.expected.add(owner)
            self._rules.moved(owner)
            self._recent.append(now)
        causes = {
            move.source.pod.uid: Cause(
                "Move", f"Moved from {move.source.node} to {move.destination.node} {why}"
            )
            for move in moves
        }
        evicting = cluster.disruption.evict([move.source.pod for move in moves], lambda pod: causes[pod.uid])
        return self._finish(moves, evicting, trigger, now)

    def hold_ended(self, old: Hold) -> None:
        self.expected.discard(old.claim_key)
        if old.expires <= self._cluster.now():
            self._unclaimed.inc(len(old.placements))

    async def _finish(
        self, moves: Sequence[Move], evicting: Coroutine[Any, Any, str | None], trigger: str, began: float
    ) -> bool:
        cluster = self._cluster
        problem = await evicting
        stayed = [move for move in moves if problem and self._stays(move.source.pod)]
        self._moves.labels(trigger).inc(len(moves) - len(stayed))
        for move in stayed:
            pod, owner = move.source.pod, controller(move.source.pod)
            cluster.record(POD, pod, "MoveFailed", problem or "", warning=True)
            if began in self._recent:
                self._recent.remove(began)
            if hold := cluster.holds.get(hold_of(owner)):
                seats = tuple(seat for seat in hold.placements if seat.pod.uid != move.destination.pod.uid)
                if seats:
                    cluster.hold(replace(hold, placements=seats))
                else:
                    self._rules.spared(owner)
                    cluster.release(hold.owner)
        return not stayed

    def _stays(self, pod: Pod) -> bool:
        now = self._cluster.pods.get(pod.uid)
        return now is not None and not now.deleting and not self._cluster.disruption.leaving(now)


def hold_of(owner: str) -> str:
    return f"{PURPOSE}/{owner}"


def _nobody(unit: Unit) -> bool:
    return False


def _seats(hold: Hold, unit: Unit) -> Sequence[Placement]:
    """A StatefulSet's pod comes back under its name, and needs the seat that suits its volumes."""
    names = {pod.name for pod in unit.pods}
    return sorted(hold.placements, key=lambda seat: seat.pod.name not in names)[: len(unit.pods)]
