"""The usage account: what it counts, and how it is stored."""

import json
import random

import pytest

from muster.offline.fates import Fate
from muster_plugins.quota.usage.records import OTHERS
from tests.support import operators
from tests.support.builders import RUN_SECONDS, deployment, job, manifest, node, pod
from tests.support.faults import random_fates
from tests.support.quotas import API, cluster_queue, flavor, local_queue, queued, tenant
from tests.support.usage import DAY, HOUR, USER, by, is_bookkeeping, several, stored_seconds

QUEUE = {"muster.dev/queue": "a"}


@pytest.fixture
def sim(make_sim):
    sim = make_sim()
    sim.apply(node("n1", 64, pods=500), flavor(), *tenant("a", 64))
    sim.settle()
    return sim


def for_seconds(seconds):
    return {"annotations": {RUN_SECONDS: str(seconds)}}


def test_usage_is_counted_by_queue_namespace_and_user(sim):
    sim.apply(cluster_queue("b", 8), local_queue("night", "b", "team"))
    sim.apply(by("ann", "p", cpu="1500m", **for_seconds(100)), by("bob", "q", cpu=2, **for_seconds(7)))
    sim.apply(queued("r", "night", 3, namespace="team", **for_seconds(10)), pod("free", **for_seconds(50)))
    sim.advance(200)
    assert stored_seconds(sim) == {"a": 164, "b": 30}
    assert stored_seconds(sim, "user") == {"ann": 150, "bob": 14, "team": 30}
    assert stored_seconds(sim, "localqueue") == {"default/a": 164, "team/night": 30}
    assert stored_seconds(sim, "user", kinds=["UsageRecord"], namespace="team") == {"team": 30}
    assert sim.metric("muster_usage_resource_seconds_total", queue="a", resource="cpu") == pytest.approx(164)
    before = len(sim.calls)
    sim.advance(DAY)
    assert sim.calls[before:] == []


def test_the_user_comes_through_owners_and_outlasts_them(sim):
    sim.apply(*tenant("q", 8))
    training = operators.pytorch_job("t", 1)
    training["metadata"]["annotations"] = {USER: "cy"}
    sim.apply(
        job("j", 2, pod("j"), labels=QUEUE, annotations={USER: "ann"}, suspend=True),
        deployment("d", 1, pod("d"), labels=QUEUE, annotations={USER: "bob"}),
        training,
    )
    sim.advance(60)
    sim.delete("Deployment/d", orphan=True)
    sim.restart()
    sim.advance(60)
    assert stored_seconds(sim, "user") == {"ann": 240, "bob": 120, "cy": 240}


def test_held_room_and_waiting_work_are_not_counted(sim):
    sim.apply(by("ann", "runs", cpu=60, activeDeadlineSeconds=900), by("bob", "waits", cpu=64))
    sim.apply(cluster_queue("a", 200))
    sim.advance(300)
    assert sim.cluster.holds
    assert stored_seconds(sim, "user") == {"ann": 60 * 300}


def test_a_crash_loses_only_what_ended_since_the_last_write(sim):
    sim.apply(by("ann", "long"), by("bob", "short", **for_seconds(110)))
    sim.advance(115)
    sim.restart(leading=False)
    sim.advance(500)
    sim.core.lead()
    sim.advance(30)
    assert stored_seconds(sim, "user") == {"ann": 645, "bob": 90}


@pytest.mark.parametrize("seed", range(6))
def test_faults_and_restarts_count_nothing_twice(make_sim, seed):
    rng = random.Random(seed)
    sim = make_sim(start=20_000 * DAY - 400)
    sim.apply(node("n1"), flavor(), *tenant("a", 2), by("ann", "p", cpu=2))
    sim.settle()
    began, fates = sim.now, random_fates(rng, 0.4)
    sim.fate, sim.lag = fates, lambda _: rng.random() * 3
    for _ in range(25):
        sim.advance(rng.choice([1, 29, 30, 31, 70]))
        assert sum(stored_seconds(sim).values()) <= 2 * (sim.now - began) + 1
        if rng.random() < 0.4:
            sim.restart()
    sim.fate = sim.lag = None
    sim.advance(100)
    sim.finish("p")
    ran = sim.now - began
    sim.advance(200)
    assert stored_seconds(sim) == stored_seconds(sim, kinds=["UsageRecord"]) == {"a": round(2 * ran)}


