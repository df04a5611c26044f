"""One replica's life: watch, win the lease, schedule, and hand over."""

import asyncio
import contextlib
import gc
import logging
import time
from collections.abc import AsyncIterator, Callable

from muster.core.runtime.port import Core
from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.election import Election
from muster.kube.errors import KubeError
from muster.kube.metrics import ShellMetrics
from muster.kube.pump import Pump
from muster.kube.watch import Watches
from muster.model.config import DEFAULT_NAMESPACE, Config

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20.0
"""For open commits after SIGTERM. With the two limits below, it fits a pod's default grace period."""
FLUSH_SECONDS = 1.0
RELEASE_SECONDS = 2.0


class Shell:
    """Drives a core against a cluster. Make one with `open_shell`."""

    def __init__(
        self,
        core: Core,
        config: Config,
        clock: Callable[[], float],
        client: Client,
        election: Election | None,
    ) -> None:
        self._core = core
        self._client = client
        self.send = client.send
        self._election = election
        self._pump = Pump(core, client.send, clock, config.client.max_calls_in_flight)
        self._watches = Watches(core, client, config.client.watch_timeout_seconds, self._pump.wake)
        self._leading = False
        self._stopping = asyncio.Event()
        self._hurry = False
        clients = [client, election.client] if election else [client]
        self.metrics = ShellMetrics(clients, self._watches, self._pump, self.leading)

    def leading(self) -> bool:
        return self._leading and (self._election is None or self._election.held())

    def faults(self) -> list[str]:
        """What only a restart would cure. The process exits for these, unless a task will not end."""
        return ["lost the Lease"] if self._election and self._election.lost else []

    def problems(self) -> list[str]:
        """Why this replica could not schedule now, were it the leader. Empty for a warm standby."""
        if self._stopping.is_set():
            return ["shutting down"]
        problems = self.faults() + self._watches.problems()
        if self._election and self._election.problem and not self._election.held():
            problems.append(self._election.problem)
        return problems

    def stop(self) -> None:
        """Finish open commits and hand over. A second call stops waiting for the commits."""
        self._hurry = self._stopping.is_set()
        self._stopping.set()

    async def run(self) -> None:
        """Returns after `stop`. Raises `LeaseLost`, or whatever ended one of its tasks."""
        try:
            async with asyncio.TaskGroup() as group:
                work = group.create_task(self._work())
                await self._stopping.wait()
                log.info("shutting down")
                await self._drain()
                work.cancel()
        except ExceptionGroup as failures:
            first: BaseException = failures
            while isinstance(first, BaseExceptionGroup):
                first = first.exceptions[0]
            if isinstance(first, KubeError):
                raise first from None
            raise
        if self._election:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(RELEASE_SECONDS):
                    await self._election.release()

    async def _work(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._client.credentials.keep_fresh())
            if self._election:
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await self._election.look()
            group.create_task(self._watches.run())
            group.create_task(self._pump.run())
            if self._election:
                # A replica that cannot see the cluster must leave the lease to one that can.
                followed_another = await self._election.win(
                    lambda: self._watches.current and not self._stopping.is_set()
                )
                group.create_task(self._election.keep())
                if followed_another:
                    await self._watches.catch_up()
            await self._watches.wait_until_current()
            if not self._stopping.is_set():
                gc.freeze()  # What was listed mostly lives long, and is freed by its reference counts.
                self._leading = True
                self._core.lead()
                self._pump.wake()
                log.info("scheduling")

    async def _drain(self) -> None:
        if not self._leading:
            return
        self._core.drain()
        self._pump.wake()
        if not await self._wait(lambda: self._core.drained, DRAIN_SECONDS):
            log.warning("leaving open commits for the next leader to settle")
        self._pump.wake()
        if not await self._wait(lambda: self._pump.quiet, FLUSH_SECONDS):
            log.warning("leaving statuses or events unwritten")

    async def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        give_up = time.monotonic() + seconds
        while not done() and not self._hurry and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return done()


@contextlib.asynccontextmanager
async def open_shell(
    core: Core, config: Config, clock: Callable[[], float], kubeconfig: str | None, *, elect: bool
) -> AsyncIterator[Shell]:
    credentials = await Credentials.load(kubeconfig)
    namespace = credentials.login.namespace if kubeconfig is None else DEFAULT_NAMESPACE
    core.set_namespace(namespace)
    timeout = config.client.request_timeout_seconds
    async with contextlib.AsyncExitStack() as stack:
        election = None
        if elect:
            # One hung call must leave time for another before the renew deadline.
            lease_client = Client(
                credentials, min(timeout, config.leader_election.renew_deadline_seconds / 2.5)
            )
            election = Election(
                await stack.enter_async_context(lease_client),
                namespace,
                config.scheduler_names[0],
                config.leader_election,
            )
        client = Client(credentials, timeout, fence=election.held if election else None, wait_for_server=True)
        yield Shell(core, config, clock, await stack.enter_async_context(client), election)
