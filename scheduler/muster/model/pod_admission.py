"""What the API server and its default admission plugins do to a new pod."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from muster.model.pod_spec import Container, PodSpec, Resources
from muster.model.quantity import Amounts, Quantity, format_amount, thousandths, to_amounts
from muster.model.requests import asked_by, pod_requests

Json = dict[str, Any]

SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_TOLERATED_AT_FIRST = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


class Refused(Exception):
    """The API server would not create the pod. The text is the cause, in its words."""


def admit(
    pod: Json,
    *,
    priority_classes: Mapping[str, Json],
    runtime_classes: Mapping[str, Json],
    limit_ranges: Iterable[Json],
    trusted: bool = False,
) -> None:
    """Changes the pod in place. A trusted pod may state its priority and overhead, and lack their classes.

    The LimitRanges' bounds are checked last, so a pod that they refuse is otherwise complete.
    """
    set_pod_defaults(pod)
    spec, limit_ranges = pod["spec"], list(limit_ranges)
    _resolve_priority(spec, priority_classes, trusted)
    for item in _items(limit_ranges):
        if item.get("type") == "Container":
            _apply_limit_defaults(spec, item)
    if name := spec.get("runtimeClassName"):
        if name in runtime_classes:
            _apply_runtime_class(spec, runtime_classes[name])
        elif not trusted:
            raise Refused(f'pod rejected: RuntimeClass "{name}" not found')
    tolerations = spec.setdefault("tolerations", [])
    covered = {t.get("key") or "" for t in tolerations if t.get("effect") in (None, "", "NoExecute")}
    tolerations += [
        {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
        for key in _TOLERATED_AT_FIRST
        if not covered & {key, ""}
    ]
    if "affinity" in spec or "topologySpreadConstraints" in spec:
        _merge_label_keys(spec, pod.get("metadata", {}).get("labels", {}))
    if limit_ranges and (cause := limit_violation(msgspec.convert(spec, PodSpec), limit_ranges)):
        raise Refused(cause)


def set_pod_defaults(pod: Json) -> None:
    """The defaults that a pod gets and a template does not."""
    spec = pod["spec"]
    requested: set[str] = set()
    for container in _containers(spec):
        resources = container.setdefault("resources", {})
        if resources.get("limits"):
            resources["requests"] = resources["limits"] | resources.get("requests", {})
        requested.update(resources.get("requests", ()))
        for port in container.get("ports", ()):
            port.setdefault("protocol", "TCP")
            if spec.get("hostNetwork") and not port.get("hostPort"):
                port["hostPort"] = port.get("containerPort", 0)
    # Where containers ask for a resource, the server writes their total here, which changes nothing.
    for name, limit in spec.get("resources", {}).get("limits", {}).items():
        if name not in requested or name.startswith("hugepages-"):
            spec["resources"].setdefault("requests", {}).setdefault(name, limit)


def limit_violation(spec: PodSpec, limit_ranges: Iterable[Json]) -> str | None:
    """Why a pod that has had the defaults of these LimitRanges is refused, if it is."""
    # A default limit can be below the request. That makes the pod invalid, before any bound is looked at.
    for field, containers in (("containers", spec.containers), ("initContainers", spec.init_containers)):
        for index, resources in enumerate(each.resources for each in containers):
            for name, request in resources.requests.items():
                if thousandths(request) > thousandths(limit := resources.limits.get(name, request)):
                    return (
                        f'spec.{field}[{index}].resources.requests: Invalid value: "{request}": '
                        f"must be less than or equal to {name} limit of {limit}"
                    )
    for limit_range in limit_ranges:
        found = (cause for item in _items([limit_range]) for cause in _violations(spec, item))
        if causes := list(dict.fromkeys(found)):
            return causes[0] if len(causes) == 1 else f"[{', '.join(causes)}]"
    return None


def pod_limits(spec: PodSpec) -> dict[str, int]:
    """Limits add up as requests do, except that overhead only raises a limit that is set."""

    def as_requests(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(each, resources=Resources(each.resources.limits)) for each in containers)

    limited = PodSpec(
        containers=as_requests(spec.containers),
        init_containers=as_requests(spec.init_containers),
        resources=Resources(spec.resources.limits),
    )
    overhead = to_amounts(spec.overhead)
    return {name: amount + overhead.get(name, 0) for name, amount in pod_requests(limited).items()}


def _containers(spec: Json) -> list[Json]:
    return [*spec.get("initContainers", ()), *spec.get("containers", ())]


def _items(limit_ranges: Iterable[Json]) -> Iterator[Json]:
    return (item for each in limit_ranges for item in each.get("spec", {}).get("limits") or ())


def _resolve_priority(spec: Json, classes: Mapping[str, Json], trusted: bool) -> None:
    chosen: Json = {}
    stated = trusted and "priority" in spec
    if name := spec.get("priorityClassName"):
        if name in classes or name in SYSTEM_PRIORITIES:
            chosen = classes.get(name) or {"value": SYSTEM_PRIORITIES[name]}
        elif not stated:
            raise Refused(f"no PriorityClass with name {name} was found")
    elif not stated and (defaults := [name for name, each in classes.items() if each.get("globalDefault")]):
        spec["priorityClassName"] = min(defaults, key=lambda name: classes[name].get("value", 0))
        chosen = classes[spec["priorityClassName"]]
    resolved = {
        "priority": chosen.get("value", 0),
        "preemptionPolicy": chosen.get("preemptionPolicy", "PreemptLowerPriority"),
    }
    for field, value in resolved.items():
        if spec.setdefault(field, value) != value and not trusted:
            raise Refused(f"{field} must not be provided in pod spec; it comes from the PriorityClass")


def _apply_limit_defaults(spec: Json, item: Json) -> None:
    # The API server fills a LimitRange in like this; a file that it has not seen may have gaps.
    limits = item.get("max", {}) | item.get("default", {})
    requests = item.get("min", {}) | limits | item.get("defaultRequest", {})
    for container in _containers(spec):
        resources = container["resources"]
        for field, defaults in (("limits", limits), ("requests", requests)):
            if defaults:
                resources[field] = defaults | resources.get(field, {})


def _violations(spec: PodSpec, item: Json) -> Iterator[str]:
    if item.get("type") == "Pod":
        bare = replace(spec, overhead={})
        yield from _out_of_bounds(item, pod_requests(bare), pod_limits(bare))
    elif item.get("type") == "Container":
        for container in spec.containers + spec.init_containers:
            requests, limits = to_amounts(asked_by(container)), to_amounts(container.resources.limits)
            yield from _out_of_bounds(item, requests, limits)


def _out_of_bounds(item: Json, requests: Amounts, limits: Amounts) -> Iterator[str]:
    asked, wanted = ("request", requests), ("limit", limits)
    # The first figure must be given, and the second is checked only if it is.
    for key, sign, figures in (("min", -1, (asked, wanted)), ("max", 1, (wanted, asked))):
        for name, bound in to_amounts(item.get(key, {})).items():
            rule = f"{key}imum {name} usage per {item['type']} is {format_amount(name, bound)}"
            beyond = [(word, of[name]) for word, of in figures if sign * (of.get(name, bound) - bound) > 0]
            if name not in figures[0][1]:
                yield f"{rule}.  No {figures[0][0]} is specified"
            elif beyond:
                yield f"{rule}, but {beyond[0][0]} is {format_amount(name, beyond[0][1])}"
    ratios: Mapping[str, Quantity] = item.get("maxLimitRequestRatio", {})
    for name, ratio in ratios.items():
        rule = f"{name} max limit to request ratio per {item['type']} is {ratio}"
        if absent := [word for word, of in (asked, wanted) if not of.get(name)]:
            yield f"{rule}, but no {absent[0]} is specified or {absent[0]} is 0"
        elif limits[name] * 1000 > requests[name] * thousandths(ratio):
            yield f"{rule}, but provided ratio is {limits[name] / requests[name]:f}"


def _apply_runtime_class(spec: Json, runtime: Json) -> None:
    scheduling = runtime.get("scheduling") or {}
    if overhead := (runtime.get("overhead") or {}).get("podFixed"):
        spec.setdefault("overhead", dict(overhead))
    if selector := scheduling.get("nodeSelector"):
        spec["nodeSelector"] = selector | spec.get("nodeSelector", {})
    for toleration in scheduling.get("tolerations") or ():
        if toleration not in spec.setdefault("tolerations", []):
            spec["tolerations"].append(dict(toleration))


def _merge_label_keys(spec: Json, labels: dict[str, str]) -> None:
    terms = list(spec.get("topologySpreadConstraints", ()))
    for side in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(side, {})
        terms += rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
        preferred = rules.get("preferredDuringSchedulingIgnoredDuringExecution", ())
        terms += [weighted.get("podAffinityTerm", {}) for weighted in preferred]
    for term in terms:
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
            for key in term.get(field, ()):
                if key in labels and term.get("labelSelector") is not None:
                    expressions = term["labelSelector"].setdefault("matchExpressions", [])
                    expression = {"key": key, "operator": operator, "values": [labels[key]]}
                    if expression not in expressions:
                        expressions.append(expression)
