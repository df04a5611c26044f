"""Keeps the account in the API server.

Totals are written whole, with the time up to which they count, so a repeated write counts nothing twice.
"""

import logging
from collections.abc import Iterable
from itertools import islice
from typing import Any

from muster.framework import MERGE_PATCH, AnyKind, Call, Cluster, Controller, Fields, Object, Reply
from muster_plugins.quota.catalog import Catalog
from muster_plugins.quota.usage.budgets import Budgets
from muster_plugins.quota.usage.meter import TICK_SECONDS, Meter
from muster_plugins.quota.usage.records import (
    ACCOUNT,
    CLUSTER_RECORD,
    DAY_SECONDS,
    MONTH,
    OTHERS,
    RECORD,
    StoredAccount,
    day_of,
    entries_of,
    months,
    record_name,
)

# An object may have 1.5 MB. The account has two days and recent usage, and a namespace's record 31 days.
_DAY_BYTES, _RECENT_BYTES, _COPY_BYTES = 400_000, 300_000, 30_000
_MAX_OPEN_DAYS, _MAX_BUDGETS = 2, 500
_COPIES_PER_ROUND = 5
_DELETIONS_PER_ROUND = 5
_KEPT_DAYS = 397
# After a write that failed, so that one failure alone does not put more than a minute at risk.
_RETRY_SECONDS = 10

_log = logging.getLogger("muster")


class _List(Fields, frozen=True):
    items: tuple[Object, ...] = ()


