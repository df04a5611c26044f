"""Operators' kinds on a real API server. A stand-in makes their pods."""

import json

import msgspec
import pytest
import yaml

from muster.model.job_kind import JobKind, built_in
from muster.sandbox.bundled import bundled, read_manifests
from muster.sandbox.operators import Operators, open_crd
from tests.support import REPOSITORY, ApiError, eventually, quotas, shared
from tests.support import operators as shapes
from tests.support.builders import node
from tests.support.commands import spawn
from tests.support.jobs import queue
from tests.support.live import becomes
from tests.support.operators import SIMULATION, SIMULATIONS, is_suspended

CONFIG = {"jobKinds": [SIMULATION]}
REAL = [
    "jobset.x-k8s.io_jobsets",
    "kubeflow.org_mpijobs",
    "kubeflow.org_pytorchjobs",
    "ray.io_rayclusters",
    "ray.io_rayjobs",
]


@pytest.fixture
def config_file(tmp_path):
    (path := tmp_path / "muster.yaml").write_text(yaml.safe_dump(CONFIG))
    return path


async def muster(cluster, *arguments):
    where = [] if arguments[0] == "routing" else [f"--kubeconfig={cluster.plane.kubeconfig}"]
    _, out, err = await spawn(*arguments, *where)
    assert out, err
    return out


async def finding(cluster, config_file):
    checks = json.loads(await muster(cluster, "doctor", "--config", config_file, "-o", "json"))["checks"]
    return next(
        f"{each['status']}: {each['detail']}" for each in checks if each["check"] == "kind Simulation"
    )


async def manage(cluster, probe):
    await cluster.label("Namespace/default", {"muster.dev/managed": "true"})

    async def suspends():
        return is_suspended(await cluster.create(probe, dry_run=True))

    await eventually(suspends, "the policies to take effect")


async def test_a_configured_kind_whose_crd_and_rights_come_later(
    cluster, kubelets, start_muster, config_file
):
    await kubelets.register(node("n", 8))
    await cluster.add(*queue(cpu=3))
    scheduler = await start_muster(CONFIG)
    assert (await finding(cluster, config_file)).startswith(
        "warning: simulations of example.com/v1 are not served"
    )

    await cluster.install_crds(*SIMULATIONS)
    await eventually(lambda: "may not list and watch" in scheduler.log, "muster to say what it lacks")
    assert "simulations.example.com" in scheduler.log
    assert "may not get simulations.example.com" in await finding(cluster, config_file)
    await cluster.create(quotas.queued("first", "q", 2))
    await becomes(cluster, first=1)

    await cluster.kubectl(
        "apply", "-f-", stdin=await muster(cluster, "routing", "--config", config_file, "--no-suspend")
    )
    async with Operators(cluster, [msgspec.convert(SIMULATION, JobKind)], only=["Simulation"]):
        await cluster.create(shapes.simulation("j"))
        await eventually(lambda: cluster.events("Simulation/j", "Waiting"), "a verdict")
        told = json.loads(
            await muster(cluster, "explain", "simulation/j", "--config", config_file, "-o", "json")
        )
        assert told["suspended"]
        assert "too little unused quota" in told["waiting"][0]["why"]
        await cluster.finish("first")
        await becomes(cluster, j=2)
    assert await finding(cluster, config_file) == "ok: it can be queued"

    config_file.write_text(config_file.read_text().replace("spec.replicas", "spec.replica"))
    assert "podSets[0].count is spec.replica, and the CRD has no such field" in await finding(
        cluster, config_file
    )


@pytest.mark.needs_1_34
async def test_the_generated_policy_suspends_a_configured_kind(cluster, config_file):
    await cluster.install_crds(*SIMULATIONS)
    printed = await muster(cluster, "routing", "--config", config_file, "--policy-version=v1beta1")
    await cluster.kubectl("apply", "-f-", stdin=printed)
    await manage(cluster, shapes.simulation("j", suspend=False))
    assert not is_suspended(
        await cluster.create(shapes.simulation("j", suspend=False, labels={}), dry_run=True)
    )


