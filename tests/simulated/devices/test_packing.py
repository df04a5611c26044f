"""The score of shared devices: it follows the work that the cluster has seen."""

import random

import pytest

from benchmarks import shared_gpus
from benchmarks.shared_gpus import Size
from muster_plugins.devices import packing
from muster_plugins.devices.gaps import Gaps
from tests.support import devices as dra
from tests.support import shared
from tests.support.builders import node, pod

HOSTNAME = "kubernetes.io/hostname"


def machine(name, gpus=1, cpu=64, memory=100):
    return dra.machine(name, [dra.shareable(f"d{index}", str(memory)) for index in range(gpus)], cpu)


def seen(sim, *requests, cpu=1):
    """Pods that no node takes, so that they change nothing but the mix."""
    for request in requests * 5:
        name = f"seen-{len(sim.list('Pod'))}"
        sim.apply(*dra.claimant(name, request, cpu=cpu, nodeSelector={"pool": "none"}))
    sim.settle()


def place(sim, name, request, **options):
    dra.run(sim, *dra.claimant(name, request, **options))
    return dra.given(dra.stored(sim, name))


def gaps_of_50_and_65(sim, *, one_node):
    """Gives the two devices."""
    first, second = (dra.shareable(f"d{index}", "100", index=index) for index in range(2))
    layout = {"n1": [first, second]} if one_node else {"n1": [first], "n2": [second]}
    dra.run(sim, dra.device_class(), *(each for item in layout.items() for each in dra.machine(*item, 64)))
    return [
        place(sim, f"old-{index}", dra.share(used, 1, f"{dra.attribute('index')} == {index}"))[0]
        for index, used in enumerate(["50", "35"])
    ]


@pytest.mark.parametrize("one_node", [False, True])
@pytest.mark.parametrize(("mix", "expected"), [((50, 35), 1), ((65, 20), 0)])
def test_a_share_leaves_the_gaps_that_the_clusters_work_can_fill(sim, one_node, mix, expected):
    devices = gaps_of_50_and_65(sim, one_node=one_node)
    seen(sim, *(dra.share(str(size)) for size in mix))
    assert place(sim, "new", dra.share("30")) == [devices[expected]]


def test_a_new_leader_learns_from_the_pods_that_are_there(sim):
    devices = gaps_of_50_and_65(sim, one_node=False)
    seen(sim, dra.share("50"), dra.share("35"))
    sim.restart()
    assert place(sim, "new", dra.share("30")) == [devices[1]]


def test_pods_that_ran_before_any_device_was_shared_still_count(sim):
    dra.run(sim, dra.device_class(), node("tight", 64), node("roomy", 64))
    dra.run(sim, pod("early", cpu=48, nodeName="tight"), pod("alike", cpu=14, nodeSelector={"pool": "none"}))
    dra.run(sim, *(machine(name, 4)[1] for name in ("tight", "roomy")))
    seen(sim, dra.share("50"), cpu=2)
    dra.run(sim, pod("plain", cpu=14))
    assert sim.get("Pod/plain")["spec"]["nodeName"] == "roomy"


def test_work_of_long_ago_is_forgotten(make_sim, monkeypatch):
    monkeypatch.setattr(packing, "WINDOW", 10)
    sim = make_sim()
    devices = gaps_of_50_and_65(sim, one_node=False)
    seen(sim, *[dra.share("50"), dra.share("35")] * 4)
    dra.run(sim, pod("scored", cpu="1m"))
    seen(sim, dra.share("65"), dra.share("20"))
    assert place(sim, "new", dra.share("30")) == [devices[0]]


@pytest.mark.parametrize(
    "plugins", [{"disabled": ["shared-devices"]}, {"weights": {"shared-devices": 0}}], ids=["off", "weight"]
)
def test_without_the_plugin_a_share_takes_the_tightest_gap(make_sim, plugins):
    sim = make_sim({"plugins": plugins})
    devices = gaps_of_50_and_65(sim, one_node=True)
    seen(sim, dra.share("50"), dra.share("35"))
    assert place(sim, "new", dra.share("30")) == [devices[0]]


def test_what_the_pod_prefers_outweighs_packing(sim):
    devices = gaps_of_50_and_65(sim, one_node=False)
    seen(sim, dra.share("50"), dra.share("35"))
    term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["n1"]}]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": term}]}
    assert place(sim, "new", dra.share("30"), affinity={"nodeAffinity": preferred}) == [devices[0]]


