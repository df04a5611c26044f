"""The operators' read-only page, on `--ui-listen`. It has no login, and shows every tenant."""

import ipaddress
import socket
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from importlib.resources import files

import msgspec
from aiohttp import web

from muster.core.engine import Engine
from muster.web.overview import overview
from muster.web.probes import serve

_FILES = {
    "/": ("index.html", "text/html"),
    "/page.js": ("page.js", "text/javascript"),
    "/page.css": ("page.css", "text/css"),
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# The overview is built on the scheduler's own loop. It takes at most this share of the time.
_TIME_SHARE = 0.05


def serve_dashboard(listener: socket.socket, engine: Engine) -> AbstractAsyncContextManager[None]:
    on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    state, fresh_until = b"", 0.0

    async def get_state(_: web.Request) -> web.Response:
        nonlocal state, fresh_until
        if (started := engine.timers.now()) >= fresh_until:
            state = msgspec.json.encode(overview(engine))
            fresh_until = started + (engine.timers.now() - started) / _TIME_SHARE
        return web.Response(body=state, content_type="application/json")

    async def get_file(request: web.Request) -> web.Response:
        name, content_type = _FILES[request.path]
        return web.Response(
            text=(files("muster.web") / "static" / name).read_text("utf-8"), content_type=content_type
        )

    @web.middleware
    async def guard(
        request: web.Request, handler: Callable[[web.Request], Awaitable[web.StreamResponse]]
    ) -> web.StreamResponse:
        # A web site could point its own name at loopback, and read the page through the operator's browser.
        if on_loopback and not _names_loopback(request.host):
            raise web.HTTPForbidden(text="open this page as localhost or 127.0.0.1\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    app = web.Application(middlewares=[guard])
    app.add_routes([web.get("/state.json", get_state), *(web.get(path, get_file) for path in _FILES)])
    return serve(listener, app)


def _names_loopback(host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"
