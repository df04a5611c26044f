"""Gangs that pods declare by themselves: muster's annotation and Kueue's."""

import pytest

from muster.model.calls import Reply
from muster.offline.fates import Fate
from tests.support import condition
from tests.support.builders import ZONE, deployment, job, node, pod
from tests.support.dialects import GROUP, MIN_COUNT, MUSTER, assert_quiet, counted, gang, in_kueue, notes

REQUIRED = "kueue.x-k8s.io/podset-required-topology"
PREFERRED = "kueue.x-k8s.io/podset-preferred-topology"


def min_counts(sim):
    return [group["spec"]["schedulingPolicy"]["gang"]["minCount"] for group in sim.list(MUSTER)]


def test_a_job_with_the_annotation_starts_whole_and_its_group_goes_with_it(sim):
    sim.apply(node("n1", 3), job("train", 4, counted("x", 4)))
    sim.advance(5)
    assert sim.placed() == {}
    assert min_counts(sim) == [4]
    assert_quiet(sim)
    sim.apply(node("n2", 1))
    sim.advance(15)
    assert len(sim.placed()) == 4
    sim.delete("Job/train")
    sim.advance(5)
    assert sim.list(MUSTER) == []


def test_a_jobs_later_waves_run_though_the_last_is_smaller_than_the_gang(sim):
    sim.apply(node("n1", 4), job("train", 2, counted("x", 2), completions=5))
    for expected in (2, 2, 1):
        sim.advance(15)
        assert len(sim.placed()) == expected
        for name in sim.placed():
            sim.finish(name)
    sim.advance(5)
    assert sim.list(MUSTER)[0]["status"]["phase"] == "Succeeded"
    assert_quiet(sim)


def test_a_group_that_has_succeeded_takes_new_pods(sim):
    sim.apply(node("n1"), *(counted(f"a{i}", 2, labels={GROUP: "g"}) for i in range(2)))
    sim.advance(5)
    sim.finish("a0")
    sim.finish("a1")
    sim.advance(5)
    assert sim.get(f"{MUSTER}/g")["status"]["phase"] == "Succeeded"
    sim.apply(*(counted(f"b{i}", 2, labels={GROUP: "g"}) for i in range(2)))
    sim.advance(15)
    assert set(sim.placed()) == {"b0", "b1"}


def test_a_job_that_can_never_have_enough_pods_says_so_until_it_can(sim):
    sim.apply(node("n1"), job("train", 2, counted("x", 4), completions=4))
    sim.advance(5)
    assert sim.placed() == {}
    (event,) = sim.events("Job/train", reason="GangSettings")
    assert "runs 2 pod(s) at a time, fewer than muster.dev/min-count 4" in event["note"]
    assert all("runs 2 pod(s) at a time" in message for message in sim.pending().values())
    sim.patch("Job/train", {"spec": {"parallelism": 4}})
    sim.advance(15)
    assert len(sim.placed()) == 4
    assert "muster.dev/notes" not in sim.list(MUSTER)[0]["metadata"]["annotations"]


def test_the_annotation_on_the_job_itself_is_reported(sim):
    sim.advance(1)
    sim.apply(node("n1"), job("train", 2, annotations={MIN_COUNT: "2"}))
    sim.advance(1)
    assert "put it under spec.template.metadata.annotations" in notes(sim)


def test_a_job_recreated_under_its_name_is_a_new_gang(sim):
    sim.apply(node("n1"), job("train", 2, counted("x", 2)))
    sim.advance(5)
    (first,) = sim.list(MUSTER)
    sim.delete("Job/train")
    sim.apply(job("train", 5, counted("x", 5)))
    sim.advance(15)
    (second,) = sim.list(MUSTER)
    assert second["metadata"]["name"] != first["metadata"]["name"]
    assert sim.placed() == {}


def test_a_deployment_is_a_gang(sim):
    sim.apply(node("n1", 2), deployment("web", 3, counted("x", 3)))
    sim.advance(5)
    assert (sim.placed(), min_counts(sim)) == ({}, [3])
    sim.apply(node("n2", 1))
    sim.advance(15)
    assert len(sim.placed()) == 3
    sim.delete("Deployment/web")
    sim.advance(5)
    assert sim.list(MUSTER) == []


def test_bare_pods_group_goes_with_the_last_of_them_even_across_a_restart(sim):
    sim.apply(node("n1"), counted("a", 2, labels={GROUP: "Odd_Name"}))
    sim.advance(5)
    assert sim.placed() == {}
    sim.apply(counted("b", 2, labels={GROUP: "Odd_Name"}))
    sim.advance(5)
    assert set(sim.placed()) == {"a", "b"}
    sim.finish("a")
    sim.remove("a")
    sim.advance(1)
    assert min_counts(sim) == [2]
    sim.restart()
    sim.remove("b")
    sim.advance(5)
    assert sim.list(MUSTER) == []


def test_a_users_own_group_wins_and_is_never_touched(sim):
    sim.apply(node("n1"), gang("g", 3), *(counted(f"p{i}", 2, labels={GROUP: "g"}) for i in range(2)))
    sim.advance(5)
    assert (sim.placed(), min_counts(sim)) == ({}, [3])
    assert "muster.dev/min-count has no effect" in notes(sim)
    sim.remove("p0")
    sim.remove("p1")
    sim.advance(120)
    assert min_counts(sim) == [3]


