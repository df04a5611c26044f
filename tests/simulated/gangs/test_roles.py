"""Minimums for each role, and subgroups that start and stop whole."""

import pytest

from muster.offline import Fate
from tests.support import condition
from tests.support.builders import job, node, pod
from tests.support.dialects import MUSTER, assert_quiet, notes, volcano
from tests.support.groups import GROUP, ROLE, bound, in_role, is_bind, member, pod_group, state, status
from tests.support.quotas import flavor, tenant

TASK = "volcano.sh/task-spec"
PAIRS = {"name": "worker", "minCount": 2, "matchLabelKeys": ["pair"], "subGroupSize": 2}


@pytest.fixture
def sim(make_sim):
    return make_sim({"gangs": {"recoveryTimeoutSeconds": 60}}, check_when_settled=True)


def with_roles(count, spec=None, **roles):
    return pod_group("g", count, roles=[{"name": k, "minCount": v} for k, v in roles.items()], **spec or {})


def workers(count, **options):
    return [in_role("g", f"w{index}", "worker", **options) for index in range(count)]


def pair(name, indexes=(0, 1)):
    return [member("g", f"{name}{index}", labels={ROLE: "worker", "pair": name}) for index in indexes]


def running(sim):
    return " ".join(name.removeprefix("g-") for name in bound(sim.placed(), "g"))


def test_enough_members_do_not_start_without_a_role(sim):
    sim.apply(node("n1", cpu=3), with_roles(3, leader=1, worker=2), *workers(4))
    sim.advance(1)
    assert (running(sim), state(sim, "g")) == ("", ("PendingGroup", "WaitingForMembers"))
    assert sim.pending()["g-w0"] == "waiting for pod group g to have 1 member(s) of role leader; it has 0"
    sim.apply(in_role("g", "l", "leader", schedulingGates=[{"name": "example.com/wait"}]))
    sim.advance(1)
    assert (running(sim), state(sim, "g")) == ("", ("PendingGroup", "MembersGated"))
    sim.patch("g-l", [{"op": "remove", "path": "/spec/schedulingGates"}])
    sim.advance(1)
    assert (running(sim), state(sim, "g")[0]) == ("l w0 w1", "Running")
    sim.apply(node("n2", cpu=1))
    sim.advance(2)
    assert running(sim) == "l w0 w1 w2"
    assert_quiet(sim)


@pytest.mark.parametrize("short_of", ["nodes", "quota"])
def test_room_for_the_total_is_not_enough_if_a_role_does_not_fit(sim, short_of):
    cpu, quota = (4, 9) if short_of == "nodes" else (9, 4)
    sim.apply(node("n1", cpu=cpu), flavor(), *tenant("q", quota))
    sim.apply(with_roles(3, {"queueName": "q"}, leader=1), *workers(4), in_role("g", "l", "leader", 3))
    sim.advance(5)
    assert (running(sim), state(sim, "g")[0]) == ("", "WaitingCapacity")
    sim.apply(node("n2", cpu=1), *tenant("q", 5))
    sim.advance(15)
    assert running(sim) == "l w0 w1"


@pytest.mark.parametrize("odd", [{"cpu": 9}, {"nodeSelector": {"no": "where"}}])
def test_a_member_that_fits_nowhere_is_left_out(sim, odd):
    sim.apply(node("n1", cpu=3), with_roles(2, leader=1, worker=2), in_role("g", "odd", "worker", **odd))
    sim.advance(2)
    sim.apply(*workers(2), in_role("g", "l", "leader"))
    sim.advance(2)
    assert running(sim) == "l w0 w1"


@pytest.mark.parametrize("crash", [False, True])
def test_a_commit_takes_in_only_a_member_of_the_role_that_failed(sim, crash):
    sim.fate = lambda call: Fate.refuse(403) if is_bind(call, "g-l") else None
    sim.apply(node("n1", cpu=9), with_roles(2, leader=1), in_role("g", "l", "leader"), *workers(3))
    sim.advance(2)
    if crash:
        sim.restart()
        sim.advance(0.5)
    sim.remove("g-l")
    sim.advance(3)
    assert (running(sim), state(sim, "g")[0]) == ("w0", "Feasible")
    sim.apply(in_role("g", "l2", "leader"))
    sim.advance(5)
    assert (running(sim), state(sim, "g")[0]) == ("l2 w0 w1 w2", "Running")


