"""Gangs that compete for room, on the real API server."""

from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.groups import bound, gang


async def test_gangs_neither_deadlock_nor_hoard_nor_slip_through_in_part(cluster, start_muster, proxy):
    await cluster.add(node("n1", cpu=4), pod("old", cpu=4, node="n1"))
    await start_muster(proxy=proxy)
    for pair in zip(gang("a", 3), gang("b", 3), strict=True):
        for each in pair:
            await cluster.create(each)
    await cluster.wait_phase("PodGroup/b", "WaitingCapacity")
    await cluster.remove("Pod/old")

    async def winner():
        return next((name[0] for name in await cluster.placements() if name != "old"), None)

    # Creation times are in whole seconds, so either gang may be first in line.
    first = await eventually(winner)
    second = "b" if first == "a" else "a"
    await cluster.wait_phase(f"PodGroup/{first}", "Bound")

    # One slot is free, which the other does not take, and nor does a gang whose names keep coming back.
    for _ in range(10):
        await cluster.add(*gang("c", 2))
        await cluster.wait_unschedulable("c-1", "does not fit")
        for each in gang("c", 2):
            await cluster.remove(each)
    await cluster.create(pod("small"))
    await cluster.wait_bound("small")
    assert not proxy.seen("POST", f"pods/[{second}c]-./binding")

    for index in range(3):
        await cluster.finish(f"{first}-{index}")
    await cluster.wait_phase(f"PodGroup/{second}", "Bound")
    await cluster.wait_phase(f"PodGroup/{first}", "Succeeded")
    assert len(bound(await cluster.placements(), second)) == 3
