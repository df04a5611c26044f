"""Simulated kubelets, as the real API server and controllers see them."""

import pytest

from tests.support import condition, eventually
from tests.support.builders import RUN_SECONDS, container, deployment, job, node, pod


async def test_controllers_see_their_pods_run_and_finish(cluster, kubelets):
    await kubelets.register(node("n1"))
    inits = [container("setup"), container("side", 0, restartPolicy="Always")]
    await cluster.add(
        deployment("web", 2, pod("web", node="n1", initContainers=inits)),
        job("once", 2, pod("once", node="n1", annotations={RUN_SECONDS: "0.1"})),
    )

    async def settled():
        assert (await cluster.get("Deployment/web"))["status"].get("availableReplicas") == 2
        return condition(await cluster.get("Job/once"), "Complete")

    await eventually(settled)
    status = (await cluster.list("Pod", labels="app=web"))[0]["status"]
    assert [list(each["state"]) for each in status["initContainerStatuses"]] == [["terminated"], ["running"]]
    (image,) = (await cluster.get("Node/n1"))["status"]["images"]
    assert image["names"] == [status["containerStatuses"][0]["imageID"], "example.com/app:1"]


async def test_a_pod_that_does_not_fit_is_rejected_until_room_is_freed(cluster, kubelets):
    await kubelets.register(node("n1", 4))
    await cluster.add(pod("a", 3, node="n1", restartPolicy="Never"), pod("b", 2, node="n1"))
    assert (await cluster.wait_phase("b", "Failed"))["status"]["reason"] == "OutOfcpu"
    await cluster.patch("Pod/a", {"metadata": {"finalizers": ["example.com/look"]}})
    await cluster.delete("Pod/a")
    await cluster.wait_phase("a", "Failed")
    await cluster.create(pod("c", 4, node="n1"))
    await cluster.wait_phase("c", "Running")
    await cluster.patch("Pod/a", {"metadata": {"finalizers": None}})
    await cluster.wait_gone("a")


@pytest.mark.needs_1_34
async def test_a_resize_waits_for_room_and_is_then_reported(cluster, kubelets):
    async def resized(cpu, reason, allocated):
        spec = {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpu}}}]}
        await cluster.patch("Pod/a", {"spec": spec}, subresource="resize", type="strategic")

        async def reported():
            found = await cluster.get("Pod/a")
            assert condition(found, "PodResizePending").get("reason") == reason
            return found["status"]["containerStatuses"][0]["allocatedResources"] == {"cpu": allocated}

        await eventually(reported)

    await kubelets.register(node("n1", 4))
    for name in "ab":
        await cluster.wait_phase(await cluster.create(pod(name, 1, node="n1")), "Running")
    await resized("2", None, "2")
    await resized("5", "Infeasible", "2")
    await resized("4", "Deferred", "2")
    await cluster.delete("Pod/b")
    await resized("4", None, "4")


async def test_a_node_that_is_not_ready_runs_nothing(cluster, kubelets):
    down = node("down")
    down["status"]["conditions"][0]["status"] = "Unknown"
    await kubelets.register(down, node("up"))
    await cluster.add(pod("a", node="down"), pod("b", node="up"))
    await cluster.wait_phase("b", "Running")
    assert (await cluster.get("Pod/a"))["status"]["phase"] == "Pending"
    await cluster.patch_status(down, node("down")["status"])
    await cluster.wait_phase("a", "Running")


async def test_an_exited_container_keeps_its_image_until_there_is_disk_pressure(cluster, kubelets):
    await kubelets.register(node("n1"))
    await cluster.create(pod("a", node="n1", restartPolicy="Never", annotations={RUN_SECONDS: "0"}))
    await cluster.wait_phase("a", "Succeeded")
    kubelets.store("n1").other_usage = kubelets.store("n1").capacity
    assert await kubelets.collect_images("n1", after=120) == []
    await eventually(lambda: kubelets.disk_pressure("n1"))
    assert "images" not in (await cluster.get("Node/n1"))["status"]

    kubelets.registry.reachable = False
    await cluster.create(pod("b", node="n1"))

    async def waiting():
        return (await cluster.get("Pod/b"))["status"].get("containerStatuses")

    assert (await eventually(waiting))[0]["state"]["waiting"]["reason"] == "ErrImagePull"
    kubelets.registry.reachable = True
    await cluster.wait_phase("b", "Running")
