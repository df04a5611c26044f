"""Gangs that do not start in time, and the nodes that have failed them."""

from itertools import pairwise

import pytest

from muster.offline import Fate
from tests.support import dialects, operators, quotas
from tests.support.bad_nodes import stored_suspects, with_fault
from tests.support.builders import ZONE, job, node, pod
from tests.support.defrag import evicted
from tests.support.defrag import running as movable
from tests.support.groups import GROUP, gang, pod_group, state, status
from tests.support.jobs import queue, queued
from tests.support.scenarios import CRASHES, NO_REVEAL, nodes_of, run, unharmed, work

TIMEOUT = 30
DOWN = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
UP = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


@pytest.fixture
def start(make_sim):
    def start(nodes=4, gangs=(), zones=1, **faults):
        gangs = {"startTimeoutSeconds": TIMEOUT, "nodeLostSeconds": 60, **dict(gangs)}
        sim = make_sim({**NO_REVEAL, "gangs": gangs}, check_when_settled=True)
        run(sim, *queue(), *(node(f"n{n}", zone=f"z{n * zones // nodes}") for n in range(nodes)))
        for name, fault in faults.items():
            sim.patch(f"Node/{name}", with_fault(fault))
        return sim

    return start


def member(**options):
    return pod("g", 4, labels={GROUP: "g"}, restartPolicy="Never", **options)


def plain_job(size=2, retries=99, **spec):
    return [pod_group("g", size, **spec), job("g", size, member(), backoffLimit=retries)]


def whole_node():
    return operators.template(4)


FORMS = {
    "Job": lambda: plain_job(retries=0),
    "Job that may not fail": lambda: plain_job(retries=0, memberFailurePolicy="FailGroup"),
    "queued Job": lambda: [pod_group("g", 2), queued("g", 2, member(), backoffLimit=0)],
    "counted Job": lambda: work("gang job", "g", 2, 4, "q"),
    "PyTorchJob": lambda: [operators.pytorch_job("g", 1, whole_node(), master=whole_node())],
    "JobSet": lambda: [operators.job_set("g", operators.replicated("w", 2, whole_node()))],
    "Workload": lambda: [dialects.workload("g", dialects.pod_set("w", 2, pod("g", 4)))],
}


def runs_on(sim, name="g"):
    pods = (each for each in sim.list("Pod") if each["metadata"]["name"].startswith(f"{name}-"))
    return sorted(each["spec"]["nodeName"] for each in pods if each["status"]["phase"] == "Running")


def timeouts(sim):
    return sim.events(reason="StartTimeout")


@pytest.mark.parametrize("form", FORMS)
def test_work_that_does_not_start_begins_again_on_other_nodes(start, form):
    sim = start(n0="hang")
    run(sim, *FORMS[form](), seconds=TIMEOUT - 1)
    assert (nodes_of(sim, "g"), runs_on(sim)) == (["n0", "n1"], ["n1"])
    sim.advance(20)
    assert runs_on(sim) == ["n1", "n2"]
    assert (stored_suspects(sim), sim.metric("muster_suspect_nodes")) == (["n0"], 1)
    (event,) = sim.events("Node/n0", reason="SuspectNode")
    assert "did not start" in event["note"]
    assert not sim.find("Job/g") or unharmed(sim, "g")
    before = sim.placed()
    sim.advance(10 * TIMEOUT)
    assert sim.placed() == before


@CRASHES
@pytest.mark.parametrize("form", ["Job", "queued Job"])
def test_a_new_leader_finishes_the_restart(start, form, crash):
    sim = start(n0="hang")
    run(sim, *FORMS[form](), seconds=TIMEOUT - 1)
    run(sim, seconds=4 * TIMEOUT, crash=crash)
    assert runs_on(sim) == ["n1", "n2"]
    assert unharmed(sim, "g")


