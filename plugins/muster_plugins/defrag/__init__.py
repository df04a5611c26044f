"""Moves pods that may be moved: to start a unit that waits, and every interval to keep nodes whole."""

import math
from collections.abc import Awaitable, Iterable
from functools import partial
from typing import Annotated

import msgspec
from prometheus_client import Counter

from muster.framework import (
    JOB,
    Attempt,
    Cause,
    Cluster,
    Demands,
    Event,
    HoldChanged,
    Job,
    Node,
    NodeChanged,
    ObjectChanged,
    Option,
    Placement,
    PlacementChanged,
    Plugin,
    PreemptionPlan,
    Rejection,
    Settings,
    Unit,
)
from muster_plugins.defrag.gauges import Gauges
from muster_plugins.defrag.movable import MOVED_AT, Rules, controller
from muster_plugins.defrag.mover import PURPOSE, WINDOW_SECONDS, Mover, hold_of
from muster_plugins.defrag.opening import Opened, find_opening, wanted_size
from muster_plugins.defrag.preview import Preview, Previewer, why_opened, why_tidied
from muster_plugins.defrag.search import Search
from muster_plugins.defrag.survey import Requests, Survey, covers
from muster_plugins.defrag.tidying import Round

_NO_CAUSE = Cause("Move", "")


class DefragArgs(Settings, frozen=True):
    cooldown_seconds: Annotated[float, msgspec.Meta(ge=0, le=365 * 24 * 3600)] = 600


