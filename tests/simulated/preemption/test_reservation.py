import pytest

from tests.support.builders import node, pod
from tests.support.preemption import start
from tests.support.scenarios import QUEUE, run, running, tenants, work

LIMIT = "kueue.x-k8s.io/max-exec-time-seconds"


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


def job(name, cpu=1, seconds=None, **fields):
    declared = {"activeDeadlineSeconds": seconds} if seconds else {}
    return pod(name, cpu, restartPolicy="Never", **declared, **fields)


def holders(sim):
    return [hold.placements[0].pod.name for hold in sim.cluster.holds.values()]


def test_a_large_pod_starts_after_the_wait_and_four_finishes(sim):
    start(sim, node("n1"), *(job(f"s{i}") for i in range(4)))
    start(sim, job("large", 4))
    finishes = 0
    while not sim.node_of("large"):
        sim.advance(2)
        sim.finish(f"s{finishes}")
        start(sim, job(f"s{finishes + 4}"))
        finishes += 1
        assert finishes <= 60 / 2 + 4
    assert finishes > 60 / 2


def test_the_hold_is_on_the_node_that_lacks_least_and_yields_to_higher_priority(sim):
    start(sim, node("n1"), node("n2"), job("a", 4, node="n1"), job("b", 2, node="n2"), job("large", 4))
    sim.advance(61)
    start(sim, job("small"))
    assert "room that is held" in sim.pending()["small"]
    start(sim, job("urgent", priority=100, preemptionPolicy="Never"))
    assert sim.node_of("urgent") == "n2"


def test_room_is_held_where_pods_end_rather_than_where_they_serve(sim):
    start(sim, node("n1"), node("n2"), job("a", 4, node="n1"), pod("service", 1, node="n2"), job("large", 4))
    sim.advance(61)
    start(sim, job("small"))
    assert (holders(sim), sim.node_of("small")) == (["large"], "n2")


@pytest.mark.parametrize("backfill", [True, False])
def test_only_work_that_ends_before_the_projected_start_is_backfilled(make_sim, backfill):
    sim = make_sim({"plugins": {"args": {"reservation": {"backfill": backfill}}}}, check_when_settled=True)
    began = sim.now
    start(
        sim,
        node("n1"),
        node("n2"),
        job("a", 1, 1000, node="n1"),
        job("b", 4, 2000, node="n2"),
        job("large", 4),
    )
    sim.advance(100)
    assert sim.cluster.failure(sim.get("large")["metadata"]["uid"]).projected_start == began + 1000
    assert "should start by" in sim.pending()["large"]

    start(
        sim, job("unknown"), job("long", 1, 901), job("short", 1, 800), job("labelled", labels={LIMIT: "850"})
    )
    assert set(sim.placed()) == ({"a", "b", "short", "labelled"} if backfill else {"a", "b"})
    sim.advance(900)
    assert sim.node_of("large") == "n1"


def test_a_hold_without_progress_expires_and_the_next_waiter_gets_a_turn(sim):
    start(sim, node("n1"), pod("forever", 2, node="n1"), job("first", 4))
    sim.advance(1)
    start(sim, job("second", 3))
    sim.advance(60)
    start(sim, job("small"))
    assert (holders(sim), sim.node_of("small")) == (["first"], None)
    sim.advance(300)
    assert sim.node_of("small") == "n1"
    sim.advance(61)
    assert holders(sim) == ["second"]


def test_a_waiter_outlasts_jobs_that_run_longer_than_its_first_hold(sim):
    start(sim, node("n1", 2), job("s0"), job("s1"))
    start(sim, job("large", 2))
    for index in range(6):
        sim.advance(1000)
        if sim.node_of("large"):
            return
        sim.finish(f"s{index}")
        start(sim, job(f"s{index + 2}"))
    pytest.fail("it starved")


def test_what_can_never_fit_holds_nothing_and_does_not_block_the_next(sim):
    daemon = pod("daemon", 1, node="n1")
    daemon["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "Node", "name": "n1", "uid": "x", "controller": True}
    ]
    start(sim, node("n1"), job("a", 2, node="n1"))
    daemon["metadata"]["ownerReferences"][0]["uid"] = sim.get("Node/n1")["metadata"]["uid"]
    start(sim, daemon, job("huge", 5), job("whole", 4), job("picky", nodeSelector={"disk": "ssd"}))
    sim.advance(61)
    assert holders(sim) == []
    start(sim, job("possible", 3))
    sim.advance(61)
    assert holders(sim) == ["possible"]


def test_time_alone_costs_no_attempts_no_writes_and_no_timer_for_each_pod(make_sim):
    sim = make_sim({"queue": {"flushSeconds": 100_000}})
    start(sim, node("n1"), pod("forever", 4, node="n1"), *(job(f"p{i}", 1 + i % 4) for i in range(200)))
    before = sim.attempts, len(sim.calls)
    sim.advance(10_000)
    # The node on which room was held is guarded against scale-down once, and released.
    assert [sent.call.path for sent in sim.calls[before[1] :]] == ["/api/v1/nodes/n1"] * 4
    assert sim.attempts == before[0]
    assert len(sim.core.timers) < 100
    assert sim.next_deadline() > sim.now + 10_000


def test_the_hold_moves_when_its_node_goes_and_ends_with_its_pod(sim):
    start(sim, node("n1"), node("n2"), job("a", 1, node="n1"), job("b", 2, node="n2"), job("large", 4))
    sim.advance(61)
    sim.remove("Node/n1")
    sim.advance(2)
    start(sim, job("small"))
    assert sim.node_of("small") is None
    sim.remove("large")
    sim.settle()
    assert sim.node_of("small") == "n2"


def test_the_time_limit_label_is_enforced_across_a_restart(sim):
    values = {"limited": "100", "words": "soon", "zero": "0"}
    start(sim, node("n1"), *(job(name, labels={LIMIT: value}) for name, value in values.items()))
    sim.advance(50)
    sim.restart()
    sim.advance(49)
    assert "limited" in sim.placed()
    sim.advance(2)
    assert set(sim.placed()) == {"words", "zero"}
    assert len(sim.events("limited", reason="MaximumExecutionTimeExceeded")) == 1


def hold_for_large(sim):
    run(sim, node("n1"), *tenants(q=100), job("a", 2, 1000, node="n1"))
    run(sim, job("large", 4, labels={QUEUE: "q"}, preemptionPolicy="Never"), seconds=100)


@pytest.mark.parametrize("form", ["plain job", "plain gang job", "job", "gang job"])
def test_backfill_gives_the_room_back_though_its_job_replaces_the_pods_that_ran_out_of_time(sim, form):
    hold_for_large(sim)
    run(sim, *work(form, "again", 2, 1, "q", spec={"backoffLimit": 100}, activeDeadlineSeconds=200))
    sim.advance(905)
    assert list(sim.placed()) == ["large"]


@pytest.mark.parametrize(("retries", "backfills"), [(0, True), (1, False)])
def test_its_pods_deadline_is_an_admitted_jobs_run_time_only_without_retries(sim, retries, backfills):
    hold_for_large(sim)
    run(sim, *work("job", "short", 2, 1, "q", spec={"backoffLimit": retries}, activeDeadlineSeconds=200))
    assert ("short" in running(sim)) == backfills
