"""A group after its start: failures, time limits, evictions and room held for later members."""

import pytest

from muster.framework import timestamp
from muster.offline import Fate
from tests.support import condition
from tests.support.builders import job, node, pdb, pod
from tests.support.groups import GROUP, bound, gang, member, pod_group, state, status
from tests.support.quotas import flavor, queued, tenant

ATTEMPT = "muster.dev/attempt"


def started(sim, size=3, min_count=None, **spec):
    sim.apply(
        *(node(f"n{index}", cpu=1) for index in range(size)), *gang("g", size, min_count=min_count, spec=spec)
    )
    sim.advance(1)
    assert state(sim, "g") == ("Running", "Running")


def healthy(sim):
    return condition(sim.get("PodGroup/g"), "Healthy")["status"] == "True"


def lose(sim, how):
    if how == "MemberFailed":
        sim.finish("g-0", failed=True)
    elif how == "MemberVanished":
        sim.remove("g-0")
    else:
        down = {"type": "Ready", "status": "Unknown", "lastTransitionTime": timestamp(sim.now)}
        sim.patch(f"Node/{sim.node_of('g-0')}", {"status": {"conditions": [down]}})
        sim.advance(290)
        assert state(sim, "g") == ("Bound", "NodeNotReady")
        assert not healthy(sim)
        sim.advance(10)


def survivors(sim):
    return [name for name in bound(sim.placed(), "g") if "deletionTimestamp" not in sim.get(name)["metadata"]]


@pytest.mark.parametrize("seen", [True, False], ids=["seen", "while-down"])
@pytest.mark.parametrize("how", ["MemberFailed", "MemberVanished", "NodeLost"])
@pytest.mark.parametrize("policy", ["RestartMember", "RestartGroup", "FailGroup"])
def test_each_policy_answers_each_loss(sim, policy, how, seen):
    started(sim, memberFailurePolicy=policy)
    lose(sim, how)
    if not seen:
        sim.restart()
    sim.advance(2)
    assert not healthy(sim)
    expected = {
        "RestartMember": ("PendingGroup", "MemberLost", 1, ["g-1", "g-2"]),
        "RestartGroup": ("PendingGroup", how, 2, []),
        "FailGroup": ("Failed", how, 1, []),
    }
    assert (*state(sim, "g"), status(sim, "g")["attempt"], survivors(sim)) == expected[policy]
    assert "eviction" not in status(sim, "g")


def test_a_replacement_goes_before_older_work_of_its_priority(sim):
    sim.apply(pod("older", nodeSelector={"open": "yes"}))
    sim.advance(5)
    sim.apply(node("n1", cpu=2), pod_group("g", 2))
    sim.apply(*(member("g", index) for index in range(2)))
    owner = {"apiVersion": "example.com/v1", "kind": "Trainer", "name": "t", "uid": "t", "controller": True}
    sim.patch("g-0", {"metadata": {"ownerReferences": [owner]}})
    sim.advance(1)
    sim.patch("Node/n1", {"metadata": {"labels": {"open": "yes"}}})
    sim.finish("g-0", failed=True)
    sim.advance(10)
    sim.apply(member("g", "new"))
    sim.advance(1)
    assert list(sim.placed()) == ["g-1", "g-new"]
    assert (state(sim, "g")[0], status(sim, "g")["attempt"], healthy(sim)) == ("Running", 1, True)
    assert not sim.cluster.holds

    sim.apply(member("g", "newer"))
    sim.advance(1)
    sim.remove("g-1")
    sim.advance(1)
    assert list(sim.placed()) == ["g-new", "g-newer"]


def test_a_gang_that_stays_short_is_evicted_whole_and_stale_members_cannot_join(sim):
    started(sim)
    sim.remove("g-0")
    sim.advance(300)
    sim.restart()
    sim.advance(295)
    assert len(survivors(sim)) == 2
    sim.advance(10)
    assert (state(sim, "g"), sim.placed()) == (("PendingGroup", "RecoveryTimedOut"), {})
    sim.apply(
        member("g", "old", labels={ATTEMPT: "1"}), member("g", "a", labels={ATTEMPT: "2"}), member("g", "b")
    )
    sim.advance(1)
    assert (sim.placed(), condition(sim.get("g-old"), "PodScheduled")["reason"]) == ({}, "StaleAttempt")
    sim.apply(member("g", "c"))
    sim.advance(1)
    assert list(sim.placed()) == ["g-a", "g-b", "g-c"]
    assert sim.metric("muster_gang_failures_total", reason="RecoveryTimedOut") == 1


def test_members_that_succeeded_count_even_once_deleted(sim):
    started(sim, memberFailurePolicy="FailGroup")
    sim.finish("g-0")
    sim.advance(1)
    sim.remove("g-0")
    sim.advance(1)
    sim.restart()
    sim.advance(1)
    assert state(sim, "g")[0] == "Running"
    sim.finish("g-1")
    sim.finish("g-2")
    sim.advance(1)
    assert (state(sim, "g")[0], status(sim, "g")["succeeded"]) == ("Succeeded", 3)


