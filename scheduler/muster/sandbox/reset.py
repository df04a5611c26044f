"""Returns a cluster to how it started, much faster than starting another."""

import asyncio
from collections.abc import Sequence

from muster.sandbox import Manifest
from muster.sandbox.api import Resource, ignoring
from muster.sandbox.cluster import Cluster
from muster.sandbox.waiting import eventually

_METADATA_ONLY = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
_KEPT_BY_THE_SERVER = {"APIService", "IPAddress", "ServiceCIDR"}
_AT_ONCE = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
_ADMISSION = "admissionregistration.k8s.io"
# The API server reloads admission policies once a second, and does not say when it has.
_POLICY_RELOAD_SECONDS = 1.2

Contents = dict[Resource, list[Manifest]]


class Baseline:
    """What a cluster holds at the first `restore`, plus `installed`, which is put back if it is changed."""

    def __init__(self, installed: Sequence[Manifest] = ()) -> None:
        self._installed = installed
        self._original: set[tuple[str, str, str]] = set()
        self._versions: dict[tuple[str, str, str], str] = {}

    async def restore(self, cluster: Cluster) -> None:
        if not self._original:
            await self._install(cluster)
            contents = await _contents(cluster)
            self._original = {_key(kind.kind, each) for kind, found in contents.items() for each in found}
        else:
            await eventually(lambda: self._sweep(cluster), "the cluster to be empty", timeout=180)

    async def _install(
        self, cluster: Cluster, versions: dict[tuple[str, str, str], str] | None = None
    ) -> None:
        for manifest in self._installed:
            key = _key(manifest["kind"], manifest["metadata"])
            if versions is not None and versions.get(key) == self._versions[key]:
                continue
            if manifest["kind"] == "CustomResourceDefinition":
                await cluster.install_crds(manifest)
            else:
                await cluster.apply(manifest)
            self._versions[key] = (await cluster.get(manifest))["metadata"]["resourceVersion"]

    async def _sweep(self, cluster: Cluster) -> bool:
        """Removes one layer of what was added. True if there was nothing."""
        contents = await _contents(cluster)
        added = {
            kind: extra
            for kind, found in contents.items()
            if (extra := [each for each in found if not self._is_original(kind, each)])
        }
        if not added:
            await self._install(
                cluster,
                {
                    _key(k.kind, each): each["resourceVersion"]
                    for k, found in contents.items()
                    for each in found
                },
            )
            await _clear_default_namespace(cluster)
            return True
        # A namespace or a CRD goes once it is empty, and a policy first, since it may forbid the rest.
        first = min(map(_layer, added))
        layer = sorted((kind for kind in added if _layer(kind) == first), key=lambda kind: kind.kind == "Pod")
        for kind in layer:
            await _remove(cluster, kind, added[kind], everything=len(added[kind]) == len(contents[kind]))
        if first == 0:
            await asyncio.sleep(_POLICY_RELOAD_SECONDS)
        return False

    def _is_original(self, kind: Resource, metadata: Manifest) -> bool:
        made_later = (kind.kind, metadata["name"]) == ("ServiceAccount", "default") or (
            metadata.get("namespace") == "kube-system"
            and (kind.kind == "ConfigMap" or metadata["name"].startswith("apiserver-"))
        )
        return made_later or _key(kind.kind, metadata) in self._original


def _key(kind: str, metadata: Manifest) -> tuple[str, str, str]:
    return kind, metadata.get("namespace", ""), metadata["name"]


def _layer(kind: Resource) -> int:
    if kind.group == _ADMISSION:
        return 0
    return 2 if kind.kind in ("Namespace", "CustomResourceDefinition") else 1


async def _contents(cluster: Cluster) -> Contents:
    kinds: dict[tuple[str, str], Resource] = {}
    for kind in await cluster.discover():
        if "delete" in kind.verbs and kind.kind not in _KEPT_BY_THE_SERVER and kind.group != "events.k8s.io":
            kinds.setdefault((kind.group, kind.kind), kind)

    async def metadata(kind: Resource) -> list[Manifest]:
        with ignoring(404):
            found = await cluster.request("GET", kind.path(), accept=_METADATA_ONLY)
            return [each["metadata"] for each in found["items"] or ()]
        return []

    return dict(zip(kinds.values(), await asyncio.gather(*map(metadata, kinds.values())), strict=True))


async def _remove(cluster: Cluster, kind: Resource, objects: list[Manifest], *, everything: bool) -> None:
    in_bulk = everything and "deletecollection" in kind.verbs

    async def call(method: str, path: str, body: Manifest) -> None:
        content_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        with ignoring(404, 409, 504):  # the next sweep sees whatever is left
            await cluster.request(method, path, body, content_type=content_type)

    async def remove(metadata: Manifest) -> None:
        path = kind.path(metadata.get("namespace"), metadata["name"])
        if not in_bulk:
            await call("DELETE", path, _AT_ONCE)
        if metadata.get("finalizers") and kind.kind != "CustomResourceDefinition":
            await call("PATCH", path, {"metadata": {"finalizers": None}})
        if kind.kind == "Namespace":  # its controller would take five seconds to see that it is empty
            await call("PUT", f"{path}/finalize", {"metadata": {"name": metadata["name"]}, "spec": {}})

    if in_bulk:
        for namespace in {each.get("namespace") for each in objects}:
            await call("DELETE", kind.path(namespace), _AT_ONCE)
    await asyncio.gather(*map(remove, objects))


async def _clear_default_namespace(cluster: Cluster) -> None:
    await cluster.patch("Namespace/default", {"metadata": {"labels": None, "annotations": None}})
