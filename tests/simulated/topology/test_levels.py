"""Which domains a gang gets, by which Topology, and what it is told."""

import pytest

from muster.diagnosis.analysis import analyse
from muster.framework import Plugin, Rejection
from tests.support import quotas
from tests.support.builders import HOSTNAME, deployment, manifest, node, pod
from tests.support.groups import ROLE, gang, member, pod_group, status
from tests.support.racks import (
    BLOCK,
    RACK,
    by_rank,
    rack,
    rack_of,
    racks,
    ranked,
    ranked_gang,
    runs,
    slices,
    topology,
)
from tests.support.scenarios import nodes_of, run


@pytest.fixture
def sim(make_sim):
    return make_sim(check_when_settled=True)


def warnings(sim, name="g"):
    return " | ".join(each["note"] for each in sim.events(f"PodGroup/{name}", reason="TopologySettings"))


@pytest.mark.parametrize(
    ("size", "asked", "expected"),
    [
        (4, {"required": RACK}, "b-r2:4"),
        (6, {"required": RACK}, ""),
        (6, {"preferred": RACK}, "a-r1:3 a-r2:3"),
        (7, {"preferred": RACK}, "b-r1:5 b-r2:2"),
        (7, {"required": BLOCK}, "b-r1:5 b-r2:2"),
        (11, {"preferred": RACK}, "a-r3:2 b-r1:5 b-r2:4"),
    ],
)
def test_two_blocks(sim, size, asked, expected):
    run(sim, topology(), *racks(a=[3, 3, 2], b=[5, 4]), *ranked_gang("g", size, asked))
    assert runs(sim, "g") == expected


@pytest.mark.parametrize(
    ("size", "asked", "expected"),
    [
        (8, {}, "a-r3:8"),
        (32, {"preferred": BLOCK}, "a-r1:16 a-r2:16"),
        (32, {}, "a-r1:16 a-r2:16"),
        (48, {}, ""),
    ],
)
def test_slices_of_eight(sim, size, asked, expected):
    run(sim, topology(), *racks(a=[18, 17, 10, 7]), *ranked_gang("g", size, asked | slices(8)))
    assert runs(sim, "g") == expected
    if not expected:
        assert "there is room for 5 slices of 8 in one rack each; 6 are needed" in status(sim, "g")["message"]


def test_a_bare_label_is_one_level_and_takes_the_fewest_domains(sim):
    run(sim, *racks(a=[1, 4, 1, 1, 4, 1]), *ranked_gang("g", 8, {"preferred": RACK}))
    assert runs(sim, "g") == "a-r2:4 a-r5:4"


def test_racks_of_one_name_in_two_blocks_are_two_racks(sim):
    run(sim, topology(), *racks(a=[2], b=[2]), *ranked_gang("g", 4, {"required": RACK}))
    assert runs(sim, "g") == ""
    sim.delete("Topology/default")
    sim.advance(2)
    assert len(by_rank(sim, "g")) == 4


def test_a_preferred_level_does_not_keep_it_off_nodes_outside_the_topology(sim):
    run(sim, topology(), *racks(a=[2]), node("plain", 1), *ranked_gang("g", 3, {"preferred": RACK}))
    assert "plain" in by_rank(sim, "g")


def test_the_status_names_its_domains(sim):
    run(sim, topology(), *racks(a=[3, 3], b=[1]), *ranked_gang("g", 5, {"preferred": RACK}))
    domains = [{"values": ["a", "r1"], "count": 3}, {"values": ["a", "r2"], "count": 2}]
    assert status(sim, "g")["topologyAssignment"] == {"levels": [BLOCK, RACK], "domains": domains}


@pytest.mark.parametrize(
    ("cpu", "said"), [(1, "has 3 free nodes; 4 are needed"), (0.5, "has room for 6 members; 8 are needed")]
)
def test_it_is_told_how_large_the_largest_rack_is(sim, cpu, said):
    run(sim, topology(), *racks(a=[3, 2], b=[3]), *ranked_gang("g", int(4 / cpu), {"required": RACK}, cpu))
    assert f"the largest rack {said}" in status(sim, "g")["message"]
    assert f"the largest rack {said}" in analyse(sim.core, sim.cluster.waiting()[0])["why"]


def test_it_is_woken_by_a_node_that_joins_the_rack_and_by_room(sim):
    run(sim, topology(), *racks(a=[3]), node("new", 1), pod("busy", node="a-r1-00"))
    run(sim, *ranked_gang("g", 4, {"required": RACK}))
    sim.patch("Node/new", {"metadata": {"labels": {BLOCK: "a", RACK: "r1"}}})
    sim.advance(2)
    assert by_rank(sim, "g") == []
    sim.remove("busy")
    sim.advance(5)
    assert len(by_rank(sim, "g")) == 4


def flavored(api=quotas.API, **names):
    """A queue with a flavor for each block, in this order. The values are their Topologies' names."""
    flavors = [quotas.flavor(name, nodeLabels={BLOCK: name}, topologyName=of) for name, of in names.items()]
    made = [*flavors, *quotas.tenant("q", [quotas.group(**{name: {"cpu": 99} for name in names})])]
    return [each | {"apiVersion": api} for each in made]