def test_a_short_role_is_unhealthy_and_its_replacement_goes_first(sim):
    replicas = job("lead", 1, in_role("g", "x", "leader"))
    sim.apply(node("n1", cpu=3), with_roles(2, leader=1), replicas, *workers(3))
    sim.advance(1)
    sim.apply(pod("other"))
    sim.advance(1)
    (leader,) = (name for name in sim.placed() if name.startswith("lead"))
    sim.set_webhook(lambda new, dry_run: new["spec"].update(schedulingGates=[{"name": "example.com/wait"}]))
    sim.finish(leader, failed=True)
    sim.advance(15)
    assert (running(sim), state(sim, "g")) == ("w0 w1", ("PendingGroup", "MemberLost"))
    assert status(sim, "g")["message"].startswith("0 of 1 members of role leader are left")
    assert condition(sim.get("PodGroup/g"), "Healthy")["status"] == "False"
    (replacement,) = (name for name in sim.pending() if name.startswith("lead"))
    sim.patch(replacement, [{"op": "remove", "path": "/spec/schedulingGates"}])
    sim.advance(1)
    assert (sorted(sim.pending()), state(sim, "g")[0]) == (["g-w2", "other"], "Running")


def test_a_replacement_passes_a_held_queue_and_a_further_member_does_not(sim):
    sim.apply(node("n1", cpu=9), flavor(), *tenant("q", 9), with_roles(2, {"queueName": "q"}, leader=1))
    sim.apply(in_role("g", "l", "leader"), *workers(2))
    sim.advance(1)
    sim.patch("ClusterQueue/q", {"spec": {"stopPolicy": "Hold"}})
    sim.remove("g-l")
    sim.apply(in_role("g", "late", "worker"), in_role("g", "l2", "leader"))
    sim.advance(5)
    assert running(sim) == "l2 w0 w1"


def test_a_role_that_stays_short_ends_the_attempt(sim):
    sim.apply(node("n1", cpu=9), with_roles(2, leader=1), in_role("g", "l", "leader"), *workers(3))
    sim.advance(1)
    sim.remove("g-l")
    sim.advance(61)
    assert (running(sim), state(sim, "g")) == ("", ("PendingGroup", "RecoveryTimedOut"))


@pytest.mark.parametrize(("wanted", "left"), [("n1", ""), ("n2", "l w0 w1")])
def test_preemption_takes_a_spare_member_alone_and_a_needed_one_with_all(sim, wanted, left):
    def on(name):
        return {"nodeSelector": {"kubernetes.io/hostname": name}}

    sim.apply(node("n1", cpu=1), node("n2", cpu=1), node("n3", cpu=2), with_roles(2, leader=1, worker=1))
    sim.apply(in_role("g", "l", "leader", **on("n1")), in_role("g", "x", "worker", **on("n2")))
    sim.apply(*workers(2, **on("n3")))
    sim.advance(1)
    sim.apply(pod("urgent", priority=10, **on(wanted)))
    sim.advance(5)
    assert (sim.node_of("urgent"), running(sim)) == (wanted, left)


def test_a_member_that_succeeded_counts_for_its_role_when_it_and_the_leader_are_gone(sim):
    sim.apply(node("n1"), with_roles(2, loader=1), in_role("g", "l", "loader"), *workers(2))
    sim.advance(1)
    sim.finish("g-l")
    sim.advance(20)
    sim.remove("g-l")
    sim.advance(1)
    sim.restart()
    sim.advance(100)
    assert (running(sim), state(sim, "g")) == ("w0 w1", ("Running", "Running"))


def test_a_job_owes_its_role_no_pod_that_has_succeeded(sim):
    of = pod("x", labels={GROUP: "g", ROLE: "worker"})
    sim.apply(node("n1", cpu=2), with_roles(1, worker=2), job("g", 2, of, backoffLimit=9))
    sim.advance(1)
    sim.finish(done := next(iter(sim.placed())))
    sim.advance(1)
    sim.remove(done)
    sim.apply(pod("urgent", cpu=2, priority=10))
    sim.advance(20)
    sim.remove("urgent")
    sim.advance(30)
    assert (len(sim.placed()), status(sim, "g")["attempt"], state(sim, "g")[0]) == (1, 2, "Running")


def test_a_role_that_is_added_or_raised_does_not_bear_on_a_running_attempt(sim):
    sim.apply(node("n1"), with_roles(2, worker=2), *workers(2))
    sim.advance(1)
    sim.apply(with_roles(2, worker=3, leader=1))
    sim.advance(1)
    sim.restart()
    sim.advance(100)
    assert (running(sim), state(sim, "g")) == ("w0 w1", ("Running", "Running"))


@pytest.mark.parametrize(
    ("group", "saying"),
    [
        (with_roles(None, worker=1), "need schedulingPolicy.gang"),
        (with_roles(1, a=6000, b=6000), "roles that need 12000 members"),
        (pod_group("g", 1, roles=[{"name": "worker", "minCount": 1}] * 2), "two roles of one name"),
    ],
)
def test_impossible_roles_are_reported(sim, group, saying):
    sim.apply(node("n1"), group, *workers(1))
    sim.advance(1)
    assert state(sim, "g") == ("PendingGroup", "InvalidGroup")
    assert saying in sim.pending()["g-w0"]


