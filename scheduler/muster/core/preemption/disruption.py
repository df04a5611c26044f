"""The one check and the one way by which running pods are taken away, and the holds on their room."""

from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

from prometheus_client import Counter, Histogram

from muster.core.holds.timeline import Timeline
from muster.core.planning.findings import Findings
from muster.core.planning.planner import Planner
from muster.core.planning.verdicts import Verdicts
from muster.core.preemption.budgets import BUDGET, Allowance
from muster.core.preemption.evictions import Evictions, Obstacle
from muster.core.preemption.room import RoomSearch
from muster.core.preemption.victims import VictimSearch
from muster.core.queue.attempt import OpenAttempt, is_large
from muster.core.queue.queue import Queue
from muster.core.runtime.faults import Faults
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.tasks import Tasks
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet, Slot
from muster.core.state.running import Running
from muster.framework.attempt import Attempt
from muster.framework.disruption import Cause, PreemptionPlan, VictimPolicy
from muster.framework.events import (
    Event,
    HoldChanged,
    ObjectChanged,
    PlacementChanged,
    PodChanged,
    UnitChanged,
)
from muster.framework.holds import Hold, Lending
from muster.framework.nodes import Mask
from muster.framework.placement import Placement
from muster.framework.plugin import Plugin
from muster.framework.units import Option, Plan, Rejection, Unit
from muster.model.kinds import POD
from muster.model.objects import AnyKind
from muster.model.pod import Pod

_PURPOSE = "preemption"
# A hold outlasts the pods that it waits for by this much, so that its owner has time to take the room.
SPARE_SECONDS = 15
_MAX_RESUMED = 64
_SETTLING_SECONDS = 1
_BIND_SECONDS = 0.25
# A large unit is not planned again as each victim leaves. It looks for other room at this interval.
_SECONDS_PER_MEMBER = 0.005
_WAITING = "It waits for the pods that are being stopped to make room for it."