def test_a_new_leader_keeps_the_clock(start):
    sim = start(n0="hang")
    run(sim, *plain_job(), seconds=TIMEOUT - 5)
    sim.restart()
    sim.advance(10)
    assert (status(sim, "g")["attempt"], stored_suspects(sim)) == (2, ["n0"])


def test_without_a_timeout_it_waits(start):
    sim = start(gangs={"startTimeoutSeconds": None}, n0="hang")
    run(sim, *plain_job(), seconds=3600)
    assert (state(sim, "g"), stored_suspects(sim)) == (("Bound", "Bound"), [])


@pytest.mark.parametrize(
    "objects",
    [gang("g", 3, 4, min_count=2), [*gang("g", 3, 4)[1:], pod_group("g")], work("job", "g", 3, 4, "q")],
    ids=["above minCount", "basic", "no gang"],
)
def test_pods_that_hold_up_nobody_may_be_slow(start, objects):
    sim = start(n0="hang")
    run(sim, *objects, seconds=10 * TIMEOUT)
    assert (runs_on(sim), nodes_of(sim, "g")) == (["n1", "n2"], ["n0", "n1", "n2"])
    assert not timeouts(sim) + sim.events(reason="Requeued")


def test_a_node_that_is_down_for_a_while_is_no_start_timeout(start):
    sim = start()
    run(sim, *plain_job())
    sim.patch("Node/n0", DOWN)
    sim.advance(TIMEOUT + 10)
    sim.patch("Node/n0", UP)
    sim.advance(100)
    assert (status(sim, "g")["attempt"], stored_suspects(sim)) == (1, [])


def test_a_replacement_has_the_whole_time_to_start(start):
    sim = start()
    run(sim, *plain_job(), seconds=500)
    sim.patch("Node/n0", with_fault("hang"))
    sim.finish(next(name for name, at in sim.placed().items() if at == "n0"), failed=True)
    assert sim.advance(60, until=lambda: len(sim.placed()) == 2)
    sim.advance(TIMEOUT - 1)
    assert not timeouts(sim)
    sim.advance(20)
    assert (len(timeouts(sim)), runs_on(sim)) == (1, ["n1", "n2"])


def test_the_backoff_doubles_until_it_runs(start):
    sim = start(2, n0="hang")
    run(sim, *plain_job(), seconds=0)
    times = []
    for count in range(1, 6):
        assert sim.advance(200, until=lambda count=count: len(timeouts(sim)) == count)
        times.append(sim.now)
        sim.restart()
    assert [round(later - earlier - TIMEOUT) for earlier, later in pairwise(times)] == [2, 4, 8, 16]
    sim.patch("Node/n0", with_fault(None))
    sim.advance(40)
    assert (state(sim, "g")[0], "backoff" in status(sim, "g")) == ("Running", False)


def test_a_queued_job_backs_off_too(start):
    sim = start(2, n0="hang")
    run(sim, *FORMS["PyTorchJob"](), seconds=1000)
    assert len(sim.events(reason="Requeued")) == 5


def test_a_workload_that_never_starts_spends_its_retries(start):
    sim = start(2, n0="hang")
    run(sim, *FORMS["Workload"](), seconds=1000)
    assert sim.get("Workload/g")["status"]["reason"] == "RetriesExhausted"


@pytest.mark.parametrize("policy", ["RestartMember", "RestartGroup"])
def test_a_member_that_is_refused_does_not_return_to_its_node(start, policy):
    sim = start(n0="refuse")
    run(sim, *plain_job(memberFailurePolicy=policy), seconds=60)
    assert (runs_on(sim), stored_suspects(sim)) == (["n1", "n2"], ["n0"])
    assert sim.metric("muster_node_faults_total", reason="Refused") == 1
    assert sum(each["spec"].get("nodeName") == "n0" for each in sim.list("Pod")) == 1


