import pytest

from muster.framework import Hold, Placement
from tests.support.builders import HOSTNAME, ZONE, namespace, node, pod
from tests.support.constraints import (
    apart,
    expression,
    feasible,
    imagine,
    near,
    rather,
    refusals,
    scores,
    term,
)

EVERYWHERE = "a1 a2 b1 bare"
TEAM_X = {"matchLabels": {"team": "x"}}
WEB_TIER = {"labelSelector": {"matchLabels": {"tier": "web"}}, "topologyKey": ZONE}


@pytest.fixture
def zones(make_sim):
    sim = make_sim(termination="manual")
    sim.apply(node("a1", 64, zone="a"), node("a2", 64, zone="a"), node("b1", 64, zone="b"), node("bare", 64))
    sim.apply(namespace("east", {"team": "x"}))
    return sim


def app(name, on, **options):
    return pod(f"{name}-{on}", labels={"app": name, **options.pop("labels", {})}, node=on, **options)


@pytest.mark.parametrize(
    ("affinity", "expected"),
    [
        (near(term("db")), "a1"),
        (near(term("db", ZONE)), "a1 a2"),
        (near(term("db", ZONE), term("db")), "a1"),
        # One pod must match all of the terms.
        (near(term("db", ZONE), WEB_TIER), ""),
        (near(term("loose", ZONE)), ""),
        (near(term("me", ZONE)), "a1 a2 b1"),
        (near(term("me", ZONE), term("db", ZONE)), ""),
        (near(term("me", ZONE, namespaces=["east"])), ""),
        (near({"topologyKey": ZONE}), ""),
        (near({"topologyKey": HOSTNAME, "labelSelector": {}}), "a1 a2 bare"),
        (near(term("db", namespaces=["east"])), "b1"),
        (near(term("db", namespaceSelector=TEAM_X)), "b1"),
        (near(term("db", namespaceSelector=TEAM_X, namespaces=["default"])), "a1 b1"),
        (near(term("db", namespaceSelector={})), "a1 b1"),
        (
            near(term("db", namespaceSelector={"matchExpressions": [expression("team", "DoesNotExist")]})),
            "a1",
        ),
        (near(term("db", namespaceSelector={}, matchLabelKeys=["version", "unset"])), "b1"),
        (near(term("db", namespaceSelector={}, mismatchLabelKeys=["version"])), "a1"),
        (apart(term("db")), "a2 b1 bare"),
        (apart(term("db", ZONE)), "b1 bare"),
        (apart(term("db"), term("web"), term("nobody")), "b1 bare"),
        (apart(term("loose", ZONE)), EVERYWHERE),
        (apart({"topologyKey": ZONE}), EVERYWHERE),
    ],
)
def test_a_pods_own_terms(zones, affinity, expected):
    zones.apply(
        app("db", "a1", labels={"version": "1"}),
        app("web", "a2", labels={"tier": "web"}),
        app("db", "b1", labels={"version": "2"}, namespace="east"),
        app("loose", "bare"),
    )
    assert feasible(zones, pod("p", labels={"app": "me", "version": "2"}, affinity=affinity)) == expected


def test_a_peer_on_a_node_without_the_key_does_not_end_the_first_pod_rule(zones):
    probe = pod("p", labels={"app": "me"}, affinity=near(term("me", ZONE)))
    zones.apply(app("me", "bare"))
    assert feasible(zones, probe) == "a1 a2 b1"
    zones.apply(app("me", "b1"))
    assert feasible(zones, probe) == "b1"


def test_placed_pods_repel_but_do_not_attract_newcomers_even_while_terminating(zones):
    zones.apply(
        app("shy", "a1", affinity=apart(term("me", ZONE))), app("fond", "b1", affinity=near(term("me")))
    )
    zones.settle()
    zones.delete("shy-a1")
    assert feasible(zones, pod("p", labels={"app": "me"})) == "b1 bare"
    assert feasible(zones, pod("p", labels={"app": "me"}, namespace="east")) == EVERYWHERE


def test_messages(zones):
    zones.apply(app("db", "a1", affinity=apart(term("me", ZONE))), app("web", "b1"))
    probe = pod("p", labels={"app": "me"}, affinity=near(term("db", ZONE)) | apart(term("db"), term("web")))
    assert refusals(zones, probe) == {
        "node(s) didn't match pod affinity rules": (2, False),
        "node(s) didn't match pod anti-affinity rules": (1, True),
        "node(s) didn't satisfy existing pods anti-affinity rules": (1, True),
    }


def test_a_held_pod_repels_but_is_nobodys_peer(zones):
    held = imagine(zones, pod("held", labels={"app": "db"}, affinity=apart(term("me"))))
    zones.cluster.hold(Hold("owner", (Placement(held, "a1", -1, {}),), 100, zones.now + 60, "test"))
    assert feasible(zones, pod("p", affinity=apart(term("db")))) == "a2 b1 bare"
    assert feasible(zones, pod("p", labels={"app": "me"})) == "a2 b1 bare"
    assert feasible(zones, pod("p", affinity=near(term("db")))) == ""
    assert feasible(zones, pod("p", labels={"app": "db"}, affinity=near(term("db")))) == EVERYWHERE


def test_the_score_adds_its_own_terms_and_those_of_placed_pods(zones):
    zones.apply(
        app("db", "a1"),
        app("shy", "a2", affinity=rather("podAntiAffinity", 30, term("me"))),
        app("fond", "b1", affinity=near(term("me"))),
    )
    probe = imagine(
        zones, pod("p", labels={"app": "me"}, affinity=rather("podAffinity", 10, term("db", ZONE)))
    )
    # The sums are 10, -20, 1 and 0.
    assert scores(zones.core, "pod-affinity", probe) == {"a1": 200, "a2": 0, "b1": 2 * 70, "bare": 2 * 66}


def test_a_pod_that_many_terms_repel_is_refused_by_each(sim):
    def tenant(name, **options):
        others = {"matchExpressions": [expression("tenant", "Exists")]}
        rule = {"labelSelector": others, "mismatchLabelKeys": ["tenant"], "topologyKey": HOSTNAME}
        return pod(name, labels={"tenant": name}, affinity=apart(rule), **options)

    sim.apply(
        node("free"), *(node(f"n{i}") for i in range(20)), *(tenant(f"t{i}", node=f"n{i}") for i in range(20))
    )
    assert feasible(sim, pod("p", labels={"tenant": "t7"})) == "free n7"


def test_a_node_takes_one_copy_of_a_pod_that_repels_itself_unless_it_lacks_the_key(zones):
    def copies(label):
        counts = zones.cluster.copies(
            imagine(zones, pod("p", labels={"app": label}, affinity=apart(term("me", ZONE))))
        )
        return [counts[zones.cluster.nodes.row(name)] for name in ("a1", "bare")]

    assert copies("me") == [1, 64]
    assert copies("other") == [64, 64]
