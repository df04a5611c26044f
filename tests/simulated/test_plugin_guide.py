"""The plugin guide's code runs, and does what the guide says."""

import re

import pytest

from muster.framework import ObjectChanged, PlacementChanged
from muster.testing import MissedWakeUp, node
from tests.support import REPOSITORY, condition
from tests.support.scenarios import run, running, work

CAD = {"example.com/licence": "cad"}


@pytest.fixture
def guide():
    names = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs/plugins.md").read_text(), re.DOTALL):
        exec(block, names)
    return names


@pytest.mark.parametrize("name", ["test_a_label_wakes_the_pod", "test_only_a_free_seat_wakes_a_pod"])
def test_the_guides_own_tests_pass(guide, name):
    guide[name]()


@pytest.mark.parametrize("forgotten", [ObjectChanged, PlacementChanged])
def test_the_guides_test_catches_a_hint_that_misses(guide, forgotten):
    class Forgetful(guide["Seats"]):
        def hint(self, demand, event):
            return not isinstance(event, forgotten) and super().hint(demand, event)

    guide["Seats"] = Forgetful
    with pytest.raises(MissedWakeUp):
        guide["test_only_a_free_seat_wakes_a_pod"]()


def test_the_guides_test_catches_a_hint_that_always_says_yes(guide):
    guide["Seats"].hint = lambda *_: True
    with pytest.raises(AssertionError) as caught:
        guide["test_only_a_free_seat_wakes_a_pod"]()
    assert caught.type is AssertionError


def test_gangs_and_preemption_respect_the_seats(guide, make_sim):
    sim = make_sim(plugins={"seats": guide["Seats"]}, check_when_settled=True)
    run(sim, node("n1", 64), guide["licence"]("cad", 2), *work("gang", "gang", 3, annotations=CAD))
    assert running(sim) == {}
    assert condition(sim.get("gang-0"), "PodScheduled")["reason"] == "WaitingForSeat"
    run(sim, guide["licence"]("cad", 3), seconds=15)
    assert running(sim) == {"gang": 3}
    run(sim, *work("pods", "urgent", annotations=CAD, priority=10), seconds=15)
    assert running(sim) == {"urgent": 1}
