import cProfile
import pstats
from pathlib import Path

import pytest

from muster.model.calls import Call
from muster.model.kinds import POD
from muster.offline import Fate, Livelock, Simulation
from muster.offline.kubelets import RUN_SECONDS
from tests.support.builders import deployment, job, manifest, node, pdb, pod, template


def evict(sim, name):
    return sim.server.perform(Call("POST", POD, "default", name, "eviction", {"metadata": {"name": name}}))


def test_a_waiter_starts_when_a_pod_finishes():
    sim = Simulation()
    sim.apply(node("n1", 2), pod("a", 2, annotations={RUN_SECONDS: "100"}), pod("b", 2))
    sim.advance(99)
    assert sim.placed() == {"a": "n1"}
    assert "Insufficient cpu" in sim.pending()["b"]
    assert [event["reason"] for event in sim.events("a")] == ["Scheduled"]
    sim.advance(2)
    assert sim.placed() == {"b": "n1"}


def test_a_deployment_keeps_its_pods_within_a_budget_and_takes_them_along():
    sim = Simulation()
    sim.apply(node("n1", 2), deployment("web", 2), pdb("b", {"app": "web"}, maxUnavailable=1))
    sim.settle()
    first, second = sim.placed()
    assert [evict(sim, first).status, evict(sim, second).status] == [201, 429]
    sim.advance(15)
    assert len(sim.placed()) == 2
    assert first not in sim.placed()
    assert evict(sim, second).status == 201
    sim.delete("Deployment/web")
    sim.settle()
    assert sim.list("Pod") == sim.list("ReplicaSet") == []


def test_a_budget_follows_labels_its_selector_and_the_owners_scale():
    sim = Simulation()

    def counts():
        sim.settle()
        status = sim.get("PodDisruptionBudget/b")["status"]
        return status["currentHealthy"], status["expectedPods"]

    sim.apply(node("n1", 4), deployment("web", 3), pod("other"), pdb("b", {"app": "web"}, maxUnavailable=1))
    assert counts() == (3, 3)
    sim.patch("Deployment/web", {"spec": {"replicas": 5}})
    assert counts() == (3, 5)
    sim.patch(next(name for name in sim.placed() if name != "other"), {"metadata": {"labels": {"app": "x"}}})
    assert counts() == (2, 5)
    sim.patch("PodDisruptionBudget/b", [{"op": "replace", "path": "/spec/selector", "value": {}}])
    assert counts() == (4, 6)


def test_a_job_counts_its_ready_pods():
    sim = Simulation()
    sim.apply(node("n1", 2), job("j", 3))
    sim.settle()
    assert sim.get("Job/j")["status"]["ready"] == 2
    sim.patch(next(iter(sim.placed())), {"status": {"conditions": [{"type": "Ready", "status": "False"}]}})
    sim.settle()
    assert sim.get("Job/j")["status"]["ready"] == 1


def test_a_claim_gets_a_volume_that_comes_later_and_releases_it():
    sim = Simulation()
    sim.apply(manifest("v1", "PersistentVolumeClaim", "c", spec={"accessModes": ["ReadWriteOnce"]}))
    sim.settle()
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    sim.apply(manifest("v1", "PersistentVolume", "v", spec=spec))
    sim.settle()
    assert sim.get("PersistentVolumeClaim/c")["spec"]["volumeName"] == "v"
    sim.delete("PersistentVolumeClaim/c")
    sim.settle()
    assert sim.get("PersistentVolume/v")["status"]["phase"] == "Released"


def one_job(size):
    return [job("j", size)]


