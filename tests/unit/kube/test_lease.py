"""The rules of election and backoff, on a clock that the test passes in."""

import itertools
import random

from muster.kube.backoff import Backoff
from muster.kube.lease import Lease
from muster.model.config import LeaderElectionConfig

CONFIG = LeaderElectionConfig()


def record(holder, version=1, **spec):
    return {
        "metadata": {"name": "muster", "resourceVersion": str(version), "labels": {"team": "a"}},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, **spec},
    }


def test_expiry_runs_from_the_last_change_seen_and_ignores_the_holders_clock():
    lease = Lease("muster", "me", CONFIG)
    lease.observe(record("other", renewTime="1999-01-01T00:00:00.000000Z"), 100)
    assert not lease.available(114.9)
    renewed = record("other", 2, renewTime="2999-01-01T00:00:00.000000Z")
    lease.observe(renewed, 110)
    lease.observe(renewed, 120)
    assert not lease.available(124.9)
    assert lease.available(125)


def test_the_holders_duration_counts_and_not_our_own():
    lease = Lease("muster", "me", CONFIG)
    lease.observe(record("other", leaseDurationSeconds=60), 0)
    assert not lease.available(59)


def test_a_deleted_lease_still_belongs_to_its_holder():
    lease = Lease("muster", "me", CONFIG)
    lease.observe(record("other"), 0)
    lease.observe(None, 5)
    lease.observe(None, 10)
    assert not lease.available(19.9)
    assert lease.available(20)


def test_holding_ends_at_the_deadline_from_sending_or_on_seeing_another_holder():
    lease = Lease("muster", "me", CONFIG)
    assert not lease.held(0)
    lease.claimed(record("me"), sent_at=100)
    assert lease.held(109.9)
    assert not lease.held(110)
    lease.observe(record("other", 2), 101)
    assert not lease.held(101)
    assert lease.release() is None


def test_a_takeover_counts_a_transition_and_keeps_other_fields():
    lease = Lease("muster", "me", CONFIG)
    lease.observe(record("other", 7, leaseTransitions=3, preferredHolder="x"), 0)
    taken = lease.claim(1000)
    assert taken["metadata"] == record("other", 7)["metadata"]
    assert (taken["spec"]["leaseTransitions"], taken["spec"]["preferredHolder"]) == (4, "x")
    lease.claimed(taken, 20)
    assert lease.claim(1002)["spec"] == taken["spec"] | {"renewTime": "1970-01-01T00:16:42.000000Z"}


def test_no_two_replicas_hold_at_once_whatever_the_delays():
    chance, versions = random.Random(7), itertools.count(1)
    stored, now, leaders = None, 0.0, set()

    def replica(lease, skew):
        nonlocal stored
        while True:
            seen = stored
            yield
            lease.observe(seen, now + skew)
            if not lease.available(now + skew):
                continue
            claim, sent_at = lease.claim(now), now + skew
            yield
            if claim["metadata"].get("resourceVersion") == (stored and stored["metadata"]["resourceVersion"]):
                mine = stored = claim | {"metadata": {"resourceVersion": str(next(versions))}}
                yield
                if chance.random() < 0.8:  # or the reply is lost
                    lease.claimed(mine, sent_at)

    skews = {Lease("muster", name, CONFIG): chance.uniform(-1e4, 1e4) for name in "abc"}
    runs = [replica(lease, skew) for lease, skew in skews.items()]
    for turn in range(20_000):
        if turn % 60 == 0:
            awake = chance.sample(runs, chance.randint(1, 3))
        now += chance.expovariate(1.5)
        next(chance.choice(awake))
        holders = [lease.identity for lease, skew in skews.items() if lease.held(now + skew)]
        assert len(holders) <= 1
        leaders.update(holders)
    assert leaders == {"a", "b", "c"}


def test_backoff_doubles_to_its_cap_and_never_undercuts_the_server():
    backoff = Backoff(1, 4, jitter=lambda: 0)
    assert [backoff.pause() for _ in range(4)] == [1, 2, 4, 4]
    backoff.reset()
    assert backoff.pause(at_least=7) == 7
    assert Backoff(1, 4, jitter=lambda: 1).pause(at_least=8) == 10
