"""Gangs that another project's object declares."""

import pytest

from muster.offline import Fate
from muster.offline.values import reference_to
from tests.support import condition, operators, quotas
from tests.support.builders import ZONE, namespace, node, pod
from tests.support.dialects import (
    COSCHEDULING,
    MANAGED,
    MUSTER,
    VOLCANO,
    assert_quiet,
    coscheduling,
    counted,
    in_coscheduling,
    in_kueue,
    in_volcano,
    native,
    native_workload,
    notes,
    volcano,
)


def in_native(name, group):
    return pod(name, schedulingGroup={"podGroupName": group})


def in_workload(name, workload, part="workers", replica=""):
    return pod(name, workloadRef={"name": workload, "podGroup": part, "podGroupReplicaKey": replica})


DIALECTS = {
    "coscheduling": (lambda count: coscheduling("g", minMember=count), in_coscheduling),
    "volcano": (lambda count: volcano("g", minMember=count), in_volcano),
    "kubernetes 1.35": (lambda count: native_workload("g", workers=count), in_workload),
    "kubernetes 1.36": (lambda count: native("v1alpha2", "g", count), in_native),
    "kubernetes 1.37": (lambda count: native("v1beta1", "g", count), in_native),
}


def phase(sim, target):
    return sim.get(target).get("status", {}).get("phase")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_group_is_awaited_kept_in_step_and_removed_with_its_source(sim, dialect):
    source, member = DIALECTS[dialect]
    sim.apply(node("n1", 2), *(member(f"p{i}", "g") for i in range(3)))
    sim.advance(5)
    assert "'g' does not exist" in sim.pending()["p0"]
    assert condition(sim.get("p0"), "PodScheduled")["reason"] != "Unschedulable"

    sim.apply(source(3))
    sim.advance(5)
    assert sim.placed() == {}
    assert condition(sim.get("p0"), "PodScheduled")["reason"] == "Unschedulable"
    assert_quiet(sim)

    sim.apply(source(2))
    sim.advance(15)
    assert len(sim.placed()) == 2
    sim.delete(source(2))
    sim.advance(5)
    assert (sim.list(MUSTER), len(sim.placed())) == ([], 2)
    assert notes(sim) == ""


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_that_is_off_means_nothing(make_sim, dialect):
    source, member = DIALECTS[dialect]
    sim = make_sim({"plugins": {"args": {"gang": {"dialects": {dialect.split()[0]: False}}}}})
    sim.apply(node("n1"), source(3), member("p", "g"))
    sim.advance(5)
    assert (sim.placed(), sim.list(MUSTER)) == ({"p": "n1"}, [])


def test_the_annotation_dialects_can_be_off_too(make_sim):
    sim = make_sim({"plugins": {"args": {"gang": {"dialects": {"minCount": False, "kueue": False}}}}})
    sim.apply(node("n1"), counted("a", 2), in_kueue("b", "g", 2))
    sim.advance(5)
    assert set(sim.placed()) == {"a", "b"}


def test_one_name_in_two_dialects_is_two_gangs(sim):
    sim.apply(node("n1"), volcano("g", minMember=2), coscheduling("g", minMember=2))
    sim.apply(in_volcano("a", "g"), in_coscheduling("b", "g"))
    sim.advance(5)
    assert (sim.placed(), len(sim.list(MUSTER))) == ({}, 2)


def test_a_source_recreated_under_its_name_gets_a_new_group(sim):
    sim.apply(node("n1"), volcano("g", minMember=2), in_volcano("a", "g"))
    sim.advance(5)
    (old,) = sim.list(MUSTER)
    sim.lag = lambda kind: 3 if kind == VOLCANO else 0
    sim.delete(f"{VOLCANO}/g")
    sim.apply(volcano("g", minMember=3))
    sim.advance(20)
    (new,) = sim.list(MUSTER)
    assert new["metadata"]["uid"] != old["metadata"]["uid"]
    assert new["metadata"]["ownerReferences"][0]["uid"] == sim.get(f"{VOLCANO}/g")["metadata"]["uid"]
    assert new["spec"]["schedulingPolicy"] == {"gang": {"minCount": 3}}


