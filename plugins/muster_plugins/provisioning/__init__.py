"""Asks the cluster autoscaler for a whole gang's nodes at once, with one ProvisioningRequest."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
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
    Event,
    Failure,
    Metadata,
    ObjectChanged,
    Plugin,
    Pod,
    Reply,
    Retry,
    Settings,
    Unit,
    UnitChanged,
    UnitTried,
    epoch,
    object_key,
)
from muster_plugins.provisioning.manifests import (
    CLASS,
    CONSUMES,
    GROUP_ANNOTATION,
    MAX_POD_SETS,
    REQUEST,
    SCHEDULER_ANNOTATION,
    TEMPLATE,
    Request,
    manifest,
    pod_sets,
    request_name,
    request_spec,
    template_for_room,
    template_of,
)

_BATCH = 64
_GANG_PREFIX = "podgroup/"
_EVICTING = ("preemption", "move")


class ProvisioningArgs(Settings, frozen=True):
    enabled: bool = False
    class_name: Annotated[str, msgspec.Meta(min_length=1)] = (
        "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
    )
    parameters: dict[str, str] = {}
    # How long a request that has failed or expired is left before it is made again.
    retry_seconds: Annotated[float, msgspec.Meta(ge=1, le=86400)] = 60


@dataclass(slots=True)
class _Gang:
    unit: Unit
    # Whether its last try failed for want of nodes. None before the first.
    short: bool | None = None
    reported: set[str] = field(default_factory=set)


class Provisioning(Plugin[None], Controller[str]):
    Args = ProvisioningArgs

    def __init__(self, name: str, cluster: Cluster, args: ProvisioningArgs) -> None:
        super().__init__(name, cluster, args)
        Controller.__init__(self, cluster)
        self._outcomes = Counter(
            "muster_scale_up_requests",
            "ProvisioningRequests for gangs: created, refused by the API server, or failed by the autoscaler",
            ["outcome"],
            registry=cluster.metrics,
        )
        for outcome in ("created", "refused", "failed"):
            self._outcomes.labels(outcome)
        if args.enabled:
            self.watches = (REQUEST, TEMPLATE, POD_GROUP)
            self.observes = (REQUEST, TEMPLATE, UnitChanged, UnitTried)
        # Both by the `namespace/name` of the PodGroup.
        self._gangs: dict[str, _Gang] = {}
        self._made: dict[str, dict[tuple[AnyKind, str], Metadata]] = {}

    def keys(self) -> Iterable[str]:
        return self._made

    def observe(self, event: Event) -> None:
        key = None
        if type(event) is UnitChanged:
            key = self._unit_changed(event.old, event.new)
        elif type(event) is UnitTried:
            key = self._unit_tried(event)
        elif type(event) is ObjectChanged:
            key = self._object_changed(event)
        if key:
            self.mark(key)

    def _unit_changed(self, old: Unit | None, new: Unit | None) -> str | None:
        unit = new or old
        key = _pod_group_of(unit) if unit else None
        if key is None:
            return None
        if new is None or new.waits:
            self._gangs.pop(key, None)
            return key if key in self._made else None
        self._gangs.setdefault(key, _Gang(new)).unit = new
        return None

    def _unit_tried(self, event: UnitTried) -> str | None:
        key, outcome = _pod_group_of(event.unit), event.outcome
        gang = self._gangs.get(key) if key else None
        if gang is None or not isinstance(outcome, Failure) or outcome.reason == "SchedulerError":
            return None
        hold = self.cluster.holds.get(event.unit.key)
        room_is_coming = hold is not None and hold.purpose in _EVICTING
        gang.short = outcome.reason == "Unschedulable" and not outcome.out_of_budget and not room_is_coming
        return key if gang.short or key in self._made else None

    def _object_changed(self, event: ObjectChanged[Any]) -> str | None:
        key = None
        for obj in filter(None, (event.old, event.new)):
            metadata = obj.metadata
            if metadata.annotations.get(SCHEDULER_ANNOTATION) not in self.cluster.config.scheduler_names:
                continue
            key = object_key(metadata.namespace, metadata.annotations.get(GROUP_ANNOTATION, ""))
            made = self._made.setdefault(key, {})
            if obj is event.new:
                made[event.kind, metadata.name] = metadata
            else:
                made.pop((event.kind, metadata.name), None)
            if not made:
                del self._made[key]
        return key

    async def reconcile(self, key: str) -> None:
        gang, found = self._gangs.get(key), self.cluster.objects(POD_GROUP).get(key)
        if gang is None or found is None or gang.short is False:
            await self._delete_all_but(key, ())
            return
        if gang.short is None:
            return
        group, args, unit = found.metadata, self.args, gang.unit
        name = request_name(group)
        sets = pod_sets(name, unit.pods[: unit.need])
        if len(sets) > MAX_POD_SETS:
            self._report(
                gang, group, f"its pods are of {len(sets)} kinds, and a request takes {MAX_POD_SETS}"
            )
            return
        if not self.cluster.serves(REQUEST):
            self._report(gang, group, f"the cluster has no {REQUEST}")
            self.mark(key, args.retry_seconds)
            return
        spec = request_spec(sets, args.class_name, args.parameters)
        request = self.cluster.objects(REQUEST).get(object_key(group.namespace, name))
        # A request cannot be changed, only made again.
        keep = request is None or (request.spec == spec and not self._is_spent(key, gang, group, request))
        await self._delete_all_but(key, {*sets, name} if keep else sets)
        if request is None:
            await self._create(gang, group, sets, spec)
        elif keep:
            await self._annotate(unit.pods, {CONSUMES: name, CLASS: args.class_name})

    def _is_spent(self, key: str, gang: _Gang, group: Metadata, request: Request) -> bool:
        setback = request.setback
        if setback is None:
            return False
        if request.metadata.uid not in gang.reported:
            gang.reported = {request.metadata.uid}
            self._outcomes.labels("failed").inc()
            note = f"ProvisioningRequest {request.metadata.name}: {setback.type}: {setback.message}"
            self.cluster.record(POD_GROUP, group, "ScaleUpFailed", note, warning=True)
        since = epoch(setback.last_transition_time) or request.metadata.created
        left: float = since + self.args.retry_seconds - self.cluster.now()
        if left > 0:
            self.mark(key, left)
        return left <= 0

    async def _create(
        self, gang: _Gang, group: Metadata, sets: Mapping[str, list[Pod]], spec: dict[str, Any]
    ) -> None:
        namespace, scheduler = group.namespace, self.cluster.config.scheduler_names[0]
        for name, pods in sets.items():
            if object_key(namespace, name) not in self.cluster.objects(TEMPLATE):
                template = await self._template(pods[0], gang.unit)
                body = manifest(TEMPLATE, name, group, scheduler, template=template)
                self._check(
                    gang, group, await self.cluster.send(Call("POST", TEMPLATE, namespace, body=body))
                )
        name = request_name(group)
        body = manifest(REQUEST, name, group, scheduler, spec=spec)
        reply = await self.cluster.send(Call("POST", REQUEST, namespace, body=body))
        self._check(gang, group, reply)
        if reply.ok:
            self._outcomes.labels("created").inc()
            note = f"ProvisioningRequest {name} asks for room for {sum(map(len, sets.values()))} pods"
            self.cluster.record(POD_GROUP, group, "ScaleUpRequested", note)

    async def _template(self, pod: Pod, unit: Unit) -> dict[str, Any]:
        """Room for minResources is imagined pods. They go where the group's first real pod may."""
        real = next((each for each in (pod, *unit.pods) if each.uid in self.cluster.pods), None)
        template = None
        if real:
            reply = await self.cluster.send(Call("GET", POD, real.namespace, real.name))
            if not reply.ok:
                raise Retry
            template = template_of(reply.json())
        return template if template and real is pod else template_for_room(pod, template)

    async def _annotate(self, pods: Collection[Pod], annotations: dict[str, str]) -> None:
        """Without these, the autoscaler would buy nodes for each pod as well."""
        calls = []
        for uid in (pod.uid for pod in pods):
            pod = self.cluster.pods.get(uid)
            if (
                pod
                and not self.cluster.placement(uid)
                and not annotations.items() <= pod.shape.annotations.items()
            ):
                body = {"metadata": {"resourceVersion": pod.resource_version, "annotations": annotations}}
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

    def _check(self, gang: _Gang, group: Metadata, reply: Reply) -> None:
        if reply.ok or reply.status == 409:
            return
        if not reply.uncertain and reply.status != 429:
            self._report(gang, group, reply.message)
        raise Retry

    def _report(self, gang: _Gang, group: Metadata, problem: str) -> None:
        if problem not in gang.reported:
            gang.reported = {problem}
            self._outcomes.labels("refused").inc()
            self.cluster.record(
                POD_GROUP, group, "ScaleUpRefused", f"no ProvisioningRequest: {problem}", warning=True
            )


def _pod_group_of(unit: Unit) -> str | None:
    """The PodGroup's `namespace/name`, if this unit is a gang that is to start."""
    is_gang = unit.key == unit.group and unit.key.startswith(_GANG_PREFIX)
    return unit.key.removeprefix(_GANG_PREFIX) if is_gang else None
