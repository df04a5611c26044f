import pytest

from muster.framework import Plugin, Rejection
from muster.offline import Fate
from tests.support.builders import ZONE, container, node, pdb, pod
from tests.support.preemption import evicted, nominated, repelling, start

WEB = {"app": "web"}


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


@pytest.fixture
def slow(make_sim):
    """Evicted pods stay until the test removes them."""
    return make_sim(termination="manual", check_when_settled=True)


def test_room_is_held_and_nominated_until_the_victim_has_gone(slow):
    start(slow, node("n1", 4), pod("low", 3, node="n1"))
    start(slow, pod("p", 4, priority=100))
    start(slow, pod("small", 1), pod("rival", 1, priority=100))
    assert (evicted(slow), nominated(slow, "p"), set(slow.placed())) == (["low"], "n1", {"low"})
    assert "pod default/p" in slow.events("low", reason="Preempted")[0]["note"]

    slow.remove("low")
    slow.settle()
    assert slow.placed() == {"p": "n1"}
    assert not slow.cluster.holds
    assert slow.metric("muster_preempted_pods_total", reason="Priority") == 1
    assert slow.metric("scheduler_preemption_attempts_total") == 1
    assert slow.metric("scheduler_preemption_victims_sum") == 1
    assert [(d.pod, d.node) for d in slow.cluster.disruption.recent] == [("default/low", "n1")]


def test_a_preemptor_whose_victims_go_at_once_is_nominated_only_if_it_still_waits(sim):
    start(sim, node("n1", 4), pod("low", 3, node="n1", terminationGracePeriodSeconds=0))
    sim.patch("low", {"metadata": {"finalizers": ["example.com/slow"]}})
    start(sim, pod("p", 4, priority=100))
    assert evicted(sim) == ["low"]
    assert [sent for sent in sim.calls if sent.call.name == "p"] == []
    sim.advance(1)
    assert nominated(sim, "p") == "n1"


@pytest.mark.parametrize(
    ("running", "cpu", "victims"),
    [
        pytest.param({"a": ("n1", 4, 5), "b": ("n2", 4, 1)}, 4, "b", id="lowest priority"),
        pytest.param({"a": ("n1", 2, 0), "b": ("n1", 2, 0), "c": ("n2", 4, 0)}, 4, "c", id="fewest"),
        pytest.param({"a": ("n1", 2, 0), "b": ("n1", 2, 0), "c": ("n2", 4, 1)}, 4, "ab", id="priority first"),
        pytest.param(
            {"a": ("n1", 1, 0), "b": ("n1", 3, 5), "c": ("n2", 4, 9)}, 3, "b", id="spares the useless"
        ),
        pytest.param(
            {"a": ("n1", 1, 0), "b": ("n1", 3, 0), "c": ("n2", 4, 9)}, 1, "a", id="no larger than needed"
        ),
        pytest.param({"a": ("n1", 4, 100), "b": ("n2", 4, 200)}, 1, "", id="never an equal"),
        pytest.param({"a": ("n1", 2, 0), "b": ("n1", 2, 200), "c": ("n2", 4, 200)}, 3, "", id="not in vain"),
    ],
)
def test_choice_of_victims(sim, running, cpu, victims):
    pods = [pod(name, size, node=on, priority=priority) for name, (on, size, priority) in running.items()]
    start(sim, node("n1"), node("n2"), *pods)
    start(sim, pod("p", cpu, priority=100))
    assert evicted(sim) == list(victims)
    assert ("p" in sim.placed()) == bool(victims)


def test_policy_never_waits_and_other_schedulers_pods_stay(sim):
    start(
        sim,
        node("n1"),
        node("n2", 8),
        pod("low", 4, node="n1"),
        pod("theirs", 8, node="n2", scheduler="other"),
    )
    start(sim, pod("polite", 4, priority=100, preemptionPolicy="Never"), pod("large", 8, priority=100))
    assert (evicted(sim), set(sim.pending())) == ([], {"polite", "large"})


def test_nobody_is_evicted_while_another_rule_bars_the_preemptor(sim):
    start(sim, node("n1"), pod("low", 2, node="n1"), pod("top", 2, node="n1", priority=1000, labels=WEB))
    start(sim, pod("p", 2, priority=100, affinity=repelling("web")))
    assert evicted(sim) == []
    assert "Insufficient cpu" in sim.pending()["p"]


@pytest.mark.parametrize("repeller", ["preemptor", "victim"])
def test_a_victim_on_another_node_of_the_domain(sim, repeller):
    def fields(who):
        return {"affinity": repelling("web", ZONE)} if who == repeller else {"labels": WEB}

    start(sim, node("n1", 4, zone="a"), node("n2", 2, zone="a"), pod("low", 4, node="n1"))
    start(sim, pod("idle", 1, node="n2"), pod("foe", 1, node="n2", **fields("victim")))
    start(sim, pod("p", 4, priority=100, **fields("preemptor")))
    assert (evicted(sim), sim.node_of("p")) == (["foe", "low"], "n1")


