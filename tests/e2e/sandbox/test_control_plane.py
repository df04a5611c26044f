"""Starting the programs, and leaving nothing behind."""

import asyncio
import json
from pathlib import Path

import pytest

from muster.sandbox import SandboxError
from muster.sandbox.control_plane import ControlPlane
from tests.support.builders import manifest, node, pod


def test_a_server_that_fails_to_start_is_quoted_and_cleaned_up(monkeypatch, tmp_path):
    for name in ("etcd", "kube-apiserver"):
        (tmp_path / name).write_text("#!/bin/sh\necho out of luck; exit 3\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    plane = ControlPlane(controllers=False)
    with pytest.raises(SandboxError, match=r"(?s)exited with code 3.*out of luck"), plane:
        pass
    assert not plane.directory.exists()


async def test_data_and_kubelets_survive_a_restart_of_the_api_server(cluster, kubelets):
    await kubelets.register(node("n1"))
    await asyncio.to_thread(cluster.plane.restart_api_server)
    await cluster.create(pod("p", node="n1"))
    await cluster.wait_phase("p", "Running")
    assert await cluster.find("Node/n1")


async def test_a_watch_that_names_no_resource_version_works(cluster):
    await cluster.create(pod("p"))
    await cluster.namespace()  # the cache of pods is now behind etcd
    watch = await cluster.kubectl("get", "--raw", "/api/v1/pods?watch=true&timeoutSeconds=1")
    assert [json.loads(line)["type"] for line in watch.stdout.splitlines()] == ["ADDED"]


async def test_a_service_account_has_only_the_rights_it_is_given(cluster):
    await cluster.create(manifest("v1", "ServiceAccount", "nobody"))
    token = cluster.plane.service_account_token("nobody", "default")
    kubeconfig: Path = cluster.plane.write_kubeconfig(token=token)
    refused = await cluster.kubectl(f"--kubeconfig={kubeconfig}", "get", "nodes", check=False)
    assert 'User "system:serviceaccount:default:nobody" cannot list' in refused.stderr


async def test_mutating_admission_policies_are_served(cluster):
    if cluster.plane.minor < 34:
        pytest.skip("needs Kubernetes 1.34")
    assert await cluster.list("MutatingAdmissionPolicy") == []
