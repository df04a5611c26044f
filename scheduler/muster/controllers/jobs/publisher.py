"""Stores each namespace's rows in its JobReport, so that one write tells all of its jobs' places in line."""

import math
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec

from muster.controllers.jobs.rows import Rows
from muster.framework import (
    MERGE_PATCH,
    Call,
    Cluster,
    Controller,
    Failure,
    ObjectChanged,
    PodChanged,
    Reply,
    Unit,
    UnitChanged,
)
from muster.model.job_report import JOB_REPORT, JobRow, pack

# A namespace where a job came, started or went is written before one where only places have moved.
_NEWS_SECONDS, _PLACES_SECONDS = 0.25, 2
# After each look a namespace rests, and a large one for longer, which bounds the cost in CPU and in etcd.
_REST_SECONDS, _ROWS_PER_SECOND = 1, 2000
# Past usage reorders a line with no event.
_USAGE_SECONDS = 60
_REFUSED_SECONDS = 10
_ROWS_PER_TURN = 500
# Where pods start faster than the shared budget allows for, each earns this part of a write.
_WRITES_PER_BIND, _MOST_EARNED = 0.3, 20
# Rows made during a burst would slow its binds, and be outdated at once. So a namespace with more news than
# this rests until shortly after the burst, or until its report is that late.
_BURST_PER_SECOND, _AFTER_BURST_SECONDS, _LATEST_SECONDS = 300, 0.5, 10


