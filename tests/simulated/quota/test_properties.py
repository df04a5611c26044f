"""Seeded random trees and loads. Limits are checked from the stored pods, with none of the plugin's code."""

import random
from collections import Counter

import pytest

from tests.support.builders import deployment, node
from tests.support.quota_model import FLAVORS, Branch
from tests.support.quotas import charge, cohort, evictions, flavor, gang, group, queued, tenant


def random_tree(rng, strategies=("BestEffortFIFO",)):
    def limited():
        nominal = rng.randint(0, 4)
        return (
            nominal,
            rng.choice([None, None, rng.randint(0, 4)]),
            rng.choice([None, None, rng.randint(0, nominal)]),
        )

    def groups(branch):
        return [group(**{name: {"cpu": quota} for name, quota in branch.quotas.items()})]

    root = Branch("root", {name: (rng.randint(0, 3), None, None) for name in FLAVORS})
    objects, parents = [cohort("root", groups(root))], [root]
    for name in ["left", "right"][: rng.randint(0, 2)] + list("abcd"):
        parent, branch = rng.choice(parents), Branch(name, {each: limited() for each in FLAVORS})
        parent.children.append(branch)
        weight = {"weight": rng.choice([0, 1, 1, 2])}
        if len(name) > 1:
            parents.append(branch)
            objects.append(cohort(name, groups(branch), parent.name, fairSharing=weight))
            continue
        reclaim = rng.choice(["Never", "LowerPriority", "Any", "Any"])
        preemption = {
            "reclaimWithinCohort": reclaim,
            "withinClusterQueue": rng.choice(["Never", "LowerPriority", "LowerOrNewerEqualPriority"]),
            "borrowWithinCohort": {
                "policy": "Never" if reclaim == "Never" else rng.choice(["Never", "LowerPriority"])
            },
        }
        fungibility = {
            key: rng.choice(["MayStopSearch", "TryNextFlavor"]) for key in ("whenCanBorrow", "whenCanPreempt")
        }
        objects += tenant(
            name,
            groups(branch),
            parent.name,
            preemption=preemption,
            fairSharing=weight,
            flavorFungibility=fungibility,
            queueingStrategy=rng.choice(strategies),
        )
    for name in FLAVORS:
        objects.append(flavor(name, nodeLabels={"kind": name}))
        objects += [
            node(f"{name}-{index}", cpu=rng.randint(4, 8), labels={"kind": name}) for index in range(2)
        ]
    return root, objects


def recount(sim):
    usage = Counter()
    for name, node_name in sim.placed().items():
        stored = sim.get(name)
        stamp = charge(stored)
        assert stamp["clusterQueue"] == stored["metadata"]["labels"]["muster.dev/queue"]
        assert node_name.startswith(stamp["flavors"]["cpu"])
        cpu = stored["spec"]["containers"][0]["resources"]["requests"]["cpu"]
        usage[stamp["clusterQueue"], stamp["flavors"]["cpu"]] += int(cpu)
    return usage


def check(sim, root):
    usage = recount(sim)
    assert root.allows(usage)
    accounts = sim.plugin("quota").ledger.accounts.items()
    assert usage == {
        (name, pair[0]): cpu // 1000 for name, each in accounts for pair, cpu in each.running.items()
    }


def config(seed):
    return {"quotas": {"fairSharing": bool(seed % 2)}}


def work(rng, name):
    """One pod or a gang, its queue, and all the CPUs that it asks for."""
    queue, priority = rng.choice("abcd"), rng.choice([0, 0, 10, 20])
    size = rng.randint(1, 4)
    if rng.random() < 0.3:
        return gang(name, queue, size, priority=priority), queue, size
    return [queued(name, queue, size, priority=priority)], queue, size


@pytest.mark.parametrize("seed", range(6))
def test_no_limit_is_exceeded_and_usage_equals_a_recount(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim(config(seed), check_when_settled=True, termination=rng.choice(["instant", "grace"]))
    root, objects = random_tree(rng, ("BestEffortFIFO", "BestEffortFIFO", "StrictFIFO"))
    sim.apply(*objects)
    for step in range(60):
        roll, placed = rng.random(), sorted(sim.placed())
        if roll < 0.6 or not placed:
            sim.apply(*work(rng, f"w{step}")[0])
        elif roll < 0.8:
            sim.finish(rng.choice(placed), failed=rng.random() < 0.3)
        elif roll < 0.95:
            sim.remove(rng.choice([*placed, *sorted(sim.pending())]))
        else:
            sim.restart()
        sim.advance(rng.choice([0, 1, 20]))
        check(sim, root)


@pytest.mark.parametrize("seed", range(6))
def test_all_that_can_ever_fit_starts(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim(config(seed))
    root, objects = random_tree(rng)
    sim.apply(*objects)
    too_large = set()
    for index in range(30):
        pods, queue, size = work(rng, f"w{index}")
        sim.apply(*pods)
        if not any(root.allows(Counter({(queue, name): size})) for name in FLAVORS):
            too_large |= {each["metadata"]["name"] for each in pods}
    sim.advance(1)
    while placed := sorted(sim.placed()):
        check(sim, root)
        sim.finish(rng.choice(placed))
        sim.advance(11)
    assert sim.pending().keys() == too_large
    assert all("can ever have" in message for message in sim.pending().values())


@pytest.mark.parametrize("seed", [*range(6), 15, 38])
def test_a_steady_load_stops_evicting(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim(config(seed), termination=rng.choice(["instant", "grace"]))
    root, objects = random_tree(rng)
    sim.apply(*objects)
    for index in range(12):
        pods = work(rng, f"w{index}")[0]
        sim.apply(deployment(f"w{index}", len(pods) if len(pods) > 1 else rng.randint(1, 4), pods[0]))
        sim.advance(5)
    sim.advance(900)
    stopped = sum(sent.call.subresource == "eviction" or sent.call.method == "DELETE" for sent in sim.calls)
    sim.advance(900)
    assert stopped == sum(
        sent.call.subresource == "eviction" or sent.call.method == "DELETE" for sent in sim.calls
    ), evictions(sim)[-8:]
    check(sim, root)
