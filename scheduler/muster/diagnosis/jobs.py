"""`muster jobs`: the leader's JobReports, brought up to date with the pods and Jobs as they are now."""

import asyncio
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.listing import ReadFailed, read_page
from muster.kube.reading import list_objects
from muster.model import labels
from muster.model.config import Config
from muster.model.job import JOB, Job
from muster.model.job_report import JOB_REPORT, NOT_TRIED, JobReport, JobRow, gpus_in_template
from muster.model.objects import PAGE_SIZE, Condition, Fields, Kind, Metadata, Object

T = TypeVar("T")

_REPORT = Kind(JOB_REPORT.api_version, JOB_REPORT.name, JOB_REPORT.plural, JobReport)
_UNLISTED = "muster has not listed it yet"


class _PodStatus(Fields, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()


class _Pod(Object, frozen=True):
    spec: dict[str, Any] = {}
    status: _PodStatus = _PodStatus()


_POD = Kind("v1", "Pod", "pods", _Pod)


class NoReports(KubeError):
    """They cannot be read, and the pods and Jobs cannot stand in for them."""


class Listing(NamedTuple):
    rows: list[JobRow]
    warnings: list[str]


class _Live(NamedTuple):
    """Either is None if there are too many to read quickly."""

    pods: list[_Pod] | None
    jobs: list[Job] | None


async def read_jobs(client: Client, namespace: str) -> Listing:
    """Of one namespace, or with none of all."""
    warnings: list[str] = []
    reports = await _reports(client, namespace, warnings)
    rows: list[JobRow] = []
    for report in reports or ():
        try:
            unpacked = report.unpack()
        except ValueError as error:
            raise KubeError(f"{error}. Delete it, and muster will write it again") from None
        rows += unpacked
        if left_out := report.count - len(unpacked):
            warnings.append(f"the last {left_out} jobs in line in {report.metadata.namespace} are left out")
    pods, jobs = await asyncio.gather(
        _few(
            client,
            _POD,
            namespace,
            sum(row.running + (row.kind == _POD.name and row.waiting) for row in rows),
        ),
        _few(client, JOB, namespace, sum(row.kind == JOB.name for row in rows)),
    )
    if reports is None and (pods is None or jobs is None):
        raise NoReports(warnings[0])
    rows = _caught_up(rows, reports or [], _Live(pods, jobs))
    return Listing(sorted(rows, key=lambda row: row.order), warnings)


async def _reports(client: Client, namespace: str, warnings: list[str]) -> list[JobReport] | None:
    try:
        return await list_objects(client, _REPORT, namespace)
    except ReadFailed as failure:
        where = f"the namespace {namespace}" if namespace else "all namespaces"
        causes = {
            403: f"you may not list {_REPORT} in {where}. The role view allows it, through muster-view",
            404: f"the server has no {_REPORT}: apply this release's manifests/crds",
        }
        if failure.status not in causes:
            raise
        warnings.append(causes[failure.status])
        return None


async def _few(client: Client, kind: Kind[T], namespace: str, at_least: int) -> list[T] | None:
    if at_least > PAGE_SIZE:
        return None
    try:
        page = await read_page(client, kind, {"limit": str(PAGE_SIZE)}, namespace)
    except ReadFailed as failure:
        if failure.status == 403:
            return None
        raise
    if page.metadata.next:
        return None
    return [msgspec.json.decode(raw, type=kind.type) for raw in page.items or ()]


def _caught_up(rows: list[JobRow], reports: list[JobReport], live: _Live) -> list[JobRow]:
    """A report may be seconds behind, or longer if muster is down. Pods and Jobs tell what has changed."""
    names = {name for report in reports for name in report.scheduler_names} or set(Config().scheduler_names)
    made: dict[str, float] = {}
    for report in reports:
        made[report.metadata.namespace] = max(report.time, made.get(report.metadata.namespace, 0))
    current = {(row.namespace, row.kind, row.name): row for row in _glance(live, names)}
    known = {kind for kind, found in (("Pod", live.pods), ("Job", live.jobs)) if found is not None}
    pods, jobs = (_unfinished(live.pods or ()), [job for job in live.jobs or () if not job.ended])
    present = {(each.metadata.namespace, "Pod", each.metadata.name, each.metadata.created) for each in pods}
    present |= {(each.metadata.namespace, "Job", each.metadata.name, each.metadata.created) for each in jobs}
    kept = []
    for row in rows:
        key = row.namespace, row.kind, row.name
        if row.kind in known and (*key, row.created) not in present and row.state != "Stopping":
            continue
        now = current.pop(key, None)
        if now and now.state == "Running" and row.state in ("Waiting", "Starting"):
            row = replace(row, state=now.state, running=now.running, waiting=now.waiting, **_NOT_WAITING)
        kept.append(row)
    return kept + [row for row in current.values() if row.created >= made.get(row.namespace, 0)]


_NOT_WAITING: dict[str, Any] = {
    "reason": "",
    "message": "",
    "position": None,
    "line_length": 0,
    "projected_start": None,
    "preempted": "",
}


def _glance(live: _Live, names: Collection[str]) -> Iterator[JobRow]:
    """A rough row for each Job, and each pod that is plainly alone."""
    owned: dict[str, list[_Pod]] = {}
    for pod in _unfinished(live.pods or ()):
        metadata = pod.metadata
        if metadata.deleting or pod.spec.get("schedulerName") not in names:
            continue
        if owner := metadata.controller:
            owned.setdefault(owner.uid, []).append(pod)
        elif not _may_be_in_a_gang(pod):
            yield _rough(
                "Pod", metadata, [pod], labels.queue_in(metadata.labels), gpus_in_template({"spec": pod.spec})
            )
    for job in live.jobs or ():
        if job.names(names) and not (job.ended or job.answers_to_another):
            pods = [] if job.suspended else owned.get(job.metadata.uid, [])
            yield _rough(
                "Job", job.metadata, pods, job.queue, job.pods_at_once * gpus_in_template(job.spec.template)
            )


def _rough(kind: str, metadata: Metadata, pods: list[_Pod], queue: str, gpus: float) -> JobRow:
    running = sum(bool(pod.spec.get("nodeName")) for pod in pods)
    conditions = (each for pod in pods for each in pod.status.conditions)
    shown = next((each for each in conditions if (each.type, each.status) == ("PodScheduled", "False")), None)
    reason, message = (
        (shown.reason, shown.message) if shown else ("", "") if running else (NOT_TRIED, _UNLISTED)
    )
    return JobRow(
        metadata.namespace,
        kind,
        metadata.name,
        "Running" if running else "Waiting",
        metadata.created,
        metadata.annotations.get(labels.USER) or metadata.namespace,
        queue=queue,
        reason=reason,
        message=message,
        gpus=gpus,
        running=running,
        waiting=len(pods) - running,
    )


def _unfinished(pods: Collection[_Pod]) -> list[_Pod]:
    return [pod for pod in pods if pod.status.phase not in ("Succeeded", "Failed")]


def _may_be_in_a_gang(pod: _Pod) -> bool:
    """Every dialect's marker has one of these words in its key."""
    keys = (*pod.metadata.labels, *pod.metadata.annotations, *pod.spec)
    words = ("pod-group", "group-name", "min-count", "schedulingGroup", "workloadRef")
    return any(word in key for key in keys for word in words)
