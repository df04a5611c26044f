"""The Workload controller, on a cluster in memory."""

import random

import pytest

from muster.controllers.workloads.objects import WORKLOAD
from muster.model.calls import Reply
from muster.offline.fates import Fate
from tests.support.builders import container, node, pod
from tests.support.dialects import MUSTER, assert_quiet, pod_set, workload

W = "Workload/w"


def status(sim):
    return sim.get(W).get("status", {})


def standing(sim):
    return tuple(status(sim).get(key) for key in ("phase", "attempt", "retries"))


def variables(found):
    return {each["name"]: each["value"] for each in found["spec"]["containers"][0]["env"]}


def creations(sim):
    made = [sent for sent in sim.calls if sent.call.method == "POST" and not sent.call.subresource]
    return [sent for sent in made if sent.call.kind.name != "Event"]


def test_it_makes_the_group_and_then_pods_that_know_their_place(sim):
    worker = pod("x", subdomain="svc", containers=[container(env=[{"name": "MUSTER_SIZE", "value": "mine"}])])
    sim.apply(node("n1"), workload("w", pod_set("launcher", 1), pod_set("workers", 2, worker)))
    sim.advance(5)
    assert [sent.call.kind.name for sent in creations(sim)] == ["PodGroup", "Pod", "Pod", "Pod"]
    assert (standing(sim), len(sim.placed())) == (("Running", 1, 0), 3)
    last = sim.get(f"{status(sim)['podGroup']}-workers-1")
    assert variables(last) == {
        "MUSTER_ATTEMPT": "1",
        "MUSTER_POD_SET": "workers",
        "MUSTER_INDEX": "1",
        "MUSTER_RANK": "2",
        "MUSTER_SIZE": "mine",
    }
    assert (last["spec"]["hostname"], last["spec"]["restartPolicy"]) == ("w-workers-1", "Never")
    for name in sim.placed():
        sim.finish(name)
    sim.advance(5)
    assert (standing(sim), len(sim.list("Pod"))) == (("Succeeded", 1, 0), 3)
    assert_quiet(sim)


def test_failures_bring_new_attempts_after_growing_waits_until_retries_are_spent(sim):
    sim.apply(node("n1"), workload("w", maxRetries=2))
    sim.advance(5)
    for attempt, wait in ((1, 2), (2, 4)):
        assert {variables(each)["MUSTER_ATTEMPT"] for each in sim.list("Pod")} == {str(attempt)}
        sim.finish(min(sim.placed()), failed=True)
        sim.advance(wait - 0.5)
        assert (standing(sim), sim.placed()) == (("Backoff", attempt, attempt), {})
        sim.advance(3)
        assert (standing(sim), len(sim.placed()), len(sim.list(MUSTER))) == (
            ("Running", attempt + 1, attempt),
            2,
            1,
        )
    sim.finish(failed := min(sim.placed()), failed=True)
    sim.advance(60)
    assert (standing(sim), status(sim)["reason"], sim.placed()) == (("Failed", 3, 2), "RetriesExhausted", {})
    assert sim.find(failed), "its logs are kept"
    assert_quiet(sim)


def test_the_next_attempt_waits_for_the_last_ones_pods_to_stop(make_sim):
    sim = make_sim(termination="grace")
    sim.apply(node("n1", 8), workload("w"))
    sim.advance(5)
    sim.finish(min(sim.placed()), failed=True)
    sim.advance(25)
    assert standing(sim) == ("Backoff", 1, 1)
    sim.advance(10)
    assert standing(sim) == ("Running", 2, 1)


def test_preemption_spends_no_retry(sim):
    sim.apply(node("n1", 2), workload("w", maxRetries=0))
    sim.advance(5)
    sim.apply(pod("urgent", 2, priority=100))
    sim.advance(30)
    assert (standing(sim), set(sim.placed())) == (("Pending", 2, 0), {"urgent"})
    sim.finish("urgent")
    sim.advance(15)
    assert standing(sim) == ("Running", 2, 0)


