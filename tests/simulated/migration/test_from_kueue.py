"""A namespace moves from Kueue with Jobs running and waiting. Kueue itself is not here: only its objects."""

import pytest

from muster.offline import Fate, values
from tests.support import operators as shapes
from tests.support.builders import job, manifest, namespace, node, pod
from tests.support.quotas import charge, flavor, local_queue, tenant
from tests.support.scenarios import CRASHES, finish_all, run, running, suspended, usage, work

KUEUE = "kueue.x-k8s.io/queue-name"
WORKLOAD = "Workload.kueue.x-k8s.io"
MANAGED = namespace("default", {"muster.dev/managed": "true"})


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    run(sim, namespace("default"), node("n1", 20), flavor(), *tenant("q", 3))

    def route(new, dry_run):
        if sim.get("Namespace/default")["metadata"].get("labels", {}).get("muster.dev/managed"):
            new["spec"]["schedulerName"] = "muster"
        elif new["spec"]["schedulerName"] != "muster":
            new["spec"]["nodeName"] = "n1"

    sim.set_webhook(route)
    return sim


def in_kueue(sim, name, pods=1, *, admitted=False, workload=None, **spec):
    of = pod(name, scheduler="default-scheduler")
    run(sim, job(name, pods, of, labels={KUEUE: "q"}, suspend=not admitted, **spec))
    give_workload(sim, sim.get(f"Job/{name}"), admitted, workload)


def give_workload(sim, owner, admitted, spec=None):
    name = owner["metadata"]["name"]
    made = manifest("kueue.x-k8s.io/v1beta2", "Workload", name, namespace="default", spec=spec or {})
    made["metadata"] |= {
        "ownerReferences": [values.reference_to(owner)],
        "finalizers": ["kueue.x-k8s.io/resource-in-use"],
    }
    run(sim, made | {"status": {"conditions": [{"type": "Admitted", "status": str(admitted)}]}})


def workloads(sim):
    return [each["metadata"]["name"] for each in sim.list(WORKLOAD)]


def test_nothing_is_touched_before_the_move(sim):
    in_kueue(sim, "runs", 2, admitted=True)
    in_kueue(sim, "waits")
    sim.restart()
    sim.advance(60)
    assert (running(sim), usage(sim, "q"), workloads(sim)) == ({"runs": 2}, 0, ["runs", "waits"])
    assert not [sent for sent in sim.calls if sent.call.kind.name in ("Job", "Pod", "Workload")]


@CRASHES
def test_what_kueue_admitted_counts_against_the_same_queue(sim, crash):
    in_kueue(sim, "runs", 2, admitted=True)
    run(
        sim, MANAGED, *work("job", "large", 2, 1, "q"), *work("pods", "p", 3, 1, "q"), seconds=30, crash=crash
    )
    assert (running(sim), usage(sim, "q")) == ({"runs": 2, "p": 1}, 3)
    finish_all(sim, "runs")
    assert (sum(running(sim).values()), usage(sim, "q")) == (3, 3)


def test_the_next_pod_of_an_admitted_job_is_charged_and_passes_the_backlog(sim):
    in_kueue(sim, "runs", 3, admitted=True, completions=6)
    in_kueue(sim, "waits")
    run(sim, MANAGED, seconds=30)
    finish_all(sim, "runs")
    assert running(sim) == {"runs": 3}
    for name in sim.placed():
        assert (sim.get(name)["spec"]["schedulerName"], charge(sim.get(name))["clusterQueue"]) == (
            "muster",
            "q",
        )
    finish_all(sim, "runs")
    assert running(sim) == {"waits": 1}


@pytest.mark.parametrize("down", [False, True], ids=["steady", "while muster is down"])
def test_kueues_quota_is_freed_when_its_job_ends_and_no_sooner(sim, down):
    in_kueue(sim, "runs", 2, admitted=True)
    run(sim, MANAGED, seconds=60)
    assert workloads(sim) == ["runs"]
    if down:
        sim.restart(leading=False)
    finish_all(sim, "runs")
    if down:
        sim.restart()
        sim.advance(5)
    assert workloads(sim) == []


