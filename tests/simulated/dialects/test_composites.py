"""Kubernetes' CompositePodGroups and disruption modes. The objects follow the published types."""

import random
from collections import Counter

import pytest

from tests.support import condition
from tests.support.builders import job, node, pod
from tests.support.dialects import MUSTER, assert_quiet, child, composite, native, notes
from tests.support.quotas import charge, flavor, tenant
from tests.support.racks import BLOCK, RACK, rack_of, racks, topology

ALL = {"disruptionMode": {"all": {}}}
NATIVE = "PodGroup.scheduling.k8s.io"


def running(sim):
    """How many pods of each group have a node."""
    return dict(Counter(name.partition("-")[0] for name in sim.placed()))


def scheduled(sim, kind, name):
    prefix = kind.partition(".")[0]
    return condition(sim.get(f"{kind}/{name}"), f"{prefix}InitiallyScheduled").get("status")


def within(key):
    return {"schedulingConstraints": {"topology": [{"key": key}]}}


def test_no_child_starts_until_enough_of_them_can(sim):
    sim.apply(node("n1", 3), composite("top", 2), *child("a", "top", 2), *child("b", "top", 2))
    sim.advance(30)
    assert (sim.placed(), notes(sim)) == ({}, "")
    assert condition(sim.get("a-0"), "PodScheduled")["reason"] == "Unschedulable"
    assert [scheduled(sim, "CompositePodGroup", "top"), scheduled(sim, NATIVE, "a")] == ["False", "False"]
    assert_quiet(sim)

    sim.apply(node("n2", 1))
    sim.advance(15)
    assert running(sim) == {"a": 2, "b": 2}
    assert [scheduled(sim, "CompositePodGroup", "top"), scheduled(sim, NATIVE, "b")] == ["True", "True"]
    (group,) = sim.list(MUSTER)
    sim.restart()
    assert_quiet(sim)
    assert sim.list(MUSTER) == [group]
    sim.delete("CompositePodGroup/top")
    sim.advance(5)
    assert sim.list(MUSTER) == []


def test_the_children_that_fit_start_and_the_others_join_whole(sim):
    sim.apply(node("n1", 4), composite("top", 2), *child("big", "top", 4))
    sim.apply(*child("a", "top", 2, pods=3), *child("b", "top", 1))
    sim.advance(15)
    assert running(sim) == {"a": 3, "b": 1}
    assert (scheduled(sim, NATIVE, "a"), scheduled(sim, NATIVE, "big")) == ("True", "False")
    sim.apply(node("n2", 3))
    sim.advance(15)
    assert "big" not in running(sim)
    sim.apply(node("n3", 1))
    sim.advance(15)
    assert (running(sim)["big"], scheduled(sim, NATIVE, "big")) == (4, "True")


@pytest.mark.parametrize("seed", range(6))
def test_nothing_starts_early_in_whatever_order_the_objects_come(sim, seed):
    objects = [composite("top", 2), composite("mid", 2, "top"), *child("a", "mid", 2), *child("b", "mid", 1)]
    objects += child("c", "top", 1)
    random.Random(seed).shuffle(objects)
    sim.apply(node("n1", 8))
    for each in objects:
        assert sim.placed() == {}
        sim.apply(each)
        sim.advance(3)
    assert (running(sim), len(sim.list(MUSTER))) == ({"a": 2, "b": 1, "c": 1}, 1)


@pytest.mark.parametrize("seed", range(25))
def test_a_tree_starts_if_it_can_and_only_in_whole_branches(sim, seed):
    rng, objects, tree = random.Random(seed), [], {}

    def grow(name, parent, depth):
        """Returns the fewest CPUs that make it whole."""
        if depth == 3 or (parent and rng.random() < 0.6):
            count, cpu = rng.randint(1, 3), rng.randint(1, 2)
            objects.extend(child(name, parent, count, cpu=cpu))
            tree[name] = count, None
            return count * cpu
        names = [f"{name}{index}" for index in range(rng.randint(2, 3))]
        tree[name] = (count := rng.randint(1, len(names))), names
        objects.append(composite(name, count, parent))
        return sum(sorted(grow(each, name, depth + 1) for each in names)[:count])

    def is_whole(name):
        count, names = tree[name]
        whole = (sum(map(is_whole, names)) if names else running(sim).get(name, 0)) >= count
        assert whole or not any(each.startswith(name) for each in running(sim))
        return whole

    least = grow("g", None, 0)
    cpu = max(least + rng.choice([-1, 0, 0, 1, 3]), 1)
    sim.apply(node("n1", cpu), *objects)
    sim.advance(20)
    assert is_whole("g") == (cpu >= least)


def test_below_a_basic_composite_each_gang_is_its_own(sim):
    sim.apply(node("n1", 3), composite("top"), *child("a", "top", 2), *child("b", "top", 2))
    sim.advance(15)
    assert (running(sim), len(sim.list(MUSTER))) == ({"a": 2}, 2)
    assert scheduled(sim, "CompositePodGroup", "top") == "True"
    assert_quiet(sim)


