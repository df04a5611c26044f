"""Placement against brute force, on seeded small clusters."""

import random
from collections import Counter
from itertools import groupby, product

import pytest

from tests.support.builders import HOSTNAME, pod
from tests.support.faults import seeds
from tests.support.racks import BLOCK, RACK, by_rank, rack, ranked_gang, topology

LEVELS = BLOCK, RACK, HOSTNAME


def path(node, level):
    return tuple(node.split("-")[: level + 1])


def merit(room, nodes):
    """Lower is better. One domain at a level comes first among counts, so the narrowest level is implied."""
    used = [{path(node, level) for node in nodes} for level in range(3)]
    left = [sum(free for node, free in room.items() if path(node, n) in used[n]) for n in range(3)]
    return *map(len, used), *left[::-1]


def obeys(nodes, required, layers):
    spans = [(required, len(nodes))] * (required is not None) + layers
    return all(
        len({path(node, level) for node in nodes[start : start + size]}) == 1
        for level, size in spans
        for start in range(0, len(nodes), size)
    )


def optimum(room, count, required, layers):
    """Slices are all alike, so if any order of a choice of nodes keeps them whole, that of the paths does."""
    names = sorted(room)
    loads = (each for each in product(*(range(room[name] + 1) for name in names)) if sum(each) == count)
    choices = ([name for name, load in zip(names, each, strict=True) for _ in range(load)] for each in loads)
    return min((merit(room, nodes) for nodes in choices if obeys(nodes, required, layers)), default=None)


def case(rng):
    most = rng.choice([1, 1, 2, 3])
    room, shapes = {}, [(b, r) for b in "abc" for r in range(3) if rng.random() < 0.7] or [("a", 0)]
    for _ in range({1: 13, 2: 9, 3: 7}[most]):
        block, number = rng.choice(shapes)
        index = sum(name.startswith(f"{block}-r{number}") for name in room)
        room[f"{block}-r{number}-{index:02}"] = rng.randint(rng.random() < 0.8, most)
    layers = rng.choice([[], [], [(1, 2)], [(1, 3)], [(0, 4), (1, 2)], [(2, 2)], [(1, 4), (2, 2)], [(0, 3)]])
    size = layers[0][1] if layers else 1
    count = size * rng.randint(1, 9 // size)
    widest = layers[0][0] if layers else 2
    mode, level = rng.choice(["required", "preferred", "preferred", None]), rng.randint(0, widest)
    asked = {mode or "preferred": LEVELS[level]} if mode or not layers else {}
    nested = asked
    for at, each in layers:
        nested["slices"] = nested = {"required": LEVELS[at], "size": each}
    return room, count, asked, level if mode == "required" else None, layers


@pytest.mark.parametrize("seed", seeds(range(120)))
def test_placement_is_the_optimum(sim, seed):
    room, count, asked, required, layers = case(random.Random(seed))
    sim.apply(topology())
    for (block, name), nodes in groupby(sorted(room), key=lambda node: path(node, 1)):
        sim.apply(*rack(block, name, len(list(nodes)), cpu=3))
    sim.apply(*(pod(f"busy-{node}", 3 - free, node=node) for node, free in room.items() if free < 3))
    sim.apply(*ranked_gang("g", count, asked))
    sim.advance(2)
    nodes, best = by_rank(sim, "g"), optimum(room, count, required, layers)
    if best is None:
        assert nodes == []
        return
    assert len(nodes) == count
    assert all(load <= room[node] for node, load in Counter(nodes).items())
    assert obeys(nodes, required, layers)
    assert merit(room, nodes) == best
    for level in range(3):
        domains = [path(node, level) for node in nodes]
        assert len(list(groupby(domains))) == len(set(domains)), "ranks are not contiguous"
