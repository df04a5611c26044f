"""Lost replies, late writes, lagging watches and crashes never give a device out twice, nor leak one."""

import random

import pytest

from muster.offline import Fate
from tests.support.builders import HOSTNAME, node, pod
from tests.support.devices import (
    assert_none_twice,
    assert_sound,
    assert_within_limits,
    attribute,
    claim,
    claimant,
    device,
    device_class,
    extended_claim,
    given,
    in_gang,
    machine,
    partitioned,
    reserved,
    resource_slice,
    share,
    shareable,
    taint_rule,
    template,
    user,
    wanted,
)


@pytest.fixture
def sim(sim):
    sim.apply(device_class())
    return sim


def allocates(call, name=None):
    status = (call.body or {}).get("status", {}) if call.kind.name == "ResourceClaim" else {}
    return bool(status.get("allocation")) and name in (None, call.name)


def advance_soundly(sim, seconds):
    def check():
        assert_none_twice(sim.list("ResourceClaim"))
        assert_within_limits(sim.list("ResourceClaim"), sim.list("ResourceSlice"))

    sim.advance(seconds, until=check)
    assert_sound(sim.list("ResourceClaim"), sim.list("Pod"))


@pytest.mark.parametrize(
    "fate", [Fate.lose_reply(), Fate.drop(), Fate.delay(20, timeout=1), Fate.refuse(403)]
)
def test_a_claim_whose_writes_fail_neither_shares_nor_keeps_its_device(sim, fate):
    sim.fate = lambda call: fate if allocates(call, "a") else None
    sim.lag = lambda kind: 2 if kind.startswith("ResourceClaim") else 0
    sim.apply(*machine("n", 1), *claimant("a"))
    advance_soundly(sim, 3)
    sim.apply(*claimant("b"))
    advance_soundly(sim, 5)
    sim.remove("a")
    advance_soundly(sim, 60)
    assert (sim.placed(), given(sim.get("ResourceClaim/a"))) == ({"b": "n"}, [])


def test_a_write_in_doubt_keeps_its_device_while_it_cannot_be_voided(sim):
    def fate(call):
        if allocates(call, "a"):
            return Fate.delay(20, timeout=1)
        removes_finalizer = (call.body or {}).get("metadata", {}).get("finalizers") == []
        return Fate.refuse(500) if removes_finalizer else None

    sim.fate = fate
    sim.apply(*machine("n", 1), *claimant("a"))
    sim.advance(0.5)
    sim.remove("a")
    sim.apply(*claimant("b"))
    advance_soundly(sim, 15)
    assert sim.placed() == {}
    sim.fate = None
    advance_soundly(sim, 30)
    assert sim.placed() == {"b": "n"}


def test_a_refusal_that_comes_after_the_pod_has_gone_wakes_the_next(sim):
    sim.fate = lambda call: Fate.refuse(403, after=2) if allocates(call, "a") else None
    sim.apply(*machine("n", 1), *claimant("a"))
    sim.advance(0.5)
    sim.remove("a")
    sim.apply(*claimant("b"))
    advance_soundly(sim, 5)
    assert sim.placed() == {"b": "n"}


def test_a_gang_that_was_half_bound_at_the_crash_keeps_its_devices(sim):
    sim.fate = lambda call: (
        Fate.drop(after=9)
        if (call.name, call.subresource) == ("g2", "binding") and not call.dry_run
        else None
    )
    sim.apply(*machine("n", 3), *(each for i in range(3) for each in claimant(f"g{i}", **in_gang("g", 3))))
    sim.advance(5, until=lambda: len(sim.placed()) == 2)
    assert sorted(sim.placed()) == ["g0", "g1"]
    sim.fate = None
    sim.apply(*claimant("other"))
    sim.restart()
    advance_soundly(sim, 60)
    assert sorted(sim.placed()) == ["g0", "g1", "g2"]


def test_a_dead_leaders_late_write_is_void(sim):
    sim.fate = lambda call: Fate.delay(10) if allocates(call, "a") else None
    sim.apply(*machine("n", 1), *claimant("a"))
    sim.advance(1)
    sim.patch("a", {"spec": {"nodeSelector": {"no": "where"}}})
    sim.apply(*claimant("b"))
    sim.restart()
    advance_soundly(sim, 30)
    assert sim.placed() == {"b": "n"}


def crash_before_the_bind(sim):
    sim.fate = lambda call: Fate.drop(after=9) if call.subresource == "binding" else None
    sim.apply(*machine("n", 1), *claimant("p"))
    sim.settle()
    assert (reserved(sim.get("ResourceClaim/p")), sim.placed()) == (["p"], {})
    sim.fate = None


def test_a_dead_leaders_allocation_is_used(sim):
    crash_before_the_bind(sim)
    sim.apply(*machine("a", 1))
    sim.restart()
    advance_soundly(sim, 30)
    assert sim.placed() == {"p": "n"}


def test_an_allocation_on_a_node_that_no_longer_fits_is_cleared(sim):
    crash_before_the_bind(sim)
    sim.apply(node("n", 8, unschedulable=True), *machine("other", 1))
    sim.restart()
    advance_soundly(sim, 5)
    assert sim.placed() == {"p": "other"}


def test_the_allocation_of_a_pod_that_is_never_tried_is_cleared(sim):
    crash_before_the_bind(sim)
    sim.patch("p", {"metadata": {"labels": {"muster.dev/pod-group": "absent"}}})
    sim.apply(*claimant("other"))
    sim.restart()
    advance_soundly(sim, 30)
    assert sim.placed() == {"other": "n"}
    assert "finalizers" not in sim.get("ResourceClaim/p")["metadata"]


