"""Operators' jobs as plain dicts. Each is in queue `q`, and is suspended unless told otherwise."""

import json
from pathlib import Path

from muster.sandbox.bundled import read_manifests
from tests.support import shared
from tests.support.builders import manifest, pod

SIMULATION = {
    "apiVersion": "example.com/v1",
    "kind": "Simulation",
    "suspend": "spec.suspend",
    "podSets": [{"name": "main", "template": "spec.template", "count": "spec.replicas"}],
}
SIMULATIONS = read_manifests([Path(__file__).with_name("simulations.yaml")])


def real_crds(*names):
    return read_manifests(shared("peers/crds/operators", f"{name}.yaml") for name in names)


def template(cpu=1, **options):
    of = pod("p", cpu, **{"restartPolicy": "Never", **options})
    metadata = {key: of["metadata"][key] for key in ("labels", "annotations") if of["metadata"].get(key)}
    return {"metadata": metadata, "spec": of["spec"]}


def _job(api_version, kind, name, spec, labels):
    made = manifest(api_version, kind, name, namespace="default", spec=spec)
    made["metadata"]["labels"] = {"muster.dev/queue": "q"} if labels is None else labels
    return made


def simulation(name, replicas=2, of=None, *, labels=None, **spec):
    spec = {"suspend": True, "replicas": replicas, "template": of or template(), **spec}
    return _job("example.com/v1", "Simulation", name, spec, labels)


def replicated(name, pods=1, of=None, replicas=1, **more):
    spec = {"parallelism": pods, "completions": pods, "completionMode": "Indexed", "backoffLimit": 0}
    spec["template"] = of or template()
    return {"name": name, "replicas": replicas, "template": {"spec": spec}, **more}


def job_set(name, *jobs, labels=None, **spec):
    """With what JobSet's webhook would fill in."""
    spec = {
        "suspend": True,
        "successPolicy": {"operator": "All"},
        "startupPolicy": {"startupPolicyOrder": "AnyOrder"},
        "network": {"enableDNSHostnames": False},
        "replicatedJobs": list(jobs),
        **spec,
    }
    return _job("jobset.x-k8s.io/v1alpha2", "JobSet", name, spec, labels)


def pytorch_job(name, workers=2, of=None, *, master=True, suspend=True, labels=None, **spec):
    roles = {"Master": {"template": template() if master is True else master}} if master else {}
    roles["Worker"] = {"replicas": workers, "template": of or template()}
    spec = {"runPolicy": {"suspend": suspend}, "pytorchReplicaSpecs": roles, **spec}
    return _job("kubeflow.org/v1", "PyTorchJob", name, spec, labels)


def mpi_job(name, workers=2, of=None, *, launcher=None, labels=None, **spec):
    roles = {
        "Launcher": {"replicas": 1, "template": launcher or of or template()},
        "Worker": {"replicas": workers, "template": of or template()},
    }
    spec = {
        "runPolicy": {"suspend": True, "cleanPodPolicy": "Running"},
        "launcherCreationPolicy": "WaitForWorkersReady",
        "mpiReplicaSpecs": roles,
        **spec,
    }
    return _job("kubeflow.org/v2beta1", "MPIJob", name, spec, labels)


def _ray(workers, of, group):
    workers = {"groupName": "gpu", "replicas": workers, "minReplicas": 0, "maxReplicas": 9, **group}
    return {
        "headGroupSpec": {"rayStartParams": {}, "template": of or template()},
        "workerGroupSpecs": [{"rayStartParams": {}, "template": of or template(), **workers}],
    }


def ray_cluster(name, workers=2, of=None, *, group=(), labels=None, **spec):
    return _job(
        "ray.io/v1", "RayCluster", name, {"suspend": True, **_ray(workers, of, dict(group)), **spec}, labels
    )


def ray_job(name, workers=2, of=None, *, labels=None, **spec):
    spec = {
        "suspend": True,
        "shutdownAfterJobFinishes": True,
        "entrypoint": "true",
        "rayClusterSpec": _ray(workers, of, {}),
        "submitterPodTemplate": of or template(),
        **spec,
    }
    return _job("ray.io/v1", "RayJob", name, spec, labels)


def is_suspended(job):
    return job["spec"].get("runPolicy", job["spec"]).get("suspend", False)


def record(job):
    return json.loads(job["metadata"].get("annotations", {}).get("muster.dev/admission", "{}"))
