"""Shares of a device's capacity."""

import uuid

import pytest

from muster.offline import Fate
from tests.support.builders import node
from tests.support.devices import (
    DRIVER,
    allocated,
    assert_within_limits,
    claim,
    claimant,
    device,
    device_class,
    evicted,
    gang,
    given,
    machine,
    resource_slice,
    results,
    run,
    share,
    shareable,
    stored,
    template,
    user,
    wanted,
)

STEPS = {"default": "20Gi", "validRange": {"min": "10Gi", "max": "40Gi", "step": "10Gi"}}
VALUES = {"default": "8Gi", "validValues": ["8Gi", "24Gi"]}
APART = {"distinctAttribute": f"{DRIVER}/card"}


def cards(number):
    return [shareable(f"d{i}", card=i) for i in range(number)]


@pytest.mark.parametrize(
    ("policy", "asked", "consumed"),
    [
        (None, "1500m", "1500m"),
        (None, "80Gi", "80Gi"),
        (None, "81Gi", None),
        (None, None, "80Gi"),
        (STEPS, None, "20Gi"),
        (STEPS, "1", "10Gi"),
        (STEPS, "20Gi", "20Gi"),
        (STEPS, "20481Mi", "30Gi"),
        (STEPS, "41Gi", None),
        ({"default": "3", "validRange": {"min": "3", "step": "4"}}, "8", "11"),
        ({"default": "3", "validRange": {"min": "3"}}, "8", "8"),
        (VALUES, "9Gi", "24Gi"),
        (VALUES, "25Gi", None),
    ],
)
def test_a_request_is_rounded_up_by_the_policy(sim, policy, asked, consumed):
    run(sim, *machine("n", [shareable("d0", policy=policy)]), *claimant("p", share(asked) if asked else 1))
    due = [{"memory": consumed}] if consumed else []
    assert [result["consumedCapacity"] for result in results(stored(sim, "p"))] == due


def test_shares_fill_a_device_and_a_freed_one_wakes_only_those_that_fit(sim):
    run(sim, *machine("n", cards(1)), *(each for name in "abcd" for each in claimant(name, share("20Gi"))))
    assert len({uuid.UUID(results(stored(sim, name))[0]["shareID"]) for name in "abcd"}) == 4
    run(sim, *claimant("large", share("30Gi")))
    sim.restart()
    sim.advance(15)
    before = sim.attempts
    sim.finish("a")
    sim.advance(15)
    assert (list(sim.pending()), sim.attempts) == (["large"], before)
    sim.finish("b")
    sim.advance(15)
    assert sim.node_of("large") == "n"


def test_a_capacity_that_is_not_asked_for_is_consumed_too(sim):
    card = shareable("d0")
    card["capacity"]["cores"] = {
        "value": "100",
        "requestPolicy": {"default": "40", "validRange": {"min": "1"}},
    }
    run(sim, *machine("n", [card]), *(each for name in "abc" for each in claimant(name, share("1Gi"))))
    assert list(sim.pending()) == ["c"]
    assert results(stored(sim, "a"))[0]["consumedCapacity"] == {"cores": "40", "memory": "1Gi"}


def test_on_a_device_that_cannot_be_shared_the_request_is_a_lower_bound(sim):
    run(sim, *machine("n", [device("small", "16Gi"), device("big", "80Gi")]))
    run(sim, *claimant("a", share("20Gi")), *claimant("b", share("20Gi")))
    run(sim, *claimant("c", wanted(capacity={"requests": {"cores": "1"}})))
    assert results(stored(sim, "a")) == [{"request": "r0", "driver": DRIVER, "pool": "n", "device": "big"}]
    assert sorted(sim.pending()) == ["b", "c"]


