"""One bad object or one plugin's exception never stops the rest."""

import asyncio

import numpy as np
import pytest

from muster.app import StartupError
from muster.framework import Ledger, NodeChanged, Plugin, Rejection
from muster.testing import Harness
from tests.support import condition
from tests.support.builders import node, pod


def failing_in(hook):
    def fail(self, *arguments):
        raise KeyError("boom")

    async def fail_later(self, *arguments):
        raise KeyError("boom")

    def demand(self, shape):
        if "bad" in shape.labels:
            return fail(self) if hook == "demand" else True
        return None

    return type("Failing", (Plugin,), {hook: fail_later if hook == "prepare" else fail, "demand": demand})


@pytest.mark.parametrize("hook", ["demand", "gate", "check", "filter", "rate", "score", "assign", "prepare"])
def test_a_plugins_exception_shows_on_that_pod_alone(make_sim, hook):
    sim = make_sim(plugins={"faulty": failing_in(hook)}, strict=False)
    sim.apply(node("n1"), node("n2"), pod("bad", labels={"bad": ""}), pod("good"))
    sim.advance(5)
    assert list(sim.placed()) == ["good"]
    shown = condition(sim.get("bad"), "PodScheduled")
    assert shown["reason"] == "SchedulerError"
    assert shown["message"].startswith("plugin faulty failed in ")
    assert shown["message"].endswith("KeyError: 'boom'")
    assert sim.metric("muster_plugin_errors_total", plugin="faulty") > 0


@pytest.mark.parametrize(
    ("hook", "answer", "complaint"),
    [
        ("filter", [(Rejection("x"), np.zeros(3, bool))], "a mask must be"),
        ("score", np.zeros(3), "scores must have the shape"),
        ("check", "no", "check must return a Rejection"),
        ("demand", [], "unhashable"),
    ],
)
def test_an_answer_of_the_wrong_form_is_named(make_sim, hook, answer, complaint):
    plugin = type("Wrong", (Plugin,), {"demand": lambda *_: True, hook: lambda *_: answer})
    sim = make_sim(plugins={"wrong": plugin}, strict=False)
    sim.apply(node("n1"), pod("p"))
    sim.settle()
    assert complaint in sim.pending()["p"]


def test_awaiting_asyncio_is_an_error_on_the_pod(make_sim):
    class Confused(Plugin):
        def demand(self, shape):
            return True

        async def prepare(self, demand, placement):
            await asyncio.sleep(0)

    sim = make_sim(plugins={"confused": Confused}, strict=False)
    sim.apply(node("n1"), pod("p"))
    sim.settle()
    assert "may await only what Cluster offers" in sim.pending()["p"]


def test_a_hint_that_raises_wakes_the_pod(make_sim):
    class Hintless(failing_in("hint")):
        wakes_on = (NodeChanged,)

        def check(self, demand, node):
            return None if "ok" in node.labels else Rejection("not ok")

    sim = make_sim(plugins={"faulty": Hintless}, strict=False)
    sim.apply(node("n1"), pod("p", labels={"bad": ""}))
    sim.settle()
    sim.patch("Node/n1", {"metadata": {"labels": {"ok": ""}}})
    sim.settle()
    assert sim.placed() == {"p": "n1"}


def test_a_ledger_that_raises_leaves_the_others_true():
    class Picky(Ledger):
        def add(self, placement):
            raise KeyError("boom")

        def remove(self, placement):
            raise AssertionError("it never took this placement")

        def totals(self):
            return None

        def validate(self):
            pass

    class Owner(Plugin):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.ledger = Picky(self.cluster)

    sim = Harness(plugins={"picky": Owner}, strict=False)
    sim.apply(node("n1", 1), pod("a", node="n1"), pod("p"))
    sim.settle()
    sim.remove("a")
    sim.settle()
    assert sim.placed() == {"p": "n1"}
    assert sim.metric("muster_plugin_errors_total", plugin="picky") > 0


def test_a_pod_that_cannot_be_decoded_says_why(sim):
    sim.apply(node("n1"), pod("bad", "lots"), pod("good"))
    sim.settle()
    assert sim.placed() == {"good": "n1"}
    assert sim.pending()["bad"].startswith("muster cannot read this pod: 'lots' is not a quantity")


def test_a_node_that_cannot_be_decoded_gets_no_pods(sim):
    sim.apply(node("bad", "lots"), node("good"), pod("p"))
    sim.settle()
    assert sim.placed() == {"p": "good"}
    assert sim.metric("muster_unreadable_objects_total", kind="Node") == 1


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        (
            {"enabled": ["resource"]},
            "plugins.enabled: no plugin named 'resource' is installed; did you mean 'resources'",
        ),
        ({"weights": {"nope": 2}}, "plugins.weights: no plugin named 'nope'"),
        ({"enabled": ["taints"], "disabled": ["taints"]}, "'taints' is in both"),
        (
            {"args": {"resources": {"strategy": "Random"}}},
            "plugins.args.resources: Invalid enum value 'Random'",
        ),
        ({"args": {"taints": {"x": 1}}}, "plugins.args.taints: Object contains unknown field `x`"),
    ],
)
def test_a_mistake_in_the_plugins_section_stops_start_up(plugins, message):
    with pytest.raises(StartupError, match=message):
        Harness({"plugins": plugins})


def test_a_plugin_that_fails_to_start_is_named():
    class Broken(Plugin):
        def __init__(self, *arguments):
            raise OSError("no licence\nfile")

    with pytest.raises(StartupError, match=r"^plugin 'broken' failed to start: OSError: no licence file$"):
        Harness(plugins={"broken": Broken})
