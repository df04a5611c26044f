"""Whom a unit may evict, and in which order: Kueue's classic and fair-sharing rules.

The generators are read inside a what-if. Each sees the ledger without the victims that it has given.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from heapq import merge
from itertools import pairwise, repeat
from typing import Literal

from muster.framework import Clearance, Pod, Unit
from muster_plugins.quota.catalog import Queue
from muster_plugins.quota.ledger import QuotaLedger, add_usage
from muster_plugins.quota.limits import Pair, Usage
from muster_plugins.quota.objects import NEVER
from muster_plugins.quota.roster import NO_QUEUE, Roster, Running
from muster_plugins.quota.stamp import stamp_of
from muster_plugins.quota.tree import Tenant, rivals

Strategy = Literal["LessThanOrEqualToFinalShare", "LessThanInitialShare"]
Wanted = Callable[[Running], bool]

OWN = "InClusterQueue"
RECLAMATION = "InCohortReclamation"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"
UNQUEUED = "NoQueue"


class Candidates:
    """For one unit that asks one queue for `request`."""

    def __init__(self, ledger: QuotaLedger, roster: Roster, unit: Unit, queue: Queue, request: Usage) -> None:
        self._cluster = ledger.cluster
        self._accounts = ledger.accounts
        self._roster = roster
        self._standing = unit.standing
        self._own_work = unit.group or self._work_of(unit.pods[0])
        self.queue = queue
        self.request = request
        self._policy = queue.spec.preemption
        self.spare_own = False
        # By `_work_of` the victim.
        self._reasons: dict[str, str] = {}
        self._holders_below: dict[Tenant, list[Queue]] = {}

    def reason(self, victim: Pod) -> str:
        return self._reasons.get(self._work_of(victim), RECLAMATION)

    def would_be_undone(self, clearance: Clearance) -> bool:
        """Whether some victim of a borrower would come back and evict it in turn.

        It could if it were then within its guarantee, or had the lower share.
        """
        freed: dict[str, Usage] = {}
        works: dict[tuple[str, str], Usage] = {}
        for pod in clearance.victims:
            stamp = stamp_of(pod.shape)
            if stamp and self.reason(pod) in (FAIR_SHARING, WHILE_BORROWING):
                usage = {
                    pair: amount for pair, amount in stamp.usage(pod.shape).items() if pair in self.request
                }
                add_usage(freed.setdefault(stamp.cluster_queue, {}), usage, 1)
                add_usage(works.setdefault((stamp.cluster_queue, self._work_of(pod)), {}), usage, 1)
        queues = (
            {tenant.name: tenant for tenant in self.queue.root.below() if isinstance(tenant, Queue)}
            if works
            else {}
        )
        return self._outgrows(clearance, queues) or any(
            queues[name].within_quota({pair: amount - freed[name][pair] for pair, amount in usage.items()})
            for (name, _), usage in works.items()
            if name in queues and usage
        )

    def _outgrows(self, clearance: Clearance, queues: Mapping[str, Queue]) -> bool:
        """Shares were compared at the unit's least request, but an elastic Job grows into the freed room."""
        stamps = (stamp_of(pod.shape) for pod in clearance.victims if self.reason(pod) == FAIR_SHARING)
        losers = {stamp.cluster_queue for stamp in stamps if stamp} & (queues.keys() - {self.queue.name})
        if not losers:
            return False
        plan = clearance.plan
        taken: Usage = {}
        for placement in plan.placements[: plan.option.need]:
            if stamp := stamp_of(placement.pod.shape):
                add_usage(taken, stamp.usage(placement.pod.shape), 1)
        if all(amount <= self.request.get(pair, 0) for pair, amount in taken.items()):
            return False
        return any(
            ours.share_after(self.queue.seen_from(ours, taken)) > self._running_share(theirs)
            for ours, theirs in (rivals(self.queue, queues[name]) for name in losers)
        )

    def within_nominal(self, pairs: Collection[Pair]) -> bool:
        return self.queue.within_quota({pair: self.request[pair] for pair in pairs})

    def fits_subtree(self, pairs: Collection[Pair], up_to: Tenant) -> bool:
        """Whether the queue, or an ancestor no higher than this, has the quota without borrowing."""
        request = {pair: self.request[pair] for pair in pairs}
        for tenant in self.queue.path[: self.queue.path.index(up_to) + 1]:
            if tenant.within_quota(request):
                return True
            request = tenant.passed_up(request)
        return False

    def borrowers(self, pairs: Collection[Pair], *, greedier: bool = False) -> list[Queue]:
        """The other queues that quota could be taken back from; with `greedier`, only by a fair share."""
        if self._policy.reclaim_within_cohort == NEVER:
            return []
        found: list[Tenant] = []
        for ours, cohort in pairwise(self.queue.path):
            least = self._share(ours) if greedier else 0
            if cohort.highest_share() > least:
                found += (rival for rival in cohort.children if rival is not ours and rival.share() > least)
        queues = []
        while found:
            tenant = found.pop()
            if tenant.borrows(pairs):
                found += tenant.children
                if isinstance(tenant, Queue):
                    queues.append(tenant)
        return queues

    def of(self, queue: Queue, wanted: Wanted) -> Iterator[Running]:
        """Those of one queue that the preemptor's policy allows."""
        own = queue is self.queue
        policy = self._policy.within_cluster_queue if own else self._policy.reclaim_within_cohort
        if policy == NEVER or (own and self.spare_own):
            return
        priority = self._standing.priority
        for running in self._roster.ranked(queue.name):
            if policy != "Any" and running.priority >= priority:
                if policy == "LowerPriority" or running.priority > priority:
                    return
                if running.since <= self._standing.since:
                    continue
            if self._available(running) and wanted(running):
                yield running

    def unqueued(self, wanted: Wanted) -> Iterator[Running]:
        """A guarantee outranks all work with no queue. Borrowing outranks only lower priorities."""
        guaranteed = self.queue.within_quota(self.request)
        for running in self._roster.ranked(NO_QUEUE):
            if not guaranteed and running.priority >= self._standing.priority:
                return
            if self._available(running) and wanted(running):
                yield self._for(running, UNQUEUED)

    def classic(self, pairs: Collection[Pair], wanted: Wanted, *, may_borrow: bool) -> Iterator[Running]:
        outsiders = self.borrowers(pairs)
        better = {q for q in outsiders if self.fits_subtree(pairs, rivals(self.queue, q)[0])}
        for has_better_claim in (True, False):
            lines = [
                zip(self._while_borrowing(queue, pairs, wanted), repeat(queue))
                for queue in outsiders
                if (queue in better) == has_better_claim
            ]
            for running, queue in merge(*lines):
                # The merge read ahead, so this queue may have been cut back since.
                if not self._still_borrows(queue, pairs):
                    continue
                if not has_better_claim and self._yields_to_borrower(running):
                    yield self._for(running, WHILE_BORROWING)
                elif has_better_claim or not may_borrow:
                    yield self._for(running, RECLAMATION)
        for running in self.of(self.queue, wanted):
            yield self._for(running, OWN)

    def classic_passes(self, pairs: Collection[Pair]) -> tuple[bool, ...]:
        """Whether the unit may borrow, for each search in turn."""
        queue = self.queue
        outsiders = [q for q in self.borrowers(pairs) if next(self.of(q, lambda _: True), None)]
        if not outsiders:
            return (True,)
        if self._policy.borrow_within_cohort.policy == NEVER:
            if any(queue.usage.get(pair, 0) >= queue.quota[pair] for pair in pairs):
                return (True,)
            if not any(self.fits_subtree(pairs, rivals(queue, q)[0]) for q in outsiders):
                return False, True
        return True, False

    def fair(
        self, pairs: Collection[Pair], wanted: Wanted, strategies: Sequence[Strategy]
    ) -> Iterator[Running]:
        nominal = self.within_nominal(pairs)
        outsiders = self.borrowers(pairs, greedier=not nominal)
        lines = {queue: self._while_borrowing(queue, pairs, wanted) for queue in outsiders}
        if not nominal:
            lines[self.queue] = self.of(self.queue, wanted)
        refused: dict[Queue, dict[str, Running]] = {}
        taken: dict[str, list[Pod]] = {}

        def next_victim() -> Running | None:
            for queue in self._greediest_first(lines):
                for running in lines[queue]:
                    if queue is self.queue or nominal:
                        return self._for(running, OWN if queue is self.queue else RECLAMATION)
                    work = self._work_of(running.pod)
                    if work in refused.get(queue, ()):
                        continue
                    if self._fairer(strategies[0], queue, [*taken.get(work, ()), running.pod]):
                        return self._for(running, FAIR_SHARING)
                    refused.setdefault(queue, {})[work] = running
                del lines[queue]
            return None

        while victim := next_victim():
            yield victim
            if self._cluster.placement(victim.uid) is None:
                taken.setdefault(self._work_of(victim.pod), []).append(victim.pod)
        # The second strategy may take one more from each queue.
        for queue in self._greediest_first(refused) if len(strategies) > 1 else ():
            for work, running in refused[queue].items():
                victims = [*taken.get(work, ()), running.pod]
                if self._still_borrows(queue, pairs) and self._fairer(strategies[1], queue, victims):
                    yield self._for(running, FAIR_SHARING)
                    if self._cluster.placement(running.uid) is None:
                        break
        if nominal:
            for running in self.of(self.queue, wanted):
                yield self._for(running, OWN)

    def _fairer(self, strategy: Strategy, queue: Queue, victims: Sequence[Pod]) -> bool:
        ours, theirs = rivals(self.queue, queue)
        if strategy == "LessThanInitialShare":
            return self._share(ours) < self._running_share(theirs)
        freed: Usage = {}
        for pod in self._cluster.disruption.whole(victims):
            placement = self._cluster.placement(pod.uid)
            stamp = stamp_of(placement.pod.shape) if placement else None
            if placement and stamp and stamp.cluster_queue == queue.name:
                add_usage(freed, stamp.usage(placement.pod.shape), -1)
        return self._share(ours) <= self._running_share(theirs, {queue: freed})

    def _running_share(self, tenant: Tenant, changes: Mapping[Queue, Usage] | None = None) -> float:
        """After any changes in its queues, and without held room: what runs must not pay for that."""
        changes = {queue: dict(usage) for queue, usage in (changes or {}).items() if usage}
        for holder in self._holders(tenant):
            if account := self._accounts.get(holder.name):
                add_usage(changes.setdefault(holder, {}), account.held, -1)
        total: Usage = {}
        for each, usage in changes.items():
            add_usage(total, each.seen_from(tenant, usage), 1)
        return tenant.share_after(total) if total else tenant.share()

    def _holders(self, tenant: Tenant) -> list[Queue]:
        if tenant not in self._holders_below:
            queues = (each for each in tenant.below() if isinstance(each, Queue)) if tenant.root.held else ()
            accounts = self._accounts
            self._holders_below[tenant] = [q for q in queues if q.name in accounts and accounts[q.name].held]
        return self._holders_below[tenant]

    def _share(self, tenant: Tenant) -> float:
        """With the newcomer counted."""
        if tenant in self.queue.path:
            return tenant.share_after(self.queue.seen_from(tenant, self.request))
        return tenant.share()

    def _greediest_first(self, queues: Collection[Queue]) -> list[Queue]:
        """By share from the root down, and on a tie the preemptor's side last."""
        ours = {tenant: (-self._share(tenant), True) for tenant in self.queue.path}
        return sorted(queues, key=lambda q: [ours.get(t) or (-t.share(), False) for t in reversed(q.path)])

    def _work_of(self, pod: Pod) -> str:
        """Names the pods that may have to go together."""
        owner = pod.shape.owner
        return self._cluster.group_of(pod.uid) or (owner.uid if owner and owner.kind == "Job" else pod.uid)

    def _while_borrowing(self, queue: Queue, pairs: Collection[Pair], wanted: Wanted) -> Iterator[Running]:
        for running in self.of(queue, wanted):
            if not self._still_borrows(queue, pairs):
                return
            if self._still_borrows(queue, [pair for pair in pairs if running.usage.get(pair)]):
                yield running

    def _still_borrows(self, queue: Queue, pairs: Collection[Pair]) -> bool:
        # Held room is not yet borrowed: what runs within the guarantee must not pay for it.
        running = self._accounts[queue.name].running if queue.name in self._accounts else {}
        if all(running.get(pair, 0) <= queue.quota.get(pair, 0) for pair in pairs):
            return False
        theirs = rivals(self.queue, queue)[1]
        return all(tenant.borrows(pairs) for tenant in queue.path[: queue.path.index(theirs) + 1])

    def _yields_to_borrower(self, running: Running) -> bool:
        rule = self._policy.borrow_within_cohort
        below = rule.max_priority_threshold is None or running.priority <= rule.max_priority_threshold
        return rule.policy != NEVER and below and running.priority < self._standing.priority

    def _available(self, running: Running) -> bool:
        return self._work_of(running.pod) != self._own_work

    def _for(self, running: Running, reason: str) -> Running:
        self._reasons[self._work_of(running.pod)] = reason
        return running
