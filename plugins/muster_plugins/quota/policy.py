"""Whom a unit may evict, and from which queues first: Kueue's classic and fair-sharing rules."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Literal

from muster.framework import Placement, Pod, PreemptionPlan, Unit, VictimPolicy
from muster_plugins.quota.admission import TERMS, Terms, own_room
from muster_plugins.quota.catalog import Catalog, Queue
from muster_plugins.quota.ledger import QuotaLedger, add_usage, usage_of
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.objects import NEVER
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.tree import Tenant, rivals

Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]

NO_QUEUE = ""

OWN = "InClusterQueue"
RECLAMATION = "InCohortReclamation"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"
UNQUEUED = "NoQueue"
# What a victim is told of its preemptor, after "which".
WHY = {
    OWN: "is ahead of it in line",
    RECLAMATION: "takes back quota that it lent",
    WHILE_BORROWING: "borrows too, at a higher priority",
    FAIR_SHARING: "has less than its fair share",
    UNQUEUED: "goes before work that has no queue",
}


class QuotaPolicy(VictimPolicy):
    """For one unit that asks one queue for `request`. Make it in the attempt's what-if.

    With no strategies, the classic rules apply. A guarantee is judged on the resources that are short.
    """

    def __init__(
        self,
        catalog: Catalog,
        ledger: QuotaLedger,
        unit: Unit,
        queue: Queue,
        request: Usage,
        terms: Terms,
        strategies: Sequence[Strategy],
    ) -> None:
        self._cluster = ledger.cluster
        self._queues = catalog.forest.queues
        self._accounts = ledger.accounts
        self._standing = unit.standing
        self._own_work = {unit.group, *(each.group for each in unit.pod_sets), self._work_of(unit.pods[0])}
        self._queue = queue
        self._request = request
        self._rules = queue.spec.preemption
        self._may_borrow = terms.may_borrow
        self._strategies = strategies
        self.notes, self.balances = {TERMS: terms}, bool(strategies)
        # A victim was refused that a further strategy might allow.
        self.refused_as_unfair = False
        # By `_work_of` the victim.
        self._reasons: dict[str, str] = {}
        self._holders_below: dict[Tenant, list[Queue]] = {}
        self._heights = {pair: queue.height_of({pair: amount}) for pair, amount in request.items()}
        self.short = list(self.shortfall())
        self.guaranteed = self._nominal(self.short) if self.short else 0 in self._heights.values()
        super().__init__(self._lanes())

    def reason(self, victim: Pod) -> str:
        return self._reasons.get(self._work_of(victim), RECLAMATION)

    def has_better_claim(self, pairs: Iterable[Pair], other: Queue) -> bool:
        """Whether the unit's side of the tree has this quota without borrowing from the other's."""
        return self._height(pairs) <= self._queue.path.index(rivals(self._queue, other)[0])

    def rank(self, lane: str) -> tuple[float, ...]:
        queue, ours = self._queues.get(lane), self._queue
        if queue is None:
            return (0,)
        if queue is ours and (self.guaranteed or not self._strategies):
            return (3,)
        if not self._strategies:
            return (1 if self.has_better_claim(self.short or self._request, queue) else 2,)
        # By share from the root down, and on a tie the unit's own side last.
        return 1, *(n for tenant in reversed(queue.path) for n in (-self._share(tenant), tenant in ours.path))

    def spent(self, lane: str) -> bool:
        queue = self._queues.get(lane)
        if queue is None or queue is self._queue:
            return queue is None
        if not self._still_borrows(queue, self.short):
            return True
        if not self._strategies or self._nominal(self.short):
            return False
        ours, theirs = rivals(self._queue, queue)
        return self._share(ours) >= self._running_share(theirs)

    def allows(self, pods: Sequence[Pod], lacking: Collection[str] | None) -> bool:
        work = self._work_of(pods[0])
        reason = None if work in self._own_work else self._reason(pods, lacking)
        if reason:
            self._reasons[work] = reason
        return reason is not None

    def shortfall(self) -> Usage:
        queue = self._queue
        lacking = (
            (pair, amount - (queue.available(pair) if self._may_borrow else own_room(queue, pair)))
            for pair, amount in self._request.items()
        )
        return {pair: amount for pair, amount in lacking if amount > 0}

    def frees(self, pod: Pod) -> Usage:
        queue = self._queue_of(pod)
        return usage_of([pod]) if queue and queue.root is self._queue.root else {}

    def accepts(self, plan: PreemptionPlan) -> bool:
        """No victim of a borrower may come back and evict it in turn: within a guarantee, or by its share."""
        freed: dict[Queue, Usage] = {}
        works: dict[tuple[Queue, str], Usage] = {}
        for pod in plan.victims:
            queue = self._queue_of(pod)
            if queue and self.reason(pod) in (FAIR_SHARING, WHILE_BORROWING):
                usage = {pair: amount for pair, amount in usage_of([pod]).items() if pair in self._request}
                add_usage(freed.setdefault(queue, {}), usage, 1)
                add_usage(works.setdefault((queue, self._work_of(pod)), {}), usage, 1)
        if self._outgrows(plan, freed) or any(self._would_win_back(plan, queue) for queue in freed):
            return False
        if self._strategies and not self._is_fair(plan, works):
            return False
        return not any(
            queue.within_quota({pair: amount - freed[queue][pair] for pair, amount in usage.items()})
            for (queue, _), usage in works.items()
            if usage
        )

    def _is_fair(self, plan: PreemptionPlan, works: Mapping[tuple[Queue, str], Usage]) -> bool:
        """Its own side's pods were counted off its share during the search, but may have been spared."""
        by_rivals: dict[tuple[Tenant, Tenant], list[tuple[Queue, Usage]]] = {}
        for (queue, _), usage in works.items():
            by_rivals.setdefault(rivals(self._queue, queue), []).append((queue, usage))
        for (ours, theirs), lost in by_rivals.items():
            share = self._running_share(ours, self._changes(ours, (*plan.victims, *plan.leaving)))
            taken: dict[Queue, Usage] = {}
            for queue, usage in lost:
                add_usage(taken.setdefault(queue, {}), usage, -1)
            # Any victim may be thought of as the last.
            initial = max(
                self._running_share(theirs, taken | {queue: _plus(taken[queue], usage)})
                for queue, usage in lost
            )
            if not self._strategy_allows(share, initial, self._running_share(theirs, taken)):
                return False
        return True

    def _strategy_allows(self, share: float, initial: float, final: float) -> bool:
        """`initial` and `final` are the other side's share before and after it loses a victim."""
        allowed = {"LessThanInitialShare": share < initial, "LessThanOrEqualToFinalShare": share <= final}
        if any(allowed[each] for each in self._strategies):
            return True
        self.refused_as_unfair |= share <= initial
        return False

    def _changes(self, ours: Tenant, victims: Iterable[Pod]) -> dict[Queue, Usage]:
        """To the usage of the queues on the unit's side, once it has started."""
        changes = {self._queue: dict(self._request)}
        for pod in victims:
            if (queue := self._queue_of(pod)) and ours in queue.path:
                add_usage(changes.setdefault(queue, {}), usage_of([pod]), -1)
        return changes

    def _would_win_back(self, plan: PreemptionPlan, loser: Queue) -> bool:
        """Whether a victim would have the lower share once it had evicted its queue's lower priorities."""
        cluster, rules = self._cluster, loser.spec.preemption
        if not self._strategies or NEVER in (rules.within_cluster_queue, rules.reclaim_within_cohort):
            return False
        victims = [pod for pod in plan.victims if self._queue_of(pod) is loser]
        priority = max(cluster.standing(pod).priority for pod in victims)
        if rules.reclaim_within_cohort != "Any" and priority <= self._standing.priority:
            return False
        lower = self._below(loser, priority)
        # A lone pod evicts on one node only.
        if len(victims) == 1 and (place := cluster.placement(victims[0].uid)):
            beside = {self._work_of(each.pod) for each in lower if each.node == place.node}
            lower = [each for each in lower if self._work_of(each.pod) in beside]
        shed = usage_of(each.pod for each in lower)
        # If that makes up for the quota that it lost, it need evict nobody else.
        if not shed or (self.short and all(shed.get(pair, 0) >= self._request[pair] for pair in self.short)):
            return False
        ours, theirs = rivals(self._queue, loser)
        rest = self._running_share(theirs, {loser: {pair: -amount for pair, amount in shed.items()}})
        return rest < self._running_share(ours, self._changes(ours, plan.victims))

    def _below(self, queue: Queue, priority: float) -> list[Placement]:
        cluster = self._cluster
        running = cluster.running.of(queue.name) if cluster.running.lowest(queue.name) < priority else ()
        return [each for each in running if cluster.standing(each.pod).priority < priority]

    def _queue_of(self, pod: Pod) -> Queue | None:
        stamp = stamp_of(pod.shape)
        return self._queues.get(stamp.cluster_queue) if stamp else None

    def _outgrows(self, found: PreemptionPlan, losers: Collection[Queue]) -> bool:
        """Shares were compared at the unit's least request, but an elastic Job grows into the freed room."""
        taken = usage_of(each.pod for each in found.plan.placements[: found.plan.option.need])
        if not self._strategies or all(n <= self._request.get(pair, 0) for pair, n in taken.items()):
            return False
        return any(
            ours.share_after(self._queue.seen_from(ours, taken)) > self._running_share(theirs)
            for ours, theirs in (rivals(self._queue, loser) for loser in losers)
        )

    def _lanes(self) -> dict[str, float]:
        priority, rules, name = self._standing.priority, self._rules, self._queue.name
        below = {"LowerPriority": priority, "LowerOrNewerEqualPriority": priority + 1, "Any": math.inf}
        # A guarantee outranks all work with no queue. Borrowing outranks only lower priorities.
        lanes = {NO_QUEUE: math.inf if self.guaranteed else priority}
        if rules.within_cluster_queue in below:
            lanes[name] = below[rules.within_cluster_queue]
        if rules.reclaim_within_cohort in below:
            borrowers = self._borrowers(lanes.get(name, -math.inf))
            lanes |= dict.fromkeys(borrowers, below[rules.reclaim_within_cohort])
        return lanes

    def _borrowers(self, own_below: float) -> list[str]:
        """The other queues that quota could be taken from, once its own lower priorities are gone."""
        least = dict(self._request)
        by_share = self._strategies and not self.guaranteed
        if by_share:
            add_usage(least, usage_of(each.pod for each in self._below(self._queue, own_below)), -1)
        found: list[Tenant] = []
        for ours, cohort in pairwise(self._queue.path):
            share = ours.share_after(self._queue.seen_from(ours, least)) if by_share else 0
            if cohort.highest_share() > share:
                found += (rival for rival in cohort.children if rival is not ours and rival.share() > share)
        names = []
        while found:
            tenant = found.pop()
            if tenant.borrows(self._request):
                found += tenant.children
                if isinstance(tenant, Queue):
                    names.append(tenant.name)
        return names

    def _reason(self, pods: Sequence[Pod], lacking: Collection[str] | None) -> str | None:
        pod, ours = pods[0], self._standing
        on_node = [pair for pair in self._request if lacking and pair[1] in lacking]
        contested = [*self.short, *on_node] or list(self._request)
        stamp = stamp_of(pod.shape)
        if stamp is None:
            outranked = self._nominal(contested) or self._cluster.standing(pod).priority < ours.priority
            return UNQUEUED if outranked else None
        queue = self._queues.get(stamp.cluster_queue)
        if queue is self._queue:
            theirs = self._cluster.standing(pod)
            return OWN if theirs.priority < ours.priority or theirs.since > ours.since else None
        if queue is None:
            return None
        usage = usage_of(pods)
        if any(map(usage.get, self.shortfall())) and (reason := self._as_borrower(queue, pods, self.short)):
            return reason
        return None if lacking is None else self._as_borrower(queue, pods, contested)

    def _as_borrower(self, queue: Queue, pods: Sequence[Pod], pairs: Collection[Pair]) -> str | None:
        usage = usage_of(pods)
        if not self._still_borrows(queue, [pair for pair in pairs if usage.get(pair)]):
            return None
        if self._strategies:
            if self._nominal(pairs):
                return RECLAMATION
            ours, theirs = rivals(self._queue, queue)
            share, initial = self._share(ours), self._running_share(theirs)
            if ours.past > theirs.past and share + ours.past > initial + theirs.past:
                return None
            final = self._running_share(theirs, {queue: {pair: -amount for pair, amount in usage.items()}})
            return FAIR_SHARING if self._strategy_allows(share, initial, final) else None
        if self.has_better_claim(pairs, queue):
            return RECLAMATION
        rule, priority = self._rules.borrow_within_cohort, self._cluster.standing(pods[0]).priority
        below = rule.max_priority_threshold is None or priority <= rule.max_priority_threshold
        if rule.policy != NEVER and below and priority < self._standing.priority:
            return WHILE_BORROWING
        return None if self._may_borrow else RECLAMATION

    def _height(self, pairs: Iterable[Pair]) -> int:
        return max((self._heights[pair] for pair in pairs), default=0)

    def _nominal(self, pairs: Iterable[Pair]) -> bool:
        return self._height(pairs) == 0

    def _still_borrows(self, queue: Queue, pairs: Collection[Pair]) -> bool:
        tenants = queue.path[: queue.path.index(rivals(self._queue, queue)[1]) + 1]
        return all(each.borrows(pairs) and each.borrows(pairs, self._unheld(each)) for each in tenants)

    def _running_share(self, tenant: Tenant, changes: Mapping[Queue, Usage] = {}) -> float:
        total = self._unheld(tenant, changes)
        return tenant.share_after(total) if total else tenant.share()

    def _unheld(self, tenant: Tenant, changes: Mapping[Queue, Usage] = {}) -> Usage:
        """How its usage would change with these, and without held room: what runs must not pay for that."""
        changes = {queue: dict(usage) for queue, usage in changes.items() if usage}
        for holder in self._holders(tenant):
            if account := self._accounts.get(holder.name):
                add_usage(changes.setdefault(holder, {}), account.held, -1)
        total: Usage = {}
        for each, usage in changes.items():
            add_usage(total, each.seen_from(tenant, usage), 1)
        return total

    def _holders(self, tenant: Tenant) -> list[Queue]:
        if tenant not in self._holders_below:
            queues = (each for each in tenant.below() if isinstance(each, Queue)) if tenant.root.held else ()
            accounts = self._accounts
            self._holders_below[tenant] = [q for q in queues if q.name in accounts and accounts[q.name].held]
        return self._holders_below[tenant]

    def _share(self, tenant: Tenant) -> float:
        """With the unit counted."""
        if tenant in self._queue.path:
            return tenant.share_after(self._queue.seen_from(tenant, self._request))
        return tenant.share()

    def _work_of(self, pod: Pod) -> str:
        """Names the pods that may have to go together."""
        return self._cluster.disruption.work_of(pod) or pod.uid


def _plus(usage: Usage, more: Usage) -> Usage:
    return {pair: amount + more.get(pair, 0) for pair, amount in usage.items()}
