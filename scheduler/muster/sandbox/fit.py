"""Whether a kubelet has a place for a pod. The sums are kept apart from the scheduler's, which they check."""

import math
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction

import msgspec

from muster.model.selectors import NodeSelector
from muster.sandbox import Manifest

_EVERY_ADDRESS = "0.0.0.0"
_SUFFIXES = {
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Fraction(1000) ** power for power, letter in enumerate("num kMGTPE", -3) if letter != " "},
}


def amounts(quantities: Manifest | None) -> Counter[str]:
    """CPU in thousandths, and the rest in whole units."""
    scaled = (
        (name, _number(text), 1000 if name == "cpu" else 1) for name, text in (quantities or {}).items()
    )
    return Counter({name: math.ceil(number * scale) for name, number, scale in scaled})


def _number(quantity: str) -> Fraction:
    digits = quantity.rstrip("numkKMGTPEi")
    return Fraction(digits) * _SUFFIXES.get(quantity[len(digits) :], 1)


def pod_requests(pod: Manifest) -> Counter[str]:
    spec = pod["spec"]
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in spec.get("initContainers", ()):
        if container.get("restartPolicy") == "Always":
            running += _requests(container)
        else:
            peak |= running + _requests(container)
    for container in spec["containers"]:
        running += _requests(container)
    total = Counter({**(running | peak), **_requests(spec), "pods": 1})
    return total + amounts(spec.get("overhead"))


def is_finished(pod: Manifest) -> bool:
    return pod.get("status", {}).get("phase") in ("Succeeded", "Failed")


def shortages(node: Manifest, requests: Iterable[Counter[str]]) -> dict[str, tuple[int, int]]:
    """What these requests ask for and what the node has, for each resource that falls short."""
    room = amounts(node["status"].get("allocatable"))
    asked: Counter[str] = Counter()
    for each in requests:
        asked.update(each)
    return {name: (amount, room[name]) for name, amount in asked.items() if amount > room[name]}


def selects(pod: Manifest, node: Manifest) -> bool:
    spec, name, labels = pod["spec"], node["metadata"]["name"], node["metadata"].get("labels", {})
    terms = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution")
    )
    return spec.get("nodeSelector", {}).items() <= labels.items() and (
        terms is None or msgspec.convert(terms, NodeSelector).matches(name, labels)
    )


def ports_clash(pod: Manifest, others: Iterable[Manifest]) -> bool:
    wanted = _host_ports(pod)
    return bool(wanted) and any(
        port == taken and (address == bound_to or _EVERY_ADDRESS in (address, bound_to))
        for other in others
        for taken, bound_to in _host_ports(other)
        for port, address in wanted
    )


def _host_ports(pod: Manifest) -> list[tuple[tuple[int, str], str]]:
    sidecars = (
        each for each in pod["spec"].get("initContainers", ()) if each.get("restartPolicy") == "Always"
    )
    return [
        ((port["hostPort"], port.get("protocol", "TCP")), port.get("hostIP") or _EVERY_ADDRESS)
        for container in (*sidecars, *pod["spec"]["containers"])
        for port in container.get("ports", ())
        if port.get("hostPort")
    ]


def _requests(holder: Manifest) -> Counter[str]:
    return amounts(holder.get("resources", {}).get("requests"))
