"""Which waiter is retried next, once quota has been freed.

Freed quota goes down the line and stops when it is used up: waiters are picked one at a time, each by
what is left after the last. So a departure costs a few attempts however many queues could have borrowed.
"""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

from muster.framework import Cluster, Demands, Hold, Lending, Placement, Tier, Unit, Waiting
from muster_plugins.quota.admission import Admission
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.ledger import Account, QuotaLedger, usage_of
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.objects import NEVER
from muster_plugins.quota.order import Order
from muster_plugins.quota.policy import NO_QUEUE
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.subjects import Shortage, Victims
from muster_plugins.quota.tree import Tenant

# A failed search for victims may succeed after a change to any other queue, but seldom does, and is dear.
_SEARCHES_PER_SECOND, _SEARCH_BURST = 1, 64
_DISMISSAL_CREDIT = 1 / 16
_LANES_COMPARED = _ROOMS_REMEMBERED = 16
# A hold that lends in no other way keeps every other queue's new work from borrowing its quota.
_AGAINST_BORROWERS = Lending.OWN_QUEUE | Lending.ADMITTED | Lending.ENDS_IN_TIME
_WITHIN_QUEUE = Lending.HIGHER_IN_QUEUE | Lending.SCAVENGERS

_UNUSED = Account()
_QUEUE = attrgetter("queue")

# Shortages' pairs, whether they are exempt, the index of one pair, and the most that could be had of it.
_Room = tuple[tuple[Pair, ...], bool, int, float]


class _Fit(NamedTuple):
    """A queue's shortages that might be met. No unit of theirs comes before `bound` in line."""

    bound: tuple[Any, ...]
    queue: Queue
    pair: Pair
    amounts: dict[Shortage, float]


class _Turn(NamedTuple):
    tier: Tier
    units: tuple[Unit, ...]


