"""A Job is judged by the pods that will exist: as admission changes them, and only if it lets them exist."""

import pytest

from muster.offline import Fate
from tests.support.admission import limit_range, resource_quota, sidecar, sized
from tests.support.autoscalers import node_in, pools
from tests.support.builders import GPU, HOSTNAME, deployment, node, pod
from tests.support.quotas import local_queue
from tests.support.scenarios import (
    CRASHES,
    NO_REVEAL,
    QUEUE,
    ever_bound,
    finish_all,
    nodes_of,
    on,
    run,
    running,
    stopped,
    suspended,
    tenants,
    unharmed,
    usage,
    work,
)
from tests.support.storage import ephemeral

FORMS = pytest.mark.parametrize("form", ["job", "gang job"])
RIGHTS = pytest.mark.parametrize("may_dry_run", [True, False], ids=["dry runs", "no right to create pods"])


@pytest.fixture
def sim(make_sim):
    return make_sim(NO_REVEAL, check_when_settled=True)


def lend(sim, cpu=2):
    """b borrows all of a's quota, in a namespace that the rules of a's do not reach."""
    run(sim, node("n1", 9), *tenants(a=cpu, b=0), local_queue("b", namespace="other"))
    run(sim, *work("pods", "b", cpu, 1, "b", namespace="other"))
    assert running(sim) == {"b": cpu}


@FORMS
def test_a_toleration_that_admission_adds_is_counted_on(sim, form):
    def tolerate(new, _dry_run):
        new["spec"].setdefault("tolerations", []).append({"key": GPU, "operator": "Exists"})

    sim.set_webhook(tolerate)
    run(sim, node("n1", gpu=3, taints=[f"{GPU}:NoSchedule"]), *tenants(a={"cpu": 9, GPU: 9}))
    run(sim, *work("pods", "p", 1, 1, "a", gpu=1), *work(form, "j", 2, 1, "a", gpu=1))
    assert running(sim) == {"p": 1, "j": 2}


@pytest.mark.parametrize("target", ["n1", "n2"])
def test_room_is_made_only_where_a_webhook_sends_the_pods(sim, target):
    run(sim, node("n1", 2), node("n2", 2), *tenants(a=4, b=0))
    run(sim, *work("pods", "n1", 1, 2, "b", **on("n1")), *work("pods", "n2", 1, 2, "b", **on("n2")))
    sim.set_webhook(lambda new, _: new["spec"].update(nodeSelector={HOSTNAME: target}))
    run(sim, *work("job", "j", 1, 2, "a"), seconds=90)
    assert (nodes_of(sim, "j"), stopped(sim)) == ([target], {target: 1})


@FORMS
@pytest.mark.parametrize(("cpu", "quota"), [(4, 9), (9, 4)], ids=["node", "quota"])
def test_a_job_is_not_resumed_if_its_sidecars_will_not_fit(sim, form, cpu, quota):
    sim.set_webhook(sidecar())
    run(sim, node("n1", cpu), *tenants(a=quota), *work(form, "j", 2, 2, "a"), seconds=30)
    assert (suspended(sim), sim.list("Pod"), ever_bound(sim)) == (True, [], [])
    run(sim, node("n1", 6), *tenants(a=6), seconds=15)
    assert (running(sim), usage(sim, "a")) == ({"j": 2}, 6)


def test_nobody_is_evicted_for_a_job_whose_sidecars_will_not_fit(sim):
    lend(sim, 4)
    sim.set_webhook(sidecar())
    run(sim, *work("job", "j", 2, 2, "a"), seconds=30)
    assert (suspended(sim), stopped(sim)) == (True, {})


@CRASHES
@FORMS
@RIGHTS
def test_a_job_whose_real_pods_do_not_fit_is_suspended_and_planned_on_those(sim, form, may_dry_run, crash):
    sim.server.may_create_pods = may_dry_run
    sim.set_webhook(sidecar(in_dry_runs=False))
    run(sim, node("n1", 4), *tenants(a=9))
    run(sim, *work(form, "j", 2, 2, "a"), seconds=100, crash=crash)
    assert (suspended(sim), running(sim), unharmed(sim)) == (True, {}, True)
    assert sim.get("Job/j")["metadata"]["generation"] <= 5, "it is resumed again and again"
    run(sim, node("n2", 4), seconds=100)
    assert (running(sim), usage(sim, "a")) == ({"j": 2}, 6)


