"""What the server of the live page answers, and how it shares the scheduler's loop."""

import asyncio
from itertools import count, pairwise

import aiohttp
import pytest

from muster.web.api import Api
from muster.web.turns import Busy, Shared, Turns
from tests.support import showcase
from tests.support.builders import node, pod
from tests.support.groups import gang
from tests.support.live_page import ask, served
from tests.support.quotas import flavor, tenant
from tests.support.scenarios import run


@pytest.mark.parametrize(
    ("method", "path", "host", "status"),
    [
        ("GET", "state.json", "localhost:1", 200),
        ("GET", "state.json", "[::1]:1", 200),
        ("GET", "state.json", "rebound.example.com", 403),
        ("GET", "api/jobs", "rebound.example.com", 403),
        ("POST", "state.json", "localhost", 405),
        ("POST", "api/jobs", "localhost", 405),
        ("GET", "dashboard.py", "localhost", 404),
        ("GET", "page.js", "localhost", 200),
        ("GET", "page.css", "localhost", 200),
    ],
)
async def test_it_only_reads_and_only_for_loopback_names(sim, method, path, host, status):
    async with served(sim.core) as url, aiohttp.request(method, url + path, headers={"Host": host}) as reply:
        assert reply.status == status


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("jobs?page=0", 400, "page must be a whole number"),
        ("jobs?page=two", 400, "page must be a whole number"),
        ("jobs?state=Asleep", 400, "state must be one of Waiting, "),
        ("nodes?show=all", 400, "show must be one of free, "),
        (f"jobs?q={'a+' * 13}", 400, "A search may have 12 words"),
        (f"nodes?q={'a' * 1001}", 400, "and 1000 characters"),
        ("job?namespace=a&kind=Job&name=b", 404, "It neither waits nor runs"),
        ("node?name=n9", 404, "There is no node n9"),
        ("queue?name=q", 404, "There is no ClusterQueue q"),
    ],
    ids=lambda value: str(value)[:20],
)
async def test_a_bad_request_is_told_the_cause(sim, path, status, cause):
    async with served(sim.core) as url, aiohttp.request("GET", f"{url}api/{path}") as reply:
        assert (reply.status, cause in (await reply.json())["error"]) == (status, True)


async def test_state_json_keeps_its_keys_and_columns(sim):
    run(sim, node("n10", 4, "1Ki", 8), node("n2", 1, "1Ki", unschedulable=True), flavor(), *tenant("a", 8))
    run(sim, pod("low", 3, gpu=2, priority=1), *gang("g", 2, 9))
    run(sim, pod("urgent", 3, gpu=1, priority=9))
    async with served(sim.core) as url, aiohttp.request("GET", f"{url}state.json") as reply:
        state = await reply.json()
    assert (
        " ".join(sorted(state))
        == "current disruptions groups leading nodes now phases queues quotas schedulers"
    )
    assert state["nodes"] == [
        ["n10", True, 1, 3000, 4000, 0, 1024, 1, 8, 0],
        ["n2", False, 0, 0, 1000, 0, 1024, 0, 0, 0],
    ]
    assert list(state["queues"]) == ["active", "backoff", "unschedulable", "gated"]
    assert list(state["queues"]["unschedulable"]["first"][0]) == [
        "name",
        "pods",
        "tenant",
        "priority",
        "since",
        "why",
    ]
    assert list(state["groups"][0]) == ["name", "phase", "bound", "minCount", "attempt", "why", "history"]
    assert list(state["disruptions"][0]) == ["time", "pod", "node", "reason", "message", "force"]
    assert state["quotas"][0]["resources"][0].keys() >= {
        "flavor",
        "resource",
        "nominal",
        "used",
        "borrowed",
        "available",
    }


class Work:
    """Each step takes a millisecond."""

    def __init__(self):
        self.milliseconds, self.builds = 0, count()
        self.turns = Turns(lambda: self.milliseconds / 1000)

    def steps(self, number):
        for _ in range(number):
            self.milliseconds += 1
            yield
        return next(self.builds)


async def test_the_scheduler_gets_a_turn_every_few_milliseconds_however_many_read():
    work, seen = Work(), [0]
    readers = asyncio.gather(*(work.turns.run(work.steps(100)) for _ in range(10)))
    while not readers.done():
        await asyncio.sleep(0)
        seen.append(work.milliseconds)
    assert (seen[-1], max(after - before for before, after in pairwise(seen)) <= 11) == (1000, True)


async def test_readers_share_a_view_and_a_dear_one_is_kept_longer():
    work = Work()
    view = Shared(work.turns, work.steps)
    assert await asyncio.gather(view.get(100), view.get(100)) == [0, 0]
    work.milliseconds += 1900
    assert await view.get(100) == 0
    work.milliseconds += 200
    assert await view.get(100) == 1


async def test_the_last_view_is_given_while_a_new_one_takes_long(monkeypatch):
    monkeypatch.setattr("muster.web.turns._PATIENCE_SECONDS", 0)
    work = Work()
    view = Shared(work.turns, work.steps)
    assert [await view.get(0), await view.get(1000)] == [0, 0]
    while await view.get(1000) == 0:
        assert not view.forget_if_stale()
    assert (work.milliseconds, view.forget_if_stale()) == (1000, False)
    work.milliseconds += 60_000
    assert (view.forget_if_stale(), await view.get(1000)) == (True, 2)


async def test_readers_past_their_share_are_refused_until_time_has_passed():
    work = Work()
    await work.turns.run(work.steps(6500))
    work.turns.admit()
    await work.turns.run(work.steps(1000))
    with pytest.raises(Busy):
        work.turns.admit()
    work.milliseconds += 4000
    work.turns.admit()


async def test_the_cluster_may_change_between_any_two_steps(sim, monkeypatch):
    showcase.afternoon(sim)
    api = Api(sim.core, None)
    doomed = [
        each
        for kind in ("Job", "Node", "Reservation")
        for each in sim.list(kind)
        if each["metadata"]["name"] != "cpu-1"
    ]
    arrivals = (showcase.training("speech", f"late-{n}", 1, 1, 1) for n in count())

    async def with_changes(steps):
        while True:
            try:
                next(steps)
            except StopIteration as done:
                return done.value, 0
            if doomed:
                run(sim, next(arrivals), seconds=0)
                sim.remove(doomed.pop(len(doomed) // 2))
                sim.settle()

    monkeypatch.setattr("muster.web.turns._ITEMS_PER_STEP", 10)
    monkeypatch.setattr(api.turns, "timed", with_changes)
    assert (await ask(api, "nodes"))["total"] > 60
    assert (await ask(api, "jobs"))["total"] > 30
    assert (await ask(api, "node", name="cpu-1"))["pods"]["total"] == 1
    assert (await ask(api, "queue", name="speech"))["running"] > 0
    assert "starts" in await ask(api, "timeline")
    assert len(sim.list("Node")) < 50


@pytest.mark.parametrize(
    "plugin", ["quota", "network-topology", "devices", "resources", "suspect-nodes", "advance-reservation"]
)
async def test_it_does_without_a_plugin(make_sim, plugin):
    sim = make_sim({"plugins": {"disabled": [plugin]}})
    run(sim, node("n1"), pod("p"))
    totals = [(await ask(sim, route))["total"] for route in ("jobs", "nodes", "queues", "preemptions")]
    assert totals == [1, 1, 0, 0]
    assert (await ask(sim, "node", name="n1"))["pods"]["total"] == 1
