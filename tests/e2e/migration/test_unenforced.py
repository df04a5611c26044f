"""`muster release` says which levels and limits nothing will enforce."""

import pytest

from muster.sandbox.bundled import read_manifests
from tests.support import eventually, shared
from tests.support.builders import manifest
from tests.support.dialects import stand_in_crd
from tests.support.gang_moves import RACK
from tests.support.jobs import queue, queued
from tests.support.migration import manage, release, usual

pytestmark = pytest.mark.needs_1_34

KUEUE = "kueue.x-k8s.io"


async def test_release_names_what_is_lost(cluster, start_muster):
    await cluster.add(*queue(cpu=0, limits={"maxRunSeconds": 60}))
    await manage(cluster)
    await start_muster()
    for name, level in (("racked", RACK), ("zoned", "example.com/zone")):
        await cluster.create(queued(name, 2, usual(annotations={f"{KUEUE}/podset-required-topology": level})))
        await eventually(lambda name=name: cluster.events(f"Job/{name}", reason="Waiting"))

    async def lost(*flags):
        steps = await release(cluster, "--dry-run", *flags)
        return {step["object"]: step["detail"] for step in steps if step["action"] == "unenforced"}

    assert await lost() == {
        "Job/racked": f"kube-scheduler does not keep its pods to one {RACK}",
        "Job/zoned": "kube-scheduler does not keep its pods to one example.com/zone",
        "ClusterQueue/q": "only muster acts on its spec.limits",
    }
    topologies = read_manifests([shared("peers", "crds", "kueue", f"{KUEUE}_topologies.yaml")])
    await cluster.install_crds(*topologies, stand_in_crd(KUEUE, "v1beta2", "Workload", "workloads"))
    await cluster.create(
        manifest(f"{KUEUE}/v1beta2", "Topology", "t", spec={"levels": [{"nodeLabel": RACK}]})
    )
    assert sorted(await lost("--keep-suspended")) == ["ClusterQueue/q", "Job/zoned"]