@pytest.mark.needs_1_34
async def test_which_built_in_jobs_are_suspended(cluster):
    await cluster.install_crds(*(open_crd(each.watched) for each in built_in()))
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/overlays/routing-v1beta1")
    labels = {"kueue.x-k8s.io/queue-name": "q"}

    def made(kind, owner=None, **spec):
        owners = [
            {"apiVersion": "a.b/v1", "kind": owner, "name": "o", "uid": "u", "controller": True}
        ] * bool(owner)
        (described,) = (each for each in built_in() if each.kind == kind)
        metadata = {"name": "j", "labels": labels, "ownerReferences": owners}
        return {"apiVersion": described.api_version, "kind": kind, "metadata": metadata, "spec": spec}

    for each in built_in():
        await manage(cluster, made(each.kind, "Workflow", shutdownAfterJobFinishes=True))
    for left in (
        made("RayJob"),
        made("RayJob", shutdownAfterJobFinishes=True, clusterSelector={"a": "b"}),
        made("RayCluster", "RayJob"),
        made("RayCluster", "RayService"),
        made("JobSet", "TrainJob"),
    ):
        assert not is_suspended(await cluster.create(left, dry_run=True)), left


async def test_a_brief_refusal_does_not_make_muster_forget_a_kind(cluster, proxy, start_muster):
    """A server that restarts refuses every watch for a moment."""
    await cluster.install_crds(open_crd(built_in()[0].watched))
    await cluster.add(node("n"), *queue())
    scheduler = await start_muster({"client": {"watchTimeoutSeconds": 1}}, proxy=proxy)
    refusal = proxy.refuse("GET", "/jobsets", 403, times=2)
    await eventually(lambda: refusal.count == 2, "both refusals")
    job = await cluster.create(shapes.job_set("j", shapes.replicated("a")))
    await eventually(lambda: cluster.events(job, "Admitted"), "its admission")
    assert "going on without" not in scheduler.log


async def test_only_muster_may_admit_a_job(cluster, start_muster):
    await cluster.install_crds(open_crd(built_in()[0].watched))
    await cluster.add(
        node("n"), *queue(), *(e for e in bundled("admission") if "operator" in e["metadata"]["name"])
    )
    probe = await cluster.create(shapes.job_set("probe", labels={}))

    async def refused(target, **metadata):
        try:
            await cluster.request(
                "PATCH",
                await cluster.path(target),
                {"metadata": metadata},
                params={"dryRun": "All"},
                content_type="application/merge-patch+json",
            )
        except ApiError as error:
            return error.status == 403
        return False

    mark = {"muster.dev/admitted": probe["metadata"]["uid"]}
    await eventually(lambda: refused(probe, annotations=mark), "the policy to take effect")
    await start_muster()
    job = await cluster.create(shapes.job_set("j", shapes.replicated("a")))
    await eventually(lambda: cluster.events(job, "Admitted"), "its admission")
    assert await refused(job, annotations={"muster.dev/admission": "{}"})
    assert await refused(job, labels={"muster.dev/queue": "other"})
    assert not await refused(job, labels={"team": "a"})
    copied = (await cluster.get(job))["metadata"]["annotations"]
    assert not await refused(probe, annotations=copied), "an operator may copy them to a job's parts"


@pytest.mark.needs_1_34
async def test_kueues_samples_run_unchanged_with_the_real_crds(cluster, kubelets, start_muster):
    folder = shared("peers/examples/kueue-operators")
    names = "sample-jobset", "sample-mpijob", "sample-pytorchjob", "ray-job-sample", "ray-cluster-sample"
    samples = [read_manifests([folder / f"{name}.yaml"])[0] for name in (*names, "sample-sparkapplication")]
    await cluster.install_crds(*shapes.real_crds(*REAL))
    await kubelets.register(node("n", 64, "256Gi"))
    await cluster.add(*queue("user-queue", cpu=0))
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/overlays/routing-v1beta1")
    async with Operators(cluster, only=[each["kind"] for each in samples]):
        await cluster.create({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "spark"}})
        await start_muster()
        for each in samples:
            each["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "user-queue"
            await manage(cluster, each)
        for job in await cluster.add(*samples):
            (event, *_) = await eventually(lambda job=job: cluster.events(job, "Waiting"), "a verdict")
            assert "ClusterQueue user-queue" in event["message"]
        assert await cluster.list("Pod") == []

        await cluster.patch(raised := queue("user-queue", cpu=64)[1], {"spec": raised["spec"]})

        async def all_run():
            pods = await cluster.list("Pod", fields="status.phase=Running")
            return len(pods) == 15 and pods

        pods = await eventually(all_run, "all of their pods to run")
    assert {quotas.charge(each)["clusterQueue"] for each in pods} == {"user-queue"}