class Retries:
    def __init__(
        self, cluster: Cluster, catalog: Catalog, ledger: QuotaLedger, admission: Admission, order: Order
    ) -> None:
        self._cluster = cluster
        self._catalog = catalog
        self._ledger = ledger
        self._admission = admission
        self._order = order
        # The roots of the trees in which quota has been freed.
        self._freed: dict[Tenant, None] = {}
        # By queue, until its usage or its waiters change.
        self._fits: dict[str, dict[_Room, _Fit | None]] = {}
        # Searches that are due at once; those that wait for credit; and whether more may be due since.
        self._own: dict[str, None] = {}
        self._searches: deque[Victims] = deque()
        self._eased = self._outgrown = False
        # By queue, the searches that have failed since they were last due.
        self._failed: dict[str, set[Hashable]] = {}
        self._credit, self._credited_at = float(_SEARCH_BURST), cluster.now()
        self._alarm = cluster.reconciler(_ring)

    def placement_changed(self, old: Placement | None, new: Placement | None) -> None:
        if freed := self._queue_of(old):
            self._freed[freed.root] = self._own[freed.name] = None
            self._failed.pop(freed.name, None)
        taker = self._queue_of(new)
        self._eased |= old is not None
        # Held room cannot be taken back, but the pod that has moved into it can. A newcomer takes only
        # what was free, but may make its queue's older pods into borrowers.
        self._outgrown |= bool(old and old.held_for) or bool(taker and taker.borrows(taker.usage))
        # The share of a cohort above some waiter has fallen.
        self._outgrown |= bool(freed and len(freed.path) > 2)

    def outdate(self, lane: str | None = None) -> None:
        if lane is None:
            self._fits.clear()
        elif self._fits:
            self._fits.pop(lane, None)

    def hold_changed(self, old: Hold, new: Hold | None) -> None:
        if new is not None and (old.quota, old.lends_to) == (new.quota, new.lends_to):
            return
        queue = self._catalog.forest.queues.get(old.standing.lane) if old.standing else None
        if queue := queue or next(filter(None, map(self._queue_of, old.placements)), None):
            self._freed[queue.root] = None
            self._outgrown |= bool(old.quota)

    def reordered(self, lane: str) -> None:
        """A waiter may have come to be ahead of one that the queue's quota is kept for."""
        queue = self._catalog.forest.queues.get(lane)
        if queue and self._cluster.timeline.quota_holds:
            self._freed[queue.root] = None

    def node_changed(self) -> None:
        self._eased = True

    def next(self, waiting: Waiting[Any]) -> Sequence[Unit]:
        if not (self._freed or self._own or self._searches or self._eased or self._outgrown):
            return ()
        by_type = waiting.demands.by(type)
        searches = by_type.get(Victims) or Demands()
        for root in list(self._freed):
            if Shortage in by_type and (best := self._first_to_fit(root, by_type[Shortage], waiting)):
                # A borrower would only take what a guarantee is about to reclaim.
                owed = best.tier is not Tier.NOMINAL and self._next_to_search(searches, waiting, True)
                return (owed,) if owed else best.units
            del self._freed[root]
        unit = self._next_to_search(searches, waiting, False)
        return (unit,) if unit else ()

    def _first_to_fit(
        self, root: Tenant, shortages: Demands[Shortage], waiting: Waiting[Any]
    ) -> _Turn | None:
        held, queues, by_queue = root.held, self._catalog.forest.queues, shortages.by(_QUEUE)
        if not root.keeps and all(root.available(pair) + held.get(pair, 0) <= 0 for pair in root.quota):
            return None
        owed, owed_to = self._owed(root)
        lent = self._lent_across_queues() if held else {}
        # Mostly a queue takes back its own quota, and then no borrower need be looked at.
        for borrowing in (False, True):
            lanes = []
            for name, of_queue in by_queue.items():
                queue = queues.get(name)
                if queue is None or queue.root is not root:
                    continue
                account = self._ledger.accounts.get(name, _UNUSED)
                for (pairs, exempt), alike in of_queue.by(_pairs).items():
                    for index, pair in enumerate(pairs):
                        own = queue.quota.get(pair, 0) - account.running.get(pair, 0)
                        if own <= 0 and not borrowing:
                            continue
                        # As if all held room that may be open to its units were.
                        room = queue.available(pair) + held.get(pair, 0)
                        if not exempt:
                            room -= max(0, held.get(pair, 0) - account.held.get(pair, 0) - lent.get(pair, 0))
                            room = max(
                                min(room, own), room - owed.get(pair, 0) + owed_to.get((name, pair), 0)
                            )
                        if room > 0 and (
                            fit := self._fitting(queue, alike, (pairs, exempt, index, room), waiting)
                        ):
                            lanes.append(fit)
            best = self._best(sorted(lanes, key=itemgetter(0)), waiting)
            if best and (borrowing or best.tier is Tier.NOMINAL):
                return best
        return None

    def _fitting(
        self, queue: Queue, alike: Demands[Shortage], key: _Room, waiting: Waiting[Any]
    ) -> _Fit | None:
        known = self._fits.setdefault(queue.name, {})
        if key not in known:
            pairs, _, index, room = key
            found = alike.fitting(_amount_at(index), {"amount": room}.__getitem__)
            amounts = {each: each.amounts[index][1] for each in found}
            fit = None
            if amounts:
                share = self._order.share_of(queue, {pairs[index]: min(amounts.values())})
                fit = _Fit((*share[:2], min(map(waiting.best_rank, found))), queue, pairs[index], amounts)
            # The shares of the cohorts above it change with other queues' usage.
            if len(queue.path) > 2:
                return fit
            if len(known) >= _ROOMS_REMEMBERED:
                known.clear()
            known[key] = fit
        return known[key]

    def _best(self, lanes: Sequence[_Fit], waiting: Waiting[Any]) -> _Turn | None:
        """A lane has its turn for the unit that borrows least, and its first unit takes it."""
        best, first, compared = None, dict[Queue, Unit](), 0
        place = partial(_place, waiting)
        for bound, queue, pair, amounts in lanes:
            if best and (best[0] <= bound or compared >= _LANES_COMPARED) and queue is not best[1]:
                continue
            units = [(unit, amount) for each, amount in amounts.items() for unit in waiting.untried(each)]
            having: Iterable[Unit] = (unit for unit, n in units if self._has_quota(unit, queue, pair, n))
            if queue.limits.by_past_usage:
                # There is a class for each user, so only the first few are looked at.
                units.sort(key=lambda each: place(each[0]))
                having = islice(having, _LANES_COMPARED)
            if fit := list(having):
                first[queue] = min([*fit, first.get(queue, fit[0])], key=place)
                shares = ((self._order.of(unit)[:2], unit) for unit in fit[:_LANES_COMPARED])
                share, least = min(shares, key=lambda each: (each[0], place(each[1])))
                key, compared = (*share, waiting.rank(first[queue])), compared + 1
                if best is None or key < best[0]:
                    best = key, queue, least
        if best is None:
            return None
        (tier, *_), queue, least = best
        # On its own, a first unit that borrows would let others take what its queue is guaranteed.
        alone = tier is not Tier.NOMINAL or self._order.of(first[queue]).tier is Tier.NOMINAL
        return _Turn(tier, (first[queue],) if alone else (first[queue], least))

    def _lent_across_queues(self) -> Usage:
        holds = (hold for hold in self._cluster.holds.values() if not _stays_in_queue(hold.lending))
        return usage_of(placement.pod for hold in holds for placement in hold.placements)

    def _owed(self, root: Tenant) -> tuple[Usage, dict[tuple[str, Pair], float]]:
        """What is held for lenders: in all, and for each."""
        queues, total, each = (
            self._catalog.forest.queues,
            defaultdict[Pair, float](int),
            defaultdict[tuple[str, Pair], float](int),
        )
        for hold in self._cluster.timeline.quota_holds.values():
            if hold.standing and hold.start is None and _bars_borrowers(hold.lending):
                queue = queues.get(hold.standing.lane)
                for pair, amount in hold.quota.items() if queue and queue.root is root else ():
                    total[pair] += amount
                    each[hold.standing.lane, pair] += amount
        return total, each

    def _has_quota(self, unit: Unit, queue: Queue, pair: Pair, amount: float) -> bool:
        timeline, room, own = self._cluster.timeline, queue.available(pair), 0.0
        for hold in timeline.usable(unit) if queue.root.held else ():
            lender = next(filter(None, map(self._queue_of, hold.placements)), None)
            if lender and lender.root is queue.root:
                lent = usage_of(placement.pod for placement in hold.placements).get(pair, 0)
                room, own = room + lent, own + lent * (lender is queue)
        if amount > room:
            return False
        borrows = not queue.within_quota({pair: amount - own})
        return amount + sum(self._admission.kept(queue, timeline.against(unit), pair, borrows)) <= room

    def _next_to_search(
        self, subjects: Demands[Victims], waiting: Waiting[Any], guarantees_only: bool
    ) -> Unit | None:
        by_queue = subjects.by(_QUEUE)
        for name in list(self._own):
            if unit := self._hopeful(by_queue.get(name, ()), waiting):
                return unit
            del self._own[name]
        now = self._cluster.now()
        self._credit = min(self._credit + (now - self._credited_at) * _SEARCHES_PER_SECOND, _SEARCH_BURST)
        self._credited_at = now
        while self._searches or (subjects and (self._eased or self._outgrown)):
            if self._credit < 1:
                self._alarm.mark(None, 1 / _SEARCHES_PER_SECOND)
                return None
            if not self._searches:
                due = (each for each in subjects if self._outgrown or each.had_candidates)
                self._searches.extend(sorted(filter(self._may_find, due), key=self._borrows))
                self._eased = self._outgrown = False
                self._failed.clear()
                self._credit -= len(subjects) > _SEARCH_BURST
            elif guarantees_only and self._borrows(self._searches[0]):
                return None
            elif unit := self._hopeful([self._searches[0]], waiting):
                self._credit -= 1
                return unit
            else:
                self._searches.popleft()
                self._credit -= _DISMISSAL_CREDIT
        self._eased = self._outgrown = False
        return None

    def _hopeful(self, subjects: Iterable[Victims], waiting: Waiting[Any]) -> Unit | None:
        def in_vain(subject: Victims, unit: Unit) -> bool:
            queue, frees_in_vain = (
                self._catalog.forest.queues[subject.queue],
                self._admission.would_free_in_vain,
            )
            if not subject.requests or (queue.root.held and self._cluster.timeline.usable(unit)):
                return False
            return all(
                all(amount <= queue.available(pair) for pair, amount in request)
                or frees_in_vain(queue, unit, dict(request))
                for request in subject.requests
            )

        likely = ((e, unit) for e in subjects if self._may_find(e) for unit in self._unsearched(e, waiting))
        hopeful = (unit for each, unit in likely if not in_vain(each, unit))
        return min(hopeful, key=partial(_place, waiting), default=None)

    def _unsearched(self, subject: Victims, waiting: Waiting[Any]) -> Iterable[Unit]:
        """Each user has classes of their own, but the same victims unless holds tell users apart."""
        timeline, untried = self._cluster.timeline, waiting.untried(subject)
        if not (untried and self._catalog.forest.queues[subject.queue].limits.by_past_usage):
            return untried

        def search(unit: Unit) -> Hashable:
            usable = frozenset(each for hold in timeline.usable(unit) for each in hold.placements)
            return waiting.cause(unit), usable, frozenset(hold.owner for hold in timeline.against(unit))

        failed = self._failed.setdefault(subject.queue, set())
        failed.update(map(search, waiting.tried(subject)))
        return (unit for unit in untried if search(unit) not in failed)

    def _borrows(self, subject: Victims) -> bool:
        queue = self._catalog.forest.queues.get(subject.queue)
        within = (queue and queue.within_quota(dict(request)) for request in subject.requests)
        return bool(subject.requests) and not any(within)

    def _may_find(self, subject: Victims) -> bool:
        """False if it could evict only other queues' work, and has too high a share for that."""
        queue = self._catalog.forest.queues.get(subject.queue)
        if queue is None:
            return False
        if not subject.requests:
            # With no policy to preempt by, only work with no queue can go.
            return queue.spec.preemption.enabled or self._cluster.running.lowest(NO_QUEUE) < math.inf
        reclaims = queue.spec.preemption.reclaim_within_cohort != NEVER
        # Its queue's held room may be open to it.
        held = account.held if (account := self._ledger.accounts.get(queue.name)) else {}
        least = ({pair: n - held.get(pair, 0) for pair, n in request} for request in subject.requests)
        return reclaims and any(_outranks(queue, request) for request in least)

    def _queue_of(self, placement: Placement | None) -> Queue | None:
        stamp = stamp_of(placement.pod.shape) if placement else None
        return self._catalog.forest.queues.get(stamp.cluster_queue) if stamp else None


