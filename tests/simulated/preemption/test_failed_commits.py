"""A preemptor whose bind or resumption fails does not lose the room that was made for it."""

import pytest

from muster.offline import Fate
from tests.support.builders import node
from tests.support.quotas import RECLAIM, flavor, tenant
from tests.support.scenarios import ever_bound, run, running, work

FORMS = pytest.mark.parametrize("form", ["pods", "gang", "job"])


@pytest.fixture
def cleared(make_sim):
    """The server refuses to start `high`, whose victims have just gone. `next` would like their room."""

    def cleared(form):
        sim = make_sim(termination="grace")
        run(sim, node("n1", 2), flavor(), *tenant("a", 2, preemption=RECLAIM))
        run(sim, *work("pods", "low", 2, queue="a", terminationGracePeriodSeconds=10))
        count = 1 if form == "pods" else 2
        run(
            sim, *work(form, "high", count, 2 // count, "a", priority=10), *work("pods", "next", 2, queue="a")
        )

        def starts(call):
            return call.name.startswith("high") and (call.subresource == "binding" or call.kind.name == "Job")

        sim.fate = lambda call: Fate.refuse(403) if starts(call) else None
        assert sim.advance(60, until=lambda: any(sent.status is None for sent in sim.calls))
        return sim

    return cleared


@FORMS
def test_the_room_is_held_through_its_backoff(cleared, form):
    sim = cleared(form)
    sim.advance(2)
    sim.fate = None
    sim.advance(30)
    assert list(running(sim)) == ["high"]
    assert [name for name in ever_bound(sim) if name.startswith("next")] == []


@FORMS
def test_the_room_is_given_up_if_it_goes_on_failing(cleared, form):
    sim = cleared(form)
    assert sim.advance(60, until=lambda: running(sim) == {"next": 2})
