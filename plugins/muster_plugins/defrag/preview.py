"""The moves that would be made, worked out by the same searches inside one what-if."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from muster.framework import Cluster, Failure, Placement, Plan, Pod, Rejection, Transaction, Unit
from muster_plugins.defrag.clearing import Clearing
from muster_plugins.defrag.gangs import Gangs
from muster_plugins.defrag.measure import Measure
from muster_plugins.defrag.movable import Rules
from muster_plugins.defrag.opening import find_opening
from muster_plugins.defrag.search import Move, Search
from muster_plugins.defrag.survey import Survey
from muster_plugins.defrag.tidying import Round

T = TypeVar("T")

_WAITING_UNITS = 100


@dataclass(slots=True)
class State:
    fragmentation: float
    by_resource: dict[str, float]
    empty_nodes: int


@dataclass(slots=True)
class PlannedMove:
    pod: str
    source: str
    destination: str
    why: str
    # By how much the measure falls with the step that this move is part of.
    gain: float
    step: int
    # The gang or job that it moves with, as "KIND namespace/name".
    gang: str = ""


@dataclass(slots=True)
class Preview:
    before: State
    after: State
    movable: int
    moves: list[PlannedMove] = field(default_factory=list)
    movable_gangs: int = 0


def why_opened(unit: Unit) -> str:
    others = f" and {len(unit.pods) - 1} more" if len(unit.pods) > 1 else ""
    return f"to make room for {unit.pods[0].key}{others}"


def why_tidied(moves: Sequence[Move], empties: bool) -> str:
    return f"to empty {moves[0].source.node}" if empties else "to lower fragmentation"


class Previewer:
    def __init__(self, cluster: Cluster, rules: Rules, gangs: Gangs) -> None:
        self._cluster = cluster
        self._rules = rules
        self._gangs = gangs
        self._survey = Survey(cluster, rules)
        self._stopped: list[Pod] = []
        self._planned: list[PlannedMove] = []

    def run(self, most: int) -> Preview:
        cluster, survey = self._cluster, self._survey
        survey.refresh()
        measure, movable = Measure(cluster, survey), int(survey.tenancy[:, 1].sum())
        before, gangs = self._state(measure), len(self._gangs.running())
        with cluster.what_if() as what_if:
            for unit in cluster.waiting()[:_WAITING_UNITS]:
                outcome = cluster.place(unit)
                if isinstance(outcome, Plan):
                    self._take(what_if, measure, [], "", outcome.placements)
                elif outcome.helpable is not None:
                    self._open(what_if, measure, unit, outcome, most - len(self._planned))
            for step in Round(self._search(), most - len(self._planned), {}).steps():
                if step:
                    self._take(what_if, measure, step.moves, why_tidied(step.moves, step.empties))
            return Preview(before, self._state(measure), movable, self._planned, gangs)

    def _search(self) -> Search:
        return Search(self._cluster, self._survey, self._rules, self._objection)

    def _objection(self, pods: Sequence[Pod]) -> Rejection | None:
        spaces = {pod.namespace for pod in pods}
        return self._cluster.disruption.objection(
            [*(p for p in self._stopped if p.namespace in spaces), *pods]
        )

    def _open(self, what_if: Transaction, measure: Measure, unit: Unit, failure: Failure, most: int) -> None:
        place = partial(self._place, unit)
        opened = _outcome(find_opening(self._search(), unit, failure, place, most))
        if opened is None and self._gangs.marked:
            opened = _outcome(Clearing(self._search(), self._gangs, unit, place, most).find(failure))
        if opened:
            first = len(self._planned)
            self._take(what_if, measure, opened.every_move, why_opened(unit), opened.plan.placements)
            titles = {each.pod.key: gang.title for gang, _ in opened.gangs for each in gang.placements}
            for move in self._planned[first:]:
                move.gang = titles.get(move.pod, "")

    def _place(self, unit: Unit) -> Plan | None:
        plan = self._cluster.place(unit)
        return plan if isinstance(plan, Plan) else None

    def _take(
        self,
        what_if: Transaction,
        measure: Measure,
        moves: Sequence[Move],
        why: str,
        started: Sequence[Placement] = (),
    ) -> None:
        left, taken = [move.source for move in moves], [*(move.destination for move in moves), *started]
        gain = measure.gain(left, taken)
        for placement in left:
            what_if.remove(placement)
        for placement in taken:
            # As held room, so that no pod is moved twice.
            what_if.add(Placement(placement.pod, placement.node, placement.row, placement.choices, "preview"))
        self._survey.stale.update(placement.row for placement in (*left, *taken))
        self._survey.refresh()
        self._stopped += [placement.pod for placement in left]
        step = self._planned[-1].step + 1 if self._planned else 1
        self._planned += [
            PlannedMove(move.source.pod.key, move.source.node, move.destination.node, why, gain, step)
            for move in moves
        ]

    def _state(self, measure: Measure) -> State:
        empty = self._survey.open & ~self._survey.occupied
        return State(measure.total(), measure.by_resource(), int(empty.sum()))


def _outcome(search: Generator[None, None, T]) -> T:
    while True:
        try:
            next(search)
        except StopIteration as done:
            result: T = done.value
            return result
