"""When a gang starts, and what it says until then."""

from tests.support import condition
from tests.support.builders import ZONE, node, pod
from tests.support.groups import bound, gang, member, phases, pod_group, state, status
from tests.support.quotas import flavor, tenant


def reason(sim, name):
    return condition(sim.get(name), "PodScheduled")["reason"]


def test_a_gang_waits_whole_and_then_starts_whole(sim):
    sim.apply(node("n1", cpu=4), pod("a", cpu=2, node="n1"), *gang("g", 3))
    sim.advance(1)
    assert bound(sim.placed(), "g") == []
    found = status(sim, "g")
    assert (found["phase"], found["feasible"], found["position"]) == ("WaitingCapacity", 2, 1)
    assert "2 of 3 members fit" in found["message"]
    assert {reason(sim, f"g-{index}") for index in range(3)} == {"Unschedulable"}
    assert sim.metric("muster_gang_feasible_members") == 2
    assert sim.metric("muster_gang_required_members") == 3

    sim.remove("a")
    sim.advance(1)
    assert len(bound(sim.placed(), "g")) == 3
    for index in range(3):
        sim.finish(f"g-{index}")
    sim.advance(1)
    expected = ["WaitingCapacity", "Feasible", "Bound", "Running", "Succeeded"]
    assert phases(status(sim, "g")) == expected
    assert [event["reason"] for event in sim.events("PodGroup/g")] == expected
    assert sim.metric("muster_gang_groups", phase="Succeeded") == 1
    assert sim.metric("muster_gang_wait_seconds_count") == 1


def test_members_wait_for_their_group_and_siblings_without_asking_for_nodes(sim):
    sim.apply(node("n1", cpu=4), member("g", 0))
    sim.advance(1)
    assert reason(sim, "g-0") == "WaitingForGroup"
    sim.apply(pod_group("g", 2))
    sim.advance(1)
    assert reason(sim, "g-0") == "WaitingForMembers"
    assert state(sim, "g") == ("PendingGroup", "WaitingForMembers")
    sim.apply(member("g", 1, schedulingGates=[{"name": "example.com/wait"}]))
    sim.advance(1)
    assert (reason(sim, "g-0"), reason(sim, "g-1")) == ("MembersGated", "SchedulingGated")
    assert sim.metric("muster_gang_waiting_pods", reason="MembersGated") == 1
    assert sim.attempts == 0
    sim.patch("g-1", [{"op": "remove", "path": "/spec/schedulingGates"}])
    sim.settle()
    assert len(sim.placed()) == 2


def test_two_gangs_that_arrive_interleaved_do_not_share_the_room(sim):
    first, second = gang("a", 3), gang("b", 3)
    sim.apply(node("n1", cpu=4), pod("old", cpu=4, node="n1"))
    for pair in zip(first, second, strict=True):
        sim.apply(*pair)
        sim.advance(1)
    sim.remove("old")
    sim.advance(1)
    assert list(sim.placed()) == ["a-0", "a-1", "a-2"]
    for name in sim.placed():
        sim.finish(name)
    sim.advance(1)
    assert list(sim.placed()) == ["b-0", "b-1", "b-2"]


def test_a_gang_one_slot_short_takes_nothing_and_falls_silent(sim):
    sim.apply(node("n1", cpu=9), *gang("g", 10))
    sim.advance(1)
    sim.apply(pod("p"))
    sim.advance(10)
    calls, attempts = len(sim.calls), sim.attempts
    sim.patch("Node/n1", {"metadata": {"labels": {"rack": "7"}}})
    sim.advance(45)
    assert list(sim.placed()) == ["p"]
    assert (len(sim.calls), sim.attempts) == (calls, attempts)


def test_a_reused_name_never_lets_part_of_a_gang_through(sim):
    sim.apply(node("n1", cpu=1), node("n2", cpu=1))
    sim.apply(*gang("g", 2))
    sim.advance(1)
    assert len(sim.placed()) == 2
    for turn in range(50):
        sim.lag = lambda kind, slow=("Pod", "PodGroup.muster.dev")[turn % 2]: 0.3 * (kind == slow)
        for each in gang("g", 2):
            sim.remove(each)
        sim.apply(pod("a", node="n1"), *gang("g", 2))
        sim.advance(turn % 3)
        assert list(sim.placed()) == ["a"]


def test_members_beyond_min_count_and_of_basic_groups_bind_as_room_allows(sim):
    sim.apply(node("n1", cpu=3), *gang("g", 4, min_count=2))
    sim.advance(1)
    assert len(sim.placed()) == 3
    sim.apply(pod_group("b"), member("b", 0), member("b", 1), node("n2", cpu=2))
    sim.advance(2)
    assert (len(bound(sim.placed(), "g")), len(bound(sim.placed(), "b"))) == (4, 1)
    assert state(sim, "b") == ("Running", "Running")


