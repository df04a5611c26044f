import pytest

from tests.support.builders import node, pdb, pod
from tests.support.preemption import gang, nominated, start
from tests.support.quotas import RECLAIM, flavor, queued, tenant


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


def stopped(sim):
    return sorted(disrupted.pod.removeprefix("default/") for disrupted in sim.cluster.disruption.recent)


def test_one_victim_gang_goes_whole_and_the_other_is_untouched(sim):
    start(
        sim,
        node("n1", 2),
        node("n2", 2),
        *gang("a", 2, nodes=["n1", "n2"]),
        *gang("b", 2, nodes=["n1", "n2"]),
    )
    start(sim, *gang("g", 2, priority=100))
    sim.advance(5)
    assert set(sim.placed()) in ({"a0", "a1", "g0", "g1"}, {"b0", "b1", "g0", "g1"})


def test_a_gang_loses_members_above_its_minimum_first(sim):
    start(sim, node("n1", 3), *gang("a", 3, need=2, nodes=["n1"] * 3))
    start(sim, pod("p", priority=100))
    sim.advance(5)
    assert (len(stopped(sim)), len(sim.placed()), sim.node_of("p")) == (1, 3, "n1")


def test_a_lone_victim_is_preferred_to_a_gang(sim):
    start(
        sim, *(node(f"n{i}", 1) for i in range(3)), *gang("a", 2, nodes=["n0", "n1"]), pod("lone", node="n2")
    )
    start(sim, pod("p", priority=100))
    assert stopped(sim) == ["lone"]


def test_a_budget_that_guards_one_member_guards_the_gang(sim):
    members = gang("a", 2, nodes=["n1", "n2"], labels={"app": "a"})
    start(sim, node("n1", 1), node("n2", 1), *members, pdb("b", {"app": "a"}, minAvailable=1))
    start(sim, pod("p", priority=100))
    assert stopped(sim) == []
    assert "PodDisruptionBudget default/b" in sim.pending()["p"]


def test_a_gang_evicts_nobody_unless_all_of_it_then_fits(sim):
    start(
        sim, node("n1", 2), node("n2", 2), pod("low", 2, node="n1"), pod("top", 2, node="n2", priority=1000)
    )
    start(sim, *gang("g", 2, 2, priority=100))
    assert stopped(sim) == []
    sim.finish("top")
    sim.settle()
    assert set(sim.placed()) == {"g0", "g1"}


def test_a_gang_clears_one_node_rather_than_several(sim):
    for index in range(4):
        sim.apply(node(f"n{index}"), *(pod(f"s{index}{k}", node=f"n{index}") for k in range(4)))
    start(sim, node("n4"), pod("large", 4, node="n4"))
    start(sim, *gang("g", 4, priority=100))
    assert stopped(sim) == ["large"]


def test_a_large_gang_takes_no_more_victims_than_it_needs(make_sim):
    sim = make_sim()
    for index in range(60):
        sim.apply(node(f"n{index}"), *(pod(f"s{index}-{k}", node=f"n{index}") for k in range(4)))
    sim.settle()
    start(sim, *gang("g", 50, 3, priority=100))
    assert (len(stopped(sim)), sim.pending()) == (150, {})


def test_nominations_end_with_the_plan_behind_them(make_sim):
    sim = make_sim(termination="manual", check_when_settled=True)
    start(sim, node("n1", 2), node("n2", 2), pod("a", 2, node="n1"), pod("b", 2, node="n2"))
    start(sim, *gang("g", 2, 2, priority=100))
    assert {nominated(sim, "g0"), nominated(sim, "g1")} == {"n1", "n2"}
    for target in ("Node/n2", "a", "b"):
        sim.remove(target)
    start(sim, pod("p", 2))
    assert (nominated(sim, "g0"), nominated(sim, "g1"), sim.placed()) == (None, None, {"p": "n1"})


def test_a_gang_starts_after_the_wait_and_four_finishes(sim):
    start(sim, node("n1"), *(pod(f"s{i}") for i in range(4)))
    start(sim, *gang("g", 4))
    for finished in range(60 // 2 + 4):
        sim.advance(2)
        if sim.node_of("g0"):
            break
        sim.finish(f"s{finished}")
        start(sim, pod(f"s{finished + 4}"))
    assert set(sim.placed()) == {"g0", "g1", "g2", "g3"}


def test_work_with_no_queue_never_takes_a_tenants(sim):
    start(sim, node("n1"), flavor(), *tenant("a", 4), queued("owned", "a", 4))
    start(sim, pod("p", priority=1000))
    assert (stopped(sim), set(sim.pending())) == ([], {"p"})


def test_no_room_is_held_for_a_unit_that_lacks_quota(sim):
    start(sim, node("n1"), flavor(), *tenant("a", 4), queued("first", "a", 2))
    start(sim, queued("large", "a", 4))
    sim.advance(100)
    assert not sim.cluster.holds


def test_the_hold_yields_to_another_tenants_nominal_quota_but_not_to_its_borrowing(sim):
    start(sim, node("n1"), node("n2", 1), flavor(), *tenant("a", 20, "all"), *tenant("b", 1, "all"))
    start(sim, queued("a0", "a", 2))
    start(sim, queued("b0", "b", nodeSelector={"kubernetes.io/hostname": "n2"}))
    start(sim, queued("large", "a", 4))
    sim.advance(61)
    start(sim, queued("b1", "b", nodeSelector={"kubernetes.io/hostname": "n1"}))
    assert sim.node_of("b1") is None
    sim.finish("b0")
    sim.settle()
    assert sim.node_of("b1") == "n1"


@pytest.mark.parametrize(("room", "quota"), [(4, 40), (40, 4)], ids=["node", "quota"])
def test_a_preemptor_keeps_its_hold_beside_one_that_waits_for_other_victims(make_sim, room, quota):
    """Holds that are given up and taken again wake other waiters, who could go on so for ever."""
    sim = make_sim(termination="grace")
    start(sim, node("n1", room), flavor(), *tenant("a", quota, preemption=RECLAIM))
    start(sim, queued("low-0", "a", 2), queued("low-1", "a", 2))
    for name, cpu in ("small", 1), ("large", 3), ("left-out", 1):
        start(sim, queued(name, "a", cpu, priority=10))
    key, attempts = sim.get("small")["metadata"]["uid"], sim.attempts
    seat = sim.cluster.holds[key].placements[0]
    sim.cluster.wake(key)
    sim.advance(5)
    assert sim.cluster.holds[key].placements[0] is seat
    assert sim.attempts == attempts + 1
    sim.advance(30)
    assert sorted(sim.placed()) == ["large", "small"]
