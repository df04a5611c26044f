"""A ClusterQueue's limits."""

import pytest

from muster.offline.fates import Fate
from tests.support import condition, operators
from tests.support.builders import GPU, RUN_SECONDS, deployment, job, manifest, node, pod
from tests.support.groups import GROUP, pod_group
from tests.support.jobs import MAX_EXEC_TIME, MIN_PARALLELISM, job_patches, placed, said, suspended
from tests.support.quotas import API, RECLAIM, cluster_queue, evictions, flavor, local_queue, tenant
from tests.support.usage import DAY, HOUR, USER, by, reason, several

QUEUE = {"muster.dev/queue": "a"}
STRATEGIES = pytest.mark.parametrize("strategy", ["BestEffortFIFO", "StrictFIFO"])


@pytest.fixture
def start(make_sim):
    def start(strategy="BestEffortFIFO", quota=16, preemption=None, **limits):
        sim = make_sim(check_when_settled=True)
        spec = {"limits": limits, "queueingStrategy": strategy, "preemption": preemption}
        sim.apply(node("n1", 64), flavor(), *tenant("a", quota, **spec), local_queue("q", "a"))
        return sim

    return start


def submit(sim, *manifests):
    sim.apply(*manifests)
    sim.advance(2)


def ann_s_job(name="j", pods=1, of=None, annotations=None, **spec):
    annotations = {USER: "ann", **(annotations or {})}
    return job(name, pods, of or pod(name), labels=QUEUE, annotations=annotations, **{"suspend": True} | spec)


@STRATEGIES
def test_a_user_at_the_limit_waits_and_blocks_nobody(start, strategy):
    sim = start(strategy, perUser={"cpu": 2})
    submit(sim, *several("ann", 5))
    submit(sim, *several("bob", 2))
    assert sorted(sim.placed()) == ["ann-0", "ann-1", "bob-0", "bob-1"]
    assert reason(sim, "ann-4") == "UserLimitReached"
    assert "user ann would have more than the 2 cpu" in sim.pending()["ann-4"]
    before = sim.attempts
    sim.finish("bob-0")
    sim.advance(20)
    assert sim.attempts == before
    sim.restart()
    sim.advance(20)
    before = sim.attempts
    sim.finish("ann-0")
    sim.advance(20)
    assert sorted(sim.placed()) == ["ann-1", "ann-2", "bob-1"]
    assert sim.attempts - before <= 2
    sim.patch("ClusterQueue/a", {"spec": {"limits": None}})
    sim.advance(1)
    assert sim.pending() == {}


def test_the_limit_spans_namespaces_and_a_namespace_is_the_default_user(start):
    sim = start(perUser={"pods": 1})
    submit(sim, local_queue("a", namespace="other"), by("ann", "p"), pod("q", labels=QUEUE))
    submit(
        sim,
        by("ann", "p", namespace="other"),
        pod("q", labels=QUEUE, namespace="other"),
        pod("r", labels=QUEUE),
    )
    assert sorted(sim.pending()) == ["other/p", "r"]


def test_gangs_and_jobs_are_limited_whole_or_shrink(start):
    sim = start(perUser={"cpu": 3})
    submit(sim, pod_group("whole", 4), *several("bob", 4, labels={GROUP: "whole"}))
    submit(sim, pod_group("elastic", 2), *several("cy", 5, labels={GROUP: "elastic"}))
    submit(sim, ann_s_job("j", 5, annotations={MIN_PARALLELISM: "2"}), ann_s_job("k", 2))
    assert "it needs 4 cpu, which is more than the 3 cpu" in sim.pending()["bob-0"]
    assert [len(placed(sim, name)) for name in ("bob", "cy", "j", "k")] == [0, 3, 3, 0]
    assert "user ann would have more" in said(sim, "Waiting", "k")
    sim.delete("Job/j")
    sim.advance(2)
    assert len(placed(sim, "k")) == 2


def test_work_over_a_limit_evicts_nobody_and_holds_no_room(start):
    sim = start(quota=4, preemption=RECLAIM, perUser={"cpu": 2})
    submit(sim, *several("ann", 2, priority=5), *several("bob", 2))
    submit(sim, by("ann", "more", priority=9))
    sim.advance(200)
    assert (evictions(sim), sim.cluster.holds, sim.cluster.timeline.quota_holds) == ([], {}, {})


