"""The one-command installs, on a real API server."""

import asyncio
import subprocess

import pytest

from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.scheduler import Scheduler
from tests.support import REPOSITORY, eventually
from tests.support.builders import node, pod

MANIFESTS = REPOSITORY / "manifests"


@pytest.fixture
async def empty():
    with ControlPlane(crds=False) as plane:
        async with Cluster(plane) as cluster:
            yield cluster


async def may(cluster, user, verb, group, resource, subresource=""):
    attributes = {
        "namespace": "default",
        "verb": verb,
        "group": group,
        "resource": resource,
        "subresource": subresource,
    }
    spec = {"user": user, "resourceAttributes": attributes}
    review = await cluster.request(
        "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec}
    )
    return review["status"]["allowed"]


@pytest.mark.end_to_end
async def test_kustomize_installs_a_scheduler_that_works_and_that_tenants_cannot_reconfigure(empty):
    cluster, plane = empty, empty.plane
    await cluster.kubectl("apply", "--server-side", "-k", str(MANIFESTS))
    await cluster.kubectl("apply", "--server-side", "-k", str(MANIFESTS / "overlays" / "second-pool"))

    # The namespace enforces the restricted level, so these exist only if they pass it.
    async def replicas():
        return len(await cluster.list("Pod", "muster-system")) == 4

    await eventually(replicas)

    kubeconfig = plane.write_kubeconfig(token=plane.service_account_token("muster"))
    muster = Scheduler(plane, MANIFESTS / "deploy" / "config.yaml", kubeconfig=kubeconfig, leader_elect=True)
    await muster.start()
    await cluster.add(node("n1"), pod("p"))
    assert await cluster.wait_bound("p") == "n1"
    dispatched = (await cluster.kubectl("get", "--raw", "/metrics")).stdout
    for schema, level in (("muster", "muster"), ("muster-leader-election", "leader-election")):
        assert f'dispatched_requests_total{{flow_schema="{schema}",priority_level="{level}"}}' in dispatched

    for role in ("view", "edit", "admin"):
        await cluster.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")
    await eventually(lambda: may(cluster, "admin", "create", "muster.dev", "podgroups"))
    await eventually(lambda: may(cluster, "admin", "list", "muster.dev", "localqueues"))
    assert await may(cluster, "edit", "create", "muster.dev", "workloads")
    assert await may(cluster, "view", "list", "muster.dev", "podgroups")
    assert not await may(cluster, "view", "create", "muster.dev", "podgroups")
    assert not await may(cluster, "admin", "update", "muster.dev", "podgroups", "status")
    for resource in ("localqueues", "clusterqueues", "cohorts", "workloadpriorityclasses"):
        assert not await may(cluster, "admin", "update", "muster.dev", resource)


async def test_helm_installs_upgrades_and_leaves_the_crds_behind(empty, tmp_path):
    async def helm(*arguments):
        command = [
            empty.plane.binary("helm"),
            f"--kubeconfig={empty.plane.kubeconfig}",
            "-n",
            "batch",
            *arguments,
        ]
        done = await asyncio.to_thread(
            subprocess.run, command, env={"HOME": tmp_path}, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr

    async def config_map():
        (volume,) = (await empty.get("Deployment/batch/muster"))["spec"]["template"]["spec"]["volumes"]
        return (await empty.get(f"ConfigMap/batch/{volume['configMap']['name']}"))["data"]["config.yaml"]

    await helm("install", "muster", MANIFESTS, "--create-namespace")
    assert "maxSize" not in await config_map()
    await helm("upgrade", "muster", MANIFESTS, "--set", "config.gangs.maxSize=64")
    assert "maxSize: 64" in await config_map()
    await helm("uninstall", "muster")
    assert await empty.find("Deployment/batch/muster") is None
    assert await empty.list("ValidatingAdmissionPolicy") == []
    assert await empty.find("CustomResourceDefinition/podgroups.muster.dev")
