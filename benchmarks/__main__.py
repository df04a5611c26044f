"""`make bench`: runs each benchmark, and writes JSON, tables and a plot."""

import json
import os
import platform
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

import click
import uvloop

from benchmarks import core, full_server, jobs, race, report, waiting
from benchmarks.checkout import THIS, Checkout
from benchmarks.kueue import Kueue
from benchmarks.race import RACES, Figures
from benchmarks.scenarios import nodes

_TENANTS = (6, 60)
_FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
_PROGRAM = click.Path(exists=True, dir_okay=False, executable=True, resolve_path=True, path_type=Path)
_NO_KUEUE = "Kueue was skipped: give its manager with --kueue and the folder of its CRDs with --kueue-crds."


@click.command()
@click.option(
    "--full",
    "tenants",
    multiple=True,
    type=click.IntRange(1),
    metavar="TENANTS",
    help="Only a full cluster of this many tenants, on the real API server.",
)
@click.option("--jobs", "cases", multiple=True, type=click.Choice(list(jobs.CASES)), help="Only this quota.")
@click.option("--waiting", "backlog", is_flag=True, help="Only waiting Jobs against waiting JobSets.")
@click.option("--race", "races", multiple=True, type=click.Choice(list(RACES)), help="Only this scenario.")
@click.option("--core", "parts", multiple=True, type=click.Choice(list(core.PARTS)), help="Only this part.")
@click.option("--departures", default=200, show_default=True, type=click.IntRange(20), help="For --full.")
@click.option("--users", default=0, type=click.IntRange(0), help="For --full: with limits and past usage.")
@click.option(
    "--job-count", default=jobs.JOBS, show_default=True, type=click.IntRange(50), help="For --jobs."
)
@click.option(
    "--nodes", "size", default=5000, show_default=True, type=click.IntRange(100), help="For --race."
)
@click.option("--kueue", type=_PROGRAM, help="Kueue's manager, to race it in --jobs.")
@click.option("--kueue-crds", type=_FOLDER, help="The folder of its CRDs.")
@click.option("--against", type=_FOLDER, help="Another checkout, with its .venv, to measure too.")
@click.option("--repeats", default=3, show_default=True, type=click.IntRange(1))
@click.option("--output", default="bench-results", show_default=True, type=click.Path(path_type=Path))
def main(
    tenants: tuple[int, ...],
    cases: tuple[str, ...],
    backlog: bool,
    races: tuple[str, ...],
    parts: tuple[str, ...],
    departures: int,
    users: int,
    job_count: int,
    size: int,
    kueue: Path | None,
    kueue_crds: Path | None,
    against: Path | None,
    repeats: int,
    output: Path,
) -> None:
    """Unless some parts are chosen, it runs everything. Leave the machine idle meanwhile."""
    if not (tenants or cases or backlog or races or parts):
        backlog = True
        tenants, cases, races, parts = _TENANTS, tuple(jobs.CASES), tuple(RACES), tuple(core.PARTS)
    checkouts, peers = _checkouts(against), _peers(kueue, kueue_crds)
    output.mkdir(parents=True, exist_ok=True)
    machine = {"cores": os.cpu_count(), "python": platform.python_version()}
    results: report.Results = {
        "machine": machine | {"nodes": size, "departures": departures, "users": users, "jobs": job_count},
        "skipped": [_NO_KUEUE] if cases and not peers else [],
        **{section: defaultdict(lambda: defaultdict(list)) for section in ("full", "jobs", "races")},
        "waiting": defaultdict(list),
        "core": defaultdict(list),
    }
    for note in results["skipped"]:
        click.echo(note, err=True)

    def by_turns(
        section: str,
        works: Sequence[object],
        contenders: Sequence[jobs.Contender],
        run: Callable[[Any, Any], Awaitable[Figures]],
    ) -> None:
        for repeat in range(repeats):
            for work in works:
                for contender in contenders[:: -1 if repeat % 2 else 1]:
                    figures = uvloop.run(run(contender, work))
                    results[section][work][contender.name].append(figures)
                    _progress(f"{section}, {work}, {contender.name}", figures)

    try:
        by_turns("full", tenants, checkouts, lambda who, n: full_server.run(who, n, departures, users=users))
        by_turns("jobs", cases, [*checkouts, *peers], lambda who, c: jobs.run(who, jobs.CASES[c], job_count))
        for kind in waiting.KINDS * repeats if backlog else ():
            results["waiting"][kind].append(uvloop.run(waiting.run(kind)))
            _progress(f"waiting, {kind}", results["waiting"][kind][-1])
        if races:
            uvloop.run(_race(races, checkouts, size, repeats, results))
        _core(parts, checkouts, repeats, results)
    finally:
        (output / "results.json").write_text(json.dumps(results, indent=2))
    tables = report.tables(results)
    (output / "results.md").write_text(tables)
    report.plot(results, output / "results.png")
    click.echo(tables)


def _checkouts(against: Path | None) -> list[Checkout]:
    if not against:
        return [THIS]
    other = Checkout.at(against)
    if not other.python.exists():
        raise click.UsageError(f"{other.python} is missing: run `make .venv/installed` in {against}")
    return [THIS, other]


def _peers(manager: Path | None, crds: Path | None) -> list[Kueue]:
    if not manager and not crds:
        return []
    if not manager or not crds:
        raise click.UsageError("--kueue and --kueue-crds go together")
    kueue = Kueue(manager, crds)
    if not any(crd["metadata"]["name"] == "workloads.kueue.x-k8s.io" for crd in kueue.crds()):
        raise click.UsageError(f"{crds} lacks Kueue's CRD for Workloads")
    return [kueue]


def _core(parts: tuple[str, ...], checkouts: list[Checkout], repeats: int, results: report.Results) -> None:
    for repeat in range(repeats):
        # The soak is long, and what it shows does not depend on the machine's mood.
        for part in (part for part in parts if part != "soak" or not repeat):
            for checkout in checkouts[:: -1 if repeat % 2 else 1]:
                # The benchmark is this checkout's, and the muster that it imports is that Python's.
                command = [checkout.python, "-m", "benchmarks.core", part]
                name = part if checkout is THIS else f"{part} ({checkout.name})"
                results["core"][name].append(json.loads(subprocess.check_output(command, cwd=THIS.root)))
                _progress(f"core, {name}", results["core"][name][-1])


async def _race(
    names: tuple[str, ...], checkouts: list[Checkout], size: int, repeats: int, results: report.Results
) -> None:
    pythons = {checkout.name: checkout.python for checkout in checkouts}
    with tempfile.TemporaryDirectory(prefix="muster-bench-") as folder:
        for repeat in range(repeats):
            for name in names:
                scenario = RACES[name]
                count, work = round(size * scenario.share), scenario.work(size)
                bare = Path(folder, f"{count}-nodes")
                if not bare.exists():
                    await race.store(bare, nodes(count))
                data = Path(folder, name) if work.stored else bare
                if not data.exists():
                    await race.store(data, work.stored, bare)
                for contender in [*pythons, *scenario.peers][:: -1 if repeat % 2 else 1]:
                    figures = await race.run(contender, work, data, count, pythons.get(contender))
                    results["races"][name][contender].append(figures)
                    _progress(f"{name}, {contender}", figures)


def _progress(what: str, figures: dict[str, float]) -> None:
    click.echo(f"{what}: " + ", ".join(f"{key} {value:,.2f}" for key, value in figures.items()), err=True)


main(prog_name="python -m benchmarks")
