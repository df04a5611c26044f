"""A ledger for remedies: how much room each node would have if the pods up to some level were gone."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.framework.cluster import Cluster
from muster.framework.ledger import Ledger
from muster.framework.nodes import Column, Counts
from muster.framework.placement import Placement
from muster.model.pod import Pod

# Amounts are cut to this, so that a node's sum fits in 64 bits.
_LARGEST = 2**52
_PLACEMENTS_PER_TURN = 4096
_NONE: Mapping[Placement, float] = {}

Needs = tuple[tuple[str, int], ...]
Room = dict[str, NDArray[Any]]


class Occupancy(Ledger):
    """Changes are only noted until someone reads, so with no waiters it costs next to nothing."""

    # The resource of which every pod takes one.
    PODS = "pods"
    # The level of placements that never give way.
    FIXED = float("inf")

    def __init__(self, cluster: Cluster, level: Callable[[Placement], float]) -> None:
        super().__init__(cluster)
        self._level = level
        self._added: dict[Placement, None] = {}
        self._removed: dict[Placement, None] = {}
        self._on_row: dict[int, dict[Placement, float]] = {}
        self._used: dict[float, dict[str, Column]] = {}
        self._sizes: dict[float, int] = {}
        self._allocatable: Room = {}
        self._revision = (-1, -1)

    @staticmethod
    def needs(pods: Sequence[Pod]) -> Needs:
        """What each of these pods needs at least."""
        first, *others = {pod.shape: None for pod in pods}
        least = {
            name: min(amount, _LARGEST, *(shape.requests.get(name, 0) for shape in others))
            for name, amount in first.requests.items()
        }
        return (*((name, amount) for name, amount in least.items() if amount > 0), (Occupancy.PODS, 1))

    @staticmethod
    def copies(room: Room, needs: Needs) -> Counts:
        counts: Counts = np.minimum.reduce([room[name] // amount for name, amount in needs])
        return np.maximum(counts, 0)

    def add(self, placement: Placement) -> None:
        if placement in self._removed:
            del self._removed[placement]
        else:
            self._added[placement] = None

    def remove(self, placement: Placement) -> None:
        if placement in self._added:
            del self._added[placement]
        else:
            self._removed[placement] = None

    def review(self, placement: Placement) -> None:
        """Ask again for this placement's level."""
        self._fold()
        self._strike(placement)
        self._enter(placement)

    async def catch_up(self) -> None:
        """Await this before a first reading, which could otherwise take a second."""
        while len(self._added) > _PLACEMENTS_PER_TURN:
            for placement in list(islice(self._added, _PLACEMENTS_PER_TURN)):
                self._enter(placement)
                del self._added[placement]
            await self.cluster.sleep(0)

    def levels(self) -> list[float]:
        """Those that some placement has, lowest first."""
        self._fold()
        return sorted(self._used)

    def on(self, row: int) -> Mapping[Placement, float]:
        self._fold()
        return self._on_row.get(row, _NONE)

    def rooms(self, needs: Needs, below: float) -> Iterator[tuple[float, Room]]:
        """The room on each node: as it is, at level minus infinity; then with each level gone in turn."""
        levels = self.levels()
        room = {name: self._offered(name) for name, _ in needs}
        for level in levels:
            used = self._used[level]
            room = {name: free - used[name].values if name in used else free for name, free in room.items()}
        yield -self.FIXED, room
        for level in levels:
            if level >= below:
                return
            used = self._used[level]
            room = {name: free + used[name].values if name in used else free for name, free in room.items()}
            yield level, room

    def blank(self) -> Ledger:
        return Occupancy(self.cluster, self._level)

    def totals(self) -> object:
        self._fold()
        sums: dict[tuple[str, int], int] = {}
        for used in self._used.values():
            for name, column in used.items():
                for row in np.flatnonzero(column.values).tolist():
                    sums[name, row] = sums.get((name, row), 0) + int(column.values[row])
        return sums

    def _offered(self, name: str) -> NDArray[Any]:
        nodes = self.cluster.nodes
        if self._revision != (nodes.revision, nodes.size):
            self._revision, self._allocatable = (nodes.revision, nodes.size), {}
        if name not in self._allocatable:
            amounts = [
                min(node.allocatable.get(name, 0), _LARGEST) if node else 0
                for node in map(nodes.at, range(nodes.size))
            ]
            if not any(amounts):
                # Not kept, since users can make up such names without end.
                return np.zeros(nodes.size, np.int64)
            self._allocatable[name] = np.array(amounts, np.int64)
        return self._allocatable[name]

    def _fold(self) -> None:
        while self._removed:
            self._strike(self._removed.popitem()[0])
        if self._added:
            for placement in list(self._added):
                self._enter(placement)
                del self._added[placement]

    def _enter(self, placement: Placement) -> None:
        level = self._level(placement)
        self._on_row.setdefault(placement.row, {})[placement] = level
        self._count(placement, level, 1)

    def _strike(self, placement: Placement) -> None:
        on_row = self._on_row[placement.row]
        self._count(placement, on_row.pop(placement), -1)
        if not on_row:
            del self._on_row[placement.row]

    def _count(self, placement: Placement, level: float, sign: int) -> None:
        used = self._used.setdefault(level, {})
        for name, amount in (*placement.pod.shape.requests.items(), (self.PODS, 1)):
            if name not in used:
                used[name] = self.cluster.nodes.column(np.int64)
            used[name].values[placement.row] += sign * min(amount, _LARGEST)
        self._sizes[level] = self._sizes.get(level, 0) + sign
        if not self._sizes[level]:
            del self._sizes[level], self._used[level]
