"""`muster simulate`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from muster.cli._cluster import Cluster, cluster_options
from muster.cli._config import config_option, given_config
from muster.cli._output import output_option, print_json, print_line, print_table, print_warnings, progress
from muster.inputs import Document, read_objects
from muster.model.objects import AnyKind, Kind

if TYPE_CHECKING:
    from muster.kube.client import Client
    from muster.model.config import Config
    from muster.offline.what_if import Outcome

# Read from a live cluster besides what the core watches: they shape new pods, or replace evicted ones.
_ALSO_LIVE = (
    Kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", dict, namespaced=False),
    Kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", dict, namespaced=False),
    Kind("v1", "LimitRange", "limitranges", dict),
    Kind("v1", "ResourceQuota", "resourcequotas", dict),
    Kind("resource.k8s.io/v1", "ResourceClaimTemplate", "resourceclaimtemplates", dict),
    Kind("batch/v1", "Job", "jobs", dict),
    *(
        Kind("apps/v1", name, f"{name.lower()}s", dict)
        for name in ("Deployment", "ReplicaSet", "StatefulSet")
    ),
)


@click.command("simulate")
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@config_option
@click.option("--any-scheduler", is_flag=True, help="Treat pods of any scheduler, or none, as muster's.")
@click.option(
    "--live", is_flag=True, help="Start from a cluster's state. Implied by --kubeconfig, --context."
)
@cluster_options("The namespace of objects that name none. Otherwise it is default.")
@output_option
def command(
    files: tuple[Path, ...],
    config_file: Path | None,
    any_scheduler: bool,
    live: bool,
    cluster: Cluster,
    output: str,
) -> None:
    """Show where pods would go, and change nothing.

    FILES are manifests or `kubectl get -o yaml` or `-o json` dumps, directories of those, or - for stdin.
    """
    from muster.inputs.documents import collector_paused
    from muster.model.config import Config
    from muster.offline import Livelock
    from muster.offline.what_if import WhatIf

    live = live or bool(cluster.kubeconfig or cluster.context)
    if not files and not live:
        raise click.UsageError("give at least one file, or --live")
    unread: list[str] = []
    warnings: list[str] = []
    try:
        with given_config(config_file) as config, progress("Reading") as report:
            with collector_paused():
                documents = [_in_namespace(each, cluster.namespace) for each in read_objects(files)]
                if live and not config:
                    config = _installed_config(cluster, documents, warnings)
                what_if = WhatIf(config or Config(), documents, any_scheduler=any_scheduler)
                del documents
                kinds = [*what_if.simulation.core.kinds, *_ALSO_LIVE]
                state = cluster.run(lambda client, _: _read_cluster(client, kinds, unread)) if live else []
            report("Scheduling")
            outcome = what_if.run(state, report)
    except Livelock as error:
        raise click.ClickException(f"the simulation does not come to rest: {error}") from None
    if unread:
        warnings.append(f"you may not list these, so they are left out: {', '.join(unread)}")
    outcome.warnings += warnings
    if output == "json":
        print_json(asdict(outcome))
    else:
        _print(outcome)


def _installed_config(
    cluster: Cluster, documents: Sequence[Document], warnings: list[str]
) -> "Config | None":
    from muster.diagnosis.installs import installed_config
    from muster.offline.what_if import schedulers_named

    named = set(schedulers_named(documents))
    return cluster.run(lambda client, _: installed_config(client, warnings, named))


def _in_namespace(document: Document, namespace: str | None) -> Document:
    metadata = document.value.get("metadata")
    if not namespace or not isinstance(metadata, dict) or metadata.get("namespace"):
        return document
    return document.part({**document.value, "metadata": {**metadata, "namespace": namespace}})


async def _read_cluster(
    client: "Client", kinds: Sequence[AnyKind], unread: list[str]
) -> list[dict[str, Any]]:
    from muster.kube.discovery import Discovery
    from muster.kube.listing import ReadFailed
    from muster.kube.reading import is_worth_reading, list_objects
    from muster.offline.values import id_of, without_nulls

    objects, done, discovery = [], set(), Discovery(client)
    await discovery.check()
    for kind in kinds:
        if id_of(kind) in done or not is_worth_reading(kind, discovery):
            continue
        plain = Kind(kind.api_version, kind.name, kind.plural, dict, namespaced=kind.namespaced)
        try:
            items = await list_objects(client, plain)
        except ReadFailed as failure:
            if failure.status not in (403, 404) or id_of(kind) in ("Pod", "Node"):
                raise
            if failure.status == 403 and str(kind) not in unread:
                unread.append(str(kind))
            continue
        done.add(id_of(kind))
        for item in items:
            item["metadata"].pop("managedFields", None)
            objects.append({**without_nulls(item), "apiVersion": kind.api_version, "kind": kind.name})
    return objects


def _print(outcome: "Outcome") -> None:
    for headers, rows in (
        (("Placed", "Node"), outcome.placed),
        (("Evicted", "From"), outcome.evicted),
        (("Group", "Phase"), outcome.groups),
        (("Job", "State"), outcome.jobs),
        (("Pending", "Why"), outcome.pending),
    ):
        if rows:
            print_table(headers, rows.items())
            print_line()
    print_line(
        f"{len(outcome.placed)} placed, {len(outcome.pending)} pending, {len(outcome.evicted)} evicted"
    )
    print_warnings(outcome.warnings)
