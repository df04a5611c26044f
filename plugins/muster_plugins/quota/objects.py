"""The quota objects, with the fields of Kueue's v1beta2."""

from typing import Any, NamedTuple

from muster.framework import Fields, Kind, LabelSelector, Object, Quantity, Taint, Toleration

NEVER = "Never"
TRY_NEXT_FLAVOR = "TryNextFlavor"
MAY_STOP_SEARCH = "MayStopSearch"
DRAIN = "HoldAndDrain"
BY_PAST_USAGE = "UsageBasedAdmissionFairSharing"
OWN_GROUP = "muster.dev"


class FlavorSpec(Fields, frozen=True):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""


class ResourceFlavor(Object, frozen=True):
    spec: FlavorSpec = FlavorSpec()


class ResourceQuota(Fields, frozen=True):
    name: str = ""
    nominal_quota: Quantity | None = None
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class FlavorQuotas(Fields, frozen=True):
    name: str = ""
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Fields, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class FairSharing(Fields, frozen=True):
    weight: Quantity = 1


class BorrowWithinCohort(Fields, frozen=True):
    policy: str = NEVER
    max_priority_threshold: int | None = None


class Preemption(Fields, frozen=True):
    within_cluster_queue: str = NEVER
    reclaim_within_cohort: str = NEVER
    borrow_within_cohort: BorrowWithinCohort = BorrowWithinCohort()

    @property
    def enabled(self) -> bool:
        return self.within_cluster_queue != NEVER or self.reclaim_within_cohort != NEVER


class Fungibility(Fields, frozen=True):
    when_can_borrow: str = MAY_STOP_SEARCH
    when_can_preempt: str = TRY_NEXT_FLAVOR
    preference: str = ""


class AdmissionScope(Fields, frozen=True):
    admission_mode: str = ""

    @property
    def by_past_usage(self) -> bool:
        return self.admission_mode == BY_PAST_USAGE


class BudgetSpec(Fields, frozen=True):
    resource_hours: dict[str, Quantity] = {}
    period_days: int = 30


class LimitsSpec(Fields, frozen=True):
    per_user: dict[str, Quantity] = {}
    default_run_seconds: int | None = None
    max_run_seconds: int | None = None
    min_run_seconds: int = 0
    priority_classes: tuple[str, ...] | None = None
    budget: BudgetSpec | None = None

    @property
    def undeclared_run_seconds(self) -> int | None:
        return self.default_run_seconds or self.max_run_seconds


NOT_LIMITED = LimitsSpec()


class AdmissionChecks(Fields, frozen=True):
    admission_checks: tuple[dict[str, Any], ...] = ()


class ClusterQueueSpec(Fields, frozen=True):
    cohort_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()
    namespace_selector: LabelSelector | None = None
    queueing_strategy: str = "BestEffortFIFO"
    preemption: Preemption = Preemption()
    flavor_fungibility: Fungibility = Fungibility()
    fair_sharing: FairSharing = FairSharing()
    stop_policy: str = "None"
    admission_scope: AdmissionScope = AdmissionScope()
    limits: LimitsSpec = NOT_LIMITED
    admission_checks_strategy: AdmissionChecks = AdmissionChecks()
    concurrent_admission_policy: dict[str, Any] | None = None


class CohortSpec(Fields, frozen=True):
    parent_name: str = ""
    admission_scope: AdmissionScope = AdmissionScope()
    resource_groups: tuple[ResourceGroup, ...] = ()
    fair_sharing: FairSharing = FairSharing()


class LocalQueueSpec(Fields, frozen=True):
    cluster_queue: str = ""
    stop_policy: str = "None"
    fair_sharing: FairSharing = FairSharing()


class Reporting(Object, frozen=True):
    """An object whose status muster writes."""

    status: dict[str, Any] = {}


class ClusterQueue(Reporting, frozen=True):
    spec: ClusterQueueSpec = ClusterQueueSpec()


class Cohort(Reporting, frozen=True):
    spec: CohortSpec = CohortSpec()


class LocalQueue(Reporting, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()


class WorkloadPriorityClass(Object, frozen=True):
    value: int = 0


class Kinds(NamedTuple):
    flavor: Kind[ResourceFlavor]
    cluster_queue: Kind[ClusterQueue]
    cohort: Kind[Cohort]
    local_queue: Kind[LocalQueue]
    priority_class: Kind[WorkloadPriorityClass]


def kinds_of(group: str) -> Kinds:
    version = f"{group}/{'v1alpha1' if group == OWN_GROUP else 'v1beta2'}"
    return Kinds(
        Kind(version, "ResourceFlavor", "resourceflavors", ResourceFlavor, namespaced=False),
        Kind(version, "ClusterQueue", "clusterqueues", ClusterQueue, namespaced=False),
        Kind(version, "Cohort", "cohorts", Cohort, namespaced=False),
        Kind(version, "LocalQueue", "localqueues", LocalQueue),
        Kind(
            version,
            "WorkloadPriorityClass",
            "workloadpriorityclasses",
            WorkloadPriorityClass,
            namespaced=False,
        ),
    )
