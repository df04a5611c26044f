"""`muster explain` and `muster doctor`."""

import json

import pytest

from muster.diagnosis.analysis import analyse
from tests.support import REPOSITORY, eventually
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.commands import run
from tests.support.groups import gang
from tests.support.quotas import flavor, queued, tenant


def analysis(sim, *manifests):
    sim.apply(*manifests)
    sim.advance(1)
    return analyse(sim.core, sim.cluster.waiting()[-1])


def test_a_gangs_shortfall_is_told_in_nodes(sim):
    found = analysis(
        sim, *(node(f"n{i}", gpu=8) for i in range(6)), node("cpu-only"), *gang("g", 8, None, gpu=8)
    )
    assert found["shortfall"] == "6 of 8 members fit; 2 more nodes with 8 nvidia.com/gpu needed"
    assert found["nearestMiss"] == "n0 is short of 8 nvidia.com/gpu"
    assert found["rules"] == [{"rule": "resources", "nodes": 7, "message": "Insufficient nvidia.com/gpu"}]


def test_the_nearest_miss_is_the_node_that_breaks_fewest_rules_by_least(sim):
    nodes = node("tainted", 64, taints=["x:NoSchedule"]), node("far", 2), node("near", 8)
    found = analysis(sim, *nodes, pod("a", "2500m", node="near"), pod("first", 99), pod("p", 6))
    assert found["nearestMiss"] == "near is short of 500m cpu"
    assert found["shortfall"] == "1 more node with 8 cpu needed"
    assert {rule["rule"]: rule["nodes"] for rule in found["rules"]} == {"taints": 1, "resources": 2}
    assert (found["position"], found["waiting"]) == (2, 2)
    assert len(found["wakesOn"]) == 2


def test_more_nodes_are_not_advised_when_a_rule_bars_them_all(sim):
    found = analysis(sim, node("n1", 8), pod("p", nodeSelector={"disk": "ssd"}))
    assert found["nearestMiss"] == "n1 fails node-affinity"
    assert "shortfall" not in found


def test_a_pod_short_of_quota_is_shown_its_queue(sim):
    found = analysis(
        sim, node("n1", 8), flavor(), *tenant("a", 3), queued("one", "a", 2), queued("two", "a", 2)
    )
    assert found["queue"] == "a"
    assert [(row["nominal"], row["used"], row["available"]) for row in found["quota"]] == [("3", "2", "1")]
    assert found["wakesOn"] == ["quota is freed or raised, or the queue is corrected"]


async def as_tenant(cluster):
    await cluster.kubectl("create", "serviceaccount", "tenant")
    await cluster.kubectl(
        "create", "rolebinding", "tenant", "--clusterrole=view", "--serviceaccount=default:tenant"
    )
    return cluster.plane.write_kubeconfig(token=cluster.plane.service_account_token("tenant", "default"))


async def test_explain_follows_owners_and_tells_a_tenant_what_was_recorded(cluster, start_muster):
    await start_muster()
    worker = pod("x", None, gpu=8, annotations={"muster.dev/min-count": "3"})
    await cluster.add(
        node("n1", gpu=8), job("train", 3, worker), deployment("web", 2, pod("x", 9)), pod("fine")
    )
    await cluster.wait_bound("fine")
    admin, viewer = cluster.plane.kubeconfig, await as_tenant(cluster)

    async def shows(kubeconfig, target, *texts):
        async def shown():
            result = await run(kubeconfig, "explain", *target.split())
            assert [text for text in texts if text not in result.output] == [], result.output
            return result.exit_code == 0

        await eventually(shown)

    await shows(
        viewer,
        "job/train",
        "3 waiting",
        "1 of 3 members fit",
        "Insufficient nvidia.com/gpu",
        "Place in line: ",
        "3 needed; 3 exist, 1 fit",
        "last recorded",
    )
    await shows(
        admin,
        "jobs.batch/train",
        "1 of 3 members fit; 2 more nodes with 8 nvidia.com/gpu needed",
        "Wakes when",
    )
    await shows(admin, "deploy web", "and 1 more wait", "n1 is short of 6 cpu")
    await shows(viewer, "fine", "Pod default/fine: bound on n1")
    (group,) = await cluster.list("PodGroup")
    report = json.loads(
        (await run(admin, "explain", f"podgroup/{group['metadata']['name']}", "-o", "json")).stdout
    )
    assert report["pods"] == {"Waiting": 3}
    assert report["waiting"][0]["rules"][0]["nodes"] == 1


async def test_explain_says_what_is_wrong_with_its_target_or_that_nobody_schedules_it(cluster):
    await cluster.add(node("n1"), pod("theirs", scheduler="default-scheduler"), pod("ours"))
    kubeconfig = cluster.plane.kubeconfig
    for target, complaint in (
        ("jbo/x", "did you mean 'job'"),
        ("job/x", "no Job 'x' in the namespace default"),
        ("a/b/c", "expected KIND/NAME"),
    ):
        result = await run(kubeconfig, "explain", target)
        assert (result.exit_code, complaint in result.stderr) == (2, True), result.output
    assert "not muster's to schedule" in (await run(kubeconfig, "explain", "theirs")).output
    assert "it fits now, on n1" in (await run(kubeconfig, "explain", "ours")).output


async def findings(kubeconfig):
    result = await run(kubeconfig, "doctor", "-o", "json")
    return result.exit_code, {
        each["check"]: (each["status"], each["detail"]) for each in json.loads(result.stdout)["checks"]
    }


@pytest.mark.needs_1_34
async def test_doctor_passes_a_sound_cluster_and_names_what_is_then_broken(cluster):
    await cluster.kubectl("apply", "--server-side", "-k", REPOSITORY / "manifests" / "admission")
    code, found = await findings(cluster.plane.kubeconfig)
    assert code == 0
    assert [
        found[check][0]
        for check in ("Kubernetes", "CRDs", "permissions", "admission policies", "device claims", "Kueue")
    ] == ["ok"] * 6
    assert [found[check][0] for check in ("native gangs", "Job resizing", "Volcano groups")] == ["absent"] * 3
    assert "turns such a gang into lone pods" in found["native gangs"][1]
    assert await cluster.list("Pod") == []
    assert (await findings(await as_tenant(cluster)))[1]["permissions"][0] == "warning"

    await cluster.patch(
        "ClusterRole/muster", [{"op": "replace", "path": "/rules/1/resources", "value": ["pods/eviction"]}]
    )
    await cluster.namespace("moved", {"muster.dev/managed": "true"})
    # No Job is created here, so this webhook is never called.
    hook = {
        "name": "mjob.kb.io",
        "clientConfig": {"service": {"name": "kueue-webhook-service", "namespace": "kueue-system"}},
        "rules": [
            {"apiGroups": ["batch"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["jobs"]}
        ],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }
    name = "kueue-mutating-webhook-configuration"
    await cluster.create(
        manifest("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name, webhooks=[hook])
    )
    code, found = await findings(cluster.plane.kubeconfig)
    assert code == 1
    assert found["permissions"] == (
        "failed",
        "system:serviceaccount:muster-system:muster may not create pods/binding",
    )
    assert found["Kueue"][0] == "failed"
    assert "moved" in found["Kueue"][1]
