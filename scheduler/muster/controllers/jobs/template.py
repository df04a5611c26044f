"""The pod that a job will really have: one that was seen, or a dry run's, or else an estimate."""

import copy
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from muster.controllers.jobs.adapter import OWN_LABELS, Json, pod_metadata
from muster.controllers.jobs.namespaces import Namespaces
from muster.controllers.jobs.routing import routed
from muster.controllers.jobs.size import Size, asked, resized_spec
from muster.framework import (
    POD,
    Call,
    Cluster,
    Container,
    Job,
    Kind,
    Object,
    Pod,
    PodSpec,
    Quantity,
    Rank,
    Reply,
    Resources,
    backoff,
    format_amount,
    to_amounts,
)
from muster.model.operator_job import GenericJob
from muster.model.pod_admission import Refused, admit
from muster.model.pod_template import PodTemplate

# Nothing tells of a change to a webhook or a policy, so a dry run's answer is good for only so long.
_FRESH_SECONDS = 60


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class RuntimeClass(Object, frozen=True):
    overhead: Json = {}
    scheduling: Json = {}


PRIORITY_CLASS = Kind(
    "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass, namespaced=False
)
RUNTIME_CLASS = Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", RuntimeClass, namespaced=False)


class Template(NamedTuple):
    """A placeholder, and the size of the Job that it is a pod of."""

    pod: Pod
    size: Size


class DryRun:
    """What the API server makes of one template. Jobs that are alike share it."""

    def __init__(self, manifest: Json, *, complete: bool) -> None:
        self.manifest = manifest
        # An operator may supply what its template lacks to be valid, such as a volume that it mounts.
        self.complete = complete
        # The pod as admitted. None before the first answer, and where muster may not create pods.
        self.admitted: Json | None = None
        self.refusal = ""
        self.good_until = 0.0
        self.failures = 0
        # Changes with the answer.
        self.version = 0


