"""Suspended Jobs, from the queue to their last pod, with no I/O."""

import json

import pytest
from click.testing import CliRunner

from muster.cli import main
from muster.offline import Fate
from tests.support import devices
from tests.support.builders import GPU, HOSTNAME, job, manifest, node, pod, priority_class
from tests.support.jobs import (
    API,
    MIN_PARALLELISM,
    job_patches,
    placed,
    queue,
    queued,
    requests_of,
    resources_of,
    said,
    settled,
    suspended,
)


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(*queue())
    return sim


def test_a_job_is_resumed_only_when_all_of_it_fits(sim):
    settled(sim, node("n1", 4), pod("other", 2, node="n1", scheduler="other"), queued("j", 3))
    assert suspended(sim)
    assert "2 of 3 members fit" in said(sim, "Waiting")
    assert not sim.pending()
    sim.finish("other")
    sim.settle()
    assert len(placed(sim)) == 3
    assert said(sim, "Admitted") == "Resumed with 3 pods"
    assert not sim.cluster.holds


def test_it_is_resized_stamped_and_resumed_in_one_write(sim):
    settled(sim, node("n1", 64, gpu=2), queued("j", of=pod("p", 8, "1Gi", 4), least={"cpu": "1", GPU: "1"}))
    assert resources_of(sim.get("Job/j")) == {
        "requests": {"cpu": "4", "memory": "1Gi", GPU: "2"},
        "limits": {GPU: "2"},
    }
    assert len(placed(sim)) == 1
    (patch,) = job_patches(sim)
    assert patch.body["metadata"]["resourceVersion"]
    assert '"q"' in patch.body["metadata"]["annotations"]["muster.dev/charge"]


@pytest.mark.parametrize(("quota", "cpus", "expected"), [(5, 7, 5000), (7, "3300m", 3300), (9, 9, 8000)])
def test_the_size_is_the_largest_that_both_quota_and_nodes_allow(sim, quota, cpus, expected):
    settled(sim, *queue(cpu=quota), node("n1", cpus), queued("j", of=pod("p", 8), least={"cpu": "1"}))
    assert requests_of(sim.get("Job/j"))["cpu"] == expected
    assert placed(sim)


def test_it_waits_rather_than_go_below_its_minimum(sim):
    settled(sim, node("n1", 3), queued("j", of=pod("p", 8), least={"cpu": "4"}))
    assert said(sim, "Waiting").startswith("Even at its smallest size: ")
    assert not job_patches(sim)
    settled(sim, node("n2", 5))
    assert requests_of(sim.get("Job/j"))["cpu"] == 5000


def test_a_server_that_cannot_resize_is_named_and_the_job_goes_on_at_full_size(make_sim):
    sim = make_sim(resizable_jobs=False)
    settled(sim, *queue(), node("n1", 4), queued("j", of=pod("p", 8), least={"cpu": "1"}))
    assert "Kubernetes 1.36" in said(sim, "ResizeUnsupported")
    assert not job_patches(sim)
    settled(sim, node("n2", 8))
    assert placed(sim)


def test_a_bad_annotation_and_an_unsafe_replacement_policy_are_pointed_out(sim):
    settled(
        sim,
        node("n1", 16),
        queued("j", annotations={"muster.dev/min-resources": "4", MIN_PARALLELISM: "some"}),
        queued("k", of=pod("p", 8), least={"cpu": "1"}, podReplacementPolicy="TerminatingOrFailed"),
    )
    assert "the form is" in said(sim, "InvalidAnnotation")
    assert "'some' is not a whole number" in said(sim, "InvalidAnnotation")
    assert "podReplacementPolicy" in said(sim, "ReplacementPolicy", "k")
    assert not said(sim, "ReplacementPolicy")
    assert len(sim.placed()) == 2


def test_parallelism_shrinks_and_completions_follow_on_request(sim):
    follow = {"kueue.x-k8s.io/job-completions-equal-parallelism": "true"}
    settled(sim, node("n1", 5), queued("j", 9, fewest=2))
    settled(sim, node("n2", 3), queued("k", 9, fewest=2, annotations=follow, completionMode="Indexed"))
    sizes = [(spec["parallelism"], spec["completions"]) for spec in (j["spec"] for j in sim.list("Job"))]
    assert sizes == [(5, 9), (3, 3)]


@pytest.mark.parametrize(
    "member",
    [
        pod("p", annotations={"muster.dev/min-count": "4"}),
        pod("p", labels={"muster.dev/pod-group": "g"}),
    ],
)
def test_parallelism_never_falls_below_a_gangs_minimum(sim, member):
    policy = {"schedulingPolicy": {"gang": {"minCount": 4}}}
    group = manifest(API, "PodGroup", "g", namespace="default", spec=policy)
    settled(sim, node("n1", 3), group, queued("j", 6, member, fewest=1))
    assert suspended(sim)
    settled(sim, node("n2", 2))
    assert sim.get("Job/j")["spec"]["parallelism"] == len(placed(sim)) == 5


def test_overhead_and_default_requests_count_as_they_will_for_the_real_pods(sim):
    runtime = manifest(
        "node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "1"}}
    )
    limits = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "2"}}]}
    settled(sim, node("n1", 7), manifest("v1", "LimitRange", "l", namespace="default", spec=limits))
    settled(sim, queued("j", 5, pod("p", None, runtimeClassName="vm"), fewest=1))
    assert 'RuntimeClass "vm" not found' in said(sim, "Waiting")
    settled(sim, runtime)
    assert sim.get("Job/j")["spec"]["parallelism"] == len(placed(sim)) == 2


