"""Operators' jobs, with a stand-in for their operators."""

import json

import pytest
import yaml
from click.testing import CliRunner

from muster.cli import main
from muster.model.job_kind import built_in
from muster.offline.values import reference_to
from muster.web.overview import overview
from tests.support import operators as shapes
from tests.support import quotas
from tests.support.builders import ZONE, job, manifest, namespace, node, pod
from tests.support.groups import GROUP, pod_group
from tests.support.jobs import queue
from tests.support.manual import OPERATOR_RECIPES
from tests.support.operators import SIMULATION, is_suspended, record, replicated, template
from tests.support.scenarios import CRASHES, NO_REVEAL, ever_bound, finish_all, nodes_of, run, running, usage

PREEMPTS = {"preemption": {"withinClusterQueue": "LowerPriority"}}
# Each has three pods of 1 CPU.
KINDS = {
    "JobSet": lambda name, of: shapes.job_set(name, replicated("lead", 1, of), replicated("work", 2, of)),
    "PyTorchJob": lambda name, of: shapes.pytorch_job(name, 2, of, master=of),
    "MPIJob": lambda name, of: shapes.mpi_job(name, 2, of),
    "RayJob": lambda name, of: shapes.ray_job(name, 1, of),
    "RayCluster": lambda name, of: shapes.ray_cluster(name, 2, of),
    "Simulation": lambda name, of: shapes.simulation(name, 3, of),
}


@pytest.fixture
def start(make_sim):
    def start(cpu=4, nodes=1, size=16, config=NO_REVEAL, **options):
        sim = make_sim({**config, "jobKinds": [SIMULATION]}, check_when_settled=True, **options)
        run(sim, *queue(cpu=cpu, **PREEMPTS), *(node(f"n{n}", size, zone=f"z{n % 2}") for n in range(nodes)))
        return sim

    return start


def other(name, cpu=1, **options):
    return quotas.queued(name, "q", cpu, **options)


def notes(sim, target, reason):
    return " | ".join(event["note"] for event in sim.events(target, reason=reason))


def stop_the_operator(sim):
    sim._controllers.remove(sim.operators)


def owned_by(owner, made):
    made["metadata"]["ownerReferences"] = [reference_to(owner)]
    return made


@CRASHES
@pytest.mark.parametrize("kind", KINDS)
def test_one_life(start, kind, crash):
    sim = start()
    run(sim, other("first", 2))
    run(sim, KINDS[kind]("j", template()))
    assert (is_suspended(sim.get(f"{kind}/j")), len(sim.list("Pod"))) == (True, 1)
    assert "too little unused quota" in notes(sim, f"{kind}/j", "Waiting")

    sim.finish("first")
    run(sim, seconds=10, crash=crash)
    assert (running(sim), usage(sim, "q")) == ({"j": 3}, 3)

    run(sim, other("later", 2))
    run(sim, other("urgent", 3, priority=9), seconds=10, crash=crash)
    assert (is_suspended(sim.get(f"{kind}/j")), running(sim)) == (True, {"urgent": 1})
    assert not [sent for sent in sim.calls if sent.call.subresource == "eviction" and not sent.call.dry_run]

    sim.finish("urgent")
    run(sim, seconds=10)
    assert running(sim) == {"j": 3}, "it kept its place ahead of later work"
    if kind == "RayCluster":
        sim.delete(f"{kind}/j")
    finish_all(sim, "j")
    assert (running(sim), usage(sim, "q"), sim.cluster.holds) == ({"later": 1}, 2, {})


def test_it_waits_for_nodes_for_every_pod_set(start):
    sim = start(cpu=99, nodes=2, size=4)
    run(sim, shapes.mpi_job("j", 2, template(3), launcher=template(2)))
    assert is_suspended(sim.get("MPIJob/j"))
    run(sim, node("n9", 2))
    assert nodes_of(sim, "j") == ["n0", "n1", "n9"]


@pytest.mark.parametrize("restart", [False, True])
def test_a_late_pod_keeps_its_room_for_as_long_as_the_others_take(start, restart):
    sim = start(cpu=3, kubelets=False)
    run(sim, shapes.mpi_job("j"))
    run(sim, other("rival"), seconds=1000)
    if restart:
        sim.restart()
    sim.advance(1000)
    assert running(sim) == {"j": 2}
    for name in ("j-worker-0", "j-worker-1"):
        sim.patch(name, {"status": {"phase": "Running"}})
    sim.settle()
    assert running(sim) == {"j": 3}


