"""What the server of the operators' page answers."""

import aiohttp
import pytest

from muster.web.dashboard import serve_dashboard
from muster.web.probes import address_of, listen


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "/state.json", "localhost:1", 200),
        ("GET", "/state.json", "[::1]:1", 200),
        ("GET", "/state.json", "rebound.example.com", 403),
        ("POST", "/state.json", "localhost", 405),
        ("GET", "/dashboard.py", "localhost", 404),
    ],
)
async def test_it_only_reads_and_only_for_loopback_names(sim, method, path, host, status):
    with listen("127.0.0.1:0") as listener:
        url = f"http://{address_of(listener)}{path}"
        async with (
            serve_dashboard(listener, sim.core),
            aiohttp.request(method, url, headers={"Host": host}) as reply,
        ):
            assert reply.status == status
