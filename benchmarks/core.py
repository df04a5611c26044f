"""The core alone: `python -m benchmarks.core PART` prints one part's figures as JSON.

Each part runs in a process of its own, so that its memory can be measured.
"""

import gc
import json
import sys
from collections.abc import Callable, Collection, Iterator
from importlib.metadata import entry_points
from itertools import count, islice
from typing import Any

import psutil

from benchmarks import full, large
from benchmarks.bare import BareCore
from benchmarks.scenarios import SCENARIOS, Manifest, gang, nodes, small_pod
from muster.cli.run import tune_garbage_collector
from muster.model.config import Config, PluginsConfig
from muster.sandbox.builders import manifest, namespace

Figures = dict[str, float]

_API = "muster.dev/v1alpha1"


def drain(scenario: str, size: int = 5000) -> Figures:
    core = _started(nodes(size))
    work = SCENARIOS[scenario].work(size)
    pods = len(work.backlog)
    core.create(work.stored)
    core.settle()
    assert core.calls["binding"] == pods
    planning = core.engine.registry.get_sample_value("scheduler_scheduling_algorithm_duration_seconds_sum")
    return {
        "pods_per_second": pods / core.seconds,
        "plans_per_second": pods / (planning or 0),
        "planning_seconds": planning or 0,
    }


def scale(size: int) -> Figures:
    """Ten pods for each node, in 100 shapes, arriving as one backlog."""
    before = _resident_mib()
    core = _started(nodes(size))
    for first in range(0, size * 10, 500):
        core.create(
            small_pod(index, cpu=f"{100 + index // 50 % 100}m") for index in range(first, first + 500)
        )
    core.settle()
    assert core.calls["binding"] == size * 10
    # It includes the stand-in's copy of each manifest, which grows in the same proportion.
    kept = _resident_mib() - before
    return {
        "us_per_pod": core.seconds / size / 10 * 1e6,
        "longest_turn_seconds": core.longest_turn,
        "mib": kept,
    }


def churn(*, distinct: bool = False, hints: bool = True) -> Figures:
    """Pods come, 50 at a time, and go again, beside 10,000 that fit nowhere."""
    crowded = _started(nodes(5000), None if hints else _without_hints())
    crowded.create(small_pod(10**6 + i, cpu=f"{9000 + i * distinct}m") for i in range(10_000))
    crowded.settle()
    attempts, rounds = crowded.attempts(), 200 if hints else 2
    figures = _by_turns(crowded, _started(nodes(5000)), small_pod, rounds, 50, time_departures=True)
    return figures | {"needless_attempts_per_round": (crowded.attempts() - attempts) / rounds - 50}


def quotas() -> Figures:
    """Five pods in each of 1,000 namespaces, with a queue in each namespace and with none."""
    return _by_turns(
        _started([*nodes(5000), *_tenants(1000)]),
        _started(nodes(5000)),
        lambda index: small_pod(index, namespace=f"tenant-{index % 1000}"),
        rounds=6,
        pods=5000,
    )


def unused_plugins() -> Figures:
    """Pods with no claims, with the volumes and devices plugins and without."""
    lean = Config(plugins=PluginsConfig(disabled=("volumes", "devices", "shared-devices")))
    return _by_turns(_started(nodes(5000)), _started(nodes(5000), config=lean), small_pod, 40, 500)


def _by_turns(
    tested: BareCore,
    control: BareCore,
    pod: Callable[[int], Manifest],
    rounds: int,
    pods: int,
    *,
    time_departures: bool = False,
) -> Figures:
    """Gives two cores the same work in turns, so that a drift in the machine's speed slows both alike."""
    tested.seconds = control.seconds = 0
    for turn in range(rounds):
        for core in (tested, control)[:: -1 if turn % 2 else 1]:
            batch = [pod(index) for index in range(turn * pods, (turn + 1) * pods)]
            core.create(batch)
            core.settle()
            placed = core.seconds
            core.delete(batch)
            core.settle()
            if not time_departures:
                core.seconds = placed
    assert tested.calls["binding"] == control.calls["binding"] == rounds * pods
    return {
        "pods_per_second": rounds * pods / tested.seconds,
        "share_of_control": control.seconds / tested.seconds,
    }


