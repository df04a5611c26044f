"""`muster explain` and `muster doctor`."""

import json

import pytest

from muster.model.job_kind import built_in
from muster.sandbox.operators import open_crd
from tests.support import REPOSITORY, eventually
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.commands import as_tenant, run
from tests.support.operators import replicated, template
from tests.support.quotas import flavor, group, local_queue, queued, tenant
from tests.support.scenarios import QUEUE, work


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


async def test_explain_agrees_with_jobs_and_has_a_word_for_every_suspended_job(cluster, start_muster, proxy):
    (train_job,) = (each for each in built_in() if each.kind == "TrainJob")
    await cluster.install_crds(*(open_crd(each.watched) for each in (train_job, *train_job.reads)))
    theirs = replicated("node", 1, template(scheduler="example-scheduler"))
    runtime = {"namespace": "default", "spec": {"template": {"spec": {"replicatedJobs": [theirs]}}}}
    spec = {"suspend": True, "runtimeRef": {"kind": "TrainingRuntime", "name": "torch"}}
    await cluster.add(node("n1", 9), flavor(), *tenant("a", 1), *tenant("b", 1))
    await cluster.add(queued("a0", "a", priority=9), queued("b0", "b", priority=9))
    await cluster.add(
        queued("b1", "b", priority=2),
        queued("lone", "a", priority=1),
        *work("job", "queued", queue="a"),
        *work("job", "unlabelled"),
        *work("job", "theirs", queue="a", scheduler="default-scheduler"),
        manifest(train_job.api_version, "TrainingRuntime", "torch", **runtime),
        manifest(train_job.api_version, "TrainJob", "t", namespace="default", labels={QUEUE: "a"}, spec=spec),
    )
    admin, viewer = cluster.plane.kubeconfig, await as_tenant(cluster)

    async def said(kubeconfig, *target):
        return " ".join((await run(kubeconfig, "explain", *target)).stdout.split())

    assert "muster resumes only a Job that has a queue" in await said(viewer, "job/unlabelled")
    assert "Is muster running?" in await said(viewer, "job/queued")
    await start_muster()

    async def listed():
        rows = json.loads((await run(viewer, "jobs", "-o", "json")).stdout)["jobs"]
        return (
            len(found := [row for row in rows if row["reason"] == "WaitingForQuota" and row["position"]]) == 3
            and found
        )

    rows = {row["name"]: row for row in await eventually(listed)}
    for kubeconfig in (viewer, admin):
        for target, place in (("pod/lone", "1 of 2"), ("job/queued", "2 of 2")):
            text = await said(kubeconfig, target)
            assert f"Reason: WaitingForQuota Why: {rows[target.split('/')[1]]['message']} " in text
            assert (text.count("Place in line"), f"{place} in ClusterQueue a" in text) == (1, True)
        assert f"set the label {QUEUE}" in await said(kubeconfig, "job/unlabelled")
        assert "default-scheduler are not muster's" in await said(kubeconfig, "job/theirs")

    await cluster.kubectl("apply", "--server-side", "-k", REPOSITORY / "manifests/deploy")
    assert "example-scheduler are not muster's" in await said(proxy.kubeconfig, "trainjob/t")
    assert sum("/configmaps/" in each.path for each in proxy.requests) == 1


async def test_kinds_that_the_scheduler_can_do_without_are_named_if_you_may_not_list_them(cluster):
    await cluster.add(node("n1"), pod("p", 9))
    await cluster.kubectl("create", "clusterrole", "few", "--verb=list", "--resource=pods,nodes,namespaces")
    await cluster.kubectl(
        "create", "clusterrolebinding", "few", "--clusterrole=few", "--serviceaccount=default:tenant"
    )
    viewer = await as_tenant(cluster)
    for command in (("explain", "p"), ("simulate", "--live")):
        said = (await run(viewer, *command)).output
        named = [kind in said for kind in ("resourcequotas", "replicasets.apps", "jobreports", "jobsets")]
        assert named == [True, True, False, False], said


async def test_doctor_names_each_slip_and_its_likely_fix(cluster):
    await cluster.namespace("moved", {"muster.dev/managed": "true"})
    sound = [
        node("n1", 8, gpu=8, labels={"example.com/gpu": "a100"}),
        flavor(),
        flavor("a100", nodeLabels={"example.com/gpu": "a100"}),
        *tenant("vision", 2, "research"),
        *tenant("speech", 2, "research"),
        *tenant("one", 1, "pool-1"),
        *tenant("two", 1, "pool-2"),
        queued("fine", "vision", annotations={"muster.dev/movable": "true"}),
        *work("job", "routed", queue="q", namespace="moved", scheduler="default-scheduler"),
    ]
    checks = "cohorts", "flavors", "LocalQueues", "quota", "keys", "queue labels"

    async def slips(kubeconfig=cluster.plane.kubeconfig):
        found = json.loads((await run(kubeconfig, "doctor", "-o", "json")).stdout)["checks"]
        return [(e["check"], e["detail"]) for e in found if e["check"] in checks and e["status"] != "ok"]

    await cluster.add(*sound)
    assert await slips() == []
    await cluster.add(
        *tenant("text", [group(a100={"nvidia.com/gpu": 80})], "reserch"),
        flavor("h100", nodeLabels={"example.com/gpu": "A100"}),
        local_queue("stray", "visoin"),
        *work("plain job", "typo", 2, labels={"muster.dev/min_count": "2"}),
        deployment("web", 2, pod("x", scheduler="default-scheduler"), labels={QUEUE: "vision"}),
    )
    assert await slips() == [
        ("cohorts", "ClusterQueue text is the only member of the cohort reserch; did you mean 'research'?"),
        (
            "flavors",
            "ResourceFlavor h100 matches no node: none has example.com/gpu=A100; did you mean 'a100'?",
        ),
        (
            "LocalQueues",
            "LocalQueue default/stray names the ClusterQueue visoin, which does not exist; "
            "did you mean 'vision'?",
        ),
        (
            "quota",
            "the nominal quota of nvidia.com/gpu in flavor a100 is 80 (ClusterQueue text: 80), and its nodes "
            "have 8. Unless nodes are added on demand, lower it, or it is no guarantee",
        ),
        (
            "keys",
            "Job default/typo: muster does not know the label muster.dev/min_count; "
            "did you mean 'muster.dev/min-count'?",
        ),
        (
            "queue labels",
            "Deployment default/web: it has the label muster.dev/queue, but its pods go to the scheduler "
            "default-scheduler. Set schedulerName to muster, or remove the label",
        ),
    ]
    seen = [detail.partition(":")[0].partition(",")[0] for _, detail in await slips(await as_tenant(cluster))]
    assert seen == [
        "Job default/typo",
        "not all was checked",
        "Deployment default/web",
        "not all was checked",
    ]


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
