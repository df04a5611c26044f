"""The lean transport, against a server with real certificates."""

import ssl

import pytest
from yarl import URL

from muster.kube.connections import Connections, NotConnected, request_bytes

TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
REQUEST = request_bytes("GET", "/", "Host: test", b"")


async def test_a_server_that_is_not_trusted_is_sent_nothing(proxy):
    with pytest.raises(NotConnected, match="certificate verify failed"):
        await Connections(URL(proxy.url), None).exchange(REQUEST, TLS, 30, None)
    with pytest.raises(NotConnected, match="mismatch"):
        await Connections(URL(proxy.url), "other.example").exchange(REQUEST, proxy.plane.ssl, 30, None)
    assert not proxy.requests
