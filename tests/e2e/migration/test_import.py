import asyncio

from muster.sandbox.bundled import read_manifests
from tests.support import shared
from tests.support.builders import manifest, namespace
from tests.support.importing import OLD, TREE, imported, run


async def test_the_api_server_takes_what_is_imported(cluster):
    await cluster.add(*(namespace(name) for name in ("vision", "language", "reports", "etl")))
    for each in imported(TREE) + imported(text=OLD):
        await cluster.create(each, dry_run=True)


async def test_kueues_examples_are_imported_alike_from_files_and_from_a_cluster(cluster):
    folder, live = (
        shared("peers", "examples", "kueue-admin"),
        ("--live", "--kubeconfig", cluster.plane.kubeconfig),
    )
    absent = await asyncio.to_thread(run, *live)
    assert (absent.exit_code, "none of Kueue's kinds" in absent.stderr) == (1, True)
    for path in sorted(folder.iterdir()):
        for each in imported(path):
            each["metadata"].pop("namespace", None)
            await cluster.create(each, dry_run=True)

    await cluster.install_crds(*read_manifests(shared("peers", "crds", "kueue").iterdir()))
    source = folder / "single-clusterqueue-setup.yaml"
    await cluster.add(*read_manifests([source]))
    from_cluster = await asyncio.to_thread(imported, *live)
    for ours, theirs in zip(imported(source), from_cluster, strict=True):
        assert ours["metadata"] == theirs["metadata"]
        assert ours["spec"].items() <= theirs["spec"].items()
        await cluster.create(theirs)

    spec = {"levels": [{"nodeLabel": "example.com/rack"}]}
    await cluster.create(manifest("kueue.x-k8s.io/v1beta2", "Topology", "racks", spec=spec))
    assert (await cluster.create((await asyncio.to_thread(imported, *live))[0]))["spec"] == spec
