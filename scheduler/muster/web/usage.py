"""Each ClusterQueue's usage over time: by the minute as this process saw it, and by day from the account."""

import asyncio
from array import array
from collections.abc import Awaitable, Callable, Mapping

from muster.core.engine import Engine
from muster.model.calls import Call, Reply
from muster.web.query import Json
from muster.web.queues import quota_report
from muster.web.turns import Steps, Turns
from muster_plugins.quota.catalog import Queue
from muster_plugins.quota.usage.records import (
    ACCOUNT,
    CLUSTER_RECORD,
    Entry,
    Record,
    Totals,
    by_queue,
    day_of,
    record_name,
    rows_of,
)

Send = Callable[[Call], Awaitable[Reply]]

SAMPLE_SECONDS = 60
_SAMPLES = 24 * 60
_OUTLINE_POINTS = 60
_DAYS = 30
_RETRY_SECONDS = 60


class Samples:
    """The last day. A series has a value for each of the latest times, back to when it began."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._times = array("d")
        # By ClusterQueue, and then by resource over all flavors. The key "" is for the units in line.
        self._series: dict[str, dict[str, array[float]]] = {}

    def take(self) -> Steps[None]:
        report, taken = quota_report(self._engine), dict[str, dict[str, float]]()
        for queue in list(report.tenants()) if report else ():
            if report and isinstance(queue, Queue):
                used = taken[queue.name] = dict.fromkeys((resource for _, resource in queue.quota), 0.0)
                for (_, resource), amount in report.account(queue.name).running.items():
                    used[resource] = used.get(resource, 0) + amount
                used[""] = sum(report.pending(queue.name).values())
                yield
        _push(self._times, self._engine.timers.now())
        before, self._series = self._series, {}
        for name, used in taken.items():
            known = before.get(name, {})
            self._series[name] = {key: _push(known.get(key) or array("f"), n) for key, n in used.items()}

    def of(self, queue: str) -> Json:
        series = {key: values.tolist() for key, values in self._series.get(queue, {}).items()}
        waiting = series.pop("", [])
        return {"times": self._times.tolist(), "every": SAMPLE_SECONDS, "used": series, "waiting": waiting}

    def outline(self, queue: str, resource: str) -> list[float]:
        """A few samples, evenly spaced, and ending with the latest."""
        values = self._series.get(queue, {}).get(resource) or array("f")
        return values[:: -(len(values) // _OUTLINE_POINTS + 1)].tolist()[::-1]


def _push(values: "array[float]", value: float) -> "array[float]":
    values.append(value)
    del values[:-_SAMPLES]
    return values


class Days:
    """The account is watched. The records of days that have left it are read once, as they never change."""

    def __init__(self, engine: Engine, send: Send | None) -> None:
        self._engine = engine
        self._send = send
        self._scheduler = engine.config.scheduler_names[0]
        # By date and then by ClusterQueue.
        self._closed: dict[str, Mapping[str, Totals]] = {}
        self._reading: asyncio.Task[None] | None = None
        self._next_read = 0.0
        self._problem = ""

    async def of(self, queue: str, turns: Turns) -> Json:
        now = self._engine.timers.now()
        dates = [day_of(now, -back) for back in reversed(range(_DAYS))]
        account = self._engine.cluster.objects(ACCOUNT).get(self._scheduler)
        still_open = await turns.run(_by_queue(account.days if account else {}))
        # A day may come into the account after it was found to have no record.
        self._closed = {
            date: self._closed[date] for date in (self._closed.keys() & dates) - still_open.keys()
        }
        missing = [date for date in dates[:-1] if date not in still_open and date not in self._closed]
        if missing and self._send and self._reading is None and now >= self._next_read:
            self._reading = asyncio.create_task(self._read(self._send, missing, turns))
        if self._reading:
            # A slow API server must not hold up the rest of the answer.
            await asyncio.wait([self._reading], timeout=1)
        days = {**self._closed, **still_open}
        hours = [
            {resource: seconds / 3600 for resource, seconds in days.get(date, {}).get(queue, {}).items()}
            for date in dates
        ]
        return {
            "dates": dates,
            "resourceHours": hours,
            "problem": self._problem,
            "reading": bool(self._reading),
        }

    def close(self) -> None:
        if self._reading:
            self._reading.cancel()

    async def _read(self, send: Send, dates: list[str], turns: Turns) -> None:
        try:
            for date in reversed(dates):
                reply = await send(Call("GET", CLUSTER_RECORD, name=record_name(self._scheduler, date)))
                if not reply.ok and reply.status != 404:
                    self._problem = f"Earlier days cannot be read: {reply.message}"
                    self._next_read = self._engine.timers.now() + _RETRY_SECONDS
                    return
                stored = await turns.run(_by_queue(reply.decode(Record).days if reply.ok else {}))
                self._closed[date] = stored.get(date, {})
            self._problem = ""
        finally:
            self._reading = None


def _by_queue(days: Mapping[str, tuple[Entry, ...]]) -> Steps[dict[str, Mapping[str, Totals]]]:
    summed: dict[str, Mapping[str, Totals]] = {}
    for date, entries in days.items():
        summed[date] = by_queue(rows_of(entries))
        yield
    return summed
