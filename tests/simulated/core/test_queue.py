"""The queues, hints and cohorts, with plugins made for the purpose."""

from typing import ClassVar

import pytest

from muster.framework import NodeChanged, PlacementChanged, Plugin, Reads, Rejection
from muster.offline import Fate
from muster.testing import Harness, MissedWakeUp
from tests.support.builders import node, pod
from tests.support.quotas import flavor, queued, tenant

NO_REMEDIES = {"plugins": {"disabled": ["preemption", "reservation"]}}


class NeedsLabel(Plugin):
    reads = Reads.NODE

    def demand(self, shape):
        return shape.annotations.get("needs")

    def check(self, demand, node):
        return None if demand in node.labels else Rejection("node(s) lacked the label")


def queues(sim):
    names = ("active", "backoff", "unschedulable", "gated")
    return {name: count for name in names if (count := sim.metric("scheduler_pending_pods", queue=name))}


def test_higher_priority_goes_first_and_then_the_older(make_sim):
    sim = make_sim(NO_REMEDIES)
    for name, priority in (("old", 0), ("young", 0), ("urgent", 5)):
        sim.apply(pod(name, priority=priority))
        sim.advance(1)
    sim.apply(node("n1", 2))
    sim.settle()
    assert sorted(sim.placed()) == ["old", "urgent"]


def test_a_pod_in_backoff_keeps_its_rank_against_a_newcomer(make_sim):
    sim = make_sim(NO_REMEDIES)
    sim.apply(node("n1", 1), pod("a", node="n1"), pod("waiter"))
    sim.settle()
    sim.remove("a")
    sim.apply(pod("newcomer"))
    sim.settle()
    assert sim.placed() == {"waiter": "n1"}


def test_gated_pods_are_counted_apart_and_use_no_attempt(sim):
    sim.apply(node("n1", 1), pod("gated", schedulingGates=[{"name": "example.com/wait"}]), pod("big", 2))
    sim.settle()
    assert queues(sim) == {"gated": 1, "unschedulable": 1}
    assert sim.attempts == 1
    sim.patch("gated", [{"op": "remove", "path": "/spec/schedulingGates"}])
    sim.settle()
    assert sim.placed() == {"gated": "n1"}


def test_one_freed_slot_costs_one_attempt_however_many_wait(sim):
    sim.apply(node("n1", 1), pod("a", node="n1"))
    sim.apply(*(pod(f"p{i:03}", labels={"index": str(i)}) for i in range(200)))
    sim.settle()
    before = sim.attempts
    sim.remove("a")
    sim.settle()
    assert sim.placed() == {"p000": "n1"}
    assert sim.attempts - before == 1


def test_freed_room_wakes_only_the_sizes_that_it_fits(sim):
    sim.apply(node("n1", 4), pod("stays", 3, node="n1"), pod("goes", node="n1"))
    sim.apply(*(pod(f"p{milli}", f"{milli}m") for milli in range(1060, 999, -1)))
    sim.settle()
    before = sim.attempts
    sim.remove("goes")
    sim.settle()
    assert set(sim.placed()) == {"stays", "p1000"}
    assert sim.attempts - before == 1


def test_freed_room_passes_on_until_it_is_used_up(sim):
    sim.apply(*(pod(f"p{i}") for i in range(9)))
    sim.settle()
    assert set(sim.pending().values()) == {"no nodes available to schedule pods"}
    sim.apply(node("n1", 4))
    sim.settle()
    assert sorted(sim.placed()) == ["p0", "p1", "p2", "p3"]


def test_freed_room_passes_on_when_the_first_waiter_is_refused_its_bind(sim):
    sim.apply(node("n1", 1), pod("a", node="n1"), pod("first"), pod("second"))
    sim.settle()
    sim.fate = lambda call: (
        Fate.refuse(403) if (call.name, call.subresource) == ("first", "binding") else None
    )
    sim.remove("a")
    sim.settle()
    assert sim.placed() == {"second": "n1"}


def test_room_freed_on_a_node_that_the_pod_cannot_use_wakes_nobody(make_sim):
    sim = make_sim(plugins={"needs": type("Early", (NeedsLabel,), {"position": 1})})
    sim.apply(
        node("fit", 1, labels={"x": ""}), node("unfit", 1), pod("a", node="fit"), pod("b", node="unfit")
    )
    sim.apply(pod("p", annotations={"needs": "x"}))
    sim.settle()
    sim.remove("b")
    sim.settle()
    assert sim.attempts == 1
    sim.patch("Node/unfit", {"metadata": {"labels": {"x": ""}}})
    sim.settle()
    assert sim.node_of("p") == "unfit"


def test_a_node_that_joins_the_pool_wakes_its_waiters(make_sim):
    sim = make_sim({"nodeSelector": {"pool": "batch"}})
    sim.apply(node("n1"), pod("p"))
    sim.settle()
    assert sim.pending() == {
        "p": "0/1 nodes are available: 1 node(s) were outside this scheduler's node pool."
    }
    sim.patch("Node/n1", {"metadata": {"labels": {"pool": "batch"}}})
    sim.settle()
    assert sim.placed() == {"p": "n1"}


def test_errors_back_off_in_full_and_double_up_to_the_limit(sim):
    sim.fate = lambda call: Fate.refuse(403, "denied by policy") if call.subresource == "binding" else None
    sim.apply(node("n1"), pod("p"))
    start = sim.now
    sim.advance(36)
    assert [s.time - start for s in sim.calls if s.call.subresource == "binding"] == [0, 1, 3, 7, 15, 25, 35]
    assert sim.pending() == {"p": "binding rejected: denied by policy"}
    assert queues(sim) == {"backoff": 1}