def budgeted_pods(size):
    pods = [pod(f"p{n}", labels={"app": str(n // 5)}) for n in range(size)]
    return [*pods, *(pdb(f"b{n}", {"app": str(n)}, minAvailable=1) for n in range(size // 5))]


def claiming_pods(size):
    late = {"provisioner": "csi.example.com", "volumeBindingMode": "WaitForFirstConsumer"}
    claim = {"metadata": {"name": "data"}, "spec": {"storageClassName": "late"}}
    spec = {"replicas": size, "template": template(pod("x")), "volumeClaimTemplates": [claim]}
    return [
        manifest("storage.k8s.io/v1", "StorageClass", "late", **late),
        manifest("apps/v1", "StatefulSet", "db", spec=spec),
    ]


@pytest.mark.parametrize("work", [one_job, budgeted_pods, claiming_pods])
def test_the_stand_ins_work_grows_with_the_pods_and_not_their_square(work):
    def calls(size):
        sim, profile = Simulation(), cProfile.Profile()
        sim.apply(node("n1", size, pods=size), *work(size))
        profile.runcall(sim.settle)
        assert len(sim.placed()) == size
        counted = pstats.Stats(profile).stats.items()
        return sum(count for (path, _, _), (count, *_) in counted if Path(path).parent.name == "offline")

    assert calls(1000) < 4.3 * calls(250)


def test_a_job_is_suspended_at_no_cost_and_completes():
    sim = Simulation()
    sim.apply(
        node("n1"), job("j", 2, pod("x", annotations={RUN_SECONDS: "60"}), completions=3, backoffLimit=0)
    )
    sim.advance(10)
    assert sim.get("Job/j")["status"]["active"] == len(sim.placed()) == 2
    sim.patch("Job/j", {"spec": {"suspend": True}})
    sim.settle()
    assert sim.list("Pod") == []
    sim.patch("Job/j", {"spec": {"suspend": False}})
    sim.advance(130)
    status = sim.get("Job/j")["status"]
    assert status["succeeded"] == 3
    assert {c["type"]: c["status"] for c in status["conditions"]} == {
        "Suspended": "False",
        "Complete": "True",
    }


def test_a_stateful_set_gets_names_and_volumes():
    sim = Simulation()
    claim = {"metadata": {"name": "data"}, "spec": {"storageClassName": "fast"}}
    spec = {"replicas": 2, "template": template(pod("x")), "volumeClaimTemplates": [claim]}
    sim.apply(
        manifest("apps/v1", "StatefulSet", "db", spec=spec),
        manifest("storage.k8s.io/v1", "StorageClass", "fast", provisioner="csi.example.com"),
    )
    sim.settle()
    assert list(sim.pending()) == ["db-0", "db-1"]
    assert sim.get("PersistentVolumeClaim/data-db-1")["status"]["phase"] == "Bound"


@pytest.mark.parametrize(
    ("fate", "bound_at_once"),
    [(Fate.refuse(), False), (Fate.drop(), False), (Fate.lose_reply(), True), (Fate.delay(5), False)],
)
def test_a_bind_survives_its_fate(fate, bound_at_once):
    sim = Simulation()
    fates = [fate]
    sim.fate = lambda call: fates.pop() if fates and call.subresource == "binding" else None
    sim.apply(node("n1"), pod("p"))
    assert sim.settle(until=lambda: not fates)
    assert bool(sim.placed()) == bound_at_once
    sim.advance(30)
    assert sim.placed() == {"p": "n1"}


def test_a_call_in_flight_lands_after_a_restart():
    sim = Simulation()
    sim.fate = lambda call: Fate.delay(5)
    sim.apply(node("n1"), pod("p"))
    sim.settle()
    sim.restart()
    sim.fate = lambda call: Fate.drop(after=10)
    sim.advance(6)
    assert sim.placed() == {"p": "n1"}


def test_a_lagging_watch_delays_the_decision():
    sim = Simulation()
    sim.lag = lambda kind: 3 if kind == "Pod" else 0
    sim.apply(node("n1"), pod("p"))
    start = sim.now
    assert sim.advance(10, until=sim.placed)
    assert sim.now - start == 3


def test_a_core_that_never_rests_is_reported():
    sim = Simulation()
    sim.core.step = lambda: True
    with pytest.raises(Livelock):
        sim.settle()
