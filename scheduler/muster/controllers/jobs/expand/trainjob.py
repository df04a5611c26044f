"""Kubeflow Trainer's TrainJob."""

import copy
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]

_STEP = "trainer.kubeflow.org/trainjob-ancestor-step"
_NODE = "node"


def expand(job: Json, get: Callable[[str, str], Json | None]) -> Json:
    """The job with the `replicatedJobs` of the JobSet that Trainer will make from its runtime."""
    spec = job["spec"]
    kind, name = spec["runtimeRef"].get("kind") or "ClusterTrainingRuntime", spec["runtimeRef"]["name"]
    runtime = get(kind, name)
    if runtime is None:
        raise ValueError(f"its {kind} {name} does not exist, or muster may not list that kind")
    job_set = copy.deepcopy(runtime["spec"]["template"]["spec"])
    policy, trainer = runtime["spec"].get("mlPolicy") or {}, spec.get("trainer") or {}
    launcher_is_node = (policy.get("mpi") or {}).get("runLauncherAsNode")
    for each in job_set["replicatedJobs"]:
        trains = ((each["template"].get("metadata") or {}).get("labels") or {}).get(_STEP) == "trainer"
        nodes, inner = trainer.get("numNodes"), each["template"]["spec"]
        if "mpi" in policy:
            nodes = max(nodes - bool(launcher_is_node), 1) if nodes and each["name"] == _NODE else None
        elif not trains:
            nodes = None
        if trains:
            each["replicas"], nodes = 1, nodes or policy.get("numNodes") or 1
        if nodes:
            inner["parallelism"] = inner["completions"] = nodes
        if trains or (launcher_is_node and each["name"] == _NODE):
            for container in inner["template"]["spec"]["containers"]:
                if container["name"] == _NODE and trainer.get("resourcesPerNode"):
                    container["resources"] = trainer["resourcesPerNode"]
    for patch in spec.get("runtimePatches") or ():
        _merge(job_set, ((patch.get("trainingRuntimeSpec") or {}).get("template") or {}).get("spec") or {})
    return {**job, "spec": {**spec, **job_set}}


def _merge(target: Json, patch: Json) -> None:
    """As a strategic merge does for these fields: lists of named things merge by name."""
    for key, value in patch.items():
        old = target.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            _merge(old, value)
        elif isinstance(old, list) and value and all("name" in each for each in (*old, *value)):
            named = {each["name"]: each for each in old}
            for each in value:
                _merge(named.setdefault(each["name"], {}), each)
            target[key] = list(named.values())
        else:
            target[key] = copy.deepcopy(value)