class SlowRemedy(Plugin):
    wakes_on: ClassVar = ()

    async def remedy(self, attempt):
        await self.cluster.sleep(5)
        return False


def test_an_event_that_arrives_while_a_pod_is_in_flight_is_not_lost(make_sim):
    sim = make_sim(plugins={"slow": SlowRemedy})
    sim.apply(node("n1", 1), pod("a", node="n1"), pod("p"))
    sim.advance(1)
    sim.remove("a")
    sim.advance(1)
    assert sim.placed() == {}
    assert sim.metric("scheduler_inflight_events") > 0
    sim.advance(4)
    assert sim.placed() == {"p": "n1"}


@pytest.mark.parametrize("ending", ["deleted", "bound by another", "changed", "remedy raises"])
def test_the_in_flight_log_is_dropped_on_every_way_out(make_sim, ending):
    class Remedy(SlowRemedy):
        async def remedy(self, attempt):
            await self.cluster.sleep(5)
            return 1 / (ending != "remedy raises") < 0

    sim = make_sim(plugins={"slow": Remedy}, strict=False)
    sim.apply(node("n1", 1), pod("p", 2), pod("behind", 3))
    sim.advance(1)
    sim.remove("behind")
    if ending == "deleted":
        sim.remove("p")
    elif ending == "bound by another":
        sim.patch("p", {"spec": {"nodeName": "n1"}})
    elif ending == "changed":
        sim.patch("p", {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}})
    sim.advance(4.5)
    sim.patch("Node/n1", {"metadata": {"labels": {"touched": "yes"}}})
    sim.settle()
    assert sim.metric("scheduler_inflight_events") == 0
    assert sim.core.queue.log is None
    assert ("p" in sim.placed()) == (ending in ("bound by another", "changed"))


def test_other_pods_are_placed_while_a_remedy_is_slow(make_sim):
    sim = make_sim(plugins={"slow": SlowRemedy})
    sim.apply(node("n1", 1), pod("big", 2), pod("small"))
    sim.settle()
    assert sim.placed() == {"small": "n1"}


def test_work_behind_a_slow_remedy_is_not_taken_for_a_missed_wake_up(make_sim):
    sim = make_sim(plugins={"slow": SlowRemedy}, check_when_settled=True)
    sim.apply(node("n1", 4), flavor(), *tenant("a", 1), queued("first", "a"), queued("second", "a"))
    sim.advance(10)
    sim.apply(pod("big", 5), pod("bigger", 6))
    sim.settle()
    sim.finish("first")
    sim.advance(2)
    assert list(sim.placed()) == ["second"]


class Deaf(NeedsLabel):
    wakes_on = (NodeChanged,)

    def hint(self, demand, event):
        return False


def deaf_harness():
    sim = Harness(plugins={"deaf": Deaf})
    sim.apply(node("n1"), pod("p", annotations={"needs": "x"}))
    sim.settle()
    sim.patch("Node/n1", {"metadata": {"labels": {"x": ""}}})
    return sim


def test_the_harness_names_the_plugin_whose_hint_missed():
    with pytest.raises(MissedWakeUp, match=r"default/p waits, though it now fits on n1.* deaf"):
        deaf_harness().settle()


def test_the_flush_rescues_a_pod_whose_hint_missed_and_counts_it():
    sim = deaf_harness()
    sim.check_when_settled = False
    sim.advance(299)
    assert sim.placed() == {}
    sim.advance(2)
    assert sim.placed() == {"p": "n1"}
    assert sim.metric("muster_flush_rescued_pods_total") == 1


def test_a_pod_that_stays_unschedulable_is_written_to_once(sim):
    sim.apply(node("n1", 1), pod("p", 2))
    sim.advance(1000)
    assert [sent.call.subresource or sent.call.kind.name for sent in sim.calls] == ["status", "Event"]
    (event,) = sim.events("p")
    assert (event["type"], event["reason"], event["action"]) == ("Warning", "FailedScheduling", "Scheduling")
    assert event["note"] == "0/1 nodes are available: 1 Insufficient cpu."
    sim.restart()
    sim.advance(10)
    assert sum(sent.call.method != "GET" for sent in sim.calls) == 2


def test_nothing_is_scheduled_while_a_watch_is_behind(sim):
    sim.apply(node("n1"))
    sim.settle()
    sim.watches.cut("Node")
    sim.remove("Node/n1")
    sim.apply(pod("p"))
    sim.advance(5)
    assert sim.calls == []
    sim.watches.relist("Node")
    sim.settle()
    assert sim.pending() == {"p": "no nodes available to schedule pods"}


def test_a_unit_that_waits_for_slow_remedies_does_not_have_them_run_again_and_again(make_sim):
    """As quota does: it wakes `last` by a hint, and picks the others one at a time after any event."""

    class Picky(Plugin):
        position = 1
        wakes_on = (PlacementChanged,)

        def admit(self, unit, option):
            return [Rejection("refused", subject=unit.pods[0].name)]

        def hints(self, demands, event):
            return ["last"]

        def next_to_retry(self, waiting):
            return [*waiting.untried("first"), *waiting.untried("second")][:1]

        async def remedy(self, attempt):
            tried.append(attempt.unit.pods[0].name)
            assert len(tried) < 50
            await self.cluster.sleep(0)
            await self.cluster.sleep(0)
            return True

    sim, tried = make_sim(plugins={"picky": Picky}), []
    sim.apply(node("n1", 4), pod("a", node="n1"), pod("b", node="n1"))
    sim.apply(pod("first", priority=9), pod("second", priority=9), pod("last", priority=1))
    sim.advance(60)
    tried.clear()
    sim.remove("a")
    sim.remove("b")
    sim.settle()
    assert set(tried) == {"first", "second", "last"}
    assert len(tried) <= 5
