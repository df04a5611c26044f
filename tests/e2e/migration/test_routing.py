"""Both directions of a migration, on a real API server with the real kube-scheduler."""

import asyncio
from collections import Counter
from itertools import count

import pytest

from tests.support import condition, eventually
from tests.support.builders import RUN_SECONDS, deployment, job, namespace, node, pod
from tests.support.jobs import queue, queued
from tests.support.migration import actions, manage, release, scheduler_of, start_default_scheduler, usual

pytestmark = pytest.mark.needs_1_34

POOL = {"key": "muster.dev/pool", "operator": "Exists", "effect": "NoSchedule"}
ROUTED_FROM = "muster.dev/routed-from"


def owned(obj, api_version, kind):
    owner = {"apiVersion": api_version, "kind": kind, "name": "o", "uid": "u", "controller": True}
    return {**obj, "metadata": {**obj["metadata"], "ownerReferences": [owner]}}


async def test_what_is_routed_and_what_is_left(cluster):
    await cluster.create(namespace("other"))
    await manage(cluster)
    own = {"key": "a", "operator": "Exists"}
    made = await cluster.create(
        pod("p", scheduler="volcano", labels={"x": "y"}, tolerations=[own]), dry_run=True
    )
    assert made["spec"]["schedulerName"] == "muster"
    assert made["metadata"]["labels"] == {"x": "y", ROUTED_FROM: "volcano"}
    assert (made["spec"]["tolerations"][0], made["spec"]["tolerations"].count(POOL)) == (own, 1)
    made = await cluster.create(pod("p"), dry_run=True)
    assert POOL in made["spec"]["tolerations"]
    assert "labels" not in made["metadata"]
    for left in (usual(namespace="other"), usual(node="n1"), owned(usual(), "apps/v1", "DaemonSet")):
        assert await scheduler_of(cluster, left) == "default-scheduler"
    assert await scheduler_of(cluster, pod("p", scheduler="home-made")) == "home-made"

    for label in ("muster.dev/queue", "kueue.x-k8s.io/queue-name"):
        spec = (await cluster.create(job("j", 1, usual(), labels={label: "q"}), dry_run=True))["spec"]
        assert (spec["suspend"], spec["template"]["spec"]["tolerations"]) == (True, [POOL])
    labelled = job("j", 1, usual(), labels={"muster.dev/queue": "q"})
    for unsuspended in (job("j", 1, usual()), owned(labelled, "jobset.x-k8s.io/v1alpha2", "JobSet")):
        assert not (await cluster.create(unsuspended, dry_run=True))["spec"]["suspend"]
    assert (await cluster.create(owned(labelled, "batch/v1", "CronJob"), dry_run=True))["spec"]["suspend"]

    returning = pod("p", namespace="other", labels={ROUTED_FROM: "volcano"}, tolerations=[own, POOL])
    made = await cluster.create(returning, dry_run=True)
    assert made["spec"]["schedulerName"] == "volcano"
    assert POOL not in made["spec"]["tolerations"]
    assert own in made["spec"]["tolerations"]


