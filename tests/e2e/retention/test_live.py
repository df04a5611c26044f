"""Image retention on the real API server, with its controllers and the simulated kubelets."""

import asyncio
from functools import partial

import pytest
import yaml

from muster.controllers.image_retention.holders import HOLDER
from muster.sandbox.cluster import Cluster
from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.kubelets import Kubelets
from muster.sandbox.scheduler import Scheduler
from tests.support import REPOSITORY, ApiError, condition, eventually
from tests.support.builders import GPU, STOP_SECONDS, ZONE, deployment, manifest, node, pod, template
from tests.support.retention import POLICY, image, kept, policy, release

RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


async def holder_nodes(cluster):
    pods = await cluster.list("Pod", labels=HOLDER)
    return {each["spec"].get("nodeName") for each in pods if "deletionTimestamp" not in each["metadata"]}


async def test_previous_images_survive_disk_pressure_pruning_and_a_restart(cluster, kubelets, start_muster):
    await kubelets.register(node("n1"), node("n2"), node("other", taints=["theirs:NoSchedule"]))
    muster = await start_muster()
    await cluster.add(deployment("shop", 1, pod("shop", image=image(0)), revisionHistoryLimit=0), policy())
    await kept(cluster, 0)

    async def press_all_the_time():
        while True:
            for name in ("n1", "n2"):
                await kubelets.disk_pressure(name)
            await asyncio.sleep(0.02)

    pressing = asyncio.create_task(press_all_the_time())
    for version, expected in {1: (1, 0), 2: (2, 1, 0), 3: (3, 2, 1)}.items():
        await release(cluster, "Deployment/shop", version)
        images = await kept(cluster, *expected)
        if version == 2:
            await muster.restart()
            # The next ReplicaSet is then made only once the old pod has stopped.
            recreate = {"strategy": {"type": "Recreate", "rollingUpdate": None}}
            await cluster.patch("Deployment/shop", {"spec": recreate})
            for app in await cluster.list("Pod", labels="app=shop"):
                await cluster.patch(app, {"metadata": {"annotations": {STOP_SECONDS: "1"}}})
    pressing.cancel()

    async def pruned():
        return len(await cluster.list("ReplicaSet")) == 1

    await eventually(pruned)
    assert [(each["readyCopies"], each["desiredCopies"]) for each in images] == [(2, 2)] * 3
    for name in ("n1", "n2"):
        await kubelets.disk_pressure(name)
        store = kubelets.store(name)
        assert [version for version in range(4) if store.find(image(version))] == [1, 2, 3]
        # An instant without a holder would have cost a second download.
        assert len([each for each in store.downloads if "shop" in each]) == 4, store.downloads

    kubelets.registry.reachable = False
    await release(cluster, "Deployment/shop", 1)

    async def rolled_back():
        pods = await cluster.list("Pod", labels="app=shop")
        return [(p["spec"]["containers"][0]["image"], p["status"]["phase"]) for p in pods] == [
            (image(1), "Running")
        ]

    await eventually(rolled_back)
    await cluster.delete(POLICY)

    async def no_holders():
        return not await cluster.list("Pod", labels=HOLDER) and not await cluster.list("DaemonSet")

    await eventually(no_holders)


async def test_copies_are_restricted_pods_spread_over_zones_and_replaced(cluster, kubelets, start_muster):
    space = await cluster.namespace("secure", RESTRICTED)
    pool = {"labels": {"pool": "a"}, "taints": ["pool=a:NoSchedule"]}
    nodes = [node(f"{zone}{n}", gpu=1, zone=zone, **pool) for zone in "xy" for n in (1, 2)]
    await kubelets.register(node("no-gpu", zone="x", **pool), node("elsewhere", zone="z", gpu=1), *nodes)
    await start_muster({"gangs": {"nodeLostSeconds": 0}})
    app = pod(
        "shop",
        gpu=1,
        image=image(0),
        nodeSelector={"pool": "a"},
        tolerations=[{"operator": "Exists"}],
        imagePullSecrets=[{"name": "registry"}],
    )
    with pytest.raises(ApiError, match="violates PodSecurity"):
        await cluster.create({**app, "metadata": {"name": "unsafe", "namespace": space}})
    await cluster.add(deployment("shop", 0, app, namespace=space), policy(space, copies=2))
    target = f"ImageRetention/{space}/shop"
    await kept(cluster, 0, target=target, digests=False)

    first = await holder_nodes(cluster)
    assert sorted(name[0] for name in first) == ["x", "y"]
    for holder in await cluster.list("Pod", labels=HOLDER):
        spec = holder["spec"]
        assert holder["metadata"]["labels"].keys() == {HOLDER, "pod-template-hash"}
        assert spec["imagePullSecrets"] == [{"name": "registry"}]
        assert {"operator": "Exists"} in spec["tolerations"]
        assert spec["topologySpreadConstraints"][0]["topologyKey"] == ZONE
        (container,) = spec["containers"]
        assert container["command"][0].startswith(container["volumeMounts"][0]["mountPath"])
        assert container["resources"]["requests"] == {"cpu": "0", "memory": "0"}
        assert GPU not in container["resources"]["limits"]

    async def set_ready(name, status):
        await cluster.patch_status(f"Node/{name}", {"conditions": [{"type": "Ready", "status": status}]})

    lost = min(first)
    await set_ready(lost, "Unknown")

    async def replaced():
        return await holder_nodes(cluster) == {*first, "x1", "x2"} - {lost}

    await eventually(replaced)

    await cluster.patch(target, {"spec": {"copies": 5}})

    async def short():
        return condition(await cluster.get(target), "Retained")["message"] == f"{image(0)} has 4 of 5 copies"

    await eventually(short)
    assert condition(await cluster.get(target), "Retained")["status"] == "False"


