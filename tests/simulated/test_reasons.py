"""Waiting and preempted work is told the true reason, and its pod, its group and its row agree."""

import pytest

from tests.support import condition
from tests.support.builders import ZONE, node, pod
from tests.support.groups import gang, status
from tests.support.job_reports import rows
from tests.support.quotas import flavor, group, queued, tenant
from tests.support.racks import RACK, racks, ranked_gang, topology
from tests.support.scenarios import NO_REVEAL, run, running, tenants, work


@pytest.fixture
def sim(make_sim):
    return make_sim(NO_REVEAL, job_reports=True, termination="grace")


def told(sim, name):
    """The reason and message of a lone pod or a group, which its row must have too."""
    shown = status(sim, name) if sim.find(f"PodGroup/{name}") else condition(sim.get(name), "PodScheduled")
    row = rows(sim)[name]
    assert (row.reason, row.message) == (shown["reason"], shown["message"])
    return row.reason, row.message


def flavored(**kinds):
    """For each flavor: its quota, and the CPUs of each of its nodes."""
    for name, (_, sizes) in kinds.items():
        yield flavor(name, nodeLabels={"kind": name})
        yield from (node(f"{name}-{n}", size, labels={"kind": name}) for n, size in enumerate(sizes))
    yield from tenant("q", [group(**{name: {"cpu": quota} for name, (quota, _) in kinds.items()})])


def filler(on, cpu):
    return pod(f"filler-{on}", cpu, node=on, scheduler="default-scheduler")


def test_a_pod_that_may_have_either_flavor_is_told_of_the_nodes_of_both(sim):
    run(sim, *flavored(old=(8, [2]), new=(8, [8, 8])), node("other"), filler("new-0", 8), filler("new-1", 8))
    sim.patch("Node/old-0", {"spec": {"unschedulable": True}})
    run(sim, queued("p", "q", 2))
    assert told(sim, "p") == (
        "Unschedulable",
        "0/4 nodes are available: 1 node(s) were not of flavor old or new, 1 node(s) were unschedulable, "
        "2 Insufficient cpu.",
    )


def test_a_gang_is_told_of_the_flavor_whose_nodes_could_take_it(sim):
    run(sim, *flavored(small=(16, [2]), large=(16, [8, 8])), filler("large-0", 8), filler("large-1", 8))
    run(sim, *gang("g", 2, 8, spec={"queueName": "q"}))
    assert told(sim, "g")[1].endswith("1 node(s) were not of flavor large, 2 Insufficient cpu.")


@pytest.mark.parametrize(
    "waiter", [[queued("w", "q", 4)], gang("w", 2, 4, spec={"queueName": "q"})], ids=["pod", "gang"]
)
def test_quota_is_the_reason_if_the_only_flavor_with_quota_has_no_node_that_could_do(sim, waiter):
    run(sim, *flavored(small=(16, [2]), large=(8, [16])), queued("first", "q", 8))
    run(sim, *waiter)
    reason, message = told(sim, "w")
    assert reason == "WaitingForQuota"
    assert message.startswith(
        f"ClusterQueue q has too little unused quota for {4 * len(waiter[-2:])} cpu in flavor large."
    )
    sim.finish("first")
    sim.advance(5)
    assert sim.pending() == {}


@pytest.mark.parametrize("sizes", [[], [4]], ids=["no nodes", "full"])
def test_a_flavor_with_quota_that_more_nodes_would_help_is_still_shown_to_autoscalers(sim, sizes):
    run(sim, *flavored(large=(8, [16]), spot=(16, sizes)), *(filler("spot-0", n) for n in sizes))
    run(sim, queued("first", "q", 8))
    run(sim, queued("p", "q", 4))
    assert told(sim, "p")[0] == "Unschedulable"


def test_a_flavor_whose_quota_could_never_be_enough_is_not_what_it_waits_for(sim):
    run(sim, *flavored(few=(2, [8]), many=(8, [16])), queued("first", "q", 8))
    run(sim, queued("p", "q", 4))
    assert told(sim, "p")[1] == "ClusterQueue q has too little unused quota for 4 cpu in flavor many"