@pytest.mark.parametrize("form", ["Job", "PyTorchJob"])
def test_nor_does_an_admitted_jobs_though_its_room_is_held_there(start, form):
    sim = start(n0="refuse")
    rule = {"kueue.x-k8s.io/podset-required-topology": ZONE}
    of = operators.template(4, annotations=rule)
    made = {
        "Job": queued("g", 2, pod("g", 4, annotations=rule), backoffLimit=9),
        "PyTorchJob": operators.pytorch_job("g", 2, of, master=None),
    }
    run(sim, made[form], seconds=60)
    assert (runs_on(sim), stored_suspects(sim)) == (["n1", "n2"], ["n0"])


@pytest.mark.parametrize("make", [job, queued])
@pytest.mark.parametrize("asked", [{"required": ZONE}, {"slices": {"required": ZONE, "size": 2}}])
def test_a_gang_leaves_a_domain_in_which_only_a_refusing_node_is_left(start, make, asked):
    sim = start(zones=2, n0="refuse")
    run(sim, pod_group("g", 2, topology=asked), make("g", 2, member(), backoffLimit=2), seconds=60)
    assert runs_on(sim) == ["n2", "n3"]


@pytest.mark.parametrize("end", ["expires", "is uncordoned"])
def test_with_nowhere_to_go_its_replacement_waits_until_the_suspicion_ends(start, end):
    sim = start(2, {"suspectNodeSeconds": 200}, n0="refuse")
    run(sim, *plain_job(retries=2), seconds=100)
    assert (runs_on(sim), sim.get("Job/g")["status"]["failed"]) == (["n1"], 2)
    sim.patch("Node/n0", with_fault(None))
    if end == "is uncordoned":
        for value in (True, False):
            sim.patch("Node/n0", {"spec": {"unschedulable": value}})
    sim.advance(110 if end == "expires" else 10)
    assert (runs_on(sim), status(sim, "g")["attempt"]) == (["n0", "n1"], 1)


def suspect(sim, name):
    """Has the node refuse a gang's member, and then mends it."""
    sim.patch(f"Node/{name}", with_fault("refuse"))
    run(sim, *gang(f"on{name}", 1, nodeSelector={"kubernetes.io/hostname": name}))
    sim.patch(f"Node/{name}", with_fault(None))


def test_a_lost_node_is_suspect_when_it_is_back(start):
    sim = start()
    run(sim, *plain_job(), seconds=5)
    sim.patch("Node/n0", DOWN)
    sim.advance(61)
    sim.patch("Node/n0", UP)
    sim.advance(60)
    assert (runs_on(sim), stored_suspects(sim)) == (["n1", "n2"], ["n0"])


@pytest.mark.parametrize("restarts", [False, True])
def test_it_is_tried_last_for_as_long_as_it_is_suspect(start, restarts):
    sim = start(3, {"suspectNodeSeconds": 1000})
    suspect(sim, "n0")
    sim.advance(900)
    if restarts:
        sim.restart()
    run(sim, *gang("a", 2, 3))
    run(sim, pod("b-0"), pod("b-1"), pod("b-2"))
    assert (nodes_of(sim, "a"), nodes_of(sim, "b")) == (["n1", "n2"], ["n0", "n1", "n2"])
    assert len(sim.events(reason="SuspectNode")) == 1
    run(sim, node("n3"), seconds=100)
    run(sim, pod("c-0"))
    assert (nodes_of(sim, "c"), sim.metric("muster_suspect_nodes")) == (["n0"], 0)


def test_the_node_that_failed_longest_ago_is_used_first(start):
    sim = start()
    for name in ("n2", "n0", "n1"):
        suspect(sim, name)
    run(sim, *gang("g", 2, 4))
    assert nodes_of(sim, "g") == ["n2", "n3"]


@pytest.mark.parametrize("rule", ["required", "preferred"])
def test_another_domain_comes_before_a_suspect_node(start, rule):
    sim = start(5, zones=2)
    suspect(sim, "n3")
    run(sim, *gang("g", 2, 4, spec={"topology": {rule: ZONE}}))
    assert nodes_of(sim, "g") == ["n0", "n1"]
    run(sim, *gang("h", 2, 4, spec={"topology": {"required": ZONE}}))
    assert nodes_of(sim, "h") == ["n3", "n4"]


