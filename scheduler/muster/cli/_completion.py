"""Completes names on the command line from the jobs that the caller can see."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from muster.cli._cluster import Cluster

if TYPE_CHECKING:
    from muster.kube.client import Client
    from muster.model.job_report import JobRow

# The shell is frozen meanwhile.
_PATIENCE_SECONDS = 3


def complete_from_jobs(
    words: Callable[["JobRow"], Iterable[str]],
) -> Callable[[click.Context, click.Parameter, str], list[str]]:
    def complete(context: click.Context, _: click.Parameter, begun: str) -> list[str]:
        import asyncio

        from muster.diagnosis.jobs import read_jobs

        given = context.params

        async def read(client: "Client", namespace: str) -> list["JobRow"]:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return (await read_jobs(client, "" if given.get("all_namespaces") else namespace)).rows

        try:
            rows = Cluster(given.get("kubeconfig"), given.get("context"), given.get("namespace")).run(read)
        except (click.ClickException, TimeoutError):
            return []
        found = {word for row in rows for word in words(row) if word.startswith(begun)}
        # A shell may insert a completion unquoted, and users choose these words.
        return sorted(word for word in found if word and all(c.isalnum() or c in "-_.:/@" for c in word))

    return complete
