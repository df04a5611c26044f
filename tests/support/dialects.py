"""Manifests for the tests of dialects, Workloads and provisioning."""

from tests.support.builders import manifest, pod, template
from tests.support.usage import is_bookkeeping

MIN_COUNT = "muster.dev/min-count"
GROUP = "muster.dev/pod-group"
MANAGED = {"muster.dev/managed": "true"}
COSCHEDULING = "PodGroup.scheduling.x-k8s.io"
VOLCANO = "PodGroup.scheduling.volcano.sh"
MUSTER = "PodGroup.muster.dev"
REQUEST = "ProvisioningRequest.autoscaling.x-k8s.io"


def counted(name, count, cpu=1, annotations=None, **options):
    return pod(name, cpu, annotations={MIN_COUNT: str(count), **(annotations or {})}, **options)


def gang(name, count, namespace="default", **spec):
    spec = {"schedulingPolicy": {"gang": {"minCount": count}}, **spec}
    return manifest("muster.dev/v1alpha1", "PodGroup", name, namespace=namespace, spec=spec)


def coscheduling(name, namespace="default", **spec):
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", name, namespace=namespace, spec=spec)


def volcano(name, namespace="default", **spec):
    return manifest("scheduling.volcano.sh/v1beta1", "PodGroup", name, namespace=namespace, spec=spec)


def native(version, name, count, **spec):
    spec = {"schedulingPolicy": {"gang": {"minCount": count}}, **spec}
    return manifest(f"scheduling.k8s.io/{version}", "PodGroup", name, namespace="default", spec=spec)


def composite(name, count=None, parent=None, **spec):
    """With no count, its policy is basic."""
    spec["schedulingPolicy"] = {"gang": {"minGroupCount": count}} if count else {"basic": {}}
    spec |= {"workloadRef": {"workloadName": "w", "templateName": name}}
    spec |= {"parentCompositePodGroupName": parent} if parent else {}
    return manifest("scheduling.k8s.io/v1alpha3", "CompositePodGroup", name, namespace="default", spec=spec)


def child(name, parent, count, pods=None, spec=None, **options):
    """A native PodGroup and its pods, which are named NAME-INDEX."""
    above = {"parentCompositePodGroupName": parent} if parent else {}
    members = range(count if pods is None else pods)
    return [
        native("v1beta1", name, count, **above, **(spec or {})),
        *(pod(f"{name}-{i}", schedulingGroup={"podGroupName": name}, **options) for i in members),
    ]


def native_workload(name, **counts):
    groups = [{"name": part, "policy": {"gang": {"minCount": count}}} for part, count in counts.items()]
    return manifest(
        "scheduling.k8s.io/v1alpha1", "Workload", name, namespace="default", spec={"podGroups": groups}
    )


def in_coscheduling(name, group, **options):
    return pod(name, labels={"scheduling.x-k8s.io/pod-group": group}, **options)


def in_volcano(name, group, **options):
    return pod(name, annotations={"scheduling.k8s.io/group-name": group}, **options)


def in_kueue(name, group, count, annotations=None, **options):
    annotations = {"kueue.x-k8s.io/pod-group-total-count": str(count), **(annotations or {})}
    return pod(name, labels={"kueue.x-k8s.io/pod-group-name": group}, annotations=annotations, **options)


def pod_set(name, count, of=None):
    return {"name": name, "count": count, "template": template(of or pod("x"))}


def workload(name, *pod_sets, namespace="default", **spec):
    spec = {"podSets": list(pod_sets) or [pod_set("workers", 2)], **spec}
    return manifest("muster.dev/v1alpha1", "Workload", name, namespace=namespace, spec=spec)


def stand_in_crd(group, version, kind, plural):
    """A CRD that accepts anything, for an API that the test server lacks."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {"name": version, "served": True, "storage": True, "subresources": {"status": {}}}
    return manifest(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        f"{plural}.{group}",
        annotations={"api-approved.kubernetes.io": "unapproved, for tests"},
        spec={
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{**served, "schema": {"openAPIV3Schema": schema}}],
        },
    )


def notes(sim, reason="GangSettings"):
    return " | ".join(event["note"] for event in sim.events(reason=reason))


def assert_quiet(sim):
    sim.advance(120)
    before = len(sim.calls)
    sim.advance(120)
    calls = [(sent.call.method, sent.call.path) for sent in sim.calls[before:] if not is_bookkeeping(sent)]
    assert not calls, calls
