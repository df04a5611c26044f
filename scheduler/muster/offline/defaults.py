"""What the API server and its admission plugins fill in. These change a new object in place."""

from collections.abc import Callable

from muster.offline import values
from muster.offline.quantities import quantities
from muster.offline.store import ApiError, Store
from muster.offline.values import Json, dig

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_AT_FIRST = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"


def set_defaults(kind: str, obj: Json) -> None:
    """The defaults that follow from the object alone."""
    if values.is_built_in(kind):
        for holder, path in quantities(kind, obj):
            if type(holder[path[-1]]) in (int, float):
                holder[path[-1]] = str(holder[path[-1]]).removesuffix(".0")
    if fill := _DEFAULTS.get(kind):
        fill(obj)


def _fill(target: Json, **defaults: object) -> Json:
    for key, value in defaults.items():
        target.setdefault(key, value)
    return target


def _containers(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def _pod_spec(spec: Json) -> None:
    spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
    _fill(spec, restartPolicy="Always", terminationGracePeriodSeconds=30)


def _pod(pod: Json) -> None:
    spec = pod.setdefault("spec", {})
    _pod_spec(spec)
    pod.setdefault("status", {}).setdefault("phase", "Pending")
    requested: set[str] = set()
    for container in _containers(spec):
        resources = container.setdefault("resources", {})
        if resources.get("limits"):
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        requested.update(resources.get("requests", ()))
        for port in container.get("ports", ()):
            port.setdefault("protocol", "TCP")
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)
    # Where containers ask for a resource, the server writes their total here, which changes nothing.
    for name, limit in (dig(spec, "resources", "limits") or {}).items():
        if name not in requested or name.startswith("hugepages-"):
            spec["resources"].setdefault("requests", {}).setdefault(name, limit)


def _node(node: Json) -> None:
    node.setdefault("spec", {})
    status = node.setdefault("status", {})
    if "capacity" in status and not status.get("allocatable"):
        status["allocatable"] = dict(status["capacity"])


def _namespace(namespace: Json) -> None:
    metadata = namespace["metadata"]
    metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata["name"]
    namespace.setdefault("status", {}).setdefault("phase", "Active")


def _replicated(owner: Json) -> None:
    spec = _fill(owner.setdefault("spec", {}), replicas=1, template={})
    _pod_spec(spec["template"].setdefault("spec", {}))


def _job(job: Json) -> None:
    spec = job.setdefault("spec", {})
    if "parallelism" not in spec:
        _fill(spec, parallelism=1, completions=1)
    replace = "Failed" if "podFailurePolicy" in spec else "TerminatingOrFailed"
    _fill(spec, backoffLimit=6, completionMode="NonIndexed", suspend=False, podReplacementPolicy=replace)
    _pod_spec(spec.setdefault("template", {}).setdefault("spec", {}))
    if not spec.get("manualSelector"):
        labels = spec["template"].setdefault("metadata", {}).setdefault("labels", {})
        for prefix in ("batch.kubernetes.io/", ""):
            labels.setdefault(f"{prefix}job-name", job["metadata"]["name"])
            labels.setdefault(f"{prefix}controller-uid", job["metadata"]["uid"])
        key = "batch.kubernetes.io/controller-uid"
        spec.setdefault("selector", {"matchLabels": {key: labels[key]}})


def _volume_or_claim(obj: Json) -> None:
    _fill(obj.setdefault("spec", {}), volumeMode="Filesystem")
    _fill(obj.setdefault("status", {}), phase="Pending")


def _storage_class(storage_class: Json) -> None:
    _fill(storage_class, volumeBindingMode="Immediate", reclaimPolicy="Delete")


def _device_claim(claim: Json) -> None:
    for request in dig(claim, "spec", "devices", "requests") or ():
        for option in [request["exactly"]] if "exactly" in request else request.get("firstAvailable", ()):
            if option.setdefault("allocationMode", "ExactCount") == "ExactCount":
                option.setdefault("count", 1)


_DEFAULTS: dict[str, Callable[[Json], None]] = {
    values.POD: _pod,
    values.NODE: _node,
    values.NAMESPACE: _namespace,
    values.DEPLOYMENT: _replicated,
    values.REPLICA_SET: _replicated,
    values.STATEFUL_SET: _replicated,
    values.JOB: _job,
    values.CLAIM: _volume_or_claim,
    values.VOLUME: _volume_or_claim,
    values.STORAGE_CLASS: _storage_class,
    values.DEVICE_CLAIM: _device_claim,
}


