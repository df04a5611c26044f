"""What 33c8d3f stored is taken over whole: nothing is stopped, usage is the same, and work goes on.

The files in stored/ are what the API server of that release's Harness held at the end of each scene in
scenes.py, less events and resource versions. Each begins by saying what it shows. muster.yaml is that
release's config/muster.yaml. Never make them anew with later code: add that code's dumps beside them.
"""

import copy
import json
from datetime import datetime
from functools import cache
from pathlib import Path

import pytest
import yaml
from click.testing import CliRunner

from muster.offline.jobs import TRACKING
from muster.offline.values import is_finished
from muster.testing import Harness, node, pod
from tests.simulated.promises.surface import entry_points
from tests.support import condition
from tests.support.builders import deployment, pdb
from tests.support.quotas import charge, queued

HERE = Path(__file__).parent
NAMES = sorted(path.stem for path in (HERE / "stored").glob("*.yaml"))
MIDNIGHT = datetime.fromisoformat("2026-01-01T00:00:00Z").timestamp()
QUEUES = ("ClusterQueue", "LocalQueue", "Cohort")
# What the release had decided to stop: a journalled victim, and the failed pod of an ended attempt.
DOOMED = {"gang-open-eviction": {"g-1"}, "workloads": {"resting-ea51f1-1-workers-0"}}
ABOUT_TO_START = {"gang-backoff": ("g-1", "g-2"), "workloads": ("resting",)}
# A stand-in for the Job controller would make the pods at once.
OPTIONS = {"job-without-pods": {"controllers": False}}


@cache
def dump(name):
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load((HERE / "stored" / f"{name}.yaml").read_text(), loader)


def stored(name, *kinds):
    return [each for each in dump(name)["objects"] if each["kind"] in kinds]


def take_over(name, *more, without=(), without_status=(), **options):
    """A new leader that finds these objects. A pod that terminates in a dump stays until it is removed."""
    objects = [
        copy.deepcopy(each) for each in dump(name)["objects"] if each["metadata"]["name"] not in without
    ]
    for each in objects:
        if each["kind"] in without_status:
            each.pop("status", None)
        # The dumps leave out the finalizer by which the Job controller counts a pod.
        owners = [owner["kind"] for owner in each["metadata"].get("ownerReferences", ())]
        if (each["kind"], owners) == ("Pod", ["Job"]) and not is_finished(each):
            each["metadata"]["finalizers"] = [TRACKING]
    sim = Harness(start=dump(name)["time"], **OPTIONS.get(name, {}) | options)
    sim.apply(*objects, *more)
    sim.restart()
    sim.settle()
    return sim


def advance_to(sim, seconds):
    sim.advance(MIDNIGHT + seconds - sim.now)


def stopped(sim):
    """The names of all that muster evicted or deleted."""
    calls = (sent.call for sent in sim.calls if not sent.call.dry_run)
    return {call.name for call in calls if call.method == "DELETE" or call.subresource == "eviction"}


def nodes_of(sim, prefix):
    return sorted(node for name, node in sim.placed().items() if name.startswith(prefix))


def pods_of(sim, prefix):
    return [name for name in sim.placed() if name.startswith(prefix)]


def finish(sim, prefix="", seconds=15):
    for name in pods_of(sim, prefix):
        sim.finish(name)
    sim.advance(seconds)


def suspended(sim):
    return sim.get("Job/j")["spec"]["suspend"]


def status(sim, target):
    return sim.get(target)["status"]


def test_every_dump_is_there():
    assert len(NAMES) == 20


