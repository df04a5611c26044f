"""Writes the status of ClusterQueues, LocalQueues and Cohorts: late, in batches, and only if it differs."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from muster.framework import (
    MERGE_PATCH,
    AnyKind,
    Call,
    Cluster,
    Controller,
    ObjectChanged,
    Retry,
    format_amount,
    timestamp,
)
from muster_plugins.quota.catalog import Catalog, Problem, Queue
from muster_plugins.quota.ledger import Account
from muster_plugins.quota.limits import Usage, local_weight
from muster_plugins.quota.objects import OWN_GROUP, LocalQueue, Reporting
from muster_plugins.quota.report import Json, Report, pairs_of, weighted_share
from muster_plugins.quota.stamp import PODS

# However many queues are busy, statuses cost the API server a bounded rate of writes.
_ROUND_SECONDS = 1
# A departure, the start that it allows and the next arrival then share a write, or cancel out.
_GATHER_SECONDS = 3
_ADRIFT_SECONDS = 90
_WRITES_PER_ROUND = 100
_QUEUES_PER_ROUND = 500


class Wanted(NamedTuple):
    kind: AnyKind
    about: Reporting
    fields: Json
    problem: Problem | None
    ignored: list[str]


class Statuses(Controller[None]):
    def __init__(self, cluster: Cluster, catalog: Catalog, report: Report) -> None:
        super().__init__(cluster)
        self._catalog = catalog
        self._report = report
        self._enabled = cluster.config.quotas.api_group == OWN_GROUP
        # By ClusterQueue, existing or not: when to see whether its status or its LocalQueues' has changed.
        self._dirty: dict[str, float] = {}
        self._dirty_cohorts: dict[str, float] = {}
        self._all_dirty = False
        # The keys of LocalQueues, by the ClusterQueue that they name and by namespace.
        self._leading_to: dict[str, dict[str, None]] = {}
        self._in_namespace: dict[str, dict[str, None]] = {}
        # By UID, what was written that the watch may not have brought back yet.
        self._written: dict[str, Json] = {}
        # Until then a write that got no reply, or one of the last leader's, may land on top of a later one.
        self._adrift_until = 0.0

    def keys(self) -> Iterable[None]:
        catalog, self._adrift_until = self._catalog, self.cluster.now() + _ADRIFT_SECONDS
        if catalog.cluster_queues or catalog.cohorts or catalog.local_queues:
            self.outdate_all()
        return ()

    def outdate(self, lane: str) -> None:
        if self._enabled and self.cluster.leading and lane not in self._dirty:
            self._dirty[lane] = self.cluster.now() + _GATHER_SECONDS
            self.mark(None, _ROUND_SECONDS)

    def outdate_all(self) -> None:
        if self._enabled:
            self._all_dirty = True
            self.mark(None, _ROUND_SECONDS)

    def status_changed(self, event: ObjectChanged[Any]) -> None:
        kinds, changed = self._catalog.kinds, event.new
        if changed is None or not self._enabled or self.cluster.now() >= self._adrift_until:
            return
        if self._written.pop(changed.metadata.uid, None) == changed.status:
            return
        if event.kind == kinds.cohort:
            self._dirty_cohorts[changed.metadata.name] = 0
            self.mark(None, _ROUND_SECONDS)
        else:
            self.outdate(
                changed.spec.cluster_queue if event.kind == kinds.local_queue else changed.metadata.name
            )

    def namespace_changed(self, namespace: str) -> None:
        for key in self._in_namespace.get(namespace, ()):
            self.outdate(self._catalog.local_queues[key].spec.cluster_queue)

    def local_queue_changed(self, old: LocalQueue | None, new: LocalQueue | None) -> None:
        for local, present in ((old, False), (new, True)):
            if local is None:
                continue
            metadata, target = local.metadata, local.spec.cluster_queue
            self._written.pop(metadata.uid, None)
            for index, name in ((self._leading_to, target), (self._in_namespace, metadata.namespace)):
                if present:
                    index.setdefault(name, {})[metadata.key] = None
                else:
                    del index[name][metadata.key]
                    if not index[name]:
                        del index[name]
            self.outdate(target)

    async def reconcile(self, key: None) -> None:
        catalog, now = self._catalog, self.cluster.now()
        if self._all_dirty:
            self._all_dirty = False
            self._dirty |= dict.fromkeys([*catalog.cluster_queues, *self._leading_to], 0)
            self._dirty_cohorts |= dict.fromkeys(catalog.cohorts, 0)
            kinds = catalog.cluster_queues, catalog.cohorts, catalog.local_queues
            alive = {each.metadata.uid for objects in kinds for each in objects.values()}
            self._written = {uid: status for uid, status in self._written.items() if uid in alive}
        writes: list[tuple[dict[str, float], str, Wanted, Json]] = []
        for dirty, wanted_of in ((self._dirty, self._of_queue), (self._dirty_cohorts, self._of_cohort)):
            limit = len(writes) + _WRITES_PER_ROUND
            for name in list(islice((name for name, due in dirty.items() if due <= now), _QUEUES_PER_ROUND)):
                if len(writes) >= limit:
                    break
                del dirty[name]
                writes += ((dirty, name, w, status) for w in wanted_of(name) if (status := self._changed(w)))
        done = await self.cluster.gather([self._write(wanted, status) for _, _, wanted, status in writes])
        for (dirty, name, _wanted, _status), ok in zip(writes, done, strict=True):
            if not ok:
                dirty[name] = 0
        if done and not any(done):
            raise Retry
        if self._dirty or self._dirty_cohorts:
            self.mark(None, _ROUND_SECONDS)

    async def _write(self, wanted: Wanted, status: Json) -> bool:
        metadata = wanted.about.metadata
        body = {"metadata": {"uid": metadata.uid}, "status": status}
        reply = await self.cluster.send(
            Call("PATCH", wanted.kind, metadata.namespace, metadata.name, "status", body, MERGE_PATCH)
        )
        # After a failure nobody knows what is stored, and an empty status differs from any that is wanted.
        self._written[metadata.uid] = status if reply.ok else {}
        if reply.uncertain:
            self._adrift_until = self.cluster.now() + _ADRIFT_SECONDS
        return reply.ok or reply.status == 404

    def _changed(self, wanted: Wanted) -> Json | None:
        about = wanted.about
        stored = self._written.get(about.metadata.uid, about.status)
        reason, message = wanted.problem or ("Ready", "Work is admitted")
        conditions = [("Active", str(wanted.problem is None), reason, message)]
        if wanted.ignored:
            text = f"muster does not act on {', '.join(wanted.ignored)}"
            conditions.append(("FieldsIgnored", "True", "Unsupported", text))
        since = {
            (c.get("type"), c.get("status")): c.get("lastTransitionTime")
            for c in stored.get("conditions", ())
        }
        status = wanted.fields | {
            "conditions": [
                {
                    "type": kind,
                    "status": state,
                    "reason": reason,
                    "message": message,
                    "observedGeneration": about.metadata.generation,
                    "lastTransitionTime": since.get((kind, state)) or timestamp(self.cluster.now()),
                }
                for kind, state, reason, message in conditions
            ]
        }
        return None if all(stored.get(key) == value for key, value in status.items()) else status

    def _of_cohort(self, name: str) -> Iterator[Wanted]:
        source, cohort = self._catalog.cohorts.get(name), self._catalog.forest.cohorts.get(name)
        if source and cohort and self._catalog.owns(source):
            fields = {"fairSharing": {"weightedShare": weighted_share(cohort)}}
            in_vain = cohort.limits.by_past_usage and not self.cluster.config.quotas.fair_sharing
            ignored = ["admissionScope (fair sharing is off)"] if in_vain else []
            yield Wanted(self._catalog.kinds.cohort, source, fields, self._report.problem(cohort), ignored)

    def _of_queue(self, name: str) -> Iterator[Wanted]:
        catalog, report = self._catalog, self._report
        queue = catalog.forest.queues.get(name)
        if queue is None and name in catalog.cluster_queues:
            return  # another install's
        pending = report.pending(name)
        if queue is not None:
            self._dirty_cohorts |= {cohort.name: 0 for cohort in queue.path[1:]}
            fields = self._figures(queue, report.account(name), sum(pending.values()), borrowed=True)
            fields["fairSharing"] = {"weightedShare": weighted_share(queue)}
            source = catalog.cluster_queues[name]
            yield Wanted(catalog.kinds.cluster_queue, source, fields, queue.problem, self._ignored(queue))
        accounts = report.local_accounts(name)
        for key in self._leading_to.get(name, ()):
            local = catalog.local_queues[key]
            where = local.metadata.namespace, local.metadata.name
            route = catalog.route(*where)
            problem = route if isinstance(route, Problem) else catalog.stop(route, *where)
            fields = self._figures(queue, accounts.get(key) or Account(), pending.get(key, 0), borrowed=False)
            weight = local_weight(local.spec)
            why = "it is invalid" if weight is None else "its ClusterQueue does not go by past usage"
            acted_on = weight == 1 or (weight is not None and queue and queue.limits.by_past_usage)
            ignored = [] if acted_on else [f"fairSharing.weight ({why})"]
            yield Wanted(catalog.kinds.local_queue, local, fields, problem, ignored)

    def _figures(self, queue: Queue | None, account: Account, pending: int, *, borrowed: bool) -> Json:
        def by_flavor(usage: Usage) -> list[Json]:
            flavors: dict[str, list[Json]] = {}
            for pair in pairs_of(queue, usage) if queue else usage:
                flavor, resource = pair
                entry = {"name": resource, "total": format_amount(resource, usage.get(pair, 0))}
                if borrowed and queue:
                    over = usage.get(pair, 0) - queue.quota.get(pair, 0) if queue.parent else 0
                    entry["borrowed"] = format_amount(resource, max(0, over))
                flavors.setdefault(flavor, []).append(entry)
            return [{"name": flavor, "resources": resources} for flavor, resources in flavors.items()]

        reserving, admitted = self._report.workloads(account.placements)
        running = by_flavor(account.running)
        return {
            "pendingWorkloads": pending,
            "reservingWorkloads": reserving,
            "admittedWorkloads": admitted,
            "flavorsReservation": by_flavor(account.reserved) if account.held else running,
            "flavorsUsage": running,
        }

    def _ignored(self, queue: Queue) -> list[str]:
        spec, fair = queue.spec, self.cluster.config.quotas.fair_sharing
        ignored = {
            "concurrentAdmissionPolicy": spec.concurrent_admission_policy is not None,
            "borrowWithinCohort (fair sharing is on)": fair
            and spec.preemption.borrow_within_cohort.policy != "Never",
            "fairSharing.weight (fair sharing is off)": not fair and queue.limits.weight != 1,
        }
        covered, work = {resource for _, resource in queue.quota}, queue.limits.work
        for field, names in (("perUser", work.per_user.keys() - {PODS}), ("budget", work.budget.keys())):
            ignored |= {
                f"limits.{field} for {name} (it has no quota)": True for name in sorted(names - covered)
            }
        return [field for field, is_set in ignored.items() if is_set]
