"""Users, limits and the usage account on the real API server."""

import json
import time

import pytest

from tests.support import REPOSITORY, ApiError, eventually
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.commands import run
from tests.support.jobs import MAX_EXEC_TIME
from tests.support.quotas import API, cluster_queue, flavor, local_queue, tenant
from tests.support.usage import USER, by

RBAC = "rbac.authorization.k8s.io"
QUEUE = {"muster.dev/queue": "a"}


async def let(cluster, user, resources, verbs=("*",), groups=("*",), namespace="default"):
    rule = {"apiGroups": list(groups), "resources": list(resources), "verbs": list(verbs)}
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": f"{user}-{resources[0]}"},
        "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
    }
    await cluster.add(
        manifest(f"{RBAC}/v1", "Role", f"{user}-{resources[0]}", namespace=namespace, rules=[rule]),
        manifest(f"{RBAC}/v1", "RoleBinding", f"{user}-{resources[0]}", namespace=namespace, **binding),
    )


async def as_user(cluster, user, obj, *arguments):
    """The object as stored, or the refusal."""
    flags = [*(arguments or ["create"]), f"--as={user}", "--filename=-", "--output=json"]
    done = await cluster.kubectl(*flags, stdin=json.dumps(obj), check=False)
    return done.stderr if done.returncode else json.loads(done.stdout)


async def tried(cluster, user, obj):
    return await as_user(cluster, user, obj, "create", "--dry-run=server")


def user_of(stored):
    return stored["metadata"].get("annotations", {}).get(USER)


async def guard(cluster):
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/admission")
    for user in ("ann", "bob"):
        await let(cluster, user, ["pods", "pods/status", "jobs", "cronjobs", "deployments"])

    async def enforced():
        return "may name only you, bob" in await tried(cluster, "bob", by("ann", "p"))

    await eventually(enforced, "the policies to take effect")


async def test_nobody_may_give_anothers_name(cluster):
    await guard(cluster)
    forged = job("j", 1, by("ann", "p"))
    nightly = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": forged["spec"]}}
    owned = by("ann", "p")
    owned["metadata"]["ownerReferences"] = [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "j", "uid": "u", "controller": True}
    ]
    for each in (
        owned,
        forged,
        job("j", annotations={USER: "ann"}),
        deployment("d", 1, by("ann", "p", restartPolicy="Always")),
        manifest("batch/v1", "CronJob", "c", namespace="default", spec=nightly),
    ):
        assert "may name only you, bob" in await tried(cluster, "bob", each)
    assert user_of(await as_user(cluster, "ann", by("ann", "p"))) == "ann"
    for name in ("bob", None):
        for subresource in ("", "status"):
            with pytest.raises(ApiError, match="cannot be added, changed or removed"):
                await cluster.patch(
                    "Pod/p", {"metadata": {"annotations": {USER: name}}}, subresource=subresource
                )
    await cluster.kubectl("label", "pod/p", "seen=yes", "--as=bob")
    with pytest.raises(ApiError, match="only muster may"):
        await cluster.patch("Pod/p", {"metadata": {"annotations": {"muster.dev/scavenger": "true"}}})

    await let(cluster, "bob", ["users"], ["impersonate"], ["muster.dev"])

    async def trusted():
        return isinstance(await tried(cluster, "bob", by("ann", "q")), dict)

    await eventually(trusted, "a portal to be let submit for others")


