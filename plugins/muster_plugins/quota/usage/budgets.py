"""What the queues that have a budget have spent of it."""

import logging
from collections.abc import Iterable, Mapping

from muster.framework import Call, Cluster, Controller, Rejection, Retry
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.subjects import Budget
from muster_plugins.quota.usage.meter import Meter
from muster_plugins.quota.usage.records import (
    CLUSTER_RECORD,
    Record,
    Rows,
    Spent,
    Totals,
    add,
    by_queue,
    day_of,
    record_name,
    rows_of,
)

SPENT = "BudgetSpent"

_log = logging.getLogger("muster")


class Budgets(Controller[None]):
    def __init__(self, cluster: Cluster, catalog: Catalog, meter: Meter) -> None:
        super().__init__(cluster)
        self._catalog = catalog
        self._meter = meter
        # By ClusterQueue, what it used in its period before today.
        self.earlier: dict[str, Spent] = {}
        # By date and then by ClusterQueue.
        self._days: dict[str, Mapping[str, Totals]] = {}

    def keys(self) -> Iterable[None]:
        return (None,)

    def closed(self, day: str, rows: Rows) -> None:
        """The meter is about to forget this day."""
        if self._days:
            self._days[day] = by_queue(rows)

    def day_may_have_ended(self) -> None:
        yesterday = day_of(self._meter.through, -1)
        if any(each.last_day != yesterday for each in self.earlier.values()):
            self.mark(None)

    def recount(self) -> None:
        self.earlier, self._days = {}, {}
        self.mark(None)

    def refusal(self, queue: Queue) -> Rejection | None:
        limits, earlier = queue.limits.work, self.earlier.get(queue.name)
        if earlier is None or not self._covers(earlier, limits.period_days):
            message = f"what ClusterQueue {queue.name} has spent of its budget is still being read"
            return Rejection(message, reason="WaitingForQuota", subject=Budget(queue.name))
        spent = self._meter.used_today(queue.name)
        add(spent, earlier.resource_seconds)
        for resource, hours in limits.budget.items():
            if spent.get(resource, 0) >= hours * 3600:
                message = f"ClusterQueue {queue.name} has spent its budget of {hours:g} hours of {resource}"
                message += f" in {limits.period_days} day(s)"
                return Rejection(message, reason=SPENT, subject=Budget(queue.name))
        return None

    async def reconcile(self, key: None) -> float | None:
        meter = self._meter
        if any(each.spec.limits.budget for each in self._catalog.cluster_queues.values()):
            meter.tick(self.cluster.now())
        while missing := [day for day in self._needed() if day not in self._days and day not in meter.days]:
            if not all(await self.cluster.gather(map(self._read, missing))):
                raise Retry
        known, self.earlier = self.earlier, {}
        for queue in self._queues():
            earlier = known.get(queue.name)
            current = earlier is not None and self._covers(earlier, queue.limits.work.period_days)
            self.earlier[queue.name] = earlier if earlier and current else self._sum(queue)
            if not current:
                self._wake(queue.name, spent=self.refusal(queue) is not None)
        longest = max((queue.limits.work.period_days for queue in self._queues()), default=0)
        self._days = {day: each for day, each in self._days.items() if day >= day_of(meter.through, -longest)}
        return meter.midnight - self.cluster.now() if self.earlier else None

    def _queues(self) -> list[Queue]:
        return [queue for queue in self._catalog.forest.queues.values() if queue.limits.work.budget]

    def _covers(self, earlier: Spent, period_days: int) -> bool:
        through = self._meter.through
        return (earlier.first_day, earlier.last_day) == (day_of(through, -period_days), day_of(through, -1))

    def _period(self, days: int) -> list[str]:
        return [day_of(self._meter.through, plus) for plus in range(-days, 0)]

    def _needed(self) -> list[str]:
        periods = ((self.earlier.get(queue.name), queue.limits.work.period_days) for queue in self._queues())
        return self._period(
            max((n for known, n in periods if not (known and self._covers(known, n))), default=0)
        )

    def _sum(self, queue: Queue) -> Spent:
        days, total = self._period(queue.limits.work.period_days), Totals()
        for day in days:
            if day not in self._days:
                self._days[day] = by_queue(self._meter.days[day])
            add(total, self._days[day].get(queue.name, {}))
        return Spent(queue.name, days[0], days[-1], total)

    async def _read(self, day: str) -> bool:
        name = record_name(self.cluster.config.scheduler_names[0], day)
        reply = await self.cluster.send(Call("GET", CLUSTER_RECORD, name=name))
        if reply.transient:
            return False
        if not reply.ok and reply.status != 404:
            _log.warning("budgets leave out a day's usage", extra={"day": day, "cause": reply.message})
        self._days[day] = by_queue(rows_of(reply.decode(Record).days.get(day, ()))) if reply.ok else {}
        return True

    def _wake(self, lane: str, *, spent: bool) -> None:
        for unit in self.cluster.waiting(lane):
            failure = self.cluster.failure(unit.key)
            if failure and spent and failure.reason == SPENT:
                continue
            if failure is None or any(type(each.subject) is Budget for _, each in failure.unadmitted):
                self.cluster.wake(unit.key)
