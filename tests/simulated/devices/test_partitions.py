"""Devices that draw on shared counters, as the profiles of a MIG GPU do."""

import pytest

from tests.support.builders import node
from tests.support.devices import (
    allocated,
    claimant,
    counters,
    device,
    evicted,
    gang,
    given,
    part,
    partitioned,
    partitions,
    resource_slice,
    run,
    share,
    shareable,
    stored,
    template,
    wanted,
)


def beside(pool, held, devices, **options):
    """A slice as in Kubernetes 1.34, with the counters beside their devices."""
    published = resource_slice(pool, devices, **options)
    published["spec"]["sharedCounters"] = held
    return published


def drawing(made, counter_set="s", **values):
    return made | {"consumesCounters": [{"counterSet": counter_set, "counters": counters(**values)}]}


def test_overlapping_partitions_exclude_each_other_and_a_freed_one_wakes_its_siblings_waiters(sim):
    run(sim, *partitioned("n"), *claimant("quarter", part(1)))
    run(sim, *claimant("whole", part(4)), *claimant("half", part(2)), *claimant("other", part(2)))
    sim.restart()
    sim.advance(15)
    assert sorted(sim.placed()) == ["half", "quarter"]
    before = sim.attempts
    sim.finish("quarter")
    sim.advance(15)
    assert (list(sim.pending()), sim.attempts) == (["whole"], before + 1)


def test_small_partitions_go_where_they_rule_out_least(sim):
    run(sim, *partitioned("n", 2))
    for name in "abcd":
        run(sim, *claimant(name, part(1)))
    sim.finish("a")
    sim.finish("b")
    sim.finish("d")
    run(sim, *claimant("e", part(1)))
    run(sim, *claimant("half", part(2)), *claimant("whole", part(4)))
    assert not sim.pending()


def test_one_claim_gets_partitions_that_go_together(sim):
    run(sim, *partitioned("n"), *claimant("five", 5))
    run(sim, *claimant("mixed", part(1, 2), part(2)))
    assert (len(given(stored(sim, "mixed"))), list(sim.pending())) == (3, ["five"])


def test_counters_beside_their_devices_serve_only_those(sim):
    held, parts = partitions()
    renamed = [each | {"name": f"x{each['name']}"} for each in parts]
    sim.apply(
        node("n"), beside("n", [held], parts, slices=2), beside("n", [held], renamed, name="x", slices=2)
    )
    run(sim, *claimant("two", part(4, 2)), *claimant("more", part(1)))
    assert (allocated(sim), list(sim.pending())) == (["n/g-4-0", "n/xg-4-0"], ["more"])


def test_counters_count_across_nodes(sim):
    devices = [drawing(device(name), link=1) | {"nodeName": name} for name in "ab"]
    link = [{"name": "s", "counters": counters(link=1)}]
    run(sim, node("a"), node("b"), beside("network", link, devices, perDeviceNodeSelection=True))
    run(sim, *claimant("p", nodeSelector={"kubernetes.io/hostname": "a"}))
    run(sim, *claimant("q", nodeSelector={"kubernetes.io/hostname": "b"}))
    assert sim.placed() == {"p": "a"}
    sim.finish("p")
    sim.advance(15)
    assert sim.node_of("q") == "b"


def test_a_shared_partition_consumes_its_counters_once(sim):
    devices = [drawing(shareable(name), all=1) for name in "xy"]
    run(sim, node("n"), beside("n", [{"name": "s", "counters": counters(all=1)}], devices))
    run(sim, *(each for name in "abc" for each in claimant(name, share("40Gi"))))
    assert (allocated(sim), list(sim.pending())) == (["n/x", "n/x"], ["c"])


@pytest.mark.parametrize(
    ("names", "consumer"),
    [
        ("ss", drawing(device("d"), a=1)),
        ("s", drawing(device("d"), "other", a=1)),
        ("s", drawing(device("d"), other=1)),
        ("s", drawing(device("d"), a="much")),
    ],
)
def test_a_pool_with_bad_counters_gives_out_nothing_until_it_is_mended(sim, names, consumer):
    sets = [{"name": name, "counters": counters(a=1)} for name in names]
    run(sim, node("n"), beside("n", sets, [consumer, device("plain")]), *claimant("p"))
    assert "invalid" in sim.pending()["p"]
    run(sim, beside("n", sets[:1], [drawing(device("d"), a=1)]))
    assert sim.node_of("p") == "n"


def test_admin_access_sees_partitions_that_are_ruled_out(sim):
    run(sim, *partitioned("n"), *claimant("whole", part(4)))
    run(sim, *claimant("monitor", wanted("All", adminAccess=True)))
    assert len(given(stored(sim, "monitor"))) == 7


def test_a_gang_preempts_the_partitions_that_overlap_what_it_needs(sim):
    run(sim, *partitioned("n", 2, cpu=16), template("half", part(2)))
    for i in range(8):
        run(sim, *claimant(f"v{i}", part(1), priority=1, terminationGracePeriodSeconds=1 + i))
    run(sim, *claimant("humble", part(1), priority=1))
    sim.apply(*gang("g", 3, templates=["half"], priority=9))
    sim.advance(120)
    assert (len(evicted(sim)), list(sim.pending())) == (6, ["humble"])
