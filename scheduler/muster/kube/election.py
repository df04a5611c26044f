"""Leader election: takes, renews and releases the Lease."""

import asyncio
import contextlib
import logging
import socket
import time
import uuid
from collections.abc import Callable

from muster.kube.client import Client
from muster.kube.errors import LeaseLost
from muster.kube.lease import Lease, Record
from muster.model.calls import Call, Reply
from muster.model.config import LeaderElectionConfig
from muster.model.objects import Kind, Object

log = logging.getLogger(__name__)

LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases", Object)
_POLL_SECONDS = 0.5
_UNTRIED = "reading the Lease"

# Where it exists, the boot clock also counts the time that the machine was suspended.
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


def _now() -> float:
    return time.clock_gettime(_CLOCK)


class Election:
    """Give it a client of its own, so that a burst of binds cannot delay a renewal."""

    def __init__(self, client: Client, namespace: str, name: str, config: LeaderElectionConfig) -> None:
        self.client = client
        self.problem = _UNTRIED
        self.lost = False
        self._namespace = namespace
        self._key = f"{namespace}/{name}"
        self._config = config
        self._poll = min(_POLL_SECONDS, config.retry_seconds)
        self._lease = Lease(name, f"{socket.gethostname()}_{uuid.uuid4()}", config)
        self._free_version: str | None = None

    def held(self) -> bool:
        return self._lease.held(_now())

    async def look(self) -> None:
        """Call before the first lists. If nobody leads from now until `win`, they need no catching up."""
        if await self._read() and not self._lease.holder:
            self._free_version = self._lease.version

    async def win(self, eligible: Callable[[], bool]) -> bool:
        """Waits to become the leader. True if another replica may have led since `look`."""
        lease, announced = self._lease, ""
        while True:
            if await self._read():
                if not lease.available(_now()):
                    self._report("")
                    if lease.holder != announced:
                        announced = lease.holder
                        log.info("standing by", extra={"lease": self._key, "leader": announced})
                elif eligible():
                    version = lease.version
                    if await self._claim() and self.held():
                        log.info("took the lease", extra={"lease": self._key, "identity": lease.identity})
                        return version != self._free_version
            poll_at = _now() + self._poll
            if eligible():
                await asyncio.sleep(self._poll)
            while not eligible() and _now() < poll_at:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    async def keep(self) -> None:
        """Renews until cancelled, or raises `LeaseLost`."""
        lease, renewed = self._lease, True
        while self.held():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(lease.deadline - _now()):
                    await asyncio.sleep(self._config.retry_seconds if renewed else self._poll)
                    # After a failure the version is unknown: a renewal with no reply may have been stored.
                    known = renewed or await self._read()
                    deadline = lease.deadline
                    renewed = known and self.held() and await self._claim()
                    if _now() >= deadline:  # Writes were refused meanwhile, so there is no way back.
                        break
        taken = lease.holder not in ("", lease.identity)
        cause = f"{lease.holder} holds it" if taken else self.problem or "the renew deadline passed"
        lease.release()
        self.lost = True
        raise LeaseLost(f"lost the Lease {self._key}: {cause}")

    async def release(self) -> None:
        """Lets a standby take over at once. If this fails, the Lease runs out as after a crash."""
        self._lease.release()
        for _ in range(2):  # A renewal that was cancelled may still land between the read and the write.
            if not await self._read() or (record := self._lease.release()) is None:
                return
            if (await self._write(record)).ok:
                log.info("released the lease", extra={"lease": self._key})
                return

    async def _read(self) -> bool:
        reply = await self.client.send(Call("GET", LEASES, self._namespace, self._lease.name))
        record = _record(reply)
        if record is None and reply.status != 404:
            self._fail("get", reply)
            return False
        self._lease.observe(record, _now())
        return True

    async def _claim(self) -> bool:
        creating, sent_at = self._lease.record is None, _now()
        reply = await self._write(self._lease.claim(time.time()))
        if record := _record(reply):
            self._lease.claimed(record, sent_at)
            self._report("")
            return True
        if reply.status == 404 and creating:
            self._report(
                f"the namespace {self._namespace} does not exist, so the Lease {self._key} cannot be made: "
                "create the namespace, or run one replica with --no-leader-elect"
            )
        elif reply.status not in (404, 409):  # Those mean that someone else was quicker.
            self._fail("create" if creating else "update", reply)
        return False

    async def _write(self, record: Record) -> Reply:
        if self._lease.record is None:
            return await self.client.send(Call("POST", LEASES, self._namespace, body=record))
        return await self.client.send(Call("PUT", LEASES, self._namespace, self._lease.name, body=record))

    def _fail(self, verb: str, reply: Reply) -> None:
        what = "missing permission to" if reply.status == 403 else "cannot"
        self._report(f"{what} {verb} the Lease {self._key}: {' '.join(reply.message.split())}")

    def _report(self, problem: str) -> None:
        if problem and problem != self.problem:
            log.error("leader election is failing", extra={"cause": problem})
        self.problem = problem


def _record(reply: Reply) -> Record | None:
    try:
        return reply.json() if reply.ok and reply.decode(Object).metadata.resource_version else None
    except ValueError:
        return None
