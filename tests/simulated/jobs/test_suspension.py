"""Preemption, people's suspensions, run times and autoscalers, with no I/O."""

import pytest

from muster.framework import JOB
from muster.offline import Fate
from tests.support import condition
from tests.support.builders import GPU, job, node, pod
from tests.support.jobs import (
    MAX_EXEC_TIME,
    job_patches,
    placed,
    queue,
    queued,
    requests_of,
    said,
    settled,
    suspended,
)

PREEMPTING = {"preemption": {"withinClusterQueue": "LowerPriority"}}
IN_QUEUE = {"muster.dev/queue": "q"}


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(*queue(**PREEMPTING))
    return sim


def set_suspend(sim, value):
    sim.patch("Job/j", {"spec": {"suspend": value}})


def preempt(sim, cpu=1):
    settled(sim, pod("urgent", cpu, priority=100, labels=IN_QUEUE))
    sim.advance(2)
    assert sim.node_of("urgent")
    assert suspended(sim)


def reasons(sim):
    return [condition(each, "PodScheduled")["reason"] for each in sim.list("Pod")]


def test_preemption_suspends_the_whole_job_and_its_original_size_is_tried_again(sim):
    settled(sim, node("n1", 8), queued("j", 2, pod("p", 8), least={"cpu": "4"}, backoffLimit=0))
    assert requests_of(sim.get("Job/j"))["cpu"] == 4000
    preempt(sim, 5)
    assert not placed(sim)
    assert not [
        entry for entry in sim.calls if entry.call.subresource == "eviction" and not entry.call.dry_run
    ]
    assert "muster.dev/charge" not in sim.get("Job/j")["metadata"]["annotations"]
    sim.restart()
    settled(sim, node("n2", 16))
    resumed = sim.get("Job/j")
    assert (requests_of(resumed)["cpu"], len(placed(sim)), resumed["status"].get("failed")) == (8000, 2, None)
    assert "muster.dev/original-size" not in resumed["metadata"]["annotations"]


def test_it_is_not_resized_while_its_old_pods_terminate(make_sim):
    sim = make_sim(termination="grace")
    settled(sim, *queue(**PREEMPTING), node("n1", 4), queued("j", of=pod("p", 8), least={"cpu": "2"}))
    settled(sim, pod("urgent", 3, priority=100, labels=IN_QUEUE))
    settled(sim, node("n2", 2))
    sim.advance(20)
    assert suspended(sim)
    sim.advance(20)
    assert requests_of(sim.get("Job/j"))["cpu"] == 2000
    assert sim.node_of("urgent") == "n1"


def test_a_gang_job_that_was_never_suspended_is_also_preempted_without_failures(sim):
    member = pod("p", annotations={"muster.dev/min-count": "2"})
    settled(sim, node("n1", 2), job("j", 2, member, backoffLimit=0))
    settled(sim, pod("urgent", priority=100))
    sim.advance(2)
    assert suspended(sim)
    sim.finish("urgent")
    sim.advance(30)
    assert len(placed(sim)) == 2


def test_a_waiting_job_preempts(sim):
    settled(sim, node("n1", 2), queued("j", 2))
    settled(sim, queued("k", 2, pod("p", priority=100)))
    sim.advance(2)
    assert (suspended(sim), len(placed(sim, "k"))) == (True, 2)


@pytest.mark.parametrize("created_suspended", [True, False])
@pytest.mark.parametrize("while_down", [True, False])
def test_a_job_that_a_person_suspended_stays_so(sim, created_suspended, while_down):
    settled(sim, node("n1", 1), queued("j", suspend=created_suspended))
    set_suspend(sim, True)
    if while_down:
        sim.restart()
    sim.advance(5)
    # As a newer Job controller does.
    sim.patch("Job/j", {"status": {"startTime": None}})
    sim.restart()
    settled(sim, queued("k"))
    sim.advance(600)
    assert suspended(sim)
    assert placed(sim, "k")


def test_a_suspension_before_the_job_controller_noticed_the_resume_counts_too(make_sim):
    sim = make_sim(controllers=False)
    settled(sim, *queue(), node("n1"), queued("j"))
    set_suspend(sim, True)
    sim.restart()
    sim.advance(600)
    assert suspended(sim)
    assert not sim.cluster.holds


