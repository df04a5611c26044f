"""Driving a real `muster run` from a test."""

import pytest

from muster.sandbox import SandboxError
from tests.support.builders import node, pod


async def test_muster_is_faulted_killed_and_started_again(cluster, proxy, start_muster):
    refusal = proxy.refuse("POST", "/binding", 500, times=1)
    muster = await start_muster(proxy=proxy)
    await cluster.add(node("n1"), pod("p"))
    assert (await cluster.wait_bound("p"), refusal.count) == ("n1", 1)

    proxy.hook("POST", "/binding", after=lambda _: muster.kill(), times=1)
    await cluster.create(pod("q"))
    assert await muster.wait_exit() == -9
    await muster.restart()
    assert await muster.metric("scheduler_schedule_attempts_total") == 0
    with pytest.raises(SandboxError, match="no metric misspelt"):
        await muster.metric("misspelt")
