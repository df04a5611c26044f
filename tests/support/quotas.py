"""Quota objects as plain dicts."""

import json

from muster.sandbox.builders import manifest, pod

API = "muster.dev/v1alpha1"
CHARGE = "muster.dev/charge"
RECLAIM = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}


def flavor(name="default", **spec):
    return manifest(API, "ResourceFlavor", name, spec=spec)


def group(**flavors):
    """Each flavor maps resources to a nominal quota, or to (nominal, borrowing limit, lending limit)."""

    def quota(name, value):
        values = value if isinstance(value, tuple) else (value,)
        keys = "nominalQuota", "borrowingLimit", "lendingLimit"
        return {"name": name, **{k: str(v) for k, v in zip(keys, values, strict=False) if v is not None}}

    return {
        "coveredResources": list(next(iter(flavors.values()))),
        "flavors": [
            {"name": name, "resources": [quota(*item) for item in quotas.items()]}
            for name, quotas in flavors.items()
        ],
    }


def _groups(quota):
    if isinstance(quota, list):
        return quota
    return [group(default=quota if isinstance(quota, dict) else {"cpu": quota})]


def cluster_queue(name, quota, cohort=None, **spec):
    """The quota is CPUs, a mapping of resources, or a list of resource groups."""
    spec = {"namespaceSelector": {}, "resourceGroups": _groups(quota), **spec}
    return manifest(API, "ClusterQueue", name, spec=spec | ({"cohortName": cohort} if cohort else {}))


def local_queue(name, target=None, namespace="default", **spec):
    return manifest(
        API, "LocalQueue", name, namespace=namespace, spec={"clusterQueue": target or name, **spec}
    )


def tenant(name, quota, cohort=None, **spec):
    """A ClusterQueue, and a LocalQueue of the same name in the namespace default."""
    return cluster_queue(name, quota, cohort, **spec), local_queue(name)


def cohort(name, quota=None, parent=None, **spec):
    spec |= {"resourceGroups": _groups(quota)} if quota is not None else {}
    return manifest(API, "Cohort", name, spec=spec | ({"parentName": parent} if parent else {}))


def queued(name, queue, cpu=1, labels=None, **options):
    return pod(name, cpu, labels={"muster.dev/queue": queue, **(labels or {})}, **options)


def gang(name, queue, size, cpu=1, need=None, **options):
    marks = {
        "labels": {"muster.dev/pod-group": name},
        "annotations": {"muster.dev/min-count": str(need or size)},
    }
    return [queued(f"{name}-{index}", queue, cpu, **marks, **options) for index in range(size)]


def charge(stored_pod):
    return json.loads(stored_pod["metadata"].get("annotations", {}).get(CHARGE) or "null")


def evictions(sim):
    """The name of each pod that was stopped, and the reason."""
    return [(each.pod.partition("/")[2], each.cause.reason) for each in sim.cluster.disruption.recent]
