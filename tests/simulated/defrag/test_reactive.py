"""Moves that are made for a pod or gang that waits."""

import itertools
import random

import pytest

from muster.offline import Fate
from tests.support.builders import HOSTNAME, deployment, node, pdb, pod
from tests.support.defrag import MOVABLE, evicted, layout, running
from tests.support.quotas import flavor, queued, tenant

NO_ROUNDS = {"intervalSeconds": 10**6}
IGNORE = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
FAIL = {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0]}}


@pytest.fixture
def sim(make_sim):
    return make_sim({"defrag": NO_ROUNDS}, check_when_settled=True)


def fragment(sim, **options):
    """p(4) fits on neither node until a(2) joins the fixed pod."""
    sim.apply(node("n1"), node("n2"), pod("fixed", 2, node="n2"), *running("a", "n1", cpu=2, **options))
    sim.settle()
    sim.apply(pod("p", 4))
    sim.advance(15)


@pytest.mark.parametrize(("cpu", "evictions"), [(2, 1), (3, 0)])
def test_a_moved_pod_never_lands_where_it_was(make_sim, cpu, evictions):
    sim = make_sim()
    sim.apply(node("n1"), node("n2"), *running("a", "n1", cpu=cpu), *running("b", "n2", cpu=cpu), pod("p", 4))
    sim.advance(10 * 60 + 1)
    assert len(evicted(sim)) == evictions
    if evictions:
        assert sorted(map(sorted, layout(sim).values())) == [["a", "b"], ["p"]]
    else:
        assert list(sim.pending()) == ["p"]


def test_both_rooms_are_held_while_the_pod_terminates(make_sim):
    sim = make_sim({"defrag": NO_ROUNDS}, termination="grace")
    sim.apply(node("n1"), node("n2"), pod("fixed", 2, node="n2"))
    sim.apply(*running("a", "n1", cpu=2, kind="StatefulSet"), pod("p", 4))
    sim.advance(1)
    sim.apply(pod("thief", 2))
    sim.advance(5)
    assert set(sim.pending()) == {"p", "thief"}
    assert sim.get("p")["status"]["nominatedNodeName"] == "n1"
    sim.advance(40)
    assert sim.placed() == {"fixed": "n2", "a-0": "n2", "p": "n1"}
    assert evicted(sim) == ["a-0"]
    assert not sim.cluster.holds
    assert sim.metric("muster_defrag_moves_total", trigger="reactive") == 1


def test_a_destination_that_nobody_claims_is_given_up(make_sim):
    sim = make_sim({"defrag": NO_ROUNDS}, controllers=False)
    fragment(sim)
    sim.apply(pod("next", 2))
    sim.advance(5)
    assert list(sim.pending()) == ["next"]
    sim.advance(90)
    assert sim.node_of("next") == "n2"
    assert sim.metric("muster_defrag_unclaimed_holds_total") == 1


def test_a_move_is_preferred_to_preemption(sim):
    sim.apply(node("n1"), node("n2"), pod("fixed", 2, node="n2"), *running("a", "n1", cpu=2))
    sim.apply(pod("p", 4, priority=100))
    sim.advance(15)
    assert layout(sim) == {"n1": {"p": 1}, "n2": {"fixed": 1, "a": 1}}


@pytest.mark.parametrize(
    "options",
    [
        {"annotations": {}},
        {"annotations": {"muster.dev/movable": "false"}},
        {"scheduler": "default-scheduler"},
        {"volumes": [{"name": "v", "emptyDir": {}}]},
        {"volumes": [{"name": "v", "hostPath": {"path": "/data"}}]},
        {"kind": "DaemonSet"},
        {"kind": "Job"},
        {"kind": "Job", "owner_spec": {"podFailurePolicy": {"rules": [FAIL, IGNORE]}}},
        {"annotations": {**MOVABLE, "muster.dev/min-count": "1"}},
        {"nodeSelector": {HOSTNAME: "n1"}},
    ],
    ids=str,
)
def test_what_never_moves(sim, options):
    fragment(sim, **options)
    assert evicted(sim) == []
    assert list(sim.pending()) == ["p"]


def test_a_pod_without_a_controller_never_moves(sim):
    sim.apply(node("n1"), node("n2"), pod("p", 4))
    sim.apply(*(pod(f"on-{name}", 2, node=name, annotations=MOVABLE) for name in ("n1", "n2")))
    sim.advance(15)
    assert evicted(sim) == []


def test_a_job_that_ignores_disruptions_moves(sim):
    fragment(sim, kind="Job", owner_spec={"podFailurePolicy": {"rules": [IGNORE, FAIL]}})
    assert layout(sim) == {"n1": {"p": 1}, "n2": {"fixed": 1, "a": 1}}


