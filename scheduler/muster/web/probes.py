"""/metrics, /healthz and /readyz."""

import contextlib
import os
import socket
from collections.abc import AsyncIterator, Callable, Sequence

from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class ListenError(Exception):
    """An address cannot be listened on. The message is one line."""


def listen(address: str) -> socket.socket:
    """Opens HOST:PORT. An empty host means every interface, and port 0 any free port."""
    host, colon, port = address.rpartition(":")
    if not (colon and port.isascii() and port.isdigit() and len(port) <= 5 and int(port) <= 65535):
        raise ListenError(f"cannot listen on {address!r}: expected HOST:PORT, with a port up to 65535")
    host = host.removeprefix("[").removesuffix("]")
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, int(port)), family=family, dualstack_ipv6=both)
    except (OSError, TypeError, ValueError) as error:
        code = getattr(error, "errno", None) or 0
        cause = os.strerror(code) if code > 0 else "unknown host"
        raise ListenError(f"cannot listen on {address!r}: {cause}") from None


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def serve_probes(
    listener: socket.socket,
    registry: CollectorRegistry,
    faults: Callable[[], Sequence[str]],
    problems: Callable[[], Sequence[str]],
) -> contextlib.AbstractAsyncContextManager[None]:
    """Serves on the scheduler's own loop, so /healthz goes silent if that is stuck."""

    async def metrics(_: web.Request) -> web.Response:
        return web.Response(body=generate_latest(registry), headers={"Content-Type": _METRICS_TYPE})

    def probe(path: str, causes: Callable[[], Sequence[str]]) -> web.RouteDef:
        async def answer(_: web.Request) -> web.Response:
            found = causes()
            return web.Response(status=503 if found else 200, text="\n".join(found or ["ok"]) + "\n")

        return web.get(path, answer)

    app = web.Application()
    app.add_routes([web.get("/metrics", metrics), probe("/healthz", faults), probe("/readyz", problems)])
    return serve(listener, app)


@contextlib.asynccontextmanager
async def serve(listener: socket.socket, app: web.Application) -> AsyncIterator[None]:
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.2)
    await runner.setup()
    try:
        await web.SockSite(runner, listener).start()
        yield
    finally:
        await runner.cleanup()