def test_the_end_of_a_foe_that_cannot_be_evicted_wakes_the_preemptor(sim):
    start(sim, node("n1", 4, zone="a"), node("n2", 1, zone="a"), pod("low", 2, node="n1", labels=WEB))
    start(
        sim,
        pod("top", 1, node="n2", priority=1000, labels=WEB),
        pod("p", 2, priority=100, affinity=repelling("web", ZONE)),
    )
    assert evicted(sim) == []
    sim.finish("top")
    sim.settle()
    assert (evicted(sim), sim.node_of("p")) == (["low"], "n1")


def test_only_the_holder_of_a_host_port_goes(sim):
    with_port = [container(ports=[{"containerPort": 80, "hostPort": 80}])]
    start(sim, node("n1"), pod("a", node="n1"), pod("b", node="n1", priority=5, containers=with_port))
    start(sim, pod("p", priority=100, containers=with_port))
    assert (evicted(sim), sim.node_of("p")) == (["b"], "n1")


def test_a_filter_that_looks_at_other_nodes_is_satisfied_too(make_sim):
    class OneLicence(Plugin):
        def demand(self, shape):
            return shape.labels.get("licence")

        def filter(self, demand):
            taken = any(p.pod.shape.labels.get("licence") for p in self.cluster.placements())
            return Rejection("the licence is in use", preemption_helps=True) if taken else ()

    sim = make_sim(plugins={"licence": OneLicence})
    start(
        sim,
        node("n1", 1),
        node("n2", 4),
        pod("user", node="n1", labels={"licence": "x"}),
        pod("a", node="n2"),
    )
    start(sim, pod("p", 2, priority=100, labels={"licence": "x"}))
    assert (evicted(sim), sim.node_of("p")) == (["user"], "n2")


def test_room_on_its_way_is_shared_and_nobody_is_evicted_twice(slow):
    start(slow, node("n1"), node("n2"), pod("a", 4, node="n1"), pod("b", 4, node="n2"))
    start(slow, *(pod(f"p{i}", 1, priority=100) for i in range(4)))
    slow.advance(20)
    (victim,) = evicted(slow)
    slow.remove(victim)
    slow.settle()
    assert not slow.pending()


def test_a_pod_that_is_terminating_anyway_saves_a_victim_until_it_is_overdue(slow):
    start(slow, node("n1"), node("n2"), pod("a", 4, node="n1"), pod("top", 4, node="n2", priority=1000))
    slow.delete("top")
    start(slow, pod("p", 4, priority=100))
    assert (evicted(slow), nominated(slow, "p")) == ([], "n2")
    slow.advance(120)
    assert (evicted(slow), nominated(slow, "p")) == (["a"], "n1")


def test_a_higher_priority_takes_over_cleared_room_and_the_other_looks_again(slow):
    start(slow, node("n1"), node("n2"), pod("a", 4, node="n1"), pod("b", 4, node="n2", priority=5))
    start(slow, pod("p", 4, priority=100))
    start(slow, pod("q", 4, priority=200))
    assert (evicted(slow), nominated(slow, "q"), nominated(slow, "p")) == (["a", "b"], "n1", "n2")


def test_the_hold_goes_with_its_node_or_its_pod(slow):
    start(slow, node("n1"), node("n2"), pod("a", 4, node="n1"), pod("b", 4, node="n2"))
    start(slow, pod("p", 4, priority=100), pod("q", 4, priority=100))
    slow.remove(f"Node/{nominated(slow, 'p')}")
    slow.settle()
    assert nominated(slow, "p") is None
    slow.remove("q")
    slow.settle()
    assert (list(slow.cluster.holds), evicted(slow)) == ([slow.get("p")["metadata"]["uid"]], ["a", "b"])


def test_a_new_leader_holds_the_nominated_room_again(slow):
    start(slow, node("n1"), node("n2"), pod("low", 3, node="n1"), pod("other", 4, node="n2", priority=5))
    start(slow, pod("p", 4, priority=100))
    slow.restart()
    start(slow, pod("small", 1))
    assert (evicted(slow), nominated(slow, "p"), slow.node_of("small")) == (["low"], "n1", None)


def test_a_budget_allows_one_eviction_and_the_second_preemptor_waits_until_it_reopens(sim):
    start(sim, node("n1", 1), node("n2", 1), pdb("web", WEB, minAvailable=1))
    start(sim, pod("a", node="n1", labels=WEB), pod("b", node="n2", labels=WEB))
    sim.lag = lambda kind: 5 if kind.startswith("PodDisruptionBudget") else 0
    start(sim, pod("p", priority=100), pod("q", priority=100))
    sim.advance(30)
    assert len([sent for sent in sim.calls if sent.call.subresource == "eviction"]) == 1
    assert "PodDisruptionBudget default/web" in sim.pending()["q"]

    sim.apply(node("n3", 1), pod("c", node="n3", labels=WEB, priority=1000))
    sim.advance(6)
    assert (evicted(sim), sim.pending()) == (["a", "b"], {})


