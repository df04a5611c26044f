"""`muster jobs`."""

import shutil
import sys
import time
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

import click
import msgspec

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._completion import complete_from_jobs
from muster.cli._output import BadInput, output_option, print_line, print_table, print_warnings
from muster.model.job_report import JobRow

if TYPE_CHECKING:
    from muster.diagnosis.jobs import Listing
    from muster.kube.client import Client

_WATCH_SECONDS = 2
_LONGEST_PAUSE_SECONDS = 30
_COLUMNS = ("name", "kind", "user", "queue", "state", "place", "start", "gpus", "age", "reason", "message")
_UNITS = (("d", 24 * 3600), ("h", 3600), ("m", 60))


@click.command("jobs")
@cluster_options("Defaults to the context's namespace.")
@click.option("-A", "--all-namespaces", is_flag=True, help="Show the jobs of all namespaces.")
@click.option(
    "--queue",
    metavar="NAME",
    shell_complete=complete_from_jobs(lambda row: (row.queue, row.cluster_queue)),
    help="Show only this LocalQueue's or ClusterQueue's jobs.",
)
@click.option(
    "--user",
    metavar="NAME",
    shell_complete=complete_from_jobs(lambda row: (row.user,)),
    help="Show only this user's jobs.",
)
@click.option("-w", "--watch", is_flag=True, help="Show the list again whenever it changes, until Ctrl-C.")
@output_option
def command(
    cluster: Cluster, all_namespaces: bool, queue: str | None, user: str | None, watch: bool, output: str
) -> None:
    """List the jobs that wait or run, with each one's reason, place in line and projected start.

    A job is a Job, an operator's job, a Workload, a gang or a lone pod. PLACE counts from 1 in the job's
    ClusterQueue. The role `view` in the namespace is all that you need.
    """
    from muster.diagnosis.jobs import Listing, read_jobs

    if all_namespaces and cluster.namespace:
        raise BadInput("give -n or -A, not both")

    def wanted(row: JobRow) -> bool:
        return queue in (None, row.queue, row.cluster_queue) and user in (None, row.user)

    async def work(client: "Client", namespace: str) -> None:
        where = "" if all_namespaces else namespace

        async def read() -> Listing:
            rows, warnings = await read_jobs(client, where)
            return Listing(list(filter(wanted, rows)), warnings)

        def show(listing: Listing) -> None:
            if output == "json":
                _print_json(listing.rows, one_line=watch)
            elif listing.rows:
                _print_rows(listing.rows, where, redrawn=watch and sys.stdout.isatty())
            else:
                such = " such" if queue or user else ""
                print_line(
                    f"No{such} jobs in {f'the namespace {where}' if where else 'any namespace'}.", err=True
                )
            print_warnings(listing.warnings)

        if watch:
            await _watch(read, show, redraw=output != "json" and sys.stdout.isatty())
        else:
            show(await read())

    try:
        cluster.run(work)
    except KeyboardInterrupt:
        if not watch:
            raise


async def _watch(read: Callable[[], Any], show: Callable[["Listing"], None], *, redraw: bool) -> None:
    """Once there has been an answer, it outlasts an API server that is away for a while."""
    import asyncio

    from muster.kube.errors import KubeError
    from muster.model.backoff import backoff

    listing, shown, failures = await read(), None, 0
    while True:
        if not failures and (redraw or listing != shown):
            if redraw:
                click.clear()
            show(shown := listing)
        await asyncio.sleep(backoff(failures + 1, _WATCH_SECONDS, _LONGEST_PAUSE_SECONDS))
        try:
            listing, failures = await read(), 0
        except KubeError as error:
            failures += 1
            print_warnings([f"{error}; trying again"])


def _print_json(rows: Sequence[JobRow], *, one_line: bool) -> None:
    # The standard library takes five times as long to indent 10,000 rows.
    text = msgspec.json.encode({"jobs": [row.as_json() for row in rows]})
    click.echo(text if one_line else msgspec.json.format(text))


def _print_rows(rows: Sequence[JobRow], namespace: str, *, redrawn: bool) -> None:
    now, screen = time.time(), shutil.get_terminal_size()
    shown = rows[: max(screen.lines - 3, 1)] if redrawn else rows
    print_table(
        _COLUMNS if namespace else ("namespace", *_COLUMNS),
        (_cells(row, now) if namespace else (row.namespace, *_cells(row, now)) for row in shown),
        width=screen.columns if sys.stdout.isatty() else None,
    )
    if len(shown) < len(rows):
        print_line(f"and {len(rows) - len(shown)} more")


def _cells(row: JobRow, now: float) -> tuple[str, ...]:
    message = row.message
    if row.reason and row.state == "Running":
        message = f"{row.waiting} of its pods wait{'s' * (row.waiting == 1)}: {message}"
    return (
        row.name,
        row.kind,
        row.user,
        row.cluster_queue or row.queue or "-",
        row.state,
        f"{row.position}/{row.line_length}" if row.position else "-",
        _start(row.projected_start, now),
        f"{row.gpus:g}",
        _age(now - row.created),
        row.reason or "-",
        f"{row.preempted}. Now: {message}" if row.preempted and message else row.preempted or message,
    )


def _start(start: float | None, now: float) -> str:
    """In local time, and as one word."""
    if start is None:
        return "-"
    moment = datetime.fromtimestamp(start)
    return moment.strftime("%H:%M" if moment.date() == datetime.fromtimestamp(now).date() else "%m-%dT%H:%M")


def _age(seconds: float) -> str:
    return next(
        (f"{seconds // size:.0f}{unit}" for unit, size in _UNITS if seconds >= 2 * size),
        f"{max(seconds, 0):.0f}s",
    )
