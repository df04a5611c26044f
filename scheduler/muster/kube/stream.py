"""One watch request: its events, and whether it ended the way a healthy one does."""

import asyncio
import time
from collections.abc import Callable

import aiohttp
import msgspec

from muster.kube.client import Client, retry_after
from muster.kube.errors import one_line
from muster.kube.listing import SLICE_SECONDS, ReadFailed
from muster.model.calls import Call, Reply
from muster.model.objects import AnyKind, Fields

MARGIN_SECONDS = 2.0
"""How long past its server-side timeout a silent watch is still believed."""


class _Event(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Version(Fields, frozen=True):
    resource_version: str


class _Versioned(Fields, frozen=True):
    metadata: _Version


class _Status(Fields, frozen=True):
    code: int = 500


_decode_event = msgspec.json.Decoder(_Event).decode
_decode_version = msgspec.json.Decoder(_Versioned).decode


class Lines:
    """Splits chunks into lines of any length, in time linear in their size."""

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        return lines

    def rest(self) -> bytes:
        return b"".join(self._unfinished)


class Stream:
    """Calls `apply` for each change, and `advanced` with the version reached after each batch of them."""

    def __init__(
        self,
        client: Client,
        kind: AnyKind,
        apply: Callable[[str, msgspec.Raw], None],
        advanced: Callable[[str], None],
        overdue: Callable[[], None],
    ) -> None:
        self._client = client
        self._kind = kind
        self._apply = apply
        self._advanced = advanced
        self._overdue = overdue

    async def follow(self, version: str, seconds: int) -> float:
        """Watches until the server's timeout, and returns for how long it had been silent by then.

        Raises `ReadFailed` for any other end: a refusal, an ERROR event, an early close or a stall.
        """
        query = {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        try:
            async with await self._open(Call("GET", self._kind, query=query).path) as response:
                return await self._read(response, seconds)
        except TimeoutError:
            raise self._failure("the watch stalled") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise self._failure(one_line(error)) from None

    async def _open(self, path: str) -> aiohttp.ClientResponse:
        login = self._client.credentials.login
        self._asked_at = time.monotonic()
        slow = asyncio.get_running_loop().call_later(MARGIN_SECONDS, self._overdue)
        try:
            async with asyncio.timeout(self._client.timeout):
                response = await self._client.stream(path)
                if response.status == 200:
                    return response
                reply = Reply(response.status, await response.read())
                if reply.status == 401:
                    await self._client.credentials.replace_refused(login)
        finally:
            slow.cancel()
        raise ReadFailed("watch", self._kind, reply, retry_after(response.headers))

    async def _read(self, response: aiohttp.ClientResponse, seconds: int) -> float:
        lines = Lines()
        waiting_since = time.monotonic()
        ends_at = waiting_since + seconds
        async with asyncio.timeout(seconds + MARGIN_SECONDS) as deadline:
            while chunk := await response.content.readany():
                await self._deliver(lines.feed(chunk), deadline, ends_at)
                waiting_since = time.monotonic()
            await self._deliver([lines.rest()], deadline, ends_at)
        now = time.monotonic()
        if now < self._asked_at + seconds - 0.1:
            raise self._failure("the server closed the watch early")
        if now > ends_at + MARGIN_SECONDS:
            self._overdue()
        return now - waiting_since

    async def _deliver(self, lines: list[bytes], deadline: asyncio.Timeout, ends_at: float) -> None:
        start = 0
        while True:
            now = time.monotonic()
            if now > ends_at:  # A backlog that is still arriving is no stall.
                deadline.reschedule(asyncio.get_running_loop().time() + MARGIN_SECONDS)
            start = self._apply_some(lines, start, now + SLICE_SECONDS)
            if start == len(lines):
                return
            await asyncio.sleep(0)

    def _apply_some(self, lines: list[bytes], start: int, until: float) -> int:
        last = None
        try:
            while start < len(lines):
                line = lines[start]
                start += 1
                if not line or line.isspace():
                    continue
                try:
                    event = _decode_event(line)
                except (ValueError, RecursionError) as error:
                    # Resuming would meet the same line; a 410 makes the watcher list instead.
                    raise self._failure(f"an event is not valid JSON ({error})", 410) from None
                if event.type == "ERROR":
                    raise self._refusal(bytes(event.object))
                if event.type != "BOOKMARK":
                    self._apply(event.type, event.object)
                last = event.object
                if time.monotonic() > until:
                    break
            return start
        finally:
            if last is not None:  # Only a batch's last version matters, so only that one is decoded.
                self._advanced(self._version(last))

    def _version(self, raw: msgspec.Raw) -> str:
        try:
            return _decode_version(raw).metadata.resource_version
        except ValueError:
            raise self._failure("an event has no resourceVersion", 410) from None

    def _refusal(self, body: bytes) -> ReadFailed:
        try:
            code = msgspec.json.decode(body, type=_Status).code
        except ValueError:
            code = 500
        return ReadFailed("watch", self._kind, Reply(code, body))

    def _failure(self, cause: str, status: int = 0) -> ReadFailed:
        return ReadFailed("watch", self._kind, Reply(status, cause.encode(errors="replace")))