@pytest.mark.parametrize(("request_seen", "expected"), [(dra.share("50"), "roomy"), (dra.wanted(), "tight")])
def test_a_pod_with_no_claim_leaves_shared_gpus_their_cpu(sim, request_seen, expected):
    dra.run(sim, dra.device_class(), *machine("tight", 4, cpu=16), *machine("roomy", 4, cpu=64))
    seen(sim, request_seen, cpu=2)
    dra.run(sim, pod("plain", cpu=14))
    assert sim.get("Pod/plain")["spec"]["nodeName"] == expected


@pytest.mark.parametrize(("count", "expected"), [(4, "large"), (1, "small")])
def test_idle_gpus_stay_together_if_pods_need_them_so(sim, count, expected):
    dra.run(sim, dra.device_class(), *machine("small", 4, cpu=32), *machine("large", 5, cpu=64))
    seen(sim, dra.share("50"), dra.wanted(count))
    assert place(sim, "new", dra.share("50")) == [f"{expected}/d0"]


@pytest.mark.parametrize(("size", "expected"), [("60", "n100"), ("50", "n120")])
def test_a_share_is_measured_against_each_model(sim, size, expected):
    dra.run(sim, dra.device_class(), *machine("n100", memory=100), *machine("n120", memory=120))
    seen(sim, dra.share(size))
    dra.run(sim, pod("learnt-by-now", cpu="1m"))
    assert place(sim, "new", dra.share("20")) == [f"{expected}/d0"]


@pytest.mark.parametrize("seed", range(3))
def test_kept_losses_equal_fresh_ones_as_pods_nodes_and_devices_come_and_go(sim, seed, monkeypatch):
    rng, checked, kept_losses = random.Random(seed), [], Gaps.losses

    def losses(gaps, ask):
        kept, nodes = kept_losses(gaps, ask), gaps._supply.nodes
        room = packing.Room(gaps._claims._cluster)
        fresh = Gaps(gaps._driver, gaps._supply, gaps._claims, room.cpu, room.memory)
        fresh._models, fresh.mix = gaps._models, gaps.mix
        fresh.recount(room.recount(gaps._supply.local))
        assert kept[nodes.present] == pytest.approx(kept_losses(fresh, ask)[nodes.present], abs=1e-3)
        checked.append(ask)
        return kept

    monkeypatch.setattr(Gaps, "losses", losses)
    sim.apply(dra.device_class(), dra.device_class("nic", "nic.example.com"), node("plain"))
    asks = [
        dra.share("25"),
        dra.share("60"),
        dra.share("30", 2),
        dra.wanted(),
        [dra.wanted(3), dra.share("45")],
    ]
    for step in range(120):
        name, roll, pods = f"n{rng.randrange(24)}", rng.random(), sim.list("Pod")
        if roll < 0.3:
            made = machine(
                name, rng.randint(1, 2 + step // 20), rng.choice([4, 16]), 80 + 20 * (len(name) % 2)
            )
            nic = dra.resource_slice(name, [dra.shareable("nic", "100")], driver="nic.example.com")
            sim.apply(*made, *[nic] * (step > 40))
        elif roll < 0.35 and (found := sim.list(rng.choice(["Node", "ResourceSlice"]))):
            sim.delete(rng.choice(found))
        elif roll < 0.5 and pods:
            sim.delete(rng.choice(pods))
        elif roll < 0.6:
            sim.apply(pod(f"p{step}", cpu=2))
        else:
            requests = [rng.choice(asks), *[dra.share("40", of="nic")] * (rng.random() < 0.3)]
            sim.apply(*dra.claimant(f"p{step}", *requests))
        sim.advance(1)
    assert len(checked) > 40


def test_the_protocol_draws_pods_until_130_percent_have_arrived():
    nodes, pods = [Size(64000, 65536, 8)] * 5, [Size(1, 1, 1, 500), Size(1, 1, 0, 0), Size(1, 1, 1)]
    drawn = shared_gpus.arrivals(nodes, pods, 1)
    assert sorted(drawn[:3]) == sorted(pods)
    assert 51_000 < sum(each.milli for each in drawn) <= 52_000


def test_an_eighth_of_the_production_trace_is_packed_better_than_by_best_fit():
    nodes, pods = (sizes[::8] for sizes in shared_gpus.load(shared("traces")))
    drawn = shared_gpus.arrivals(nodes, pods, 7)
    ours, best_fit = (
        shared_gpus.replay(nodes, drawn, name)["GPUs allocated, %"] for name in shared_gpus.CONTENDERS
    )
    assert ours > max(best_fit + 1.5, 95)
