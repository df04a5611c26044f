"""Image retention without I/O: which releases are kept, the handover between holders, and the score."""

import pytest

from muster.controllers.image_retention.holders import HOLDER
from muster.offline import Fate
from tests.support import condition
from tests.support.builders import deployment, manifest, node, pod, template

POLICY = "ImageRetention/shop"
DIGEST = "example.com/shop@sha256:" + "ab" * 32


def policy(selector=None, **spec):
    spec = {
        "selector": {"matchLabels": {"app": "shop"}} if selector is None else selector,
        "copies": 1,
        **spec,
    }
    return manifest("muster.dev/v1alpha1", "ImageRetention", "shop", namespace="default", spec=spec)


def shop(version, replicas=0, **options):
    return deployment("shop", replicas, pod("shop", image=f"example.com/shop:{version}", **options))


def roll_out(sim, app):
    sim.apply(app)
    sim.advance(2)


def held(sim):
    """The images of each holder."""
    holders = [each for each in sim.list("Deployment") if HOLDER in each["metadata"].get("labels", {})]
    return sorted([c["image"] for c in each["spec"]["template"]["spec"]["containers"]] for each in holders)


def reason(sim):
    return condition(sim.get(POLICY), "Retained")["reason"]


def test_releases_age_out_and_an_idle_policy_makes_no_calls(sim):
    sim.apply(node("n1"), policy(previousReleases=1))
    for version in range(3):
        roll_out(sim, shop(version))
    assert held(sim) == [["example.com/shop:1"], ["example.com/shop:2"]]
    assert reason(sim) == "AllImagesHeld"
    calls = len(sim.calls)
    sim.advance(3600)
    assert len(sim.calls) == calls
    sim.delete("Deployment/shop")
    sim.advance(2)
    assert (held(sim), reason(sim)) == ([], "NothingSelected")
    assert sim.metric("muster_image_retentions_unmet") == 1


def test_an_empty_selector_does_not_select_holders(sim):
    sim.apply(node("n1"), policy({}))
    roll_out(sim, shop(0))
    assert held(sim) == [["example.com/shop:0"]]


@pytest.mark.parametrize(
    ("image_id", "digests"), [(f"docker-pullable://{DIGEST}", [DIGEST]), ("sha256:" + "ab" * 32, [])]
)
def test_a_holder_stays_until_its_successor_runs(make_sim, image_id, digests):
    sim = make_sim(kubelets=False)

    def start_holders():
        for each in sim.list("Pod"):
            if HOLDER in each["metadata"]["labels"]:
                sim.patch(
                    each,
                    {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}},
                )
        sim.advance(2)

    sim.apply(node("n1"), policy())
    roll_out(sim, shop(0, 1))
    start_holders()
    (app,) = (each for each in sim.list("Pod") if "app" in each["metadata"]["labels"])
    sim.patch(app, {"status": {"containerStatuses": [{"name": "main", "imageID": image_id}]}})
    sim.advance(60)
    assert ["example.com/shop:0"] in held(sim)
    assert len(held(sim)) == 1 + len(digests)
    start_holders()
    assert held(sim) == [[*digests, "example.com/shop:0"]]


def test_unreadable_history_and_refused_holders_are_reported_and_lose_nothing(sim):
    sim.apply(node("n1"), policy())
    roll_out(sim, shop(0))
    refusal = Fate.refuse(403)
    sim.fate = lambda call: refusal if call.kind.name == "ReplicaSet" else None
    roll_out(sim, shop(1))
    assert (held(sim), reason(sim)) == ([["example.com/shop:0"]], "HistoryUnreadable")
    sim.fate = lambda call: refusal if call.kind.name == "Deployment" else None
    sim.advance(60)
    assert (held(sim), reason(sim)) == ([["example.com/shop:0"]], "HolderRefused")
    sim.fate = None
    sim.advance(60)
    assert (len(held(sim)), reason(sim)) == (2, "AllImagesHeld")