async def test_a_stateful_set_keeps_what_ran_after_its_tag_has_moved(cluster, kubelets, start_muster):
    await kubelets.register(node("n1"))
    await start_muster()
    ran = kubelets.registry.push(image(0))
    spec = {
        "selector": {"matchLabels": {"app": "shop"}},
        "template": template(pod("shop", image=image(0)), {"app": "shop"}),
        "revisionHistoryLimit": 0,
    }
    await cluster.add(manifest("apps/v1", "StatefulSet", "shop", spec=spec), policy(previousReleases=1))
    await kept(cluster, 0)
    await release(cluster, "StatefulSet/shop", 1)
    assert (await kept(cluster, 1, 0))[1]["digest"] == ran

    assert kubelets.registry.push(image(0)) != ran
    await kubelets.register(node("n2"))
    await eventually(lambda: kubelets.store("n2").find(ran))


async def test_only_who_may_create_the_holders_may_write_a_policy(cluster):
    rules = [
        {"apiGroups": ["muster.dev"], "resources": ["imageretentions"], "verbs": ["*"]},
        {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["create"]},
    ]
    rbac = "rbac.authorization.k8s.io"
    await cluster.add(
        manifest(f"{rbac}/v1", "Role", "tenant", rules=rules),
        manifest(
            f"{rbac}/v1",
            "RoleBinding",
            "tenant",
            roleRef={"apiGroup": rbac, "kind": "Role", "name": "tenant"},
            subjects=[{"kind": "User", "name": "tenant"}],
        ),
    )
    for each in yaml.safe_load_all((REPOSITORY / "manifests/admission/retention.yaml").read_text()):
        await cluster.apply(each)

    async def as_tenant(**spec):
        arguments = "create", "--dry-run=server", "--as=tenant", "-f", "-"
        return await cluster.kubectl(*arguments, stdin=yaml.safe_dump(policy(**spec)), check=False)

    async def refused():
        return "makes daemonsets, which you may not create" in (await as_tenant()).stderr

    await eventually(refused)
    assert (await as_tenant(copies=2)).returncode == 0
    assert "spec.copies" in (await as_tenant(copies=0)).stderr


@pytest.mark.needs_1_34
async def test_an_image_volume_survives_disk_pressure_in_a_restricted_namespace():
    def app(version):
        weights = {"name": "weights", "image": {"reference": f"example.com/weights:{version}"}}
        return deployment("shop", 0, pod("shop", image=image(0), volumes=[weights]), namespace=space)

    async def held(*versions):
        found = await cluster.get(f"ImageRetention/{space}/shop")
        images = [each for r in found.get("status", {}).get("releases", ()) for each in r["images"]]
        mounted = [each["image"] for each in images if each.get("volume")]
        assert mounted == [f"example.com/weights:{version}" for version in versions]
        assert condition(found, "Retained")["status"] == "True", found["status"]
        return len(await cluster.list("Pod", labels=HOLDER)) == 1 + len(versions)

    with ControlPlane(feature_gates={"ImageVolume": True}) as plane:
        async with Cluster(plane) as cluster, Kubelets(cluster) as kubelets:
            space = await cluster.namespace("secure", RESTRICTED)
            await kubelets.register(node("n1"))
            await Scheduler(plane).start()
            await cluster.add(policy(space, previousReleases=1))
            for version, expected in enumerate([(0,), (1, 0), (2, 1)]):
                await cluster.apply(app(version))
                await eventually(partial(held, *expected))
            await kubelets.disk_pressure("n1")
            store = kubelets.store("n1")
            assert [version for version in range(3) if store.find(f"example.com/weights:{version}")] == [1, 2]
