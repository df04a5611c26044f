"""Room is held for several waiters, and lent where they will not miss it."""

import random

import pytest

from muster.offline.kubelets import RUN_SECONDS
from tests.support.builders import node, pod
from tests.support.faults import seeds
from tests.support.preemption import gang, start
from tests.support.quotas import cluster_queue, flavor, group, local_queue, tenant
from tests.support.racks import RACK, rack_of, racks, ranked_gang, topology

QUEUE = "muster.dev/queue"


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


def timed(seconds):
    return {"restartPolicy": "Never", **({"activeDeadlineSeconds": seconds} if seconds else {})}


def job(name, cpu=1, seconds=None, **fields):
    return pod(name, cpu, **timed(seconds), **fields)


def submit(sim, *units):
    """A second apart, so that their order in line is certain."""
    for unit in units:
        start(sim, *(unit if isinstance(unit, list) else [unit]))
        sim.advance(1)


def held(sim):
    """By the name of each holder's first pod, its nodes."""
    return {
        min(each.pod.name for each in hold.placements): {each.node for each in hold.placements}
        for hold in sim.cluster.holds.values()
    }


def projected(sim, began):
    failures = {unit.pods[0].name: sim.cluster.failure(unit.key) for unit in sim.cluster.waiting()}
    return {name: f.projected_start - began for name, f in failures.items() if f and f.projected_start}


def pool(name):
    return {"nodeSelector": {"pool": name}}


def two_pools(sim, seconds):
    nodes = [node(f"{name}{index}", labels={"pool": name}) for name in "ab" for index in (1, 2)]
    names = [each["metadata"]["name"] for each in nodes]
    start(sim, *nodes, *(job(f"on-{name}", 1, seconds, node=name) for name in names))


@pytest.mark.parametrize("seconds", [None, 600])
def test_each_pool_has_a_holder(sim, seconds):
    two_pools(sim, seconds)
    submit(sim, gang("x", 2, 4, **pool("a")), gang("y", 2, 4, **pool("b")))
    sim.advance(61)
    assert held(sim) == {"x0": {"a1", "a2"}, "y0": {"b1", "b2"}}
    start(sim, job("small", **pool("b")))
    assert "room that is held" in sim.pending()["small"]
    sim.finish("on-b1")
    sim.finish("on-b2")
    sim.settle()
    assert {"y0", "y1"} <= sim.placed().keys()


def test_one_pools_backlog_does_not_take_every_hold(make_sim):
    sim = make_sim({"gangs": {"maxReservations": 3}}, check_when_settled=True)
    two_pools(sim, 600)
    submit(sim, *(gang(name, 2, 4, **timed(100), **pool("a")) for name in "pqrs"))
    sim.advance(61)
    assert len(held(sim)) == 3
    submit(sim, gang("y", 2, 4, **timed(9000), **pool("b")))
    sim.advance(61)
    assert len(held(sim)) == 3
    assert {"p0", "y0"} <= held(sim).keys() == projected(sim, 0).keys()


def test_gangs_in_two_flavors_both_move_up_when_work_ends_early(sim):
    quota = [group(a={"cpu": 99}), group(b={"cpu": 99})]
    for name, resources in zip("ab", quota, strict=True):
        start(
            sim, flavor(name, nodeLabels={"pool": name}), cluster_queue(name, [resources]), local_queue(name)
        )
    began = sim.now
    two_pools(sim, 600)
    start(sim, job("long", 1, 5000, node="b1"))
    never = {"preemptionPolicy": "Never", **timed(100)}
    submit(sim, *(gang(name, 2, 4, labels={QUEUE: name}, **never) for name in "ab"))
    sim.advance(61)
    assert projected(sim, began) == {"a0": 600, "b0": 5000}
    sim.finish("long")
    sim.advance(2)
    assert projected(sim, began) == {"a0": 600, "b0": 600}


