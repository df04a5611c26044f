"""A lone pod's bind, whatever becomes of the call."""

import random
from collections import Counter

import pytest

from muster.offline import Fate
from tests.support.builders import node, pod


def first_binds(*fates):
    left = list(fates)
    return lambda call: left.pop(0) if left and call.subresource == "binding" else None


def sent(sim):
    return [f"{s.call.method} {s.call.subresource}".strip() for s in sim.calls if s.call.kind.name == "Pod"]


def test_a_bind_carries_the_uid_and_is_followed_by_its_event(sim):
    sim.apply(node("n1"), pod("p"))
    sim.settle()
    assert sim.calls[0].call.body["metadata"]["uid"] == sim.get("p")["metadata"]["uid"]
    (event,) = sim.events("p")
    assert (event["type"], event["reason"], event["action"]) == ("Normal", "Scheduled", "Binding")
    assert event["note"] == "Successfully assigned default/p to n1"


def test_a_lost_reply_is_settled_by_reading_the_pod(sim):
    sim.lag = lambda kind: 30 if kind == "Pod" and sim.calls else 0
    sim.fate = first_binds(Fate.lose_reply())
    sim.apply(node("n1", 1), pod("p"), pod("q"))
    sim.advance(60)
    assert sim.placed() == {"p": "n1"}
    assert sent(sim).count("POST binding") == 1
    assert "GET" in sent(sim)
    assert len(sim.events("p", reason="Scheduled")) == 1


def test_room_is_given_away_only_after_a_bind_adrift_is_void(sim):
    sim.fate = lambda call: (
        Fate.delay(20, timeout=1) if (call.name, call.subresource) == ("p", "binding") else None
    )
    sim.apply(node("n1", 1), pod("p"), pod("q"))
    sim.advance(60)
    assert sim.placed() == {"q": "n1"}
    assert {s.status for s in sim.calls if (s.call.name, s.call.subresource) == ("p", "binding")} == {409}


def test_a_pod_that_was_annotated_meanwhile_is_bound_without_backoff(sim):
    sim.fate = first_binds(Fate.delay(0.5))
    sim.apply(node("n1"), pod("p"))
    sim.settle()
    sim.patch("p", {"metadata": {"annotations": {"note": "hello"}}})
    sim.advance(0.6)
    assert sim.placed() == {"p": "n1"}


def test_a_pod_deleted_in_mid_bind_frees_its_room(sim):
    sim.fate = first_binds(Fate.delay(1))
    sim.apply(node("n1", 1), pod("p"), pod("q"))
    sim.settle()
    sim.remove("p")
    sim.advance(2)
    assert sim.placed() == {"q": "n1"}


def test_binds_go_before_events(sim):
    sim.apply(node("n1", 100), *(pod(f"p{i}") for i in range(100)))
    sim.settle()
    assert [s.call.kind.name for s in sim.calls] == ["Pod"] * 100 + ["Event"] * 100


@pytest.mark.parametrize(("slow", "events"), [(15, 1), (16, 0)])
def test_events_wait_for_the_last_binds_of_a_burst(sim, slow, events):
    sim.fate = lambda call: Fate.delay(1) if call.name.startswith("slow") else None
    sim.apply(node("n1", 100), *(pod(f"slow-{n}") for n in range(slow)), pod("z"))
    sim.advance(0.5)
    assert len(sim.list("Event")) == events
    sim.advance(1)
    assert len(sim.list("Event")) == slow + 1


def test_an_event_is_written_once_though_its_reply_was_lost(sim):
    fates = [Fate.lose_reply(), Fate.drop()]
    sim.fate = lambda call: fates.pop() if fates and call.kind.name == "Event" else None
    sim.apply(node("n1"), pod("p"))
    sim.advance(60)
    assert len(sim.events("p")) == 1
    assert sim.metric("muster_events_dropped_total") == 0


@pytest.mark.parametrize("seed", range(40))
def test_no_fault_overfills_a_node_or_loses_a_pod(sim, seed):
    rng = random.Random(seed)
    faults = [Fate.refuse(500), Fate.refuse(429), Fate.drop(after=1), Fate.lose_reply(), Fate.slow_reply(2)]
    sim.fate = lambda call: rng.choice([*faults, Fate.delay(rng.uniform(0, 20), timeout=2), None, None])
    sim.lag = lambda kind: rng.choice([0, 0, 3])
    sim.apply(*(node(f"n{i}", 2) for i in range(3)), *(pod(f"p{i}") for i in range(10)))

    def overfilled():
        return any(count > 2 for count in Counter(sim.placed().values()).values())

    for victim in rng.sample(range(10), 3):
        assert not sim.advance(rng.uniform(0, 10), overfilled)
        sim.remove(f"p{victim}")
    sim.fate = sim.lag = None
    assert not sim.advance(60, overfilled)
    assert len(sim.placed()) == 6
    assert not sim.core.cache.assumed
