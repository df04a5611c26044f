"""What admission needs to know of the gang that a unit belongs to."""

from muster.framework import POD_GROUP, Cluster, Unit

_PREFIX = "podgroup/"


def min_count(cluster: Cluster, unit: Unit) -> int:
    """Zero for a unit in no gang. Once a gang has started, its late members are units of their own."""
    if not unit.group.startswith(_PREFIX):
        return 0
    group = cluster.objects(POD_GROUP).get(unit.group.removeprefix(_PREFIX))
    gang = group.spec.scheduling_policy.gang if group else None
    return gang.min_count if gang else 0


def is_replacement(cluster: Cluster, unit: Unit) -> bool:
    """Whether the unit would bring a running gang back towards its minimum."""
    least = min_count(cluster, unit)
    members = cluster.members(unit.group).values() if least else ()
    running = sum(not pod.deleting and cluster.placement(pod.uid) is not None for pod in members)
    return running > 0 and running + sum(pod.phase == "Succeeded" for pod in members) < least
