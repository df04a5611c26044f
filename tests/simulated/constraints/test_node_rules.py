"""Gates, cordons, taints, node affinity, host ports and image locality."""

import pytest

from tests.support import condition
from tests.support.builders import container, node, pod
from tests.support.constraints import PREFERRED, expression, feasible, imagine, on_nodes, refusals, scores


def test_a_gated_pod_is_not_tried_until_its_last_gate_goes(sim):
    sim.apply(node("n1"), pod("p", schedulingGates=[{"name": "a"}, {"name": "b"}]))
    sim.settle()
    assert sim.core.waiting() == {"default/p": "waiting for scheduling gates: [a b]"}
    assert condition(sim.get("p"), "PodScheduled")["reason"] == "SchedulingGated"
    sim.patch("p", [{"op": "remove", "path": "/spec/schedulingGates/0"}])
    sim.settle()
    assert (sim.attempts, sim.placed()) == (0, {})
    sim.patch("p", [{"op": "remove", "path": "/spec/schedulingGates"}])
    sim.settle()
    assert sim.placed() == {"p": "n1"}


@pytest.mark.parametrize(
    ("toleration", "expected"),
    [
        (None, "plain soft"),
        ({"operator": "Exists"}, "both cordoned evicting hard plain soft"),
        ({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}, "cordoned plain soft"),
        ({"key": "k", "operator": "Exists"}, "evicting hard plain soft"),
        ({"key": "k", "value": "1"}, "hard plain soft"),
        ({"key": "k", "operator": "Equal"}, "evicting plain soft"),
        ({"key": "k", "value": "1", "effect": "NoExecute"}, "plain soft"),
        ({"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}, "evicting plain soft"),
    ],
)
def test_tolerations(sim, toleration, expected):
    sim.apply(
        node("plain"),
        node("cordoned", unschedulable=True),
        node("hard", taints=["k=1:NoSchedule"]),
        node("evicting", taints=["k:NoExecute"]),
        node("soft", taints=["k=2:PreferNoSchedule"]),
        node("both", taints=["k=1:NoSchedule", "j:NoSchedule"]),
    )
    assert feasible(sim, pod("p", tolerations=[toleration] if toleration else [])) == expected


def labelled(*expressions):
    return {"matchExpressions": list(expressions)}


def named(operator, *names):
    return {"matchFields": [expression("metadata.name", operator, *names)]}


@pytest.mark.parametrize(
    ("terms", "expected"),
    [
        ([labelled(expression("size", "In", "1", "big"))], "big one"),
        ([labelled(expression("size", "NotIn", "1"))], "bare big ten"),
        ([labelled(expression("size", "Exists"))], "big one ten"),
        ([labelled(expression("size", "DoesNotExist"))], "bare"),
        ([labelled(expression("size", "Gt", "2"))], "ten"),
        ([labelled(expression("size", "Lt", "10"))], "one"),
        ([labelled(expression("size", "Exists"), expression("size", "NotIn", "big"))], "one ten"),
        ([named("In", "ten"), labelled(expression("size", "In", "1"))], "one ten"),
        ([named("NotIn", "ten") | labelled(expression("size", "Exists"))], "big one"),
        ([named("In", "one", "ten")], ""),
        ([labelled(expression("size", "Gt", "big")), named("In", "bare")], "bare"),
        ([{}], ""),
        ([], ""),
    ],
)
def test_required_node_affinity(sim, terms, expected):
    sizes = {"one": "1", "ten": "10", "big": "big"}
    sim.apply(node("bare"), *(node(name, labels={"size": size}) for name, size in sizes.items()))
    probe = pod("p", affinity=on_nodes(*terms))
    assert feasible(sim, probe) == expected
    plugin = sim.plugin("node-affinity")
    demand = plugin.demand(imagine(sim, probe).shape)
    assert sorted(n.name for n in sim.cluster.nodes if not plugin.check(demand, n)) == expected.split()


def test_the_selector_and_the_affinity_must_both_hold(sim):
    sim.apply(node("n1", labels={"a": "1"}), node("n2", labels={"a": "1"}), node("n3"))
    assert feasible(sim, pod("p", nodeSelector={"a": "1"}, affinity=on_nodes(named("NotIn", "n1")))) == "n2"


def serving(name, port, **options):
    return pod(name, containers=[container(ports=[{"containerPort": 80, **port}])], **options)


@pytest.mark.parametrize(
    ("used", "wanted", "clash"),
    [
        ({"hostPort": 80}, {"hostPort": 80, "protocol": "TCP"}, True),
        ({"hostPort": 80}, {"hostPort": 81}, False),
        ({"hostPort": 80}, {"hostPort": 80, "protocol": "UDP"}, False),
        ({"hostPort": 80}, {"hostPort": 80, "hostIP": "10.0.0.1"}, True),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80, "hostIP": "0.0.0.0"}, True),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80, "hostIP": "10.0.0.1"}, True),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80, "hostIP": "10.0.0.2"}, False),
        ({"hostPort": 80, "hostIP": "10.0.0.1"}, {"hostPort": 80, "hostIP": "::"}, False),
        ({}, {}, False),
    ],
)
def test_host_ports(sim, used, wanted, clash):
    sim.apply(node("n1"), serving("old", used, node="n1"))
    assert feasible(sim, serving("p", wanted)) == ("" if clash else "n1")


