"""The Spark operator's SparkApplication."""

import copy
import re
from typing import Any

Json = dict[str, Any]

_LEAST_OVERHEAD_MIB = 384
_JAVA_SIZE = re.compile(r"(\d{1,15})\s*([kmgtp]?)(b?)")
_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20, "p": 2**30}
# Fields that the operator copies to a pod's spec, with their names there.
_COPIED = {
    "affinity": "affinity",
    "hostNetwork": "hostNetwork",
    "initContainers": "initContainers",
    "podSecurityContext": "securityContext",
    "priorityClassName": "priorityClassName",
    "schedulerName": "schedulerName",
    "serviceAccount": "serviceAccountName",
    "tolerations": "tolerations",
}


def expand(job: Json, _get: object) -> Json:
    """The application with a whole pod `template` for its driver and for its executors."""
    spec = job["spec"]
    roles = {role: spec.get(role) or {} for role in ("driver", "executor")}
    whole = {role: {**given, "template": _template(spec, role, given)} for role, given in roles.items()}
    return {**job, "spec": {**spec, **whole}}


def _template(app: Json, role: str, given: Json) -> Json:
    template: Json = copy.deepcopy(given.get("template") or {})
    metadata, spec = template.setdefault("metadata", {}), template.setdefault("spec", {})
    for key in ("labels", "annotations"):
        metadata[key] = (metadata.get(key) or {}) | (given.get(key) or {})
    spec |= {theirs: given[ours] for ours, theirs in _COPIED.items() if given.get(ours)}
    if app.get("batchScheduler"):
        spec["schedulerName"] = app["batchScheduler"]
    for selector in (app.get("nodeSelector"), given.get("nodeSelector")):
        spec["nodeSelector"] = (spec.get("nodeSelector") or {}) | (selector or {})
    main, *others = spec.get("containers") or [{"name": f"spark-kubernetes-{role}"}]
    memory = f"{_memory(app, role, given)}Mi"
    requests = {"cpu": given.get("coreRequest") or given.get("cores") or 1, "memory": memory}
    limits = {"cpu": given["coreLimit"]} if given.get("coreLimit") else {}
    if gpu := given.get("gpu"):
        limits[gpu["name"]] = gpu["quantity"]
    resources = main.get("resources") or {}
    main["resources"] = {
        "requests": (resources.get("requests") or {}) | requests,
        "limits": (resources.get("limits") or {}) | limits | {"memory": memory},
    }
    main["image"] = given.get("image") or app.get("image") or main.get("image") or "spark"
    if given.get("securityContext"):
        main["securityContext"] = given["securityContext"]
    spec["containers"] = [main, *others, *(given.get("sidecars") or ())]
    return template


def _memory(app: Json, role: str, given: Json) -> int:
    """In MiB, with the overhead that Spark adds."""
    conf = app.get("sparkConf") or {}
    heap = _mebibytes(given.get("memory") or conf.get(f"spark.{role}.memory") or "1g")
    if overhead := given.get("memoryOverhead") or conf.get(f"spark.{role}.memoryOverhead"):
        return heap + _mebibytes(overhead)
    factor = app.get("memoryOverheadFactor") or (0.4 if app.get("type") in ("Python", "R") else 0.1)
    return heap + max(int(float(factor) * heap), _LEAST_OVERHEAD_MIB)


def _mebibytes(text: str) -> int:
    size = _JAVA_SIZE.fullmatch(text.strip().lower())
    if size is None:
        raise ValueError(f"{text[:40]!r} is not an amount of memory, such as 512m or 2g")
    return int(int(size[1]) * _MIB[size[2] or size[3] or "m"])
