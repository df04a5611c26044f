"""What Kubernetes 1.34 has behind feature gates, so that a real API server validates what muster writes."""

import random

import pytest

from muster.sandbox.control_plane import ControlPlane
from muster.sandbox.reset import Baseline
from tests.support import eventually
from tests.support.builders import GPU, container, node, pod
from tests.support.devices import (
    DRIVER,
    assert_sound,
    assert_within_limits,
    claim,
    claimant,
    counters,
    device,
    device_class,
    extended_claim,
    given,
    in_gang,
    machine,
    part,
    partitions,
    resource_slice,
    results,
    share,
    shareable,
    taint,
    taint_rule,
    user,
    wanted,
)
from tests.support.differential import compare, create_all
from tests.support.faults import seeds
from tests.support.quotas import flavor, tenant

pytestmark = pytest.mark.needs_1_34

GATES = (
    "DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints DRAExtendedResource "
    "DRAPartitionableDevices"
)
CHARGED = "gpu.deviceclass.resource.k8s.io/devices"


@pytest.fixture(scope="module")
def control_plane():
    gates = dict.fromkeys(GATES.split(), True)
    with ControlPlane(feature_gates=gates, runtime_config=["resource.k8s.io/v1alpha3=true"]) as plane:
        yield plane


@pytest.fixture(scope="module")
def baseline(control_plane, rbac):
    return Baseline([*control_plane.crds, *rbac])


async def stored(cluster, name):
    return await cluster.get(f"ResourceClaim/{name}")


async def check(cluster):
    pods, claims = await cluster.list("Pod"), await cluster.list("ResourceClaim")
    assert_sound(claims, pods)
    assert_within_limits(claims, await cluster.list("ResourceSlice"))


async def test_shares_and_partitions(cluster, start_muster):
    policy = {"default": "20Gi", "validRange": {"min": "10Gi", "max": "40Gi", "step": "10Gi"}}
    held, parts = partitions()
    mig = resource_slice("n", parts, driver="mig.io")
    mig["spec"]["sharedCounters"] = [held]
    await cluster.add(device_class(), device_class("mig", "mig.io"), mig)
    await cluster.add(*machine("n", [shareable(f"d{i}", policy=policy, card=i) for i in range(2)], cpu=32))
    await cluster.add(flavor(), *tenant("team", {"cpu": 99, CHARGED: "750m"}))
    await start_muster()

    queued = {"labels": {"muster.dev/queue": "team"}}
    for name in "ab":
        await cluster.add(*claimant(name, share("21Gi"), **queued))
        await cluster.wait_bound(name)
    await cluster.add(*claimant("over", 1, **queued))
    await cluster.wait_unschedulable("over", saying=f"250m {CHARGED}")
    apart = [{"distinctAttribute": f"{DRIVER}/card"}]
    await cluster.add(*claimant("apart", 1, share("1Gi"), constraints=apart))
    await cluster.add(*claimant("twice", share("30Gi"), share("30Gi")))
    for name in ("apart", "twice"):
        await cluster.wait_bound(name)
    assert results(await stored(cluster, "a"))[0]["consumedCapacity"] == {"memory": "30Gi"}
    assert given(await stored(cluster, "apart")) == ["n/d0", "n/d1"]
    assert given(await stored(cluster, "twice")) == ["n/d1", "n/d1"]

    async def charged():
        flavors = (await cluster.get("ClusterQueue/team")).get("status", {}).get("flavorsUsage", ())
        return any(each["total"] == "750m" for flavor in flavors for each in flavor["resources"])

    await eventually(charged)
    await cluster.finish("a")
    await cluster.wait_bound("over")

    def sized(size):
        return wanted(1, f'device.attributes["mig.io"].size == {size}', of="mig")

    await cluster.add(*claimant("quarter", sized(1)))
    await cluster.wait_bound("quarter")
    await cluster.add(*claimant("whole", sized(4)), *claimant("half", sized(2)))
    await cluster.wait_bound("half")
    await cluster.wait_unschedulable("whole", saying="cannot allocate all claims")
    await check(cluster)
    for name in ("quarter", "half"):
        await cluster.finish(name)
    await cluster.wait_bound("whole")


