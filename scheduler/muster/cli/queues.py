"""`muster queues`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._output import BadInput, output_option, print_json, print_line, print_table

if TYPE_CHECKING:
    from muster.kube.client import Client
    from muster.model.config import Config

Json = dict[str, Any]

_KUEUE = "kueue.x-k8s.io"
_FIGURES = ("flavor", "resource", "nominal", "used", "borrowed", "available")
_INFINITE_SHARE = 2**63 - 1


@click.command("queues")
@click.option("--config", "config_file", type=click.Path(path_type=Path), help="The scheduler's config file.")
@cluster_options
@output_option
def command(config_file: Path | None, cluster: Cluster, output: str) -> None:
    """Show the quota tree, with usage, borrowing, share and waiters.

    With -n, only the queues that this namespace has a LocalQueue for. Without --config, Kueue's objects
    are read if there are none of muster's.
    """
    from msgspec.structs import replace

    from muster.app import StartupError
    from muster.inputs import InputError
    from muster.inputs.config import load_config
    from muster.model.config import Config

    async def read(client: "Client", _: str) -> tuple[str, list[Json]]:
        config = load_config(config_file) if config_file else Config()
        if not config_file and not await _has_queues(client, "muster.dev/v1alpha1"):
            group: Any = _KUEUE if await _has_queues(client, f"{_KUEUE}/v1beta2") else config.quotas.api_group
            config = replace(config, quotas=replace(config.quotas, api_group=group))
        return config.quotas.api_group, await _read_tree(client, config, cluster.namespace)

    try:
        group, roots = cluster.run(read)
    except (InputError, StartupError) as error:
        raise BadInput(error) from None
    if output == "json":
        print_json({"apiGroup": group, "roots": roots})
    elif not roots:
        print_line(
            f"No queues found{f' for namespace {cluster.namespace}' if cluster.namespace else ''}.", err=True
        )
    else:
        print_table(("name", "kind", "share", "running", "waiting", *_FIGURES), _rows(roots))
        for message in dict.fromkeys(_problems(roots)):
            print_line(f"Inactive: {message}")


async def _has_queues(client: "Client", api_version: str) -> bool:
    from muster.kube.listing import ReadFailed
    from muster.kube.reading import list_objects
    from muster.model.objects import Kind, Object

    try:
        kind = Kind(api_version, "ClusterQueue", "clusterqueues", Object, namespaced=False)
        return bool(await list_objects(client, kind))
    except ReadFailed as failure:
        if failure.status not in (403, 404):
            raise
        return False


async def _read_tree(client: "Client", config: "Config", namespace: str | None) -> list[Json]:
    """Counts from the pods as the scheduler does, since Kueue's objects have no status of muster's."""
    import time

    from muster.app import build_engine
    from muster.kube.reading import load_snapshot

    engine = build_engine(config, time.time)
    if "quota" not in engine.plugins.by_name:
        raise BadInput("the config disables the quota plugin")
    forbidden = await load_snapshot(client, engine)
    needed = ("pods", "namespaces", "clusterqueues", "cohorts", "localqueues", "resourceflavors")
    if missing := [str(kind) for kind in forbidden if kind.plural in needed]:
        raise click.ClickException(f"usage cannot be counted, as you may not list {', '.join(missing)}")
    engine.fill_queue()
    quota: Any = engine.plugins.by_name["quota"].plugin
    roots: list[Json] = quota.report.tree(namespace)
    return roots


def _rows(tenants: Sequence[Json], indent: str = "") -> Iterator[list[object]]:
    for tenant in tenants:
        share = "inf" if tenant["share"] == _INFINITE_SHARE else tenant["share"]
        lead = [indent + tenant["name"], tenant["kind"], share, tenant["running"], tenant["waiting"]]
        for figures in tenant["resources"] or [dict.fromkeys(_FIGURES, "-")]:
            yield [*lead, *(figures[key] for key in _FIGURES)]
            lead = [""] * len(lead)
        yield from _rows(tenant["children"], indent + "  ")


def _problems(tenants: Sequence[Json]) -> Iterator[str]:
    for tenant in tenants:
        if tenant["message"]:
            yield tenant["message"]
        yield from _problems(tenant["children"])