def test_workloads_are_releases_that_outlive_their_deletion(sim):
    sim.apply(node("n1"), policy(previousReleases=1))
    for version in range(3):
        pods = template(
            pod("shop", image=f"example.com/shop:{version}"), {"app": "shop"}, restartPolicy="Never"
        )
        spec = {"podSets": [{"name": "workers", "count": 1, "template": pods}]}
        workload = manifest(
            "muster.dev/v1alpha1", "Workload", f"run-{version}", namespace="default", spec=spec
        )
        sim.apply(workload)
        sim.advance(5)
        sim.delete(workload)
        sim.advance(5)
    assert sorted(images[-1] for images in held(sim)) == ["example.com/shop:1", "example.com/shop:2"]


def test_pods_prefer_a_node_that_holds_their_image_but_do_not_need_it(sim):
    sim.apply(node("n2"), policy())
    roll_out(sim, shop(0))
    sim.apply(node("n1"), pod("filler", node="n1"))
    # Packing alone would choose the fuller node.
    sim.apply(pod("near", 2, image="example.com/shop:0"), pod("far", 3, image="example.com/shop:0"))
    sim.settle()
    assert (sim.node_of("near"), sim.node_of("far")) == ("n2", "n1")


def test_holders_are_in_no_queue(make_sim):
    sim = make_sim({"quotas": {"requireQueue": True}})
    sim.apply(node("n1"), policy())
    roll_out(sim, shop(0))
    assert reason(sim) == "AllImagesHeld"


def test_an_image_volume_is_mounted_by_its_holder_and_draws_pods_to_it(sim):
    def weights(version):
        return [{"name": "weights", "image": {"reference": f"example.com/weights:{version}"}}]

    sim.apply(*(node(f"n{n}") for n in range(5)), policy(previousReleases=1))
    for version in range(3):
        roll_out(sim, shop(0, volumes=weights(version)))
    holders = {
        volume["image"]["reference"]: each["spec"]
        for each in sim.list("Pod")
        for volume in each["spec"]["volumes"]
        if "image" in volume
    }
    assert sorted(holders) == ["example.com/weights:1", "example.com/weights:2"]
    assert held(sim) == [["busybox:1.37.0-musl"], ["busybox:1.37.0-musl"], ["example.com/shop:0"]]
    assert reason(sim) == "AllImagesHeld"

    home = holders["example.com/weights:1"]["nodeName"]
    other = "n4" if home != "n4" else "n3"
    sim.apply(pod("fuller", cpu="100m", nodeName=other), pod("plain"))
    sim.apply(pod("rollback", volumes=weights(1)))
    sim.advance(2)
    assert [sim.get(f"Pod/{name}")["spec"]["nodeName"] for name in ("plain", "rollback")] == [other, home]


@pytest.mark.parametrize("scheduler", ["muster", "default-scheduler"])
def test_no_more_copies_are_made_than_there_are_nodes_for(sim, scheduler):
    def replicas():
        return [d["spec"]["replicas"] for d in sim.list("Deployment") if d["metadata"]["name"] != "shop"]

    sim.apply(node("n1"), node("tainted", taints=["other"]), policy(copies=3))
    roll_out(sim, shop(0, scheduler=scheduler))
    assert (replicas(), reason(sim)) == ([1], "CopiesMissing")
    sim.apply(node("n2"), node("n3"), node("n4"))
    sim.advance(2)
    assert replicas() == [3]


def test_a_copy_goes_with_its_node_and_stays_on_a_cordoned_one(sim):
    sim.apply(node("n1"), node("n2"), policy(copies=3))
    roll_out(sim, shop(0))
    sim.patch("Node/n2", {"spec": {"unschedulable": True}})
    sim.advance(2)
    holders = {where: name for name, where in sim.placed().items()}
    assert holders.keys() == {"n1", "n2"}
    sim.remove(holders["n2"])
    sim.advance(2)
    assert (sim.placed(), sim.pending()) == ({holders["n1"]: "n1"}, {})


def test_a_holder_that_finds_no_room_is_not_shown_to_autoscalers(sim):
    sim.apply(node("n1", pods=1), pod("other", node="n1"), policy())
    roll_out(sim, shop(0))
    (name,) = sim.pending()
    assert condition(sim.get(name), "PodScheduled")["reason"] == "WaitingForIdleRoom"
