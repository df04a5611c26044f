"""The annotations that keep autoscalers from removing nodes with held room."""

from collections import Counter

import pytest

from muster.model.calls import Reply
from muster.offline import Fate
from tests.support.autoscalers import GUARDS, MARK, annotations, guarded
from tests.support.builders import job, manifest, node, pod
from tests.support.dialects import GROUP, assert_quiet, gang, notes
from tests.support.quotas import flavor, tenant

CLUSTER_AUTOSCALER, KARPENTER = GUARDS
OFF = {"plugins": {"args": {"scale-down": {"guard": False}}}}


def driver():
    """Room on a whole node is held for its executors."""
    return gang("g", 1, minResources={"cpu": "4"}), pod("driver", labels={GROUP: "g"})


def reservation(**spec):
    return manifest("muster.dev/v1alpha1", "Reservation", "r", spec={"end": "2100-01-01T00:00:00Z", **spec})


def writes(sim):
    return [sent for sent in sim.calls if (sent.call.method, sent.call.kind.name) == ("PATCH", "Node")]


def test_a_node_is_guarded_while_room_is_held_on_it(sim):
    sim.apply(node("n1"), node("other", taints=["x"], unschedulable=True), *driver())
    sim.advance(11)
    assert guarded(sim) == {"n1"}
    assert [annotations(sim.get("Node/n1"))[key] for key in GUARDS] == ["true", "true"]
    sim.restart()
    sim.advance(200)
    assert len(writes(sim)) == 1
    sim.advance(410)
    assert (sim.cluster.holds, annotations(sim.get("Node/n1"))) == ({}, {})
    assert_quiet(sim)


def test_a_node_that_drains_for_a_waiter_is_guarded(sim):
    sim.apply(node("n1"), node("n2"), pod("runs", 1, node="n2"), gang("g", 2))
    sim.apply(*(pod(name, 4, labels={GROUP: "g"}) for name in "ab"))
    sim.advance(90)
    assert guarded(sim) == {"n1", "n2"}


def test_a_guard_is_no_change_to_its_node(sim):
    """If it were, waiters would take it for freed room, hold room again, and have the node guarded again."""
    sim.apply(node("n1"), *driver())
    sim.settle()
    revision = sim.cluster.nodes.revision
    sim.advance(700)
    assert (len(writes(sim)), sim.cluster.nodes.revision) == (2, revision)


def test_a_new_leader_removes_guards_whose_holds_have_gone(sim):
    sim.apply(node("n1"), *driver())
    sim.advance(15)
    sim.restart(leading=False)
    for each in driver():
        sim.remove(each)
    sim.advance(100)
    assert guarded(sim) == {"n1"}
    sim.core.lead()
    sim.advance(310)
    assert annotations(sim.get("Node/n1")) == {}


@pytest.mark.parametrize("own", [{KARPENTER: "true"}, {KARPENTER: "false"}, dict.fromkeys(GUARDS, "true")])
def test_a_users_own_guard_is_left_as_it_is(sim, own):
    sim.apply(node("n1", annotations=own), *driver())
    sim.advance(15)
    assert annotations(sim.get("Node/n1")).items() >= {CLUSTER_AUTOSCALER: "true", **own}.items()
    sim.advance(610)
    assert annotations(sim.get("Node/n1")) == own


def test_a_guard_that_the_watch_has_yet_to_show_is_the_users_too(sim):
    sim.apply(node("n1"), *driver())
    sim.settle()
    sim.lag = lambda kind: 30 if kind == "Node" else 0
    sim.patch("Node/n1", {"metadata": {"annotations": {KARPENTER: "true"}}})
    sim.advance(700)
    assert (annotations(sim.get("Node/n1")), len(writes(sim))) == ({KARPENTER: "true"}, 2)


def test_when_turned_off_it_removes_its_own_guards_and_not_another_installs(make_sim):
    sim = make_sim(OFF)
    for name, whose in (("ours", "muster"), ("theirs", "muster-pool-b")):
        sim.apply(node(name, annotations={KARPENTER: "true", MARK: f"{whose}={KARPENTER}"}))
    sim.apply(*driver())
    sim.advance(310)
    assert (annotations(sim.get("Node/ours")), guarded(sim)) == ({}, {"theirs"})


def test_jobs_that_start_at_once_cost_no_write(sim):
    sim.apply(node("n1", 64), flavor(), *tenant("q", 64))
    for index in range(20):
        sim.apply(job(f"j{index}", 2, labels={"muster.dev/queue": "q"}, suspend=True))
        sim.advance(2.5)
    assert (len(sim.placed()), writes(sim)) == (40, [])


@pytest.mark.parametrize(("queues", "nodes"), [(["q"], {"n1"}), ([], set())], ids=["team", "maintenance"])
def test_a_teams_reservation_is_guarded(sim, queues, nodes):
    sim.apply(node("n1", labels={"rack": "r"}), node("n2"), flavor(), *tenant("q", 4))
    sim.apply(reservation(nodeSelector={"rack": "r"}, clusterQueues=queues))
    sim.advance(15)
    assert guarded(sim) == nodes
    sim.delete("Reservation/r")
    sim.advance(315)
    assert guarded(sim) == set()


def test_writes_keep_to_their_budget_and_the_emptiest_nodes_come_first(sim):
    sim.apply(*(node(f"n{index:03}") for index in range(300)), pod("p", node="n000"))
    sim.apply(flavor(), *tenant("q", 4), reservation(clusterQueues=["q"]))
    sim.advance(60)
    assert 200 <= len(writes(sim)) <= 260
    assert max(Counter(sent.time for sent in writes(sim)).values()) == 50
    sim.advance(60)
    assert (len(guarded(sim)), len(writes(sim)), writes(sim)[-1].call.name) == (300, 300, "n000")


def test_without_the_right_it_says_so_and_asks_rarely(sim):
    refusal = Fate(lands_after=None, answer=Reply(403, b"cannot patch nodes"))
    sim.fate = lambda call: refusal if (call.method, call.kind.name) == ("PATCH", "Node") else None
    sim.apply(node("n1"), *driver())
    sim.advance(280)
    assert ("cannot patch nodes" in notes(sim, "ScaleDownGuardRefused"), len(writes(sim))) == (True, 1)