@FORMS
def test_real_pods_that_differ_and_fit_just_run(sim, form):
    sim.set_webhook(sidecar(in_dry_runs=False))
    run(sim, node("n1", 6), *tenants(a=6), *work(form, "j", 2, 2, "a"), seconds=15)
    assert (running(sim), stopped(sim), usage(sim, "a")) == ({"j": 2}, {}, 6)


def test_an_elastic_job_shrinks_to_what_fits_with_its_sidecars(sim):
    sim.set_webhook(sidecar())
    [elastic] = work("job", "j", 4, 1, "a")
    elastic["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": "1"}
    run(sim, node("n1", 4), *tenants(a=9), elastic, seconds=15)
    assert (running(sim), sim.pending()) == ({"j": 2}, {})


@RIGHTS
@pytest.mark.parametrize(
    "rule",
    [
        pytest.param(limit_range(max={"cpu": "1"}), id="maximum"),
        pytest.param(limit_range(min={"cpu": "3"}), id="minimum"),
        pytest.param(limit_range(default={"cpu": "1"}), id="default limit below the request"),
        pytest.param(limit_range("Pod", max={"cpu": "1"}), id="pod maximum"),
        pytest.param(limit_range(default={"cpu": "8"}, maxLimitRequestRatio={"cpu": "2"}), id="ratio"),
        pytest.param(resource_quota({"pods": 0}), id="no pods"),
        pytest.param(resource_quota({"requests.cpu": 3}), id="room for one pod of two"),
        pytest.param(resource_quota({"limits.memory": "9Gi"}), id="a limit must be stated"),
    ],
)
def test_nobody_is_evicted_for_pods_that_the_server_will_refuse(sim, rule, may_dry_run):
    sim.server.may_create_pods = may_dry_run
    lend(sim, 4)
    run(sim, rule, *work("job", "j", 2, 2, "a"), seconds=90)
    assert (suspended(sim), stopped(sim)) == (True, {})
    assert sim.events("Job/j", reason="Waiting")
    sim.delete(rule)
    sim.advance(15)
    assert running(sim) == {"j": 2}


@RIGHTS
def test_a_resource_quota_of_another_scope_is_no_obstacle(sim, may_dry_run):
    sim.server.may_create_pods = may_dry_run
    lend(sim)
    run(sim, resource_quota({"pods": 0}, scopes=["BestEffort"]), limit_range(max={"cpu": "2"}))
    run(sim, *work("job", "j", 1, queue="a", containers=[sized(limits={"cpu": "2"})]), seconds=15)
    assert running(sim) == {"j": 1}


def test_nobody_is_evicted_for_pods_that_a_webhook_denies(sim):
    lend(sim)
    sim.set_webhook(lambda *_: "unsigned image")
    run(sim, *work("job", "j", 1, 2, "a"), seconds=90)
    assert (suspended(sim), stopped(sim)) == (True, {})
    assert "unsigned image" in sim.events("Job/j", reason="Waiting")[-1]["note"]
    sim.set_webhook(None)
    assert sim.advance(900, until=lambda: running(sim) == {"j": 1})


def test_nobody_is_evicted_for_a_job_whose_volumes_cannot_be_bound(sim):
    lend(sim)
    run(sim, *work("job", "j", 1, 2, "a", volumes=ephemeral(kind="absent")), seconds=90)
    assert (suspended(sim), stopped(sim)) == (True, {})


def test_jobs_of_one_shape_need_no_dry_run_at_each_retry(sim):
    run(sim, node("n1", 1), *tenants(a=1), *(work("job", f"j{n}", 1, 1, "a")[0] for n in range(10)))
    for index in range(10):
        finish_all(sim, f"j{index}")
    assert len(ever_bound(sim)) == 10
    assert sum(sent.call.path.endswith("/pods?dryRun=All") for sent in sim.calls) <= 20


