"""The rows behind `muster jobs`, as a JobReport stores them, and what it costs to keep them true."""

import random
from collections import Counter

import msgspec
import pytest

from muster.diagnosis.job_rows import job_rows
from muster.model.job_report import JobReport, JobRow, pack
from muster.offline import Fate
from tests.support import condition, operators
from tests.support import devices as dra
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.groups import gang, pod_group, status
from tests.support.job_reports import rows
from tests.support.quotas import API, flavor, local_queue, queued, tenant
from tests.support.scenarios import NO_REVEAL, QUEUE, run, tenants, work


@pytest.fixture
def sim(make_sim):
    return make_sim(NO_REVEAL, job_reports=True)


def report_writes(sim, since=0):
    return [sent for sent in sim.calls[since:] if sent.call.kind.name == "JobReport"]


def every_kind():
    def member(name, **marks):
        return [pod(f"{name}-{n}", gpu=1, **{"labels": {QUEUE: "q"}, **marks}) for n in range(2)]

    of = operators.template(gpu=1)
    foreign = {"namespace": "default", "labels": {QUEUE: "q"}, "spec": {"minMember": 2}}
    workload = {"podSets": [{"name": "w", "count": 2, "template": of}], "group": {"queueName": "q"}}
    return [
        queued("lone", "q", gpu=2),
        *work("job", "suspended", 2, queue="q", gpu=1),
        *work("plain gang job", "plain", 2, queue="q", gpu=1),
        operators.job_set("set", operators.replicated("r", 1, of, replicas=2)),
        operators.pytorch_job("torch", 2, of, master=False),
        *gang("own", 2, gpu=1, spec={"queueName": "q"}),
        manifest("scheduling.volcano.sh/v1beta1", "PodGroup", "volcano", **foreign),
        *member("volcano", annotations={"scheduling.k8s.io/group-name": "volcano"}),
        manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "cosched", **foreign),
        *member("cosched", labels={"scheduling.x-k8s.io/pod-group": "cosched"}),
        manifest(API, "Workload", "load", namespace="default", spec=workload),
    ]


KINDS = {
    "lone": "Pod",
    "suspended": "Job",
    "plain": "Job",
    "set": "JobSet",
    "torch": "PyTorchJob",
    "own": "PodGroup",
    "volcano": "PodGroup",
    "cosched": "PodGroup",
    "load": "Workload",
}


def test_each_kind_of_job_has_one_row_while_it_waits_and_runs_and_none_after(sim):
    quota = {"cpu": 100, "nvidia.com/gpu": 18}
    run(sim, node("n1", 100, gpu=18), flavor(), *tenant("q", quota), queued("first", "q", gpu=18))
    run(sim, *every_kind(), pod("theirs", scheduler="default-scheduler"), seconds=5)
    found = rows(sim)
    assert (found.pop("first").state, {name: row.kind for name, row in found.items()}) == ("Running", KINDS)
    alike = {
        (r.state, r.reason, r.queue, r.cluster_queue, r.user, r.gpus, r.line_length) for r in found.values()
    }
    assert alike == {("Waiting", "WaitingForQuota", "q", "q", "default", 2, 9)}
    assert sorted(row.position for row in found.values()) == list(range(1, 10))

    sim.finish("first")
    sim.advance(15)
    found = rows(sim)
    assert {name: row.kind for name, row in found.items()} == KINDS
    assert {(r.state, r.reason, r.position, r.gpus, r.queue) for r in found.values()} == {
        ("Running", "", None, 2, "q")
    }

    for name in sim.placed():
        sim.finish(name)
    sim.advance(15)
    assert rows(sim) == {}


def test_a_row_says_what_its_pod_and_its_group_say(sim):
    run(
        sim,
        node("n1", 2),
        pod("big", 3),
        *gang("g", 3),
        pod_group("empty", 2),
        *gang("short", 1, min_count=2),
    )
    found, shown = rows(sim), condition(sim.get("big"), "PodScheduled")
    assert (found["big"].reason, found["big"].message) == (shown["reason"], shown["message"])
    for name in ("g", "empty", "short"):
        group = status(sim, name)
        told = found[name].reason, found[name].message, found[name].position
        assert told == (group["reason"], group["message"], group.get("position"))


