"""Moving whole gangs to open a domain."""

import json

import pytest
from click.testing import CliRunner

from muster.cli import main
from muster.offline import Fate
from tests.support import operators, racks
from tests.support.builders import job, pdb, pod
from tests.support.defrag import MOVABLE
from tests.support.defrag import running as movable
from tests.support.gang_moves import FORMS, IN_A_RACK, RACK, marked, member, plain_job, queued_job, rack
from tests.support.groups import GROUP, gang, pod_group, status
from tests.support.jobs import queue, queued
from tests.support.scenarios import NO_REVEAL, nodes_of, run, stopped, unharmed, work

EVERY_FORM = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)
A = ["a0", "a1", "a2", "a3"]


@pytest.fixture
def start(make_sim):
    def start(first, *later, defrag=(), quota=(), size=4):
        """`first` runs in rack a before the other nodes come."""
        config = {**NO_REVEAL, "defrag": dict(defrag)}
        sim = make_sim(config, termination="grace", check_when_settled=True)
        run(sim, *queue(**dict(quota)), *rack("a", size), *first, seconds=10)
        run(sim, *later, seconds=10)
        return sim

    return start


def waiter(size=4, name="w", **options):
    return gang(name, size, 4, spec={"topology": IN_A_RACK}, **options)


def moves(sim):
    return sim.metric("muster_defrag_gang_moves_total")


def said(sim, reason):
    return " | ".join(event["note"] for event in sim.events(reason=reason))


@EVERY_FORM
def test_a_gang_moves_to_another_rack_and_the_waiter_gets_its_own(start, form):
    sim = start(form("g", 2), *rack("b", 2), *rack("c", 1))
    run(sim, *waiter(), seconds=60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["b0", "b1"])
    assert (moves(sim), sim.metric("muster_defrag_moves_total"), sim.cluster.holds) == (1, 2, {})
    assert "from a0, a1 to b0, b1 to make room for default/w-0" in said(sim, "Moved")
    assert not sim.find("Job/g") or unharmed(sim, "g")
    assert sim.events(reason="Preempted") == []


@EVERY_FORM
@pytest.mark.parametrize("crash", [None, 2, 3, 4, 6, 9, 12])
def test_its_new_room_is_held_first_and_by_the_next_leader(start, form, crash):
    sim = start(form("g", 2), *rack("b", 2))
    run(sim, *waiter(), seconds=3, crash=crash)
    run(sim, *work("pods", "thief", 1, 4, priority=5, preemptionPolicy="Never", nodeSelector={RACK: "b"}))
    for seconds in (10, 16, 1, 1, 90):
        if crash:
            sim.restart()
        sim.advance(seconds)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g"), nodes_of(sim, "thief")) == (A, ["b0", "b1"], [])
    assert (
        sum(sent.call.subresource == "binding" and not sent.call.dry_run for sent in sim.calls) == 2 + 4 + 2
    )
    assert [hold for hold in sim.cluster.holds.values() if hold.purpose == "move"] == []


