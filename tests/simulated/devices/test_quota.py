"""What shares and shared claims are charged."""

import pytest

from tests.support.builders import job, node, pod
from tests.support.devices import (
    claim,
    claimant,
    device,
    device_class,
    evicted,
    in_gang,
    machine,
    resource_slice,
    run,
    share,
    shareable,
    template,
    user,
)
from tests.support.dialects import native
from tests.support.quotas import flavor, tenant

CHARGED = "gpu.deviceclass.resource.k8s.io/devices"
GPU = "nvidia.com/gpu"
QUEUE = "muster.dev/queue"
QUEUED = {"labels": {QUEUE: "team"}, "cpu": "100m"}
CARDS = [shareable(f"d{i}", "90Gi") for i in range(4)]


def used(sim, resource=CHARGED, of="ClusterQueue/team"):
    sim.core.validate()
    flavors = sim.get(of)["status"]["flavorsUsage"]
    return [each["total"] for flavor in flavors for each in flavor["resources"] if each["name"] == resource]


def queued_gang(name, size, least=None):
    marks = in_gang(name, least or size)
    return {**marks, "labels": {**marks["labels"], QUEUE: "team"}, "cpu": "100m"}


@pytest.mark.parametrize(("memory", "quota", "fitting"), [("9Gi", 1, 10), ("30Gi", 1, 3), ("9Gi", "300m", 3)])
def test_a_share_is_charged_as_a_part_of_a_device(sim, memory, quota, fitting):
    run(
        sim,
        flavor(),
        *tenant("team", {"cpu": 9, CHARGED: quota}),
        *machine("n", CARDS),
        template("t", share(memory)),
    )
    run(sim, *(user(f"p{i:02}", templates=["t"], **QUEUED) for i in range(fitting + 1)))
    sim.restart()
    sim.advance(15)
    assert (len(sim.placed()), used(sim), used(sim, of="LocalQueue/team")) == (
        fitting,
        [str(quota)],
        [str(quota)],
    )
    (waiting,) = sim.pending()
    assert f"quota for {'100m' if memory == '9Gi' else '333m'} {CHARGED}" in sim.pending()[waiting]
    sim.finish("p00")
    sim.advance(15)
    assert sim.node_of(waiting)
    for name in sim.placed():
        sim.finish(name)
    sim.advance(15)
    assert used(sim) == ["0"]


def test_the_part_goes_by_the_devices_of_the_flavor(sim):
    for name, memory in (("small", "40Gi"), ("large", "80Gi")):
        sim.apply(*machine(name, [shareable("d0", memory)], labels={"gpu": name}))
        sim.apply(flavor(name, nodeLabels={"gpu": name}))
    queue, local = tenant("team", {"cpu": 9, CHARGED: "500m"})
    (group,) = queue["spec"]["resourceGroups"]
    group["flavors"] = [{**group["flavors"][0], "name": name} for name in ("small", "large")]
    run(sim, queue, local, *(each for name in "abcd" for each in claimant(name, share("20Gi"), **QUEUED)))
    assert (sorted(sim.placed().values()), used(sim)) == (["large", "large", "small"], ["500m", "500m"])


def test_a_request_that_could_take_a_whole_device_is_charged_one_until_none_is_left(sim):
    run(
        sim,
        flavor(),
        *tenant("team", {"cpu": 9, CHARGED: "500m"}),
        *machine("n", [*CARDS, device("whole", "90Gi")]),
    )
    run(sim, *claimant("p", share("9Gi"), **QUEUED))
    assert f"1 {CHARGED} in flavor default (at most 500m)" in sim.pending()["p"]
    run(sim, resource_slice("n", CARDS))
    assert used(sim) == ["100m"]


