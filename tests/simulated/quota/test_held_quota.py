"""A large job that waits for quota and then for nodes, and what the backlog costs meanwhile."""

from collections import Counter

import pytest

from tests.support.builders import node
from tests.support.quotas import RECLAIM, evictions, flavor, tenant
from tests.support.usage import BY_USAGE, HOUR, by, several


def running(sim):
    return dict(Counter(name.partition("-")[0] for name in sim.placed()))


def holders(sim):
    return [hold.placements[0].pod.name for hold in sim.cluster.holds.values()]


def finish(sim, name, count):
    for pod in [pod for pod, where in sim.placed().items() if where == name and "old" in pod][:count]:
        sim.finish(pod)
        sim.advance(15)


@pytest.fixture
def waiting(make_sim):
    """The queue's quota is all of two full nodes. Later work has passed `big`, so quota is kept for it."""

    def waiting(config=None, backlog=10, **spec):
        sim = make_sim(config, check_when_settled=True)
        sim.apply(node("n1", 4), node("n2", 4), flavor(), *tenant("a", 8, **spec))
        sim.apply(*several("old", 8, activeDeadlineSeconds=HOUR))
        sim.advance(2)
        sim.apply(by("big", "big", cpu=4, activeDeadlineSeconds=HOUR))
        sim.advance(2)
        sim.apply(*several("old", 1, first=8, activeDeadlineSeconds=HOUR))
        sim.advance(70)
        finish(sim, "n1", 1)
        sim.apply(*several("old", backlog, first=9, activeDeadlineSeconds=9 * HOUR))
        sim.advance(15)
        assert running(sim) == {"old": 8}
        assert sim.cluster.timeline.quota_holds
        return sim

    return waiting


@pytest.mark.parametrize("spec", [{}, BY_USAGE], ids=["by age", "by usage"])
def test_quota_that_was_kept_is_not_lost_while_the_nodes_are_fragmented(waiting, spec):
    sim = waiting(**spec)
    finish(sim, "n1", 2)
    finish(sim, "n2", 2)
    assert (running(sim), holders(sim)) == ({"old": 4}, ["big"])
    finish(sim, "n2", 2)
    assert sim.node_of("big") == "n2"


def test_it_gets_nodes_though_younger_work_has_all_the_reservations(waiting):
    sim = waiting({"gangs": {"maxReservations": 1}}, backlog=0)
    finish(sim, "n1", 1)
    finish(sim, "n2", 2)
    zone = {"nodeSelector": {"zone": "x"}}
    sim.apply(node("n3", 1, labels={"zone": "x"}), *tenant("b", 1))
    sim.apply(by("other", "other", "b", activeDeadlineSeconds=600, **zone))
    sim.advance(2)
    sim.apply(by("short", "short", activeDeadlineSeconds=60, **zone))
    sim.advance(100)
    finish(sim, "n2", 1)
    assert holders(sim) == ["short"]
    finish(sim, "n1", 1)
    assert holders(sim) == ["big"]


def test_a_holder_keeps_its_nodes_while_backfill_has_its_quota(waiting):
    sim = waiting()
    finish(sim, "n1", 2)
    finish(sim, "n2", 2)
    [before] = sim.cluster.holds.values()
    sim.apply(*(by("old", f"short-{n}", activeDeadlineSeconds=600) for n in range(4)))
    failure = sim.cluster.failure(before.owner)
    sim.advance(30)
    # Work that ends in time is no reason to try the holder again.
    assert sim.cluster.failure(before.owner) is failure
    sim.cluster.wake(before.owner)
    sim.advance(15)
    [after] = sim.cluster.holds.values()
    assert (running(sim), after.start) == ({"old": 4, "short": 4}, before.start)
    assert "Room is held for it" in sim.pending()["big"]
    for n in range(4):
        sim.finish(f"short-{n}")
        sim.advance(15)
    assert running(sim) == {"old": 4}