def test_a_gang_of_all_its_pods_does_not_wait_for_the_late_ones_and_keeps_its_domain(start):
    sim = start(cpu=9, nodes=4, size=2)
    run(
        sim,
        pod_group("g", 3, topology={"required": ZONE}),
        shapes.mpi_job("j", 2, template(labels={GROUP: "g"})),
    )
    used = set(nodes_of(sim, "j"))
    assert running(sim) == {"j": 3}
    assert used in ({"n0", "n2"}, {"n1", "n3"})
    for name in used:
        sim.patch(f"Node/{name}", {"spec": {"unschedulable": True}})
    sim.remove("j-worker-0")
    sim.advance(5)
    assert "outside the group's topology.kubernetes.io/zone domain" in sim.pending()["j-worker-0"]


@pytest.mark.parametrize("full", [False, True])
def test_each_of_a_job_sets_pod_sets_gets_a_domain_of_its_own(start, full):
    sim = start(cpu=9, nodes=4, size=1)
    stop_the_operator(sim)
    run(sim, *(other(f"low-{n}") for n in range(4 * full)))
    of = template(priority=9, annotations={"kueue.x-k8s.io/podset-required-topology": ZONE})
    run(sim, shapes.job_set("j", replicated("a", 2, of), replicated("b", 2, of)), seconds=10)
    assert {each["domain"] for each in record(sim.get("JobSet/j"))["podSets"].values()} == {"z0", "z1"}


def test_a_restart_keeps_the_room_against_work_of_a_higher_priority(start):
    sim = start(cpu=3, termination="grace")
    run(sim, KINDS["JobSet"]("j", template()))
    run(sim, other("rival", priority=9, preemptionPolicy="Never"))
    stop_the_operator(sim)
    for name in list(sim.placed()):
        sim.delete(name)
    sim.advance(90)
    assert running(sim) == {}
    sim.operators.reconcile()
    sim.advance(1)
    assert (running(sim), sim.events("JobSet/j", reason="Requeued")) == ({"j": 3}, [])


def test_room_is_given_back_if_the_operator_makes_no_pod(start):
    sim = start(cpu=3)
    stop_the_operator(sim)
    run(sim, KINDS["JobSet"]("j", template()))
    run(sim, other("next"), seconds=125)
    assert running(sim) == {"next": 1}
    assert "none of its pods was created" in notes(sim, "JobSet/j", "Requeued")


def test_a_job_that_cannot_replace_a_pod_gives_up_the_rest(start):
    sim = start(cpu=9, nodes=2, size=1)
    run(sim, shapes.simulation("j"))
    sim.patch("Node/n0", {"spec": {"unschedulable": True}})
    sim.finish(next(name for name, on in sim.placed().items() if on == "n0"), failed=True)
    sim.advance(590)
    assert running(sim) == {"j": 1}
    sim.advance(20)
    assert (running(sim), is_suspended(sim.get("Simulation/j"))) == ({}, True)


def test_quota_is_freed_as_parts_end(start):
    sim = start(cpu=3)
    run(sim, KINDS["JobSet"]("j", template()))
    run(sim, other("next", 2))
    sim.finish("j-work-0")
    sim.finish("j-work-1")
    sim.advance(1)
    assert running(sim) == {"j": 1, "next": 1}


def test_pods_that_come_through_child_jobs_are_charged_once_and_use_the_room(start):
    sim = start(cpu=3)
    stop_the_operator(sim)
    run(sim, other("first"))
    run(sim, KINDS["JobSet"]("j", template()))
    for name, pods in (("lead", 1), ("work", 2)):
        of = pod("p", labels={"jobset.sigs.k8s.io/replicatedjob-name": name})
        child = job(f"j-{name}", pods, of, labels={"muster.dev/queue": "q"}, suspend=True)
        run(sim, owned_by(sim.get("JobSet/j"), child))
    run(sim, other("rival"))
    sim.finish("first")
    sim.delete("rival")
    run(sim, other("second"))
    assert [each["spec"]["suspend"] for each in sim.list("Job")] == [True, True], "those are the operator's"
    sim.lag = lambda kind: 3 if kind == "Job.batch" else 0
    for each in sim.list("Job"):
        sim.patch(each, {"spec": {"suspend": False}})
    sim.advance(10)
    assert (running(sim), usage(sim, "q"), sim.cluster.holds) == ({"j": 3}, 3, {})
    assert not any(record(each) for each in sim.list("Job"))


def test_sparks_executors_belong_to_their_job_through_the_driver(start):
    sim = start(cpu=3)
    stop_the_operator(sim)
    sizes = {"cores": 1, "memory": "1g", "schedulerName": "muster"}
    spec = {"suspend": True, "driver": sizes, "executor": {"instances": 2, **sizes}}
    made = manifest("sparkoperator.k8s.io/v1beta2", "SparkApplication", "j", namespace="default", spec=spec)
    made["metadata"]["labels"] = {"muster.dev/queue": "q"}
    run(sim, made)
    run(sim, owned_by(sim.get(made), pod("j-driver", 1, "1408Mi", labels={"spark-role": "driver"})))
    run(sim, other("rival"), seconds=500)
    for n in (1, 2):
        run(sim, owned_by(sim.get("j-driver"), pod(f"j-{n}", 1, "1408Mi", labels={"spark-role": "executor"})))
    assert (running(sim), sim.cluster.holds.keys() - {sim.get("rival")["metadata"]["uid"]}) == (
        {"j": 3},
        set(),
    )
    run(sim, other("urgent", priority=9))
    assert is_suspended(sim.get(made))


