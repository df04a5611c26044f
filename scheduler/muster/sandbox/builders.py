"""Short ways to write manifests. Each gives a plain dict; keywords not listed go into its spec."""

from collections.abc import Mapping, Sequence
from typing import Any

from muster.sandbox import Manifest

GPU = "nvidia.com/gpu"
HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"

Quantity = str | int | float
Strings = Mapping[str, str] | None


def manifest(
    api_version: str,
    kind: str,
    name: str,
    *,
    namespace: str | None = None,
    labels: Strings = None,
    annotations: Strings = None,
    **fields: Any,
) -> Manifest:
    metadata = _present(
        name=name, namespace=namespace, labels=dict(labels or {}), annotations=dict(annotations or {})
    )
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def namespace(name: str, labels: Strings = None) -> Manifest:
    return manifest("v1", "Namespace", name, labels=labels)


def node(
    name: str,
    cpu: Quantity = 4,
    memory: Quantity = "64Gi",
    gpu: int = 0,
    *,
    pods: int = 110,
    resources: Mapping[str, Quantity] | None = None,
    zone: str | None = None,
    labels: Strings = None,
    annotations: Strings = None,
    taints: Sequence[Manifest | str] = (),
    **spec: Any,
) -> Manifest:
    """A Ready node. A taint may be written as for kubectl: "key=value:NoSchedule"."""
    room = _quantities({"cpu": cpu, "memory": memory, "pods": pods, GPU: gpu, **(resources or {})})
    return manifest(
        "v1",
        "Node",
        name,
        labels={HOSTNAME: name, **({ZONE: zone} if zone else {}), **(labels or {})},
        annotations=annotations,
        spec=_present(taints=[taint(each) if isinstance(each, str) else each for each in taints]) | spec,
        status={
            "capacity": room,
            "allocatable": dict(room),
            "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}],
        },
    )


def taint(text: str) -> Manifest:
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return _present(key=key, value=value, effect=effect or "NoSchedule")


def container(
    name: str = "main",
    cpu: Quantity | None = 1,
    memory: Quantity | None = None,
    gpu: int = 0,
    *,
    resources: Mapping[str, Quantity] | None = None,
    image: str = "example.com/app:1",
    **fields: Any,
) -> Manifest:
    requests = _quantities({"cpu": cpu, "memory": memory, GPU: gpu, **(resources or {})})
    # The server wants a limit for whatever cannot be overcommitted.
    limits = {key: value for key, value in requests.items() if "/" in key or key.startswith("hugepages-")}
    return {"name": name, "image": image, "resources": _present(requests=requests, limits=limits), **fields}


def pod(
    name: str,
    cpu: Quantity | None = 1,
    memory: Quantity | None = None,
    gpu: int = 0,
    *,
    namespace: str = "default",
    scheduler: str = "muster",
    node: str | None = None,
    labels: Strings = None,
    annotations: Strings = None,
    priority: int | None = None,
    requests: Mapping[str, Quantity] | None = None,
    image: str = "example.com/app:1",
    **spec: Any,
) -> Manifest:
    """`priority=N` names the class `priority-N`, which `Cluster.create` makes when it is first used."""
    main = container("main", cpu, memory, gpu, resources=requests, image=image)
    base = _present(schedulerName=scheduler, nodeName=node, containers=[main])
    if priority is not None:
        never = "-never" if spec.get("preemptionPolicy") == "Never" else ""
        base |= {"priority": priority, "priorityClassName": f"priority-{priority}{never}"}
    return manifest(
        "v1", "Pod", name, namespace=namespace, labels=labels, annotations=annotations, spec=base | spec
    )


def template(of: Manifest, labels: Strings = None, **defaults: Any) -> Manifest:
    """A pod as a template, with these labels and spec fields unless it has its own."""
    metadata = _present(
        labels={**(labels or {}), **of["metadata"].get("labels", {})},
        annotations=of["metadata"].get("annotations"),
    )
    return {"metadata": metadata, "spec": defaults | of["spec"]}


def deployment(
    name: str,
    replicas: int = 1,
    of: Manifest | None = None,
    *,
    namespace: str = "default",
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    """Replicas of the pod `of`, labelled `app=NAME` unless it has an `app` label."""
    pods = template(of or pod(name), {"app": name})
    selector = {"matchLabels": {"app": pods["metadata"]["labels"]["app"]}}
    spec = {"replicas": replicas, "selector": selector, "template": pods, **spec}
    return manifest(
        "apps/v1", "Deployment", name, namespace=namespace, labels=labels, annotations=annotations, spec=spec
    )


def job(
    name: str,
    parallelism: int = 1,
    of: Manifest | None = None,
    *,
    namespace: str = "default",
    labels: Strings = None,
    annotations: Strings = None,
    **spec: Any,
) -> Manifest:
    pods = template(of or pod(name), restartPolicy="Never")
    spec = {"parallelism": parallelism, "completions": parallelism, "template": pods, **spec}
    return manifest(
        "batch/v1", "Job", name, namespace=namespace, labels=labels, annotations=annotations, spec=spec
    )


def priority_class(name: str, value: int, **fields: Any) -> Manifest:
    return manifest("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def pdb(name: str, selector: Mapping[str, str], *, namespace: str = "default", **spec: Any) -> Manifest:
    """Give `minAvailable` or `maxUnavailable`."""
    spec = {"selector": {"matchLabels": dict(selector)}, **spec}
    return manifest("policy/v1", "PodDisruptionBudget", name, namespace=namespace, spec=spec)


def _quantities(amounts: Mapping[str, Quantity | None]) -> dict[str, str]:
    return {name: str(amount) for name, amount in amounts.items() if amount}


def _present(**fields: Any) -> Manifest:
    return {key: value for key, value in fields.items() if value}
