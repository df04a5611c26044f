"""Which running pods may be stopped, which are on their way out, and the calls that stop them."""

from collections import Counter, deque
from collections.abc import Callable, Coroutine, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import prometheus_client

from muster.core.binding.binder import PodBinder
from muster.core.preemption.budgets import BUDGET, Budgets
from muster.core.queue.intake import Intake
from muster.core.queue.queue import Queue
from muster.core.runtime.faults import Faults
from muster.core.runtime.metrics import Metrics
from muster.core.runtime.outbox import Outbox
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Timers
from muster.core.runtime.writes import insist
from muster.core.state.owners import Owners
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet
from muster.core.state.running import Running
from muster.framework.disruption import Cause, Disrupted, Stop
from muster.framework.events import ObjectChanged, PodChanged
from muster.framework.placement import Placement
from muster.framework.units import QueueInfo
from muster.model.backoff import backoff
from muster.model.calls import Call
from muster.model.job import JOB
from muster.model.kinds import POD
from muster.model.objects import timestamp
from muster.model.pod import Pod

# A pod that is still there this long after its grace period is stuck, and its room is not counted on.
_OVERDUE_SECONDS = 60
_FIRST_REFUSAL_SECONDS = 5
_LAST_REFUSAL_SECONDS = 300
_RECENT = 200
# A scavenger is to be gone within 30 s, and the calls take some of that.
_SCAVENGER_GRACE_SECONDS = 25
_NEEDED = Cause("Scavenger", "Other work needs its room", force=True)
_STANDINGS_KEPT = 50_000


class Obstacle(NamedTuple):
    pod: Pod
    message: str
    # What must change for it to end: a pod's UID, or budgets' allowances.
    subjects: tuple[Hashable, ...] = ()


class DisruptedWork(Disrupted):
    """Plugins may unpack a `Disrupted`, so it stays a tuple of four."""

    # What `work_of` said of the pod, or else its UID.
    work = ""


class _Refusal(NamedTuple):
    message: str
    forced: bool
    times: int
    until: float


