"""What a scene of the demo has to work with."""

import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from muster.sandbox import Manifest, SandboxError
from muster.sandbox.builders import GPU
from muster.sandbox.cluster import Cluster
from muster.sandbox.fit import amounts, is_finished, pod_requests
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.scheduler import Scheduler


class Stage:
    """An empty cluster whose nodes, once a scene adds some, have simulated kubelets."""

    def __init__(self, cluster: Cluster, kubelets: Kubelets, console: Console) -> None:
        self.cluster = cluster
        self.kubelets = kubelets
        self.schedulers: list[Scheduler] = []
        self._console = console
        self._began = time.monotonic()

    async def start_muster(self, config: Manifest | None = None) -> Scheduler:
        scheduler = Scheduler(self.cluster.plane, config)
        await scheduler.start()
        self.schedulers.append(scheduler)
        return scheduler

    def say(self, text: str, style: str = "") -> None:
        line = Table.grid(padding=(0, 2))
        line.add_row(Text(f"{time.monotonic() - self._began:5.1f}s", "dim"), Text(text, style))
        self._console.print(line)

    def expect(self, holds: object, outcome: str) -> None:
        """Narrates an outcome, or ends the demo if it did not come about."""
        if not holds:
            raise SandboxError(f"expected, but it did not happen: {outcome}")
        self.say(outcome, "green")

    def table(self, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        table = Table(*headers, box=None, pad_edge=False, header_style="dim")
        for row in rows:
            table.add_row(*(Text(str(cell)) for cell in row))
        self._console.print(Padding(table, (1, 0, 1, 8), expand=False))

    async def show_nodes(self) -> None:
        """Each node, how full it is, and its pods."""
        pods = [pod for pod in await self.cluster.list("Pod") if not is_finished(pod)]
        rows = []
        for node in await self.cluster.list("Node"):
            name, room = node["metadata"]["name"], amounts(node["status"]["allocatable"])
            here = [pod for pod in pods if pod["spec"].get("nodeName") == name]
            cpu, gpu = (sum(pod_requests(pod)[resource] for pod in here) for resource in ("cpu", GPU))
            owners = sorted(map(_owner, here))
            rows.append(
                (
                    name,
                    f"{cpu / 1000:g}/{room['cpu'] / 1000:g}",
                    f"{gpu}/{room[GPU]}" if room[GPU] else "-",
                    ", ".join(f"{owners.count(owner)} x {owner}" for owner in dict.fromkeys(owners)),
                )
            )
        self.table(("NODE", "CPU", "GPU", "PODS"), rows)


@dataclass(frozen=True, slots=True)
class Scene:
    order: int
    title: str
    play: Callable[[Stage], Awaitable[None]]


def _owner(pod: Manifest) -> str:
    labels = pod["metadata"].get("labels", {})
    names = (labels.get(key) for key in ("app", "batch.kubernetes.io/job-name", "muster.dev/pod-group"))
    return str(next(filter(None, names), pod["metadata"]["name"]))
