"""The writes of a release, and the steps that it reports."""

import asyncio
from typing import NamedTuple

from muster.kube.client import Client
from muster.model.calls import Call, Reply

_CALLS_IN_FLIGHT = 16


class Step(NamedTuple):
    object: str
    # released, suspended, resumed, restored, recreated, relabelled, queued, kept, resubmit,
    # unenforced or failed.
    action: str
    detail: str


class StepLog:
    def __init__(self, client: Client, *, dry_run: bool) -> None:
        self._client = client
        self._dry_run = dry_run
        self._slots = asyncio.Semaphore(_CALLS_IN_FLIGHT)
        # Whether another round is needed.
        self.busy = False
        self.done: list[Step] = []
        # What is found to be so in one round, and may not be in the next.
        self.standing: list[Step] = []

    async def send(self, call: Call) -> Reply:
        async with self._slots:
            return await self._client.send(call)

    async def write(self, call: Call) -> Reply:
        if self._dry_run:
            return Reply(200)
        reply = await self.send(call)
        self.busy |= reply.ok or reply.status in (409, 429) or reply.uncertain
        return reply

    def succeeded(self, title: str, reply: Reply) -> bool:
        if not reply.ok and reply.status not in (404, 409):
            self.standing.append(Step(title, "failed", reply.message))
        return reply.ok
