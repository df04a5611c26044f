"""Dialects, Workloads and ProvisioningRequests with `muster run` on the real API server."""

import re

import pytest

from muster.sandbox.bundled import read_manifests
from tests.support import ApiError, condition, eventually, shared
from tests.support.builders import EXIT_CODE, RUN_SECONDS, deployment, job, manifest, node, pod
from tests.support.dialects import (
    COSCHEDULING,
    GROUP,
    MANAGED,
    MUSTER,
    REQUEST,
    VOLCANO,
    counted,
    gang,
    in_volcano,
    native,
    native_workload,
    pod_set,
    stand_in_crd,
    volcano,
    workload,
)


async def until_bound(cluster, count, **where):
    async def reached():
        placements = await cluster.placements(**where)
        assert len(placements) == count, placements
        return placements

    return await eventually(reached)


async def until_none(cluster, *kinds):
    async def gone():
        return not any([await cluster.list(kind) for kind in kinds])

    await eventually(gone)


async def until_status(cluster, target, **wanted):
    async def reached():
        status = (await cluster.get(target)).get("status", {})
        assert wanted.items() <= status.items(), status
        return status

    return await eventually(reached)


async def first_pod(cluster, count):
    async def made():
        pods = await cluster.list("Pod")
        return len(pods) == count and pods[0]

    return await eventually(made)


async def test_a_plain_job_and_a_rolling_deployment_are_gangs_by_one_annotation(
    cluster, kubelets, start_muster
):
    await start_muster()
    await kubelets.register(node("n1", 3))
    await cluster.create(job("train", 4, counted("x", 4)))
    await cluster.wait_unschedulable(await first_pod(cluster, 4), reason="Unschedulable")
    assert await cluster.placements() == {}
    await kubelets.register(node("n2", 3))
    await until_bound(cluster, 4)
    await cluster.delete("Job/train")
    await until_none(cluster, MUSTER, "Pod")

    await cluster.create(deployment("web", 4, counted("x", 4)))
    await until_status(cluster, "Deployment/web", readyReplicas=4)
    await cluster.apply(deployment("web", 4, counted("x", 4, image="example.com/app:2")))
    await until_status(
        cluster, "Deployment/web", observedGeneration=2, replicas=4, updatedReplicas=4, readyReplicas=4
    )
    assert len(await cluster.list(MUSTER)) == 1
    await cluster.delete("Deployment/web")
    await until_none(cluster, MUSTER)


async def test_the_peers_own_examples_run_when_their_crds_are_installed_later(
    cluster, kubelets, start_muster
):
    peers = shared("peers")

    def example(name):
        return read_manifests([peers / "examples" / name])

    await start_muster({"plugins": {"disabled": ["quota"]}})
    await kubelets.register(node("n1", 8))
    group, replicas = example("coscheduling/readme-demo.yaml")
    replicas["spec"]["template"]["spec"]["schedulerName"] = "muster"
    await cluster.create(replicas)
    await cluster.wait_unschedulable(await first_pod(cluster, 6), "the cluster has no such kind")
    await cluster.install_crds(*read_manifests(peers.glob("crds/*/*podgroups.yaml")))
    await cluster.create(group)
    await until_status(cluster, f"{COSCHEDULING}/nginx", phase="Scheduling")
    assert await cluster.placements() == {}
    await kubelets.register(node("n2", 4))
    await until_status(cluster, f"{COSCHEDULING}/nginx", phase="Running", running=3)
    await cluster.delete(replicas)
    await cluster.delete(group)
    await until_none(cluster, MUSTER, "Pod")

    # As training-operator does: the group first, and pods only after Inqueue.
    await cluster.label("Namespace/default", MANAGED)
    await cluster.add(*example("volcano/podgroup.yaml"))
    await until_status(cluster, f"{VOLCANO}/test-pg", phase="Inqueue")
    await cluster.create(in_volcano("worker", "test-pg"))
    await until_status(cluster, f"{VOLCANO}/test-pg", phase="Running", running=1)
    await cluster.finish("worker")
    await until_status(cluster, f"{VOLCANO}/test-pg", phase="Completed", succeeded=1)

    leader, worker = example("kueue-jobs/kueue-pod-group.yaml")
    leader["spec"]["schedulerName"] = worker["spec"]["schedulerName"] = "muster"
    leader = await cluster.create(leader)
    assert "2" in await cluster.wait_unschedulable(leader, "member")
    await cluster.create(worker)
    await until_bound(cluster, 2, labels="kueue.x-k8s.io/pod-group-name=sample-group")


