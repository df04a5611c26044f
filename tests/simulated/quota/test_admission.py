"""Which work a queue admits, in which flavor, and what the rest is told."""

import weakref

import pytest

from muster.offline import Fate
from tests.support import condition
from tests.support.builders import GPU, container, manifest, namespace, node, pod
from tests.support.quotas import (
    API,
    CHARGE,
    charge,
    cluster_queue,
    cohort,
    flavor,
    group,
    local_queue,
    queued,
    tenant,
)


@pytest.fixture
def sim(make_sim):
    sim = make_sim(check_when_settled=True)
    sim.apply(node("n1", cpu=100, gpu=8), flavor())
    return sim


def run(sim, *manifests):
    sim.apply(*manifests)
    sim.settle()


def reason(sim, name):
    return condition(sim.get(name), "PodScheduled")["reason"]


def test_the_binding_carries_the_charge_and_a_new_leader_counts_it(sim):
    run(sim, *tenant("a", 2), queued("p", "a", 2))
    assert charge(sim.get("p")) == {"clusterQueue": "a", "localQueue": "a", "flavors": {"cpu": "default"}}
    sim.restart()
    run(sim, queued("q", "a"))
    assert sim.pending() == {"q": "ClusterQueue a has too little unused quota for 1 cpu in flavor default"}
    assert reason(sim, "q") == "WaitingForQuota"


def test_freed_quota_wakes_only_the_sizes_that_it_admits(sim):
    run(sim, *tenant("a", 4), queued("stays", "a", 3), queued("goes", "a"))
    run(sim, *(queued(f"p{milli}", "a", f"{milli}m") for milli in range(1060, 999, -1)))
    before = sim.attempts
    sim.remove("goes")
    sim.settle()
    assert set(sim.placed()) == {"stays", "p1000"}
    assert sim.attempts - before == 1


def test_nothing_is_kept_for_a_kind_of_pod_that_is_gone(sim):
    run(sim, *tenant("a", 4), queued("p", "a", 2))
    shape = weakref.ref(sim.cluster.pod_named("default", "p").shape)
    run(sim, queued("q", "a", 1))
    sim.remove("p")
    sim.settle()
    assert shape() is None


@pytest.mark.parametrize("failed", [False, True])
def test_a_finished_pod_frees_its_quota_once(sim, failed):
    run(sim, *tenant("a", 2), queued("first", "a", 2))
    run(sim, queued("p", "a", 2), queued("q", "a", 2))
    sim.finish("first", failed=failed)
    sim.settle()
    sim.remove("first")
    sim.settle()
    assert list(sim.placed()) == ["p"]


@pytest.mark.parametrize(
    ("objects", "why", "saying", "repair"),
    [
        (
            [cluster_queue("a", 1)],
            "QueueNotFound",
            "LocalQueue a does not exist in namespace default",
            local_queue("a"),
        ),
        (
            [local_queue("a")],
            "QueueNotFound",
            "ClusterQueue a of LocalQueue a does not exist",
            cluster_queue("a", 1),
        ),
        (
            tenant("a", 1, namespaceSelector=None),
            "NamespaceNotAllowed",
            "admits no namespace",
            cluster_queue("a", 1),
        ),
        (
            tenant("a", 1, namespaceSelector={"matchLabels": {"team": "a"}}),
            "NamespaceNotAllowed",
            "namespace default does not match",
            namespace("default", labels={"team": "a"}),
        ),
        (
            [*tenant("a", 1, "z"), cohort("z", parent="y"), cohort("y", parent="x"), cohort("x", parent="y")],
            "QueueInactive",
            "cycle: x -> y -> x",
            cohort("x"),
        ),
        (
            tenant("a", [group(spot={"cpu": 1})]),
            "QueueInactive",
            "missing ResourceFlavor: spot",
            flavor("spot"),
        ),
        (
            tenant("a", 1, stopPolicy="Hold"),
            "QueueInactive",
            "ClusterQueue a is stopped",
            cluster_queue("a", 1),
        ),
        (
            [cluster_queue("a", 1), local_queue("a", stopPolicy="Hold")],
            "QueueInactive",
            "LocalQueue a is stopped",
            local_queue("a"),
        ),
        (
            tenant("a", 1, admissionChecksStrategy={"admissionChecks": [{"name": "x"}]}),
            "QueueInactive",
            "admission checks",
            cluster_queue("a", 1),
        ),
        (
            tenant("a", "500m", "c"),
            "QuotaUnreachable",
            "1 cpu in flavor default (at most 500m)",
            cohort("c", 1),
        ),
        (tenant("a", {GPU: 1}), "QuotaUnreachable", "has no quota for cpu", cluster_queue("a", 1)),
    ],
)
def test_what_keeps_a_pod_out_is_named_and_its_repair_wakes_it(sim, objects, why, saying, repair):
    run(sim, *objects, queued("p", "a"))
    assert saying in sim.pending()["p"]
    assert reason(sim, "p") == why
    run(sim, repair)
    assert charge(sim.get("p"))["clusterQueue"] == "a"


