"""One unit's turn: plan it; then commit the plan, or look for a remedy and put the unit back."""

from collections import Counter, deque
from collections.abc import Hashable
from dataclasses import replace
from typing import Any

from muster.core.binding.binder import PodBinder
from muster.core.binding.conditions import Conditions, pod_message
from muster.core.holds.timeline import Timeline
from muster.core.planning.findings import Findings
from muster.core.planning.planner import Found, Planner
from muster.core.preemption.disruption import SPARE_SECONDS
from muster.core.queue.attempt import OpenAttempt
from muster.core.queue.entry import Cause, Entry, State
from muster.core.queue.intake import Intake
from muster.core.queue.queue import Queue
from muster.core.runtime.faults import Faults, PluginFault
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Timer, Timers
from muster.core.state.placements import Emit, Placements
from muster.core.state.plugin_set import PluginSet
from muster.core.state.running import Running
from muster.framework.events import UnitTried
from muster.framework.holds import Hold
from muster.framework.plugin import Reads
from muster.framework.units import SCHEDULER_ERROR, UNSCHEDULABLE, Failure, Plan, Tier, Unit

# A search that ran out of budget is repeated ever more rarely, as well as on hints.
_LONGEST_SEARCH_BACKOFF_SECONDS = 120
_BRIEF_WAIT_SECONDS = 1
# A slow remedy holds up the line for no longer than this.
_LONGEST_PAUSE_SECONDS = 1
# A unit keeps the room that was held for it through so many failed commits in a row.
_ERRORS_WITH_ROOM = 3


