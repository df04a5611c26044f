"""Quotas on the real API server."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
import yaml

from tests.support import REPOSITORY, ApiError, condition, eventually, shared
from tests.support.builders import job, manifest, node, pod
from tests.support.quotas import (
    API,
    CHARGE,
    RECLAIM,
    charge,
    cluster_queue,
    cohort,
    flavor,
    group,
    local_queue,
    queued,
    tenant,
)

KUEUE = "kueue.x-k8s.io"
KINDS = ("ResourceFlavor", "ClusterQueue", "LocalQueue", "Cohort", "WorkloadPriorityClass")


def documents(*paths):
    return [each for path in paths for each in yaml.safe_load_all(path.read_text()) if each]


def examples(pattern, api_version):
    found = documents(*sorted(shared("peers").glob(f"examples/kueue-admin/{pattern}")))
    return [{**each, "apiVersion": api_version} for each in found if each["kind"] in KINDS]


async def muster(*arguments):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        Path(sys.executable).with_name("muster"), *map(str, arguments), stdout=pipe, stderr=pipe
    )
    out, err = await process.communicate()
    assert process.returncode == 0, err.decode()
    return out.decode()


async def test_bad_objects_are_refused(cluster):
    mismatched = group(default={"cpu": 1, "memory": 1}) | {"coveredResources": ["memory", "cpu"]}
    negative = cluster_queue("a", 1)
    negative["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = -1
    for bad, saying in [
        (cluster_queue("a", "-1"), "nominalQuota"),
        (negative, "nominalQuota"),
        (cluster_queue("a", (1, 1)), "needs cohortName"),
        (cohort("a", (1, None, 1)), "needs parentName"),
        (cluster_queue("a", [mismatched]), "must list the coveredResources"),
        (cluster_queue("a", [group(x={"cpu": 1}), group(y={"cpu": 1})]), "only one resource group"),
        (cluster_queue("a", 1, fairSharing={"weight": "1n"}), "weight must be 0 or above"),
        (
            cluster_queue("a", 1, preemption={"borrowWithinCohort": {"policy": "LowerPriority"}}),
            "needs reclaim",
        ),
        (
            cluster_queue("a", 1, flavorFungibility={"preference": "PreemptionOverBorrowing"}),
            "preference needs",
        ),
        (flavor(tolerations=[{"value": "x"}]), "must be Exists"),
        (flavor(topologyName="racks"), "needs at least one"),
        (manifest(API, "WorkloadPriorityClass", "high"), "value"),
    ]:
        with pytest.raises(ApiError, match=saying):
            await cluster.create(bad)
    await cluster.create(local_queue("a"))
    with pytest.raises(ApiError, match="immutable"):
        await cluster.patch(local_queue("a"), {"spec": {"clusterQueue": "b"}})


async def test_kueues_examples_load_with_only_the_api_version_changed(cluster):
    listed = {"apiVersion": "v1", "kind": "List", "items": examples("*.yaml", API)}
    await cluster.kubectl(
        "create", "--dry-run=server", "--validate=strict", "-f", "-", stdin=json.dumps(listed)
    )
    assert {each["kind"] for each in listed["items"]} == set(KINDS)


async def test_kueues_own_objects_are_obeyed_and_never_written(cluster, start_muster):
    await cluster.install_crds(*documents(*shared("peers").glob("crds/kueue/*.yaml")))
    await cluster.add(node("n1"), *examples("0*.yaml", f"{KUEUE}/v1beta2"))
    await start_muster({"quotas": {"apiGroup": KUEUE}}, admin=True)
    labels = {f"{KUEUE}/queue-name": "llm-model-queue", f"{KUEUE}/priority-class": "human-critical"}
    await cluster.add(pod("fits", 1, labels=labels), pod("huge", 2, labels=labels))
    await cluster.wait_bound("fits")
    await cluster.wait_unschedulable("huge", saying="at most 1600m", reason="QuotaUnreachable")
    shown = json.loads(
        await muster("queues", "--kubeconfig", cluster.plane.kubeconfig, "-n", "default", "-o", "json")
    )
    (root,) = shown["roots"]
    (queue,) = (each for each in root["children"] if each["name"] == "llm-cluster-queue")
    assert (shown["apiGroup"], queue["running"], queue["waiting"]) == (KUEUE, 1, 1)
    assert queue["resources"][0]["borrowed"] == "700m"
    assert not any("status" in each for each in await cluster.list(f"ClusterQueue.{KUEUE}"))


async def test_borrowing_reclaim_tolerations_and_status(cluster, start_muster, kubelets):
    await kubelets.register(node("n1", cpu=4, taints=["spot=true:NoSchedule"]))
    spot = flavor(tolerations=[{"key": "spot", "operator": "Exists"}])
    await cluster.add(spot, cohort("c"), *tenant("a", 2, "c", preemption=RECLAIM), *tenant("b", 2, "c"))
    await start_muster()
    await cluster.add(queued("b-low", "b", 2, priority=1), queued("b-high", "b", 2, priority=2))
    for name in ("b-low", "b-high"):
        await cluster.wait_bound(name)
    await cluster.create(queued("a-0", "a", 2))
    await cluster.wait_bound("a-0")
    assert set(await cluster.placements()) == {"a-0", "b-high"}
    await cluster.create(queued("b-more", "b"))

    async def reported():
        for target in ("ClusterQueue/b", "LocalQueue/b"):
            status = (await cluster.get(target)).get("status", {})
            assert (status.get("admittedWorkloads"), status.get("pendingWorkloads")) == (1, 1)
            assert status["flavorsUsage"][0]["resources"][0]["total"] == "2"
        return condition(await cluster.get("Cohort/c"), "Active").get("status") == "True"

    await eventually(reported)
    table = await muster("queues", "--kubeconfig", cluster.plane.kubeconfig)
    assert [" ".join(line.split()) for line in table.splitlines()] == [
        "NAME KIND SHARE RUNNING WAITING FLAVOR RESOURCE NOMINAL USED BORROWED AVAILABLE",
        "c Cohort 0 2 1 default cpu 4 4 0 0",
        "a ClusterQueue 0 1 0 default cpu 2 2 0 0",
        "b ClusterQueue 0 1 1 default cpu 2 2 0 0",
    ]


async def test_only_muster_may_write_the_charge(cluster, start_muster):
    policy = documents(REPOSITORY / "manifests/admission/quotas.yaml")
    stamp = {CHARGE: '{"clusterQueue":"b"}'}

    async def refused(write, saying="only muster may"):
        with pytest.raises(ApiError, match=saying):
            await write

    async def enforced():
        path = "/api/v1/namespaces/default/pods?dryRun=All"
        try:
            await cluster.request("POST", path, pod("forged", annotations=stamp))
        except ApiError as error:
            return "only muster may" in str(error)
        return False

    for each in policy:
        await cluster.apply(each)
    await eventually(enforced)
    await cluster.add(node("n1"), flavor(), *tenant("a", 2), queued("p", "a"))
    await start_muster()
    await cluster.wait_bound("p")
    for annotations in (stamp, {CHARGE: None}):
        await refused(cluster.patch("Pod/p", {"metadata": {"annotations": annotations}}))
        await refused(
            cluster.patch("Pod/p", {"metadata": {"annotations": annotations}}, subresource="status")
        )
    await refused(cluster.label("Pod/p", {"muster.dev/queue": "b"}), "cannot change its queue")
    forged = job("j", 1, pod("j"), suspend=True)
    forged["metadata"]["annotations"] = stamp
    await refused(cluster.create(forged))
    await cluster.label("Pod/p", {"team": "a"})
    assert charge(await cluster.get("Pod/p"))["clusterQueue"] == "a"


async def test_simulate_counts_running_pods_and_shows_who_would_be_evicted(tmp_path):
    objects = [node("n1"), flavor(), *tenant("a", 1, "c", preemption=RECLAIM), *tenant("b", 1, "c")]
    objects += [queued("borrower", "b", 2, node="n1"), queued("lender", "a"), queued("huge", "a", 3)]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(objects))
    outcome = json.loads(await muster("simulate", tmp_path / "all.yaml", "-o", "json"))
    assert outcome["placed"] == {"default/lender": "n1"}
    assert list(outcome["evicted"]) == ["default/borrower"]
    assert "more than ClusterQueue a can ever have" in outcome["pending"]["default/huge"]
