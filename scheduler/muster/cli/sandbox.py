"""`muster sandbox`."""

from contextlib import suppress
from functools import partial
from pathlib import Path

import click
from click.core import ParameterSource

version_option = click.option(
    "--kubernetes-version",
    metavar="1.N",
    help="The control plane's version. Default: $MUSTER_SANDBOX_VERSION, or else 1.34.",
)
_NODES = click.IntRange(0, 5000)
_DOMAINS = click.IntRange(1, 1000)


@click.command("sandbox")
@click.option("--nodes", type=_NODES, default=4, show_default=True, help="Nodes of 16 CPUs.")
@click.option("--gpu-nodes", type=_NODES, default=2, show_default=True, help="Nodes of 64 CPUs and 8 GPUs.")
@click.option("--racks", type=_DOMAINS, help="Racks for the GPU nodes, by default of four each.")
@click.option("--blocks", type=_DOMAINS, help="Put the racks in this many blocks. Default: 1.")
@click.option("--config", type=click.Path(path_type=Path), help="muster's config file.")
@click.option("--no-scheduler", is_flag=True, help="Do not start muster, so that you can run your own.")
@click.option("--operators", is_flag=True, help="Serve operators' kinds of job, with a stand-in controller.")
@version_option
def command(
    nodes: int,
    gpu_nodes: int,
    racks: int | None,
    blocks: int | None,
    config: Path | None,
    no_scheduler: bool,
    operators: bool,
    kubernetes_version: str | None,
) -> None:
    """Run a local control plane with simulated nodes, until Ctrl-C."""
    from muster.cli._output import BadInput
    from muster.inputs import InputError
    from muster.inputs.config import load_config
    from muster.sandbox import SandboxError, shows

    if config and no_scheduler:
        raise click.UsageError("--config has no effect with --no-scheduler")
    if racks and click.get_current_context().get_parameter_source("gpu_nodes") is ParameterSource.DEFAULT:
        gpu_nodes = 4 * racks
    if (racks or 0) > gpu_nodes:
        raise click.UsageError(f"{racks} racks need at least as many --gpu-nodes")
    if (blocks or 0) > (racks or 0):
        raise click.UsageError(f"{blocks} block(s) need at least as many --racks")
    layout = shows.Layout(nodes, gpu_nodes, racks or 0, blocks or 1)
    show = partial(shows.stay_up, layout=layout, scheduler=not no_scheduler, config=config)
    try:
        configured = load_config(config).job_kinds if config else ()
        if operators:
            show = partial(shows.with_operators, show, configured)
        with suppress(KeyboardInterrupt):
            shows.on_control_plane(kubernetes_version, show)
    except InputError as error:
        raise BadInput(error) from error
    except SandboxError as error:
        raise click.ClickException(str(error)) from error
