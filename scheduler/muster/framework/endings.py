"""Each node's room over time, as far as declared run times tell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from muster.framework.nodes import Mask
from muster.framework.placement import Placement

Array = NDArray[Any]
# What one pod takes, `pods` included; and by resource, what each row has free.
Needs = tuple[tuple[str, int], ...]
Room = dict[str, Array]


@dataclass(frozen=True, slots=True)
class Endings:
    """A copy. Scavengers and pods that are leaving end at minus infinity."""

    free: Room
    # For each placement whose end is known.
    slots: Array
    rows: Array
    times: Array
    requests: Room
    # By slot. Unlike the rest, it stays true only until the cluster changes.
    placements: Sequence[Placement | None]

    def room_at(self, time: float) -> Room:
        ended = self.times <= time
        rows = self.rows[ended]
        return {
            name: free + np.bincount(rows, self.requests[name][ended], len(free))
            for name, free in self.free.items()
        }

    def ended(self, nodes: Mask, time: float) -> list[Placement]:
        slots = self.slots[nodes[self.rows] & (self.times <= time)].tolist()
        return [placement for slot in slots if (placement := self.placements[slot])]

    def openings(self, needs: Needs, nodes: Mask) -> tuple[Array, Array, Array]:
        """In order of time: when a row gains room for such pods, the row, and for how many more."""
        order = np.flatnonzero(nodes[self.rows])
        order = order[np.lexsort((self.times[order], self.rows[order]))]
        rows = self.rows[order]
        firsts = np.searchsorted(rows, rows)
        after = {}
        for name, _ in needs:
            requests = self.requests[name][order]
            freed = requests.cumsum()
            after[name] = self.free[name][rows] + freed - (freed - requests)[firsts]
        now, then = _copies(self.free, needs) * nodes, _copies(after, needs)
        before = np.where(firsts == np.arange(len(rows)), now[rows], np.roll(then, 1))
        times = np.concatenate((np.full(len(now), -np.inf), self.times[order]))
        rows, gains = np.concatenate((np.arange(len(now)), rows)), np.concatenate((now, then - before))
        gaining = np.flatnonzero(gains)
        gaining = gaining[np.argsort(times[gaining], kind="stable")]
        return times[gaining], rows[gaining], gains[gaining]


def _copies(room: Room, needs: Needs) -> Array:
    counts: Array = np.maximum(reduce(np.minimum, (room[name] // amount for name, amount in needs)), 0)
    return counts
