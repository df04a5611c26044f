"""What the descriptions make of operators' objects."""

import msgspec
import pytest

from muster.controllers.jobs.kinds import Kinds
from muster.inputs import InputError
from muster.inputs.config import parse_config
from muster.migration import job_kinds
from muster.model.job_kind import CustomObject, JobKind, built_in
from muster.sandbox.bundled import bundled, read_manifests
from tests.support import REPOSITORY, shared
from tests.support import operators as shapes
from tests.support.operators import SIMULATION, replicated, template


def read(job, configured=(), others=()):
    found = {(o["kind"], o["metadata"]["name"]): msgspec.convert(o, CustomObject) for o in others}
    described = msgspec.convert(configured, list[JobKind])
    kinds = Kinds(described, lambda kind, key: found.get((kind.name, key.removeprefix("default/"))))
    (kind,) = (each for each in kinds.described if each.name == job["kind"])
    return kinds.read(kind, msgspec.convert(job, CustomObject))


def counts(job):
    assert not job.problem
    return {each.name: each.count for each in job.templates}


def requests(job, name):
    (spec,) = (each.spec for each in job.templates if each.name == name)
    return [each["resources"].get("requests") or each["resources"]["limits"] for each in spec["containers"]]


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        ("sample-jobset", {"workers": 1, "driver": 1}),
        ("sample-mpijob", {"Launcher": 1, "Worker": 2}),
        ("sample-pytorchjob", {"Master": 1, "Worker": 1}),
        ("ray-job-sample", {"headgroup": 1, "small-group": 1, "submitter": 1}),
        ("ray-cluster-sample", {"headgroup": 1, "small-group": 1}),
        ("sample-sparkapplication", {"driver": 1, "executor": 2}),
    ],
)
def test_kueues_samples(sample, expected):
    job = read_manifests([shared("peers/examples/kueue-operators", f"{sample}.yaml")])[0]
    assert counts(read(job)) == expected


def test_a_job_set_runs_replicas_times_the_lesser_of_parallelism_and_completions():
    wide, long = replicated("wide", 4, replicas=3), replicated("long", 2, replicas=2)
    wide["template"]["spec"]["completions"], long["template"]["spec"]["completions"] = 2, 5
    job = read(shapes.job_set("j", wide, long))
    assert counts(job) == {"wide": 6, "long": 4}
    assert [job.pods_wanted(job.templates[1], done) for done in (0, 6, 7, 10)] == [4, 4, 3, 0]
    labels = {"jobset.sigs.k8s.io/job-index": "2", "batch.kubernetes.io/job-completion-index": "1"}
    assert job.templates[0].rank_of(labels) == 5
    assert job.templates[0].rank_labels(5) == labels


@pytest.mark.parametrize(
    ("group", "workers"),
    [({"numOfHosts": 4}, 8), ({"minReplicas": 3}, 3), ({"maxReplicas": 1}, 1), ({"suspend": True}, None)],
)
def test_rays_workers(group, workers):
    assert counts(read(shapes.ray_cluster("r", 2, group=group))).get("gpu") == workers


def test_what_ray_adds_to_its_head():
    made = shapes.ray_job("r", submissionMode="SidecarMode")
    made["spec"]["rayClusterSpec"]["enableInTreeAutoscaling"] = True
    job = read(made)
    assert counts(job) == {"headgroup": 1, "gpu": 2}
    assert requests(job, "headgroup")[1:] == [
        {"cpu": "500m", "memory": "512Mi"},
        {"cpu": "500m", "memory": "200Mi"},
    ]


@pytest.mark.parametrize(
    ("spec", "executor", "memory"),
    [
        ({}, {}, "1408Mi"),
        ({}, {"memory": "10g"}, "11264Mi"),
        ({"type": "Python"}, {"memory": "10g"}, "14336Mi"),
        ({"memoryOverheadFactor": "0.5"}, {"memory": "2048m"}, "3072Mi"),
        ({}, {"memory": "1g", "memoryOverhead": "100"}, "1124Mi"),
    ],
)
def test_sparks_memory(spec, executor, memory):
    spec = {"driver": {}, "executor": {"instances": 3, "cores": 2, **executor}, **spec}
    job = read({"kind": "SparkApplication", "spec": spec})
    assert counts(job) == {"driver": 1, "executor": 3}
    assert requests(job, "executor") == [{"cpu": 2, "memory": memory}]


