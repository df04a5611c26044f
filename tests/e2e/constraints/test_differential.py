"""muster against the real kube-scheduler. MUSTER_SEEDS=50 runs more seeds."""

from collections import Counter

import pytest

from tests.support.builders import namespace, node, pod
from tests.support.constraints import apart, expression, scores, term
from tests.support.differential import compare, create_all, reference_scores, snapshot
from tests.support.faults import seeds
from tests.support.random_cases import Cases

pytestmark = pytest.mark.needs_1_34

COMMITTED_SEEDS = 2
SEEDS = seeds(range(COMMITTED_SEEDS))
NODES = [f"n{index}" for index in range(24)]
MESSAGES = {
    "node(s) were unschedulable",
    "node(s) had untolerated taint(s)",
    "node(s) didn't match Pod's node affinity/selector",
    "node(s) didn't have free ports for the requested pod ports",
    "Insufficient cpu",
    "Insufficient memory",
    "Insufficient nvidia.com/gpu",
    "Too many pods",
    "node(s) didn't match pod topology spread constraints",
    "node(s) didn't match pod topology spread constraints (missing required label)",
    "node(s) didn't match pod affinity rules",
    "node(s) didn't match pod anti-affinity rules",
    "node(s) didn't satisfy existing pods anti-affinity rules",
}
SCORERS = {
    "TaintToleration": "taints",
    "NodeAffinity": "node-affinity",
    "PodTopologySpread": "topology-spread",
    "InterPodAffinity": "pod-affinity",
    "ImageLocality": "image-locality",
}


async def populate(cluster, cases):
    """Bound pods need not fit, and may be terminating, finished or on a node that does not exist."""
    bound = [
        cases.pod(f"old{index}", 0.5, node=cases.choice([*NODES, "missing"]), scheduler="other")
        for index in range(48)
    ]
    await create_all(cluster, [*cases.namespaces(), *map(cases.node, NODES), *bound])
    for old in bound[:5]:
        await cluster.delete(old)
    for old in bound[5:8]:
        await cluster.finish(old)
    cases.negative_namespace_selectors = False


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_same_nodes_are_feasible_and_the_others_fail_for_the_same_reasons(cluster, seed):
    cases = Cases(seed)
    await populate(cluster, cases)
    probes = {f"p{index}": cases.pod(f"p{index}", node_names=NODES) for index in range(200)}

    theirs, ours = await compare(cluster, list(probes.values()))

    for key, verdict in theirs.items():
        spec = probes[key.partition("/")[2]]["spec"]
        assert ours[key].feasible == verdict.feasible, f"{key}: {spec}"
        # kube-scheduler sets aside, with a message of its own, the nodes that `matchFields` does not name.
        if "node(s) didn't satisfy plugin(s) [NodeAffinity]" not in verdict.reasons:
            assert ours[key].reasons == verdict.reasons, f"{key}: {spec}"
    # The committed seeds are known to have each rule refuse some nodes for a pod that has others left.
    decisive = {reason for verdict in theirs.values() if verdict.feasible for reason in verdict.reasons}
    assert not MESSAGES - decisive or seed >= COMMITTED_SEEDS
    assert len({verdict.feasible for verdict in theirs.values()}) > 30


@pytest.mark.parametrize("seed", range(1000, 1000 + len(SEEDS) // 2))
async def test_feasible_nodes_get_the_same_scores(cluster, seed):
    cases = Cases(seed)
    await populate(cluster, cases)

    theirs = await reference_scores(cluster, [cases.pod(f"p{index}", 0.7) for index in range(70)])

    engine, telling = await snapshot(cluster), Counter()
    for key, by_plugin in theirs.items():
        probe = engine.cluster.pod_named(*key.split("/"))
        for their_name, name in SCORERS.items():
            expected, ours = by_plugin[their_name], scores(engine, name, probe)
            if len(set(expected.values())) > 1:
                telling[name] += 1
                assert ours == expected, f"{name} for {key}"
            else:
                assert ours is None or len(set(ours.values())) == 1, f"{name} for {key}"
    assert telling.keys() == set(SCORERS.values())


async def test_a_negative_namespace_selector_is_the_one_known_difference(cluster):
    if cluster.plane.minor != 34:
        pytest.skip("seen in kube-scheduler 1.34")
    await cluster.add(namespace("east", {"team": "x"}), node("n1"), node("n2"))
    await cluster.add(pod("old", namespace="east", labels={"app": "a"}, node="n1"))
    outside_team_x = {"matchExpressions": [expression("team", "NotIn", "x")]}

    theirs, ours = await compare(
        cluster, [pod("p", affinity=apart(term("a", namespaceSelector=outside_team_x)))]
    )

    assert ours["default/p"].feasible == {"n1", "n2"}
    # It is repelled by a pod in a namespace that the selector leaves out.
    assert theirs["default/p"].feasible == {"n2"}
