"""The real API server and controller manager. The test is the DRA driver: it publishes the slices."""

import pytest

from tests.support import eventually
from tests.support.builders import ZONE, namespace, node
from tests.support.devices import (
    DRIVER,
    assert_sound,
    attribute,
    claim,
    claimant,
    device,
    device_class,
    given,
    in_gang,
    machine,
    reserved,
    resource_slice,
    results,
    template,
    user,
    wanted,
)
from tests.support.quotas import flavor, tenant

pytestmark = pytest.mark.needs_1_34

CHARGED = "gpu.deviceclass.resource.k8s.io/devices"


async def stored(cluster, name):
    return await cluster.get(f"ResourceClaim/{name}")


async def all_released(cluster):
    return not any(each["metadata"].get("finalizers") for each in await cluster.list("ResourceClaim"))


async def check(cluster):
    pods = await cluster.list("Pod")
    assert_sound(await cluster.list("ResourceClaim"), pods)


async def test_claims_are_allocated_reserved_and_released(cluster, start_muster, proxy):
    # These reach the server with spaces and unsorted keys, after which it refuses JSON writes to the claim.
    opaque = {"opaque": {"driver": DRIVER, "parameters": {"sharing": "none", "mode": 1}}}
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "Exists"}]}]}
    gpus = [device(f"d{i}", f"{40 * (1 + i % 2)}Gi", bus=i // 2) for i in range(4)]
    await cluster.add(
        device_class(config=[opaque]), device_class("link", "link.io"), *machine("n", gpus, zone="z")
    )
    await cluster.add(resource_slice("network", 2, driver="link.io", nodeSelector=zone))
    proxy.refuse("POST", "/pods/a/binding", 403, times=1)
    await start_muster(proxy=proxy)

    large = f'device.capacity["{DRIVER}"].memory.compareTo(quantity("80Gi")) >= 0'
    same_bus = [{"matchAttribute": f"{DRIVER}/bus"}]
    pair = template("pair", [wanted(3, large), wanted(1, large)], 1, constraints=same_bus, config=[opaque])
    await cluster.add(pair, claim("links", wanted("All", of="link")))
    await cluster.add(*(user(name, "links", templates=["pair"]) for name in "ab"))
    assert [await cluster.wait_bound(name) for name in "ab"] == ["n", "n"]
    links = await stored(cluster, "links")
    assert (given(links), reserved(links)) == (["network/d0", "network/d1"], ["a", "b"])
    assert links["status"]["allocation"]["nodeSelector"] == zone
    pairs = [each for each in await cluster.list("ResourceClaim") if each["metadata"]["name"] != "links"]
    assert sorted(map(given, pairs)) == [["n/d0", "n/d1"], ["n/d2", "n/d3"]]
    assert [result["request"] for result in results(pairs[0])] == ["r0/a1", "r1"]
    assert len(pairs[0]["status"]["allocation"]["devices"]["config"]) == 2

    await cluster.add(*claimant("broken", wanted(1, f'{attribute("colour")} == "red"')), *claimant("next", 2))
    await cluster.wait_unschedulable("broken", saying="colour", reason="ResourceClaimUnusable")
    await cluster.wait_unschedulable("next", saying="cannot allocate all claims", reason="Unschedulable")
    await cluster.finish("a")
    assert await cluster.wait_bound("next") == "n"

    await cluster.add(namespace("ops", {"resource.kubernetes.io/admin-access": "true"}))
    monitor = claimant("monitor", wanted("All", adminAccess=True))
    for each in monitor:
        each["metadata"]["namespace"] = "ops"
    await cluster.add(*monitor)
    assert await cluster.wait_bound(monitor[1]) == "n"
    await check(cluster)
    # Claim a got its finalizer, lost it after the refused bind, and got it again.
    assert len(proxy.seen("PUT", "/resourceclaims/a-")) == 3

    for name in ("b", "next", "ops/monitor"):
        await cluster.remove(f"Pod/{name}")
    await eventually(lambda: all_released(cluster))


async def test_kill_9_between_the_writes_gives_no_device_twice(cluster, start_muster, proxy):
    await cluster.add(device_class(), *machine("a", 2), *machine("b", 1))
    # When it dies, one claim is allocated for a pod that is not bound, and another's write is on its way.
    binding = proxy.drop("POST", "/pods/early/binding")
    unsent = proxy.hold("PATCH", "/pods/early/status")
    late = proxy.hold("PATCH", "/resourceclaims/late/status")
    first = await start_muster(proxy=proxy)
    await cluster.add(*claimant("early"))
    await binding.wait(1)
    await cluster.add(*claimant("late", 2))
    await late.wait(1)
    await unsent.wait(1)
    first.kill()
    assert given(await stored(cluster, "early")) == ["b/d0"]

    await cluster.patch("Node/b", {"spec": {"unschedulable": True}})
    await cluster.remove("Pod/default/late")
    await cluster.add(*claimant("other"))
    await start_muster()
    assert [await cluster.wait_bound(name) for name in ("early", "other")] == ["a", "a"]
    late.release()
    await eventually(lambda: late.requests[0].forwarded)
    assert given(await stored(cluster, "late")) == []
    await check(cluster)


async def test_gangs_preemption_and_quota(cluster, start_muster, proxy, kubelets):
    await kubelets.register(node("a", 8), node("b", 8))
    await cluster.add(device_class(), resource_slice("a", 2), resource_slice("b", 2), template("one"))
    await cluster.add(flavor(), *tenant("team", {"cpu": 99, CHARGED: 1}))
    refusal = proxy.refuse("PATCH", "/resourceclaims/g2/status", 403)
    await start_muster(proxy=proxy)

    await cluster.add(*(each for i in range(3) for each in claimant(f"g{i}", priority=1, **in_gang("g", 3))))
    await refusal.wait(1)
    await eventually(lambda: all_released(cluster))
    assert not [request for request in proxy.seen("POST", "/binding") if not request.dry_run]
    proxy.clear()
    for index in range(3):
        await cluster.wait_bound(f"g{index}")

    queued = {"labels": {"muster.dev/queue": "team"}, "templates": ["one"], "priority": 5}
    await cluster.add(user("charged", **queued))
    await cluster.wait_bound("charged")
    await cluster.add(user("over", **queued))
    await cluster.wait_unschedulable("over", saying=CHARGED)

    await cluster.add(*claimant("urgent", 2, priority=9))
    await cluster.wait_bound("urgent")
    for index in range(3):
        await cluster.wait_gone(f"g{index}")
    assert await cluster.node_of("charged")
    await check(cluster)
