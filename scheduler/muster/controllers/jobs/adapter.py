"""All that is particular to batch/v1 in queueing a job: its pod template, and its patches."""

from typing import Any

from muster.controllers.jobs.record import ADMISSION, Record
from muster.controllers.jobs.size import Size, resize_patch
from muster.framework import JOB, STRATEGIC_PATCH, Call, Cluster, Job, Rank, Reply, labels, timestamp

Json = dict[str, Any]

KEY_PREFIX = "job/"
POD_SET = "main"
# The Job controller gives these to every Job's template.
OWN_LABELS = (
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/controller-uid",
)

_OVERTAKEN = Reply(409, b"the Job was changed in the meantime")


def pod_metadata(job: Job) -> Json:
    """That of a placeholder for the Job's pods."""
    metadata = job.metadata
    owner = {"apiVersion": JOB.api_version, "kind": JOB.name, "name": metadata.name, "uid": metadata.uid}
    return {
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": KEY_PREFIX + metadata.uid,
        "creationTimestamp": timestamp(metadata.created),
        "labels": dict(job.pod_labels),
        "annotations": dict(job.pod_annotations),
        "ownerReferences": [{**owner, "controller": True}],
    }


def resume(job: Job, record: Record, size: Size, charge: str | None) -> Json:
    """Resizes, stamps and resumes in one write."""
    body = resize_patch(job, size)
    body["metadata"]["annotations"] |= {ADMISSION: record.encode(), labels.CHARGE: charge}
    body["spec"]["suspend"] = False
    return body


def suspend(record: Record) -> Json:
    return {**note(record), "spec": {"suspend": True}}


def note(record: Record) -> Json:
    """Only an admitted Job keeps its charge."""
    uncharged = {} if record.state == "Admitted" else {labels.CHARGE: None}
    return {"metadata": {"annotations": {ADMISSION: record.encode(), **uncharged}}}


async def write(cluster: Cluster, job: Job, body: Json) -> Job | Reply:
    """The patch applies only to a Job that is still as it was when the patch was decided on."""

    def patch(stored: Job) -> Call | Reply | None:
        if (
            stored is not job
            and stored.metadata.annotations.get(ADMISSION) == body["metadata"]["annotations"][ADMISSION]
        ):
            return None
        # The Job controller writes its status all the time, which changes nothing that was decided.
        if _intent(stored) != _intent(job):
            return _OVERTAKEN
        return _patch(
            job,
            {**body, "metadata": {**body["metadata"], "resourceVersion": stored.metadata.resource_version}},
        )

    return await cluster.update(JOB, job, patch)


async def try_resizing(cluster: Cluster, job: Job, size: Size) -> Reply:
    body = {"metadata": {"uid": job.metadata.uid}, "spec": resize_patch(job, size)["spec"]}
    return await cluster.send(_patch(job, body, dry_run=True))


def _intent(job: Job) -> object:
    metadata = job.metadata
    # A reply has annotations that the watched copy may lack.
    return metadata.generation, metadata.labels, labels.only_read(metadata.annotations), job.ended


def _patch(job: Job, body: Json, *, dry_run: bool = False) -> Call:
    namespace, name = job.metadata.namespace, job.metadata.name
    return Call("PATCH", JOB, namespace, name, "", body, STRATEGIC_PATCH, dry_run, rank=Rank.BIND)