async def test_volcanos_roles_and_subgroups_are_kept_by_the_server_and_met(cluster, kubelets, start_muster):
    await cluster.install_crds(*read_manifests(shared("peers", "crds", "volcano").glob("*podgroups.yaml")))
    await start_muster()
    await kubelets.register(node("n1", 4))
    policy = {"name": "pairs", "matchLabelKeys": ["pair"], "subGroupSize": 2, "minSubGroups": 1}
    await cluster.create(volcano("g", minMember=2, minTaskMember={"ps": 1}, subGroupPolicy=[policy]))
    await cluster.add(
        *(in_volcano(f"{pair}{i}", "g", labels={"pair": pair}) for i in (0, 1) for pair in "ab")
    )
    await cluster.wait_unschedulable("a0", "role ps")
    await cluster.create(in_volcano("ps", "g", labels={"volcano.sh/task-spec": "ps"}))
    await cluster.wait_unschedulable("b0", "1 of 2 members fit")
    assert sorted(await until_bound(cluster, 3)) == ["a0", "a1", "ps"]
    await cluster.finish("ps")
    (group,) = await cluster.list(MUSTER)
    await until_status(cluster, group, roleMinCounts={"ps": 1, "pairs": 2}, roleSucceeded={"ps": 1})
    await until_bound(cluster, 5)


async def test_a_workload_ends_with_its_launcher(cluster, kubelets, start_muster):
    sets = pod_set("launcher", 1), pod_set("workers", 2)
    with pytest.raises(ApiError, match="successPodSet must be the name"):
        await cluster.create(workload("w", *sets, successPodSet="master"))
    await start_muster()
    await kubelets.register(node("n1", 3))
    roles = [{"name": "launcher", "minCount": 1}]
    await cluster.create(workload("w", *sets, successPodSet="launcher", group={"roles": roles}))
    launcher = (await until_status(cluster, "Workload/w", reason="Running"))["podGroup"] + "-launcher-0"
    with pytest.raises(ApiError, match="successPodSet cannot be changed"):
        await cluster.patch("Workload/w", {"spec": {"successPodSet": None}})
    await cluster.finish(launcher)
    await until_status(cluster, "Workload/w", phase="Succeeded")
    assert (await first_pod(cluster, 1))["metadata"]["name"] == launcher


async def test_a_workload_is_retried_through_a_refusal_and_a_crash(cluster, kubelets, start_muster):
    muster = await start_muster()
    await kubelets.register(node("n1", 4))
    quota = manifest("v1", "ResourceQuota", "few", spec={"hard": {"pods": "2"}})
    await cluster.create(quota)
    await until_status(cluster, quota, hard={"pods": "2"})
    await cluster.create(workload("w", pod_set("launcher", 1), pod_set("workers", 2)))

    async def refused():
        return "exceeded quota" in (await until_status(cluster, "Workload/w", reason="PodRefused"))["message"]

    await eventually(refused)
    assert await cluster.placements() == {}
    await cluster.delete(quota)
    first = await until_status(cluster, "Workload/w", phase="Running", attempt=1)

    failure = {"metadata": {"annotations": {RUN_SECONDS: "0", EXIT_CODE: "1"}}}
    await cluster.patch(f"Pod/{first['podGroup']}-workers-1", failure)
    await until_status(cluster, "Workload/w", retries=1)
    muster.kill()
    await start_muster()
    second = await until_status(cluster, "Workload/w", phase="Running", attempt=2, retries=1)
    for name in await until_bound(cluster, 3):
        assert name.startswith(second["podGroup"])
        await cluster.patch(f"Pod/{name}", {"metadata": {"annotations": {RUN_SECONDS: "0"}}})
    await until_status(cluster, "Workload/w", phase="Succeeded", succeededIndexes="0-2")

    await cluster.delete("Workload/w")
    await until_none(cluster, MUSTER, "Pod")

    async def audited():
        return {"Succeeded", "Deleted"} <= {event["reason"] for event in await cluster.events("Workload/w")}

    await eventually(audited)


