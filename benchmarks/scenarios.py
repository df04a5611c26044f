"""The work that every contender is given. Pods name the same scheduler, whichever process answers to it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from muster.sandbox.builders import HOSTNAME, ZONE, manifest, node, pod, priority_class

Manifest = dict[str, Any]

SCHEDULER_NAME = "muster"
ZONES = 10
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


@dataclass
class Work:
    # What is in the cluster, beside the nodes, before the scheduler starts.
    stored: list[Manifest] = field(default_factory=list)
    # Pods created once it is running, at this many a second, or else as fast as possible.
    arrivals: list[Manifest] = field(default_factory=list)
    rate: float | None = None

    @property
    def backlog(self) -> list[Manifest]:
        return [each for each in self.stored if each["kind"] == "Pod" and "nodeName" not in each["spec"]]


@dataclass(frozen=True)
class Scenario:
    title: str
    # Takes the number of nodes: the work grows with the cluster.
    work: Callable[[int], Work]
    peers: tuple[str, ...] = ("kube-scheduler",)
    # The share of the nodes that its cluster has.
    share: float = 1


def nodes(count: int) -> list[Manifest]:
    return [node(f"node-{index:05}", 4, "32Gi", zone=f"zone-{index % ZONES}") for index in range(count)]


def small_pod(index: int, **fields: Any) -> Manifest:
    return pod(f"pod-{index:07}", **{"cpu": "100m", "memory": "500Mi", **fields})


def gang(name: str, members: range, **fields: Any) -> list[Manifest]:
    spec = {"schedulingPolicy": {"gang": {"minCount": len(members)}}}
    group = manifest(
        "muster.dev/v1alpha1", "PodGroup", name, namespace=fields.get("namespace", "default"), spec=spec
    )
    labels = {"muster.dev/pod-group": name, **fields.pop("labels", {})}
    return [group, *(small_pod(index, labels=labels, **fields) for index in members)]


def _plain(size: int) -> Work:
    return Work([small_pod(index) for index in range(size)])


def _distinct(size: int) -> Work:
    sizes = ((f"{100 + index % 400}m", f"{500 + index // 4}Mi") for index in range(size * 3 // 5))
    return Work([small_pod(index, cpu=cpu, memory=memory) for index, (cpu, memory) in enumerate(sizes)])


def _in_sets(rule: Callable[[Manifest], Manifest]) -> Callable[[int], Work]:
    """Six interleaved sets, each of a tenth as many pods as there are nodes. A pod's rule selects its set."""

    def work(size: int) -> Work:
        sets = ({"set": str(index % 6)} for index in range(size * 3 // 5))
        return Work(
            [small_pod(i, labels=labels, **rule({"matchLabels": labels})) for i, labels in enumerate(sets)]
        )

    return work


def _term(kind: str, key: str) -> Callable[[Manifest], Manifest]:
    return lambda selector: {
        "affinity": {kind: {REQUIRED: [{"labelSelector": selector, "topologyKey": key}]}}
    }


def _preferred(selector: Manifest) -> Manifest:
    term = {"weight": 100, "podAffinityTerm": {"labelSelector": selector, "topologyKey": HOSTNAME}}
    return {"affinity": {"podAffinity": {PREFERRED: [term]}}}


def _spread(selector: Manifest) -> Manifest:
    rule = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": selector,
    }
    return {"topologySpreadConstraints": [rule]}


def _steady(size: int) -> Work:
    return Work(arrivals=[small_pod(index) for index in range(size // 5)], rate=50)


def _preemptors(size: int) -> Work:
    classes = [priority_class(f"priority-{value}", value) for value in (1, 100)]
    # No kubelet runs here, so victims go the moment they are deleted.
    victims = [
        pod(
            f"victim-{index:05}",
            "3800m",
            node=f"node-{index:05}",
            priority=1,
            terminationGracePeriodSeconds=0,
        )
        for index in range(size)
    ]
    return Work([*classes, *victims], [small_pod(index, cpu=3, priority=100) for index in range(size // 10)])


def _gangs(size: int) -> Work:
    return Work(
        [each for n in range(size // 25) for each in gang(f"gang-{n:04}", range(n * 16, n * 16 + 16))]
    )


SCENARIOS = {
    "plain": Scenario("Plain pods", _plain, ("kube-scheduler", "limit")),
    "distinct": Scenario("Pods that all differ in size", _distinct),
    "affinity": Scenario("Required affinity, by zone", _in_sets(_term("podAffinity", ZONE))),
    "spread": Scenario("Topology spread, by zone", _in_sets(_spread)),
    "anti-affinity": Scenario("Anti-affinity, by host", _in_sets(_term("podAntiAffinity", HOSTNAME))),
    "preferred": Scenario("Preferred affinity, by host", _in_sets(_preferred)),
    "steady": Scenario("50 pods a second", _steady),
    "preemptors": Scenario("Preemptors on full nodes", _preemptors),
    "gangs": Scenario("Gangs of 16", _gangs, peers=()),
    "big-gang": Scenario("One large gang", lambda size: Work(gang("large", range(size // 5))), peers=()),
}
