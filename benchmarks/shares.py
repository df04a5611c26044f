"""`python -m benchmarks.shares`: users of equal weight, each with an endless backlog of jobs of one size.

It runs in simulated time, so its figures do not depend on the machine.
"""

import math
import random

import click
import numpy as np

from benchmarks.days import DAY, GPUS_PER_NODE, HOUR, NODES, Job, Replay, nodes, pods, run_time
from muster.cli.run import tune_garbage_collector
from muster.framework import labels
from muster.offline import Simulation
from muster.sandbox import Manifest
from muster.sandbox.builders import GPU, manifest

_API = "muster.dev/v1alpha1"
# Each user's backlog is topped up this often, to a quarter of the cluster and at least two jobs.
_TOP_UP_SECONDS = 120


def users(size: int) -> dict[str, tuple[int, int]]:
    """The members of each one's jobs, and the GPUs of a member. The largest take half of the nodes."""
    gangs = {f"{members} nodes": (members, GPUS_PER_NODE) for members in (2, size // 4, size // 2)}
    return {"1 GPU": (1, 1), "4 GPUs": (1, 4), "1 node": (1, GPUS_PER_NODE), **gangs}


def queue(gpus: int, *, by_usage: bool) -> list[Manifest]:
    quota = {"name": "any", "resources": [{"name": GPU, "nominalQuota": gpus}]}
    spec = {
        "namespaceSelector": {},
        "resourceGroups": [{"coveredResources": [GPU], "flavors": [quota]}],
        "admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"} if by_usage else {},
    }
    return [
        manifest(_API, "ResourceFlavor", "any", spec={}),
        manifest(_API, "ClusterQueue", "all", spec=spec),
        manifest(_API, "LocalQueue", "default", namespace="default", spec={"clusterQueue": "all"}),
    ]


def gpu_hours(seed: int, seconds: int, size: int = NODES, *, by_usage: bool = True) -> list[float]:
    """What each user got, as the API server's pods show it and not as muster's account does."""
    rng, sim = random.Random(seed), Simulation(claims=False, budgets=False)
    sim.apply(*nodes()[:size], *queue(size * GPUS_PER_NODE, by_usage=by_usage))
    sizes = users(size)
    replay = Replay(sim)
    submitted: dict[str, list[str]] = {user: [] for user in sizes}
    waiting: dict[str, list[str]] = {user: [] for user in sizes}
    while replay.now < seconds:
        for index, (user, (members, gpus)) in rng.sample(list(enumerate(sizes.items())), len(sizes)):
            waiting[user] = [name for name in waiting[user] if name not in replay.runs]
            while len(waiting[user]) < max(2, size * GPUS_PER_NODE // 4 // (members * gpus)):
                runs, name = run_time(rng), f"user{index}job{len(submitted[user])}"
                job = Job(name, 0, members, gpus, runs, math.ceil(runs * rng.uniform(1.1, 2.5)))
                manifests = pods(job)
                for each in manifests:
                    each["metadata"]["annotations"][labels.USER] = user
                replay.submit(job, manifests)
                submitted[user].append(name)
                waiting[user].append(name)
        replay._advance(_TOP_UP_SECONDS)
    return [replay.gpu_seconds(names, seconds) / HOUR for names in submitted.values()]


@click.command()
@click.option("--seed", "first", default=101, show_default=True, help="The first run's seed.")
@click.option("--runs", default=5, show_default=True, type=click.IntRange(1, 100))
@click.option("--days", default=7, show_default=True, type=click.IntRange(1, 60), help="The length of a run.")
@click.option("--nodes", "size", default=NODES, show_default=True, type=click.IntRange(12, NODES))
@click.option("--by-age", is_flag=True, help="For comparison: the queue does not go by past usage.")
def main(first: int, runs: int, days: int, size: int, by_age: bool) -> None:
    """Print each user's GPU-hours, how far the most is above the least, and the GPUs' use."""
    tune_garbage_collector()
    columns = ["Seed", *users(size), "Most above least, %", "GPU use, %"]
    click.echo(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")

    def show(title: object, row: list[float]) -> None:
        figures = [*(f"{hours:,.0f}" for hours in row[:-2]), *(f"{part:.1f}" for part in row[-2:])]
        click.echo(f"| {title} | {' | '.join(figures)} |")

    rows = []
    for seed in range(first, first + runs):
        hours = gpu_hours(seed, days * DAY, size, by_usage=not by_age)
        spread = 100 * (max(hours) / min(hours) - 1) if min(hours) else math.inf
        rows.append([*hours, spread, 100 * sum(hours) / (size * GPUS_PER_NODE * days * 24)])
        show(seed, rows[-1])
    show("Mean", np.mean(rows, axis=0).tolist())


if __name__ == "__main__":
    main()
