"""Where requests go: the server's URL, and the proxy that leads there, if any."""

import ipaddress
import urllib.request

from yarl import URL

from muster.kube.errors import CredentialsError, one_line
from muster.kube.kubeconfig import Login


def route(login: Login) -> tuple[str, URL | None]:
    """The environment is read once, where aiohttp would on every call."""
    try:
        server = URL(login.server if "://" in login.server else f"https://{login.server}")
        if server.scheme not in ("http", "https") or not server.host:
            raise ValueError("it must look like https://HOST:PORT")
        proxy = login.proxy or (
            None if _is_direct(server.host) else urllib.request.getproxies().get(server.scheme)
        )
        return str(server.with_user(None)).rstrip("/"), URL(
            proxy if "://" in proxy else f"http://{proxy}"
        ) if proxy else None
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
