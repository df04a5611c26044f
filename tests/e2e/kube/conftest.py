import asyncio
from contextlib import AsyncExitStack, suppress

import msgspec
import pytest

from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.pump import steady_clock
from muster.kube.shell import open_shell
from muster.model.config import Config
from tests.support import eventually


@pytest.fixture
async def open_client(start_proxy):  # start_proxy, so that proxies outlive the clients
    async with AsyncExitStack() as stack:

        async def start(kubeconfig, timeout=10, **options):
            credentials = await Credentials.load(str(kubeconfig))
            return await stack.enter_async_context(Client(credentials, timeout, **options))

        yield start


@pytest.fixture
async def start_shell(start_proxy):
    """Runs the live shell on a given core, in this process. Its `task` ends as `muster run` would."""

    async def finish(task, failure):
        task.cancel()
        with suppress(asyncio.CancelledError, failure):
            await task

    async with AsyncExitStack() as stack:

        async def start(core, kubeconfig, config=None, *, elect=False, wait=True, failure=()):
            config = msgspec.convert(config or {}, Config)
            shell = await stack.enter_async_context(
                open_shell(core, config, steady_clock(), str(kubeconfig), elect=elect)
            )
            shell.task = asyncio.create_task(shell.run())
            stack.push_async_callback(finish, shell.task, failure)
            if wait:
                await eventually(lambda: shell.task.done() or not shell.problems())
                assert not shell.task.done(), shell.task.exception()
            return shell

        yield start
