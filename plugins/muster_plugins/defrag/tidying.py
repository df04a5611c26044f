"""One proactive round: empty the nodes that are cheapest to empty, then make the single moves that help."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from muster.framework import Mask, Placement
from muster_plugins.defrag.measure import Measure
from muster_plugins.defrag.search import Move, Search
from muster_plugins.defrag.survey import Requests, covers

# A step must gain this share of what its node is worth. A restart is too dear to pay for less.
_LEAST_GAIN = 0.1
_FAILURES_PER_ROUND = 400
_SIZES_PER_ROUND = 256
_NODES_PER_TURN = 100
_MAX_MOVES_PER_STEP = 128


class Step(NamedTuple):
    """The fewest moves that lower the measure: one, or all that it takes to empty a node."""

    moves: list[Move]
    gain: float
    empties: bool


class Round:
    """Yields steps, and None to pause. Each step must be taken, or shown to the survey, before the next."""

    def __init__(self, search: Search, budget: int, failed: dict[int, float]) -> None:
        self._search = search
        self._survey = search.survey
        self._budget = budget
        # By row, when a node last could not be emptied. Those go last, so that every node gets its turn.
        self._failed = failed
        self._failures = 0

    def steps(self) -> Iterator[Step | None]:
        while self._survey.catch_up():
            yield None
        self._survey.refresh()
        self._measure = Measure(self._search.cluster, self._survey)
        for phase in (self._drains, self._singles):
            self._failures = 0
            for step in phase() if self._budget > 0 else ():
                if step:
                    self._budget -= len(step.moves)
                    self._search.exempt(step.moves)
                yield step
                self._survey.refresh()
                if self._budget <= 0 or self._measure.width != len(self._survey.columns):
                    return
                if self._failures >= _FAILURES_PER_ROUND:
                    break

    def _drains(self) -> Iterator[Step | None]:
        survey, measure = self._survey, self._measure
        tenants, movable = survey.tenancy.T
        rows = np.flatnonzero(survey.open & (movable > 0) & (movable == tenants))
        # Fewest moves first; of equals, the one that wastes most.
        order = np.lexsort((-measure.now(rows), tenants[rows]))
        ordered = sorted(rows[order].tolist(), key=lambda row: self._failed.get(row, 0))
        for count, row in enumerate(ordered, 1):
            there = survey.tenants.get(row)
            movers = there.movable if there and not there.others and survey.open[row] else ()
            if 0 < len(movers) <= min(self._budget, _MAX_MOVES_PER_STEP) and all(
                map(self._search.may_move, movers)
            ):
                used = survey.open & survey.occupied
                used[row] = False
                # An empty node may be given up for a better one.
                lesser = survey.open & ~survey.occupied & (measure.worth(slice(None)) < measure.worth(row))
                free = survey.free[used | lesser]
                if all(covers(free, size).any() for size in survey.taken_by(movers)):
                    step = self._try(movers, used, lesser)
                    if step:
                        self._failed.pop(row, None)
                    else:
                        self._failed[row] = self._search.cluster.now()
                    yield step
                    continue
            if count % _NODES_PER_TURN == 0:
                yield None

    def _singles(self) -> Iterator[Step | None]:
        survey = self._survey
        by_size: dict[Requests, list[Placement]] = {}
        for count, (row, there) in enumerate(sorted(survey.tenants.items()), 1):
            for mover in there.movable if survey.open[row] else ():
                by_size.setdefault(tuple(mover.pod.shape.requests.items()), []).append(mover)
            if count % (10 * _NODES_PER_TURN) == 0:
                yield None
        promising: list[tuple[float, Placement]] = []
        for requests in sorted(by_size, key=lambda size: (-len(by_size[size]), size))[:_SIZES_PER_ROUND]:
            movers = by_size[requests]
            rows = [mover.row for mover in movers]
            gains = self._leaving_gain(requests, rows) + self._arrival_gain(requests).max()
            enough = gains >= _LEAST_GAIN * self._measure.worth(rows)
            promising += [(gains[index], movers[index]) for index in np.flatnonzero(enough)]
            yield None
        for _, mover in sorted(promising, key=lambda entry: -entry[0]):
            if not self._search.may_move(mover):
                continue
            requests = tuple(mover.pod.shape.requests.items())
            gains = self._leaving_gain(requests, [mover.row]) + self._arrival_gain(requests)
            good = gains >= _LEAST_GAIN * self._measure.worth(mover.row)
            good[mover.row] = False
            yield self._try([mover], good & (gains >= gains[good].max(initial=0) / 2), good)

    def _leaving_gain(self, requests: Requests, rows: list[int]) -> np.ndarray:
        survey, measure = self._survey, self._measure
        free = survey.free[rows] + survey.vector(requests)
        gain: np.ndarray = measure.now(rows) - measure.cost(rows, free, survey.tenancy[rows, 0] > 1)
        return gain

    def _arrival_gain(self, requests: Requests) -> np.ndarray:
        """For every node; minus infinity where there is no room, and for empty nodes."""
        survey, measure, size = self._survey, self._measure, self._survey.vector(requests)
        rows = np.flatnonzero(survey.fitting(size) & survey.occupied)
        gains = np.full(len(survey.open), -np.inf)
        gains[rows] = measure.now(rows) - measure.cost(rows, survey.free[rows] - size, survey.occupied[rows])
        return gains

    def _try(self, movers: Sequence[Placement], *tiers: Mask) -> Step | None:
        search, row = self._search, movers[0].row
        moves = None
        if search.may_stop(movers):
            with search.cluster.what_if() as what_if:
                for mover in movers:
                    what_if.remove(mover)
                moves = search.rehouse(movers, *tiers)
        if moves:
            gain = self._measure.gain(movers, (move.destination for move in moves))
            if gain > 0 and gain >= _LEAST_GAIN * self._measure.worth(row):
                return Step(moves, gain, bool(self._survey.tenancy[row, 0] == len(movers)))
        self._failures += 1
        return None
