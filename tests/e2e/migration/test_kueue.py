"""To and from Kueue, on a real API server.

With MUSTER_KUEUE (its manager) and MUSTER_KUEUE_CRDS (the folder of its CRDs), also beside the real Kueue.
"""

import asyncio
import base64
import json
import os
import shutil
from pathlib import Path

import pytest

from benchmarks.kueue import Kueue
from muster.model.job_kind import built_in
from muster.model.kueue import WORKLOADS
from muster.sandbox.operators import Operators, open_crd
from tests.support import REPOSITORY, ApiError, condition, eventually
from tests.support import operators as shapes
from tests.support.builders import job, manifest, node
from tests.support.live import becomes, bound, is_refused
from tests.support.migration import actions, manage, release, start_default_scheduler, usual
from tests.support.quotas import charge, flavor, tenant

pytestmark = pytest.mark.needs_1_34

GROUP = "kueue.x-k8s.io"
KUEUE = f"{GROUP}/queue-name"
WORKLOAD = f"Workload.{GROUP}"
PYTORCH_JOB = next(each.watched for each in built_in() if each.kind == "PyTorchJob")
NOT_MOVED = {
    "matchExpressions": [
        {"key": "muster.dev/managed", "operator": "NotIn", "values": ["true"]},
        {
            "key": "kubernetes.io/metadata.name",
            "operator": "NotIn",
            "values": ["kube-system", "kueue-system"],
        },
    ]
}


def queued(name, pods=1, **options):
    return job(name, pods, usual(), labels={KUEUE: "q"}, **options)


def training(name, **options):
    """It has two pods."""
    of = shapes.template(scheduler="default-scheduler")
    return shapes.pytorch_job(name, 1, of, master=of, labels={KUEUE: "q"}, **options)


def webhooks(plane, selector=NOT_MOVED):
    """Under other names than Kueue's own, into which it would put another certificate."""
    port = json.loads((plane.directory / "kueue.json").read_text())["webhook"]["port"]
    authority = base64.b64encode((plane.directory / "ca.crt").read_bytes()).decode()

    def configuration(kind, verb, *operations):
        rule = {
            "apiGroups": ["batch"],
            "apiVersions": ["v1"],
            "operations": operations,
            "resources": ["jobs"],
        }
        hook = {
            "name": f"{verb[0]}job.kb.io",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{port}/{verb}-batch-v1-job", "caBundle": authority},
            "namespaceSelector": selector,
            "rules": [rule],
        }
        return manifest("admissionregistration.k8s.io/v1", kind, "kueue-jobs", webhooks=[hook])

    return (
        configuration("MutatingWebhookConfiguration", "mutate", "CREATE"),
        configuration("ValidatingWebhookConfiguration", "validate", "CREATE", "UPDATE"),
    )


async def suspends_new_jobs(cluster):
    try:
        return (await cluster.create(queued("probe"), dry_run=True))["spec"]["suspend"]
    except ApiError:
        return False


@pytest.fixture
async def restart_kueue(cluster):
    """Runs Kueue with its Job webhooks, and kube-scheduler. A stand-in makes the pods of PyTorchJobs."""
    manager, crds = os.environ.get("MUSTER_KUEUE"), os.environ.get("MUSTER_KUEUE_CRDS")
    if not (manager and crds):
        pytest.skip("needs MUSTER_KUEUE and MUSTER_KUEUE_CRDS")
    kueue = Kueue(Path(manager), Path(crds))
    await cluster.install_crds(*kueue.crds(), open_crd(PYTORCH_JOB))
    shutil.rmtree(cluster.plane.directory / "kueue-certificates", ignore_errors=True)
    integrations = {"frameworks": ["batch/job", "kubeflow.org/pytorchjob"]}
    children = await kueue.start(cluster, managedJobsNamespaceSelector=NOT_MOVED, integrations=integrations)
    # The benchmarks' kube-scheduler goes by another name.
    children.pop().kill()
    children.append(start_default_scheduler(cluster.plane))

    async def serves():
        children[0].check_running()
        return await suspends_new_jobs(cluster)

    async def restart():
        children[0].kill()
        children[0] = cluster.plane.supervisor.spawn("kueue", children[0].process.args)
        await eventually(serves, "Kueue's webhooks to answer", timeout=90)

    try:
        await cluster.add(*webhooks(cluster.plane))
        await eventually(serves, "Kueue's webhooks to answer", timeout=90)
        async with Operators(cluster, only=["PyTorchJob"]):
            yield restart
    finally:
        for child in children:
            child.kill()


async def in_kueue(cluster, **expected):
    """Waits until the unfinished Workloads are those of these Jobs, each admitted or not."""

    async def so():
        found = {
            each["metadata"]["ownerReferences"][0]["name"]: condition(each, "Admitted").get("status")
            == "True"
            for each in await cluster.list(WORKLOAD)
            if not condition(each, "Finished")
        }
        assert found == expected
        return True

    await eventually(so, f"Kueue to have {expected}")