class Disruptions:
    """`muster.framework.Disruption` documents every public member."""

    watches: Sequence[AnyKind] = (BUDGET,)

    def __init__(
        self,
        *,
        evictions: Evictions,
        cache: Placements,
        running: Running,
        holds: Timeline,
        plugins: PluginSet,
        verdicts: Verdicts,
        planner: Planner,
        queue: Queue,
        tasks: Tasks,
        metrics: Metrics,
        faults: Faults,
    ) -> None:
        self._evictions = evictions
        self._cache = cache
        self._running = running
        self._holds = holds
        self._planner = planner
        self._plugins = plugins
        self._verdicts = verdicts
        self._queue = queue
        self._tasks = tasks
        self._faults = faults
        self._room_search = partial(
            RoomSearch,
            cache=cache,
            running=running,
            evictions=evictions,
            plugins=plugins,
            verdicts=verdicts,
            tasks=tasks,
        )
        self.recent = evictions.recent
        self.work_of = evictions.work_of
        self.whole = evictions.whole
        self.leaving = evictions.leaving
        self.evict = evictions.begin
        self.remove = evictions.remove
        self.options = planner.options
        # The UIDs of the pods that each unit waits for, and the reverse.
        self._awaited: dict[str, dict[str, None]] = {}
        self._awaiting: dict[str, set[str]] = {}
        self._slot = Slot(_Hints(evictions), 0, cache.nodes)
        for topic in (PlacementChanged, UnitChanged, HoldChanged, BUDGET):
            plugins.observers.setdefault(topic, {})[self._observe] = self._slot.name
        self._attempts = Counter(
            "scheduler_preemption_attempts", "Preemptions begun.", registry=metrics.registry
        )
        self._victims = Histogram(
            "scheduler_preemption_victims",
            "Victims of each preemption.",
            buckets=[2**power for power in range(7)],
            registry=metrics.registry,
        )

    def objection(
        self, victims: Sequence[Pod], *, force: bool = False, attempt: Attempt | None = None
    ) -> Rejection | None:
        self._evictions.look_again()
        obstacle = self._evictions.obstacle(victims, force)
        if obstacle is None:
            return None
        if attempt is not None:
            self._wake_on(attempt, obstacle.subjects)
        return Rejection(obstacle.message)

    def reach(self, unit: Unit) -> Mask:
        verdicts, usable, reach = self._verdicts, self._cache.nodes.usable, self._cache.nodes.mask()
        options = self._planner.options(unit)
        kinds = ({id(member.pod.shape.spec): member for member in each.members}.values() for each in options)
        for pod, nodes, _ in chain.from_iterable(kinds):
            profile, within = self._plugins.profile(pod.shape), usable if nodes is None else usable & nodes
            reach |= verdicts.feasible(profile.filters, within)
            reach |= verdicts.diagnose(profile, within).helpable & within
        return reach

    async def search(
        self,
        attempt: Attempt,
        candidates: Callable[[], Iterable[Pod]],
        *,
        nodes: Mask | None = None,
        force: bool = False,
        explain: bool = True,
    ) -> PreemptionPlan | Rejection | None:
        self._evictions.look_again()
        policy = VictimPolicy({})
        policy.force = force
        search = VictimSearch(attempt, candidates, nodes, policy, self._cache, self._evictions, self._tasks)
        return self._outcome(attempt, await search.run(explain), search.subjects)

    async def make_room(
        self, attempt: Attempt, option: Option, policy: VictimPolicy
    ) -> PreemptionPlan | Rejection | None:
        self._evictions.look_again()
        for last in (False, True):
            await self._running.catch_up()
            search = self._room_search(_opened(attempt), option, policy)
            found = await search.run() if attempt.current else None
            if last or not (isinstance(found, Obstacle) and await self._bound_soon(found.pod)):
                break
        return self._outcome(attempt, found, search.subjects)

    async def _bound_soon(self, pod: Pod) -> bool:
        """Back in the pool, the unit would lose the free part of its room to work that it must then evict."""
        assumed = self._cache.assumed
        return pod.uid in assumed and await self._tasks.until(
            lambda: pod.uid not in assumed, POD, pod.key, timeout=_BIND_SECONDS
        )

    def _outcome(
        self, attempt: Attempt, found: PreemptionPlan | Obstacle | None, subjects: Iterable[Hashable]
    ) -> PreemptionPlan | Rejection | None:
        if not isinstance(found, PreemptionPlan):
            self._wake_on(attempt, subjects)
        return Rejection(found.message) if isinstance(found, Obstacle) else found

    def preempt(
        self, attempt: Attempt, clearance: PreemptionPlan, cause: Cause | Callable[[Pod], Cause]
    ) -> None:
        unit = attempt.unit
        if clearance.victims:
            self._attempts.inc()
            self._victims.observe(len(clearance.victims))
            stopping = self._evictions.begin(clearance.victims, cause)
            self._tasks.spawn(stopping, lambda problem, error: self._stopped(clearance, problem, error))
        self._hold(clearance.plan, (*clearance.victims, *clearance.leaving))
        self._wait(attempt)
        awaited = (*clearance.victims, *clearance.leaving)
        _opened(attempt).brief = not any(pod.shape.spec.termination_grace_period_seconds for pod in awaited)
        nodes = dict.fromkeys(placement.node for placement in clearance.plan.placements)
        beside = {owner: hold for node in nodes for owner, hold in self._holds.on_node[node].items()}
        lenders = [h for h in beside.values() if h.owner != unit.key and self._holds.lends(h, unit)]
        if unit.standing.lane and self._holds.lenders(unit):
            # It may have borrowed only the quota, of a hold on any node.
            with self._planner.without(self._still_leaving(self._awaited[unit.key])):
                found = self._planner.find(unit, self._cache.nodes.mask(*nodes), Findings(explain=False))
            lenders = list(found.borrowed) if found else lenders
        self._queue.settle_loans(lenders, clearance.plan, self._awaited[unit.key])

    def under_way(self, attempt: Attempt) -> bool:
        unit = attempt.unit
        if unit.key not in self._awaited:
            return self._only_overbooked(attempt)
        (plan, leaving), held = self._replan(attempt), self._holds.by_owner[unit.key].placements
        if plan is not None:
            # An elastic unit that changed size with each try would wake its rivals, and they it, for ever.
            kept = len(held) >= unit.need and _where(held) <= _where(plan.placements)
            self._hold(plan._replace(placements=held) if kept else plan, [each.pod for each in leaving])
        elif self._queue.overdrawn and unit.key not in self._queue.overdrawn:
            # It may be short only of what is counted twice, which is no reason to evict again.
            attempt.retry_at(self._evictions.now() + _SETTLING_SECONDS)
        else:
            self._holds.release(unit.key)
            return False
        self._wait(attempt)
        return True

    def _only_overbooked(self, attempt: Attempt) -> bool:
        """Whether the room that is held for its pods is free once another unit's victims have gone.

        A second hold would count them twice, at that unit's cost.
        """
        unit = attempt.unit
        if not (unit.admission and self._awaited) or unit.key in self._holds.by_owner:
            return False
        held = self._holds.entitlement(unit).placements
        leaving = self._still_leaving(self._awaiting) if len(held) >= unit.need else []
        nodes = self._cache.nodes.mask(*(each.node for each in held))
        if not (leaving and _place_without(attempt, leaving, nodes)):
            return False
        _opened(attempt).notes[_WAITING] = None
        attempt.retry_at(min(self._evictions.due[each.pod.uid] for each in leaving))
        return True

    def _wait(self, attempt: Attempt) -> None:
        opened, pods = _opened(attempt), attempt.unit.pods
        opened.notes[_WAITING] = None
        if is_large(pods) and self._awaited[attempt.unit.key]:
            opened.hinted = False
            attempt.retry_at(self._evictions.now() + len(pods) * _SECONDS_PER_MEMBER)

    def resume(self) -> None:
        leaving = [p for uid in self._evictions.due if (p := self._cache.by_uid.get(uid))]
        waiting = (pod for entry in self._queue.entries.values() for pod in entry.unit.pods)
        if not leaving and not any(pod.nominated_node for pod in waiting):
            return  # reading the line would sort it, which slows the binds of a backlog
        units = [unit for unit in self._queue.line.units() if unit.key not in self._holds.by_owner]
        for unit in (unit for unit in units if any(pod.nominated_node for pod in unit.pods)):
            nodes = self._cache.nodes.mask(*(pod.nominated_node for pod in unit.pods))
            # Victims on other nodes may have been freeing quota or a topology domain.
            if not self._hold_again(unit, [p for p in leaving if nodes[p.row]], nodes):
                self._hold_again(unit, leaving, nodes)
        # A suspended Job has no pod to nominate, so the first that need the room are taken to have made it.
        suspended = [unit for unit in units if unit.commit] if leaving else []
        for unit in sorted(suspended, key=lambda unit: self._queue.line.order(unit).key)[:_MAX_RESUMED]:
            if not isinstance(self._planner.place(unit), Plan):
                self._hold_again(unit, leaving)

    def _hold_again(self, unit: Unit, awaited: Sequence[Placement], nodes: Mask | None = None) -> bool:
        with self._cache.what_if() as what_if:
            for placement in awaited:
                what_if.remove(placement)
            plan = self._planner.place(unit, nodes)
        if isinstance(plan, Plan):
            self._hold(plan, [placement.pod for placement in awaited])
        return isinstance(plan, Plan)

    def _still_leaving(self, uids: Iterable[str]) -> list[Placement]:
        placements = map(self._cache.by_uid.get, uids)
        return [placement for placement in placements if placement and self.leaving(placement.pod)]

    def _replan(self, attempt: Attempt) -> tuple[Plan | None, list[Placement]]:
        """A plan, and whom it waits for.

        The unit keeps its nodes if it can: giving them up wakes other waiters, who would do the same.
        """
        key = attempt.unit.key
        held = _where(self._holds.by_owner[key].placements)
        own = self._still_leaving(self._awaited[key])
        plan = _place_without(attempt, own) if own else None
        if plan and held <= _where(plan.placements):
            return plan, own
        # Other units' holds take up room and quota that their own victims have not freed yet.
        nodes = self._cache.nodes.mask(*(node for _, node in held))
        everyone = self._still_leaving(self._evictions.due)
        same = _place_without(attempt, everyone, nodes) if everyone else None
        return (same, own or everyone) if same and held <= _where(same.placements) else (plan, own)

    def _hold(self, plan: Plan, awaited: Sequence[Pod]) -> None:
        unit, standing = plan.unit, plan.unit.standing
        now, due = self._evictions.now(), self._evictions.due
        expires = max((due.get(pod.uid, now) for pod in awaited), default=now) + SPARE_SECONDS

        lending = Lending.HIGHER_IN_QUEUE if standing.lane else Lending.HIGHER_PRIORITY
        # A guarantee would evict it once it ran. Without queues, lending by priority alone is quicker.
        if not standing.lane and any(self._running.lane_names()):
            lending |= Lending.NOMINAL
        self._forget(unit.key)
        hold = Hold(unit.key, plan.placements, standing.priority, expires, _PURPOSE, nominate=True)
        self._holds.put(replace(hold, lending=lending, standing=standing))
        self._evictions.hurry(awaited)
        self._awaited[unit.key] = {pod.uid: None for pod in awaited}
        for pod in awaited:
            self._awaiting.setdefault(pod.uid, set()).add(unit.key)

    def _forget(self, key: str) -> None:
        for uid in self._awaited.pop(key, ()):
            self._awaiting[uid].discard(key)
            if not self._awaiting[uid]:
                del self._awaiting[uid]

    def _stopped(self, found: PreemptionPlan, problem: str | None, error: Exception | None) -> None:
        if error is not None:
            self._faults.report("disruption", "evict", error)
        if problem or error:
            # Each finds that its plan is no longer true, and gives up its hold.
            for key in sorted({key for pod in found.victims for key in self._awaiting.get(pod.uid, ())}):
                self._queue.wake(key, "EvictionRefused")

    def _wake_on(self, attempt: Attempt, subjects: Iterable[Hashable]) -> None:
        _opened(attempt).findings.blockers.update(map(self._slot.ask, subjects))

    def _observe(self, event: Event) -> None:
        if type(event) is PlacementChanged:
            old, new = event.old, event.new
            if new is not None:
                if new.pod.deleting and not new.held_for and not (old and old.pod.deleting):
                    self._evictions.expect_gone(new.pod)
            elif old is not None and not old.held_for:
                self._evictions.gone(old.pod.uid)
                for key in sorted(self._awaiting.pop(old.pod.uid, ())):
                    del self._awaited[key][old.pod.uid]
                    entry = self._queue.entries.get(key)
                    if not (self._awaited[key] and entry and is_large(entry.unit.pods)):
                        self._queue.wake(key, "VictimGone")
        elif type(event) is UnitChanged:
            if event.new and event.new.waits and event.new.key in self._awaited:
                self._holds.release(event.new.key)
        elif type(event) is HoldChanged:
            if event.old and (event.new is None or event.new.purpose != _PURPOSE):
                self._forget(event.old.owner)
        elif type(event) is ObjectChanged:
            self._evictions.budgets.changed(event.old, event.new)


