"""Image retention against the kubelet's own image collector and evictions."""

from contextlib import asynccontextmanager

import pytest

from muster.controllers.image_retention.holders import HOLDER
from tests.support import condition
from tests.support.builders import deployment, pod
from tests.support.real_node import images
from tests.support.real_node.machine import NODE, PATIENCE
from tests.support.real_node.work import in_phase, script, until
from tests.support.retention import POLICY, image, kept, policy, release

MIB = 1 << 20
# The application has no shell, and no file that a holder could use.
APP = f"FROM scratch\nCOPY --from={images.HOLDER} /bin/busybox /app/sleep\nCOPY ballast /"
FINISHED, YOUNG = f"{images.HOST}/finished:1", f"{images.HOST}/young:1"


def shop(version):
    app = pod("shop", "100m", image=image(version), terminationGracePeriodSeconds=1)
    app["spec"]["containers"][0]["command"] = ["/app/sleep", "9999"]
    return deployment("shop", 1, app, revisionHistoryLimit=0)


async def runs(cluster, version):
    async def alone():
        pods = await cluster.list("Pod", labels="app=shop")
        found = [(each["spec"]["containers"][0]["image"], each["status"]["phase"]) for each in pods]
        return found == [(image(version), "Running")]

    await until(alone, f"release {version} to run")


async def pressure_is(cluster, status):
    node = await cluster.get(f"Node/{NODE}")
    return condition(node, "DiskPressure")["status"] == status and bool(node["spec"].get("taints")) == (
        status == "True"
    )


@asynccontextmanager
async def disk_short_by(cluster, machine, missing):
    """The kubelet wants 15% of the disk free."""
    size, free = map(int, (await machine.run("df -B1 --output=size,avail /")).split()[2:])
    await machine.run(f"fallocate -l {free - size * 15 // 100 + missing} /filler")
    try:
        await until(lambda: pressure_is(cluster, "True"), "disk pressure")
        yield
    finally:
        await machine.run("rm /filler")
        await until(lambda: pressure_is(cluster, "False"), "the end of disk pressure")


async def test_held_images_survive_disk_pressure_and_a_rollback_needs_no_registry(cluster, registry, machine):
    for version in range(4):
        registry.build(image(version), APP, ballast=20 * MIB)
    for name in (FINISHED, YOUNG):
        registry.build(name, f"FROM {images.SHELL}\nCOPY ballast /", ballast=1000)
    await cluster.add(shop(0), policy(), script("finished", "true", image=FINISHED))
    for version, expected in enumerate([(0,), (1, 0), (2, 1, 0), (3, 2, 1)]):
        await release(cluster, "Deployment/shop", version)
        await runs(cluster, version)
        await kept(cluster, *expected, timeout=PATIENCE)
    await in_phase(cluster, "finished", "Succeeded")

    # An image's age counts from when the kubelet sees it. It looks every five minutes, and when it starts.
    await machine.stop_kubelet()
    await machine.start_kubelet()
    await cluster.add(script("young", "true", image=YOUNG))
    await in_phase(cluster, "young", "Succeeded")
    await cluster.kubectl("delete", "pod", "young")
    held = {*map(image, (1, 2, 3)), images.HOLDER}
    assert {image(0), FINISHED, YOUNG, *held} <= await machine.images()
    holders = await cluster.list("Pod", labels=HOLDER)

    async def old_enough():
        return int(await machine.run("ps -C kubelet -o etimes= | tail -1")) > 90

    await until(old_enough)

    async def collected():
        return not {image(0), FINISHED} & await machine.images()

    async with disk_short_by(cluster, machine, 10 * MIB):
        await until(collected, "the unused images to go")
    assert {YOUNG, *held} <= await machine.images()
    assert [(await cluster.get(each))["status"]["phase"] for each in holders] == ["Running"] * 3

    registry.stop()
    try:
        await release(cluster, "Deployment/shop", 1)
        await runs(cluster, 1)
        await release(cluster, "Deployment/shop", 0)

        async def cannot_pull():
            events = await cluster.events(reason="Failed")
            return any(f'Failed to pull image "{image(0)}"' in each["message"] for each in events)

        await until(cannot_pull, "the release that was not held to need the registry")
    finally:
        await registry.start()


@pytest.mark.parametrize("copies", [{}, {"copies": 1}], ids=["DaemonSet", "Deployment"])
async def test_a_holder_that_is_evicted_is_reported_and_comes_back(cluster, registry, machine, copies):
    registry.build(image(9), APP, ballast=1000)
    await cluster.add(shop(9), policy(**copies))
    await kept(cluster, 9, timeout=PATIENCE)

    async def retained(status, reason):
        found = condition(await cluster.get(POLICY), "Retained")
        return (found["status"], found["reason"]) == (status, reason)

    async with disk_short_by(cluster, machine, 400 * MIB):
        await until(lambda: retained("False", "CopiesMissing"))
    await until(lambda: retained("True", "AllImagesHeld"))
    assert image(9) in await machine.images()