class Evictions:
    def __init__(
        self,
        *,
        owners: Owners,
        names: Sequence[str],
        pods: Mapping[str, Pod],
        cache: Placements,
        running: Running,
        plugins: PluginSet,
        intake: Intake,
        queue: Queue,
        binder: PodBinder,
        tasks: Tasks,
        timers: Timers,
        outbox: Outbox,
        metrics: Metrics,
        faults: Faults,
    ) -> None:
        self._owners = owners
        self._names = names
        self._pods = pods
        self._cache = cache
        self._plugins = plugins
        self._queue = queue
        self._binder = binder
        binder.expect_gone = self.expect_gone
        self._tasks = tasks
        self._timers = timers
        self._outbox = outbox
        self._faults = faults
        self.now = timers.now
        self._group_of = intake.key_of
        self._ask_standing = running.standing
        # By UID. A search asks about one pod many times.
        self._standings: dict[str, QueueInfo] = {}
        # When a wake-up is due for those who wait for a pod's minimum run time.
        self._protected: dict[str, float] = {}
        # The scavengers that have been given a short grace period.
        self._hurried: set[str] = set()
        self.due, self.leaving = running.due, running.leaving
        self.budgets = Budgets(
            pods, timers, lambda budget: queue.notify(BUDGET, ObjectChanged(BUDGET, budget, budget))
        )
        self.recent: deque[DisruptedWork] = deque(maxlen=_RECENT)
        self._refusals: dict[str, _Refusal] = {}
        self._stopped = prometheus_client.Counter(
            "muster_preempted_pods", "Pods stopped to make room.", ["reason"], registry=metrics.registry
        )

    def work_of(self, pod: Pod) -> str:
        job = self._owners.job_of(pod) if pod.shape.owner else None
        # A gang may span Jobs, and an operator's job may span gangs.
        if job and job.api_version != JOB.api_version:
            return job.uid
        return self._group_of(pod.uid) or (job.uid if job else "")

    def whole(self, victims: Iterable[Pod]) -> list[Pod]:
        plugins = self._plugins
        gone = {pod.uid: pod for pod in victims}
        while gone:
            before = len(gone)
            for slot in plugins.with_hook["evicted_with"]:
                gone.update([(pod.uid, pod) for pod in plugins.call(slot, slot.plugin.evicted_with, gone)])
            if len(gone) == before:
                break
        return list(gone.values())

    def whole_placed(self, victims: Iterable[Pod]) -> list[Placement]:
        """Of `whole`, those that take room now and are not on their way out."""
        placements = (self._cache.by_uid.get(pod.uid) for pod in self.whole(victims))
        return [each for each in placements if each and not each.pod.deleting and not self.leaving(each.pod)]

    def restart_seconds(self, pod: Pod) -> float:
        slots = self._plugins.with_hook["restart_seconds"]
        return sum(self._plugins.call(slot, slot.plugin.restart_seconds, pod) for slot in slots)

    def expect_gone(self, pod: Pod) -> None:
        if pod.uid in self._cache.by_uid:
            grace = pod.shape.spec.termination_grace_period_seconds
            self.due[pod.uid] = self.now() + grace + _OVERDUE_SECONDS

    def gone(self, uid: str) -> None:
        self.due.pop(uid, None)
        self._refusals.pop(uid, None)
        self._standings.pop(uid, None)
        self._protected.pop(uid, None)
        self._hurried.discard(uid)

    def look_again(self) -> None:
        """Call it before each search: a queue's limits or a pod's labels may have changed."""
        self._standings.clear()

    def hurry(self, pods: Iterable[Pod]) -> None:
        """Scavengers that are waited for must go in time, also if someone else has deleted them."""
        for pod in pods:
            if pod.deleting and pod.uid not in self._hurried and self._is_slow_scavenger(pod):
                self._tasks.spawn(self._delete(pod, _NEEDED))

    def obstacle(
        self, victims: Iterable[Pod], force: bool, spent: Counter[str] | None = None
    ) -> Obstacle | None:
        """The first victim that cannot go. If all can, they are added to `spent`, a count by budget."""
        drawn: Counter[str] = Counter()
        for pod in victims:
            if pod.deleting or self.leaving(pod):
                continue
            if pod.shape.spec.scheduler_name not in self._names:
                return Obstacle(pod, f"pod {pod.key} belongs to another scheduler")
            if pod.uid in self._cache.assumed:
                return Obstacle(pod, f"pod {pod.key} is being bound", (pod.uid,))
            refusal = self._refusals.get(pod.uid)
            if refusal and refusal.until > self.now() and (refusal.forced or not force):
                return Obstacle(pod, refusal.message, (pod.uid,))
            standing = self._standing(pod)
            if standing.scavenger:
                continue
            if standing.min_run_seconds and (obstacle := self._too_soon(pod, standing.min_run_seconds)):
                return obstacle
            if force or not (budgets := self.budgets.charged_for(pod)):
                continue
            allowances = tuple(map(self.budgets.allowance, budgets))
            if len(budgets) > 1:
                names = ", ".join(sorted(allowance.key for allowance in allowances))
                message = (
                    f"pod {pod.key} cannot be evicted while several PodDisruptionBudgets cover it ({names})"
                )
                return Obstacle(pod, message, allowances)
            key, _, left, _ = allowances[0]
            drawn[key] += 1
            if drawn[key] + (spent[key] if spent else 0) > left:
                allows = f"only {left} eviction(s)" if left else "no more evictions"
                return Obstacle(pod, f"PodDisruptionBudget {key} allows {allows}", allowances)
        if spent is not None:
            spent.update(drawn)
        return None

    def begin(
        self, victims: Sequence[Pod], cause: Cause | Callable[[Pod], Cause]
    ) -> Coroutine[Any, Any, str | None]:
        """From now on the victims are leaving and their budgets are spent. The result does the rest."""
        self.hurry(victims)
        by_cause: dict[Cause, list[Pod]] = {}
        # Plugins are asked by cause, and must see all of a job's victims at once.
        causes: dict[str, Cause] = {}
        going = [(pod, self.work_of(pod) or pod.uid) for pod in victims if not pod.deleting]
        protected = {work for pod, work in going if not self._standing(pod).scavenger}
        for pod, work in going:
            if not self.leaving(pod):
                why = cause if isinstance(cause, Cause) else cause(pod)
                why = why if work in protected else why._replace(reason="Scavenger", force=True)
                by_cause.setdefault(causes.setdefault(work, why), []).append(pod)
        stops = [(stop, why) for why, pods in by_cause.items() for stop in self._stops(pods, why)]
        for stop, _ in stops:
            for pod in stop.pods:
                self.budgets.spend(pod)
                self.expect_gone(pod)
        return self._run(stops)

    async def remove(self, pod: Pod, cause: Cause, *, dry_run: bool = False) -> str | None:
        if dry_run:
            return None if cause.force else await self._evict(pod, dry_run=True)
        if cause.force and not self.leaving(pod):
            # Or a Job's pod would be tracked again before it is deleted, and count as a failure.
            self.expect_gone(pod)
        if problem := await self._binder.prepare_eviction(pod):
            return problem
        return await (self._delete(pod, cause) if cause.force else self._evict(pod))

    async def _delete(self, pod: Pod, cause: Cause) -> str | None:
        message, grace = f"{pod.shape.spec.scheduler_name}: {cause.message}", None
        if self._is_slow_scavenger(pod):
            grace = _SCAVENGER_GRACE_SECONDS
            self._hurried.add(pod.uid)
        problem = await self._binder.revoke([pod], "PreemptionByScheduler", message, grace=grace)
        if problem:
            self._hurried.discard(pod.uid)
        elif grace and pod.uid in self.due:
            self.due[pod.uid] = self.now() + grace + _OVERDUE_SECONDS
        return problem

    def _standing(self, pod: Pod) -> QueueInfo:
        if pod.uid not in self._standings:
            if len(self._standings) > _STANDINGS_KEPT:
                self._standings.clear()
            self._standings[pod.uid] = self._ask_standing(pod)
        return self._standings[pod.uid]

    def _is_slow_scavenger(self, pod: Pod) -> bool:
        grace = pod.shape.spec.termination_grace_period_seconds
        return (
            grace > _SCAVENGER_GRACE_SECONDS
            and pod.uid in self._cache.by_uid
            and self._standing(pod).scavenger
        )

    def _too_soon(self, pod: Pod, seconds: float) -> Obstacle | None:
        """A pod that never starts is counted from when it was first asked about."""
        pod, now = self._pods.get(pod.uid, pod), self.now()
        until = self._protected.get(pod.uid, now + seconds) if pod.started is None else pod.started + seconds
        if until <= now or not pod.node:
            return None
        if self._protected.get(pod.uid) != until:
            self._protected[pod.uid] = until
            self._timers.at(until, lambda: self._queue.notify(PodChanged, PodChanged(pod, pod)))
        message = f"pod {pod.key} has its queue's minRunSeconds until {timestamp(until)}"
        return Obstacle(pod, message, (pod.uid,))

    def _stops(self, pods: Sequence[Pod], cause: Cause) -> list[Stop]:
        plugins = self._plugins
        left = {pod.uid: pod for pod in pods}
        stops: list[Stop] = []
        for slot in plugins.with_hook["stop"]:
            for stop in plugins.call(slot, slot.plugin.stop, list(left.values()), cause) if left else ():
                stops.append(stop)
                for pod in stop.pods:
                    left.pop(pod.uid, None)

        def alone(pod: Pod) -> Stop:
            return Stop((pod,), lambda: self.remove(pod, cause))

        return [*stops, *map(alone, left.values())]

    async def _run(self, stops: Sequence[tuple[Stop, Cause]]) -> str | None:
        gather = self._tasks.gather
        if len(stops) > 1:
            # One refusal would make the other evictions pointless, so ask about all before making any.
            asked = [pod for stop, cause in stops if not cause.force for pod in stop.pods if pod.node]
            answers = await gather(self._evict(pod, dry_run=True) for pod in asked)
            if any(answers):
                for pod, problem in zip(asked, answers, strict=True):
                    if problem:
                        self._refused(pod, problem, forced=False)
                self._spare([pod for stop, _ in stops for pod in stop.pods])
                return next(filter(None, answers))
        return next(filter(None, await gather(self._stop(*stop) for stop in stops)), None)

    async def _stop(self, stop: Stop, cause: Cause) -> str | None:
        # A pod that has gone is in no group.
        works = {pod.uid: self.work_of(pod) or pod.uid for pod in stop.pods}
        try:
            problem = await stop.run()
        except Exception as error:
            problem = str(self._faults.report("disruption", "Stop.run", error))
        if cause.force and not problem:
            # The controller of a job that was suspended would give its pods their whole grace period.
            slow = (pod for pod in stop.pods if pod.uid not in self._hurried and self._is_slow_scavenger(pod))
            await self._tasks.gather([self.remove(pod, cause) for pod in slow])
        for pod in stop.pods:
            if problem:
                self._refused(pod, problem, forced=cause.force)
            else:
                self._stopped.labels(cause.reason).inc()
                self.recent.append(DisruptedWork(self.now(), pod.key, pod.node, cause))
                self.recent[-1].work = works[pod.uid]
                reason = "Moved" if cause.reason == "Move" else "Preempted"
                self._outbox.announce(self._names[0], POD, pod, reason, cause.message)
        if problem:
            self._spare(stop.pods)
        return problem

    async def _evict(self, pod: Pod, *, dry_run: bool = False) -> str | None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        call = Call("POST", POD, pod.namespace, pod.name, "eviction", body, dry_run=dry_run)

        def going() -> bool:
            return pod.uid not in self._pods or self._pods[pod.uid].deleting

        reply = await insist(self._tasks, call, going)
        return None if reply.ok or reply.status == 404 or going() else reply.message

    def _refused(self, pod: Pod, problem: str, *, forced: bool) -> None:
        if pod.uid not in self._cache.by_uid:
            return
        last = self._refusals.get(pod.uid)
        times = last.times + 1 if last else 1
        until = self.now() + backoff(times, _FIRST_REFUSAL_SECONDS, _LAST_REFUSAL_SECONDS)
        message = f"the eviction of pod {pod.key} was refused: {problem.rstrip('.')}"
        refusal = self._refusals[pod.uid] = _Refusal(message, forced, times, until)
        self._timers.at(refusal.until, lambda: self._queue.notify(PodChanged, PodChanged(pod, pod)))

    def _spare(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            now = self._pods.get(pod.uid)
            if now is not None and not now.deleting:
                self.due.pop(pod.uid, None)
                self.budgets.give_back(pod)