def test_a_train_job_has_its_runtimes_pods_with_its_own_sizes_and_patches():
    node = replicated("node")
    node["template"]["metadata"] = {"labels": {"trainer.kubeflow.org/trainjob-ancestor-step": "trainer"}}
    node["template"]["spec"]["template"]["spec"]["containers"][0]["name"] = "node"
    spec = {"mlPolicy": {"numNodes": 2}, "template": {"spec": {"replicatedJobs": [replicated("data"), node]}}}
    runtime = {"kind": "ClusterTrainingRuntime", "metadata": {"name": "torch"}, "spec": spec}
    made = {"kind": "TrainJob", "spec": {"runtimeRef": {"name": "torch"}}}
    assert "its ClusterTrainingRuntime torch does not exist" in read(made).problem
    assert counts(read(made, others=[runtime])) == {"data": 1, "node": 2}

    patch = {"name": "node", "template": {"spec": {"template": {"spec": {"nodeSelector": {"a": "b"}}}}}}
    made["spec"]["runtimePatches"] = [
        {"trainingRuntimeSpec": {"template": {"spec": {"replicatedJobs": [patch]}}}}
    ]
    made["spec"]["trainer"] = {"numNodes": 5, "resourcesPerNode": {"requests": {"cpu": "7"}}}
    job = read(made, others=[runtime])
    assert (counts(job), requests(job, "node")) == ({"data": 1, "node": 5}, [{"cpu": "7"}])
    assert job.templates[1].spec["nodeSelector"] == {"a": "b"}


@pytest.mark.parametrize(
    ("job", "status", "ended"),
    [
        (shapes.ray_job("r"), {"jobDeploymentStatus": "Retrying", "jobStatus": "FAILED"}, False),
        (shapes.ray_job("r"), {"jobDeploymentStatus": "Complete"}, True),
        (shapes.mpi_job("m"), {"conditions": [{"type": "Failed", "status": "False"}]}, False),
        (shapes.mpi_job("m"), {"conditions": [{"type": "Succeeded", "status": "True"}]}, True),
        ({"kind": "SparkApplication"}, {"applicationState": {"state": "SUBMISSION_FAILED"}}, False),
        ({"kind": "SparkApplication"}, {"applicationState": {"state": "FAILED"}}, True),
    ],
)
def test_ends(job, status, ended):
    assert read(job | {"status": status}).ended == ended


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"template": None}, "spec.template is no pod template: there is nothing"),
        ({"template": {"spec": {"containers": "x"}}}, "spec.template is no pod template"),
        ({"replicas": None}, "there is no count at spec.replicas"),
        ({"replicas": "2"}, "spec.replicas must be a whole number"),
        ({"replicas": -1}, "spec.replicas must be a whole number"),
    ],
)
def test_an_object_that_its_description_does_not_fit_names_the_kind_and_the_path(changes, problem):
    made = shapes.simulation("s")
    made["spec"] |= changes
    assert f"cannot read this Simulation: {problem}" in read(made, [SIMULATION]).problem


def test_the_number_of_pod_sets_is_limited():
    job = read(shapes.job_set("j", *(replicated(f"r{n}", of=template()) for n in range(65))))
    assert "the limit is 64" in job.problem


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"suspend": "spec.paused || x"}, "Simulation: suspend must be a field's path"),
        ({"podSets": []}, "Simulation: it needs podSets"),
        (
            {"podSets": [{"name": "a", "template": "spec..x"}]},
            r"Simulation: podSets\[0\].template is not.*spec\.\.x",
        ),
        ({"podSets": [{"template": "spec.x"}]}, "Simulation: each of its podSets needs a name"),
        ({"apiVersion": "batch/v1"}, "Simulation: apiVersion must be a custom kind's"),
        ({"requires": ["a' || true"]}, "Simulation: requires and unless"),
        ({"suspends": "spec.x"}, "suspends"),
    ],
)
def test_a_wrong_description_is_refused(changes, problem):
    with pytest.raises(InputError, match=problem):
        parse_config(msgspec.json.encode({"jobKinds": [SIMULATION | changes]}).decode(), "config")


def test_code_that_is_not_installed_is_named():
    with pytest.raises(ValueError, match="Simulation: expand: no entry point 'nothing'"):
        read(shapes.simulation("s"), [SIMULATION | {"expand": "nothing"}])


def test_the_install_has_for_the_built_in_kinds_what_is_generated_for_others():
    kinds = built_in()
    guard = job_kinds.guard(kinds, "muster-operator-jobs", "muster-system")
    routing = job_kinds.routing(kinds, kinds, "muster-route-operator-jobs", "muster-system")
    assert read_manifests([REPOSITORY / "manifests/admission/operators.yaml"]) == guard
    assert read_manifests([REPOSITORY / "manifests/routing/operators.yaml"]) == routing
    rules = [
        rule
        for each in bundled("rbac")
        if each["metadata"]["name"] == "muster"
        for rule in each.get("rules", ())
    ]
    granted = {
        (v, g, r)
        for rule in rules
        for g in rule["apiGroups"]
        for r in rule["resources"]
        for v in rule["verbs"]
    }
    assert set(job_kinds.rights(kinds)) <= granted