def admit_claim(claim: Json, store: Store) -> None:
    defaults = [
        storage_class["metadata"]["name"]
        for storage_class in store.objects[values.STORAGE_CLASS].values()
        if dig(storage_class, "metadata", "annotations", _DEFAULT_CLASS) == "true"
    ]
    if defaults:
        claim["spec"].setdefault("storageClassName", defaults[-1])


def admit_pod(pod: Json, store: Store, *, trusted: bool) -> None:
    """A trusted pod may state its own priority and overhead, as those in a dump do."""
    spec = pod["spec"]
    _resolve_priority(pod, store, trusted)
    for limit_range in store.in_namespace(values.LIMIT_RANGE, pod["metadata"]["namespace"]).values():
        _apply_limit_range(spec, limit_range)
    if name := spec.get("runtimeClassName"):
        if runtime := store.find(values.RUNTIME_CLASS, name):
            _apply_runtime_class(spec, values.clone(runtime))
        elif not trusted:
            raise _forbidden(pod, f'pod rejected: RuntimeClass "{name}" not found')
    tolerations = spec.setdefault("tolerations", [])
    covered = {t.get("key") or "" for t in tolerations if t.get("effect") in (None, "", "NoExecute")}
    tolerations += [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _TOLERATED_AT_FIRST
        if not covered & {key, ""}
    ]
    if "affinity" in spec or "topologySpreadConstraints" in spec:
        _merge_label_keys(spec, pod["metadata"].get("labels", {}))
    if spec.get("schedulingGates") and not values.condition(pod, "PodScheduled"):
        message = "Scheduling is blocked due to non-empty scheduling gates"
        gated = {"type": "PodScheduled", "status": "False", "reason": "SchedulingGated", "message": message}
        pod["status"].setdefault("conditions", []).append(gated)


def _forbidden(pod: Json, cause: str) -> ApiError:
    return ApiError(403, f'pods "{pod["metadata"]["name"]}" is forbidden: {cause}')


def _resolve_priority(pod: Json, store: Store, trusted: bool) -> None:
    spec = pod["spec"]
    classes = store.objects[values.PRIORITY_CLASS]
    chosen: Json = {}
    if name := spec.get("priorityClassName"):
        if name in classes or name in SYSTEM_PRIORITIES:
            chosen = classes.get(name) or {"value": SYSTEM_PRIORITIES[name]}
        elif not (trusted and "priority" in spec):
            raise _forbidden(pod, f"no PriorityClass with name {name} was found")
    elif not (trusted and "priority" in spec) and (
        defaults := [found for found in classes.values() if found.get("globalDefault")]
    ):
        chosen = min(defaults, key=lambda found: found.get("value", 0))
        spec["priorityClassName"] = chosen["metadata"]["name"]
    resolved = {
        "priority": chosen.get("value", 0),
        "preemptionPolicy": chosen.get("preemptionPolicy", "PreemptLowerPriority"),
    }
    for field, value in resolved.items():
        if spec.setdefault(field, value) != value and not trusted:
            raise _forbidden(
                pod, f"{field} must not be provided in pod spec; it comes from the PriorityClass"
            )


def _apply_limit_range(spec: Json, limit_range: Json) -> None:
    for item in dig(limit_range, "spec", "limits") or ():
        if item.get("type") == "Container":
            limits = item.get("max", {}) | item.get("default", {})
            requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
            for container in _containers(spec):
                resources = container["resources"]
                for field, defaults in (("limits", limits), ("requests", requests)):
                    if defaults:
                        resources[field] = defaults | resources.get(field, {})


def _apply_runtime_class(spec: Json, runtime: Json) -> None:
    if overhead := dig(runtime, "overhead", "podFixed"):
        spec.setdefault("overhead", overhead)
    if selector := dig(runtime, "scheduling", "nodeSelector"):
        spec["nodeSelector"] = selector | spec.get("nodeSelector", {})
    for toleration in dig(runtime, "scheduling", "tolerations") or ():
        if toleration not in spec.setdefault("tolerations", []):
            spec["tolerations"].append(toleration)


def _merge_label_keys(spec: Json, labels: dict[str, str]) -> None:
    terms = list(spec.get("topologySpreadConstraints", ()))
    for side in ("podAffinity", "podAntiAffinity"):
        rules = dig(spec, "affinity", side) or {}
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution", ())
        terms += [weighted.get("podAffinityTerm", {}) for weighted in preferred]
    for term in terms:
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and term.get("labelSelector") is not None:
                    expressions = term["labelSelector"].setdefault("matchExpressions", [])
                    expression = {"key": key, "operator": operator, "values": [labels[key]]}
                    if expression not in expressions:
                        expressions.append(expression)
