"""One very large decision, on a cluster in memory. Times count only the core's own work."""

import gc
import random
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median
from timeit import timeit
from typing import Any

from benchmarks.scenarios import Manifest
from benchmarks.timed import timed_simulation
from muster.cli.run import tune_garbage_collector
from muster.framework import Plan
from muster.model.calls import Call
from muster.offline import Simulation
from muster.offline.kubelets import STOP_SECONDS
from muster.sandbox.builders import GPU, HOSTNAME, job, manifest, namespace, node, pod, priority_class

Figures = dict[str, float]

_API = "muster.dev/v1alpha1"
_GPUS = 8
# Victims take different times to stop, all within the default grace period.
_LEAVING_SECONDS = 25
_PATIENCE_SECONDS = 120
_PLANS = 5


def preempting_gang(members: int = 2048) -> Figures:
    """Each member needs a whole node, and each node runs one pod of lower priority."""
    classes = [priority_class(f"priority-{value}", value) for value in (1, 100)]
    victims = [_victim(index, members, gpu=_GPUS, priority=1) for index in range(members)]
    sim = _running([*classes, *_nodes(members)], victims)
    return _evict_for(sim, _gang(members, gpu=_GPUS, priority=100), members)


def reclaim(borrowers: int = 100) -> Figures:
    """Each borrower owns one node and has borrowed two. The lender's gang wants half of the loans back."""
    lent, pods = borrowers * 2 * _GPUS, borrowers * 3 * _GPUS
    setting = [manifest(_API, "ResourceFlavor", "any", spec={}), *_nodes(borrowers * 3)]
    setting += _tenant("lender", lent)
    for index in range(borrowers):
        setting += _tenant(f"borrower-{index}", _GPUS)
    victims = [_victim(i, pods, gpu=1, namespace=f"borrower-{i % borrowers}") for i in range(pods)]
    return _evict_for(_running(setting, victims), _gang(lent // 2, gpu=1, namespace="lender"), lent // 2)


def elastic_job(pods: int = 4000) -> Figures:
    """A Job that may shrink in both count and size asks for twice the GPUs that the nodes have."""
    setting = [manifest(_API, "ResourceFlavor", "any", spec={}), *_tenant("team", pods * 4)]
    sim = _running([*setting, *_nodes(pods * 2 // _GPUS)], [])
    notes = {
        "kueue.x-k8s.io/job-min-parallelism": "1",
        "muster.dev/min-resources": f'{{"main": {{"cpu": "1", "{GPU}": "1"}}}}',
    }
    fields: dict[str, Any] = {"labels": {"muster.dev/queue": "default"}, "annotations": notes}
    sim.apply(job("elastic", pods, pod("", 8, gpu=4), namespace="team", suspend=True, **fields))
    first = _seconds_until(sim, lambda call: call.kind.name == "Job" and call.method == "PATCH")
    sim.advance(_PATIENCE_SECONDS)
    spec = sim.get("Job/team/elastic")["spec"]
    assert len(sim.placed()) == spec["parallelism"], "the Job did not start whole"
    return {
        "seconds_to_resume": first,
        "ms_per_pod": sim.core.seconds / spec["parallelism"] * 1000,
        "longest_turn_seconds": sim.core.longest_turn,
        "pods": spec["parallelism"],
        "gpus_per_pod": int(spec["template"]["spec"]["containers"][0]["resources"]["limits"][GPU]),
    }


def sliced_gang(members: int = 1024, size: int = 5000) -> Figures:
    """Racks of 18 nodes, in blocks of 14. A seeded third of the nodes is in use."""
    levels = "example.com/block", "example.com/rack", HOSTNAME
    rng = random.Random(0)
    nodes = list(_nodes(size))
    for index, each in enumerate(nodes):
        each["metadata"]["labels"] |= {levels[0]: f"b{index // 252}", levels[1]: f"r{index // 18}"}
    topology = manifest(_API, "Topology", "default", spec={"levels": [{"nodeLabel": key} for key in levels]})
    busy = [
        pod(f"busy-{index}", gpu=_GPUS, node=each["metadata"]["name"])
        for index, each in enumerate(nodes)
        if rng.random() < 1 / 3
    ]
    sliced = {"topology": {"preferred": levels[0], "slices": {"required": levels[1], "size": 8}}}
    pods = [
        pod(
            f"member-{rank}", gpu=_GPUS, labels={"muster.dev/pod-group": "gang", "muster.dev/rank": str(rank)}
        )
        for rank in range(members)
    ]
    plans = []
    for objects, asked in (([], {}), ([topology], sliced)):
        spec = {"schedulingPolicy": {"gang": {"minCount": members}}, **asked}
        sim = Simulation()
        sim.restart(leading=False)
        sim.apply(
            *objects, *nodes, *busy, manifest(_API, "PodGroup", "gang", namespace="default", spec=spec), *pods
        )
        sim.settle()
        sim.core.fill_queue()
        cluster = sim.core.cluster
        plans.append(partial(cluster.place, *cluster.waiting()))
    # The first plan also works out what later ones find ready, such as the tree.
    times = [[timeit(plan, number=1) for plan in plans] for _ in range(_PLANS)]
    for outcome in (plan() for plan in plans):
        assert isinstance(outcome, Plan), outcome.message
    plain, with_slices = map(median, zip(*times, strict=True))
    return {
        "seconds_with_no_topology": plain,
        "seconds_with_slices": with_slices,
        "ratio": with_slices / plain,
        "ratio_of_first_plans": times[0][1] / times[0][0],
    }


def _evict_for(sim: Simulation, gang: list[Manifest], members: int) -> Figures:
    before = sim.placed().keys()
    sim.apply(*gang)
    first = _seconds_until(sim, lambda call: call.subresource == "eviction")
    sim.advance(_PATIENCE_SECONDS)
    after = sim.placed().keys()
    assert len(after - before) == members, "the gang did not start"
    victims = len(before - after)
    return {
        "seconds_to_first_eviction": first,
        "ms_per_member_and_victim": sim.core.seconds / (members + victims) * 1000,
        "longest_turn_seconds": sim.core.longest_turn,
        "cpu_seconds": sim.core.seconds,
        "victims": victims,
    }


def _seconds_until(sim: Simulation, wanted: Callable[[Call], bool]) -> float:
    """The clock stands still while the core works, so its work and its waits are added."""
    started, earlier = sim.now, len(sim.calls)

    def sent() -> bool:
        return len(sim.calls) > earlier and not sim.calls[-1].call.dry_run and wanted(sim.calls[-1].call)

    came = sim.advance(_PATIENCE_SECONDS, sent)
    assert came, "the core never acted"
    return sim.core.seconds + sim.now - started


def _running(setting: list[Manifest], pods: list[Manifest]) -> Simulation:
    tune_garbage_collector()
    sim = timed_simulation()
    for part in (setting, pods):
        sim.apply(*part)
        sim.advance(60)
    assert len(sim.placed()) == len(pods)
    gc.collect()
    gc.freeze()
    sim.core.seconds = sim.core.longest_turn = 0
    return sim


def _nodes(count: int) -> Iterator[Manifest]:
    return (node(f"node-{index:05}", 64, gpu=_GPUS) for index in range(count))


def _victim(index: int, of: int, **fields: Any) -> Manifest:
    stops = {STOP_SECONDS: str(_LEAVING_SECONDS * (index + 1) / of)}
    return pod(f"victim-{index:05}", annotations=stops, **fields)


def _gang(members: int, namespace: str = "default", **fields: Any) -> list[Manifest]:
    spec = {"schedulingPolicy": {"gang": {"minCount": members}}}
    fields |= {"namespace": namespace, "labels": {"muster.dev/pod-group": "large"}}
    group = manifest(_API, "PodGroup", "large", namespace=namespace, spec=spec)
    return [group, *(pod(f"member-{index:05}", **fields) for index in range(members))]


def _tenant(name: str, gpus: int) -> list[Manifest]:
    quota = [{"name": GPU, "nominalQuota": gpus}, {"name": "cpu", "nominalQuota": gpus * 8}]
    spec = {
        "cohortName": "all",
        "namespaceSelector": {},
        "preemption": {"reclaimWithinCohort": "Any"},
        "resourceGroups": [
            {"coveredResources": [GPU, "cpu"], "flavors": [{"name": "any", "resources": quota}]}
        ],
    }
    return [
        namespace(name),
        manifest(_API, "ClusterQueue", name, spec=spec),
        manifest(_API, "LocalQueue", "default", namespace=name, spec={"clusterQueue": name}),
    ]