class Bookkeeper(Controller[None]):
    def __init__(self, cluster: Cluster, catalog: Catalog, meter: Meter, budgets: Budgets) -> None:
        super().__init__(cluster)
        self._catalog = catalog
        self._meter = meter
        self._budgets = budgets
        self._name = cluster.config.scheduler_names[0]
        self._stored = cluster.objects(ACCOUNT)
        self._since = 0.0
        # Whether the meter has what earlier leaders counted.
        self._continues = False
        self._next_write = 0.0
        # The account differs from what is stored.
        self._unwritten = False
        # By date and namespace, the tenants' copies that are behind, in the order in which they get a turn.
        self._copies: dict[tuple[str, str], None] = {}
        self._archived: set[str] = set()
        self._pruned_on = ""
        self._complaints: dict[AnyKind, str] = {}

    def keys(self) -> Iterable[None]:
        return ()

    def begin(self) -> None:
        now = self._since = self.cluster.now()
        self._continues = self.cluster.serves(ACCOUNT)
        # With no account, nobody has counted today.
        blank = StoredAccount(through=now - now % DAY_SECONDS if self._continues else now)
        self._meter.begin(self._stored.get(self._name, blank))
        if self._meter.busy or self._meter.changed:
            self.due()

    def due(self) -> None:
        self.mark(None, self._meter.interval)

    def account_changed(self, stored: StoredAccount) -> None:
        if stored.metadata.name != self._name:
            return
        if not self._meter.counting:
            self._meter.show(stored)
            self._budgets.earlier = {each.cluster_queue: each for each in stored.budgets}
            self._catalog.restore_borrowed(stored.borrowed)
        elif not self._continues and stored.writer_since != self._since and stored.through <= self._since:
            # It could not be read when this process began to lead.
            self._meter.add(stored)
            self._budgets.recount()
            self._continues = self._unwritten = True
            self.due()

    async def reconcile(self, key: None) -> float | None:
        meter, now = self._meter, self.cluster.now()
        meter.tick(now)
        if meter.changed:
            self._copies |= meter.changed
            meter.changed, self._unwritten = {}, True
        if now + 1 >= self._next_write and (self._unwritten or self._copies):
            self._next_write = now + TICK_SECONDS
            if not self.cluster.serves(ACCOUNT):
                self._complain(ACCOUNT, "its CRD or the right to watch it is missing")
                self._copies, self._unwritten = {}, False
                meter.days = {
                    day: rows for day, rows in meter.days.items() if day >= day_of(now, -_KEPT_DAYS)
                }
            elif not await self._write():
                self._next_write = now + _RETRY_SECONDS
                return min(meter.interval, _RETRY_SECONDS)
        if not (meter.busy or meter.changed or self._unwritten or self._copies):
            return None
        return max(1, now + meter.interval - self.cluster.now())

    async def _write(self) -> bool:
        meter = self._meter
        for day in sorted(meter.days.keys() - self._archived):
            if day < meter.today:
                if not await self._write_day(CLUSTER_RECORD, "", day):
                    return False
                self._archived.add(day)
        # A day stays in the account until all copies have it, so that a new leader can finish them.
        for day in self._archived - {day for day, _ in (*self._copies, *meter.changed)}:
            self._budgets.closed(day, meter.days.pop(day))
            self._archived.remove(day)
            self._unwritten = True
        if self._unwritten and not await self._write_account():
            return False
        copies = list(islice(self._copies, _COPIES_PER_ROUND))
        done = await self.cluster.gather(
            [self._write_day(RECORD, namespace, day) for day, namespace in copies]
        )
        for copy, ok in zip(copies, done, strict=True):
            del self._copies[copy]
            if not ok:
                self._copies[copy] = None
        self._unwritten |= bool(self._archived) and not self._copies
        if self._pruned_on != meter.today and all(
            await self.cluster.gather(map(self._prune, (CLUSTER_RECORD, RECORD)))
        ):
            self._pruned_on = meter.today
        return True

    async def _write_account(self) -> bool:
        meter = self._meter
        meter.tick(self.cluster.now())
        self._copies |= meter.changed
        meter.changed = {}
        body = {
            "scheduler": self._name,
            "days": {
                day: entries_of(meter.days[day], _DAY_BYTES) for day in sorted(meter.days)[-_MAX_OPEN_DAYS:]
            },
            "through": meter.through,
            "writerSince": self._since,
            "recent": entries_of(meter.recent(), _RECENT_BYTES),
            "borrowed": self._catalog.borrowed,
            "budgets": list(islice(self._budgets.earlier.values(), _MAX_BUDGETS)),
        }

        def replace(stored: StoredAccount) -> Call:
            metadata = {"name": self._name, "resourceVersion": stored.metadata.resource_version}
            return Call("PUT", ACCOUNT, name=self._name, body=_manifest(ACCOUNT, metadata, body))

        if stored := self._stored.get(self._name):
            result = await self.cluster.update(ACCOUNT, stored, replace, tries=2)
        else:
            result = await self.cluster.send(
                Call("POST", ACCOUNT, body=_manifest(ACCOUNT, {"name": self._name}, body))
            )
        if isinstance(result, Reply) and not result.ok:
            self._complain(ACCOUNT, result.message)
            return False
        self._continues, self._unwritten = True, False
        self._complaints.pop(ACCOUNT, None)
        return True

    async def _write_day(self, kind: AnyKind, namespace: str, day: str) -> bool:
        """False if it is to be tried again. A copy that is refused, as in a deleted namespace, is not."""
        rows = self._meter.days.get(day, {})
        if namespace:
            rows = {payer: dict(used) for payer, used in rows.items() if payer.namespace == namespace}
        if not rows or namespace == OTHERS:
            return True
        name = record_name(self._name, day[:7] if namespace else day)
        days = {day: entries_of(rows, _COPY_BYTES if namespace else _DAY_BYTES)}
        body = _manifest(
            kind, {"name": name, "labels": {MONTH: day[:7]}}, {"scheduler": self._name, "days": days}
        )
        reply = await self.cluster.send(Call("PATCH", kind, namespace, name, "", body, MERGE_PATCH))
        if reply.status == 404:
            reply = await self.cluster.send(Call("POST", kind, namespace, body=body))
        if not reply.ok:
            self._complain(kind, reply.message)
        return reply.ok or (bool(namespace) and not reply.transient and reply.status != 409)

    async def _prune(self, kind: AnyKind) -> bool:
        """Deletes a few records that are too old. False if there may be more."""
        now = self.cluster.now()
        kept = months(now - _KEPT_DAYS * DAY_SECONDS, now + DAY_SECONDS)
        query = {
            "labelSelector": f"{MONTH},{MONTH} notin ({','.join(kept)})",
            "limit": str(_DELETIONS_PER_ROUND),
        }
        reply = await self.cluster.send(Call("GET", kind, query=query))
        listed = reply.decode(_List).items[:_DELETIONS_PER_ROUND] if reply.ok else ()
        # Any install's, or those of one that was removed would stay for ever.
        old = [each.metadata for each in listed if each.metadata.labels[MONTH] < kept[0]]
        replies = await self.cluster.gather(
            [self.cluster.send(Call("DELETE", kind, m.namespace, m.name)) for m in old]
        )
        return not (reply.transient or any(each.ok or each.transient for each in replies))

    def _complain(self, kind: AnyKind, cause: str) -> None:
        if self._complaints.get(kind) != cause:
            self._complaints[kind] = cause
            _log.warning("cannot store usage", extra={"kind": kind.name, "cause": cause})


def _manifest(kind: AnyKind, metadata: dict[str, Any], fields: dict[str, Any]) -> dict[str, Any]:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}
