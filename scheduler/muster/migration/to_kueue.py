"""Kueue suspends any running Job that has its queue label and no Workload, and deletes the pods.

So before a namespace returns to it, muster's Jobs trade that label for muster's own. Those that still wait
afterwards trade it back.
"""

from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.listing import ReadFailed
from muster.kube.reading import list_objects
from muster.migration import Json
from muster.model.calls import Call
from muster.model.job import Job
from muster.model.kueue import WORKLOADS
from muster.model.labels import KUEUE_QUEUE, QUEUE
from muster.model.objects import Kind, Object, timestamp

RELEASED = "muster.dev/released"


async def known_jobs(client: Client, namespace: str) -> set[str] | None:
    """The UIDs of the Jobs that Kueue has a Workload for. None without Kueue. Raises `KubeError`."""
    for kind in WORKLOADS:
        # Unlike a list, discovery needs no rights.
        if (await client.send(Call("GET", Kind(kind.api_version, "", "", Object)))).status != 404:
            try:
                return {each.job for each in await list_objects(client, kind, namespace)}
            except ReadFailed as failure:
                if failure.status != 404:
                    raise KubeError(f"cannot tell which Jobs Kueue knows: {failure}") from None
    return None


def hide(job: Job) -> Json | None:
    """The patch after which Kueue ignores the Job, if it does not yet."""
    marks = job.metadata.labels
    if KUEUE_QUEUE not in marks:
        return None
    return {"metadata": {"uid": job.metadata.uid, "labels": {QUEUE: job.queue, KUEUE_QUEUE: None}}}


def hand_over(job: Job, now: float) -> Json:
    """Kueue does not watch namespaces, so this always changes the Job, to make Kueue look at it."""
    changes = {
        "resourceVersion": job.metadata.resource_version,
        "labels": {KUEUE_QUEUE: job.queue, QUEUE: None},
        "annotations": {RELEASED: timestamp(now)},
    }
    return {"metadata": changes}
