"""Volumes on the real API server and volume controller. The test plays the CSI driver."""

from random import Random

import pytest

from tests.support import eventually
from tests.support.builders import ZONE, node, pod
from tests.support.differential import compare, create_all
from tests.support.faults import seeds
from tests.support.groups import member, pod_group
from tests.support.storage import (
    LOCAL,
    SELECTED_NODE,
    TRACKED_DRIVER,
    attach_limit,
    attachment,
    bound,
    capacity,
    claim,
    ephemeral,
    mounting,
    mounts,
    selected_node,
    storage_class,
    volume,
)

CLAIM = "PersistentVolumeClaim"


async def selection(cluster, name, other_than=None):
    async def selected():
        found = await cluster.find(f"{CLAIM}/{name}")
        return found and selected_node(found) != other_than and selected_node(found)

    return await eventually(selected)


async def provision(cluster, name):
    home = await selection(cluster, name)
    metadata = (await cluster.get(f"{CLAIM}/{name}"))["metadata"]
    ref = {key: metadata[key] for key in ("namespace", "name", "uid")}
    await cluster.create(volume(f"made-{name}", "disk", node=home, claimRef=ref))
    return home


async def test_bound_claims_attach_limits_and_read_write_once_pod(cluster, start_muster):
    await cluster.add(node("a1", zone="a"), node("b1", zone="b"), attach_limit("b1", 1))
    await cluster.add(*bound("once", "ReadWriteOncePod", zone="b"), *bound("labelled", labels={ZONE: "b"}))
    await start_muster()
    await cluster.create(mounting("first", "once"))
    assert await cluster.wait_bound("first") == "b1"
    await cluster.add(mounting("second", "once"), mounting("over", "labelled"))
    await cluster.wait_unschedulable("second", saying="ReadWriteOncePod access mode already in-use")
    await cluster.wait_unschedulable(
        "over", saying="1 node(s) exceed max volume count, 1 node(s) had no available volume zone"
    )
    await cluster.remove("CSINode/b1")
    assert await cluster.wait_bound("over") == "b1"
    await cluster.remove("Pod/first")
    assert await cluster.wait_bound("second") == "b1"


