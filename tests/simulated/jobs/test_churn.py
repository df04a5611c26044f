"""Seeded runs with preemption, failing calls, lagging watches and restarts."""

import random

import pytest

from muster.framework import to_amount
from muster.offline import Fate
from tests.support import condition
from tests.support.builders import RUN_SECONDS, node, pod
from tests.support.jobs import queue, queued, requests_of

QUOTA = 14
FATES = (
    Fate.refuse(500),
    Fate.refuse(409),
    Fate.drop(),
    Fate.lose_reply(),
    Fate.slow_reply(2),
    Fate.delay(2),
)


def random_job(rng, name):
    pods, cpu = rng.randint(1, 3), rng.choice([1, 2, 4])
    annotations = {RUN_SECONDS: str(rng.randint(5, 60))}
    member = pod("p", cpu, priority=rng.choice([0, 0, 10, 20]), annotations=annotations)
    sizes = rng.choice([{}, {"least": {"cpu": "1"}}, {"fewest": 1}, {"least": {"cpu": "1"}, "fewest": 1}])
    return queued(name, pods, member, **sizes, backoffLimit=0, completions=pods * rng.randint(1, 2))


@pytest.mark.parametrize("seed", [0, 1, 6, 20])
def test_every_job_completes_with_no_failure_and_within_quota(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim({"plugins": {"args": {"jobs": {"revealAfterSeconds": 20}}}}, termination="grace")
    sim.apply(*queue(cpu=QUOTA, preemption={"withinClusterQueue": "LowerPriority"}))
    sim.apply(node("n1", 9), node("n2", 4 + seed % 2 * 4))
    lags = {"Pod": rng.choice([0, 0.5]), "Job.batch": rng.choice([0, 0.5])}
    sim.lag = lambda kind: lags.get(kind, 0)
    sim.fate = lambda call: rng.choice(FATES) if call.kind.name == "Job" and rng.random() < 0.15 else None

    def check():
        running = [
            p for p in sim.list("Pod") if p["spec"].get("nodeName") and p["status"]["phase"] == "Running"
        ]
        requests = (p["spec"]["containers"][0]["resources"]["requests"]["cpu"] for p in running)
        assert sum(to_amount("cpu", each) for each in requests) <= QUOTA * 1000
        for job in sim.list("Job"):
            assert not job["status"].get("failed"), job["metadata"]["name"]
            assert requests_of(job)["cpu"] >= 1000

    for step in range(400):
        if step < 15:
            sim.apply(random_job(rng, f"j{step}"))
        if rng.random() < 0.05:
            sim.restart()
        sim.advance(7)
        check()
        if step > 15 and all(condition(job, "Complete") for job in sim.list("Job")):
            break
    assert [job["metadata"]["name"] for job in sim.list("Job") if not condition(job, "Complete")] == []
    assert not sim.cluster.holds
