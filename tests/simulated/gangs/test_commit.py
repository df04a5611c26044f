"""Single paths through a commit. test_interleavings.py mixes them."""

import pytest

from muster.framework import Plugin
from muster.offline import Fate
from tests.support.builders import STOP_CODE, node, pod
from tests.support.groups import gang, is_bind, member, state, status
from tests.support.scenarios import work


def binds(sim):
    return [sent.call.name for sent in sim.calls if is_bind(sent.call)]


def refusing(name, code=500):
    return lambda call: Fate.refuse(code) if is_bind(call, name) else None


def losing_binds(*names):
    """Those of the named pods, or all. No answer comes, so the commit stays open."""
    return lambda call: Fate.drop(after=1e6) if is_bind(call) and (not names or call.name in names) else None


def test_a_gang_that_fits_costs_two_calls_a_member_and_two_status_writes(make_sim):
    sim = make_sim(kubelets=False)
    sim.apply(node("n1", cpu=16), *gang("g", 16))
    sim.advance(60)
    calls = [sent.call.kind.name for sent in sim.calls]
    assert (calls.count("Pod"), calls.count("PodGroup")) == (32, 2)


def test_a_refused_dry_run_binds_nobody_and_a_spare_member_takes_the_place(sim):
    sim.fate = lambda call: (
        Fate.refuse(403, "no") if (call.subresource, call.name) == ("binding", "g-0") else None
    )
    sim.apply(node("n1", cpu=3), *gang("g", 3))
    sim.advance(20)
    assert (binds(sim), status(sim, "g")["message"]) == ([], "g-0: binding rejected: no")
    sim.apply(member("g", 3))
    sim.advance(20)
    assert list(sim.placed()) == ["g-1", "g-2", "g-3"]


def test_nothing_is_bound_without_a_journal(sim):
    sim.fate = lambda call: Fate.refuse(403) if call.kind.name == "PodGroup" else None
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(60)
    assert binds(sim) == []
    assert "cannot write the status" in sim.pending()["g-0"]


def test_a_member_whose_node_goes_or_fills_is_placed_again(sim):
    sim.fate = refusing("g-1")
    sim.apply(node("n1", cpu=1), node("n2", cpu=1), *gang("g", 2))
    sim.advance(2)
    sim.remove("Node/n2")
    sim.apply(node("n3", cpu=1))
    sim.advance(5)
    sim.apply(pod("foreign", node="n3", scheduler="other"), node("n4", cpu=1))
    sim.advance(5)
    sim.fate = None
    sim.advance(5)
    assert sim.placed() == {"g-0": "n1", "g-1": "n4", "foreign": "n3"}


def test_a_replacement_for_a_deleted_member_is_journalled_and_then_bound(sim):
    sim.fate = refusing("g-1", 403)
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(2)
    sim.remove("g-1")
    sim.apply(member("g", "new"))
    assert sim.advance(5, until=lambda: "g-new" in sim.placed())
    assert sim.get("g-new")["metadata"]["uid"] in status(sim, "g")["commit"]["pods"]
    sim.advance(1)
    assert (state(sim, "g")[0], list(sim.placed())) == ("Running", ["g-0", "g-new"])


def test_the_rollback_comes_at_the_deadline_and_its_backoff_outlives_a_crash(sim):
    sim.fate = lambda call: Fate.drop(after=100) if is_bind(call, "g-1") else None
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(29.9)
    assert (state(sim, "g")[0], list(sim.placed())) == ("Feasible", ["g-0"])
    sim.advance(0.2)
    assert (state(sim, "g"), sim.placed()) == (("WaitingCapacity", "RolledBack"), {})
    assert sim.metric("muster_gang_commits_total", outcome="rolled_back") == 1
    sim.fate = None
    sim.calls.clear()
    sim.apply(member("g", 0))
    sim.restart()
    sim.advance(1)
    assert binds(sim) == []
    sim.advance(2)
    assert binds(sim) == ["g-1", "g-0"]


@pytest.mark.parametrize("unbound", [["g-1"], ["g-0", "g-1"]], ids=["one bound", "none bound"])
def test_a_new_leader_goes_forward_however_late_and_before_more_important_work(sim, unbound):
    sim.fate = losing_binds(*unbound)
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(1)
    assert (state(sim, "g")[0], len(sim.placed())) == ("Feasible", 2 - len(unbound))
    sim.fate = None
    sim.apply(pod("urgent", priority=100, preemptionPolicy="Never"))
    sim.restart()
    sim.clock.now += 1000
    sim.advance(1)
    assert list(sim.placed()) == ["g-0", "g-1"]


@pytest.mark.parametrize(("cordoned", "where"), [(False, "n1"), (True, "snug")])
def test_a_new_leader_tries_the_nodes_of_the_journal_first(sim, cordoned, where):
    sim.fate = losing_binds()
    sim.apply(node("n1", cpu=16), *gang("g", 2))
    sim.advance(1)
    sim.fate = None
    sim.apply(node("snug", cpu=2))
    sim.patch("Node/n1", {"spec": {"unschedulable": cordoned}})
    sim.restart()
    sim.advance(1)
    assert sim.placed() == {"g-0": where, "g-1": where}


def test_a_commit_that_has_bound_nobody_gets_a_whole_deadline_from_a_new_leader(sim):
    sim.fate = losing_binds()
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(1)
    sim.fate = refusing("g-1")
    sim.restart()
    sim.clock.now += 1000
    sim.advance(25)
    assert (state(sim, "g")[0], list(sim.placed())) == ("Feasible", ["g-0"])
    sim.fate = None
    sim.advance(4)
    assert list(sim.placed()) == ["g-0", "g-1"]


