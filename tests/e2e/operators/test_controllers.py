"""Queueing, start, preemption, resumption and end, under the operators' own controllers.

Each is given by the path of its program: MUSTER_JOBSET, MUSTER_MPI_OPERATOR and MUSTER_KUBERAY.
"""

import json
import os
import shutil

import pytest
from aiohttp import web

from muster.model.objects import Kind
from muster.sandbox.bundled import bundled, read_manifests
from muster.sandbox.operators import open_crd
from tests.support import condition, eventually, next_second, quotas, shared
from tests.support import operators as shapes
from tests.support.builders import node
from tests.support.jobs import queue
from tests.support.live import becomes
from tests.support.operators import is_suspended, real_crds, replicated


@pytest.fixture
def spawn(cluster):
    started = []

    def spawn(variable, *arguments, **env):
        env |= {"KUBECONFIG": str(cluster.plane.kubeconfig)}
        started.append(cluster.plane.supervisor.spawn(variable, [os.environ[variable], *arguments], env))

    yield spawn
    for child in started:
        print(child.log[-2500:])
        child.kill()


def needs(variable):
    return pytest.mark.skipif(variable not in os.environ, reason=f"needs {variable}")


async def live_through(cluster, kubelets, start_muster, made, end):
    """The job has three pods of 1 CPU, of which one comes late. Its queue has exactly 3."""
    await kubelets.register(node("n", 8))
    await cluster.add(*queue(cpu=3, preemption={"withinClusterQueue": "LowerPriority"}))
    await cluster.add(*(e for e in bundled("admission") if "quota" not in e["metadata"]["name"]))
    await start_muster()
    await cluster.create(quotas.queued("first", "q"))
    await becomes(cluster, first=1)
    job = await cluster.create(made)
    await eventually(lambda: cluster.events(job, "Waiting"), "a verdict")
    assert len(await cluster.list("Pod")) == 1
    await next_second(cluster, job)
    await cluster.create(quotas.queued("later", "q", 3))
    await cluster.finish("first")
    await becomes(cluster, j=3)

    await cluster.create(quotas.queued("urgent", "q", 1, priority=9))
    await becomes(cluster, urgent=1)
    assert is_suspended(await cluster.get(job))

    await cluster.finish("urgent")
    await becomes(cluster, j=3)
    await end(job)
    await becomes(cluster, later=1)
    assert await cluster.events(job, "Requeued") == []


async def finish(cluster, labels, count, phase="Succeeded"):
    async def running():
        pods = await cluster.list("Pod", labels=labels, fields="status.phase=Running")
        return len(pods) == count and pods

    for each in await eventually(running, f"{count} of {labels} to run"):
        await cluster.finish(each, phase)


async def has(cluster, job, name):
    async def reached():
        return condition(await cluster.get(job), name).get("status") == "True"

    await eventually(reached, name)


@needs("MUSTER_JOBSET")
async def test_jobset(cluster, kubelets, start_muster, spawn, tmp_path):
    await cluster.install_crds(*real_crds("jobset.x-k8s.io_jobsets"))
    for suffix in ("crt", "key"):
        shutil.copy(cluster.plane.directory / f"server.{suffix}", tmp_path / f"tls.{suffix}")
    port = cluster.plane.supervisor.reserve_port
    config = {
        "apiVersion": "config.jobset.x-k8s.io/v1alpha1",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": f"127.0.0.1:{port()}"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": port(), "certDir": str(tmp_path)},
        "leaderElection": {"leaderElect": False},
        "internalCertManagement": {"enable": False},
    }
    (tmp_path / "config.json").write_text(json.dumps(config))
    spawn("MUSTER_JOBSET", f"--config={tmp_path / 'config.json'}")

    async def restart_and_end(job):
        await finish(cluster, "jobset.sigs.k8s.io/replicatedjob-name=work", 2, "Failed")
        await finish(cluster, "jobset.sigs.k8s.io/restart-attempt=1", 3)
        await has(cluster, job, "Completed")

    late = replicated("work", 1, replicas=2, dependsOn=[{"name": "lead", "status": "Ready"}])
    made = shapes.job_set("j", replicated("lead"), late, failurePolicy={"maxRestarts": 1})
    await live_through(cluster, kubelets, start_muster, made, restart_and_end)


@needs("MUSTER_MPI_OPERATOR")
@pytest.mark.parametrize("gangs", ["", "muster"], ids=["plain", "with a PodGroup"])
async def test_mpi_operator(cluster, kubelets, start_muster, spawn, gangs):
    """Its PodGroup counts the late launcher among its members, and has minResources for all."""
    await cluster.install_crds(
        *read_manifests([shared("peers/crds/coscheduling/scheduling.x-k8s.io_podgroups.yaml")])
    )
    await cluster.install_crds(*real_crds("kubeflow.org_mpijobs"))
    spawn(
        "MUSTER_MPI_OPERATOR", "--lock-namespace=default", "--kube-api-qps=100", f"--gang-scheduling={gangs}"
    )

    async def end(job):
        await finish(cluster, "training.kubeflow.org/job-role=launcher", 1)
        await has(cluster, job, "Succeeded")

    await live_through(cluster, kubelets, start_muster, shapes.mpi_job("j"), end)


@needs("MUSTER_KUBERAY")
async def test_kuberay(cluster, kubelets, start_muster, spawn):
    others = [
        open_crd(Kind("ray.io/v1", name, f"{name.lower()}s", dict)) for name in ("RayService", "RayCronJob")
    ]
    await cluster.install_crds(*real_crds("ray.io_rayclusters", "ray.io_rayjobs"), *others)
    state = {"status": "RUNNING"}

    async def dashboard(_):
        return web.json_response(state)

    # No Ray runs here, so this answers for the head's dashboard.
    runner = web.ServerRunner(web.Server(dashboard))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port := cluster.plane.supervisor.reserve_port()).start()
    proxy = dict.fromkeys(("HTTP_PROXY", "http_proxy"), f"http://127.0.0.1:{port}")
    flags = "--metrics-addr=0", "--health-probe-bind-address=0", "--enable-leader-election=false"
    spawn("MUSTER_KUBERAY", *flags, **proxy, NO_PROXY="127.0.0.1", no_proxy="127.0.0.1")

    async def end(job):
        state["status"] = "SUCCEEDED"
        await finish(cluster, "batch.kubernetes.io/job-name=j", 1)

        async def complete():
            return (await cluster.get(job))["status"]["jobDeploymentStatus"] == "Complete"

        await eventually(complete, "its end")

    try:
        await live_through(cluster, kubelets, start_muster, shapes.ray_job("j", 1), end)
    finally:
        await runner.cleanup()
