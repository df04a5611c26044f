"""Makes moves: holds each destination, evicts, and steers the replacement. Keeps the move budget."""

from collections import deque
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from typing import Any

from prometheus_client import Counter

from muster.framework import POD, Cause, Cluster, Hold, Lending, Placement, Plan, Pod, Unit
from muster_plugins.defrag.journal import Entry, Journal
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
        self.journal = Journal(cluster, max(rules.cooldown, WINDOW_SECONDS))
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

    def restore(self, stamped: Sequence[Pod]) -> None:
        """Go on with an earlier leader's moves. `stamped` has the replacements that it bound."""
        cluster, now, entries = self._cluster, self._cluster.now(), self.journal.entries
        # A move that is in the journal is not counted again for its replacement's stamp.
        journalled = {entry.owner for entry in entries}
        times = [moved_at(pod.shape, now) for pod in stamped if controller(pod) not in journalled]
        for index, entry in enumerate(entries):
            source = cluster.pods.get(entry.uid)
            if source and not source.deleting:
                continue  # it was never evicted
            times.append(entry.time)
            self._rules.moved(entry.owner, entry.time)
            siblings = cluster.pods_of(entry.owner)
            moved_on = any((e.owner, e.source) == (entry.owner, entry.node) for e in entries[index + 1 :])
            arrived = moved_on or any(
                pod.node == entry.node and moved_at(pod.shape, now) >= int(entry.time) for pod in siblings
            )
            if now < entry.expires and not arrived and cluster.nodes.get(entry.node):
                plan = cluster.place(
                    cluster.alone(self.journal.placeholder(entry)), cluster.nodes.mask(entry.node)
                )
                if isinstance(plan, Plan):
                    self._hold(entry, plan.placements[0])
        self._recent = deque(sorted(min(time, now) for time in times))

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
        entries = []
        for source, destination in moves:
            expires = now + source.pod.shape.spec.termination_grace_period_seconds + _CLAIM_SECONDS
            entries.append(Entry.of(source.pod, destination.node, now, expires))
            self._hold(entries[-1], destination)
            self._rules.moved(entries[-1].owner, now)
            self._recent.append(now)
        causes = {
            move.source.pod.uid: Cause(
                "Move", f"Moved from {move.source.node} to {move.destination.node} {why}"
            )
            for move in moves
        }
        evicting = cluster.disruption.evict([move.source.pod for move in moves], lambda pod: causes[pod.uid])
        return self._finish(moves, entries, evicting, trigger)

    def _hold(self, entry: Entry, destination: Placement) -> None:
        rank = self._cluster.standing(destination.pod).priority
        hold = Hold(
            hold_of(entry.owner), (destination,), rank, entry.expires, PURPOSE, lending=Lending.NOBODY
        )
        self._cluster.timeline.extend(replace(hold, claim_key=entry.owner, claim=_by_name))
        self.expected.add(entry.owner)

    def hold_ended(self, old: Hold) -> None:
        self.expected.discard(old.claim_key)
        if old.expires <= self._cluster.now():
            self._unclaimed.inc(len(old.placements))

    async def _finish(
        self,
        moves: Sequence[Move],
        entries: list[Entry],
        evicting: Coroutine[Any, Any, str | None],
        trigger: str,
    ) -> bool:
        cluster, began = self._cluster, entries[0].time
        await self.journal.add(entries)
        problem = await evicting
        stayed = [move for move in moves if problem and self._stays(move.source.pod)]
        self._moves.labels(trigger).inc(len(moves) - len(stayed))
        for move in stayed:
            pod, owner = move.source.pod, controller(move.source.pod)
            cluster.record(POD, pod, "MoveFailed", problem or "", warning=True)
            if began in self._recent:
                self._recent.remove(began)
            if hold := cluster.holds.get(hold_of(owner)):
                cluster.timeline.use_up(
                    [each for each in hold.placements if each.pod.uid == move.destination.pod.uid]
                )
                if hold.owner not in cluster.holds:
                    self._rules.spared(owner)
        return not stayed

    def _stays(self, pod: Pod) -> bool:
        now = self._cluster.pods.get(pod.uid)
        return now is not None and not now.deleting and not self._cluster.disruption.leaving(now)


def hold_of(owner: str) -> str:
    return f"{PURPOSE}/{owner}"


def _by_name(hold: Hold, unit: Unit) -> Sequence[Placement]:
    """A StatefulSet's pod comes back under its name, and needs the node that suits its volumes."""
    names = {pod.name for pod in unit.pods}
    return sorted(hold.placements, key=lambda each: each.pod.name not in names)[: len(unit.pods)]