@pytest.mark.parametrize("name", NAMES)
def test_nothing_is_stopped_or_changed(name):
    sim = take_over(name, termination="manual")
    sim.advance(45)
    assert stopped(sim) == DOOMED.get(name, set())
    assert sim.metric("muster_unreadable_objects_total") == 0
    for old in dump(name)["objects"]:
        if old.get("status", {}).get("phase") == "Failed":
            continue
        new = sim.get(old)
        assert new["metadata"]["uid"] == old["metadata"]["uid"]
        if old["kind"] == "Pod" and "nodeName" not in old["spec"]:
            continue
        # The generation would also show a Job that was suspended and resumed again.
        assert (new.get("spec"), new["metadata"].get("generation")) == (
            old.get("spec"),
            old["metadata"].get("generation"),
        )
        assert old["metadata"].get("labels", {}).items() <= new["metadata"].get("labels", {}).items()
        assert old["metadata"].get("annotations", {}).keys() <= new["metadata"].get("annotations", {}).keys()
        if old["kind"] == "PodGroup":
            history = old["status"]["history"]
            assert new["status"]["history"][: len(history)] == history
            assert new["status"]["attempt"] == old["status"]["attempt"]


def usage(queue):
    return {key: queue["status"].get(key) for key in ("flavorsUsage", "flavorsReservation", "fairSharing")}


@pytest.mark.parametrize("name", [name for name in NAMES if stored(name, "ClusterQueue")])
def test_usage_is_the_same(name):
    """Statuses are left out, so that a stale one cannot pass, and so is work that is about to start."""
    sim = take_over(name, without=ABOUT_TO_START.get(name, ()), without_status=QUEUES, termination="manual")
    sim.advance(5)
    old = stored(name, *QUEUES)
    assert [usage(sim.get(each)) for each in old] == [usage(each) for each in old]


# Jobs.


def test_a_running_job_keeps_its_room_from_one_pod_to_the_next():
    sim = take_over("job-running")
    finish(sim, "j-")
    assert (nodes_of(sim, "j-"), list(sim.pending())) == (["n1", "n1"], ["next"])
    finish(sim, "j-")
    assert condition(sim.get("Job/j"), "Complete")["status"] == "True"
    assert sim.placed() == {"next": "n1"}


def test_a_running_jobs_time_counts_from_its_stored_start():
    sim = take_over("job-running")
    advance_to(sim, 595)
    assert not suspended(sim)
    advance_to(sim, 605)
    assert suspended(sim)


