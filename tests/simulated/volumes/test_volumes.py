"""The volumes plugin, with stand-ins for the volume controller and the provisioner."""

import random

import pytest

from muster.offline import Fate
from tests.support.builders import ZONE, deployment, job, node, pod
from tests.support.groups import member, pod_group
from tests.support.quotas import flavor, tenant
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

NODES = node("a1", zone="a"), node("a2", zone="a"), node("b1", zone="b")
DISK = [{"name": "d", "iscsi": {"iqn": "iqn.2001-04.com.example:d", "lun": 0, "targetPortal": "example.com"}}]


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(*NODES)
    return sim


def stored(sim, name):
    return sim.get(f"PersistentVolumeClaim/{name}")


@pytest.mark.parametrize(
    ("before", "message", "cure"),
    [
        ([], 'persistentvolumeclaim "c" not found', bound("c")),
        ([claim("c", "later")], "pod has unbound immediate PersistentVolumeClaims", [storage_class("later")]),
        (
            bound("c", zone="z"),
            "3 node(s) didn't match PersistentVolume's node affinity",
            [node("z1", zone="z")],
        ),
        (bound("c", labels={ZONE: "y__z"}), "3 node(s) had no available volume zone", [node("z1", zone="z")]),
        (
            [LOCAL, claim("c", "local", "5Gi"), volume("small", node="a1")],
            "3 node(s) didn't find available",
            [volume("big", size="5Gi")],
        ),
        ([storage_class(zones="z"), claim("c")], "3 node(s) didn't find available", [node("z1", zone="z")]),
        (
            [storage_class(), TRACKED_DRIVER, capacity("b", "1Mi"), claim("c")],
            "3 node(s) did not have enough",
            [capacity("b", "1Gi")],
        ),
        (
            [*bound("c", node="b1"), attach_limit("b1", 0)],
            "1 node(s) exceed max volume count",
            [attach_limit("b1", 1)],
        ),
    ],
)
def test_a_pod_waits_with_the_reason_and_wakes_only_on_the_cure(sim, before, message, cure):
    sim.apply(*before, mounting("p", "c"))
    sim.settle()
    assert message in sim.pending()["p"]
    attempts = sim.attempts
    sim.apply(*bound("other"), storage_class("other"), capacity("a", "9Gi", "other"), pod("plain", node="a1"))
    sim.settle()
    sim.remove("plain")
    sim.settle()
    assert sim.attempts == attempts
    sim.apply(*cure)
    sim.settle()
    assert "p" in sim.placed()


def test_each_claim_gets_the_smallest_volume_on_a_node_that_has_enough_for_all(sim):
    volumes = [volume(f"a1-{size}", size=f"{size}Gi", node="a1") for size in (9,)]
    volumes += [volume(f"b1-{size}", size=f"{size}Gi", node="b1") for size in (1, 2, 3, 9)]
    sim.apply(
        LOCAL,
        *volumes,
        claim("large", "local", "3Gi"),
        claim("small", "local", "2Gi"),
        mounting("p", "large", "small"),
    )
    sim.settle()
    assert sim.node_of("p") == "b1"
    assert [stored(sim, name)["spec"]["volumeName"] for name in ("small", "large")] == ["b1-2", "b1-3"]


def test_a_read_write_once_pod_claim_and_a_disk_serve_one_pod_at_a_time(sim):
    sim.apply(*bound("c", "ReadWriteOncePod"), mounting("first", "c"), mounting("second", "c"))
    sim.apply(*(pod(f"d{i}", volumes=DISK) for i in range(4)))
    sim.settle()
    assert "ReadWriteOncePod access mode already in-use" in sim.pending()["second"]
    assert sim.pending()["d3"] == "0/3 nodes are available: 3 node(s) had no available disk."
    sim.remove("first")
    sim.remove("d0")
    sim.settle()
    assert sim.pending() == {}


