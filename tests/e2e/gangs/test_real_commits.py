"""Commits on the real API server, through a proxy that injects faults, and through kill -9."""

import asyncio

from tests.support import condition, eventually
from tests.support.builders import node, pod
from tests.support.groups import GROUP, gang, member, phases

FAST = {"queue": {"initialBackoffSeconds": 0.1, "maxBackoffSeconds": 0.5}}
LEASE = {"leaderElection": {"leaseDurationSeconds": 4, "renewDeadlineSeconds": 3, "retrySeconds": 0.5}}


def real(request):
    return not request.dry_run


async def members_bound(cluster, name):
    pods = await cluster.list("Pod", labels=f"{GROUP}={name}", fields="spec.nodeName!=")
    return sorted(p["metadata"]["name"] for p in pods if "deletionTimestamp" not in p["metadata"])


async def starts_whole(cluster, name, size):
    status = (await cluster.wait_phase(f"PodGroup/{name}", "Bound", timeout=90))["status"]
    assert len(await members_bound(cluster, name)) == size
    assert (status["attempt"], status.get("commit")) == (1, None)
    assert "RolledBack" not in [entry["reason"] for entry in status["history"]]
    return status


async def test_a_gang_waits_whole_and_starts_whole(cluster, start_muster, proxy):
    await cluster.add(node("n1", cpu=4), pod("a", cpu=2, node="n1"))
    await start_muster(proxy=proxy)
    group, *members = gang("g", 3)
    await cluster.add(members[0])
    await cluster.wait_unschedulable("g-0", reason="WaitingForGroup")
    await cluster.add(group)
    await cluster.wait_phase("PodGroup/g", "PendingGroup")
    await cluster.add(*members[1:])
    for index in range(3):
        await cluster.wait_unschedulable(f"g-{index}", "Insufficient cpu", reason="Unschedulable")
    await cluster.wait_phase("PodGroup/g", "WaitingCapacity")
    assert not proxy.seen("POST", "/binding")
    await cluster.remove("Pod/a")
    status = await starts_whole(cluster, "g", 3)
    assert phases(status) == ["PendingGroup", "WaitingCapacity", "Feasible", "Bound"]
    await eventually(lambda: cluster.events("PodGroup/g", reason="Bound"))
    await cluster.finish("g-0", "Failed")
    lost = await cluster.wait_phase("PodGroup/g", "PendingGroup")
    assert condition(lost, "Healthy")["status"] == "False"
    await cluster.add(member("g", "new"))
    await cluster.wait_phase("PodGroup/g", "Bound")


async def test_one_fault_at_any_step_is_rolled_forward(cluster, start_muster, proxy):
    await cluster.add(node("n1", cpu=100))
    await start_muster(FAST, proxy=proxy)
    faults = {
        "refuse": proxy.refuse,
        "drop": proxy.drop,
        "lose": proxy.lose_answer,
        "delay": lambda method, path, **when: proxy.delay(method, path, 0.3, **when),
    }
    steps = {
        "rehearsal": ("POST", "pods/{}-./binding", lambda request: request.dry_run, 2),
        "journal": (
            "PUT",
            "podgroups/{}/status",
            lambda request: b'"Committing","message' in request.body,
            0,
        ),
        "bind": ("POST", "pods/{}-./binding", real, 2),
        "whole": ("PUT", "podgroups/{}/status", lambda request: b"startTime" in request.body, 0),
    }
    rules = {}
    for fault, inject in faults.items():
        for step, (method, path, where, skip) in steps.items():
            name = f"{fault}-{step}"
            rules[name] = inject(method, path.format(name), where=where, skip=skip, times=1)
            await cluster.add(*gang(name, 3))
    for name, rule in rules.items():
        await starts_whole(cluster, name, 3)
        assert rule.count == 1, name


async def test_a_bind_that_never_succeeds_is_rolled_back_and_tried_first(cluster, start_muster, proxy):
    await cluster.add(node("n1", cpu=6))
    config = {**FAST, "gangs": {"commitTimeoutSeconds": 3}, "client": {"requestTimeoutSeconds": 120}}
    muster = await start_muster(config, proxy=proxy)
    refusing = proxy.refuse("POST", "pods/g-2/binding", where=real)
    hanging = proxy.hold("POST", "pods/h-2/binding", where=real, times=1)
    await cluster.add(*gang("g", 3), *gang("h", 3))
    for name in "gh":
        (event,) = await eventually(lambda name=name: cluster.events(f"PodGroup/{name}", reason="RolledBack"))
        assert f"{name}-0, {name}-1" in str(event)
        await cluster.wait_phase(f"PodGroup/{name}", "PendingGroup")
        for index in range(2):
            doomed = await cluster.get(f"Pod/{name}-{index}")
            assert doomed["metadata"]["deletionTimestamp"]
            assert condition(doomed, "DisruptionTarget")["reason"] == "GangRolledBack"
            await cluster.remove(doomed)

    hanging.release()
    await eventually(lambda: hanging.requests[0].status == 409, "the voided bind to be refused")

    async def abandoned():
        return await muster.metric("muster_gang_commits_total", outcome="abandoned") >= 2

    await cluster.add(member("g", 0), member("g", 1))
    await eventually(abandoned)
    assert await cluster.placements() == {}
    refusing.release()
    await cluster.wait_phase("PodGroup/g", "Bound")


