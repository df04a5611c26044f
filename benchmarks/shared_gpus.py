"""Packing shared GPUs: `python -m benchmarks.shared_gpus FOLDER` replays the trace by FGD's protocol.

The protocol is that of Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), and its simulator. The
nodes are those with GPUs. The trace's pods are shuffled, and more are drawn from it until 130% of the GPUs
have been asked for. Each is tried once, as it arrives, and none ends. The figure is the share of the GPUs
that is then allocated.
"""

import random
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks import trace
from benchmarks.bare import BareCore
from benchmarks.devices import API, DRIVER
from benchmarks.scenarios import Manifest
from muster.cli.run import tune_garbage_collector
from muster.framework import Cluster, Ledger, Mask, Placement, Plugin, Scores, Shape, to_amount
from muster.model.config import Config, PluginsConfig
from muster.sandbox.builders import manifest, node, pod

ARRIVING = 1.3
POD_SLOTS = 1001
# The score was tuned on seeds 1 to 6.
FIRST_SEED = 42
_GPU_MILLI = "example.com/gpu-milli"


class Size(NamedTuple):
    millicores: int
    mib: int
    gpus: int
    # Thousandths of each GPU.
    share: int = 1000

    @property
    def milli(self) -> int:
        return self.gpus * self.share


def load(folder: Path) -> tuple[list[Size], list[Size]]:
    """The nodes with GPUs, and the pods in order of name."""
    nodes = [_size(row, "gpu") for row in trace.rows(folder / trace.NODES)]
    rows = sorted(trace.rows(folder / trace.PODS), key=lambda row: row["name"])
    return [each for each in nodes if each.gpus], [_size(row, "num_gpu", "gpu_milli") for row in rows]


def _size(row: dict[str, str], *more: str) -> Size:
    return Size(*(int(row[column]) for column in ("cpu_milli", "memory_mib", *more)))


def arrivals(nodes: Sequence[Size], pods: Sequence[Size], seed: int) -> list[Size]:
    rng, drawn = random.Random(seed), list(pods)
    rng.shuffle(drawn)
    left = ARRIVING * sum(each.milli for each in nodes) - sum(each.milli for each in pods)
    while (left := left - (more := rng.choice(pods)).milli) >= 0:
        drawn.append(more)
    return drawn


class _Used(Ledger):
    """For each node, the mean of the CPU in use over 128 and the GPUs in use over 8."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self.column = cluster.nodes.column(np.int64)

    def add(self, placement: Placement) -> None:
        self.column.values[placement.row] += self.of(placement.pod.shape.requests, placement.pod.shape.labels)

    def remove(self, placement: Placement) -> None:
        self.column.values[placement.row] -= self.of(placement.pod.shape.requests, placement.pod.shape.labels)

    def totals(self) -> object:
        return self.column.values.tolist()

    @staticmethod
    def of(resources: Any, labels: Any) -> int:
        """In 256,000ths."""
        return int(resources.get("cpu", 0)) + 16 * int(labels[_GPU_MILLI])


class BestFit(Plugin[bool]):
    """The simulator's BestFit. Each share goes on the fullest GPU that has room."""

    def __init__(self, name: str, cluster: Cluster, args: Any) -> None:
        super().__init__(name, cluster, args)
        self._used = self.ledger = _Used(cluster)
        self._capacity = np.zeros(0)

    def demand(self, shape: Shape) -> bool:
        return True

    def score(self, demand: bool, nodes: Mask) -> Scores:
        table = self.cluster.nodes
        if len(self._capacity) != table.size:
            self._capacity = np.zeros(table.size)
            for each in table:
                self._capacity[table.row(each.name)] = _Used.of(each.allocatable, each.labels)
        return 100 - (self._capacity - self._used.column.values) / 2560


CONTENDERS: dict[str, tuple[Config, dict[str, Any]]] = {
    "muster": (Config(), {}),
    "best fit": (
        Config(plugins=PluginsConfig(disabled=("shared-devices",), weights={"resources": 0, "devices": 0})),
        {"best-fit": BestFit},
    ),
}


