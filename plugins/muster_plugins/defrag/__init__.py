"""Moves pods and gangs to start a unit that waits, and pods every interval to keep nodes whole."""

import math
from collections.abc import Awaitable, Generator, Iterable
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
from muster_plugins.defrag.clearing import Clearing, total_size
from muster_plugins.defrag.gangs import Gangs, is_marked
from muster_plugins.defrag.gauges import Gauges
from muster_plugins.defrag.movable import MOVED_AT, Rules, controller
from muster_plugins.defrag.mover import PURPOSE, WINDOW_SECONDS, Mover
from muster_plugins.defrag.opening import Opened, find_opening, wanted_size
from muster_plugins.defrag.preview import Preview, Previewer, why_opened, why_tidied
from muster_plugins.defrag.search import Search
from muster_plugins.defrag.survey import PODS, Requests, Survey, covers
from muster_plugins.defrag.tidying import Round

_NO_CAUSE = Cause("Move", "")
# After a search for gangs to move that finds none, there is no other for so many times as long as it took.
_REST = 4
_BRIEF_SECONDS = 0.02


class DefragArgs(Settings, frozen=True):
    cooldown_seconds: Annotated[float, msgspec.Meta(ge=0, le=365 * 24 * 3600)] = 600


class Defrag(Plugin[Requests]):
    """It has no demand of its own. Its hints are asked about the requests of a pod that fitted nowhere.

    While a gang is marked movable, they are also asked about the total size of that pod's unit.
    """

    Args = DefragArgs
    position = 430
    watches = (JOB,)

    def __init__(self, name: str, cluster: Cluster, args: DefragArgs) -> None:
        super().__init__(name, cluster, args)
        self._config = cluster.config.defrag
        self._rules = Rules(cluster, args.cooldown_seconds)
        self._survey = Survey(cluster, self._rules)
        self._gangs = Gangs(cluster)
        self._mover = Mover(cluster, self._rules, self._gangs)
        self.wakes_on = (PlacementChanged, NodeChanged, *self._gangs.kinds)
        self.observes = (*self.wakes_on, HoldChanged)
        self._resting_until = 0.0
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
        return Previewer(self.cluster, self._rules, self._gangs).run(most)

    async def start(self) -> None:
        # A standby's round is overdue, but waiting work has first call on the budget.
        self._spoken_for = self.cluster.now() + self._config.interval_seconds / 2
        pods = self.cluster.pods.values() if self._enabled else ()
        if any(pod.nominated_node or (pod.shape.owner and self._rules.movable(pod.shape)) for pod in pods):
            await self._mover.journal.load()
        if self._enabled:
            await self._mover.gang_journal.load()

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
        elif type(event) is HoldChanged and event.old and event.old.purpose == PURPOSE:
            if event.new is None or event.new.purpose != PURPOSE:
                self._mover.hold_ended(event.old)
        elif type(event) is ObjectChanged:
            self._gangs.observe(event)
            for pod in self.cluster.pods_of(job.metadata.uid) if (job := _newly_tolerant(event)) else ():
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
        # Where quota or a group is in the way, no move helps. A scavenger takes only what is idle.
        if not self._enabled or attempt.failure.helpable is None or attempt.unit.standing.scavenger:
            return False
        self._note(attempt)
        if not (self._movable or self._mover.expected or self._gangs.marked):
            return False
        cluster, unit, disruption = self.cluster, attempt.unit, self.cluster.disruption
        if disruption.under_way(attempt):
            return True
        usable = cluster.timeline.usable(unit) if self._mover.expected or self._mover.gangs_expected else ()
        if hold := next((hold for hold in usable if hold.purpose == PURPOSE), None):
            # A replacement whose room is not free yet starts no moves of its own.
            attempt.retry_at(hold.expires)
            return False
        if self._gangs.marked:
            attempt.note(self, Rejection("", subject=total_size(unit)))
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
        when = self._mover.affordable_at(len(opened.every_move))
        if when > cluster.now():
            attempt.retry_at(when)
            self._note(attempt, "Moving other pods would make room, but the move budget is spent.")
            self._spoken_for = max(self._spoken_for, when + 1)
            # It is worth a minute's wait to preempt nobody.
            return when <= unit.standing.since + WINDOW_SECONDS + 1
        moving = self._mover.start(opened.moves, "reactive", why_opened(unit), opened.gangs)
        cluster.spawn(self._see_through(unit, moving))
        awaited = (*(move.source.pod for move in opened.every_move), *opened.leaving)
        disruption.preempt(attempt, PreemptionPlan(opened.plan, (), awaited), _NO_CAUSE)
        return True

    def _note(self, attempt: Attempt, message: str = "") -> None:
        attempt.note(self, Rejection(message, subject=wanted_size(attempt.unit, attempt.failure)))

    async def _open(self, attempt: Attempt, search: Search) -> Opened | None:
        """Single pods are tried first, since a gang loses more by a restart."""
        most, now, unit = self._config.max_moves_per_minute, self.cluster.now, attempt.unit
        opened = None
        if self._movable:
            opened = await self._run(
                attempt, find_opening(search, unit, attempt.failure, attempt.place, most)
            )
        if opened or not self._gangs.marked:
            return opened
        if (began := now()) < self._resting_until:
            search.retry_at = min(search.retry_at, self._resting_until)
            return None
        opened = await self._run(
            attempt, Clearing(search, self._gangs, unit, attempt.place, most).find(attempt.failure)
        )
        if opened is None and (took := now() - began) > _BRIEF_SECONDS:
            self._resting_until = now() + _REST * took
        return opened

    async def _run(self, attempt: Attempt, steps: Generator[None, None, Opened | None]) -> Opened | None:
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
        if type(event) is ObjectChanged and is_marked(event.new) and not is_marked(event.old):
            return demands if self._enabled and self._gangs.has_begun(event) else ()
        if not (self._movable or self._gangs.marked):
            return ()
        parts = demands.by(_is_total)
        pods, totals = parts.get(False), parts.get(True)
        return [
            *(self._pod_hints(pods, event) if pods and self._movable else ()),
            *(self._gang_hints(totals, event) if totals and self._gangs.marked else ()),
        ]

    def _gang_hints(self, demands: Demands[Requests], event: Event) -> Iterable[Requests]:
        """Any room that is freed may be where a gang can go."""
        if type(event) is PlacementChanged:
            if event.new is not None:
                return ()
        elif not (type(event) is NodeChanged and event.new and _room(event.old) != _room(event.new)):
            return ()
        survey = self._survey
        if survey.catch_up():
            return demands
        survey.refresh()
        # Held room is counted, since it may be the waiter's own.
        free = (survey.free + survey.held)[survey.open].clip(0).sum(0)
        most = dict(zip(survey.columns, free.tolist(), strict=True))
        return demands.fitting(iter, lambda name: most.get(name, math.inf))

    def _pod_hints(self, demands: Demands[Requests], event: Event) -> Iterable[Requests]:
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
        under_way = self._mover.expected or self._mover.gangs_expected
        if self._spoken_for > cluster.now() or under_way or not self._mover.budget():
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
    fresh = event.kind is JOB and event.old is None
    return event.new if fresh and event.new and event.new.ignores_evictions else None


def _is_total(demand: Requests) -> bool:
    return any(name == PODS for name, _ in demand)


def _room(node: Node | None) -> object:
    return node and (node.labels, node.taints, node.unschedulable, node.allocatable, node.unready_since)
