"""The pods that a Job will have, with what admission will add to its template."""

from collections.abc import Mapping
from typing import Any

import msgspec

from muster.controllers.jobs.job import Job, positive
from muster.controllers.jobs.size import Size
from muster.framework import (
    Amounts,
    Cluster,
    Container,
    Fields,
    Kind,
    Object,
    ObjectChanged,
    Pod,
    Quantity,
    Resources,
    timestamp,
    to_amounts,
)

KEY_PREFIX = "job/"

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
    for state in ("not-ready", "unreachable")
]
_POD_GROUP = "muster.dev/pod-group"
_STATED_MINIMUMS = ("muster.dev/min-count", "kueue.x-k8s.io/pod-group-total-count")
_FOREIGN_GROUPS = (
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "scheduling.k8s.io/group-name",
    "scheduling.volcano.sh/group-name",
    "kueue.x-k8s.io/pod-group-name",
)


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class RuntimeClass(Object, frozen=True):
    overhead: dict[str, Any] = {}
    scheduling: dict[str, Any] = {}


class Limit(Fields, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}


class LimitRangeSpec(Fields, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class GroupSpec(Fields, frozen=True):
    scheduling_policy: dict[str, Any] = {}


class PodGroup(Object, frozen=True):
    spec: GroupSpec = GroupSpec()


PRIORITY_CLASS = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass, namespaced=False
)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", RuntimeClass, namespaced=False)
LIMIT_RANGE = Kind("v1", "LimitRange", "limitranges", LimitRange)
POD_GROUP = Kind("muster.dev/v1alpha1", "PodGroup", "podgroups", PodGroup)


class Missing(Exception):
    """The API server would refuse the Job's pods until this object exists."""


class Templates:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._limit_ranges: dict[str, dict[str, LimitRange]] = {}

    def limit_range_changed(self, event: ObjectChanged[LimitRange]) -> None:
        if event.new is not None:
            metadata = event.new.metadata
            self._limit_ranges.setdefault(metadata.namespace, {})[metadata.name] = event.new
        elif event.old is not None:
            metadata = event.old.metadata
            del self._limit_ranges[metadata.namespace][metadata.name]
            if not self._limit_ranges[metadata.namespace]:
                del self._limit_ranges[metadata.namespace]

    def pod(self, job: Job, size: Size) -> Pod:
        """Raises `Missing`. Gates and ephemeral volumes are left out: they need the pod to exist."""
        metadata, spec = job.metadata, dict(job.pod_spec)
        spec["schedulingGates"] = []
        spec["volumes"] = [volume for volume in spec.get("volumes") or () if "ephemeral" not in volume]
        spec["tolerations"] = [*(spec.get("tolerations") or ()), *_DEFAULT_TOLERATIONS]
        self._add_priority(spec)
        self._add_runtime(spec)
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata.name, "uid": metadata.uid}
        pod = self._cluster.imagine(
            {
                "metadata": {
                    "name": metadata.name,
                    "namespace": metadata.namespace,
                    "uid": KEY_PREFIX + metadata.uid,
                    "creationTimestamp": timestamp(metadata.created),
                    "labels": job.pod_labels,
                    "annotations": job.pod_annotations,
                    "ownerReferences": [{**owner, "controller": True}],
                },
                "spec": spec,
            }
        )
        return pod if pod.shape.error else self.resized(pod, size)

    def resized(self, pod: Pod, size: Size) -> Pod:
        limits = self._limits(pod.namespace)

        def sized(container: Container) -> Container:
            ports = container.ports
            if spec.host_network:
                ports = tuple(msgspec.structs.replace(port, host_port=port.container_port) for port in ports)
            resources = _with_defaults(size.resources[container.name], limits)
            return msgspec.structs.replace(container, resources=resources, ports=ports)

        spec = pod.shape.spec
        containers, init = tuple(map(sized, spec.containers)), tuple(map(sized, spec.init_containers))
        spec = msgspec.structs.replace(spec, containers=containers, init_containers=init)
        return self._cluster.vary(pod, spec=spec)

    def floors(self, namespace: str) -> Amounts:
        floors: dict[str, int] = {}
        for limit in self._limits(namespace):
            for resource, amount in to_amounts(limit.min).items():
                floors[resource] = max(amount, floors.get(resource, 0))
        return floors

    def gang_minimum(self, job: Job) -> int | None:
        """How many of the Job's pods must run together. None if they form a gang of unknown size."""
        marks = {**job.metadata.annotations, **job.pod_labels, **job.pod_annotations}
        if group := self._cluster.objects(POD_GROUP).get(group_key(job)):
            return int((group.spec.scheduling_policy.get("gang") or {}).get("minCount", 1))
        for key in _STATED_MINIMUMS:
            if key in marks:
                return positive(marks[key])
        native = job.pod_spec.get("schedulingGroup") or job.pod_spec.get("workloadRef")
        return None if native or any(key in marks for key in (_POD_GROUP, *_FOREIGN_GROUPS)) else 1

    def _limits(self, namespace: str) -> list[Limit]:
        ranges = self._limit_ranges.get(namespace, {}).values()
        return [limit for each in ranges for limit in each.spec.limits if limit.type == "Container"]

    def _add_priority(self, spec: dict[str, Any]) -> None:
        classes, name = self._cluster.objects(PRIORITY_CLASS), spec.get("priorityClassName")
        defaults = (each for each in classes.values() if each.global_default)
        found = classes.get(name) if name else min(defaults, key=lambda each: each.value, default=None)
        if found is not None:
            spec["priority"], spec["preemptionPolicy"] = found.value, found.preemption_policy
        elif name in _SYSTEM_PRIORITIES:
            spec["priority"] = _SYSTEM_PRIORITIES[name]
        elif name and "priority" not in spec:
            raise Missing(f'PriorityClass "{name}" does not exist')

    def _add_runtime(self, spec: dict[str, Any]) -> None:
        if not (name := spec.get("runtimeClassName")):
            return
        runtime = self._cluster.objects(RUNTIME_CLASS).get(name)
        if runtime is None:
            raise Missing(f'RuntimeClass "{name}" does not exist')
        spec["overhead"] = runtime.overhead.get("podFixed", {})
        spec["nodeSelector"] = (spec.get("nodeSelector") or {}) | runtime.scheduling.get("nodeSelector", {})
        spec["tolerations"] += runtime.scheduling.get("tolerations", ())


def group_key(job: Job) -> str:
    """The key of the PodGroup that the Job's pods name, if any."""
    name = job.pod_labels.get(_POD_GROUP)
    return f"{job.metadata.namespace}/{name}" if name else ""


def copies(pod: Pod, count: int, first: int = 0) -> tuple[Pod, ...]:
    return tuple(
        msgspec.structs.replace(pod, uid=f"{pod.uid}/{index}", name=f"{pod.name}-{index}")
        for index in range(first, first + count)
    )


def _with_defaults(resources: Resources, limits: list[Limit]) -> Resources:
    requests: Mapping[str, Quantity] = {**resources.limits, **resources.requests}
    ceilings: Mapping[str, Quantity] = resources.limits
    for limit in limits:
        # The API server fills a LimitRange in like this; a file that it has not seen may have gaps.
        default = {**limit.max, **limit.default}
        requests = {**limit.min, **default, **limit.default_request, **requests}
        ceilings = {**default, **ceilings}
    return Resources(dict(requests), dict(ceilings))