def test_a_group_that_is_used_again_is_a_gang_again_with_bounded_history(sim):
    started(sim, size=2, scheduleTimeoutSeconds=5)
    for _ in range(6):
        for name in sim.placed():
            sim.finish(name)
        sim.advance(1)
        sim.remove("g-0")
        sim.remove("g-1")
        sim.apply(member("g", 0))
        sim.advance(1)
        assert sim.placed() == {}
        sim.apply(member("g", 1))
        sim.advance(1)
        assert len(sim.placed()) == 2
    assert len(status(sim, "g")["history"]) == 16


def test_a_lagging_watch_does_not_fail_a_whole_gang(sim):
    sim.apply(node("n1", cpu=2), *gang("g", 2, spec={"memberFailurePolicy": "FailGroup"}))
    sim.lag = lambda kind: 20 * (kind == "Pod")
    # As an earlier leader would have left it, in writes that this one has not seen yet.
    sim.cluster.leading = False
    sim.advance(21)
    for name in ("g-0", "g-1"):
        sim.patch(name, {"spec": {"nodeName": "n1"}})
    sim.patch("PodGroup/g", {"status": {"phase": "Bound", "attempt": 1, "startTime": timestamp(sim.now)}})
    sim.settle()
    sim.core.lead()
    sim.advance(60)
    assert (state(sim, "g")[0], len(sim.placed())) == ("Running", 2)


def test_raising_min_count_does_not_fail_a_gang_that_runs(sim):
    started(sim, memberFailurePolicy="FailGroup")
    sim.apply(pod_group("g", 5, memberFailurePolicy="FailGroup"))
    sim.advance(5)
    assert (state(sim, "g")[0], status(sim, "g")["observedGeneration"]) == ("Running", 2)


def test_max_run_seconds_is_enforced_and_tells_waiters_when_they_will_start(sim):
    started(sim, maxRunSeconds=100)
    sim.apply(*gang("next", 3))
    sim.advance(90)
    start = status(sim, "next")["projectedStart"]
    assert timestamp(sim.now) < start < timestamp(sim.now + 60)
    sim.restart()
    sim.advance(12)
    assert state(sim, "g") == ("Failed", "DeadlineExceeded")
    assert list(sim.placed()) == ["next-0", "next-1", "next-2"]


def test_the_schedule_timeout_cancels_a_group_and_frees_what_it_held(sim):
    sim.apply(node("n1", cpu=3), pod("old", node="n1"), *gang("g", 3, spec={"scheduleTimeoutSeconds": 100}))
    sim.advance(90)
    assert sim.cluster.holds
    sim.advance(11)
    assert state(sim, "g") == ("Cancelled", "ScheduleTimeout")
    assert not sim.cluster.holds
    sim.remove("old")
    sim.advance(5)
    assert (sim.placed(), condition(sim.get("g-0"), "PodScheduled")["reason"]) == ({}, "GroupCancelled")


def test_suspending_its_job_is_no_failure_of_a_gang(sim):
    template = pod("x", labels={GROUP: "g"})
    sim.apply(node("n1", cpu=2), pod_group("g", 2, memberFailurePolicy="FailGroup"), job("j", 2, template))
    sim.advance(1)
    sim.patch("Job/j", {"spec": {"suspend": True}})
    sim.advance(1)
    assert state(sim, "g") == ("PendingGroup", "Suspended")
    sim.patch("Job/j", {"spec": {"suspend": False}})
    sim.advance(1)
    assert (state(sim, "g")[0], status(sim, "g")["attempt"]) == ("Running", 2)


@pytest.mark.parametrize(("completions", "starts"), [(2, True), (3, False)])
def test_a_deleted_success_counts_in_the_next_attempt_if_its_job_will_not_replace_it(
    sim, completions, starts
):
    template = pod("x", labels={GROUP: "g"})
    sim.apply(node("n1", cpu=2), pod_group("g", 2), job("j", 2, template, completions=completions))
    sim.advance(1)
    done = min(sim.placed())
    sim.finish(done)
    sim.advance(1)
    sim.patch("Job/j", {"spec": {"suspend": True}})
    sim.remove(done)
    sim.advance(1)
    # Room for one pod only, which is enough if the Job has no other left.
    sim.apply(node("n1", cpu=1))
    sim.restart()
    sim.patch("Job/j", {"spec": {"suspend": False}})
    sim.advance(5)
    assert status(sim, "g")["attempt"] == 2
    assert (len(sim.placed()), state(sim, "g")[0]) == ((1, "Running") if starts else (0, "WaitingCapacity"))


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.parametrize("deleted", [False, True])
def test_a_job_that_has_completed_counts_in_the_next_attempt_of_the_others(sim, replaced, deleted):
    template = pod("x", labels={GROUP: "g"})
    sim.apply(node("n1", cpu=3), pod_group("g", 3), job("a", 1, template), job("b", 2, template))
    sim.advance(1)
    if replaced:
        sim.finish(*bound(sim.placed(), "a"), failed=True)
        sim.advance(20)
    done = bound(sim.placed(), "b")[0]
    sim.finish(*bound(sim.placed(), "a"))
    sim.finish(done)
    sim.advance(1)
    sim.patch("Job/b", {"spec": {"suspend": True}})
    if deleted:
        sim.remove(done)
    sim.advance(1)
    sim.restart()
    sim.patch("Job/b", {"spec": {"suspend": False}})
    sim.advance(5)
    assert (status(sim, "g")["attempt"], state(sim, "g")[0], len(bound(sim.placed(), "b"))) == (
        2,
        "Running",
        1,
    )
    sim.finish(*bound(sim.placed(), "b"))
    sim.advance(1)
    assert state(sim, "g")[0] == "Succeeded"


