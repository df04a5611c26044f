"""`python -m benchmarks.tenants`: a seeded mix of gangs and jobs, with and without lending and backfill.

It runs in simulated time, so its figures do not depend on the machine.
"""

import json
import random
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np

from muster.offline import Simulation
from muster.sandbox import Manifest
from muster.sandbox.builders import GPU, manifest, node, pod
from muster.sandbox.runtime import RUN_SECONDS

_API = "muster.dev/v1alpha1"
_NODES, _GPUS_PER_NODE = 8, 8
_GPUS = _NODES * _GPUS_PER_NODE
# What each tenant submits, as a share of its equal part of the cluster.
_LOADS = {"a": 1.6, "b": 1.1, "c": 0.6, "d": 0.3}
_GANG_SHARE = 0.1
_HOUR = 3600
_LONGEST_DRAIN_SECONDS = 100 * _HOUR


class Job(NamedTuple):
    name: str
    tenant: str
    arrives: int
    members: int
    gpus: int
    runs: int
    # Users overestimate.
    declares: int


def mix(seed: int, seconds: int) -> list[Job]:
    rng = random.Random(seed)
    jobs: list[Job] = []
    for tenant, load in _LOADS.items():
        left = load * _GPUS / len(_LOADS) * seconds
        while left > 0:
            if rng.random() < _GANG_SHARE:
                members, gpus, runs = 2, rng.choice([4, 8]), rng.randint(1200, 3600)
            else:
                members, gpus, runs = 1, rng.choice([1, 1, 2, 4]), rng.randint(120, 1800)
            declares = int(runs * rng.uniform(1.05, 1.5))
            jobs.append(
                Job(f"job-{len(jobs)}", tenant, rng.randrange(seconds), members, gpus, runs, declares)
            )
            left -= members * gpus * runs
    return sorted(jobs, key=lambda job: job.arrives)


def replay(jobs: list[Job], seconds: int, *, quotas: str, backfill: bool) -> dict[str, float]:
    """Nothing is preempted, so that every job runs once and the work is the same in every replay."""
    sim = Simulation({"plugins": {"args": {"reservation": {"backfill": backfill}}}})
    sim.apply(*(node(f"n{index}", 64, gpu=_GPUS_PER_NODE) for index in range(_NODES)), *_quotas(quotas))
    began = sim.now
    for job in jobs:
        sim.advance(began + job.arrives - sim.now)
        sim.apply(*_pods(job, queued=quotas != "none"))
    sim.advance(_HOUR)
    while sim.pending():
        if sim.now > began + _LONGEST_DRAIN_SECONDS:
            raise click.ClickException(f"some pods never started: {sim.pending()}")
        sim.advance(_HOUR)

    binds = (
        s for s in sim.calls if s.call.subresource == "binding" and s.status == 201 and not s.call.dry_run
    )
    bound = {sent.call.name: sent.time - began for sent in binds}
    starts = np.array([max(bound[f"{job.name}-{index}"] for index in range(job.members)) for job in jobs])
    ends = starts + [job.runs for job in jobs]
    busy = (np.minimum(ends, seconds) - np.minimum(starts, seconds)) @ [
        job.members * job.gpus for job in jobs
    ]
    figures = {"gpu_use_percent": 100 * busy / (_GPUS * seconds), "last_end_hours": ends.max() / _HOUR}
    waits = (starts - [job.arrives for job in jobs]) / 60
    gangs = np.array([job.members > 1 for job in jobs])
    for kind, its_waits in (("small", waits[~gangs]), ("gang", waits[gangs])):
        figures[f"{kind}_mean_wait_minutes"] = its_waits.mean()
        figures[f"{kind}_longest_wait_minutes"] = its_waits.max()
    return {name: round(float(value), 1) for name, value in figures.items()}


def _quotas(mode: str) -> list[Manifest]:
    if mode == "none":
        return []
    lending = mode == "lending"
    quota = [{"name": GPU, "nominalQuota": _GPUS // len(_LOADS)}]
    groups = [{"coveredResources": [GPU], "flavors": [{"name": "any", "resources": quota}]}]
    spec = {"namespaceSelector": {}, "resourceGroups": groups, **({"cohortName": "all"} if lending else {})}
    objects = [manifest(_API, "ResourceFlavor", "any", spec={})]
    for tenant in _LOADS:
        objects.append(manifest(_API, "ClusterQueue", tenant, spec=spec))
        objects.append(
            manifest(_API, "LocalQueue", tenant, namespace="default", spec={"clusterQueue": tenant})
        )
    return objects


def _pods(job: Job, *, queued: bool) -> list[Manifest]:
    labels = {"muster.dev/queue": job.tenant} if queued else {}
    annotations = {RUN_SECONDS: str(job.runs)}
    if job.members > 1:
        labels["muster.dev/pod-group"] = job.name
        annotations["muster.dev/min-count"] = str(job.members)
    return [
        pod(
            f"{job.name}-{index}",
            None,
            gpu=job.gpus,
            labels=labels,
            annotations=annotations,
            restartPolicy="Never",
            activeDeadlineSeconds=job.declares,
        )
        for index in range(job.members)
    ]


@click.command()
@click.option("--seed", default=1, show_default=True)
@click.option(
    "--hours", default=8, show_default=True, type=click.IntRange(4, 48), help="How long jobs arrive."
)
@click.option(
    "--json", "output", type=click.Path(dir_okay=False, path_type=Path), help="Also write them here."
)
def main(seed: int, hours: int, output: Path | None) -> None:
    """Print GPU use while jobs arrive, and how long they wait."""
    jobs = mix(seed, hours * _HOUR)
    gangs = sum(job.members > 1 for job in jobs)
    click.echo(f"{len(jobs) - gangs} small jobs and {gangs} gangs of {len(_LOADS)} tenants on {_GPUS} GPUs\n")
    rows = [
        {
            "quotas": quotas,
            "backfill": backfill,
            **replay(jobs, hours * _HOUR, quotas=quotas, backfill=backfill),
        }
        for quotas in ("fixed", "lending", "none")
        for backfill in (False, True)
    ]
    click.echo(f"| {' | '.join(name.replace('_', ' ') for name in rows[0])} |\n{'|---' * len(rows[0])}|")
    for row in rows:
        cells = (
            ("on" if value else "off") if isinstance(value, bool) else str(value) for value in row.values()
        )
        click.echo(f"| {' | '.join(cells)} |")
    if output is not None:
        output.write_text(json.dumps({"seed": seed, "hours": hours, "replays": rows}, indent=2))


if __name__ == "__main__":
    main()
