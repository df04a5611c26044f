"""Binding one pod, to a certain outcome."""

import math
from collections.abc import Callable, Coroutine, Iterable, Sequence
from itertools import count
from typing import Any

import msgspec

from muster.core.binding.commit import Commit
from muster.core.binding.conditions import condition, status_patch
from muster.core.binding.takeover import take_over
from muster.core.runtime.faults import Faults
from muster.core.runtime.outbox import Note, Outbox
from muster.core.runtime.tasks import Tasks
from muster.core.runtime.timers import Clock
from muster.core.runtime.writes import insist, pause
from muster.core.state.placements import Placements
from muster.core.state.plugin_set import PluginSet
from muster.core.state.store import Store
from muster.framework.binding import BindResult, Fate, Intent, Journal
from muster.framework.placement import Placement
from muster.framework.units import SCHEDULER_ERROR, Plan
from muster.model.calls import STRATEGIC_PATCH, Call, Rank
from muster.model.kinds import POD
from muster.model.objects import PAGE_SIZE, Page, timestamp
from muster.model.pod import Pod

_TRIES = 3
_BOUND = BindResult(Fate.BOUND)
_GONE = "the pod was deleted, or bound by someone else"


class PodBinder:
    def __init__(
        self,
        store: Store,
        cache: Placements,
        plugins: PluginSet,
        tasks: Tasks,
        outbox: Outbox,
        faults: Faults,
        now: Clock,
    ) -> None:
        self._store = store
        self._cache = cache
        self._plugins = plugins
        self._tasks = tasks
        self._outbox = outbox
        self._faults = faults
        self._now = now
        # Told of each pod that is about to be deleted so as to run again.
        self.expect_gone: Callable[[Pod], None] = lambda _: None

    def commit(self, plan: Plan) -> Coroutine[Any, Any, str | None]:
        """The commit of a unit that has none of its own: each pod is a commit of one."""
        placements = plan.placements
        return self._commit_one(placements[0]) if len(placements) == 1 else self._commit_each(placements)

    async def commit_together(
        self, placements: Sequence[Placement], need: int, journal: Journal, timeout: float
    ) -> str | None:
        return await self._commit(journal, need, timeout).run(placements)

    async def recover(self, commits: Iterable[tuple[Intent, Journal]], timeout: float) -> None:
        found = [(self._commit(journal, intent.need, timeout), intent) for intent, journal in commits]
        await take_over(found, self._tasks)

    @property
    def backlog(self) -> int:
        """How many binds wait to be sent."""
        return len(self._outbox.binds)

    def prepares(self, placement: Placement) -> bool:
        return bool(self._plugins.profile(placement.pod.shape).preparers)

    async def rehearse(self, placement: Placement) -> str | None:
        """A dry run of the bind. Returns why it would be refused, or None."""
        pod = self._store.pods.get(placement.pod.uid)
        if pod is None:
            return _GONE
        reply = await insist(self._tasks, self.binding(placement, pod, dry_run=True))
        return None if reply.ok else f"binding rejected: {reply.message}"

    async def prepare(self, placement: Placement) -> str | None:
        for ask in self._plugins.profile(placement.pod.shape).preparers:
            try:
                problem = await ask.slot.plugin.prepare(ask.demand, placement)
            except Exception as error:
                problem = str(self._faults.report(ask.slot.name, "prepare", error))
            if problem:
                return problem
        return None

    async def unprepare(self, placement: Placement) -> None:
        for ask in reversed(self._plugins.profile(placement.pod.shape).preparers):
            try:
                await ask.slot.plugin.unprepare(ask.demand, placement)
            except Exception as error:
                self._faults.report(ask.slot.name, "unprepare", error)

    async def bind(self, placement: Placement, deadline: float = math.inf) -> BindResult:
        """Past the deadline it sends no further bind."""
        pod = planned = self._store.pods.get(placement.pod.uid)
        # Whether a bind of this version of the pod may still be on its way to the store.
        in_doubt = unanswered = False
        problem = ""
        for tries in range(_TRIES):
            if pod is None or pod.node or self._settled(placement, planned, pod) is not None:
                break
            if tries and in_doubt:
                await pause(self._tasks, tries)
            if tries and self._now() >= deadline:
                break
            reply = await self._tasks.send(self.binding(placement, pod))
            if reply.ok:
                return self._bound(placement)
            problem = reply.message
            in_doubt = in_doubt or reply.uncertain
            unanswered = unanswered or reply.uncertain
            if not in_doubt and reply.status not in (404, 409):
                return BindResult(Fate.REFUSED, f"binding rejected: {problem}")
            sent, pod = pod, await self._read(pod)
            in_doubt = in_doubt and pod is not None and pod.resource_version == sent.resource_version
        if in_doubt and pod is not None:
            pod = await self._void(pod, f"binding rejected: {problem}")
        if pod is None and unanswered:
            return BindResult(Fate.VANISHED, _GONE)
        return self._settled(placement, planned, pod) or BindResult(
            Fate.REFUSED, f"binding rejected: {problem}"
        )

    async def fence(self, pod: Pod, why: str) -> Pod | None:
        """Void every bind that was ever sent for the pod. Returns it as it then is, or None if it is gone."""
        stored = pod if pod.node else await self._read(pod)
        return stored if stored is None or stored.node else await self._void(stored, why)

    async def prepare_eviction(self, pod: Pod) -> str | None:
        for slot in self._plugins.with_hook["prepare_eviction"]:
            try:
                await slot.plugin.prepare_eviction(pod)
            except Exception as error:
                return str(self._faults.report(slot.name, "prepare_eviction", error))
        return None

    async def revoke(
        self, pods: Sequence[Pod], reason: str, message: str, *, rerun: bool = False, grace: int | None = None
    ) -> str | None:
        mark = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": reason,
            "message": message,
            "lastTransitionTime": timestamp(self._now()),
        }

        async def announce(pod: Pod) -> None:
            body = {"metadata": {"uid": pod.uid}, "status": {"conditions": [mark]}}
            await insist(
                self._tasks,
                Call("PATCH", POD, pod.namespace, pod.name, "status", body, STRATEGIC_PATCH, rank=Rank.BIND),
            )

        async def delete(pod: Pod) -> str | None:
            if rerun:
                self.expect_gone(pod)
                # A plugin's fault is reported, but cannot keep part of a gang running.
                await self.prepare_eviction(pod)
            body: dict[str, object] = {"preconditions": {"uid": pod.uid}}
            if grace is not None:
                body["gracePeriodSeconds"] = grace
            reply = await insist(
                self._tasks, Call("DELETE", POD, pod.namespace, pod.name, body=body, rank=Rank.BIND)
            )
            return None if reply.ok or reply.status in (404, 409) else f"{pod.name}: {reply.message}"

        # All are marked before any goes, so that the survivors of a crash show what was under way.
        await self._tasks.gather(announce(pod) for pod in pods if not pod.disruption)
        return next(filter(None, await self._tasks.gather(map(delete, pods))), None)

    async def stored(self, namespace: str) -> list[Pod] | None:
        pods: list[Pod] = []
        query = {"limit": str(PAGE_SIZE)}
        while (reply := await insist(self._tasks, Call("GET", POD, namespace, query=query))).ok:
            try:
                page = reply.decode(Page[msgspec.Raw])
                pods += map(self._store.decoder.decode, page.items or ())
            except ValueError:
                break
            if not page.metadata.next:
                return pods
            query = {**query, "continue": page.metadata.next}
        return None

    def binding(self, placement: Placement, pod: Pod, *, dry_run: bool = False) -> Call:
        """The version is a precondition, so any later write to the pod voids a bind that is adrift."""
        metadata: dict[str, object] = {"name": pod.name, "uid": pod.uid}
        if not dry_run:
            metadata["resourceVersion"] = pod.resource_version
        if placement.pod.shape is not pod.shape:
            wanted = placement.pod.shape.annotations.items()
            if stamps := {key: value for key, value in wanted if pod.shape.annotations.get(key) != value}:
                metadata["annotations"] = stamps
        body = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": metadata,
            "target": {"kind": "Node", "name": placement.node},
        }
        return Call("POST", POD, pod.namespace, pod.name, "binding", body, dry_run=dry_run, rank=Rank.BIND)

    def _commit(self, journal: Journal, need: int, timeout: float) -> Commit:
        return Commit(self, self._store, self._cache, self._tasks, self._now, journal, need, timeout)

    async def _commit_each(self, placements: Sequence[Placement]) -> str | None:
        return next(filter(None, await self._tasks.gather(map(self._commit_one, placements))), None)

    async def _commit_one(self, placement: Placement) -> str | None:
        if not self.prepares(placement):
            return (await self.bind(placement)).message or None
        problem = await self.prepare(placement) or (await self.bind(placement)).message
        if problem:
            await self.unprepare(placement)
        return problem or None

    def _settled(self, placement: Placement, planned: Pod | None, pod: Pod | None) -> BindResult | None:
        """The outcome, if what is known of the pod leaves no point in sending a bind."""
        if pod is not None and pod.node == placement.node:
            return self._bound(placement)
        if pod is None or planned is None or pod.node or pod.deleting or pod.finished:
            return BindResult(Fate.GONE, _GONE, pod.node if pod else "")
        if self._cache.nodes.get(placement.node) is None:
            return BindResult(Fate.OUTDATED, f"node {placement.node} went away before the bind")
        now, then = pod.shape, planned.shape
        if now is not then and (now.labels, now.requests) != (then.labels, then.requests):
            return BindResult(Fate.OUTDATED, "the pod changed before the bind")
        return None

    def _bound(self, placement: Placement) -> BindResult:
        pod = placement.pod
        if pod.uid in self._cache.assumed and self._cache.by_uid[pod.uid].node == placement.node:
            self._cache.assumed[pod.uid] = True
        text = f"Successfully assigned {pod.namespace}/{pod.name} to {placement.node}"
        scheduler = pod.shape.spec.scheduler_name
        self._outbox.record(
            Note(
                self._now(),
                POD,
                pod.namespace,
                pod.name,
                pod.uid,
                "Scheduled",
                "Binding",
                text,
                False,
                scheduler,
            )
        )
        return _BOUND

    async def _read(self, pod: Pod) -> Pod | None:
        """The pod as stored now, or None if it is gone. Its room stays taken for as long as this takes."""
        for failures in count(1):
            reply = await self._tasks.send(Call("GET", POD, pod.namespace, pod.name, rank=Rank.BIND))
            if reply.status == 404:
                return None
            if reply.ok:
                try:
                    stored = self._store.decoder.decode(reply.body)
                    return stored if stored.uid == pod.uid else None
                except ValueError:
                    pass
            seen = self._store.pods.get(pod.uid)
            if seen is None or seen.node:
                return seen
            await pause(self._tasks, min(failures, 5))
        return None

    async def _void(self, pod: Pod, why: str) -> Pod | None:
        """Change the pod until its version moves on. Returns it as it then is."""
        while True:
            change = condition(pod, SCHEDULER_ERROR, why, self._now())
            call = status_patch(pod, {"conditions": [{**change, "lastProbeTime": timestamp(self._now())}]})
            call.rank = Rank.BIND
            await self._tasks.send(call)
            stored = await self._read(pod)
            if stored is None or stored.resource_version != pod.resource_version:
                return stored
            await self._tasks.sleep(1)
