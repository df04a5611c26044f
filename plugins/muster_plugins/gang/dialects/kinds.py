"""The objects that dialects read. Specs stay plain, so that a field which muster does not know is noticed."""

from typing import Any

from muster.framework import Kind, Object
from muster_plugins.gang.dialects.markers import Dialect, DialectArgs


class Plain(Object, frozen=True):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


def _pod_group(api_version: str) -> Kind[Plain]:
    return Kind(api_version, "PodGroup", "podgroups", Plain)


POD_GROUP = _pod_group("muster.dev/v1alpha1")
COSCHEDULING = _pod_group("scheduling.x-k8s.io/v1alpha1")
VOLCANO = _pod_group("scheduling.volcano.sh/v1beta1")
NATIVE_WORKLOAD = Kind("scheduling.k8s.io/v1alpha1", "Workload", "workloads", Plain)
LEADER_WORKER_SET = Kind(
    "leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "leaderworkersets", Plain, optional=True
)
NATIVE_1_36 = _pod_group("scheduling.k8s.io/v1alpha2")
# A server may show one object in several versions. The first here is used.
NATIVE = (_pod_group("scheduling.k8s.io/v1beta1"), _pod_group("scheduling.k8s.io/v1alpha3"), NATIVE_1_36)
COMPOSITE = Kind(
    "scheduling.k8s.io/v1alpha3", "CompositePodGroup", "compositepodgroups", Plain, optional=True
)

FOREIGN_GROUPS: dict[Dialect, tuple[Kind[Plain], ...]] = {
    Dialect.COSCHEDULING: (COSCHEDULING,),
    Dialect.VOLCANO: (VOLCANO,),
    Dialect.KUBERNETES: NATIVE,
}


def foreign_groups(args: DialectArgs) -> dict[Kind[Plain], Dialect]:
    """The foreign PodGroup kinds that are switched on."""
    return {
        kind: dialect for dialect, kinds in FOREIGN_GROUPS.items() if getattr(args, dialect) for kind in kinds
    }