@pytest.mark.parametrize(
    ("quota", "spec", "saying"),
    [
        (-1, {}, "'-1' is negative"),
        ("lots", {}, "is not a quantity"),
        ((1, None, 2), {}, "lendingLimit is above nominalQuota"),
        ([group(default={"cpu": 1}), group(default={GPU: 1})], {}, "flavor default is listed more than once"),
        ([group(default={"cpu": 1}), group(other={"cpu": 1})], {}, "resource cpu is listed more than once"),
        ([group(default={"cpu": 1}, other={GPU: 1})], {}, "must list the coveredResources"),
        (1, {"fairSharing": {"weight": "1n"}}, "weight must be 0 or above"),
        (1, {"queueingStrategy": "LIFO"}, "queueingStrategy is 'LIFO'"),
        (1, {"preemption": {"borrowWithinCohort": {"policy": "LowerPriority"}}}, "needs reclaimWithinCohort"),
    ],
)
def test_an_invalid_queue_says_why_and_leaves_its_cohort_alone(sim, quota, spec, saying):
    run(sim, *tenant("a", quota, "c", **spec), *tenant("b", 1, "c"), queued("p", "a"), queued("q", "b"))
    assert saying in sim.pending()["p"]
    assert list(sim.placed()) == ["q"]


def test_a_chain_of_cohorts_past_the_limit_is_refused(sim):
    chain = [cohort(f"c{level}", parent=f"c{level + 1}") for level in range(1500)]
    run(sim, *chain, *tenant("a", 1, "c0"), queued("p", "a"))
    assert "more than 32 levels deep" in sim.pending()["p"]


def test_labels_and_the_default_queue(sim):
    run(sim, pod("free"), *tenant("a", 9), *tenant("b", 9), cluster_queue("c", 9))
    kueue = {"kueue.x-k8s.io/queue-name": "b"}
    run(
        sim,
        local_queue("default", "c"),
        queued("own", "a", labels=kueue),
        pod("kueue", labels=kueue),
        pod("plain"),
    )
    assert charge(sim.get("free")) is None
    assert [charge(sim.get(name))["clusterQueue"] for name in ("own", "kueue", "plain")] == ["a", "b", "c"]


def test_require_queue(make_sim):
    sim = make_sim({"quotas": {"requireQueue": True}})
    run(sim, node("n1"), flavor(), cluster_queue("a", 1), pod("p"))
    assert "a queue is required" in sim.pending()["p"]
    run(sim, local_queue("default", "a"))
    assert charge(sim.get("p"))["clusterQueue"] == "a"


def test_a_forged_stamp_on_a_waiting_pod_counts_for_nothing(sim):
    forged = {CHARGE: '{"clusterQueue":"b","flavors":{"cpu":"default"}}'}
    run(
        sim,
        *tenant("a", 1),
        *tenant("b", 1),
        queued("p", "a", annotations=forged),
        pod("q", annotations=forged),
    )
    run(sim, queued("r", "b"), queued("s", "a", annotations=forged))
    assert charge(sim.get("p"))["clusterQueue"] == "a"
    assert charge(sim.get("q")) is None
    assert list(sim.pending()) == ["s"]


