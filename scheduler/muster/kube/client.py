"""Calls to the API server: raw bytes, a timeout on each, and only those retries that are known to be safe."""

import asyncio
import ipaddress
import time
import urllib.request
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Self

import aiohttp
import msgspec
from aiohttp.connector import Connection
from multidict import CIMultiDict
from yarl import URL

from muster.kube.backoff import Backoff
from muster.kube.credentials import Credentials
from muster.kube.errors import CredentialsError, one_line
from muster.kube.kubeconfig import Login
from muster.model.calls import JSON, Call, Reply

Fence = Callable[[], bool]

_NO_TIMEOUT = aiohttp.ClientTimeout()
_FENCED = Reply(0, b"not sent: this replica does not hold the lease")
_encode = msgspec.json.Encoder().encode


class _Fenced(Exception):
    pass


class _FencedConnector(aiohttp.TCPConnector):
    """Asks again once the connection is open, since opening it may take longer than the lease has left."""

    fence: Fence | None = None

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(req, *args, **kwargs)
        if self.fence and req.method != "GET" and not self.fence():
            connection.close()
            raise _Fenced
        return connection


class Client:
    """One pool of connections. Every try of a write first asks `fence` whether it may still be sent."""

    def __init__(
        self,
        credentials: Credentials,
        timeout: float,
        *,
        fence: Fence | None = None,
        wait_for_server: bool = False,
    ) -> None:
        self.credentials = credentials
        self.timeout = timeout
        self.replies: Counter[tuple[str, int]] = Counter()
        self._fence = fence
        self._wait_for_server = wait_for_server
        self._server, self._proxy = _route(credentials.login)
        self._limit = aiohttp.ClientTimeout(total=timeout, ceil_threshold=float("inf"))
        self._login: Login | None = None
        self._headers: dict[str, CIMultiDict[str]] = {}
        connector = _FencedConnector(limit=0, keepalive_timeout=30)
        connector.fence = fence
        self._session = aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar(), timeout=self._limit
        )
        # aiohttp would resend a PUT or DELETE whose connection dropped, though it may have been stored.
        self._session._retry_connection = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def send(self, call: Call) -> Reply:
        """Never raises. A write is repeated only if the server certainly did not act on it."""
        try:
            body = call.body if call.body is None or isinstance(call.body, bytes) else _encode(call.body)
            path = call.path
        except (TypeError, ValueError, msgspec.EncodeError) as error:
            return Reply(400, f"not sent: {one_line(error)}".encode(errors="replace"))
        return (await self._exchange(call.method, path, body, call.content_type, None, self._limit))[0]

    async def get(
        self, path: str, *, headers: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> tuple[Reply, Mapping[str, str]]:
        """Reads any path, already quoted. Returns the reply's headers too, and never raises."""
        limit = aiohttp.ClientTimeout(total=timeout) if timeout else self._limit
        return await self._exchange("GET", path, None, JSON, headers, limit)

    async def stream(self, path: str) -> aiohttp.ClientResponse:
        """One try with no time limit, for a watch, which keeps its own. Raises what aiohttp raises."""
        try:
            response = await self._request("GET", path, None, JSON, None, _NO_TIMEOUT)
        except (aiohttp.ClientError, OSError):
            self.replies["GET", 0] += 1
            raise
        self.replies["GET", response.status] += 1
        return response

    async def _exchange(
        self,
        method: str,
        path: str,
        body: bytes | None,
        content_type: str,
        extra: Mapping[str, str] | None,
        limit: aiohttp.ClientTimeout,
    ) -> tuple[Reply, Mapping[str, str]]:
        give_up = time.monotonic() + self.timeout
        backoff = None
        renewed = reconnected = False
        while True:
            if self._fence and method != "GET" and not self._fence():
                return _FENCED, {}
            login = self.credentials.login
            headers: Mapping[str, str] = {}
            again = False
            try:
                response = await self._request(method, path, body, content_type, extra, limit)
                reply, headers = Reply(response.status, await response.read()), response.headers
            except _Fenced:
                return _FENCED, {}
            except TimeoutError:
                reply = Reply(0, f"no answer from {self._server} in {limit.total:g} s".encode())
            except Exception as error:  # Callers count on a reply, whatever the transport does.
                reply = Reply(0, one_line(error).encode(errors="replace"))
                if isinstance(error, aiohttp.ClientConnectorError):
                    again = self._wait_for_server
                elif method == "GET" and not reconnected:  # An idle connection may have been closed.
                    again = reconnected = True
            status = reply.status
            self.replies[method, status] += 1
            if 0 < status < 400:
                return reply, headers
            if status == 401 and not renewed:
                renewed = True
                if await self._renew(login):
                    continue
            elif status == 429:
                again = not _is_disruption_budget(path, reply)
            elif status >= 500:
                again = method == "GET" and "Retry-After" in headers and status != 504
            if not again:
                return reply, headers
            backoff = backoff or Backoff(0.05, 1)
            pause, left = backoff.pause(retry_after(headers)), give_up - time.monotonic()
            # Even when giving up, wait: the caller must not come back sooner than the server asked.
            await asyncio.sleep(max(0.0, min(pause, left)))
            if pause >= left:
                return reply, headers

    async def _renew(self, refused: Login) -> bool:
        try:
            async with asyncio.timeout(self.timeout):
                return await self.credentials.replace_refused(refused)
        except TimeoutError:
            return False

    def _request(
        self,
        method: str,
        path: str,
        body: bytes | None,
        content_type: str,
        extra: Mapping[str, str] | None,
        limit: aiohttp.ClientTimeout,
    ) -> "aiohttp.client._RequestContextManager":
        login = self.credentials.login
        if login is not self._login:
            self._login, self._headers = login, {}
        headers = self._headers.get(content_type)
        if headers is None:
            headers = self._headers[content_type] = _headers(login, content_type)
        if extra:
            headers = headers.copy()
            headers.update(extra)
        return self._session.request(
            method,
            URL(self._server + path, encoded=True),
            data=body,
            headers=headers,
            timeout=limit,
            allow_redirects=False,
            ssl=self.credentials.ssl,
            server_hostname=login.server_name,
            proxy=self._proxy,
        )


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("Retry-After", "")
    return min(float(value), 60) if value.isascii() and value.isdigit() else 0.0


def _is_disruption_budget(path: str, reply: Reply) -> bool:
    """An eviction gets 429 both from throttling and from a budget, which is the core's to handle."""
    return path.partition("?")[0].endswith("/eviction") and (
        b"DisruptionBudget" in reply.body or b"disruption budget" in reply.body
    )


def _headers(login: Login, content_type: str) -> CIMultiDict[str]:
    headers = CIMultiDict(
        {"Accept": JSON, "Accept-Encoding": "identity", "Content-Type": content_type, "User-Agent": "muster"}
    )
    if login.authorization:
        headers["Authorization"] = login.authorization
    return headers


def _route(login: Login) -> tuple[str, URL | None]:
    """The server's URL and its proxy. The environment is read once, where aiohttp would on every call."""
    try:
        server = URL(login.server if "://" in login.server else f"https://{login.server}")
        if server.scheme not in ("http", "https") or not server.host:
            raise ValueError("it must look like https://HOST:PORT")
        proxy = login.proxy or (
            None if _is_direct(server.host) else urllib.request.getproxies().get(server.scheme)
        )
        return str(server).rstrip("/"), URL(proxy if "://" in proxy else f"http://{proxy}") if proxy else None
    except ValueError as error:
        raise CredentialsError(f"cannot use the server address {login.server!r}: {one_line(error)}") from None


def _is_direct(host: str) -> bool:
    """As for kubectl: loopback is never proxied, and NO_PROXY may hold address ranges."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or bool(urllib.request.proxy_bypass(host))
    for entry in urllib.request.getproxies().get("no", "").split(","):
        try:
            if address in ipaddress.ip_network(entry.strip(), strict=False):
                return True
        except ValueError:
            continue
    return address.is_loopback or bool(urllib.request.proxy_bypass(host))