def test_a_refused_bind_leaves_other_users_of_the_claim_alone(sim):
    sim.apply(*machine("n", 1), claim("c"), user("a", "c"))
    sim.settle()
    sim.fate = lambda call: Fate.refuse(403) if call.subresource == "binding" else None
    sim.apply(user("b", "c"))
    advance_soundly(sim, 5)
    assert reserved(sim.get("ResourceClaim/c")) == ["a"]


def test_another_schedulers_allocation_is_respected_and_left_alone(sim):
    result = {"request": "r0", "driver": "gpu.example.com", "pool": "n", "device": "d0"}
    theirs = claim("theirs") | {"status": {"allocation": {"devices": {"results": [result]}}}}
    sim.apply(*machine("n", 2), theirs, user("foreign", "theirs", scheduler="other"), *claimant("p"))
    advance_soundly(sim, 30)
    assert given(sim.get("ResourceClaim/p")) == ["n/d1"]
    assert not [each for each in sim.calls if each.call.name == "theirs"]


FATES = [Fate.refuse(500), Fate.refuse(403), Fate.drop(after=1), Fate.lose_reply(), Fate.slow_reply(2)]
FATES += [Fate.delay(3), Fate.delay(7, timeout=1)]


GPU = "nvidia.com/gpu"


def random_work(rng, name, kinds):
    options = {"priority": rng.choice([1, 1, 5]), "cpu": rng.choice([1, 2])}
    if rng.random() < 0.2:
        options["nodeSelector"] = {HOSTNAME: f"n{rng.randrange(3)}"}
    even = wanted(1, f"{attribute('bus')} == 0")
    match rng.randrange(kinds):
        case 0:
            return [user(name, f"shared{rng.randrange(2)}", **options)]
        case 1:
            size = rng.randint(2, 3)
            claims = ["shared0"] * (rng.random() < 0.3)
            marks = in_gang(name, size)
            return [user(f"{name}-{i}", *claims, templates=["one"], **marks, **options) for i in range(size)]
        case 2:
            return claimant(name, 1, even, constraints=[{"matchAttribute": "gpu.example.com/bus"}], **options)
        case 3:
            return claimant(name, [wanted(3), even], **options)
        case 5 | 6:
            return claimant(name, share(f"{rng.choice([5, 10, 20, 30])}Gi", rng.choice([1, 1, 2])), **options)
        case 7:
            return [pod(name, gpu=rng.choice([1, 2]), **options)]
        case 8:
            return [pod(f"{name}-{i}", gpu=1, **in_gang(name, 2), **options) for i in range(2)]
    return claimant(name, rng.choice([1, 2]), **options)


@pytest.mark.parametrize("seed", range(24))
def test_random_histories(make_sim, seed):
    """Half of them have shares, partitions, taints, and a device plugin on one node."""
    rng, varied = random.Random(seed), seed >= 12
    sim = make_sim(termination=rng.choice(["instant", "grace"]))
    devices = [device(f"d{i}", bus=i % 2) for i in range(3)]
    sim.apply(device_class(), template("one"), claim("shared0"), claim("shared1", 2))
    sim.apply(*(each for i in range(3) for each in machine(f"n{i}", devices, cpu=6)))
    sim.apply(resource_slice("network", devices[:1], allNodes=True))
    if varied:
        policy = {"default": "20Gi", "validRange": {"min": "5Gi", "step": "5Gi"}}
        sim.apply(resource_slice("n1", [shareable(f"d{i}", "40Gi", policy, bus=i) for i in range(2)]))
        sim.apply(*partitioned("n2", cpu=6), node("plugin", 6, gpu=2), device_class(extendedResourceName=GPU))
    lags = {}
    sim.lag = lambda kind: lags.get(kind.partition(".")[0], 0)
    sim.fate = lambda call: rng.choice(FATES) if rng.random() < 0.2 else None
    for step in range(30):
        action, pods = rng.random(), sim.list("Pod")
        if action < 0.5:
            sim.apply(*random_work(rng, f"w{step}", 9 if varied else 5))
        elif action < 0.75 and pods:
            sim.delete(rng.choice(pods))
        elif action < 0.85:
            sim.restart()
        elif action < 0.92:
            lags[rng.choice(["Pod", "ResourceClaim"])] = rng.choice([0, 1, 4])
        elif varied and rng.random() < 0.5:
            sim.apply(taint_rule("drain", rng.choice(["NoSchedule", "None"]), pool=f"n{rng.randrange(3)}"))
        else:
            name = f"n{rng.randrange(3)}"
            sim.patch(f"Node/{name}", {"spec": {"unschedulable": rng.random() < 0.6}})
        advance_soundly(sim, rng.choice([0.01, 0.5, 3]))
        sim.core.validate()
    sim.fate = sim.lag = None
    advance_soundly(sim, 400)
    sim.check()
    running, claims = sim.placed(), sim.list("ResourceClaim")
    for each in claims:
        assert set(reserved(each)) <= set(running)
        assert bool(given(each)) == bool(reserved(each))
    for each in sim.list("Pod"):
        gpus = int(each["spec"]["containers"][0]["resources"]["requests"].get(GPU, 0))
        due = gpus if running.get(each["metadata"]["name"], "plugin") != "plugin" else 0
        assert len(given(extended_claim(each, claims) or {})) == due
    assert not sim.plugin("devices").ledger.writes
