"""Kueue suspends any running Job that has its queue label and no Workload, and deletes the pods.

So before a namespace returns to it, muster's Jobs trade that label for muster's own. Those that still wait
afterwards trade it back.
"""

from collections.abc import Mapping

from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.listing import ReadFailed
from muster.kube.reading import list_objects
from muster.migration import Json
from muster.model.calls import Call
from muster.model.job import Job
from muster.model.kueue import WORKLOADS, Workload
from muster.model.labels import KUEUE_QUEUE, QUEUE
from muster.model.objects import Kind, Object, timestamp

RELEASED = "muster.dev/released"


async def workloads(client: Client, namespace: str) -> dict[str, Workload] | None:
    """Kueue's unfinished Workloads, by their Jobs' UIDs. None without Kueue. Raises `KubeError`."""
    for kind in WORKLOADS:
        # Unlike a list, discovery needs no rights.
        if (await client.send(Call("GET", Kind(kind.api_version, "", "", Object)))).status != 404:
            try:
                return {each.job: each for each in await list_objects(client, kind, namespace)}
            except ReadFailed as failure:
                if failure.status != 404:
                    raise KubeError(f"cannot tell which Jobs Kueue knows: {failure}") from None
    return None


def has(workloads: Mapping[str, Workload] | None, job: Job) -> bool:
    """Whether Kueue can go on with the Job as it is."""
    workload = workloads.get(job.metadata.uid) if workloads else None
    labelled = KUEUE_QUEUE in job.metadata.labels
    return workload is not None and labelled and (job.spec.suspend or job.ended or workload.admitted)


def hide(job: Job) -> Json:
    """The patch after which Kueue ignores the Job."""
    return {"metadata": {"uid": job.metadata.uid, "labels": {QUEUE: job.queue, KUEUE_QUEUE: None}}}


def nudge(job: Job, now: float) -> Json:
    """Kueue does not watch namespaces, so only a change to the Job makes it look."""
    return {"metadata": {"uid": job.metadata.uid, "annotations": {RELEASED: timestamp(now, micro=True)}}}


def hand_over(job: Job, now: float) -> Json:
    body = nudge(job, now)
    body["metadata"]["resourceVersion"] = job.metadata.resource_version
    body["metadata"]["labels"] = {KUEUE_QUEUE: job.queue, QUEUE: None}
    return body