def test_a_commit_that_is_rolled_back_spends_no_retry(sim):
    def refuse_one_bind(call):
        if call.subresource == "binding" and not call.dry_run and call.name.endswith("-1"):
            return Fate(lands_after=None, answer=Reply(500))
        return None

    sim.fate = refuse_one_bind
    sim.apply(node("n1"), workload("w", maxRetries=0))
    assert sim.advance(120, until=lambda: any(sent.call.method == "DELETE" for sent in sim.calls))
    sim.fate = None
    sim.advance(120)
    assert (status(sim)["phase"], status(sim)["retries"], len(sim.placed())) == ("Running", 0, 2)


def test_restart_member_replaces_only_the_failed_pod(sim):
    sim.apply(node("n1"), workload("w", maxRetries=1, group={"memberFailurePolicy": "RestartMember"}))
    sim.advance(5)
    first, second = sorted(sim.placed())
    uids = [sim.get(name)["metadata"]["uid"] for name in (first, second)]
    sim.finish(first, failed=True)
    sim.advance(15)
    assert (standing(sim), len(sim.placed())) == (("Running", 1, 1), 2)
    assert [sim.get(name)["metadata"]["uid"] in uids for name in (first, second)] == [False, True]
    sim.finish(second, failed=True)
    sim.advance(15)
    assert (standing(sim), sim.placed()) == (("Failed", 1, 1), {})


def test_a_pod_that_succeeded_is_not_run_again_when_it_is_deleted(sim):
    sim.apply(node("n1"), workload("w", group={"memberFailurePolicy": "RestartMember"}))
    sim.advance(5)
    first, second = sorted(sim.placed())
    sim.finish(first)
    sim.advance(1)
    sim.restart()
    sim.remove(first)
    sim.advance(60)
    assert set(sim.placed()) == {second}
    sim.finish(second)
    sim.advance(5)
    assert standing(sim) == ("Succeeded", 1, 0)


def test_a_timeout_cancels_it_for_good(sim):
    sim.apply(node("n1", 1), workload("w", group={"scheduleTimeoutSeconds": 20}))
    sim.advance(120)
    assert (standing(sim), sim.list("Pod")) == (("Cancelled", 1, 0), [])


def test_deleting_it_removes_all_and_leaves_an_event_and_its_name_can_be_reused(sim):
    sim.apply(node("n1"), workload("w"))
    sim.advance(5)
    sim.delete(W)
    sim.apply(workload("w", pod_set("workers", 3)))
    sim.advance(5)
    assert (len(sim.list("Pod")), len(sim.placed()), len(sim.list(MUSTER))) == (3, 3, 1)
    (event,) = sim.events(W, reason="Deleted")
    assert "phase Running, attempt 1" in event["note"]


@pytest.mark.parametrize(("kind", "reason"), [("Pod", "PodRefused"), ("PodGroup", "PodGroupRefused")])
def test_a_refusal_shows_on_the_status_and_is_retried_slowly(sim, kind, reason):
    def refuse(call):
        if (call.method, call.kind.name, call.subresource) == ("POST", kind, ""):
            return Fate(lands_after=None, answer=Reply(403, b'{"message": "forbidden"}'))
        return None

    sim.fate = refuse
    sim.apply(node("n1", 50), workload("w", pod_set("workers", 50)))
    sim.advance(60)
    assert (status(sim)["reason"], "forbidden" in status(sim)["message"]) == (reason, True)
    assert len(creations(sim)) < 15
    assert len(sim.events(W, reason=reason)) == 1
    sim.fate = None
    sim.advance(35)
    assert (standing(sim), len(sim.placed())) == (("Running", 1, 0), 50)
    assert status(sim)["reason"] != reason


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (workload("w", pod_set("a", 1, pod("x", node="n1"))), "nodeName"),
        (
            workload("w", pod_set("a", 1, pod("x", annotations={"muster.dev/charge": ""}))),
            "muster.dev/charge",
        ),
        (
            workload("w", pod_set("a", 1, pod("x", labels={"muster.dev/pod-group": "g"}))),
            "muster.dev/pod-group",
        ),
        (workload("w", pod_set("a", 1), pod_set("b", 1, pod("x", scheduler="other"))), "schedulerName"),
        (workload("w", pod_set("a", 1), pod_set("a", 1)), "two entries"),
        (workload("w", pod_set("a", 10**9)), "gangs.maxSize"),
        (workload("w", {"name": "a", "template": {"spec": {"containers": "x"}}}), "containers"),
        (workload("w", group={"schedulingPolicy": {"gang": {"minCount": 3}}}), "only 2 pods"),
    ],
)
def test_an_impossible_workload_fails_at_once_and_makes_nothing(sim, bad, cause):
    sim.apply(node("n1"), bad)
    sim.advance(5)
    assert (status(sim)["phase"], status(sim)["reason"]) == ("Failed", "InvalidSpec")
    assert cause in status(sim)["message"]
    assert creations(sim) == []


