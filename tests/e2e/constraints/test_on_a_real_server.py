"""Faults that other schedulers have had, against `muster run`. Each case has nodes of its own."""

import pytest

from tests.support import eventually
from tests.support.builders import GPU, container, node, pod
from tests.support.constraints import apart, near, term


class Case:
    """A namespace and the nodes labelled for it, so that cases can share a cluster."""

    def __init__(self, cluster, name):
        self.cluster, self.name = cluster, name

    async def node(self, name, *size, **options):
        return await self.cluster.create(
            node(f"{self.name}-{name}", *size, labels={"case": self.name}, **options)
        )

    async def pod(self, name, *size, on=None, app=None, **options):
        options = {"namespace": self.name, "nodeSelector": {"case": self.name}, **options}
        labels = {"app": app} if app else {}
        return await self.cluster.create(pod(name, *size, node=on and _name(on), labels=labels, **options))

    async def sync(self):
        """Returns once muster has seen every earlier write to a pod and has acted on it."""
        marker = await self.pod("marker", nodeSelector={"case": "none"})
        await self.cluster.wait_unschedulable(marker)
        await self.cluster.remove(marker)

    async def lands(self, waiter, on):
        assert await self.cluster.wait_bound(waiter) == _name(on)


def _name(manifest):
    return manifest["metadata"]["name"]


async def leaver_repelled_the_waiter(cluster, case, n1):
    a = await case.pod("a", on=n1, affinity=apart(term("b")))
    b = await case.pod("b", app="b")
    await cluster.wait_unschedulable(b, saying="existing pods anti-affinity")
    await cluster.remove(a)
    await case.lands(b, n1)


async def last_peer_leaves(cluster, case, n1):
    old = await case.pod("old", app="x", on=await case.node("closed", unschedulable=True))
    new = await case.pod("new", app="x", affinity=near(term("x")))
    await cluster.wait_unschedulable(new, saying="pod affinity rules")
    await cluster.remove(old)
    await case.lands(new, n1)


async def peer_comes_to_a_selected_namespace(cluster, case, n1):
    other = await cluster.namespace(labels={"team": "a"})
    p = await case.pod("p", affinity=near(term("w", namespaceSelector={"matchLabels": {"team": "a"}})))
    await cluster.wait_unschedulable(p, saying="pod affinity rules")
    await case.pod("w", app="w", on=n1, namespace=other)
    await case.lands(p, n1)


async def peers_namespace_is_labelled(cluster, case, n1):
    other = await cluster.namespace()
    await case.pod("w", app="w", on=n1, namespace=other)
    p = await case.pod("p", affinity=near(term("w", namespaceSelector={"matchLabels": {"team": "b"}})))
    await cluster.wait_unschedulable(p, saying="pod affinity rules")
    await cluster.label(f"Namespace/{other}", {"team": "b"})
    await case.lands(p, n1)


async def new_node_loses_its_taint(cluster, case, n1):
    await case.pod("a", app="a", on=n1)
    b = await case.pod("b", affinity=apart(term("a")))
    await cluster.wait_unschedulable(b, saying="pod anti-affinity rules")
    n2 = await case.node("n2", taints=["node.kubernetes.io/not-ready:NoSchedule"])
    await cluster.wait_unschedulable(b, saying="untolerated taint")
    await cluster.patch(n2, {"spec": {"taints": None}})
    await case.lands(b, n2)


async def leaver_matched_one_term_of_two(cluster, case, n1):
    a = await case.pod("a", app="a", on=n1)
    b = await case.pod("b", affinity=apart(term("a"), term("z")))
    await cluster.wait_unschedulable(b, saying="pod anti-affinity rules")
    await cluster.remove(a)
    await case.lands(b, n1)


async def sidecar_counts(cluster, case, _):
    await case.node("eight", gpu=8)
    p = await case.pod("p", gpu=8, initContainers=[container("side", gpu=8, restartPolicy="Always")])
    await cluster.wait_unschedulable(p, saying=f"2 Insufficient {GPU}")
    await case.lands(p, await case.node("sixteen", gpu=16))


async def resize_frees_room_only_when_done(cluster, case, n1):
    async def report(enacted, allocated):
        status = {"name": "main", "image": "app", "imageID": "", "ready": True, "restartCount": 0}
        status |= {"resources": {"requests": {"cpu": enacted}}, "allocatedResources": {"cpu": allocated}}
        await cluster.patch_status(a, {"phase": "Running", "containerStatuses": [status]})

    a = await case.pod("a", 3, on=n1)
    await report("3", "3")
    smaller = {"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}}
    await cluster.patch(a, smaller, subresource="resize", type="strategic")
    p = await case.pod("p", 2)
    await cluster.wait_unschedulable(p, saying="Insufficient cpu")
    await report("1", "3")
    await case.sync()
    assert not await cluster.node_of(p)
    await report("1", "1")
    await case.lands(p, n1)


@pytest.mark.needs_1_34
async def test_waiters_are_woken_and_counted_right(cluster, start_muster):
    async def play(scene):
        case = Case(cluster, await cluster.namespace(scene.__name__.replace("_", "-")))
        await scene(cluster, case, await case.node("n1"))

    await start_muster()
    # In turn: one case's events must not do the waking for another.
    for scene in (
        leaver_repelled_the_waiter,
        last_peer_leaves,
        peer_comes_to_a_selected_namespace,
        peers_namespace_is_labelled,
        new_node_loses_its_taint,
        leaver_matched_one_term_of_two,
        sidecar_counts,
        resize_frees_room_only_when_done,
    ):
        await play(scene)


async def test_a_late_bind_does_not_place_a_new_pod_of_the_same_name(cluster, proxy, start_muster):
    await cluster.add(node("n1", 1), node("n2", 8, unschedulable=True))
    held = proxy.hold("POST", "/pods/p/binding", times=1)
    muster = await start_muster(proxy=proxy)
    await cluster.create(pod("p", 1))
    await held.wait(1)
    await cluster.remove("Pod/default/p")
    await cluster.create(pod("p", 4))
    await cluster.wait_unschedulable("p")

    held.release()

    await eventually(lambda: muster.metric("muster_api_requests_total", method="POST", code="409"))
    assert not await cluster.node_of("p")
    await cluster.create(pod("whole-node", 1))
    assert await cluster.wait_bound("whole-node") == "n1"
    await cluster.patch("Node/n2", {"spec": {"unschedulable": False}})
    assert await cluster.wait_bound("p") == "n2"