@pytest.mark.parametrize("api", [quotas.API, "kueue.x-k8s.io/v1beta2"])
def test_a_flavor_whose_topology_lacks_the_level_is_passed_over(make_sim, api):
    sim = make_sim({"quotas": {"apiGroup": api.partition("/")[0]}})
    run(sim, topology("flat", [BLOCK], api), topology("deep", api=api), topology("other", [RACK], api))
    run(sim, *flavored(api, a="flat", b="deep"), *racks(a=[4], b=[2, 4]))
    run(sim, *ranked_gang("g", 3, {"required": RACK}, spec={"queueName": "q"}))
    assert (runs(sim, "g"), warnings(sim)) == ("b-r2:3", "")


def test_an_unknown_level_is_reported_until_the_topology_has_it(sim):
    run(sim, topology("t", [BLOCK]), *flavored(a="t"), *racks(a=[4]))
    run(sim, *ranked_gang("g", 3, {"required": RACK}, spec={"queueName": "q"}))
    said = status(sim, "g")
    assert (said["reason"], said["message"]) == (
        "InvalidTopology",
        f"Topology t of flavor a has no level {RACK}",
    )
    sim.delete("Topology/t")
    run(sim, topology("t"))
    assert runs(sim, "g") == "a-r1:3"


def test_a_flavor_whose_topology_does_not_exist_still_runs_gangs(sim):
    run(sim, *flavored(a="gone"), *racks(a=[2, 3]))
    run(sim, *ranked_gang("g", 3, {"required": RACK}, spec={"queueName": "q"}))
    assert (runs(sim, "g"), warnings(sim)) == ("a-r2:3", "Topology gone of flavor a does not exist")


@pytest.mark.parametrize("mode", ["required", "preferred"])
def test_a_label_that_no_node_has_is_reported(sim, mode):
    run(sim, topology(), *racks(a=[4]), *ranked_gang("g", 2, {mode: "example.com/rakc"}))
    said = status(sim, "g")["message"] if mode == "required" else warnings(sim)
    assert "no node has the label example.com/rakc" in said
    assert len(by_rank(sim, "g")) == 2 * (mode == "preferred")


@pytest.mark.parametrize(
    ("size", "asked", "said"),
    [
        (6, slices(4), "the slice size 4 does not divide the number of pods, 6"),
        (4, {"required": RACK, **slices(2, BLOCK)}, f"the slices' level {BLOCK} is wider than {RACK}"),
        (6, slices(6, BLOCK, **slices(4)), "the slice size 4 does not divide the one before it, 6"),
        (4, slices(4, RACK, **slices(2, BLOCK)), f"{BLOCK} is not below {RACK}"),
    ],
)
def test_slices_that_make_no_sense_are_reported_and_evict_nobody(sim, size, asked, said):
    run(sim, topology(), *racks(a=[8]), *(pod(f"low-{n}") for n in range(8)))
    run(sim, *ranked_gang("g", size, asked, priority=9), seconds=90)
    assert status(sim, "g")["reason"] == "InvalidTopology"
    assert said in status(sim, "g")["message"]
    assert (len(nodes_of(sim, "low")), sim.cluster.holds) == (8, {})


def test_a_repeated_rank_is_reported_and_the_gang_runs(sim):
    pods = [ranked("g", 0), ranked("g", 1), ranked("g", 1, suffix="b"), ranked("g", 3)]
    run(sim, topology(), *racks(a=[3, 3]), pod_group("g", 4, topology=slices(2)), *pods)
    assert runs(sim, "g") == "a-r1:2 a-r2:2"
    assert warnings(sim).startswith("rank 1 is repeated, by g-1 and g-1b")


def test_a_rank_far_out_of_range_is_reported(sim):
    run(
        sim,
        topology(),
        *racks(a=[4]),
        pod_group("g", 2, topology={"required": RACK}),
        ranked("g", 0),
        ranked("g", 9),
    )
    assert warnings(sim) == "g-9 has rank 9 among 2 pods, so some ranks are missing"


def test_a_leader_beside_whole_slices_of_workers_is_in_none(sim):
    roles = [{"name": "leader", "minCount": 1}, {"name": "worker", "minCount": 4}]
    group = pod_group("g", 5, roles=roles, topology={"required": BLOCK, **slices(4)})
    workers = (ranked("g", rank, labels={ROLE: "worker"}) for rank in range(4))
    run(
        sim,
        topology(),
        *racks(a=[4], b=[1, 4]),
        group,
        member("g", "lead", labels={ROLE: "leader"}),
        *workers,
    )
    assert nodes_of(sim, "g") == ["b-r1-00", *(f"b-r2-0{n}" for n in range(4))]


def test_a_role_has_a_topology_of_its_own_inside_the_gangs(sim):
    roles = [{"name": name, "minCount": 2, "topology": {"required": RACK}} for name in "xy"]
    pods = [
        ranked("g", 2 * index + rank, labels={ROLE: name})
        for index, name in enumerate("xy")
        for rank in (0, 1)
    ]
    run(
        sim,
        topology(),
        *racks(a=[3, 1], b=[2, 1, 2]),
        pod_group("g", 4, roles=roles, topology={"required": BLOCK}),
    )
    run(sim, *pods)
    assert runs(sim, "g") == "b-r1:2 b-r3:2"