def test_places_count_within_a_cluster_queue_across_its_namespaces(sim):
    run(sim, node("n1", 9), flavor(), *tenant("a", 1), *tenant("b", 1), local_queue("mine", "a", "other"))
    run(sim, queued("a0", "a"), queued("b0", "b"))
    for each in (
        queued("b1", "b"),
        queued("x", "mine", namespace="other"),
        queued("a1", "a"),
        queued("lost", "c"),
    ):
        run(sim, each)
    places = {
        name: (row.position, row.line_length) for name, row in rows(sim).items() if row.state == "Waiting"
    }
    assert places == {"b1": (1, 1), "a1": (2, 2), "lost": (None, 0)}
    assert list(rows(sim, "other")) == ["x"]
    sim.remove("other/x")
    sim.advance(3)
    assert rows(sim)["a1"].position == 1


def test_places_in_a_long_line_follow_priority(sim):
    run(sim, *(pod(f"p{n}", priority=n) for n in range(100)))
    assert [rows(sim)[f"p{n}"].position for n in range(100)] == list(range(100, 0, -1))


def test_the_projected_start_is_when_the_running_work_must_end(sim):
    run(sim, node("n1", 2), pod("old", 2, activeDeadlineSeconds=3600))
    ends = sim.now - 2 + 3600
    run(sim, pod("next", 2), seconds=70)
    assert rows(sim)["next"].projected_start == pytest.approx(ends, abs=35)


def test_a_job_that_runs_in_part_tells_why_the_rest_waits(sim):
    run(sim, node("n1", 2), job("j", 3), deployment("web", 1, pod("x", 0)))
    row = rows(sim)["j"]
    assert (row.state, row.running, row.waiting, row.reason, row.position) == (
        "Running",
        2,
        1,
        "Unschedulable",
        None,
    )
    assert Counter(row.kind for row in rows(sim).values()) == {"Job": 1, "Pod": 1}


def test_a_revealed_job_still_waits_as_one(make_sim):
    sim = make_sim(job_reports=True)
    run(sim, node("n1", 1, gpu=1), *tenants(a={"cpu": 9, "nvidia.com/gpu": 9}))
    run(sim, *work("job", "j", 2, queue="a", gpu=1), seconds=200)
    assert len(sim.pending()) == 2
    (row,) = rows(sim).values()
    assert (row.state, row.reason, row.position, row.waiting, row.gpus) == (
        "Waiting",
        "Unschedulable",
        1,
        2,
        2,
    )


def test_every_suspended_job_has_a_reason(sim):
    timed = work("job", "timed", queue="a")[0]
    timed["metadata"]["labels"]["kueue.x-k8s.io/max-exec-time-seconds"] = "5"
    run(
        sim,
        node("n1", 9),
        *tenants(a=9),
        timed,
        *work("job", "paused", queue="a"),
        *work("job", "unlabelled"),
    )
    run(sim, *work("job", "remote", queue="a", spec={"managedBy": "example.com/elsewhere"}))
    run(sim, *work("job", "refused", queue="a", priorityClassName="none"))
    run(
        sim,
        operators.pytorch_job("torch", labels={}),
        operators.ray_job("ray", shutdownAfterJobFinishes=False),
    )
    sim.patch("Job/paused", {"spec": {"suspend": True}})
    sim.advance(10)
    assert {name: (row.state, row.reason) for name, row in rows(sim).items()} == {
        "timed": ("Suspended", "OutOfTime"),
        "paused": ("Suspended", "SuspendedByUser"),
        "unlabelled": ("Suspended", "NoQueueLabel"),
        "remote": ("Suspended", "ManagedElsewhere"),
        "torch": ("Suspended", "NoQueueLabel"),
        "ray": ("Suspended", "NotSuspendable"),
        "refused": ("Waiting", "CannotStart"),
    }
    assert rows(sim)["paused"].cluster_queue == "a"


def test_gpus_in_claims_count_and_a_shared_claim_counts_once(sim):
    own, shared = {"resourceClaimTemplateName": "two"}, {"resourceClaimName": "shared"}
    run(sim, dra.device_class(), dra.template("two", dra.wanted(2)), dra.claim("shared"), *tenants(a=9))
    run(sim, *work("job", "own", 3, queue="a", resourceClaims=[{"name": "e", **own}]))
    run(sim, *gang("sharing", 3, resourceClaims=[{"name": "e", **shared}]))
    assert {name: row.gpus for name, row in rows(sim).items()} == {"own": 6, "sharing": 1}


