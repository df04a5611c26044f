"""What the API server and its admission plugins fill in. These change a new object in place."""

from collections.abc import Callable

from muster.model.pod_admission import set_pod_defaults
from muster.offline import values
from muster.offline.quantities import quantities
from muster.offline.store import Store
from muster.offline.values import Json, dig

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


def _pod_spec(spec: Json) -> None:
    spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
    _fill(spec, restartPolicy="Always", terminationGracePeriodSeconds=30)


def _pod(pod: Json) -> None:
    _pod_spec(pod.setdefault("spec", {}))
    pod.setdefault("status", {}).setdefault("phase", "Pending")
    set_pod_defaults(pod)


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
    _fill(spec, backoffLimit=2**31 - 1 if "backoffLimitPerIndex" in spec else 6)
    _fill(spec, completionMode="NonIndexed", suspend=False, podReplacementPolicy=replace)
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
