"""Single paths through a commit. test_interleavings.py mixes them."""

from muster.framework import Plugin
from muster.offline import Fate
from tests.gangs.groups import gang, is_bind, member, state, status
from tests.support.builders import node, pod


def binds(sim):
    return [sent.call.name for sent in sim.calls if is_bind(sent.call)]


def refusing(name, code=500):
    return lambda call: Fate.refuse(code) if is_bind(call, name) else None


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


def test_a_new_leader_goes_forward_however_late_and_before_more_important_work(sim):
    sim.fate = refusing("g-1")
    sim.apply(node("n1", cpu=2), *gang("g", 2))
    sim.advance(1)
    sim.fate = None
    sim.clock.now += 1000
    sim.apply(pod("urgent", priority=100, preemptionPolicy="Never"))
    sim.restart()
    sim.advance(1)
    assert list(sim.placed()) == ["g-0", "g-1"]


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