def test_a_shared_volume_is_attached_once_and_counts_until_it_is_detached(sim):
    sim.apply(attach_limit("b1", 1), *bound("c", node="b1"), *bound("d", node="b1"), attachment("b1", "pv-c"))
    sim.apply(mounting("p", "c", node="b1"), mounting("sharer", "c"), mounting("q", "d"))
    sim.settle()
    assert list(sim.pending()) == ["q"]
    sim.remove("p")
    sim.remove("sharer")
    sim.settle()
    assert list(sim.pending()) == ["q"]
    sim.remove(attachment("b1", "pv-c"))
    sim.settle()
    assert sim.placed() == {"q": "b1"}


def test_an_ephemeral_claim_must_be_the_pods_own(sim):
    sim.apply(
        storage_class(),
        claim("thief-scratch"),
        pod("thief", volumes=ephemeral()),
        pod("p", volumes=ephemeral()),
    )
    sim.settle()
    assert "PVC default/thief-scratch was not created for pod default/thief" in sim.pending()["thief"]
    assert selected_node(stored(sim, "p-scratch")) == sim.node_of("p")


def test_a_suspended_job_with_ephemeral_volumes_is_resumed(sim):
    suspended = job("j", 2, pod("x", volumes=ephemeral()), labels={"muster.dev/queue": "q"}, suspend=True)
    sim.apply(storage_class(), flavor(), *tenant("q", 9), suspended)
    sim.advance(1)
    assert len(sim.placed()) == 2


@pytest.mark.parametrize("answer", ["refuses", "is silent"])
def test_when_the_provisioner_fails_the_room_is_freed_and_another_zone_is_tried(sim, answer):
    sim.claims.provisions = False
    sim.apply(storage_class(), claim("c"), mounting("p", "c", cpu=4), pod("other", 4))
    sim.settle()
    assert (selected_node(stored(sim, "c")), sim.placed()) == ("a1", {"other": "a2"})
    sim.apply(pod("next", 4, nodeSelector={ZONE: "a"}))
    if answer == "refuses":
        sim.patch("PersistentVolumeClaim/c", {"metadata": {"annotations": {SELECTED_NODE: None}}})
    sim.advance(2 if answer == "refuses" else 62)
    assert (selected_node(stored(sim, "c")), sim.node_of("next")) == ("b1", "a1")


def test_a_node_selected_by_a_dead_leader_is_given_up_if_the_pod_cannot_go_there(sim):
    sim.claims.provisions = False
    sim.apply(storage_class(), claim("c", annotations={SELECTED_NODE: "gone"}), mounting("p", "c"))
    sim.advance(59)
    assert selected_node(stored(sim, "c")) == "gone"
    sim.claims.provisions = True
    sim.advance(2)
    assert "p" in sim.placed()


def test_no_member_binds_until_every_members_volume_is_ready_and_a_new_plan_respects_those_made(sim):
    sim.claims.provisions = False
    members = [member("g", name, 4, volumes=mounts(name)) for name in "xy"]
    sim.apply(storage_class(), claim("x"), claim("y"), pod_group("g", 2), *members)
    sim.settle()
    home = selected_node(stored(sim, "y"))
    sim.apply(volume("made", "disk", node=home, claimRef={"namespace": "default", "name": "y"}))
    sim.advance(50)
    assert sim.placed() == {}
    sim.claims.provisions = True
    sim.advance(120)
    assert sim.placed().keys() == {"g-x", "g-y"}
    assert sim.node_of("g-y") == home


def test_a_gang_shares_one_new_volume_across_nodes(sim):
    members = [member("g", index, 4, volumes=mounts("shared")) for index in range(2)]
    sim.apply(storage_class(), claim("shared", mode="ReadWriteMany"), pod_group("g", 2), *members)
    sim.advance(30)
    assert sorted(sim.placed().values()) == ["a1", "a2"]


