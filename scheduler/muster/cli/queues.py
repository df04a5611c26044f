"""`muster queues`."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._config import config_option, given_config
from muster.cli._output import output_option, print_json, print_line, print_table, print_warnings, progress

Json = dict[str, Any]

_FIGURES = ("flavor", "resource", "nominal", "used", "borrowed", "available")
_INFINITE_SHARE = 2**63 - 1


@click.command("queues")
@config_option
@cluster_options("Show only the queues that this namespace has a LocalQueue for.")
@output_option
def command(config_file: Path | None, cluster: Cluster, output: str) -> None:
    """Show the quota tree, with usage, borrowing, share and waiters."""
    from muster.diagnosis.queues import read_queues

    with given_config(config_file) as config, progress("Reading the cluster"):
        report = cluster.run(lambda client, _: read_queues(client, config, cluster.namespace))
    if output == "json":
        print_json(report)
    elif roots := report["roots"]:
        print_table(("name", "kind", "share", "running", "waiting", *_FIGURES), _rows(roots))
        for message in dict.fromkeys(_problems(roots)):
            print_line(f"Inactive: {message}")
    else:
        where = f" for namespace {cluster.namespace}" if cluster.namespace else ""
        print_line(f"No queues of {report['apiGroup']} found{where}.", err=True)
    print_warnings(report["warnings"])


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
