"""The nodes that muster tries last, as its leader has stored them."""

import time
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.model.calls import Call
from muster.model.objects import Kind, Object
from muster_plugins.suspect_nodes.record import ANNOTATION, LEASE_SUFFIX, Fault, Record

_LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases", Object)


async def suspect_nodes(client: Client, installs: Iterable[tuple[str, str]]) -> list[str] | None:
    """A phrase for each, latest first. None if the caller may not read them.

    An install is given as its namespace and its first scheduler name.
    """
    record, now = Record(), time.time()
    for namespace, scheduler in installs:
        reply = await client.send(Call("GET", _LEASE, namespace, f"{scheduler}-{LEASE_SUFFIX}"))
        if reply.status == 403:
            return None
        if reply.ok:
            with suppress(msgspec.DecodeError):
                text = reply.decode(Object).metadata.annotations.get(ANNOTATION, "")
                record.add(msgspec.json.decode(text, type=list[Fault]))
        elif reply.status != 404:
            raise KubeError(f"cannot read the suspect nodes: {reply.message}")
    record.expire(now)
    return [
        f"{each.node} ({each.reason}, pod {each.pod}, {each.until - now:.0f} s more)"
        for each in reversed(record.suspects.values())
    ]
