"""The real API server validates what muster writes for autoscalers. No autoscaler runs."""

import pytest

from muster.sandbox.bundled import bundled
from tests.support import devices as dra
from tests.support import eventually
from tests.support.autoscalers import (
    CONSUMES,
    GUARDS,
    MARK,
    REQUESTS,
    REQUIRED,
    annotations,
    node_in,
    pools,
    tolerated,
)
from tests.support.builders import ZONE, container, job, node, pod
from tests.support.constraints import apart, spread, term
from tests.support.dialects import GROUP, REQUEST, gang, stand_in_crd
from tests.support.quotas import queued

QUEUE = {"muster.dev/queue": "q"}


async def until_bound(cluster, count):
    async def bound():
        return len(await cluster.placements()) == count

    await eventually(bound)


async def test_waiting_pods_and_revealed_jobs_show_their_flavor(cluster, start_muster):
    await cluster.add(*pools(spot=4), queued("p", "q"), job("j", 2, labels=QUEUE, suspend=True))
    await start_muster({"plugins": {"args": {"jobs": {"revealAfterSeconds": 0}}}})

    async def shown():
        specs = [each["spec"] for each in await cluster.list("Pod")]
        return [tolerated(spec) for spec in specs] == [["spot"]] * 3 and specs

    assert [spec.get("nodeSelector") for spec in await eventually(shown)] == [{"pool": "spot"}] * 2 + [None]
    await cluster.create(node_in("spot", "n1"))
    await until_bound(cluster, 3)
    assert await shown()


@pytest.mark.needs_1_34
async def test_the_templates_of_requests_are_valid(cluster, start_muster):
    await cluster.install_crds(
        stand_in_crd("autoscaling.x-k8s.io", "v1", "ProvisioningRequest", "provisioningrequests")
    )
    by_hash = {"matchLabelKeys": [GROUP]}
    rich = {
        "initContainers": [container("sidecar", restartPolicy="Always")],
        "containers": [
            container(
                ports=[{"containerPort": 80, "hostPort": 8080}],
                volumeMounts=[{"name": "v", "mountPath": "/v"}],
            )
        ],
        "volumes": [{"name": "v", "emptyDir": {}}],
        "affinity": apart(term("g") | by_hash),
        "topologySpreadConstraints": [spread("g", "kubernetes.io/hostname") | by_hash],
        "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "one"}],
    }
    await cluster.add(*pools(spot=8), dra.device_class(), dra.template("one"), node("n1", zone="z1"))
    await cluster.add(gang("g", 2, topology={"required": ZONE}), job("j", 2, labels=QUEUE, suspend=True))
    await cluster.add(*(pod(f"p{i}", labels={GROUP: "g", "app": "g"}, **rich) for i in range(3)))
    await start_muster(REQUESTS)

    async def consumed():
        return (
            sum(CONSUMES in annotations(each) for each in await cluster.list("Pod"))
            == 2
            == len(await cluster.list(REQUEST))
        )

    await eventually(consumed)
    specs = {"g": [], "j": []}
    for each in await cluster.list("PodTemplate"):
        specs[each["metadata"]["ownerReferences"][0]["name"]].append(each["template"]["spec"])
    assert [(spec["nodeSelector"], tolerated(spec)) for spec in specs["j"]] == [({"pool": "spot"}, ["spot"])]
    assert [spec["affinity"]["podAffinity"][REQUIRED][0]["topologyKey"] for spec in specs["g"]] == [ZONE] * 2
    claims = {each["metadata"]["name"] for each in await cluster.list("ResourceClaim")}
    assert {spec["resourceClaims"][0]["resourceClaimName"] for spec in specs["g"]} < claims


async def test_muster_guards_a_node_and_may_change_nothing_else_of_it(cluster, start_muster):
    await cluster.add(
        *(each for each in bundled("admission") if each["metadata"]["name"] == "muster-node-guards")
    )
    await cluster.create(node("n1", annotations={GUARDS[1]: "true"}))

    async def as_muster(*arguments):
        try:
            await cluster.kubectl(
                *arguments, "--dry-run=server", "--as=system:serviceaccount:muster-system:muster"
            )
        except Exception as error:
            return "only the annotations that guard" in str(error)
        return False

    await eventually(lambda: as_muster("label", "node/n1", "a=b"), "the policy to take effect")
    assert await as_muster("annotate", "node/n1", "a=b")
    assert await as_muster("taint", "node", "n1", "a:NoSchedule")
    await cluster.add(gang("g", 1, minResources={"cpu": "4"}), pod("driver", labels={GROUP: "g"}))
    await start_muster()

    async def guards():
        found = annotations(await cluster.get("Node/n1"))
        return MARK in found and found

    expected = {**dict.fromkeys(GUARDS, "true"), MARK: f"muster={GUARDS[0]}"}
    assert (await eventually(guards)).items() >= expected.items()
