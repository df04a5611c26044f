"""Topology for a unit with several pod sets, as an operator's suspended job is."""

from collections import defaultdict

from msgspec.structs import replace

from muster.framework import Admission, Failure, Plugin, PodSet, Topology, Unit
from tests.support.builders import ZONE, node, pod

REQUIRED, PREFERRED = Topology(required=ZONE), Topology(preferred=ZONE)


def zones(sim, **cpus):
    sim.apply(*(node(f"{zone}{index}", 1, zone=zone) for zone, cpu in cpus.items() for index in range(cpu)))
    sim.settle()


def place(sim, **sets):
    """Each set is a count, a topology and a group. Gives the zones of each, or the failure."""
    pod_sets, pods = [], []
    for name, (count, *terms) in sets.items():
        template = replace(sim.cluster.imagine(pod(name)), uid=f"job/{name}")
        pod_sets.append(PodSet(name, template, count, count, *terms))
        pods += [replace(template, uid=f"{template.uid}/{index}") for index in range(count)]
    unit = Unit("job", tuple(pods), len(pods), sim.cluster.standing(pods[0]), "job", pod_sets=tuple(pod_sets))
    plan = sim.cluster.place(unit)
    if isinstance(plan, Failure):
        return plan
    found = defaultdict(set)
    for placement in plan.placements:
        found[placement.pod.name].add(placement.node[0])
    return {name: "".join(sorted(each)) for name, each in found.items()}


def test_each_set_has_a_domain_of_its_own_and_one_without_topology_is_free(sim):
    zones(sim, a=3, b=4, c=1)
    found = place(sim, launcher=(3,), w=(3, REQUIRED), w2=(2, REQUIRED))
    assert found == {"w": "a", "w2": "b", "launcher": "bc"}


def test_an_earlier_choice_is_taken_back_for_a_later_set(sim):
    zones(sim, a=4, b=6)
    found = place(sim, w=(3, REQUIRED), x=(3, REQUIRED), y=(2, REQUIRED), z=(2, REQUIRED))
    assert found == {"w": "b", "x": "b", "y": "a", "z": "a"}


def test_many_alike_sets_each_find_a_domain(sim):
    zones(sim, **dict.fromkeys("abcdefghijklmnopqr", 2))
    found = place(sim, **{f"s{index}": (2, REQUIRED) for index in range(18)})
    assert "".join(sorted(found.values())) == "abcdefghijklmnopqr"


def test_sets_of_one_group_share_a_domain(sim):
    sets = {"leader": (1, REQUIRED, "g"), "w": (2, REQUIRED, "g")}
    zones(sim, a=1, b=2)
    assert "2 of 3 members fit" in place(sim, **sets).message
    zones(sim, c=3)
    assert place(sim, **sets) == {"leader": "c", "w": "c"}


def test_only_a_preferred_topology_gives_way(sim):
    zones(sim, a=2, b=2, c=1)
    assert isinstance(place(sim, w=(3, REQUIRED), x=(2, REQUIRED)), Failure)
    assert place(sim, w=(3, PREFERRED), x=(2, REQUIRED))["x"] in ("a", "b")


def test_an_admitted_set_keeps_its_domain(make_sim):
    class Admitted(Plugin):
        def admission(self, pod):
            return Admission("job", domain="c") if pod.name == "x" else None

    sim = make_sim(plugins={"admitted": Admitted})
    zones(sim, a=2, b=2, c=3)
    assert place(sim, w=(2, REQUIRED), x=(2, REQUIRED)) == {"w": "a", "x": "c"}
