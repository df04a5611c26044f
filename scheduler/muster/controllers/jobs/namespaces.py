"""What a namespace's LimitRanges and ResourceQuotas let a Job's pods have."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from muster.controllers.jobs.adapter import KEY_PREFIX, Json
from muster.framework import (
    JOB,
    Amounts,
    AnyKind,
    Cluster,
    Kind,
    Ledger,
    Object,
    ObjectChanged,
    Placement,
    PodSpec,
    Rejection,
    Shape,
    to_amounts,
)
from muster.model.job_kind import in_force
from muster.model.pod_admission import limit_violation
from muster.model.resource_quota import RESOURCE_QUOTA, charge, format_charge, omission, quota_amounts, unused


class LimitRange(Object, frozen=True):
    spec: Json = {}


LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges", LimitRange)


class Exceeded(NamedTuple):
    """What a hint needs to know of a Job that its namespace has no room for."""

    namespace: str
    message: str


class Namespaces(Ledger):
    """As a ledger it has Jobs' placeholders, which no ResourceQuota counts until they are pods."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster)
        self._owners = {JOB.name, "Pod", *(each.kind for each in in_force(cluster.config.job_kinds))}
        self._objects: dict[tuple[AnyKind, str], dict[str, Any]] = {}
        self._placeholders: dict[str, Counter[Shape]] = {}

    def changed(self, event: ObjectChanged[Any]) -> None:
        changed: Any = event.new or event.old
        key = event.kind, changed.metadata.namespace
        if event.new is not None:
            self._objects.setdefault(key, {})[changed.metadata.name] = changed
        else:
            del self._objects[key][changed.metadata.name]
            if not self._objects[key]:
                del self._objects[key]

    def counts(self, shape: Shape) -> bool:
        return shape.owner is not None and shape.owner.kind in self._owners

    def add(self, placement: Placement) -> None:
        if (pod := placement.pod).uid.startswith(KEY_PREFIX):
            self._placeholders.setdefault(pod.namespace, Counter())[pod.shape] += 1

    def remove(self, placement: Placement) -> None:
        if (pod := placement.pod).uid.startswith(KEY_PREFIX):
            shapes = self._placeholders[pod.namespace]
            shapes[pod.shape] -= 1
            if not shapes[pod.shape]:
                del shapes[pod.shape]
                if not shapes:
                    del self._placeholders[pod.namespace]

    def totals(self) -> object:
        return {namespace: dict(shapes) for namespace, shapes in self._placeholders.items()}

    def limit_ranges(self, namespace: str) -> list[Json]:
        return [{"spec": each.spec} for each in self._objects.get((LIMIT_RANGE, namespace), {}).values()]

    def floors(self, namespace: str) -> Amounts:
        """The least that a container may ask for."""
        floors: Counter[str] = Counter()
        for limit in (
            item for each in self.limit_ranges(namespace) for item in each["spec"].get("limits") or ()
        ):
            if limit.get("type") == "Container":
                floors |= Counter(to_amounts(limit.get("min", {})))
        return floors

    def most_pods(self, namespace: str, spec: PodSpec) -> int | None:
        """How many such pods its ResourceQuotas allow with nothing else there."""
        quotas = self._objects.get((RESOURCE_QUOTA, namespace), {}).values()
        limits = ((quota_amounts(quota.status.hard), charge(quota, spec)) for quota in quotas)
        return min((hard[name] // n for hard, each in limits for name, n in each.items()), default=None)

    def refusal(self, namespace: str, pods: Sequence[tuple[PodSpec, int]]) -> Rejection | None:
        """Why the API server would not create so many more pods of each of these specs."""
        ranges = self.limit_ranges(namespace)
        message = next(filter(None, (limit_violation(spec, ranges) for spec, _ in pods)), None)
        pods = [(spec, count) for spec, count in pods if count]
        for quota in self._objects.get((RESOURCE_QUOTA, namespace), {}).values() if pods else ():
            left, wanted = Counter(unused(quota)), Counter[str]()
            for shape, number in self._placeholders.get(namespace, {}).items():
                left.subtract({name: n * number for name, n in charge(quota, shape.spec).items()})
            for spec, count in pods:
                message = message or omission(quota, spec)
                wanted.update({name: n * count for name, n in charge(quota, spec).items()})
            if over := {name: n for name, n in wanted.items() if n > left[name]}:
                message = (
                    message
                    or f"ResourceQuota {quota.metadata.name} has too little left for {format_charge(over)}"
                )
        return (
            Rejection(message, reason="CannotStart", subject=Exceeded(namespace, message))
            if message
            else None
        )
