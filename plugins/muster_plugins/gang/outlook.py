"""Whether a group that still lacks members would be refused its queue once it has them."""

from collections.abc import Sequence

from msgspec.structs import replace

from muster.framework import Cluster, Failure, Pod, Rejection, Unit
from muster_plugins.gang.group import Group

_TOO_LARGE = "QuotaUnreachable"
# Waiting cures none of these.
_LASTING = ("QueueNotFound", "NamespaceNotAllowed", "PriorityClassNotFound")


def lasting_refusal(cluster: Cluster, group: Group, present: Sequence[Pod]) -> Rejection | None:
    """The missing members are taken to be like the smallest that there is."""
    if present:
        model = min(present, key=lambda pod: sum(pod.shape.requests.values()))
    elif group.spec.queue_name:
        model = cluster.imagine({"metadata": {"namespace": group.namespace, "uid": f"{group.key}/outlook"}})
    else:
        return None
    standing = cluster.standing(model)
    if not standing.queue:
        return None
    missing = (replace(model, uid=f"outlook/{index}") for index in range(group.min_count - len(present)))
    pods = (*present, *missing)
    outcome = cluster.place(
        Unit(f"{group.key}/outlook", pods, group.min_count, standing), cluster.nodes.mask()
    )
    # With an option that reached the nodes, some flavor would take it.
    if not isinstance(outcome, Failure) or outcome.pod is not None:
        return None
    for _, refusal in outcome.unadmitted:
        if refusal.reason == _TOO_LARGE and present:
            return refusal._replace(message=f"with {group.min_count} members like these, {refusal.message}")
        if refusal.reason in _LASTING:
            return refusal
    return None
