"""Where requests go: the server's URL, and the proxy that leads there, if any."""

import asyncio
import contextlib
import ipaddress
import urllib.request
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from python_socks import ProxyError, ProxyType
from python_socks.async_.asyncio import Proxy
from yarl import URL

from muster.kube.connections import Fenced
from muster.kube.errors import CredentialsError, one_line

Fence = Callable[[], bool]

_SOCKS = "socks5", "socks5h"
_SOCKS_PORT = 1080


class _Fenced(aiohttp.TCPConnector):
    """Asks again once the connection is open, since opening it may take longer than the lease has left."""

    fence: Fence | None = None

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        try:
            connection = await super().connect(req, *args, **kwargs)
        except aiohttp.ClientHttpProxyError as error:  # Its own text has the proxy's password.
            cause = OSError(0, f"the proxy answered {error.status} {error.message}")
            raise aiohttp.ClientConnectorError(req.connection_key, cause) from None
        if self.fence and req.method != "GET" and not self.fence():
            connection.close()
            raise Fenced
        return connection


class _ThroughSocks(_Fenced):
    """As for kubectl, the proxy resolves names. aiohttp-socks would ignore `tls-server-name`."""

    proxy: URL

    async def _create_connection(self, req: aiohttp.ClientRequest, *_: Any, **__: Any) -> ResponseHandler:
        via, host, loop = self.proxy, req.url.raw_host or "", asyncio.get_running_loop()
        proxy = Proxy(ProxyType.SOCKS5, via.host or "", via.port or _SOCKS_PORT, via.user, via.password, True)
        tls: dict[str, Any] = {"ssl": req.ssl, "server_hostname": req.server_hostname or host}
        try:
            tunnel = await proxy.connect(host, req.url.port or 0)
            _transport, protocol = await loop.create_connection(
                lambda: ResponseHandler(loop), sock=tunnel, **(tls if req.is_ssl() else {})
            )
        except (ProxyError, OSError, EOFError) as error:
            cause = OSError(0, f"through the SOCKS proxy: {one_line(error)}")
            raise aiohttp.ClientConnectorError(req.connection_key, cause) from None
        return protocol


def route(address: str, named_proxy: str | None) -> tuple[str, URL | None]:
    """The environment is read once, where aiohttp would on every call."""
    try:
        server = URL(address if "://" in address else f"https://{address}")
        if server.scheme not in ("http", "https") or not server.host:
            raise ValueError("it must look like https://HOST:PORT")
    except ValueError as error:
        raise CredentialsError(f"cannot use the server address {address!r}: {one_line(error)}") from None
    return str(server.with_user(None)).rstrip("/"), proxy_for(server, named_proxy)


def proxy_for(target: URL, named: str | None = None) -> URL | None:
    if not named and not _is_direct(target.host or ""):
        named = urllib.request.getproxies().get(target.scheme)
    if not named:
        return None
    with contextlib.suppress(ValueError):
        proxy = URL(named if "://" in named else f"http://{named}")
        if proxy.host and proxy.scheme in ("http", "https", *_SOCKS):
            return proxy
    # It is not quoted, since it may hold a password.
    raise CredentialsError("the proxy's address must look like http://, https:// or socks5://HOST:PORT")


def connector(proxy: URL | None, fence: Fence | None = None) -> aiohttp.TCPConnector:
    """It speaks to a SOCKS proxy itself. For any other, see `http_proxy`."""
    socks = proxy and proxy.scheme in _SOCKS
    made = (_ThroughSocks if socks else _Fenced)(limit=0, keepalive_timeout=30)
    if proxy and isinstance(made, _ThroughSocks):
        made.proxy = proxy
    made.fence = fence
    return made


def http_proxy(proxy: URL | None) -> URL | None:
    """The proxy that each request must name."""
    return proxy if proxy and proxy.scheme not in _SOCKS else None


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
