"""A job's placeholders, and the patches that suspend and resume it."""

from typing import Any

from muster.controllers.jobs.record import ADMISSION, Record
from muster.controllers.jobs.size import Size, resize_patch
from muster.framework import (
    JOB,
    MERGE_PATCH,
    STRATEGIC_PATCH,
    AnyKind,
    Call,
    Cluster,
    Job,
    Rank,
    Reply,
    labels,
    timestamp,
)
from muster.model.operator_job import GenericJob
from muster.model.pod_template import PodTemplate

Json = dict[str, Any]

KEY_PREFIX = "job/"
# The Job controller gives these to every Job's template.
OWN_LABELS = (
    "job-name",
    "controller-uid",
    "batch.kubernetes.io/job-name",
    "batch.kubernetes.io/controller-uid",
)

_OVERTAKEN = Reply(409, b"the job was changed in the meantime")


def kind_of(job: GenericJob) -> AnyKind:
    return JOB if isinstance(job, Job) else job.described.watched


def placeholder_uid(job: GenericJob, template: PodTemplate | None) -> str:
    key = KEY_PREFIX + job.metadata.uid
    return key if template is None or isinstance(job, Job) else f"{key}/{template.name}"


def pod_metadata(job: GenericJob, template: PodTemplate | None = None) -> Json:
    """That of a placeholder for the pods of one pod set, by default the first."""
    metadata, kind, template = job.metadata, kind_of(job), template or next(iter(job.templates), None)
    owner = {"apiVersion": kind.api_version, "kind": kind.name, "name": metadata.name, "uid": metadata.uid}
    return {
        "name": metadata.name,
        "namespace": metadata.namespace,
        "uid": placeholder_uid(job, template),
        "creationTimestamp": timestamp(metadata.created),
        "labels": dict(template.labels) if template else {},
        "annotations": dict(template.annotations) if template else {},
        "ownerReferences": [{**owner, "controller": True}],
    }


def resume(job: GenericJob, record: Record, size: Size, charge: str | None) -> Json:
    """Stamps and resumes in one write, which also resizes a Job."""
    annotations = {ADMISSION: record.encode(), **admitted_mark(job, charge)}
    if isinstance(job, Job):
        body = resize_patch(job, size)
        body["metadata"]["annotations"] |= annotations
        body["spec"]["suspend"] = False
        return body
    return {"metadata": {"annotations": annotations}, **job.suspension(False)}


def admitted_mark(job: GenericJob, charge: str | None) -> Json:
    """What `is_admitted` reads. With no charge, the patch that removes it."""
    if isinstance(job, Job):
        return {labels.CHARGE: charge}
    return {labels.ADMITTED: None if charge is None else job.metadata.uid}


def is_admitted(job: GenericJob) -> bool:
    """By an annotation that an admission policy lets only muster write."""
    annotations = job.metadata.annotations
    return (
        labels.CHARGE in annotations
        if isinstance(job, Job)
        else annotations.get(labels.ADMITTED) == job.metadata.uid
    )


def suspend(job: GenericJob, record: Record) -> Json:
    return note(record) | ({"spec": {"suspend": True}} if isinstance(job, Job) else job.suspension(True))


def note(record: Record) -> Json:
    """Only an admitted Job keeps its charge."""
    uncharged = {} if record.state == "Admitted" else {labels.CHARGE: None, labels.ADMITTED: None}
    return {"metadata": {"annotations": {ADMISSION: record.encode(), **uncharged}}}


async def write(cluster: Cluster, job: GenericJob, body: Json) -> GenericJob | Reply:
    """The patch applies only to a job that is still as it was when the patch was decided on."""
    known: Any = job if isinstance(job, Job) else job.stored

    def read(stored: Any) -> GenericJob:
        return job if stored is known else stored if isinstance(job, Job) else job.updated(stored)

    def patch(stored: Any) -> Call | Reply | None:
        if (
            stored is not known
            and stored.metadata.annotations.get(ADMISSION) == body["metadata"]["annotations"][ADMISSION]
        ):
            return None
        # Its controller writes its status all the time, which changes nothing that was decided.
        if _intent(read(stored)) != _intent(job):
            return _OVERTAKEN
        return _patch(
            job,
            {**body, "metadata": {**body["metadata"], "resourceVersion": stored.metadata.resource_version}},
        )

    result = await cluster.update(kind_of(job), known, patch)
    return result if isinstance(result, Reply) else read(result)


async def try_resizing(cluster: Cluster, job: Job, size: Size) -> Reply:
    body = {"metadata": {"uid": job.metadata.uid}, "spec": resize_patch(job, size)["spec"]}
    return await cluster.send(_patch(job, body, dry_run=True))


def _intent(job: GenericJob) -> object:
    metadata = job.metadata
    # A reply has annotations that the watched copy may lack.
    return metadata.generation, metadata.labels, labels.only_read(metadata.annotations), job.ended


def _patch(job: GenericJob, body: Json, *, dry_run: bool = False) -> Call:
    namespace, name = job.metadata.namespace, job.metadata.name
    content_type = STRATEGIC_PATCH if isinstance(job, Job) else MERGE_PATCH
    return Call("PATCH", kind_of(job), namespace, name, "", body, content_type, dry_run, rank=Rank.BIND)
