"""Asks Cluster Autoscaler for all of a unit's nodes at once, with one ProvisioningRequest."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from prometheus_client import Counter

from muster.framework import (
    MERGE_PATCH,
    POD,
    POD_GROUP,
    AnyKind,
    Call,
    Cluster,
    Controller,
    Failure,
    Kind,
    Metadata,
    Object,
    ObjectChanged,
    Option,
    Pod,
    Reply,
    Retry,
    Settings,
    Unit,
    epoch,
    labels,
    object_key,
)
from muster_plugins.provisioning.manifests import (
    CLASS,
    CONSUMES,
    GANG_PREFIX,
    JOB_PREFIX,
    OURS,
    REQUEST,
    TEMPLATE,
    Json,
    Owner,
    Request,
    consumes_ours,
    key_in,
    request_spec,
)
from muster_plugins.provisioning.templates import PodSet, Unrequestable, Wanted, pod_sets, wanted_by

_BATCH = 64
# Of units that wait alike only one is tried again, and the others' quota may have been taken since.
_RECHECK_SECONDS = 60

Sets = Mapping[str, PodSet]


class ProvisioningArgs(Settings, frozen=True):
    enabled: bool = False
    class_name: Annotated[str, msgspec.Meta(min_length=1)] = (
        "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
    )
    parameters: dict[str, str] = {}
    # How long a request that has failed or expired is left before it is made again.
    retry_seconds: Annotated[float, msgspec.Meta(ge=1, le=86400)] = 60
    # How many may exist at once.
    max_requests: Annotated[int, msgspec.Meta(ge=1, le=10000)] = 100


class _Refused(Unrequestable):
    """By the API server."""


@dataclass(slots=True)
class _Waiter:
    unit: Unit
    # One for each choice of flavors that it has quota for, best first. None before its first try.
    ways: list[list[Wanted]] | None = None
    tried_at: float = 0
    # Which way to ask for next.
    turn: int = 0
    # Why it has no request, and the UID of the last one whose failure was reported.
    refusal: str = ""
    failed: str = ""
    # After the API server has refused one, none is made before this time.
    not_before: float = 0


class Requests(Controller[str]):
    """A key is a unit's. While requests are off, it only frees the pods that consume earlier ones."""

    def __init__(self, cluster: Cluster, args: ProvisioningArgs) -> None:
        super().__init__(cluster)
        self._args = args
        self._outcomes = Counter(
            "muster_scale_up_requests",
            "ProvisioningRequests: created, refused by the API server, or failed by the autoscaler",
            ["outcome"],
            registry=cluster.metrics,
        )
        for outcome in ("created", "refused", "failed"):
            self._outcomes.labels(outcome)
        self._waiters: dict[str, _Waiter] = {}
        self._made: dict[str, dict[tuple[AnyKind, str], Metadata]] = {}
        # Those that have one of the `max_requests` places, and those that wait for one.
        self._asking: set[str] = set()
        self._deferred: set[str] = set()

    def keys(self) -> Iterable[str]:
        self._asking.update(self._made)
        return list(self._made)

    def will_ask_for(self, unit: Unit) -> bool:
        """For a suspended job. One that has pods is left to what autoscalers make of those."""
        if not (self._args.enabled and unit.key.startswith(JOB_PREFIX)) or self.cluster.members(unit.key):
            return False
        return not (unit.key in self._waiters and self._waiters[unit.key].refusal)

    def unit_changed(self, old: Unit | None, new: Unit | None) -> None:
        unit = new or old
        assert unit is not None
        key = unit.key
        if new is None or new.waits:
            if self._waiters.pop(key, None) or key in self._made:
                self.mark(key)
        elif key in self._waiters:
            self._waiters[key].unit = new
        elif key in self._made:
            self._waiters[key] = _Waiter(new)

    def tried(self, unit: Unit, options: Sequence[Option]) -> None:
        """It did not fit. There are options only if nodes are all that it lacks."""
        key, ways = unit.key, self._ways(unit, options) if self._args.enabled else []
        if ways or key in self._waiters or key in self._made or self._stranded(unit.pods):
            waiter = self._waiters.setdefault(key, _Waiter(unit))
            waiter.unit, waiter.ways, waiter.tried_at = unit, ways, self.cluster.now()
            self.mark(key)

    def object_changed(self, event: ObjectChanged[Any]) -> None:
        for obj in filter(None, (event.old, event.new)):
            metadata = obj.metadata
            if metadata.annotations.get(labels.SCHEDULER) not in self.cluster.config.scheduler_names:
                continue
            made = self._made.setdefault(key := key_in(metadata), {})
            if obj is event.new:
                made[event.kind, metadata.name] = metadata
            else:
                made.pop((event.kind, metadata.name), None)
            if not made:
                del self._made[key]
            self.mark(key)

    def _ways(self, unit: Unit, options: Sequence[Option]) -> list[list[Wanted]]:
        cluster = self.cluster
        if unit.key.startswith(JOB_PREFIX) and cluster.members(unit.key):
            return []
        if any(CONSUMES in pod.shape.annotations and not consumes_ours(cluster, pod) for pod in unit.pods):
            return []
        # The first for each choice of flavors, which the charges name.
        distinct: dict[object, Option] = {}
        for option in options:
            charges = frozenset(
                m.pod.shape.annotations.get(labels.CHARGE) for m in option.members[: option.need]
            )
            distinct.setdefault(charges, option)
        ways = [wanted_by(cluster, option) for option in distinct.values()]
        lone = unit.need == 1 and not unit.pod_sets
        # An autoscaler needs no help with a lone pod that may go wherever its spec allows.
        return [] if lone and not all(way[0].selector for way in ways) else ways

    def _stranded(self, pods: Iterable[Pod]) -> bool:
        return any(pod.shape.annotations and consumes_ours(self.cluster, pod) for pod in pods)

    async def reconcile(self, key: str) -> float | None:
        waiter = self._waiters.get(key)
        if waiter is None and key in self._made and (unit := self._unit(key)):
            waiter = self._waiters[key] = _Waiter(unit)
        if waiter and waiter.ways is None:
            return None
        owner = self._owner(waiter.unit) if waiter and waiter.ways else None
        if waiter is None or owner is None:
            await self._withdraw(key, waiter)
            if waiter and not waiter.ways and self._waiters.get(key) is waiter:
                del self._waiters[key]
            return None
        if (pause := waiter.not_before - self.cluster.now()) > 0:
            await self._withdraw(key, waiter)
            return pause
        try:
            return await self._ask(key, waiter, owner)
        except Unrequestable as problem:
            if isinstance(problem, _Refused):
                waiter.not_before = self.cluster.now() + self._args.retry_seconds
            if waiter.refusal != str(problem):
                waiter.refusal = str(problem)
                self._outcomes.labels("refused").inc()
                self._record(owner, "ScaleUpRefused", f"no ProvisioningRequest: {problem}")
                # A job is then revealed instead.
                self.cluster.wake(key)
            await self._withdraw(key, waiter)
            return self._args.retry_seconds

    async def _ask(self, key: str, waiter: _Waiter, owner: Owner) -> float | None:
        cluster, args, name = self.cluster, self._args, owner.request_name
        if not cluster.serves(REQUEST):
            raise Unrequestable(f"the cluster has no {REQUEST}")
        if key not in self._asking and len(self._asking) >= args.max_requests:
            self._deferred.add(key)
            await self._annotate(waiter.unit.pods, {})
            return None
        self._deferred.discard(key)
        self._asking.add(key)
        if cluster.now() >= waiter.tried_at + _RECHECK_SECONDS:
            waiter.tried_at = cluster.now()
            outcome = cluster.place(waiter.unit)
            ways = self._ways(waiter.unit, outcome.options) if isinstance(outcome, Failure) else []
            if not ways:
                # Its pods must be told the new reason too.
                cluster.wake(key)
                return _RECHECK_SECONDS
            waiter.ways = ways
        choices = [pod_sets(name, way) for way in waiter.ways or ()]
        specs = [self._spec(sets) for sets in choices]
        request = cluster.objects(REQUEST).get(object_key(owner.metadata.namespace, name))
        # A request cannot be changed, only made again.
        keep = request is None or request.spec in specs
        if request and keep:
            waiter.turn = specs.index(request.spec)
            keep = not self._is_spent(key, waiter, owner, request)
        sets = choices[waiter.turn % len(choices)]
        await self._delete_all_but(key, {*sets, name} if keep else sets)
        if request is None:
            await self._create(owner, sets)
        elif keep:
            waiter.refusal = ""
            await self._annotate(waiter.unit.pods, {uid: name for each in sets.values() for uid in each.uids})
        return _RECHECK_SECONDS

    async def _withdraw(self, key: str, waiter: _Waiter | None) -> None:
        self._deferred.discard(key)
        self._asking.discard(key)
        if self._deferred and len(self._asking) < self._args.max_requests:
            waiting = (self._waiters[each].unit for each in self._deferred if each in self._waiters)
            if first := min(
                waiting, key=lambda u: (-u.standing.priority, u.standing.since, u.key), default=None
            ):
                self._deferred.remove(first.key)
                self._asking.add(first.key)
                self.mark(first.key)
        await self._delete_all_but(key, ())
        if waiter:
            await self._annotate(waiter.unit.pods, {})

    def _unit(self, key: str) -> Unit | None:
        """For a request of an earlier leader, whose unit began to wait before the watch showed it."""
        if self.cluster.line.position(key) is None:
            return None
        return next((unit for unit in self.cluster.waiting() if unit.key == key), None)

    def _owner(self, unit: Unit) -> Owner | None:
        pod = unit.pods[0]
        if unit.key == unit.group and unit.key.startswith(GANG_PREFIX):
            group = self.cluster.objects(POD_GROUP).get(unit.key.removeprefix(GANG_PREFIX))
            return Owner(POD_GROUP, group.metadata, unit.key) if group else None
        if pod.uid in self.cluster.pods:
            return Owner(POD, Metadata(pod.name, pod.namespace, pod.uid), unit.key)
        job = pod.shape.owner
        if job is None:
            return None
        # Nothing is called under this kind, so it needs no plural.
        kind = Kind(job.api_version, job.kind, "", Object)
        return Owner(kind, Metadata(job.name, pod.namespace, job.uid), unit.key)

    def _spec(self, sets: Sets) -> Json:
        counts = {name: len(each.uids) for name, each in sets.items()}
        return request_spec(counts, self._args.class_name, self._args.parameters)

    def _is_spent(self, key: str, waiter: _Waiter, owner: Owner, request: Request) -> bool:
        """Where such nodes are not to be had, the next request is for the next flavor."""
        setback = request.setback or (request.shortage if len(waiter.ways or ()) > 1 else None)
        if setback is None:
            return False
        if request.metadata.uid != waiter.failed:
            waiter.failed = request.metadata.uid
            self._outcomes.labels("failed").inc()
            what = setback.type if setback.status == "True" else setback.reason
            self._record(
                owner,
                "ScaleUpFailed",
                f"ProvisioningRequest {request.metadata.name}: {what}: {setback.message}",
            )
        since = epoch(setback.last_transition_time) or request.metadata.created
        left: float = since + self._args.retry_seconds - self.cluster.now()
        if left > 0:
            self.mark(key, left)
        elif setback.type != "BookingExpired":
            waiter.turn += 1
        return left <= 0

    async def _create(self, owner: Owner, sets: Sets) -> None:
        cluster, namespace, name = self.cluster, owner.metadata.namespace, owner.request_name
        scheduler = cluster.config.scheduler_names[0]
        for each, pod_set in sets.items():
            if object_key(namespace, each) not in cluster.objects(TEMPLATE):
                body = owner.manifest(TEMPLATE, each, scheduler, template=pod_set.template)
                _check(await cluster.send(Call("POST", TEMPLATE, namespace, body=body)))
        body = owner.manifest(REQUEST, name, scheduler, spec=self._spec(sets))
        reply = await cluster.send(Call("POST", REQUEST, namespace, body=body))
        _check(reply)
        if reply.ok:
            self._outcomes.labels("created").inc()
            count = sum(len(each.uids) for each in sets.values())
            note = f"ProvisioningRequest {name} asks for room for {count} pods"
            cluster.record(owner.kind, owner.metadata, "ScaleUpRequested", note)

    async def _annotate(self, pods: Iterable[Pod], consumers: Mapping[str, str]) -> None:
        """Cluster Autoscaler buys nothing for a consumer, whether or not a request covers it."""
        cluster, calls = self.cluster, []
        for pod in filter(None, (cluster.pods.get(each.uid) for each in pods)):
            name = consumers.get(pod.uid)
            wanted = {CONSUMES: name, CLASS: name and self._args.class_name, OURS: name}
            if name is None and not consumes_ours(cluster, pod):
                continue
            if not cluster.placement(pod.uid) and not wanted.items() <= pod.shape.annotations.items():
                body = {"metadata": {"resourceVersion": pod.resource_version, "annotations": wanted}}
                calls.append(Call("PATCH", POD, pod.namespace, pod.name, "", body, MERGE_PATCH))
        await self._send_all(calls)

    async def _delete_all_but(self, key: str, names: Collection[str]) -> None:
        calls = [
            Call("DELETE", kind, each.namespace, each.name, body={"preconditions": {"uid": each.uid}})
            for (kind, name), each in self._made.get(key, {}).items()
            if name not in names and not each.deleting
        ]
        await self._send_all(calls)

    async def _send_all(self, calls: list[Call]) -> None:
        done = True
        for start in range(0, len(calls), _BATCH):
            replies = await self.cluster.gather(map(self.cluster.send, calls[start : start + _BATCH]))
            done = done and all(reply.ok or reply.status == 404 for reply in replies)
        if not done:
            raise Retry

    def _record(self, owner: Owner, reason: str, note: str) -> None:
        self.cluster.record(owner.kind, owner.metadata, reason, note, warning=True)


def _check(reply: Reply) -> None:
    if reply.transient:
        raise Retry
    if not reply.ok and reply.status != 409:
        raise _Refused(reply.message)