async def test_a_busy_namespace_moves_to_muster_and_back(cluster, kubelets, start_muster):
    peer = start_default_scheduler(cluster.plane)
    pool = node("pool", 8, labels={"pool": "muster"}, taints=["muster.dev/pool:NoSchedule"])
    await cluster.add(*queue(), *queue("default")[1:], pool, node("shared", 200, pods=500))
    await start_muster({"nodeSelector": {"pool": "muster"}})
    submitted = []

    async def submit():
        for index in count():
            brief = usual("p", 1, annotations={RUN_SECONDS: "0.2"})
            name = f"load-{index}"
            submitted.append(name)
            await asyncio.shield(
                cluster.create(job(name, 1, brief, labels={"muster.dev/queue": "q"}, backoffLimit=0))
            )
            await asyncio.sleep(0.5)

    async def pods(labels=""):
        found = await cluster.list("Pod", "default", labels=labels)
        return [each for each in found if "deletionTimestamp" not in each["metadata"]]

    async def lie(labels, **expected):
        async def so():
            found = Counter(each["spec"].get("nodeName", "nowhere") for each in await pods(labels))
            assert found == expected
            return True

        await eventually(so, f"{labels} to lie at {expected}")

    load = asyncio.create_task(submit())
    try:
        await cluster.create(deployment("web", 2, usual()))
        await lie("app=web", shared=2)

        await manage(cluster)
        await cluster.patch("Deployment/web", {"spec": {"replicas": 4}})
        await lie("app=web", shared=2, pool=2)
        await cluster.create(job("batch", 2, usual("p", 2), backoffLimit=0))
        await lie("job-name=batch", pool=2)
        await cluster.add(
            job("stuck", 2, usual("p", 9), backoffLimit=0),
            deployment("large", 3, usual("p", 9)),
            queued("waiting", 2, usual("p", 9), suspend=False),
            usual("bare", 9),
            deployment("pinned", 1, pod("p", 9)),
        )
        for labels, many in (("job-name=stuck", 2), ("app=large", 3), ("app=pinned", 1)):
            await lie(labels, nowhere=many)
        lasting = {each["metadata"]["uid"] for each in await pods("app=web") + await pods("job-name=batch")}

        preview = await release(cluster, "--dry-run")
        assert actions(preview)["Job/waiting"] == "resumed"
        assert (await cluster.get("Job/waiting"))["spec"]["suspend"]
        assert await scheduler_of(cluster, usual()) == "muster"

        steps = await release(cluster)
        assert {name for name, action in actions(steps).items() if action == "resubmit"} == {
            "Pod/bare",
            f"ReplicaSet/{(await pods('app=pinned'))[0]['metadata']['ownerReferences'][0]['name']}",
        }
        for labels, many in (("job-name=stuck", 2), ("app=large", 3), ("job-name=waiting", 2)):
            await lie(labels, shared=many)
        assert lasting <= {each["metadata"]["uid"] for each in await pods()}
        load.cancel()

        async def all_complete():
            jobs = {each["metadata"]["name"]: each for each in await cluster.list("Job", "default")}
            return all(name in jobs and condition(jobs[name], "Complete") for name in submitted) and jobs

        jobs = await eventually(all_complete, "every Job of the load to complete")
        assert not [name for name, each in jobs.items() if each["status"].get("failed")]
        ran = [each for each in await pods() if each["metadata"]["name"].startswith("load-")]
        assert {(each["spec"]["schedulerName"], each["spec"]["nodeName"]) for each in ran} == {
            ("default-scheduler", "shared"),
            ("muster", "pool"),
        }
        assert set(actions(await release(cluster)).values()) == {"resubmit"}
    finally:
        load.cancel()
        peer.kill()


async def test_release_restores_sizes_and_can_leave_jobs_for_kueue(cluster, kubelets, start_muster):
    await cluster.add(*queue(cpu=5, preemption={"withinClusterQueue": "LowerPriority"}), node("n1", 2))
    await manage(cluster)
    await start_muster({"plugins": {"args": {"jobs": {"revealAfterSeconds": 0}}}})

    async def until(name, **spec):
        async def so():
            job = await cluster.get(f"Job/{name}")
            return (
                spec.items() <= job["spec"].items() and bool(job["status"].get("active")) != spec["suspend"]
            )

        await eventually(so, f"{name} to have {spec}")

    await cluster.create(queued("shrunk", 5, usual(), fewest=1))
    await until("shrunk", suspend=False, parallelism=2)
    await cluster.create(usual("urgent", 2, priority=100, labels={"muster.dev/queue": "q"}))
    await cluster.wait_bound("urgent")
    await eventually(lambda: cluster.events("Job/shrunk", reason="Revealed"))
    await cluster.add(job("held", 1, usual(), suspend=True), queued("ours", 9))

    steps = await release(cluster, "--keep-suspended")
    assert {"object": "Job/shrunk", "action": "restored", "detail": "parallelism 3 -> 5"} in steps
    await until("shrunk", suspend=True, parallelism=5)
    assert actions(await release(cluster), "Job") == {
        "Job/shrunk": "resumed",
        "Job/held": "kept",
        "Job/ours": "resubmit",
    }
    assert "cannot read namespace absent" in await release(cluster, "-n", "absent", code=1)
