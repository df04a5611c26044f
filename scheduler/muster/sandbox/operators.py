"""Operators' kinds in a sandbox: CRDs that accept any fields, and one stand-in for their controllers."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import Self

import aiohttp
import msgspec

from muster.controllers.jobs.kinds import Kinds
from muster.model.job_kind import CustomObject, JobKind
from muster.model.objects import AnyKind
from muster.offline import values
from muster.offline.operators import next_step
from muster.sandbox import Manifest
from muster.sandbox.api import ApiError, ignoring
from muster.sandbox.cluster import Cluster

_RETRY_SECONDS = 1


def open_crd(kind: AnyKind) -> Manifest:
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": kind.api_version.partition("/")[2], "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        # The server asks this of a group under k8s.io, as Spark's is.
        "metadata": {"name": str(kind), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
        "spec": {
            "group": kind.group,
            "names": {"kind": kind.name, "plural": kind.plural},
            "scope": "Namespaced" if kind.namespaced else "Cluster",
            "versions": [{**version, "subresources": {"status": {}}}],
        },
    }


class Operators:
    """Use as an async context manager. With `only`, it serves just those kinds, by name."""

    def __init__(
        self, cluster: Cluster, configured: Sequence[JobKind] = (), only: Sequence[str] = ()
    ) -> None:
        self._cluster = cluster
        self._kinds = kinds = Kinds(configured, lambda kind, key: self._read.get((kind, key)))
        self._served = [kind for kind in kinds.described if not only or kind.name in only]
        self._served += [kind for kind, jobs in kinds.readers.items() if set(jobs) & set(self._served)]
        self._read: dict[tuple[AnyKind, str], CustomObject] = {}
        self._jobs: dict[str, tuple[AnyKind, Manifest]] = {}
        self._pods: defaultdict[str, dict[str, Manifest]] = defaultdict(dict)  # by owner, then by UID
        self._stale: dict[str, None] = {}
        self._changed = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    async def __aenter__(self) -> Self:
        have = {each["metadata"]["name"] for each in await self._cluster.list("CustomResourceDefinition")}
        await self._cluster.install_crds(*(open_crd(kind) for kind in self._served if str(kind) not in have))
        loops = [*map(self._follow, self._served), self._follow_pods(), self._work()]
        self._tasks = [asyncio.create_task(loop) for loop in loops]
        return self

    async def __aexit__(self, *_: object) -> None:
        self.check_running()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def check_running(self) -> None:
        for task in self._tasks:
            if task.done():
                task.result()

    def _mark(self, uid: str) -> None:
        self._stale[uid] = None
        self._changed.set()

    async def _follow(self, kind: AnyKind) -> None:
        async for found, gone in self._cluster.follow(values.id_of(kind)):
            uid = found["metadata"]["uid"]
            if kind in self._kinds.readers:
                self._read[kind, values.key_of(found)] = msgspec.convert(found, CustomObject)
            elif gone:
                self._jobs.pop(uid, None)
                self._pods.pop(uid, None)
            else:
                self._jobs[uid] = kind, {**found, "apiVersion": kind.api_version, "kind": kind.name}
                self._mark(uid)

    async def _follow_pods(self) -> None:
        async for pod, gone in self._cluster.follow("Pod"):
            if (owner := values.controller_of(pod)).get("kind") in self._kinds.names:
                pods = self._pods[owner["uid"]]
                pods[pod["metadata"]["uid"]] = {**pod, "apiVersion": "v1", "kind": "Pod"}
                if gone:
                    del pods[pod["metadata"]["uid"]]
                self._mark(owner["uid"])

    async def _work(self) -> None:
        while await self._changed.wait():
            self._changed.clear()
            stale, self._stale = self._stale, {}
            for uid in stale:
                with suppress(aiohttp.ClientError, ApiError, TimeoutError):
                    await self._reconcile(uid)
                    continue
                asyncio.get_running_loop().call_later(_RETRY_SECONDS, self._mark, uid)

    async def _reconcile(self, uid: str) -> None:
        if uid not in self._jobs:
            return
        kind, stored = self._jobs[uid]
        job = self._kinds.read(kind, msgspec.convert(stored, CustomObject))
        step = next_step(job, stored, list(self._pods[uid].values()), time.time())
        for pod in step.delete:
            with ignoring(404, 409):
                await self._cluster.delete(pod, preconditions={"uid": pod["metadata"]["uid"]})
        for pod in step.create:
            with ignoring(409):
                await self._cluster.create(pod)
        if step.status:
            await self._cluster.patch_status(stored, step.status)