def test_a_shared_claim_is_charged_once_for_as_long_as_any_pod_has_it(sim):
    limits = {"perUser": {CHARGED: 2}}
    run(
        sim, flavor(), *tenant("team", {"cpu": 9, CHARGED: 2}, limits=limits), *machine("n", 4), claim("c", 2)
    )
    run(sim, *(user(name, "c", **QUEUED) for name in "abc"))
    run(sim, *claimant("other", **QUEUED))
    sim.finish("a")
    sim.restart()
    sim.advance(15)
    assert (list(sim.pending()), used(sim), used(sim, of="LocalQueue/team")) == (["other"], ["2"], ["2"])
    sim.finish("b")
    sim.finish("c")
    sim.advance(15)
    assert (sim.node_of("other"), used(sim)) == ("n", ["1"])


@pytest.mark.parametrize("least", [3, 2])
def test_a_gang_needs_quota_for_its_shared_claim_once_and_for_its_own_claims_each(sim, least):
    run(
        sim,
        flavor(),
        *tenant("team", {"cpu": 9, CHARGED: least + 1}),
        *machine("n", 8),
        claim("c", 2),
        template("t"),
    )
    marks = queued_gang("g", 3, least)
    run(sim, user("g0", "c", templates=["t"], **marks | {"cpu": 1}))
    run(sim, *(user(f"g{i}", "c", templates=["t"], **marks) for i in (1, 2)))
    assert sim.placed() == {}
    run(sim, *tenant("team", {"cpu": 9, CHARGED: least + 2}))
    assert (len(sim.placed()), used(sim)) == (least, [str(least + 2)])


def test_a_job_and_a_native_group_are_charged_their_claim_once(sim):
    entry = {"name": "link", "resourceClaimTemplateName": "t"}
    run(sim, flavor(), *tenant("team", {"cpu": 9, CHARGED: 2}), *machine("n", 4), claim("c"), template("t"))
    run(sim, job("j", 3, user("x", "c", cpu="100m"), suspend=True, labels={QUEUE: "team"}))
    members = (
        pod(f"g{i}", resourceClaims=[entry], schedulingGroup={"podGroupName": "g"}, **QUEUED)
        for i in range(3)
    )
    run(sim, native("v1beta1", "g", 3, resourceClaims=[entry]), *members)
    assert (len(sim.placed()), used(sim)) == (6, ["2"])


def test_a_waiter_joins_a_claim_that_a_preemptor_has_had_charged(sim):
    preemption = {"withinClusterQueue": "LowerPriority"}
    run(sim, flavor(), *tenant("team", {"cpu": 9, CHARGED: 1}, preemption=preemption), *machine("n", CARDS))
    run(sim, *(each for i in range(3) for each in claimant(f"v{i}", share("30Gi"), priority=1, **QUEUED)))
    run(sim, claim("c", share("60Gi")), user("humble", "c", priority=1, **QUEUED))
    sim.apply(user("urgent", "c", priority=9, **QUEUED))
    sim.advance(120)
    assert (len(evicted(sim)), sim.pending(), used(sim)) == (2, {}, ["1"])


def test_one_quota_for_the_extended_resource_covers_claims_on_its_class_too(sim):
    run(sim, flavor(), *tenant("team", {"cpu": 9, GPU: 2}), *machine("n", CARDS), node("plugin", gpu=1))
    run(sim, pod("whole", gpu=1, **QUEUED), *claimant("a", share("45Gi"), **QUEUED))
    assert f"has no quota for {CHARGED}" in sim.pending()["a"]
    run(sim, device_class(extendedResourceName=GPU))
    run(sim, pod("over", gpu=1, **QUEUED))
    assert (list(sim.pending()), used(sim, GPU)) == (["over"], ["1500m"])


def test_past_usage_counts_parts_and_a_shared_claim_once(sim):
    run(
        sim,
        flavor(),
        *tenant("team", {"cpu": 9, CHARGED: 1}),
        *machine("n", CARDS),
        claim("c", share("45Gi")),
    )
    sim.apply(*(user(name, "c", **QUEUED) for name in "abc"))
    sim.advance(100)
    assert dict(sim.plugin("quota")._meter.since_start())["team"][CHARGED] == pytest.approx(50, abs=1)
