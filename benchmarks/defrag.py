"""How many GPU nodes defragmentation frees on a production trace, and in how many moves.

The trace is placed, a seeded half of its pods end, and the rest are movable. The real scheduler then
runs with its default config on a simulated clock, so the result does not depend on the machine.
"""

import argparse
import json
import random
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import trace
from benchmarks.scenarios import Manifest
from muster.offline import Simulation
from muster.sandbox.builders import GPU, deployment
from muster.sandbox.fit import amounts, pod_requests

TARGET = 0.9
_DEFAULT_TRACE = Path(__file__).resolve().parents[2] / "shared" / "traces"
# Longer than the cool-down, so that no move is still to come.
_QUIET_MINUTES = 12
_MAX_MINUTES = 24 * 60


def measure(nodes: list[Manifest], pods: list[Manifest], seed: int = 1) -> dict[str, Any]:
    placed = _place(nodes, pods)
    running = [pod for pod in pods if pod["metadata"]["name"] in placed]
    kept = sorted(random.Random(seed).sample(range(len(running)), len(running) // 2))
    survivors = [running[index] for index in kept]
    afresh = _free(nodes, _place(nodes, survivors).values())

    simulation = Simulation()
    simulation.apply(*nodes)
    for pod in survivors:
        simulation.apply(*_movable(pod, placed[pod["metadata"]["name"]]))
    simulation.settle()
    progress = [{"minute": 0, "moves": 0, **_free(nodes, simulation.placed().values())}]
    for minute in range(1, _MAX_MINUTES):
        simulation.advance(60)
        made = sum(s.call.subresource == "eviction" and not s.call.dry_run for s in simulation.calls)
        simulation.calls.clear()
        if made:
            moves = progress[-1]["moves"] + made
            progress.append({"minute": minute, "moves": moves, **_free(nodes, simulation.placed().values())})
        elif minute - progress[-1]["minute"] >= _QUIET_MINUTES:
            break
    return {
        "seed": seed,
        "gpuNodes": _free(nodes, ())["freeGpuNodes"],
        "pods": len(survivors),
        "podsRunningAfterwards": len(simulation.placed()),
        "afresh": afresh,
        "largestFirst": _free(nodes, _fill_largest_first(nodes, survivors)),
        "progress": progress,
        "shareOfAfresh": progress[-1]["freeGpuNodes"] / max(afresh["freeGpuNodes"], 1),
    }


def _place(nodes: list[Manifest], pods: list[Manifest]) -> dict[str, str]:
    simulation = Simulation(kubelets=False)
    simulation.apply(*nodes, *pods)
    simulation.settle()
    return simulation.placed()


def _fill_largest_first(nodes: list[Manifest], pods: list[Manifest]) -> set[str]:
    """First-fit decreasing, largest nodes first. It leaves most nodes free, but these are the small ones."""
    resources = GPU, "cpu", "memory"
    rooms = {node["metadata"]["name"]: amounts(node["status"]["allocatable"]) for node in nodes}
    names = sorted(rooms, key=lambda name: [-rooms[name][resource] for resource in resources])
    free = np.array([[rooms[name][resource] for resource in resources] for name in names])
    used = set()
    for size in sorted(
        ([asked[name] for name in resources] for asked in map(pod_requests, pods)), reverse=True
    ):
        fits = np.flatnonzero((free >= size).all(1))
        # A pod that needs no GPU takes a node without any, which sort last.
        row = fits[0 if size[0] else -1]
        free[row] -= size
        used.add(names[row])
    return used


def _movable(pod: Manifest, node: str) -> list[Manifest]:
    """The pod on its node, and a ReplicaSet that will replace it."""
    name = pod["metadata"]["name"]
    metadata = {**pod["metadata"], "labels": {"app": name}, "annotations": {"muster.dev/movable": "true"}}
    owner = deployment(name, 1, {**pod, "metadata": metadata}) | {"kind": "ReplicaSet"}
    owner["metadata"]["uid"] = name
    reference = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": name, "controller": True}
    bound = {
        "metadata": {**metadata, "ownerReferences": [reference]},
        "spec": {**pod["spec"], "nodeName": node},
    }
    return [owner, pod | bound]


def _free(nodes: list[Manifest], used: Iterable[str]) -> dict[str, int]:
    used = set(used)
    gpus = [int(n["status"]["allocatable"].get(GPU, 0)) for n in nodes if n["metadata"]["name"] not in used]
    return {"freeGpuNodes": sum(map(bool, gpus)), "gpusOnFreeNodes": sum(gpus)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.defrag", description=__doc__)
    parser.add_argument("--trace", type=Path, default=_DEFAULT_TRACE, metavar="DIR")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    options = parser.parse_args()
    for name in (trace.NODES, trace.PODS):
        if not (options.trace / name).is_file():
            parser.error(f"{options.trace} has no {name}: see benchmarks/trace.py for where to get it")
    result = measure(*trace.load(options.trace), options.seed)
    progress, afresh = result["progress"], result["afresh"]
    print(f"{result['pods']} movable pods on a cluster with {result['gpuNodes']} GPU nodes\n")
    print(f"{'MOVES':>7} {'MINUTE':>7} {'FREE GPU NODES':>15} {'THEIR GPUS':>11}")
    for row in [*progress[: -1 : max(len(progress) // 12, 1)], progress[-1]]:
        print(f"{row['moves']:7} {row['minute']:7} {row['freeGpuNodes']:15} {row['gpusOnFreeNodes']:11}")
    for name, row in {"muster afresh": afresh, "largest first": result["largestFirst"]}.items():
        print(f"{name:>15} {row['freeGpuNodes']:15} {row['gpusOnFreeNodes']:11}")
    print(f"\nMoves free {result['shareOfAfresh']:.1%} as many as muster afresh; the target is {TARGET:.0%}.")
    print(f"{result['podsRunningAfterwards']} of the {result['pods']} pods are running.")
    if options.json:
        options.json.write_text(json.dumps(result, indent=2) + "\n")
    return int(result["shareOfAfresh"] < TARGET or result["podsRunningAfterwards"] != result["pods"])


if __name__ == "__main__":
    sys.exit(main())