def test_a_person_who_suspends_just_before_muster_does_has_the_last_word(sim):
    settled(sim, node("n1", 1), queued("j"))
    sim.fate = lambda call: Fate.delay(1) if call.kind.name == "Job" else None
    settled(sim, pod("urgent", priority=100, labels=IN_QUEUE))
    set_suspend(sim, True)
    sim.advance(10)
    sim.finish("urgent")
    sim.advance(600)
    assert suspended(sim)


def test_resuming_and_suspending_a_preempted_job_unseen_makes_it_the_persons(sim):
    settled(sim, node("n1", 1), queued("j"))
    preempt(sim)
    set_suspend(sim, False)
    set_suspend(sim, True)
    sim.restart()
    sim.finish("urgent")
    sim.advance(600)
    assert suspended(sim)
    assert said(sim, "LeftSuspended")


def test_editing_a_preempted_job_keeps_it_in_line(sim):
    settled(sim, node("n1", 1), queued("j"))
    preempt(sim)
    for limit in (1, 2, 3):
        sim.patch("Job/j", {"spec": {"backoffLimit": limit}})
    sim.advance(1)
    sim.restart()
    sim.finish("urgent")
    sim.advance(15)
    assert placed(sim)


def test_resuming_a_job_by_hand_does_not_get_round_its_quota(sim):
    settled(sim, *queue(cpu=2), node("n1", 8), queued("j", 5))
    set_suspend(sim, False)
    sim.settle()
    assert len(placed(sim)) == 2


def test_execution_time_adds_up_across_preemptions_and_is_enforced(sim):
    settled(sim, node("n1", 1), queued("j", labels={MAX_EXEC_TIME: "100"}))
    sim.advance(60)
    preempt(sim)
    sim.advance(50)
    sim.finish("urgent")
    sim.settle()
    assert sim.cluster.standing(sim.cluster.pod_named("default", placed(sim)[0])).run_seconds == 40
    sim.restart()
    sim.advance(38)
    assert not suspended(sim)
    sim.advance(600)
    assert suspended(sim)
    assert "after 100 s" in said(sim, "OutOfTime")
    sim.patch("Job/j", {"metadata": {"labels": {MAX_EXEC_TIME: "200"}}})
    sim.settle()
    assert placed(sim)


def test_a_limit_on_a_jobs_pods_becomes_their_deadline(sim):
    settled(sim, node("n1"), job("j", 1, pod("p", labels={MAX_EXEC_TIME: "70"})))
    sim.advance(1)
    assert sim.list("Pod")[0]["spec"]["activeDeadlineSeconds"] == 70


def test_a_job_short_of_nodes_shows_its_pods_and_still_starts_whole(sim):
    settled(sim, node("n1", 2), queued("j", 3))
    sim.advance(119)
    assert not sim.pending()
    sim.advance(2)
    sim.restart()
    sim.advance(600)
    assert reasons(sim) == ["Unschedulable"] * 3
    waiting = set(sim.pending())
    settled(sim, node("n2", 1))
    assert set(placed(sim)) == waiting


def test_a_job_short_of_quota_shows_nothing(sim):
    settled(sim, *queue(cpu=2), node("n1", 1), queued("j", 3))
    sim.advance(3600)
    assert not job_patches(sim)


def test_a_revealed_job_asks_for_no_more_than_its_quota_and_can_still_shrink(sim):
    member = pod("p", 8, gpu=8)
    settled(sim, *queue(gpu=4), node("n1"), queued("j", of=member, least={"cpu": "1", GPU: "2"}))
    sim.advance(130)
    assert requests_of(sim.get("Job/j")) == {"cpu": 4000, GPU: 4}
    assert reasons(sim) == ["Unschedulable"]
    sim.restart()
    settled(sim, node("n2", gpu=2))
    sim.advance(1)
    assert requests_of(sim.get("Job/j")) == {"cpu": 2000, GPU: 2}
    assert placed(sim)


def test_waiting_never_uses_up_a_revealed_jobs_deadline(sim):
    settled(sim, node("n1", 1), queued("j", 2, activeDeadlineSeconds=100))
    shown = 0
    for _ in range(100):
        sim.advance(10)
        if not suspended(sim):
            shown += 1
            assert sim.now - sim.cluster.objects(JOB)["default/j"].status.start_time.timestamp() <= 51
    assert shown > 10
    settled(sim, node("n2", 1))
    assert sim.cluster.objects(JOB)["default/j"].status.start_time.timestamp() == pytest.approx(
        sim.now, abs=1
    )
    assert len(placed(sim)) == 2
