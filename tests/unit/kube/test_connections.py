"""The lean transport, against a server that says exactly what the test tells it to."""

import asyncio
import ssl

import pytest
from yarl import URL

from muster.kube.connections import Connections, request_bytes, request_head

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
REQUEST = request_bytes("GET", "/", "Host: test", b"")


class Server:
    """Each reply is written a byte at a time. None says nothing, and a final `!` closes the connection."""

    def __init__(self):
        self.replies = []
        self.accepted = 0

    async def handle(self, reader, writer):
        self.accepted += 1
        while not writer.is_closing() and await reader.read(1000):
            reply = self.replies.pop(0) or b""
            for byte in reply.removesuffix(b"!"):
                if not writer.is_closing():
                    writer.write(bytes([byte]))
                    await asyncio.sleep(0)
            if reply.endswith(b"!"):
                break
        writer.close()

    async def ask(self, reply, *, tls=TLS, timeout=30):
        self.replies.append(reply)
        return (await self.connections.exchange(REQUEST, tls, timeout, None))[:2]


@pytest.fixture
async def server():
    server = Server()
    listener = await asyncio.start_server(server.handle, "127.0.0.1", 0)
    server.connections = Connections(URL(f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"), None)
    yield server
    server.connections.close()
    listener.close()


@pytest.mark.parametrize(
    ("reply", "connections"),
    [
        (OK, 1),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\no\r\n1\r\nk\r\n0\r\n\r\n", 1),
        (b"HTTP/1.1 100 Continue\r\n\r\n" + OK, 1),
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\nok", 2),
        (b"HTTP/1.0 200 OK\r\n\r\nok!", 2),
    ],
)
async def test_every_framing_is_read_and_the_connection_kept_only_if_it_may_be(server, reply, connections):
    assert [await server.ask(reply), await server.ask(OK)] == [(200, b"ok")] * 2
    assert server.accepted == connections


@pytest.mark.parametrize("reply", [b"!", OK[:-1] + b"!", OK[:20] + b"!", b"nonsense\r\n"])
async def test_a_broken_reply_is_an_error_and_spoils_no_later_call(server, reply):
    with pytest.raises(ConnectionError):
        await server.ask(reply)
    assert await server.ask(OK) == (200, b"ok")


async def test_a_connection_that_owes_a_reply_is_never_used_again(server):
    with pytest.raises(TimeoutError):
        await server.ask(None, timeout=0.3)
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(server.ask(None), 0.3)
    assert await server.ask(OK) == (200, b"ok")
    assert server.accepted == 3


async def test_new_certificates_get_a_new_connection(server):
    await server.ask(OK)
    await server.ask(OK, tls=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
    assert server.accepted == 2


def test_text_cannot_add_lines_to_a_request():
    with pytest.raises(ValueError, match="not quoted"):
        request_bytes("GET", "/a\r\nX:y", "", b"")
    with pytest.raises(ValueError, match="does not allow"):
        request_head(URL("https://a"), [("Content-Type", "a\r\nX: y")])
