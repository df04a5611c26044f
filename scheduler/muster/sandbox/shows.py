"""What `muster demo` and `muster sandbox` run."""

import asyncio
import shlex
import signal
import sysconfig
from collections.abc import Callable, Coroutine, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from rich.console import Console
from rich.text import Text

from muster.model.job_kind import JobKind
from muster.sandbox import Manifest, SandboxError, racks
from muster.sandbox.builders import GPU, node
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.operators import Operators
from muster.sandbox.reset import Baseline
from muster.sandbox.scheduler import Scheduler
from muster.sandbox.stage import Scene, Stage

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Layout(NamedTuple):
    nodes: int
    gpu_nodes: int
    # Of the GPU nodes. With no racks there are no blocks either.
    racks: int
    blocks: int


def on_control_plane(
    version: str | None, show: Callable[[Cluster, Console], Coroutine[Any, Any, None]]
) -> None:
    """Starts a control plane for `show`. Any signal to stop raises KeyboardInterrupt, after cleaning up."""
    console = Console(markup=False, highlight=False, emoji=False)

    async def main(plane: ControlPlane) -> None:
        task = asyncio.current_task()
        assert task
        for number in _STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        async with Cluster(plane) as cluster:
            await show(cluster, console)

    plane = ControlPlane(version)
    console.print("Starting etcd, kube-apiserver and kube-controller-manager on loopback.", style="dim")
    with _interruptible(), plane:
        try:
            asyncio.run(main(plane))
        except asyncio.CancelledError:
            raise KeyboardInterrupt from None


@contextmanager
def _interruptible() -> Iterator[None]:
    before = {number: signal.signal(number, signal.default_int_handler) for number in _STOP_SIGNALS}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def demo(cluster: Cluster, console: Console, scenes: Mapping[str, Scene]) -> None:
    baseline = Baseline(cluster.plane.crds)
    for number, (name, scene) in enumerate(scenes.items(), 1):
        await baseline.restore(cluster)
        console.print()
        console.rule(Text(f"{number}/{len(scenes)}  {scene.title}", "bold"), align="left", style="dim")
        async with Kubelets(cluster) as kubelets:
            stage = Stage(cluster, kubelets, console)
            try:
                await scene.play(stage)
                await cluster.assert_no_node_overfilled()
            except (SandboxError, AssertionError) as error:
                log = [line for each in stage.schedulers for line in each.log.splitlines()[-20:]]
                raise SandboxError("\n".join([f"scene {name} failed: {error}", *log])) from error
            finally:
                for scheduler in stage.schedulers:
                    scheduler.kill()
    console.print("\nEvery scene ended as it should.")
    console.print("`make sandbox` (or `muster sandbox`) leaves a cluster up for you to try.")


async def with_operators(
    show: Callable[[Cluster, Console], Coroutine[Any, Any, None]],
    configured: Sequence[JobKind],
    cluster: Cluster,
    console: Console,
) -> None:
    async with Operators(cluster, configured):
        await show(cluster, console)


async def stay_up(
    cluster: Cluster, console: Console, *, layout: Layout, scheduler: bool, config: Path | None
) -> None:
    plane = cluster.plane
    kubectl = await asyncio.to_thread(plane.binary, "kubectl")
    async with Kubelets(cluster) as kubelets:
        await kubelets.register(*_nodes(layout))
        has = f"{layout.nodes} CPU nodes and {layout.gpu_nodes} nodes of 8 {GPU}"
        lines = [f"Kubernetes 1.{plane.minor} is up, with {has}."]
        if layout.racks:
            await cluster.create(racks.topology())
            lines.append(
                f"Those are in {layout.racks} rack(s) and {layout.blocks} block(s), "
                f"by the labels {racks.RACK} and {racks.BLOCK}."
            )
        checks = [plane.check_running, kubelets.check_running]
        if scheduler:
            page = f"127.0.0.1:{plane.supervisor.reserve_port()}"
            muster = Scheduler(plane, config, arguments=[f"--ui-listen={page}"])
            await muster.start()
            checks.append(muster.child.check_running)
            lines += [
                "muster is running.\n",
                f"  Live page: http://{page}/",
                f"  Metrics:   {muster.url}/metrics",
                f"  Log:       {muster.child.log_path}\n",
            ]
        # Under make, muster itself is not on the user's PATH either.
        programs = f"{kubectl.parent}:{sysconfig.get_path('scripts')}"
        lines += [
            "In another terminal:\n",
            f"  export KUBECONFIG={shlex.quote(str(plane.kubeconfig))}",
            f'  export PATH={shlex.quote(programs)}:"$PATH"',
            "  kubectl get nodes",
            "\nCtrl-C stops it all and deletes its data.",
        ]
        console.print("\n".join(lines), soft_wrap=True)
        while True:
            for check in checks:
                check()
            await asyncio.sleep(0.5)


def _nodes(layout: Layout) -> Iterator[Manifest]:
    for n in range(layout.nodes):
        yield node(f"cpu-{n + 1}", 16, "64Gi", zone=_zone(n))
    for n in range(layout.gpu_nodes):
        zone, labels = _zone(n), None
        if layout.racks:
            block, rack = racks.place_of(n, layout.gpu_nodes, layout.racks, layout.blocks)
            zone, labels = _zone(block), racks.labels_of(block, rack)
        yield node(f"gpu-{n + 1}", 64, "512Gi", 8, zone=zone, labels=labels)


def _zone(number: int) -> str:
    return f"zone-{'abc'[number % 3]}"
