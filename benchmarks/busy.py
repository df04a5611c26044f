"""`python -m benchmarks.busy`: busy days on 512 GPUs, beside EASY backfill on the same arrivals.

It runs in simulated time, so its figures do not depend on the machine.
"""

import json
import math
import random
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from benchmarks.days import GPUS, HOUR, Job, Replay, arrivals, nodes, pods, run_time
from benchmarks.easy import easy
from muster.framework import labels
from muster.offline import Simulation

Figures = dict[str, float]

_LARGE_GANG = 8
# So many scavengers of each size wait after each arrival.
_SCAVENGERS_WAITING, _SCAVENGER_GPUS = 16, (1, 2, 4, 8)


class Scavengers:
    """An endless supply of lone pods, which run as long as other jobs do and declare nothing."""

    def __init__(self, replay: Replay, seed: int) -> None:
        self.names: list[str] = []
        self._replay = replay
        self._rng = random.Random(f"scavengers {seed}")
        self._waiting: dict[int, list[str]] = {gpus: [] for gpus in _SCAVENGER_GPUS}

    def top_up(self) -> None:
        for gpus, waiting in self._waiting.items():
            waiting[:] = (name for name in waiting if name not in self._replay.runs)
            while len(waiting) < _SCAVENGERS_WAITING:
                job = Job(f"scavenger{len(self.names)}", 0, 1, gpus, run_time(self._rng), 0)
                [manifest] = pods(job, {labels.SCAVENGER: "true"})
                del manifest["spec"]["activeDeadlineSeconds"]
                self._replay.submit(job, [manifest])
                self.names.append(job.name)
                waiting.append(job.name)

    def lost(self, until: float) -> float:
        """The GPU-seconds of those that were evicted."""
        runs = self._replay.runs
        evicted = (
            name
            for name in self.names
            if any(run.end < math.inf and not run.finished for run in runs.get(name, {}).values())
        )
        return self._replay.gpu_seconds(evicted, until)


def figures(jobs: Sequence[Job], starts: Sequence[float], seconds: int) -> Figures:
    began = np.array(starts)
    waits = (began - [job.arrives for job in jobs]) / 60
    ran = np.clip(seconds - began, 0, [job.runs for job in jobs])
    large = waits[[job.members >= _LARGE_GANG for job in jobs]]
    return {
        "mean_wait_minutes": waits.mean(),
        "large_gang_wait_minutes": large.mean() if len(large) else 0,
        "longest_wait_minutes": waits.max(),
        "gpu_use_percent": 100 * (ran @ [job.members * job.gpus for job in jobs]) / (GPUS * seconds),
        "lost_gpu_percent": 0,
    }


def on_muster(jobs: Sequence[Job], seed: int, seconds: int, *, scavengers: bool) -> Figures:
    """An evicted pod takes all the time to stop that it is given."""
    sim = Simulation(termination="grace", claims=False, budgets=False)
    sim.apply(*nodes())
    replay = Replay(sim)
    if not scavengers:
        return figures(jobs, replay.play(jobs), seconds)
    supply = Scavengers(replay, seed)
    supply.top_up()
    found = figures(jobs, replay.play(jobs, supply.top_up), seconds)
    found["gpu_use_percent"] += 100 * replay.gpu_seconds(supply.names, seconds) / (GPUS * seconds)
    found["lost_gpu_percent"] = 100 * supply.lost(seconds) / (GPUS * seconds)
    return found


@click.command()
@click.option("--seed", "first", default=101, show_default=True, help="The first day's seed.")
@click.option("--days", default=5, show_default=True, type=click.IntRange(1, 100))
@click.option(
    "--hours", default=24, show_default=True, type=click.IntRange(1, 168), help="How long jobs arrive."
)
@click.option("--scavengers/--no-scavengers", default=True, help="Also replay each day with scavengers.")
@click.option(
    "--json", "output", type=click.Path(dir_okay=False, path_type=Path), help="Also write each day's here."
)
def main(first: int, days: int, hours: int, scavengers: bool, output: Path | None) -> None:
    """Print the means over the days: waits, and GPU time while jobs arrive."""
    seconds, rows = hours * HOUR, dict[str, list[Figures]]()
    for seed in range(first, first + days):
        jobs = arrivals(seed, seconds)
        rows.setdefault("EASY", []).append(figures(jobs, easy(jobs), seconds))
        rows.setdefault("muster", []).append(on_muster(jobs, seed, seconds, scavengers=False))
        if scavengers:
            rows.setdefault("with scavengers", []).append(on_muster(jobs, seed, seconds, scavengers=True))
        click.echo(f"seed {seed}: {len(jobs)} jobs", err=True)
    names = list(rows["EASY"][0])
    click.echo(f"| | {' | '.join(name.replace('_', ' ') for name in names)} |\n{'|---' * (len(names) + 1)}|")
    for title, each in rows.items():
        means = (f"{np.mean([day[name] for day in each]):.1f}" for name in names)
        click.echo(f"| {title} | {' | '.join(means)} |")
    if output is not None:
        output.write_text(json.dumps({"first_seed": first, "hours": hours, "days": rows}, indent=2))


if __name__ == "__main__":
    main()
