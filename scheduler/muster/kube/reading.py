"""For commands that read a cluster once, with the caller's own credentials."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import TypeVar

import msgspec

from muster.core.runtime.port import Core
from muster.kube.client import Client
from muster.kube.credentials import Credentials
from muster.kube.discovery import Discovery
from muster.kube.errors import CredentialsError, KubeError
from muster.kube.kubeconfig import default_kubeconfig, in_cluster
from muster.kube.listing import ReadFailed, list_into, pages
from muster.model.calls import Call
from muster.model.job_report import JOB_REPORT
from muster.model.objects import AnyKind, Kind, Object

T = TypeVar("T")

_TIMEOUT_SECONDS = 15.0
_TRIES = 3


@contextlib.asynccontextmanager
async def connect(kubeconfig: str | None = None, context: str | None = None) -> AsyncIterator[Client]:
    """Finds credentials as kubectl does: the flag, $KUBECONFIG, ~/.kube/config, the pod's service account."""
    kubeconfig = kubeconfig or default_kubeconfig()
    if kubeconfig is None and (context or not in_cluster()):
        raise CredentialsError("no kubeconfig found: give --kubeconfig, or set KUBECONFIG")
    async with Client(await Credentials.load(kubeconfig, context), _TIMEOUT_SECONDS) as client:
        yield client


async def list_objects(
    client: Client, kind: Kind[T], namespace: str = "", query: dict[str, str] | None = None
) -> list[T]:
    """Every object, decoded as `kind.type`. Raises `ReadFailed`, whose `status` tells 403 from 404."""
    decode = msgspec.json.Decoder(kind.type).decode
    try:
        return [
            decode(raw) async for page in pages(client, kind, namespace, query) for raw in page.items or ()
        ]
    except msgspec.DecodeError as error:
        raise KubeError(f"cannot decode one of the {kind}: {error}") from None


async def list_if_served(client: Client, kind: Kind[T], namespace: str) -> list[T] | None:
    # Unlike a list, discovery needs no rights.
    if (await client.send(Call("GET", Kind(kind.api_version, "", "", Object)))).status != 404:
        try:
            return await list_objects(client, kind, namespace)
        except ReadFailed as failure:
            if failure.status != 404:
                raise
    return None


def is_worth_reading(kind: AnyKind, discovery: Discovery) -> bool:
    """For a snapshot. A kind that the server lacks may be refused too, and a report decides nothing."""
    return kind != JOB_REPORT and discovery.serves(kind) is not False


async def load_snapshot(client: Client, core: Core) -> list[AnyKind]:
    """Lists every kind into the core. Returns those that the caller may not list, which are left empty."""
    discovery = Discovery(client)
    await discovery.check()

    async def is_forbidden(kind: AnyKind) -> bool:
        tries = 0
        while is_worth_reading(kind, discovery):
            try:
                await list_into(core, client, kind)
            except ReadFailed as failure:
                tries += 1
                if failure.status == 403 or (failure.status == 404 and kind.group):
                    core.set_unserved(kind)
                    return failure.status == 403
                if failure.status != 410 or tries == _TRIES:
                    raise
            else:
                core.end_list(kind)
                return False
        core.set_unserved(kind)
        return False

    try:
        async with asyncio.TaskGroup() as group:
            outcomes = [(kind, group.create_task(is_forbidden(kind))) for kind in core.kinds]
    except* ReadFailed as failures:
        raise failures.exceptions[0] from None
    return [kind for kind, outcome in outcomes if outcome.result()]