def test_a_budget_is_summed_over_the_victims_and_others_are_taken_in_their_place(sim):
    start(sim, node("n1", 3), pdb("web", WEB, minAvailable=1), pod("c", node="n1", priority=5))
    start(sim, pod("a", node="n1", labels=WEB), pod("b", node="n1", labels=WEB))
    start(sim, pod("all", 3, priority=100))
    assert evicted(sim) == []
    assert "default/web allows only 1" in sim.pending()["all"]
    start(sim, pod("p", 2, priority=100))
    assert evicted(sim) in (["a", "c"], ["b", "c"])


def test_two_budgets_on_one_pod_are_named_and_deleting_one_wakes_the_waiter(sim):
    start(sim, node("n1", 1), pod("a", node="n1", labels=WEB), *(pdb(n, WEB, minAvailable=0) for n in "xy"))
    start(sim, pod("p", priority=100))
    assert "(default/x, default/y)" in sim.pending()["p"]
    sim.delete("PodDisruptionBudget/y")
    sim.settle()
    assert sim.placed() == {"p": "n1"}


def test_one_refusal_spares_all_victims_and_frees_the_room_until_it_is_tried_again(sim):
    start(sim, node("n1", 5), pod("a", 2, node="n1"), pod("b", 2, node="n1"))
    sim.fate = lambda call: Fate.refuse(403) if (call.subresource, call.name) == ("eviction", "b") else None
    start(sim, pod("p", 5, priority=100))
    assert (evicted(sim), nominated(sim, "p"), dict(sim.cluster.holds)) == ([], None, {})
    assert "the eviction of pod default/b was refused" in sim.pending()["p"]
    sim.advance(50)
    assert len([sent for sent in sim.calls if sent.call.subresource == "eviction"]) <= 8
    sim.fate = None
    sim.advance(50)
    assert sim.placed() == {"p": "n1"}


def test_a_lost_reply_costs_no_second_victim(slow):
    start(slow, node("n1"), node("n2"), pod("a", 4, node="n1"), pod("b", 4, node="n2"))
    slow.fate = lambda call: Fate.lose_reply(after=1) if call.subresource == "eviction" else None
    slow.apply(pod("p", 4, priority=100))
    slow.advance(20)
    assert len(evicted(slow)) == 1


def test_only_a_change_that_makes_preemption_possible_costs_an_attempt(sim):
    start(sim, node("n1"), node("n2", 2), pod("top", 2, node="n1", priority=1000))
    start(sim, *(pod(f"p{i}", 4, priority=100) for i in range(20)))
    before = sim.attempts
    start(
        sim,
        pod("low", 1, node="n1"),
        pod("brief", 1, node="n1"),
        pod("x", 1, node="n2"),
        pod("y", 1, node="n2", priority=1000),
    )
    sim.finish("brief")
    sim.finish("y")
    sim.advance(200)
    assert sim.attempts == before

    sim.finish("top")
    sim.settle()
    assert (evicted(sim), sim.node_of("p0")) == (["low"], "n1")
    assert sim.attempts - before <= 4


def test_the_only_possible_node_is_found_among_many(make_sim):
    sim = make_sim()
    for index in range(100):
        sim.apply(node(f"n{index}"), pod(f"low{index}", 3, node=f"n{index}", priority=index))
        sim.apply(pod(f"top{index}", node=f"n{index}", priority=1000, labels=WEB if index != 97 else {}))
    sim.settle()
    start(sim, pod("p", 2, priority=100, affinity=repelling("web")))
    assert evicted(sim) == ["low97"]


def test_a_victim_that_is_still_being_bound_is_waited_for(sim):
    sim.fate = lambda call: Fate.slow_reply(2) if call.name == "low" else None
    sim.lag = lambda kind: 1 if kind == "Pod" else 0
    sim.apply(node("n1"), pod("low", 4))
    sim.advance(0.5)
    sim.apply(pod("p", 4, priority=100))
    sim.advance(1.2)
    assert evicted(sim) == []
    sim.advance(15)
    assert (evicted(sim), sim.node_of("p")) == (["low"], "n1")


def test_room_that_another_scheduler_takes_is_cleared_elsewhere(slow):
    start(slow, node("n1"), node("n2"), pod("a", 4, node="n1"), pod("b", 4, node="n2", priority=5))
    start(slow, pod("p", 4, priority=100))
    slow.apply(pod("theirs", 1, node="n1", scheduler="other"))
    slow.remove("a")
    slow.settle()
    assert (evicted(slow), nominated(slow, "p")) == (["a", "b"], "n2")


@pytest.mark.parametrize("change", ["grows", "loses its taint"])
def test_a_change_to_a_full_node_wakes_the_preemptor(sim, change):
    before = node("n1", 2) if change == "grows" else node("n1", 4, taints=["busy"])
    start(sim, before, pod("low", 2, node="n1"), pod("p", 4, priority=100))
    assert evicted(sim) == []
    sim.patch("Node/n1", {"spec": {"taints": None}, "status": {"allocatable": {"cpu": "4"}}})
    sim.settle()
    assert sim.placed() == {"p": "n1"}