def test_members_above_min_count_are_preempted_first_and_then_the_gang_whole(sim):
    started(sim, min_count=2, memberFailurePolicy="FailGroup")
    sim.apply(pod("first", priority=100))
    sim.advance(2)
    assert (len(survivors(sim)), state(sim, "g")[0]) == (2, "Running")
    sim.apply(pod("second", priority=100))
    sim.advance(2)
    assert list(sim.placed()) == ["first", "second"]
    assert (state(sim, "g"), status(sim, "g")["attempt"]) == (("PendingGroup", "Preempted"), 2)


def test_an_eviction_that_has_begun_is_finished_after_a_crash_but_a_budget_stops_its_beginning(sim):
    started(sim)
    sim.apply(pdb("b", {GROUP: "g"}, minAvailable=1), pod("p", priority=100))
    sim.advance(5)
    assert len(survivors(sim)) == 3
    sim.remove("PodDisruptionBudget/b")
    assert sim.advance(30, until=lambda: len(survivors(sim)) == 2)
    sim.fate = lambda call: Fate.refuse(429) if call.subresource == "eviction" else None
    sim.restart()
    sim.advance(5)
    assert list(sim.placed()) == ["p"]


def admitted(sim, name):
    return condition(sim.get(f"PodGroup/{name}"), "Admitted").get("status") == "True"


def test_min_resources_is_held_for_a_group_with_no_pods_until_members_use_it(sim):
    sim.apply(node("n1", cpu=4, taints=["pool=x:NoSchedule"]), node("n2", cpu=4, unschedulable=True))
    tolerant = {"tolerations": [{"key": "pool", "operator": "Exists"}]}
    sim.apply(pod_group("g", 1, minResources={"cpu": "3"}), pod_group("h", 1, minResources={"cpu": "3"}))
    sim.advance(1)
    assert (admitted(sim, "g"), admitted(sim, "h"), state(sim, "h")[0]) == (True, False, "WaitingCapacity")
    sim.remove("PodGroup/h")
    sim.apply(pod("p", cpu=2, **tolerant), member("g", "driver", **tolerant))
    sim.advance(1)
    sim.restart()
    sim.advance(1)
    assert list(sim.placed()) == ["g-driver"]
    sim.apply(member("g", "executor", cpu=2, **tolerant), pod("small", **tolerant))
    sim.advance(1)
    assert list(sim.placed()) == ["g-driver", "g-executor", "small"]
    assert not sim.cluster.holds


def test_min_resources_is_held_under_quota_and_expires(sim):
    sim.apply(node("n1", cpu=16), flavor(), *tenant("a", 4))
    sim.apply(pod_group("g", 1, queueName="a", minResources={"cpu": "4"}), member("g", "driver"))
    sim.advance(1)
    sim.apply(queued("p", "a", 1))
    sim.advance(290)
    assert list(sim.placed()) == ["g-driver"]
    sim.advance(15)
    assert list(sim.placed()) == ["g-driver", "p"]


def test_a_driver_falls_only_with_its_whole_group(sim):
    sim.apply(node("n1", cpu=2), pod_group("g", 1, minResources={"cpu": "2"}))
    sim.apply(member("g", "driver", labels={"spark-role": "driver"}), member("g", "executor"))
    sim.advance(1)
    driver, executor = (sim.cluster.pod_named("default", f"g-{role}") for role in ("driver", "executor"))
    assert len(sim.cluster.disruption.whole([driver])) == 2
    assert sim.cluster.disruption.whole([executor]) == [executor]


@pytest.mark.parametrize("cause", ["preempted", "timed out"])
def test_a_member_that_is_placed_while_its_gang_is_being_stopped_goes_too(make_sim, cause):
    sim = make_sim({"gangs": {"recoveryTimeoutSeconds": 5}})
    started(sim)
    sim.remove("g-2")
    sim.advance(1)
    sim.fate = lambda call: Fate.delay(2) if "'attempt': 2" in str(call.body) else None
    if cause == "preempted":
        sim.apply(pod("urgent", priority=100, nodeSelector={"kubernetes.io/hostname": "n0"}))
    assert sim.advance(
        10, until=lambda: any(sent.status is None and sim.fate(sent.call) for sent in sim.calls)
    )
    sim.apply(member("g", "late"))
    sim.advance(1)
    assert "g-late" in sim.placed()
    sim.advance(30)
    assert (bound(sim.placed(), "g"), status(sim, "g")["attempt"]) == ([], 2)