async def running(cluster, name):
    return await cluster.list("Pod", labels=f"job-name={name}", fields="status.phase=Running")


async def finish(cluster, name, count):
    async def started():
        return len(found := await running(cluster, name)) >= count and found

    for each in (await eventually(started, f"{count} pod(s) of {name} to run"))[:count]:
        await cluster.finish(each)


async def completes(cluster, name):
    async def complete():
        return condition(found := await cluster.get(f"Job/{name}"), "Complete") and found

    assert not (await eventually(complete, f"{name} to complete"))["status"].get("failed")


async def guard_charges(cluster):
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/admission")
    forged = usual(annotations={"muster.dev/charge": "{}"})
    await eventually(lambda: is_refused(cluster, forged), "the policy to take effect")


async def test_a_move_from_the_real_kueue_and_back_loses_nothing(
    cluster, kubelets, start_muster, restart_kueue
):
    queues = [flavor(), *tenant("q", 3)]
    await cluster.add(node("n1", 20), *queues, *(each | {"apiVersion": Kueue.api_version} for each in queues))
    await guard_charges(cluster)
    await start_muster()
    await cluster.add(queued("early", 2, completions=3), queued("lasting"))
    await becomes(cluster, early=2, lasting=1)
    for name in ("first", "second", "third"):
        await cluster.create(queued(name, 2, annotations={f"{GROUP}/job-min-parallelism": "1"}))
    await in_kueue(cluster, early=True, lasting=True, first=False, second=False, third=False)

    # Waiting Jobs leave Kueue. Those that run use up muster's quota, and so does their next pod.
    await manage(cluster)
    await in_kueue(cluster, early=True, lasting=True)
    await eventually(lambda: cluster.events("Job/third", reason="Waiting"), "a verdict on the last Job")
    assert await bound(cluster) == {"early": 2, "lasting": 1}
    await finish(cluster, "early", 1)

    async def next_pod():
        return [each for each in await running(cluster, "early") if each["spec"]["schedulerName"] == "muster"]

    assert charge((await eventually(next_pod))[0])["clusterQueue"] == "q"
    assert await bound(cluster) == {"early": 2, "lasting": 1}

    # Kueue's quota is freed, and muster's goes to the first in line, which has to shrink.
    await finish(cluster, "early", 1)
    await becomes(cluster, early=1, lasting=1, first=1)
    await finish(cluster, "early", 1)
    await in_kueue(cluster, lasting=True)

    async def kueue_uses_one():
        [usage] = (await cluster.get(f"ClusterQueue.{GROUP}/q"))["status"]["flavorsUsage"]
        return usage["resources"][0]["total"] == "1"

    await eventually(kueue_uses_one)
    await becomes(cluster, lasting=1, first=1, second=1)
    await finish(cluster, "second", 1)
    await finish(cluster, "second", 1)
    await completes(cluster, "second")
    await becomes(cluster, lasting=1, first=1, third=1)
    await finish(cluster, "third", 1)
    await finish(cluster, "third", 1)
    await completes(cluster, "third")
    await cluster.add(queued("routed"), queued("waiting", 3))
    await becomes(cluster, lasting=1, first=1, routed=1)
    names = "lasting", "first", "routed"
    pods = {name: (await eventually(lambda: running(cluster, name)))[0] for name in names}  # noqa: B023

    # A webhook that still covers the namespace would not let the running Jobs be saved.
    await cluster.apply(webhooks(cluster.plane, {"matchExpressions": []})[1])
    await eventually(
        lambda: is_refused(cluster, queued("probe", annotations={f"{GROUP}/job-min-parallelism": "5"}))
    )
    assert "the namespace stays with muster" in await release(cluster, "--keep-suspended", code=1)
    await cluster.apply(webhooks(cluster.plane)[1])

    async def passes():
        return not await is_refused(
            cluster, queued("probe", annotations={f"{GROUP}/job-min-parallelism": "5"})
        )

    await eventually(passes, "the webhook to leave the namespace out")

    preview = await release(cluster, "--keep-suspended", "--dry-run")
    steps = await release(cluster, "--keep-suspended")
    assert sorted(map(str, preview)) == sorted(map(str, steps))
    assert sorted((step["object"], step["action"]) for step in steps) == [
        ("Job/first", "kept"),
        ("Job/first", "relabelled"),
        ("Job/routed", "relabelled"),
        ("Job/waiting", "queued"),
        ("Namespace/default", "released"),
    ]
    await in_kueue(cluster, lasting=True, waiting=False)

    # Kueue looks at every Job when it starts. It has done so by the time that it admits a new one.
    await restart_kueue()
    await cluster.create(queued("late"))
    await becomes(cluster, lasting=1, first=1, routed=1, late=1)
    for name, before in pods.items():
        assert [each["metadata"]["uid"] for each in await running(cluster, name)] == [
            before["metadata"]["uid"]
        ]
    for name in ("late", "lasting", "routed", "first", "first"):
        await finish(cluster, name, 1)
    await becomes(cluster, waiting=3)
    await finish(cluster, "waiting", 3)
    for name in (*names, "waiting"):
        await completes(cluster, name)
    assert not await cluster.events(reason="Stopped")


