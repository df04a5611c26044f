"""A real `muster run` process against a sandbox."""

import asyncio
import json
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from muster.sandbox import Manifest, SandboxError
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.waiting import eventually


class Scheduler:
    def __init__(
        self,
        plane: ControlPlane,
        config: Manifest | Path | None = None,
        *,
        kubeconfig: Path | None = None,
        leader_elect: bool = False,
        arguments: Sequence[str] = (),
        env: dict[str, str] | None = None,
        python: str | Path = sys.executable,
    ) -> None:
        self._supervisor = plane.supervisor
        self._env = env
        port = plane.supervisor.reserve_port()
        self.name = f"muster-{port}"
        self.url = f"http://127.0.0.1:{port}"
        if not isinstance(config, Path):
            text = json.dumps({"apiVersion": "muster.dev/v1alpha1", "kind": "Config", **(config or {})})
            config = plane.directory / f"{self.name}.json"
            config.write_text(text)
        self._command: list[str | Path] = [
            *(python, "-m", "muster", "run"),
            f"--kubeconfig={kubeconfig or plane.kubeconfig}",
            f"--config={config}",
            f"--listen=127.0.0.1:{port}",
            *([] if leader_elect else ["--no-leader-elect"]),
            *arguments,
        ]

    async def start(self, *, wait: bool = True) -> None:
        self.child = self._supervisor.spawn(self.name, self._command, self._env)
        if wait:
            await self.wait_ready()

    async def wait_ready(self) -> None:
        async def ready() -> bool:
            self.child.check_running()
            return (await self.get("/readyz"))[0] == 200

        await eventually(ready, "muster to be ready", timeout=120)

    @property
    def log(self) -> str:
        """Of this run and those before a restart."""
        return self.child.log

    @property
    def running(self) -> bool:
        return self.child.process.poll() is None

    async def get(self, path: str) -> tuple[int, str]:
        """The status and body from its --listen address. Status 0 means that nothing answers."""
        try:
            timeout = aiohttp.ClientTimeout(total=30)
            async with aiohttp.request("GET", self.url + path, timeout=timeout) as reply:
                return reply.status, await reply.text()
        except (aiohttp.ClientError, TimeoutError) as error:
            return 0, str(error)

    async def metric(self, name: str, /, **labels: str) -> float:
        """The sum of the samples with these labels. A metric that muster does not have is an error."""
        status, text = await self.get("/metrics")
        if status != 200:
            raise SandboxError(f"muster's /metrics answered {status}: {text}")
        families = [each for each in text_string_to_metric_families(text) if name.startswith(each.name)]
        if not families:
            raise SandboxError(f"muster has no metric {name}")
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    async def wait_exit(self, timeout: float = 60) -> int:
        await eventually(lambda: not self.running, "muster to exit", timeout)
        return self.child.process.returncode

    async def terminate(self) -> int:
        """Sends SIGTERM and gives the exit code."""
        self.child.process.terminate()
        self.resume()
        return await self.wait_exit()

    def kill(self) -> None:
        self.child.kill()

    def pause(self) -> None:
        self.child.process.send_signal(signal.SIGSTOP)

    def resume(self) -> None:
        self.child.process.send_signal(signal.SIGCONT)

    async def restart(self, *, wait: bool = True) -> None:
        """`kill -9` if it is running, then start it as before."""
        await asyncio.to_thread(self.kill)
        await self.start(wait=wait)
