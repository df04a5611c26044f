"""Kueue's Workload: its record of a job that it queues."""

from muster.model.objects import Condition, Fields, Kind, Object, Page

GROUP = "kueue.x-k8s.io"
FINALIZER = f"{GROUP}/resource-in-use"


class _Spec(Fields, frozen=True):
    active: bool = True
    priority: int = 0


class _Status(Fields, frozen=True):
    conditions: tuple[Condition, ...] = ()


class Workload(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()

    @property
    def job(self) -> str:
        """Its owner's UID, or nothing once it has finished and takes no quota."""
        owner = self.metadata.controller
        return owner.uid if owner and not self._is("Finished") else ""

    @property
    def admitted(self) -> bool:
        return self._is("Admitted")

    def _is(self, type: str) -> bool:
        return any(each.type == type and each.status == "True" for each in self.status.conditions)


# Newest first.
WorkloadList = Page[Workload]
WORKLOADS = tuple(
    Kind(f"{GROUP}/{each}", "Workload", "workloads", Workload) for each in ("v1beta2", "v1beta1")
)
