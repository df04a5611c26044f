"""A suspended Job's ephemeral volumes are judged by their claim templates."""

import pytest

from tests.support.builders import job, node, pod
from tests.support.quotas import flavor, tenant
from tests.support.storage import (
    LOCAL,
    TRACKED_DRIVER,
    attach_limit,
    capacity,
    claim,
    ephemeral,
    storage_class,
    volume,
)

DEFAULT = storage_class()
DEFAULT["metadata"]["annotations"] = {"storageclass.kubernetes.io/is-default-class": "true"}


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(node("a1", zone="a"), node("b1", zone="b"), flavor(), *tenant("q", 9))
    return sim


def submit(sim, pods=2, **spec):
    of = pod("x", volumes=ephemeral(**spec))
    sim.apply(job("j", pods, of, labels={"muster.dev/queue": "q"}, suspend=True))
    sim.advance(1)


@pytest.mark.parametrize(
    ("given", "kind", "remedy"),
    [
        pytest.param([], "disk", storage_class(), id="no class"),
        pytest.param([], None, DEFAULT, id="no default class"),
        pytest.param([storage_class(zones=["c"])], "disk", node("c1", zone="c"), id="topology"),
        pytest.param(
            [storage_class(mode="Immediate", zones=["c"])], "disk", node("c1", zone="c"), id="immediate"
        ),
        pytest.param([storage_class(), TRACKED_DRIVER], "disk", capacity("b", "9Gi"), id="capacity"),
        pytest.param([LOCAL, volume("one", node="a1")], "local", volume("two", node="b1"), id="volumes"),
        pytest.param(
            [storage_class(), attach_limit("a1", 1), attach_limit("b1", 0)],
            "disk",
            attach_limit("b1", 1),
            id="attach limit",
        ),
    ],
)
def test_a_job_stays_suspended_until_its_claims_could_be_bound(sim, given, kind, remedy):
    sim.apply(*given)
    submit(sim, kind=kind)
    assert (sim.get("Job/j")["spec"]["suspend"], sim.list("Pod")) == (True, [])
    sim.apply(remedy)
    sim.advance(11)
    assert len(sim.placed()) == 2


@pytest.mark.parametrize(
    ("given", "spec"),
    [
        pytest.param([storage_class(mode="Immediate"), TRACKED_DRIVER], {}, id="immediate"),
        pytest.param([storage_class()], {"mode": "ReadWriteOncePod"}, id="one pod each"),
        pytest.param([storage_class(), claim("j-scratch")], {}, id="a claim of a like name"),
        pytest.param(
            [volume(name, "absent") for name in "uvwxyz"], {"kind": "absent"}, id="volumes of no class"
        ),
        pytest.param(
            [LOCAL, *(volume(f"{at}-{n}", node=at) for at in ("a1", "b1") for n in range(3))],
            {"kind": "local"},
            id="just enough volumes",
        ),
        pytest.param(
            [storage_class(), attach_limit("a1", 3), attach_limit("b1", 3)], {}, id="just enough slots"
        ),
    ],
)
def test_the_real_pods_get_what_their_placeholders_had(sim, given, spec):
    sim.apply(*given)
    submit(sim, 6, **spec)
    assert len(sim.placed()) == 6
