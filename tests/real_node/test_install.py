"""muster from its image, as the shipped Deployment."""

import asyncio

import pytest

from muster.sandbox import SandboxError
from tests.support.real_node import install
from tests.support.real_node.machine import NODE
from tests.support.real_node.work import in_phase, script, state, until


async def test_it_schedules_with_its_own_account_and_no_privileges(cluster, machine):
    await cluster.add(script("hello", "true"))
    done = await in_phase(cluster, "hello", "Succeeded")
    assert (done["spec"]["nodeName"], state(done)["terminated"]["exitCode"]) == (NODE, 0)
    (event,) = await until(lambda: cluster.events("hello", "Scheduled"))
    assert event["reportingComponent"] == "muster"

    processes = (await machine.run("pgrep -f '^/opt/muster/bin/python'")).split()
    assert len(processes) == 2
    for process in processes:
        lines = (await machine.run(f"cat /proc/{process}/status")).splitlines()
        status = {line.split()[0]: line.split()[1:2] for line in lines}
        facts = [status[key][0] for key in ("Uid:", "Gid:", "NoNewPrivs:", "Seccomp:", "CapBnd:")]
        assert facts == ["65532", "65532", "1", "2", "0" * 16]
        assert " / overlay ro," in await machine.run(f"cat /proc/{process}/mounts")
        assert "cel_expr_python" in await machine.run(
            f"ls /proc/{process}/root/opt/muster/lib/*/site-packages"
        )


async def test_the_standby_takes_over_from_a_leader_that_is_deleted(cluster):
    old = await install.leader(cluster)
    await cluster.patch(old, {"metadata": {"finalizers": ["example.com/keep"]}})
    await cluster.delete(old)
    try:
        ended = await in_phase(cluster, old, "Succeeded")
    finally:
        await cluster.patch(old, {"metadata": {"finalizers": None}})
    assert state(ended)["terminated"]["exitCode"] == 0
    await cluster.add(script("after", "true"))
    await in_phase(cluster, "after", "Succeeded")
    assert (await install.leader(cluster))["metadata"]["name"] != old["metadata"]["name"]


async def test_the_machine_reaches_no_other_port_of_the_host(cluster, machine):
    callers = []
    async with await asyncio.start_server(lambda *_: callers.append(1), "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        # qemu's name for the host's loopback address.
        with pytest.raises(SandboxError):
            await machine.run(f"busybox nc -w 5 10.0.0.2 {port} < /dev/null")
    assert callers == []