def test_a_queue_that_is_made_again_keeps_its_usage(sim):
    run(sim, *tenant("a", 1), queued("p", "a"))
    sim.delete("ClusterQueue/a")
    sim.settle()
    run(sim, cluster_queue("a", 1), queued("q", "a"))
    assert list(sim.pending()) == ["q"]


def test_pods_are_counted_only_where_covered_and_prefixes_can_be_excluded(make_sim):
    sim = make_sim({"plugins": {"args": {"quota": {"excludeResourcePrefixes": ["memory"]}}}})
    run(sim, node("n1"), flavor(), *tenant("a", {"cpu": 9, "pods": 2}))
    run(sim, *(queued(f"p{index}", "a", memory="1Gi") for index in range(3)))
    assert list(sim.pending().values()) == [
        "ClusterQueue a has too little unused quota for 1 pods in flavor default"
    ]


def test_a_workload_priority_class_orders_the_queue_and_must_exist(sim):
    urgent = {"kueue.x-k8s.io/priority-class": "urgent"}
    run(sim, *tenant("a", 0), queued("old", "a", priority=50), queued("new", "a", labels=urgent))
    assert sim.pending()["new"] == "WorkloadPriorityClass urgent does not exist"
    run(sim, manifest(API, "WorkloadPriorityClass", "urgent", value=100))
    run(sim, cluster_queue("a", 1))
    assert list(sim.placed()) == ["new"]


@pytest.mark.parametrize(
    ("strategy", "placed"), [("BestEffortFIFO", ["first", "small"]), ("StrictFIFO", ["first"])]
)
def test_only_strict_fifo_blocks_behind_its_head(sim, strategy, placed):
    run(sim, *tenant("a", 3, queueingStrategy=strategy), queued("first", "a", 2))
    run(sim, queued("large", "a", 2), queued("small", "a"))
    assert list(sim.placed()) == placed
    sim.remove("large")
    sim.settle()
    assert list(sim.placed()) == ["first", "small"]


def test_a_stopped_local_queue_does_not_block_a_strict_queue(sim):
    run(sim, *tenant("a", 2, queueingStrategy="StrictFIFO"), local_queue("b", "a"))
    run(sim, queued("large", "a", 3), queued("small", "b"))
    assert not sim.placed()
    run(sim, local_queue("a", stopPolicy="Hold"))
    assert list(sim.placed()) == ["small"]


def two_flavors(sim, **spot):
    sim.apply(
        flavor("reserved", nodeLabels={"kind": "reserved"}),
        flavor("spot", nodeLabels={"kind": "spot"}, **spot),
        node("r", cpu=2, labels={"kind": "reserved"}),
        node("s", cpu=8, labels={"kind": "spot"}, taints=["spot=true:NoSchedule"] if spot else []),
    )


@pytest.mark.parametrize("reserved_quota", [2, 9], ids=["out of quota", "out of nodes"])
def test_flavors_are_tried_in_order(sim, reserved_quota):
    two_flavors(sim)
    run(sim, *tenant("a", [group(reserved={"cpu": reserved_quota}, spot={"cpu": 2})]))
    run(sim, *(queued(name, "a", 2) for name in "pqr"))
    assert sim.placed() == {"p": "r", "q": "s"}
    assert charge(sim.get("q"))["flavors"] == {"cpu": "spot"}
    assert reason(sim, "r") == ("WaitingForQuota" if reserved_quota == 2 else "Unschedulable")


def test_a_pod_that_selects_a_flavor_waits_for_its_quota_and_not_for_nodes(sim):
    two_flavors(sim)
    run(sim, *tenant("a", [group(reserved={"cpu": 2}, spot={"cpu": 1})]))
    run(sim, *(queued(name, "a", nodeSelector={"kind": "spot"}) for name in "pq"))
    assert sim.placed() == {"p": "s"}
    assert reason(sim, "q") == "WaitingForQuota"


