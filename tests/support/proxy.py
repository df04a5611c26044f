"""A proxy on loopback between muster and the API server, which injects faults.

A rule is given a method ("*" for any) and a regular expression that is searched in the path and query.
Every rule also takes `times` (default: always), `skip` (let that many matches pass first) and `where`
(a test of the `Request`). Rules that match apply in the order in which they were added.
"""

import asyncio
import inspect
import json
import re
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web
from yarl import URL

from muster.sandbox.api import lines
from muster.sandbox.waiting import eventually

_NOT_FORWARDED = {"host", "content-length", "transfer-encoding", "connection", "accept-encoding", "date"}


@dataclass(eq=False)
class Request:
    method: str
    path: str  # with its query
    headers: dict = field(repr=False)
    body: bytes = field(repr=False)
    time: float = field(default_factory=time.monotonic)
    status: int | None = None  # what the client was told, if anything
    forwarded: bool = False
    edits: list = field(default_factory=list, repr=False)

    @property
    def query(self):
        return URL(self.path, encoded=True).query

    @property
    def watch(self):
        return self.query.get("watch", "").lower() in ("1", "true")

    @property
    def dry_run(self):
        return "dryRun" in self.query

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    @json.setter
    def json(self, value):
        self.body = json.dumps(value).encode()


@dataclass
class Response:
    status: int = 200
    body: object = b""  # bytes, something to send as JSON, or an async iterator of watch events
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})


class Rule:
    def __init__(self, action, method, path, *, times=None, skip=0, where=None):
        self.action = action
        self.requests = []  # those that it acted on
        self._method, self._path, self._where = method, path, where
        self._times, self._skip = times, skip
        self._released = asyncio.Event()

    @property
    def count(self):
        return len(self.requests)

    async def wait(self, count=1):
        await eventually(lambda: self.count >= count, f"{count} of {self._method} {self._path}")

    def release(self):
        """Ends the rule, and lets through whatever it holds."""
        self._released.set()

    def claims(self, request):
        if self._released.is_set() or self.count == self._times:
            return False
        if not _matches(request, self._method, self._path) or (self._where and not self._where(request)):
            return False
        self._skip -= 1
        if self._skip >= 0:
            return False
        self.requests.append(request)
        return True


@dataclass(eq=False)
class _Watch:
    request: Request
    transport: asyncio.Transport
    task: asyncio.Task
    stalled: bool = False


