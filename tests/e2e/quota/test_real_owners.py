"""Queues that pods get from their owners, with the real controllers and garbage collector."""

from tests.support import condition, eventually
from tests.support.builders import deployment, job, manifest, node
from tests.support.live import becomes, bound
from tests.support.quotas import flavor, tenant
from tests.support.scenarios import work

KUEUE = "kueue.x-k8s.io/queue-name"
RBAC = "rbac.authorization.k8s.io"
STUDIES = manifest(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "studies.example.com",
    spec={
        "group": "example.com",
        "scope": "Namespaced",
        "names": {"kind": "Study", "plural": "studies"},
        "versions": [
            {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
        ],
    },
)
MAY_READ_STUDIES = (
    manifest(
        f"{RBAC}/v1",
        "ClusterRole",
        "studies",
        rules=[{"apiGroups": ["example.com"], "resources": ["studies"], "verbs": ["get"]}],
    ),
    manifest(
        f"{RBAC}/v1",
        "ClusterRoleBinding",
        "studies",
        roleRef={"apiGroup": RBAC, "kind": "ClusterRole", "name": "studies"},
        subjects=[{"kind": "ServiceAccount", "name": "muster", "namespace": "muster-system"}],
    ),
)


async def all_judged(cluster, count):
    async def judged():
        verdicts = [condition(each, "PodScheduled") for each in await cluster.list("Pod")]
        return (
            sum(v.get("status") == "True" or v.get("reason") == "WaitingForQuota" for v in verdicts) == count
        )

    await eventually(judged, f"{count} pods to be bound or to wait for quota")


async def test_a_queue_label_on_any_owner_reaches_its_pods(cluster, start_muster):
    names = "deployment", "stateful", "cron", "study"
    await cluster.install_crds(STUDIES)
    await cluster.add(
        node("n1", 9), flavor(), *MAY_READ_STUDIES, *(each for n in names for each in tenant(n, 1))
    )
    await start_muster()

    stateful = deployment("stateful", 2, labels={KUEUE: "stateful"}, podManagementPolicy="Parallel")
    never = {"schedule": "0 0 1 1 *", "suspend": True, "jobTemplate": {"spec": job("cron", 2)["spec"]}}
    cron = manifest("batch/v1", "CronJob", "cron", namespace="default", labels={KUEUE: "cron"}, spec=never)
    await cluster.add(deployment("deployment", 2, labels={KUEUE: "deployment"}), cron)
    await cluster.create(stateful | {"kind": "StatefulSet"})
    await cluster.kubectl("create", "job", "cron-now", "--from=cronjob/cron")
    study = manifest("example.com/v1", "Study", "study", namespace="default", labels={KUEUE: "study"})
    owner = {"apiVersion": "example.com/v1", "kind": "Study", "name": "study", "controller": True}
    trial = job("study", 2)
    trial["metadata"]["ownerReferences"] = [owner | {"uid": (await cluster.create(study))["metadata"]["uid"]}]
    await cluster.create(trial)

    await all_judged(cluster, 8)
    assert await bound(cluster) == dict.fromkeys(names, 1)


async def test_the_orphans_of_a_job_keep_its_queue(cluster, start_muster):
    await cluster.add(node("n1", 9), flavor(), *tenant("q", 2), *work("plain job", "j", 4, 1, "q"))
    muster = await start_muster()
    await all_judged(cluster, 4)
    await cluster.delete("Job/j", propagationPolicy="Orphan")
    await cluster.wait_gone("Job/j")
    muster.kill()
    await muster.start()
    # Work with no queue is tried last and in order, so any orphan that has lost its queue goes before this.
    await cluster.add(*work("pods", "p", 1, 1, "q"), *work("pods", "last"))
    await cluster.wait_bound("last-0")
    assert await bound(cluster) == {"j": 2, "last": 1}
    await cluster.apply(tenant("q", 5)[0])
    await becomes(cluster, j=4, p=1, last=1)
