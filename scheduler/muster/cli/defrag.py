"""`muster defrag`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._config import config_option, given_config
from muster.cli._output import output_option, print_json, print_line, print_table, print_warnings, progress

if TYPE_CHECKING:
    from muster.core.engine import Engine
    from muster.model.config import Config


@click.command("defrag")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@config_option
@click.option(
    "--max-moves",
    type=click.IntRange(0, 100_000),
    help="How many moves to plan. Defaults to defrag.maxMovesPerMinute, which is one round's worth.",
)
@cluster_options("List only the moves of this namespace's pods.")
@output_option
def command(
    files: tuple[Path, ...], config_file: Path | None, max_moves: int | None, cluster: Cluster, output: str
) -> None:
    """Show the moves that would make room, and change nothing.

    It reads the cluster, or else FILES: `kubectl get nodes,pods,jobs,pdb,mpg -A -o json` dumps, directories
    of those, or - for stdin.
    """
    from muster.app import StartupError

    if files and (cluster.kubeconfig or cluster.context):
        raise click.UsageError("give files or a cluster, not both")
    with given_config(config_file) as given, progress("Reading") as report:
        engine, warnings = _from_files(given, files) if files else _from_cluster(given, cluster)
        config = engine.config
        if "defrag" in config.plugins.disabled:
            raise StartupError("the config disables the defrag plugin")
        report("Planning")
        plugin: Any = engine.plugins.by_name["defrag"].plugin
        preview = plugin.preview(config.defrag.max_moves_per_minute if max_moves is None else max_moves)
    moves = [move for move in preview.moves if cluster.namespace in (None, move.pod.partition("/")[0])]
    if output == "json":
        print_json(_as_json(preview, moves))
    else:
        _print(preview, moves, config)
    print_warnings(warnings)


def _from_files(config: "Config | None", files: tuple[Path, ...]) -> tuple["Engine", list[str]]:
    from muster.inputs import read_objects
    from muster.model.config import Config
    from muster.offline.standby import Standby

    # Pods count as they are: no controller is to add any.
    documents = [each for each in read_objects(files) if each.value.get("apiVersion") != "apps/v1"]
    return Standby(config or Config(), documents).load(time.time())


def _from_cluster(config: "Config | None", cluster: Cluster) -> tuple["Engine", list[str]]:
    from muster.app import build_engine
    from muster.diagnosis.installs import installed_config
    from muster.kube.reading import load_snapshot
    from muster.model.config import Config

    warnings: list[str] = []
    config = config or cluster.run(lambda client, _: installed_config(client, warnings)) or Config()
    # It never leads, so it decides nothing and sends nothing.
    engine = build_engine(config, time.time)
    unread = sorted(map(str, cluster.run(lambda client, _: load_snapshot(client, engine))))
    if essential := [kind for kind in unread if kind in ("nodes", "pods")]:
        raise click.ClickException(f"you may not list {' or '.join(essential)} in the whole cluster")
    while engine.step():
        pass
    if unread:
        warnings.append(f"you may not list these, so they are left out: {', '.join(unread)}")
    return engine, warnings


def _as_json(preview: Any, moves: list[Any]) -> dict[str, Any]:
    def state(of: Any) -> dict[str, Any]:
        return {"fragmentation": of.fragmentation, "byResource": of.by_resource, "emptyNodes": of.empty_nodes}

    return {
        "moves": [
            {
                "step": m.step,
                "pod": m.pod,
                "from": m.source,
                "to": m.destination,
                "gain": m.gain,
                "why": m.why,
                **({"gang": m.gang} if m.gang else {}),
            }
            for m in moves
        ],
        "movablePods": preview.movable,
        "movableGangs": preview.movable_gangs,
        "before": state(preview.before),
        "after": state(preview.after),
    }


def _print(preview: Any, moves: list[Any], config: "Config") -> None:
    if moves:
        rows = [(m.step, m.pod, m.source, m.destination, f"{m.gain:.2%}", _why(m)) for m in moves]
        print_table(("Step", "Pod", "From", "To", "Gain", "Why"), rows)
        print_line()
    before, after = preview.before, preview.after
    gangs = f" and {preview.movable_gangs} gang(s)" if preview.movable_gangs else ""
    print_line(
        f"{len(preview.moves)} move(s) among {preview.movable} movable pod(s){gangs}: "
        f"fragmentation {before.fragmentation:.1%} -> {after.fragmentation:.1%}, "
        f"empty nodes {before.empty_nodes} -> {after.empty_nodes}"
    )
    if not (preview.movable or gangs) and config.defrag.movable == "OptIn":
        print_line('Pods, PodGroups and jobs opt in with the annotation muster.dev/movable: "true".')


def _why(move: Any) -> str:
    return f"with {move.gang}, {move.why}" if move.gang else str(move.why)
