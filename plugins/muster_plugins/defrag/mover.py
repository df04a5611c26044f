"""Makes moves: holds each destination, evicts, and steers the replacement. Keeps the move budget."""

from collections import deque
from collections.abc import Coroutine, Sequence
from dataclasses import replace
from typing import Any

from prometheus_client import Counter

from muster.framework import POD, Cause, Cluster, Hold, Lending, Placement, Plan, Pod, Unit
from muster_plugins.defrag.gang_journal import GangEntry, GangJournal
from muster_plugins.defrag.gangs import JOB_PREFIX, Gangs
from muster_plugins.defrag.journal import Entry, Journal
from muster_plugins.defrag.movable import Rules, controller, moved_at
from muster_plugins.defrag.search import GangMove, Move

PURPOSE = "move"
WINDOW_SECONDS = 60
# How long a destination is held beyond the pod's grace period, for its controller to replace it.
_CLAIM_SECONDS = 60
# A gang must be whole again first, and an operator is slower to make pods.
_GANG_CLAIM_SECONDS = 120
_NAMED_NODES = 4


class Mover:
    def __init__(self, cluster: Cluster, rules: Rules, gangs: Gangs) -> None:
        self._cluster = cluster
        self._rules = rules
        self._recent: deque[float] = deque()
        self.journal = Journal(cluster, max(rules.cooldown, WINDOW_SECONDS))
        self.gang_journal = GangJournal(cluster, gangs, max(rules.cooldown, WINDOW_SECONDS))
        # The keys of the gangs for which room is held.
        self.gangs_expected: set[str] = set()
        # The UIDs of the controllers for whose next pods room is held.
        self.expected: set[str] = set()
        self._moves = Counter(
            "muster_defrag_moves",
            "Pods moved: for a waiting pod or gang (reactive), or in a round (proactive).",
            ["trigger"],
            registry=cluster.metrics,
        )
        self._gang_moves = Counter(
            "muster_defrag_gang_moves", "Gangs and jobs moved whole.", registry=cluster.metrics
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
        for whole in filter(self.gang_journal.was_begun, self.gang_journal.entries):
            times += [whole.time] * whole.pods
            self._rules.moved(whole.key, whole.time)
            if room := self.gang_journal.unclaimed(whole):
                self._hold_for_gang(whole, room)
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

    def start(
        self, moves: Sequence[Move], trigger: str, why: str, gangs: Sequence[GangMove] = ()
    ) -> Coroutine[Any, Any, bool]:
        """The destinations are held from now on. The result evicts, and says whether all went well."""
        cluster, now = self._cluster, self._cluster.now()
        entries, causes = [], {}
        for source, destination in moves:
            expires = now + _grace(source.pod) + _CLAIM_SECONDS
            entries.append(Entry.of(source.pod, destination.node, now, expires))
            self._hold(entries[-1], destination)
            self._rules.moved(entries[-1].owner, now)
            causes[source.pod.uid] = Cause("Move", f"Moved from {source.node} to {destination.node} {why}")
        wholes = []
        for move in gangs:
            pods, room = [each.pod for each in move.gang.placements], [m.destination for m in move.moves]
            expires = now + max(map(_grace, pods)) + _GANG_CLAIM_SECONDS
            wholes.append(GangEntry.of(move, cluster.standing(pods[0]).priority, now, expires))
            self._hold_for_gang(wholes[-1], room)
            self._rules.moved(move.gang.key, now)
            cause = Cause("Move", f"Moved whole from {_nodes(move.gang.placements)} to {_nodes(room)} {why}")
            causes.update(dict.fromkeys((pod.uid for pod in pods), cause))
        pods = [m.source.pod for m in (*moves, *(each for move in gangs for each in move.moves))]
        self._recent.extend([now] * len(pods))
        evicting = cluster.disruption.evict(pods, lambda pod: causes[pod.uid])

        async def finish() -> bool:
            if entries:
                await self.journal.add(entries)
            if wholes:
                await self.gang_journal.add(wholes)
            problem = await evicting
            stayed = {pod.uid for pod in pods if problem and self._stays(pod)}
            self._moves.labels(trigger).inc(len(pods) - len(stayed))
            for _ in range(min(len(stayed), self._recent.count(now))):
                self._recent.remove(now)
            for single in moves:
                if single.source.pod.uid in stayed:
                    self._call_off(single, problem or "")
            for move, entry in zip(gangs, wholes, strict=True):
                if all(each.pod.uid in stayed for each in move.gang.placements):
                    cluster.record(
                        move.gang.kind, move.gang.metadata, "MoveFailed", problem or "", warning=True
                    )
                    cluster.release(_holder(entry))
                    self._rules.spared(entry.key)
                else:
                    self._gang_moves.inc()
            return not stayed

        return finish()

    def _hold_for_gang(self, entry: GangEntry, room: Sequence[Placement]) -> None:
        hold = Hold(_holder(entry), tuple(room), entry.priority, entry.expires, PURPOSE, claim_key=entry.key)
        self._cluster.hold(replace(hold, lending=Lending.NOBODY))
        self.gangs_expected.add(entry.key)

    def _hold(self, entry: Entry, destination: Placement) -> None:
        rank = self._cluster.standing(destination.pod).priority
        hold = Hold(
            hold_of(entry.owner), (destination,), rank, entry.expires, PURPOSE, lending=Lending.NOBODY
        )
        self._cluster.timeline.extend(replace(hold, claim_key=entry.owner, claim=_by_name))
        self.expected.add(entry.owner)

    def hold_ended(self, old: Hold) -> None:
        self.expected.discard(old.claim_key)
        self.gangs_expected.discard(old.claim_key)
        if old.expires <= self._cluster.now():
            self._unclaimed.inc(len(old.placements))

    def _call_off(self, move: Move, problem: str) -> None:
        cluster, owner = self._cluster, controller(move.source.pod)
        cluster.record(POD, move.source.pod, "MoveFailed", problem, warning=True)
        if hold := cluster.holds.get(hold_of(owner)):
            own = [each for each in hold.placements if each.pod.uid == move.destination.pod.uid]
            cluster.timeline.use_up(own)
            if hold.owner not in cluster.holds:
                self._rules.spared(owner)

    def _stays(self, pod: Pod) -> bool:
        now = self._cluster.pods.get(pod.uid)
        return now is not None and not now.deleting and not self._cluster.disruption.leaving(now)


def hold_of(owner: str) -> str:
    return f"{PURPOSE}/{owner}"


def _holder(entry: GangEntry) -> str:
    """A job has no pods to claim the room with while it is suspended, so it is held for its unit."""
    return JOB_PREFIX + entry.key if entry.admitted else f"{PURPOSE}/whole/{entry.key}"


def _grace(pod: Pod) -> float:
    return pod.shape.spec.termination_grace_period_seconds


def _nodes(placements: Sequence[Placement]) -> str:
    names = sorted({each.node for each in placements})
    more = f" and {len(names) - _NAMED_NODES} more" if len(names) > _NAMED_NODES else ""
    return ", ".join(names[:_NAMED_NODES]) + more


def _by_name(hold: Hold, unit: Unit) -> Sequence[Placement]:
    """A StatefulSet's pod comes back under its name, and needs the node that suits its volumes."""
    names = {pod.name for pod in unit.pods}
    return sorted(hold.placements, key=lambda each: each.pod.name not in names)[: len(unit.pods)]
