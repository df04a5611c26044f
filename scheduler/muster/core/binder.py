"""Binding one pod, to a certain outcome."""

from muster.core.conditions import condition, status_patch
from muster.core.faults import Faults
from muster.core.outbox import Note, Outbox
from muster.core.plugin_set import PluginSet
from muster.core.room import Room
from muster.core.store import Store
from muster.core.tasks import Tasks
from muster.core.timers import Clock
from muster.framework.binding import BindResult, Fate
from muster.framework.placement import Placement
from muster.framework.units import SCHEDULER_ERROR, Plan
from muster.model.calls import Call, Rank
from muster.model.kinds import POD
from muster.model.objects import timestamp
from muster.model.pod import Pod

_TRIES = 3
_FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 2
_BOUND = BindResult(Fate.BOUND)


class PodBinder:
    def __init__(
        self,
        store: Store,
        room: Room,
        plugins: PluginSet,
        tasks: Tasks,
        outbox: Outbox,
        faults: Faults,
        now: Clock,
    ) -> None:
        self._store = store
        self._room = room
        self._plugins = plugins
        self._tasks = tasks
        self._outbox = outbox
        self._faults = faults
        self._now = now

    async def commit(self, plan: Plan) -> str | None:
        """The commit of a unit that has none of its own: each pod is a commit of one."""
        if len(plan.placements) == 1:
            return await self._commit_one(plan.placements[0])
        problems = await self._tasks.gather(map(self._commit_one, plan.placements))
        return next(filter(None, problems), None)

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

    async def bind(self, placement: Placement) -> BindResult:
        pod = planned = self._store.pods.get(placement.pod.uid)
        # Whether a bind of this version of the pod may still be on its way to the store.
        in_doubt = False
        problem = ""
        for tries in range(_TRIES):
            if (result := self._settled(placement, planned, pod)) is not None and not in_doubt:
                return result
            if result is not None or pod is None:
                break
            if tries and in_doubt:
                await self._tasks.sleep(_FIRST_PAUSE_SECONDS * 2**tries)
            reply = await self._tasks.send(self.binding(placement, pod))
            if reply.ok:
                return self._bound(placement)
            problem = reply.message
            in_doubt = in_doubt or reply.uncertain
            if not in_doubt and reply.status not in (404, 409):
                return BindResult(Fate.REFUSED, f"binding rejected: {problem}")
            sent, pod = pod, await self._read(pod)
            in_doubt = in_doubt and pod is not None and pod.resource_version == sent.resource_version
        if in_doubt and pod is not None:
            pod = await self._void(pod, problem)
        return self._settled(placement, planned, pod) or BindResult(
            Fate.REFUSED, f"binding rejected: {problem}"
        )

    def binding(self, placement: Placement, pod: Pod, *, dry_run: bool = False) -> Call:
        """The version is a precondition, so any later write to the pod voids a bind that is adrift."""
        metadata: dict[str, object] = {
            "name": pod.name,
            "uid": pod.uid,
            "resourceVersion": pod.resource_version,
        }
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

    async def _commit_one(self, placement: Placement) -> str | None:
        if not self._plugins.profile(placement.pod.shape).preparers:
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
            return BindResult(Fate.GONE, "the pod was deleted, or bound by someone else")
        if self._room.nodes.get(placement.node) is None:
            return BindResult(Fate.OUTDATED, f"node {placement.node} went away before the bind")
        if (pod.shape.labels, pod.shape.requests) != (planned.shape.labels, planned.shape.requests):
            return BindResult(Fate.OUTDATED, "the pod changed before the bind")
        return None

    def _bound(self, placement: Placement) -> BindResult:
        pod = placement.pod
        if pod.uid in self._room.assumed:
            self._room.assumed[pod.uid] = True
        text = f"Successfully assigned {pod.namespace}/{pod.name} to {placement.node}"
        about = POD, pod.namespace, pod.name, pod.uid
        scheduler = pod.shape.spec.scheduler_name
        self._outbox.record(Note(self._now(), *about, "Scheduled", "Binding", text, False, scheduler))
        return _BOUND

    async def _read(self, pod: Pod) -> Pod | None:
        """The pod as stored now, or None if it is gone. Its room stays taken for as long as this takes."""
        pause = _FIRST_PAUSE_SECONDS
        while True:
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
            await self._tasks.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    async def _void(self, pod: Pod, problem: str) -> Pod | None:
        """Change the pod until its version moves on. Returns it as it then is."""
        while True:
            change = condition(pod, SCHEDULER_ERROR, f"binding rejected: {problem}", self._now())
            call = status_patch(pod, {"conditions": [{**change, "lastProbeTime": timestamp(self._now())}]})
            call.rank = Rank.BIND
            await self._tasks.send(call)
            stored = await self._read(pod)
            if stored is None or stored.resource_version != pod.resource_version:
                return stored
            await self._tasks.sleep(1)