def test_members_of_two_sizes_get_a_rack_that_holds_both(sim):
    run(sim, topology(), *rack("a", "r1", [2, 2]), *rack("a", "r2", [2, 2, 1]), *rack("b", "r1", [2] * 5))
    run(
        sim,
        pod_group("g", 3, topology={"preferred": RACK}),
        ranked("g", 0, 1),
        ranked("g", 1, 2),
        ranked("g", 2, 2),
    )
    assert runs(sim, "g") == "a-r2:3"


def test_slices_hold_where_one_rank_needs_a_larger_node(sim):
    run(sim, topology(), *rack("a", "r1", [1, 1]), *rack("a", "r2", [1]), *rack("b", "r1", [2, 1]))
    run(
        sim, pod_group("g", 4, topology=slices(2)), *(ranked("g", rank, 1 + (rank == 3)) for rank in range(4))
    )
    assert runs(sim, "g") == "a-r1:2 b-r1:2"


def test_only_what_really_fits_counts(sim):
    apart = {"labelSelector": {"matchLabels": {"app": "db"}}, "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    run(sim, topology(), *racks(a=[3, 3, 3, 4]), pod("db", None, labels={"app": "db"}, node="a-r2-01"))
    sim.patch("Node/a-r1-00", {"spec": {"taints": [{"key": "x", "effect": "NoSchedule"}]}})
    sim.patch("Node/a-r3-02", {"spec": {"unschedulable": True}})
    run(sim, *ranked_gang("g", 3, {"required": RACK}, affinity=affinity))
    assert runs(sim, "g") == "a-r4:3"


def test_a_filter_that_cannot_count_is_found_out(make_sim):
    class OnePerNode(Plugin):
        def demand(self, shape):
            return True

        def check(self, demand, node):
            return Rejection("node(s) had a pod") if self.cluster.placements(node.name) else None

    sim = make_sim(plugins={"one": OnePerNode})
    sizes = {"r1": 1, "r2": 3, "r3": 1, "r4": 3, "r5": 2}
    run(sim, topology(), *(each for name, count in sizes.items() for each in rack("a", name, count, cpu=8)))
    run(sim, *ranked_gang("g", 6, {"preferred": RACK}))
    assert runs(sim, "g") == "a-r2:3 a-r4:3"


def test_an_elastic_gang_starts_with_whole_slices_and_grows_by_them(sim):
    run(sim, topology(), *racks(a=[3, 3, 1]), *ranked_gang("g", 8, slices(2), min_count=2))
    assert runs(sim, "g") == "a-r1:2 a-r2:2"
    run(sim, *rack("a", "r4", 2), seconds=15)
    assert len(by_rank(sim, "g")) == 6
    assert set(runs(sim, "g").split()) == {"a-r1:2", "a-r2:2", "a-r4:2"}


def test_an_unconstrained_gang_fills_gaps_with_its_ranks_in_order(sim):
    run(sim, topology(), *racks(a=[3, 4, 3]), pod("x", node="a-r1-00"), pod("y", node="a-r3-00"))
    run(sim, *ranked_gang("g", 4, {"unconstrained": True}))
    assert runs(sim, "g") == "a-r1:2 a-r3:2"


def test_a_disabled_plugin_is_reported(make_sim):
    sim = make_sim({"plugins": {"disabled": ["network-topology"]}})
    run(sim, *racks(a=[2]), *gang("g", 2, spec={"topology": {"required": RACK}}))
    assert "network-topology, which is disabled" in status(sim, "g")["message"]


def interleaved():
    """Nodes are listed rack by rack in turn, so that taking the first that fits spreads pods."""
    return sorted(racks(a=[4, 4], b=[4, 4]), key=lambda each: each["metadata"]["name"][::-1])


@pytest.mark.parametrize("form", ["pods", "deployment"])
def test_small_work_fills_the_racks_that_are_in_use(sim, form):
    daemon = manifest("apps/v1", "DaemonSet", "d", namespace="default")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "controller": True}
    run(sim, topology(), *interleaved(), daemon)
    for name in list(sim.cluster.nodes):
        each = pod(f"d-{name.name}", None, "1Mi", node=name.name)
        each["metadata"]["ownerReferences"] = [owner | {"uid": sim.get("DaemonSet/d")["metadata"]["uid"]}]
        sim.apply(each)
    work = [pod(f"p-{n}") for n in range(6)] if form == "pods" else [deployment("p", 6)]
    run(sim, *work)
    used = {rack_of(each) for each in nodes_of(sim, "p")}
    assert (len(used), len({each[0] for each in used})) == (2, 1)


def test_without_a_topology_scores_are_as_they_were(sim):
    run(sim, *interleaved(), *(pod(f"p-{n}") for n in range(4)))
    assert len({rack_of(each) for each in nodes_of(sim, "p")}) == 4