@pytest.mark.parametrize("form", ["gang job", "gang"])
@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
def test_a_backlog_does_not_get_its_quota_meanwhile(start, form, strategy):
    sim = start(queued_job("g", 2), *rack("b", 2), quota={"cpu": 24, "queueingStrategy": strategy})
    run(sim, *work(form, "w", 4, 4, "q", nodeSelector={RACK: "a"}), seconds=1)
    run(sim, *rack("c", 1), *work("job", "later", 1, 4, "q"), seconds=60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g"), nodes_of(sim, "later")) == (A, ["b0", "b1"], [])


def test_a_moved_job_does_not_wait_behind_the_head_of_a_strict_queue(start):
    sim = start(queued_job("g", 2), *rack("b", 2), quota={"queueingStrategy": "StrictFIFO"})
    run(sim, *work("job", "head", 1, 9, "q", priority=5), *waiter(), seconds=60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["b0", "b1"])


@pytest.mark.parametrize(
    "elsewhere", [[], [*rack("b", 1), *rack("c", 1)]], ids=["no room", "room, but in no one rack"]
)
@EVERY_FORM
def test_it_stays_until_all_of_it_has_somewhere_to_go(start, form, elsewhere):
    sim = start(form("g", 2), *elsewhere, *rack("d", 2), pod("busy", 4, node="d0"))
    run(sim, *waiter(), seconds=300)
    assert (stopped(sim), nodes_of(sim, "w")) == ({}, [])
    sim.remove("busy")
    sim.advance(60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["d0", "d1"])


def test_a_gang_is_not_scattered_over_more_racks_than_it_has(start):
    sim = start(plain_job("g", 2, {"preferred": RACK}), *rack("b", 1), *rack("c", 1))
    run(sim, *waiter(), seconds=60)
    assert stopped(sim) == {}


SLICED = racks.kueue(slice_required_topology=RACK, slice_size=2)
INDEX = "batch.kubernetes.io/job-completion-index"


def sliced_gang():
    of = pod("g", 4, labels={GROUP: "g"})
    return [marked(pod_group("g", 4, topology=racks.slices(2))), job("g", 4, of, completionMode="Indexed")]


@pytest.mark.parametrize(
    "objects",
    [
        sliced_gang(),
        [marked(queued("g", 4, pod("g", 4, annotations=SLICED), completionMode="Indexed"))],
        [
            marked(
                operators.job_set(
                    "g", operators.replicated("w", 4, operators.template(4, annotations=SLICED))
                )
            )
        ],
    ],
    ids=["PodGroup", "Job", "JobSet"],
)
def test_a_gang_keeps_its_slices(start, objects):
    sim = start([racks.topology(levels=[RACK]), *objects], *rack("b", 3), *rack("c", 1), *rack("d", 1))
    run(sim, *waiter(), seconds=60)
    assert nodes_of(sim, "g") == A
    run(sim, *rack("d", 2), seconds=60)
    assert nodes_of(sim, "w") == A
    assert "".join(at[0] for at in racks.by_rank(sim, "g", INDEX)) in ("bbdd", "ddbb")


def test_it_is_not_moved_before_its_queues_least_run_time(start):
    sim = start(queued_job("g", 2), *rack("b", 2), quota={"limits": {"minRunSeconds": 200}})
    run(sim, *waiter(), seconds=170)
    assert stopped(sim) == {}
    sim.advance(60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["b0", "b1"])


def test_nothing_moves_for_a_scavenger(start):
    sim = start(plain_job("g", 2), *rack("b", 2))
    run(sim, *waiter(labels={"muster.dev/scavenger": "true"}), seconds=100)
    assert stopped(sim) == {}


def test_a_waiter_that_has_long_had_room_reserved_is_helped_too(start):
    sim = start([pod_group("g", 2), job("g", 2, member("g"))], *rack("b", 2))
    run(sim, *waiter(), seconds=100)
    assert [hold.purpose for hold in sim.cluster.holds.values()] == ["reservation"]
    sim.patch("Job/g", {"metadata": {"annotations": MOVABLE}})
    sim.advance(60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["b0", "b1"])


def test_only_a_marked_gang_moves_and_the_mark_may_come_late(start):
    sim = start(
        [pod_group("g", 2), job("g", 2, member("g"))], *rack("b", 2), defrag={"movable": "Controlled"}
    )
    run(sim, *waiter(), seconds=200)
    assert stopped(sim) == {}
    sim.patch("PodGroup/g", {"metadata": {"annotations": MOVABLE}})
    sim.advance(60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["b0", "b1"])
    assert "Moved" in [each["reason"] for each in status(sim, "g")["history"]]


@pytest.mark.parametrize(
    ("objects", "defrag", "why"),
    [
        ([marked(pod_group("g", 2)), *gang("g", 2, 4)[1:]], {}, "has no controller"),
        (plain_job("g", 2, annotations={"muster.dev/movable": "false"}), {}, "opts out"),
        (plain_job("g", 2), {"maxMovesPerMinute": 1}, "it has 2 pods, and defrag.maxMovesPerMinute is 1"),
        ([pod_group("g", 1), marked(job("g", 1, member("g"))), job("h", 1, member("g"))], {}, "only a part"),
        (plain_job("g", 2), {"movable": "Never"}, ""),
    ],
)
def test_a_gang_that_cannot_be_moved_is_told_why_once(start, objects, defrag, why):
    sim = start(objects, *rack("b", 2), defrag=defrag)
    run(sim, *waiter(), seconds=400)
    assert stopped(sim) == {}
    assert [why in event["note"] for event in sim.events(reason="NotMovable")] == [True] * bool(why)


def test_the_gang_that_loses_least_work_moves(start):
    sim = start(plain_job("old", 2))
    sim.advance(1000)
    run(sim, *rack("b", 4), *plain_job("young", 3), seconds=10)
    run(sim, *rack("c", 3), pod("p", 4, node="b3", annotations={"sandbox.muster.dev/run-seconds": "1"}))
    run(sim, *waiter(), seconds=60)
    assert stopped(sim) == {"young": 3}


def test_several_gangs_and_single_pods_move_together(start):
    first = [*plain_job("g", 2), *queued_job("h", 2), *movable("web", "a4", cpu=4)]
    sim = start(first, *rack("b", 2), *rack("c", 3), size=5)
    run(sim, *waiter(5), seconds=90)
    assert nodes_of(sim, "w") == [*A, "a4"]
    assert [len({at[0] for at in nodes_of(sim, name)}) for name in ("g", "h", "web")] == [1, 1, 1]
    assert (moves(sim), sim.metric("muster_defrag_moves_total")) == (2, 5)


def test_a_gang_that_has_nowhere_to_go_gives_way_to_one_that_has(start):
    first = [*plain_job("stays", 1, nodeSelector={RACK: "a"}), *plain_job("goes", 2)]
    sim = start(first, *rack("b", 2))
    run(sim, *waiter(3), seconds=60)
    assert (stopped(sim), len(nodes_of(sim, "w"))) == ({"goes": 2}, 3)


@pytest.mark.parametrize("restarts", [False, True])
def test_each_pod_counts_against_the_budget_and_the_gang_cools_down(start, restarts):
    quick = {"terminationGracePeriodSeconds": 1}
    sim = start(plain_job("g", 2, **quick), defrag={"maxMovesPerMinute": 3})
    run(sim, *rack("b", 4), *plain_job("h", 2, nodeSelector={}, priority=1, **quick), seconds=10)
    where = {name: nodes_of(sim, name) for name in "gh"}
    assert where == {"g": ["a0", "a1"], "h": ["a2", "a3"]}
    run(sim, *waiter(2, nodeSelector={RACK: "a"}), seconds=20)
    if restarts:
        sim.restart()
    run(sim, *waiter(2, "x", nodeSelector={RACK: "a"}), seconds=35)
    assert stopped(sim) == {"g": 2}
    sim.advance(30)
    assert stopped(sim) == {"g": 2, "h": 2}
    run(sim, *rack("c", 2), *waiter(2, "y", nodeSelector={RACK: "b"}), seconds=480)
    assert nodes_of(sim, "y") == []
    sim.advance(120)
    assert stopped(sim) == {"g": 4, "h": 2}


def test_a_disruption_budget_is_obeyed_and_named(start):
    sim = start(plain_job("g", 2), *rack("b", 2), pdb("keep", {GROUP: "g"}, minAvailable=1))
    run(sim, *waiter(), seconds=30)
    assert (stopped(sim), "PodDisruptionBudget default/keep" in status(sim, "w")["message"]) == ({}, True)
    sim.delete("PodDisruptionBudget/keep")
    sim.advance(45)
    assert nodes_of(sim, "w") == A


def test_a_refused_move_gives_back_its_room_and_is_tried_again(start):
    sim = start(queued_job("g", 2), *rack("b", 2))
    sim.fate = lambda call: Fate.refuse(403, "no") if call.kind.name == "Job" else None
    run(sim, *waiter(), seconds=3)
    assert ("no" in said(sim, "MoveFailed"), moves(sim), sim.cluster.holds) == (True, 0, {})
    sim.fate = None
    sim.advance(120)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g")) == (A, ["b0", "b1"])


def test_a_move_comes_before_preemption(start):
    sim = start(plain_job("g", 2), *rack("b", 2))
    run(sim, *waiter(priority=9), seconds=60)
    assert (nodes_of(sim, "w"), nodes_of(sim, "g"), moves(sim)) == (A, ["b0", "b1"], 1)


@pytest.mark.parametrize(
    "marks",
    [
        {"kueue.x-k8s.io/podset-required-topology": RACK},
        {"kueue.x-k8s.io/podset-slice-required-topology": RACK, "kueue.x-k8s.io/podset-slice-size": "2"},
    ],
    ids=["domain", "slice"],
)
def test_a_single_pod_is_not_moved_out_of_its_domain(start, marks):
    sim = start(movable("web", "a0", "a1", cpu=2, annotations=MOVABLE | marks), *rack("b", 1), size=2)
    run(
        sim,
        pod("fixed", 2, node="b0"),
        pod("p", 4, nodeSelector={"kubernetes.io/hostname": "a0"}),
        seconds=300,
    )
    assert {at[0] for at in nodes_of(sim, "web")} == {"a"}


@EVERY_FORM
def test_the_preview_shows_the_move_that_is_then_made(start, tmp_path, form):
    sim = start(form("g", 2), *rack("b", 2))
    sim.restart(leading=False)
    run(sim, *waiter())
    kinds = (kind for kind in sim.server.store.objects if not kind.startswith(("Event", "Lease")))
    items = [each for kind in list(kinds) for each in sim.list(kind)]
    (tmp_path / "dump.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    preview = json.loads(CliRunner().invoke(main, ["defrag", str(tmp_path), "-o", "json"]).stdout)
    assert sorted((move["from"][0], move["to"]) for move in preview["moves"]) == [("a", "b0"), ("a", "b1")]
    assert (preview["movableGangs"], "default/g" in preview["moves"][0]["gang"]) == (1, True)
    assert "and 1 gang(s)" in CliRunner().invoke(main, ["defrag", str(tmp_path)]).stdout
    sim.restart()
    sim.advance(60)
    assert nodes_of(sim, "g") == ["b0", "b1"]
