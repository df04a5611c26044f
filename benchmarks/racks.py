"""A busy week on racks, in simulated time: how many racks gangs take, how long they wait, and GPU use."""

from collections.abc import Iterable
from statistics import mean
from typing import Any, NamedTuple

import click

from benchmarks import days, greedy
from muster.offline import Simulation
from muster.offline.store import Change
from muster.offline.values import POD, is_finished
from muster.sandbox import Manifest
from muster.sandbox.builders import HOSTNAME, job, manifest

BLOCK, RACK = "example.com/block", "example.com/rack"
LEVELS = BLOCK, RACK, HOSTNAME
_NODES_PER_RACK, _NODES_PER_BLOCK = 8, 32
_LOAD = 0.85


class Contender(NamedTuple):
    levels: bool = True
    moves: bool = False
    greedy: bool = False


CONTENDERS = {
    "muster, no levels": Contender(levels=False),
    "Greedy": Contender(greedy=True),
    "muster": Contender(),
    "muster, with moves": Contender(moves=True),
}


class _Week:
    """A gang is a Job, so that one which is moved starts again, from its beginning."""

    def __init__(self, contender: Contender) -> None:
        self._contender = contender
        config: dict[str, Any] = {"defrag": {"movable": "OptIn" if contender.moves else "Never"}}
        config["defrag"]["maxMovesPerMinute"] = days.NODES
        plugins = {"network-topology": greedy.plugin(LEVELS)} if contender.greedy else None
        self.sim = Simulation(config, plugins=plugins)
        self._began = self.sim.now
        # By job: when its first pod was bound, where its pods finished, when, and how many have yet to.
        self.started: dict[str, float] = {}
        self.nodes: dict[str, dict[str, str]] = {}
        self.finished: dict[str, float] = {}
        self._left: dict[str, int] = {}
        self.sim._observers.append(self._observe)
        self.sim.apply(*days.nodes(_labels))
        if contender.levels:
            levels = [{"nodeLabel": each} for each in LEVELS]
            self.sim.apply(manifest("muster.dev/v1alpha1", "Topology", "default", spec={"levels": levels}))

    def play(self, jobs: Iterable[days.Job]) -> None:
        for each in jobs:
            self._advance(self._began + each.arrives - self.sim.now)
            self._left[each.name] = each.members
            self.sim.apply(self._manifest(each))
        for _ in range(10 * 24):
            if not self._left:
                return
            self._advance(days.HOUR)
        raise click.ClickException(f"some jobs never ended: {', '.join(self._left)}")

    def _manifest(self, each: days.Job) -> Manifest:
        of = days.pods(each._replace(members=1))[0]
        if each.members == 1:
            return of
        of["metadata"]["annotations"]["muster.dev/min-count"] = str(each.members)
        if self._contender.levels:
            # Every other gang that could be in one rack insists on it.
            insists = each.members <= _NODES_PER_RACK and int(each.name.removeprefix("job")) % 2
            mode = "required" if insists else "preferred"
            of["metadata"]["annotations"][f"kueue.x-k8s.io/podset-{mode}-topology"] = RACK
        return job(
            each.name,
            each.members,
            of,
            annotations={"muster.dev/movable": "true"},
            completionMode="Indexed",
            backoffLimit=999,
        )

    def _advance(self, seconds: float) -> None:
        self.sim.advance(seconds)
        self.sim.calls.clear()
        for name in [name for name, left in self._left.items() if not left]:
            del self._left[name]
            self.sim.delete(f"Job/{name}" if self.sim.find(f"Job/{name}") else f"{name}-0")

    def _observe(self, change: Change) -> None:
        if change.kind != POD or not change.new or not (where := change.new["spec"].get("nodeName")):
            return
        name, index = change.new["metadata"]["name"].split("-")[:2]
        self.started.setdefault(name, self.sim.now - self._began)
        if change.new["status"]["phase"] == "Succeeded" and not (change.old and is_finished(change.old)):
            self.nodes.setdefault(name, {})[index] = where
            self.finished[name] = self.sim.now - self._began
            self._left[name] -= 1


def week(contender: Contender, seed: int, seconds: int = 7 * days.DAY) -> dict[str, float]:
    jobs, played = days.arrivals(seed, seconds, load=_LOAD), _Week(contender)
    played.play(jobs)
    gangs = [each for each in jobs if each.members > 1]

    def racks(each: days.Job) -> int:
        return len({int(name[1:]) // _NODES_PER_RACK for name in played.nodes[each.name].values()})

    def wait(each: days.Job) -> float:
        """To the start of the run that finished, so a move counts against it."""
        return (played.finished[each.name] - each.runs - each.arrives) / 60

    def useful(each: days.Job) -> float:
        end = played.finished[each.name]
        return each.members * each.gpus * max(min(end, seconds) - (end - each.runs), 0)

    return {
        "Racks per gang": mean(map(racks, gangs)),
        "Gangs in the fewest, %": 100
        * mean(racks(each) == -(-each.members // _NODES_PER_RACK) for each in gangs),
        "Gang wait, min": mean(map(wait, gangs)),
        "Other wait, min": mean(wait(each) for each in jobs if each.members == 1),
        "GPU use, %": 100 * sum(map(useful, jobs)) / (days.GPUS * seconds),
        "Gangs moved": sum(wait(each) * 60 > played.started[each.name] - each.arrives + 30 for each in gangs),
    }


def _labels(index: int) -> dict[str, str]:
    return {BLOCK: f"b{index // _NODES_PER_BLOCK}", RACK: f"r{index // _NODES_PER_RACK}"}


@click.command(help=__doc__)
@click.option("--seed", "seeds", multiple=True, type=int, default=(101, 102, 103), show_default=True)
@click.option("--days", "length", default=7, show_default=True, type=click.IntRange(1))
@click.option("--only", "names", multiple=True, type=click.Choice(list(CONTENDERS)))
def main(seeds: tuple[int, ...], length: int, names: tuple[str, ...]) -> None:
    for index, name in enumerate(names or CONTENDERS):
        runs = [week(CONTENDERS[name], seed, length * days.DAY) for seed in seeds]
        if not index:
            click.echo(f"| Placement | {' | '.join(runs[0])} |\n|{'---|' * (len(runs[0]) + 1)}")
        click.echo(f"| {name} | {' | '.join(f'{mean(run[key] for run in runs):.2f}' for key in runs[0])} |")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks.racks")
