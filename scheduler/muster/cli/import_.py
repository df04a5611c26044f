"""`muster import`."""

from pathlib import Path

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._output import BadInput, output_option_for, print_json, print_warnings
from muster.inputs import InputError


@click.command("import")
@click.argument("files", nargs=-1, metavar="[FILE]...", type=click.Path(path_type=Path, readable=False))
@click.option("--live", is_flag=True, help="Read Kueue's objects from the cluster.")
@output_option_for("the manifests", "yaml")
@cluster_options("Print only this namespace's queues, with all that they draw on.")
def command(files: tuple[Path, ...], live: bool, output: str, cluster: Cluster) -> None:
    """Turn a tenant tree or Kueue's objects into muster's.

    It prints manifests and changes nothing. FILE is YAML or JSON, a directory, or - for standard input.
    """
    from muster.migration.importing import Import, to_yaml

    if not files and not live:
        if cluster.kubeconfig is None and cluster.context is None:
            raise BadInput("give a file, or --live to read Kueue's objects from the cluster")
        live = True
    result = Import()
    try:
        if live:
            cluster.run(lambda client, _: result.add_cluster(client))
        result.add_files(files)
        objects = result.objects(cluster.namespace)
    except InputError as error:
        raise BadInput(error) from None
    if not objects:
        skipped = f" ({result.warnings[0]})" if result.warnings else ""
        raise BadInput(f"the input has no tenants and none of Kueue's quota objects{skipped}")
    print_warnings(result.warnings)
    if output == "json":
        print_json({"apiVersion": "v1", "kind": "List", "items": objects})
    else:
        click.echo(to_yaml(objects), nl=False)