def test_jobs_are_admitted_by_their_priority_class(sim):
    settled(sim, priority_class("high", 9), queued("j"), queued("k", of=pod("p", priorityClassName="high")))
    settled(sim, node("n1", 1))
    assert (suspended(sim, "j"), suspended(sim, "k")) == (True, False)


def test_jobs_that_are_not_musters_to_resume_are_never_written_to(sim):
    child = queued("child")
    owner = {"apiVersion": "x/v1", "kind": "JobSet", "name": "s", "uid": "u", "controller": True}
    child["metadata"]["ownerReferences"] = [owner]
    foreign = queued("foreign", of=pod("p", scheduler="default-scheduler"))
    settled(sim, node("n1"), job("unlabelled", suspend=True), foreign, child, job("plain"))
    sim.advance(600)
    assert not job_patches(sim)


def test_a_job_beyond_the_size_limit_is_refused_quickly(sim):
    settled(sim, node("n1"), queued("j", 50_000_000))
    assert "gangs.maxSize" in said(sim, "Waiting")


@pytest.mark.parametrize("restart", [False, True])
def test_room_is_held_for_a_minute_while_the_pods_are_made(make_sim, restart):
    sim = make_sim(controllers=False)
    settled(sim, *queue(), node("n1", 2), queued("j", 2))
    settled(sim, pod("rival", priority=5))
    if restart:
        sim.restart()
    sim.advance(59)
    assert not suspended(sim)
    assert not sim.placed()
    sim.advance(2)
    assert sim.placed() == {"rival": "n1"}


def test_a_job_keeps_its_quota_between_its_pods(sim):
    settled(sim, *queue(cpu=1), node("n1", 8), queued("j", 1, completions=3))
    settled(sim, queued("urgent", of=pod("p", priority=5, preemptionPolicy="Never")))
    for _ in range(3):
        assert suspended(sim, "urgent")
        sim.finish(next(p for p in sim.list("Pod") if p["status"]["phase"] == "Running"))
        sim.settle()
    assert not suspended(sim, "urgent")


@pytest.mark.parametrize(
    "fate", [Fate.refuse(500), Fate.refuse(409), Fate.drop(), Fate.lose_reply(), Fate.slow_reply(3)]
)
def test_a_resume_that_goes_wrong_admits_neither_twice_nor_never(sim, fate):
    fates = iter([fate])
    sim.fate = lambda call: next(fates, None) if call.kind.name == "Job" and call.method == "PATCH" else None
    settled(sim, node("n1", 2), queued("j", 2), queued("k", 2))
    sim.advance(60)
    assert sorted([len(placed(sim, "j")), len(placed(sim, "k"))]) == [0, 2]
    assert [suspended(sim, "j"), suspended(sim, "k")].count(False) == 1


def test_a_job_that_was_never_suspended_lends_its_queue_to_its_pods(sim):
    settled(sim, *queue(cpu=2), node("n1", 8))
    sim.lag = lambda kind: 2 if kind == "Job.batch" else 0
    settled(sim, queued("j", 3, suspend=False, activeDeadlineSeconds=900))
    assert not sim.placed()
    sim.advance(3)
    assert (len(sim.placed()), len(sim.pending())) == (2, 1)
    standing = sim.cluster.standing(sim.cluster.pod_named("default", placed(sim)[0]))
    assert (standing.queue, standing.run_seconds) == ("q", 900)


def test_a_pod_whose_job_is_gone_is_not_kept_waiting(sim):
    orphan = pod("p")
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "gone", "uid": "u", "controller": True}
    orphan["metadata"]["ownerReferences"] = [owner]
    settled(sim, node("n1"), orphan)
    assert sim.placed() == {"p": "n1"}


def test_simulate_shows_what_becomes_of_suspended_jobs(tmp_path):
    shrinking = queued("fits", of=pod("p", 8, gpu=4), least={"cpu": "1", GPU: "1"})
    objects = [*queue(), node("n1", 64, gpu=2), shrinking, queued("big", 99), job("held", suspend=True)]
    (tmp_path / "in.json").write_text(json.dumps(objects))
    result = CliRunner().invoke(main, ["simulate", str(tmp_path / "in.json"), "-o", "json"])
    jobs = json.loads(result.stdout)["jobs"]
    assert jobs["default/fits"] == "resumed with 1 pod, shrunk: main: cpu 8 -> 4, nvidia.com/gpu 4 -> 2"
    assert jobs["default/big"].startswith("waits: ")
    assert jobs["default/held"] == "stays suspended: it has no queue label"


def test_a_jobs_last_pod_frees_its_room_before_the_status_says_so(sim):
    settled(sim, node("n1", 1), queued("j"))
    settled(sim, pod("next", labels={"muster.dev/queue": "q"}))
    sim.lag = lambda kind: 30 if kind == "Job.batch" else 0
    sim.finish(placed(sim)[0])
    sim.settle()
    assert sim.node_of("next") == "n1"


def test_pods_that_repel_each_other_are_sized_by_placing_them(sim):
    term = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "x"}}}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    member = pod("p", labels={"app": "x"}, affinity=apart)
    settled(sim, node("n1"), node("n2"), node("n3"), queued("j", 8, member, fewest=1))
    assert sim.get("Job/j")["spec"]["parallelism"] == len(placed(sim)) == 3


def test_devices_from_claim_templates_count_for_each_pod(sim):
    settled(sim, *queue(also={"gpu.deviceclass.resource.k8s.io/devices": 99}))
    settled(sim, devices.device_class(), *devices.machine("n1", 4), devices.template("two", 2))
    settled(sim, queued("j", 5, devices.user("p", templates=["two"]), fewest=1))
    sim.advance(5)
    assert sim.get("Job/j")["spec"]["parallelism"] == len(placed(sim)) == 2
    sim.finish(placed(sim)[0])
    sim.advance(5)
    assert not sim.pending()
