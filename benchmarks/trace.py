"""Alibaba's 2023 GPU cluster trace as manifests (Weng et al., "Beware of Fragmentation", USENIX ATC 2023).

Its files are not distributed here: see `cluster-trace-gpu-v2023/csv/` in github.com/alibaba/clusterdata.
"""

import csv
from pathlib import Path

from benchmarks.scenarios import Manifest
from muster.sandbox.builders import node, pod

NODES = "openb_node_list_all_node.csv"
PODS = "openb_pod_list_default.csv"
# With whole GPUs and no pod ever finishing, this many ask for 98.6% of the GPUs.
PODS_THAT_FIT = 6800


def load(folder: Path, count: int = PODS_THAT_FIT) -> tuple[list[Manifest], list[Manifest]]:
    """The nodes, and the first `count` pods in order of arrival."""
    nodes = [node(row["sn"], *_size(row), int(row["gpu"])) for row in rows(folder / NODES)]
    pods = [pod(row["name"], *_size(row), int(row["num_gpu"])) for row in rows(folder / PODS)[:count]]
    return nodes, pods


def rows(path: Path) -> list[dict[str, str]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def _size(row: dict[str, str]) -> tuple[str, str]:
    return f"{row['cpu_milli']}m", f"{row['memory_mib']}Mi"