def test_a_gang_has_its_lowest_members_priority(sim):
    sim.apply(pod_group("g", 2), member("g", 0, priority=100), member("g", 1, priority=1))
    sim.apply(pod("p", cpu=2, priority=50))
    sim.advance(1)
    assert status(sim, "g")["position"] == 2
    sim.apply(node("n1", cpu=2))
    sim.advance(10)
    assert list(sim.placed()) == ["p"]
    assert status(sim, "g")["position"] == 1


def test_a_long_line_moves_with_few_writes(make_sim):
    sim = make_sim({"plugins": {"disabled": ["reservation"]}})
    sim.apply(node("n1", cpu=2), *(each for index in range(100) for each in gang(f"g{index}", 2)))
    sim.advance(60)
    assert [status(sim, f"g{index}")["position"] for index in (1, 2, 99)] == [1, 2, 99]
    sim.calls.clear()
    sim.finish("g0-0")
    sim.finish("g0-1")
    sim.advance(60)
    assert status(sim, "g2")["position"] == 1
    assert sum(sent.call.kind.name == "PodGroup" for sent in sim.calls) < 20


def test_a_size_above_the_limit_is_refused_at_once(make_sim):
    sim = make_sim({"gangs": {"maxSize": 2}})
    sim.apply(node("n1", cpu=4), *gang("g", 3))
    sim.settle()
    assert state(sim, "g") == ("PendingGroup", "InvalidGroup")
    assert "limit of 2" in sim.pending()["g-0"]


def test_a_refusal_by_quota_shows_at_once_and_asks_for_no_nodes(sim):
    sim.apply(node("n1", cpu=8), flavor(), *tenant("a", 2))
    sim.apply(*gang("lost", 2, spec={"queueName": "nowhere"}), *gang("large", 3, spec={"queueName": "a"}))
    sim.apply(*gang("elastic", 3, min_count=2, spec={"queueName": "a"}))
    sim.settle()
    assert "nowhere" in status(sim, "lost")["message"]
    assert state(sim, "large")[0] == "WaitingCapacity"
    assert "Unschedulable" not in (reason(sim, "lost-0"), reason(sim, "large-0"), state(sim, "large")[1])
    assert list(sim.placed()) == ["elastic-0", "elastic-1"]


def test_another_installs_group_is_left_alone_unless_it_is_empty(sim):
    theirs, empty = gang("theirs", 2, scheduler="other"), gang("empty", 2)
    running = {"phase": "Running", "members": 2, "startTime": "2020-01-01T00:00:00Z"}
    theirs[0]["status"] = {"scheduler": "other", **running}
    empty[0]["status"] = {"scheduler": "other", "phase": "PendingGroup", "members": 0}
    sim.apply(node("n1", cpu=4), *theirs, member("theirs", "stray"), *empty)
    sim.advance(5)
    assert status(sim, "theirs") == theirs[0]["status"]
    assert "scheduler other" in sim.pending()["theirs-stray"]
    assert (status(sim, "empty")["scheduler"], list(sim.placed())) == ("muster", ["empty-0", "empty-1"])


def zones(sim, name):
    return {sim.node_of(each)[0] for each in bound(sim.placed(), name)}


def test_a_gang_takes_the_tightest_domain_and_later_members_stay_in_it(sim):
    sim.apply(node("a1", cpu=2, zone="a"), node("b1", cpu=2, zone="b"), node("b2", cpu=1, zone="b"))
    sim.apply(
        node("c1", cpu=8, zone="c"), node("x", cpu=3), *gang("g", 3, spec={"topology": {"required": ZONE}})
    )
    sim.advance(1)
    assert (zones(sim, "g"), status(sim, "g")["domain"]) == ({"b"}, "b")
    sim.restart()
    sim.apply(member("g", "late"))
    sim.advance(1)
    assert "outside the group's" in sim.pending()["g-late"]
    sim.apply(node("b3", cpu=1, zone="b"))
    sim.advance(1)
    assert sim.node_of("g-late") == "b3"


def test_with_no_domain_large_enough_required_waits_and_preferred_spans(sim):
    sim.apply(node("a1", cpu=2, zone="a"), node("b1", cpu=3, zone="b"), pod("old", cpu=2, node="b1"))
    sim.apply(*gang("must", 3, spec={"topology": {"required": ZONE}}))
    sim.advance(1)
    assert "Insufficient cpu" in sim.pending()["must-0"]
    assert reason(sim, "must-0") == "Unschedulable"
    sim.apply(*gang("may", 3, spec={"topology": {"preferred": ZONE}}))
    sim.advance(1)
    assert zones(sim, "may") == {"a", "b"}
    for name in sim.placed():
        sim.finish(name)
    sim.advance(2)
    assert zones(sim, "must") == {"b"}


def test_a_gang_preempts_in_a_domain_other_than_the_emptiest(sim):
    sim.apply(node("a1", cpu=2, zone="a"), node("b1", cpu=2, zone="b"))
    sim.apply(pod("top", node="a1", priority=1000), pod("low", cpu=2, node="b1"))
    sim.apply(*gang("g", 2, priority=100, spec={"topology": {"required": ZONE}}))
    sim.advance(5)
    assert sim.placed() == {"top": "a1", "g-0": "b1", "g-1": "b1"}