def test_pods_with_no_role_label_go_to_the_pod_set_that_they_are_like(make_sim):
    second = {"name": "helper", "template": "spec.helper"}
    sim = make_sim({"jobKinds": [SIMULATION | {"podSets": [*SIMULATION["podSets"], second]}]})
    stop_the_operator(sim)
    run(sim, *queue(cpu=5), node("n", 9), shapes.simulation("j", helper=template(3)))
    run(sim, owned_by(sim.get("Simulation/j"), pod("j-big", 3)))
    ((hold,),) = [sim.cluster.holds.values()]
    assert [each.pod.shape.requests["cpu"] for each in hold.placements] == [1000, 1000]


def test_a_train_job_waits_for_its_runtime(start):
    sim = start(cpu=9)
    runtime, made = (each for name, each in OPERATOR_RECIPES if name == "trainjob.yaml")
    run(sim, *queue("research"), *(node(f"gpu{n}", gpu=8) for n in (1, 2)), made)
    assert "TrainingRuntime torch does not exist" in notes(sim, "TrainJob/finetune", "Waiting")
    run(sim, runtime)
    assert running(sim) == {"finetune": 2}


def test_a_ray_jobs_cluster_is_not_admitted_again(start):
    sim = start(cpu=9)
    run(sim, shapes.ray_job("j"))
    run(sim, owned_by(sim.get("RayJob/j"), shapes.ray_cluster("part")), seconds=10)
    assert (is_suspended(sim.get("RayCluster/part")), usage(sim, "q")) == (True, 4)


def test_growth_queues_behind_earlier_work(start):
    sim = start(cpu=4)
    run(sim, other("first"))
    run(sim, shapes.simulation("j", 3))
    run(sim, other("earlier"))
    sim.patch("Simulation/j", {"spec": {"replicas": 4}})
    run(sim)
    sim.finish("first")
    run(sim)
    assert running(sim) == {"j": 3, "earlier": 1}
    sim.finish("earlier")
    run(sim)
    assert running(sim) == {"j": 4}


def test_what_it_gives_up_by_scaling_down_goes_to_others(start):
    sim = start(cpu=3)
    run(sim, shapes.simulation("j", 3))
    run(sim, other("next", 2))
    sim.patch("Simulation/j", {"spec": {"replicas": 1}})
    run(sim)
    assert (running(sim), record(sim.get("Simulation/j"))["pods"]) == ({"j": 1, "next": 1}, 1)


def test_an_elastic_job_starts_small_gives_up_workers_and_is_suspended_at_its_minimum(start):
    sim = start(cpu=4)
    run(sim, shapes.pytorch_job("j", 6, master=None, elasticPolicy={"minReplicas": 2}))
    assert running(sim) == {"j": 4}
    run(sim, other("a", 2, priority=9), seconds=10)
    assert running(sim) == {"j": 2, "a": 1}
    run(sim, other("b", 1, priority=9), seconds=10)
    assert (running(sim), is_suspended(sim.get("PyTorchJob/j"))) == ({"a": 1, "b": 1}, True)


def test_each_pod_set_keeps_its_own_flavor(make_sim):
    sim = make_sim(NO_REVEAL, check_when_settled=True)
    flavors = [quotas.flavor(name, nodeLabels={ZONE: name}) for name in ("a", "b")]
    tenant = quotas.tenant("q", [quotas.group(a={"cpu": 1}, b={"cpu": 4})])
    run(sim, *flavors, *tenant, node("na", 8, zone="a"), node("nb", 8, zone="b"))
    run(sim, shapes.mpi_job("j", 2, template(2), launcher=template(1)))
    assert sim.placed() == {"j-launcher-0": "na", "j-worker-0": "nb", "j-worker-1": "nb"}


def test_ranks_take_the_places_that_were_planned_side_by_side(start):
    sim = start(cpu=9, nodes=2, size=2)
    stop_the_operator(sim)
    run(sim, shapes.pytorch_job("j", 4, master=None))
    for rank in (3, 0, 2, 1):
        made = pod(f"w{rank}", labels={"training.kubeflow.org/replica-index": str(rank)})
        run(sim, owned_by(sim.get("PyTorchJob/j"), made))
    assert sim.node_of("w0") == sim.node_of("w1") != sim.node_of("w2") == sim.node_of("w3")