async def test_taints_rules_and_binding_conditions(cluster, start_muster):
    gated = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Broken"], "bindsToNode": True}
    await cluster.add(device_class(), *machine("n", [device("d0"), device("d1") | {"taints": [taint()]}]))
    await cluster.add(taint_rule("drain", version="v1alpha3", deviceClassName="gpu", device="d0"))
    pooled = resource_slice("network", [device("far") | gated], driver="far.io", allNodes=True)
    await cluster.add(device_class("far", "far.io"), pooled)
    await start_muster()

    await cluster.add(*claimant("plain"))
    await cluster.wait_unschedulable("plain", saying="had devices with untolerated taints")
    await cluster.remove("DeviceTaintRule/drain")
    await cluster.wait_bound("plain")
    tolerations = [{"key": taint()["key"], "operator": "Exists", "effect": "NoSchedule"}]
    await cluster.add(*claimant("tolerant", wanted(tolerations=tolerations)))
    await cluster.wait_bound("tolerant")
    assert results(await stored(cluster, "tolerant"))[0]["tolerations"] == tolerations

    async def report(kind):
        async def allocated():
            status = (await stored(cluster, "far")).get("status", {})
            return status.get("allocation", {}).get("allocationTimestamp") and "devices" not in status

        await eventually(allocated)
        assert not await cluster.node_of("far")
        condition = {
            "type": kind,
            "status": "True",
            "reason": kind,
            "lastTransitionTime": "2026-01-01T00:00:00Z",
        }
        status = {"driver": "far.io", "pool": "network", "device": "far", "conditions": [condition]}
        await cluster.patch_status("ResourceClaim/far", {"devices": [status]})

    await cluster.add(*claimant("far", wanted(of="far")))
    await report("Broken")
    await report("Attached")
    assert await cluster.wait_bound("far") == "n"
    await check(cluster)


async def test_extended_resources_through_a_crash(cluster, start_muster, proxy):
    await cluster.add(device_class(extendedResourceName=GPU), *machine("dra", 4))
    held = proxy.hold("POST", "/pods/late/binding")
    first = await start_muster(proxy=proxy)

    async def claim_of(name):
        return extended_claim(await cluster.get(f"Pod/{name}"), await cluster.list("ResourceClaim"))

    # The first borrows the main container's device. The second would too, but 1.34 refuses that.
    await cluster.add(pod("p", gpu=1, initContainers=[container("small", gpu=1), container("large", gpu=2)]))
    await cluster.wait_bound("p")
    assert len(given(await claim_of("p"))) == (3 if cluster.plane.version.startswith("1.34") else 2)

    await cluster.add(pod("late", gpu=1))
    await held.wait(1)
    first.kill()
    assert len(given(await claim_of("late"))) == 1
    await cluster.patch("Node/dra", {"spec": {"unschedulable": True}})
    await cluster.add(node("plugin", gpu=1))
    await start_muster()
    assert await cluster.wait_bound("late") == "plugin"
    assert (await claim_of("late"), len(await cluster.list("ResourceClaim"))) == (None, 1)

    await cluster.patch("Node/dra", {"spec": {"unschedulable": False}})
    implicit = {"deviceclass.resource.kubernetes.io/gpu": 1}
    await cluster.add(pod("g0", gpu=3, **in_gang("g", 2)), pod("g1", requests=implicit, **in_gang("g", 2)))
    await cluster.finish("p")
    assert [await cluster.wait_bound(name) for name in ("g0", "g1")] == ["dra", "dra"]
    await check(cluster)
    for name in ("p", "g0", "g1"):
        await cluster.remove(f"Pod/{name}")

    async def none_left():
        return not await cluster.list("ResourceClaim")

    await eventually(none_left)


def random_device(rng, name):
    made = device(name, size=rng.choice([1, 2]))
    # kube-scheduler keeps the counters of a device that it skips for its taint, and then misses allocations.
    if name != "d0" and rng.random() < 0.8:
        drawn = counters(**{counter: rng.choice([1, 2]) for counter in rng.sample("xy", rng.choice([1, 2]))})
        made["consumesCounters"] = [{"counterSet": "s", "counters": drawn}]
    elif rng.random() < 0.6:
        made["taints"] = [taint()]
    return made


def random_claim(rng, name):
    def one():
        fields = {"tolerations": [{"operator": "Exists"}]} if rng.random() < 0.4 else {}
        count = rng.choice([1, 1, 2, "All"])
        return part(rng.choice([1, 2]), count, **fields) if rng.random() < 0.6 else wanted(count, **fields)

    return claim(name, *(one() for _ in range(rng.randint(1, 2))))


@pytest.mark.parametrize("seed", seeds(range(1)))
async def test_kube_scheduler_finds_the_same_nodes(cluster, seed):
    """For partitions and taints. Given random claims on shareable devices, that of 1.34 crashed."""
    rng, names = random.Random(seed), [f"n{index}" for index in range(12)]
    slices = [
        resource_slice(n, [random_device(rng, f"d{i}") for i in range(rng.randint(2, 5))]) for n in names
    ]
    for each in slices:
        each["spec"]["sharedCounters"] = [{"name": "s", "counters": counters(x=3, y=2)}]
    claims = [random_claim(rng, f"c{index}") for index in range(60)]
    rule = taint_rule("drain", version="v1alpha3", pool="n0", device="d0")
    await create_all(cluster, [device_class(), rule, *map(node, names), *slices, *claims])
    probes = [user(each["metadata"]["name"], each["metadata"]["name"]) for each in claims]

    theirs, ours = await compare(
        cluster, probes, "--feature-gates=DRADeviceTaints=true,DRAPartitionableDevices=true"
    )

    for each in claims:
        key = f"default/{each['metadata']['name']}"
        assert ours[key].feasible == theirs[key].feasible, each["spec"]
    assert len({verdict.feasible for verdict in theirs.values()}) > 15
