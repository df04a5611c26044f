"""Writing allocations and reservations, and taking them back.

Every such write names the claim's version. So one that is adrift is void once the claim has changed.
"""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from muster.framework import (
    MERGE_PATCH,
    POD,
    STRATEGIC_PATCH,
    Call,
    Cluster,
    Pod,
    Rank,
    Reply,
    Retry,
    backoff,
    timestamp,
)
from muster_plugins.devices import protobuf, readiness
from muster_plugins.devices.account import Account
from muster_plugins.devices.api import CLAIM, FINALIZER, MAX_PODS_PER_CLAIM, Claim, Json
from muster_plugins.devices.results import Grant
from muster_plugins.devices.supply import Supply

_CONFIRMED = "muster.dev/reservation-confirmed"
_TRIES = 12
_FAILURES = 3
_PAUSE_SECONDS = 0.05
_WAIT_SECONDS = 10
# How long a pod that is not being bound may keep a reservation. It may yet use it.
STRANDED_SECONDS = 2
# The API server ends every request within this time.
_ADRIFT_SECONDS = 60


class Writer:
    def __init__(
        self, cluster: Cluster, supply: Supply, account: Account, naming: Callable[[str], Iterable[str]]
    ) -> None:
        """`naming` gives the UIDs of waiting pods that name a claim."""
        self._naming = naming
        self._cluster = cluster
        self._supply = supply
        self._account = account
        self._claims = cluster.objects(CLAIM)
        self._tidying = cluster.reconciler(self._tidy)
        # By claim key. Pods that share a claim write for each other, or most of their writes would conflict.
        self._joining: dict[str, dict[str, Json]] = {}
        self._leaving: dict[str, set[str]] = {}
        self._unwanted: dict[str, str | None] = {}
        # The reservations for PodGroups that are known to stand: the group's UID, the grant and the version.
        self._for_groups: dict[str, tuple[str, Grant, int]] = {}
        # The versions on which an earlier leader's allocation may still land, and until when.
        self._suspect: dict[str, int] = {}
        self._suspect_until = 0.0

    def begin(self, foreign: Collection[str]) -> None:
        """Clear up after an earlier leader. `foreign` has the claims of other schedulers' waiting pods."""
        self._suspect_until = self._cluster.now() + _ADRIFT_SECONDS
        for key, claim in self._claims.items():
            if claim.protected and claim.status.allocation is None and key not in foreign:
                self._suspect[key] = claim.version
                # Not left to the work queue, which waits for gangs that are being rolled forward.
                self._cluster.spawn(self._give_back(key))
            self.review(key)

    def review(self, key: str) -> None:
        """The claim has changed, or one of its pods has lost its placement."""
        claim = self._claims.get(key)
        if key in self._suspect and (claim is None or claim.version > self._suspect[key]):
            del self._suspect[key]
        if known := self._for_groups.get(key):
            group, _, version = known
            if claim is None or (claim.version > version and group not in claim.consumers):
                del self._for_groups[key]
        if self._cluster.leading and claim and not claim.extended and self._stranded(claim):
            self._tidying.mark(key, STRANDED_SECONDS)

    def came_to_nothing(self, grant: Grant) -> None:
        """If only a write was keeping these devices, they are free now, and no event tells of that."""
        if not self._account.counted_on(grant.uid):
            for unit in self._cluster.waiting():
                if any(self._account.counts(pod.shape) for pod in unit.pods):
                    self._cluster.wake(unit.key)

    def deallocate(self, key: str, group: str | None = None, after: float = 0) -> None:
        """Clear the allocation unless a placed pod has come to use it. This group's reservation goes too."""
        self._unwanted[key] = group
        self._tidying.mark(key, after)

    async def reserve(self, pod: Pod, grant: Grant, group: Json | None = None) -> int | str:
        """For the pod, or for its PodGroup. Returns the claim's version by then, or what went wrong."""
        if group:
            outcome = await self._cluster.in_turn(grant.key, lambda: self._reserve_once(pod, grant, group))
        else:
            joining = self._joining.setdefault(grant.key, {})
            consumer = joining[pod.uid] = {"resource": "pods", "name": pod.name, "uid": pod.uid}
            try:
                outcome = await self._reserve(pod, grant, consumer)
            finally:
                joining.pop(pod.uid, None)
                if not joining and self._joining.get(grant.key) is joining:
                    del self._joining[grant.key]
        return f"resourceclaim {grant.key}: {outcome}" if isinstance(outcome, str) else outcome

    async def withdraw(self, pod: Pod, keys: list[str]) -> None:
        reply = await self._send(Call("GET", POD, pod.namespace, pod.name))
        if reply.ok:
            stored = reply.json()
            if stored["metadata"]["uid"] == pod.uid and stored["spec"].get("nodeName"):
                return
        for key in keys:
            leaving = self._leaving.setdefault(key, set())
            if reply.ok or reply.status == 404:
                leaving.add(pod.uid)
            try:
                await self._give_back(key)
            finally:
                leaving.discard(pod.uid)
                if not leaving and self._leaving.get(key) is leaving:
                    del self._leaving[key]

    async def _reserve_once(self, pod: Pod, grant: Grant, group: Json) -> int | str:
        """The first member writes for all."""
        uid, known, version = self._for_groups.get(grant.key, ("", grant, 0))
        if uid == group["uid"] and known.uid == grant.uid and known.takes_same(grant):
            return version
        outcome = await self._reserve(pod, grant, group)
        if isinstance(outcome, int):
            self._for_groups[grant.key] = group["uid"], grant, outcome
        return outcome

    async def _reserve(self, pod: Pod, grant: Grant, consumer: Json) -> int | str:
        uid = consumer["uid"]
        read: Claim | None = None
        problem, failures = "it keeps changing", 0
        for _ in range(_TRIES):
            claim = self._newest(grant, read)
            if claim and claim.status.allocation is None and self._obstacle(grant):
                await self._cluster.until(lambda: not self._obstacle(grant), CLAIM, timeout=_WAIT_SECONDS)
                claim = self._newest(grant, read)
            if claim is None:
                return "it was deleted"
            if pod.uid not in self._cluster.pods:
                return "its pod was deleted"
            if objection := self._objection(claim, uid, grant):
                return objection
            reply = await self._advance(claim, consumer, grant)
            if reply.ok:
                read = reply.decode(Claim)
                if uid in read.consumers:
                    return self._objection(read, uid, grant) or read.version
                continue
            if reply.status != 409:
                problem, failures = reply.message, failures + 1
                if failures == _FAILURES or not reply.transient:
                    break
                await self._cluster.sleep(backoff(failures, 2 * _PAUSE_SECONDS, _WAIT_SECONDS))
            reply = await self._send(_call("GET", grant.key))
            if reply.ok:
                read = reply.decode(Claim)
        return problem

    def _newest(self, grant: Grant, read: Claim | None) -> Claim | None:
        watched = self._claims.get(grant.key)
        claim = read if watched and read and read.version > watched.version else watched
        return claim if claim and claim.metadata.uid == grant.uid else None

    def _obstacle(self, grant: Grant) -> str | None:
        """What must pass before these devices may be allocated."""
        if self._suspect and self._cluster.now() < self._suspect_until:
            return f"an earlier leader may still be allocating {next(iter(self._suspect))}"
        if self._published(grant) and not self._account.has_room(grant):
            return "another claim has not released its devices yet"
        return None

    def _published(self, grant: Grant) -> bool:
        return all(result.id in self._supply.devices for result in grant.results)

    def _objection(self, claim: Claim, consumer: str, grant: Grant) -> str | None:
        if claim.metadata.deleting:
            return "it is being deleted"
        if claim.status.allocation is None:
            if not self._published(grant):
                return "its devices are no longer published"
            return readiness.tainted(self._supply, grant, "NoSchedule", "NoExecute") or self._obstacle(grant)
        stored = Grant.of(claim, claim.status.allocation)
        if not stored.takes_same(grant) or stored.nodes != grant.nodes:
            return "it was given other devices in the meantime"
        full = len(set(claim.consumers) - {consumer}) >= MAX_PODS_PER_CLAIM
        return f"it is in use by {MAX_PODS_PER_CLAIM} pods" if full else None

    async def _advance(self, claim: Claim, consumer: Json, grant: Grant) -> Reply:
        """Make the next write that the claim lacks."""
        consumers = claim.consumers
        if consumer["uid"] in consumers:
            # This version may be stale, or about to be released by a write that is adrift. Changing
            # the claim voids such a write, and the reply tells how the claim really is.
            note = f"{timestamp(self._cluster.now(), micro=True)} {claim.version}"
            return await self._edit(claim, "", annotations={_CONFIRMED: note})
        if claim.status.allocation is None and not claim.protected:
            return await self._set_finalizers(claim, [*claim.metadata.finalizers, FINALIZER])
        joining = {consumer["uid"]: consumer, **self._joining.get(grant.key, {})}
        added = [each for uid, each in joining.items() if uid not in consumers]
        status: Json = {"reservedFor": [*claim.status.reserved_for, *added][:MAX_PODS_PER_CLAIM]}
        if claim.status.allocation is not None:
            return await self._set_status(claim, status)
        status["allocation"] = grant.allocation
        if any(result.binding_conditions for result in grant.results):
            status["allocation"] = {**grant.allocation, "allocationTimestamp": timestamp(self._cluster.now())}
        write = self._account.sending(grant, claim.version)
        reply = await self._set_status(claim, status)
        if not reply.ok and not reply.uncertain:
            self._account.forget(write)
            self.came_to_nothing(grant)
        return reply

    def _stranded(self, claim: Claim) -> list[Pod]:
        """This scheduler's pods that have the claim, though they are not being bound."""
        cluster = self._cluster
        uids = claim.consumers
        if self._unwanted.get(claim.metadata.key) in uids:
            uids += self._naming(claim.metadata.key)
        pods = (cluster.pods.get(uid) for uid in dict.fromkeys(uids) if cluster.placement(uid) is None)
        names = cluster.config.scheduler_names
        return [
            p for p in pods if p and not p.node and not p.finished and p.shape.spec.scheduler_name in names
        ]

    async def _tidy(self, key: str) -> None:
        claim = self._claims.get(key)
        asked = key in self._unwanted
        stranded = self._stranded(claim) if claim else []
        unbound = await self._cluster.gather(map(self._keep_unbound, stranded))
        voided = [pod.uid for pod, ok in zip(stranded, unbound, strict=True) if ok]
        group = self._unwanted.get(key) if asked and all(unbound) else None
        if claim and not await self._cluster.in_turn(key, lambda: self._release(key, voided, group)):
            raise Retry
        if not all(unbound):
            raise Retry
        if asked:
            self._unwanted.pop(key, None)

    async def _keep_unbound(self, pod: Pod) -> bool:
        """Change the pod, which voids any bind that an earlier leader sent."""
        condition = {
            "type": "PodScheduled",
            "status": "False",
            "lastProbeTime": timestamp(self._cluster.now()),
        }
        body = {
            "metadata": {"uid": pod.uid, "resourceVersion": pod.resource_version},
            "status": {"conditions": [condition]},
        }
        return (
            await self._send(Call("PATCH", POD, pod.namespace, pod.name, "status", body, STRATEGIC_PATCH))
        ).ok

    async def _give_back(self, key: str) -> None:
        if not await self._release(key, ()):
            self._tidying.mark(key, _PAUSE_SECONDS)

    async def _release(self, key: str, stranded: Collection[str], group: str | None = None) -> bool:
        """Drop reservations, then an allocation that nobody has, then the finalizer. False to try later."""
        reply = await self._send(_call("GET", key))
        for _ in range(_TRIES):
            if reply.status == 409:
                reply = await self._send(_call("GET", key))
            if not reply.ok:
                return reply.status == 404
            claim = reply.decode(Claim)
            leaving = {uid for uid in stranded if self._cluster.placement(uid) is None}
            leaving.update(self._leaving.get(key, ()))
            if group and self._account.consumers(claim, group) <= leaving:
                leaving.add(group)
                self._for_groups.pop(key, None)
            staying = [each for each in claim.status.reserved_for if each.get("uid") not in leaving]
            dropped = len(staying) < len(claim.status.reserved_for)
            unwanted = key in self._unwanted and self._account.consumers(claim) <= leaving
            if claim.status.allocation is None:
                if not claim.protected:
                    return True
                finalizers = [name for name in claim.metadata.finalizers if name != FINALIZER]
                reply = await self._set_finalizers(claim, finalizers)
                if reply.ok:
                    return True
            elif not staying and (unwanted or (dropped and claim.protected)):
                reply = await self._set_status(
                    claim, {"reservedFor": None, "allocation": None, "devices": None}
                )
            elif dropped:
                reply = await self._set_status(claim, {"reservedFor": staying or None})
            else:
                return True
        return False

    async def _set_status(self, claim: Claim, status: Json) -> Reply:
        metadata = {"uid": claim.metadata.uid, "resourceVersion": claim.metadata.resource_version}
        body = {"metadata": metadata, "status": status}
        return await self._send(_call("PATCH", claim.metadata.key, body, "status"))

    async def _set_finalizers(self, claim: Claim, finalizers: list[str]) -> Reply:
        return await self._edit(claim, claim.metadata.resource_version, finalizers=finalizers)

    async def _edit(self, claim: Claim, version: str, **changes: Any) -> Reply:
        """Change finalizers or annotations, of that version if one is given."""
        key, uid = claim.metadata.key, claim.metadata.uid
        metadata = {"uid": uid, **changes, **({"resourceVersion": version} if version else {})}
        refused = await self._send(_call("PATCH", key, {"metadata": metadata}))
        if refused.status != 422 or not claim.spec.get("devices", {}).get("config"):
            return refused
        reply = await self._send(_call("GET", key, content_type=protobuf.CONTENT_TYPE))
        if reply.ok:
            finalizers, annotations = changes.get("finalizers"), changes.get("annotations", {})
            try:
                body = protobuf.edit(reply.body, uid, version, finalizers, annotations)
            except ValueError:
                return refused
            reply = await self._send(_call("PUT", key, body, content_type=protobuf.CONTENT_TYPE))
        return await self._send(_call("GET", key)) if reply.ok else Reply(reply.status)

    async def _send(self, call: Call) -> Reply:
        call.rank = Rank.BIND
        return await self._cluster.send(call)


def _call(
    method: Any, key: str, body: Any = None, subresource: str = "", content_type: str = MERGE_PATCH
) -> Call:
    namespace, _, name = key.partition("/")
    return Call(method, CLAIM, namespace, name, subresource, body, content_type)
