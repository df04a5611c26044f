"""When a gang starts, and what it says until then."""

from tests.gangs.groups import bound, gang, member, phases, pod_group, state, status
from tests.support import condition
from tests.support.builders import node, pod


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
