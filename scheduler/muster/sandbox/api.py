"""An administrator's client that takes and gives plain dicts, for any kind that the server has.

It shares no code with the scheduler's own client, so that it can be used to check that one.
"""

import asyncio
import builtins
import json
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self
from urllib.parse import quote

import aiohttp

from muster.sandbox import Manifest, SandboxError
from muster.sandbox.control_plane import ControlPlane

# A manifest, or "Kind/name" or "Kind/namespace/name". Kind may be written "Kind.group".
Target = Manifest | str

_DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic": "application/strategic-merge-patch+json",
    "json": "application/json-patch+json",
    "apply": "application/apply-patch+yaml",
}


class ApiError(SandboxError):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"HTTP {status}: {message}")
        self.status = status
        self.message = message


@dataclass(frozen=True, slots=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    verbs: tuple[str, ...]

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str | None = None, name: str = "") -> str:
        path = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        if self.namespaced and namespace:
            path += f"/namespaces/{quote(namespace, safe='')}"
        return f"{path}/{self.plural}/{quote(name, safe='')}".rstrip("/")


class Api:
    """Use as an async context manager. The namespace is `default` wherever none is given."""

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self._resources: list[Resource] = []

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            self.plane.url,
            connector=aiohttp.TCPConnector(ssl=self.plane.ssl, limit=32),
            headers={"Authorization": f"Bearer {self.plane.token}", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(total=None, sock_read=120),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: Any = None,
        *,
        params: dict[str, str] | None = None,
        content_type: str = "application/json",
        accept: str = "application/json",
    ) -> Any:
        data = None if body is None else json.dumps(body).encode()
        headers = {"Content-Type": content_type, "Accept": accept}
        while True:
            async with self._session.request(
                method, path, data=data, params=params, headers=headers
            ) as reply:
                text = await reply.text()
            # A cache that is still filling answers so. A refused eviction does too, and must be seen.
            if reply.status != 429 or method != "GET":
                break
            await asyncio.sleep(0.2)
        answer = json.loads(text) if reply.content_type == "application/json" else text
        if reply.status >= 300:
            cause = answer.get("message", text) if isinstance(answer, dict) else text
            raise ApiError(reply.status, f"{method} {path}: {cause}")
        return answer

    async def discover(self) -> builtins.list[Resource]:
        """Every kind that is served now, in each of its versions, the preferred one first."""
        self._resources = [
            Resource(
                f"{group['metadata'].get('name', '')}/{version['version']}".lstrip("/"),
                resource["responseKind"]["kind"],
                resource["resource"],
                resource["scope"] == "Namespaced",
                tuple(resource["verbs"]),
            )
            for root in ("/api", "/apis")
            for group in (await self.request("GET", root, accept=_DISCOVERY))["items"]
            for version in group["versions"]
            for resource in version.get("resources", ())
            if resource.get("responseKind")
        ]
        return self._resources

    async def resource(self, kind: str, api_version: str | None = None) -> Resource:
        """A bare kind that several groups serve means the core group's, or else muster's."""
        for refresh in (False, True):
            matches = [
                each
                for each in (await self.discover() if refresh else self._resources)
                if kind in (each.kind, f"{each.kind}.{each.group}")
                and api_version in (None, each.api_version)
            ]
            if matches:
                return min(matches, key=lambda each: (each.group != "", each.group != "muster.dev"))
        raise ApiError(404, f"the server has no kind {kind} in {api_version or 'any group'}")

    async def locate(self, target: Target) -> tuple[Resource, str, str]:
        if isinstance(target, str):
            kind, *namespaces, name = target.split("/")
            return await self.resource(kind), namespaces[0] if namespaces else "default", name
        metadata = target["metadata"]
        resource = await self.resource(target["kind"], target.get("apiVersion"))
        return resource, metadata.get("namespace") or "default", metadata.get("name", "")

    async def path(self, target: Target, subresource: str = "") -> str:
        resource, namespace, name = await self.locate(target)
        return f"{resource.path(namespace, name)}/{subresource}".rstrip("/")

    async def create(self, manifest: Manifest, *, dry_run: bool = False) -> Manifest:
        """Refuses unknown fields, as kubectl does."""
        resource, namespace, _ = await self.locate(manifest)
        params = {"fieldValidation": "Strict", **({"dryRun": "All"} if dry_run else {})}
        created: Manifest = await self.request("POST", resource.path(namespace), manifest, params=params)
        return created

    async def apply(self, manifest: Manifest) -> Manifest:
        return await self.patch(manifest, manifest, type="apply")

    async def get(self, target: Target) -> Manifest:
        found: Manifest = await self.request("GET", await self.path(target))
        return found

    async def find(self, target: Target) -> Manifest | None:
        """Like `get`, but None if there is no such object."""
        with ignoring(404):
            return await self.get(target)
        return None

    async def list(
        self, kind: str, namespace: str | None = None, *, labels: str = "", fields: str = ""
    ) -> builtins.list[Manifest]:
        """In all namespaces, unless given one."""
        resource = await self.resource(kind)
        params = {"labelSelector": labels, "fieldSelector": fields}
        items = (await self.request("GET", resource.path(namespace), params=params))["items"]
        return [{"apiVersion": resource.api_version, "kind": resource.kind, **item} for item in items]

    async def patch(self, target: Target, patch: Any, *, subresource: str = "", type: str = "") -> Manifest:
        """A merge patch, or a JSON patch if given a list. `type` may also be "strategic"."""
        type = type or ("json" if isinstance(patch, builtins.list) else "merge")
        params = {"fieldManager": "sandbox", **({"force": "true"} if type == "apply" else {})}
        path = await self.path(target, subresource)
        patched: Manifest = await self.request(
            "PATCH", path, patch, params=params, content_type=_PATCH_TYPES[type]
        )
        return patched

    async def patch_status(self, target: Target, status: Manifest, *, type: str = "") -> Manifest:
        return await self.patch(target, {"status": status}, subresource="status", type=type)

    async def delete(self, target: Target, **options: Any) -> None:
        """As `kubectl delete --wait=false`: a bound pod stays until its node lets it go."""
        await self.request("DELETE", await self.path(target), {"propagationPolicy": "Background", **options})

    async def remove(self, target: Target) -> None:
        """Deletes at once, past the grace period and finalizers. An object that is gone is no error."""
        with ignoring(404):
            options = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
            left = await self.request("DELETE", await self.path(target), options)
            if left["metadata"].get("finalizers"):
                await self.patch(target, {"metadata": {"finalizers": None}})

    async def follow(self, kind: str) -> AsyncIterator[tuple[Manifest, bool]]:
        """Yields (object, gone) for all that exist and then for each change, across server restarts."""
        known: dict[str, Manifest] = {}
        while True:
            with suppress(aiohttp.ClientError, ApiError, TimeoutError):
                path = (await self.resource(kind)).path()
                listed = await self.request("GET", path)
                current = {item["metadata"]["uid"]: item for item in listed["items"]}
                for uid in known.keys() - current.keys():
                    yield known[uid], True
                known = current
                for item in current.values():
                    yield item, False
                async for item, gone in self._watch(path, listed["metadata"]["resourceVersion"]):
                    known[item["metadata"]["uid"]] = item
                    if gone:
                        del known[item["metadata"]["uid"]]
                    yield item, gone
            await asyncio.sleep(0.5)

    async def _watch(self, path: str, version: str) -> AsyncIterator[tuple[Manifest, bool]]:
        params = {"watch": "true", "resourceVersion": version}
        async with self._session.get(path, params=params, timeout=aiohttp.ClientTimeout(total=None)) as reply:
            reply.raise_for_status()
            async for line in lines(reply.content):
                event = json.loads(line)
                if event["type"] == "ERROR":
                    return
                yield event["object"], event["type"] == "DELETED"


async def lines(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """Unlike aiohttp's own line reader, this has no limit on length."""
    rest = b""
    async for chunk in stream.iter_any():
        *whole, rest = (rest + chunk).split(b"\n")
        for line in whole:
            yield line


class ignoring(suppress):  # noqa: N801
    """Suppresses the API errors that have one of these statuses."""

    def __init__(self, *statuses: int) -> None:
        self._statuses = statuses

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> bool:
        return isinstance(error, ApiError) and error.status in self._statuses
