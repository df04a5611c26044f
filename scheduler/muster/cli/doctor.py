"""`muster doctor`."""

import sys

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._output import output_option, print_json, print_table


@click.command("doctor")
@cluster_options("Where to dry-run a pod. Defaults to the context's namespace.")
@output_option
def command(cluster: Cluster, output: str) -> None:
    """Check the set-up, and show what this cluster supports.

    It changes nothing. The exit code is 1 if a check failed.
    """
    from muster.diagnosis.doctor import Doctor

    findings = cluster.run(lambda client, namespace: Doctor(client, namespace).examine())
    if output == "json":
        print_json({"checks": [finding._asdict() for finding in findings]})
    else:
        print_table(("check", "status", "detail"), findings)
    sys.exit(any(finding.status == "failed" for finding in findings))
