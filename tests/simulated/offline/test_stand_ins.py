"""The server in memory and its controllers, where a scheduler of Jobs depends on their details."""

import pytest

from muster.model.calls import Call
from muster.model.kinds import POD
from muster.model.objects import Kind, Object
from muster.offline import ApiError, Simulation
from tests.support import condition
from tests.support.admission import limit_range, resource_quota, sidecar
from tests.support.builders import deployment, job, manifest, node, pod
from tests.support.simulating import outcome

TRACKING = "batch.kubernetes.io/job-tracking"
DISRUPTED = {"onPodConditions": [{"type": "DisruptionTarget"}]}
KILLED = {"onExitCodes": {"operator": "NotIn", "values": [0]}}


@pytest.fixture
def sim():
    sim = Simulation()
    sim.apply(node("n1", 64))
    return sim


def create(sim, of, dry_run=True):
    return sim.server.perform(Call("POST", POD, "default", body=of, dry_run=dry_run))


def evict(sim, name):
    sim.server.perform(Call("POST", POD, "default", name, "eviction", {"metadata": {"name": name}}))
    sim.settle()


def used(sim):
    sim.settle()
    return sim.get("ResourceQuota/cap")["status"]["used"]


def test_a_resource_quota_counts_pods_until_they_end(sim):
    sim.apply(pod("early"))
    sim.apply(resource_quota({"cpu": 3, "count/pods": 9}), pod("p", 2))
    assert used(sim) == {"cpu": "3", "count/pods": "2"}
    with pytest.raises(ApiError, match="exceeded quota: cap, requested: cpu=1, used: cpu=3, limited: cpu=3"):
        sim.apply(pod("q"))
    sim.finish("p")
    assert create(sim, pod("q")).ok
    assert used(sim) == {"cpu": "1", "count/pods": "2"}
    sim.delete("p")
    assert used(sim) == {"cpu": "1", "count/pods": "1"}


@pytest.mark.parametrize("owner", [job, deployment])
def test_owners_try_again_when_what_refused_their_pods_changes(sim, owner):
    sim.apply(limit_range(max={"cpu": "500m"}), resource_quota({"pods": 2}), pod("p", "100m"), owner("o", 3))
    for change, pods in [
        (lambda: None, 1),
        (lambda: sim.delete("LimitRange/limits"), 2),
        (lambda: sim.finish("p"), 3),
        (lambda: sim.apply(resource_quota({"pods": 9})), 4),
    ]:
        change()
        sim.settle()
        assert len(sim.list("Pod")) == pods


def test_owners_under_one_resource_quota_make_their_pods_side_by_side(sim):
    sim.apply(resource_quota({"pods": 10}), job("a", 8), job("b", 8))
    sim.settle()
    assert [sim.get(f"Job/{name}")["status"]["active"] for name in "ab"] == [6, 4]


def test_a_webhook_changes_or_denies_pods_and_knows_a_dry_run(sim):
    sim.set_webhook(lambda pod, dry_run: None if dry_run else "not today")
    sim.apply(job("j"), limit_range(default={"memory": "1Gi"}))
    sim.settle()
    assert create(sim, pod("p")).ok
    assert create(sim, pod("p"), dry_run=False).message.endswith("denied the request: not today")
    assert not sim.list("Pod")
    sim.set_webhook(sidecar())
    [made] = sim.list("Pod")
    assert made["spec"]["containers"][1]["resources"]["requests"] == {"cpu": "1", "memory": "1Gi"}


def test_a_dry_run_agrees_with_the_controllers_on_a_priority_without_its_class(sim):
    assert create(sim, pod("p", priority=5)).json()["spec"]["priority"] == 5
    assert create(sim, pod("p", priorityClassName="absent")).status == 403


def test_clients_can_lack_the_right_to_create_pods(sim):
    sim.server.may_create_pods = False
    reply = create(sim, pod("p"))
    assert (reply.status, 'cannot create resource "pods"' in reply.message) == (403, True)


def test_discovery_leads_to_an_owner_of_any_kind(sim):
    def get(plural="", name="", kind="", version="example.com/v1"):
        of = Kind(version, kind, plural, Object, namespaced=bool(name))
        return sim.server.perform(Call("GET", of, "default" if name else "", name))

    assert get().status == 404
    sim.apply(manifest("example.com/v1", "Study", "s"))
    assert get().json()["resources"][0] == {"name": "studies", "kind": "Study", "namespaced": True}
    assert get("studies", "s", "Study").ok
    assert {"name": "nodes", "kind": "Node", "namespaced": False} in get(version="v1").json()["resources"]


@pytest.mark.parametrize("orphan", [False, True])
def test_the_pods_of_a_deleted_job_lose_their_finalizer(sim, orphan):
    sim.apply(job("j", 2))
    sim.settle()
    assert [each["metadata"]["finalizers"] for each in sim.list("Pod")] == [[TRACKING]] * 2
    sim.delete("Job/j", orphan=orphan)
    sim.settle()
    assert not sim.find("Job/j")
    left = [each["metadata"].keys() & {"finalizers", "ownerReferences"} for each in sim.list("Pod")]
    assert left == ([set()] * 2 if orphan else [])