@STRATEGIES
def test_run_times_and_priority_classes_that_are_not_allowed(start, strategy):
    sim = start(strategy, maxRunSeconds=1000, priorityClasses=["priority-1", "low"])
    submit(sim, *(manifest(API, "WorkloadPriorityClass", name, value=1) for name in ("low", "high")))
    named = "kueue.x-k8s.io/priority-class"
    refused = {
        "deadline": ("RunTimeTooLong", {"activeDeadlineSeconds": 1001}),
        "label": ("RunTimeTooLong", {"labels": {MAX_EXEC_TIME: "1001"}}),
        "class": ("PriorityClassNotAllowed", {"priority": 2}),
        "workload-class": ("PriorityClassNotAllowed", {"labels": {named: "high"}}),
    }
    submit(sim, *(by("ann", name, **options) for name, (_, options) in refused.items()))
    submit(sim, ann_s_job(activeDeadlineSeconds=2000))
    submit(
        sim,
        by("ann", "p", activeDeadlineSeconds=1000, priority=1),
        by("ann", "q", labels={named: "low"}),
        by("ann", "r"),
    )
    assert {name: reason(sim, name) for name in sim.pending()} == {k: v[0] for k, v in refused.items()}
    assert "a run time of 2000 s, and ClusterQueue a allows at most 1000 s" in said(sim, "Waiting")
    sim.patch("ClusterQueue/a", {"spec": {"limits": {"maxRunSeconds": 2000, "priorityClasses": None}}})
    sim.advance(2)
    assert (sim.pending(), suspended(sim)) == ({}, False)


@pytest.mark.parametrize("limit", ["defaultRunSeconds", "maxRunSeconds"])
def test_work_that_declares_no_run_time_gets_the_default(start, limit):
    sim = start(**{limit: 400})
    submit(
        sim, by("ann", "lone"), ann_s_job("j", 3), operators.pytorch_job("t"), operators.ray_cluster("ray", 1)
    )
    submit(sim, pod_group("g", 2), *several("g", 2, labels={GROUP: "g"}), deployment("web", 1, labels=QUEUE))
    assert sim.cluster.standing(sim.cluster.pod_named("default", "lone")).run_seconds == 400
    assert len(job_patches(sim)) == 2
    sim.patch("ClusterQueue/a", {"spec": {"limits": {limit: 50}}})
    sim.restart()
    sim.advance(390)
    assert len(sim.placed()) == 12
    warned = sorted(each["regarding"]["kind"] for each in sim.events(reason="RunTimeEnding"))
    assert warned == ["Job", "Pod", "PodGroup", "PyTorchJob"]
    sim.advance(20)
    assert sorted(name.partition("-")[0] for name in sim.placed()) == ["ray", "ray", "web"]
    assert sim.get("g-0")["status"]["reason"] == "DeadlineExceeded"
    assert "Suspended after 400 s" in said(sim, "OutOfTime")


def test_declared_times_and_work_that_runs_already_are_left_alone(start):
    sim = start()
    brief = pod("j", annotations={RUN_SECONDS: "150"})
    submit(sim, by("ann", "earlier"), ann_s_job("j", 1, brief, completions=9))
    sim.patch("ClusterQueue/a", {"spec": {"limits": {"defaultRunSeconds": 100}}})
    submit(
        sim,
        by("ann", "deadline", activeDeadlineSeconds=900),
        by("ann", "label", labels={MAX_EXEC_TIME: "900"}),
    )
    sim.advance(600)
    assert (len(sim.placed()), suspended(sim), sim.events(reason="RunTimeEnding")) == (4, False, [])
    sim.advance(100)
    assert "and it is stopped then" in sim.events("deadline", reason="RunTimeEnding")[0]["note"]