def test_pods_larger_than_their_template_send_it_back_to_wait_at_their_size(start):
    sim = start(cpu=3)

    def add_sidecar(new, dry_run):
        if not dry_run:
            new["spec"]["containers"].append(
                {"name": "s", "image": "s", "resources": {"requests": {"cpu": "1"}}}
            )

    sim.set_webhook(add_sidecar)
    run(sim, shapes.simulation("j"), seconds=100)
    assert (is_suspended(sim.get("Simulation/j")), ever_bound(sim)) == (True, [])
    run(sim, *queue(cpu=4), seconds=10)
    assert running(sim) == {"j": 2}


def test_a_persons_suspension_stands(start):
    sim = start()
    run(sim, shapes.simulation("j"))
    sim.patch("Simulation/j", {"spec": {"suspend": True}})
    run(sim, seconds=60)
    sim.restart()
    run(sim, seconds=60)
    assert (is_suspended(sim.get("Simulation/j")), running(sim)) == (True, {})


def test_a_job_that_was_never_suspended_is_still_preempted_whole(start):
    sim = start(cpu=3)
    run(sim, shapes.simulation("j", 3, suspend=False))
    run(sim, other("urgent", priority=9), seconds=10)
    assert running(sim) == {"urgent": 1}
    sim.finish("urgent")
    run(sim, seconds=10)
    assert running(sim) == {"j": 3}


@pytest.mark.parametrize(
    "made",
    [
        shapes.ray_job("j", shutdownAfterJobFinishes=False),
        shapes.ray_job("j", clusterSelector={"a": "b"}),
        shapes.simulation("j", labels={}),
        shapes.simulation("j", of=template(scheduler="default-scheduler")),
    ],
    ids=["cannot be suspended", "has no cluster", "has no queue", "is another scheduler's"],
)
def test_what_is_left_alone(start, made):
    sim = start()
    run(sim, made, seconds=10)
    assert [sent for sent in sim.calls if sent.call.kind.name == made["kind"]] == []


def test_in_a_managed_namespace_its_templates_need_not_name_muster(start):
    sim = start()
    run(sim, shapes.simulation("j", of=template(scheduler="default-scheduler")))
    run(sim, namespace("default", {"muster.dev/managed": "true"}))
    assert not is_suspended(sim.get("Simulation/j"))


def test_a_resource_quota_must_have_room_for_all_pod_sets_together(start):
    sim = start(cpu=9)
    limit = manifest("v1", "ResourceQuota", "r", namespace="default", spec={"hard": {"pods": "2"}})
    run(sim, limit, shapes.mpi_job("j"))
    assert "ResourceQuota r has too little left" in notes(sim, "MPIJob/j", "Waiting")


def test_it_is_shown_to_autoscalers_and_then_starts_whole(start):
    sim = start(cpu=9, size=2, config={})
    run(sim, KINDS["JobSet"]("j", template()), seconds=130)
    assert (len(sim.pending()), running(sim)) == (3, {})
    run(sim, node("more", 1), seconds=10)
    assert running(sim) == {"j": 3}


def test_its_maximum_execution_time_is_enforced_across_leaders(start):
    sim = start()
    labels = {"muster.dev/queue": "q", "kueue.x-k8s.io/max-exec-time-seconds": "100"}
    run(sim, shapes.simulation("j", labels=labels), seconds=90)
    sim.restart()
    sim.advance(5)
    assert running(sim) == {"j": 2}
    sim.advance(10)
    assert (running(sim), is_suspended(sim.get("Simulation/j"))) == ({}, True)


def test_an_unreadable_job_is_told_why_and_the_page_names_its_kind(start):
    sim = start()
    run(sim, shapes.simulation("j", replicas="many"))
    assert "cannot read this Simulation: spec.replicas" in notes(sim, "Simulation/j", "Waiting")
    assert [each["name"] for each in overview(sim.core)["queues"]["gated"]["first"]] == [
        "Simulation default/j"
    ]
    sim.patch("Simulation/j", {"spec": {"replicas": 1}})
    run(sim)
    assert running(sim) == {"j": 1}


def test_the_manual_has_a_recipe_for_each_built_in_kind_and_simulate_runs_them():
    recipes = [each for _, each in OPERATOR_RECIPES]
    setting = [*queue("research"), *(node(f"n{n}", 64, "512Gi", 8) for n in range(16))]
    done = CliRunner().invoke(
        main, ["simulate", "-", "-o", "json"], input=yaml.safe_dump_all(setting + recipes)
    )
    outcome = json.loads(done.stdout)
    resumed = {key.split()[0] for key, line in outcome["jobs"].items() if line.startswith("resumed with")}
    assert (resumed, outcome["pending"], outcome["warnings"]) == ({each.kind for each in built_in()}, {}, [])
