"""Kueue's sample LeaderWorkerSet, with its real CRD and the real StatefulSet controller."""

import pytest

from muster.sandbox.bundled import read_manifests
from tests.support import eventually, shared
from tests.support.builders import node
from tests.support.dialects import MUSTER
from tests.support.leader_worker_sets import KEY, leaders, workers
from tests.support.quotas import charge, flavor, tenant

LEADER = "nginx-leaderworkerset-0"


@pytest.mark.parametrize("policy", ["LeaderCreated", "LeaderReady"])
async def test_a_group_waits_whole_for_the_quota_of_its_set(cluster, kubelets, start_muster, policy):
    peers = shared("peers")
    await cluster.install_crds(*read_manifests(peers.glob("crds/operators/leaderworkerset*")))
    await cluster.add(flavor(), *tenant("user-queue", "400m"))
    await start_muster()
    await kubelets.register(node("n1"))
    (sample,) = read_manifests([peers / "examples/kueue-operators/sample-leaderworkerset.yaml"])
    sample["spec"] |= {"replicas": 1, "startupPolicy": policy}
    for key in ("leaderTemplate", "workerTemplate"):
        sample["spec"]["leaderWorkerTemplate"][key]["spec"]["schedulerName"] = "muster"
    lws = await cluster.create(sample)
    stateful_set = leaders(lws)
    stateful_set["spec"]["template"]["metadata"]["labels"][f"{KEY}group-index"] = "0"
    await cluster.create(stateful_set)

    async def named(name):
        return next((each for each in await cluster.list("Pod") if each["metadata"]["name"] == name), None)

    leader = await eventually(lambda: named(LEADER))
    if policy == "LeaderCreated":
        await cluster.create(workers(lws, leader))
    await cluster.wait_unschedulable(LEADER, "500m cpu", reason="QuotaUnreachable")
    await cluster.apply(tenant("user-queue", "500m")[0])
    await cluster.wait_bound(LEADER)
    if policy == "LeaderReady":
        await cluster.create(workers(lws, leader))

    async def whole():
        charges = [(charge(each) or {}).get("clusterQueue") for each in await cluster.list("Pod")]
        (group,) = await cluster.list(MUSTER)
        assert (charges, group["status"]["running"]) == (["user-queue"] * 3, 3)
        return True

    await eventually(whole)
