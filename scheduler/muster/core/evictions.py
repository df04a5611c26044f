"""Which running pods may be stopped, which are on their way out, and the calls that stop them."""

from collections import Counter, deque
from collections.abc import Callable, Coroutine, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import prometheus_client

from muster.core.budgets import BUDGET, Budgets
from muster.framework.disruption import Cause, Disrupted, Stop
from muster.framework.events import ObjectChanged, PodChanged
from muster.model.calls import STRATEGIC_PATCH, Call, Reply
from muster.model.kinds import POD
from muster.model.objects import timestamp
from muster.model.pod import Pod

if TYPE_CHECKING:
    from muster.core.engine import Engine

# A pod that is still there this long after its grace period is stuck, and its room is not counted on.
_OVERDUE_SECONDS = 60
_FIRST_REFUSAL_SECONDS = 5
_LAST_REFUSAL_SECONDS = 300
_TRIES = 3
_RECENT = 200


class Obstacle(NamedTuple):
    pod: Pod
    message: str
    # What must change for it to end: a pod's UID, or budgets' allowances.
    subjects: tuple[Hashable, ...] = ()


class _Refusal(NamedTuple):
    message: str
    forced: bool
    seconds: float
    until: float


class Evictions:
    def __init__(self, engine: "Engine") -> None:
        self._engine = engine
        self._now = engine.timers.now
        self.budgets = Budgets(
            engine.store.pods,
            engine.timers,
            lambda budget: engine.queue.notify(BUDGET, ObjectChanged(BUDGET, budget, budget)),
        )
        # By UID, when each pod that is on its way out should be gone.
        self.due: dict[str, float] = {}
        self.recent: deque[Disrupted] = deque(maxlen=_RECENT)
        self._refusals: dict[str, _Refusal] = {}
        self._stopped = prometheus_client.Counter(
            "muster_preempted_pods", "Pods stopped to make room.", ["reason"], registry=engine.registry
        )

    def whole(self, victims: Iterable[Pod]) -> list[Pod]:
        plugins = self._engine.plugins
        fallen = {pod.uid: pod for pod in victims}
        while fallen:
            before = len(fallen)
            for slot in plugins.with_hook["falls_with"]:
                fallen.update([(pod.uid, pod) for pod in plugins.call(slot, slot.plugin.falls_with, fallen)])
            if len(fallen) == before:
                break
        return list(fallen.values())

    def leaving(self, pod: Pod) -> bool:
        return pod.uid in self.due and self.due[pod.uid] > self._now()

    def expect_gone(self, pod: Pod) -> None:
        if pod.uid in self._engine.room.by_uid:
            grace = pod.shape.spec.termination_grace_period_seconds
            self.due[pod.uid] = self._now() + grace + _OVERDUE_SECONDS

    def gone(self, uid: str) -> None:
        self.due.pop(uid, None)
        self._refusals.pop(uid, None)

    def obstacle(
        self, victims: Iterable[Pod], force: bool, spent: Counter[str] | None = None
    ) -> Obstacle | None:
        """The first victim that cannot go. If all can, they are added to `spent`, a count by budget."""
        drawn: Counter[str] = Counter()
        for pod in victims:
            if pod.deleting or self.leaving(pod):
                continue
            if pod.shape.spec.scheduler_name not in self._engine.config.scheduler_names:
                return Obstacle(pod, f"pod {pod.key} belongs to another scheduler")
            if pod.uid in self._engine.room.assumed:
                return Obstacle(pod, f"pod {pod.key} is being bound", (pod.uid,))
            refusal = self._refusals.get(pod.uid)
            if refusal and refusal.until > self._now() and (refusal.forced or not force):
                return Obstacle(pod, refusal.message, (pod.uid,))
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
        by_cause: dict[Cause, list[Pod]] = {}
        for pod in victims:
            if not pod.deleting and not self.leaving(pod):
                by_cause.setdefault(cause if isinstance(cause, Cause) else cause(pod), []).append(pod)
        stops = [(stop, why) for why, pods in by_cause.items() for stop in self._stops(pods, why)]
        for stop, _ in stops:
            for pod in stop.pods:
                self.budgets.spend(pod)
                self.expect_gone(pod)
        return self._run(stops)

    async def remove(self, pod: Pod, cause: Cause) -> str | None:
        if not cause.force:
            return await self._send(pod, _eviction(pod))
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{pod.shape.spec.scheduler_name}: {cause.message}",
            "lastTransitionTime": timestamp(self._now()),
        }
        mark = {"metadata": {"uid": pod.uid}, "status": {"conditions": [condition]}}
        delete = Call("DELETE", POD, pod.namespace, pod.name, body={"preconditions": {"uid": pod.uid}})
        problem = await self._send(
            pod, Call("PATCH", POD, pod.namespace, pod.name, "status", mark, STRATEGIC_PATCH)
        )
        return problem or await self._send(pod, delete)

    def _stops(self, pods: Sequence[Pod], cause: Cause) -> list[Stop]:
        plugins = self._engine.plugins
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
        gather = self._engine.tasks.gather
        if len(stops) > 1:
            # One refusal would make the other evictions pointless, so ask about all before making any.
            asked = [pod for stop, cause in stops if not cause.force for pod in stop.pods if pod.node]
            answers = await gather(self._send(pod, _eviction(pod, dry_run=True)) for pod in asked)
            if any(answers):
                for pod, problem in zip(asked, answers, strict=True):
                    if problem:
                        self._refused(pod, problem, forced=False)
                self._spare([pod for stop, _ in stops for pod in stop.pods])
                return next(filter(None, answers))
        return next(filter(None, await gather(self._stop(*stop) for stop in stops)), None)

    async def _stop(self, stop: Stop, cause: Cause) -> str | None:
        try:
            problem = await stop.run()
        except Exception as error:
            problem = str(self._engine.faults.report("disruption", "Stop.run", error))
        for pod in stop.pods:
            if problem:
                self._refused(pod, problem, forced=cause.force)
            else:
                self._stopped.labels(cause.reason).inc()
                self.recent.append(Disrupted(self._now(), pod.key, pod.node, cause))
                reason = "Moved" if cause.reason == "Move" else "Preempted"
                self._engine.cluster.record(POD, pod, reason, cause.message)
        if problem:
            self._spare(stop.pods)
        return problem

    async def _send(self, pod: Pod, call: Call) -> str | None:
        reply = Reply(0)
        for tried in range(_TRIES):
            if tried:
                await self._engine.tasks.sleep(tried)
            reply = await self._engine.tasks.send(call)
            now = self._engine.store.pods.get(pod.uid)
            if reply.ok or reply.status == 404 or now is None or now.deleting:
                return None
            if not reply.uncertain and reply.status != 409:
                break
        return reply.message

    def _refused(self, pod: Pod, problem: str, *, forced: bool) -> None:
        if pod.uid not in self._engine.room.by_uid:
            return
        last = self._refusals.get(pod.uid)
        seconds = min(2 * last.seconds, _LAST_REFUSAL_SECONDS) if last else _FIRST_REFUSAL_SECONDS
        message = f"the eviction of pod {pod.key} was refused: {problem.rstrip('.')}"
        refusal = self._refusals[pod.uid] = _Refusal(message, forced, seconds, self._now() + seconds)
        self._engine.timers.at(
            refusal.until, lambda: self._engine.queue.notify(PodChanged, PodChanged(pod, pod))
        )

    def _spare(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            now = self._engine.store.pods.get(pod.uid)
            if now is not None and not now.deleting:
                self.due.pop(pod.uid, None)
                self.budgets.give_back(pod)


def _eviction(pod: Pod, *, dry_run: bool = False) -> Call:
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    }
    return Call("POST", POD, pod.namespace, pod.name, "eviction", body, dry_run=dry_run)
