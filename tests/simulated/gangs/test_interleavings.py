"""Seeded runs of commits through every kind of fault, judged by what the API server stored.

MUSTER_SEEDS=100:200 plays other seeds.
"""

import random
from collections import Counter

import pytest

from muster.offline import Fate
from muster.testing import Harness
from tests.support.builders import node
from tests.support.faults import random_fates, seeds
from tests.support.groups import GROUP, gang, member, status

RUNS_PER_SEED = 125
CPUS = 3
TIMEOUT = 4


def config():
    # A new leader would spend most of the test's time on starting plugins that play no part here.
    known = Harness().core.plugins.by_name
    return {
        "gangs": {"commitTimeoutSeconds": TIMEOUT},
        "plugins": {"disabled": [name for name in known if name not in ("gang", "resources")]},
    }


class Judge:
    """Hears of every write, in the order in which the server stored them."""

    def __init__(self, sim):
        self.sim = sim
        self.live = {}
        self.needs = {}
        self.whole = set()
        # The pods of gangs that have been whole. A gang that loses them all begins a new commit.
        self.safe = set()
        self.bound = Counter()
        self.rolled_back = set()
        sim._observers.append(self.observe)

    def observe(self, change):
        if change.kind != "Pod":
            return
        new, either = change.new, change.new or change.old
        uid, name = either["metadata"]["uid"], either["metadata"].get("labels", {}).get(GROUP)
        if new is None or not new["spec"].get("nodeName") or new["status"]["phase"] == "Failed":
            self.live.pop(uid, None)
            return
        arrived = uid not in self.live
        self.live[uid] = new
        where = new["spec"]["nodeName"]
        assert sum(each["spec"]["nodeName"] == where for each in self.live.values()) <= CPUS, "overfilled"
        if name and arrived:
            self.bound[name] += 1
            if len(self.members(name)) >= self.needs[name]:
                self.whole.add(name)
                self.safe.update(each["metadata"]["uid"] for each in self.members(name))
        if any("RolledBack" in (c.get("reason") or "") for c in new["status"].get("conditions", [])):
            assert uid not in self.safe, "a gang that had been whole was rolled back"
            self.rolled_back.add(name)

    def members(self, name):
        return [
            each
            for each in self.live.values()
            if each["metadata"].get("labels", {}).get(GROUP) == name
            and not each["metadata"].get("deletionTimestamp")
        ]


def fates(rng):
    rate, cursed = rng.choice([0, 0.1, 0.3, 0.5]), rng.choice([None, None, "-0", "-1"])
    ordinary = random_fates(rng, rate, durations=(0.05, 0.5, 3, 6))

    def fate(call):
        if cursed and call.subresource == "binding" and not call.dry_run and call.name.endswith(cursed):
            return rng.choice([Fate.refuse(500), Fate.refuse(403), Fate.drop(after=rng.choice([0.1, 10]))])
        return ordinary(call)

    return fate


def play(sim, judge, rng, run):
    """Two gangs compete for six slots."""
    nodes = [f"n{run}-{index}" for index in range(2)]
    names = [f"g{run}a", f"g{run}b"]
    lag = rng.choice([0, 0.05, 1])
    sim.fate, sim.lag = fates(rng), lambda _: rng.random() * lag
    sim.apply(*(node(name, cpu=CPUS) for name in nodes))
    for name in names:
        size = rng.randint(2, 4)
        judge.needs[name] = size - (size > 2 and rng.random() < 0.25)
        sim.apply(*gang(name, size, min_count=judge.needs[name]))
    harmed = set()
    for step in range(rng.randint(0, 4)):
        stop_at = len(sim.calls) + rng.randint(1, 12)
        blow = rng.choice(["crash", "crash", "crash in a rollback", "pod", "node"])
        if blow == "crash in a rollback":
            sim.advance(TIMEOUT * 2, until=lambda: any(map(is_open_rollback, sim.calls[-4:])))
        else:
            sim.advance(TIMEOUT * 2, until=lambda stop_at=stop_at: len(sim.calls) >= stop_at)
        if blow.startswith("crash"):
            # A member that is bound alone has no journal: the lease outlasts its bind.
            if any(is_adrift(sim, judge, sent) for sent in sim.calls):
                continue
            sim.restart()
        elif blow == "pod" and (pods := sim.list("Pod")):
            victim = rng.choice(pods)
            harmed.add(name := victim["metadata"]["labels"][GROUP])
            sim.remove(victim)
            if rng.random() < 0.5:
                sim.apply(member(name, f"spare{step}"))
        elif blow == "node":
            harmed.update(names)
            sim.remove(f"Node/{nodes.pop(0)}")
            nodes.append(f"n{run}-{step + 2}")
            sim.apply(node(nodes[-1], cpu=CPUS))
    sim.advance(rng.choice([0, TIMEOUT * 3]))
    sim.fate = sim.lag = None
    sim.advance(60)

    for name in names:
        found, members = status(sim, name), judge.members(name)
        assert not {"commit", "eviction"} & found.keys()
        # A gang that lost a member just as it became whole is its failure policy's to mend.
        excused = name in harmed and found["reason"] == "MemberLost"
        assert len(members) >= judge.needs[name] or not members or excused, f"partial: {found}"
        assert (found["phase"] in ("Bound", "Running")) == (len(members) >= judge.needs[name])
    assert (sim.cluster.holds, sim.core.cache.assumed, sim.core.drained) == ({}, {}, True)
    assert {placement.pod.uid for placement in sim.cluster.placements()} == judge.live.keys(), "leaked room"
    sim.check()
    for kind in ("Pod", "PodGroup", "Node"):
        for each in sim.list(kind):
            sim.remove(each)
    sim.settle()
    sim.calls.clear()


def is_open_rollback(sent):
    return sent.status is None and (sent.call.method == "DELETE" or "RolledBack" in str(sent.call.body))


def is_adrift(sim, judge, sent):
    name = sent.call.name.rpartition("-")[0]
    return sent.status is None and sent.call.subresource == "binding" and "startTime" in status(sim, name)


@pytest.mark.parametrize("seed", seeds(range(16)))
def test_every_commit_ends_whole_or_undone(seed):
    sim = Harness(config(), controllers=False, claims=False, budgets=False)
    sim.check_when_settled = False
    judge = Judge(sim)
    for run in range(RUNS_PER_SEED):
        try:
            play(sim, judge, random.Random(f"{seed}/{run}"), run)
        except AssertionError as error:
            error.add_note(f"in run {run}")
            raise
    assert len(judge.whole) > RUNS_PER_SEED / 2
    assert len(judge.rolled_back) > RUNS_PER_SEED / 20
