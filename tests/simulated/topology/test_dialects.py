"""Topology in the words of Kueue and Volcano, on Jobs and operators' jobs."""

import json

import pytest

from tests.support import operators as shapes
from tests.support.builders import job, manifest, node, pod
from tests.support.dialects import MUSTER, in_kueue, in_volcano, pod_set, volcano, workload
from tests.support.jobs import queue
from tests.support.operators import replicated, template
from tests.support.racks import BLOCK, RACK, kueue, rack_of, racks, runs, slices, topology
from tests.support.scenarios import CRASHES, NO_REVEAL, QUEUE, nodes_of, run, victims

INDEX = "batch.kubernetes.io/job-completion-index"
JOB_INDEX = "jobset.sigs.k8s.io/job-index"
REPLICA = "training.kubeflow.org/replica-index"
IN_PAIRS = kueue(slice_required_topology=RACK, slice_size=2)
IN_A_RACK = kueue(required_topology=RACK)


@pytest.fixture
def sim(make_sim):
    sim = make_sim(NO_REVEAL, check_when_settled=True)
    run(sim, topology(), *queue(cpu=99, preemption={"withinClusterQueue": "LowerPriority"}))
    return sim


def indexed(size, annotations, suspend=True, **options):
    of = pod("j", annotations=annotations)
    return job("j", size, of, completionMode="Indexed", suspend=suspend, labels={QUEUE: "q"}, **options)


def used(sim, name):
    return {rack_of(each) for each in nodes_of(sim, name)}


@CRASHES
@pytest.mark.parametrize("suspend", [False, True])
def test_a_jobs_slices_follow_its_completion_indexes(sim, suspend, crash):
    run(sim, *racks(a=[3, 3], b=[3, 5]), indexed(6, IN_PAIRS, suspend), seconds=10, crash=crash)
    assert runs(sim, "j", INDEX) == "b-r1:2 b-r2:4"


def test_layers_of_slices(sim):
    layers = json.dumps([{"topology": BLOCK, "size": 4}, {"topology": RACK, "size": 2}])
    asked = kueue(slice_required_topology_constraints=layers)
    run(sim, *racks(a=[3, 3], b=[3, 1], c=[6]), indexed(8, asked), seconds=10)
    assert runs(sim, "j", INDEX) == "a-r1:2 a-r2:2 c-r1:4"
    assert sim.list(MUSTER)[0]["spec"]["topology"] == slices(4, BLOCK, **slices(2))


def test_a_job_shrinks_by_whole_slices(sim):
    made = indexed(8, IN_PAIRS)
    made["metadata"]["annotations"] = {"kueue.x-k8s.io/job-min-parallelism": "1"}
    run(sim, *racks(a=[3, 3, 1]), made, seconds=10)
    assert runs(sim, "j", INDEX) == "a-r1:2 a-r2:2"


@pytest.mark.parametrize(
    ("annotations", "said"),
    [
        (kueue(slice_size=2), "need each other"),
        (kueue(slice_required_topology=RACK, slice_size="two"), "is 'two'; it must be a whole number"),
        (kueue(slice_required_topology=RACK, slice_size=0), "is '0'; it must be a whole number"),
        (kueue(slice_required_topology=RACK, slice_size=3), "the slice size 3 does not divide"),
        (kueue(slice_required_topology_constraints="[{"), "must be a JSON list"),
        (kueue(slice_required_topology_constraints="[]"), "has 0 layers"),
        (kueue(slice_required_topology_constraints="[]") | IN_PAIRS, "cannot go with"),
        (kueue(unconstrained_topology="true") | IN_A_RACK, "cannot go with"),
        (kueue(unconstrained_topology="yes"), "not true or false"),
        (kueue(required_topology="a rack"), "cannot name a level"),
        ({"volcano.sh/network-topology-mode": "firm"}, "not hard or soft"),
    ],
)
@pytest.mark.parametrize("suspend", [False, True])
def test_bad_annotations_are_reported_and_nothing_starts(sim, annotations, said, suspend):
    run(sim, *racks(a=[4]), indexed(4, annotations, suspend), seconds=10)
    notes = [each["note"] for each in sim.events("Job/j")] if suspend else sim.pending().values()
    assert any(said in note for note in notes), notes
    assert nodes_of(sim, "j") == []


