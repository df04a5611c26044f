"""The analysis behind `muster explain`."""

from muster.diagnosis.analysis import analyse
from tests.support.builders import node, pod
from tests.support.groups import gang
from tests.support.quotas import flavor, queued, tenant


def analysis(sim, *manifests):
    sim.apply(*manifests)
    sim.advance(1)
    return analyse(sim.core, sim.cluster.waiting()[-1])


def test_a_gangs_shortfall_is_told_in_nodes(sim):
    found = analysis(
        sim, *(node(f"n{i}", gpu=8) for i in range(6)), node("cpu-only"), *gang("g", 8, None, gpu=8)
    )
    assert found["shortfall"] == "6 of 8 members fit; 2 more nodes with 8 nvidia.com/gpu needed"
    assert found["nearestMiss"] == "n0 is short of 8 nvidia.com/gpu"
    assert found["rules"] == [{"rule": "resources", "nodes": 7, "message": "Insufficient nvidia.com/gpu"}]


def test_the_nearest_miss_is_the_node_that_breaks_fewest_rules_by_least(sim):
    nodes = node("tainted", 64, taints=["x:NoSchedule"]), node("far", 2), node("near", 8)
    found = analysis(sim, *nodes, pod("a", "2500m", node="near"), pod("first", 99), pod("p", 6))
    assert found["nearestMiss"] == "near is short of 500m cpu"
    assert found["shortfall"] == "1 more node with 8 cpu needed"
    assert {rule["rule"]: rule["nodes"] for rule in found["rules"]} == {"taints": 1, "resources": 2}
    assert (found["position"], found["waiting"]) == (2, 2)
    assert len(found["wakesOn"]) == 2


def test_more_nodes_are_not_advised_when_a_rule_bars_them_all(sim):
    found = analysis(sim, node("n1", 8), pod("p", nodeSelector={"disk": "ssd"}))
    assert found["nearestMiss"] == "n1 fails node-affinity"
    assert "shortfall" not in found


def test_a_pod_short_of_quota_is_shown_its_queue(sim):
    found = analysis(
        sim, node("n1", 8), flavor(), *tenant("a", 3), queued("one", "a", 2), queued("two", "a", 2)
    )
    assert found["queue"] == "a"
    assert [(row["nominal"], row["used"], row["available"]) for row in found["quota"]] == [("3", "2", "1")]
    assert found["wakesOn"] == ["work that uses the quota ends, or the quota is raised"]