def test_waiters_for_the_same_nodes_start_one_after_the_other(sim):
    began = sim.now
    start(sim, node("n1"), node("n2"), job("a", 1, 1000, node="n1"), job("b", 1, 500, node="n2"))
    submit(sim, gang("x", 2, 4, **timed(300)), gang("y", 2, 4, **timed(200)), gang("z", 2, 4, **timed(100)))
    sim.advance(61)
    assert projected(sim, began) == {"x0": 1000, "y0": 1300, "z0": 1500}
    start(sim, job("long", 1, 5000), job("short", 1, 100))
    assert (sim.node_of("long"), bool(sim.node_of("short"))) == (None, True)
    for name, due in (("x0", 1000), ("y0", 1300), ("z0", 1500), ("long", 1600)):
        assert sim.advance(2000, until=lambda name=name: sim.node_of(name))
        assert sim.now - began == due


def test_no_more_than_max_reservations_are_held_and_the_smallest_get_those_after_the_first(make_sim):
    sim = make_sim({"gangs": {"maxReservations": 2}}, check_when_settled=True)
    start(sim, node("n1"), job("a", 4, 1000, node="n1"))
    seconds = {"first": 900, "second": 900, "long": 800, "middle": 400, "short": 100}
    submit(sim, *(job(name, 4, each) for name, each in seconds.items()))
    sim.advance(61)
    assert held(sim).keys() == {"first", "second"}
    # The oldest always gets the next hold, so it cannot starve.
    for started, holders in (("first", {"second", "short"}), ("second", {"short", "long"})):
        assert sim.advance(1000, until=lambda started=started: sim.node_of(started))
        sim.advance(2)
        assert held(sim).keys() == holders


def test_much_larger_work_gets_no_hold_behind_a_crowd_of_small_work_until_its_turn(sim):
    began = sim.now
    start(sim, node("n1"), job("a", 4, 1000, node="n1"))
    submit(sim, *(job(f"s{index}", 4, 100) for index in range(3)), job("large", 4, 401), job("s3", 4, 400))
    sim.advance(61)
    assert held(sim).keys() == {"s0", "s1", "s2", "s3"}
    assert sim.advance(2000, until=lambda: "large" in held(sim))
    assert sim.now == began + 1100


@pytest.mark.parametrize("declared", [True, False])
def test_among_many_racks_room_is_held_in_the_one_that_comes_free_first(sim, declared):
    """Each of the other racks has two nodes that are sooner and emptier than any of that one's."""
    began, wanted = sim.now, "a-r17"
    start(sim, topology(), *racks(a=[[4] * 3] * 30))
    for each in sim.list("Node"):
        name = each["metadata"]["name"]
        cpu, seconds = (2, 500) if rack_of(name) == wanted else (4, 9000) if name[-1] == "2" else (1, 100)
        lasting = pod(name, cpu, node=name) if cpu == 4 else job(name, cpu, node=name)
        sim.apply(job(name, cpu, seconds, node=name) if declared else lasting)
    start(sim, *ranked_gang("g", 3, {"required": RACK}, 4))
    sim.advance(61)
    assert {rack_of(name) for name in held(sim)["g-0"]} == {wanted}
    assert list(projected(sim, began).values()) == [500] * declared


def test_a_higher_priority_goes_ahead_of_the_holders(make_sim):
    sim = make_sim({"gangs": {"maxReservations": 2}}, check_when_settled=True)
    began = sim.now
    start(sim, node("n1"), job("a", 4, 1000, node="n1"))
    submit(sim, job("x", 4, 100), job("y", 4, 100))
    sim.advance(61)
    submit(sim, job("urgent", 4, 500, priority=10, preemptionPolicy="Never"))
    sim.advance(61)
    assert projected(sim, began) == {"urgent": 1000, "x": 1500}


def test_a_waiter_for_all_nodes_is_not_starved_by_holders_with_no_run_time(sim):
    start(sim, node("n1"), node("n2"), job("a", 4, node="n1"), job("b", 4, node="n2"))
    submit(sim, job("first", 4), gang("all", 2, 4, **timed(None)), *(job(f"later{i}", 4) for i in range(4)))
    sim.advance(61)
    assert held(sim).keys() == {"first"}
    for name in ("a", "b", "first"):
        sim.finish(name)
        sim.advance(5)
    assert sim.placed().keys() == {"all0", "all1"}


