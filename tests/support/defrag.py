"""Running workloads on chosen nodes, and what became of them."""

from collections import Counter

from tests.support.builders import deployment, pod

MOVABLE = {"muster.dev/movable": "true"}


def running(name, *nodes, annotations=MOVABLE, kind="ReplicaSet", owner_spec=None, **options):
    """A controller and a pod of it on each node. Their replacements may go anywhere."""
    of = pod(name, annotations=annotations, labels={"app": name}, **options)
    owner = deployment(name, len(nodes), of, **(owner_spec or {})) | {"kind": kind}
    if kind == "Job":
        owner["apiVersion"] = "batch/v1"
        owner["spec"] |= {"parallelism": owner["spec"].pop("replicas"), "completions": len(nodes)}
        owner["spec"]["template"]["spec"]["restartPolicy"] = "Never"
    owner["metadata"]["uid"] = f"uid-{name}"
    reference = {"apiVersion": owner["apiVersion"], "kind": kind, "name": name, "uid": f"uid-{name}"}
    pods = [
        pod(f"{name}-{index}", node=node, annotations=annotations, labels={"app": name}, **options)
        for index, node in enumerate(nodes)
    ]
    for each in pods:
        each["metadata"]["ownerReferences"] = [{**reference, "controller": True}]
    return [owner, *pods]


def evicted(sim):
    """The names of the pods that were evicted, in order."""
    sent = (each for each in sim.calls if each.call.subresource == "eviction" and not each.call.dry_run)
    return [each.call.name for each in sent if each.status in (200, 201)]


def layout(sim):
    """For each node, how many pods of each workload it has."""
    nodes = {}
    for name, node in sim.placed().items():
        nodes.setdefault(node, Counter())[name.split("-")[0]] += 1
    return nodes
