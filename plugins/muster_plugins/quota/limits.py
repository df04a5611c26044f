"""A queue's or cohort's spec as numbers, with the checks that Kueue leaves to its webhook."""

import math
from typing import NamedTuple

from muster.framework import Quantity, QuantityError, parse_quantity, to_amount
from muster_plugins.quota.devices import GRAINS, SUFFIX
from muster_plugins.quota.objects import (
    BY_PAST_USAGE,
    DRAIN,
    MAY_STOP_SEARCH,
    NEVER,
    TRY_NEXT_FLAVOR,
    ClusterQueueSpec,
    CohortSpec,
    LimitsSpec,
    LocalQueueSpec,
    ResourceGroup,
    ResourceQuota,
)

# A flavor and a resource. Each pair has a quota of its own.
Pair = tuple[str, str]
# Whole numbers, but for parts of a device.
Usage = dict[Pair, float]

_MAX_GROUPS = 16
_MAX_NAMES = 256
_MAX_PAIRS_IN_GROUP = 512
_MAX_SECONDS = 999_999_999
_MAX_PERIOD_DAYS = 366
_LEAST_WEIGHT = parse_quantity("1n")


class InvalidSpec(ValueError):
    pass


class LimitsOnWork(NamedTuple):
    """The quantities of a ClusterQueue's `limits`."""

    per_user: dict[str, float] = {}
    # In resource-hours.
    budget: dict[str, float] = {}
    period_days: int = 0


class Limits(NamedTuple):
    nominal: Usage
    borrowing: Usage
    lending: Usage
    weight: float = 1
    by_past_usage: bool = False
    work: LimitsOnWork = LimitsOnWork()


NO_LIMITS = Limits({}, {}, {})


def read_limits(spec: ClusterQueueSpec | CohortSpec) -> Limits:
    """Raises InvalidSpec."""
    is_queue = isinstance(spec, ClusterQueueSpec)
    if isinstance(spec, ClusterQueueSpec):
        _check_policies(spec)
        parent, parent_field = spec.cohort_name, "cohortName"
    else:
        parent, parent_field = spec.parent_name, "parentName"
    _check_groups(spec.resource_groups)
    if (mode := spec.admission_scope.admission_mode) not in ("", BY_PAST_USAGE, "NoAdmissionFairSharing"):
        raise InvalidSpec(f"admissionMode is {mode!r}, not {BY_PAST_USAGE} or NoAdmissionFairSharing")
    work = _read_work(spec.limits) if isinstance(spec, ClusterQueueSpec) else LimitsOnWork()
    limits = Limits({}, {}, {}, _weight(spec.fair_sharing.weight), spec.admission_scope.by_past_usage, work)
    for group in spec.resource_groups:
        for flavor in group.flavors:
            for quota in flavor.resources:
                try:
                    _read_quota(limits, (flavor.name, quota.name), quota, is_queue=is_queue)
                except (InvalidSpec, QuantityError) as error:
                    raise InvalidSpec(f"{quota.name} in flavor {flavor.name}: {error}") from None
    if not parent and (limits.borrowing or limits.lending):
        raise InvalidSpec(f"a borrowingLimit or lendingLimit needs {parent_field}")
    return limits


def local_weight(spec: LocalQueueSpec) -> float | None:
    """None if it is invalid."""
    try:
        return _weight(spec.fair_sharing.weight)
    except InvalidSpec:
        return None


def _read_work(spec: LimitsSpec) -> LimitsOnWork:
    default, longest, budget = spec.default_run_seconds, spec.max_run_seconds, spec.budget
    for field, value, least, most in (
        ("defaultRunSeconds", default, 1, longest or _MAX_SECONDS),
        ("maxRunSeconds", longest, 1, _MAX_SECONDS),
        ("minRunSeconds", spec.min_run_seconds, 0, _MAX_SECONDS),
        ("budget.periodDays", budget.period_days if budget else None, 1, _MAX_PERIOD_DAYS),
    ):
        if value is not None and not least <= value <= most:
            raise InvalidSpec(f"limits.{field} must be from {least} to {most}")
    if budget and not budget.resource_hours:
        raise InvalidSpec("limits.budget needs resourceHours")
    try:
        per_user = {name: _amount(name, quantity) for name, quantity in spec.per_user.items()}
        hours = (
            {name: float(parse_quantity(n)) for name, n in budget.resource_hours.items()} if budget else {}
        )
    except QuantityError as error:
        raise InvalidSpec(f"limits: {error}") from None
    if min(hours.values(), default=0) < 0:
        raise InvalidSpec("limits.budget.resourceHours is negative")
    return LimitsOnWork(per_user, hours, budget.period_days if budget else 0)