def test_preemption_takes_the_pod_that_holds_the_claim(sim):
    sim.apply(
        *bound("c", "ReadWriteOncePod"), mounting("holder", "c", priority=1), pod("bystander", priority=0)
    )
    sim.settle()
    sim.apply(mounting("urgent", "c", priority=100))
    sim.advance(5)
    assert sim.placed().keys() == {"bystander", "urgent"}


def test_a_move_keeps_a_pod_within_reach_of_its_volume(make_sim):
    sim = make_sim()
    movable = mounting("web", "c", cpu=2, annotations={"muster.dev/movable": "true"})
    sim.apply(node("a1", zone="a"), *bound("c", zone="a"), deployment("web", 1, movable))
    sim.settle()
    sim.apply(node("b1", 2, zone="b"), pod("large", 4))
    sim.advance(5)
    assert list(sim.pending()) == ["large"]
    sim.apply(node("a2", 2, zone="a"))
    sim.advance(5)
    assert sorted(sim.placed().values()) == ["a1", "a2"]


@pytest.mark.parametrize("seed", range(25))
def test_no_volume_is_given_out_twice_through_faults_and_crashes(make_sim, seed):
    rng, sim = random.Random(seed), make_sim()
    faults = [
        Fate.refuse(500),
        Fate.drop(after=1),
        Fate.lose_reply(),
        Fate.delay(3, timeout=1),
        None,
        None,
        None,
    ]
    sim.fate, sim.lag = lambda call: rng.choice(faults), lambda kind: rng.choice([0, 0, 2])
    homes = {f"v{i}": rng.choice(["a1", "a2", "b1"]) for i in range(4)}
    sim.apply(*NODES, LOCAL, *(volume(name, node=home) for name, home in homes.items()))
    sim.apply(*(each for i in range(6) for each in (claim(f"c{i}", "local"), mounting(f"p{i}", f"c{i}"))))
    for _ in range(3):
        sim.advance(rng.uniform(0, 4))
        sim.restart()
    sim.fate = sim.lag = None
    sim.advance(200)
    volumes = {name: stored(sim, f"c{name[1]}")["spec"]["volumeName"] for name in sim.placed()}
    assert sorted(volumes.values()) == sorted(homes)
    assert all(homes[volumes[name]] == home for name, home in sim.placed().items())
    claimed = {
        name: sim.get(f"PersistentVolume/{taken}")["spec"]["claimRef"] for name, taken in volumes.items()
    }
    assert all(ref["name"] == f"c{name[1]}" for name, ref in claimed.items())


@pytest.mark.parametrize("seed", range(6))
def test_no_wake_up_is_missed(make_sim, seed):
    rng, sim = (
        random.Random(seed),
        make_sim({"plugins": {"disabled": ["reservation"]}}, check_when_settled=True),
    )
    sim.apply(LOCAL, storage_class(zones="ab"), TRACKED_DRIVER)
    waited = set()
    for step in range(150):
        host, zone, name = f"n{rng.randrange(3)}", rng.choice("abc"), f"c{rng.randrange(step // 4 + 2)}"
        mode = rng.choice(["ReadWriteOnce", "ReadWriteOncePod"])
        change = rng.choice(
            [
                node(host, 64, zone=zone),
                attach_limit(host, rng.randrange(4)),
                capacity(zone, rng.choice(["1Mi", "5Gi"])),
                volume(f"v{step}", mode=mode, node=host),
                attachment(host, f"v{rng.randrange(step + 1)}"),
                claim(name, rng.choice(["local", "disk"]), mode=mode),
                *[mounting(f"p{step}", name, f"c{rng.randrange(3)}"), mounting(f"p{step}", name)],
            ]
        )
        if sim.find(change) and change["kind"] in ("VolumeAttachment", "CSINode") and rng.random() < 0.7:
            sim.remove(change)
        elif sim.placed() and rng.random() < 0.15:
            sim.remove(rng.choice(sorted(sim.placed())))
        elif change["kind"] != "PersistentVolumeClaim" or not sim.find(change):
            sim.apply(change)
        sim.settle()
        waited |= sim.pending().keys()
    assert waited - sim.pending().keys()
