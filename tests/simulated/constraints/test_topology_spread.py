import pytest

from muster.framework import Hold, Placement
from tests.support.builders import HOSTNAME, ZONE, deployment, namespace, node, pod
from tests.support.constraints import feasible, imagine, refusals, scores, spread

WEB = {"app": "web"}


@pytest.fixture
def zones(make_sim):
    sim = make_sim(termination="manual")
    old = {"old": "yes"}
    sim.apply(
        node("a1", zone="a", labels=old), node("a2", zone="a"), node("b1", zone="b", labels=old), node("bare")
    )
    return sim


def fill(sim, *nodes, **options):
    count = len(sim.list("Pod"))
    sim.apply(*(pod(f"old{count + i}", None, labels=WEB, node=on, **options) for i, on in enumerate(nodes)))


def spreading(*constraints, labels=WEB, **spec):
    return pod("p", labels=labels, topologySpreadConstraints=list(constraints), **spec)


@pytest.mark.parametrize(
    ("placed", "probe", "expected"),
    [
        ("", spreading(spread("web", ZONE)), "a1 a2 b1"),
        ("a1", spreading(spread("web", ZONE)), "b1"),
        ("a1", spreading(spread("web", ZONE, 2)), "a1 a2 b1"),
        ("a1", spreading(spread("web", ZONE), labels={}), "a1 a2 b1"),
        ("a1 b1 bare", spreading(spread("web", ZONE)), "a1 a2 b1"),
        ("a1 b1", spreading(spread("web", ZONE, minDomains=3)), ""),
        ("a1 b1", spreading(spread("web", ZONE), spread("web", HOSTNAME)), "a2"),
        # A node that lacks one key is in no domain of the other either.
        ("a1 a2 b1", spreading(spread("web", ZONE, 5), spread("web", HOSTNAME)), "a1 a2 b1"),
        ("a1 a2 b1", spreading(spread("web", HOSTNAME)), "bare"),
        ("a2", spreading(spread("web", ZONE), nodeSelector={"old": "yes"}), "a1 b1"),
        (
            "a2",
            spreading(spread("web", ZONE, nodeAffinityPolicy="Ignore"), nodeSelector={"old": "yes"}),
            "b1",
        ),
        ("a1", spreading(spread("web", ZONE, labelSelector={})), "a1 a2 b1"),
        ("a1", spreading(spread("web", ZONE, labelSelector=None)), "a1 a2 b1"),
        ("a1", spreading(spread("web", ZONE, matchLabelKeys=["v"]), labels=WEB | {"v": "2"}), "a1 a2 b1"),
        ("a1", spreading(spread("web", ZONE, matchLabelKeys=["unset"])), "b1"),
        ("a1", spreading(spread("web", ZONE, when="ScheduleAnyway")), "a1 a2 b1 bare"),
    ],
)
def test_hard_constraints(zones, placed, probe, expected):
    fill(zones, *placed.split())
    assert feasible(zones, probe) == expected


def test_a_tainted_domain_sets_the_minimum_unless_taints_are_honoured(zones):
    zones.apply(node("c1", zone="c", taints=["k:NoSchedule"]))
    fill(zones, "a1", "b1")
    assert feasible(zones, spreading(spread("web", ZONE))) == ""
    assert feasible(zones, spreading(spread("web", ZONE, nodeTaintsPolicy="Honor"))) == "a1 a2 b1"


def test_terminating_pods_and_other_namespaces_do_not_count(zones):
    zones.apply(namespace("east"))
    fill(zones, "a1")
    fill(zones, "a1", namespace="east")
    assert feasible(zones, spreading(spread("web", ZONE))) == "b1"
    zones.delete("old0")
    assert feasible(zones, spreading(spread("web", ZONE))) == "a1 a2 b1"


def test_messages(zones):
    fill(zones, "a1")
    assert refusals(zones, spreading(spread("web", ZONE), spread("web", HOSTNAME))) == {
        "node(s) didn't match pod topology spread constraints": (2, True),
        "node(s) didn't match pod topology spread constraints (missing required label)": (1, False),
    }


@pytest.mark.parametrize(
    ("placed", "held", "expected"), [("", "a1", "b1"), ("a1", "b1", "b1"), ("", "a1 b1", "a1 a2 b1")]
)
def test_held_pods_add_to_the_skew_and_never_lower_it(zones, placed, held, expected):
    fill(zones, *placed.split())
    seats = tuple(Placement(imagine(zones, pod(on, labels=WEB)), on, -1, {}) for on in held.split())
    zones.cluster.hold(Hold("owner", seats, 100, zones.now + 60, "test"))
    assert feasible(zones, spreading(spread("web", ZONE))) == expected


def test_the_score(zones):
    fill(zones, "a1", "a1", "a2", "b1")
    probe = imagine(zones, spreading(spread("web", ZONE, 2, "ScheduleAnyway")))
    # With two domains a pod weighs ln 4, so zone a has round(3 ln 4 + 1) = 5, and zone b has 2.
    assert scores(zones.core, "topology-spread", probe) == {"a1": 2 * 40, "a2": 2 * 40, "b1": 200, "bare": 0}


@pytest.mark.parametrize(("arguments", "nodes_used"), [({}, 1), ({"spreadReplicas": True}, 3)])
def test_replicas_are_spread_only_on_request(make_sim, arguments, nodes_used):
    sim = make_sim({"plugins": {"args": {"topology-spread": arguments}}})
    sim.apply(*(node(f"n{i}", 16) for i in range(3)), deployment("web", 3))
    sim.settle()
    assert len(sim.placed()) == 3
    assert len(set(sim.placed().values())) == nodes_used
