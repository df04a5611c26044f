"""What autoscalers are shown of waiting work: in its pods, and in ProvisioningRequests."""

import pytest

from muster.model.calls import Reply
from muster.model.objects import timestamp
from muster.offline import Fate
from tests.support import devices as dra
from tests.support import operators, storage
from tests.support.autoscalers import (
    CONSUMES,
    REQUESTS,
    REQUIRED,
    asked_for,
    consumers,
    node_in,
    pools,
    tolerated,
    toleration,
)
from tests.support.builders import ZONE, job, node, pod
from tests.support.dialects import GROUP, MUSTER, REQUEST, assert_quiet, gang, notes
from tests.support.quotas import charge, flavor, group, queued, tenant
from tests.support.racks import BLOCK, RACK, racks, ranked_gang, slices, topology
from tests.support.reservations import SCAVENGER

QUEUE = {"muster.dev/queue": "q"}
CLAIMS = [{"name": "gpu", "resourceClaimTemplateName": "one"}]


@pytest.fixture
def asking(make_sim):
    return make_sim(REQUESTS)


def members(count, **options):
    return [pod(f"p{i}", labels={GROUP: "g"}, **options) for i in range(count)]


def suspended(size=2, **options):
    return job("j", size, pod("j", **options), labels=QUEUE, suspend=True)


def together(template):
    """By node label, the imagined pods' own label by which they must share its value."""
    terms = template["spec"].get("affinity", {}).get("podAffinity", {}).get(REQUIRED, ())
    for term in terms:
        assert term["labelSelector"]["matchLabels"].items() <= template["metadata"]["labels"].items()
    return {term["topologyKey"]: tuple(term["labelSelector"]["matchLabels"].items()) for term in terms}


def test_a_waiting_pod_tolerates_the_flavors_that_have_quota_for_it(sim):
    sim.apply(*pools(spot=4, small=1, usual=4), queued("p", "q", 2), queued("no-quota", "q", 8))
    sim.advance(15)
    assert tolerated(sim.get("p")["spec"]) == ["spot", "usual"]
    assert tolerated(sim.get("no-quota")["spec"]) == []
    sim.restart()
    assert_quiet(sim)
    sim.apply(node_in("usual", "n1"))
    sim.advance(15)
    assert (sim.placed(), tolerated(sim.get("p")["spec"])) == ({"p": "n1"}, ["spot", "usual"])


def test_an_added_toleration_opens_no_node_under_another_flavor(sim):
    spot = flavor("spot", nodeLabels={"pool": "spot"}, tolerations=[toleration("spot")])
    sim.apply(spot, flavor(), *tenant("q", [group(spot={"cpu": 2}, default={"cpu": 2})]), queued("p", "q", 2))
    sim.advance(15)
    assert tolerated(sim.get("p")["spec"]) == ["spot"]
    sim.apply(*tenant("q", [group(spot={"cpu": 0}, default={"cpu": 2})]), node_in("spot", "n1"))
    sim.advance(15)
    assert sim.placed() == {}


def test_refused_tolerations_are_reported_once(sim):
    refusal = Fate(lands_after=None, answer=Reply(403, b"a webhook says no"))
    sim.fate = lambda call: refusal if (call.method, call.subresource) == ("PATCH", "") else None
    sim.apply(*pools(spot=4), queued("p", "q"))
    sim.advance(1000)
    assert notes(sim, "ScaleUpRefused").count("a webhook says no") == 1


def test_a_revealed_jobs_pods_show_its_only_flavor(sim):
    sim.apply(*pools(spot=4), suspended(nodeSelector={"kubernetes.io/hostname": "n1"}))
    sim.advance(150)
    # Its successor comes after the job was last tried.
    sim.remove(sim.list("Pod")[0])
    sim.advance(30)
    shown = [(each["spec"]["nodeSelector"], tolerated(each["spec"])) for each in sim.list("Pod")]
    assert shown == [({"kubernetes.io/hostname": "n1", "pool": "spot"}, ["spot"])] * 2
    sim.apply(node_in("spot", "n1"))
    sim.advance(30)
    assert len(sim.placed()) == 2


def test_a_revealed_job_can_still_take_any_of_its_flavors(sim):
    own = {"key": "arch", "operator": "NotIn", "values": ["arm"]}
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [own]}]}}}
    sim.apply(*pools(spot=4, usual=0), suspended(affinity=affinity))
    sim.advance(150)
    spec = sim.list("Pod")[0]["spec"]
    terms = [t["matchExpressions"] for t in spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]]
    assert terms == [[own, {"key": "pool", "operator": "In", "values": [name]}] for name in ("spot", "usual")]
    assert tolerated(spec) == ["spot"]
    sim.apply(*pools(spot=0, usual=4), node_in("usual", "n1"))
    sim.advance(30)
    assert [charge(each)["flavors"] for each in sim.list("Pod")] == [{"cpu": "usual"}] * 2