@pytest.mark.needs_1_34
async def test_the_submitter_reaches_every_pod_and_its_limit(cluster, kubelets, start_muster):
    await guard(cluster)
    await cluster.kubectl("apply", "-k", REPOSITORY / "manifests/overlays/routing-v1beta1")
    limits = {"perUser": {"cpu": 3}, "defaultRunSeconds": 3600}
    await cluster.add(node("n1", 16), flavor(), *tenant("a", 16, limits=limits))

    async def named():
        return user_of(await tried(cluster, "ann", pod("p"))) == "ann"

    await eventually(named, "the policy to take effect")
    assert user_of(await tried(cluster, "ann", pod("p", scheduler="default-scheduler"))) is None
    await start_muster()
    web = deployment("web", 1, pod("web"), labels=QUEUE)
    for each in (job("j", 2, pod("j"), labels=QUEUE, suspend=True), web):
        assert user_of(await as_user(cluster, "ann", each)) == "ann"

    async def all_anns():
        pods = [each for each in await cluster.list("Pod", "default") if each["spec"].get("nodeName")]
        labelled = (await cluster.get("Job/j"))["metadata"]["labels"].get(MAX_EXEC_TIME)
        assert (list(map(user_of, pods)), labelled) == (["ann"] * 3, "3600")
        return True

    await eventually(all_anns, "three pods of ann's, and the default run time on her Job")
    assert user_of(await as_user(cluster, "bob", web, "replace")) == "ann"
    await as_user(cluster, "ann", pod("more", labels=QUEUE))
    await as_user(cluster, "bob", pod("bobs", labels=QUEUE))
    await cluster.wait_bound("bobs")

    async def told():
        conditions = (await cluster.get("Pod/more"))["status"].get("conditions", ())
        return any(each.get("reason") == "UserLimitReached" for each in conditions)

    await eventually(told, "ann's fourth pod to be told why it waits")


async def test_bad_limits_are_refused(cluster):
    for limits, saying in [
        ({"perUser": {"cpu": "-1"}}, "perUser"),
        ({"defaultRunSeconds": 2, "maxRunSeconds": 1}, "defaultRunSeconds is above maxRunSeconds"),
        ({"budget": {"periodDays": 7}}, "resourceHours"),
        ({"budget": {"resourceHours": {"cpu": 1}, "periodDays": 400}}, "periodDays"),
    ]:
        with pytest.raises(ApiError, match=saying):
            await cluster.create(cluster_queue("a", 1, limits=limits))


async def test_the_account_is_stored_with_musters_rights_and_read_with_a_tenants(
    cluster, kubelets, start_muster
):
    await cluster.namespace("team")
    old = manifest(
        API, "UsageRecord", "muster-2020-01", namespace="team", labels={"muster.dev/month": "2020-01"}
    )
    await cluster.add(node("n1", 8), flavor(), *tenant("a", 8), local_queue("a", namespace="team"), old)
    await cluster.add(by("=ann", "p", cpu=2), by("bob", "q", namespace="team"))
    # A short half-life makes the first write come soon.
    muster = await start_muster({"quotas": {"usageHalfLifeSeconds": 8}}, leader_elect=False)
    began = time.time()

    async def seconds(kubeconfig=cluster.plane.kubeconfig, *arguments):
        result = await run(kubeconfig, "usage", "--by=user", "-o", "json", *arguments)
        assert result.exit_code == 0, result.output
        return {row["name"]: row["resourceHours"]["cpu"] * 3600 for row in json.loads(result.stdout)["usage"]}

    first = await eventually(seconds, "the first write")
    await cluster.wait_gone("UsageRecord/team/muster-2020-01")
    await muster.restart()

    async def more():
        return found if (found := await seconds()) != first else None

    second = await eventually(more, "the next leader's write")
    assert first["bob"] + 2 <= second["bob"] <= time.time() - began + 1
    assert second["=ann"] == pytest.approx(2 * second["bob"], abs=2)
    assert await muster.metric("muster_usage_resource_seconds_total", queue="a", resource="cpu") > 0
    assert "cannot store usage" not in muster.log

    text = (await run(cluster.plane.kubeconfig, "usage", "--by=user", "-o", "csv")).stdout
    assert [line.partition(",")[0] for line in text.splitlines()] == ["name", "'=ann", "bob"]
    table = (await run(cluster.plane.kubeconfig, "usage", "--since=1h")).stdout
    assert table.split()[:3] == ["QUEUE", "CPU", "a"]

    viewer = {"kind": "ServiceAccount", "name": "viewer", "namespace": "team"}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": "muster-view"}
    await cluster.add(
        manifest("v1", "ServiceAccount", "viewer", namespace="team"),
        manifest(f"{RBAC}/v1", "RoleBinding", "viewer", namespace="team", roleRef=role, subjects=[viewer]),
    )
    theirs = cluster.plane.write_kubeconfig(token=cluster.plane.service_account_token("viewer", "team"))
    assert list(await eventually(lambda: seconds(theirs, "-n", "team"), "the tenant's copy")) == ["bob"]
    refused = await run(theirs, "usage", "-n", "default")
    assert (refused.exit_code, "missing permission to list usagerecords" in refused.output) == (1, True)
