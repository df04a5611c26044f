"""The objects that dialects read. Specs stay plain, so that a field which muster does not know is noticed."""

from typing import Any

from muster.framework import Fields, Kind, Object
from muster_plugins.gang.dialects.markers import MIN_COUNT, Dialect, DialectArgs


class Plain(Object, frozen=True):
    spec: dict[str, Any] = {}
    status: dict[str, Any] = {}


class _JobSpec(Fields, frozen=True):
    parallelism: int = 1
    completions: int | None = None
    template: Object = Object()


class _JobStatus(Fields, frozen=True):
    succeeded: int = 0


class Job(Object, frozen=True):
    spec: _JobSpec = _JobSpec()
    status: _JobStatus = _JobStatus()

    @property
    def is_gang(self) -> bool:
        return MIN_COUNT in self.spec.template.metadata.annotations

    @property
    def pods_at_once(self) -> int:
        spec = self.spec
        return spec.parallelism if spec.completions is None else min(spec.parallelism, spec.completions)

    @property
    def pods_done_with(self) -> int:
        """How many of `pods_at_once` it will never run again, because too few completions are left."""
        if self.spec.completions is None:
            return 0
        return max(self.pods_at_once - max(self.spec.completions - self.status.succeeded, 0), 0)


def _pod_group(api_version: str) -> Kind[Plain]:
    return Kind(api_version, "PodGroup", "podgroups", Plain)


POD_GROUP = _pod_group("muster.dev/v1alpha1")
JOB = Kind("batch/v1", "Job", "jobs", Job)
COSCHEDULING = _pod_group("scheduling.x-k8s.io/v1alpha1")
VOLCANO = _pod_group("scheduling.volcano.sh/v1beta1")
NATIVE_WORKLOAD = Kind("scheduling.k8s.io/v1alpha1", "Workload", "workloads", Plain)
NATIVE_1_36 = _pod_group("scheduling.k8s.io/v1alpha2")
# A server may show one object in several versions. The first here is used.
NATIVE = (_pod_group("scheduling.k8s.io/v1beta1"), _pod_group("scheduling.k8s.io/v1alpha3"), NATIVE_1_36)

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
