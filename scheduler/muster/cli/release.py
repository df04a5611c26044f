"""`muster release`."""

from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._output import (
    BadInput,
    output_option,
    print_json,
    print_line,
    print_table,
    print_warnings,
    progress,
)

if TYPE_CHECKING:
    from muster.kube.client import Client
    from muster.migration.release import Release


@click.command("release")
@click.option("--dry-run", is_flag=True, help="Show what would be done, and change nothing.")
@click.option("--keep-suspended", is_flag=True, help="Leave waiting Jobs suspended, and queue them in Kueue.")
@click.option("--scheduler-name", default="muster", show_default=True, help="The name that muster goes by.")
@output_option
@cluster_options("The namespace to hand back. Required.")
def command(dry_run: bool, keep_suspended: bool, scheduler_name: str, output: str, cluster: Cluster) -> None:
    """Hand a namespace back to the scheduler that it came from.

    Waiting Jobs get their size back and are resumed, waiting pods are recreated by their controllers, and
    running pods are left alone. Jobs that muster started lose Kueue's queue label, so that Kueue does not
    stop them. What cannot be moved is listed as "resubmit".
    """
    from muster.controllers.jobs.kinds import Kinds
    from muster.diagnosis.installs import installed_config
    from muster.migration.release import Release

    if not cluster.namespace:
        raise BadInput("say which namespace to release, with -n")

    async def work(client: "Client", namespace: str) -> bool:
        notes: list[str] = []
        config = await installed_config(client, notes, {scheduler_name})
        if notes and config is None:
            print_warnings(["cannot read the installed config, so only the built-in kinds of job are known"])
        # Code that a kind names need not be installed here.
        configured = [replace(each, expand="") for each in config.job_kinds] if config else []
        kinds = Kinds(configured, lambda *_: None)
        release = Release(
            client, namespace, [scheduler_name], kinds, resume=not keep_suspended, dry_run=dry_run
        )
        try:
            with progress(f"Releasing {namespace}"):
                await release.run()
        except BaseException:
            if release.steps:
                _show(release, output, dry_run, finished=False)
            raise
        failed = any(step.action == "failed" for step in release.steps)
        _show(release, output, dry_run, finished=not failed)
        return failed

    if cluster.run(work):
        raise click.ClickException("some steps failed; it is safe to run this again")


def _show(release: "Release", output: str, dry_run: bool, *, finished: bool) -> None:
    if output == "json":
        steps = [step._asdict() for step in release.steps]
        print_json({"dryRun": dry_run, "steps": steps, "runningPods": release.running_pods})
        return
    if release.steps:
        print_table(["object", "action", "detail"], release.steps)
    else:
        print_line("Nothing in this namespace waits for muster.")
    if finished:
        print_line(f"{release.running_pods} pod(s) that muster placed go on running.")
    if dry_run:
        print_line("This was a dry run: nothing was changed.")