def test_backfill_on_other_nodes_puts_the_start_off_no_further_than_its_own_end(make_sim):
    sim = make_sim(check_when_settled=True)
    zone = {"nodeSelector": {"zone": "x"}}
    sim.apply(node("n1", 4, labels={"zone": "x"}), flavor(), *tenant("a", 4), *tenant("b", 4))
    sim.apply(by("other", "other", "b", 4, activeDeadlineSeconds=HOUR))
    sim.advance(2)
    sim.apply(node("n2", 4), by("big", "big", cpu=4, **zone))
    sim.advance(70)
    sim.apply(by("short", "short", activeDeadlineSeconds=600))
    sim.advance(1)
    ends = sim.now + 600
    sim.apply(*several("long", 2))
    sim.finish("other")
    sim.advance(30)
    [hold] = sim.cluster.holds.values()
    assert (sim.placed(), hold.start) == ({"short": "n2"}, pytest.approx(ends, abs=2))
    sim.finish("short")
    sim.advance(1)
    assert sim.placed() == {"big": "n1"}


def test_a_holder_loses_its_nodes_when_its_quota_is_gone_for_longer(waiting):
    sim = waiting()
    finish(sim, "n1", 2)
    finish(sim, "n2", 2)
    sim.patch("ClusterQueue/a", {"spec": tenant("a", 4)[0]["spec"]})
    sim.advance(30)
    assert (holders(sim), "Room is held" in sim.pending()["big"]) == ([], False)


def test_quota_is_kept_until_work_that_has_room_held_will_have_ended(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(node("n1", 4), flavor(), *tenant("a", 6), *tenant("b", 3))
    sim.apply(by("other", "other", "b", 3, activeDeadlineSeconds=HOUR))
    sim.advance(2)
    sim.apply(by("first", "first", cpu=3, activeDeadlineSeconds=HOUR))
    sim.advance(70)
    sim.apply(by("big", "big", cpu=4))
    sim.advance(70)
    sim.apply(by("short", "short", activeDeadlineSeconds=600))
    sim.advance(5)
    [nodes], [quota] = sim.cluster.holds.values(), sim.cluster.timeline.quota_holds.values()
    assert quota.start == nodes.start + HOUR


def test_backfill_of_kept_quota_costs_the_same_at_any_backlog(waiting):
    def attempts(backlog):
        sim = waiting(backlog=backlog)
        sim.apply(by("old", "short", activeDeadlineSeconds=60))
        sim.advance(15)
        before = sim.attempts
        finish(sim, "n1", 1)
        assert sim.node_of("short")
        return sim.attempts - before

    assert attempts(40) == attempts(4) <= 3


def test_a_search_for_victims_is_not_repeated_for_each_user(make_sim):
    def attempts(users):
        sim = make_sim(check_when_settled=True)
        sim.apply(node("n1", 64), flavor(), *tenant("a", 4, "c", preemption=RECLAIM, **BY_USAGE))
        sim.apply(*tenant("b", 0, "c", limits={"minRunSeconds": HOUR}), *several("lent", 2, "b"))
        sim.apply(*several("old", 2))
        sim.advance(2)
        sim.apply(*(by(f"user{n}", f"new-{n}", cpu=2) for n in range(users)))
        sim.advance(15)
        before = sim.attempts
        finish(sim, "n1", 1)
        count = sim.attempts - before
        assert not evictions(sim)
        sim.advance(HOUR)
        assert running(sim) == {"old": 1, "lent": 1, "new": 1}
        return count

    assert attempts(12) == attempts(2) == 1


def test_a_queue_that_evicts_nobody_does_not_search_when_its_pods_end(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(node("n1", 4), flavor(), *tenant("a", 64), *several("old", 4))
    sim.advance(2)
    sim.apply(by("big", "big", cpu=4))
    sim.advance(15)
    before = sim.attempts
    finish(sim, "n1", 2)
    assert sim.attempts == before
