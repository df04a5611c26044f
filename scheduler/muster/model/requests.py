"""What a pod takes from its node, by kube-scheduler's rules."""

from collections.abc import Mapping
from typing import NamedTuple

from muster.model.pod_spec import Container, PodSpec
from muster.model.quantity import Quantity, from_thousandths, thousandths

_Totals = dict[str, int]


class Resize(NamedTuple):
    """What the kubelet still gives a pod and its containers, where the spec says otherwise."""

    held: Mapping[str, tuple[Mapping[str, Quantity], ...]]
    infeasible: bool
    # The same for the pod as a whole, if it has requests of its own.
    pod_level: tuple[Mapping[str, Quantity], ...] = ()


def asked_by(container: Container) -> Mapping[str, Quantity]:
    """Requests, with the defaults from limits that the API server gives pods but not templates."""
    resources = container.resources
    return {**resources.limits, **resources.requests} if resources.limits else resources.requests


def pod_requests(spec: PodSpec, resize: Resize | None = None) -> dict[str, int]:
    """The amounts that the pod takes, without those that are zero."""
    running: _Totals = {}
    for container in spec.containers:
        _add(running, _taken_by(container, resize))
    sidecars: _Totals = {}
    start_up: _Totals = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            taken = _taken_by(container, resize)
            _add(running, taken)
            _add(sidecars, taken)
        else:
            step = _parsed(asked_by(container))
            _add(step, sidecars)
            _raise_to(start_up, step)
    _raise_to(running, start_up)
    for resource, count in _parsed(spec.resources.limits).items():
        if _is_pod_level(resource):
            running.setdefault(resource, count)
    own = _largest(spec.resources.requests, resize.pod_level if resize else (), resize)
    running.update((name, count) for name, count in own.items() if _is_pod_level(name))
    _add(running, _parsed(spec.overhead))
    return {name: from_thousandths(name, count) for name, count in sorted(running.items()) if count}


def _is_pod_level(resource: str) -> bool:
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def _taken_by(container: Container, resize: Resize | None) -> _Totals:
    return _largest(asked_by(container), resize.held.get(container.name, ()) if resize else (), resize)


def _largest(
    asked: Mapping[str, Quantity], held: tuple[Mapping[str, Quantity], ...], resize: Resize | None
) -> _Totals:
    """A size that the kubelet has found infeasible will never be given."""
    taken = {} if held and resize and resize.infeasible else _parsed(asked)
    for quantities in held:
        _raise_to(taken, _parsed(quantities))
    return taken


def _parsed(quantities: Mapping[str, Quantity]) -> _Totals:
    return {resource: thousandths(value) for resource, value in quantities.items()}


def _add(totals: _Totals, more: _Totals) -> None:
    for resource, count in more.items():
        totals[resource] = totals.get(resource, 0) + count


def _raise_to(totals: _Totals, floor: _Totals) -> None:
    for resource, count in floor.items():
        totals[resource] = max(totals.get(resource, 0), count)