class Proxy:
    def __init__(self, plane):
        self.plane = plane
        self.requests = []
        self._rules = []
        self._watches = set()
        self._handlers = set()
        self._errors = []

    async def start(self):
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.plane.ssl, limit=0),
            timeout=aiohttp.ClientTimeout(total=None),
            skip_auto_headers=["Accept-Encoding", "Content-Type"],
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.plane.directory / "server.crt", self.plane.directory / "server.key")
        app = web.Application(client_max_size=64 << 20)
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, ssl_context=tls).start()
        self.url = f"https://127.0.0.1:{self._runner.addresses[0][1]}"
        self.kubeconfig = self.plane.write_kubeconfig(server=self.url)

    async def close(self):
        for handler in self._handlers:
            handler.cancel()
        await self._runner.cleanup()
        await self._session.close()
        if self._errors:
            raise self._errors[0]

    def seen(self, method="*", path=""):
        return [request for request in self.requests if _matches(request, method, path)]

    def intercept(self, method, path, action, **when):
        """The general rule: `await action(request, forward)` gives a Response, or None to hang up."""
        self._rules.append(rule := Rule(action, method, path, **when))
        return rule

    def clear(self):
        for rule in self._rules:
            rule.release()

    def refuse(self, method, path, status=500, *, retry_after=None, message="refused by the proxy", **when):
        def refusal(_):
            response = Response(status, failure(status, message))
            if retry_after is not None:
                response.headers["Retry-After"] = str(retry_after)
            return response

        return self.serve(method, path, refusal, **when)

    def serve(self, method, path, handler, **when):
        """Answers with `handler(request)`, which gives a Response or something to send as JSON."""

        async def action(request, _):
            answer = await _call(handler, request)
            return answer if isinstance(answer, Response) else Response(200, answer)

        return self.intercept(method, path, action, **when)

    def delay(self, method, path, seconds, **when):
        return self.hook(method, path, before=lambda _: asyncio.sleep(seconds), **when)

    def hold(self, method, path, **when):
        """Forwards after the rule's `release()`, even if the client has given up by then."""
        rule = self.hook(method, path, before=lambda _: rule._released.wait(), **when)
        return rule

    def drop(self, method, path, **when):
        """Hangs up without forwarding."""
        return self.intercept(method, path, lambda *_: asyncio.sleep(0), **when)

    def lose_answer(self, method, path, **when):
        """Forwards, then hangs up."""

        async def action(request, forward):
            await forward(request)

        return self.intercept(method, path, action, **when)

    def hook(self, method, path, *, before=None, after=None, **when):
        """Calls `before(request)`, forwards, calls `after(request)`, and only then answers."""

        async def action(request, forward):
            if before:
                await _call(before, request)
            response = await forward(request)
            if after:
                await _call(after, request)
            return response

        return self.intercept(method, path, action, **when)

    def rewrite(self, method, path, *, request=None, response=None, **when):
        """`request` may change the Request. `response` edits each JSON body or watch event in place."""

        def before(seen):
            if response:
                seen.edits.append(response)
            return request(seen) if request else None

        return self.hook(method, path, before=before, **when)

    def expire_watch(self, path, *, in_stream=True, times=1):
        """Answers the next watch with 410, as an ERROR event under HTTP 200 or as the HTTP status."""
        gone = failure(410, "too old resource version") | {"reason": "Expired"}
        event = json.dumps({"type": "ERROR", "object": gone}).encode() + b"\n"
        answer = Response(200, event) if in_stream else Response(410, gone)
        return self.serve("GET", path, lambda _: answer, times=times, where=lambda request: request.watch)

    def watches(self, path=""):
        """The requests of the watches that are open and flowing."""
        return [watch.request for watch in self._open(path) if not watch.stalled]

    def cut_watches(self, path=""):
        """Breaks the watches that are open now, and says how many there were."""
        watches = self._open(path)
        for watch in watches:
            watch.transport.abort()
            watch.task.cancel()
        return len(watches)

    def stall_watches(self, path=""):
        """The watches that are open now stay connected, and hear nothing more."""
        watches = self._open(path)
        for watch in watches:
            watch.stalled = True
        return len(watches)

    def _open(self, path):
        return [w for w in self._watches if re.search(path, w.request.path) and not w.transport.is_closing()]

    async def _handle(self, incoming):
        self._handlers.add(task := asyncio.current_task())
        transport = incoming.transport
        try:
            request = Request(incoming.method, incoming.raw_path, _headers(incoming), await incoming.read())
            self.requests.append(request)
            if response := await self._apply(request, list(self._rules)):
                request.status = response.status
                if hasattr(response.body, "__aiter__"):
                    return await self._stream(incoming, response, _Watch(request, transport, task))
                return web.Response(
                    status=response.status, body=_bytes(response.body), headers=response.headers
                )
        except (aiohttp.ClientError, ConnectionError):
            pass  # one side has gone, so the other is cut off too
        except Exception as error:
            self._errors.append(error)
        finally:
            self._handlers.discard(task)
        if transport:
            transport.abort()
        return web.Response()

    async def _apply(self, request, rules):
        for index, rule in enumerate(rules):
            if rule.claims(request):
                return await rule.action(
                    request, lambda changed, i=index: self._apply(changed, rules[i + 1 :])
                )
        return await self._forward(request)

    async def _forward(self, request):
        url = URL(self.plane.url + request.path, encoded=True)
        reply = await self._session.request(
            request.method, url, data=request.body or None, headers=request.headers
        )
        request.forwarded = True
        if request.watch and reply.status == 200:
            return Response(200, _events(reply, request), _headers(reply))
        body = await reply.read()
        return Response(reply.status, _edited(body, request) if reply.ok else body, _headers(reply))

    async def _stream(self, incoming, response, watch):
        outgoing = web.StreamResponse(status=response.status, headers=response.headers)
        self._watches.add(watch)
        try:
            await outgoing.prepare(incoming)
            async for event in response.body:
                if not watch.stalled:
                    await outgoing.write(_bytes(event) + b"\n")
            if watch.stalled:
                await asyncio.Event().wait()
        finally:
            self._watches.discard(watch)
            with suppress(AttributeError):
                await response.body.aclose()
        return outgoing


def failure(status, message):
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": status, "message": message}


async def _events(reply, request):
    async with reply:
        async for line in lines(reply.content):
            yield _edited(line, request)


def _edited(body, request):
    if not request.edits:
        return body
    value = json.loads(body)
    for edit in request.edits:
        edit(value)
    return _bytes(value)


def _bytes(body):
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def _headers(message):
    return {key: value for key, value in message.headers.items() if key.lower() not in _NOT_FORWARDED}


def _matches(request, method, path):
    return (method == "*" or re.fullmatch(method, request.method)) and re.search(path, request.path)


async def _call(function, request):
    result = function(request)
    return await result if inspect.isawaitable(result) else result