async def test_kill_at_every_step_of_a_commit(cluster, start_muster, proxy):
    """One gang is stopped at each step, so that a single kill falls on all of them."""
    await cluster.add(node("n1", cpu=20))
    muster = await start_muster({**FAST, "client": {"requestTimeoutSeconds": 120}}, proxy=proxy)
    killed = asyncio.Event()

    def unanswered(method, path, **when):
        return proxy.hook(method, path, after=lambda _: killed.wait(), **when)

    def journal(request):
        return b'"deadline"' in request.body

    stops = {
        "rehearsing": proxy.hold("POST", "pods/rehearsing-2/binding"),
        "journalling": proxy.hold("PUT", "podgroups/journalling/status", where=journal, times=1),
        "journalled": unanswered("PUT", "podgroups/journalled/status", where=journal, times=1),
        "two-bound": proxy.hold("POST", "pods/two-bound-2/binding", where=real, times=1),
        "all-bound": proxy.hold(
            "PUT", "podgroups/all-bound/status", where=lambda r: b"startTime" in r.body, times=1
        ),
    }
    for name, rule in stops.items():
        await cluster.add(*gang(name, 3))
        await rule.wait()
    await cluster.wait_phase("PodGroup/journalled", "Feasible")
    for index in range(2):
        await cluster.wait_bound(f"two-bound-{index}")
    muster.kill()
    killed.set()
    stops["rehearsing"].release()
    # It may have run, so its gang is not rolled back.
    await cluster.remove("Pod/all-bound-0")
    await cluster.add(pod("rival", cpu=13, priority=0))
    await muster.restart()
    await starts_whole(cluster, "two-bound", 3)
    proxy.clear()
    await cluster.wait_unschedulable("rival")
    for name in ("rehearsing", "journalling", "journalled"):
        await starts_whole(cluster, name, 3)
    lost = await cluster.wait_phase("PodGroup/all-bound", "PendingGroup")
    assert "Bound" in phases(lost["status"])
    assert await members_bound(cluster, "all-bound") == ["all-bound-1", "all-bound-2"]
    await cluster.assert_no_node_overfilled()


async def test_kill_at_every_step_of_a_rollback(cluster, start_muster, proxy):
    await cluster.add(node("n1", cpu=20))
    config = {**FAST, "gangs": {"commitTimeoutSeconds": 3}, "client": {"requestTimeoutSeconds": 120}}
    muster = await start_muster(config, proxy=proxy)
    proxy.refuse("POST", "-2/binding", where=real)

    def never(method, path, **when):
        return proxy.intercept(method, path, lambda *_: asyncio.sleep(600), times=1, **when)

    stops = {
        "deciding": never("PUT", "podgroups/deciding/status", where=lambda r: b"RolledBack" in r.body),
        "marking": never("PATCH", "pods/marking-1/status", where=lambda r: b"RolledBack" in r.body),
        "deleting": never("DELETE", "pods/deleting-1"),
    }
    for name in stops:
        await cluster.add(*gang(name, 3))
    for rule in stops.values():
        await rule.wait()
    await muster.restart()
    for name in stops:
        status = (await cluster.wait_phase(f"PodGroup/{name}", "PendingGroup"))["status"]
        assert "Bound" not in phases(status)
        assert await members_bound(cluster, name) == []


async def test_a_stream_of_gangs_outlives_its_leaders_and_the_api_server(cluster, start_muster, start_proxy):
    size, per_blow = 4, 4
    await cluster.add(*(node(f"n{index}", cpu=8) for index in range(8)))
    replicas = {}
    for _ in range(2):
        proxy = await start_proxy()
        replicas[await start_muster({**FAST, **LEASE}, proxy=proxy, leader_elect=True, check=False)] = proxy

    async def revive(but=None):
        """As a Deployment would: a replica that loses its lease exits."""
        for replica in replicas:
            if replica is not but and not replica.running:
                await replica.restart()

    async def leader():
        await revive()
        for replica in replicas:
            # One that has just lost its lease may be on its way out, and not answer.
            if "\nmuster_leader 1" in (await replica.get("/metrics"))[1]:
                return replica
        return None

    names = []
    for blow in ("kill", "pause", "cut", "server"):
        victim = await eventually(leader, timeout=90)
        proxy = replicas[victim]
        proxy.clear()
        stuck = proxy.hold("POST", f"pods/{blow}-1-3/binding", where=real, times=1)
        batch = [f"{blow}-{index}" for index in range(per_blow)]
        await cluster.add(*(each for name in batch[:2] for each in gang(name, size)))
        await stuck.wait()
        if blow == "kill":
            victim.kill()
        elif blow == "pause":
            victim.pause()
        elif blow == "cut":
            proxy.drop("*", "")
            proxy.cut_watches("")
        else:
            await asyncio.to_thread(cluster.plane.restart_api_server)
            stuck.release()
        await cluster.add(*(each for name in batch[2:] for each in gang(name, size)))
        names += batch

        async def all_started(down=None if blow == "server" else victim):
            await revive(but=down)
            return all("startTime" in group.get("status", {}) for group in await cluster.list("PodGroup"))

        await eventually(all_started, timeout=90)
        proxy.clear()
        if blow == "pause":
            victim.resume()
        if blow in ("pause", "cut"):
            await victim.wait_exit()

    for name in names:
        await starts_whole(cluster, name, size)
    assert len(await cluster.placements()) == 64
    await cluster.assert_no_node_overfilled()
    assert [line for replica in replicas for line in replica.log.splitlines() if "Traceback" in line] == []