def _place(waiting: Waiting[Any], unit: Unit) -> tuple[tuple[float, ...], Any]:
    """Within its lane."""
    return () if unit.admission else unit.standing.precedence, waiting.rank(unit)


def _outranks(queue: Queue, request: Usage) -> bool:
    """Whether some rival in the tree may have a higher share, or the request is in part a guarantee."""
    if any(queue.within_quota({pair: amount}) for pair, amount in request.items()):
        return True
    for tenant in queue.path[:-1]:
        assert tenant.parent is not None
        if tenant.share_after(request) < tenant.parent.highest_share():
            return True
        request = tenant.passed_up(request)
    return False


def _pairs(shortage: Shortage) -> tuple[tuple[Pair, ...], bool]:
    return tuple(pair for pair, _ in shortage.amounts), shortage.exempt


@cache
def _amount_at(index: int) -> Callable[[Shortage], tuple[tuple[str, float]]]:
    return lambda shortage: (("amount", shortage.amounts[index][1]),)


@cache
def _bars_borrowers(lending: Lending | None) -> bool:
    return lending is not None and lending in _AGAINST_BORROWERS


@cache
def _stays_in_queue(lending: Lending | None) -> bool:
    return lending is not None and lending in _WITHIN_QUEUE


async def _ring(_: None) -> None:
    """The core asks for the next retry whenever it has been woken."""
