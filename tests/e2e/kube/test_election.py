"""Replicas in one process, each with a recording core, on the real API server."""

import pytest

from muster.kube import shell as shell_module
from muster.kube import watch
from muster.kube.errors import LeaseLost
from muster.model.calls import Rank
from tests.support import eventually
from tests.support.builders import node, pod
from tests.support.recording import NODES, PODS, RecordingCore, create_map

LEASE = "Lease/muster-system/muster"
PATIENT = {"leaderElection": {"leaseDurationSeconds": 600, "renewDeadlineSeconds": 500, "retrySeconds": 0.1}}


@pytest.fixture
async def replica(cluster, start_shell):
    if await cluster.find(LEASE):
        await cluster.delete(LEASE)

    async def start(kubeconfig=cluster.plane.kubeconfig, config=PATIENT, **options):
        shell = await start_shell(core := RecordingCore(), kubeconfig, config, elect=True, **options)
        shell.core = core
        return shell

    return start


async def test_a_first_leader_lists_only_once(replica):
    leader = await replica()
    await eventually(leader.leading)
    assert leader.core.count("list", PODS) == 1


async def test_stopping_finishes_commits_and_events_before_it_releases(cluster, proxy, replica):
    leader = await replica(proxy.kubeconfig)
    await eventually(leader.leading)
    standby = await replica()
    leader.core.commit_open = True
    leader.stop()
    renewals = len(proxy.seen("PUT", "/leases"))
    await eventually(lambda: len(proxy.seen("PUT", "/leases")) > renewals + 2)
    assert (leader.core.draining, leader.problems(), standby.leading()) == (True, ["shutting down"], False)

    leader.core.calls.append(event := create_map("last", Rank.EVENT))
    leader.core.commit_open = False
    await leader.task
    await eventually(standby.leading)
    assert leader.core.replies[event].ok
    assert (await cluster.get(LEASE))["spec"]["leaseTransitions"] == 1


async def test_a_commit_that_never_ends_does_not_keep_the_lease(cluster, replica, monkeypatch):
    monkeypatch.setattr(shell_module, "DRAIN_SECONDS", 0.1)
    leader = await replica()
    await eventually(leader.leading)
    leader.core.commit_open = True
    leader.stop()
    await leader.task
    assert not (await cluster.get(LEASE))["spec"].get("holderIdentity")


@pytest.mark.parametrize("cheap_list", [5000, 0], ids=["small kinds", "large kinds"])
async def test_a_standby_catches_up_before_it_leads(cluster, proxy, replica, monkeypatch, cheap_list):
    monkeypatch.setattr(watch, "_CHEAP_LIST", cheap_list)
    await cluster.add(node("n1"), pod("old"))
    leader = await replica()
    await eventually(leader.leading)
    standby = await replica(proxy.kubeconfig)
    await eventually(lambda: len(proxy.watches()) == 2)
    proxy.stall_watches()
    await cluster.create(pod("new"))
    await cluster.remove("Pod/old")
    leader.stop()
    await eventually(standby.leading)
    assert standby.core.view_at_lead == {"n1", "new"}


async def test_a_standby_that_stops_leaves_the_lease_alone(cluster, replica):
    leader = await replica()
    await eventually(leader.leading)
    standby = await replica()
    standby.stop()
    await standby.task
    assert (await cluster.get(LEASE))["spec"]["holderIdentity"]


async def test_renewal_rides_out_lost_replies_throttling_and_deletion(cluster, proxy, replica):
    leader = await replica(proxy.kubeconfig)
    await eventually(leader.leading)
    await proxy.lose_answer("PUT", "/leases", times=1).wait()
    await proxy.refuse("PUT", "/leases", 429, times=2).wait(2)
    await cluster.delete(LEASE)
    await eventually(lambda: cluster.find(LEASE))
    assert leader.leading()
    assert not leader.task.done()


async def test_a_leader_whose_lease_was_taken_stops(cluster, replica):
    leader = await replica(failure=LeaseLost)
    await eventually(leader.leading)
    assert leader.faults() == []
    await cluster.patch(LEASE, {"spec": {"holderIdentity": "someone"}})
    with pytest.raises(LeaseLost, match="someone holds it"):
        await leader.task
    assert leader.faults() == ["lost the Lease"]


async def test_a_replica_that_cannot_see_the_cluster_does_not_take_the_lease(proxy, replica):
    proxy.refuse("GET", "/nodes", 403)
    blind = await replica(proxy.kubeconfig, wait=False)
    await eventually(lambda: len(proxy.seen("GET", "/leases")) >= 4)
    assert not proxy.seen("POST|PUT")
    assert not blind.core.current[NODES]


async def test_a_missing_namespace_is_named(cluster, replica, monkeypatch):
    monkeypatch.setattr(shell_module, "DEFAULT_NAMESPACE", "not-there")
    shell = await replica(wait=False)
    await eventually(lambda: "the namespace not-there does not exist" in "".join(shell.problems()))
    await cluster.namespace("not-there")
    await eventually(shell.leading)


@pytest.mark.parametrize("method", ["next_call", "put"])
async def test_a_task_that_dies_ends_the_shell(cluster, start_shell, method):
    shell = await start_shell(core := RecordingCore(), cluster.plane.kubeconfig, failure=Exception)
    setattr(core, method, lambda *_: 1 / 0)
    await cluster.create(node("n1"))
    with pytest.raises(ExceptionGroup) as caught:
        await shell.task
    assert caught.group_contains(ZeroDivisionError)
