"""A replacement stays in its slice's domain, or the gang is placed again."""

import pytest

from tests.support.builders import job, pod
from tests.support.groups import member, pod_group, status
from tests.support.jobs import queue
from tests.support.racks import (
    RACK,
    by_rank,
    kueue,
    rack_of,
    racks,
    ranked,
    ranked_gang,
    runs,
    slices,
    topology,
)
from tests.support.scenarios import nodes_of, run, victims

INDEX = "batch.kubernetes.io/job-completion-index"


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


def cordon(sim, name):
    sim.patch(f"Node/{name}", {"spec": {"unschedulable": True}})


@pytest.mark.parametrize("restart", [False, True])
def test_replacements_go_to_their_own_slices(sim, restart):
    run(sim, topology(), *racks(a=[3, 3], b=[1]), *ranked_gang("g", 4, slices(2)))
    for name in ("g-0", "g-3"):
        cordon(sim, sim.node_of(name))
        sim.remove(name)
    if restart:
        sim.restart()
    run(sim, ranked("g", 3, suffix="b"))
    run(sim, ranked("g", 0, suffix="b"))
    assert (runs(sim, "g"), status(sim, "g")["attempt"]) == ("a-r1:2 a-r2:2", 1)


def test_a_replacement_without_a_rank_fills_the_gap(sim):
    run(sim, topology(), *racks(a=[3, 3], b=[1]), pod_group("g", 4, topology=slices(2)))
    run(sim, *(member("g", n) for n in range(4)))
    lost = next(name for name, at in sim.placed().items() if rack_of(at) == "a-r2")
    cordon(sim, sim.node_of(lost))
    sim.remove(lost)
    run(sim, member("g", "new"))
    assert rack_of(sim.node_of("g-new")) == "a-r2"


def test_a_slice_that_is_lost_whole_may_go_to_another_rack(sim):
    run(sim, topology(), *racks(a=[2, 2, 1], b=[2]), *ranked_gang("g", 4, slices(2)))
    for name in ("g-2", "g-3"):
        cordon(sim, sim.node_of(name))
        sim.remove(name)
    run(sim, ranked("g", 2, suffix="b"))
    run(sim, ranked("g", 3, suffix="b"))
    assert runs(sim, "g") == "a-r1:2 b-r1:2"


def test_a_replacement_with_a_preferred_level_stays_close(sim):
    run(sim, topology(), *racks(a=[4], b=[1]), *ranked_gang("g", 3, {"preferred": RACK}))
    cordon(sim, sim.node_of("g-1"))
    sim.remove("g-1")
    run(sim, ranked("g", 1, suffix="b"))
    assert runs(sim, "g") == "a-r1:3"


def indexed(suspend, **options):
    of = pod("g", annotations=kueue(slice_required_topology=RACK, slice_size=2), **options)
    labels = {"muster.dev/queue": "q"} if suspend else {}
    return job("g", 4, of, completionMode="Indexed", backoffLimit=99, suspend=suspend, labels=labels)


@pytest.mark.parametrize("suspend", [False, True])
def test_with_no_room_in_its_slices_domain_the_gang_is_placed_again(sim, suspend):
    run(
        sim, topology(), *racks(a=[2, 2, 1], b=[4]), *queue(cpu=9), pod("x", node="b-r1-00"), indexed(suspend)
    )
    assert runs(sim, "g", INDEX) == "a-r1:2 a-r2:2"
    sim.remove("x")
    lost = next(name for name, at in sim.placed().items() if at == "a-r2-00")
    cordon(sim, "a-r2-00")
    sim.finish(lost, failed=True)
    sim.advance(120)
    assert runs(sim, "g", INDEX) == "b-r1:4"


def test_it_is_not_placed_again_while_the_lost_member_is_still_leaving(make_sim):
    sim = make_sim(termination="grace")
    run(sim, topology(), *racks(a=[2, 2], b=[1]), *ranked_gang("g", 4, slices(2)))
    sim.delete("g-1")
    run(sim, ranked("g", 1, suffix="b"), seconds=60)
    assert (len(by_rank(sim, "g")), status(sim, "g")["attempt"]) == (4, 1)


def test_a_replacement_preempts_in_its_slices_domain(sim):
    run(sim, topology(), *racks(a=[2, 3], b=[1]), *ranked_gang("g", 4, slices(2), priority=9))
    run(sim, pod("old", nodeSelector={RACK: "r2"}), seconds=60)
    run(sim, pod("young"))
    cordon(sim, sim.node_of("g-3"))
    sim.remove("g-3")
    run(sim, ranked("g", 3, suffix="b", priority=9), seconds=60)
    assert (runs(sim, "g"), victims(sim), len(nodes_of(sim, "g"))) == ("a-r1:2 a-r2:2", ["g-3", "old"], 4)
