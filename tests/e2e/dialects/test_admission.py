"""The admission policies and the Workload CRD, on the real API server."""

import json

from muster.sandbox.bundled import read_manifests
from tests.support import REPOSITORY, ApiError, eventually
from tests.support.builders import deployment, job, manifest, pod
from tests.support.dialects import GROUP, MIN_COUNT, counted, gang, pod_set, workload

POLICIES = read_manifests([REPOSITORY / "manifests/admission/gangs.yaml"])
FORM = 'as in muster.dev/min-count: "4"'


async def refusal(action):
    try:
        await action
    except ApiError as error:
        return error.message
    return ""


async def install_policies(cluster):
    await cluster.add(*POLICIES)
    await grant(cluster, "nobody", ("muster.dev", "workloads"))

    async def last_one_in_force():
        return "must be allowed to create pods" in await create_as(cluster, "nobody", workload("w"))

    await eventually(last_one_in_force)


async def grant(cluster, user, *resources):
    rules = [{"apiGroups": [group], "resources": [name], "verbs": ["*"]} for group, name in resources]
    rbac = "rbac.authorization.k8s.io"
    await cluster.apply(manifest(f"{rbac}/v1", "Role", user, namespace="default", rules=rules))
    binding = {
        "roleRef": {"apiGroup": rbac, "kind": "Role", "name": user},
        "subjects": [{"kind": "User", "name": user}],
    }
    await cluster.apply(manifest(f"{rbac}/v1", "RoleBinding", user, namespace="default", **binding))


async def create_as(cluster, user, obj):
    done = await cluster.kubectl(
        f"--as={user}", "create", "--dry-run=server", "-f-", stdin=json.dumps(obj), check=False
    )
    return done.stderr


def cron_job(name, of):
    spec = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": job(name, 1, of)["spec"]}}
    return manifest("batch/v1", "CronJob", name, spec=spec)


def carriers(of):
    stateful = {**deployment("s", 0, of), "kind": "StatefulSet"}
    return [of, job("j", 1, of), deployment("d", 0, of), stateful, cron_job("c", of)]


def annotate(key, value):
    return {"metadata": {"annotations": {key: value}}}


async def test_the_policies_refuse_mistakes_and_nothing_else(cluster):
    await cluster.add(counted("stored-before", "four"), pod("plain"), pod("member", labels={GROUP: "g"}))
    await install_policies(cluster)

    for good in (pod("p"), pod("p", annotations={"a": "b"}), counted("p", 1), counted("p", 10000)):
        for each in carriers(good):
            assert await refusal(cluster.create(each, dry_run=True)) == ""
    for value in ("", "0", "four", "2.5", "-1", "9" * 30):
        for each in carriers(counted("p", value)):
            assert FORM in await refusal(cluster.create(each, dry_run=True)), (value, each["kind"])
    assert "at most 10000 pods" in await refusal(cluster.create(counted("p", 10001)))
    assert "belongs on the pod template" in await refusal(
        cluster.create(job("j", annotations={MIN_COUNT: "2"}))
    )
    assert FORM in await refusal(cluster.patch("Pod/plain", annotate(MIN_COUNT, "x")))
    assert await refusal(cluster.patch("Pod/stored-before", annotate("other", "x"))) == ""
    assert await refusal(cluster.patch("Pod/stored-before", annotate(MIN_COUNT, None))) == ""

    for name, value in (("member", "h"), ("member", None), ("plain", "g")):
        for subresource in ("", "status"):
            change = cluster.patch(
                f"Pod/{name}", {"metadata": {"labels": {GROUP: value}}}, subresource=subresource
            )
            assert "cannot be added, changed or removed" in await refusal(change)
    for name in ("member", "plain"):
        assert await refusal(cluster.label(f"Pod/{name}", {"other": "x"})) == ""
        assert await refusal(cluster.finish(name)) == ""

    basic = manifest("muster.dev/v1alpha1", "PodGroup", "basic", spec={"schedulingPolicy": {"basic": {}}})
    await cluster.add(gang("most", 10000), basic, workload("most", pod_set("a", 10000)))
    assert "minCount is 10001" in await refusal(cluster.create(gang("g", 10001)))
    roles = [{"name": name, "minCount": 6000} for name in "ab"]
    assert "add up to 12000" in await refusal(cluster.create(gang("g", 1, roles=roles)))
    assert "add up to 10001" in await refusal(
        cluster.create(workload("w", pod_set("a", 10000), pod_set("b", 1)))
    )

    await grant(cluster, "ada", ("muster.dev", "workloads"), ("", "pods"))

    async def allowed():
        return await create_as(cluster, "ada", workload("w")) == ""

    await eventually(allowed)
    with_group = workload("w", group={"minResources": {"cpu": "1000"}})
    assert "allowed to create podgroups" in await create_as(cluster, "ada", with_group)


async def test_the_crd_refuses_what_could_not_run_and_changes_to_what_runs(cluster):
    too_few = workload("w", group={"schedulingPolicy": {"gang": {"minCount": 3}}})
    assert "minCount above the number of pods" in await refusal(cluster.create(too_few))
    assert "a name of its own" in await refusal(
        cluster.create(workload("w", pod_set("a", 1), pod_set("a", 1)))
    )
    assert "unknown field" in await refusal(cluster.create(workload("w", group={"maxRunSecond": 1})))

    assert (await cluster.create(workload("w")))["spec"]["maxRetries"] == 3
    image = [{"op": "replace", "path": "/spec/podSets/0/template/spec/containers/0/image", "value": "other"}]
    assert "cannot be changed" in await refusal(cluster.patch("Workload/w", image))
    assert "cannot be changed" in await refusal(
        cluster.patch("Workload/w", {"spec": {"group": {"queueName": "q"}}})
    )
    assert await refusal(cluster.patch("Workload/w", {"spec": {"maxRetries": 5}})) == ""
