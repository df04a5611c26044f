"""`muster doctor`."""

import sys
from pathlib import Path

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._config import config_option, given_config
from muster.cli._output import output_option, print_json, print_table


@click.command("doctor")
@config_option
@cluster_options("Where to dry-run a pod. Defaults to the context's namespace.")
@output_option
def command(config_file: Path | None, cluster: Cluster, output: str) -> None:
    """Check the set-up, look for slips in queues and work, and show what this cluster supports.

    It changes nothing. The exit code is 1 if a check failed.
    """
    from muster.diagnosis.doctor import Doctor

    with given_config(config_file) as config:
        findings = cluster.run(lambda client, namespace: Doctor(client, namespace, config).examine())
    if output == "json":
        print_json({"checks": [finding._asdict() for finding in findings]})
    else:
        print_table(("check", "status", "detail"), findings)
    sys.exit(any(finding.status == "failed" for finding in findings))
