"""Finding objects as kubectl does, and the waiting pods that belong to one."""

from collections.abc import AsyncIterator
from typing import Any

import msgspec

from muster.inputs.mismatch import suggestion
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.listing import ReadFailed
from muster.kube.reading import list_objects
from muster.model.calls import Call
from muster.model.objects import AnyKind, Kind, Metadata, Object, OwnerReference

Json = dict[str, Any]

_DISCOVERY = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}
_DEEPEST_OWNER = 8


class NotFound(Exception):
    """The text is one line for the user."""


async def try_list(
    client: Client, api_version: str, plural: str, namespace: str = "", **query: str
) -> list[Json] | None:
    """None if the caller may not list them, or the server lacks the kind."""
    try:
        return await list_objects(client, Kind(api_version, "", plural, dict), namespace, query)
    except ReadFailed as failure:
        if failure.status in (403, 404):
            return None
        raise


class Lookup:
    def __init__(self, client: Client) -> None:
        self._client = client
        # Each kind, in its preferred version, with the words that name it.
        self._kinds: list[tuple[AnyKind, set[str]]] = []
        self._owners: dict[str, tuple[OwnerReference, ...]] = {}

    async def discover(self) -> None:
        for path in ("/api", "/apis"):
            reply, _ = await self._client.get(path, headers=_DISCOVERY)
            if not reply.ok:
                raise KubeError(f"cannot ask the API server what it serves: {reply.message}")
            for group in reply.json().get("items", ()):
                name, seen = group["metadata"].get("name", ""), set()
                for version in group["versions"]:
                    for entry in version.get("resources") or ():
                        plural, kind = entry["resource"], (entry.get("responseKind") or {}).get("kind", "")
                        if plural not in seen and entry.get("scope") == "Namespaced":
                            seen.add(plural)
                            words = {plural, kind.lower(), *entry.get("shortNames", ())}
                            words |= {f"{word}.{name}" for word in words}
                            api_version = f"{name}/{version['version']}".lstrip("/")
                            self._kinds.append((Kind(api_version, kind, plural, Object), words))
        # Several groups have a PodGroup, a Workload or a Job. muster's own and Kubernetes' come first.
        self._kinds.sort(key=lambda entry: entry[0].group not in ("", "muster.dev", "apps", "batch"))

    async def find(self, word: str, namespace: str, name: str) -> tuple[AnyKind, Json]:
        kinds = [kind for kind, words in self._kinds if word.lower() in words]
        if not kinds:
            known = [kind.name.lower() for kind, _ in self._kinds]
            raise NotFound(f"the server has no kind {word!r} in namespaces{suggestion(word.lower(), known)}")
        refusal = None
        for kind in kinds:
            reply = await self._client.send(Call("GET", kind, namespace, name))
            if reply.ok:
                return kind, reply.json()
            if reply.status != 404 and kind is kinds[0]:
                refusal = KubeError(reply.message)
        raise refusal or NotFound(f"there is no {kinds[0].name} {name!r} in the namespace {namespace}")

    async def belongs_to(self, manifest: Json, uid: str) -> bool:
        """Whether the object is the one with this UID, or is owned by it through any others."""
        if manifest["metadata"]["uid"] == uid:
            return True
        async for owner in self.owners(manifest):
            if owner.uid == uid:
                return True
        return False

    async def owners(self, manifest: Json) -> AsyncIterator[OwnerReference]:
        """Nearest first."""
        metadata = msgspec.convert(manifest["metadata"], Metadata)
        owners = metadata.owner_references
        for _ in range(_DEEPEST_OWNER):
            for owner in owners:
                yield owner
            owners = tuple(
                [above for owner in owners for above in await self._owners_of(metadata.namespace, owner)]
            )

    async def _owners_of(self, namespace: str, owner: OwnerReference) -> tuple[OwnerReference, ...]:
        if owner.uid not in self._owners:
            self._owners[owner.uid] = ()
            for kind, _ in self._kinds:
                if (kind.group, kind.name) == (owner.api_version.rpartition("/")[0], owner.kind):
                    reply = await self._client.send(Call("GET", kind, namespace, owner.name))
                    if reply.ok:
                        self._owners[owner.uid] = reply.decode(Object).metadata.owner_references
        return self._owners[owner.uid]
