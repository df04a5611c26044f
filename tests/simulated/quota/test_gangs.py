"""Gangs under quota."""

import pytest

from tests.support import groups, scenarios
from tests.support.builders import GPU, manifest, node, pod
from tests.support.groups import pod_group
from tests.support.quotas import (
    API,
    RECLAIM,
    charge,
    cluster_queue,
    evictions,
    flavor,
    gang,
    group,
    queued,
    tenant,
)


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(node("n1", cpu=100, gpu=8), flavor())
    return sim


def run(sim, *manifests):
    sim.apply(*manifests)
    sim.advance(2)


def flavors(sim):
    return {name: charge(sim.get(name))["flavors"]["cpu"] for name in sim.placed()}


def test_a_gang_gets_quota_for_its_minimum_or_none(sim):
    run(sim, *tenant("a", 4), queued("p", "a", 2))
    run(sim, *gang("g", "a", 6, need=3))
    assert list(sim.placed()) == ["p"]
    assert "too little unused quota for 3 cpu" in sim.pending()["g-0"]
    sim.finish("p")
    sim.advance(2)
    assert len(sim.placed()) == 4


def test_a_pod_set_is_never_split_over_flavors_but_sets_may_differ(sim):
    run(sim, flavor("spot"), *tenant("a", [group(default={"cpu": 3}, spot={"cpu": 4})]))
    workers = gang("g", "a", 5)
    workers[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "2"
    run(sim, *workers)
    assert flavors(sim) == {"g-0": "default", **{f"g-{index}": "spot" for index in range(1, 5)}}


def test_a_replacement_joins_its_set_in_its_flavor_even_in_a_stopped_queue(sim):
    quota = [group(default={"cpu": 1}, spot={"cpu": 2})]
    members = gang("g", "a", 3, need=2)
    run(sim, flavor("spot"), *tenant("a", quota), *members[:2])
    run(sim, cluster_queue("a", quota, stopPolicy="Hold"))
    sim.remove("g-0")
    run(sim, members[2])
    assert flavors(sim) == {"g-1": "spot", "g-2": "spot"}


def test_many_pod_sets_all_move_to_the_flavor_that_has_nodes(sim):
    run(
        sim,
        flavor("none", nodeLabels={"no": "nodes"}),
        *tenant("a", [group(none={"cpu": 99}, default={"cpu": 99})]),
    )
    members = gang("g", "a", 30)
    for index, member in enumerate(members):
        member["spec"]["containers"][0]["resources"]["requests"]["cpu"] = f"{100 + index}m"
    run(sim, *members)
    assert list(flavors(sim).values()) == ["default"] * 30


def test_the_groups_queue_wins_over_the_pods(sim):
    spec = {"schedulingPolicy": {"gang": {"minCount": 1}}, "queueName": "b"}
    run(sim, *tenant("a", 1), *tenant("b", 1), manifest(API, "PodGroup", "g", namespace="default", spec=spec))
    run(sim, queued("p", "a", labels={"muster.dev/pod-group": "g"}))
    assert charge(sim.get("p"))["clusterQueue"] == "b"


def test_a_gang_waits_for_its_queue_to_appear(sim):
    run(sim, *gang("g", "a", 2))
    assert "LocalQueue a does not exist" in sim.pending()["g-0"]
    run(sim, *tenant("a", 2))
    assert sim.cluster.standing(sim.cluster.pod_named("default", "g-0")).lane == "a"


@pytest.mark.parametrize(("need", "left"), [(4, 0), (2, 3)])
def test_a_borrowing_gang_loses_its_spare_members_or_goes_whole(sim, need, left):
    quota = {"cpu": 9, GPU: 2}
    run(sim, *tenant("a", quota, "c", preemption=RECLAIM), *tenant("b", quota, "c"))
    run(sim, *gang("g", "b", 4, need=need, gpu=1), pod("bystander"))
    run(sim, queued("p", "a", gpu=1))
    assert sim.node_of("p")
    assert sum(name.startswith("g-") for name in sim.placed()) == left
    assert {reason for _, reason in evictions(sim)} == {"InCohortReclamation"}


def test_gangs_that_come_and_go_leak_no_quota(sim):
    run(sim, *tenant("a", 2))
    for index in range(25):
        members = gang(f"g{index}", "a", 2)
        sim.apply(*members)
        sim.settle(until=lambda index=index: len(sim.placed()) == index % 3)
        for member in members:
            sim.remove(member)
        sim.advance(1)
    assert sim.metric("muster_queue_usage") == 0
    run(sim, queued("p", "a", 2))
    assert sim.node_of("p")


@pytest.mark.parametrize("queue", [None, "b"], ids=["no queue", "borrower"])
def test_room_for_members_to_come_is_not_lent_to_work_that_they_would_evict(make_sim, queue):
    sim = make_sim(check_when_settled=True)
    run(sim, node("n1", cpu=4), *scenarios.tenants(a=4, b=0))
    run(sim, pod_group("g", 1, minResources={"cpu": "4"}, queueName="a"), groups.member("g", "driver"))
    run(sim, *scenarios.work("pods", "urgent", 1, 3, queue, priority=9))
    run(sim, groups.member("g", "executor", 3))
    assert scenarios.ever_bound(sim) == ["g-driver", "g-executor"]


@pytest.mark.parametrize("queue", [None, "b"], ids=["no queue", "borrower"])
def test_a_lost_members_room_is_not_lent_to_work_that_its_replacement_would_evict(make_sim, queue):
    sim = make_sim(check_when_settled=True)
    run(sim, node("n1", cpu=4), *scenarios.tenants(a=4, b=0))
    owner = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": "g", "uid": "g", "controller": True}
    first, second, replacement = gang("g", "a", 3, cpu=2, need=2)
    for each in (first, second, replacement):
        each["metadata"]["ownerReferences"] = [owner]
    run(sim, first, second)
    run(sim, *scenarios.work("pods", "urgent", 1, 2, queue, priority=9))
    sim.finish("g-1", failed=True)
    sim.advance(5)
    run(sim, replacement)
    assert scenarios.ever_bound(sim) == ["g-0", "g-1", "g-2"]


def test_a_hold_gives_up_all_the_quota_that_was_borrowed_from_it(make_sim):
    """Its node is overbooked by only one of the two CPUs."""
    sim = make_sim(check_when_settled=True)
    room = pod_group("g", 1, minResources={"cpu": "4"}, queueName="a")
    run(sim, node("n1", cpu=5), flavor(), *tenant("a", 4), room)
    run(sim, queued("urgent", "a", 2, priority=9))
    assert "urgent" in sim.placed()
    assert sum(each.pod.shape.requests["cpu"] for each in sim.cluster.placements()) == 4000
