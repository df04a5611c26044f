"""Prefers the node whose pods end at about the same time as this one, so that whole nodes come free."""

import math
from collections.abc import Iterable

import numpy as np

from muster.framework import (
    Cluster,
    Ends,
    Event,
    Mask,
    Option,
    Placement,
    PlacementChanged,
    Plugin,
    Rejection,
    Scores,
    Settings,
    Shape,
    Unit,
)

# To end early only leaves a gap. To end late keeps the node from coming free.
_EARLY_COST = 0.3


class EndTimes(Plugin[bool]):
    position = 470
    # Enough to outweigh two GPUs of eight in the resource score. An empty node gains nothing by it.
    weight = 0.08
    wakes_on = ()
    observes = (PlacementChanged,)

    def __init__(self, name: str, cluster: Cluster, args: Settings) -> None:
        super().__init__(name, cluster, args)
        # How long the unit that is being planned will run. A pod's shape does not tell: its job may say.
        self._seconds: float | None = None
        # By row, when its last pod ends.
        self._last = cluster.nodes.column(float, -math.inf)
        # None until work with a run time comes. Then the pods that have been placed since, by row.
        self._ends: dict[int, dict[Placement, float | None]] | None = None
        self._stale: set[int] = set()

    def demand(self, shape: Shape) -> bool:
        return True

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        self._seconds = None if unit.standing.scavenger else unit.standing.run_seconds
        return (option,)

    def score(self, demand: bool, nodes: Mask) -> Scores | None:
        if not self._seconds:
            return None
        self._catch_up()
        ratio = np.maximum(self._last.values - self.cluster.now(), 0) / self._seconds
        scores: Scores = np.minimum(ratio, 1) - _EARLY_COST * (1 - 1 / np.maximum(ratio, 1))
        return 100 * scores

    def observe(self, event: Event) -> None:
        assert type(event) is PlacementChanged
        if self._ends is None:
            return
        if (old := event.old) and old in self._ends.get(old.row, ()):
            del self._ends[old.row][old]
            self._stale.add(old.row)
        if (new := event.new) and not new.held_for:
            self._ends.setdefault(new.row, {})[new] = None
            self._stale.add(new.row)

    def _catch_up(self) -> None:
        if self._ends is None:
            self._ends = {}
            for placement in self.cluster.running.all():
                self.observe(PlacementChanged(None, placement))
        while self._stale:
            ends = self._ends[row := self._stale.pop()]
            for placement in [each for each, end in ends.items() if end is None]:
                kind, time = self.cluster.running.end(placement)
                ends[placement] = -math.inf if kind is Ends.NEVER else time or math.inf
            self._last.values[row] = max(filter(None, ends.values()), default=-math.inf)
