"""`muster run` itself, through faults that other schedulers and clients have had."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time

import pytest

from tests.support import eventually
from tests.support.builders import manifest, node, pod
from tests.support.recording import exec_credential, exec_user

LEASE = "Lease/muster-system/muster"
POD_WATCH = r"/v1/pods\?"
RENEW_DEADLINE = 4
QUICK = {
    "leaderElection": {"leaseDurationSeconds": 5, "renewDeadlineSeconds": RENEW_DEADLINE, "retrySeconds": 0.5}
}
PATIENT = {"leaderElection": {"leaseDurationSeconds": 600, "renewDeadlineSeconds": 500}}


def pod_lists(proxy):
    return [request for request in proxy.seen("GET", POD_WATCH) if not request.watch]


async def leads(muster):
    await eventually(lambda: muster.metric("muster_leader"), f"{muster.name} to lead")


@pytest.fixture
async def replicas(cluster, start_muster):
    async def start(config, proxy=None):
        if await cluster.find(LEASE):
            await cluster.delete(LEASE)
        leader = await start_muster(config, proxy=proxy, leader_elect=True)
        await leads(leader)
        return leader, await start_muster(config, leader_elect=True)

    return start


async def test_deletions_in_a_watch_gap_leave_no_ghosts(cluster, proxy, start_muster):
    await cluster.add(node("n1", 2), node("n2", 2), pod("a", 2, node="n1"))
    await start_muster(proxy=proxy)
    await eventually(lambda: proxy.watches(POD_WATCH) and proxy.watches("/nodes"))
    proxy.stall_watches()
    await cluster.remove("Pod/a")
    await cluster.delete("Node/n2")
    await cluster.add(pod("p", 2), pod("q", 2))
    proxy.expire_watch(POD_WATCH)
    proxy.expire_watch("/nodes")
    proxy.delay("GET", "/nodes", 0.5)  # so that the new pods are known while n2 still is
    proxy.cut_watches()

    await cluster.wait_bound("p")
    await cluster.wait_unschedulable("q")
    assert [request.json["target"]["name"] for request in proxy.seen("POST", "/binding")] == ["n1"]


async def test_a_stalled_watch_is_replaced(cluster, proxy, start_muster):
    await cluster.create(node("n1", 1))
    muster = await start_muster({"client": {"watchTimeoutSeconds": 1}}, proxy=proxy)
    await eventually(lambda: proxy.stall_watches(POD_WATCH))
    await cluster.create(pod("p", 1))
    assert await cluster.wait_bound("p") == "n1"
    assert await muster.metric("muster_watch_breaks_total", kind="pods") == 1


async def test_a_410_in_either_form_causes_one_list(cluster, proxy, start_muster):
    await cluster.create(node("n1", 2))
    await start_muster(proxy=proxy)
    for name, in_stream in (("p", True), ("q", False)):
        lists = len(pod_lists(proxy))
        await eventually(lambda: proxy.stall_watches(POD_WATCH))
        await cluster.create(pod(name, 1))
        proxy.expire_watch(POD_WATCH, in_stream=in_stream)
        proxy.cut_watches(POD_WATCH)
        assert await cluster.wait_bound(name) == "n1"
        assert len(pod_lists(proxy)) == lists + 1
    assert len(proxy.seen("GET", POD_WATCH + "watch")) <= 5


async def test_a_very_long_line_leaves_the_watch_open(cluster, proxy, start_muster):
    await cluster.create(node("n1", 2))
    await start_muster({"client": {"watchTimeoutSeconds": 600}}, proxy=proxy)
    large = pod("a", 1)
    large["spec"]["containers"][0]["env"] = [{"name": "TEXT", "value": "<" * 800_000}]
    await cluster.add(large, pod("p", 1))
    assert [await cluster.wait_bound(name) for name in "ap"] == ["n1", "n1"]
    assert len(proxy.seen("GET", POD_WATCH + "watch")) == 1


async def test_throttled_lists_and_binds_are_ridden_out(cluster, proxy, start_muster):
    await cluster.add(node("n1"), pod("p", 1))
    proxy.refuse("GET", POD_WATCH, 429, times=2)
    proxy.refuse("POST", "/binding", 429, times=2)
    muster = await start_muster(proxy=proxy)
    assert await cluster.wait_bound("p") == "n1"
    assert await muster.metric("muster_api_requests_total", code="429") == 4


@pytest.mark.parametrize("source", ["exec", "tokenFile"])
async def test_an_expired_token_is_replaced_with_no_restart(cluster, proxy, start_muster, tmp_path, source):
    """The proxy expires the first token, since the server issues none shorter than ten minutes."""
    file = tmp_path / "token"
    user = exec_user("cat", file) if source == "exec" else {"tokenFile": str(file)}

    def issue(token):
        file.write_text(exec_credential(token) if source == "exec" else token + "\n")

    await cluster.apply(manifest("v1", "ServiceAccount", "second", namespace="default"))
    role = {"kind": "ClusterRole", "name": "cluster-admin"}
    subject = {"kind": "ServiceAccount", "name": "second", "namespace": "default"}
    await cluster.apply(
        manifest(
            "rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "second", roleRef=role, subjects=[subject]
        )
    )
    second = cluster.plane.service_account_token("second", "default")
    issue(cluster.plane.token)
    await cluster.create(node("n1", 1))
    await start_muster(kubeconfig=cluster.plane.write_kubeconfig(server=proxy.url, user=user))
    expired = proxy.refuse(
        "*",
        "",
        401,
        where=lambda request: request.headers["Authorization"] == f"Bearer {cluster.plane.token}",
    )
    issue(second)
    await cluster.create(pod("p", 1))
    assert await cluster.wait_bound("p") == "n1"
    assert expired.count


async def test_an_api_server_restart_is_ridden_out_and_readyz_says_so(cluster, start_muster):
    if await cluster.find(LEASE):
        await cluster.delete(LEASE)
    await cluster.add(node("n1", 2), pod("a", 1))
    muster = await start_muster(PATIENT, leader_elect=True)
    await cluster.wait_bound("a")

    async def unready():
        status, text = await muster.get("/readyz")
        return status == 503 and "cannot watch pods" in text

    cluster.plane.stop_api_server()
    try:
        await eventually(unready)
        assert (await muster.get("/healthz"))[0] == 200
    finally:
        await asyncio.to_thread(cluster.plane.restart_api_server)
    await cluster.add(pod("p", 1), pod("q", 1))
    await cluster.wait_bound("p")
    await cluster.wait_unschedulable("q")
    assert "does not have this kind" not in muster.log


async def test_sigterm_hands_over_without_waiting_for_the_lease_to_run_out(cluster, replicas):
    await cluster.add(node("n1", 2), pod("a", 1))
    leader, standby = await replicas(PATIENT)
    assert await standby.metric("muster_leader") == 0
    assert await leader.terminate() == 0
    await cluster.add(pod("p", 1), pod("q", 1))
    await cluster.wait_bound("p")
    await cluster.wait_unschedulable("q")
    assert json.loads(leader.log.splitlines()[-1])["message"] == "stopped"


async def test_a_standby_follows_a_killed_leader(cluster, replicas):
    await cluster.create(node("n1", 2))
    leader, _ = await replicas(QUICK)
    leader.kill()
    await cluster.create(pod("p", 2))
    assert await cluster.wait_bound("p") == "n1"


@pytest.mark.parametrize("fault", ["hung lease", "pause"])
async def test_a_deposed_leader_writes_nothing_and_exits(cluster, proxy, replicas, fault):
    await cluster.create(node("n1", 2))
    leader, standby = await replicas(QUICK, proxy)
    # A bind that is being retried tempts the old leader all the way to its deadline, and past it.
    throttled = proxy.refuse("POST", "/binding", 429)
    await cluster.create(pod("early", 0))
    await throttled.wait()
    if fault == "pause":
        leader.pause()
    else:
        proxy.intercept("*", "/leases", lambda *_: asyncio.Future())
    deadline = time.monotonic() + RENEW_DEADLINE
    await leads(standby)
    await cluster.add(pod("p", 2), pod("q", 2))
    await cluster.wait_bound("p")
    leader.resume()

    assert await leader.wait_exit() == 1
    await cluster.wait_unschedulable("q")
    late = [request.path for request in proxy.seen("POST|PUT|PATCH|DELETE") if request.time > deadline + 0.5]
    assert late == []
    assert "lost the Lease muster-system/muster" in leader.log


def test_start_up_problems_are_one_line_and_exit_2():
    environment = {key: value for key, value in os.environ.items() if not key.startswith("KUBERNETES_")}

    def refusal(*arguments):
        command = [sys.executable, "-m", "muster", "run", *arguments]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)
        assert done.returncode == 2
        (line,) = done.stderr.splitlines()
        return line

    assert refusal("--listen=127.0.0.1:0") == "Error: not running in a cluster: give --kubeconfig"
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        assert (
            refusal(f"--listen={address}") == f"Error: cannot listen on '{address}': Address already in use"
        )
