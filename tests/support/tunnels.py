"""An HTTP or SOCKS 5 proxy that leads to one port on loopback, whichever address it is asked for."""

import asyncio
import base64
import socket
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace
from urllib.parse import quote


async def _copy(source, sink):
    with suppress(ConnectionError):
        while data := await source.read(65536):
            sink.write(data)
    sink.close()


async def _http(reader, writer, login):
    head = await reader.readuntil(b"\r\n\r\n")
    if login and base64.b64encode(":".join(login).encode()) + b"\r\n" not in head:
        return writer.write(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
    writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
    return head.split()[1].decode()


async def _socks5(reader, writer, login):
    read = reader.readexactly

    async def counted():
        return await read((await read(1))[0])

    await read(1)
    await counted()
    writer.write(b"\5\2" if login else b"\5\0")
    if login:
        await read(1)
        if ((await counted()).decode(), (await counted()).decode()) != login:
            return writer.write(b"\1\1")
        writer.write(b"\1\0")
    by_name = (await read(4))[3] == 3
    host = (await counted()).decode() if by_name else socket.inet_ntoa(await read(4))
    port = int.from_bytes(await read(2))
    writer.write(b"\5\0\0\1" + bytes(6))
    return f"{host}:{port}"


@asynccontextmanager
async def tunnel(scheme, port, login=None):
    """Gives its `url`, and the addresses that it was `asked` for."""
    proxy = SimpleNamespace(asked=[])

    async def serve(reader, writer):
        if target := await (_http if scheme == "http" else _socks5)(reader, writer, login):
            proxy.asked.append(target)
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
            await asyncio.gather(_copy(reader, far_writer), _copy(far_reader, writer))
        writer.close()

    server = await asyncio.start_server(serve, "127.0.0.1", 0)
    user = f"{login[0]}:{quote(login[1])}@" if login else ""
    proxy.url = f"{scheme}://{user}127.0.0.1:{server.sockets[0].getsockname()[1]}"
    try:
        yield proxy
    finally:
        server.close()
