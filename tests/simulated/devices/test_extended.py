"""Extended resources that a DeviceClass serves, beside those of device plugins."""

import pytest

from muster.offline import Fate
from tests.support.builders import ZONE, container, job, node, pod
from tests.support.devices import (
    allocated,
    attribute,
    cel,
    claimant,
    device_class,
    evicted,
    extended_claim,
    given,
    in_gang,
    machine,
    reserved,
    resource_slice,
    run,
    shareable,
    taint_rule,
    template,
    user,
)
from tests.support.quotas import flavor, tenant

GPU = "nvidia.com/gpu"
IMPLICIT = "deviceclass.resource.kubernetes.io/gpu"
QUEUED = {"muster.dev/queue": "team"}


@pytest.fixture
def sim(sim):
    sim.apply(device_class(extendedResourceName=GPU))
    return sim


def claim_of(sim, name):
    return extended_claim(sim.get(name), sim.list("ResourceClaim"))


def asked(claim):
    requests = claim["spec"]["devices"]["requests"]
    return {each["name"]: (each["exactly"]["deviceClassName"], each["exactly"]["count"]) for each in requests}


def test_a_pod_gets_a_claim_only_where_there_is_no_device_plugin(sim):
    run(sim, *machine("dra", 2), *machine("plugin", 8, gpu=1), node("bare"))
    run(sim, pod("two", gpu=2), pod("one", gpu=1), pod("late", gpu=1))
    assert (sim.placed(), list(sim.pending())) == ({"two": "dra", "one": "plugin"}, ["late"])
    (claim,) = sim.list("ResourceClaim")
    assert (claim, given(claim), reserved(claim)) == (claim_of(sim, "two"), ["dra/d0", "dra/d1"], ["two"])
    assert claim["metadata"]["name"].startswith("two-extended-resources-")
    assert claim["metadata"]["annotations"] == {"resource.kubernetes.io/extended-resource-claim": "true"}
    sim.finish("two")
    sim.advance(15)
    assert given(claim_of(sim, "late")) == ["dra/d0"]


def test_init_containers_borrow_the_requests_of_those_that_start_later(sim):
    def asking(name, gpus, **fields):
        return container(name, 1, None, gpus) | fields

    early = [
        asking("first", 2),
        asking("sidecar", 1, restartPolicy="Always"),
        asking("big", 5),
        asking("mid", 4),
    ]
    run(sim, *machine("n", 6), pod("p", initContainers=early, containers=[asking("a", 2), asking("b", 1)]))
    names = {i: f"container-{i}-request-1" for i in (1, 2, 4, 5)}
    assert asked(claim_of(sim, "p")) == {names[i]: ("gpu", n) for i, n in {1: 1, 2: 2, 4: 2, 5: 1}.items()}
    uses = {}
    for each in sim.get("p")["status"]["extendedResourceClaimStatus"]["requestMappings"]:
        uses.setdefault(each["containerName"], []).append(each["requestName"])
    due = {"sidecar": [1], "a": [4], "b": [5], "first": [1, 4], "big": [4, 5, 2], "mid": [4, 5, 2]}
    assert uses == {name: [names[i] for i in sources] for name, sources in due.items()}


def test_each_resource_of_a_pod_is_served_as_its_node_has_it(sim):
    nics = [resource_slice(name, 1, driver="nic.io") for name in ("a", "b")]
    run(
        sim,
        device_class("nic", "nic.io", extendedResourceName="a.io/nic"),
        *machine("a", 1),
        node("b", gpu=1),
        *nics,
    )
    run(sim, *(pod(name, gpu=1, requests={"a.io/nic": 1}) for name in "pq"))
    by_node = {node: asked(claim_of(sim, name)) for name, node in sim.placed().items()}
    nic = {"container-0-request-0": ("nic", 1)}
    assert by_node == {"a": {**nic, "container-0-request-2": ("gpu", 1)}, "b": nic}


def test_claims_and_both_names_compete_for_the_same_devices(sim):
    run(sim, *machine("n", 4), template("t"), *claimant("c"), user("both", templates=["t"], gpu=1))
    run(sim, pod("implicit", requests={IMPLICIT: 1}))
    run(sim, pod("late", gpu=1))
    assert sim.pending() == {"late": "0/1 nodes are available: 1 cannot allocate all claims."}
    sim.finish("c")
    sim.advance(15)
    assert len(allocated(sim)) == 4


def test_a_waiting_pod_is_woken_by_each_thing_that_it_lacks(make_sim):
    zone = {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "Exists"}]}]}
    steps = [
        device_class(extendedResourceName=GPU),
        resource_slice("network", 1, nodeSelector=zone),
        node("n", zone="z"),
        taint_rule("drain", "None"),
    ]
    for last in steps:
        sim = make_sim(check_when_settled=True)
        run(sim, node("n"), device_class(), taint_rule("drain"), pod("p", gpu=1))
        run(sim, *(step for step in steps if step is not last))
        assert list(sim.pending()) == ["p"]
        run(sim, last)
        assert allocated(sim) == ["network/d0"]


def test_the_newer_of_two_classes_serves_the_resource(sim):
    sim.advance(2)
    run(sim, device_class("zeta", "new.io", extendedResourceName=GPU), *machine("n", 1), pod("p", gpu=1))
    assert list(sim.pending()) == ["p"]
    sim.remove("DeviceClass/zeta")
    sim.advance(15)
    assert list(asked(claim_of(sim, "p")).values()) == [("gpu", 1)]


