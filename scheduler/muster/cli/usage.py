"""`muster usage`."""

import csv
import io
import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._output import BadInput, print_json, print_line, print_table, print_warnings, progress
from muster.inputs import printable

Json = dict[str, Any]

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 24 * 3600, "w": 7 * 24 * 3600}
# Nothing older is kept.
_LONGEST_SECONDS = 430 * _SECONDS["d"]
_GIB = 2**30


@click.command("usage")
@click.option(
    "--since",
    default="7d",
    show_default=True,
    metavar="WHEN",
    help="How far back, such as 12h, 30d or 4w, or a date. Whole days count, in UTC.",
)
@click.option(
    "--by",
    type=click.Choice(["queue", "namespace", "localqueue", "user"], case_sensitive=False),
    default="queue",
    show_default=True,
    help="What to sum by. A queue is a ClusterQueue.",
)
@cluster_options("Show only this namespace's usage.")
@click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "csv"], case_sensitive=False),
    default="table",
    show_default=True,
    help="How to print the result.",
)
def command(since: str, by: str, cluster: Cluster, output: str) -> None:
    """Show the resource-hours that queues, namespaces or users have used."""
    from muster.diagnosis.usage import read_usage

    now = time.time()
    start = max(_start(since, now), now - _LONGEST_SECONDS)
    with progress("Reading the account"):
        report = cluster.run(lambda client, own: read_usage(client, cluster.namespace, own, start, now, by))
    if output == "json":
        print_json(report)
    elif output == "csv":
        click.echo(as_csv(report["usage"]), nl=False)
    elif report["usage"]:
        print_line(f"Resource-hours since {report['since']} (UTC)", err=True)
        _print_table(by, report["usage"])
    else:
        where = f" in namespace {report['namespace']}" if report["namespace"] else ""
        print_line(f"No usage{where} since {report['since']}.", err=True)
    print_warnings(report["warnings"])


def as_csv(usage: Sequence[Json]) -> str:
    resources, text = _resources(usage), io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["name", *map(_as_text, resources)])
    for row in usage:
        writer.writerow([_as_text(row["name"]), *(row["resourceHours"].get(name, 0) for name in resources)])
    return text.getvalue()


def _print_table(by: str, usage: Sequence[Json]) -> None:
    in_bytes = re.compile(r"memory|.*storage|hugepages-.*").fullmatch
    units = {name: _GIB if in_bytes(name) else 1 for name in _resources(usage)}
    print_table(
        [by, *(printable(name) + ("(GiB)" if unit > 1 else "") for name, unit in units.items())],
        (
            [
                row["name"],
                *(f"{row['resourceHours'].get(name, 0) / unit:.2f}" for name, unit in units.items()),
            ]
            for row in usage
        ),
    )


def _resources(usage: Sequence[Json]) -> list[str]:
    return sorted({name for row in usage for name in row["resourceHours"]})


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that begins as a formula does."""
    text = printable(name)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _start(since: str, now: float) -> float:
    if match := re.fullmatch(r"(\d{1,9})([smhdw])", since, re.ASCII):
        return now - int(match[1]) * _SECONDS[match[2]]
    try:
        start = datetime.strptime(since, "%Y-%m-%d").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise BadInput(f"--since {since[:40]!r} is not a time such as 12h, 30d or 2027-01-31") from None
    if start > now:
        raise BadInput(f"--since {since} is in the future")
    return start
