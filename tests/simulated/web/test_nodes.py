"""The map, and a node's own page."""

from muster.web.nodes import Row
from tests.support import devices, racks
from tests.support.builders import GPU, node, pod
from tests.support.live_page import ask
from tests.support.quotas import flavor, queued, tenant
from tests.support.reservations import RACK, reservation, scavenger
from tests.support.scenarios import run
from tests.support.showcase import NOT_READY
from tests.support.usage import by


async def shown(sim, **params):
    found = await ask(sim, "nodes", **params)
    return {row[0]: Row(*row) for rack in found["racks"] for row in rack["nodes"]}


async def test_a_node_is_wholly_free_only_if_a_job_could_have_all_of_it(make_sim):
    sim = make_sim({"nodeSelector": {"pool": "ours"}})

    def gpu_node(name, labels=None, gpu=8, **spec):
        return node(name, 4, gpu=gpu, labels={"pool": "ours", **(labels or {})}, **spec)

    daemon = pod("daemon", "100m", node="daemon-only", scheduler="default-scheduler")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}
    daemon["metadata"]["ownerReferences"] = [owner]
    run(sim, *map(gpu_node, ("empty", "daemon-only", "cpu-taken", "one-gpu-taken", "down")), daemon)
    run(sim, gpu_node("cordoned", unschedulable=True), gpu_node("theirs", {"pool": "theirs"}))
    run(sim, gpu_node("reserved", RACK), gpu_node("no-gpus", gpu=0), gpu_node("later", {"rack": "r8"}))
    run(
        sim,
        reservation("now", sim.now, sim.now + 999),
        reservation("later", sim.now + 999, None, {"rack": "r8"}),
    )
    run(sim, pod("a", 4, node="cpu-taken"), pod("b", 1, gpu=1, node="one-gpu-taken"))
    sim.patch("Node/down", NOT_READY)
    run(sim)
    assert sorted(await shown(sim, show="free")) == ["daemon-only", "empty", "later"]
    assert (await ask(sim, "nodes"))["counts"] == {
        "all": 10,
        "free": 3,
        "Ready": 6,
        "NotReady": 1,
        "Cordoned": 1,
        "OtherPool": 1,
        "Reserved": 1,
    }


async def test_held_room_is_neither_used_nor_free_and_names_its_holder(sim):
    run(sim, node("n1", 8, gpu=8), node("n2", 8, gpu=8), flavor(), *tenant("a", {"cpu": 99, GPU: 99}))
    run(sim, by("ann", "small", gpu=2, activeDeadlineSeconds=600))
    policy = {"muster.dev/pod-group": "big"}
    big = [
        by("bob", f"big-{n}", gpu=8, labels=policy, annotations={"muster.dev/min-count": "2"}) for n in (0, 1)
    ]
    run(sim, *big, seconds=70)
    busy, idle = sorted((await shown(sim)).values(), key=lambda row: -row.gpu)
    assert [(row.gpu, row.held_gpus, row.free) for row in (busy, idle)] == [(2, 6, False), (0, 8, False)]

    page = await ask(sim, "node", name=busy.name)
    (running,), (hold,) = page["pods"]["rows"], page["holds"]
    assert (running["job"]["name"], running["clusterQueue"], running["user"]) == ("small", "a", "ann")
    assert (hold["job"]["name"], hold["clusterQueue"], hold["requests"][GPU]) == ("big", "a", 8)
    assert hold["start"] == running["ends"] == running["started"] + 600


async def test_a_node_shows_other_schedulers_pods_and_scavengers(sim):
    run(sim, node("n1"), flavor(), *tenant("default", 9), queued("ours", "default"), scavenger("idle"))
    run(sim, pod("theirs", node="n1", scheduler="default-scheduler"))
    rows = (await ask(sim, "node", name="n1"))["pods"]["rows"]
    assert [
        (row["name"], row["clusterQueue"], row["scheduler"], row["scavenger"], row["ends"]) for row in rows
    ] == [
        ("idle", "", "", True, None),
        ("ours", "default", "", False, None),
        ("theirs", "", "default-scheduler", False, None),
    ]


async def test_a_node_that_is_not_ready_says_so_first_though_it_is_full(sim):
    run(sim, node("n1", gpu=8, unschedulable=True), pod("p", gpu=8, node="n1"))
    sim.patch("Node/n1", NOT_READY)
    run(sim)
    assert [(row.state, row.gpu) for row in (await shown(sim)).values()] == [("NotReady", 8)]
    assert [note["state"] for note in (await ask(sim, "node", name="n1"))["notes"]] == [
        "NotReady",
        "Cordoned",
    ]


async def test_the_map_is_grouped_by_rack_only_where_there_is_a_topology(sim):
    async def groups(**params):
        found = (await ask(sim, "nodes", **params))["racks"]
        return [(each["block"], each["name"], len(each["nodes"])) for each in found]

    run(sim, node("alone"), *racks.rack("a", "r10", 1), *racks.rack("b", "r1", 3), *racks.rack("a", "r2", 2))
    assert await groups() == [("", "", 7)]
    run(sim, racks.topology())
    assert await groups() == [("a", "r2", 2), ("a", "r10", 1), ("b", "r1", 3), ("In no Topology", "", 1)]
    assert await groups(q="R1") == [("a", "r10", 1), ("b", "r1", 3)]
    assert await groups(q=f"{racks.RACK}=r1 -01") == [("b", "r1", 1)]
    assert (await ask(sim, "node", name="a-r2-00"))["place"] == "a / r2"


async def test_gpus_of_dra_drivers_are_on_the_map_once(sim):
    run(
        sim,
        devices.device_class(extendedResourceName=GPU),
        *devices.machine("n1", 4),
        *devices.machine("n2", 4),
    )
    on_n1 = {"nodeSelector": {"kubernetes.io/hostname": "n1"}}
    run(sim, devices.claim("c", 2), devices.user("claims", "c", **on_n1), pod("asks", gpu=1, **on_n1))
    assert [(row.gpu, row.gpus, row.free) for row in (await shown(sim)).values()] == [
        (3, 4, False),
        (0, 4, True),
    ]
    first = (await ask(sim, "node", name="n1"))["resources"][0]
    assert (first["used"], first["allocatable"]) == (3, 4)
