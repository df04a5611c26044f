import asyncio

import pytest

from tests.support.builders import node, pod
from tests.support.simulating import outcome


@pytest.fixture(autouse=True)
def _in_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_what_if_on_a_live_cluster_changes_nothing(cluster):
    await cluster.add(node("n1", 4), pod("old", 3, node="n1"))
    options = ("--kubeconfig", str(cluster.plane.kubeconfig))
    found = await asyncio.to_thread(outcome, [pod("small", 1), pod("large", 2)], *options)
    assert found["placed"] == {"default/small": "n1"}
    assert list(found["pending"]) == ["default/large"]
    assert [each["metadata"]["name"] for each in await cluster.list("Pod")] == ["old"]
