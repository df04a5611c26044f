"""Gives a pod its flavor's tolerations before it is bound."""

from typing import Any

import msgspec

from muster.framework import JSON_PATCH, POD, Call, Cluster, Pod, Rank, tolerations_in

_WATCH_LAG_SECONDS = 2


async def add_tolerations(cluster: Cluster, planned: Pod) -> str | None:
    """Returns what went wrong, or None."""
    pods = cluster.pods
    while (pod := pods.get(planned.uid)) and (call := _patch(pod, planned)):
        reply = await cluster.send(call)
        # The bind, like a second try, names the pod's version, so the watch must bring the new one.
        newer = (reply.ok or reply.status == 409) and await cluster.until(
            lambda: pods.get(planned.uid) is not pod, POD, pod.key, timeout=_WATCH_LAG_SECONDS
        )
        if reply.ok:
            break
        if not newer:
            return f"cannot add its flavor's tolerations: {reply.message}"
    return None


def _patch(pod: Pod, planned: Pod) -> Call | None:
    """It names the version, since the same may just have been added for an autoscaler to see."""
    present = pod.shape.spec.tolerations + tolerations_in(pod.shape.annotations)
    missing = [wanted for wanted in planned.shape.spec.tolerations if wanted not in present]
    if not missing:
        return None
    patch: list[dict[str, Any]] = [
        {"op": "test", "path": "/metadata/uid", "value": planned.uid},
        {"op": "replace", "path": "/metadata/resourceVersion", "value": pod.resource_version},
    ]
    if not present:
        patch.append({"op": "add", "path": "/spec/tolerations", "value": []})
    patch += ({"op": "add", "path": "/spec/tolerations/-", "value": msgspec.to_builtins(t)} for t in missing)
    return Call("PATCH", POD, pod.namespace, pod.name, body=patch, content_type=JSON_PATCH, rank=Rank.BIND)
