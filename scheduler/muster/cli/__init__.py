"""The `muster` command. Each module here that defines `command` is the subcommand of that name."""

import importlib
import pkgutil

import click


class _Subcommands(click.Group):
    """Imports a subcommand only when it is used, since some pull in hundreds of modules."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(m.name.rstrip("_") for m in pkgutil.iter_modules(__path__) if m.name[0] != "_")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for module in pkgutil.iter_modules(__path__):
            # A trailing underscore lets a keyword, such as `import`, be a command.
            if module.name[0] != "_" and module.name.rstrip("_") == cmd_name:
                command: click.Command = importlib.import_module(f"{__name__}.{module.name}").command
                return command
        return None


@click.group(cls=_Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="muster-scheduler")
def main() -> None:
    """A Kubernetes scheduler for batch and ML platforms."""
