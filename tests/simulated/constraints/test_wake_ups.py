"""No wake-up is missed, whatever happens; and what cannot help costs no attempt."""

import json

import pytest

from muster.app import build_engine
from muster.framework import NAMESPACE, NODE, POD
from tests.support.builders import ZONE, container, namespace, node, pod
from tests.support.constraints import HINTS_ONLY, apart, near, spread, term
from tests.support.faults import seeds
from tests.support.random_cases import NAMESPACES, Cases

COMMITTED_SEEDS = 5
SEEDS = seeds(range(COMMITTED_SEEDS))
NODES = [f"n{index}" for index in range(5)]


class Chaos:
    """Every method that `step` lists makes one random change."""

    def __init__(self, sim, seed):
        self.sim, self.cases, self.made = sim, Cases(seed), 0

    def step(self):
        pods = (self.add_pod,) * 3 + (self.add_bound_pod, self.end_pod, self.end_pod, self.relabel_pod)
        rest = (self.resize_pod, self.toggle_node, self.relabel_node, self.alter_node, self.change_namespace)
        self.cases.choice(pods + rest)()

    def add_pod(self, **options):
        self.made += 1
        made = self.cases.pod(f"p{self.made}", 1.3, node_names=NODES, **options)
        if self.sim.find(f"Namespace/{made['metadata']['namespace']}"):
            self.sim.apply(made)

    def add_bound_pod(self):
        self.add_pod(node=self.cases.choice(NODES), scheduler="other")

    def end_pod(self):
        if chosen := self._any("Pod", bound=self.cases.maybe(0.8)):
            bound = chosen["spec"].get("nodeName")
            self.cases.choice((self.sim.remove, self.sim.delete, self.sim.finish)[: 3 if bound else 1])(
                chosen
            )

    def relabel_pod(self):
        self._relabel(self._any("Pod"), self.cases.pod_labels(), ("app", "tier"))

    def resize_pod(self):
        if chosen := self._any("Pod", bound=True):
            resources = {"requests": {"cpu": self.cases.choice(("10m", "2"))}}
            self.sim.patch(
                chosen, [{"op": "add", "path": "/spec/containers/0/resources", "value": resources}]
            )

    def toggle_node(self):
        name = self.cases.choice(NODES)
        if not self.sim.find(f"Node/{name}"):
            self.sim.apply(self.cases.node(name))
        elif self.cases.maybe(0.5):
            self.sim.remove(f"Node/{name}")

    def relabel_node(self):
        self._relabel(self._any("Node"), self.cases.node_labels(), (ZONE, "rack", "size"))

    def alter_node(self):
        changes = (
            {"spec": {"taints": self.cases.taints()}},
            {"spec": {"unschedulable": self.cases.maybe(0.3)}},
            {"status": {"allocatable": {"cpu": self.cases.choice("1248")}}},
        )
        if chosen := self._any("Node"):
            self.sim.patch(chosen, self.cases.choice(changes), strategic=False)

    def change_namespace(self):
        name = self.cases.choice(NAMESPACES)
        found = self.sim.find(f"Namespace/{name}")
        if not found:
            self.sim.apply(namespace(name, self.cases.namespace_labels()))
        elif name != "default" and self.cases.maybe(0.1):
            self.sim.remove(found)
        else:
            self._relabel(found, self.cases.namespace_labels(), ("team",))

    def _relabel(self, chosen, labels, keys):
        key = self.cases.choice(keys)
        if chosen:
            self.sim.patch(chosen, {"metadata": {"labels": {key: labels.get(key)}}})

    def _any(self, kind, bound=False):
        found = [each for each in self.sim.list(kind) if not bound or each["spec"].get("nodeName")]
        return self.cases.choice(found) if found else None


def placeable(sim):
    """The waiting pods that fit, by an engine that has seen nothing but the present state."""
    engine = build_engine(sim.config, sim.clock)
    engine.faults.strict = True
    for kind in (NAMESPACE, NODE, POD):
        for manifest in sim.list(kind.name):
            engine.put(kind, json.dumps(manifest).encode())
    waiting = [p for p in engine.cluster.pods.values() if not p.node and not p.deleting]
    return [p.key for p in waiting if engine.cluster.feasible(p).any()]


@pytest.mark.parametrize("seed", SEEDS)
def test_no_waiting_pod_could_be_placed(make_sim, seed):
    sim = make_sim(HINTS_ONLY, kubelets=False, termination="manual")
    chaos = Chaos(sim, seed)
    sim.apply(namespace("default"), *chaos.cases.namespaces(), *map(chaos.cases.node, NODES))
    waiting, woken = set(), 0
    for step in range(80):
        for _ in range(chaos.cases.choice((1, 1, 1, 3))):
            chaos.step()
        sim.advance(11)
        assert placeable(sim) == [], f"after step {step}"
        sim.core.validate()
        woken += len(waiting & sim.placed().keys())
        waiting = set(sim.pending())
    assert woken or seed >= COMMITTED_SEEDS, "no pod ever left the pool, so nothing was shown"


def test_a_thousand_irrelevant_events_cause_no_attempt(make_sim):
    sim = make_sim(HINTS_ONLY, kubelets=False)
    port = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
    sim.apply(
        namespace("east"),
        node("n1", 8, zone="a"),
        node("tainted", zone="b", taints=["k"]),
        node("cordoned", zone="b", unschedulable=True),
        pod("old", node="n1", labels={"app": "old"}, containers=port, affinity=apart(term("unwanted"))),
        pod("large", 16),
        pod("picky", nodeSelector={"disk": "ssd"}),
        pod("port", containers=port),
        pod("lonely", affinity=near(term("db", namespaceSelector={"matchLabels": {"team": "x"}}))),
        pod("shy", affinity=apart(term("old"))),
        pod("unwanted", labels={"app": "unwanted"}),
        pod("skewed", labels={"app": "old"}, topologySpreadConstraints=[spread("old", ZONE)]),
    )
    sim.settle()
    assert len(sim.pending()) == sim.attempts == 7
    for turn in map(str, range(100)):
        noise = {"metadata": {"labels": {"turn": turn}}}
        for change, *arguments in (
            (sim.apply, pod("passing", node="n1", labels={"app": "passing"}, scheduler="other")),
            (sim.patch, "passing", noise),
            (sim.finish, "passing"),
            (sim.remove, "passing"),
            (sim.patch, "old", noise),
            (sim.patch, "Node/n1", noise),
            (sim.patch, "Node/cordoned", {"metadata": {"annotations": {"turn": turn}}}),
            (sim.patch, "Node/tainted", {"spec": {"taints": [{"key": f"k{turn}", "effect": "NoSchedule"}]}}),
            (sim.patch, "Node/n1", {"status": {"allocatable": {"memory": f"1{turn}Gi"}}}),
            (sim.patch, "Namespace/east", noise),
        ):
            change(*arguments)
            sim.advance(1)
    assert len(sim.pending()) == sim.attempts == 7
