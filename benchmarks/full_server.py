"""The full cluster of `benchmarks.full` on the real API server, with `muster run` as its scheduler."""

import asyncio
import random
import statistics
import time
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from benchmarks import usage
from benchmarks.checkout import Checkout
from benchmarks.full import AGE_SECONDS, AT_ONCE, Load, unit_of
from benchmarks.race import Figures, each
from benchmarks.scenarios import Manifest
from benchmarks.stage import stage
from benchmarks.watching import watching
from muster.sandbox.api import Api, ignoring
from muster.sandbox.fit import is_finished
from muster.sandbox.scheduler import Scheduler
from muster.sandbox.waiting import eventually

Unit = tuple[str, str]

_QUEUED = "muster_queued_calls"
_BEAT_SECONDS = 1
_REST_SECONDS = 0.25
_PATIENCE_SECONDS = 900


class Pods:
    """What the watch shows. Both ends of a wait are seen through it, so that its own lag cancels out."""

    def __init__(self) -> None:
        self.running: dict[Unit, set[str]] = {}
        self.binds = 0
        self.waits: list[float] = []
        self.started: asyncio.Queue[Unit] = asyncio.Queue()
        self._ending: set[Unit] = set()
        self._ended_at: float | None = None
        self._bound: set[str] = set()

    def expect_end(self, units: list[Unit]) -> None:
        """Starts a round. If the last one led to no bind, it has no wait."""
        self._ending, self._ended_at = set(units), None

    def see(self, pod: Manifest, gone: bool) -> None:
        if not pod["spec"].get("nodeName"):
            return
        metadata, unit = pod["metadata"], unit_of(pod)
        if gone or is_finished(pod) or "deletionTimestamp" in metadata:
            if unit in self._ending:
                self._ending, self._ended_at = set(), time.monotonic()
            self.running.get(unit, set()).discard(metadata["name"])
        elif metadata["uid"] not in self._bound:
            self._bound.add(metadata["uid"])
            self.binds += 1
            if unit not in self.running:
                self.started.put_nowait(unit)
            self.running.setdefault(unit, set()).add(metadata["name"])
            if self._ended_at is not None:
                self.waits.append(time.monotonic() - self._ended_at)
                self._ended_at = None


async def run(
    checkout: Checkout, tenants: int, departures: int, age: float = AGE_SECONDS, *, users: int = 0
) -> Figures:
    load, pods = Load(tenants, users=users), Pods()
    async with stage(checkout.crds(), load.setting()) as api, watching(api, "Pod", pods.see):
        muster = await checkout.run(api)
        running = list(load.running())
        await each(running, api.create)
        await eventually(lambda: pods.binds == len(running), "the cluster to fill", _PATIENCE_SECONDS)
        await each(load.backlog(), api.create)
        # Age is the one thing that only time gives.
        await asyncio.sleep(age)
        await _written_out(muster)

        counts, cpu, binds = await _counts(api, muster), usage.cpu_seconds(muster.child), pods.binds
        started = time.monotonic()
        ended, rounds = await _depart(api, muster, load, pods, departures)
        await _written_out(muster)
        seconds, cost = time.monotonic() - started, usage.cost(muster.child)
        counts, binds = await _counts(api, muster) - counts, pods.binds - binds

        unsent = await muster.metric(_QUEUED)
        assert not await muster.metric("muster_flush_rescued_pods_total"), "a wake-up was missed"
        assert "Traceback (most recent call last)" not in muster.log, muster.log[-5000:]
        muster.kill()
    assert len(pods.waits) > 1, "too few departures led to a bind"
    waits = statistics.quantiles(pods.waits, n=100, method="inclusive")
    return {
        "ms_per_departure": (cost["cpu_seconds"] - cpu) / ended * 1000,
        "attempts_per_pod_started": counts["attempts"] / binds,
        "writes_per_pod_started": (counts["writes"] - counts["dry runs"]) / binds,
        "dry_runs_per_pod_started": counts["dry runs"] / binds,
        "rewordings_still_queued": unsent,
        "p50_ms": waits[49] * 1000,
        "p99_ms": waits[98] * 1000,
        "pods_started_per_departure": binds / ended,
        "evictions_per_departure": counts["evictions"] / ended,
        "peak_mib": cost["peak_mib"],
        "rounds": rounds,
        "rounds_with_a_bind": len(pods.waits),
        "seconds": seconds,
    }


async def _depart(api: Api, muster: Scheduler, load: Load, pods: Pods, departures: int) -> tuple[int, int]:
    """Ends units in rounds, and tops up a tenant's backlog as its work starts."""

    async def top_up() -> None:
        while True:
            for manifest in load.replacement(*await pods.started.get()):
                await api.create(manifest)
            pods.started.task_done()

    async def finish(target: str) -> None:
        with ignoring(404):  # evicted meanwhile
            await api.patch_status(target, {"phase": "Succeeded"})

    rng, ended, rounds = random.Random(1), 0, 0
    pods.started = asyncio.Queue()
    async with asyncio.TaskGroup() as tasks:
        topping_up = tasks.create_task(top_up())
        while ended < departures:
            alive = sorted(unit for unit, names in pods.running.items() if names)
            units = rng.sample(alive, min(rng.choice(AT_ONCE), len(alive)))
            pods.expect_end(units)
            await each([f"Pod/{unit[0]}/{name}" for unit in units for name in pods.running[unit]], finish)
            ended, rounds = ended + len(units), rounds + 1
            # A slow scheduler gets a longer round, or its binds would be credited to the next one.
            await asyncio.sleep(_BEAT_SECONDS - _REST_SECONDS)
            await usage.at_rest(muster.child, seconds=_REST_SECONDS)
        pods.expect_end([])
        await pods.started.join()
        topping_up.cancel()
    return ended, rounds


async def _written_out(muster: Scheduler) -> None:
    """Statuses and events go out late, and belong to the period that caused them.

    Rewordings go out at a fixed rate whatever happens, so beside a deep backlog they may never run out.
    """

    async def done() -> bool:
        await usage.at_rest(muster.child, seconds=1)
        return not await muster.metric(_QUEUED, rank="status") + await muster.metric(_QUEUED, rank="event")

    await eventually(done, "muster to send all of its calls", _PATIENCE_SECONDS)


async def _counts(api: Api, muster: Scheduler) -> Counter[str]:
    requests = "muster_api_requests_total"
    # muster does not count its dry runs apart. The server does, and no other client makes any.
    served = (await api.request("GET", "/metrics", accept="text/plain")).splitlines(keepends=True)
    text = "".join(line for line in served if line.startswith("apiserver_request_total{"))
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return Counter(
        {
            "attempts": int(await muster.metric("scheduler_schedule_attempts_total")),
            "writes": int(await muster.metric(requests) - await muster.metric(requests, method="GET")),
            "dry runs": int(sum(sample.value for sample in samples if sample.labels["dry_run"])),
            "evictions": int(await muster.metric("muster_preempted_pods_total")),
        }
    )
