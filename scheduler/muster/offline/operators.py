"""A stand-in for every operator. It knows only the kind's description, and makes the pods itself."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from muster.controllers.jobs.kinds import Kinds
from muster.model.job_kind import CustomObject, JobKind
from muster.model.objects import AnyKind
from muster.model.operator_job import OperatorJob
from muster.model.pod_template import PodTemplate
from muster.offline import values
from muster.offline.server import MemoryServer
from muster.offline.store import ApiError, Change
from muster.offline.values import POD, Json, clone

# How the built-in kinds that have no condition for it say that they have succeeded.
_SUCCESS: dict[str, Json] = {
    "RayJob": {"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"},
    "SparkApplication": {"applicationState": {"state": "COMPLETED"}},
}


class Step(NamedTuple):
    create: Sequence[Json] = ()
    delete: Sequence[Json] = ()
    status: Json | None = None


def next_step(job: OperatorJob, stored: Json, pods: Sequence[Json], now: float) -> Step:
    """Late pods come once the others run, failed pods are replaced, and the job ends when all succeed."""
    staying = [pod for pod in pods if not values.is_deleting(pod)]
    if job.suspended or job.ended:
        return Step(delete=[pod for pod in staying if job.suspended or not values.is_finished(pod)])
    phases = {pod["metadata"]["name"]: pod["status"]["phase"] for pod in pods}
    wanted = {_name(job, each, rank): (each, rank) for each in job.templates for rank in range(each.count)}
    ending = [name for name, (each, _) in wanted.items() if each.completions != math.inf]
    if ending and all(phases.get(name) == "Succeeded" for name in ending):
        described, status = job.described, None
        if described.end_conditions:
            kind = next(
                (c for c in described.end_conditions if c == "Succeeded"), described.end_conditions[0]
            )
            status = values.with_condition(stored, kind, True, now, reason=kind)["status"]
        return Step(status=_SUCCESS.get(described.kind, status))
    up = [
        wanted[name][0] for name in wanted.keys() & phases.keys() if phases[name] in ("Running", "Succeeded")
    ]
    started = all(up.count(each) >= each.min_count for each in job.templates if not each.late)
    create = [
        _pod(stored, name, each, rank)
        for name, (each, rank) in wanted.items()
        if name not in phases and (started or not each.late)
    ]
    replaced = {
        name
        for name, phase in phases.items()
        if phase == "Failed" or (phase == "Succeeded" and name not in ending)
    }
    return Step(
        create,
        [pod for pod in staying if (name := pod["metadata"]["name"]) in replaced or name not in wanted],
    )


def _name(job: OperatorJob, template: PodTemplate, rank: int) -> str:
    return f"{job.metadata.name}-{template.name.lower()}-{rank}"


def _pod(owner: Json, name: str, template: PodTemplate, rank: int) -> Json:
    metadata = {
        "name": name,
        "namespace": owner["metadata"]["namespace"],
        "labels": {**template.labels, **template.added_labels, **template.rank_labels(rank)},
        "annotations": dict(template.annotations),
        "ownerReferences": [values.reference_to(owner)],
    }
    spec = {**template.spec, "restartPolicy": "Never"}
    return clone({"apiVersion": "v1", "kind": POD, "metadata": metadata, "spec": spec})


class Operators:
    def __init__(self, server: MemoryServer, configured: Sequence[JobKind]) -> None:
        self.refused: dict[str, str] = {}  # by the job's UID: why its pods cannot be created
        self._server, self._store = server, server.store
        self.kinds = Kinds(configured, self._find)
        self.by_id = {values.id_of(kind): kind for kind in self.kinds.described}
        self._stale: dict[str, None] = {}
        # Jobs of a dump that their real operator had started. Their pods are left as they are.
        self._running: set[str] = set()

    def read(self, stored: Json) -> OperatorJob:
        return self.kinds.read(self.by_id[values.kind_of(stored)], msgspec.convert(stored, CustomObject))

    def observe(self, change: Change) -> None:
        uid = change.last["metadata"]["uid"]
        if change.kind in self.by_id:
            self._stale[uid] = None
            if change.old is None and change.last.get("status"):
                self._running.add(uid)
        elif (
            change.kind == POD
            and (owner := values.controller_of(change.last)).get("kind") in self.kinds.names
        ):
            self._stale[owner.get("uid", "")] = None

    def reconcile(self) -> None:
        stale, self._stale = self._stale, {}
        for stored in self._jobs(stale):
            job, uid = self.read(stored), stored["metadata"]["uid"]
            if self.kinds.is_part(job.described.watched, job.metadata) or job.metadata.deleting:
                continue
            parts = self._store.dependents(uid)
            if job.suspended:
                self._running.discard(uid)
                for part in parts:
                    if values.kind_of(part) in (values.JOB, *self.by_id):
                        self._server.delete(part)
            elif uid in self._running:
                continue
            step = next_step(
                job, stored, [each for each in parts if each["kind"] == POD], self._server.clock()
            )
            for pod in step.delete:
                self._server.delete(pod)
            try:
                for pod in step.create:
                    self._server.add(pod)
            except ApiError as error:
                self.refused[uid] = str(error)
            if step.status:
                self._server.write(values.with_fields(stored, "status", **step.status))

    def _jobs(self, uids: dict[str, None]) -> Iterator[Json]:
        return (
            job for uid in uids if (job := self._store.by_uid.get(uid)) and values.kind_of(job) in self.by_id
        )

    def _find(self, kind: AnyKind, key: str) -> CustomObject | None:
        found = self._store.find(values.id_of(kind), key)
        return msgspec.convert(found, CustomObject) if found else None
