"""The tree of queues, and each one's usage over time."""

import pytest

from muster.model.calls import Reply
from muster.web.api import Api
from tests.support.builders import GPU, node
from tests.support.live_page import ask, sender
from tests.support.quotas import cohort, flavor, tenant
from tests.support.scenarios import run
from tests.support.usage import DAY, HOUR, by, several, stored_seconds


async def test_a_cohort_comes_before_its_members_and_counts_their_jobs(sim):
    quota = {"cpu": 9, GPU: 2}
    run(sim, node("n1", 9, gpu=8), flavor(), cohort("a"), *tenant("a", quota, "a"), *tenant("b", quota, "a"))
    run(sim, *several("ann", 3, "a", gpu=1), by("bob", "big", "b", gpu=9))
    found = await ask(sim, "queues")
    assert [(row["kind"], row["name"], row["running"], row["waiting"]) for row in found["rows"]] == [
        ("Cohort", "a", 3, 1),
        ("ClusterQueue", "a", 3, 0),
        ("ClusterQueue", "b", 0, 1),
    ]
    assert found["resource"] == GPU
    assert [row["name"] for row in (await ask(sim, "queues", q="default/b"))["rows"]] == ["b"]
    a, b = await ask(sim, "queue", name="a"), await ask(sim, "queue", name="b")
    assert (a["users"], a["resources"][1]["borrowed"]) == (
        [{"name": "ann", "running": 3, "waiting": 0, "gpus": 3}],
        1,
    )
    assert [each["name"] for each in b["next"]] == ["big"]


async def test_samples_follow_usage_and_the_line_for_a_day(sim):
    api = Api(sim.core, None)

    async def sample(*manifests):
        run(sim, *manifests)
        await api.turns.run(api.samples.take())

    await sample(node("n1"), flavor())
    await sample(*tenant("a", 2))
    await sample(*several("ann", 3))
    samples = (await ask(api, "queue", name="a"))["samples"]
    assert (len(samples["times"]), samples["used"], samples["waiting"]) == (3, {"cpu": [0, 2000]}, [0, 1])
    for _ in range(1500):
        list(api.samples.take())
    sim.finish("ann-0")
    sim.finish("ann-1")
    await sample()
    samples = (await ask(api, "queue", name="a"))["samples"]
    assert len(samples["times"]) == len(samples["used"]["cpu"]) == 24 * 60
    outline = (await ask(api, "queues"))["rows"][0]["outline"]
    assert (len(outline) <= 60, outline[-2:]) == (True, [2000, 1000])


def two_days_of_usage(sim):
    sim.advance(-sim.now % DAY + DAY - HOUR)
    run(
        sim,
        node("n1"),
        flavor(),
        *tenant("a", 4),
        *tenant("b", 4),
        by("ann", "p", "a", 2),
        by("bob", "q", "b"),
    )
    sim.advance(HOUR * 1.5)


@pytest.mark.parametrize("leading", [True, False])
async def test_days_are_those_of_the_account_and_each_record_is_read_once(sim, leading):
    two_days_of_usage(sim)
    sim.restart(leading=leading)
    sim.settle()
    read = []
    api = Api(sim.core, lambda call: read.append(call.name) or sender(sim)(call))
    for _ in range(2):
        days = (await ask(api, "queue", name="a"))["days"]
    hours = [each.get("cpu", 0) for each in days["resourceHours"]]
    assert hours == pytest.approx([0] * 28 + [2, 1], abs=0.03)
    assert round(sum(hours) * HOUR) == stored_seconds(sim)["a"]
    assert len(read) == len(set(read)) == 29


async def test_days_that_cannot_be_read_are_reported_and_tried_again(sim):
    two_days_of_usage(sim)
    refusals = [Reply(403, b'{"message": "forbidden"}')]

    async def send(call):
        return refusals.pop() if refusals else sim.server.perform(call)

    api = Api(sim.core, send)
    for _ in range(2):
        days = (await ask(api, "queue", name="a"))["days"]
        assert ("forbidden" in days["problem"], days["resourceHours"][-2]) == (True, {})
    sim.advance(61)
    days = (await ask(api, "queue", name="a"))["days"]
    assert (days["problem"], days["resourceHours"][-2]) == ("", {"cpu": pytest.approx(2)})