def test_of_members_that_disagree_the_largest_count_holds(sim):
    sim.apply(node("n1"), counted("a", 2, labels={GROUP: "g"}), counted("b", 3, labels={GROUP: "g"}))
    sim.advance(5)
    assert (sim.placed(), min_counts(sim)) == ({}, [3])
    assert "members disagree on muster.dev/min-count, from 2 to 3" in notes(sim)
    sim.restart()
    sim.advance(5)
    assert len(sim.events(reason="GangSettings")) == 1


@pytest.mark.parametrize("value", ["", "0", "-1", "four", "2.0", " 2", "02", "٢", "9" * 5000])
def test_a_malformed_count_waits_and_shows_the_right_form_until_it_is_fixed(sim, value):
    sim.apply(node("n1"), counted("p", value, labels={GROUP: "g"}))
    sim.advance(5)
    assert 'as in muster.dev/min-count: "4"' in sim.pending()["p"]
    assert condition(sim.get("p"), "PodScheduled")["reason"] != "Unschedulable"
    sim.patch("p", {"metadata": {"annotations": {MIN_COUNT: "1"}}})
    sim.advance(5)
    assert sim.placed() == {"p": "n1"}


def test_a_count_with_no_siblings_to_find_says_what_to_add(sim):
    sim.apply(node("n1"), counted("lost", 2), counted("single", 1))
    sim.advance(5)
    assert "the label muster.dev/pod-group: NAME" in sim.pending()["lost"]
    assert (sim.placed(), sim.list(MUSTER)) == ({"single": "n1"}, [])


def test_without_the_crd_members_wait_and_say_so(make_sim):
    sim = make_sim(unserved=["muster.dev"])
    sim.apply(node("n1"), job("train", 2, counted("x", 2)), pod("plain"))
    sim.advance(20)
    assert sim.placed() == {"plain": "n1"}
    assert set(sim.pending().values()) == {"gangs need the CRD podgroups.muster.dev, which is not installed"}
    assert_quiet(sim)


def test_a_refused_group_shows_on_its_pods_and_is_tried_again(sim):
    refusal = Fate(lands_after=None, answer=Reply(403, b'{"message": "exceeded quota: count/podgroups"}'))
    sim.fate = lambda call: refusal if (call.method, call.kind.name) == ("POST", "PodGroup") else None
    sim.apply(node("n1"), job("train", 2, counted("x", 2)))
    sim.advance(20)
    assert [("exceeded quota" in message) for message in sim.pending().values()] == [True, True]
    assert len(sim.events("Job/train", reason="PodGroupRefused")) == 1
    sim.fate = None
    sim.advance(40)
    assert len(sim.placed()) == 2


def test_a_kueue_group_is_a_gang_apart_from_a_muster_group_of_its_name(sim):
    sim.apply(node("n1"), gang("g", 1), pod("own", labels={GROUP: "g"}), in_kueue("a", "g", 2))
    sim.advance(5)
    assert set(sim.placed()) == {"own"}
    sim.apply(in_kueue("b", "g", 2, {"kueue.x-k8s.io/retriable-in-group": "false"}))
    sim.advance(5)
    assert set(sim.placed()) == {"own", "a", "b"}
    assert "does not act on kueue.x-k8s.io/retriable-in-group" in notes(sim)


def test_a_kueue_group_needs_its_count(sim):
    sim.apply(node("n1"), pod("p", labels={"kueue.x-k8s.io/pod-group-name": "g"}))
    sim.advance(5)
    assert 'as in kueue.x-k8s.io/pod-group-total-count: "4"' in sim.pending()["p"]


@pytest.mark.parametrize(("key", "placed"), [(REQUIRED, 0), (PREFERRED, 3)])
def test_kueues_topology_annotations_apply_to_a_whole_job(sim, key, placed):
    sim.apply(node("a", 2, zone="a"), node("b", 2, zone="b"), job("t", 3, pod("x", annotations={key: ZONE})))
    sim.advance(5)
    assert (len(sim.placed()), min_counts(sim)) == (placed, [3])
    sim.apply(node("b2", 1, zone="b"))
    sim.advance(15)
    assert len(sim.placed()) == 3
    assert key == PREFERRED or set(sim.placed().values()) == {"b", "b2"}


def test_other_schedulers_pods_make_no_group(sim):
    sim.apply(node("n1"), job("train", 2, counted("x", 2, scheduler="default-scheduler")))
    sim.advance(5)
    assert sim.calls == []


def test_a_name_used_again_for_a_larger_gang_does_not_start_part_of_it(sim):
    sim.apply(node("n1", 2), counted("old", 2, labels={GROUP: "g"}))
    sim.advance(5)
    sim.remove("old")
    sim.apply(*(counted(f"p{i}", 4, labels={GROUP: "g"}) for i in range(4)))
    sim.advance(15)
    assert (sim.placed(), min_counts(sim)) == ({}, [4])