def test_days_are_kept_apart_for_thirteen_months(sim):
    def record(kind, month, **where):
        return manifest(API, kind, f"muster-{month}", labels={"muster.dev/month": month}, **where)

    sim.server.cluster_scoped.add("ClusterUsageRecord.muster.dev")
    for month in ("2024-10", "2024-12"):
        sim.apply(record("ClusterUsageRecord", month), record("UsageRecord", month, namespace="default"))
    sim.advance(DAY - HOUR)
    sim.apply(by("ann", "p", **for_seconds(3 * HOUR)))
    sim.advance(4 * HOUR)
    assert stored_seconds(sim) == {"a": 3 * HOUR}
    assert stored_seconds(sim, since="2026-01-02") == {"a": 2 * HOUR}
    assert list(sim.get("UsageAccount/muster")["days"]) == ["2026-01-02"]
    names = {
        kind: [each["metadata"]["name"] for each in sim.list(kind)]
        for kind in ("ClusterUsageRecord", "UsageRecord")
    }
    assert names == {
        "ClusterUsageRecord": ["muster-2024-12", "muster-2026-01-01"],
        "UsageRecord": ["muster-2024-12", "muster-2026-01"],
    }


def test_writes_are_bounded_however_many_namespaces_are_busy(sim):
    for index in range(40):
        sim.apply(local_queue("a", namespace=f"n{index}"), queued("p", "a", namespace=f"n{index}"))
    sim.advance(300)
    before = len(sim.calls)
    sim.advance(300)
    assert sum(map(is_bookkeeping, sim.calls[before:])) == 60
    copied = stored_seconds(sim, "namespace", kinds=["UsageRecord"])
    assert (len(copied), min(copied.values())) == (40, 390)


def test_a_record_that_would_be_too_large_merges_the_smallest_users(sim):
    users = [f"{index:03}{'x' * 200}" for index in range(200)]
    sim.apply(*(by(user, f"p{index}", cpu="100m") for index, user in enumerate(users)), *several("big", 5))
    sim.advance(30)
    copy = stored_seconds(sim, "user", kinds=["UsageRecord"])
    assert len(json.dumps(sim.list("UsageRecord")[0]["days"], separators=",:")) < 30_100
    assert (copy["big"], OTHERS in copy, sum(copy.values())) == (150, True, 750)
    assert stored_seconds(sim, "user").keys() == {*users, "big"}


def test_the_account_is_kept_with_kueues_objects(make_sim):
    sim = make_sim({"quotas": {"apiGroup": "kueue.x-k8s.io"}})
    sim.apply(*({**each, "apiVersion": "kueue.x-k8s.io/v1beta2"} for each in (flavor(), *tenant("a", 2))))
    sim.apply(node("n1"), by("ann", "p"))
    sim.advance(60)
    assert stored_seconds(sim) == {"a": 60}


def test_work_goes_on_without_the_accounts_kinds(make_sim, caplog):
    sim = make_sim(unserved=["UsageAccount.muster.dev"])
    sim.apply(node("n1"), flavor(), *tenant("a", 2), by("ann", "p"))
    sim.advance(300)
    assert (list(sim.placed()), any(map(is_bookkeeping, sim.calls))) == (["p"], False)
    assert [each.message for each in caplog.records] == ["cannot store usage"]


def test_nothing_is_lost_while_the_server_refuses_the_writes(sim):
    sim.apply(by("ann", "p", **for_seconds(200)))
    sim.fate = lambda call: Fate.refuse(503) if "Usage" in call.kind.name else None
    sim.advance(400)
    assert stored_seconds(sim) == {}
    sim.fate = None
    sim.advance(10)
    assert stored_seconds(sim) == {"a": 200}
