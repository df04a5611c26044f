"""ProvisioningRequests. No autoscaler runs: the tests play its part."""

import pytest

from muster.model.objects import timestamp
from tests.support.builders import container, node, pod
from tests.support.dialects import GROUP, MUSTER, REQUEST, assert_quiet, gang, notes

ON = {"plugins": {"args": {"provisioning": {"enabled": True}}}}


def members(count, cpu=1, prefix="p"):
    return [pod(f"{prefix}{i}", cpu, labels={GROUP: "g"}) for i in range(count)]


def requested(sim, outcome):
    return sim.core.registry.get_sample_value("muster_scale_up_requests_total", {"outcome": outcome})


def leftovers(sim):
    return sim.list(REQUEST) + sim.list("PodTemplate")


@pytest.fixture
def sim(make_sim):
    return make_sim(ON)


def test_a_gang_short_of_nodes_gets_one_request_until_it_is_placed(sim):
    private = container(cpu=2, env=[{"name": "TOKEN", "value": "x"}])
    sim.apply(
        node("n1", 2), gang("g", 4), pod("launcher", labels={GROUP: "g"}, containers=[private]), *members(3)
    )
    sim.advance(30)
    (request,) = sim.list(REQUEST)
    wanted = {}
    for entry in request["spec"]["podSets"]:
        (main,) = sim.get(f"PodTemplate/{entry['podTemplateRef']['name']}")["template"]["spec"]["containers"]
        assert "env" not in main
        wanted[main["resources"]["requests"]["cpu"]] = entry["count"]
    assert wanted == {"2": 1, "1": 3}
    for each in sim.list("Pod"):
        consumes = each["metadata"]["annotations"]["autoscaling.x-k8s.io/consume-provisioning-request"]
        assert consumes == request["metadata"]["name"]
    assert requested(sim, "created") == 1

    sim.restart()
    assert_quiet(sim)
    assert sim.list(REQUEST) == [request]
    sim.apply(node("n2", 4))
    sim.advance(15)
    assert (len(sim.placed()), leftovers(sim)) == (4, [])


def test_it_is_off_by_default(make_sim):
    sim = make_sim()
    sim.apply(gang("g", 2), *members(2))
    sim.advance(30)
    assert leftovers(sim) == []


def test_nothing_is_asked_for_what_nodes_would_not_help(sim):
    sim.apply(node("n1"), pod("lone", 8), gang("g", 3), *members(2, cpu=8))
    sim.apply(gang("q", 1, queueName="missing"), pod("queued", 8, labels={GROUP: "q"}))
    sim.advance(30)
    assert (len(sim.pending()), leftovers(sim)) == (4, [])


def test_nothing_is_asked_while_preemption_makes_room(make_sim):
    sim = make_sim(ON, termination="grace")
    sim.apply(node("n1", 2), pod("low", 2, node="n1"), gang("g", 2))
    sim.apply(*(pod(name, labels={GROUP: "g"}, priority=100) for name in "ab"))
    sim.advance(60)
    assert (set(sim.placed()), requested(sim, "created")) == ({"a", "b"}, 0)


def test_the_request_follows_the_gangs_size_and_goes_with_its_pods(sim):
    sim.apply(node("n1", 1), gang("g", 3), *members(3))
    sim.advance(15)
    sim.patch(f"{MUSTER}/g", {"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}})
    sim.advance(15)
    assert [[entry["count"] for entry in each["spec"]["podSets"]] for each in sim.list(REQUEST)] == [[2]]
    sim.restart()
    for each in members(3):
        sim.remove(each)
    sim.advance(5)
    assert leftovers(sim) == []


def test_a_failed_request_is_reported_and_made_again_later(sim):
    sim.apply(gang("g", 2), *members(2))
    sim.advance(15)
    (first,) = sim.list(REQUEST)
    failed = {
        "type": "Failed",
        "status": "True",
        "message": "out of stock",
        "lastTransitionTime": timestamp(sim.now),
    }
    sim.patch(first, {"status": {"conditions": [failed]}})
    sim.advance(55)
    assert "Failed: out of stock" in notes(sim, "ScaleUpFailed")
    assert requested(sim, "created") == 1
    sim.advance(10)
    assert sim.get(first)["metadata"]["uid"] != first["metadata"]["uid"]
    assert (requested(sim, "created"), requested(sim, "failed")) == (2, 1)


def test_a_cluster_without_the_api_is_reported_once(make_sim):
    sim = make_sim(ON, unserved=["autoscaling.x-k8s.io"])
    sim.apply(gang("g", 2), *members(2))
    sim.advance(200)
    assert notes(sim, "ScaleUpRefused").count("has no provisioningrequests.autoscaling.x-k8s.io") == 1
    assert "annotations" not in sim.get("p0")["metadata"]


def test_a_gang_of_too_many_kinds_of_pod_is_reported(sim):
    sim.apply(gang("g", 33), *(pod(f"p{i}", i + 1, labels={GROUP: "g"}) for i in range(33)))
    sim.advance(15)
    assert "33 kinds" in notes(sim, "ScaleUpRefused")
    assert leftovers(sim) == []


def test_min_resources_are_asked_for_too(sim):
    driver = pod("driver", labels={GROUP: "g"}, nodeSelector={"pool": "spark"})
    sim.apply(node("n1", labels={"pool": "spark"}), gang("g", 1, minResources={"cpu": "9"}), driver)
    sim.advance(15)
    (request,) = sim.list(REQUEST)
    cores = 0
    for entry in request["spec"]["podSets"]:
        spec = sim.get(f"PodTemplate/{entry['podTemplateRef']['name']}")["template"]["spec"]
        assert spec["nodeSelector"] == {"pool": "spark"}
        cores += entry["count"] * int(spec["containers"][0]["resources"]["requests"]["cpu"])
    assert cores == 9
