"""Gangs that compete for room, on the real API server."""

from tests.support import next_second
from tests.support.builders import node, pod
from tests.support.groups import bound, gang


async def test_gangs_neither_deadlock_nor_hoard_nor_slip_through_in_part(cluster, start_muster, proxy):
    await cluster.add(node("n1", cpu=4), pod("old", cpu=4, node="n1"))
    await start_muster(proxy=proxy)
    (first, *older), (second, *younger) = gang("a", 3), gang("b", 3)
    await next_second(cluster, await cluster.create(first))
    await cluster.create(second)
    for pair in zip(older, younger, strict=True):
        for each in pair:
            await cluster.create(each)
    await cluster.wait_phase("PodGroup/b", "WaitingCapacity")
    await cluster.remove("Pod/old")
    await cluster.wait_phase("PodGroup/a", "Bound")

    # One slot is free, which b does not take, and nor does a gang whose names keep coming back.
    for _ in range(10):
        await cluster.add(*gang("c", 2))
        await cluster.wait_unschedulable("c-1", "does not fit")
        for each in gang("c", 2):
            await cluster.remove(each)
    await cluster.create(pod("small"))
    await cluster.wait_bound("small")
    assert not proxy.seen("POST", "pods/[bc]-./binding")

    for index in range(3):
        await cluster.finish(f"a-{index}")
    await cluster.wait_phase("PodGroup/b", "Bound")
    await cluster.wait_phase("PodGroup/a", "Succeeded")
    assert len(bound(await cluster.placements(), "b")) == 3
