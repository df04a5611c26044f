"""`--config`, for the commands that repeat the scheduler's reasoning."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from muster.cli._output import BadInput
from muster.inputs import InputError

if TYPE_CHECKING:
    from muster.model.config import Config

config_option = click.option(
    "--config",
    "config_file",
    type=Path,
    metavar="FILE",
    help="The scheduler's config. For a cluster, it defaults to the one installed there.",
)


@contextmanager
def given_config(path: Path | None) -> Iterator["Config | None"]:
    """Yields the file's config, if any. Within it, bad files and plugins that cannot start are bad input."""
    from muster.app import StartupError
    from muster.inputs.config import load_config

    try:
        yield load_config(path) if path else None
    except InputError as error:
        raise BadInput(error) from None
    except StartupError as error:
        raise BadInput(f"{path}: {error}" if path else error) from None
