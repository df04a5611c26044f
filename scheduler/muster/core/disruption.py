"""The one check and the one way by which running pods are taken away."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from muster.framework.disruption import Cause
from muster.framework.units import Rejection
from muster.model.calls import Call
from muster.model.kinds import POD
from muster.model.objects import AnyKind
from muster.model.pod import Pod

if TYPE_CHECKING:
    from muster.core.engine import Engine


class Disruptions:
    watches: Sequence[AnyKind] = ()

    def __init__(self, engine: "Engine") -> None:
        self._engine = engine

    def whole(self, victims: Iterable[Pod]) -> list[Pod]:
        plugins = self._engine.plugins
        fallen = {pod.uid: pod for pod in victims}
        while True:
            before = len(fallen)
            for slot in plugins.with_hook["falls_with"]:
                fallen.update([(pod.uid, pod) for pod in plugins.call(slot, slot.plugin.falls_with, fallen)])
            if len(fallen) == before:
                return list(fallen.values())

    def objection(self, victims: Sequence[Pod]) -> Rejection | None:
        for pod in victims:
            if pod.shape.spec.scheduler_name not in self._engine.config.scheduler_names:
                return Rejection(f"pod {pod.key} belongs to another scheduler")
            if pod.uid in self._engine.room.assumed:
                return Rejection(f"pod {pod.key} is being bound")
        return None

    async def evict(self, victims: Sequence[Pod], cause: Cause) -> str | None:
        left = {pod.uid: pod for pod in victims}
        work = []
        for slot in self._engine.plugins.with_hook["stop"]:
            for stop in slot.plugin.stop(list(left.values()), cause):
                work.append(stop.run())
                for pod in stop.pods:
                    left.pop(pod.uid, None)
        work += map(self._evict_one, left.values())
        return next(filter(None, await self._engine.tasks.gather(work)), None)

    async def _evict_one(self, pod: Pod) -> str | None:
        body = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        reply = await self._engine.tasks.send(Call("POST", POD, pod.namespace, pod.name, "eviction", body))
        return None if reply.ok or reply.status == 404 else reply.message
