"""Device taints, the rules that add them, and devices that must be made ready before the bind."""

import pytest

from muster.offline import Fate
from tests.support.builders import node
from tests.support.devices import (
    DRIVER,
    allocated,
    attribute,
    cel,
    claim,
    claimant,
    device,
    device_class,
    evicted,
    gang,
    given,
    machine,
    reserved,
    resource_slice,
    results,
    run,
    stored,
    taint,
    taint_rule,
    template,
    user,
    wanted,
)

GATED = {"bindingConditions": ["Attached", "Ready"], "bindingFailureConditions": ["Broken"]}


@pytest.mark.parametrize(
    ("effect", "toleration", "placed"),
    [
        ("NoSchedule", None, False),
        ("NoExecute", None, False),
        ("None", None, True),
        ("FromTheFuture", None, True),
        ("NoExecute", {"operator": "Exists"}, True),
        ("NoExecute", {**taint("NoExecute"), "operator": "Equal", "tolerationSeconds": 5}, True),
        ("NoExecute", taint("NoSchedule"), False),
        ("NoSchedule", taint(value="other"), False),
    ],
)
def test_a_taint_needs_a_toleration_which_the_allocation_records(sim, effect, toleration, placed):
    tolerations = [toleration] if toleration else None
    asked = wanted(**({"tolerations": tolerations} if toleration else {}))
    run(sim, *machine("n", [device("d0") | {"taints": [taint(effect)]}]), *claimant("p", asked))
    assert [result.get("tolerations") for result in results(stored(sim, "p"))] == [tolerations] * placed
    assert placed or "1 node(s) had devices with untolerated taints" in sim.pending()["p"]


@pytest.mark.parametrize(
    ("version", "selector", "left"),
    [
        ("v1", {}, []),
        ("v1", {"pool": "a"}, ["b/d0", "b/d1"]),
        ("v1beta2", {"driver": DRIVER, "device": "d1"}, ["a/d0", "b/d0"]),
        ("v1beta2", {"driver": "other.io", "device": "d1"}, ["a/d0", "a/d1", "b/d0", "b/d1"]),
        ("v1alpha3", {"deviceClassName": "gpu", "pool": "b"}, ["a/d0", "a/d1"]),
        ("v1alpha3", {"deviceClassName": "missing"}, ["a/d0", "a/d1", "b/d0", "b/d1"]),
        ("v1alpha3", {"selectors": cel(f"{attribute('index')} == 0")}, ["a/d1", "b/d1"]),
    ],
)
def test_a_rule_takes_out_the_devices_that_it_selects_until_it_goes(sim, version, selector, left):
    devices = [device(f"d{i}", index=i) for i in range(2)]
    run(sim, *machine("a", devices), taint_rule("drain", version=version, **selector), *machine("b", devices))
    run(sim, *(each for name in "pqrs" for each in claimant(name)))
    assert allocated(sim) == left
    sim.remove("DeviceTaintRule/drain")
    sim.advance(15)
    assert not sim.pending()


def test_a_rule_follows_its_class_and_reports_a_selector_that_is_broken(sim):
    sim.apply(taint_rule("old", version="v1alpha3", deviceClassName="old"), *machine("n", 1))
    run(sim, taint_rule("typo", version="v1alpha3", selectors=cel("device.driver ==")))
    assert "applies this rule to no device" in sim.events(reason="RuleUnusable")[0]["note"]
    run(sim, device_class("old"), *claimant("p"))
    assert list(sim.pending()) == ["p"]
    sim.remove("DeviceClass/old")
    sim.advance(15)
    assert sim.node_of("p") == "n"


def test_all_and_admin_access_need_tolerations_too(sim):
    run(sim, *machine("n", 2), taint_rule("drain", device="d1"))
    run(sim, *claimant("all", wanted("All", adminAccess=True)))
    run(sim, *claimant("tolerant", wanted("All", tolerations=[{"operator": "Exists"}])))
    assert (list(sim.pending()), allocated(sim)) == (["all"], ["n/d0", "n/d1"])