def test_a_request_has_the_flavor_with_quota_and_the_topology(asking):
    spec = {"queueName": "q", "topology": {"required": ZONE}}
    asking.apply(*pools(small=1, spot=4), gang("g", 3, **spec), *members(3, volumes=storage.ephemeral()))
    asking.apply(storage.storage_class())
    asking.advance(15)
    ((count, template),) = asked_for(asking)
    assert (count, template["spec"]["nodeSelector"], tolerated(template["spec"])) == (
        3,
        {"pool": "spot"},
        ["spot"],
    )
    assert list(together(template)) == [ZONE]
    assert "volumes" not in template["spec"]
    assert_quiet(asking)
    assert asking.metric("muster_scale_up_requests_total", outcome="created") == 1


@pytest.mark.parametrize(("size", "counts"), [(4, [2, 2]), (66, [66])])
def test_each_slice_is_a_pod_set_while_a_request_has_room_for_them(asking, size, counts):
    asking.apply(topology(), *racks(a=[1]), *ranked_gang("g", size, {"required": BLOCK, **slices(2)}))
    asking.advance(15)
    sets = asked_for(asking)
    assert [count for count, _ in sets] == counts
    assert len({together(template)[BLOCK] for _, template in sets}) == 1
    assert len({together(template).get(RACK) for _, template in sets}) == len(counts)


def test_a_member_that_joins_later_asks_for_its_gangs_domain(asking):
    asking.apply(node("n1", 2, zone="z1"), gang("g", 2, topology={"required": ZONE}), *members(3))
    asking.advance(15)
    ((count, template),) = asked_for(asking)
    assert (count, template["spec"]["nodeSelector"], together(template)) == (1, {ZONE: "z1"}, {})


def test_a_lone_pod_has_a_request_only_if_its_spec_hides_its_flavor(asking):
    asking.apply(*pools(spot=4), queued("hidden", "q"), queued("shown", "q", nodeSelector={"pool": "spot"}))
    asking.advance(15)
    assert (asked_for(asking)[0][1]["spec"]["nodeSelector"], consumers(asking)) == (
        {"pool": "spot"},
        {"hidden"},
    )


@pytest.mark.parametrize("kind", ["Job", "PyTorchJob"])
def test_a_suspended_job_is_asked_for_and_never_revealed(asking, kind):
    work = suspended() if kind == "Job" else operators.pytorch_job("j", 2, master=None, labels=QUEUE)
    asking.apply(*pools(spot=4), work)
    asking.advance(600)
    ((count, template),) = asked_for(asking)
    assert (count, template["spec"]["nodeSelector"], asking.list("Pod")) == (2, {"pool": "spot"}, [])
    (request,) = asking.list(REQUEST)
    assert request["metadata"]["ownerReferences"][0]["kind"] == kind
    asking.restart()
    asking.advance(5)
    attempts = asking.attempts
    asking.advance(200)
    assert (asking.list(REQUEST), asking.attempts) == ([request], attempts)
    asking.apply(node_in("spot", "n1"))
    asking.advance(15)
    assert (len(asking.placed()), asking.list(REQUEST), asking.list("PodTemplate")) == (2, [], [])


def test_where_nodes_are_not_to_be_had_the_next_flavor_is_asked_for(asking):
    asking.apply(*pools(spot=4, usual=4), suspended())
    asking.advance(15)
    for pool in ("usual", "spot"):
        none = {"type": "Provisioned", "status": "False", "reason": "CapacityIsNotFound"}
        status = {"conditions": [{**none, "lastTransitionTime": timestamp(asking.now)}]}
        asking.patch(asking.list(REQUEST)[0], {"status": status})
        asking.advance(70)
        assert asked_for(asking)[0][1]["spec"]["nodeSelector"] == {"pool": pool}


def test_a_request_goes_when_its_quota_has(asking):
    asking.apply(*pools(spot=4), node_in("spot", "n1", 3), queued("a", "q", 4), queued("b", "q", 4))
    asking.advance(15)
    assert consumers(asking) == {"a", "b"}
    asking.apply(queued("small", "q", 1, priority=10))
    asking.advance(90)
    assert (asking.list(REQUEST), consumers(asking)) == ([], set())


def test_requests_are_limited_and_the_first_in_line_gets_the_next(make_sim):
    sim = make_sim({"plugins": {"args": {"provisioning": {"enabled": True, "maxRequests": 1}}}})
    sim.apply(*pools(spot=8))
    for name, priority in (("first", 0), ("low", 0), ("high", 10)):
        sim.apply(queued(name, "q", priority=priority))
        sim.advance(5)
    assert consumers(sim) == {"first"}
    sim.remove("first")
    sim.advance(5)
    assert (consumers(sim), len(sim.list(REQUEST))) == ({"high"}, 1)