def test_only_whole_subgroups_count_and_further_ones_start_whole(sim):
    sim.apply(node("n1", cpu=3), pod_group("g", 1, roles=[PAIRS]), *pair("a", [0]), *pair("b", [0]))
    sim.advance(1)
    assert "2 member(s) of role worker in whole subgroups of 2; it has 0" in sim.pending()["g-a0"]
    sim.apply(*pair("b", [1]))
    sim.advance(1)
    assert running(sim) == "b0 b1"
    assert sim.pending() == {"g-a0": "waiting for the rest of its subgroup in pod group g"}
    sim.apply(*pair("a", [1]))
    sim.advance(1)
    assert running(sim) == "b0 b1"
    sim.apply(node("n2", cpu=1))
    sim.advance(2)
    assert running(sim) == "a0 a1 b0 b1"


def test_a_victim_takes_its_subgroup_and_the_last_subgroup_takes_the_gang(sim):
    sim.apply(node("n1", cpu=5), pod_group("g", 1, roles=[PAIRS]), *pair("a"), *pair("b"))
    sim.apply(member("g", "l", priority=5))
    sim.advance(1)
    sim.apply(pod("urgent", priority=10, nodeSelector={"kubernetes.io/hostname": "n1"}, cpu=2))
    sim.advance(5)
    assert running(sim) in ("a0 a1 l", "b0 b1 l")
    sim.apply(pod("more", priority=10, cpu=2))
    sim.advance(5)
    assert (running(sim), status(sim, "g")["attempt"]) == ("", 2)


def test_one_victim_is_not_taken_out_of_its_subgroup(sim):
    sim.apply(node("n1", cpu=4), pod_group("g", 1, roles=[PAIRS]), *pair("a"), *pair("b"))
    sim.advance(1)
    sim.apply(pod("urgent", priority=10))
    sim.advance(5)
    assert running(sim) in ("a0 a1", "b0 b1")


def test_a_subgroup_that_lost_a_member_is_made_whole_or_stopped(sim):
    sim.apply(node("n1", cpu=6), pod_group("g", 1, roles=[PAIRS]), *pair("a"), *pair("b"), *pair("c"))
    sim.advance(1)
    sim.remove("g-a0")
    sim.remove("g-b0")
    sim.advance(30)
    sim.apply(*pair("a", [2]))
    sim.advance(29)
    assert running(sim) == "a1 a2 b1 c0 c1"
    sim.advance(2)
    assert (running(sim), state(sim, "g")[0], status(sim, "g")["attempt"]) == ("a1 a2 c0 c1", "Running", 1)


def task(name, role, **labels):
    return pod(f"g-{name}", labels=labels, annotations={"scheduling.k8s.io/group-name": "g", TASK: role})


def test_volcanos_min_task_member_is_roles_unless_min_member_is_below_its_sum(sim):
    sim.apply(node("n1"), volcano("g", minMember=2, minTaskMember={"ps": 1, "worker": 1}))
    sim.apply(task("w0", "worker"), task("w1", "worker"))
    sim.advance(5)
    assert "1 member(s) of role ps" in sim.pending()["g-w0"]
    assert notes(sim) == ""
    sim.apply(volcano("g", minMember=2, minTaskMember={"ps": 1, "worker": 2}))
    sim.advance(5)
    assert running(sim) == "w0 w1"
    assert "spec.minTaskMember has no effect" in notes(sim)


def test_a_volcano_job_with_partitions_has_both_kinds_of_role_for_one_task(sim):
    policy = {
        "name": "worker",
        "labelSelector": {"matchLabels": {TASK: "worker"}},
        "matchLabelKeys": ["part"],
        "subGroupSize": 2,
        "minSubGroups": 1,
        "unheardOf": True,
    }
    source = volcano("g", minMember=3, minTaskMember={"ps": 1, "worker": 2}, subGroupPolicy=[policy])
    parts = [task(f"{part}{i}", "worker", part=part, **{TASK: "worker"}) for i in (0, 1) for part in "ab"]
    sim.apply(node("n1", cpu=4), source, *parts, task("ps", "ps"))
    sim.advance(5)
    assert (running(sim), len(sim.list(MUSTER)[0]["spec"]["roles"])) == ("a0 a1 ps", 3)
    assert notes(sim) == "muster does not act on spec.subGroupPolicy[0].unheardOf"
    assert_quiet(sim)