async def test_operators_jobs_move_from_the_real_kueue_and_back(
    cluster, kubelets, start_muster, restart_kueue
):
    queues = [flavor(), *tenant("q", 4)]
    await cluster.add(node("n1", 20), *queues, *(each | {"apiVersion": Kueue.api_version} for each in queues))
    await guard_charges(cluster)
    await start_muster()
    await cluster.add(training("early"), training("lasting"))
    await becomes(cluster, early=2, lasting=2)
    await cluster.add(training("first"), training("second"))
    await in_kueue(cluster, early=True, lasting=True, first=False, second=False)

    await manage(cluster)
    await in_kueue(cluster, early=True, lasting=True)
    assert await bound(cluster) == {"early": 2, "lasting": 2}
    for each in await cluster.list("Pod", labels="training.kubeflow.org/job-name=early"):
        await cluster.finish(each)
    await becomes(cluster, lasting=2, first=2)
    await in_kueue(cluster, lasting=True)

    assert actions(await release(cluster, "--keep-suspended"), "PyTorchJob") == {
        "PyTorchJob/first": "relabelled",
        "PyTorchJob/second": "queued",
    }
    await becomes(cluster, lasting=2, first=2, second=2)
    await restart_kueue()
    await cluster.create(training("late"))
    await in_kueue(cluster, lasting=True, second=True, late=False)
    assert await bound(cluster) == {"lasting": 2, "first": 2, "second": 2}
    assert not await cluster.events(reason="Stopped")


async def test_release_resumes_an_operators_job_that_waits(cluster, kubelets, start_muster):
    await cluster.install_crds(open_crd(PYTORCH_JOB))
    await cluster.add(node("n1"), flavor(), *tenant("q", 1))
    await manage(cluster)
    await start_muster()
    await cluster.add(
        training("waits"), shapes.pytorch_job("pinned"), training("other") | {"metadata": {"name": "other"}}
    )
    await eventually(lambda: cluster.events("PyTorchJob/waits", "Waiting"), "a verdict")
    expected = {"PyTorchJob/waits": "kept", "PyTorchJob/pinned": "resubmit"}
    assert actions(await release(cluster, "--keep-suspended"), "PyTorchJob") == expected
    assert actions(await release(cluster), "PyTorchJob") == expected | {"PyTorchJob/waits": "resumed"}
    jobs = await cluster.list("PyTorchJob")
    assert [each["metadata"]["name"] for each in jobs if not shapes.is_suspended(each)] == ["waits"]


@pytest.mark.parametrize("kueue", ["answers", "is down"])
async def test_release_says_queued_only_of_what_kueue_has_taken(cluster, kubelets, start_muster, kueue):
    await cluster.install_crds(open_crd(WORKLOADS[0]))
    await cluster.add(node("n1"), flavor(), *tenant("q", 1))
    await guard_charges(cluster)
    await manage(cluster)
    await start_muster()
    await cluster.create(queued("runs"))
    await becomes(cluster, runs=1)
    await cluster.create(job("waits", 1, usual(), labels={"muster.dev/queue": "q"}))

    async def make_workload():
        async def handed_over():
            found = await cluster.get("Job/waits")
            return KUEUE in found["metadata"]["labels"] and found["metadata"]

        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "waits", "controller": True}
        workload = manifest(Kueue.api_version, "Workload", "w", namespace="default")
        workload["metadata"]["ownerReferences"] = [owner | {"uid": (await eventually(handed_over))["uid"]}]
        if kueue == "answers":
            await cluster.create(workload)

    steps, _ = await asyncio.gather(release(cluster, "--keep-suspended"), make_workload())
    waits = "queued" if kueue == "answers" else "kept"
    assert actions(steps, "Job") == {"Job/runs": "relabelled", "Job/waits": waits}
    runs = await cluster.get("Job/runs")
    assert (runs["metadata"]["labels"], runs["spec"]["suspend"]) == ({"muster.dev/queue": "q"}, False)
    with pytest.raises(ApiError, match="cannot change its queue"):
        await cluster.label("Job/runs", {"muster.dev/queue": "other"})
    again = {} if kueue == "answers" else {"Job/waits": "resumed"}
    assert actions(await release(cluster), "Job") == again
