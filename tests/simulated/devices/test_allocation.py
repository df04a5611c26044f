"""Which devices a claim gets, and what a pod is told when it gets none."""

import pytest

from tests.support import condition
from tests.support.builders import ZONE, node, pod
from tests.support.devices import (
    DRIVER,
    attribute,
    claim,
    claimant,
    device,
    device_class,
    given,
    machine,
    reserved,
    resource_slice,
    results,
    run,
    stored,
    template,
    user,
    wanted,
)

BIG = f'{attribute("model")} == "big"'
SAME_BUS = {"matchAttribute": f"{DRIVER}/bus"}


def reason(sim, name):
    return condition(sim.get(name), "PodScheduled")["reason"]


def test_devices_are_given_once_and_again_after_release(sim):
    run(sim, *machine("n", 3), *claimant("a", 2))
    run(sim, *claimant("b", 2))
    assert given(stored(sim, "a")) == ["n/d0", "n/d1"]
    assert sim.pending() == {"b": "0/1 nodes are available: 1 cannot allocate all claims."}
    assert reason(sim, "b") == "Unschedulable"
    sim.finish("a")
    sim.settle()
    assert (given(stored(sim, "a")), sim.node_of("b")) == ([], "n")


def test_a_device_is_taken_until_its_claim_shows_the_release(make_sim):
    sim = make_sim(claims=False)
    run(sim, device_class(), *machine("n", 1), *claimant("a"))
    run(sim, *claimant("b"))
    before = sim.attempts
    sim.remove("a")
    sim.advance(60)
    assert (sim.placed(), sim.attempts) == ({}, before)
    sim.patch("ResourceClaim/a", {"status": {"allocation": None, "reservedFor": None}})
    sim.settle()
    assert sim.placed() == {"b": "n"}


def test_fuller_nodes_first(sim):
    run(sim, *machine("a", 8), *machine("b", 2), *claimant("p"))
    assert sim.node_of("p") == "b"


def test_requests_that_overlap_swap_devices(sim):
    devices = [device(f"d{i:02}", model="big" if i < 16 else "small") for i in range(32)]
    run(sim, *machine("n", devices), *claimant("p", 16, wanted(16, BIG)))
    big = [result["device"] for result in results(stored(sim, "p")) if result["request"] == "r1"]
    assert sorted(big) == [f"d{i:02}" for i in range(16)]


def test_all_needs_every_device_of_a_complete_pool(sim):
    run(sim, node("n"), node("empty"), resource_slice("n", 1, slices=2), *claimant("p", "All"))
    assert "1 node(s) had a resource pool that is invalid or being updated" in sim.pending()["p"]
    run(sim, *claimant("one", priority=1))
    assert "being updated" in sim.pending()["one"]
    run(sim, resource_slice("n", [device("x")], name="second", slices=2))
    assert list(sim.pending()) == ["p"]
    sim.finish("one")
    sim.advance(15)
    assert given(stored(sim, "p")) == ["n/d0", "n/x"]


def test_only_the_newest_generation_of_a_valid_pool_counts(sim):
    twice = [device("new"), device("new")]
    run(sim, *machine("n", 4), resource_slice("n", twice, name="second", generation=2), *claimant("p"))
    assert "invalid" in sim.pending()["p"]
    run(sim, resource_slice("n", twice[:1], name="second", generation=2))
    assert given(stored(sim, "p")) == ["n/new"]


def test_the_earliest_alternative_wins_over_packing(sim):
    small = [device(f"d{i}", model="small") for i in range(2)]
    run(sim, *machine("a", small, cpu=1), *machine("b", [device("d0", model="big")], cpu=64))
    for name in "pq":
        run(sim, *claimant(name, [wanted(1, BIG), wanted(2)]))
    assert sim.placed() == {"p": "b", "q": "a"}
    assert [result["request"] for result in results(stored(sim, "q"))] == ["r0/a1", "r0/a1"]


def test_match_attribute_needs_one_type_and_value(sim):
    gpus = [device("g0", bus=0), device("g1", bus=1), device("g2"), device("g3", bus=2), device("g4", bus=1)]
    nics = resource_slice("n", [device("nic", **{f"{DRIVER}/bus": True})], driver="nic.io")
    run(sim, device_class("nic", "nic.io"), *machine("n", gpus), nics)
    run(sim, *claimant("p", 2, wanted(of="nic"), constraints=[SAME_BUS]))
    assert "p" in sim.pending()
    run(sim, resource_slice("n", [device("nic", **{f"{DRIVER}/bus": 1})], driver="nic.io"))
    assert given(stored(sim, "p")) == ["n/g1", "n/g4", "n/nic"]
    run(sim, *claimant("q", 1, 1, constraints=[{**SAME_BUS, "requests": ["r1"]}]))
    assert len(given(stored(sim, "q"))) == 2


def test_a_shared_claim_is_allocated_once_and_draws_its_pods(sim):
    run(
        sim,
        *machine("a", 2, cpu=3),
        *machine("b", 2, cpu=3),
        claim("c"),
        *(user(name, "c") for name in "pqrs"),
    )
    assert (reserved(stored(sim, "c")), len(given(stored(sim, "c")))) == (["p", "q", "r"], 1)
    assert "1 resourceclaim not available on the node" in sim.pending()["s"]