class Cycle:
    def __init__(
        self,
        *,
        queue: Queue,
        intake: Intake,
        planner: Planner,
        cache: Placements,
        running: Running,
        holds: Timeline,
        binder: PodBinder,
        conditions: Conditions,
        plugins: PluginSet,
        tasks: Tasks,
        metrics: Metrics,
        faults: Faults,
        timers: Timers,
        emit: Emit,
    ) -> None:
        self._queue = queue
        self._intake = intake
        self._planner = planner
        self._cache = cache
        self._running = running
        self._holds = holds
        self._binder = binder
        self._conditions = conditions
        self._plugins = plugins
        self._tasks = tasks
        self._metrics = metrics
        self._faults = faults
        self._timers, self._now = timers, timers.now
        self._emit = emit
        self.open_commits = 0
        # Remedies run for one unit at a time, so that two never count on the same victims.
        self._awaiting_remedy: deque[Entry] = deque()
        # The unit whose remedies run, for as long as those behind it in line are to wait for them.
        self._ahead: Unit | None = None
        self._paused = False
        self._pause_ends: Timer | None = None

    @property
    def remedying(self) -> bool:
        return self._queue.log is not None

    @property
    def _judged_by_run_time(self) -> bool:
        return self._plugins.judge_run_times or self._holds.judge_run_times

    def run(self) -> bool:
        """Try the next unit. False if there is none."""
        if self._paused:
            return False
        if self._awaiting_remedy and not self.remedying:
            entry = self._awaiting_remedy.popleft()
            if entry.state is State.IN_FLIGHT:
                self._try(entry)
        elif (popped := self._queue.pop()) is not None:
            if popped.entry.equivalence and self._queue.came_too_late(popped.entry):
                return True
            started = self._try(popped.entry, out_of_turn=popped.out_of_turn)
            if popped.early:
                self._queue.spent_early(self._now() - started)
        elif not self.remedying and (flushed := self._queue.pop_flushed()) is not None:
            self._try(flushed, flushed=True)
        else:
            return False
        return True

    def _try(self, entry: Entry, *, flushed: bool = False, out_of_turn: bool = False) -> float:
        started = self._now()
        if entry.outdated:
            self._queue.requeue(entry)
            return started
        findings = Findings()
        try:
            found = self._planner.find(entry.unit, None, findings)
        except PluginFault as fault:
            entry.attempts += 1
            self._fail(entry, str(fault), started)
            return started
        self._metrics.planning.observe(self._now() - started)
        if found is not None and out_of_turn:
            self._queue.put_back(entry, fits=True)
        elif self._ahead and (found is None or self._might_be_evicted(entry.unit, self._ahead)):
            self._queue.put_back(entry, fits=False)
            self._paused = True
        elif found is not None:
            entry.attempts += 1
            if flushed:
                self._metrics.rescued.inc(len(found.plan.placements))
            self._commit(entry, found, started)
        elif self.remedying:
            self._awaiting_remedy.append(entry)
        else:
            entry.attempts += 1
            attempt = OpenAttempt(entry, findings, self._planner, self._plugins)
            self._tasks.start(self._reject(entry, attempt, started), _reraise)
            if self.remedying:
                self._ahead = entry.unit
                self._pause_ends = self._timers.at(started + _LONGEST_PAUSE_SECONDS, self._go_on)
        return started

    def _might_be_evicted(self, unit: Unit, ahead: Unit) -> bool:
        """Whether it would take room from under a search for victims, only to become one."""
        ours, theirs = unit.standing, ahead.standing
        if ours.lane == theirs.lane:
            return ours.priority < theirs.priority
        return bool(theirs.lane) and self._queue.line.tier(unit) is not Tier.NOMINAL

    def _go_on(self) -> None:
        self._timers.cancel(self._pause_ends)
        self._ahead, self._paused, self._pause_ends = None, False, None

    def _commit(self, entry: Entry, found: Found, started: float) -> None:
        plan, unit = found.plan, entry.unit
        # Its own comes first.
        hold = self._holds.by_owner.get(found.claimed[0].held_for) if found.claimed else None
        self._running.expect(unit.standing)
        self._cache.assume(plan.placements)
        self._queue.committing(entry)
        if self._holds.by_owner:
            self._holds.release(unit.key)
            self._holds.use_up(found.claimed)
            self._queue.settle_loans(found.borrowed, plan)
        if unit.group:
            self._intake.commit_opened(unit)
        self.open_commits += 1
        self._emit(UnitTried, UnitTried(unit, plan))

        def closed(problem: str | None, error: Exception | None) -> None:
            if error is not None:
                problem = str(self._faults.report("binder", "commit", error))
            self.open_commits -= 1
            if problem is not None or unit.commit:
                self._cache.give_back(pod.uid for pod in (*unit.pods, *(p.pod for p in plan.placements)))
            if problem is None:
                now = self._now()
                self._metrics.attempt("scheduled", _scheduler(unit), now - started)
                self._metrics.waited(entry.attempts, now - entry.entered)
                if entry.state is State.COMMITTING:
                    self._queue.remove(unit.key)
            else:
                self._fail(entry, problem, started)
                if hold:
                    self._hold_again(entry, hold, plan)
            if problem is not None or unit.group:
                self._intake.commit_closed(unit)

        self._tasks.start(self._run_commit(plan) if unit.commit else self._binder.commit(plan), closed)

    def _hold_again(self, entry: Entry, hold: Hold, plan: Plan) -> None:
        """Or other work would take its room during the backoff."""
        if entry.state is not State.BACKOFF or entry.errors > _ERRORS_WITH_ROOM:
            return
        # An admitted job has by now held its pod's room again itself.
        kept = {each.node for each in self._holds.entitlement(entry.unit).placements}
        room = tuple(p for p in plan.placements if p.node not in kept and p.pod.uid not in self._cache.by_uid)
        if hold.owner != entry.unit.key:
            hold = replace(hold, owner=entry.unit.key, claim_key="", claim=None)
        if room:
            expires = self._now() + self._queue.backoff(entry.errors) + SPARE_SECONDS
            # It is needed now, so none of it is left for backfill.
            self._holds.put(replace(hold, placements=room, expires=expires, start=None, spare=None))

    @staticmethod
    async def _run_commit(plan: Plan) -> str | None:
        assert plan.unit.commit is not None
        return await plan.unit.commit(plan)

    async def _reject(self, entry: Entry, attempt: OpenAttempt, started: float) -> None:
        with self._queue.logging_events() as missed:
            for slot in self._plugins.with_hook["remedy"]:
                try:
                    if await slot.plugin.remedy(attempt) or not attempt.current:
                        break
                except Exception as error:
                    attempt.notes[str(self._faults.report(slot.name, "remedy", error))] = None
                    attempt.retry_at(self._now() + self._queue.backoff(entry.attempts))
        self._go_on()
        unit, failure = attempt.unit, attempt.failure
        self._metrics.attempt("unschedulable", _scheduler(unit), self._now() - started)
        if entry.state is State.GONE:
            if unit.key not in self._queue.entries:
                self._holds.release(unit.key)
            return
        if unit.standing.scavenger and failure.reason == UNSCHEDULABLE:
            # Autoscalers buy no node for another reason. A remedy could be skipped, so none sets this.
            failure.reason = "WaitingForIdleRoom"
        if attempt.notes:
            failure.message = " ".join([failure.message.removesuffix(".") + ".", *attempt.notes])
        if failure.out_of_budget:
            attempt.retry_at(
                self._now() + self._queue.backoff(entry.attempts, _LONGEST_SEARCH_BACKOFF_SECONDS)
            )
        cause = (
            self._cause(unit, attempt.findings) if attempt.hinted else Cause(frozenset(), (), False, unit.key)
        )
        self._queue.rejected(entry, cause, attempt.retry, missed)
        self._report(entry, failure, _BRIEF_WAIT_SECONDS if attempt.brief else 0)

    def _fail(self, entry: Entry, problem: str, started: float) -> None:
        self._metrics.attempt("error", _scheduler(entry.unit), self._now() - started)
        if entry.state is not State.GONE:
            self._queue.failed(entry)
            self._report(entry, Failure(problem, SCHEDULER_ERROR, need=entry.unit.need))

    def _report(self, entry: Entry, failure: Failure, after: float = 0) -> None:
        self._emit(UnitTried, UnitTried(entry.unit, failure))
        # Kept for as long as the unit waits, which a mask as long as the node table should not be.
        failure.helpable, failure.options = None, ()
        entry.failure = failure
        if entry.unit.waits is None:
            self._conditions.show(
                entry.unit.pods, failure.reason, pod_message(entry.unit, failure), after=after
            )

    def _cause(self, unit: Unit, findings: Findings) -> Cause:
        blockers = findings.blockers
        any_node = (
            bool(findings.confined)
            or not blockers
            or (bool(findings.kinds) and not self._cache.nodes.usable.any())
        )
        screens: tuple[Any, ...] = ()
        if len(findings.kinds) == 1:
            (local,) = findings.kinds
            screens = tuple(ask for ask in local if ask in blockers and "check" in ask.slot.hooks)
        first = unit.pods[0]
        key: Hashable = unit.key
        coupled = len(unit.pods) > 1 and any(
            ask.slot.plugin.reads is Reads.CLUSTER and not ask.slot.hooks.isdisjoint(("filter", "check"))
            for ask in blockers
        )
        if not (coupled or findings.out_of_budget or self._holds.meant_for(unit)):
            # Members of a gang are alike only with the same numbers of each kind.
            kinds = Counter(self._plugins.profile(pod.shape).local for pod in unit.pods if len(unit.pods) > 1)
            standing = unit.standing
            key = (
                (standing.priority, standing.queue, standing.priority_class, standing.lane),
                (standing.run_seconds, standing.started) if self._judged_by_run_time else None,
                unit.admission and unit.admission.job,
                tuple(request[1:] for each in unit.pod_sets for request in each.topologies),
                unit.need,
                first.namespace,
                first.shape.spec.preemption_policy,
                frozenset(kinds.items()),
                frozenset(findings.confined),
                # Who runs a commit of its own may also offer options of its own, such as smaller sizes.
                frozenset(findings.kinds) if unit.commit else None,
            )
        return Cause(frozenset(blockers), screens, any_node, key)


def _scheduler(unit: Unit) -> str:
    return unit.pods[0].shape.spec.scheduler_name


def _reraise(_: None, error: Exception | None) -> None:
    if error is not None:
        raise error