def replay(nodes: Sequence[Size], pods: Sequence[Size], contender: str = "muster") -> dict[str, float]:
    selectors = [{"cel": {"expression": f'device.driver == "{DRIVER}"'}}]
    stored = [manifest(API, "DeviceClass", "gpu", spec={"selectors": selectors})]
    for index, size in enumerate(nodes):
        stored += _machine(f"node-{index}", size)
    core = BareCore(stored, *CONTENDERS[contender])
    placed = []
    for index, size in enumerate(pods):
        made = _claimant(f"pod-{index}", size)
        core.create(made)
        core.settle()
        if "nodeName" in made[-1]["spec"]:
            placed.append((size, made))
        else:
            core.delete(reversed(made))
    largest = max(size.milli for size in pods)
    return {
        "GPUs allocated, %": 100 * _allocated(nodes, placed) / sum(each.milli for each in nodes),
        "Largest pods placed": sum(size.milli == largest for size, _ in placed),
        "Pods a second": len(pods) / core.seconds,
    }


def _machine(name: str, size: Size) -> list[Manifest]:
    gpu = {"allowMultipleAllocations": True, "capacity": {"share": {"value": "1000"}}}
    spec = {
        "driver": DRIVER,
        "nodeName": name,
        "pool": {"name": name, "generation": 1, "resourceSliceCount": 1},
        "devices": [{"name": f"gpu-{index}", **gpu} for index in range(size.gpus)],
    }
    machine = node(name, f"{size.millicores}m", f"{size.mib}Mi", pods=POD_SLOTS, labels=_label(size))
    return [machine, manifest(API, "ResourceSlice", name, spec=spec)]


def _claimant(name: str, size: Size) -> list[Manifest]:
    """The pod comes last. Only best fit reads its label."""
    made = pod(name, f"{size.millicores}m", f"{size.mib}Mi", labels=_label(size))
    if not size.gpus:
        return [made]
    made["spec"]["resourceClaims"] = [{"name": "gpu", "resourceClaimName": name}]
    exactly = {
        "deviceClassName": "gpu",
        "count": size.gpus,
        "capacity": {"requests": {"share": str(size.share)}},
    }
    spec = {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}
    return [manifest(API, "ResourceClaim", name, namespace="default", spec=spec), made]


def _label(size: Size) -> dict[str, str]:
    return {_GPU_MILLI: str(size.milli)}


def _allocated(nodes: Sequence[Size], placed: Sequence[tuple[Size, list[Manifest]]]) -> int:
    """By what was written to the claims, once it is checked that no node or GPU is overfull."""
    used: Counter[tuple[str, str]] = Counter()
    for size, (*claims, made) in placed:
        name = made["spec"]["nodeName"]
        results = [each for claim in claims for each in claim["status"]["allocation"]["devices"]["results"]]
        shares = {
            (each["pool"], each["device"]): to_amount("share", each["consumedCapacity"]["share"])
            for each in results
        }
        if [(pool, share) for (pool, _), share in shares.items()] != [(name, size.share)] * size.gpus:
            raise AssertionError(f"invalid placement: {made['metadata']['name']} was given {shares}")
        used.update({**shares, (name, "cpu"): size.millicores, (name, "memory"): size.mib})
    for (name, what), amount in used.items():
        size = nodes[int(name.removeprefix("node-"))]
        if amount > {"cpu": size.millicores, "memory": size.mib}.get(what, 1000):
            raise AssertionError(f"invalid placement: {what} of {name} is overfull")
    return sum(amount for (_, what), amount in used.items() if what.startswith("gpu-"))


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--seeds", default=10, show_default=True, type=click.IntRange(1))
@click.option("--first-seed", default=FIRST_SEED, show_default=True)
@click.option("--only", type=click.Choice(list(CONTENDERS)), help="Only this contender.")
def main(folder: Path, seeds: int, first_seed: int, only: str | None) -> None:
    """FOLDER has the two files of Alibaba's cluster-trace-gpu-v2023."""
    if missing := [name for name in (trace.NODES, trace.PODS) if not (folder / name).exists()]:
        raise click.UsageError(f"{folder} lacks {' and '.join(missing)}")
    tune_garbage_collector()
    nodes, pods = load(folder)
    for contender in [only] if only else CONTENDERS:
        runs = []
        for seed in range(first_seed, first_seed + seeds):
            runs.append(replay(nodes, arrivals(nodes, pods, seed), contender))
            click.echo(f"{contender}, seed {seed}: {runs[-1]['GPUs allocated, %']:.2f}%", err=True)
        for figure in runs[0]:
            values = [run[figure] for run in runs]
            spread = f"{min(values):,.2f} to {max(values):,.2f}"
            click.echo(f"{contender}: {figure}: {statistics.mean(values):,.2f} ({spread})")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.shared_gpus")
