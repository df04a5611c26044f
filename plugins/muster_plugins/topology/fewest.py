"""The best domains for so many pods, given how many each node can take.

In order of merit: the narrowest level that holds all; the fewest domains at each level, from the top; the
least room in the domains that are used, from the bottom. Each is a sum over the domains used, so this is a
knapsack on a tree, and is solved exactly. Taking the largest domains first is not enough: of two blocks it
cannot tell which needs fewer racks.
"""

import math
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from muster.framework import Counts
from muster_plugins.topology.tree import Array, Tree

# Of the domains that hold all pods in equally few children, only the tightest so many are looked into.
_COMPARED = 32
# One step of the knapsack compares at most so many pairs of loads. Past that, some loads are left out.
_MAX_PAIRS = 1 << 19


class _Table(NamedTuple):
    """For a domain, the loads that cost less than any larger one, from 0 up, and their costs."""

    loads: Array
    costs: Array
    # For each child that may be used, by the load of it and all before it: its own load.
    shares: list[Array]


def fewest(tree: Tree, room: Counts, count: int, widest: int, sizes: Mapping[int, int]) -> list[int] | None:
    """A domain of the last level for each pod, in the order of ranks.

    All lie in one domain of the level `widest`. By level, `sizes` has the size of the slices that must each
    lie in one domain.
    """
    takes = tree.sums(room, sizes)
    level = next((each for each in range(tree.depth, widest - 1, -1) if (takes[each] >= count).any()), None)
    if level is None:
        return None
    rooms = tree.sums(room) if sizes else takes
    domains = np.flatnonzero(takes[level] >= count)
    line = tree.ancestors(level, domains)
    domains = domains[np.lexsort([rooms[each][above] for each, above in enumerate(line)])]
    if level == tree.depth:
        return [int(domains[0])] * count
    children = _children_needed(tree.parents[level + 1], takes[level + 1], count)[domains]
    domains = domains[children == children.min()][:_COMPARED]
    knapsack = _Knapsack(tree, takes, rooms, count, sizes, level, int(rooms[level][domains].max()))
    best = min(domains.tolist(), key=lambda domain: knapsack.table(level, domain).costs[-1])
    return sorted(knapsack.leaves(level, best, count))


def _children_needed(parents: Array, takes: Array, count: int) -> Array:
    """For each parent that holds the count, how few of its children do."""
    order = np.lexsort((-takes, parents))
    before = np.cumsum(takes[order]) - takes[order]
    before -= before[np.searchsorted(parents, parents)]
    return np.bincount(parents, before < count)


class _Knapsack:
    def __init__(
        self,
        tree: Tree,
        takes: list[Array],
        rooms: list[Array],
        count: int,
        sizes: Mapping[int, int],
        top: int,
        most_room: int,
    ) -> None:
        self._tree, self._count, self._top = tree, count, top
        self._takes, self._rooms = [each.tolist() for each in takes], [each.tolist() for each in rooms]
        # A slice that lies in a domain lies in all above it, so loads there are multiples of its size.
        self._units = [
            max((size for at, size in sizes.items() if at >= level), default=1)
            for level in range(tree.depth + 1)
        ]
        # One number orders by all merits. If they need more than its 53 bits, the last ones are rounded away.
        self._per_room, self._per_domain, weight = {top: 0.0}, {top: 0.0}, 1.0
        for level in range(top + 1, tree.depth + 1):
            self._per_room[level], weight = weight, weight * (most_room + 1)
        for level in range(tree.depth, top, -1):
            self._per_domain[level], weight = weight, weight * (min(count, len(takes[level])) + 1)
        # Most domains of a level are alike, and share a table.
        self._tables: dict[Hashable, _Table] = {}
        self._known: dict[tuple[int, int], tuple[_Table, list[int]]] = {}

    def table(self, level: int, domain: int) -> _Table:
        if (level, domain) not in self._known:
            children = self._useful(level, domain) if level < self._tree.depth else []
            below = [self.table(level + 1, child) for child in children]
            load, room = min(self._takes[level][domain], self._count), self._rooms[level][domain]
            key = level, load, room, *map(id, below)
            if key not in self._tables:
                own = self._per_domain[level] + self._per_room[level] * room
                self._tables[key] = self._merged(level, below, load, own)
            self._known[level, domain] = self._tables[key], children
        return self._known[level, domain][0]

    def leaves(self, level: int, domain: int, load: int) -> Iterator[int]:
        if level == self._tree.depth:
            yield from [domain] * load
            return
        table, children = self._known[level, domain]
        for child, shares in zip(children[::-1], table.shares[::-1], strict=True):
            if share := min(int(shares[load // self._units[level + 1]]), load):
                load -= share
                yield from self.leaves(level + 1, child, share)

    def _useful(self, level: int, domain: int) -> list[int]:
        """The children that can be part of a best answer, largest first."""
        takes, rooms, count = self._takes[level + 1], self._rooms[level + 1], self._count
        children = [each for each in self._tree.children(level, domain) if takes[each]]
        children.sort(key=lambda each: (-takes[each], rooms[each]))
        if level == self._top:
            # All pods go here in as few children as can be, so the smallest has what the largest leave.
            left = count
            for each in children:
                if takes[each] >= left:
                    break
                left -= takes[each]
            children = [each for each in children if takes[each] >= left]
        if level + 1 < self._tree.depth:
            return children
        seen: Counter[int] = Counter()
        useful = []
        for each in children:
            seen[takes[each]] += 1
            if seen[takes[each]] <= math.ceil(count / takes[each]):
                useful.append(each)
        return useful

    def _merged(self, level: int, children: list[_Table], most: int, own: float) -> _Table:
        if not children:
            return _Table(np.array([0, most]), np.array([0, own]), [])
        unit = self._units[level + 1]
        wanted = np.arange(most // unit + 1)
        # The least that each load, or more, costs in the children so far.
        best = np.where(wanted, np.inf, 0)
        shares = []
        for loads, costs, _ in children:
            if (step := math.ceil(len(loads) * len(wanted) / _MAX_PAIRS)) > 1:
                kept = np.unique([0, *range(len(loads) - 1, 0, -step)])
                loads, costs = loads[kept], costs[kept]
            totals = best.take(wanted - (loads // unit)[:, None], mode="clip") + costs[:, None]
            chosen = totals.argmin(axis=0)
            best = totals[chosen, wanted]
            shares.append(loads[chosen])
        best = best[:: self._units[level] // unit]
        best[1:] += own
        kept = np.flatnonzero(np.append(best[:-1] < best[1:], True))
        return _Table(kept * self._units[level], best[kept], shares)
