"""The benchmarks on the real API server finish, and pass their own checks, at small sizes."""

from benchmarks import full_server, jobs
from benchmarks.checkout import THIS


async def test_departures_from_a_full_cluster_are_measured():
    figures = await full_server.run(THIS, tenants=2, departures=20, age=0)
    assert figures["writes_per_pod_started"] >= 1
    assert 0 < figures["p50_ms"] <= figures["p99_ms"]


async def test_jobs_take_turns_on_a_small_quota():
    figures = await jobs.run(THIS, jobs.CASES["tenth"], jobs=50)
    assert figures["peak_share_of_quota"] == 1