def test_another_installs_workload_is_left_alone(sim):
    sim.apply(workload("w", pod_set("a", 1, pod("x", scheduler="other"))))
    sim.advance(5)
    assert sim.calls == []


@pytest.mark.parametrize("seed", range(25))
def test_crashes_lost_answers_and_lagging_watches_change_nothing(sim, seed):
    chance = random.Random(seed)
    fates = [None] * 6 + [Fate(answer=Reply(0)), Fate(lands_after=None, answer=Reply(500))]
    fates.append(Fate(lands_after=2, answers_after=1, answer=Reply(0)))
    lags = {kind: chance.choice([0, 0, 0.5, 3]) for kind in ("Pod", MUSTER, "Workload.muster.dev")}
    sim.fate, sim.lag = lambda _: chance.choice(fates), lambda kind: lags.get(kind, 0)

    def run_until(reached):
        for _ in range(300):
            crash_at = len(sim.calls) + chance.randint(1, 25)
            sim.advance(10, until=lambda limit=crash_at: reached() or len(sim.calls) >= limit)
            if reached():
                return
            if len(sim.calls) >= crash_at:
                sim.restart()
        raise AssertionError(status(sim))

    sim.apply(node("n1", 8), workload("w", pod_set("workers", 3)))
    run_until(lambda: standing(sim) == ("Running", 1, 0))
    sim.finish(min(sim.placed()), failed=True)
    run_until(lambda: standing(sim)[:2] == ("Running", 2))
    sim.fate = sim.lag = None
    sim.advance(60)
    assert standing(sim) == ("Running", 2, 1)
    assert [variables(each)["MUSTER_ATTEMPT"] for each in sim.list("Pod")] == ["2"] * 3
    assert [group["metadata"]["name"] for group in sim.list(MUSTER)] == [status(sim)["podGroup"]]


def test_a_lone_pod_that_keeps_failing_under_restart_member_runs_out_of_retries(sim):
    sim.apply(
        node("n1"),
        workload("w", pod_set("a", 1), maxRetries=2, group={"memberFailurePolicy": "RestartMember"}),
    )
    for _ in range(3):
        sim.advance(30)
        (name,) = sim.placed()
        sim.finish(name, failed=True)
    sim.advance(30)
    assert (status(sim)["reason"], sim.placed()) == ("RetriesExhausted", {})


def test_pods_survive_a_spell_in_which_the_workload_api_is_not_served(sim):
    sim.apply(node("n1"), workload("w"))
    sim.advance(5)
    sim.core.set_unserved(WORKLOAD)
    sim.advance(30)
    assert (len(sim.placed()), sim.events(W, reason="Deleted")) == (2, [])


def test_pods_have_their_sets_name_as_role_unless_the_template_has_one(sim):
    sets = pod_set("workers", 3), pod_set("boss", 1, pod("x", labels={"muster.dev/role": "leader"}))
    roles = [{"name": "leader", "minCount": 1}, {"name": "workers", "minCount": 1}]
    group = {"schedulingPolicy": {"gang": {"minCount": 2}}, "roles": roles}
    sim.apply(node("n1", 2), workload("w", *sets, group=group))
    sim.advance(5)
    assert sorted(name.split("-", 3)[3] for name in sim.placed()) == ["boss-0", "workers-0"]


def test_a_role_that_its_pods_cannot_fill_makes_it_invalid(sim):
    sim.apply(workload("w", group={"roles": [{"name": "worker", "minCount": 1}]}))
    sim.advance(5)
    assert (status(sim)["reason"], creations(sim)) == ("InvalidSpec", [])
    assert "1 pod(s) of role worker, but spec.podSets has 0" in status(sim)["message"]