@CRASHES
def test_a_job_sets_slices_span_its_jobs(sim, crash):
    of = template(annotations=kueue(required_topology=BLOCK, slice_required_topology=RACK, slice_size=4))
    made = shapes.job_set("j", replicated("w", 2, of, replicas=4))
    run(sim, *racks(a=[3, 3, 3], b=[5, 2, 4]), made, seconds=20, crash=crash)
    assert runs(sim, "j", JOB_INDEX, INDEX) == "b-r1:4 b-r3:4"


def test_a_request_covers_one_pod_set(sim):
    of = template(annotations=IN_A_RACK)
    run(sim, *racks(a=[1], b=[3, 1]), shapes.pytorch_job("j", 3, of, master=of), seconds=10)
    assert (used(sim, "j-worker"), used(sim, "j-master")) == ({"b-r1"}, {"b-r2"})
    assert sim.events(reason="GangSettings") == []


def test_pod_sets_with_a_group_name_share_a_domain(sim):
    of = template(annotations=IN_A_RACK | kueue(group_name="all"))
    run(sim, *racks(a=[3, 1], b=[5]), shapes.pytorch_job("j", 3, of, master=of), seconds=10)
    assert (len(nodes_of(sim, "j")), used(sim, "j")) == (4, {"b-r1"})


@CRASHES
def test_pods_that_come_one_by_one_follow_the_plan(sim, crash):
    made = shapes.mpi_job("j", 6, template(annotations=IN_PAIRS), launcher=template())
    run(sim, *racks(a=[3, 3], b=[3, 5]), made, seconds=30, crash=crash)
    assert (runs(sim, "j-worker", REPLICA), len(nodes_of(sim, "j"))) == ("b-r1:2 b-r2:4", 7)


def test_an_operators_job_is_suspended_when_a_slice_cannot_be_mended(sim):
    made = shapes.pytorch_job("j", 4, template(annotations=IN_PAIRS), master=False)
    run(sim, *racks(a=[2, 2, 1], b=[2]), made, seconds=10)
    sim.patch("Node/a-r2-00", {"spec": {"unschedulable": True}})
    sim.remove("j-worker-2")
    sim.advance(30)
    assert runs(sim, "j", REPLICA) == "a-r1:2 b-r1:2"
    assert "the domain of its slice has no room" in sim.events("PyTorchJob/j", reason="Requeued")[0]["note"]


def test_an_earlier_pod_sets_choice_is_taken_back_for_a_later_one(sim):
    sizes = {"w": 3, "x": 3, "y": 2, "z": 2}
    sets = (replicated(name, size, template(annotations=IN_A_RACK)) for name, size in sizes.items())
    run(sim, *racks(a=[4, 6]), shapes.job_set("j", *sets), seconds=10)
    assert [used(sim, f"j-{name}") for name in sizes] == [{"a-r2"}, {"a-r2"}, {"a-r1"}, {"a-r1"}]


def test_many_alike_pod_sets_each_find_a_rack(sim):
    sets = [replicated(f"s{n}", 2, template(annotations=IN_A_RACK)) for n in range(18)]
    run(sim, *racks(a=[2] * 18), shapes.job_set("j", *sets), seconds=10)
    assert [len(used(sim, f"j-s{n}")) for n in range(18)] == [1] * 18


def test_victims_are_found_for_each_pod_sets_rack(sim):
    run(sim, *racks(a=[2, 2, 1, 1]))
    for name in sorted(each.name for each in sim.cluster.nodes):
        selector = {"kubernetes.io/hostname": name}
        run(sim, pod(f"low-{name}", labels={QUEUE: "q"}, nodeSelector=selector), seconds=10)
    of = template(priority=9, annotations=IN_A_RACK)
    run(sim, shapes.job_set("j", replicated("x", 2, of), replicated("y", 2, of)), seconds=60)
    assert (used(sim, "j"), len(victims(sim))) == ({"a-r1", "a-r2"}, 4)


def test_in_a_plain_group_a_request_holds_for_those_that_make_it(sim):
    marks = IN_PAIRS | {"kueue.x-k8s.io/pod-group-pod-index-label": "n"}
    workers = [in_kueue(f"w-{n}", "g", 5, marks) for n in (2, 0, 3, 1)]
    for each in workers:
        each["metadata"]["labels"]["n"] = each["metadata"]["name"][2:]
    run(sim, *racks(a=[2, 2], b=[1]), in_kueue("driver", "g", 5), *workers, seconds=10)
    assert (runs(sim, "w", "n"), sim.node_of("driver")) == ("a-r1:2 a-r2:2", "b-r1-00")