def test_a_running_job_is_preempted_whole_and_comes_back():
    sim = take_over("job-running")
    sim.patch("ClusterQueue/q", {"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}})
    sim.apply(queued("urgent", "q", 4, priority=10))
    sim.advance(15)
    assert (suspended(sim), sim.placed()) == (True, {"urgent": "n1"})
    finish(sim, "urgent")
    assert (nodes_of(sim, "j-"), list(sim.pending())) == (["n1", "n1"], ["next"])
    assert "failed" not in status(sim, "Job/j")


def pod_of(job, name):
    """As the Job controller would make it."""
    template, metadata = copy.deepcopy(job["spec"]["template"]), job["metadata"]
    owner = {"apiVersion": "batch/v1", "kind": "Job", "name": metadata["name"], "uid": metadata["uid"]}
    template["metadata"] |= {"name": name, "ownerReferences": [owner | {"controller": True}]}
    return {"apiVersion": "v1", "kind": "Pod", **template}


def test_an_admitted_jobs_room_is_held_for_its_pods():
    wants = {"nodeSelector": {"kind": "steady"}, "tolerations": [{"key": "steady", "operator": "Exists"}]}
    sim = take_over("job-without-pods", queued("tenant", "q", 2, **wants), pod("stranger", 2, **wants))
    sim.advance(20)
    assert sim.placed() == {}
    sim.patch("Node/spot", {"spec": {"unschedulable": True}})
    sim.apply(*(pod_of(sim.get("Job/j"), f"j-{index}") for index in range(2)))
    sim.advance(5)
    assert (sim.placed(), stopped(sim)) == ({"j-0": "steady", "j-1": "steady"}, set())
    assert charge(sim.get("j-0"))["flavors"] == {"cpu": "steady"}


def test_an_admitted_jobs_pods_may_be_there_before_the_new_leader():
    sim = take_over("job-without-pods", controllers=True)
    sim.advance(5)
    assert (len(pods_of(sim, "j-")), sim.get("Job/j")["metadata"]["generation"]) == (2, 2)


def test_a_shrunk_job_gets_its_original_size_at_its_next_admission():
    def size():
        spec = sim.get("Job/j")["spec"]
        return spec["parallelism"], spec["template"]["spec"]["containers"][0]["resources"]["requests"]["cpu"]

    sim = take_over("job-shrunk")
    assert size() == (3, "1")
    sim.apply(queued("urgent", "q", 8, priority=10))
    sim.advance(15)
    assert (suspended(sim), list(sim.placed())) == (True, ["urgent"])
    finish(sim, "urgent")
    assert (size(), len(pods_of(sim, "j-"))) == ((4, "2"), 4)


def test_a_job_on_a_flavor_runs_to_its_end_and_gives_its_quota_back():
    sim = take_over("job-with-flavors")
    finish(sim, "j-")
    flavors = [charge(sim.get(name))["flavors"]["cpu"] for name in pods_of(sim, "j-")]
    assert (len(flavors), sorted(flavors)) == (2, nodes_of(sim, "j-"))
    finish(sim, "j-")
    reserved = status(sim, "ClusterQueue/q")["flavorsReservation"]
    assert [each["resources"][0]["total"] for each in reserved] == ["0", "0"]


@pytest.mark.parametrize("name", ["job-with-flavors", "job-without-pods"])
def test_a_jobs_next_pods_get_its_stored_flavor(name):
    sim = take_over(name, controllers=True)
    if name == "job-with-flavors":
        finish(sim, "j-")
    assert nodes_of(sim, "j-") == ["steady", "steady"]


def test_a_gang_jobs_replacement_stays_in_its_zone():
    sim = take_over("job-gang-in-a-zone")
    lost, survivor = pods_of(sim, "j-")
    # Zone a is made the better fit, so that only the domain can keep the replacement in b.
    sim.apply(pod("filler", 2, node="a1"), node("b3", 16, zone="b"))
    sim.patch(f"Node/{sim.node_of(lost)}", {"spec": {"unschedulable": True}})
    sim.finish(lost, failed=True)
    sim.advance(45)
    assert nodes_of(sim, "j-") == [sim.node_of(survivor), "b3"]
    assert (status(sim, "PodGroup/j")["attempt"], stopped(sim)) == (1, set())


def test_a_revealed_job_still_waits_whole():
    sim = take_over("job-revealed")
    sim.advance(30)
    reasons = [condition(sim.get(name), "PodScheduled")["reason"] for name in sim.pending()]
    assert (sim.placed(), reasons) == ({}, ["Unschedulable"] * 2)
    sim.apply(node("n2"))
    sim.advance(15)
    assert nodes_of(sim, "j-") == ["n1", "n2"]


def test_a_preempted_job_keeps_its_place_and_the_time_that_it_has_run():
    sim = take_over("job-suspended")
    finish(sim, "urgent")
    assert (nodes_of(sim, "j-"), list(sim.pending())) == (["n1", "n1"], ["next"])
    sim.advance(480)
    assert not suspended(sim)
    sim.advance(20)
    assert suspended(sim)


def test_a_job_that_a_person_suspended_is_left_alone():
    """Newer Job controllers clear the status, and then only the annotation says that the Job has run."""
    sim = take_over("job-manual", queued("next", "q", 4), without_status=["Job"])
    finish(sim, "next", 600)
    assert (suspended(sim), sim.placed()) == (True, {})
    sim.patch("Job/j", {"spec": {"suspend": False}})
    sim.advance(5)
    assert nodes_of(sim, "j-") == ["n1", "n1"]


# The line, and taking back.


def test_waiting_work_starts_in_its_order():
    sim = take_over("line", queued("newcomer", "q", 4))
    started = []
    for _ in range(6):
        finish(sim)
        started.append(sorted(name.partition("-")[0] for name in sim.placed()))
    assert started == [["e"], ["d", "d"], ["c", "c"], ["b"], ["a", "a"], ["newcomer"]]
    assert stopped(sim) == set()


def test_a_lender_takes_back_from_the_stamped_pod_that_started_last():
    sim = take_over("borrowers", queued("owner", "lender", 2))
    sim.advance(15)
    assert (stopped(sim), set(sim.placed())) == ({"a"}, {"b", "c", "owner"})


@pytest.mark.parametrize(
    ("name", "preemptor", "newcomer"),
    [("preemption", "urgent", pod("newcomer", 2)), ("reclaim", "owner", queued("newcomer", "q", 2))],
)
def test_room_that_was_cleared_is_held_for_its_preemptor(name, preemptor, newcomer):
    sim = take_over(name, newcomer)
    sim.advance(10)
    assert set(sim.pending()) == {preemptor, "newcomer"}
    assert status(sim, preemptor)["nominatedNodeName"] == "n1"
    sim.remove("b")
    sim.advance(10)
    assert (sim.node_of(preemptor), list(sim.pending()), stopped(sim)) == ("n1", ["newcomer"], set())


def test_held_room_is_restored_before_anything_is_placed():
    """This newcomer is tried before the preemptor, so only a restored hold can keep it out."""
    older = pod("older", 2, priority=10, preemptionPolicy="Never")
    older["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z"
    sim = take_over("preemption", older)
    sim.remove("b")
    sim.advance(10)
    assert (sim.node_of("urgent"), list(sim.pending())) == ("n1", ["older"])


# Gangs.


def test_a_running_gang_keeps_its_domain_and_its_deadline():
    sim = take_over("gang-running")
    sim.remove("g-1")
    sim.patch("Node/b2", {"spec": {"unschedulable": True}})
    sim.apply(pod("g-2", 2, labels={"muster.dev/pod-group": "g"}))
    sim.advance(5)
    assert list(sim.pending()) == ["g-2"]
    sim.patch("Node/b2", {"spec": {"unschedulable": False}})
    advance_to(sim, 605)
    assert (nodes_of(sim, "g-"), status(sim, "PodGroup/g")["phase"]) == (["b1", "b2"], "Running")
    advance_to(sim, 615)
    assert (status(sim, "PodGroup/g")["reason"], set(sim.placed())) == ("DeadlineExceeded", {"m-0", "m-1"})


def test_a_running_gang_is_preempted_whole():
    sim = take_over("gang-running")
    sim.patch("ClusterQueue/q", {"spec": {"preemption": {"withinClusterQueue": "LowerPriority"}}})
    sim.apply(queued("urgent", "q", 3, priority=10))
    sim.advance(15)
    assert set(sim.placed()) == {"g-0", "g-1", "urgent"}


def test_an_open_commit_is_finished():
    sim = take_over("gang-open-commit", pod("urgent", 2, priority=10, preemptionPolicy="Never"))
    sim.advance(5)
    group = status(sim, "PodGroup/g")
    assert (group["phase"], "commit" in group) == ("Running", False)
    assert (set(sim.placed()), stopped(sim)) == ({"g-0", "g-1", "g-2"}, set())


def test_an_open_commit_that_cannot_be_finished_is_rolled_back():
    sim = take_over("gang-open-commit", pod("squatter", 2, node="n1", scheduler="default-scheduler"))
    sim.advance(60)
    assert (stopped(sim), nodes_of(sim, "g-")) == ({"g-0", "g-1"}, [])
    assert "commit" not in status(sim, "PodGroup/g")


def test_an_open_eviction_is_finished():
    sim = take_over("gang-open-eviction", queued("newcomer", "q", 2))
    sim.advance(5)
    assert (stopped(sim), sim.placed()) == ({"g-1"}, {"g-0": "n1"})
    sim.remove("g-0")
    sim.advance(10)
    assert (sim.placed(), "eviction" in status(sim, "PodGroup/g")) == ({"urgent": "n1"}, False)


def test_an_open_eviction_is_finished_though_its_preemptor_has_gone_and_a_budget_has_closed():
    guard = pdb("guard", {"muster.dev/pod-group": "g"}, minAvailable=2)
    sim = take_over("gang-open-eviction", guard, without=["urgent"])
    sim.advance(15)
    assert (stopped(sim), sim.find("g-1")) == ({"g-1"}, None)


def test_a_backoff_is_served_and_the_member_that_failed_is_bound_first():
    sim = take_over("gang-backoff")
    assert sim.placed() == {}
    sim.advance(2)
    calls = (sent.call for sent in sim.calls if not sent.call.dry_run)
    assert [call.name for call in calls if call.subresource == "binding"] == ["g-1", "g-2"]
    assert status(sim, "PodGroup/g")["phase"] == "Running"


def test_min_resources_are_held_for_members():
    sim = take_over("gang-min-resources", queued("tenant", "q", 1), pod("stranger", 1))
    sim.advance(30)
    sim.apply(pod("executor", 3, labels={"muster.dev/pod-group": "g"}))
    sim.advance(5)
    assert set(sim.placed()) == {"driver", "executor"}


def test_min_resources_are_held_only_for_the_rest_of_their_time():
    sim = take_over("gang-min-resources", queued("tenant", "q", 1))
    advance_to(sim, 295)
    assert list(sim.pending()) == ["tenant"]
    advance_to(sim, 315)
    assert sim.pending() == {}


# The rest.


def test_a_moved_pod_cools_down_from_its_stamp():
    sim = take_over("moved")
    advance_to(sim, 655)
    assert (stopped(sim), nodes_of(sim, "web-")) == (set(), ["n2"])
    advance_to(sim, 730)
    assert nodes_of(sim, "web-") == ["n1"]


def test_workloads_go_on_with_their_attempts_and_retries():
    def state(name):
        return tuple(status(sim, f"Workload/{name}")[key] for key in ("phase", "attempt", "retries"))

    sim = take_over("workloads")
    assert (state("running"), state("resting")) == (("Running", 2, 1), ("Backoff", 1, 1))
    sim.advance(5)
    assert (state("resting"), len(sim.placed())) == (("Running", 2, 1), 4)
    sim.finish(pods_of(sim, "resting")[0], failed=True)
    finish(sim, "running")
    assert state("running") == ("Succeeded", 2, 1)
    assert status(sim, "Workload/resting")["reason"] == "RetriesExhausted"


def test_retained_releases_are_remembered_and_age_out():
    def held():
        holders = [each for each in sim.list("Deployment") if each["metadata"]["name"] != "shop"]
        return sorted(each["spec"]["template"]["spec"]["containers"][0]["image"] for each in holders)

    sim = take_over("image-retention")
    sim.advance(30)
    (policy,) = stored("image-retention", "ImageRetention")
    assert status(sim, "ImageRetention/shop")["releases"] == policy["status"]["releases"]
    assert held() == ["example.com/shop:1", "example.com/shop:2"]
    sim.apply(deployment("shop", 1, pod("shop", image="example.com/shop:3")))
    sim.advance(30)
    assert held() == ["example.com/shop:2", "example.com/shop:3"]


def test_the_config_file_still_opens():
    main = entry_points("console_scripts")["muster"].load()
    arguments = ["simulate", "-", "--config", str(HERE / "muster.yaml"), "-o", "json"]
    given = json.dumps({"apiVersion": "v1", "kind": "List", "items": [node("n1"), pod("p")]})
    result = CliRunner().invoke(main, arguments, given)
    assert result.exit_code == 0, result.output
    assert '"n1"' in result.stdout
