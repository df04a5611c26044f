"""Counts resource-seconds in memory: by day, and as recent usage that fades with the half-life."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping

from muster.framework import Cluster, Placement, Shape
from muster_plugins.quota.ledger import charge_of, user_of
from muster_plugins.quota.sharing import Part, Users, parts_of
from muster_plugins.quota.usage.records import (
    DAY_SECONDS,
    Payer,
    Rows,
    StoredAccount,
    Totals,
    add,
    by_queue,
    day_of,
    rows_of,
)

TICK_SECONDS = 30
# Recent usage is forgotten below this, in resource-seconds.
_NEGLIGIBLE = 0.01


class Tally:
    """Of a user in a LocalQueue, of a LocalQueue, or of a ClusterQueue."""

    __slots__ = ("at", "granted", "recent", "running", "score")

    def __init__(self, at: float) -> None:
        # In the scheduler's whole units, so that they come back to exactly nothing.
        self.running: dict[str, float] = {}
        # What runs, and the room that is held for admitted work.
        self.granted: dict[str, float] = {}
        self.recent: Totals = {}
        # It is counted up to this time.
        self.at = at
        # Fair share keeps its figure here until the tally changes.
        self.score: float | None = None


class Meter:
    def __init__(self, cluster: Cluster, ticked: Callable[[float], None]) -> None:
        """`ticked` is told whenever all tallies have been brought up to date, and over how many seconds."""
        self._cluster = cluster
        self._ticked = ticked
        self._half_life = cluster.config.quotas.usage_half_life_seconds
        self.interval = min(TICK_SECONDS, max(1, self._half_life / 4))
        self.tallies: dict[Payer, Tally] = {}
        # For each placement that is counted, whether it runs.
        self._counted: dict[Placement, bool] = {}
        # By date, the days that are not yet stored for good; and for each, the namespaces that changed.
        self.days: dict[str, Rows] = {}
        self.changed: dict[tuple[str, str], None] = {}
        # By ClusterQueue.
        self._today: dict[str, Totals] = {}
        self._since_start: dict[str, Totals] = {}
        # All is counted up to this time. Only a leader counts.
        self.through = cluster.now()
        self.today = day_of(self.through)
        self.counting = False
        self._claims = Users()

    @property
    def busy(self) -> bool:
        return bool(self._counted)

    @property
    def midnight(self) -> float:
        return (self.through // DAY_SECONDS + 1) * DAY_SECONDS

    def placed(self, placement: Placement) -> None:
        """For one that is charged to a queue."""
        cluster = self._cluster
        if placement.held_for and not ((hold := cluster.holds.get(placement.held_for)) and hold.claim_key):
            return
        runs = self._counted[placement] = not placement.held_for and placement.pod.uid in cluster.pods
        self._change(placement.pod.shape, 1, runs, cluster.now())

    def gone(self, placement: Placement) -> None:
        if (runs := self._counted.pop(placement, None)) is not None:
            self._change(placement.pod.shape, -1, runs, self._cluster.now())

    def show(self, stored: StoredAccount) -> None:
        """Take what the leader has counted, in place of what was known."""
        self.days, self._today = {}, {}
        self._reset(stored.through)
        for tally in self.tallies.values():
            tally.recent = {}
        self.add(stored)
        self._forget_idle()

    def add(self, stored: StoredAccount) -> None:
        """Its time must not overlap with what is counted here."""
        for day, entries in stored.days.items():
            for payer, used in rows_of(entries).items():
                add(self.days.setdefault(day, {}).setdefault(payer, {}), used)
        self._today = by_queue(self.days.get(self.today, {}))
        left = self.left_after(max(0, self.through - stored.through))
        for payer, used in rows_of(stored.recent).items():
            for level in _levels(payer):
                tally = self._tally(level)
                add(tally.recent, used, left)
                tally.score = None

    def begin(self, stored: StoredAccount) -> None:
        """Count on from where the last leader's write ends, for the pods that still run."""
        now = self._cluster.now()
        self.show(stored)
        pods = sorted(
            (placement.pod for placement, runs in self._counted.items() if runs),
            key=lambda pod: pod.started or now,
        )
        for pod in pods:
            self._change(pod.shape, -1, True, now)
        self.counting = True
        for pod in pods:
            self._change(pod.shape, 1, True, min(pod.started or now, now))
        self.tick(now)
        # The last leader's metric has had some of that.
        self._since_start.clear()
        self.changed = {(day, payer.namespace): None for day, rows in self.days.items() for payer in rows}

    def tick(self, now: float) -> None:
        seconds = now - self.through
        if seconds <= 0:
            return
        while self.through < now:
            until = min(now, midnight := self.midnight)
            for payer, tally in self.tallies.items():
                self._count(payer, tally, until)
            self.through = until
            if until == midnight:
                self.today, self._today = day_of(until), {}
        self._forget_idle()
        self._ticked(seconds)

    def left_after(self, seconds: float) -> float:
        """The part of recent usage that is left."""
        return float(0.5 ** (seconds / self._half_life))

    def faded(self, seconds: float) -> float:
        """What steady use over so many seconds counts for at their end."""
        rate = math.log(2) / self._half_life
        return -math.expm1(-rate * seconds) / rate

    def recent(self) -> Rows:
        return {payer: dict(t.recent) for payer, t in self.tallies.items() if payer.user and t.recent}

    def used_today(self, queue: str) -> Totals:
        return self._up_to_now(queue, self._today)

    def since_start(self) -> Iterator[tuple[str, Totals]]:
        running = (payer.cluster_queue for payer in self.tallies if not payer.namespace and self.counting)
        for queue in dict.fromkeys([*self._since_start, *running]):
            yield queue, self._up_to_now(queue, self._since_start)

    def _up_to_now(self, queue: str, counted: Mapping[str, Totals]) -> Totals:
        total = dict(counted.get(queue, {}))
        if self.counting and (tally := self.tallies.get(Payer(queue))):
            add(total, in_cores(tally.running), max(0, self._cluster.now() - tally.at))
        return total

    def _change(self, shape: Shape, sign: int, runs: bool, now: float) -> None:
        if self.counting and (now >= self.through + 2 * self.interval or now >= self.midnight):
            self.tick(now)
        levels, parts = _payers_of(shape)
        usage = charge_of(shape)[1]
        for payer in levels:
            tally = self._tally(payer)
            if self.counting and runs:
                self._count(payer, tally, now)
            tally.score = None
            for which, total in enumerate((tally.granted, tally.running) if runs else (tally.granted,)):
                own = self._claims.change((payer, which), usage, parts, sign) if parts else usage
                for (_, resource), amount in own.items():
                    if after := total.get(resource, 0) + sign * amount:
                        total[resource] = after
                    else:
                        total.pop(resource, None)
            if not (tally.granted or tally.recent):
                del self.tallies[payer]

    def _count(self, payer: Payer, tally: Tally, until: float) -> None:
        seconds = until - tally.at
        if seconds <= 0:
            return
        left = self.left_after(seconds)
        tally.at, tally.score = until, None
        tally.recent = {name: n * left for name, n in tally.recent.items() if n * left > _NEGLIGIBLE}
        if not tally.running:
            return
        running = in_cores(tally.running)
        add(tally.recent, running, self.faded(seconds))
        if payer.user:
            add(self.days.setdefault(self.today, {}).setdefault(payer, {}), running, seconds)
            self.changed[self.today, payer.namespace] = None
        elif not payer.namespace:
            for totals in (self._today, self._since_start):
                add(totals.setdefault(payer.cluster_queue, {}), running, seconds)

    def _tally(self, payer: Payer) -> Tally:
        if (tally := self.tallies.get(payer)) is None:
            tally = self.tallies[payer] = Tally(self.through)
        return tally

    def _reset(self, through: float) -> None:
        self.through, self.today = through, day_of(through)
        for tally in self.tallies.values():
            tally.at, tally.score = through, None

    def _forget_idle(self) -> None:
        self.tallies = {payer: each for payer, each in self.tallies.items() if each.granted or each.recent}


def in_cores(amounts: Mapping[str, float]) -> Totals:
    return {name: amount / 1000 if name == "cpu" else amount for name, amount in amounts.items()}


def _levels(payer: Payer) -> tuple[Payer, ...]:
    return payer, payer._replace(user=""), Payer(payer.cluster_queue)


def _payers_of(shape: Shape) -> tuple[Iterable[Payer], tuple[Part, ...]]:
    known: tuple[Iterable[Payer], tuple[Part, ...]] | None = shape.derived.get(Payer)
    if known is None:
        stamp, _ = charge_of(shape)
        payer = Payer(stamp.cluster_queue, shape.namespace, stamp.local_queue, user_of(shape))
        known = shape.derived[Payer] = _levels(payer), parts_of(stamp, shape.namespace)
    return known