class Defrag(Plugin[Requests]):
    """It has no demand of its own. Its hints are asked about the requests of a pod that fitted nowhere."""

    Args = DefragArgs
    position = 430
    watches = (JOB,)
    observes = (PlacementChanged, NodeChanged, HoldChanged, JOB)
    wakes_on = (PlacementChanged, NodeChanged, JOB)

    def __init__(self, name: str, cluster: Cluster, args: DefragArgs) -> None:
        super().__init__(name, cluster, args)
        self._config = cluster.config.defrag
        self._rules = Rules(cluster, args.cooldown_seconds)
        self._survey = Survey(cluster, self._rules)
        self._mover = Mover(cluster, self._rules)
        self._enabled = self._config.movable != "Never" and self._config.max_moves_per_minute > 0
        # The UIDs of placed pods whose shape lets them move. With none, nothing here runs.
        self._movable: set[str] = set()
        self._rounds = cluster.reconciler(self._round)
        self._rounds_run = Counter("muster_defrag_rounds", "Proactive rounds run.", registry=cluster.metrics)
        self._failed_drains: dict[int, float] = {}
        # Rounds leave the budget alone until then, for a unit that waits for it.
        self._spoken_for = 0.0
        cluster.metrics.register(Gauges(cluster, self._survey, self._movable))

    def preview(self, most: int) -> Preview:
        """Up to this many moves. It changes nothing."""
        return Previewer(self.cluster, self._rules).run(most)

    async def start(self) -> None:
        # A standby's round is overdue, but waiting work has first call on the budget.
        self._spoken_for = self.cluster.now() + self._config.interval_seconds / 2
        pods = self.cluster.pods.values() if self._enabled else ()
        if any(pod.nominated_node or (pod.shape.owner and self._rules.movable(pod.shape)) for pod in pods):
            await self._mover.journal.load()

    def restore(self) -> None:
        pods = (self.cluster.pods.get(uid) for uid in self._movable)
        self._mover.restore([pod for pod in pods if pod and MOVED_AT in pod.shape.annotations])

    def observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            if event.old:
                self._survey.stale.add(event.old.row)
                if not event.old.held_for:
                    self._movable.discard(event.old.pod.uid)
            if new := event.new:
                self._survey.stale.add(new.row)
                if new.pod.shape.owner and not new.held_for:
                    self._placed(new, fresh=event.old is None)
        elif type(event) is NodeChanged and (node := event.new or event.old):
            self._survey.stale.add(self.cluster.nodes.row(node.name))
        elif type(event) is HoldChanged and event.old and event.old.purpose == PURPOSE and not event.new:
            self._mover.hold_ended(event.old)
        elif type(event) is ObjectChanged and (job := _newly_tolerant(event)):
            for pod in self.cluster.pods_of(job.metadata.uid):
                if placement := self.cluster.placement(pod.uid):
                    self._survey.stale.add(placement.row)
                    self._placed(placement, fresh=False)

    def _placed(self, placement: Placement, *, fresh: bool) -> None:
        pod = placement.pod
        if pod.deleting or not self._rules.movable(pod.shape):
            return
        if not self._movable and self._enabled:
            self._rounds.mark(None, self._config.interval_seconds)
        self._movable.add(pod.uid)
        if fresh and pod.node and controller(pod) in self._mover.expected:
            self._rules.pin(controller(pod))

    def admit(self, unit: Unit, option: Option) -> Iterable[Option | Rejection]:
        """A replacement's Binding records the move, so that the cool-down outlives this process."""
        if not self._mover.expected or controller(unit.pods[0]) not in self._mover.expected:
            return (option,)
        stamp = {MOVED_AT: str(int(self.cluster.now()))}
        members = (m._replace(pod=self.cluster.vary(m.pod, annotations=stamp)) for m in option.members)
        return (option._replace(members=tuple(members)),)

    async def remedy(self, attempt: Attempt) -> bool:
        # Where quota or a group is in the way, no move helps.
        if not self._enabled or attempt.failure.helpable is None:
            return False
        self._note(attempt)
        if not self._movable and not self._mover.expected:
            return False
        cluster, unit, disruption = self.cluster, attempt.unit, self.cluster.disruption
        if disruption.under_way(attempt):
            return True
        if hold := cluster.holds.get(hold_of(controller(unit.pods[0]))):
            # A replacement whose room is not free yet starts no moves of its own.
            attempt.retry_at(hold.expires)
            return False
        found = await disruption.search(attempt, tuple, explain=False)
        # A plan with no victims: the pods that are on their way out leave room enough.
        if isinstance(found, PreemptionPlan) or not attempt.current:
            return False
        search = Search(cluster, self._survey, self._rules, partial(disruption.objection, attempt=attempt))
        opened = await self._open(attempt, search)
        if opened is None:
            if search.retry_at < math.inf:
                attempt.retry_at(search.retry_at)
            if search.objected:
                self._note(attempt, f"Moving other pods would make room, but {search.objected.message}.")
            return False
        when = self._mover.affordable_at(len(opened.moves))
        if when > cluster.now():
            attempt.retry_at(when)
            self._note(attempt, "Moving other pods would make room, but the move budget is spent.")
            self._spoken_for = max(self._spoken_for, when + 1)
            # It is worth a minute's wait to preempt nobody.
            return when <= unit.standing.since + WINDOW_SECONDS + 1
        cluster.spawn(self._see_through(unit, self._mover.start(opened.moves, "reactive", why_opened(unit))))
        awaited = (*(move.source.pod for move in opened.moves), *opened.leaving)
        disruption.preempt(attempt, PreemptionPlan(opened.plan, (), awaited), _NO_CAUSE)
        return True

    def _note(self, attempt: Attempt, message: str = "") -> None:
        attempt.note(self, Rejection(message, subject=wanted_size(attempt.unit, attempt.failure)))

    async def _open(self, attempt: Attempt, search: Search) -> Opened | None:
        most = self._config.max_moves_per_minute
        steps = find_opening(search, attempt.unit, attempt.failure, attempt.place, most)
        while attempt.current:
            try:
                next(steps)
            except StopIteration as done:
                opened: Opened | None = done.value
                return opened
            await self.cluster.sleep(0)
        return None

    async def _see_through(self, unit: Unit, moving: Awaitable[bool]) -> None:
        if not await moving:
            self.cluster.wake(unit.key)

    def hints(self, demands: Demands[Requests], event: Event) -> Iterable[Requests]:
        if not self._movable:
            return ()
        row, frees = None, False
        if type(event) is PlacementChanged and event.old:
            old, new = event.old.pod, event.new.pod if event.new else None
            row, frees = event.old.row, new is None or new.shape.requests != old.shape.requests
            if new and not frees and (new.uid not in self._movable or self._rules.movable(old.shape)):
                return ()
        elif type(event) is NodeChanged and event.new and _room(event.old) != _room(event.new):
            if self.cluster.nodes.get(event.new.name) is None:
                return ()
            row, frees = self.cluster.nodes.row(event.new.name), True
        elif not (type(event) is ObjectChanged and _newly_tolerant(event)):
            return ()
        survey = self._survey
        if survey.catch_up():
            return demands
        survey.refresh()
        nodes = survey.tenancy[:, 1] > 0
        if row is not None:
            # Either this node can now be opened, or it can take a pod from one that can.
            touched = frees & (survey.least <= survey.free[row].clip(0)).all(1)
            touched[row] = True
            nodes &= touched
        if not nodes.any():
            return ()
        opened = (survey.free + survey.spare)[nodes]
        most = dict(zip(survey.columns, opened.max(0).tolist(), strict=True))
        likely = demands.fitting(iter, lambda name: most.get(name, math.inf))
        return [demand for demand in likely if covers(opened, survey.vector(demand)).any()]

    async def _round(self, _: None) -> None:
        cluster = self.cluster
        if not self._movable:
            return
        self._rounds.mark(None, self._config.interval_seconds)
        # While a move is under way, its pod would count twice in the mix.
        if self._spoken_for > cluster.now() or self._mover.expected or not self._mover.budget():
            return
        search = Search(cluster, self._survey, self._rules, cluster.disruption.objection)
        for step in Round(search, self._mover.budget(), self._failed_drains).steps():
            if step is None:
                await cluster.sleep(0)
            elif len(step.moves) > self._mover.budget() or self._spoken_for > cluster.now():
                return
            else:
                await self._mover.start(step.moves, "proactive", why_tidied(step.moves, step.empties))
                self._survey.stale.update(move.source.row for move in step.moves)
        self._rounds_run.inc()


def _newly_tolerant(event: ObjectChanged[Job]) -> Job | None:
    """A Job's failure policy cannot change, but the Job may be seen after its pods."""
    return event.new if event.old is None and event.new and event.new.ignores_evictions else None


def _room(node: Node | None) -> object:
    return node and (node.labels, node.taints, node.unschedulable, node.allocatable, node.unready_since)
