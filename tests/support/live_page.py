"""The live page of a simulation, with and without HTTP."""

from contextlib import asynccontextmanager

import msgspec

from muster.web.api import Api
from muster.web.dashboard import serve_dashboard
from muster.web.probes import address_of, listen
from muster.web.query import Query

MARKUP = "<img src=x onerror=\"document.title='taken'\">"


def sender(sim):
    async def send(call):
        return sim.server.perform(call)

    return send


async def ask(api, route, **params):
    """`api` may be a simulation."""
    api = api if isinstance(api, Api) else Api(api.core, sender(api))
    return msgspec.to_builtins(await api.routes[route](Query({k: str(v) for k, v in params.items()})))


async def job_page(sim, kind, name, namespace="default", **params):
    return await ask(sim, "job", namespace=namespace, kind=kind, name=name, **params)


@asynccontextmanager
async def served(engine, send=None):
    """Gives its URL."""
    with listen("127.0.0.1:0") as listener:
        async with serve_dashboard(listener, engine, send):
            yield f"http://{address_of(listener)}/"