class _Hints(Plugin[Hashable]):
    """Gives hints as a plugin does, so that a reopened budget wakes waiters in turn."""

    wakes_on = (PodChanged, PlacementChanged, BUDGET)

    def __init__(self, evictions: Evictions) -> None:
        self.name = "disruption"
        self._budgets = evictions.budgets

    def hints(self, demands: Collection[Hashable], event: Event) -> Iterable[Hashable]:
        if isinstance(event, ObjectChanged):
            return [d for d in demands if isinstance(d, Allowance) and self._budgets.eased(d)]
        if isinstance(event, PlacementChanged) and event.old:
            return (event.old.pod.uid,)
        if not isinstance(event, PodChanged) or event.old is None:
            return ()
        old, new = event.old, event.new
        exempt = new is None or new.deleting or new.finished or old.ready > new.ready
        if old.node and not old.deleting and (exempt or (new and new.shape.labels != old.shape.labels)):
            return [
                old.uid,
                *(d for d in demands if isinstance(d, Allowance) and self._budgets.covers(d.key, old)),
            ]
        return (old.uid,)


def _place_without(attempt: Attempt, gone: Iterable[Placement], nodes: Mask | None = None) -> Plan | None:
    with attempt.what_if() as what_if:
        for placement in gone:
            what_if.remove(placement)
        return attempt.place(nodes)


def _where(placements: Iterable[Placement]) -> set[tuple[str, str]]:
    return {(placement.pod.uid, placement.node) for placement in placements}


def _opened(attempt: Attempt) -> OpenAttempt:
    assert isinstance(attempt, OpenAttempt)
    return attempt