def test_a_class_whose_selector_fails_is_named(sim):
    broken = device_class(extendedResourceName=GPU, selectors=cel(f"{attribute('colour')} == 1"))
    run(sim, broken, *machine("n", 1), pod("p", gpu=1))
    assert f"{GPU} comes from class gpu: CEL runtime error" in sim.pending()["p"]


def test_a_shareable_device_serves_as_many_as_its_default_share_allows(sim):
    card = shareable("d0", policy={"default": "30Gi", "validRange": {"min": "1Gi"}})
    run(sim, *machine("n", [card]), *(pod(name, gpu=1) for name in "abc"))
    assert allocated(sim) == ["n/d0", "n/d0"]


def test_a_gang_preempts_on_both_kinds_of_node_and_is_charged_alike(sim):
    run(sim, flavor(), *tenant("team", {"cpu": 99, GPU: 3}), *machine("dra", 2), node("plugin", gpu=2))
    run(sim, *claimant("claimed", priority=1), *(pod(f"v{i}", gpu=1, priority=1) for i in range(3)))
    sim.restart()
    sim.lag = lambda kind: 3 if kind.startswith("ResourceClaim") else 0
    marks = in_gang("g", 3)
    marks["labels"] |= QUEUED
    sim.apply(*(pod(f"g{i}", gpu=1, priority=9, **marks) for i in range(3)))
    sim.advance(120)
    assert ({"g0", "g1", "g2"} <= set(sim.placed()), len(evicted(sim))) == (True, 3)
    run(sim, node("spare", gpu=8), pod("over", gpu=1, labels=QUEUED))
    assert f"too little unused quota for 1 {GPU}" in sim.pending()["over"]


def test_running_pods_can_be_preempted_when_the_class_is_seen_after_them(make_sim):
    sim = make_sim(check_when_settled=True)
    run(sim, device_class(extendedResourceName=GPU), *machine("n", 1), pod("low", gpu=1, priority=1))
    sim.remove("DeviceClass/gpu")
    sim.restart()
    run(sim, pod("high", gpu=1, priority=9))
    run(sim, device_class(extendedResourceName=GPU))
    sim.advance(60)
    assert sim.placed() == {"high": "n"}


@pytest.mark.parametrize("resource", [GPU, IMPLICIT])
def test_a_suspended_job_is_resumed_when_its_devices_exist(sim, resource):
    queued = job("j", 3, pod("x", requests={resource: 1}), suspend=True, labels=QUEUED)
    run(sim, flavor(), *tenant("team", {"cpu": 9, resource: 9}), *machine("n", 2), queued)
    assert sim.get("Job/j")["spec"]["suspend"]
    run(sim, *machine("m", 1))
    assert allocated(sim) == ["m/d0", "n/d0", "n/d1"]


@pytest.mark.parametrize("crash", [False, True])
def test_a_pod_that_ends_up_beside_a_device_plugin_keeps_nothing_of_an_earlier_try(sim, crash):
    sim.fate = lambda call: Fate.refuse(403, after=1) if call.subresource == "binding" else None
    sim.apply(*machine("dra", 1), pod("p", gpu=1))
    sim.settle()
    assert given(claim_of(sim, "p")) == ["dra/d0"]
    sim.fate = None
    sim.apply(node("plugin", gpu=1))
    sim.patch("Node/dra", {"spec": {"unschedulable": True}})
    if crash:
        sim.restart()
    sim.advance(30)
    assert (sim.placed(), claim_of(sim, "p"), sim.list("ResourceClaim")) == ({"p": "plugin"}, None, [])


@pytest.mark.parametrize("calls", range(1, 16))
def test_a_gang_that_fills_its_node_survives_a_crash_after_any_call(sim, calls):
    run(sim, *machine("n", 3))
    sim.fate = lambda call: Fate.slow_reply(0.01 * (1 + len(sim.calls) % 4))
    sim.apply(*(pod(f"g{i}", gpu=1, **in_gang("g", 3)) for i in range(3)))

    def writes():
        sent = (each.call for each in sim.calls if not each.call.dry_run)
        return sum(call.kind.name in ("Pod", "ResourceClaim") and call.method != "GET" for call in sent)

    sim.advance(5, until=lambda: writes() >= calls)
    sim.restart()
    sim.advance(30)
    assert sorted(name for i in range(3) for name in given(claim_of(sim, f"g{i}"))) == [
        "n/d0",
        "n/d1",
        "n/d2",
    ]
    assert (len(sim.placed()), len(sim.list("ResourceClaim"))) == (3, 3)


@pytest.mark.parametrize("crash", [False, True])
def test_a_finished_pod_loses_its_claim_without_the_controller_managers_help(make_sim, crash):
    sim = make_sim(claims=False)
    run(sim, device_class(extendedResourceName=GPU), *machine("n", 1), pod("a", gpu=1), pod("b", gpu=1))
    if crash:
        sim.restart()
    sim.finish("a")
    sim.advance(15)
    assert (sim.node_of("b"), sim.list("ResourceClaim")) == ("n", [claim_of(sim, "b")])


def test_a_lost_reply_leaves_one_claim(sim):
    fates = iter([Fate.lose_reply()])
    sim.fate = lambda call: next(fates, None) if call.kind.name == "ResourceClaim" else None
    run(sim, *machine("n", 1), pod("p", gpu=1))
    assert (sim.placed(), sim.list("ResourceClaim")) == ({"p": "n"}, [claim_of(sim, "p")])
