"""Jobs on a real API server, with the real Job controller."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from muster.controllers.jobs.record import ORIGINAL_SIZE, ROUTED_FROM
from muster.model.labels import MANAGED
from muster.sandbox.bundled import bundled, read_manifests
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.scheduler import Scheduler
from tests.support import REPOSITORY, ApiError, condition, eventually
from tests.support.builders import GPU, node, pod
from tests.support.commands import run
from tests.support.jobs import MAX_EXEC_TIME, MIN_PARALLELISM, queue, queued, resources_of
from tests.support.proxy import Proxy
from tests.support.resizing import allow_resizing

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
IN_QUEUE = {"muster.dev/queue": "q"}


async def running(cluster, name, count):
    async def found():
        pods = await cluster.list("Pod", "default", labels=f"job-name={name}", fields="status.phase=Running")
        pods = [each for each in pods if "deletionTimestamp" not in each["metadata"]]
        return len(pods) == count and (pods or True)

    return await eventually(found, f"{count} running pods of {name}")


async def said(cluster, name, reason):
    events = await eventually(lambda: cluster.events(f"Job/{name}", reason=reason), f"{reason} on {name}")
    return events[-1].get("note") or events[-1]["message"]


async def test_a_job_is_admitted_preempted_and_resumed_at_no_cost(cluster, kubelets, start_muster):
    await cluster.add(*bundled("admission"), *queue(**PREEMPTING), node("n1", 4))
    muster = await start_muster()
    created = await cluster.create(queued("j", 6, fewest=3, backoffLimit=0))
    await running(cluster, "j", 4)
    assert await said(cluster, "j", "Admitted") == "Resumed with 4 pods, shrunk: parallelism 6 -> 4"

    await cluster.create(pod("urgent", 2, priority=100, labels=IN_QUEUE))
    await cluster.wait_bound("urgent")
    await running(cluster, "j", 0)
    assert "2 of 3 members fit" in await said(cluster, "j", "Waiting")
    muster.kill()
    await cluster.create(node("n2", 4))
    await muster.start()
    await running(cluster, "j", 6)

    await cluster.patch("Job/j", {"spec": {"suspend": True}})
    await said(cluster, "j", "LeftSuspended")
    await cluster.create(queued("next", 6))
    await running(cluster, "next", 6)
    job = await cluster.get("Job/j")
    assert job["spec"]["suspend"]
    assert job["metadata"]["uid"] == created["metadata"]["uid"]
    assert not job["status"].get("failed")


async def test_a_server_that_refuses_to_resize_leaves_the_job_whole(cluster, kubelets, start_muster):
    await cluster.add(*queue(), node("n1", 64, gpu=2))
    await start_muster({"plugins": {"args": {"jobs": {"revealAfterSeconds": 1}}}})
    created = await cluster.create(queued("j", of=pod("p", 8, gpu=4), least={"cpu": "1", GPU: "1"}))
    assert "Kubernetes 1.36" in await said(cluster, "j", "ResizeUnsupported")

    (waiting,) = await eventually(lambda: cluster.list("Pod", "default"))
    await cluster.wait_unschedulable(waiting, saying=f"Insufficient {GPU}", reason="Unschedulable")
    await cluster.create(node("n2", 8, gpu=4))
    assert await cluster.wait_bound(waiting) == "n2"
    job = await cluster.get("Job/j")
    assert job["metadata"]["uid"] == created["metadata"]["uid"]
    assert job["spec"]["template"] == created["spec"]["template"]


@pytest.fixture
async def resizable():
    """A cluster, and a proxy that lets Jobs be resized. The Job controller goes through the proxy."""
    with ExitStack() as stack:
        plane = await asyncio.to_thread(stack.enter_context, ControlPlane(controllers=False))
        proxy = Proxy(plane)
        await proxy.start()
        try:
            async with Cluster(plane) as cluster, Kubelets(cluster):
                allow_resizing(proxy, cluster)
                flags = ["--controllers=job-controller", "--leader-elect=false", "--secure-port=0"]
                flags += [f"--kubeconfig={proxy.kubeconfig}", "--kube-api-content-type=application/json"]
                plane.supervisor.spawn("job-controller", [plane.binary("kube-controller-manager"), *flags])
                yield cluster, proxy
        finally:
            await proxy.close()


async def test_a_job_is_resized_in_place_and_grows_back(resizable):
    cluster, proxy = resizable
    await cluster.add(*queue(**PREEMPTING), node("n1", 64, gpu=2))
    muster = Scheduler(cluster.plane, kubeconfig=proxy.kubeconfig)
    await muster.start()

    job = queued("j", of=pod("p", 8, gpu=4), least={"cpu": "1", GPU: "1"}, backoffLimit=0)
    uid = (await cluster.create(job))["metadata"]["uid"]
    (small,) = await running(cluster, "j", 1)
    assert small["spec"]["containers"][0]["resources"] == {
        "requests": {"cpu": "4", GPU: "2"},
        "limits": {GPU: "2"},
    }

    await cluster.create(pod("urgent", gpu=2, priority=100, labels=IN_QUEUE))
    await cluster.wait_bound("urgent")
    await cluster.create(node("n2", 64, gpu=8))
    (large,) = await running(cluster, "j", 1)
    assert large["spec"]["containers"][0]["resources"]["requests"] == {"cpu": "8", GPU: "4"}
    await cluster.finish(large)

    async def complete():
        job = await cluster.get("Job/j")
        return condition(job, "Complete") and job

    job = await eventually(complete)
    assert (job["metadata"]["uid"], job["status"].get("failed")) == (uid, None)
    assert "Traceback" not in muster.log


@pytest.mark.needs_1_34
@pytest.mark.parametrize("keep_suspended", [False, True])
async def test_release_restores_the_requests_of_a_resized_job_once_it_is_stopped(resizable, keep_suspended):
    cluster, proxy = resizable
    await cluster.add(*queue(**PREEMPTING), node("n1", 64, gpu=2))
    muster = Scheduler(cluster.plane, kubeconfig=proxy.kubeconfig)
    await muster.start()
    await cluster.label("Namespace/default", {MANAGED: "true"})
    routed = pod("p", 8, gpu=4, labels={ROUTED_FROM: "default-scheduler"})
    original = await cluster.create(queued("j", of=routed, least={"cpu": "1", GPU: "1"}, backoffLimit=0))
    await running(cluster, "j", 1)
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/overlays/routing-v1beta1")

    async def release(*flags):
        result = await run(proxy.kubeconfig, "release", "-n", "default", "-o", "json", *flags)
        assert result.exit_code == 0, result.output
        steps = json.loads(result.stdout)["steps"]
        return [(step["action"], step["detail"]) for step in steps if step["object"] == "Job/j"]

    running_on = "kept", f"it goes on at its smaller size (main: cpu 8 -> 4, {GPU} 4 -> 2)"
    assert await release("--dry-run") == [running_on]

    await cluster.create(pod("urgent", gpu=2, priority=100, labels=IN_QUEUE))
    await cluster.wait_bound("urgent")
    steps = await release(*["--keep-suspended"] * keep_suspended)
    assert steps[0] == ("restored" if keep_suspended else "resumed", f"main: cpu 4 -> 8, {GPU} 2 -> 4")
    job = await cluster.get("Job/j")
    assert job["spec"]["suspend"] == keep_suspended
    assert ORIGINAL_SIZE not in job["metadata"]["annotations"]

    muster.kill()
    await cluster.patch("Job/j", {"spec": {"suspend": False}})
    (waiting,) = await eventually(lambda: cluster.list("Pod", "default", labels="job-name=j"))
    assert waiting["spec"]["containers"][0]["resources"] == resources_of(original)


async def test_malformed_annotations_are_refused_with_the_right_form(cluster):
    await cluster.add(*read_manifests([REPOSITORY / "manifests/admission/jobs.yaml"]))

    async def refusal(**options):
        try:
            await cluster.create(queued("j", 4, **options), dry_run=True)
        except ApiError as error:
            return str(error)
        return ""

    def minimums(text):
        return refusal(annotations={"muster.dev/min-resources": text})

    await eventually(lambda: minimums("4"))
    for text in ("", "cpu=4", "{}", '{"cpu": "4"}', '{"main": {"cpu": "four"}}', '{"main": {"cpu": "0"}}'):
        assert '{"train": {"cpu": "4", "nvidia.com/gpu": "2"}}' in await minimums(text), text
    assert "it has: main" in await minimums('{"train": {"cpu": "4"}}')
    for text in ('{"main":{"cpu":0.5}}', '{\n "main": {"cpu": "0.25", "memory": "1.5Gi", "a.io/b": 2}\n}\n'):
        assert await minimums(text) == ""
    assert 'as in "2"' in await refusal(annotations={MIN_PARALLELISM: "0"})
    assert 'as in "3600"' in await refusal(labels={MAX_EXEC_TIME: "1h"})
    assert await refusal(of=pod("p", scheduler="other"), labels={MAX_EXEC_TIME: "1h"}) == ""

    await cluster.create(queued("j", labels={MAX_EXEC_TIME: "60"}, fewest=1))
    await cluster.patch("Job/j", {"metadata": {"labels": {MAX_EXEC_TIME: "90"}}, "spec": {"suspend": False}})
    with pytest.raises(ApiError, match="only while the Job is suspended"):
        await cluster.patch("Job/j", {"metadata": {"labels": {MAX_EXEC_TIME: None}}})
