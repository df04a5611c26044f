"""What stands between a template and its pods: LimitRanges, ResourceQuotas and webhooks."""

from tests.support.builders import container, manifest


def limit_range(type="Container", name="limits", **bounds):
    return manifest(
        "v1", "LimitRange", name, namespace="default", spec={"limits": [{"type": type, **bounds}]}
    )


def resource_quota(hard, name="cap", **spec):
    spec["hard"] = {resource: str(amount) for resource, amount in hard.items()}
    return manifest("v1", "ResourceQuota", name, namespace="default", spec=spec)


def sized(name="main", requests=None, limits=None, **fields):
    resources = {key: value for key, value in (("requests", requests), ("limits", limits)) if value}
    return {"name": name, "image": "example.com/app:1", "resources": resources, **fields}


def sidecar(cpu=1, *, in_dry_runs=True):
    """A webhook that adds a container to the pods of Jobs."""

    def webhook(pod, dry_run):
        of_a_job = any(owner["kind"] == "Job" for owner in pod["metadata"].get("ownerReferences", ()))
        if in_dry_runs if dry_run else of_a_job:
            pod["spec"]["containers"].append(container("sidecar", cpu))

    return webhook
