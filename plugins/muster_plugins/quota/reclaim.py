"""Preemption for a unit that has a queue, whether it lacks quota or only room on nodes."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any

from muster.framework import Attempt, Cause, Clearance, Mask, Member, Plan, Plugin, Pod, Rejection, Unit
from muster_plugins.quota.admission import WITHHELD, Admission, Terms, own_room
from muster_plugins.quota.assignments import Assignment
from muster_plugins.quota.candidates import Candidates, Strategy, Wanted
from muster_plugins.quota.catalog import Queue
from muster_plugins.quota.ledger import QuotaLedger, add_usage
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.objects import NEVER
from muster_plugins.quota.roster import NO_QUEUE, Roster, Running
from muster_plugins.quota.subjects import Victims

_MAX_ASSIGNMENTS = 8
# How many sets of nodes are aimed at when victims taken in their usual order leave no node clear.
_MAX_AIMS = 4
_MAX_REMOVED_TO_AIM = 10_000

Outcome = Clearance | Rejection | None


class Reclaim:
    def __init__(
        self,
        plugin: Plugin[Any],
        ledger: QuotaLedger,
        admission: Admission,
        roster: Roster,
        strategies: Sequence[Strategy],
    ) -> None:
        self._plugin = plugin
        self._cluster = plugin.cluster
        self._admission = admission
        self._ledger = ledger
        self._roster = roster
        self._strategies = strategies if plugin.cluster.config.quotas.fair_sharing else ()
        # When a disruption budget first kept each unit from its queue's guarantee.
        self._blocked_since: dict[str, float] = {}

    def forget(self, unit_key: str) -> None:
        self._blocked_since.pop(unit_key, None)
        self._admission.resigned.discard(unit_key)

    async def remedy(self, attempt: Attempt) -> bool:
        unit, failure = attempt.unit, attempt.failure
        if self._cluster.disruption.under_way(attempt):
            return True
        refusals = [rejection for name, rejection in failure.unadmitted if name == self._plugin.name]
        helpable = failure.helpable is not None and bool(failure.helpable.any())
        willing = all(pod.shape.spec.preemption_policy != NEVER for pod in unit.pods)
        withheld = WITHHELD in refusals
        if willing and (helpable or any(rejection.preemption_helps for rejection in refusals)):
            try:
                if await self._preempt(attempt, withheld, helpable):
                    return True
            finally:
                self._admission.terms.pop(unit.key, None)
        if withheld and attempt.current:
            self._admission.resigned.add(unit.key)
            self._cluster.wake(unit.key)
        return withheld

    async def _preempt(self, attempt: Attempt, withheld: bool, lacks_nodes: bool) -> bool:
        unit = attempt.unit
        queue = self._admission.queue_for(unit)
        # With no policy to preempt by, only work with no queue can go, and that frees no quota.
        if isinstance(queue, Rejection) or not (queue.spec.preemption.enabled or lacks_nodes):
            return False
        blocked: Rejection | None = None
        had_candidates = False
        may_evict = queue.spec.preemption.enabled or self._roster.placements(NO_QUEUE)
        for flavors, request in self.requests(attempt, queue) if may_evict else ():
            if withheld:
                self._admission.terms[unit.key] = Terms(flavors, may_borrow=True)
                if attempt.place():
                    continue
            candidates = Candidates(self._ledger, self._roster, unit, queue, request)
            hunt = Hunt(attempt, self._plugin, self._admission, candidates, flavors, self._strategies)
            found, force = await hunt.run(), False
            if isinstance(found, Rejection) and attempt.current:
                blocked = blocked or found
                if force := self._overdue(attempt, candidates):
                    candidates.spare_own = True
                    found = await hunt.run(force=True)
            if not attempt.current:
                return False
            if isinstance(found, Clearance):
                self._cluster.disruption.preempt(attempt, found, _causes(unit, candidates, force))
                return True
            had_candidates = had_candidates or hunt.had_candidates
        if blocked is None:
            self._blocked_since.pop(unit.key, None)
        demand = unit.need, frozenset(Counter(frozenset(p.shape.requests.items()) for p in unit.pods).items())
        message = f"Preemption is blocked: {blocked.message}." if blocked else ""
        attempt.note(self._plugin, Rejection(message, subject=Victims(queue.name, had_candidates, demand)))
        return False

    def requests(self, attempt: Attempt, queue: Queue) -> list[tuple[tuple[str, ...], Usage]]:
        """The flavors that the unit could ever have and its least request in each, guarantees first."""
        unit, last = attempt.unit, self._admission.last
        members, need = (
            (last[1][:2]) if last and last[0] == unit.key else ([*map(Member, unit.pods)], unit.need)
        )
        sets = self._admission.pod_sets(queue, unit, members, need)
        if isinstance(sets, Rejection):
            return []
        reachable = islice(self._admission.assignments(sets, need, queue.ceiling), _MAX_ASSIGNMENTS)
        requests = [(assignment.flavors, _least_request(assignment, need)) for assignment in reachable]
        with attempt.what_if():
            return sorted(requests, key=lambda entry: not queue.within_quota(entry[1]))

    def _overdue(self, attempt: Attempt, candidates: Candidates) -> bool:
        """Whether a budget has stood in the way of the queue's guarantee for long enough."""
        with attempt.what_if():
            if not candidates.queue.within_quota(candidates.request):
                return False
        now = self._cluster.now()
        due = self._blocked_since.setdefault(attempt.unit.key, now)
        due += self._cluster.config.quotas.reclaim_timeout_seconds
        if now < due:
            attempt.retry_at(due)
        return now >= due