def test_volcano_is_told_inqueue_only_in_a_managed_namespace(sim):
    sim.apply(node("n1"), namespace("team"), volcano("g", "team", minMember=2, queue="default"))
    sim.advance(5)
    assert sim.calls == []
    sim.apply(namespace("team", MANAGED))
    sim.advance(5)
    assert phase(sim, f"{VOLCANO}/team/g") == "Inqueue"
    assert "queueName" not in sim.list(MUSTER)[0]["spec"]

    sim.apply(*(in_volcano(name, "g", namespace="team") for name in "ab"))
    sim.advance(5)
    assert sim.get(f"{VOLCANO}/team/g")["status"] == {"phase": "Running", "running": 2}
    sim.finish("team/a")
    sim.finish("team/b")
    sim.advance(5)
    assert sim.get(f"{VOLCANO}/team/g")["status"] == {"phase": "Completed", "running": 0, "succeeded": 2}
    assert_quiet(sim)


def test_a_group_that_volcano_is_running_is_left_alone_when_its_namespace_moves(sim):
    running = {**volcano("g", "team", minMember=1, minResources={"cpu": "2"}), "status": {"phase": "Running"}}
    theirs = in_volcano("a", "g", namespace="team", scheduler="volcano", node="n1")
    sim.apply(node("n1"), namespace("team", MANAGED), running, theirs)
    sim.advance(5)
    assert sim.calls == []


def test_a_released_namespaces_empty_group_is_removed(sim):
    sim.apply(namespace("team", MANAGED), volcano("g", "team", minMember=2))
    sim.advance(5)
    assert len(sim.list(MUSTER)) == 1
    sim.apply(namespace("team"))
    sim.advance(65)
    assert sim.list(MUSTER) == []


def test_inqueue_waits_for_room_for_min_resources(sim):
    usage = {"cpu": "6", "requests.cpu": "6", "limits.cpu": "12", "count/pods": "3", "pods": "3"}
    sim.apply(node("n1"), namespace("team", MANAGED), volcano("g", "team", minMember=3, minResources=usage))
    sim.advance(5)
    assert sim.list(MUSTER)[0]["spec"]["minResources"] == {"cpu": "6"}
    assert phase(sim, f"{VOLCANO}/team/g") == "Pending"
    sim.apply(node("n2"))
    sim.advance(15)
    assert phase(sim, f"{VOLCANO}/team/g") == "Inqueue"


def test_a_spark_driver_waits_for_room_for_its_executors(sim):
    sim.apply(node("n1", 2), coscheduling("app", minMember=1, minResources={"cpu": "4"}))
    sim.apply(in_coscheduling("driver", "app"))
    sim.advance(5)
    assert sim.placed() == {}
    sim.apply(node("n2", 2))
    sim.advance(15)
    sim.apply(pod("intruder"))
    sim.advance(1)
    sim.apply(*(in_coscheduling(f"executor{i}", "app") for i in range(3)))
    sim.advance(15)
    assert set(sim.pending()) == {"intruder"}


def test_coschedulings_timeout_never_cancels(make_sim):
    sim = make_sim({"schedulerNames": ["muster", "scheduler-plugins-scheduler"]})
    sim.apply(node("n1", 1), coscheduling("ray", minMember=2, scheduleTimeoutSeconds=10))
    sim.apply(*(in_coscheduling(name, "ray", scheduler="scheduler-plugins-scheduler") for name in "ab"))
    sim.advance(200)
    assert phase(sim, f"{COSCHEDULING}/ray") == "Scheduling"
    sim.apply(node("n2", 1))
    sim.advance(15)
    assert sim.get(f"{COSCHEDULING}/ray")["status"] == {"phase": "Running", "running": 2}


def test_a_status_that_another_controller_undoes_is_not_fought_over(sim):
    sim.apply(namespace("team", MANAGED), volcano("g", "team", minMember=2))
    for _ in range(20):
        sim.advance(1)
        sim.patch(f"{VOLCANO}/team/g", {"status": {"phase": "Pending"}})
    sim.advance(15)
    assert phase(sim, f"{VOLCANO}/team/g") == "Inqueue"
    assert sum(sent.call.kind.group == "scheduling.volcano.sh" for sent in sim.calls) == 2