def test_another_flavor_comes_before_a_suspect_node(start):
    sim = start(2, zones=2)
    suspect(sim, "n0")
    flavors = [quotas.flavor(name, nodeLabels={ZONE: name}) for name in ("z0", "z1")]
    both = [quotas.group(z0={"cpu": 8}, z1={"cpu": 8})]
    run(sim, *flavors, *quotas.tenant("t", both), *work("gang", "g", 2, 1, "t"))
    assert nodes_of(sim, "g") == ["n1", "n1"]


def test_work_that_waits_is_not_told_of_suspect_nodes_and_nobody_is_stopped_to_avoid_one(start):
    sim = start(2)
    suspect(sim, "n0")
    run(sim, pod("low", 4), *gang("big", 3, 4, priority=9), pod("huge", 9))
    assert not any("failed" in text for text in [*sim.pending().values(), status(sim, "big")["message"]])
    run(sim, pod("high", 4, priority=5))
    assert sim.placed() == {"low": "n1", "high": "n0"}


def test_nothing_is_moved_onto_it(start):
    sim = start(2)
    suspect(sim, "n1")
    run(sim, *movable("web", "n0"), pod("fixed", node="n1"), seconds=200)
    assert evicted(sim) == []
    sim.patch("Node/n1", {"spec": {"unschedulable": True}})
    sim.patch("Node/n1", {"spec": {"unschedulable": False}})
    sim.advance(200)
    assert (evicted(sim), stored_suspects(sim)) == (["web-0"], [])


def test_a_job_that_crashes_makes_no_node_suspect(start):
    sim = start()
    crashes = {"sandbox.muster.dev/run-seconds": "1", "sandbox.muster.dev/exit-code": "1"}
    run(sim, pod_group("g", 2), job("g", 2, member(annotations=crashes), backoffLimit=99), seconds=600)
    assert sim.get("Job/g")["status"]["failed"] > 4
    assert sim.events(reason="SuspectNode") == []


@pytest.mark.parametrize("fault", ["hang", "refuse"])
@pytest.mark.parametrize("size", [1, 2, 4])
def test_a_job_that_fails_everywhere_alone_avoids_those_nodes(start, fault, size):
    sim = start(12, **{f"n{n}": fault for n in range(8)})
    run(sim, *plain_job(size, memberFailurePolicy="RestartGroup"), seconds=0)
    most = 0
    for _ in range(100):
        sim.advance(20)
        most = max(most, len(stored_suspects(sim)))
    assert most <= max(size // 2, 1)
    assert (len(runs_on(sim)), stored_suspects(sim)) == (size, [])
    run(sim, pod("other"))
    assert sim.node_of("other") == "n0"


def test_a_refusal_while_nobody_leads_is_found(start):
    sim = start()
    run(sim, *gang("g", 1, node="n0"), seconds=0)
    sim.restart(leading=False)
    sim.patch("g-0", {"status": {"phase": "Failed", "reason": "OutOfnvidia.com/gpu"}})
    sim.advance(5)
    sim.restart()
    sim.settle()
    assert stored_suspects(sim) == ["n0"]


def test_the_record_outlasts_a_server_in_trouble(start):
    sim = start()
    suspect(sim, "n0")
    sim.fate = lambda call: Fate.refuse(503) if call.kind.name == "Lease" else None
    sim.restart()
    suspect(sim, "n1")
    sim.fate = None
    sim.advance(60)
    assert stored_suspects(sim) == ["n0", "n1"]


def test_zero_seconds_turns_it_off(start):
    sim = start(gangs={"suspectNodeSeconds": 0})
    suspect(sim, "n0")
    run(sim, pod("p"))
    assert (sim.node_of("p"), sim.list("Lease")) == ("n0", [])
