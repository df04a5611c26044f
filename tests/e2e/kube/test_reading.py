"""What the read-only commands share."""

import asyncio
import json

import click
import pytest
from click.testing import CliRunner

from muster.cli._cluster import cluster_options
from muster.kube import listing
from muster.kube.listing import ReadFailed
from muster.kube.reading import list_objects, load_snapshot
from tests.support.builders import node, pod
from tests.support.recording import NODES, PODS, WIDGETS, RecordingCore


@click.command()
@cluster_options("The namespace to list.")
def names(cluster):
    async def work(client, namespace):
        return [found.metadata.key for found in await list_objects(client, PODS, namespace)]

    click.echo(" ".join(cluster.run(work)))


async def invoke(*arguments, **environment):
    result = await asyncio.to_thread(CliRunner().invoke, names, arguments, env=environment)
    return result.exit_code, result.output.strip()


async def test_options_mean_what_they_do_to_kubectl(cluster, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 1)
    other = await cluster.namespace()
    await cluster.add(pod("a"), pod("b"), pod("c", namespace=other))
    path = cluster.plane.write_kubeconfig()
    config = json.loads(path.read_text())
    config["contexts"].append(
        {"name": "two", "context": config["contexts"][0]["context"] | {"namespace": other}}
    )
    path.write_text(json.dumps(config))

    assert await invoke(KUBECONFIG=str(path)) == (0, "default/a default/b")
    assert await invoke(f"--kubeconfig={path}", "--context=two") == (0, f"{other}/c")
    assert await invoke(f"--kubeconfig={path}", "--context=two", "-n", "default") == (
        0,
        "default/a default/b",
    )
    assert await invoke(f"--kubeconfig={path}", "--context=x") == (
        2,
        f"Error: {path}: no context is named 'x'",
    )
    refused = cluster.plane.write_kubeconfig(token="wrong")
    assert await invoke(f"--kubeconfig={refused}") == (1, "Error: cannot list pods: Unauthorized")


async def test_a_snapshot_reports_forbidden_kinds_and_skips_absent_ones(cluster, proxy, open_client):
    await cluster.add(node("n1"), pod("p"))
    client = await open_client(proxy.kubeconfig)
    proxy.refuse("GET", "/nodes", 403, times=1)
    core = RecordingCore((PODS, NODES, WIDGETS))
    assert await load_snapshot(client, core) == [NODES]
    assert (core.ready, core.view()) == (True, {"p"})

    proxy.refuse("GET", "/nodes", 500)
    with pytest.raises(ReadFailed, match="cannot list nodes"):
        await load_snapshot(client, RecordingCore())