def test_a_user_comes_from_the_job_before_and_after_it_starts(sim):
    mine = job("j", 1, labels={QUEUE: "a"}, annotations={"muster.dev/user": "ada"}, suspend=True)
    run(sim, *tenants(a=1), mine)
    assert (rows(sim)["j"].state, rows(sim)["j"].user) == ("Waiting", "ada")
    run(sim, node("n1"), seconds=5)
    assert (rows(sim)["j"].state, rows(sim)["j"].user) == ("Running", "ada")


def test_a_standby_has_the_rows_and_a_new_leader_writes_only_what_differs(sim):
    run(sim, node("n1", 1), pod("a"), pod("b", 2), pod("gone", namespace="other"), seconds=5)
    sim.restart(leading=False)
    sim.remove("other/gone")
    sim.advance(5)
    standby = {each.row.name: each.row.reason for each in job_rows(sim.core, "default")}
    assert standby == {"a": "", "b": "Unschedulable"}
    sim.core.lead()
    sim.advance(5)
    assert rows(sim, "other") == {}
    before = len(sim.calls)
    sim.restart()
    sim.advance(600)
    assert report_writes(sim, before) == []


@pytest.mark.parametrize("mishap", ["deleted", "overwritten", "refused"])
def test_a_report_is_put_right(sim, mishap):
    run(sim, pod("a"))
    if mishap == "deleted":
        sim.delete("JobReport/muster")
    elif mishap == "overwritten":
        sim.patch("JobReport/muster", {"digest": "old", "rows": ""})
    else:
        sim.fate = lambda call: Fate.refuse(500) if call.kind.name == "JobReport" else None
        run(sim, pod("b"))
        sim.fate = None
    sim.advance(15)
    assert rows(sim).keys() == sim.pending().keys()


def test_reports_share_the_budget_of_rewordings_and_all_arrive(sim):
    run(sim, *(pod("p", namespace=f"n{n}") for n in range(50)), seconds=10.5)
    assert len(report_writes(sim)) == 20 + 10
    sim.advance(25)
    assert all(rows(sim, f"n{n}")["p"].position for n in range(50))


def test_reports_keep_up_where_pods_start_faster_than_that_budget(sim):
    sim.apply(node("n1", 1000, pods=1000))
    for second in range(20):
        run(sim, *(pod(f"p{k}", namespace=f"n{second}-{n}") for n in range(4) for k in range(4)), seconds=1)
    sim.advance(1)
    assert len(sim.list("JobReport")) == 80


def test_a_busy_namespace_is_written_once_a_second_at_most(sim):
    for n in range(100):
        run(sim, pod(f"p{n}"), seconds=0.1)
    assert 5 < len(report_writes(sim)) <= 10


def test_a_burst_of_binds_puts_off_only_its_own_namespace_and_not_for_ever(sim):
    run(sim, node("n1", 2000, pods=2000))
    for step in range(60):
        run(sim, *(pod(f"p{step}-{n}") for n in range(30)), seconds=0.2)
        if step == 10:
            sim.apply(pod("p", namespace="quiet"))
        if step == 15:
            assert rows(sim, "quiet")["p"].state == "Running"
    assert [sent.call.namespace for sent in report_writes(sim)] == ["quiet", "default"]
    sim.advance(1)
    assert len(rows(sim)) == 60 * 30


def test_rows_that_do_not_fit_in_one_object_are_left_out_from_the_end():
    rng = random.Random(1)
    many = [
        JobRow("n", "Pod", f"p{n}", "Waiting", 0, "u", message=rng.randbytes(500).hex()) for n in range(3000)
    ]
    packed = pack(many)
    kept = JobReport(rows=packed).unpack()
    assert len(msgspec.json.encode(packed)) < 1_300_000
    assert 1000 < len(kept) < 3000
    assert kept == many[: len(kept)]
    with pytest.raises(ValueError, match="damaged"):
        JobReport(rows=packed[:-100]).unpack()