def launched(count=1, **spec):
    return workload("w", pod_set("launcher", count), pod_set("workers", 2), successPodSet="launcher", **spec)


@pytest.mark.parametrize("policy", ["FailGroup", "RestartMember"])
@pytest.mark.parametrize("crash_after", [None, 0, 1, 2, 3])
def test_the_success_of_the_named_set_ends_it_and_stops_the_others(sim, policy, crash_after):
    sim.apply(node("n1"), launched(2, group={"memberFailurePolicy": policy}))
    sim.advance(5)
    first, second = (f"{status(sim)['podGroup']}-launcher-{index}" for index in (0, 1))
    sim.finish(first)
    sim.advance(5)
    assert (standing(sim), len(sim.placed())) == (("Running", 1, 0), 3)
    sim.finish(second)
    if crash_after is not None:
        calls = len(sim.calls) + crash_after
        sim.settle(until=lambda: len(sim.calls) >= calls)
        sim.restart()
    sim.advance(5)
    assert (standing(sim), status(sim)["message"]) == (("Succeeded", 1, 0), "pod set launcher succeeded")
    assert [each["metadata"]["name"] for each in sim.list("Pod")] == [first, second]
    assert [event["note"] for event in sim.events(reason="MemberVanished")] == []
    assert (sim.list(MUSTER), sim.cluster.holds) == ([], {})
    assert_quiet(sim)


def test_a_launcher_that_exits_cleanly_when_it_is_preempted_has_not_succeeded(make_sim):
    sim = make_sim(termination="grace")
    sim.apply(node("n1", 3), launched())
    sim.advance(5)
    sim.apply(pod("urgent", priority=10))
    sim.advance(5, until=lambda: "deletionTimestamp" in sim.list("Pod")[0]["metadata"])
    sim.patch(sim.list("Pod")[0], {"status": {"phase": "Succeeded"}})
    sim.advance(120)
    assert standing(sim) == ("Pending", 2, 0)


def test_an_unknown_success_pod_set_makes_it_invalid(sim):
    sim.apply(workload("w", successPodSet="launcher"))
    sim.advance(5)
    assert (status(sim)["reason"], creations(sim)) == ("InvalidSpec", [])
    assert "spec.successPodSet is 'launcher'" in status(sim)["message"]


@pytest.mark.parametrize("policy", ["RestartGroup", "RestartMember"])
def test_a_pod_that_goes_before_its_success_is_recorded_does_not_run_again(sim, policy):
    sim.apply(node("n1"), workload("w", group={"memberFailurePolicy": policy}))
    sim.advance(5)
    sim.fate = lambda call: Fate.refuse(500) if call.kind is WORKLOAD else None
    for name in (names := list(sim.placed())):
        sim.finish(name)
    sim.advance(2)
    sim.delete(names[1])
    sim.advance(1)
    sim.fate = None
    sim.advance(60)
    assert (standing(sim), [each["metadata"]["name"] for each in sim.list("Pod")]) == (
        ("Succeeded", 1, 0),
        names[:1],
    )


@pytest.mark.parametrize(
    ("late", "roles", "attempt", "placed"),
    [
        (1, [], 2, 3),
        (2, [], 1, 2),
        (2, [{"name": "early", "minCount": 1}], 2, 4),
        (2, [{"name": "early", "minCount": 0}], 1, 2),
    ],
)
def test_too_few_pods_for_a_group_that_has_succeeded_start_another_attempt(sim, late, roles, attempt, placed):
    def refuse_the_late(call):
        made = call.method == "POST" and not call.subresource and call.kind.name == "Pod"
        return Fate.refuse(403) if made and "-late-" in call.body["metadata"]["name"] else None

    sim.fate = refuse_the_late
    group = {"schedulingPolicy": {"gang": {"minCount": 2}}, "roles": roles}
    sim.apply(node("n1"), workload("w", pod_set("early", 2), pod_set("late", late), group=group))
    sim.advance(5)
    for name in list(sim.placed()):
        sim.finish(name)
    sim.advance(5)
    sim.fate = None
    sim.advance(60)
    assert (standing(sim), len(sim.placed())) == (("Running", attempt, 0), placed)
