"""Levels, slices and ranks on the real API server, with the real Job controller."""

import pytest

from muster.sandbox.bundled import read_manifests
from muster.sandbox.operators import open_crd
from muster_plugins.topology.objects import HYPER_NODE
from tests.support import ApiError, eventually, shared
from tests.support.builders import HOSTNAME, job, manifest, node, pod
from tests.support.commands import run
from tests.support.dialects import in_volcano, volcano
from tests.support.groups import pod_group
from tests.support.jobs import queue
from tests.support.racks import BLOCK, RACK, kueue, rack_of, racks, ranked_gang, slices, topology


async def racks_by_rank(cluster, name, count):
    """Once so many of its pods have a node. A pod's rank is the second word of its name."""

    async def found():
        pods = await cluster.list("Pod", fields="spec.nodeName!=,status.phase!=Failed")
        own = sorted(
            (each["metadata"]["name"], rack_of(each["spec"]["nodeName"]))
            for each in pods
            if each["metadata"]["name"].startswith(f"{name}-") and "deletionTimestamp" not in each["metadata"]
        )
        return len(own) == count and [where for _, where in own]

    return await eventually(found, f"{count} pods of {name} to be bound")


async def test_the_server_refuses_levels_and_slices_that_make_no_sense(cluster):
    refused = [
        (topology(levels=[]), "at least 1 items"),
        (topology(levels=[RACK, RACK]), "a label of its own"),
        (topology(levels=[HOSTNAME, RACK]), "only be the last"),
        (pod_group("g", 4, topology=slices(0)), "greater than or equal to 1"),
        (pod_group("g", 4, topology={"required": RACK, "unconstrained": True}), "exactly one of"),
        (pod_group("g", 4, topology={}), "exactly one of"),
    ]
    for each, saying in refused:
        with pytest.raises(ApiError, match=saying):
            await cluster.create(each)
    await cluster.create(topology())
    with pytest.raises(ApiError, match="levels cannot change"):
        await cluster.patch("Topology.muster.dev/default", {"spec": {"levels": [{"nodeLabel": RACK}]}})
    layered = {"preferred": BLOCK, **slices(8, BLOCK, **slices(4, RACK, **slices(2, HOSTNAME)))}
    spec = {"topology": layered, "roles": [{"name": "w", "minCount": 8, "topology": slices(2)}]}
    stored = await cluster.create(pod_group("g", 8, **spec))
    assert {key: stored["spec"][key] for key in spec} == spec


async def test_a_gang_is_told_what_it_lacks_and_then_where_it_is(cluster, kubelets, start_muster):
    await kubelets.register(*racks(a=[3, 2], b=[3]))
    await cluster.add(topology(), *ranked_gang("g", 4, {"required": RACK}))
    await start_muster()
    await cluster.wait_phase("PodGroup/g", "WaitingCapacity")
    said = await run(cluster.plane.kubeconfig, "explain", "podgroup/g")
    assert "the largest rack has 3 free nodes; 4 are needed" in " ".join(said.stdout.split())
    await kubelets.register(node("b-r1-09", 1, labels={BLOCK: "b", RACK: "r1"}))
    group = await cluster.wait_phase("PodGroup/g", "Running")
    domains = [{"values": ["b", "r1"], "count": 4}]
    assert group["status"]["topologyAssignment"] == {"levels": [BLOCK, RACK], "domains": domains}


async def test_a_jobs_slices_hold_through_the_loss_of_a_node(cluster, kubelets, start_muster):
    await kubelets.register(*racks(a=[2, 2, 1], b=[3]))
    of = pod("j", annotations=kueue(slice_required_topology=RACK, slice_size=2))
    spec = {"completionMode": "Indexed", "suspend": True, "backoffLimit": 9}
    await cluster.add(topology(), *queue(cpu=9), job("j", 4, of, labels={"muster.dev/queue": "q"}, **spec))
    await start_muster()
    assert await racks_by_rank(cluster, "j", 4) == ["a-r1", "a-r1", "a-r2", "a-r2"]
    await cluster.patch("Node/a-r2-00", {"spec": {"unschedulable": True}})
    [lost] = [name for name, where in (await cluster.placements()).items() if where == "a-r2-00"]
    await cluster.remove(f"Pod/{lost.rpartition('/')[2]}")
    await eventually(lambda: cluster.events("Job/j", reason="Requeued"), timeout=60)

    async def placed_again():
        return await racks_by_rank(cluster, "j", 4) == ["a-r1", "a-r1", "b-r1", "b-r1"]

    await eventually(placed_again, timeout=60)


async def test_volcanos_group_keeps_to_a_hyper_node(cluster, start_muster):
    crd = shared("peers/crds/volcano/scheduling.volcano.sh_podgroups.yaml")
    await cluster.install_crds(*read_manifests([crd]), open_crd(HYPER_NODE))
    for name in ("r1", "r2"):
        member = {"type": "Node", "selector": {"regexMatch": {"pattern": f"-{name}-"}}}
        await cluster.create(
            manifest(HYPER_NODE.api_version, "HyperNode", name, spec={"tier": 1, "members": [member]})
        )
    await cluster.add(*racks(a=[2, 3]), volcano("g", minMember=3, networkTopology={"highestTierAllowed": 1}))
    await cluster.add(*(in_volcano(f"g-{n}", "g") for n in range(3)))
    await start_muster()
    assert await racks_by_rank(cluster, "g", 3) == ["a-r2"] * 3


async def test_kueues_topology_is_read(cluster, start_muster):
    await cluster.install_crds(*read_manifests([shared("peers/crds/kueue/kueue.x-k8s.io_topologies.yaml")]))
    await cluster.add(topology(api="kueue.x-k8s.io/v1beta2"), *racks(a=[3, 3, 2], b=[5, 4]))
    await cluster.add(*ranked_gang("g", 7, {"preferred": RACK}))
    await start_muster({"quotas": {"apiGroup": "kueue.x-k8s.io"}})
    assert await racks_by_rank(cluster, "g", 7) == ["b-r1"] * 5 + ["b-r2"] * 2