@CRASHES
@pytest.mark.parametrize(
    ("form", "queue"), [("gang job", "a"), ("plain gang job", "a"), ("plain gang job", None)]
)
@pytest.mark.parametrize("hard", [{"pods": 10}, {"requests.cpu": 10}], ids=["pods", "cpu"])
def test_gangs_do_not_split_a_resource_quota_between_them(sim, hard, form, queue, crash):
    run(sim, node("n1", 99), *tenants(a=99), resource_quota(hard))
    run(sim, *work(form, "j", 8, 1, queue), *work(form, "k", 8, 1, queue), seconds=100, crash=crash)
    assert running(sim) in ({"j": 8}, {"k": 8})
    [first] = running(sim)
    finish_all(sim, first)
    sim.advance(100)
    assert running(sim) == {"k" if first == "j" else "j": 8}
    assert (stopped(sim), unharmed(sim, "j"), unharmed(sim, "k")) == ({}, True, True)


@pytest.mark.parametrize("form", ["gang job", "plain gang job"])
def test_a_gang_that_a_resource_quota_can_never_hold_keeps_none_of_it(sim, form):
    run(sim, node("n1", 99), *tenants(a=99), resource_quota({"pods": 10}), *work(form, "huge", 12, 1, "a"))
    run(sim, *work(form, "j", 8, 1, "a"), seconds=100)
    assert running(sim) == {"j": 8}


@pytest.mark.parametrize("crash", [None, 1])
@pytest.mark.parametrize(("form", "allowed"), [("job", 0), ("gang job", 0), ("gang job", 1)])
def test_a_job_whose_pods_never_come_is_suspended_again(sim, form, allowed, crash):
    def deny(new, dry_run):
        made = sum(each["metadata"]["name"].startswith("j-") for each in sim.list("Pod"))
        return "no" if not dry_run and new["metadata"]["name"].startswith("j-") and made >= allowed else None

    sim.set_webhook(deny)
    run(sim, node("n1", 2), *tenants(a=2))
    run(sim, *work(form, "j", 2, 1, "a"), crash=crash)
    assert not suspended(sim)
    run(sim, *work("pods", "p", 1, 2, "a"))
    assert sim.advance(600, until=lambda: suspended(sim))
    assert sim.advance(30, until=lambda: running(sim) == {"p": 1})
    sim.set_webhook(None)
    finish_all(sim, "p")
    assert sim.advance(900, until=lambda: running(sim) == {"j": 2})


def test_a_job_is_suspended_again_if_no_controller_acts_on_it(make_sim):
    sim = make_sim(NO_REVEAL, controllers=False)
    run(sim, node("n1"), *tenants(a=2), *work("job", "j", 2, 1, "a"))
    assert not suspended(sim)
    assert sim.advance(600, until=lambda: suspended(sim))


def test_a_job_whose_pods_never_come_does_not_evict_at_a_steady_rate(sim):
    sim.set_webhook(lambda new, dry_run: None if dry_run or new["metadata"]["name"][0] == "b" else "no")
    run(sim, node("n1", 2), *tenants(a=2, b=0), deployment("b", 1, pod("b", 2, labels={QUEUE: "b"})))
    run(sim, *work("job", "j", 1, 2, "a"), seconds=1800)
    assert stopped(sim)["b"] <= 8


def test_a_real_pod_that_is_first_seen_bound_does_not_tie_its_job_to_that_node(sim):
    run(sim, node("n1", 6), *tenants(a=6))
    sim.set_webhook(sidecar(in_dry_runs=False))
    run(sim, *work("job", "j", 2, 2, "a"), seconds=15)
    tracked = sim.plugin("jobs")._jobs[sim.get("Job/j")["metadata"]["uid"]]
    tracked.sets["main"].planned = sim.cluster.imagine(pod("planned", 2))
    sim.plugin("jobs")._lifecycle.pod_created(tracked, tracked.pods(sim.cluster)[0])
    assert tracked.sets["main"].observed.pod.node == ""


@pytest.mark.parametrize("quota", [2, 3])
@pytest.mark.parametrize("differs_by", ["its flavor's toleration", "a webhook"])
def test_pods_that_come_before_the_reply_do_not_compete_with_their_own_room(sim, differs_by, quota):
    def tolerate(new, dry_run):
        if not dry_run:
            new["spec"].setdefault("tolerations", []).append({"key": GPU, "operator": "Exists"})

    if differs_by == "a webhook":
        sim.set_webhook(tolerate)
    sim.fate = lambda call: Fate(answers_after=2) if "/jobs/" in call.path else None
    run(sim, node_in("spot", "n1"), *pools(spot=quota), *work("job", "j", 2, 1, "q"), seconds=30)
    assert (running(sim), sim.events(reason="Requeued")) == ({"j": 2}, [])
