"""Each case leaves the pod `p` waiting. Some changes must then cost no attempt, and one must place it."""

from typing import NamedTuple

import pytest

from tests.support.builders import ZONE, container, namespace, node, pod, taint
from tests.support.constraints import HINTS_ONLY, apart, near, spread, term
from tests.support.groups import gang

TEAM_X = {"matchLabels": {"team": "x"}}
ME = {"app": "me"}
PORT = [container(ports=[{"containerPort": 80, "hostPort": 80}])]


def add(*manifests):
    return lambda sim: sim.apply(*manifests)


def remove(target):
    return lambda sim: sim.remove(target)


def label(target, **labels):
    return lambda sim: sim.patch(target, {"metadata": {"labels": labels}})


def rezone(name, zone):
    return label(f"Node/{name}", **{ZONE: zone})


def set_spec(target, **spec):
    return lambda sim: sim.patch(target, {"spec": spec}, strategic=False)


def app(name, on, **options):
    return pod(name, labels={"app": name}, node=on, **options)


def web(name, on):
    return pod(name, labels=ME, node=on)


class Case(NamedTuple):
    cluster: list
    pod: dict
    useless: list
    helpful: object


N1, CLOSED = node("n1", zone="a"), node("closed", zone="a", unschedulable=True)
# Zone b has no room for `p`, so it holds the minimum down.
SKEWED = [N1, node("tiny", "500m", zone="b"), web("old", "n1")]
SPREADING = {"labels": ME, "topologySpreadConstraints": [spread("me", ZONE)]}
CASES = {
    "uncordon": Case(
        [CLOSED], {}, [add(node("n2", unschedulable=True))], set_spec("Node/closed", unschedulable=False)
    ),
    "taint lifted": Case(
        [node("n1", taints=["a", "b"])],
        {},
        [set_spec("Node/n1", taints=[taint("a")]), add(node("n2", taints=["a"]))],
        set_spec("Node/n1", taints=[taint("a:PreferNoSchedule")]),
    ),
    "toleration added": Case(
        [node("n1", taints=["a"])], {}, [], set_spec("p", tolerations=[{"key": "a", "operator": "Exists"}])
    ),
    "node labelled": Case(
        [N1],
        {"nodeSelector": {"a": "1"}},
        [label("Node/n1", a="2"), add(node("n2"))],
        label("Node/n1", a="1"),
    ),
    "port freed": Case(
        [N1, pod("old", node="n1", containers=PORT), app("other", "n1")],
        {"containers": PORT},
        [remove("other"), label("old", app="x")],
        remove("old"),
    ),
    "node for a port": Case(
        [N1, pod("old", node="n1", containers=PORT)], {"containers": PORT}, [], add(node("n2"))
    ),
    "room freed": Case(
        [N1, pod("small", 1, node="n1"), pod("large", 3, node="n1")],
        {"cpu": 2},
        [remove("small"), add(node("n2", 1))],
        lambda sim: sim.finish("large"),
    ),
    "peer placed": Case(
        [N1],
        {"affinity": near(term("db"))},
        [add(app("other", "n1")), add(app("db", "n1", namespace="east")), rezone("n1", "b")],
        add(app("db", "n1")),
    ),
    "peer relabelled": Case(
        [N1, app("old", "n1")], {"affinity": near(term("db"))}, [], label("old", app="db")
    ),
    "node joins the peer's zone": Case(
        [CLOSED, app("db", "closed"), node("n2", zone="b")],
        {"affinity": near(term("db", ZONE))},
        [label("Node/n2", other="1")],
        rezone("n2", "a"),
    ),
    "the peer's node appears": Case(
        [N1, app("db", "closed")], {"affinity": near(term("db", ZONE))}, [], add(CLOSED)
    ),
    "last peer removed": Case(
        [N1, CLOSED, web("one", "closed"), web("two", "closed")],
        {"labels": ME, "affinity": near(term("me"))},
        [remove("one")],
        remove("two"),
    ),
    "last peer's node deleted": Case(
        [N1, CLOSED, web("one", "closed")],
        {"labels": ME, "affinity": near(term("me"))},
        [],
        remove("Node/closed"),
    ),
    "own labels make it the first": Case([N1], {"affinity": near(term("me"))}, [], label("p", **ME)),
    "peer in a selected namespace": Case(
        [N1, namespace("west", {"team": "x"})],
        {"affinity": near(term("db", namespaceSelector=TEAM_X))},
        [add(app("db", "n1", namespace="east"))],
        add(app("db", "n1", namespace="west")),
    ),
    "peer's namespace relabelled": Case(
        [N1, app("db", "n1", namespace="east")],
        {"affinity": near(term("db", namespaceSelector=TEAM_X))},
        [label("Namespace/east", other="1")],
        label("Namespace/east", team="x"),
    ),
    "one of two repelled apps removed": Case(
        [N1, app("a", "n1"), app("other", "n1")],
        {"affinity": apart(term("a"), term("z"))},
        [remove("other"), label("a", more="1")],
        remove("a"),
    ),
    "repelled pod's node deleted": Case(
        [N1, CLOSED, node("empty", zone="a"), app("a", "closed")],
        {"affinity": apart(term("a", ZONE))},
        [remove("Node/empty")],
        remove("Node/closed"),
    ),
    "repeller removed": Case(
        [N1, app("shy", "n1", affinity=apart(term("me"))), app("other", "n1", affinity=apart(term("z")))],
        {"labels": ME},
        [remove("other"), rezone("n1", "b"), label("shy", more="1")],
        remove("shy"),
    ),
    "node for a repelled pod": Case(
        [N1, app("shy", "n1", affinity=apart(term("me")))], {"labels": ME}, [], add(node("n2"))
    ),
    "node leaves the repeller's zone": Case(
        [N1, CLOSED, app("shy", "closed", affinity=apart(term("me", ZONE)))],
        {"labels": ME},
        [],
        rezone("n1", None),
    ),
    "own labels escape the repeller": Case(
        [N1, app("shy", "n1", affinity=apart(term("me")))], {"labels": ME}, [], label("p", app="other")
    ),
    "own namespace escapes the repeller": Case(
        [
            N1,
            namespace("default", {"team": "x"}),
            app("shy", "n1", affinity=apart(term("me", namespaceSelector=TEAM_X))),
        ],
        {"labels": ME},
        [label("Namespace/east", team="x"), label("Namespace/default", other="1")],
        label("Namespace/default", team=None),
    ),
    "minimum raised": Case(
        SKEWED,
        SPREADING,
        [add(app("other", "tiny", cpu=None)), label("Node/tiny", other="1"), label("old", more="1")],
        add(web("new", "tiny")),
    ),
    "counted pod terminates": Case(SKEWED, SPREADING, [], lambda sim: sim.delete("old")),
    "counted pod relabelled": Case(SKEWED, SPREADING, [], label("old", app="other")),
    "emptiest domain deleted": Case(
        SKEWED, SPREADING, [set_spec("Node/tiny", taints=[taint("a")])], remove("Node/tiny")
    ),
    "emptiest domain merged": Case(SKEWED, SPREADING, [], rezone("tiny", "a")),
    "emptiest domain tainted": Case(
        SKEWED,
        {"labels": ME, "topologySpreadConstraints": [spread("me", ZONE, nodeTaintsPolicy="Honor")]},
        [set_spec("Node/tiny", taints=[taint("a:PreferNoSchedule")])],
        set_spec("Node/tiny", taints=[taint("a")]),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_only_the_change_that_helps_causes_an_attempt(make_sim, name):
    case, sim = CASES[name], make_sim(HINTS_ONLY, termination="manual", kubelets=False)
    sim.apply(namespace("east"), *case.cluster, pod("p", **case.pod))
    sim.advance(20)
    assert (list(sim.pending()), sim.attempts) == (["p"], 1)
    for index, change in enumerate(case.useless):
        change(sim)
        sim.advance(20)
        assert sim.attempts == 1, f"useless change {index} woke the pod"
    case.helpful(sim)
    sim.advance(20)
    assert sim.node_of("p")
    assert sim.attempts == 2


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": apart(term("me", ZONE))},
        {"topologySpreadConstraints": [spread("me", ZONE, minDomains=2)]},
    ],
)
def test_a_gang_whose_members_stand_in_each_others_way_is_woken_by_a_new_domain(sim, rule):
    sim.apply(N1, node("n2", zone="a"), *gang("g", 2, labels=ME, **rule))
    sim.advance(20)
    attempts = sim.attempts
    label("Node/n2", other="1")(sim)
    sim.advance(20)
    assert (sim.placed(), sim.attempts) == ({}, attempts)
    rezone("n2", "b")(sim)
    sim.advance(20)
    assert sorted(sim.placed().values()) == ["n1", "n2"]