def test_a_flavor_gives_its_tolerations_and_its_taints_keep_others_out(sim):
    toleration = {"key": "spot", "operator": "Exists"}
    two_flavors(sim, tolerations=[toleration], nodeTaints=[{"key": "vip", "effect": "NoSchedule"}])
    vip = {"key": "vip", "operator": "Exists"}
    run(sim, *tenant("a", [group(spot={"cpu": 9})]), queued("p", "a", tolerations=[vip]), queued("q", "a"))
    assert sim.placed() == {"p": "s"}
    assert [t for t in sim.get("p")["spec"]["tolerations"] if t in (vip, toleration)] == [vip, toleration]
    assert "spot has the untolerated taint vip" in sim.pending()["q"]


def test_a_toleration_that_the_pod_has_just_gained_is_not_added_again(sim):
    toleration = {"key": "spot", "operator": "Exists"}
    two_flavors(sim, tolerations=[toleration])
    sim.fate = lambda call: Fate.delay(1) if call.method == "PATCH" and call.name == "p" else None
    run(sim, *tenant("a", [group(spot={"cpu": 9})]), queued("p", "a"))
    gained = [*sim.get("p")["spec"]["tolerations"], toleration]
    sim.patch("Pod/p", {"spec": {"tolerations": gained}})
    assert sim.advance(10, until=sim.placed)
    assert sim.get("p")["spec"]["tolerations"] == gained


@pytest.mark.parametrize(("policy", "place"), [("MayStopSearch", "r"), ("TryNextFlavor", "s")])
def test_when_can_borrow(sim, policy, place):
    two_flavors(sim)
    quota = [group(reserved={"cpu": 0}, spot={"cpu": 1})]
    run(sim, cohort("c", [group(reserved={"cpu": 5})]))
    run(sim, *tenant("a", quota, "c", flavorFungibility={"whenCanBorrow": policy}), queued("p", "a"))
    assert sim.placed() == {"p": place}


def test_each_resource_group_has_its_own_flavor_and_they_must_share_a_node(sim):
    two_flavors(sim)
    run(sim, node("g", gpu=1, labels={"kind": "spot"}), flavor("spot-gpu", nodeLabels={"kind": "spot"}))
    quota = [group(reserved={"cpu": 9}, spot={"cpu": 9}), group(**{"spot-gpu": {GPU: 1}})]
    run(sim, *tenant("a", quota), queued("p", "a", gpu=1))
    assert charge(sim.get("p"))["flavors"] == {"cpu": "spot", GPU: "spot-gpu"}


def test_the_init_peak_is_charged_and_reported(sim):
    init = [{**container("sidecar", cpu=1), "restartPolicy": "Always"}, container("init", cpu=4)]
    run(sim, *tenant("a", 5), queued("p", "a", initContainers=init), queued("q", "a"))
    assert list(sim.pending()) == ["q"]


def test_quota_that_is_of_no_use_to_a_waiter_does_not_wake_it(sim):
    run(sim, *tenant("a", 4), *tenant("b", 1), *(queued(f"a{i}", "a") for i in range(4)), queued("b0", "b"))
    run(sim, *(queued(f"wait{index}", "a", 2) for index in range(20)))
    before = sim.attempts
    for name in ("b0", "a0"):
        sim.finish(name)
    sim.advance(30)
    assert sim.attempts == before
    sim.finish("a1")
    sim.settle()
    assert sim.node_of("wait0")
    assert sim.attempts == before + 1


def test_changes_behind_a_strict_head_do_not_wake_it(sim):
    run(
        sim, *tenant("a", 1, queueingStrategy="StrictFIFO"), *(queued(f"p{index}", "a") for index in range(9))
    )
    before = sim.attempts
    for index in range(2, 9):
        sim.remove(f"p{index}")
        sim.advance(20)
    assert sim.attempts == before