def test_a_job_that_is_not_suspended_does_not_spend_its_default_waiting(start):
    sim = start(quota=1, defaultRunSeconds=100)
    submit(sim, by("bob", "first", activeDeadlineSeconds=500))
    submit(sim, ann_s_job(suspend=False, backoffLimit=0))
    sim.advance(550)
    assert [sim.get(name)["spec"]["activeDeadlineSeconds"] for name in placed(sim)] == [100]
    assert MAX_EXEC_TIME not in sim.get("Job/j")["metadata"]["labels"]


def test_a_default_counts_for_backfill(start):
    sim = start(quota=64, defaultRunSeconds=100)
    submit(
        sim,
        cluster_queue("a", 200, limits={"defaultRunSeconds": 100}),
        by("ann", "long", cpu=60, activeDeadlineSeconds=900),
    )
    submit(sim, by("bob", "large", cpu=64))
    sim.advance(100)
    submit(sim, by("cy", "short"), by("cy", "service", restartPolicy="Always"))
    assert sorted(sim.placed()) == ["long", "short"]


@STRATEGIES
def test_a_spent_budget_stops_new_work_until_that_day_leaves_the_period(start, strategy):
    sim = start(strategy, budget={"resourceHours": {"cpu": "500m"}, "periodDays": 2})
    submit(sim, by("ann", "first", cpu=2, annotations={RUN_SECONDS: "1000"}))
    sim.advance(890)
    submit(sim, by("ann", "within", annotations={RUN_SECONDS: "1"}))
    assert sim.pending() == {}
    sim.advance(10)
    submit(sim, by("bob", "over"), ann_s_job())
    assert (list(sim.placed()), reason(sim, "over")) == (["first"], "BudgetSpent")
    assert "has spent its budget of 0.5 hours of cpu in 2 day(s)" in said(sim, "Waiting")
    for _ in range(2):
        sim.advance(DAY)
        sim.restart()
    sim.advance(DAY - 1000)
    assert sim.placed() == {}
    sim.advance(100)
    assert len(sim.placed()) == 2


def test_a_new_budget_counts_earlier_days_and_admits_nothing_until_they_are_read(start):
    sim = start()
    submit(sim, by("ann", "first", cpu=16, annotations={RUN_SECONDS: str(HOUR // 4)}))
    sim.advance(DAY)
    submit(sim, by("ann", "second", annotations={RUN_SECONDS: "10"}))
    sim.advance(100)
    sim.restart()
    sim.fate = lambda call: Fate.refuse(503) if call.kind.name == "ClusterUsageRecord" else None
    sim.patch("ClusterQueue/a", {"spec": {"limits": {"budget": {"resourceHours": {"cpu": 4}}}}})
    submit(sim, by("ann", "p"))
    assert "still being read" in sim.pending()["p"]
    sim.fate = None
    sim.advance(30)
    assert reason(sim, "p") == "BudgetSpent"
    sim.patch("ClusterQueue/a", {"spec": {"limits": {"budget": {"resourceHours": {"cpu": 5}}}}})
    sim.advance(1)
    assert list(sim.placed()) == ["p"]


@pytest.mark.parametrize(
    ("limits", "saying"),
    [
        ({"perUser": {"cpu": "many"}}, "'many' is not a quantity"),
        ({"defaultRunSeconds": 20, "maxRunSeconds": 10}, "defaultRunSeconds must be from 1 to 10"),
        ({"minRunSeconds": -1}, "minRunSeconds must be from 0"),
        ({"budget": {"periodDays": 7}}, "needs resourceHours"),
        ({"budget": {"resourceHours": {"cpu": 1}, "periodDays": 10**9}}, "periodDays must be from 1 to 366"),
        ({"budget": {"resourceHours": {"cpu": -1}}}, "is negative"),
    ],
)
def test_bad_limits_are_named(start, limits, saying):
    sim = start(**limits)
    submit(sim, by("ann", "p"))
    assert saying in sim.pending()["p"]


def test_a_limit_on_what_is_never_charged_is_reported(start):
    sim = start(perUser={GPU: 1, "pods": 1}, budget={"resourceHours": {"cpus": 1}})
    sim.advance(5)
    assert condition(sim.get("ClusterQueue/a"), "FieldsIgnored")["message"] == (
        "muster does not act on limits.perUser for nvidia.com/gpu (it has no quota), "
        "limits.budget for cpus (it has no quota)"
    )
