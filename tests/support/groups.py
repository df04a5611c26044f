"""Manifests of gangs, and ways to look at them."""

from tests.support.builders import manifest, pod

GROUP = "muster.dev/pod-group"
ROLE = "muster.dev/role"


def pod_group(name, min_count=None, **spec):
    policy = {"gang": {"minCount": min_count}} if min_count else {"basic": {}}
    spec = {"schedulingPolicy": policy, **spec}
    return manifest("muster.dev/v1alpha1", "PodGroup", name, namespace="default", spec=spec)


def member(group, suffix, cpu=1, labels=None, **options):
    return pod(f"{group}-{suffix}", cpu=cpu, labels={GROUP: group, **(labels or {})}, **options)


def in_role(group, suffix, role, cpu=1, **options):
    return member(group, suffix, cpu, {ROLE: role}, **options)


def gang(name, size, cpu=1, *, min_count=None, spec=None, **options):
    members = [member(name, index, cpu, **options) for index in range(size)]
    return [pod_group(name, min_count or size, **(spec or {})), *members]


def status(sim, name):
    return sim.get(f"PodGroup/{name}").get("status", {})


def state(sim, name):
    return status(sim, name).get("phase"), status(sim, name).get("reason")


def phases(found):
    return [entry["phase"] for entry in found.get("history", [])]


def bound(placements, name):
    return sorted(pod for pod, node in placements.items() if node and pod.startswith(f"{name}-"))


def is_bind(call, name=None):
    return call.subresource == "binding" and not call.dry_run and name in (None, call.name)
