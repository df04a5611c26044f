"""Jobs and their queues, and ways to look at them."""

import json

from muster.framework import to_amounts
from tests.support.builders import GPU, job, manifest, pod

API = "muster.dev/v1alpha1"
MIN_PARALLELISM = "kueue.x-k8s.io/job-min-parallelism"
MAX_EXEC_TIME = "kueue.x-k8s.io/max-exec-time-seconds"


def queue(name="q", cpu=1000, gpu=1000, also=None, **spec):
    """A LocalQueue in `default`, its ClusterQueue and their flavor."""
    quotas = {"cpu": cpu, "memory": "10Ti", GPU: gpu, **(also or {})}
    resources = [{"name": resource, "nominalQuota": str(quota)} for resource, quota in quotas.items()]
    groups = [{"coveredResources": list(quotas), "flavors": [{"name": "any", "resources": resources}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": groups, **spec}
    return [
        manifest(API, "ResourceFlavor", "any", spec={}),
        manifest(API, "ClusterQueue", name, spec=spec),
        manifest(API, "LocalQueue", name, namespace="default", spec={"clusterQueue": name}),
    ]


def queued(name, pods=1, of=None, *, least=None, fewest=None, labels=None, annotations=None, **spec):
    """A suspended Job in queue `q`. `least` is its container's minimum, and `fewest` its pods'."""
    annotations = dict(annotations or {})
    if least:
        annotations["muster.dev/min-resources"] = json.dumps({"main": least})
    if fewest:
        annotations[MIN_PARALLELISM] = str(fewest)
    labels = {"muster.dev/queue": "q", **(labels or {})}
    spec = {"suspend": True, "podReplacementPolicy": "Failed", **spec}
    return job(name, pods, of or pod(name), labels=labels, annotations=annotations, **spec)


def resources_of(job):
    return job["spec"]["template"]["spec"]["containers"][0]["resources"]


def requests_of(job):
    return to_amounts(resources_of(job)["requests"])


def settled(sim, *manifests):
    sim.apply(*manifests)
    sim.settle()


def suspended(sim, name="j"):
    return sim.get(f"Job/{name}")["spec"]["suspend"]


def placed(sim, name="j"):
    return [key for key in sim.placed() if key.startswith(f"{name}-")]


def said(sim, reason, name="j"):
    return " | ".join(event["note"] for event in sim.events(f"Job/{name}", reason=reason))


def job_patches(sim):
    calls = (entry.call for entry in sim.calls)
    return [call for call in calls if call.kind.name == "Job" and call.method == "PATCH" and not call.dry_run]