class Hunt:
    """The search for victims in one choice of flavors."""

    def __init__(
        self,
        attempt: Attempt,
        plugin: Plugin[Any],
        admission: Admission,
        candidates: Candidates,
        flavors: tuple[str, ...],
        strategies: Sequence[Strategy],
    ) -> None:
        self._attempt = attempt
        self._cluster = plugin.cluster
        self._admission = admission
        self._candidates = candidates
        self._queue, self._request = candidates.queue, candidates.request
        self._flavors = flavors
        # Empty for the classic rules.
        self._strategies = strategies
        self._may_borrow = True
        self._quota_was_freed = False
        self.had_candidates = False

    async def run(self, *, force: bool = False) -> Outcome:
        blocked = None
        for may_borrow in self._passes():
            self._may_borrow = may_borrow
            self._admission.terms[self._attempt.unit.key] = Terms(self._flavors, self._may_borrow)
            with self._attempt.what_if():
                if next(self._victims(), None) is None:
                    continue
            self.had_candidates, self._quota_was_freed = True, False
            search = self._cluster.disruption.search
            found = await search(self._attempt, self._victims, force=force)
            left = self._cluster.nodes.usable.copy()
            for _ in range(_MAX_AIMS if found is None and self._quota_was_freed else 0):
                await self._cluster.sleep(0)
                stale = not self._attempt.current or len(left) != self._cluster.nodes.size
                if stale or (aim := self._aim(left)) is None:
                    break
                found = await search(self._attempt, partial(self._victims, aim), force=force)
                if found is not None:
                    break
                left[[placement.row for placement in aim.placements]] = False
            if isinstance(found, Clearance) and self._candidates.would_be_undone(found):
                found = None
            if isinstance(found, Clearance) or not self._attempt.current:
                return found
            blocked = blocked or found
        return blocked

    def _passes(self) -> tuple[bool, ...]:
        if self._strategies:
            return (True,)
        queue, candidates = self._queue, self._candidates
        with self._attempt.what_if():
            short = self._short(may_borrow=True)
            entitled = (
                all(self._request[pair] <= queue.quota[pair] for pair in short)
                or (len(queue.path) > 2 and candidates.fits_subtree(short, queue.path[-2]))
                or queue.spec.preemption.borrow_within_cohort.policy != NEVER
            )
            return candidates.classic_passes(short or self._request) if entitled else ()

    def _short(self, *, may_borrow: bool) -> list[Pair]:
        queue = self._queue
        return [
            pair
            for pair, amount in self._request.items()
            if amount > (queue.available(pair) if may_borrow else own_room(queue, pair))
        ]

    def _victims(self, aim: Plan | None = None) -> Iterator[Pod]:
        """First those in the way of the aim, then those who free quota, then those who free only nodes."""
        if aim is not None:
            in_the_way = self._in_the_way(aim)
            yield from (running.pod for running in self._candidates.unqueued(in_the_way))
            yield from self._queued(self._short(may_borrow=self._may_borrow) or self._request, in_the_way)
        if short := self._short(may_borrow=self._may_borrow):
            for pod in self._queued(short, lambda running: any(map(running.usage.get, short))):
                yield pod
                if not self._short(may_borrow=self._may_borrow):
                    break
            else:
                return
        self._quota_was_freed = True
        yield from (running.pod for running in self._candidates.unqueued(self._on_usable_node))
        yield from self._queued(self._request, self._on_usable_node)

    def _queued(self, pairs: Collection[Pair], wanted: Wanted) -> Iterator[Pod]:
        if self._strategies:
            order = self._candidates.fair(pairs, wanted, self._strategies)
        else:
            order = self._candidates.classic(pairs, wanted, may_borrow=self._may_borrow)
        return (running.pod for running in order)

    def _on_usable_node(self, running: Running) -> bool:
        return bool(self._cluster.nodes.usable[running.placement.row])

    def _aim(self, nodes: Mask) -> Plan | None:
        """Where the unit would go if borrowers had no guarantee. Packing makes those the cheapest nodes."""
        candidates = self._candidates
        with self._attempt.what_if() as what_if:
            queues = [*candidates.borrowers(self._request), self._queue]
            lines = [candidates.unqueued(self._on_usable_node)]
            lines += (candidates.of(queue, self._on_usable_node) for queue in queues)
            for running in list(islice((each for line in lines for each in line), _MAX_REMOVED_TO_AIM)):
                what_if.remove(running.placement)
            return self._attempt.place(nodes)

    def _in_the_way(self, aim: Plan) -> Wanted:
        planned: dict[int, list[Pod]] = {}
        for placement in aim.placements:
            planned.setdefault(placement.row, []).append(placement.pod)

        def in_the_way(running: Running) -> bool:
            row = running.placement.row
            pods = planned.get(row, ())
            # Taking more than a node needs would use up what may be taken from the borrower.
            kinds = {pod.shape: pod for pod in pods}.values()
            return any(self._cluster.copies(pod)[row] < len(pods) for pod in kinds)

        return in_the_way


def _least_request(assignment: Assignment, need: int) -> Usage:
    request: Usage = {}
    for choices, count in zip(assignment.choices, assignment.counts, strict=True):
        for choice in choices:
            add_usage(request, choice.usage, min(count, need))
        need -= min(count, need)
    return request


def _causes(unit: Unit, candidates: Candidates, force: bool) -> Callable[[Pod], Cause]:
    """Another tenant's pods are not named: only the queue is."""
    queue = candidates.queue.name

    def cause(victim: Pod) -> Cause:
        first = unit.pods[0]
        whom = f"{first.key} in " if victim.namespace == first.namespace else ""
        return Cause(
            candidates.reason(victim), f"Preempted to make room for {whom}ClusterQueue {queue}", force
        )

    return cause
