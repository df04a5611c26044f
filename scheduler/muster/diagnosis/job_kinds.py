"""Whether the descriptions of operators' kinds agree with this cluster's CRDs and objects."""

from collections.abc import Iterator

import msgspec

from muster.controllers.jobs.kinds import Kinds
from muster.diagnosis.lookup import Json, try_list
from muster.kube.client import Client
from muster.model.calls import Call
from muster.model.job_kind import CustomObject, JobKind, is_field
from muster.model.objects import AnyKind, Kind

_CRD = Kind(
    "apiextensions.k8s.io/v1", "CustomResourceDefinition", "customresourcedefinitions", dict, namespaced=False
)
_SAMPLE = 200


async def faults(client: Client, described: JobKind) -> list[str]:
    """Of a kind that the server has. What the caller may not read is not checked."""
    found: list[str] = []
    reply = await client.send(Call("GET", _CRD, name=str(described.watched)))
    for version in reply.json()["spec"]["versions"] if reply.ok else ():
        if described.api_version.endswith(f"/{version['name']}"):
            found += _schema_faults(described, version["schema"]["openAPIV3Schema"])
    kinds = await reader_of(client, described)
    for stored in (await _all(client, described.watched))[-_SAMPLE:]:
        if (job := kinds.read(described.watched, stored)).problem and job.queue:
            return [*found, f"{stored.metadata.key}: {job.problem}"]
    return found


async def reader_of(client: Client, described: JobKind, namespace: str = "") -> Kinds:
    """With the other objects that the kind is read with, such as runtimes, as far as the caller sees them."""
    others = {
        (each.watched, one.metadata.key): one
        for each in described.reads
        for one in await _all(client, each.watched, namespace if each.namespaced else "")
    }
    return Kinds([described], lambda kind, key: others.get((kind, key)))


async def _all(client: Client, kind: AnyKind, namespace: str = "") -> list[CustomObject]:
    found = await try_list(client, kind.api_version, kind.plural, namespace)
    return msgspec.convert(found or [], list[CustomObject])


def _schema_faults(described: JobKind, schema: Json) -> Iterator[str]:
    paths = [("suspend", described.suspend), *described.expressions()] if not described.expand else []
    for key, path in paths:
        if is_field(path) and not _allows(schema, path.split(".")):
            yield f"{key} is {path}, and the CRD has no such field"


def _allows(schema: Json, parts: list[str]) -> bool:
    if not parts:
        return True
    inner = schema.get("properties", {}).get(parts[0], schema.get("additionalProperties"))
    if isinstance(inner, dict):
        return _allows(inner, parts[1:])
    return bool(inner or schema.get("x-kubernetes-preserve-unknown-fields"))