@pytest.mark.parametrize(
    ("spec", "tracked", "fails"),
    [
        ({"backoffLimit": 0}, True, True),
        ({"backoffLimit": 0}, False, False),
        ({"backoffLimitPerIndex": 0, "maxFailedIndexes": 0}, True, True),
        ({"backoffLimitPerIndex": 0, "maxFailedIndexes": 0}, False, False),
        ({"backoffLimitPerIndex": 1, "rules": [{"action": "FailIndex", **DISRUPTED}]}, False, False),
        ({"rules": [{"action": "FailJob", **DISRUPTED}]}, False, True),
        ({"rules": [{"action": "FailJob", **KILLED}]}, False, True),
        ({"rules": [{"action": "Ignore", **DISRUPTED}, {"action": "FailJob", **KILLED}]}, False, False),
    ],
)
def test_only_a_rule_that_fails_the_job_sees_a_pod_without_its_finalizer(sim, spec, tracked, fails):
    spec = dict(spec)
    policy = {"podFailurePolicy": {"rules": spec.pop("rules")}} if "rules" in spec else {}
    sim.apply(job("j", 2, completionMode="Indexed", **spec, **policy))
    sim.settle()
    victim = next(iter(sim.placed()))
    if not tracked:
        sim.patch(victim, {"metadata": {"finalizers": None}})
    evict(sim, victim)
    stored = sim.get("Job/j")
    assert (bool(condition(stored, "Failed")), len(sim.placed())) == (fails, 0 if fails else 2)
    assert (stored["status"].get("failed", 0), sim.find(victim)) == (tracked, None)


def test_a_failed_index_is_not_run_again(sim):
    sim.apply(job("j", 4, completionMode="Indexed", backoffLimitPerIndex=1))
    for index, failed in (0, True), (0, True), (1, False), (2, False):
        sim.settle()
        sim.finish(next(name for name in sim.placed() if name.startswith(f"j-{index}-")), failed=failed)
    sim.settle()
    status = sim.get("Job/j")["status"]
    assert (status["failedIndexes"], status["completedIndexes"], status["active"]) == ("0", "1-2", 1)
    sim.finish(*sim.placed())
    sim.settle()
    assert condition(sim.get("Job/j"), "Failed")["reason"] == "FailedIndexes"


class TestSimulate:
    @pytest.fixture(autouse=True)
    def _in_empty_directory(self, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)

    def test_dumped_pods_stay_and_count_once_and_new_ones_are_judged(self, sim):
        sim.apply(resource_quota({"pods": 4}), job("old", 3, pod("x", 2)))
        sim.settle()
        sim.apply(limit_range(max={"cpu": "1"}))
        dump = [
            obj for kind in ("Pod", "Job", "Node", "ResourceQuota", "LimitRange") for obj in sim.list(kind)
        ]
        found = outcome([pod("big", 2), pod("fits"), pod("extra"), job("new"), *dump])
        assert (list(found["placed"]), found["evicted"]) == (["default/fits"], {})
        assert "must be less than or equal to cpu limit of 1" in found["pending"]["default/big"]
        assert "exceeded quota: cap" in found["pending"]["default/extra"]
        assert any(each.startswith("Job default/new cannot create pods") for each in found["warnings"])

    def test_a_dumped_pod_whose_job_is_absent_can_be_preempted(self, sim):
        sim.apply(job("old", 1, pod("x", 64)))
        sim.settle()
        found = outcome([*sim.list("Node"), *sim.list("Pod"), pod("urgent", priority=9)])
        assert (list(found["placed"]), len(found["evicted"])) == (["default/urgent"], 1)


@pytest.mark.parametrize("first", [{}, {"activeDeadlineSeconds": 500}], ids=["added", "lowered"])
def test_a_deadline_that_a_running_pod_is_given_counts_from_its_start(sim, first):
    sim.apply(pod("p", node="n1", **first))
    sim.advance(60)
    sim.patch("p", {"spec": {"activeDeadlineSeconds": 100}})
    sim.advance(39)
    assert sim.get("p")["status"]["phase"] == "Running"
    sim.advance(1)
    assert sim.get("p")["status"]["reason"] == "DeadlineExceeded"


@pytest.mark.parametrize(
    ("ends", "phase"),
    [
        ({"activeDeadlineSeconds": 20}, "Failed"),
        ({"annotations": {"sandbox.muster.dev/run-seconds": "20"}}, "Succeeded"),
    ],
)
def test_a_node_that_comes_back_reports_the_pods_that_ended_meanwhile(sim, ends, phase):
    sim.apply(pod("p", node="n1", **ends))
    for ready, expected in (("True", "Running"), ("Unknown", "Running"), ("True", phase)):
        sim.patch("Node/n1", {"status": {"conditions": [{"type": "Ready", "status": ready}]}})
        sim.advance(15)
        assert sim.get("p")["status"]["phase"] == expected