def test_a_workloads_pods_have_ranks(sim):
    made = workload("w", pod_set("main", 4))
    made["spec"]["group"] = {"topology": slices(2)}
    run(sim, *racks(a=[3, 1, 3]), made, seconds=10)
    assert runs(sim, "w") == "a-r1:2 a-r3:2"


def hyper_node(name, tier, *members, **spec):
    return manifest(
        "topology.volcano.sh/v1alpha1",
        "HyperNode",
        name,
        spec={"tier": tier, "members": list(members), **spec},
    )


def child(name, kind="HyperNode"):
    return {"type": kind, "selector": {"exactMatch": {"name": name}}}


@pytest.fixture
def switches(make_sim):
    """The leaves s0 to s3 have 2, 2, 3 and 1 nodes. The first two share a spine, and so do the others."""
    sim = make_sim(check_when_settled=True)
    sizes = {"s0": 2, "s1": 2, "s2": 3, "s3": 1}
    run(
        sim,
        *(node(f"{name}-{n}", 1, labels={"leaf": name}) for name, size in sizes.items() for n in range(size)),
        hyper_node("s0", 1, child("s0-0", "Node"), child("s0-1", "Node"), tierName="leaf"),
        hyper_node("s1", 1, {"type": "Node", "selector": {"regexMatch": {"pattern": "^s1-"}}}),
        hyper_node("s2", 1, {"type": "Node", "selector": {"labelMatch": {"matchLabels": {"leaf": "s2"}}}}),
        hyper_node("s3", 1, child("s3-0", "Node")),
        hyper_node("left", 3, child("s0"), child("s1"), child("right"), tierName="spine"),
        hyper_node("right", 3, child("s2"), child("s3"), child("left")),
    )
    return sim


@pytest.mark.parametrize(
    ("size", "asked", "leaves"),
    [
        (3, {"mode": "hard", "highestTierAllowed": 1}, {"s2"}),
        (4, {"mode": "hard", "highestTierAllowed": 2}, set()),
        (4, {"mode": "hard", "highestTierName": "leaf"}, set()),
        (4, {"mode": "hard", "highestTierName": "spine"}, {"s0", "s1"}),
        (5, {"mode": "hard", "highestTierAllowed": 3}, set()),
        (5, {"mode": "soft"}, {"s0", "s2"}),
    ],
)
def test_volcanos_network_topology(switches, size, asked, leaves):
    pods = (in_volcano(f"g-{n}", "g") for n in range(size))
    run(switches, volcano("g", minMember=size, networkTopology=asked), *pods, seconds=5)
    assert used(switches, "g") == leaves


def test_each_of_volcanos_subgroups_has_its_own_leaf(switches):
    policy = {"name": "p", "matchLabelKeys": ["part"], "subGroupSize": 2, "minSubGroups": 3}
    policy["networkTopology"] = {"mode": "hard", "highestTierAllowed": 1}
    pods = (in_volcano(f"{part}-{n}", "g", labels={"part": part}) for n in range(2) for part in "xyz")
    run(switches, volcano("g", minMember=6, subGroupPolicy=[policy]), *pods, seconds=5)
    assert sorted(leaf for part in "xyz" for leaf in used(switches, part)) == ["s0", "s1", "s2"]


def test_volcanos_annotations_make_a_job_a_gang(switches):
    marks = {"volcano.sh/network-topology-mode": "hard", "volcano.sh/network-topology-highest-tier": "1"}
    run(switches, job("j", 3, pod("j", annotations=marks)), seconds=5)
    assert used(switches, "j") == {"s2"}


@pytest.mark.parametrize("mode", ["hard", "soft"])
def test_without_hyper_nodes_only_a_hard_gang_waits(sim, mode):
    run(sim, *racks(a=[2]), volcano("g", minMember=1, networkTopology={"mode": mode}), in_volcano("p", "g"))
    if mode == "hard":
        assert "no HyperNode has the tier" in sim.pending()["p"]
    else:
        assert "no HyperNode has the tier" in sim.events(reason="TopologySettings")[0]["note"]
        assert sim.node_of("p")


def test_a_bad_pattern_is_reported_on_its_hyper_node(sim):
    run(sim, hyper_node("s", 1, {"type": "Node", "selector": {"regexMatch": {"pattern": "("}}}))
    assert "no regular expression" in sim.events(reason="InvalidTopology")[0]["note"]
