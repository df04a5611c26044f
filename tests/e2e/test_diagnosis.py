"""`muster explain` and `muster doctor`."""

import json

import pytest

from tests.support import REPOSITORY, eventually
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.commands import as_tenant, run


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
