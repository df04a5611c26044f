"""Claims that the pods of a native PodGroup share."""

import pytest

from muster.offline import Fate
from tests.support.builders import node, pod
from tests.support.devices import (
    allocated,
    claim,
    claimant,
    device_class,
    machine,
    resource_slice,
    run,
    template,
)
from tests.support.dialects import native

FROM_TEMPLATE = {"name": "link", "resourceClaimTemplateName": "t"}
NAMED = {"name": "link", "resourceClaimName": "c"}


def members(count, entry, first=0, **options):
    options = {"resourceClaims": [entry], "schedulingGroup": {"podGroupName": "g"}, **options}
    return [pod(f"g{i}", "10m", **options) for i in range(first, first + count)]


def consumers(sim):
    return [
        each for claim in sim.list("ResourceClaim") for each in claim.get("status", {}).get("reservedFor", ())
    ]


@pytest.mark.parametrize(
    ("version", "entry", "size"), [("v1beta1", FROM_TEMPLATE, 260), ("v1alpha2", NAMED, 3)]
)
def test_the_claim_is_reserved_once_for_the_group_and_lasts_as_long(make_sim, version, entry, size):
    sim = make_sim()
    network = resource_slice("network", 1, allNodes=True)
    run(sim, device_class(), *map(node, "abc"), network, template("t"), claim("c"), *members(size, entry))
    run(sim, native(version, "g", size, resourceClaims=[entry]))
    uid = sim.get("PodGroup.scheduling.k8s.io/g")["metadata"]["uid"]
    assert consumers(sim) == [
        {"apiGroup": "scheduling.k8s.io", "resource": "podgroups", "name": "g", "uid": uid}
    ]
    assert (len(sim.placed()), sum(each.call.kind.name == "ResourceClaim" for each in sim.calls)) == (size, 2)
    sim.restart()
    run(sim, *members(1, entry, size), *claimant("other", priority=9))
    assert (len(sim.placed()), list(sim.pending())) == (size + 1, ["other"])
    sim.remove("PodGroup.scheduling.k8s.io/g")
    sim.advance(15)
    assert sim.node_of("other")


def test_an_entry_that_differs_from_the_groups_is_the_pods_own(sim):
    own = {**FROM_TEMPLATE, "name": "mine"}
    run(sim, *machine("n", 2), template("t"), native("v1beta1", "g", 2, resourceClaims=[FROM_TEMPLATE]))
    run(sim, *members(2, own))
    assert sorted(each["name"] for each in consumers(sim)) == ["g0", "g1"]


def test_a_commit_that_fails_gives_the_groups_devices_back(sim):
    sim.fate = lambda call: Fate.refuse(403) if call.subresource == "binding" and not call.dry_run else None
    sim.apply(*machine("n", 1), template("t"), native("v1beta1", "g", 2, resourceClaims=[FROM_TEMPLATE]))
    sim.apply(*members(2, FROM_TEMPLATE))
    sim.settle()
    assert allocated(sim) == ["n/d0"]
    sim.remove("g1")
    sim.advance(15)
    assert allocated(sim) == []


def test_the_claim_moves_with_its_group_only_once_no_member_is_placed(sim):
    run(sim, *machine("a", 1), template("t"), native("v1beta1", "g", 1, resourceClaims=[FROM_TEMPLATE]))
    run(sim, *members(1, FROM_TEMPLATE))
    sim.restart()
    sim.patch("Node/a", {"spec": {"unschedulable": True}})
    run(sim, *machine("b", 1), *members(1, FROM_TEMPLATE, 1))
    assert (allocated(sim), list(sim.pending())) == (["a/d0"], ["g1"])
    sim.remove("g0")
    sim.advance(30)
    assert (allocated(sim), sim.placed()) == (["b/d0"], {"g1": "b"})
