"""Kept-alive HTTP/1.1 connections for single calls, at a fraction of a general client's CPU for each.

Two calls are made for every pod, and they are most of what a plain pod costs. httptools does the parsing.
"""

import asyncio
import ssl
import time
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, cast

import httptools
from yarl import URL

_IDLE_SECONDS = 30.0
"""Below the idle limits of API servers and common load balancers, which may drop a connection silently."""

_KEPT_HEADERS = {
    name.lower().encode(): name for name in ("Retry-After", "Content-Length", "Transfer-Encoding")
}


class Answer(NamedTuple):
    status: int
    body: bytes
    headers: Mapping[str, str]


class NotConnected(Exception):
    """No connection could be opened, so nothing was sent."""


class Fenced(Exception):
    """The fence refused the request, so nothing was sent."""


def request_head(server: URL, headers: Iterable[tuple[str, str]]) -> str:
    """The header lines that many requests share."""
    lines = [f"{name}: {value}" for name, value in (("Host", server.raw_authority), *headers)]
    if not all(line.isprintable() for line in lines):
        raise ValueError("a header holds characters that HTTP does not allow")
    return "\r\n".join(lines)


def request_bytes(method: str, path: str, head: str, body: bytes) -> bytes:
    if " " in path or not (path.isascii() and path.isprintable()):
        raise ValueError(f"the path {path!r} is not quoted")
    return f"{method} {path} HTTP/1.1\r\n{head}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


class _Connection(asyncio.Protocol):
    """One request at a time. The `on_` methods are the parser's callbacks."""

    transport: asyncio.Transport

    def __init__(self, tls: ssl.SSLContext) -> None:
        self.tls = tls
        self.answer: asyncio.Future[Answer] | None = None
        self.reusable = False
        self.idle_since = 0.0
        self._parser = httptools.HttpResponseParser(self)
        self._body: list[bytes] = []
        self._headers: dict[str, str] = {}
        self._ends_at_close = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        try:
            if self.answer is None:
                raise httptools.HttpParserError("nothing was asked")
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.fail(ConnectionError(f"the reply is not valid HTTP: {error}"))

    def eof_received(self) -> None:
        if self._ends_at_close:
            self.on_message_complete()
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.fail(ConnectionError(f"the connection was closed{f': {exc}' if exc else ''}"))

    def fail(self, error: Exception) -> None:
        answer, self.answer, self.reusable = self.answer, None, False
        if answer and not answer.done():
            answer.set_exception(error)
        self.transport.abort()

    def on_header(self, name: bytes, value: bytes) -> None:
        if kept := _KEPT_HEADERS.get(name.lower()):
            self._headers[kept] = value.decode("latin-1")

    def on_headers_complete(self) -> None:
        self._ends_at_close = (
            "Content-Length" not in self._headers and "Transfer-Encoding" not in self._headers
        )

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        self._ends_at_close = False
        status = self._parser.get_status_code()
        body, headers, self._body, self._headers = b"".join(self._body), self._headers, [], {}
        if status >= 200:  # Anything less is provisional, and the real reply follows.
            answer, self.answer = self.answer, None
            self.reusable = answer is not None and self._parser.should_keep_alive()
            if answer and not answer.done():
                answer.set_result(Answer(status, body, headers))


class Connections:
    def __init__(self, server: URL, server_name: str | None) -> None:
        self._server = server
        self._server_name = server_name
        self._loop = asyncio.get_running_loop()
        self._idle: list[_Connection] = []

    async def exchange(
        self, request: bytes, tls: ssl.SSLContext, timeout: float, fence: Callable[[], bool] | None
    ) -> Answer:
        """Sends once. Nothing runs between asking the fence and writing to the socket."""
        connection = self._reuse(tls)
        if connection is None:
            began = time.monotonic()
            connection = await self._open(tls, timeout)
            timeout -= time.monotonic() - began
        connection.reusable = False
        timer = self._loop.call_later(timeout, connection.fail, TimeoutError())
        try:
            if fence and not fence():
                raise Fenced
            connection.transport.write(request)
            connection.answer = self._loop.create_future()
            return await connection.answer
        finally:
            timer.cancel()
            if connection.reusable:
                connection.idle_since = time.monotonic()
                self._idle.append(connection)
            else:
                connection.transport.abort()

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.abort()

    def _reuse(self, tls: ssl.SSLContext) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            fresh = connection.tls is tls and time.monotonic() - connection.idle_since < _IDLE_SECONDS
            if fresh and connection.reusable and not connection.transport.is_closing():
                return connection
            connection.transport.abort()
        return None

    async def _open(self, tls: ssl.SSLContext, timeout: float) -> _Connection:
        server, secure = self._server, self._server.scheme == "https"
        try:
            async with asyncio.timeout(timeout):
                _, connection = await self._loop.create_connection(
                    lambda: _Connection(tls),
                    server.raw_host or "",
                    server.port or 0,
                    ssl=tls if secure else None,
                    server_hostname=(self._server_name or server.raw_host) if secure else None,
                )
        except OSError as error:
            raise NotConnected(f"cannot connect to {server}: {str(error) or 'timed out'}") from None
        return connection
