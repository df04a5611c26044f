"""The writes that give a claim its volume before the pod is bound, and the wait for their effect."""

from collections.abc import Callable
from typing import Any, TypeVar

from muster.framework import MERGE_PATCH, AnyKind, Call, Cluster, Kind, Metadata, Rank, Reply, Retry
from muster_plugins.volumes.mounts import Choice, Mounted, Mounts
from muster_plugins.volumes.objects import CLAIM, SELECTED_NODE, VOLUME, Claim, PersistentVolume
from muster_plugins.volumes.storage import Storage

T = TypeVar("T", Claim, PersistentVolume)

_WATCH_LAG_SECONDS = 5
_REMEMBERED_FAILURES = 64


class Binding:
    def __init__(self, cluster: Cluster, storage: Storage, mounted: Mounted, timeout: float) -> None:
        self._cluster = cluster
        self._storage = storage
        self._mounted = mounted
        self._timeout = timeout
        # For each claim that is still unbound, the nodes for which no volume was made, the latest last.
        self.failed_on: dict[str, list[str]] = {}
        self._abandoned = cluster.reconciler(self._free_abandoned)

    async def prepare(self, mounts: Mounts, choices: tuple[Choice, ...], node_name: str) -> str | None:
        deadline = self._cluster.now() + self._timeout
        if choices:
            problems = await self._cluster.gather(self._fulfil(choice, deadline) for choice in choices)
            if problem := next(filter(None, problems), None):
                return problem
        # The volume that was made, or that the claim got meanwhile, may not be where the plan expected.
        claims, node = self._storage.claims_of(mounts), self._cluster.nodes.get(node_name)
        if not isinstance(claims, list):
            return claims.message
        for claim in claims:
            if not claim.bound:
                return f'persistentvolumeclaim "{claim.metadata.name}" has no volume yet'
            reach = self._storage.volumes[claim.spec.volume_name].reach
            if node and reach is not None and not any(selector.matches(node.labels) for selector in reach):
                return f'persistentvolumeclaim "{claim.metadata.name}" cannot be used on {node_name}'
        return None

    async def unprepare(self, choices: tuple[Choice, ...]) -> None:
        """Calls off provisioning. A volume that a claim already has is kept, since it may hold data."""
        for choice in choices:
            if choice.node:
                await self._deselect(choice.claim, choice.node)

    def watch_for_abandonment(self, claim: Claim) -> None:
        """A leader may have died after selecting a node that the pod can no longer use."""
        if claim.selected_node and not claim.bound:
            self._abandoned.mark((claim.metadata.key, claim.selected_node), self._timeout)

    async def _free_abandoned(self, selection: tuple[str, str]) -> None:
        if selection[0] not in self._mounted.planned and not await self._deselect(*selection):
            raise Retry

    async def _fulfil(self, choice: Choice, deadline: float) -> str | None:
        storage, cluster, key = self._storage, self._cluster, choice.claim
        name = key.partition("/")[2]
        if problem := await (self._reserve(choice) if choice.volume else self._select(choice)):
            return f'cannot get a volume for persistentvolumeclaim "{name}": {problem}'

        def settled() -> bool:
            claim = storage.claims.get(key)
            return (
                claim is None
                or claim.bound
                or (bool(choice.node) and not claim.selected_node and not claim.spec.volume_name)
            )

        in_time = await cluster.until(settled, CLAIM, key, timeout=deadline - cluster.now())
        claim = storage.claims.get(key)
        if claim is None:
            return f'persistentvolumeclaim "{name}" was deleted'
        if claim.bound:
            volume = claim.spec.volume_name
            await cluster.until(lambda: volume in storage.volumes, VOLUME, volume, timeout=_WATCH_LAG_SECONDS)
            return None
        if choice.node:
            earlier = [node for node in self.failed_on.get(key, ()) if node != choice.node]
            self.failed_on[key] = [*earlier[-_REMEMBERED_FAILURES:], choice.node]
        if in_time:
            return f'provisioning failed for persistentvolumeclaim "{name}" on {choice.node}'
        return f'persistentvolumeclaim "{name}" was not bound within {self._timeout:g} s'

    async def _reserve(self, choice: Choice) -> str | None:
        """Points the volume at the claim. Its version is a precondition, so it is never given out twice."""
        lost = Reply(409, f'persistentvolume "{choice.volume}" was taken or deleted'.encode())

        def change(volume: PersistentVolume) -> Call | Reply | None:
            claim = self._storage.claims.get(choice.claim)
            if claim is None or claim.bound or volume.points_at(claim):
                return None
            if volume.spec.claim_ref is not None:
                return lost
            own = claim.metadata
            ref = {"apiVersion": "v1", "kind": CLAIM.name, "namespace": own.namespace, "name": own.name}
            annotations = {"pv.kubernetes.io/bound-by-controller": "yes"}
            return _patch(VOLUME, volume.metadata, annotations, spec={"claimRef": {**ref, "uid": own.uid}})

        return await self._update(VOLUME, choice.volume, change, if_gone=lost.message)

    async def _select(self, choice: Choice) -> str | None:
        def change(claim: Claim) -> Call | None:
            done = claim.spec.volume_name or claim.selected_node
            return None if done else _patch(CLAIM, claim.metadata, {SELECTED_NODE: choice.node})

        return await self._update(CLAIM, choice.claim, change)

    async def _deselect(self, key: str, node: str) -> bool:
        def change(claim: Claim) -> Call | None:
            done = claim.spec.volume_name or claim.selected_node != node
            return None if done else _patch(CLAIM, claim.metadata, {SELECTED_NODE: None})

        return await self._update(CLAIM, key, change) is None

    async def _update(
        self, kind: Kind[T], key: str, change: Callable[[T], Call | Reply | None], if_gone: str | None = None
    ) -> str | None:
        """Returns once the watch has shown the outcome, so that the next look at the object is not stale."""
        objects = self._cluster.objects(kind)
        stored = await self._cluster.update(kind, objects[key], change) if key in objects else Reply(404)
        if isinstance(stored, Reply):
            return if_gone if stored.status == 404 else stored.message
        version = int(stored.metadata.resource_version)

        def shown() -> bool:
            return key not in objects or int(objects[key].metadata.resource_version) >= version

        await self._cluster.until(shown, kind, key, timeout=self._timeout)
        return None


def _patch(kind: AnyKind, of: Metadata, annotations: dict[str, Any], **rest: object) -> Call:
    body = {"metadata": {"resourceVersion": of.resource_version, "annotations": annotations}, **rest}
    return Call("PATCH", kind, of.namespace, of.name, "", body, MERGE_PATCH, rank=Rank.BIND)
