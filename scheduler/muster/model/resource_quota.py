"""Kubernetes' own ResourceQuota, as it bears on pods.

Amounts go by the name of the hard limit, such as `requests.cpu`, in the units of `model.quantity`.
"""

from collections.abc import Mapping

from msgspec.structs import replace

from muster.model.objects import Fields, Kind, Object
from muster.model.pod_admission import pod_limits
from muster.model.pod_spec import PodSpec
from muster.model.quantity import Amounts, Quantity, format_amount, to_amount
from muster.model.requests import asked_by, pod_requests

# Under a hard limit on either of these, every container must state its figure.
_COMPUTE = ("cpu", "memory")


class Scope(Fields, frozen=True):
    scope_name: str = ""
    operator: str = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Fields, frozen=True):
    match_expressions: tuple[Scope, ...] = ()


class ResourceQuotaSpec(Fields, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()


class ResourceQuotaStatus(Fields, frozen=True):
    hard: dict[str, Quantity] = {}
    used: dict[str, Quantity] = {}


class ResourceQuota(Object, frozen=True):
    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    # The API server enforces this, which a controller copies from the spec.
    status: ResourceQuotaStatus = ResourceQuotaStatus()


RESOURCE_QUOTA = Kind("v1", "ResourceQuota", "resourcequotas", ResourceQuota, optional=True)


def charge(quota: ResourceQuota, spec: PodSpec) -> dict[str, int]:
    """What one such pod adds to each hard limit, without zeros. Once finished, it keeps only `count/pods`."""
    if not _covers(quota, spec):
        return {}
    usage = {"pods": 1, "count/pods": 1}
    for name, amount in pod_requests(spec).items():
        usage[f"requests.{name}"] = amount
        if "/" not in name:
            usage[name] = amount
    limits = pod_limits(spec)
    usage |= {f"limits.{name}": limits[name] for name in (*_COMPUTE, "ephemeral-storage") if name in limits}
    return {name: usage[name] for name in quota.status.hard if name in usage}


def unused(quota: ResourceQuota) -> dict[str, int]:
    """Negative where a limit was lowered below its usage."""
    used = quota_amounts(quota.status.used)
    return {name: hard - used.get(name, 0) for name, hard in quota_amounts(quota.status.hard).items()}


def omission(quota: ResourceQuota, spec: PodSpec) -> str | None:
    """Why the API server would refuse such a pod whatever the usage, in its words."""
    unstated = _unstated(quota, spec) if _covers(quota, spec) else ()
    return f"failed quota: {quota.metadata.name}: must specify {'; '.join(unstated)}" if unstated else None


def quota_violation(quota: ResourceQuota, spec: PodSpec) -> str | None:
    """Why the API server would refuse one more such pod now, in its words."""
    if omitted := omission(quota, spec):
        return omitted
    wanted, left = charge(quota, spec), unused(quota)
    over = [name for name, amount in wanted.items() if amount > left[name]]
    if not over:
        return None
    requested, used, limited = (
        format_charge({name: amounts.get(name, 0) for name in over})
        for amounts in (wanted, quota_amounts(quota.status.used), quota_amounts(quota.status.hard))
    )
    return f"exceeded quota: {quota.metadata.name}, requested: {requested}, used: {used}, limited: {limited}"


def quota_amounts(quantities: Mapping[str, Quantity]) -> dict[str, int]:
    return {name: to_amount(_resource(name), value) for name, value in quantities.items()}


def quota_quantities(amounts: Amounts) -> dict[str, str]:
    return {name: format_amount(_resource(name), amount) for name, amount in amounts.items()}


def format_charge(amounts: Amounts) -> str:
    """For example `pods=2,requests.cpu=1500m`."""
    return ",".join(f"{name}={value}" for name, value in sorted(quota_quantities(amounts).items()))


def _resource(name: str) -> str:
    return name.removeprefix("requests.").removeprefix("limits.")


def _unstated(quota: ResourceQuota, spec: PodSpec) -> list[str]:
    if spec.resources.requests or spec.resources.limits:
        return []
    unstated = []
    for name in sorted(name for name in quota.status.hard if _resource(name) in _COMPUTE):
        figures = {
            each.name: each.resources.limits if name.startswith("limits.") else asked_by(each)
            for each in spec.containers + spec.init_containers
        }
        if silent := sorted(container for container in figures if _resource(name) not in figures[container]):
            unstated.append(f"{name} for: {','.join(silent)}")
    return unstated


def _covers(quota: ResourceQuota, spec: PodSpec) -> bool:
    scopes = (*map(Scope, quota.spec.scopes), *quota.spec.scope_selector.match_expressions)
    return all(_in_scope(scope, spec) for scope in scopes)


def _in_scope(scope: Scope, spec: PodSpec) -> bool:
    match scope.scope_name:
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "BestEffort" | "NotBestEffort":
            stated = pod_requests(replace(spec, overhead={})) | pod_limits(spec)
            return stated.keys().isdisjoint(_COMPUTE) == (scope.scope_name == "BestEffort")
        case "PriorityClass":
            name = spec.priority_class_name
            found = name in scope.values if scope.operator in ("In", "NotIn") else bool(name)
            return found == (scope.operator in ("In", "Exists"))
        case "CrossNamespacePodAffinity":
            return any(
                term.namespaces or term.namespace_selector is not None
                for side in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity)
                for term in (*side.required, *(each.pod_affinity_term for each in side.preferred))
            )
    return False
