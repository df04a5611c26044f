"""Statuses and metrics."""

from muster.offline import Fate
from tests.support import condition
from tests.support.builders import manifest, node
from tests.support.quotas import cluster_queue, cohort, flavor, group, local_queue, queued, tenant


def status_writes(sim):
    return [s.call.name for s in sim.calls if s.call.subresource == "status" and s.call.kind.name != "Pod"]


def borrow(sim):
    sim.apply(
        node("n1", cpu=9), flavor(), cohort("root", 3), cohort("c", parent="root"), *tenant("a", 1, "c")
    )
    sim.apply(local_queue("other", "a"), queued("p", "a", 2), queued("q", "other"), queued("large", "a", 3))
    sim.advance(5)


def test_usage_borrowing_share_and_waiters(sim):
    borrow(sim)
    status = sim.get("ClusterQueue/a")["status"]
    assert status["flavorsUsage"] == [
        {"name": "default", "resources": [{"name": "cpu", "total": "3", "borrowed": "2"}]}
    ]
    assert (status["admittedWorkloads"], status["pendingWorkloads"]) == (2, 1)
    assert status["fairSharing"] == sim.get("Cohort/c")["status"]["fairSharing"] == {"weightedShare": 500}
    local = sim.get("LocalQueue/other")["status"]
    assert local["flavorsUsage"] == [{"name": "default", "resources": [{"name": "cpu", "total": "1"}]}]
    assert (local["admittedWorkloads"], local["pendingWorkloads"]) == (1, 0)
    figures = {"usage": 3, "borrowed": 2, "nominal_quota": 1, "weighted_share": 500, "pending_workloads": 1}
    for name, value in figures.items():
        assert sim.metric(f"muster_queue_{name}", kind="ClusterQueue") == value


def test_changes_are_coalesced_and_a_quiet_cluster_gets_no_writes(sim):
    borrow(sim)
    assert sorted(status_writes(sim)) == ["a", "a", "c", "other", "root"]
    sim.advance(1000)
    sim.restart()
    sim.advance(1000)
    assert len(status_writes(sim)) == 5


def test_a_status_that_cannot_be_written_is_retried_and_holds_up_no_other(sim):
    sim.fate = lambda call: Fate.refuse(500) if call.kind.name == "ClusterQueue" else None
    borrow(sim)
    assert "status" in sim.get("LocalQueue/a")
    sim.fate = None
    sim.advance(60)
    assert sim.get("ClusterQueue/a")["status"]["admittedWorkloads"] == 2


def test_conditions_name_problems_and_ignored_fields(sim):
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    sim.apply(flavor(), cluster_queue("a", 1, admissionScope=scope, concurrentAdmissionPolicy={}))
    sim.apply(cohort("loop", parent="loop"), local_queue("lost", fairSharing={"weight": 2}))
    sim.apply(*tenant("b", [group(spot={"cpu": 1})]))
    sim.advance(5)
    reasons = {
        "ClusterQueue/a": "Ready",
        "ClusterQueue/b": "FlavorNotFound",
        "LocalQueue/b": "FlavorNotFound",
        "LocalQueue/lost": "QueueNotFound",
        "Cohort/loop": "CohortCycle",
    }
    assert {target: condition(sim.get(target), "Active")["reason"] for target in reasons} == reasons
    assert condition(sim.get("ClusterQueue/a"), "FieldsIgnored")["message"] == (
        "muster does not act on concurrentAdmissionPolicy"
    )
    assert "fairSharing.weight" in condition(sim.get("LocalQueue/lost"), "FieldsIgnored")["message"]
    sim.apply(flavor("spot"))
    sim.advance(5)
    assert condition(sim.get("LocalQueue/b"), "Active")["status"] == "True"


def test_another_installs_queues_are_left_alone(make_sim):
    sim = make_sim({"plugins": {"args": {"quota": {"queueSelector": {"pool": "gpu"}}}}})
    ours = cluster_queue("ours", 1)
    ours["metadata"]["labels"] = {"pool": "gpu"}
    sim.apply(node("n1"), flavor(), ours, *tenant("theirs", 1), queued("p", "theirs"))
    sim.advance(5)
    assert status_writes(sim) == ["ours"]
    assert "outside this scheduler's queueSelector" in sim.pending()["p"]


def test_devices_count_by_class_and_a_missing_template_is_named(make_sim):
    sim = make_sim({"plugins": {"disabled": ["devices"]}})
    devices = "gpu.example.com.deviceclass.resource.k8s.io/devices"
    claims = [{"name": "gpus", "resourceClaimTemplateName": "two"}]
    sim.apply(node("n1"), flavor(), *tenant("a", {"cpu": 9, devices: 3}))
    sim.apply(*(queued(name, "a", resourceClaims=claims) for name in "pq"))
    sim.settle()
    assert "ResourceClaimTemplate two does not exist" in sim.pending()["p"]
    request = {"name": "gpu", "exactly": {"deviceClassName": "gpu.example.com", "count": 2}}
    spec = {"spec": {"devices": {"requests": [request]}}}
    sim.apply(manifest("resource.k8s.io/v1", "ResourceClaimTemplate", "two", namespace="default", spec=spec))
    sim.settle()
    sim.delete("ResourceClaimTemplate/two")
    sim.restart()
    sim.settle()
    assert len(sim.placed()) == 1
    assert sim.metric("muster_queue_usage", resource=devices) == 2