class Publisher(Controller[None]):
    def __init__(self, cluster: Cluster, rows: Rows) -> None:
        super().__init__(cluster)
        self._rows = rows
        self._name = cluster.config.scheduler_names[0]
        self._pace = cluster.pace(JOB_REPORT)
        self._earned = 0.0
        self._began = False
        # By namespace: when it is next looked at, until when it rests, and the digest that was last sent.
        self._due: dict[str, float] = {}
        self._resting: dict[str, float] = {}
        self._sent: dict[str, str] = {}
        # By lane, the namespaces that show a place in it.
        self._waiting_in: dict[str, set[str]] = {}

    def keys(self) -> Iterable[None]:
        self._begin()
        return ()

    def pod_changed(self, event: PodChanged) -> None:
        if self._rows.pod_changed(event.old, event.new) and (pod := event.new or event.old):
            if event.old and pod.node and not event.old.node:
                self._earned = min(self._earned + _WRITES_PER_BIND, _MOST_EARNED)
            self._news(pod.namespace)

    def unit_changed(self, event: UnitChanged) -> None:
        for unit in (event.old, event.new):
            if unit and unit.pods:
                self._news(unit.pods[0].namespace)
                for namespace in self._waiting_in.pop(unit.standing.lane, ()):
                    self._outdate(namespace, _PLACES_SECONDS)

    def tried(self, unit: Unit, failure: Failure) -> None:
        last, namespace = self.cluster.failure(unit.key), unit.pods[0].namespace
        if last is None or last.reason != failure.reason:
            self._news(namespace)
        elif (last.message, last.projected_start) != (failure.message, failure.projected_start):
            self._outdate(namespace, _PLACES_SECONDS)

    def object_changed(self, event: ObjectChanged[Any]) -> None:
        self._news(self._rows.object_changed(event))

    def report_changed(self, event: ObjectChanged[Any]) -> None:
        """It may have been deleted, or a write of the last leader's may have landed late."""
        changed: Any = event.new or event.old
        namespace = changed.metadata.namespace
        if changed.metadata.name == self._name:
            sent = self._sent.pop(namespace, None)
            if event.new is None or event.new.digest != sent:
                self._outdate(namespace, _PLACES_SECONDS)

    async def reconcile(self, key: None) -> float | None:
        now = self.cluster.now()
        if not self._due:
            return None
        self._resting = {namespace: until for namespace, until in self._resting.items() if until > now}
        namespace = min(self._due, key=lambda each: max(self._due[each], self._resting.get(each, 0)))
        if (wait := max(self._due[namespace], self._resting.get(namespace, 0)) - now) > 0:
            return wait
        paid = self._earned >= 1
        # A turn that finds nothing to write is kept for the next namespace.
        if not (paid or self._pace.allows(lambda: self.mark(None), new_reason=False)):
            return None
        del self._due[namespace]
        rows = await self._look(namespace)
        self._resting[namespace] = now + _REST_SECONDS + len(rows) / _ROWS_PER_SECOND
        if await self._store(namespace, rows, now):
            self._earned = max(self._earned - 1, -_MOST_EARNED)
            if not paid:
                self._pace.done()
        return 0

    def _begin(self) -> None:
        """When this process has begun to lead, or the kind has been installed."""
        self._began = self.cluster.serves(JOB_REPORT)
        stored = (each.metadata for each in self.cluster.objects(JOB_REPORT).values())
        namespaces = [
            *self._rows.namespaces(),
            *(each.namespace for each in stored if each.name == self._name),
        ]
        for namespace in namespaces if self._began else ():
            self._outdate(namespace, _PLACES_SECONDS)

    def _news(self, namespace: str) -> None:
        now, due = self.cluster.now(), self._due.get(namespace)
        if due is None or due > now + _NEWS_SECONDS:
            self._outdate(namespace, _NEWS_SECONDS)
            return
        until = self._resting.get(namespace, now)
        if until < now + _AFTER_BURST_SECONDS and until < due + _LATEST_SECONDS:
            self._resting[namespace] = max(until, now) + 1 / _BURST_PER_SECOND

    def _outdate(self, namespace: str, after: float) -> None:
        cluster = self.cluster
        due = cluster.now() + after
        if due < self._due.get(namespace, math.inf) and cluster.leading and cluster.serves(JOB_REPORT):
            self._due[namespace] = due
            self.mark(None, after)
            if not self._began:
                self._begin()

    async def _look(self, namespace: str) -> list[JobRow]:
        rows: list[JobRow] = []
        for listed in self._rows.steps(namespace):
            if listed:
                rows.append(listed.row)
            if listed and listed.row.position:
                self._waiting_in.setdefault(listed.row.cluster_queue, set()).add(namespace)
                if listed.units[0].standing.past_usage:
                    self._outdate(namespace, _USAGE_SECONDS)
            if listed is None or len(rows) % _ROWS_PER_TURN == 0:
                await self.cluster.sleep(0)
        return sorted(rows, key=lambda row: row.order)

    async def _store(self, namespace: str, rows: list[JobRow], time: float) -> bool:
        """Whether it took a write."""
        cluster = self.cluster
        digest = sha256(msgspec.json.encode(rows)).hexdigest()[:16]
        stored = cluster.objects(JOB_REPORT).get(f"{namespace}/{self._name}")
        known = self._sent.get(namespace, stored and stored.digest)
        if digest == known or (known is None and not rows):
            return False
        fields = {
            "schedulerNames": cluster.config.scheduler_names,
            "time": int(time),
            "digest": digest,
            "count": len(rows),
            "rows": pack(rows),
        }
        self._sent[namespace] = digest
        reply = Reply(404)
        if known is not None:
            reply = await cluster.send(
                Call("PATCH", JOB_REPORT, namespace, self._name, "", fields, MERGE_PATCH)
            )
        if reply.status == 404 and rows:
            head = {"apiVersion": JOB_REPORT.api_version, "kind": JOB_REPORT.name}
            body = {**head, "metadata": {"name": self._name, "namespace": namespace}, **fields}
            reply = await cluster.send(Call("POST", JOB_REPORT, namespace, body=body))
        if reply.status == 404:
            self._sent.pop(namespace, None)
        elif not reply.ok:
            # Nobody knows what is stored now, and this differs from any digest.
            self._sent[namespace] = ""
            self._outdate(namespace, _REFUSED_SECONDS)
        return True
