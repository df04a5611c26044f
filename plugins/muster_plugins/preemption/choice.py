"""Which nodes to clear, and which of their pods to take first. Vectors rank; the what-if decides."""

from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np

from muster.framework import Attempt, Clearance, Cluster, Mask, Placement, Pod, Rejection
from muster_plugins.preemption.ranks import FIXED, LEAVING, PODS, Aversions, Needs, Ranks, Room

# With no more nodes than this to choose from, all are compared. With more, the best few that work.
_FEW_NODES = 16
_COMPARED = 4
_NODES_PER_TURN = 32
# A filter may look at any pod at all. Among this many, it is affordable to try them all as a last resort.
_FEW_PODS = 1000

Outcome = Clearance | Rejection | None


class Choice:
    """One unit's search."""

    def __init__(
        self, cluster: Cluster, ranks: Ranks, attempt: Attempt, needs: Needs, aversions: Aversions
    ) -> None:
        self._cluster = cluster
        self._ranks = ranks
        self._attempt = attempt
        self._needs = needs
        self._priority = attempt.unit.standing.priority
        with attempt.what_if():
            self._rooms = list(ranks.rooms(needs, self._priority))
        self._in_domain: dict[str, dict[str, list[Placement]]] = {}
        for key, placement in ranks.in_the_way(aversions, self._priority):
            node = cluster.nodes.at(placement.row)
            if node is not None and key in node.labels:
                self._in_domain.setdefault(key, {}).setdefault(node.labels[key], []).append(placement)

    async def make(self, helpable: Mask) -> Outcome:
        unit, search = self._attempt.unit, self._cluster.disruption.search
        if len(unit.pods) > 1:
            usable = self._cluster.nodes.usable
            if Ranks.copies(self._rooms[-1][1], self._needs)[usable].sum() < unit.need:
                return None
            return await search(self._attempt, partial(self._for_gang, helpable))
        rows, levels, estimates = self._ranked(helpable)
        outcome = await self._best_node(rows, levels, estimates)
        if (
            outcome is None
            and len(rows)
            and self._attempt.current
            and self._ranks.count_below(self._priority) <= _FEW_PODS
        ):
            return await search(self._attempt, self._everyone)
        return outcome

    async def _best_node(self, rows: np.ndarray, levels: np.ndarray, estimates: np.ndarray) -> Outcome:
        cluster, attempt = self._cluster, self._attempt
        blocked: Rejection | None = None
        best: tuple[tuple[float, ...], str, Clearance] | None = None
        stale = False
        worked = 0
        for index, row in enumerate(rows):
            if best is not None:
                promise = levels[row], 1 if len(rows) <= _FEW_NODES else estimates[row]
                if best[0][:2] <= promise or (worked >= _COMPARED and len(rows) > _FEW_NODES):
                    break
            if index and not index % _NODES_PER_TURN:
                await cluster.sleep(0)
                stale = best is not None
                if not attempt.current:
                    return None
            node = cluster.nodes.at(row)
            found = await self._clear(node.name, explain=blocked is None and best is None) if node else None
            if isinstance(found, Rejection):
                blocked = blocked or found
            elif found is not None and node is not None:
                worked += 1
                if best is None or self._cost(found) < best[0]:
                    best, stale = (self._cost(found), node.name, found), False
        if best is not None and stale:
            found = await self._clear(best[1], explain=False)
            if not isinstance(found, Clearance):
                attempt.retry_at(cluster.now())
            return found
        return best[2] if best else blocked

    async def _clear(self, name: str, *, explain: bool) -> Outcome:
        nodes = self._cluster.nodes
        if nodes.get(name) is None:
            return None
        candidates = partial(self._for_node, nodes.row(name), self._priority - 1, 1)
        return await self._cluster.disruption.search(
            self._attempt, candidates, nodes=nodes.mask(name), explain=explain
        )

    def _ranked(self, within: Mask) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The rows that may fit, best first; by row, the priority that must go and about how many pods."""
        size = len(self._rooms[0][1][PODS])
        levels, estimates = np.full(size, FIXED), np.zeros(size)
        left = np.zeros(size, np.bool_)
        left[: len(within)] = within
        free = self._rooms[0][1]
        ranked = []
        for level, room in self._rooms:
            if level <= LEAVING:
                free = room
            fits = left.copy()
            for name, amount in self._needs:
                fits &= room[name] >= amount
            rows = np.flatnonzero(fits)
            left &= ~fits
            estimate = self._victims_for(1, free, room, rows)
            levels[rows], estimates[rows] = level, estimate
            ranked.append(rows[np.argsort(estimate, kind="stable")])
        return np.concatenate(ranked), levels, estimates

    def _victims_for(self, copies: int | np.ndarray, free: Room, room: Room, rows: np.ndarray) -> np.ndarray:
        """How many pods must go from each of these nodes, if those that may are all of one size."""
        share = np.zeros(len(rows))
        for name, amount in self._needs:
            now = free[name][rows]
            share = np.maximum(share, (copies * amount - now) / np.maximum(room[name][rows] - now, 1))
        estimate: np.ndarray = np.ceil(share * (room[PODS][rows] - free[PODS][rows]) - 1e-9)
        return estimate

    def _for_gang(self, helpable: Mask) -> Iterator[Pod]:
        """Lowest priority first, and node by node, beginning where a member costs the fewest victims."""
        need = self._attempt.unit.need
        free = self._rooms[0][1]
        for level, room in self._rooms[1:]:
            if level <= LEAVING:
                free = room
                continue
            had = Ranks.copies(free, self._needs)
            gains = np.minimum(
                Ranks.copies(room, self._needs) - had,
                max(need - int(had[: len(helpable)][helpable].sum()), 1),
            )
            rows = np.flatnonzero((gains[: len(helpable)] > 0) & helpable)
            cost = self._victims_for(had[rows] + gains[rows], free, room, rows) / gains[rows]
            for row in rows[np.lexsort((-gains[rows], cost))].tolist():
                yield from self._for_node(row, level, int(had[row] + gains[row]))
        # What is in its way is not just the lack of room.
        yield from self._everyone()

    def _everyone(self) -> Iterator[Pod]:
        rows = np.flatnonzero(self._cluster.nodes.present).tolist()
        for level, _ in self._rooms[1:]:
            for row in rows:
                yield from self._takeable(p for p, its in self._ranks.on(row).items() if its == level)

    def _for_node(self, row: int, top: float, copies: int) -> Iterator[Pod]:
        """Least important first. Among equals, the smallest that is enough alone, or else the largest."""
        cluster = self._cluster
        node = cluster.nodes.at(row)
        if node is None:
            return
        here = self._ranks.on(row)
        short = {name: copies * amount - node.allocatable.get(name, 0) for name, amount in self._needs}
        for placement in here:
            _add(short, placement, 1)
        near = [
            p
            for key, by_value in self._in_domain.items()
            for p in by_value.get(node.labels.get(key, " "), ())
        ]
        by_level: dict[float, list[Placement]] = {}
        for placement in dict.fromkeys([*here, *near]):
            level = self._ranks.on(placement.row).get(placement, FIXED)
            if level <= top:
                by_level.setdefault(level, []).append(placement)
        for level in sorted(by_level):
            left = by_level[level]
            while left:
                lacking = [(name, amount) for name, amount in short.items() if amount > 0]
                left.sort(key=partial(self._reluctance, row, lacking), reverse=True)
                placement = left.pop()
                yield from self._takeable((placement,))
                if placement.row == row and cluster.placement(placement.pod.uid) is None:
                    _add(short, placement, -1)

    def _reluctance(
        self, row: int, lacking: list[tuple[str, int]], placement: Placement
    ) -> tuple[float, ...]:
        pod = placement.pod
        requests = pod.shape.requests if placement.row == row else {}
        shares = [(1 if name == PODS else requests.get(name, 0)) / amount for name, amount in lacking]
        group = self._cluster.group_of(pod.uid)
        company = len(self._cluster.members(group)) if group else 1
        enough = min(shares, default=1) >= 1
        size = sum(shares) if enough else -sum(min(share, 1) for share in shares)
        return company, not enough, size, -(pod.started or FIXED), -pod.created

    def _takeable(self, placements: Iterable[Placement]) -> list[Pod]:
        """The ledger's levels may be out of date, so each pod is judged again before it is offered."""
        leaving = self._cluster.disruption.leaving
        return [p.pod for p in placements if self._ranks.priority(p) < self._priority or leaving(p.pod)]

    def _cost(self, clearance: Clearance) -> tuple[float, ...]:
        priorities = [self._cluster.standing(pod).priority for pod in clearance.victims]
        return max(priorities, default=-FIXED), len(priorities), sum(priorities)


def _add(amounts: dict[str, int], placement: Placement, sign: int) -> None:
    requests = placement.pod.shape.requests
    for name in amounts:
        amounts[name] += sign * (1 if name == PODS else requests.get(name, 0))
