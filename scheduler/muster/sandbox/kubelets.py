"""Acts as the kubelet of every Ready node. On any other node, pods are left as they are."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp

from muster.sandbox import Manifest
from muster.sandbox.api import Api, ApiError, ignoring
from muster.sandbox.cluster import condition
from muster.sandbox.images import Image, ImageStore, Registry
from muster.sandbox.runtime import Runtime, Step
from muster.sandbox.waiting import eventually

_COLLECT_SECONDS = 300
_RETRY_SECONDS = 0.5
_UNREACHABLE = (aiohttp.ClientError, TimeoutError)


@dataclass(slots=True)
class _Worker:
    pod: Manifest
    gone: bool = False
    changed: asyncio.Event = field(default_factory=asyncio.Event)


class Kubelets:
    """Use as an async context manager."""

    def __init__(self, api: Api) -> None:
        self.registry = Registry()
        self._api = api
        self._runtimes: dict[str, Runtime] = {}
        self._workers: defaultdict[str, dict[str, _Worker]] = defaultdict(dict)  # by node, then pod UID
        self._reported: dict[str, list[Manifest]] = {}
        self._reporting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: BaseException | None = None

    async def __aenter__(self) -> Self:
        for loop in (self._follow_nodes, self._follow_pods, self._collect_periodically):
            self._spawn(loop())
        return self

    async def __aexit__(self, *_: object) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        self.check_running()

    def check_running(self) -> None:
        if self._failure:
            raise self._failure

    async def register(self, *nodes: Manifest) -> None:
        """Creates these nodes and waits until each has a kubelet. Nodes made any other way get one too."""
        for node in nodes:
            await self._api.create(node)
        await eventually(lambda: all(n["metadata"]["name"] in self._runtimes for n in nodes), "the kubelets")

    def store(self, node: str) -> ImageStore:
        return self._runtimes[node].store

    async def collect_images(self, node: str, *, after: float = 0) -> list[Image]:
        """Runs the periodic collection now, as if `after` more seconds had passed. Gives what it removed."""
        runtime = self._runtimes[node]
        runtime.store.age(after)
        removed = runtime.store.collect(runtime.images_in_use, time.time())
        await self._report_images(node)
        return removed

    async def disk_pressure(self, node: str, *, after: float = 120) -> list[Image]:
        """Reclaims the disk, by default as if no image were too new for that. Gives what it removed."""
        runtime = self._runtimes[node]
        runtime.store.age(after)
        runtime.remove_exited_containers()
        removed = runtime.store.reclaim(runtime.images_in_use, time.time())
        await self._report_images(node)
        return removed

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def done(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled():
                self._failure = self._failure or task.exception()

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(done)

    async def _follow_nodes(self) -> None:
        async for node, gone in self._api.follow("Node"):
            name = node["metadata"]["name"]
            runtime = self._runtimes.get(name)
            if gone:
                self._runtimes.pop(name, None)
                continue
            was_up = runtime is not None and _is_up(runtime)
            if runtime:
                runtime.node = node
            else:
                self._runtimes[name] = Runtime(node, self.registry, self._seeded_store(node))
                self._reported[name] = self.store(name).status()
            if not was_up:
                for worker in self._workers[name].values():
                    worker.changed.set()

    def _seeded_store(self, node: Manifest) -> ImageStore:
        store = ImageStore()
        for image in node["status"].get("images", ()):
            names = sorted(image.get("names") or (), key=lambda name: "@" not in name)
            for name in names:
                store.add(name, self.registry.resolve(names[0])[0], image.get("sizeBytes", 0), time.time())
        return store

    async def _follow_pods(self) -> None:
        async for pod, gone in self._api.follow("Pod"):
            node, uid = pod["spec"].get("nodeName"), pod["metadata"]["uid"]
            if not node:
                continue
            if runtime := self._runtimes.get(node):
                runtime.observe(pod, gone=gone)
            workers = self._workers[node]
            if uid not in workers:
                workers[uid] = _Worker(pod)
                self._spawn(self._work(node, workers[uid]))
            worker = workers.pop(uid) if gone else workers[uid]
            worker.pod, worker.gone = pod, gone
            worker.changed.set()

    async def _work(self, node: str, worker: _Worker) -> None:
        while not worker.gone:
            worker.changed.clear()
            again_at = math.inf
            if (runtime := self._runtimes.get(node)) and _is_up(runtime):
                pod = worker.pod
                step = runtime.step(pod, time.time())
                try:
                    await self._report_images(node)
                    await self._perform(pod, step)
                    again_at = step.again_at
                except (ApiError, *_UNREACHABLE):
                    again_at = time.time() + _RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(None if again_at == math.inf else again_at - time.time()):
                    await worker.changed.wait()

    async def _perform(self, pod: Manifest, step: Step) -> None:
        metadata = pod["metadata"]
        target = f"Pod/{metadata['namespace']}/{metadata['name']}"
        with ignoring(404, 409):  # the pod has changed, and the watch will say how
            if step.status:
                patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": step.status}
                await self._api.patch(target, patch, subresource="status", type="strategic")
            if step.delete:
                await self._api.delete(target, gracePeriodSeconds=0, preconditions={"uid": metadata["uid"]})

    async def _report_images(self, node: str) -> None:
        async with self._reporting[node]:
            if node in self._runtimes and (images := self.store(node).status()) != self._reported[node]:
                with ignoring(404):
                    await self._api.patch_status(f"Node/{node}", {"images": images})
                self._reported[node] = images

    async def _collect_periodically(self) -> None:
        while True:
            await asyncio.sleep(_COLLECT_SECONDS)
            for node in list(self._runtimes):
                if node in self._runtimes and _is_up(self._runtimes[node]):
                    with suppress(ApiError, *_UNREACHABLE):
                        await self.collect_images(node)


def _is_up(runtime: Runtime) -> bool:
    return condition(runtime.node, "Ready").get("status") == "True"
