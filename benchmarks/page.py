"""What the live page costs the scheduler's loop on a full cluster with a deep backlog.

`python -m benchmarks.page [NODES [WAITING [TENANTS]]]` prints, for each request, the seconds to the first
answer and to the next, its size, and the longest turn of the loop meanwhile.
"""

import asyncio
import gc
import json
import sys
import time
from collections.abc import Iterator
from typing import Any

import aiohttp

from benchmarks.bare import BareCore
from benchmarks.scenarios import Manifest
from muster.cli.run import tune_garbage_collector
from muster.sandbox.builders import GPU, HOSTNAME, job, manifest, namespace, node, pod
from muster.web.dashboard import serve_dashboard
from muster.web.probes import address_of, listen

_API = "muster.dev/v1alpha1"
_BLOCK, _RACK = "example.com/block", "example.com/rack"
_DAY = 24 * 3600
_OVERVIEW = ["api/summary", "api/nodes", "api/queues?sort=waiting", "api/timeline", "api/preemptions"]
REQUESTS = {
    "overview": _OVERVIEW,
    "overview, 20 readers": 20 * _OVERVIEW,
    "jobs": ["api/jobs?sort=oldest"],
    "search": [f"api/{view}?q=waits-99" for view in ("jobs", "queues", "nodes", "timeline", "preemptions")],
    "job": ["api/job?namespace=tenant-0&kind=Job&name=waits-0"],
    "node": ["api/node?name=node-0"],
    "queue": ["api/queue?name=tenant-0"],
    "state.json": ["state.json"],
}


def cluster(nodes: int, waiting: int, tenants: int) -> Iterator[Manifest]:
    """Full nodes in racks of 16: half have one pod, and half eight. Jobs, gangs and pods wait."""
    levels = [{"nodeLabel": each} for each in (_BLOCK, _RACK, HOSTNAME)]
    yield manifest(_API, "Topology", "default", spec={"levels": levels})
    yield manifest(_API, "ResourceFlavor", "any", spec={})
    for index in range(tenants):
        name, quota = f"tenant-{index}", {"name": GPU, "nominalQuota": 8 * len(range(index, nodes, tenants))}
        groups = [{"coveredResources": [GPU], "flavors": [{"name": "any", "resources": [quota]}]}]
        spec = {"cohortName": "all", "namespaceSelector": {}, "resourceGroups": groups}
        yield namespace(name)
        yield manifest(_API, "ClusterQueue", name, spec=spec)
        yield manifest(_API, "LocalQueue", "default", namespace=name, spec={"clusterQueue": name})
    for index in range(nodes):
        name, tenant = f"node-{index}", f"tenant-{index % tenants}"
        yield node(name, 64, gpu=8, labels={_BLOCK: f"block-{index // 512}", _RACK: f"rack-{index // 16}"})
        charge = json.dumps({"clusterQueue": tenant, "localQueue": "default", "flavors": {GPU: "any"}})
        fields = {"namespace": tenant, "node": name, "annotations": {"muster.dev/charge": charge}}
        pods = 8 if index % 2 else 1
        for number in range(pods):
            yield pod(f"runs-{index}-{number}", None, gpu=8 // pods, activeDeadlineSeconds=_DAY, **fields)
    for index in range(waiting):
        name, tenant = f"waits-{index}", f"tenant-{index // 5 % tenants}"
        if index % 5 == 0:
            queued = {"muster.dev/queue": "default"}
            yield job(name, 2, pod(name, None, gpu=8), namespace=tenant, labels=queued, suspend=True)
        elif index % 5 == 1:
            policy, member = {"schedulingPolicy": {"gang": {"minCount": 4}}}, {"muster.dev/pod-group": name}
            yield manifest(_API, "PodGroup", name, namespace=tenant, spec=policy)
            yield from (pod(f"{name}-{n}", None, gpu=8, namespace=tenant, labels=member) for n in range(4))
        else:
            yield pod(name, None, gpu=1, namespace=tenant)


async def _measure(core: BareCore, paths: list[str]) -> dict[str, Any]:
    longest = 0.0

    async def watch_turns() -> None:
        nonlocal longest
        while True:
            began = time.perf_counter()
            await asyncio.sleep(0)
            longest = max(longest, time.perf_counter() - began)

    async def get(path: str) -> int:
        async with session.get(f"http://{address_of(listener)}/{path}") as reply:
            return len(await reply.read())

    with listen("127.0.0.1:0") as listener:
        async with (
            serve_dashboard(listener, core.engine),
            aiohttp.ClientSession(raise_for_status=True) as session,
        ):
            watching, seconds = asyncio.create_task(watch_turns()), []
            for _ in range(2):
                began = time.perf_counter()
                size = sum(await asyncio.gather(*map(get, paths)))
                seconds.append(round(time.perf_counter() - began, 3))
            watching.cancel()
    return {
        "first": seconds[0],
        "next": seconds[1],
        "kilobytes": size // 1000,
        "longest_turn": round(longest, 3),
    }


def measure(nodes: int = 5000, waiting: int = 10_000, tenants: int = 60) -> dict[str, Any]:
    core = BareCore(cluster(nodes, waiting, tenants))
    # As the scheduler does when it begins to lead.
    gc.freeze()
    return {name: asyncio.run(_measure(core, paths)) for name, paths in REQUESTS.items()}


if __name__ == "__main__":
    tune_garbage_collector()
    for request, figures in measure(*map(int, sys.argv[1:])).items():
        print(json.dumps({"request": request, **figures}))