@CRASHES
def test_waiting_jobs_are_taken_over_in_their_order(sim, crash):
    names = ["z", "m", "a"]
    for name in names:
        in_kueue(sim, name, 3)
    run(sim, MANAGED, seconds=30, crash=crash)
    assert workloads(sim) == []
    for name in names:
        assert running(sim) == {name: 3}
        finish_all(sim, name)


@CRASHES
@pytest.mark.parametrize("kind", ["JobSet", "PyTorchJob"])
def test_operators_jobs_move_in_the_same_way(sim, kind, crash):
    of = shapes.template(scheduler="default-scheduler")
    for name, runs in (("runs", True), ("z", False), ("a", False)):
        options = {"labels": {KUEUE: "q"}, "suspend": not runs}
        if kind == "JobSet":
            made = shapes.job_set(name, shapes.replicated("work", 2, of), **options)
        else:
            made = shapes.pytorch_job(name, 1, of, master=of, **options)
        run(sim, made)
        give_workload(sim, sim.get(made), runs)
    before = sim.placed()
    run(sim, MANAGED, seconds=900, crash=crash)
    assert (sim.placed(), usage(sim, "q"), workloads(sim)) == (before, 2, ["runs"])
    assert sim.events(f"{kind}/runs", reason="Requeued") == []
    finish_all(sim, "runs")
    assert (running(sim), workloads(sim)) == ({"z": 2}, [])


def test_the_highest_priority_in_kueue_starts_first(sim):
    in_kueue(sim, "old", 3)
    in_kueue(sim, "urgent", 3, workload={"priority": 100})
    run(sim, MANAGED, seconds=30)
    assert running(sim) == {"urgent": 3}
    assert sim.events("Job/old", reason="TakenOver")


def test_a_job_that_kueue_has_evicted_is_taken_over(sim):
    in_kueue(sim, "j", admitted=True)
    sim.patch("Job/j", {"spec": {"suspend": True}})
    sim.patch(f"{WORKLOAD}/j", {"status": {"conditions": [{"type": "Admitted", "status": "False"}]}})
    sim.advance(5)
    run(sim, MANAGED, seconds=30)
    assert (running(sim), workloads(sim)) == ({"j": 1}, [])


def test_a_deactivated_workload_stays_so(sim):
    in_kueue(sim, "j", workload={"active": False})
    run(sim, MANAGED, seconds=60)
    assert (suspended(sim), workloads(sim)) == (True, ["j"])


def test_a_persons_suspension_after_the_move_stands(sim):
    in_kueue(sim, "j", admitted=True)
    run(sim, MANAGED, seconds=60)
    sim.patch("Job/j", {"spec": {"suspend": True}})
    sim.advance(60)
    assert (suspended(sim), workloads(sim), usage(sim, "q")) == (True, [], 0)


def test_a_job_that_kueue_never_saw_is_taken_over(sim):
    sim.server.unserved.add("kueue.x-k8s.io")
    run(sim, job("j", 1, pod("j", scheduler="default-scheduler"), labels={KUEUE: "q"}, suspend=True))
    run(sim, MANAGED, seconds=30)
    assert running(sim) == {"j": 1}


def test_other_schedulers_pods_are_not_charged_to_the_default_queue(sim):
    run(sim, local_queue("default", "q"))
    run(
        sim,
        pod("p", scheduler="default-scheduler"),
        pod("named", scheduler="default-scheduler", labels={KUEUE: "q"}),
    )
    run(sim, MANAGED, seconds=30)
    assert (charge(sim.get("p")), usage(sim, "q")) == (None, 1)


@pytest.mark.parametrize("method", ["GET", "PATCH", "DELETE"])
def test_a_failing_server_only_delays_it(sim, method):
    in_kueue(sim, "j")
    until = sim.now + 40

    def fate(call):
        fails = (call.kind.name, call.method) == ("Workload", method) and sim.now < until
        return Fate.refuse(503) if fails else None

    sim.fate = fate
    run(sim, MANAGED, seconds=200)
    assert (running(sim), workloads(sim)) == ({"j": 1}, [])


def test_a_missing_right_is_reported_on_the_job(sim):
    in_kueue(sim, "j")
    sim.fate = lambda call: Fate.refuse(403) if call.kind.group == "kueue.x-k8s.io" else None
    run(sim, MANAGED, seconds=60)
    assert running(sim) == {"j": 1}
    assert sim.events("Job/j", reason="KueueWorkloadLeft")
