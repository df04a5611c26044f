"""What the policies in manifests/routing do to the pods of a managed namespace."""

from muster.controllers.jobs.adapter import Json
from muster.controllers.jobs.record import ROUTED_FROM, record_of
from muster.framework import NAMESPACE, Cluster, Job, labels
from muster.model.operator_job import GenericJob
from muster.model.pod_template import PodTemplate

ROUTED_TO = "muster"
ROUTED = (
    "default-scheduler",
    "volcano",
    "scheduler-plugins-scheduler",
    "coscheduling",
    "kai-scheduler",
    "koord-scheduler",
    "yunikorn",
)
_POOL = {"key": "muster.dev/pool", "operator": "Exists", "effect": "NoSchedule"}


def is_ours(cluster: Cluster, job: GenericJob) -> bool:
    if not isinstance(job, Job):
        if job.templates:
            return any(comes_to_us(cluster, job, each) for each in job.templates)
        # Nothing tells whose pods an unreadable job would have.
        meant = labels.QUEUE in job.metadata.labels or record_of(job) is not None
        return meant or is_managed(cluster, job.metadata.namespace)
    if job.names(cluster.config.scheduler_names):
        # Once its namespace is released, a routed Job's new pods go back to the scheduler that it named.
        return ROUTED_FROM not in job.pod_labels or is_managed(cluster, job.metadata.namespace)
    return predates_move(cluster, job) and (not job.spec.suspend or record_of(job) is not None)


def comes_to_us(cluster: Cluster, job: GenericJob, template: PodTemplate) -> bool:
    """An operator's templates are never routed. Its pods are, as they are created."""
    name, names = template.spec.get("schedulerName") or ROUTED[0], cluster.config.scheduler_names
    return name in names or (
        name in ROUTED and ROUTED_TO in names and is_managed(cluster, job.metadata.namespace)
    )


def predates_move(cluster: Cluster, job: Job) -> bool:
    """Whether it was made for Kueue before its namespace was managed, so that only its pods are routed."""
    return (
        job.names(ROUTED)
        and ROUTED_TO in cluster.config.scheduler_names
        and bool(job.queue)
        and not job.answers_to_another
        and is_managed(cluster, job.metadata.namespace)
    )


def routed(spec: Json) -> Json:
    return {**spec, "schedulerName": ROUTED_TO, "tolerations": [*(spec.get("tolerations") or ()), _POOL]}


def is_managed(cluster: Cluster, namespace: str) -> bool:
    return labels.is_managed(cluster.objects(NAMESPACE).get(namespace))