def test_sidecars_and_the_host_network_take_ports_and_init_containers_do_not(sim):
    sim.apply(node("n1"), serving("old", {"hostPort": 80}, node="n1"))
    ports = [{"containerPort": 80, "hostPort": 80}]
    assert feasible(sim, pod("p", initContainers=[container("init", ports=ports)])) == "n1"
    assert (
        feasible(sim, pod("p", initContainers=[container("side", ports=ports, restartPolicy="Always")])) == ""
    )
    assert feasible(sim, serving("p", {}, hostNetwork=True)) == ""


def test_a_node_takes_one_copy_of_a_pod_with_a_host_port(sim):
    sim.apply(node("n1"), node("n2"), node("n3"), serving("old", {"hostPort": 80}, node="n1"))
    assert sim.cluster.copies(imagine(sim, serving("p", {"hostPort": 80}))).sum() == 2


def test_each_node_is_counted_under_the_first_rule_that_refuses_it(sim):
    sim.apply(
        node("n1", unschedulable=True, taints=["k:NoSchedule"]),
        node("n2", taints=["k:NoSchedule"]),
        node("n3"),
        node("n4", labels={"a": "1"}),
        serving("old", {"hostPort": 80}, node="n4"),
    )
    assert refusals(sim, serving("p", {"hostPort": 80}, nodeSelector={"a": "1"})) == {
        "node(s) were unschedulable": (1, False),
        "node(s) had untolerated taint(s)": (1, False),
        "node(s) didn't match Pod's node affinity/selector": (1, False),
        "node(s) didn't have free ports for the requested pod ports": (1, True),
    }


def test_soft_taints_are_scored_against_the_worst_feasible_node(sim):
    soft = [f"{key}:PreferNoSchedule" for key in "abcde"]
    sim.apply(node("n0"), node("n1", taints=soft[:2]), node("n3", taints=soft[:4]))
    sim.apply(node("barred", taints=soft, unschedulable=True))
    probe = imagine(sim, pod("p", tolerations=[{"key": "a", "operator": "Exists"}]))
    assert scores(sim.core, "taints", probe) == {"n0": 300, "n1": 3 * 67, "n3": 0}


def test_preferred_node_affinity_adds_up_weights(sim):
    sim.apply(node("none"), node("a", labels={"a": ""}), node("both", labels={"a": "", "b": ""}))
    terms = [
        {"weight": weight, "preference": labelled(expression(key, "Exists"))}
        for key, weight in (("a", 10), ("b", 20))
    ]
    probe = pod("p", affinity={"nodeAffinity": {PREFERRED: terms}})
    assert scores(sim.core, "node-affinity", imagine(sim, probe)) == {"none": 0, "a": 2 * 33, "both": 200}
    sim.apply(probe)
    sim.settle()
    assert sim.node_of("p") == "both"


def test_an_image_is_worth_its_size_times_the_share_of_nodes_that_have_it(sim):
    def set_images(name, *names):
        sim.patch(f"Node/{name}", {"status": {"images": [{"names": list(names), "sizeBytes": 1000 * 2**20}]}})

    def rated(image):
        return scores(sim.core, "image-locality", imagine(sim, pod("p", image=image)))

    sim.apply(node("n1"), node("n2"))
    set_images("n2", "host:5000/app:latest")
    assert rated("host:5000/app") == {"n1": 0, "n2": 48}
    assert rated("app") is None
    set_images("n1", "host:5000/app:latest")
    assert rated("host:5000/app") == {"n1": 100, "n2": 100}
    sim.remove("Node/n2")
    set_images("n1", "other:1")
    assert rated("host:5000/app") is None
