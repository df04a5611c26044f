"""One contender on one scenario, on a control plane of its own."""

import asyncio
import json
import re
import statistics
import time
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import aiohttp
import psutil

from benchmarks import devices, usage, validity
from benchmarks.scenarios import SCENARIOS, SCHEDULER_NAME, Manifest, Work, nodes, small_pod
from muster.sandbox.api import Api
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.processes import Child
from muster.sandbox.scheduler import Scheduler

Figures = dict[str, float]

RACES = {**SCENARIOS, "devices": replace(devices.SCENARIO, share=1 / 5)}

_IN_FLIGHT = 32
_RUN_SECONDS = 900
# The events of a scheduler that has written none for this long are taken to be lost.
_EVENT_SILENCE_SECONDS = 10
_POD_NAME = re.compile(rb"pod-\d{7}")
# As protobuf writes them: `spec.nodeName`, and the length of the `resourceVersion` that follows the UID.
_BOUND = re.compile(rb"\x52\x0anode-\d{5}")
_VERSION = re.compile(rb"\x2a\x24[0-9a-f-]{36}\x32(.)", re.DOTALL)
_CANARY = 9_999_999


async def store(data: Path, manifests: list[Manifest], start_from: Path | None = None) -> None:
    """Save etcd's files with these objects in them, so that every run starts from the same bytes."""
    with ControlPlane(controllers=False, data=start_from) as plane:
        async with Api(plane) as api:
            await each([m for m in manifests if m["kind"] != "Pod"], api.create)
            await each([m for m in manifests if m["kind"] == "Pod"], api.create)
        plane.save_data(data)


async def run(contender: str, work: Work, data: Path, size: int, python: Path | None = None) -> Figures:
    """With `python`, the contender is the muster that it imports."""
    with ControlPlane(controllers=False, data=data) as plane:
        async with Api(plane) as api, _Binds(plane) as binds:
            await _settle(api)
            await binds.start(api)
            started = time.monotonic()
            if contender == "limit":
                await _bind_blindly(api, work.backlog, size)
                await binds.wait(len(work.backlog))
                return _speed(list(binds.times.values()), started)

            muster = Scheduler(plane, python=python) if python else None
            if muster:
                await muster.start(wait=False)
            child = muster.child if muster else start_kube_scheduler(plane)
            expected = len(work.backlog)
            if work.arrivals:
                await api.create(small_pod(_CANARY))
                await binds.wait(1, child)
                del binds.times[f"pod-{_CANARY}"]
                figures = await _arrive(api, work, binds, child)
                expected = len(work.arrivals) + 1
            else:
                await binds.wait(expected, child)
                figures = _speed(list(binds.times.values()), started)
            figures["events_written"] = await _wait_for_events(api, expected) / expected
            figures |= usage.cost(child)
            if muster:
                figures["planning_seconds"] = await muster.metric(
                    "scheduler_scheduling_algorithm_duration_seconds_sum"
                )
            child.kill()
            pods = await api.list("Pod")
            validity.check(nodes(size), pods)
            devices.check(pods, await api.list("ResourceClaim"))
            return figures