def test_a_claim_takes_256_pods(make_sim):
    sim = make_sim()
    network = resource_slice("network", 1, allNodes=True)
    pods = [user(f"p{i:03}", "c", cpu="1m") for i in range(257)]
    run(sim, device_class(), network, *(node(name) for name in "abc"), claim("c"), *pods)
    assert sim.pending() == {"p256": "0/3 nodes are available: resourceclaim in use by 256 pods."}
    assert len(sim.calls) < 8 * 257
    sim.finish("p000")
    sim.advance(15)
    assert not sim.pending()


def test_network_devices_are_shared_by_the_nodes_that_reach_them(sim):
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["z"]}]}]}
    run(sim, node("a"), node("b"), resource_slice("network", 1, nodeSelector=zone), *claimant("p"))
    run(sim, *claimant("q"), node("b", zone="z"), node("c", zone="z"))
    assert list(sim.placed()) == ["p"]
    assert stored(sim, "p")["status"]["allocation"]["nodeSelector"] == zone


def test_admin_access_takes_nothing(sim):
    run(sim, *machine("n", 2), *claimant("a"))
    run(sim, *claimant("monitor", wanted("All", adminAccess=True)))
    run(sim, *claimant("b"))
    assert (len(sim.placed()), given(stored(sim, "monitor"))) == (3, ["n/d0", "n/d1"])


def test_config_of_the_class_and_of_the_chosen_alternative_is_passed_on(sim):
    def opaque(value, *requests):
        return {"opaque": {"driver": DRIVER, "parameters": {"v": value}}, "requests": list(requests)}

    config = [opaque(2), opaque(3, "r0/a0"), opaque(4, "r0/a1")]
    run(sim, device_class(config=[{"opaque": opaque(1)["opaque"]}]), *machine("n", 1))
    run(sim, claim("c", [wanted(2), wanted(1)], config=config), user("p", "c"))
    passed = stored(sim, "c")["status"]["allocation"]["devices"]["config"]
    assert [(each["source"], each["opaque"]["parameters"]["v"]) for each in passed] == [
        ("FromClass", 1),
        ("FromClaim", 2),
        ("FromClaim", 4),
    ]


def test_each_missing_piece_is_named_and_wakes_the_pod(sim):
    run(sim, node("n"), user("p", "c", templates=["t"]))
    for said, piece in [
        ('could not find ResourceClaim "default/c"', claim("c")),
        ('ResourceClaimTemplate "t" does not exist', template("t", wanted(of="other"))),
        ("request r0: device class other does not exist", device_class("other")),
    ]:
        assert said in sim.pending()["p"]
        assert reason(sim, "p") != "Unschedulable"
        run(sim, piece)
    run(sim, resource_slice("n", 2))
    assert sim.node_of("p") == "n"


@pytest.mark.parametrize(
    ("asked", "constraints", "said"),
    [
        (wanted(1, f'{attribute("colour")} == "red"'), [], f"CEL runtime error on device {DRIVER}/n/d0"),
        (wanted(1, "device.driver =="), [], "request r0: selector #0: CEL compile error"),
        (wanted(33), [], "exceeds the claim limit of 32"),
        (wanted(capacity={"requests": {"memory": "-1Gi"}}), [], "capacity: '-1Gi' is negative"),
        (wanted(capacity={"limits": {"memory": "1Gi"}}), [], "does not support limits"),
        (wanted(), [{"distinctAttribute": "a/b", "matchAttribute": "a/b"}], "constraint of a type"),
        (wanted(fromTheFuture=True), [], "does not support fromTheFuture"),
    ],
)
def test_a_claim_that_cannot_be_served_says_why(sim, asked, constraints, said):
    run(sim, *machine("n", 1), *claimant("p", asked, constraints=constraints), *claimant("other"))
    assert said in sim.pending()["p"]
    assert (reason(sim, "p"), sim.node_of("other")) == ("ResourceClaimUnusable", "n")


def test_a_failing_selector_rules_out_only_the_nodes_where_it_fails(sim):
    run(
        sim,
        *machine("a", [device("d0"), device("d1", model="big")]),
        *machine("b", [device("d0", model="big")]),
    )
    run(sim, *claimant("p", wanted(1, BIG)), *claimant("q", wanted(1, BIG)))
    assert sim.placed() == {"p": "b"}
    assert "1 node(s) failed a device selector" in sim.pending()["q"]
    run(sim, resource_slice("a", [device("d1", model="big")]))
    assert sim.node_of("q") == "a"


def test_without_the_api_claims_wait_and_other_pods_do_not(make_sim):
    sim = make_sim(unserved=["resource.k8s.io"])
    run(sim, node("n"), user("p", "c"), pod("plain"))
    assert sim.placed() == {"plain": "n"}
    assert "does not serve resource.k8s.io/v1" in sim.pending()["p"]


def test_irrelevant_events_wake_nobody(sim):
    run(sim, device_class("nic", "nic.io"), *machine("n", 1), *claimant("a"))
    run(sim, *claimant("b"))
    before = sim.attempts
    run(
        sim,
        node("bare"),
        resource_slice("n", 1, driver="nic.io"),
        claim("unused"),
        template("t"),
        pod("plain"),
    )
    run(sim, *claimant("nic", wanted(of="nic")))
    sim.finish("plain")
    sim.finish("nic")
    sim.advance(15)
    assert sim.attempts == before + 2