@pytest.mark.parametrize(
    ("config", "annotations", "moves"),
    [
        ({"movable": "Controlled"}, {}, 1),
        ({"movable": "Controlled"}, {"muster.dev/movable": "false"}, 0),
        ({"movable": "Never"}, MOVABLE, 0),
        ({"maxMovesPerMinute": 0}, MOVABLE, 0),
    ],
)
def test_the_config_says_what_is_movable(make_sim, config, annotations, moves):
    sim = make_sim({"defrag": config})
    fragment(sim, annotations=annotations)
    assert len(evicted(sim)) == moves


def test_woken_when_a_pod_becomes_movable(sim):
    fragment(sim, annotations={})
    sim.patch("a-0", {"metadata": {"annotations": MOVABLE}})
    sim.advance(15)
    assert sim.node_of("p") == "n1"


@pytest.mark.parametrize("change", ["pod leaves", "node joins", "taint goes"])
def test_woken_when_a_mover_gets_somewhere_to_go_and_not_before(sim, change):
    sim.apply(node("n1"), node("n2", 3), node("tainted", 2, taints=["k:NoSchedule"]), node("tiny", 1))
    sim.apply(
        pod("fixed", 2, node="n2"), pod("small", 1, node="tiny"), *running("a", "n1", cpu=2), pod("p", 4)
    )
    sim.advance(15)
    attempts = sim.attempts
    sim.remove("small")
    sim.patch("Node/n2", {"metadata": {"annotations": {"note": "x"}}})
    sim.advance(15)
    assert sim.attempts == attempts
    if change == "pod leaves":
        sim.remove("fixed")
    elif change == "node joins":
        sim.apply(node("n3", 2))
    else:
        sim.patch("Node/tainted", {"spec": {"taints": None}})
    sim.advance(15)
    assert sim.node_of("p") == "n1"


def test_a_budget_in_the_way_is_named_and_its_reopening_wakes(sim):
    sim.apply(pdb("guard", {"app": "a"}, minAvailable=1))
    fragment(sim)
    assert "PodDisruptionBudget default/guard" in sim.pending()["p"]
    assert evicted(sim) == []
    sim.patch("PodDisruptionBudget/guard", {"spec": {"minAvailable": 0}})
    sim.advance(15)
    assert sim.node_of("p") == "n1"


def test_a_refused_eviction_leaves_nothing_held_and_is_tried_again(sim):
    refusal = Fate.refuse(403)
    sim.fate = lambda call: refusal if call.subresource == "eviction" else None
    fragment(sim)
    assert not sim.cluster.holds
    assert sim.metric("muster_defrag_moves_total") == 0
    sim.fate = None
    sim.advance(60)
    assert sim.node_of("p") == "n1"


def test_the_move_budget_delays_a_move_even_across_a_restart(make_sim):
    sim = make_sim({"defrag": {**NO_ROUNDS, "maxMovesPerMinute": 1}})
    sim.apply(*(node(f"n{n}") for n in range(4)), pod("p", 4), pod("q", 4))
    sim.apply(*(each for n, name in enumerate("abcd") for each in running(name, f"n{n}", cpu=2)))
    sim.advance(20)
    sim.restart()
    sim.advance(30)
    assert len(evicted(sim)) == 1
    assert "move budget" in sim.pending()["q"]
    sim.advance(25)
    assert len(evicted(sim)) == 2
    assert not sim.pending()


def test_a_pod_that_is_in_the_way_for_another_reason_than_room_moves(sim):
    term = {"labelSelector": {"matchLabels": {"app": "b"}}, "topologyKey": HOSTNAME}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    sim.apply(
        node("n1", 8), node("n2", 1), *running("a", "n1"), *running("b", "n1"), pod("p", 2, affinity=apart)
    )
    sim.advance(15)
    assert evicted(sim) == ["b-0"]
    assert sim.node_of("p") == "n1"


def test_of_equally_few_moves_the_lowest_priority_goes(sim):
    sim.apply(
        node("n1"), node("n2"), *running("high", "n1", priority=10), *running("low", "n2", cpu=3), pod("p", 4)
    )
    sim.advance(15)
    assert evicted(sim) == ["low-0"]


