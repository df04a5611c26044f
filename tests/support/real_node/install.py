"""A sandbox with the machine as its node, and muster installed there as the manual says."""

import asyncio
import json
import shutil
from contextlib import contextmanager

from muster.sandbox import SandboxError
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import SYSTEM_NAMESPACE, ControlPlane
from tests.support import REPOSITORY, condition, eventually
from tests.support.migration import start_default_scheduler
from tests.support.real_node import images
from tests.support.real_node.machine import NODE, PATIENCE, Machine

_PROGRAMS = "qemu-system-x86_64", "mmdebstrap", "buildah", "docker-registry", "busybox", "/sbin/mkfs.ext4"
# The node has no such name. So the API server never dials its address, which means nothing on the host.
_NO_WAY_TO_THE_KUBELET = "--kubelet-preferred-address-types=ExternalDNS"


@contextmanager
def real_cluster():
    """Gives the control plane, the registry and the machine."""
    if missing := [name for name in _PROGRAMS if not shutil.which(name)]:
        raise SandboxError(f"a real node needs {', '.join(missing)}: see docs/development.md")
    with ControlPlane(real_nodes=True, api_server_flags=[_NO_WAY_TO_THE_KUBELET]) as plane:
        registry = images.Registry(plane.supervisor)
        machine = Machine(plane, registry)
        asyncio.run(_start(plane, registry, machine))
        yield plane, registry, machine


async def _start(plane, registry, machine):
    start_default_scheduler(plane)
    machine.boot()
    await registry.start()
    registry.build_the_projects_images()
    await machine.join()
    async with Cluster(plane) as cluster:

        async def ready():
            return condition(await cluster.find(f"Node/{NODE}") or {}, "Ready").get("status") == "True"

        await eventually(ready, "the node", PATIENCE)
        await cluster.kubectl("apply", "--server-side", "--force-conflicts", "-k", _edited_manifests(plane))


def _edited_manifests(plane):
    folder = shutil.copytree(REPOSITORY / "manifests", plane.directory / "manifests")
    name, tag = images.MUSTER.split(":")
    kustomization = folder / "kustomization.yaml"
    text = kustomization.read_text().replace("newName: muster", f"newName: {name}")
    kustomization.write_text(text.replace("newTag: 0.1.0", f'newTag: "{tag}"'))
    with (folder / "deploy/config.yaml").open("a") as config:
        print(
            "plugins:",
            json.dumps({"args": {"image-retention": {"sleeperImage": images.HOLDER}}}),
            file=config,
        )
    return folder


async def replicas(cluster):
    return await cluster.list("Pod", SYSTEM_NAMESPACE)


async def leader(cluster):
    """The pod that holds the Lease."""
    lease = await cluster.find(f"Lease/{SYSTEM_NAMESPACE}/muster")
    holder = (lease and lease["spec"].get("holderIdentity")) or ""
    return next(
        (each for each in await replicas(cluster) if holder.startswith(each["metadata"]["name"])), None
    )
