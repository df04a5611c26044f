"""Kueue suspends any running job that has its queue label and no Workload, and deletes the pods.

So before a namespace returns to it, muster's jobs trade that label for muster's own. Those that still wait
afterwards trade it back.
"""

from collections.abc import Mapping

from muster.kube.client import Client
from muster.kube.reading import list_if_served
from muster.migration import Json
from muster.model.kueue import WORKLOADS, Workload
from muster.model.labels import KUEUE_QUEUE, QUEUE
from muster.model.objects import timestamp
from muster.model.operator_job import GenericJob

RELEASED = "muster.dev/released"


async def workloads(client: Client, namespace: str) -> dict[str, Workload] | None:
    """Kueue's unfinished Workloads, by their jobs' UIDs. None without Kueue. Raises `KubeError`."""
    for kind in WORKLOADS:
        if (found := await list_if_served(client, kind, namespace)) is not None:
            return {each.job: each for each in found}
    return None


def has(workloads: Mapping[str, Workload] | None, job: GenericJob) -> bool:
    """Whether Kueue can go on with the job as it is."""
    workload = workloads.get(job.metadata.uid) if workloads else None
    labelled = KUEUE_QUEUE in job.metadata.labels
    return workload is not None and labelled and (job.suspended or job.ended or workload.admitted)


def hide(job: GenericJob) -> Json:
    """The patch after which Kueue ignores the job."""
    return {"metadata": {"uid": job.metadata.uid, "labels": {QUEUE: job.queue, KUEUE_QUEUE: None}}}


def nudge(job: GenericJob, now: float) -> Json:
    """Kueue does not watch namespaces, so only a change to the job makes it look."""
    return {"metadata": {"uid": job.metadata.uid, "annotations": {RELEASED: timestamp(now, micro=True)}}}


def hand_over(job: GenericJob, now: float) -> Json:
    body = nudge(job, now)
    body["metadata"]["resourceVersion"] = job.metadata.resource_version
    body["metadata"]["labels"] = {KUEUE_QUEUE: job.queue, QUEUE: None}
    return body
