"""The guides' manifests do what the text beside them says."""

from datetime import datetime

import pytest
import yaml
from click.testing import CliRunner

from muster.cli import main
from tests.support import condition
from tests.support.builders import GPU, namespace, node
from tests.support.manual import documents, under
from tests.support.quotas import flavor, tenant
from tests.support.scenarios import finish_all, nodes_of, run, running, suspended, unharmed, work
from tests.support.usage import DAY, HOUR, USER

RUN_TIME = "kueue.x-k8s.io/max-exec-time-seconds"
PRIORITY = "kueue.x-k8s.io/priority-class"


@pytest.fixture
def start(make_sim):
    """A cluster with one recipe and the guide's settings, and by default with four nodes of 8 GPUs."""

    def start(recipe, nodes=None, **options):
        (production,), (uncounted,) = (
            documents(under("admins.md", each)) for each in ("Going into production", "Recipes")
        )
        objects = documents(under("admins.md", recipe))
        if "tenants" in objects[0]:
            imported = CliRunner().invoke(main, ["import", "-"], input=yaml.safe_dump(objects[0]))
            objects = list(filter(None, yaml.safe_load_all(imported.stdout)))
        sim = make_sim(production | uncounted, **options)
        spaces = [
            namespace(each["metadata"]["namespace"]) for each in objects if each["kind"] == "LocalQueue"
        ]
        run(sim, *spaces, *(nodes or [node(f"n{n}", 64, gpu=8) for n in range(4)]), *objects)
        return sim

    return start


def pods(name, count, space, **options):
    """Each takes a whole node."""
    return work("pods", name, count, gpu=8, namespace=space, restartPolicy="Never", **options)


def reasons(sim):
    return {condition(sim.get(name), "PodScheduled")["reason"] for name in sim.pending()}


def finish(sim, *names):
    for name in names:
        sim.finish(name)
    sim.advance(15)


def test_teams_that_lend_to_each_other(start):
    sim = start("Teams that lend to each other")
    run(sim, *pods("speech", 4, "speech"))
    assert running(sim) == {"speech": 3}
    run(sim, *pods("vision", 3, "vision"), *pods("stray", 1, "default"), seconds=15)
    assert running(sim) == {"speech": 2, "vision": 2}
    assert condition(sim.get("stray-0"), "PodScheduled")["reason"] == "QueueNotFound"


def test_two_kinds_of_gpu(start):
    names = "a100-1", "a100-2", "h100-1", "h100-2"
    sim = start(
        "Two kinds of GPU", [node(each, gpu=8, labels={"example.com/gpu": each[:4]}) for each in names]
    )
    run(sim, *pods("picky", 1, "vision", nodeSelector={"example.com/gpu": "h100"}))
    run(sim, *pods("early", 2, "vision"))
    run(sim, *pods("late", 1, "vision"))
    got = {name.partition("/")[2]: at[:4] for name, at in sim.placed().items()}
    assert got == {"picky-0": "h100", "early-0": "a100", "early-1": "a100", "late-0": "h100"}


def test_one_queue_that_is_fair_to_each_user(start):
    sim = start("One queue that is fair to each user")
    run(sim, *pods("ann", 3, "lab", annotations={USER: "ann"}), seconds=600)
    assert (running(sim), reasons(sim)) == ({"ann": 2}, {"UserLimitReached"})
    assert sim.get("lab/ann-0")["metadata"]["labels"][RUN_TIME] == str(4 * HOUR)
    run(sim, *pods("bob", 2, "lab", annotations={USER: "bob"}))
    run(sim, *pods("long", 1, "lab", labels={RUN_TIME: str(3 * DAY)}))
    run(sim, *pods("cat", 1, "lab", annotations={USER: "cat"}))
    finish(sim, "lab/ann-0")
    assert running(sim) == {"ann": 1, "bob": 2, "cat": 1}
    assert reasons(sim) == {"WaitingForQuota", "RunTimeTooLong"}


def test_serving_first_and_training_in_the_gaps(start):
    sim = start("Serving first, training in the gaps")
    run(sim, *pods("train", 4, "training"))
    assert running(sim) == {"train": 3}
    run(sim, *pods("serve", 1, "serving"))
    assert running(sim) == {"train": 3, "serve": 1}
    run(sim, *pods("peak", 2, "serving"), seconds=15)
    assert running(sim) == {"train": 1, "serve": 1, "peak": 2}


def test_urgent_jobs_within_a_team(start):
    sim = start("Urgent jobs within a team")
    run(sim, *pods("usual", 2, "vision"))
    run(sim, *pods("urgent", 1, "vision", labels={PRIORITY: "urgent"}), seconds=590)
    assert running(sim) == {"usual": 2}
    run(sim, *pods("pushy", 1, "vision", priority=5000), seconds=30)
    assert (running(sim), reasons(sim)) == ({"usual": 1, "urgent": 1}, {"PriorityClassNotAllowed"})


def test_a_budget_for_a_course(start):
    sim = start("A budget for a course")
    run(sim, *pods("first", 2, "course"), seconds=12 * HOUR)
    finish(sim, "course/first-0")
    run(sim, *pods("late", 1, "course"), seconds=HOUR)
    assert running(sim) == {"first": 1}
    finish(sim, "course/first-1")
    assert (running(sim), reasons(sim)) == ({}, {"BudgetSpent"})


def test_maintenance_on_a_rack(start):
    rack = [node(f"n{n}", gpu=8, labels={"example.com/rack": "r7"}) for n in range(2)]
    sim = start("Maintenance on a rack", rack, start=datetime.fromisoformat("2027-03-01T07:00Z").timestamp())
    run(sim, flavor(), *tenant("default", {GPU: 64}))
    run(sim, *work("pods", "old", gpu=8, node="n0"), *pods("long", 1, "default"))
    run(sim, *pods("short", 1, "default", labels={RUN_TIME: "1800"}))
    assert running(sim) == {"old": 1, "short": 1}
    sim.advance(HOUR + 60)
    assert running(sim) == {}
    sim.advance(4 * HOUR)
    assert running(sim) == {"long": 1}


def test_the_researchers_job_starts_whole_spends_no_retry_and_can_be_given_more_time(sim):
    (train,) = documents(under("researchers.md", "Submit a job"))
    queue = tenant("default", {GPU: 16}, preemption={"withinClusterQueue": "LowerPriority"})
    run(sim, flavor(), *queue, node("n0", gpu=8), train)
    assert (suspended(sim, "train"), sim.list("Pod")) == (True, [])
    run(sim, node("n1", gpu=8), seconds=15)
    assert nodes_of(sim, "train") == ["n0", "n1"]

    run(sim, *work("pods", "urgent", cpu=None, gpu=8, priority=10), seconds=15)
    assert running(sim) == {"urgent": 1}
    finish_all(sim, "urgent")
    assert (running(sim), unharmed(sim, "train")) == ({"train": 2}, True)

    sim.patch("Job/train", {"metadata": {"labels": {RUN_TIME: str(3 * HOUR)}}})
    sim.advance(2.5 * HOUR)
    assert running(sim) == {"train": 2}
    sim.advance(HOUR)
    assert running(sim) == {}
    assert {"Preempted", "RunTimeEnding", "OutOfTime"} <= {each["reason"] for each in sim.events("Job/train")}
    sim.patch("Job/train", {"metadata": {"labels": {RUN_TIME: str(4 * HOUR)}}})
    sim.advance(15)
    assert running(sim) == {"train": 2}
