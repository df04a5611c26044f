"""How commands print: tables, JSON, progress and bad input. Users' text is never markup or control codes."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import click

from muster.inputs.errors import printable

T = TypeVar("T", bound=Callable[..., Any])

_LEAST_ROOM = 24


def output_option_for(what: str, default: str) -> Callable[[T], T]:
    """`-o`, which offers JSON beside the default form."""
    return click.option(
        "-o",
        "--output",
        type=click.Choice([default, "json"], case_sensitive=False),
        default=default,
        show_default=True,
        help=f"How to print {what}.",
    )


output_option = output_option_for("the result", "table")


class BadInput(click.ClickException):
    """Prints `Error: <cause>` on one line and exits with 2."""

    exit_code = 2

    def __init__(self, cause: object) -> None:
        super().__init__(printable(str(cause)))


def print_line(text: str = "", *, err: bool = False, bold: bool = False) -> None:
    line = printable(text)
    _echo(click.style(line, bold=True) if bold else line, err=err)


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_line(f"Warning: {warning}", err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], width: int | None = None) -> None:
    """Columns as kubectl prints them: one line a row, never wrapped, so that grep and awk work.

    With `width`, the last column is cut to fit in it, but keeps enough to be of use.
    """
    cells = [[header.upper() for header in headers], *([printable(str(c)) for c in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    room = max(width - sum(widths[:-1]) - 3 * len(widths[:-1]), _LEAST_ROOM) if width else widths[-1]
    widths[-1] = 0
    for row in cells:
        if len(row[-1]) > room:
            row[-1] = row[-1][: room - 3] + "..."
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in cells]
    _echo("\n".join([click.style(lines[0], bold=True), *lines[1:]]))


def _echo(text: str, *, err: bool = False) -> None:
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


@contextmanager
def progress(text: str) -> Iterator[Callable[[str], None]]:
    """A spinner on stderr, if that is a terminal. Yields a function that changes its text."""
    if not sys.stderr.isatty():
        yield lambda text: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status(Text(printable(text))) as status:
        yield lambda text: status.update(Text(printable(text)))
