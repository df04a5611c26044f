"""A job whose bind or resumption fails does not lose the room that was held for it."""

import pytest

from muster.offline import Fate
from tests.support.builders import deployment, node, pod
from tests.support.quotas import RECLAIM, flavor, tenant
from tests.support.scenarios import ever_bound, run, running, tenants, work

FORMS = pytest.mark.parametrize("form", ["pods", "gang", "job"])


@pytest.fixture(params=["preempts", "waits"])
def cleared(request, make_sim):
    """The server refuses to start `large`, whose room has just come free. `next` would like that room."""

    def starts(call):
        return call.name.startswith("large") and (call.subresource == "binding" or call.kind.name == "Job")

    def cleared(form):
        sim = make_sim(termination="grace")
        run(sim, node("n1", 2), flavor(), *tenant("a", 4, preemption=RECLAIM))
        ending = {"activeDeadlineSeconds": 100, "terminationGracePeriodSeconds": 10}
        run(sim, *work("pods", "first", 2, queue="a", **ending))
        count, priority = 1 if form == "pods" else 2, 10 if request.param == "preempts" else 0
        run(sim, *work(form, "large", count, 2 // count, "a", priority=priority))
        run(sim, *work("pods", "next", 2, queue="a"))
        sim.fate = lambda call: Fate.refuse(403) if starts(call) else None
        assert sim.advance(100, until=lambda: any(sent.status is None for sent in sim.calls))
        return sim

    return cleared


@FORMS
def test_the_room_is_held_through_its_backoff(cleared, form):
    sim = cleared(form)
    sim.advance(2)
    sim.fate = None
    sim.advance(30)
    assert list(running(sim)) == ["large"]
    assert [name for name in ever_bound(sim) if name.startswith("next")] == []


@FORMS
def test_the_room_is_given_up_if_it_goes_on_failing(cleared, form):
    sim = cleared(form)
    assert sim.advance(60, until=lambda: running(sim) == {"next": 2})


def refuse_binds_briefly(sim, name):
    times = []

    def fate(call):
        if call.name.startswith(name) and call.subresource == "binding":
            times.append(sim.now)
            return Fate.refuse(403) if sim.now < times[0] + 2 else None
        return None

    sim.fate = fate
    return times


@pytest.mark.parametrize("form", ["job", "gang job", "plain gang job"])
def test_a_replacement_keeps_the_room_of_the_pod_that_failed(sim, form):
    run(sim, node("n1", 2), *tenants(a=10), *work(form, "j", 2, queue="a"))
    run(sim, *work("pods", "next", 2, queue="a"))
    binds = refuse_binds_briefly(sim, "j")
    sim.finish(next(iter(sim.placed())), failed=True)
    sim.advance(0.5)
    assert [len(hold.placements) for hold in sim.cluster.holds.values()] == [1]
    sim.advance(30)
    assert (running(sim), len(binds) > 1, sim.cluster.holds) == ({"j": 2}, True, {})


def test_a_moved_pod_keeps_its_destination(sim):
    run(sim, node("n1", 2), deployment("web", 1, pod("web", annotations={"muster.dev/movable": "true"})))
    run(sim, node("n2", 2), pod("fixed", node="n2"))
    binds = refuse_binds_briefly(sim, "web")
    run(sim, pod("big", 2), seconds=0.01)
    run(sim, pod("next"), seconds=30)
    assert (running(sim), len(binds) > 1) == ({"fixed": 1, "web": 1, "big": 1}, True)
