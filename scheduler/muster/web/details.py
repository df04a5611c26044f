"""What the pages of one job and of one node say of pods and of held room."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from muster.core.engine import Engine
from muster.framework import Hold, Placement, Pod
from muster.web.query import Json

_NAMED_NODES = 20


def declared_end(engine: Engine, pods: Iterable[Pod]) -> float | None:
    """When the last of them must end, if all that have a node have a run time that is enforced."""
    cluster, ends = engine.cluster, []
    for placement in filter(None, (cluster.placement(pod.uid) for pod in pods if not pod.deleting)):
        end = cluster.running.end(placement)[1]
        # A scavenger counts as ending now, whenever one asks.
        if end is None or (end <= cluster.now() and cluster.standing(placement.pod).scavenger):
            return None
        ends.append(end)
    return max(ends, default=None)


def pod_row(pod: Pod) -> Json:
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "node": pod.node,
        "phase": "Terminating" if pod.deleting else pod.phase,
        "requests": pod.shape.requests,
        "started": pod.started,
    }


def hold_row(hold: Hold, placements: Sequence[Placement]) -> Json:
    """For those of its placements, or else for the quota that it holds."""
    requests = defaultdict[str, float](int)
    for placement in placements:
        for resource, asked in placement.pod.shape.requests.items():
            requests[resource] += asked
    for (_, resource), amount in hold.quota.items():
        requests[resource] += amount
    nodes = sorted({placement.node for placement in placements})
    return {
        "purpose": hold.purpose,
        "pods": len(placements),
        "requests": requests,
        "nodes": nodes[:_NAMED_NODES],
        "nodeCount": len(nodes),
        "start": hold.start,
    }
