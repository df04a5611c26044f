"""Making and removing the claim that stands for a pod's extended resources.

Its name follows from the pod, so a lost reply or a new leader cannot leave two. A waiting pod's status names
the claim only while it exists, or the kubelet would wait for it on whichever node the pod gets in the end.
"""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import msgspec

from muster.framework import (
    MERGE_PATCH,
    POD,
    STRATEGIC_PATCH,
    Call,
    Cluster,
    Fields,
    Kind,
    Object,
    Pod,
    Rank,
    Reply,
    Retry,
    object_key,
    timestamp,
)
from muster_plugins.devices.api import API_VERSION, CLAIM, EXTENDED, FINALIZER, Claim, Json
from muster_plugins.devices.results import Grant
from muster_plugins.devices.writer import STRANDED_SECONDS, Writer

_TRIES = 3
_WAIT_SECONDS = 10
# The API server cuts a generated name's prefix to this length.
_PREFIX_LENGTH = 58
_BOUND = Reply(409, b"the pod is bound already")


class _Spec(Fields, frozen=True):
    node_name: str = ""


class _Status(Fields, frozen=True):
    extended_resource_claim_status: Json | None = None


class _Pod(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


_POD = Kind("v1", "Pod", "pods", _Pod)


def key_for(pod: Pod) -> str:
    suffix = hashlib.sha256(pod.uid.encode()).hexdigest()[:10]
    return object_key(pod.namespace, _prefix(pod) + suffix)


def _prefix(pod: Pod) -> str:
    return f"{pod.name}-extended-resources-"[:_PREFIX_LENGTH].rstrip(".")


class ExtendedClaims:
    def __init__(self, cluster: Cluster, writer: Writer, mappings_refused: Callable[[], None]) -> None:
        self._mappings_refused = mappings_refused
        self._cluster = cluster
        self._writer = writer
        self._claims = cluster.objects(CLAIM)
        self._tidying = cluster.reconciler(self._tidy)

    def left_over(self, claim: Claim) -> Pod | None:
        """Its pod, if that is this scheduler's and is neither bound nor being bound, or has finished.

        The controller manager of Kubernetes 1.34 leaves a finished pod its claim, and so its devices.
        """
        cluster, owner = self._cluster, claim.metadata.controller
        pod = cluster.pods.get(owner.uid) if owner and claim.extended else None
        if pod is None or cluster.placement(pod.uid):
            return None
        return pod if pod.shape.spec.scheduler_name in cluster.config.scheduler_names else None

    def review(self, key: str) -> None:
        claim = self._claims.get(key)
        if claim and claim.extended and self._cluster.leading and self.left_over(claim):
            self._tidying.mark(key, STRANDED_SECONDS)

    async def provide(self, pod: Pod, grant: Grant) -> tuple[Grant, int] | str:
        """Make the claim, allocate it and name it in the pod's status. Returns its grant and version."""
        made = await self._cluster.in_turn(grant.key, lambda: self._create(pod, grant))
        if isinstance(made, str):
            return f"cannot make resourceclaim {grant.key}: {made}"
        grant = replace(grant, uid=made.metadata.uid)
        version = await self._writer.reserve(pod, grant)
        return version if isinstance(version, str) else await self._announce(pod, grant) or (grant, version)

    async def remove(self, pod: Pod, key: str) -> str | None:
        """Unless the pod turns out to be bound. Returns what went wrong, or None."""
        problem = await self._cluster.in_turn(key, lambda: self._remove(pod, key))
        return problem and f"cannot remove resourceclaim {key}: {problem}"

    async def _tidy(self, key: str) -> None:
        async def remove() -> str | None:
            claim = self._claims.get(key)
            pod = self.left_over(claim) if claim else None
            return await self._remove(pod, key) if pod else None

        if await self._cluster.in_turn(key, remove):
            raise Retry

    async def _create(self, pod: Pod, grant: Grant) -> Claim | str:
        assert grant.extended is not None
        namespace, _, name = grant.key.partition("/")
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        metadata = {
            "name": name,
            "generateName": _prefix(pod),
            "annotations": {EXTENDED: "true"},
            "ownerReferences": [owner],
            "finalizers": [FINALIZER],
        }
        body = {
            "apiVersion": API_VERSION,
            "kind": CLAIM.name,
            "metadata": metadata,
            "spec": grant.extended.spec,
        }
        for _ in range(_TRIES):
            reply = await self._cluster.send(Call("POST", CLAIM, namespace, body=body, rank=Rank.BIND))
            if reply.ok:
                return await self._watched(reply.decode(Claim))
            # An earlier try's may be for another node, and a write to it may be adrift.
            if reply.status == 409 and (problem := await self._remove(pod, grant.key)):
                return problem
            if reply.status != 409 and not reply.transient:
                break
        return reply.message

    async def _watched(self, claim: Claim) -> Claim | str:
        """The account learns the fate of an allocation from the watch, so that must know the claim first."""
        key, uid = claim.metadata.key, claim.metadata.uid

        def shown() -> bool:
            return key in self._claims and self._claims[key].metadata.uid == uid

        seen = await self._cluster.until(shown, CLAIM, key, timeout=_WAIT_SECONDS)
        return claim if seen else "the watch has not shown it"

    async def _announce(self, pod: Pod, grant: Grant) -> str | None:
        assert grant.extended is not None
        cluster = self._cluster
        status = {
            "resourceClaimName": grant.key.partition("/")[2],
            "requestMappings": grant.extended.mappings,
        }

        def change(stored: _Pod) -> Call | Reply | None:
            if stored.status.extended_resource_claim_status == status:
                return None
            return _patch(stored, {"extendedResourceClaimStatus": status})

        known = cluster.pods.get(pod.uid, pod)
        identity = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid}
        start = msgspec.convert({"metadata": {**identity, "resourceVersion": known.resource_version}}, _Pod)
        stored = await cluster.update(_POD, start, change)
        if isinstance(stored, Reply):
            if stored.status == 422 and "requestMappings" in stored.message:
                self._mappings_refused()
            return f"cannot name resourceclaim {grant.key} in the pod's status: {stored.message}"
        if stored.status.extended_resource_claim_status is None:
            return "the API server drops status.extendedResourceClaimStatus: turn on DRAExtendedResource"
        # A bind names the pod's version, so it would be refused until the watch brings the new one.
        await cluster.until(lambda: cluster.pods.get(pod.uid) is not known, POD, pod.key, timeout=2)
        return None

    async def _remove(self, pod: Pod, key: str) -> str | None:
        cluster = self._cluster
        namespace, _, name = key.partition("/")
        reply = await cluster.send(Call("GET", CLAIM, namespace, name, rank=Rank.BIND))
        if not reply.ok:
            return None if reply.status == 404 else reply.message
        claim = reply.decode(Claim)
        owner = claim.metadata.controller
        if not (claim.extended and owner and owner.uid == pod.uid):
            return "it belongs to something else"
        if not pod.finished and (problem := await self._disown(pod)):
            return problem

        def unprotect(stored: Claim) -> Call | None:
            finalizers = [each for each in stored.metadata.finalizers if each != FINALIZER]
            metadata = {"resourceVersion": stored.metadata.resource_version, "finalizers": finalizers}
            call = Call(
                "PATCH", CLAIM, namespace, name, "", {"metadata": metadata}, MERGE_PATCH, rank=Rank.BIND
            )
            return call if stored.protected else None

        outcome = await cluster.update(CLAIM, claim, unprotect)
        if isinstance(outcome, Claim):
            body = {"preconditions": {"uid": claim.metadata.uid}}
            outcome = await cluster.send(Call("DELETE", CLAIM, namespace, name, body=body, rank=Rank.BIND))
        return None if outcome.ok or outcome.status == 404 else outcome.message

    async def _disown(self, pod: Pod) -> str | None:
        """Clear the pod's status. That write also voids any bind, or naming of the claim, that is adrift."""
        cluster = self._cluster

        def change(stored: _Pod) -> Call | Reply:
            condition = {"type": "PodScheduled", "status": "False", "lastProbeTime": timestamp(cluster.now())}
            return _patch(stored, {"extendedResourceClaimStatus": None, "conditions": [condition]})

        reply = await cluster.send(Call("GET", POD, pod.namespace, pod.name, rank=Rank.BIND))
        if reply.ok:
            stored = reply.decode(_Pod)
            outcome = await cluster.update(_POD, stored, change) if stored.metadata.uid == pod.uid else stored
            if not isinstance(outcome, Reply):
                return None
            reply = outcome
        return None if reply.status == 404 else reply.message


def _patch(pod: _Pod, status: Json) -> Call | Reply:
    if pod.spec.node_name:
        return _BOUND
    about = pod.metadata
    body = {"metadata": {"uid": about.uid, "resourceVersion": about.resource_version}, "status": status}
    return Call("PATCH", POD, about.namespace, about.name, "status", body, STRATEGIC_PATCH, rank=Rank.BIND)