@pytest.mark.parametrize(
    ("above", "why"),
    [
        ([], "CompositePodGroup 'p', the parent of PodGroup 'a', does not exist"),
        ([composite("p", 1, "q"), composite("q", 1, "p")], "'p' is its own ancestor"),
        ([*map(composite, "pqr", [1] * 3, "qrs"), composite("s", 1)], "more than 4 levels deep"),
        ([composite("p", -1)], "CompositePodGroup 'p': Expected `int` >= 1"),
        ([composite("p", 2)], "to have 2 member(s) in 2 whole group(s); it has 1"),
    ],
)
def test_pods_say_what_is_wrong_with_their_tree(sim, above, why):
    sim.apply(node("n1"), *above, *child("a", "p", 1))
    sim.advance(15)
    assert why in sim.pending()["a-0"]
    assert condition(sim.get("a-0"), "PodScheduled")["reason"] != "Unschedulable"


def preempt(sim, cpu=1):
    sim.advance(15)
    assert sim.pending() == {}
    sim.apply(pod("urgent", cpu, priority=100))
    sim.advance(30)
    left = running(sim)
    assert left.pop("urgent") == 1
    return left


@pytest.mark.parametrize(
    ("version", "mode", "left"),
    [
        ("v1alpha2", "Pod", {"g": 2}),
        ("v1alpha2", "PodGroup", {}),
        ("v1beta1", {"single": {}}, {"g": 2}),
        ("v1beta1", {"all": {}}, {}),
    ],
)
@pytest.mark.parametrize("policy", [{"gang": {"minCount": 1}}, {"basic": {}}])
def test_the_disruption_mode_says_whether_members_go_singly(sim, version, mode, left, policy):
    group = native(version, "g", 1, disruptionMode=mode, schedulingPolicy=policy)
    sim.apply(node("n1", 3), group, *child("g", None, 3)[1:])
    assert (preempt(sim), notes(sim)) == (left, "")


@pytest.mark.parametrize(
    ("count", "top", "each", "left"),
    [(2, {}, {}, [2, 2]), (3, {}, {}, []), (2, ALL, ALL, []), (None, ALL, ALL, [])],
)
def test_a_victim_takes_its_group_and_the_tree_if_that_is_then_too_small(sim, count, top, each, left):
    children = (obj for name in "abc" for obj in child(name, "top", 2, spec=each))
    sim.apply(node("n1", 6), composite("top", count, **top), *children)
    assert list(preempt(sim).values()) == left


def test_a_nested_composite_falls_whole_and_its_sibling_stays(sim):
    sim.apply(
        node("n1", 4), composite("top", 1), composite("x", 1, "top", **ALL), composite("y", 1, "top", **ALL)
    )
    sim.apply(*(obj for name in ("xa", "xb", "ya", "yb") for obj in child(name, name[0], 1, spec=ALL)))
    assert set(preempt(sim)) in ({"xa", "xb"}, {"ya", "yb"})


def test_a_running_tree_outlives_a_raised_minimum_and_a_group_that_has_gone(sim):
    sim.apply(node("n1", 4), composite("top", 2), *child("a", "top", 2), *child("b", "top", 1))
    sim.advance(15)
    sim.patch(f"{NATIVE}/a", {"spec": {"schedulingPolicy": {"gang": {"minCount": 3}}}})
    sim.finish("b-0")
    sim.advance(5)
    sim.delete(f"{NATIVE}/b")
    sim.advance(1000)
    assert (running(sim), sim.list(MUSTER)[0]["status"]["phase"]) == ({"a": 2}, "Running")


def test_a_lost_member_is_replaced(sim):
    sim.apply(node("n1", 4), composite("top", 2), *child("a", "top", 2), *child("b", "top", 2))
    sim.advance(15)
    sim.remove("a-1")
    sim.advance(5)
    sim.apply(child("a", "top", 3)[-1])
    sim.advance(1000)
    assert running(sim) == {"a": 2, "b": 2}


def test_each_level_has_its_topology(sim):
    sim.apply(topology(), *racks(a=[2, 1, 1], b=[2, 2]), composite("top", 1, **within(BLOCK)))
    sim.apply(*child("x", "top", 2, spec=within(RACK)), *child("y", "top", 2, spec=within(RACK)))
    sim.advance(15)
    where = {name: {rack_of(sim.node_of(f"{name}-{i}")) for i in range(2)} for name in "xy"}
    assert sorted(map(list, where.values())) == [["b-r1"], ["b-r2"]]


def test_suspended_jobs_are_the_children_under_quota(sim):
    sim.apply(node("n1", 3), flavor(), *tenant("q", 8), composite("top", 2))
    for name in "ab":
        group, member, _ = child(name, "top", 2)
        sim.apply(group, job(name, 2, member, labels={"muster.dev/queue": "q"}, suspend=True))
    sim.advance(30)
    assert sim.placed() == {}
    sim.apply(node("n2", 1))
    sim.advance(30)
    assert running(sim) == {"a": 2, "b": 2}
    assert {charge(each)["clusterQueue"] for each in sim.list("Pod")} == {"q"}