class _Binds:
    """When each pod was seen bound. It watches in protobuf, as kube-scheduler does, which costs least."""

    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self.times: dict[str, float] = {}
        self._task: asyncio.Task[None] | None = None

    async def __aenter__(self) -> "_Binds":
        headers = {
            "Authorization": f"Bearer {self._plane.token}",
            "Accept": "application/vnd.kubernetes.protobuf",
        }
        self._session = aiohttp.ClientSession(
            self._plane.url, headers=headers, timeout=aiohttp.ClientTimeout()
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._task:
            self._task.cancel()
        await self._session.close()

    async def start(self, api: Api) -> None:
        version = (await api.request("GET", "/api/v1/pods?limit=1"))["metadata"]["resourceVersion"]
        self._task = asyncio.create_task(self._follow(version))

    async def wait(self, count: int, child: Child | None = None) -> None:
        deadline = time.monotonic() + _RUN_SECONDS
        while len(self.times) < count:
            if child:
                child.check_running()
            if time.monotonic() > deadline or (self._task and self._task.done()):
                raise RuntimeError(f"saw only {len(self.times)} of {count} binds")
            await asyncio.sleep(0.05)

    async def _follow(self, version: str) -> None:
        # The server hangs up on a watcher that falls behind in a burst.
        while True:
            query = {"watch": "true", "resourceVersion": version}
            async with self._session.get("/api/v1/pods", params=query, ssl=self._plane.ssl) as reply:
                reply.raise_for_status()
                with suppress(asyncio.IncompleteReadError):
                    while frame := await reply.content.readexactly(
                        int.from_bytes(await reply.content.readexactly(4))
                    ):
                        found = _VERSION.search(frame)
                        assert found, f"not a pod: {frame!r}"
                        version = frame[found.end() : found.end() + found[1][0]].decode()
                        if _BOUND.search(frame) and (name := _POD_NAME.search(frame)):
                            self.times.setdefault(name[0].decode(), time.monotonic())


async def _settle(api: Api) -> None:
    """The API server fills its caches after it says that it is ready. No contender should pay for that."""
    for resource in ("pods", "nodes"):
        await api.request("GET", f"/api/v1/{resource}?resourceVersion=0&labelSelector=nothing")
    servers = [p for p in psutil.Process().children(recursive=True) if p.name() == "kube-apiserver"]
    for _ in range(40):
        if sum(server.cpu_percent(0.25) for server in servers) < 20:
            break


def start_kube_scheduler(plane: ControlPlane) -> Child:
    config = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": {"kubeconfig": str(plane.kubeconfig), "qps": 5000, "burst": 5000},
        "leaderElection": {"leaderElect": False},
        "profiles": [{"schedulerName": SCHEDULER_NAME}],
    }
    path = plane.directory / "kube-scheduler.json"
    path.write_text(json.dumps(config))
    command = [plane.binary("kube-scheduler"), f"--config={path}", "--secure-port=0"]
    return plane.supervisor.spawn("kube-scheduler", command)


async def _bind_blindly(api: Api, pods: list[Manifest], size: int) -> None:
    async def bind(numbered: tuple[int, Manifest]) -> None:
        name = numbered[1]["metadata"]["name"]
        target = {"kind": "Node", "name": f"node-{numbered[0] % size:05}"}
        body = {"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target}
        await api.request("POST", f"/api/v1/namespaces/default/pods/{name}/binding", body)

    await each(enumerate(pods), bind)


async def _arrive(api: Api, work: Work, binds: _Binds, child: Child) -> Figures:
    created: dict[str, float] = {}
    first = time.monotonic()

    async def create(numbered: tuple[int, Manifest]) -> None:
        if work.rate:
            await asyncio.sleep(first + numbered[0] / work.rate - time.monotonic())
        created[numbered[1]["metadata"]["name"]] = time.monotonic()
        await api.create(numbered[1])

    await each(enumerate(work.arrivals), create)
    await binds.wait(len(work.arrivals), child)
    waits = statistics.quantiles([binds.times[name] - moment for name, moment in created.items()], n=100)
    seconds = max(binds.times.values()) - first
    return {
        "binds_per_second": len(created) / seconds,
        "seconds_to_last_bind": seconds,
        "p50_ms": waits[49] * 1000,
        "p99_ms": waits[98] * 1000,
    }


def _speed(times: list[float], started: float) -> Figures:
    span = max(times) - min(times)
    return {"binds_per_second": (len(times) - 1) / span, "seconds_to_last_bind": max(times) - started}


async def _wait_for_events(api: Api, expected: int) -> int:
    total, changed = -1, time.monotonic()
    while True:
        page = await api.request("GET", "/api/v1/events?limit=1")
        count = len(page["items"]) + page["metadata"].get("remainingItemCount", 0)
        resting = count == total
        if not resting:
            total, changed = count, time.monotonic()
        elif count >= expected or time.monotonic() - changed > _EVENT_SILENCE_SECONDS:
            scheduled = len(await api.list("Event", fields="reason=Scheduled"))
            if scheduled >= expected or time.monotonic() - changed > _EVENT_SILENCE_SECONDS:
                return scheduled
        await asyncio.sleep(0.3)


async def each(items: Iterable[Any], action: Callable[[Any], Awaitable[object]]) -> None:
    remaining = iter(items)

    async def work() -> None:
        for item in remaining:
            await action(item)

    await asyncio.gather(*(work() for _ in range(_IN_FLIGHT)))
