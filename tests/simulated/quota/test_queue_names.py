"""Every pod is charged once, to the right queue, however it got its queue or its node."""

import msgspec
import pytest

from muster.controllers.jobs.tracked import Tracked
from muster.framework import Job
from muster.offline import Fate
from muster.offline.values import reference_to
from tests.support import devices
from tests.support.builders import GPU, deployment, job, manifest, node, pod
from tests.support.dialects import volcano
from tests.support.groups import member, pod_group
from tests.support.quotas import flavor, local_queue, tenant
from tests.support.scenarios import QUEUE, ever_bound, run, running, usage, work

KUEUE = "kueue.x-k8s.io/queue-name"
VOLCANO = "scheduling.volcano.sh/queue-name"
RESTART = pytest.mark.parametrize("restart", [False, True], ids=["steady", "restart"])
API_VERSIONS = {"CronJob": "batch/v1", "Study": "example.com/v1", "Trial": "example.com/v1"}


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    run(sim, node("n1", 9), flavor(), *tenant("q", 2), *tenant("roomy", 9))
    return sim


def owners(chain, name="w", count=4, of=None, **marks):
    """Each kind of the chain controls the next, and only the first has the marks."""
    made = []
    for kind in chain.split():
        if kind == "Job":
            level = [job(name, count, of)]
        elif kind == "Pod":
            level = work("pods", name, count)
        elif kind in API_VERSIONS:
            level = [manifest(API_VERSIONS[kind], kind, name, namespace="default")]
        else:
            level = [deployment(name, count, of) | {"kind": kind}]
        for each in level if made else ():
            above = made[-1]
            reference = {"apiVersion": above["apiVersion"], "kind": above["kind"], "name": name}
            each["metadata"]["ownerReferences"] = [
                {**reference, "uid": above["metadata"]["uid"], "controller": True}
            ]
        level[0]["metadata"] |= {"uid": f"uid-{name}-{kind}", **({} if made else marks)}
        made += level
    return made


CHAINS = pytest.mark.parametrize(
    "chain",
    [
        "Job",
        "Deployment",
        "StatefulSet",
        "ReplicaSet",
        "CronJob Job",
        "Study Pod",
        "Study Trial Job",
        "Study Deployment",
    ],
)


@CHAINS
@pytest.mark.parametrize("key", [QUEUE, KUEUE])
def test_a_queue_label_on_any_owner_reaches_its_pods(sim, chain, key):
    run(sim, *owners(chain, labels={key: "q"}), seconds=90)
    assert (len(ever_bound(sim)), usage(sim, "q")) == (2, 2)
    sim.restart()
    sim.advance(90)
    assert (running(sim), usage(sim, "q")) == ({"w": 2}, 2)


def test_owners_of_two_kinds_share_one_quota(sim):
    run(sim, *tenant("q", 1))
    marks = {"count": 2, "labels": {KUEUE: "q"}}
    run(sim, *owners("Deployment", "d", **marks), *owners("StatefulSet", "s", **marks), seconds=15)
    assert len(ever_bound(sim)) == 1


@CHAINS
def test_a_pod_that_is_seen_before_its_owner_is_not_bound_for_free(sim, chain):
    until = sim.now + 3
    sim.lag = lambda kind: 0 if kind == "Pod" else 3
    sim.fate = lambda call: Fate.refuse(503) if call.method == "GET" and sim.now < until else None
    run(sim, *owners(chain, labels={QUEUE: "q"}), seconds=90)
    assert (len(ever_bound(sim)), usage(sim, "q")) == (2, 2)


@pytest.mark.parametrize("chain", ["Deployment", "CronJob Job", "Study Deployment"])
def test_the_pods_own_label_wins_over_its_owners(sim, chain):
    run(sim, *owners(chain, of=pod("w", labels={QUEUE: "roomy"}), labels={QUEUE: "q"}), seconds=15)
    assert (usage(sim, "roomy"), usage(sim, "q")) == (4, 0)


def test_the_nearest_owners_label_wins(sim):
    study, middle = owners("Study Deployment", labels={QUEUE: "roomy"})
    middle["metadata"]["labels"] = {QUEUE: "q"}
    run(sim, study, middle, seconds=15)
    assert (usage(sim, "roomy"), usage(sim, "q")) == (0, 2)