def test_long_work_may_use_what_the_holder_will_leave_of_a_node(sim):
    began = sim.now
    start(sim, node("n1", 8), job("a", 5, 1000, node="n1"), job("holder", 6, 100))
    sim.advance(61)
    submit(sim, job("too-large", 3), job("fits", 2), job("one-too-many", 1))
    assert sim.placed().keys() == {"a", "fits"}
    assert sim.advance(1000, until=lambda: sim.node_of("holder"))
    assert sim.now == began + 1000


def test_a_gang_gets_no_more_than_the_holder_will_leave(sim):
    start(sim, node("n1", 8), job("a", 5, 1000, node="n1"), job("holder", 6, 100))
    sim.advance(61)
    submit(sim, gang("three", 3), gang("two", 2))
    assert sim.placed().keys() == {"a", "two0", "two1"}


def test_room_is_not_spare_if_the_holder_would_lack_a_port_or_quota(sim):
    def with_port(manifest):
        manifest["spec"]["containers"][0]["ports"] = [{"containerPort": 80, "hostPort": 80}]
        return manifest

    start(sim, node("n1", 8), flavor(), *tenant("q", 7), job("a", 5, 1000, node="n1"))
    never = {"labels": {QUEUE: "q"}, "preemptionPolicy": "Never"}
    start(sim, job("holder", 6, 100, **never))
    sim.advance(61)
    submit(sim, job("over-quota", 2, **never), with_port(job("port", 1)), job("within", 1, **never))
    assert sim.placed().keys() == {"a", "within"}


def test_an_idle_node_is_not_held_if_enough_others_come_free_in_time(sim):
    busy = gang("old", 2, 4, nodes=["n2", "n3"], **timed(1000))
    start(sim, node("n1"), node("n2"), node("n3"), *busy, *gang("g", 2, 4, **timed(100)))
    sim.advance(61)
    start(sim, job("long", 4))
    assert (held(sim), sim.node_of("long")) == ({"g0": {"n2", "n3"}}, "n1")


def test_a_pod_joins_those_that_end_when_it_does(sim):
    start(sim, node("n1"), node("n2"), node("n3"))
    start(sim, job("brief", 2, 600, node="n1"), job("lasting", 1, 20_000, node="n2"))
    start(sim, job("short", 1, 500))
    start(sim, job("long", 1, 19_000))
    assert (sim.node_of("short"), sim.node_of("long")) == ("n1", "n2")


@pytest.mark.parametrize("seed", seeds(range(4)))
def test_later_work_never_delays_a_projected_start(make_sim, seed):
    """With run times that are just as declared, only an older job that starts early may put one off."""
    sim, rng, promised, started = make_sim(), random.Random(seed), {}, {}
    start(sim, *(node(f"n{index}") for index in range(4)))

    def note():
        for name, due in projected(sim, 0).items():
            promised.setdefault(name, (sim.now, due))
        for name in sim.placed():
            started.setdefault(name, sim.now)

    for index in range(30):
        size, cpu = rng.choice([(1, 1), (1, 1), (1, 2), (1, 3), (1, 4), (2, 2), (2, 4), (4, 4)])
        members = gang(f"j{index:02}x", size, cpu, **timed(seconds := rng.randrange(100, 900)))
        for each in members:
            each["metadata"]["annotations"][RUN_SECONDS] = str(seconds)
        sim.apply(*members)
        sim.advance(rng.randrange(1, 120), until=note)
        sim.check()
    assert sim.advance(20_000, until=lambda: note() or not sim.pending())
    assert len(promised) > 8
    early = [name for name, (_, due) in promised.items() if started[name] < due]
    for name, (told, due) in promised.items():
        if started[name] > due + 2:
            assert any(other < name and told <= started[other] <= started[name] for other in early), name