def test_a_device_whose_sharing_changes_is_not_given_twice(sim):
    run(
        sim,
        *machine("n", [device("d0"), shareable("d1")]),
        *claimant("whole", wanted(1, "!device.allowMultipleAllocations")),
    )
    run(sim, *claimant("part", share("1Gi")))
    run(
        sim,
        resource_slice("n", [shareable("d0", "16Gi"), device("d1", "80Gi")]),
        *claimant("late", share("1Gi")),
    )
    assert (allocated(sim), list(sim.pending())) == (["n/d0", "n/d1"], ["late"])


def test_one_request_takes_a_device_once_and_two_may_share_it_unless_kept_apart(sim):
    run(sim, *machine("n", cards(1)), *claimant("twice", share("1Gi", 2)))
    run(sim, *claimant("both", share("1Gi"), share("2Gi")))
    run(sim, *claimant("apart", share("1Gi"), share("2Gi"), constraints=[APART]))
    assert (given(stored(sim, "both")), sorted(sim.pending())) == (["n/d0", "n/d0"], ["apart", "twice"])
    run(sim, resource_slice("n", cards(2)))
    assert given(stored(sim, "apart")) == given(stored(sim, "twice")) == ["n/d0", "n/d1"]


def test_a_share_goes_beside_others_and_leaves_whole_devices_whole(sim):
    run(sim, *machine("n", cards(2)), *claimant("a", share("30Gi")), *claimant("b", share("30Gi")))
    run(sim, *claimant("whole"))
    assert not sim.pending()


def test_all_waits_for_a_device_that_is_too_full(sim):
    run(sim, *machine("n", [*cards(2), shareable("tiny", "1Gi")]), *claimant("a", share("70Gi")))
    run(sim, *claimant("all", share("20Gi", "All")))
    assert list(sim.pending()) == ["all"]
    sim.finish("a")
    sim.advance(15)
    assert given(stored(sim, "all")) == ["n/d0", "n/d1"]


def test_a_gang_gets_all_of_its_shares_or_none(sim):
    run(sim, template("t", share("30Gi")), *machine("n", cards(2)), *gang("g", 5, templates=["t"]))
    assert allocated(sim) == []
    assert "4 of 5 members fit" in sim.list("PodGroup")[0]["status"]["message"]
    run(sim, *machine("m", cards(1)))
    assert len(sim.placed()) == 5


def test_pods_that_share_a_claim_consume_its_share_once(sim):
    run(sim, *machine("n", cards(1)), claim("c", share("50Gi")), *gang("g", 3, "c"))
    run(sim, *claimant("rest", share("30Gi")))
    assert not sim.pending()


def test_preemption_frees_shares_of_one_device_and_holds_them(sim):
    victims = (claimant(f"v{i}", share("20Gi"), priority=1, cpu="100m") for i in range(8))
    run(sim, *machine("n", cards(2)), *(each for victim in victims for each in victim))
    before = {f"v{i}": given(stored(sim, f"v{i}")) for i in range(8)}
    run(sim, *claimant("humble", share("20Gi"), priority=1))
    sim.lag = lambda kind: 3 if kind.startswith("ResourceClaim") else 0
    sim.apply(*claimant("urgent", share("35Gi"), priority=9))
    sim.advance(120)
    assert [before[name] for name in evicted(sim)] == [given(stored(sim, "urgent"))] * 2
    assert list(sim.pending()) == ["humble"]


@pytest.mark.parametrize("crash", [False, True])
def test_a_share_whose_write_is_adrift_is_not_given_again(make_sim, crash):
    sim = make_sim(check_when_settled=True)
    fates = iter([Fate.delay(5, timeout=0.5)])
    sim.fate = lambda call: next(fates, None) if (call.name, call.subresource) == ("a", "status") else None
    sim.apply(
        device_class(), node("n"), resource_slice("n", cards(1)), claim("a", share("50Gi")), user("p", "a")
    )
    sim.advance(1)
    if crash:
        sim.restart()
    sim.apply(*claimant("b", share("50Gi"), priority=1, preemptionPolicy="Never"))
    for _ in range(60):
        sim.advance(1)
        assert_within_limits(sim.list("ResourceClaim"), sim.list("ResourceSlice"))
    assert len(sim.placed()) == 1
