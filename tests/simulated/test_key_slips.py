"""Keys that begin with `muster.dev/` and have no effect."""

import re

from muster.model.keys import KNOWN
from tests.support import REPOSITORY, operators
from tests.support.builders import job, node, pod
from tests.support.groups import gang, pod_group
from tests.support.scenarios import QUEUE, run, tenants, work


def warnings(sim):
    events = sim.events(reason="UnknownKey")
    assert {event["type"] for event in events} <= {"Warning"}
    return sorted((event["regarding"]["name"], event["note"]) for event in events)


def test_the_known_keys_are_those_in_the_source():
    patterns = "scheduler/**/*.py", "plugins/**/*.py", "manifests/**/*.yaml"
    source = "".join(path.read_text() for pattern in patterns for path in REPOSITORY.glob(pattern))
    assert set(re.findall(r"(?<![\w.])muster\.dev/(?!v1)([a-z-]+)", source)) == KNOWN


def test_waiting_work_of_each_kind_is_told_once_with_the_likely_fix(sim):
    typo = {"muster.dev/queu": "a"}
    group = pod_group("group", 2)
    group["metadata"]["annotations"] = {"muster.dev/colour": "red"}
    run(
        sim,
        pod("pod", labels=typo),
        pod("theirs", labels=typo, scheduler="default-scheduler"),
        job("job", 1, pod("x", labels={"muster.dev/min-count": "2"}), labels={QUEUE: "a"}, suspend=True),
        operators.pytorch_job("torch", labels=typo),
        group,
    )
    run(sim, node("n1", 1), seconds=400)
    meant = "muster does not know the label muster.dev/queu; did you mean 'muster.dev/queue'?"
    assert warnings(sim) == [
        ("group", "muster does not know the annotation muster.dev/colour"),
        ("job", "in its template, the label muster.dev/min-count has no effect: make it an annotation"),
        ("pod", meant),
        ("torch", meant),
    ]


def test_work_that_came_before_the_leader_is_told_even_if_it_starts_at_once(sim):
    sim.restart(leading=False)
    run(sim, node("n1"), pod("p", annotations={"muster.dev/pod-group": "g"}))
    sim.core.lead()
    sim.advance(70)
    assert warnings(sim) == [("p", "the annotation muster.dev/pod-group has no effect: make it a label")]


def test_nothing_that_muster_writes_is_taken_for_a_slip(sim):
    run(sim, node("n1", 2), *tenants(a=2, b=0), *work("gang job", "lent", 2, 1, "b"), *gang("g", 9))
    run(sim, *work("job", "owner", 2, 1, "a"), seconds=200)
    assert sim.events(reason="Preempted")
    assert warnings(sim) == []