def _read_quota(limits: Limits, pair: Pair, quota: ResourceQuota, *, is_queue: bool) -> None:
    if quota.nominal_quota is None:
        raise InvalidSpec("nominalQuota is missing")
    limits.nominal[pair] = _amount(quota.name, quota.nominal_quota)
    if quota.borrowing_limit is not None:
        limits.borrowing[pair] = _amount(quota.name, quota.borrowing_limit)
    if quota.lending_limit is not None:
        limits.lending[pair] = _amount(quota.name, quota.lending_limit)
        if is_queue and limits.lending[pair] > limits.nominal[pair]:
            raise InvalidSpec("lendingLimit is above nominalQuota")


def _amount(resource: str, quantity: Quantity) -> float:
    """Devices can be shared, and so a quota for them can have a part of one."""
    whole, exact = to_amount(resource, quantity), parse_quantity(quantity)
    return math.ceil(exact * GRAINS) / GRAINS if resource.endswith(SUFFIX) and exact != whole else whole


def _weight(text: Quantity) -> float:
    try:
        weight = parse_quantity(text)
    except QuantityError as error:
        raise InvalidSpec(f"fairSharing.weight: {error}") from None
    if weight != 0 and weight <= _LEAST_WEIGHT:
        raise InvalidSpec("fairSharing.weight must be 0 or above 1e-9")
    return float(weight)


def _check_groups(groups: tuple[ResourceGroup, ...]) -> None:
    if len(groups) > _MAX_GROUPS:
        raise InvalidSpec(f"there are more than {_MAX_GROUPS} resource groups")
    _check_names("resource", [name for group in groups for name in group.covered_resources])
    _check_names("flavor", [flavor.name for group in groups for flavor in group.flavors])
    for group in groups:
        if not group.covered_resources or not group.flavors:
            raise InvalidSpec("a resource group needs coveredResources and flavors")
        if len(group.covered_resources) * len(group.flavors) > _MAX_PAIRS_IN_GROUP:
            raise InvalidSpec(f"a resource group has more than {_MAX_PAIRS_IN_GROUP} quotas")
        for flavor in group.flavors:
            if tuple(quota.name for quota in flavor.resources) != group.covered_resources:
                raise InvalidSpec(f"flavor {flavor.name} must list the coveredResources, in their order")


def _check_names(what: str, names: list[str]) -> None:
    if len(names) > _MAX_NAMES:
        raise InvalidSpec(f"there are more than {_MAX_NAMES} {what}s")
    for name in names:
        if names.count(name) > 1:
            raise InvalidSpec(f"{what} {name} is listed more than once")


def _check_policies(spec: ClusterQueueSpec) -> None:
    """The API server checks these too, but manifests given to `muster simulate` never meet it."""
    preemption, fungibility = spec.preemption, spec.flavor_fungibility
    lower, search = "LowerPriority", (MAY_STOP_SEARCH, TRY_NEXT_FLAVOR)
    for field, value, allowed in (
        ("queueingStrategy", spec.queueing_strategy, ("BestEffortFIFO", "StrictFIFO")),
        ("stopPolicy", spec.stop_policy, ("None", "Hold", DRAIN)),
        ("withinClusterQueue", preemption.within_cluster_queue, (NEVER, lower, "LowerOrNewerEqualPriority")),
        ("reclaimWithinCohort", preemption.reclaim_within_cohort, (NEVER, lower, "Any")),
        ("borrowWithinCohort.policy", preemption.borrow_within_cohort.policy, (NEVER, lower)),
        ("whenCanBorrow", fungibility.when_can_borrow, search),
        ("whenCanPreempt", fungibility.when_can_preempt, search),
        ("preference", fungibility.preference, ("BorrowingOverPreemption", "PreemptionOverBorrowing")),
    ):
        if value and value not in allowed:
            raise InvalidSpec(f"{field} is {value!r}, not one of {', '.join(allowed)}")
    if preemption.borrow_within_cohort.policy != NEVER and preemption.reclaim_within_cohort == NEVER:
        raise InvalidSpec("borrowWithinCohort needs reclaimWithinCohort")
    if fungibility.preference and MAY_STOP_SEARCH in (
        fungibility.when_can_borrow,
        fungibility.when_can_preempt,
    ):
        raise InvalidSpec("preference needs whenCanBorrow and whenCanPreempt to be TryNextFlavor")