def test_nobody_is_evicted_or_woken_for_a_tainted_device(sim):
    run(sim, *machine("n", 1), *claimant("low", priority=1))
    run(sim, taint_rule("drain"), *claimant("high", priority=9))
    before = sim.attempts
    run(sim, taint_rule("another", pool="n"))
    sim.finish("low")
    sim.advance(15)
    assert (evicted(sim), sim.attempts) == ([], before)


def test_a_device_that_is_tainted_while_its_claim_is_written_is_not_given(sim):
    fates = iter([Fate.refuse(500)])
    sim.fate = lambda call: next(fates, None) if call.kind.name == "ResourceClaim" else None
    sim.apply(*machine("n", 2), *claimant("p"))
    sim.settle()
    run(sim, taint_rule("drain", device="d0"))
    assert allocated(sim) == ["n/d1"]


def test_no_pod_joins_a_claim_whose_device_is_being_evacuated(sim):
    run(sim, *machine("n", 2), claim("c"), user("first", "c"))
    run(sim, taint_rule("drain", device="d0"), user("second", "c"))
    run(sim, taint_rule("drain", "NoExecute", device="d0"), user("third", "c"))
    assert f"device {DRIVER}/n/d0 has the untolerated taint example.com/health" in sim.pending()["third"]
    run(sim, taint_rule("drain", "None", device="d0"))
    assert reserved(stored(sim, "c")) == ["first", "second", "third"]


def report(sim, name, **conditions):
    listed = [{"type": kind, "status": str(status)} for kind, status in conditions.items()]
    (result,) = results(stored(sim, name))
    status = {key: result[key] for key in ("driver", "pool", "device")} | {"conditions": listed}
    sim.patch(f"ResourceClaim/{name}", {"status": {"devices": [status]}})
    sim.settle()


@pytest.mark.parametrize("crash", [False, True])
def test_the_bind_waits_for_every_binding_condition(sim, crash):
    pooled = resource_slice("network", [device("d0") | GATED | {"bindsToNode": True}], allNodes=True)
    run(sim, node("n"), pooled, *claimant("p"))
    allocation = stored(sim, "p")["status"]["allocation"]
    assert results(stored(sim, "p"))[0].items() >= GATED.items()
    assert allocation["nodeSelector"]["nodeSelectorTerms"][0]["matchFields"][0]["values"] == ["n"]
    if crash:
        sim.restart()
    report(sim, "p", Attached=True, Ready=False)
    sim.advance(100)
    assert (sim.placed(), stored(sim, "p")["status"]["allocation"]) == ({}, allocation)
    report(sim, "p", Attached=True, Ready=True)
    assert (sim.placed(), "allocationTimestamp" in allocation) == ({"p": "n"}, True)


@pytest.mark.parametrize("said", ["reports Broken", "timed out waiting for the binding condition Attached"])
def test_a_device_that_fails_or_is_never_ready_is_given_back(sim, said):
    run(sim, *machine("n", [device("d0") | GATED]), *claimant("p"))
    run(sim, resource_slice("n", [device("d0") | GATED, device("ready")]))
    sim.advance(560)
    assert allocated(sim) == ["n/d0"]
    if "Broken" in said:
        report(sim, "p", Broken=True)
    sim.advance(20)
    assert (sim.node_of("p"), given(stored(sim, "p"))) == ("n", ["n/ready"])
    assert any(said in event["note"] for event in sim.events("p"))


def test_no_member_binds_until_the_devices_of_all_are_ready(sim):
    run(
        sim,
        template("t"),
        *machine("n", [device(f"d{i}") | GATED for i in range(2)]),
        *gang("g", 2, templates=["t"]),
    )
    first, second = (each["metadata"]["name"] for each in sim.list("ResourceClaim"))
    report(sim, first, Attached=True, Ready=True)
    sim.advance(300)
    assert sim.placed() == {}
    report(sim, second, Attached=True, Ready=True)
    assert len(sim.placed()) == 2