@pytest.mark.parametrize(("size", "last"), [(8, "n3"), (6, "n1")], ids=["chain", "swap"])
def test_one_move_can_make_room_for_another(make_sim, size, last):
    sim = make_sim({"defrag": NO_ROUNDS}, termination="grace")
    sim.apply(node("n1", 8), node("n2", 8), node("n3", 2 if last == "n3" else 1), pod("fixed", 4, node="n2"))
    sim.apply(*running("a", "n1", cpu=4), *running("b", "n2", cpu=2), pod("p", size))
    sim.advance(1)
    sim.apply(pod("thief", 2))
    sim.advance(45)
    assert sorted(evicted(sim)) == ["a-0", "b-0"]
    assert (sim.node_of("p"), layout(sim)["n2"], layout(sim)[last]["b"]) == ("n1", {"fixed": 1, "a": 1}, 1)


def test_a_gang_is_not_misled_by_nodes_that_it_cannot_use(sim):
    sim.apply(*(node(f"other{n}") for n in range(30)), *running("far", *(f"other{n}" for n in range(30))))
    sim.apply(*(node(f"n{n}", labels={"pool": "a"}) for n in range(2)), *running("a", "n0", "n1", cpu=2))
    gang = {"labels": {"muster.dev/pod-group": "g"}, "annotations": {"muster.dev/min-count": "2"}}
    sim.apply(*(pod(f"p{n}", 4, nodeSelector={"pool": "a"}, **gang) for n in range(2)))
    sim.advance(15)
    assert (sorted(evicted(sim)), sim.pending()) == (["a-0", "a-1"], {})


def test_a_tenant_at_its_quota_is_moved_and_charged_once(make_sim):
    sim = make_sim({"defrag": NO_ROUNDS}, termination="grace")
    sim.apply(flavor(), *tenant("team", 2), node("n1"))
    sim.apply(deployment("a", 1, pod("a", 2, annotations=MOVABLE, labels={"muster.dev/queue": "team"})))
    sim.advance(1)
    sim.apply(node("n2", 2), pod("p", 4), queued("rival", "team", 2))
    sim.advance(60)
    assert layout(sim) == {"n1": {"p": 1}, "n2": {"a": 1}}
    assert list(sim.pending()) == ["rival"]


def fewest_by_brute_force(capacity, pods, size, members, chains):
    """Over all sets of movable pods and their destinations. With `chains`, those may be others' sources."""
    movable = [each for each in pods if each[2]]
    for count in range(min(len(movable), 4 if chains else 99) + 1):
        for movers in itertools.combinations(movable, count):
            free = list(capacity)
            for place, cpu, _, name in pods:
                free[place] -= cpu if all(name != mover[3] for mover in movers) else 0
            others = [place for place in range(len(free)) if chains or all(place != m[0] for m in movers)]
            for places in itertools.product(others, repeat=count):
                left = list(free)
                for mover, place in zip(movers, places, strict=True):
                    left[place] -= mover[1]
                if min(left) >= 0 and sum(each // size for each in left) >= members:
                    return count
    return None


@pytest.mark.parametrize("members", [1, 2])
def test_it_makes_as_few_moves_as_brute_force_finds(make_sim, members):
    outcomes = set()
    for seed in range(30):
        chance = random.Random(seed)
        capacity, pods = [8] * (3 + members), []
        for place in range(len(capacity)):
            sizes = chance.choice([[2], [1, 1, 1], [1, 2, 2], [1, 1, 2], [3, 3], [5], [2, 1, 3], [1, 1, 4]])
            pods += [
                (place, cpu, chance.random() < (0.8 if seed % 3 else 0.3), f"w{place}x{n}")
                for n, cpu in enumerate(sizes)
            ]
        size = chance.choice([6, 7, 8])
        sim = make_sim({"defrag": NO_ROUNDS})
        sim.apply(*(node(f"n{place}", cpu) for place, cpu in enumerate(capacity)))
        for place, cpu, movable, name in pods:
            sim.apply(*running(name, f"n{place}", cpu=cpu, annotations=MOVABLE if movable else {}))
        gang = {"labels": {"muster.dev/pod-group": "g"}, "annotations": {"muster.dev/min-count": "2"}}
        sim.apply(*(pod(f"p{n}", size, **(gang if members > 1 else {})) for n in range(members)))
        sim.advance(15)
        made = None if sim.pending() else len(evicted(sim))
        # For a gang, a chain is sought only if opening one node is enough.
        bests = (
            fewest_by_brute_force(capacity, pods, size, members, c)
            for c in {1: [True], 2: [False, True]}[members]
        )
        assert made in bests, seed
        assert len(sim.placed()) == len(pods) + (0 if made is None else members), seed
        assert made is not None or not evicted(sim), seed
        outcomes.add(made)
    assert outcomes >= {None, 1, 2, 3}