async def test_provisioning_follows_capacity_and_goes_elsewhere_after_a_failure(cluster, start_muster):
    await cluster.add(*(node(f"{zone}1", zone=zone) for zone in "abcd"), storage_class(), TRACKED_DRIVER)
    await start_muster({"plugins": {"args": {"volumes": {"bindTimeoutSeconds": 6}}}})
    await cluster.create(pod("p", volumes=ephemeral()))
    await cluster.wait_unschedulable("p", saying="4 node(s) did not have enough free storage")
    await cluster.add(*(capacity(zone, "1Gi") for zone in "bcd"))
    refused = await selection(cluster, "p-scratch")
    await cluster.create(pod("plain"))
    await cluster.wait_bound("plain")
    await cluster.patch(f"{CLAIM}/p-scratch", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    ignored = await selection(cluster, "p-scratch", other_than=refused)
    await selection(cluster, "p-scratch", other_than=ignored)
    assert await cluster.node_of("p") is None
    home = await provision(cluster, "p-scratch")
    assert await cluster.wait_bound("p") == home
    assert {refused, ignored, home} == {"b1", "c1", "d1"}


async def test_a_gang_waits_for_all_its_volumes_and_none_is_given_twice_across_kill_9(
    cluster, start_muster, proxy
):
    await cluster.add(
        node("n1"), node("n2"), LOCAL, storage_class(), volume("v1", node="n1"), volume("v2", node="n2")
    )
    await cluster.add(claim("x", "local"), claim("y", "local"), claim("z"), claim("late", "local"))
    muster = await start_muster(proxy=proxy)
    killed = proxy.hook("PATCH", "/persistentvolumes/", after=lambda *_: muster.kill(), times=1)
    await cluster.add(pod_group("g", 3), *(member("g", name, volumes=mounts(name)) for name in "xyz"))
    await killed.wait(1)
    await muster.wait_exit()
    await cluster.create(mounting("late", "late"))
    await muster.restart()
    for name in "xy":
        await cluster.wait_phase(f"{CLAIM}/{name}", "Bound")
    await selection(cluster, "z")
    assert not any((await cluster.placements()).values())
    home = await provision(cluster, "z")
    assert await cluster.wait_bound("g-z") == home
    for name in "xy":
        taken = (await cluster.get(f"{CLAIM}/{name}"))["spec"]["volumeName"]
        assert await cluster.wait_bound(f"g-{name}") == f"n{taken[1]}"
    await cluster.wait_unschedulable("late", saying="didn't find available persistent volumes")


@pytest.mark.needs_1_34
@pytest.mark.parametrize("seed", seeds(range(1)))
async def test_kube_scheduler_finds_the_same_nodes_feasible_for_the_same_reasons(cluster, seed):
    rng, hosts = Random(seed), [f"n{index}" for index in range(10)]

    def somewhere():
        return rng.choice(
            [
                {"node": rng.choice(hosts)},
                {"zone": rng.choice("abc")},
                {"labels": {ZONE: rng.choice(["a", "b__c"])}},
                {},
            ]
        )

    def size():
        return f"{rng.randint(1, 4)}Gi"

    def disk():
        source = {
            "iqn": "iqn.2001-04.com.example:d",
            "lun": 0,
            "targetPortal": "example.com",
            "readOnly": rng.random() < 0.5,
        }
        return [{"name": "d", "iscsi": source}] if rng.random() < 0.15 else []

    pairs = [
        each
        for i in range(14)
        for each in bound(f"b{i}", "ReadWriteOnce" if i else "ReadWriteOncePod", **somewhere())
    ]
    classes = [
        LOCAL,
        storage_class(zones="ab"),
        storage_class("anywhere", "other.example.com"),
        storage_class("now", mode="Immediate"),
    ]
    volumes = [
        volume(
            f"v{i}",
            rng.choice(["local", "local", "disk"]),
            size(),
            **rng.choice([{"node": rng.choice(hosts)}, {"zone": rng.choice("abc")}]),
        )
        for i in range(10)
    ]
    unbound = [
        claim(f"u{i}", rng.choice(["local", "local", "disk", "disk", "anywhere"]), size()) for i in range(12)
    ]
    unbound += [claim("immediate", "now"), claim("selected", annotations={SELECTED_NODE: "n0"})]
    running = [
        pod(f"old{i}", 0.1, volumes=mounts(f"b{i}") + disk(), node=rng.choice(hosts), scheduler="other")
        for i in range(9)
    ]
    await create_all(
        cluster,
        [
            *(node(host, zone=rng.choice(["a", "b", "c", "a", "b", None])) for host in hosts),
            *(attach_limit(host, rng.randint(1, 3)) for host in rng.sample(hosts, 5)),
            *(attachment(rng.choice(hosts), f"pv-b{i}") for i in range(7, 12)),
            *(capacity(zone, size()) for zone in "ab"),
            *(TRACKED_DRIVER, *classes, *pairs, *volumes, *unbound, *running),
        ],
    )

    async def controller_is_done():
        phases = [
            each["status"]["phase"]
            for kind in ("PersistentVolume", CLAIM)
            for each in await cluster.list(kind)
        ]
        return (phases.count("Bound"), phases.count("Available")) == (28, 10)

    await eventually(controller_is_done)
    names = [each["metadata"]["name"] for each in (*pairs[1::2], *unbound)] + ["missing"]
    probes = [
        pod(f"p{i}", 0.1, volumes=mounts(*rng.sample(names, rng.randint(1, 3))) + disk()) for i in range(120)
    ]

    theirs, ours = await compare(cluster, probes)

    for probe in probes:
        key = f"default/{probe['metadata']['name']}"
        assert ours[key] == theirs[key], probe["spec"]["volumes"]
    assert len({verdict.feasible for verdict in theirs.values()}) > 15
    assert len({reason for verdict in theirs.values() for reason in verdict.reasons}) >= (7 if seed else 9)
