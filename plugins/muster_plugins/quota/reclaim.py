"""Preemption for a unit that has a queue, whether it lacks quota or only room on nodes."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from muster.framework import Attempt, Cause, Cluster, Option, Plugin, Pod, PreemptionPlan, Rejection, Unit
from muster_plugins.quota.admission import TERMS, WITHHELD, Admission, Terms
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.ledger import QuotaLedger
from muster_plugins.quota.limits import Usage
from muster_plugins.quota.objects import NEVER
from muster_plugins.quota.policy import NO_QUEUE, WHY, QuotaPolicy, Strategy
from muster_plugins.quota.subjects import Victims

Requests = list[tuple[Option, Usage]]


class Reclaim:
    def __init__(
        self,
        plugin: Plugin[Any],
        catalog: Catalog,
        ledger: QuotaLedger,
        admission: Admission,
        strategies: Sequence[Strategy],
    ) -> None:
        self._plugin = plugin
        self._cluster = plugin.cluster
        self._admission = admission
        self._catalog = catalog
        self._ledger = ledger
        self._policy = partial(QuotaPolicy, catalog, ledger)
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
        lacks_nodes = failure.helpable is not None and bool(failure.helpable.any())
        withheld = WITHHELD in refusals
        queue = self._admission.queue_for(unit)
        if isinstance(queue, Queue) and (lacks_nodes or any(each.preemption_helps for each in refusals)):
            requests = self._requests(attempt, queue)
            willing = all(pod.shape.spec.preemption_policy != NEVER for pod in unit.pods)
            # With no policy to preempt by, only work with no queue can go, and that frees no quota.
            able = queue.spec.preemption.enabled or lacks_nodes
            if willing and able and await self._preempt(attempt, queue, requests, withheld):
                return True
        if withheld and attempt.current:
            self._admission.resigned.add(unit.key)
            self._cluster.wake(unit.key)
        return withheld

    def _requests(self, attempt: Attempt, queue: Queue) -> Requests:
        """The unit's least request in each choice of flavors, guarantees first. Sets `failure.quota`."""
        options = [option for option in attempt.options() if TERMS in option.notes]
        with attempt.what_if():
            requests = [(each, self._ledger.request_of(m.pod for m in each.members)) for each in options]
            short = [{p: n for p, n in request.items() if n > queue.available(p)} for _, request in requests]
            owed = [each for each in short if each and queue.within_quota(each)]
            attempt.failure.quota = {pair: n for each in owed or short for pair, n in each.items()}
            attempt.failure.guaranteed = bool(owed)
            return sorted(requests, key=lambda entry: not queue.within_quota(entry[1]))

    async def _preempt(self, attempt: Attempt, queue: Queue, requests: Requests, withheld: bool) -> bool:
        cluster, unit = self._cluster, attempt.unit
        blocked: Rejection | None = None
        had_candidates = False
        await cluster.running.catch_up()
        within, lowest = queue.spec.preemption.within_cluster_queue, cluster.running.lowest(queue.name)
        has_own_victims = within != NEVER and lowest < unit.standing.priority + (within != "LowerPriority")
        for option, request in requests:
            if withheld and attempt.place(None, {TERMS: option.notes[TERMS]}):
                continue
            if not has_own_victims:
                with attempt.what_if():
                    if self._admission.would_free_in_vain(queue, unit, request):
                        continue
            for policy in self._policies(attempt, queue, request, option.notes[TERMS]):
                if not attempt.current or self._catalog.forest.queues.get(queue.name) is not queue:
                    return False
                lanes = (lane for lane in policy.lanes if lane != NO_QUEUE or not policy.short)
                evictable = any(cluster.running.lowest(lane) < policy.lanes[lane] for lane in lanes)
                if not (evictable or (policy.guaranteed and self._outranks_a_preemptor(unit))):
                    continue
                had_candidates = True
                found = await cluster.disruption.make_room(attempt, option, policy)
                if isinstance(found, Rejection) and attempt.current:
                    blocked = blocked or found
                    if self._overdue(attempt, queue, request):
                        policy.force = True
                        policy.lanes = {lane: n for lane, n in policy.lanes.items() if lane != queue.name}
                        found = await cluster.disruption.make_room(attempt, option, policy)
                if isinstance(found, PreemptionPlan) and attempt.current:
                    cluster.disruption.preempt(attempt, found, _causes(cluster, unit, queue, policy))
                    return True
        if blocked is None:
            self._blocked_since.pop(unit.key, None)
        demand = unit.need, frozenset(Counter(frozenset(p.shape.requests.items()) for p in unit.pods).items())
        message = f"Preemption is blocked: {blocked.message}." if blocked else ""
        by_share = self._strategies and attempt.failure.helpable is None and not has_own_victims
        asked = tuple(tuple(request.items()) for _, request in requests) if by_share else ()
        attempt.note(
            self._plugin, Rejection(message, subject=Victims(queue.name, had_candidates, demand, asked))
        )
        return False

    def _outranks_a_preemptor(self, unit: Unit) -> bool:
        """One with no queue. Its victims' room is better taken over now than by evicting it later."""
        holds = self._cluster.timeline.usable(unit)
        return any(hold.nominate and hold.standing and not hold.standing.lane for hold in holds)

    def _policies(
        self, attempt: Attempt, queue: Queue, request: Usage, terms: Terms
    ) -> Iterator[QuotaPolicy]:
        """One for each search, in the order in which they are tried."""

        def policy(may_borrow: bool, strategies: Sequence[Strategy] = ()) -> QuotaPolicy:
            with attempt.what_if():
                return self._policy(
                    attempt.unit, queue, request, Terms(terms.flavors, may_borrow), strategies
                )

        borrowing = policy(True, self._strategies[:1])
        if self._strategies:
            yield borrowing
            if borrowing.refused_as_unfair and len(self._strategies) > 1:
                yield policy(True, self._strategies)
            return
        with attempt.what_if():
            passes = self._classic_passes(queue, request, borrowing)
        yield from (borrowing if may_borrow else policy(False) for may_borrow in passes)

    def _classic_passes(self, queue: Queue, request: Usage, policy: QuotaPolicy) -> tuple[bool, ...]:
        """Whether the unit may borrow, for each search in turn."""
        short, lowest = {pair: request[pair] for pair in policy.short}, self._cluster.running.lowest
        takes_while_borrowing = queue.spec.preemption.borrow_within_cohort.policy != NEVER
        within_cohort = len(queue.path) > 2 and queue.height_of(short) < len(queue.path) - 1
        if not (takes_while_borrowing or within_cohort or all(n <= queue.quota[p] for p, n in short.items())):
            return ()
        pairs, queues = short or request, self._catalog.forest.queues
        lanes = (lane for lane, below in policy.lanes.items() if lowest(lane) < below)
        others = [queues[name] for name in lanes if name not in (NO_QUEUE, queue.name)]
        others = [other for other in others if other.borrows(pairs)]
        if not others:
            return (True,)
        if not takes_while_borrowing:
            if any(queue.usage.get(pair, 0) >= queue.quota[pair] for pair in pairs):
                return (True,)
            if not any(policy.has_better_claim(pairs, other) for other in others):
                return False, True
        return True, False

    def _overdue(self, attempt: Attempt, queue: Queue, request: Usage) -> bool:
        """Whether a budget has stood in the way of the queue's guarantee for long enough."""
        with attempt.what_if():
            if not queue.within_quota(request):
                return False
        now = self._cluster.now()
        due = self._blocked_since.setdefault(attempt.unit.key, now)
        due += self._cluster.config.quotas.reclaim_timeout_seconds
        if now < due:
            attempt.retry_at(due)
        return now >= due


def _causes(cluster: Cluster, unit: Unit, queue: Queue, policy: QuotaPolicy) -> Callable[[Pod], Cause]:
    """Another tenant's pods are not named: only the queue is."""

    def cause(victim: Pod) -> Cause:
        whom = cluster.name_of(unit) if victim.namespace == unit.pods[0].namespace else "work"
        reason = policy.reason(victim)
        message = f"Preempted to make room for {whom} in ClusterQueue {queue.name}, which {WHY[reason]}"
        return Cause(reason, message, policy.force)

    return cause
