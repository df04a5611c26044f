"""The live page, on `--ui-listen`. It is read-only, has no login, and shows every tenant."""

import asyncio
import ipaddress
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from importlib.resources import files

import msgspec
from aiohttp import web

from muster.core.engine import Engine
from muster.web.api import Api
from muster.web.nodes import Nodes
from muster.web.overview import overview, status
from muster.web.probes import serve
from muster.web.query import BadQuery, Json, NotFound, Query
from muster.web.turns import Busy, Shared, Steps
from muster.web.usage import Send

_TYPES = {"html": "text/html", "js": "text/javascript", "css": "text/css", "svg": "image/svg+xml"}
# Programs may unpack a node of /state.json, so it gets no more.
_STATE_COLUMNS = 10
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@asynccontextmanager
async def serve_dashboard(
    listener: socket.socket, engine: Engine, send: Send | None = None
) -> AsyncIterator[None]:
    """`send` makes a call to the API server, to read the usage of earlier days."""
    on_loopback = ipaddress.ip_address(listener.getsockname()[0]).is_loopback
    api = Api(engine, send)

    def encoded_state() -> Steps[bytes]:
        nodes = yield from Nodes.read(engine)
        rows = sorted(each.row[:_STATE_COLUMNS] for each in nodes.mapped)
        yield
        return msgspec.json.encode(overview(engine) | {"nodes": rows})

    state = Shared(api.turns, encoded_state)

    async def get_state(_: web.Request) -> web.Response:
        return web.Response(body=await state.get(), content_type="application/json")

    async def get_status(_: web.Request) -> web.Response:
        return _json(status(engine))

    async def answer(route: Callable[[Query], Awaitable[Json]], request: web.Request) -> web.Response:
        try:
            api.turns.admit()
            return _json(await route(Query(request.query)))
        except BadQuery as error:
            return _json({"error": str(error)}, 400)
        except NotFound as error:
            return _json({"error": str(error)}, 404)
        except Busy:
            return _json({"error": "the page has too many readers"}, 503)

    async def get_file(name: str, _: web.Request) -> web.Response:
        text = (files("muster.web") / "static" / name).read_text("utf-8")
        return web.Response(text=text, content_type=_TYPES[name.rpartition(".")[2]])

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
    app.add_routes(
        [
            web.get("/", partial(get_file, "index.html")),
            *(
                web.get(f"/{f.name}", partial(get_file, f.name))
                for f in (files("muster.web") / "static").iterdir()
            ),
            web.get("/state.json", get_state),
            web.get("/api/status", get_status),
            *(web.get(f"/api/{name}", partial(answer, route)) for name, route in api.routes.items()),
        ]
    )
    upkeep = asyncio.create_task(api.keep_up())
    try:
        async with serve(listener, app):
            yield
    finally:
        upkeep.cancel()


def _json(value: Json, code: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=code, content_type="application/json")


def _names_loopback(host: str) -> bool:
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"
