"""`muster demo`."""

from functools import partial

import click

from muster.cli.sandbox import version_option


@click.command("demo")
@click.option(
    "--scene", "names", metavar="NAME", multiple=True, help="Play only this scene. May be repeated."
)
@click.option("--list", "list_only", is_flag=True, help="List the scenes.")
@version_option
def command(names: tuple[str, ...], list_only: bool, kubernetes_version: str | None) -> None:
    """Watch muster at work on a real local control plane."""
    from muster.cli._output import print_table
    from muster.sandbox import SandboxError, shows
    from muster.sandbox.scenes import discover

    scenes = discover()
    for name in names:
        if name not in scenes:
            raise click.BadParameter(f"{name!r} is not one of {', '.join(scenes)}", param_hint="--scene")
    if list_only:
        print_table(("SCENE", "SHOWS"), [(name, scene.title) for name, scene in scenes.items()])
        return
    chosen = {name: scenes[name] for name in names or scenes}
    try:
        shows.on_control_plane(kubernetes_version, partial(shows.demo, scenes=chosen))
    except SandboxError as error:
        raise click.ClickException(str(error)) from error