async def test_the_native_api_through_a_proxy_that_adds_it(cluster, proxy, start_muster):
    """CRDs hold the objects, and labels the pod fields that this server would drop."""
    stored = {"v1alpha1": ("Workload", "workloads"), "v1alpha2": ("PodGroup", "podgroups")}
    stored["v1beta1"] = stored["v1alpha2"]
    await cluster.install_crds(*(stand_in_crd(f"{v}.native.test", v, *names) for v, names in stored.items()))

    def to_stand_in(request):
        request.path = re.sub(r"scheduling\.k8s\.io/(\w+)", r"\1.native.test/\1", request.path)

    def advertise(document):
        for group in document.get("items", ()):
            if group["metadata"]["name"].endswith(".native.test"):
                group["metadata"]["name"] = "scheduling.k8s.io"

    def add_fields(answer):
        for each in answer.get("items") or [answer.get("object", answer)]:
            if name := each.get("metadata", {}).get("labels", {}).get("native"):
                old = {"workloadRef": {"name": name, "podGroup": "workers"}}
                each["spec"] |= old if name == "v1alpha1" else {"schedulingGroup": {"podGroupName": name}}

    proxy.rewrite("*", rf"^/apis/scheduling\.k8s\.io/({'|'.join(stored)})/", request=to_stand_in)

    def unconditional(request):
        request.headers.pop("If-None-Match", None)

    proxy.rewrite("GET", r"^/apis$", request=unconditional, response=advertise)
    proxy.rewrite("GET", r"^/api/v1/.*pods", response=add_fields)
    await start_muster(proxy=proxy, admin=True)

    await cluster.create(node("n1", 1))
    sources = {}
    for version in stored:
        source = native_workload(version, workers=2) if version == "v1alpha1" else native(version, version, 2)
        sources[version] = await cluster.create({**source, "apiVersion": f"{version}.native.test/{version}"})
        await cluster.add(*(pod(f"{version}-{i}", labels={"native": version}) for i in range(2)))
        await cluster.wait_unschedulable(f"{version}-0", reason="Unschedulable")

    async def conditions_are(status):
        for version, name in (("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")):
            assert condition(await cluster.get(sources[version]), name).get("status") == status
        return True

    await eventually(lambda: conditions_are("False"))
    assert await cluster.placements() == {}
    await cluster.create(node("n2", 5))
    await until_bound(cluster, 6)
    await eventually(lambda: conditions_are("True"))
    for source in sources.values():
        await cluster.delete(source)
    await until_none(cluster, MUSTER)


async def test_a_provisioning_request_comes_and_goes(cluster, start_muster):
    """No autoscaler runs, and the CRD is a stand-in. The server does validate the PodTemplate."""
    await cluster.install_crds(
        stand_in_crd("autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests")
    )
    muster = await start_muster({"plugins": {"args": {"provisioning": {"enabled": True}}}})
    await cluster.add(node("n1", 1), gang("g", 3), *(pod(f"p{i}", labels={GROUP: "g"}) for i in range(3)))
    (request,) = await eventually(lambda: cluster.list(REQUEST))
    (entry,) = request["spec"]["podSets"]
    template = await cluster.get(f"PodTemplate/{entry['podTemplateRef']['name']}")
    assert (entry["count"], template["template"]["spec"]["containers"][0]["resources"]["requests"]) == (
        3,
        {"cpu": "1"},
    )

    async def consumed():
        return (
            request["metadata"]["name"]
            in (await cluster.get("Pod/p2"))["metadata"].get("annotations", {}).values()
        )

    await eventually(consumed)
    await cluster.create(node("n2", 2))
    await until_bound(cluster, 3)
    await until_none(cluster, REQUEST, "PodTemplate")
    assert await muster.metric("muster_scale_up_requests_total", outcome="created") == 1
