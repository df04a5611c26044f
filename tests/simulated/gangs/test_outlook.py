"""A group that its queue will never admit says so before it has its members."""

from tests.support.builders import node
from tests.support.groups import member, pod_group, state, status
from tests.support.quotas import cluster_queue, flavor, tenant


def test_a_closed_namespace_shows_with_no_member_and_clears_when_it_is_opened(sim):
    sim.apply(node("n1"), flavor(), *tenant("a", 4, namespaceSelector={"matchLabels": {"team": "x"}}))
    sim.apply(pod_group("g", 3, queueName="a"))
    sim.settle()
    assert state(sim, "g") == ("PendingGroup", "NamespaceNotAllowed")
    sim.apply(cluster_queue("a", 4))
    sim.advance(4)
    assert state(sim, "g") == ("PendingGroup", "WaitingForMembers")


def test_a_size_above_any_quota_shows_with_the_first_member(sim):
    sim.apply(node("n1"), flavor(), *tenant("a", 4), pod_group("g", 5, queueName="a"), member("g", 0))
    sim.settle()
    assert state(sim, "g") == ("PendingGroup", "QuotaUnreachable")
    assert (
        "with 5 members like these, it needs more than ClusterQueue a can ever have"
        in status(sim, "g")["message"]
    )
    sim.advance(10)
    calls = len(sim.calls)
    sim.advance(60)
    assert len(sim.calls) == calls


def test_a_group_that_only_has_to_wait_is_not_called_hopeless(sim):
    sim.apply(node("n1"), flavor(), *tenant("a", 4), pod_group("g", 4, queueName="a"), member("g", 0))
    sim.advance(1)
    assert state(sim, "g") == ("PendingGroup", "WaitingForMembers")