def test_only_the_members_that_a_request_covers_consume_it(asking):
    asking.apply(gang("g", 3), *members(4))
    asking.advance(15)
    assert consumers(asking) == {"p0", "p1", "p2"}
    asking.patch(f"{MUSTER}/g", {"spec": {"schedulingPolicy": {"gang": {"minCount": 2}}}})
    asking.advance(15)
    assert consumers(asking) == {"p0", "p1"}
    asking.apply(node("n1", 2))
    asking.advance(15)
    assert len(asking.pending()) == 2
    assert consumers(asking).isdisjoint(asking.pending())


@pytest.mark.parametrize("marked", [True, False], ids=["this release", "an earlier release"])
def test_consumers_are_freed_when_requests_are_turned_off(asking, make_sim, marked):
    asking.apply(gang("g", 2), *members(2), pod("own", annotations={CONSUMES: "the-users"}))
    asking.advance(15)
    assert consumers(asking) == {"p0", "p1", "own"}
    for name in () if marked else ("p0", "p1"):
        asking.patch(name, {"metadata": {"annotations": {"muster.dev/provisioning-request": None}}})
    off = make_sim()
    off.apply(*asking.list(MUSTER), *asking.list("Pod"))
    off.advance(15)
    assert consumers(off) == {"own"}


def test_a_gang_with_a_request_of_the_users_gets_no_other(asking):
    asking.apply(gang("g", 2), *members(2, annotations={CONSUMES: "the-users"}))
    asking.advance(15)
    assert (asking.list(REQUEST), asking.get("p0")["metadata"]["annotations"]) == (
        [],
        {CONSUMES: "the-users"},
    )


def test_a_request_that_cannot_be_made_again_frees_its_consumers(asking):
    asking.apply(gang("g", 2), *members(2))
    asking.advance(15)
    refusal = Fate(lands_after=None, answer=Reply(403, b"exceeded quota"))
    asking.fate = lambda call: (
        refusal if (call.method, call.kind.name) == ("POST", "ProvisioningRequest") else None
    )
    asking.delete(asking.list(REQUEST)[0])
    before = len(asking.calls)
    asking.advance(50)
    assert (consumers(asking), "exceeded quota" in notes(asking, "ScaleUpRefused")) == (set(), True)
    assert len(asking.calls) - before < 10
    asking.fate = None
    asking.advance(30)
    assert consumers(asking) == {"p0", "p1"}


def test_a_request_names_the_claims_that_were_made_from_a_template(asking):
    asking.apply(
        node("n1"), dra.device_class(), dra.template("one"), gang("g", 2), *members(2, resourceClaims=CLAIMS)
    )
    asking.advance(15)
    named = [(count, *template["spec"]["resourceClaims"]) for count, template in asked_for(asking)]
    made = [
        (1, {"name": "gpu", "resourceClaimName": c["metadata"]["name"]}) for c in asking.list("ResourceClaim")
    ]
    assert len(made) == 2
    assert sorted(named, key=str) == sorted(made, key=str)


def test_a_gang_with_more_claims_than_a_request_can_name_is_left_to_plain_scale_up(asking):
    asking.apply(
        node("n1"),
        dra.device_class(),
        dra.template("one"),
        gang("g", 33),
        *members(33, resourceClaims=CLAIMS),
    )
    asking.advance(15)
    assert "each has claims of its own" in notes(asking, "ScaleUpRefused")
    assert (asking.list(REQUEST), consumers(asking)) == ([], set())


def test_a_job_with_a_claim_template_is_revealed_instead(asking):
    quota = {"cpu": 8, "gpu.deviceclass.resource.k8s.io/devices": 8}
    asking.apply(node("n1"), dra.device_class(), dra.template("one"), flavor(), *tenant("q", quota))
    asking.apply(suspended(resourceClaims=CLAIMS))
    asking.advance(150)
    assert "template one" in notes(asking, "ScaleUpRefused")
    assert (len(asking.pending()), asking.list(REQUEST), consumers(asking)) == (2, [], set())


@pytest.mark.parametrize("gates", [[], [{"name": "example.com/wait"}]], ids=["plain", "gated"])
def test_no_node_is_asked_for_a_scavenging_job(asking, gates):
    made = job("j", 2, pod("j", schedulingGates=gates), labels=QUEUE | SCAVENGER, suspend=True)
    asking.apply(node("n1", 1), flavor(), *tenant("q", 8), made)
    asking.advance(300)
    assert asking.events("Job/j", reason="Waiting")
    assert (asking.events(reason="ScaleUpRequested"), asking.list("Pod")) == ([], [])
