"""The search for a gang's nodes, against trying every order and every node."""

import random

import pytest

from muster.framework import Placement, Plan, Unit
from muster.testing import Harness
from tests.support.builders import HOSTNAME, ZONE, node, pod
from tests.support.groups import member, pod_group

ROLES = "abc"


def term(rng):
    return {
        "labelSelector": {"matchLabels": {"role": rng.choice(ROLES)}},
        "topologyKey": rng.choice([HOSTNAME, ZONE]),
    }


def rules(rng):
    kind = rng.choice([None, None, "podAffinity", "podAntiAffinity", "spread", "selector"])
    if kind == "spread":
        spread = {**term(rng), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
        return {"topologySpreadConstraints": [spread]}
    if kind == "selector":
        return {"nodeSelector": {ZONE: rng.choice("xy")}}
    return (
        {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term(rng)]}}} if kind else {}
    )


def can_place(cluster, pods, need, seen, path=frozenset()):
    if need == 0:
        return True
    for each in pods:
        for row in cluster.feasible(each).nonzero()[0].tolist():
            if (state := path | {(each.uid, row)}) not in seen:
                seen.add(state)
                with cluster.what_if() as what_if:
                    what_if.add(Placement(each, cluster.nodes.at(row).name, row, {}))
                    if can_place(cluster, [p for p in pods if p is not each], need - 1, seen, state):
                        return True
    return False


@pytest.mark.parametrize("coupled", [False, True])
def test_a_placement_is_found_whenever_one_exists(coupled):
    answers = []
    for seed in range(12):
        rng = random.Random(seed)
        sim = Harness()
        sim.apply(*(node(f"n{i}", cpu=rng.randint(2, 7), zone="xy"[i % 2]) for i in range(rng.randint(2, 4))))
        sim.settle()
        cluster = sim.cluster
        for case in range(40):
            roles = {role: (rng.randint(1, 4), rules(rng) if coupled else {}) for role in ROLES}
            pods = []
            for index in range(rng.randint(2, 5)):
                role = rng.choice(ROLES)
                manifest = pod(f"p{index}", cpu=roles[role][0], labels={"role": role}, **roles[role][1])
                manifest["metadata"] |= {"uid": f"{case}-{index}", "namespace": "default"}
                pods.append(cluster.imagine(manifest))
            need = len(pods) - (rng.random() < 0.3)
            outcome = cluster.place(Unit("unit", tuple(pods), need, cluster.standing(pods[0])))
            exists = can_place(cluster, pods, need, set())
            assert isinstance(outcome, Plan) == exists, (seed, case, outcome)
            answers.append(exists)
            if exists:
                assert len({placement.pod.uid for placement in outcome.placements}) >= need
                with cluster.what_if() as what_if:
                    for placement in outcome.placements:
                        assert cluster.feasible(placement.pod)[placement.row], (seed, case)
                        what_if.add(placement)
        sim.check()
    assert 0.2 < sum(answers) / len(answers) < 0.9


def test_workers_that_follow_their_launcher_find_the_one_zone_with_room_for_all(sim):
    near = [{"labelSelector": {"matchLabels": {"role": "launcher"}}, "topologyKey": ZONE}]
    affinity = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": near}}
    sim.apply(*(node(f"small-{i}", cpu=2, zone=f"z{i % 20}") for i in range(200)))
    sim.apply(*(node(f"large-{i}", cpu=8, zone="large") for i in range(20)))
    sim.apply(pod_group("g", 151), *(member("g", i, affinity=affinity) for i in range(150)))
    sim.apply(member("g", "launcher", labels={"role": "launcher"}))
    sim.advance(1)
    assert len(sim.placed()) == 151
    assert {name.split("-")[0] for name in sim.placed().values()} == {"large"}
