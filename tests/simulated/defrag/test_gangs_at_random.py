"""Seeded racks that are nearly full, with faults and changes of leader."""

import random

import pytest

from tests.support.builders import pod
from tests.support.faults import random_fates, seeds
from tests.support.gang_moves import FORMS, IN_A_RACK, rack
from tests.support.groups import gang
from tests.support.jobs import queue
from tests.support.scenarios import NO_REVEAL, nodes_of, run


def can_open(free, gangs, wanted):
    """Whether moving one gang to another rack leaves enough nodes in its own."""
    return any(
        free[at] + size >= wanted and any(other != at and room >= size for other, room in free.items())
        for at, size in gangs
    )


@pytest.mark.parametrize("seed", seeds(range(16)))
def test_no_gang_moves_in_vain_and_one_move_that_would_do_is_found(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim({**NO_REVEAL, "gangs": {"commitTimeoutSeconds": 120}}, termination="grace")
    run(sim, *queue())
    sizes, free = {}, {}
    for at in "abcd":
        # Gangs come while their rack alone has room.
        count = rng.randint(3, 5)
        run(sim, *rack(at, count))
        free[at] = count
        for _ in range(rng.randint(1, 2)):
            if free[at] > (size := rng.randint(1, 2)):
                name = f"g{len(sizes)}"
                sizes[name], free[at] = size, free[at] - size
                run(sim, *rng.choice(FORMS[:3] if size == 1 else FORMS)(name, size), seconds=5)
        taken = set(sim.placed().values())
        run(sim, *(pod(f"plug-{at}{n}", 4, node=f"{at}{n}") for n in range(count) if f"{at}{n}" not in taken))
    for name in [name for name in sim.placed() if name.startswith("plug-")]:
        sim.remove(name)
    before = {name: nodes_of(sim, name) for name in sizes}
    wanted = max(free.values()) + rng.choice([1, 1, 2])
    possible = can_open(free, [(nodes[0][0], len(nodes)) for nodes in before.values()], wanted)

    sim.fate = random_fates(rng, rng.choice([0, 0.1]))
    run(sim, *gang("w", wanted, 4, spec={"topology": IN_A_RACK}), seconds=rng.choice([1, 20, 31]))
    if seed % 2:
        sim.restart()
    sim.advance(60)
    sim.fate = None
    sim.advance(400)

    after = {name: nodes_of(sim, name) for name in sizes}
    assert {name: (len(nodes), len({at[0] for at in nodes})) for name, nodes in after.items()} == {
        name: (size, 1) for name, size in sizes.items()
    }
    started = len(nodes_of(sim, "w")) == wanted
    assert started or not (possible or after != before)
    moved = [name for name in sizes if after[name] != before[name]]
    assert all(before[name][0][0] == nodes_of(sim, "w")[0][0] for name in moved)