class Templates:
    def __init__(self, cluster: Cluster, namespaces: Namespaces) -> None:
        self._cluster = cluster
        self._namespaces = namespaces
        self._dry_runs: WeakValueDictionary[tuple[int, int, bytes], DryRun] = WeakValueDictionary()
        # By namespace, or "" for all: how often what admission reads has changed.
        self._changes: Counter[str] = Counter()

    def outdate(self, namespace: str) -> None:
        self._changes[namespace] += 1

    def forget(self, namespace: str) -> None:
        self._changes.pop(namespace, None)

    def dry_run(self, job: GenericJob, template: PodTemplate, size: Size) -> DryRun:
        metadata, batch = pod_metadata(job, template), isinstance(job, Job)
        spec = resized_spec(job, size) if isinstance(job, Job) else template.spec
        text = msgspec.json.encode(spec)
        # Admission copies the values of these labels into selectors that name them.
        shared = {k: v for k, v in template.labels.items() if k not in OWN_LABELS or b"atchLabelKeys" in text}
        namespace = job.metadata.namespace
        text += msgspec.json.encode([namespace, shared, template.annotations, batch])
        key = self._changes[""], self._changes[namespace], text
        if (found := self._dry_runs.get(key)) is None:
            kept = {
                name: metadata[name] for name in ("namespace", "labels", "annotations", "ownerReferences")
            }
            manifest = {"metadata": {**kept, "generateName": f"{job.metadata.name}-"}, "spec": spec}
            found = self._dry_runs[key] = DryRun(
                {"apiVersion": "v1", "kind": "Pod", **manifest}, complete=batch
            )
        return found

    async def ask(self, dry_run: DryRun) -> str | None:
        """Bring the answer up to date. Returns why the API server gave none, or None."""
        return await self._cluster.in_turn(dry_run, lambda: self._ask(dry_run))

    async def _ask(self, dry_run: DryRun) -> str | None:
        cluster, namespace = self._cluster, dry_run.manifest["metadata"]["namespace"]
        if cluster.now() < dry_run.good_until:
            return None
        reply = await cluster.send(
            Call("POST", POD, namespace, body=dry_run.manifest, dry_run=True, rank=Rank.BIND)
        )
        if reply.transient:
            return f"cannot try its pods: {reply.message}"
        before = _essence(cluster, dry_run)
        refused = not (reply.ok or _cannot_tell(reply) or (reply.status == 422 and not dry_run.complete))
        dry_run.admitted = reply.json() if reply.ok else None
        dry_run.refusal = reply.message.partition(" is forbidden: ")[2] or reply.message if refused else ""
        dry_run.failures = dry_run.failures + 1 if refused else 0
        pause = backoff(dry_run.failures, 1, _FRESH_SECONDS) if refused else _FRESH_SECONDS
        dry_run.good_until = cluster.now() + pause
        dry_run.version += before != _essence(cluster, dry_run)
        return None

    def placeholder(self, job: GenericJob, template: PodTemplate, dry_run: DryRun) -> Pod:
        """Raises `Refused`."""
        if dry_run.refusal:
            raise Refused(dry_run.refusal)
        admitted, metadata = dry_run.admitted or self._estimate(dry_run.manifest), pod_metadata(job, template)
        own = {key: value for key, value in template.labels.items() if key in OWN_LABELS}
        own |= template.added_labels
        metadata["labels"] = admitted["metadata"].get("labels", {}) | own
        metadata["annotations"] = admitted["metadata"].get("annotations", {})
        spec = admitted["spec"]
        if spec.get("schedulerName") not in self._cluster.config.scheduler_names:
            spec = routed(spec)
        return self._cluster.imagine({"metadata": metadata, "spec": spec})

    def resized(self, template: Template, size: Size) -> Pod:
        """Only what differs between the sizes is changed, so what admission has added stays."""

        def sized(container: Container) -> Container:
            old, new = (each.resources.get(container.name, Resources()) for each in (template.size, size))
            before, after = to_amounts(asked(old)), to_amounts(asked(new))
            changed = [name for name in after if before.get(name) != after[name]]
            requests = container.resources.requests | {name: asked(new)[name] for name in changed}
            limits = container.resources.limits | {
                name: new.limits[name] for name in changed if name in new.limits
            }
            return replace(container, resources=Resources(requests, limits))

        if size.same_resources(template.size):
            return template.pod
        spec = template.pod.shape.spec
        containers, init = tuple(map(sized, spec.containers)), tuple(map(sized, spec.init_containers))
        return self._cluster.vary(
            template.pod, spec=replace(spec, containers=containers, init_containers=init)
        )

    def enlarged(self, pod: Pod, excess: dict[str, int]) -> Pod:
        spec = pod.shape.spec
        overhead = Counter(to_amounts(spec.overhead)) + Counter(excess)
        quantities: dict[str, Quantity] = {name: format_amount(name, n) for name, n in overhead.items()}
        return self._cluster.vary(pod, spec=replace(spec, overhead=quantities))

    def _estimate(self, manifest: Json) -> Json:
        """What the API server's default admission does. Webhooks and optional plugins are not known."""
        cluster, pod = self._cluster, copy.deepcopy(manifest)
        runtime = pod["spec"].get("runtimeClassName")
        admit(
            pod,
            priority_classes=msgspec.to_builtins(cluster.objects(PRIORITY_CLASS)),
            runtime_classes=msgspec.to_builtins(cluster.objects(RUNTIME_CLASS)) if runtime else {},
            limit_ranges=self._namespaces.limit_ranges(pod["metadata"]["namespace"]),
        )
        return pod


def copies(pod: Pod, ranks: Iterable[int]) -> tuple[Pod, ...]:
    return tuple(replace(pod, uid=f"{pod.uid}/{i}", name=f"{pod.name}-{i}", node="") for i in ranks)


def bearing(pod: Pod) -> object:
    """What bears on where a pod fits, without what differs between the pods of one Job."""
    spec = pod.shape.spec
    constraints = spec.node_selector, spec.affinity, spec.topology_spread_constraints, set(spec.tolerations)
    return pod.shape.requests, spec.priority, constraints, spec.volumes, spec.resource_claims


def with_requests_of(planned: PodSpec, real: PodSpec) -> PodSpec:
    """Operators give each pod rules of its own, such as a zone, which say nothing of its siblings."""
    return replace(
        planned,
        containers=real.containers,
        init_containers=real.init_containers,
        resources=real.resources,
        overhead=real.overhead,
    )


def _essence(cluster: Cluster, dry_run: DryRun) -> object:
    pod = dry_run.admitted and cluster.imagine(dry_run.admitted)
    return dry_run.refusal, pod and (pod.shape.spec, pod.shape.labels, pod.shape.annotations)


def _cannot_tell(reply: Reply) -> bool:
    """The right to create pods is optional, and a dry run needs it too."""
    return 'cannot create resource "pods"' in reply.message or "does not support dry run" in reply.message