def test_a_suspended_job_gets_its_queue_from_its_cron_job(sim):
    cron, made = owners("CronJob Job", count=2, labels={QUEUE: "q"})
    made["spec"]["suspend"] = True
    run(sim, cron, made, seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"w": 2}, 2)


def test_a_job_that_waits_in_its_cron_jobs_queue_says_so_itself(sim):
    cron, made = owners("CronJob Job", count=200, labels={QUEUE: "q"})
    made["spec"]["suspend"] = True
    run(sim, cron, made, seconds=15)
    assert Tracked(msgspec.convert(sim.get(made), Job)).queued, "which is how `muster release` tells"


@pytest.mark.parametrize("status", [403, 404, 503])
def test_an_owner_that_cannot_be_read_keeps_no_pod_waiting_for_good(sim, status):
    sim.fate = lambda call: Fate.refuse(status) if call.kind.group == "example.com" else None
    run(sim, *owners("Study Pod"), seconds=330)
    assert running(sim) == {"w": 4}


@RESTART
@pytest.mark.parametrize("chain", ["Job", "Deployment", "StatefulSet", "CronJob Job", "Study Pod"])
def test_orphans_keep_their_queue(sim, chain, restart):
    made = owners(chain, labels={QUEUE: "q"})
    run(sim, *made, seconds=15)
    sim.delete(made[0], orphan=True)
    if restart:
        sim.restart()
    run(sim, *work("pods", "p", 1, 1, "q"), seconds=90)
    assert (len(ever_bound(sim)), usage(sim, "q")) == (2, 2)
    run(sim, *tenant("q", 5), seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"w": 4, "p": 1}, 5)


def test_the_orphans_of_an_admitted_job_are_charged_once(sim):
    run(sim, *work("job", "j", 2, 1, "q"))
    sim.delete("Job/j", orphan=True)
    run(sim, *work("pods", "p", 2, 1, "q"), *tenant("q", 3), seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"j": 2, "p": 1}, 3)


@pytest.mark.parametrize("form", ["pods", "gang", "plain job", "Deployment"])
def test_volcanos_annotation_names_a_queue(sim, form):
    marks = {"annotations": {VOLCANO: "q"}}
    for name in ("v", "w"):
        made = (
            [deployment(name, 2, pod(name, **marks))]
            if form == "Deployment"
            else work(form, name, 2, **marks)
        )
        run(sim, *made, seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"v": 2}, 2)


@pytest.mark.parametrize("chain", ["Job", "Deployment"])
def test_volcanos_annotation_on_an_owner_reaches_its_pods(sim, chain):
    run(sim, *owners(chain, annotations={VOLCANO: "q"}), seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"w": 2}, 2)


def test_a_label_wins_over_volcanos_annotation(sim):
    run(sim, *work("pods", "p", 3, 1, "roomy", annotations={VOLCANO: "q"}))
    assert (usage(sim, "roomy"), usage(sim, "q")) == (3, 0)


@RESTART
@pytest.mark.parametrize("unlabelled", [{0}, {3}, {0, 1, 2}], ids=["oldest", "newest", "all but one"])
def test_an_unlabelled_member_does_not_free_its_gang_from_quota(sim, unlabelled, restart):
    run(sim, pod_group("g", 4))
    for index in range(4):
        run(sim, member("g", index, labels={} if index in unlabelled else {QUEUE: "q"}))
    if restart:
        sim.restart()
    sim.advance(15)
    assert running(sim) == {}
    run(sim, *tenant("q", 4), seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"g": 4}, 4)


def test_workers_that_follow_an_unlabelled_launcher_are_charged(sim):
    run(sim, pod_group("g", 1), member("g", "launcher"))
    run(sim, *(member("g", index, labels={QUEUE: "q"}) for index in range(3)), seconds=15)
    assert len(sim.placed()) in (2, 3)
    assert usage(sim, "q") == 2


def has_gpus(sim):
    run(sim, node("n1", gpu=8), node("n2", gpu=8), *tenant("q", {"cpu": 9, GPU: 8}))


def is_charged_for_gpus(sim):
    run(sim, *work("pods", "next", 1, 1, "q", gpu=8), seconds=15)
    return (usage(sim, "q", GPU), sim.node_of("next-0")) == (8, None)


