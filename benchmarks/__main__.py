"""`make bench`: races the contenders, measures the core alone, and writes JSON, a table and a plot."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import click
import uvloop

from benchmarks import core, race, report
from benchmarks.race import RACES
from benchmarks.scenarios import nodes


@click.command()
@click.option("--race", "races", multiple=True, type=click.Choice(list(RACES)), help="Only this scenario.")
@click.option("--core", "parts", multiple=True, type=click.Choice(list(core.PARTS)), help="Only this part.")
@click.option(
    "--nodes", "size", default=5000, show_default=True, type=click.IntRange(100), help="For the races."
)
@click.option("--repeats", default=3, show_default=True, type=click.IntRange(1))
@click.option("--output", default="bench-results", show_default=True, type=click.Path(path_type=Path))
def main(races: tuple[str, ...], parts: tuple[str, ...], size: int, repeats: int, output: Path) -> None:
    """With no --race or --core it runs everything. Leave the machine idle meanwhile."""
    if not races and not parts:
        races, parts = tuple(RACES), tuple(core.PARTS)
    output.mkdir(parents=True, exist_ok=True)
    results: report.Results = {
        "machine": {"cores": os.cpu_count(), "python": platform.python_version(), "nodes": size},
        "races": defaultdict(lambda: defaultdict(list)),
        "core": defaultdict(list),
    }
    try:
        if races:
            uvloop.run(_race(races, size, repeats, results))
        for repeat in range(repeats):
            for part in parts:
                # The soak is long, and what it shows does not depend on the machine's mood.
                if part != "soak" or not repeat:
                    answer = subprocess.check_output([sys.executable, "-m", "benchmarks.core", part])
                    results["core"][part].append(json.loads(answer))
                    _progress(f"core, {part}", results["core"][part][-1])
    finally:
        (output / "results.json").write_text(json.dumps(results, indent=2))
    tables = report.tables(results)
    (output / "results.md").write_text(tables)
    report.plot(results, output / "results.png")
    click.echo(tables)


async def _race(names: tuple[str, ...], size: int, repeats: int, results: report.Results) -> None:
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
                for contender in scenario.contenders[:: -1 if repeat % 2 else 1]:
                    figures = await race.run(contender, work, data, count)
                    results["races"][name][contender].append(figures)
                    _progress(f"{name}, {contender}", figures)


def _progress(what: str, figures: dict[str, float]) -> None:
    click.echo(f"{what}: " + ", ".join(f"{key} {value:,.2f}" for key, value in figures.items()), err=True)


main(prog_name="python -m benchmarks")
