"""Calls to the API server: raw bytes, a timeout on each, and only those retries that are known to be safe."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from typing import Self

import aiohttp
import msgspec
from yarl import URL

from muster.kube.backoff import Backoff
from muster.kube.connections import Answer, Connections, Fenced, NotConnected, request_bytes, request_head
from muster.kube.credentials import Credentials
from muster.kube.errors import one_line
from muster.kube.kubeconfig import Login
from muster.kube.route import Fence, connector, http_proxy, route
from muster.model.calls import JSON, Call, Reply

_encode = msgspec.json.Encoder().encode


class Client:
    """Every try of a write first asks `fence` whether it may still be sent.

    Calls go over lean connections of our own. Lists, watches and all that needs a proxy go through aiohttp.
    """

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
        self._server, self._proxy = route(credentials.login.server, credentials.login.proxy)
        self._prefix = URL(self._server).raw_path.rstrip("/")
        self._connections = Connections(URL(self._server), credentials.login.server_name)
        self._login: Login | None = None
        self._heads: dict[str, str] = {}
        self._session = aiohttp.ClientSession(
            connector=connector(self._proxy, fence), cookie_jar=aiohttp.DummyCookieJar()
        )
        # aiohttp would resend a PUT or DELETE whose connection dropped, though it may have been stored.
        self._session._retry_connection = False

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self._connections.close()
        await self._session.close()

    async def send(self, call: Call) -> Reply:
        """Never raises. A write is repeated only if the server certainly did not act on it."""
        method, fence = call.method, None if call.method == "GET" else self._fence
        once: Callable[[float], Awaitable[Answer]]
        try:
            body = (
                call.body
                if isinstance(call.body, bytes)
                else b""
                if call.body is None
                else _encode(call.body)
            )
            path = call.path
            if self._proxy:
                once = partial(self._through_session, method, path, body, _formats(call.content_type))
            else:
                once = partial(self._direct, method, path, body, call.content_type, fence)
        except (TypeError, ValueError, msgspec.EncodeError) as error:
            return Reply(400, f"not sent: {one_line(error)}".encode(errors="replace"))
        answer = await self._retrying(once, method, path, self.timeout)
        return Reply(answer.status, answer.body)

    async def get(
        self, path: str, *, headers: Mapping[str, str] | None = None, timeout: float | None = None
    ) -> tuple[Reply, Mapping[str, str]]:
        """Reads any path, already quoted. Returns the reply's headers too, and never raises."""
        once = partial(self._through_session, "GET", path, None, headers or {})
        answer = await self._retrying(once, "GET", path, timeout or self.timeout)
        return Reply(answer.status, answer.body), answer.headers

    async def stream(self, path: str) -> aiohttp.ClientResponse:
        """One try with no time limit, for a watch, which keeps its own. Raises what aiohttp raises."""
        try:
            response = await self._request("GET", path, None, {})
        except (aiohttp.ClientError, OSError):
            self.replies["GET", 0] += 1
            raise
        self.replies["GET", response.status] += 1
        return response

    async def _retrying(
        self, once: Callable[[float], Awaitable[Answer]], method: str, path: str, timeout: float
    ) -> Answer:
        give_up = time.monotonic() + self.timeout
        backoff = None
        renewed = reconnected = False
        while True:
            login = self.credentials.login
            again = False
            try:
                if self._fence and method != "GET" and not self._fence():
                    raise Fenced
                answer = await once(timeout)
            except Fenced:
                return _no_answer("not sent: this replica does not hold the lease")
            except TimeoutError:
                answer = _no_answer(f"no answer from {self._server} in {timeout:g} s")
            except (NotConnected, aiohttp.ClientConnectorError) as error:
                answer, again = _no_answer(one_line(error)), self._wait_for_server
            except Exception as error:  # Callers count on a reply, whatever the transport does.
                answer = _no_answer(one_line(error))
                if method == "GET" and not reconnected:  # An idle connection may have been closed.
                    again = reconnected = True
            status = answer.status
            self.replies[method, status] += 1
            if status == 401 and not renewed:
                renewed = True
                if await self._renew(login):
                    continue
            elif status == 429:
                again = not _is_disruption_budget(path, answer.body)
            elif status >= 500:
                again = method == "GET" and "Retry-After" in answer.headers and status != 504
            if not again:
                return answer
            backoff = backoff or Backoff(0.05, 1)
            pause, left = backoff.pause(retry_after(answer.headers)), give_up - time.monotonic()
            # Even when giving up, wait, so that the caller's own retry does not come at once.
            await asyncio.sleep(max(0.0, min(pause, left)))
            if pause >= left:
                return answer

    async def _renew(self, refused: Login) -> bool:
        try:
            async with asyncio.timeout(self.timeout):
                return await self.credentials.replace_refused(refused)
        except TimeoutError:
            return False

    def _direct(
        self, method: str, path: str, body: bytes, content_type: str, fence: Fence | None, timeout: float
    ) -> Awaitable[Answer]:
        login = self.credentials.login
        if login is not self._login:
            self._login, self._heads = login, {}
        head = self._heads.get(content_type)
        if head is None:
            headers = _headers(login, _formats(content_type))
            head = self._heads[content_type] = request_head(URL(self._server), headers)
        request = request_bytes(method, self._prefix + path, head, body)
        return self._connections.exchange(request, self.credentials.ssl, timeout, fence)

    async def _through_session(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str], timeout: float
    ) -> Answer:
        # aiohttp's own timer swallows a cancellation that comes just as it runs out.
        async with asyncio.timeout(timeout):
            response = await self._request(method, path, body or None, headers)
            return Answer(response.status, await response.read(), response.headers)

    async def _request(
        self, method: str, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> aiohttp.ClientResponse:
        login = self.credentials.login
        return await self._session.request(
            method,
            URL(self._server + path, encoded=True),
            data=body,
            headers=_headers(login, headers),
            timeout=aiohttp.ClientTimeout(total=None),
            allow_redirects=False,
            ssl=self.credentials.ssl,
            server_hostname=login.server_name,
            proxy=http_proxy(self._proxy),
        )


def retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("Retry-After", "")
    return min(float(value), 60) if value.isascii() and value.isdigit() else 0.0


def _is_disruption_budget(path: str, body: bytes) -> bool:
    """An eviction gets 429 both from throttling and from a budget, which is the core's to handle."""
    return path.partition("?")[0].endswith("/eviction") and (
        b"DisruptionBudget" in body or b"disruption budget" in body
    )


def _no_answer(cause: str) -> Answer:
    return Answer(0, cause.encode(errors="replace"), {})


def _formats(content_type: str) -> dict[str, str]:
    """A call in protobuf is answered in protobuf."""
    return {
        "Content-Type": content_type,
        "Accept": content_type if content_type.endswith("protobuf") else JSON,
    }


def _headers(login: Login, more: Mapping[str, str]) -> list[tuple[str, str]]:
    """As pairs, since impersonation repeats names."""
    headers = {"Accept": JSON, "Accept-Encoding": "identity", "User-Agent": "muster", **more}
    if login.authorization:
        headers["Authorization"] = login.authorization
    return [*headers.items(), *login.impersonation]