def test_fields_that_muster_does_not_act_on_are_reported_on_the_source(sim):
    spec = {"minTaskMember": {"ps": 1}, "unheardOf": True, "priorityClassName": "high"}
    sim.apply(volcano("g", minMember=0, queue="research", **spec), in_volcano("a", "g"))
    sim.advance(5)
    assert sim.list(MUSTER)[0]["spec"] == {"schedulingPolicy": {"basic": {}}, "queueName": "research"}
    said = " ".join(event["note"] for event in sim.events(f"{VOLCANO}/g"))
    assert all(f"spec.{field}" in said for field in spec)


@pytest.mark.parametrize("spec", [{"minMember": "two"}, {"minMember": -1}, {"minResources": {"cpu": "lots"}}])
def test_an_unreadable_source_is_named_on_its_pods(sim, spec):
    sim.apply(node("n1"), volcano("g", **spec), in_volcano("a", "g"))
    sim.advance(5)
    assert sim.pending()["a"].startswith("PodGroup.scheduling.volcano.sh 'g': ")


def test_each_replica_of_a_native_workloads_group_is_a_gang(sim):
    sim.apply(node("n1", 8), native_workload("w", workers=2))
    sim.apply(*(in_workload(name, "w", replica=name[0]) for name in ("a0", "a1", "b0")))
    sim.apply(in_workload("stray", "w", part="typo"))
    sim.advance(5)
    assert set(sim.placed()) == {"a0", "a1"}
    assert "no entry named 'typo'" in sim.pending()["stray"]


def test_a_native_topology_constraint_is_required(sim):
    sim.apply(node("a", 1, zone="a"), node("b", 1, zone="b"), in_native("p0", "g"), in_native("p1", "g"))
    sim.apply(native("v1beta1", "g", 2, schedulingConstraints={"topology": [{"key": ZONE}]}))
    sim.advance(5)
    assert sim.placed() == {}
    assert sim.list(MUSTER)[0]["spec"]["topology"] == {"required": ZONE}


def test_another_installs_group_is_left_alone(make_sim):
    first, second = make_sim({"schedulerNames": ["other"]}), make_sim()
    objects = [volcano("g", minMember=2), in_volcano("a", "g", scheduler="other")]
    first.apply(*objects)
    first.advance(5)
    second.apply(first.get(f"{VOLCANO}/g"), objects[1], *first.list(MUSTER))
    second.advance(120)
    assert len(second.list(MUSTER)) == 1
    assert not [sent for sent in second.calls if sent.call.method == "DELETE"]


def test_members_are_not_started_by_a_size_that_their_source_no_longer_has(sim):
    sim.apply(node("n1", 2), volcano("g", minMember=2), in_volcano("a", "g"))
    sim.advance(5)
    sim.fate = lambda call: (
        Fate.delay(3) if call.kind.group == "muster.dev" and not call.subresource else None
    )
    sim.apply(volcano("g", minMember=3), in_volcano("b", "g"), in_volcano("c", "g"))
    sim.advance(20)
    assert sim.placed() == {}
    sim.apply(node("n2", 1))
    sim.advance(15)
    assert len(sim.placed()) == 3


@pytest.mark.parametrize("lag", [0, 2])
def test_the_min_resources_of_a_job_that_muster_queues_are_not_charged_again(sim, lag):
    sim._controllers.remove(sim.operators)
    sim.apply(node("n1", 9), namespace("default", MANAGED), quotas.flavor(), *quotas.tenant("q", 4))
    sim.advance(1)
    sim.lag = lambda kind: lag * kind.startswith("PyTorchJob")
    of = operators.template(annotations={"scheduling.k8s.io/group-name": "g"})
    sim.apply(operators.pytorch_job("j", 2, of, master=of))
    group = volcano("g", minMember=3, minResources={"cpu": "3"}, queue="q")
    group["metadata"]["ownerReferences"] = [reference_to(sim.get("PyTorchJob/j"))]
    sim.apply(group)
    sim.advance(20)
    assert not operators.is_suspended(sim.get("PyTorchJob/j"))
    assert (phase(sim, f"{VOLCANO}/g"), "minResources" in sim.list(MUSTER)[0]["spec"]) == ("Inqueue", False)
    sim.apply(quotas.queued("other", "q"))
    sim.advance(5)
    assert list(sim.placed()) == ["other"]
