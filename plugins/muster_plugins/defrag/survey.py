"""Every node's room as a row of a matrix. It only narrows the search: `Cluster.place` has the last word."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from muster.framework import Cluster, Mask, Placement
from muster_plugins.defrag.movable import Rules, is_resident

Matrix = NDArray[np.float64]
Requests = tuple[tuple[str, int], ...]

PODS = "pods"
_MAX_RESOURCES = 24
_ROWS_PER_TURN = 300


class Tenants(NamedTuple):
    """What takes room on a node, other than its residents and pods that are on their way out."""

    movable: tuple[Placement, ...] = ()
    others: int = 0
    # The requests of this scheduler's pods among them.
    sizes: Mapping[Requests, int] = {}


_NOBODY = Tenants()


class Survey:
    """Rows are redone on demand, and only those that changed."""

    def __init__(self, cluster: Cluster, rules: Rules) -> None:
        self._cluster = cluster
        self._rules = rules
        self.columns = {"cpu": 0, "memory": 1, PODS: 2}
        # What the node has beside its residents; what is free of that; what its movable pods take;
        # and the least that any one of those takes.
        self.room: Matrix = np.zeros((0, 3))
        self.free, self.spare, self.least = self.room.copy(), self.room.copy(), self.room.copy()
        # What holds take of it.
        self.held = self.room.copy()
        # Nodes that take pods; and how many tenants each has, and how many of them are movable.
        self.open: Mask = np.zeros(0, np.bool_)
        self.tenancy: NDArray[np.int64] = np.zeros((0, 2), np.int64)
        self.tenants: dict[int, Tenants] = {}
        self.sizes: Counter[Requests] = Counter()
        self.stale = {cluster.nodes.row(node.name) for node in cluster.nodes}

    @property
    def occupied(self) -> Mask:
        return self.tenancy[:, 0] > 0

    def vector(self, requests: Mapping[str, int] | Requests) -> Matrix:
        """What one pod takes."""
        return self._amounts({PODS: 1, **dict(requests)})

    def taken_by(self, placements: Iterable[Placement]) -> Matrix:
        """A row for each."""
        vectors = [self.vector(placement.pod.shape.requests) for placement in placements]
        return np.array(vectors).reshape(len(vectors), len(self.columns))

    def fitting(self, vector: Matrix) -> Mask:
        fits: Mask = self.open & covers(self.free, vector)
        return fits

    def openable(self, vector: Matrix) -> Mask:
        """The nodes that have movable pods, and would have room without them."""
        openable: Mask = (self.tenancy[:, 1] > 0) & covers(self.free + self.spare, vector)
        return openable

    def catch_up(self) -> bool:
        """Does some of a long refresh. False once what is left is little."""
        if len(self.stale) <= _ROWS_PER_TURN:
            return False
        self.refresh(_ROWS_PER_TURN)
        return True

    def refresh(self, most: int | None = None) -> None:
        self._grow()
        for _ in range(len(self.stale) if most is None else most):
            self._survey(self.stale.pop())

    def _survey(self, row: int) -> None:
        cluster = self._cluster
        node = cluster.nodes.at(row)
        for requests, count in self.tenants.pop(row, _NOBODY).sizes.items():
            self.sizes[requests] -= count
            if not self.sizes[requests]:
                del self.sizes[requests]
        if node is None or not cluster.nodes.usable[row]:
            self.open[row], self.tenancy[row] = False, 0
            return
        if not node.allocatable.keys() <= self.columns.keys():
            for name, amount in node.allocatable.items():
                if amount and len(self.columns) < _MAX_RESOURCES:
                    self.columns.setdefault(name, len(self.columns))
            self._grow()
        room, used = dict(node.allocatable), {PODS: 0}
        movable, held, others = [], [], 0
        sizes: dict[Requests, int] = {}
        for placement in cluster.placements(node.name):
            pod, shape = placement.pod, placement.pod.shape
            if not placement.held_for and (pod.deleting or cluster.disruption.leaving(pod)):
                continue
            requests = tuple(shape.requests.items())
            account, sign = (room, -1) if is_resident(shape) else (used, 1)
            for name, amount in (*requests, (PODS, 1)):
                account[name] = account.get(name, 0) + sign * amount
            if account is room:
                continue
            if placement.held_for:
                held.append(placement)
            if not placement.held_for and self._rules.movable(shape):
                movable.append(placement)
            else:
                others += 1
            if shape.spec.scheduler_name in cluster.config.scheduler_names:
                sizes[requests] = sizes.get(requests, 0) + 1
        self.room[row] = self._amounts(room)
        self.free[row] = self.room[row] - self._amounts(used)
        self.held[row] = self.taken_by(held).sum(0) if held else 0
        self.open[row] = not node.unschedulable and node.unready_since is None
        self.tenancy[row] = len(movable) + others, len(movable)
        if movable:
            taken = self.taken_by(movable)
            self.spare[row], self.least[row] = taken.sum(0), taken.min(0)
        if movable or others:
            self.tenants[row] = Tenants(tuple(movable), others, sizes)
            self.sizes.update(sizes)

    def _amounts(self, amounts: Mapping[str, int]) -> Matrix:
        return np.array([amounts.get(name, 0) for name in self.columns], np.float64)

    def _grow(self) -> None:
        rows, columns = self._cluster.nodes.size - len(self.room), len(self.columns) - self.room.shape[1]
        if rows or columns:
            self.room, self.free, self.spare, self.least, self.held = (
                np.pad(matrix, ((0, rows), (0, columns)))
                for matrix in (self.room, self.free, self.spare, self.least, self.held)
            )
            self.open = np.pad(self.open, (0, rows))
            self.tenancy = np.pad(self.tenancy, ((0, rows), (0, 0)))


def covers(amounts: Matrix, vector: Matrix) -> Any:
    """For each row of `amounts`, whether it has all that is asked for."""
    enough = np.ones(amounts.shape[:-1], np.bool_)
    for column in np.flatnonzero(vector):
        enough &= amounts[..., column] >= vector[column]
    return enough
