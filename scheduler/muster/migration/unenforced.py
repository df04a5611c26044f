"""What muster enforced for a namespace, and nothing will once the namespace is handed back."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.reading import list_objects
from muster.migration import API_VERSION, PLURALS, Json
from muster.migration.kueue import VERSIONS
from muster.model.kueue import GROUP
from muster.model.objects import Kind
from muster.model.operator_job import GenericJob

_REQUIRED = "kueue.x-k8s.io/podset-required-topology", "kueue.x-k8s.io/podset-slice-required-topology"


async def limited_queues(client: Client, namespace: str) -> list[str]:
    """The namespace's ClusterQueues that have `spec.limits`, which Kueue lacks."""
    local = await _listed(client, API_VERSION, "LocalQueue", namespace)
    used = {each["spec"].get("clusterQueue") for each in local}
    queues = await _listed(client, API_VERSION, "ClusterQueue") if used else []
    return sorted(used & {each["metadata"]["name"] for each in queues if each["spec"].get("limits")})


async def kueues_levels(client: Client) -> set[str]:
    for version in VERSIONS:
        if found := await _listed(client, f"{GROUP}/{version}", "Topology"):
            return {level["nodeLabel"] for each in found for level in each["spec"]["levels"]}
    return set()


def required_levels(jobs: Iterable[GenericJob]) -> Iterator[tuple[GenericJob, str]]:
    for job in jobs:
        levels = {each.annotations.get(key, "") for each in job.templates for key in _REQUIRED}
        yield from ((job, level) for level in sorted(levels) if level)


async def _listed(client: Client, api_version: str, name: str, namespace: str = "") -> list[Json]:
    """Nothing if they cannot be read: advice is no reason to fail a release."""
    with suppress(KubeError):
        kind = Kind(api_version, name, PLURALS[name], dict, namespaced=bool(namespace))
        return await list_objects(client, kind, namespace)
    return []