@RESTART
@pytest.mark.parametrize(
    "extra", [{"ephemeral-storage": "1Mi"}, {"memory": "1Gi"}], ids=["storage", "memory"]
)
def test_a_pod_that_comes_with_its_node_is_charged_for_what_the_queue_covers(sim, extra, restart):
    has_gpus(sim)
    sim.apply(*work("pods", "p", 1, 1, "q", gpu=8, node="n1", requests=extra))
    if restart:
        sim.restart()
    assert is_charged_for_gpus(sim)
    assert any(next(iter(extra)) in event["note"] for event in sim.events("p-0"))


@RESTART
def test_a_pod_that_comes_with_its_node_is_charged_to_the_default_queue(sim, restart):
    has_gpus(sim)
    run(sim, local_queue("default", "q"))
    sim.apply(pod("p", gpu=8, node="n1"))
    if restart:
        sim.restart()
    assert is_charged_for_gpus(sim)
    assert sim.events("p")


def test_a_pod_that_ran_before_there_was_a_default_queue_stays_uncharged(sim):
    run(sim, pod("p", node="n1"), pod("bound"))
    run(sim, local_queue("default", "q"))
    sim.restart()
    sim.advance(15)
    assert usage(sim, "q") == 0


@pytest.mark.parametrize("chain", ["Job", "Deployment", "Study Job"])
def test_a_pod_that_comes_with_its_node_is_charged_to_its_owners_queue(sim, chain):
    has_gpus(sim)
    run(sim, *owners(chain, count=1, of=pod("w", gpu=8, node="n1"), labels={QUEUE: "q"}))
    assert is_charged_for_gpus(sim)


def test_a_waiting_pod_that_someone_else_binds_is_charged(sim):
    has_gpus(sim)
    run(sim, *work("pods", "p", 1, 1, "q", gpu=8, requests={"ephemeral-storage": "1Mi"}))
    sim.patch("p-0", {"spec": {"nodeName": "n1"}})
    sim.advance(2)
    assert is_charged_for_gpus(sim)


@pytest.mark.parametrize("memory", [None, "1Gi"], ids=["all covered", "memory not covered"])
def test_a_pod_that_comes_with_its_node_is_charged_for_a_claim_that_comes_later(sim, memory):
    charged = "gpu.deviceclass.resource.k8s.io/devices"
    run(sim, devices.device_class(), *devices.machine("n2", 4), *tenant("q", {"cpu": 9, charged: 2}))
    run(sim, devices.user("p", "gpus", node="n2", memory=memory, labels={QUEUE: "q"}))
    run(sim, devices.claim("gpus", 2), seconds=15)
    assert (usage(sim, "q"), usage(sim, "q", charged)) == (1, 2)


def _owned_pods(owner, count, **options):
    owner["metadata"]["uid"] = "uid-owner"
    pods = work("pods", "w", count, **options)
    for each in pods:
        each["metadata"]["ownerReferences"] = [reference_to(owner)]
    return pods


def test_an_argo_workflows_steps_wait_unbound_for_its_queue(sim):
    workflow = manifest("argoproj.io/v1alpha1", "Workflow", "w", namespace="default", labels={KUEUE: "q"})
    run(sim, workflow, *_owned_pods(workflow, 3), seconds=15)
    assert (running(sim), usage(sim, "q"), list(sim.pending())) == ({"w": 2}, 2, ["w-2"])


@pytest.mark.parametrize("named_by", ["spec.queue", "label"])
def test_a_volcano_jobs_pods_wait_unbound_for_its_queue(sim, named_by):
    """Volcano's controller copies `spec.queue`, which is `default` unless set, to the PodGroup."""
    queue, marks = ("q", {}) if named_by == "spec.queue" else ("default", {KUEUE: "q"})
    made = manifest(
        "batch.volcano.sh/v1alpha1", "Job", "w", namespace="default", labels=marks, spec={"queue": queue}
    )
    pods = _owned_pods(made, 3, annotations={"scheduling.k8s.io/group-name": "w-group"})
    run(sim, made, volcano("w-group", minMember=3, queue=queue), *pods, seconds=15)
    assert (running(sim), len(sim.pending())) == ({}, 3)
    run(sim, *tenant("q", 3), seconds=15)
    assert (running(sim), usage(sim, "q")) == ({"w": 3}, 3)