@pytest.mark.parametrize("queue", ["a", "b"])
def test_room_that_is_held_for_another_is_no_lack_of_quota(sim, queue):
    run(sim, node("n1", 4), *tenants(a=6, b=0), queued("old", "a", 2))
    run(sim, queued("large", "a", 4), seconds=70)
    run(sim, queued("small", queue, 2), queued("huge", queue, 5))
    assert told(sim, "small") == (
        "HeldForOthers",
        "the room that it needs is held for work that is ahead of it",
    )
    assert told(sim, "huge")[0] == "WaitingForQuota"


def test_once_the_holder_has_started_quota_is_the_reason_again(sim):
    run(sim, node("n1", 4), *tenants(a=6), queued("old", "a", 2))
    run(sim, queued("large", "a", 4), seconds=70)
    run(sim, *work("pods", "small", 2, 3, "a"))
    assert [told(sim, f"small-{n}")[0] for n in range(2)] == ["HeldForOthers"] * 2
    sim.finish("old")
    sim.advance(45)
    assert running(sim) == {"large": 1}
    assert [told(sim, f"small-{n}")[0] for n in range(2)] == ["WaitingForQuota"] * 2


def test_unused_quota_that_is_held_for_another_is_no_lack_of_it(sim):
    run(sim, node("n1", 9), *tenants(a=4), queued("old", "a", 2, restartPolicy="Never"))
    run(sim, queued("large", "a", 4), seconds=70)
    run(sim, queued("passer", "a", 1, restartPolicy="Never"))
    run(sim, queued("small", "a", 1))
    assert told(sim, "small") == ("HeldForOthers", "its queue's quota is kept for earlier work")


def test_a_required_label_that_nothing_knows_is_a_mistake_until_a_node_has_it(sim):
    run(sim, topology(), *racks(a=[4]), *ranked_gang("g", 2, {"required": "example.com/rakc"}))
    reason, message = told(sim, "g")
    assert (reason, condition(sim.get("g-0"), "PodScheduled")["reason"]) == ("InvalidTopology",) * 2
    assert message.endswith(f"did you mean {RACK!r}?")
    run(sim, node("odd", 2, labels={"example.com/rakc": "r"}), seconds=5)
    assert running(sim) == {"g": 2}


@pytest.mark.parametrize("level", [RACK, ZONE])
def test_a_known_level_whose_nodes_are_yet_to_be_bought_is_shown_to_autoscalers(sim, level):
    run(sim, topology(), node("plain"), *ranked_gang("g", 2, {"required": level}))
    assert told(sim, "g")[0] == "Unschedulable"


@pytest.mark.parametrize("form", ["job", "gang", "plain gang job"])
def test_preempted_work_says_who_took_its_room_and_why_until_it_runs_again(sim, form):
    lent = gang("lent", 2, spec={"queueName": "b"}) if form == "gang" else work(form, "lent", 2, 1, "b")
    run(sim, node("n1", 2), *tenants(a=2, b=0), *lent)
    run(sim, *work("job", "owner", 2, 1, "a"), seconds=60)
    sim.restart()
    sim.advance(5)
    said = (
        "Preempted to make room for Job default/owner in ClusterQueue a, which takes back quota that it lent"
    )
    assert (rows(sim)["lent"].state, said in rows(sim)["lent"].preempted) == ("Waiting", True)
    assert said in [event["note"] for event in sim.events(reason="Preempted")]
    if form != "gang":
        run(sim, node("n2", 2), *tenants(a=4, b=0), seconds=30)
        assert (rows(sim)["lent"].state, rows(sim)["lent"].preempted) == ("Running", "")


def test_a_job_that_loses_one_pod_and_a_lone_pod_say_so_too(sim):
    run(sim, node("n1", 3), *work("plain job", "j", 2, priority=1), pod("lone"))
    run(sim, *gang("urgent", 2, priority=9))
    said = "Preempted by PodGroup default/urgent, which has the higher priority 9"
    assert (rows(sim)["lone"].state, rows(sim)["lone"].preempted) == ("Stopping", said)
    sim.advance(60)
    assert (rows(sim)["j"].running, rows(sim)["j"].preempted) == (1, said)


def test_another_namespaces_job_is_not_named(sim):
    run(sim, node("n1", 1), *tenants(a=1), *work("job", "low", 1, 1, "a"))
    theirs = tenant("a", 1)[1]
    theirs["metadata"]["namespace"] = "other"
    run(sim, theirs, queued("secret", "a", namespace="other", priority=5), seconds=60)
    assert (
        rows(sim)["low"].preempted
        == "Preempted to make room for work in ClusterQueue a, which is ahead of it in line"
    )