@pytest.mark.parametrize(("unbound", "half"), ["ab", "ba"])
def test_when_room_has_gone_a_new_leader_gives_what_is_left_to_the_half_bound_gang(sim, unbound, half):
    sim.fate = losing_binds(f"{unbound}-0", f"{unbound}-1", f"{half}-1", f"{half}-2")
    sim.apply(node("n1", cpu=5), *gang(unbound, 2), *gang(half, 3))
    sim.advance(1)
    sim.fate = lambda call: Fate.delay(1) if call.name.startswith(f"{half}-") else None
    sim.apply(pod("foreign", cpu=2, node="n1", scheduler="other"))
    sim.restart()
    sim.advance(60)
    assert sorted(sim.placed()) == [f"{half}-0", f"{half}-1", f"{half}-2", "foreign"]
    assert state(sim, unbound) == ("WaitingCapacity", "Unschedulable")


@pytest.mark.parametrize("unbound", [["g-1"], ["g-0", "g-1"]], ids=["one bound", "none bound"])
@pytest.mark.parametrize("admitted", [False, True], ids=["admitted by the commit", "admitted before it"])
def test_a_new_leader_holds_exactly_the_min_resources_of_an_open_commit(sim, unbound, admitted):
    sim.fate = losing_binds(*unbound)
    group, *members = gang("g", 2, spec={"minResources": {"cpu": "4"}})
    sim.apply(node("n1", cpu=6), group)
    if admitted:
        sim.advance(1)
    sim.apply(*members)
    sim.advance(1)
    assert state(sim, "g")[0] == "Feasible"
    sim.fate = lambda call: Fate.delay(1)
    sim.apply(*(pod(f"rival-{index}") for index in range(4)))
    sim.restart()
    sim.advance(30)
    assert sorted(sim.placed()) == ["g-0", "g-1", "rival-0", "rival-1"]


def test_slow_preparation_does_not_use_up_the_deadline_and_a_failed_one_is_undone(make_sim):
    undone, broken = [], {"g-1"}

    class Slow(Plugin):
        def demand(self, shape):
            return True

        async def prepare(self, demand, placement):
            await self.cluster.sleep(100)
            return "no volume" if placement.pod.name in broken else None

        async def unprepare(self, demand, placement):
            undone.append(placement.pod.name)

    sim = make_sim(plugins={"slow": Slow})
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(100.5)
    assert (binds(sim), sorted(undone)) == ([], ["g-0", "g-1"])
    broken.clear()
    sim.advance(110)
    assert len(sim.placed()) == 2


def test_a_new_leader_places_nobody_until_the_binds_of_every_open_commit_are_void(sim):
    """The late bind of b-1 lands on the node that a-1 would take, if it were placed again at once."""
    sim.fate = lambda call: Fate.delay(5) if is_bind(call, "b-1") else losing_binds("a-1")(call)
    sim.apply(node("n1", cpu=2), *gang("b", 2))
    sim.advance(1)
    sim.apply(node("n2", cpu=2), *gang("a", 2))
    sim.advance(1)
    sim.apply(pod("foreign", node="n2", scheduler="other"))
    sim.fate = lambda call: Fate.delay(10) if call.name == "b-1" else None
    sim.restart()
    sim.advance(20)
    assert [name for name, where in sim.placed().items() if where == "n1"] == ["b-0", "b-1"]


@pytest.mark.parametrize(("lands", "placed"), [(2, []), (20, ["g-0", "g-1"])], ids=["first", "second"])
def test_a_rollback_that_the_last_leader_had_sent_never_splits_the_gang(sim, lands, placed):
    """It lands while the new leader voids the binds, or after that."""

    def fate(call):
        return Fate.delay(lands) if "RolledBack" in str(call.body) else losing_binds("g-1")(call)

    sim.fate = fate
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(30.5)
    assert (state(sim, "g")[0], list(sim.placed())) == ("Feasible", ["g-0"])
    sim.fate = lambda call: Fate.delay(3 if call.method == "PATCH" else 20 if is_bind(call) else 0)
    sim.restart()
    sim.advance(60)
    assert list(sim.placed()) == placed


def test_a_new_leader_goes_on_with_an_entry_that_the_last_one_rewrote_as_it_died(sim):
    sim.fate = losing_binds("g-1")
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(1)
    sim.fate = lambda call: Fate.delay(2) if call.kind.name == "PodGroup" else None
    sim.restart()
    sim.clock.now += 1000
    sim.advance(1)
    sim.fate = lambda call: Fate.delay(3) if call.method == "PATCH" else None
    sim.restart()
    sim.advance(60)
    assert (state(sim, "g")[0], list(sim.placed())) == ("Running", ["g-0", "g-1"])


@pytest.mark.parametrize("annotations", [{}, {STOP_CODE: "0"}], ids=["killed", "exits cleanly"])
def test_a_rollback_is_neither_a_failure_nor_a_completion_of_a_job(sim, annotations):
    sim.fate = lambda call: Fate.refuse(500) if is_bind(call) and sim.placed() else None
    sim.apply(node("n1"), *work("plain gang job", "j", 3, annotations=annotations, spec={"backoffLimit": 0}))
    assert sim.advance(60, until=lambda: any(sent.call.method == "DELETE" for sent in sim.calls))
    sim.fate = lambda call: None
    sim.advance(60)
    counts = sim.get("Job/j")["status"]
    assert (len(sim.placed()), counts.get("failed", 0), counts.get("succeeded", 0)) == (3, 0, 0)