def soak(lifecycles: int = 1_000_000) -> Figures:
    """Waves of lone pods and gangs of ever new sizes and labels, more than 20 tenants' quotas admit."""
    core = _started([*nodes(500), *_tenants(20, cpu=20)])
    waves = _waves()
    alive = list(islice(waves, 40))
    for wave in alive:
        core.create(wave)
    mib: list[float] = []
    blocks: list[int] = []
    while len(mib) < 40:
        core.settle()
        core.delete(reversed(alive.pop(0)))
        alive.append(next(waves))
        core.create(alive[-1])
        core.now += 1
        if core.calls["binding"] >= lifecycles * (len(mib) + 1) // 40:
            gc.collect()
            mib.append(_resident_mib())
            # Unlike resident memory, this shows a leak of even one small object for each gang.
            blocks.append(sys.getallocatedblocks())
            print(
                f"soak: {core.calls['binding']:,} pods, {mib[-1]:.1f} MiB, {blocks[-1]:,} objects",
                file=sys.stderr,
            )
    core.engine.validate()
    return {
        "lifecycles": core.calls["binding"],
        "most_mib_in_first_half": max(mib[:20]),
        "most_mib_in_second_half": max(mib[20:]),
        "most_objects_in_first_half": max(blocks[:20]),
        "most_objects_in_second_half": max(blocks[20:]),
    }


def _waves() -> Iterator[list[Manifest]]:
    for wave in count():
        first, fields = wave * 100, _of_tenant(wave % 20, wave=str(wave))
        lone = [
            small_pod(index, cpu=f"{50 + wave % 997 // 5}m", **fields) for index in range(first, first + 84)
        ]
        yield [*gang(f"gang-{wave}", range(first + 84, first + 100), **fields), *lone]


def _tenants(queues: int, cpu: int = 2) -> list[Manifest]:
    """Queues in cohorts of 50 under one root, each with a namespace."""
    quota = [{"name": "cpu", "nominalQuota": cpu}, {"name": "memory", "nominalQuota": "1Ti"}]
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": [{"name": "any", "resources": quota}]}]
    objects = [manifest(_API, "ResourceFlavor", "any", spec={})]
    objects += [
        manifest(_API, "Cohort", f"c{n}", spec={"parentName": "root"}) for n in range(queues // 50 + 1)
    ]
    for index in range(queues):
        spec = {"cohortName": f"c{index // 50}", "namespaceSelector": {}, "resourceGroups": groups}
        name = f"tenant-{index}"
        objects.append(namespace(name))
        objects.append(manifest(_API, "ClusterQueue", name, spec=spec))
        objects.append(manifest(_API, "LocalQueue", "default", namespace=name, spec={"clusterQueue": name}))
    return objects


def _of_tenant(index: int, **labels: str) -> dict[str, Any]:
    return {"namespace": f"tenant-{index}", "labels": labels}


def _without_hints() -> dict[str, Any]:
    """The resources plugin as it would be with no hint: every event that it hears wakes every waiter."""

    class Hintless(entry_points(group="muster.plugins")["resources"].load()):  # type: ignore[misc]
        def hints(self, demands: Collection[Any], event: object) -> Collection[Any]:
            return demands

        def check(self, demand: Any, node: Any) -> Any:
            rejection = super().check(demand, node)
            return rejection and rejection._replace(preemption_helps=True)

    return {"resources": Hintless}


def _started(
    manifests: list[Manifest], plugins: dict[str, Any] | None = None, config: Config | None = None
) -> BareCore:
    tune_garbage_collector()
    core = BareCore(manifests, config, plugins)
    gc.freeze()
    return core


def _resident_mib() -> float:
    return psutil.Process().memory_info().rss / 2**20


PARTS: dict[str, Callable[[], Figures]] = {
    "full, 20 tenants": lambda: full.measure(20),
    "full, 200 tenants": lambda: full.measure(200),
    "preempting gang": large.preempting_gang,
    "reclaim": large.reclaim,
    "elastic Job": large.elastic_job,
    "sliced gang": large.sliced_gang,
    **{name: lambda name=name: drain(name) for name in SCENARIOS if name not in ("steady", "preemptors")},
    "unused plugins": unused_plugins,
    "1,500 nodes": lambda: scale(1500),
    "15,000 nodes": lambda: scale(15000),
    "10,000 hopeless": churn,
    "10,000 hopeless, all different": lambda: churn(distinct=True),
    "10,000 hopeless, all different, no hints": lambda: churn(distinct=True, hints=False),
    "1,000 queues": quotas,
    "soak": soak,
}

if __name__ == "__main__":
    print(json.dumps(PARTS[sys.argv[1]]()))
